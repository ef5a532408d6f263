//! Graphs that are ready to launch: their nodes in order, with child graphs written out.

use std::collections::{BTreeMap, BTreeSet};

use wavetank_device::{GraphNode, Origin, Work};

use super::{Graphs, action::Action, capture, graphs};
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
}

#[derive(Clone)]
pub struct Exec {
    steps: Vec<Step>,
    flags: u64,
}

pub static EXECS: Table<Exec> = Table::new();

/// Adds a graph's steps, whose roots follow the step `entry`, and returns those that nothing follows.
///
/// The device wants each node after its parents, so this is Kahn's topological sort. Of the nodes that are ready it
/// takes the oldest, so two graphs that were built alike get the same order, which `hipGraphExecUpdate` relies on. A
/// child graph is written out in place, between an empty step and the step of its own node.
fn write_out(all: &Graphs, graph: Handle, entry: Option<usize>, steps: &mut Vec<Step>) -> Result<Vec<usize>> {
    let step = |node, action, parents| Step { node, action, parents, is_enabled: true };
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
        if let Action::Child(child) = node.action {
            steps.push(step(0, Action::Empty, parents));
            parents = write_out(all, child, Some(steps.len() - 1), steps)?;
        }
        placed.insert(handle, steps.len());
        steps.push(step(handle, node.action.clone(), parents));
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

pub fn instantiate_with_flags(out: Out<Handle>, graph: Handle, flags: u64) -> Result {
    const DEVICE_LAUNCH: u64 = 4;
    out.check()?;
    require(flags < 16)?;
    if flags & DEVICE_LAUNCH != 0 {
        return Err(not_supported("for launching from the device"));
    }
    out.set(EXECS.add(Exec { steps: steps_of(graph)?, flags }))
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
    let outcome = instantiate_with_flags(out, graph, given.flags);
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

pub fn set_enabled(exec: Handle, node: Handle, is_enabled: u32) -> Result {
    change_step(exec, node, |step| {
        require(matches!(step.action, Action::Kernel(_) | Action::Transfer { .. }))?;
        step.is_enabled = is_enabled != 0;
        Ok(())
    })
}

pub fn is_enabled(exec: Handle, node: Handle, out: Out<u32>) -> Result {
    change_step(exec, node, |step| out.set(step.is_enabled.into()))
}

/// Takes the actions of a graph of the same shape.
pub fn update(exec: Handle, graph: Handle, error_node: Out<Handle>, verdict: Out<u32>) -> Result {
    const SHAPE_CHANGED: u32 = 2;
    const TYPE_CHANGED: u32 = 3;
    const PARAMETERS_CHANGED: u32 = 5;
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
    let origin = Origin { call: caller::call_site(), views: Vec::new() };
    let steps = with_exec(exec, |exec| Ok(exec.steps.clone()))?;
    let stream = stream::find(device, stream)?;
    capture::refuse_in(stream.id, "during stream capture")?;
    let mut nodes = Vec::new();
    // For each event, the last step that records it, and where its time will be.
    let mut recorded = BTreeMap::new();
    for (index, Step { action, mut parents, is_enabled, .. }) in steps.into_iter().enumerate() {
        let mut work = if is_enabled { action.work(stream.device, &origin)? } else { Work::Marker(None) };
        let mut after = Vec::new();
        match action {
            Action::RecordEvent(event) => {
                let (marker, time) = event::marker(event)?;
                work = marker;
                recorded.insert(event, (index, time));
            }
            Action::WaitEvent(event) => match recorded.get(&event) {
                Some(&(recorder, _)) => parents.push(recorder),
                None => after.extend(event::recorded(event)?.map(|record| record.task)),
            },
            _ => {}
        }
        nodes.push(GraphNode { work, parents, after });
    }
    let tasks = stream.device.submit_graph(stream.id, nodes)?;
    for (event, (index, time)) in recorded {
        event::note_record(event, event::Record { device: stream.device, task: tasks[index], time })?;
    }
    tasks.last().map_or(Ok(()), |&end| adapter::finish(stream.device, end))
}
