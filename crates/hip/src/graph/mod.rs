//! HIP graphs: their nodes and edges, and the calls that edit and inspect those.

pub mod action;
pub mod attributes;
pub mod capture;
pub mod dot;
pub mod exec;
pub mod generic;
pub mod memory;
pub mod parameters;
pub mod restrictions;
pub mod user_object;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Mutex, MutexGuard},
};

use action::Action;
use attributes::Attributes;
use user_object::References;
use wavetank_system::lock;

use crate::{
    error::{Code, Result, require},
    runtime::new_handle,
    types::{Handle, In, Out},
};

#[derive(Clone)]
pub struct Node {
    graph: Handle,
    action: Action,
    attributes: Attributes,
    parents: BTreeSet<Handle>,
    /// The node that this is a clone of.
    original: Handle,
}

/// Every graph and node. Handles rise, so each graph's nodes are in the order in which they were made.
pub struct Graphs {
    graphs: BTreeMap<Handle, BTreeSet<Handle>>,
    nodes: BTreeMap<Handle, Node>,
    /// By their graph.
    references: BTreeMap<Handle, References>,
}

pub fn graphs() -> MutexGuard<'static, Graphs> {
    static GRAPHS: Mutex<Graphs> =
        Mutex::new(Graphs { graphs: BTreeMap::new(), nodes: BTreeMap::new(), references: BTreeMap::new() });
    lock(&GRAPHS)
}

impl Graphs {
    fn create(&mut self) -> Handle {
        let graph = new_handle();
        self.graphs.insert(graph, BTreeSet::new());
        graph
    }

    fn members(&self, graph: Handle) -> Result<impl Iterator<Item = (Handle, &Node)>> {
        Ok(self.graphs.get(&graph).ok_or(Code::INVALID_VALUE)?.iter().map(|&node| (node, &self.nodes[&node])))
    }

    fn node(&mut self, node: Handle) -> Result<&mut Node> {
        Ok(self.nodes.get_mut(&node).ok_or(Code::INVALID_VALUE)?)
    }

    fn references(&mut self, graph: Handle) -> Result<&mut References> {
        self.check_members(graph, &[])?;
        Ok(self.references.entry(graph).or_default())
    }

    fn check_members(&self, graph: Handle, nodes: &[Handle]) -> Result {
        let members = self.graphs.get(&graph).ok_or(Code::INVALID_VALUE)?;
        let stranger = nodes.iter().find(|node| !members.contains(node));
        stranger.map_or(Ok(()), |node| Err(Code::INVALID_VALUE.because(format!("{node:#x} is no node of the graph"))))
    }

    /// A child graph is cloned, and the node owns the clone.
    fn add(&mut self, graph: Handle, parents: &[Handle], action: Action) -> Result<Handle> {
        self.check_members(graph, parents)?;
        let action = if let Action::Child(child) = action { Action::Child(self.duplicate(child)?) } else { action };
        let node = new_handle();
        let parents = parents.iter().copied().collect();
        self.nodes.insert(node, Node { graph, action, attributes: Attributes::default(), parents, original: 0 });
        self.graphs.entry(graph).or_default().insert(node);
        Ok(node)
    }

    fn duplicate(&mut self, graph: Handle) -> Result<Handle> {
        let originals: Vec<_> = self.members(graph)?.map(|(handle, node)| (handle, node.clone())).collect();
        if originals.iter().any(|(_, node)| node.action.manages_memory()) {
            return Err(Code::NOT_SUPPORTED.because("a graph that allocates or frees cannot be cloned, or be a child"));
        }
        let clone = self.create();
        let mut references = References::default();
        references.share(self.references(graph)?);
        self.references.insert(clone, references);
        let mut clones = BTreeMap::new();
        for (original, node) in &originals {
            clones.insert(*original, self.add(clone, &[], node.action.clone())?);
        }
        for (original, Node { parents, attributes, .. }) in originals {
            let node = self.node(clones[&original])?;
            node.original = original;
            node.attributes = attributes;
            node.parents = parents.iter().map(|parent| clones[parent]).collect();
        }
        Ok(clone)
    }

    fn destroy(&mut self, graph: Handle) -> Result {
        self.graphs.remove(&graph).ok_or(Code::INVALID_VALUE)?.into_iter().for_each(|node| self.forget(node));
        self.references.remove(&graph);
        Ok(())
    }

    fn forget(&mut self, node: Handle) {
        if let Some(Node { action: Action::Child(child), .. }) = self.nodes.remove(&node) {
            let _ = self.destroy(child);
        }
    }
}

