//! Graphs that are ready to launch: their nodes in order, with child graphs written out.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use wavetank_device::{GraphNode, Origin, Scope, Work};

use super::{Graphs, action::Action, capture, graphs, memory, user_object::References};
use crate::{
    adapter, caller,
    error::{Code, Result, require},
    event,
    runtime::{DeviceRef, Table, not_supported},
    stream,
    types::{Handle, Out},
};

#[derive(Clone)]
pub struct Step {
    node: Handle,
    pub action: Action,
    parents: Vec<usize>,
    is_enabled: bool,
    is_cooperative: bool,
    /// For a child graph, how many of the steps before this one are its nodes.
    inner_steps: usize,
}

/// `hipGraphInstantiateFlagAutoFreeOnLaunch`.
const FREES_ON_LAUNCH: u64 = 1;

#[derive(Clone)]
pub struct Exec {
    steps: Vec<Step>,
    flags: u64,
    /// The user objects of its graphs, which a launch keeps too.
    references: Arc<References>,
}

pub static EXECS: Table<Exec> = Table::new();

/// Adds a graph's steps, whose roots follow the step `entry`, and returns those that nothing follows.
///
/// The device wants each node after its parents, so this is Kahn's topological sort. Of the nodes that are ready it
/// takes the oldest, so two graphs that were built alike get the same order, which `hipGraphExecUpdate` relies on. A
/// child graph is written out in place, between an empty step and the step of its own node.
fn write_out(all: &Graphs, graph: Handle, entry: Option<usize>, steps: &mut Vec<Step>) -> Result<Vec<usize>> {
    let step =
        |node, action, parents| Step { node, action, parents, is_enabled: true, is_cooperative: false, inner_steps: 0 };
    let mut children = BTreeMap::<Handle, Vec<Handle>>::new();
    let mut unplaced_parents = BTreeMap::new();
    let mut ready = BTreeSet::new();
    for (handle, node) in all.members(graph)? {
        node.parents.iter().for_each(|&parent| children.entry(parent).or_default().push(handle));
        unplaced_parents.insert(handle, node.parents.len());
        if node.parents.is_empty() {
            ready.insert(handle);
        }
    }
    let mut placed = BTreeMap::new();
    while let Some(handle) = ready.pop_first() {
        let node = &all.nodes[&handle];
        let mut parents: Vec<_> = node.parents.iter().map(|parent| placed[parent]).collect();
        parents.extend(entry.filter(|_| node.parents.is_empty()));
        let mut inner_steps = 0;
        if let Action::Child(child) = node.action {
            let entry = steps.len();
            steps.push(step(0, Action::Empty, parents));
            parents = write_out(all, child, Some(entry), steps)?;
            inner_steps = steps.len() - entry - 1;
        }
        placed.insert(handle, steps.len());
        let is_cooperative = node.attributes.cooperative != 0;
        steps.push(Step { is_cooperative, inner_steps, ..step(handle, node.action.clone(), parents) });
        for &child in children.get(&handle).into_iter().flatten() {
            let left = unplaced_parents.entry(child).or_default();
            *left -= 1;
            if *left == 0 {
                ready.insert(child);
            }
        }
    }
    if placed.len() < unplaced_parents.len() {
        return Err(Code::INVALID_VALUE.because("the graph has a cycle"));
    }
    let sinks = placed.iter().filter(|(handle, _)| !children.contains_key(handle)).map(|(_, &index)| index);
    Ok(sinks.chain(entry.filter(|_| placed.is_empty())).collect())
}

fn steps_of(graph: Handle) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    write_out(&graphs(), graph, None, &mut steps).map(|_| steps)
}

fn add_exec(out: Out<Handle>, graph: Handle, flags: u64) -> Result {
    out.check()?;
    let steps = steps_of(graph)?;
    let mut references = References::default();
    let children =
        steps.iter().filter_map(|step| if let Action::Child(child) = step.action { Some(child) } else { None });
    for graph in children.chain([graph]) {
        references.share(graphs().references(graph)?);
    }
    let manages_memory = |step: &&Step| step.action.manages_memory();
    if let Some(step) = steps.iter().find(manages_memory)
        && EXECS.entries().values().flat_map(|exec| &exec.steps).any(|other| other.node == step.node)
    {
        return Err(Code::NOT_SUPPORTED.because("a graph that allocates or frees can have one instance at a time"));
    }
    out.set(EXECS.add(Exec { steps, flags, references: Arc::new(references) }))
}

