//! The nodes that allocate and free. A node's memory keeps its address from one launch to the next.
//!
//! The calls here count memory as allocated or freed when a graph is launched. The device does so as the nodes run.

use std::{collections::BTreeMap, sync::Arc};

use wavetank_device::{Allocation, MemoryKind, Scope};

use super::{
    action::Action,
    graphs, handles,
    parameters::{Query, Source},
};
use crate::{
    error::{Code, Result, require},
    memory,
    pool::{self, Properties},
    runtime::{DeviceRef, device_at},
    types::{AccessDescription, Address, AnyOut, Handle, In, Out},
};

pub struct Allocating {
    pub allocation: Arc<Allocation>,
    properties: Properties,
    accesses: Vec<AccessDescription>,
}

pub fn allocating(allocation: Arc<Allocation>, properties: Properties) -> Action {
    Action::Allocate(Arc::new(Allocating { allocation, properties, accesses: Vec::new() }))
}

/// `hipMemAllocNodeParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Parameters {
    properties: Properties,
    accesses: In<AccessDescription>,
    access_count: usize,
    size: u64,
    /// Adding the node sets it.
    address: Address,
}

impl Source for Out<Parameters> {
    fn action(self, _device: DeviceRef) -> Result<Action> {
        let given = Parameters { address: 0, ..self.get()? };
        self.set(given)?;
        let device = given.properties.device()?;
        require(given.size > 0)?;
        // SAFETY: the array is as long as the count says.
        let accesses = unsafe { given.accesses.all(given.access_count)? };
        let allocation = device.plan(memory::request(device, given.size, MemoryKind::Device, 0))?;
        self.set(Parameters { address: allocation.address, ..given })?;
        Ok(Action::Allocate(Arc::new(Allocating { allocation, properties: given.properties, accesses })))
    }
}

impl Query for Parameters {
    fn of(action: &Action) -> Option<Self> {
        let Action::Allocate(node) = action else { return None };
        Some(Self {
            properties: node.properties,
            accesses: In::for_caller(if node.accesses.is_empty() { std::ptr::null() } else { node.accesses.as_ptr() }),
            access_count: node.accesses.len(),
            size: node.allocation.size,
            address: node.allocation.address,
        })
    }
}

/// The address that a node frees.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Freed(Address);

impl Source for Freed {
    fn action(self, device: DeviceRef) -> Result<Action> {
        let allocation = pool::owned_at(device, self.0)?;
        let frees_it = |action: &Action| matches!(action, Action::Free(freed) if freed.id == allocation.id);
        if !device.is_planned(&allocation) || graphs().nodes.values().any(|node| frees_it(&node.action)) {
            return Err(Code::INVALID_VALUE.because("a node can free only what a node allocates, and only one can"));
        }
        Ok(Action::Free(allocation))
    }
}

impl Query for Freed {
    fn of(action: &Action) -> Option<Self> {
        if let Action::Free(allocation) = action { Some(Self(allocation.address)) } else { None }
    }
}

pub fn add_free(
    device: DeviceRef,
    out: Out<Handle>,
    graph: Handle,
    parents: In<Handle>,
    count: usize,
    at: Freed,
) -> Result {
    out.check()?;
    require(parents.is_null() == (count == 0))?;
    let action = at.action(device)?;
    out.set(graphs().add(graph, &handles(parents, count)?, action)?)
}

/// Checks that a launch of `actions`, which are in an order in which they could run, finds all its memory.
///
/// With `frees_first`, what the last launch has left allocated counts as freed.
pub fn check_launch(device: DeviceRef, actions: &[&Action], frees_first: bool) -> Result {
    let refusal = |verb: &str, used: &Allocation, state: &str| {
        Err(Code::INVALID_VALUE.because(format!("a node {verb} the buffer at {:#x}, which {state}", used.address)))
    };
    // For each buffer that a node has allocated or freed so far, whether it is there.
    let mut is_live = BTreeMap::new();
    let mut growth = 0i128;
    let mut peak = 0;
    for action in actions {
        match action {
            Action::Allocate(node) if !node.allocation.is_retired() && !frees_first => {
                return refusal("allocates", &node.allocation, "has not been freed");
            }
            Action::Allocate(node) => {
                is_live.insert(node.allocation.id, true);
                growth += if node.allocation.is_retired() { node.allocation.size.into() } else { 0 };
                peak = peak.max(growth);
            }
            Action::Free(allocation) => {
                if !is_live.insert(allocation.id, false).unwrap_or(!allocation.is_retired()) {
                    return refusal("frees", allocation, "is not allocated");
                }
                growth -= i128::from(allocation.size);
            }
            _ => {}
        }
    }
    let has_gone = |used: &Allocation| match device.is_planned(used) {
        true => used.is_retired() && !is_live.contains_key(&used.id),
        false => device.find(used.address).is_none_or(|found| found.id != used.id),
    };
    for action in actions {
        if let Action::Transfer { transfer, .. } = action
            && let Some(freed) = transfer.allocations().find(|used| has_gone(used))
        {
            return refusal("uses", freed, "has been freed");
        }
    }
    if peak > device.available().into() {
        // Frees may be queued.
        device.settle(Scope::Device);
    }
    if peak > device.available().into() {
        return Err(Code::OUT_OF_MEMORY.because(format!("the graph allocates {peak} bytes")));
    }
    Ok(())
}

/// Counts what a launch of `actions` allocates and frees.
pub fn note_launch(actions: &[&Action]) {
    for action in actions {
        match action {
            Action::Allocate(node) if node.allocation.revive() => {
                pool::note_allocated(pool::for_graphs(node.allocation.ordinal as i32), &node.allocation);
            }
            Action::Free(allocation) if allocation.retire() => pool::note_freed(allocation),
            _ => {}
        }
    }
}

/// The attribute of a pool that a `hipGraphMemAttributeType` stands for, and that pool.
fn of_pool(ordinal: i32, attribute: u32) -> Result<(Handle, u32)> {
    const ATTRIBUTES: [u32; 4] = [pool::USED, pool::MOST_USED, pool::RESERVED, pool::MOST_RESERVED];
    device_at(ordinal)?;
    Ok((pool::for_graphs(ordinal), *ATTRIBUTES.get(attribute as usize).ok_or(Code::INVALID_VALUE)?))
}

pub fn attribute(ordinal: i32, attribute: u32, out: AnyOut) -> Result {
    let (handle, attribute) = of_pool(ordinal, attribute)?;
    pool::attribute(handle, attribute, out)
}

pub fn set_attribute(ordinal: i32, attribute: u32, value: AnyOut) -> Result {
    let (handle, attribute) = of_pool(ordinal, attribute)?;
    pool::set_attribute(handle, attribute, value)
}

pub fn trim(ordinal: i32) -> Result {
    device_at(ordinal)?;
    pool::trim_to(pool::for_graphs(ordinal), 0)
}
