//! The workgroup barrier, whole or in gfx12's two halves.

use std::mem::offset_of;

use wavetank_isa::{Barrier, Inst, Opcode, Role};
use wavetank_jit::Condition;

use super::counted;
use crate::{
    fault::FaultKind,
    ops::{Body, Context, Emitter, Flow, Lowered, Op, Stop, compile::Segment, plain_handler, unsupported},
    simd::Simd,
    wave::{Arrival, Wave, slot},
};

struct Whole;

impl Body for Whole {
    #[inline(always)]
    fn run<V: Simd>(_: &mut Wave, _: &Op, cx: &mut Context) -> Flow {
        cx.stop(Stop::Barrier)
    }
}

fn unpaired(cx: &mut Context) -> Flow {
    cx.fail(FaultKind::Unsupported("barrier signals and waits that do not alternate".into()), None)
}

fn signal(e: &mut Emitter, uncounted: u32) {
    e.action(move |wave, cx| {
        wave.signals.made = wave.signals.made.wrapping_add(uncounted);
        if std::mem::replace(&mut wave.arrival, Arrival::Signalled) == Arrival::None {
            Flow::Next
        } else {
            unpaired(cx)
        }
    });
    e.compile_as(move |segment, _| {
        const MADE: usize = offset_of!(Wave, signals.made);
        advance(segment, Arrival::None, Arrival::Signalled);
        let made = segment.field(MADE) + u64::from(uncounted);
        segment.set_field(MADE, made);
        Some(())
    });
}

/// Compiles the usual step from one state to the next.
fn advance(segment: &mut Segment, from: Arrival, to: Arrival) {
    let arrival = segment.field(offset_of!(Wave, arrival));
    segment.guard(arrival.is(Condition::Equal, arrival.like(from as u64)));
    segment.set_field(offset_of!(Wave, arrival), arrival.like(to as u64));
}

/// Stops the wave until its workgroup has answered.
fn ask(e: &mut Emitter, signals: bool) {
    e.action(move |wave, cx| {
        wave.signals.question = Some(signals);
        cx.has_question = true;
        cx.stop(Stop::Preempted)
    });
}

pub(super) fn lower(e: &mut Emitter, inst: &Inst) -> Lowered {
    let is_workgroups = inst.barrier_id() == Some(Barrier::WORKGROUP_ID);
    match inst.opcode() {
        Opcode::SBarrier => {
            e.push(Op::new(plain_handler::<Whole>()));
            e.compile_as(|segment, _| segment.stop(Stop::Barrier, 0));
            e.resume_at_next();
            e.lockstep.leave_barrier();
        }
        Opcode::SBarrierSignal if is_workgroups => signal(e, 1),
        Opcode::SBarrierSignalIsfirst if is_workgroups => {
            ask(e, true);
            e.effect(|wave| wave.set_scalar(slot::SCC, (wave.signals.answer.signalled == 0).into()));
            signal(e, 0);
        }
        Opcode::SGetBarrierState if is_workgroups => {
            let dst = e.slots_of(inst, Role::Dst, 1)?;
            ask(e, false);
            e.effect(move |wave| {
                let signalled = u32::from(wave.signals.answer.signalled);
                let members = u32::from(wave.signals.answer.members);
                wave.set_scalar(dst, signalled << 16 | members << 4 | 1);
            });
        }
        Opcode::SBarrierWait if is_workgroups => {
            e.action(|wave, cx| match std::mem::replace(&mut wave.arrival, Arrival::None) {
                Arrival::Signalled => cx.stop(Stop::Barrier),
                Arrival::Complete => Flow::Next,
                Arrival::None => unpaired(cx),
            });
            e.compile_as(|segment, _| {
                advance(segment, Arrival::Signalled, Arrival::None);
                segment.stop(Stop::Barrier, 0)
            });
            e.resume_at_next();
            e.lockstep.leave_barrier();
        }
        _ if e.info.named_barriers > 0 => return counted::lower(e, inst),
        Opcode::SBarrierSignal | Opcode::SBarrierSignalIsfirst | Opcode::SGetBarrierState | Opcode::SBarrierWait => {
            return Err(FaultKind::Unsupported(format!("the barrier in `{inst}`")));
        }
        _ => return Err(unsupported(inst)),
    }
    Ok(())
}
