//! The workgroup barrier, whole or in gfx12's two halves.

use std::mem::offset_of;

use wavetank_isa::{Inst, Role, Value};
use wavetank_jit::Condition;

use super::immediate;
use crate::{
    FaultKind, Wave,
    code::{Body, Emitter, Flow, Lowered, Op, plain_handler},
    compile::Segment,
    schedule::{Context, Stop},
    simd::Simd,
    wave::slot,
};

/// How far a wave is between signalling and waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Arrival {
    None,
    Signalled,
    /// Every wave has signalled, so this one need not stop.
    Complete,
}

/// What a wave needs in order to learn how far the others are.
#[derive(Clone, Copy, Default)]
pub(crate) struct Signals {
    pub made: u32,
    /// It has stopped to ask, and whether it signals at that same moment.
    pub question: Option<bool>,
    /// The waves that had signalled, and those that are left.
    pub answer: [u8; 2],
}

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
        (wave.signals.question, cx.has_question) = (Some(signals), true);
        cx.stop(Stop::Preempted)
    });
}

/// Says whether `name` is one of this module's.
pub(super) fn lower(e: &mut Emitter, inst: &Inst, name: &str) -> Lowered<bool> {
    const WORKGROUP: i8 = -1;
    let is_workgroups = inst.operand(Role::Src0).is_some_and(|id| id.value == Value::Int(WORKGROUP));
    match name {
        "s_barrier" => {
            e.push(Op::new(plain_handler::<Whole>()));
            e.compile_as(|segment, _| segment.stop(Stop::Barrier, 0));
            e.resume_at_next();
            e.lockstep.leave_barrier();
        }
        "s_barrier_signal" if is_workgroups => signal(e, 1),
        "s_barrier_signal_isfirst" if is_workgroups => {
            ask(e, true);
            e.effect(|wave| wave.set_scalar(slot::SCC, (wave.signals.answer[0] == 0).into()));
            signal(e, 0);
        }
        "s_get_barrier_state" if is_workgroups => {
            let dst = e.slots_of(inst, Role::Dst, 1)?;
            ask(e, false);
            e.effect(move |wave| {
                let [signalled, members] = wave.signals.answer.map(u32::from);
                wave.set_scalar(dst, signalled << 16 | members << 4 | 1);
            });
        }
        "s_barrier_wait" if immediate(inst) == WORKGROUP as u16 => {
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
        "s_barrier_signal" | "s_barrier_signal_isfirst" | "s_get_barrier_state" | "s_barrier_wait" => {
            return Err(FaultKind::Unsupported(format!("the barrier in `{inst}`")));
        }
        _ => return Ok(false),
    }
    Ok(true)
}
