//! The workgroup barrier, whole or in gfx12's two halves.

use wavetank_isa::{Inst, Role, Value};

use super::immediate;
use crate::{
    FaultKind, Wave,
    code::{Body, Emitter, Flow, Lowered, Op, plain_handler},
    schedule::{Context, Stop},
    simd::Simd,
};

/// How far a wave is between signalling and waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arrival {
    None,
    Signalled,
    /// Every wave has signalled, so this one need not stop.
    Complete,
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

/// Says whether `name` is one of this module's.
pub(super) fn lower(e: &mut Emitter, inst: &Inst, name: &str) -> Lowered<bool> {
    const WORKGROUP: i8 = -1;
    match name {
        "s_barrier" => e.push(Op::new(plain_handler::<Whole>())),
        "s_barrier_signal" if inst.operand(Role::Src0).is_some_and(|id| id.value == Value::Int(WORKGROUP)) => {
            e.action(|wave, cx| match std::mem::replace(&mut wave.arrival, Arrival::Signalled) {
                Arrival::None => Flow::Next,
                _ => unpaired(cx),
            });
        }
        "s_barrier_wait" if immediate(inst) == WORKGROUP as u16 => {
            e.action(|wave, cx| match std::mem::replace(&mut wave.arrival, Arrival::None) {
                Arrival::Signalled => cx.stop(Stop::Barrier),
                Arrival::Complete => Flow::Next,
                Arrival::None => unpaired(cx),
            });
        }
        "s_barrier_signal" | "s_barrier_wait" => {
            return Err(FaultKind::Unsupported(format!("the barrier in `{inst}`")));
        }
        _ => return Ok(false),
    }
    Ok(true)
}