pub fn instantiate_with_flags(out: Out<Handle>, graph: Handle, flags: u64) -> Result {
    const USES_PRIORITIES: u64 = 8;
    require([0, FREES_ON_LAUNCH, USES_PRIORITIES].contains(&flags))?;
    add_exec(out, graph, flags)
}

pub fn instantiate(out: Out<Handle>, graph: Handle, error_node: Out<Handle>, log: Out<u8>, room: usize) -> Result {
    error_node.set_if_wanted(0);
    if room > 0 {
        log.set_if_wanted(0);
    }
    instantiate_with_flags(out, graph, 0)
}

/// `hipGraphInstantiateParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Instantiation {
    error_node: Handle,
    flags: u64,
    has_failed: u32,
    upload_stream: Handle,
}

pub fn instantiate_with_parameters(out: Out<Handle>, graph: Handle, parameters: Out<Instantiation>) -> Result {
    let given = parameters.get()?;
    const DEVICE_LAUNCH: u64 = 4;
    let outcome = match given.flags {
        DEVICE_LAUNCH => Err(not_supported("for launching from the device")),
        flags => require(flags < 16 && flags.count_ones() <= 1).and_then(|()| add_exec(out, graph, flags)),
    };
    parameters.set(Instantiation { error_node: 0, has_failed: outcome.is_err().into(), ..given })?;
    outcome
}

fn with_exec<R>(exec: Handle, change: impl FnOnce(&mut Exec) -> Result<R>) -> Result<R> {
    EXECS.update(exec, change).map_err(|_| Code::INVALID_VALUE)?
}

pub fn destroy(exec: Handle) -> Result {
    Ok(EXECS.remove(exec).map(drop).map_err(|_| Code::INVALID_VALUE)?)
}

pub fn flags(exec: Handle, out: Out<u64>) -> Result {
    with_exec(exec, |exec| out.set(exec.flags))
}

/// There is nothing to move to the device.
pub fn upload(device: DeviceRef, exec: Handle, stream: Handle) -> Result {
    with_exec(exec, |_| Ok(()))?;
    stream::find(device, stream).map(drop)
}

pub fn change_step(exec: Handle, node: Handle, change: impl FnOnce(&mut Step) -> Result) -> Result {
    with_exec(exec, |exec| {
        change(exec.steps.iter_mut().find(|step| node != 0 && step.node == node).ok_or(Code::INVALID_VALUE)?)
    })
}

/// As [`change_step`], for a node that can be disabled and that has not been destroyed.
fn change_switch(exec: Handle, node: Handle, change: impl FnOnce(&mut bool) -> Result) -> Result {
    graphs().node(node)?;
    change_step(exec, node, |step| {
        require(matches!(step.action, Action::Kernel(_) | Action::Transfer { .. }))?;
        change(&mut step.is_enabled)
    })
}

pub fn set_enabled(exec: Handle, node: Handle, is_enabled: u32) -> Result {
    change_switch(exec, node, |switch| {
        *switch = is_enabled != 0;
        Ok(())
    })
}

pub fn is_enabled(exec: Handle, node: Handle, out: Out<u32>) -> Result {
    change_switch(exec, node, |switch| out.set((*switch).into()))
}

/// Gives the nodes of a child graph the actions of `graph`, which has nodes of the same types in the same order.
pub fn set_child(exec: Handle, node: Handle, graph: Handle) -> Result {
    let new = steps_of(graph)?;
    let parent = graphs().node(node)?.graph;
    with_exec(exec, |Exec { steps, .. }| {
        let is_meant = |step: &Step| step.node == node && matches!(step.action, Action::Child(_));
        let end = steps.iter().position(is_meant).ok_or(Code::INVALID_VALUE)?;
        let start = end - steps[end].inner_steps;
        let old = &mut steps[start..end];
        let types = |steps: &[Step]| steps.iter().map(|step| step.action.node_type()).collect::<Vec<_>>();
        if graph == parent || types(old) != types(&new) {
            return Err(Code::UNKNOWN.because("the new child graph does not have the old one's nodes"));
        }
        old.iter_mut().zip(new).for_each(|(old, new)| old.action = new.action);
        Ok(())
    })
}