/// The handles of a C array.
fn handles(first: In<Handle>, count: usize) -> Result<Vec<Handle>> {
    // SAFETY: the array is as long as the count says.
    unsafe { first.all(count) }
}

/// Answers a query for a list: only its length if there is no array, and otherwise as much as fits.
fn list(array: Out<Handle>, count: Out<usize>, all: &[Handle]) -> Result {
    if array.check().is_err() {
        return count.set(all.len());
    }
    let room = count.get()?;
    // SAFETY: the array is as long as the count says.
    (0..room).for_each(|index| unsafe { array.at(index) }.set_if_wanted(all.get(index).copied().unwrap_or(0)));
    count.set(room.min(all.len()))
}

pub fn create(out: Out<Handle>, flags: u32) -> Result {
    out.check()?;
    require(flags == 0)?;
    out.set(graphs().create())
}

pub fn destroy(graph: Handle) -> Result {
    graphs().destroy(graph)
}

pub fn clone(out: Out<Handle>, graph: Handle) -> Result {
    out.check()?;
    out.set(graphs().duplicate(graph)?)
}

pub fn find_in_clone(out: Out<Handle>, original: Handle, clone: Handle) -> Result {
    let found =
        graphs().members(clone)?.find(|(_, node)| original != 0 && node.original == original).map(|(handle, _)| handle);
    out.set(found.ok_or(Code::INVALID_VALUE)?)
}

pub fn destroy_node(node: Handle) -> Result {
    let all = &mut *graphs();
    if all.node(node)?.action.manages_memory() {
        return Err(Code::NOT_SUPPORTED.because("a node that allocates or frees cannot be destroyed"));
    }
    let graph = all.node(node)?.graph;
    let members = all.graphs.entry(graph).or_default();
    members.remove(&node);
    for member in &*members {
        if let Some(member) = all.nodes.get_mut(member) {
            member.parents.remove(&node);
        }
    }
    all.forget(node);
    Ok(())
}

/// Adds edges that are not there, or removes ones that are. One bad pair leaves the graph as it was.
pub fn change_edges<const ADD: bool>(graph: Handle, from: In<Handle>, to: In<Handle>, count: usize) -> Result {
    let from = handles(from, count)?;
    let to = handles(to, count)?;
    let mut all = graphs();
    all.check_members(graph, &[&from[..], &to].concat())?;
    let pairs: BTreeSet<_> = from.into_iter().zip(to).collect();
    let can_change = |(from, to): &(Handle, Handle)| from != to && all.nodes[to].parents.contains(from) != ADD;
    require(pairs.len() == count && pairs.iter().all(can_change))?;
    for (from, to) in pairs {
        let parents = &mut all.node(to)?.parents;
        if ADD {
            parents.insert(from);
        } else {
            parents.remove(&from);
        }
    }
    Ok(())
}

fn list_where(graph: Handle, array: Out<Handle>, count: Out<usize>, is_wanted: impl Fn(&Node) -> bool) -> Result {
    let wanted: Vec<_> =
        graphs().members(graph)?.filter(|(_, node)| is_wanted(node)).map(|(handle, _)| handle).collect();
    list(array, count, &wanted)
}

pub fn nodes(graph: Handle, array: Out<Handle>, count: Out<usize>) -> Result {
    list_where(graph, array, count, |_| true)
}

pub fn roots(graph: Handle, array: Out<Handle>, count: Out<usize>) -> Result {
    list_where(graph, array, count, |node| node.parents.is_empty())
}

pub fn dependents(node: Handle, array: Out<Handle>, count: Out<usize>) -> Result {
    let graph = graphs().node(node)?.graph;
    list_where(graph, array, count, |other| other.parents.contains(&node))
}

pub fn dependencies(node: Handle, array: Out<Handle>, count: Out<usize>) -> Result {
    list(array, count, &graphs().node(node)?.parents.iter().copied().collect::<Vec<_>>())
}

pub fn edges(graph: Handle, from: Out<Handle>, to: Out<Handle>, count: Out<usize>) -> Result {
    require(from.check().is_ok() == to.check().is_ok())?;
    let all = graphs();
    let pairs = all.members(graph)?.flat_map(|(handle, node)| node.parents.iter().map(move |&parent| (parent, handle)));
    let (parents, children): (Vec<_>, Vec<_>) = pairs.unzip();
    list(from, count, &parents)?;
    list(to, count, &children)
}

pub fn node_type(node: Handle, out: Out<u32>) -> Result {
    out.set(graphs().node(node)?.action.node_type())
}
