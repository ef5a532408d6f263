//! The barrier and the semaphores that all the waves of a launch share.

use std::sync::PoisonError;

use wavetank_isa::{Field, Inst, Opcode, Role};

use crate::{
    ops::{Emitter, Flow, Lowered, Stop, SyncResource, unsupported},
    wave::{row, slot},
};

const RESOURCES: usize = 64;

/// Takes the operand, and what the wave noted when it began to wait. Says whether the wave can go on.
type Operation = fn(&mut SyncResource, u32, &mut Option<u32>) -> bool;

/// The operand is the number of waves that take part, less one.
const BARRIER: Operation = |resource, others, awaited| {
    resource.waiting += u32::from(awaited.is_none());
    let generation = *awaited.get_or_insert(resource.count);
    if generation == resource.count && resource.waiting > others {
        *resource = SyncResource { waiting: 0, count: generation.wrapping_add(1) };
    }
    generation != resource.count
};

const TAKE: Operation = |resource, _, awaited| {
    resource.waiting += u32::from(awaited.replace(0).is_none());
    let is_free = resource.count > 0;
    resource.waiting -= u32::from(is_free);
    resource.count -= u32::from(is_free);
    is_free
};

fn set(resource: &mut SyncResource, count: u32) -> bool {
    resource.count = count;
    true
}

pub(super) fn lower(e: &mut Emitter, inst: &Inst) -> Lowered {
    let operation: Operation = match inst.opcode() {
        Opcode::DsGwsBarrier => BARRIER,
        Opcode::DsGwsSemaP => TAKE,
        // A barrier takes its count from each arrival, and does not mind where its generations start.
        Opcode::DsGwsInit => |resource, value, _| resource.waiting > 0 || set(resource, value),
        Opcode::DsGwsSemaV => |resource, _, _| set(resource, resource.count.saturating_add(1)),
        Opcode::DsGwsSemaBr => |resource, value, _| set(resource, resource.count.saturating_add(value)),
        Opcode::DsGwsSemaReleaseAll => |resource, _, _| set(resource, resource.count.max(resource.waiting)),
        _ => return Err(unsupported(inst)),
    };
    let operand =
        inst.operand(Role::Data0).or(inst.operand(Role::Addr)).map_or(Ok(row::ZERO), |operand| e.rows(operand, 1))?;
    let offset = inst.field(Field::Offset).unwrap_or(0) as usize;
    // A waiting wave runs the instruction again; `awaited` tells that from its arrival.
    e.action(move |wave, cx| {
        let index = (offset + (wave.scalar(slot::M0) >> 16) as usize) % RESOURCES;
        let value = wave.row(operand)[wave.first_lane()];
        let mut sync = cx.global_sync.lock().unwrap_or_else(PoisonError::into_inner);
        sync.resize(RESOURCES, SyncResource::default());
        if !operation(&mut sync[index], value, &mut wave.polls.awaited) {
            drop(sync);
            return cx.stop(Stop::Polling);
        }
        wave.polls.awaited = None;
        Flow::Next
    });
    let key = e.key(e.address());
    e.action(move |wave, cx| if wave.polls.awaited.is_some() { Flow::Jump(cx.trace(key)) } else { Flow::Next });
    Ok(())
}