/// Takes the actions of a graph of the same shape.
pub fn update(exec: Handle, graph: Handle, error_node: Out<Handle>, verdict: Out<u32>) -> Result {
    const SHAPE_CHANGED: u32 = 2;
    const TYPE_CHANGED: u32 = 3;
    const PARAMETERS_CHANGED: u32 = 5;
    const GPU_CHANGED: u32 = 7;
    verdict.check()?;
    let new = steps_of(graph)?;
    with_exec(exec, |Exec { steps, .. }| {
        let difference = |(old, new): (&Step, &Step)| {
            if old.parents != new.parents {
                Some((SHAPE_CHANGED, new.node))
            } else if old.action.node_type() != new.action.node_type() {
                Some((TYPE_CHANGED, new.node))
            } else if old.action.direction() != new.action.direction() {
                Some((PARAMETERS_CHANGED, new.node))
            } else if old.action.gpu() != new.action.gpu() {
                Some((GPU_CHANGED, new.node))
            } else {
                None
            }
        };
        let first = if steps.len() == new.len() {
            steps.iter().zip(&new).find_map(difference)
        } else {
            Some((SHAPE_CHANGED, 0))
        };
        let (code, node) = first.unwrap_or_default();
        error_node.set_if_wanted(node);
        verdict.set(code)?;
        first.map_or(Ok(()), |_| Err(Code::GRAPH_UPDATE_FAILED))?;
        steps.iter_mut().zip(new).for_each(|(old, new)| old.action = new.action);
        Ok(())
    })
}

pub fn launch(device: DeviceRef, exec: Handle, stream: Handle) -> Result {
    let origin = Origin { call: caller::call_site(), ..Origin::default() };
    let Exec { steps, flags, references } = with_exec(exec, |exec| Ok(exec.clone()))?;
    let stream = stream::find(device, stream)?;
    capture::refuse_in(stream.id, "during stream capture")?;
    let actions: Vec<_> = steps.iter().filter(|step| step.is_enabled).map(|step| &step.action).collect();
    memory::check_launch(stream.device, &actions, flags == FREES_ON_LAUNCH)?;

    let mut nodes = Nodes::default();
    steps.iter().try_for_each(|step| nodes.add(step, &origin))?;
    let Nodes { all, recorded, of_pageable_memory, .. } = nodes;
    let tasks = stream.device.submit_graph(stream.id, all)?;
    memory::note_launch(&actions);
    if !references.is_empty() {
        stream.submit(Work::Host(Box::new(move || drop(references))))?;
    }
    for (event, (index, time)) in recorded {
        event::note_record(event, event::Record { device: stream.device, task: tasks[index], time })?;
    }
    // As outside a graph, a copy of pageable memory is over when the call returns.
    of_pageable_memory.into_iter().try_for_each(|index| stream.device.wait(Scope::Task(tasks[index])))?;
    tasks.last().map_or(Ok(()), |&end| adapter::finish(stream.device, end))
}

/// What the device is given for one launch. Indices are those of `all`.
#[derive(Default)]
struct Nodes {
    all: Vec<GraphNode>,
    /// For each step so far, its last node.
    ends: Vec<usize>,
    /// For each event, the last node that records it, and where its time will be.
    recorded: BTreeMap<Handle, (usize, event::Time)>,
    of_pageable_memory: Vec<usize>,
}

impl Nodes {
    fn add(&mut self, step: &Step, origin: &Origin) -> Result {
        let action = if step.is_enabled { &step.action } else { &Action::Empty };
        let mut works = action.works(origin, step.is_cooperative)?;
        let mut parents: Vec<_> = step.parents.iter().map(|&parent| self.ends[parent]).collect();
        let mut after = Vec::new();
        if let Action::RecordEvent(event) | Action::WaitEvent(event) = *action {
            event::check_for_graph(event)?;
        }
        match *action {
            Action::RecordEvent(event) => {
                let (marker, time) = event::marker(event)?;
                works = vec![marker];
                self.recorded.insert(event, (self.all.len(), time));
            }
            Action::WaitEvent(event) => match self.recorded.get(&event) {
                Some(&(recorder, _)) => parents.push(recorder),
                None => after.extend(event::recorded(event)?.map(|record| record.task)),
            },
            Action::Transfer { ref transfer, .. } if transfer.kinds().any(|kind| kind.is_none()) => {
                self.of_pageable_memory.push(self.all.len());
            }
            _ => {}
        }
        for work in works {
            let parents = std::mem::replace(&mut parents, vec![self.all.len()]);
            self.all.push(GraphNode { work, parents, after: std::mem::take(&mut after) });
        }
        self.ends.push(self.all.len() - 1);
        Ok(())
    }
}
