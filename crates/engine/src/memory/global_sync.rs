//! The barrier and the semaphores that all the waves of a launch share.

use std::sync::PoisonError;

use wavetank_isa::{Field, Inst, Role};

use crate::{
    code::{Emitter, Flow, Lowered, unsupported},
    schedule::Stop,
    wave::{row, slot},
};

const RESOURCES: usize = 64;

#[derive(Clone, Copy, Default)]
struct Resource {
    /// The waves at the barrier, or in the semaphore's queue.
    waiting: u32,
    /// How often the barrier has opened, or the semaphore's value.
    count: u32,
}

/// By number, as far as they have been used.
#[derive(Default)]
pub(crate) struct GlobalSync(Vec<Resource>);

/// Takes the operand, and what the wave noted when it began to wait. Says whether the wave can go on.
type Operation = fn(&mut Resource, u32, &mut Option<u32>) -> bool;

/// The operand is the number of waves that take part, less one.
const BARRIER: Operation = |it, others, awaited| {
    it.waiting += u32::from(awaited.is_none());
    let generation = *awaited.get_or_insert(it.count);
    if generation == it.count && it.waiting > others {
        *it = Resource { waiting: 0, count: generation.wrapping_add(1) };
    }
    generation != it.count
};

const TAKE: Operation = |it, _, awaited| {
    it.waiting += u32::from(awaited.replace(0).is_none());
    let is_free = it.count > 0;
    (it.waiting, it.count) = (it.waiting - u32::from(is_free), it.count - u32::from(is_free));
    is_free
};

fn set(resource: &mut Resource, count: u32) -> bool {
    resource.count = count;
    true
}

/// `name` lacks its `ds_gws_`.
pub(super) fn lower(e: &mut Emitter, inst: &Inst, name: &str) -> Lowered {
    let operation: Operation = match name {
        "barrier" => BARRIER,
        "sema_p" => TAKE,
        // A barrier takes its count from each arrival, and does not mind where its generations start.
        "init" => |it, value, _| it.waiting > 0 || set(it, value),
        "sema_v" => |it, _, _| set(it, it.count.saturating_add(1)),
        "sema_br" => |it, value, _| set(it, it.count.saturating_add(value)),
        "sema_release_all" => |it, _, _| set(it, it.count.max(it.waiting)),
        _ => return Err(unsupported(inst)),
    };
    let operand =
        inst.operand(Role::Data0).or(inst.operand(Role::Addr)).map_or(Ok(row::ZERO), |operand| e.rows(operand, 1))?;
    let offset = inst.field(Field::Offset).unwrap_or(0) as usize;
    // A waiting wave runs the instruction again; `awaited` tells that from its arrival.
    e.action(move |wave, cx| {
        let (index, value) =
            ((offset + (wave.scalar(slot::M0) >> 16) as usize) % RESOURCES, wave.row(operand)[wave.first_lane()]);
        let mut sync = cx.global_sync.lock().unwrap_or_else(PoisonError::into_inner);
        sync.0.resize(RESOURCES, Resource::default());
        if !operation(&mut sync.0[index], value, &mut wave.polls.awaited) {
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
