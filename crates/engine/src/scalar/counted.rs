//! The instructions on named barriers and on a cluster's.

use wavetank_isa::{Barrier, Inst, Opcode, Role};

use crate::{
    observer::{BarrierId, Phase},
    ops::{Barriers, Context, Emitter, Flow, Lowered, Stop, unsupported},
    wave::{Wave, slot},
};

const CLUSTER: i32 = Barrier::CLUSTER_ID;

/// The barrier that an instruction names.
#[derive(Clone, Copy)]
struct Operand {
    /// M0 has it, unless it is a constant.
    constant: Option<i32>,
    /// How many named barriers the workgroup has.
    allotted: u32,
}

impl Operand {
    /// The named barrier, unless it is none of the workgroup's. Hardware ignores those.
    fn name(self, wave: &Wave) -> Option<u8> {
        let number = self.constant.map_or(wave.scalar(slot::M0) & 31, |number| number as u32);
        (1..=self.allotted).contains(&number).then_some(number as u8)
    }

    /// The number of members that it sets, if any.
    fn members(self, wave: &Wave) -> Option<u32> {
        Some(wave.scalar(slot::M0) >> 16 & 127).filter(|&members| members != 0 && self.constant.is_none())
    }
}

/// Emits an action on the workgroup's barriers. It gives the phase that the wave has signalled, if it has.
fn with_barriers(
    e: &mut Emitter,
    action: impl Fn(&mut Wave, &mut Barriers, &Context) -> Option<Phase> + Send + Sync + 'static,
) {
    e.action(move |wave, cx| {
        let Some(mut barriers) = cx.barriers.take() else { return Flow::Next };
        let signalled = action(wave, &mut barriers, cx);
        cx.barriers = Some(barriers);
        if let Some(phase) = signalled {
            cx.has_signalled = true;
            cx.tell_unscripted(wave, |observer| observer.signalled(wave, phase));
        }
        Flow::Next
    });
}

fn signal(e: &mut Emitter, operand: Operand, reports_first: bool) {
    with_barriers(e, move |wave, barriers, cx| {
        let (phase, earlier) = if operand.constant == Some(CLUSTER) {
            let membership = barriers.membership?;
            membership.with_barrier(cx.cluster_barriers, |barrier| {
                let before = *barrier;
                barrier.signals += 1;
                barrier.settle();
                (Phase { barrier: BarrierId::Cluster(membership.cluster), number: before.phase }, before.signals)
            })
        } else {
            let name = operand.name(wave)?;
            let phase = barriers.phase_of(name);
            let barrier = &mut barriers.named[usize::from(name)];
            let earlier = barrier.signals;
            barrier.members = operand.members(wave).unwrap_or(barrier.members);
            barrier.signals += 1;
            barrier.settle();
            (phase, earlier)
        };
        if reports_first {
            wave.set_scalar(slot::SCC, (earlier == 0).into());
        }
        Some(phase)
    });
}

/// The phase that a wave waits for, and that which is under way, unless it has no such barrier.
fn awaited(wave: &Wave, cx: &Context, is_cluster: bool) -> Option<(Phase, u32)> {
    let barriers = cx.barriers.as_ref()?;
    let listener = barriers.listeners[wave.position.wave as usize];
    if is_cluster {
        let membership = barriers.membership?;
        let phase = Phase { barrier: BarrierId::Cluster(membership.cluster), number: listener.cluster_phase };
        return Some((phase, membership.with_barrier(cx.cluster_barriers, |barrier| barrier.phase)));
    }
    let current = barriers.phase_of(listener.joined);
    (listener.joined != 0).then_some((Phase { number: listener.named_phase, ..current }, current.number))
}

fn wait(e: &mut Emitter, is_cluster: bool) {
    // A waiting wave runs the instruction again.
    e.action(move |wave, cx| {
        wave.polls.awaited = None;
        let Some((phase, current)) = awaited(wave, cx, is_cluster) else { return Flow::Next };
        if current == phase.number {
            wave.polls.awaited = Some(current);
            cx.tell_unscripted(wave, |_| {});
            return cx.stop(Stop::Polling);
        }
        if let Some(barriers) = &mut cx.barriers {
            let listener = &mut barriers.listeners[wave.position.wave as usize];
            *if is_cluster { &mut listener.cluster_phase } else { &mut listener.named_phase } = current;
        }
        cx.tell_unscripted(wave, |observer| observer.passed(wave, phase, current - phase.number > 1));
        Flow::Next
    });
    let key = e.key(e.address());
    e.action(move |wave, cx| if wave.polls.awaited.is_some() { Flow::Jump(cx.trace(key)) } else { Flow::Next });
    e.lockstep.leave_barrier();
}

fn leave(e: &mut Emitter) {
    e.effect(|wave| wave.set_scalar(slot::SCC, 0));
    with_barriers(e, |wave, barriers, _| {
        let name = std::mem::take(&mut barriers.listeners[wave.position.wave as usize].joined);
        let barrier = barriers.named.get_mut(usize::from(name)).filter(|_| name != 0)?;
        barrier.members = barrier.members.saturating_sub(1);
        wave.set_scalar(slot::SCC, (barrier.members == 0).into());
        barrier.settle();
        None
    });
}

fn read_state(e: &mut Emitter, inst: &Inst, operand: Operand) -> Lowered {
    let dst = e.slots_of(inst, Role::Dst, 1)?;
    let allotment = (operand.allotted / 4) << 24;
    e.effect(move |wave| wave.set_scalar(dst, allotment));
    with_barriers(e, move |wave, barriers, cx| {
        let barrier = match operand.constant {
            Some(CLUSTER) => barriers.membership?.with_barrier(cx.cluster_barriers, |barrier| *barrier),
            _ => barriers.named[usize::from(operand.name(wave)?)],
        };
        wave.set_scalar(dst, allotment | barrier.signals << 16 | barrier.members << 4 | 1);
        None
    });
    Ok(())
}

/// An instruction on any barrier but the workgroup's own. Those of the trap handler are ignored, as in hardware.
pub(super) fn lower(e: &mut Emitter, inst: &Inst) -> Lowered {
    let allotted = e.named_barriers();
    let operand = Operand { constant: inst.barrier_id(), allotted };
    match inst.opcode() {
        Opcode::SBarrierSignal => signal(e, operand, false),
        Opcode::SBarrierSignalIsfirst => signal(e, operand, true),
        Opcode::SGetBarrierState => read_state(e, inst, operand)?,
        Opcode::SBarrierWait => match operand.constant {
            Some(CLUSTER) => wait(e, true),
            Some(0..) => wait(e, false),
            _ => {}
        },
        Opcode::SBarrierInit => {
            with_barriers(e, move |wave, barriers, _| {
                let barrier = &mut barriers.named[usize::from(operand.name(wave)?)];
                barrier.members = operand.members(wave).unwrap_or(barrier.members);
                barrier.signals = 0;
                None
            });
        }
        Opcode::SBarrierJoin => {
            with_barriers(e, move |wave, barriers, _| {
                let name = operand.name(wave).unwrap_or(0);
                let phase = barriers.phase_of(name).number;
                let listener = &mut barriers.listeners[wave.position.wave as usize];
                // Compilers join again before each wait, which must not lose a completion.
                if listener.joined != name {
                    listener.joined = name;
                    listener.named_phase = phase;
                }
                None
            });
        }
        Opcode::SBarrierLeave => leave(e),
        _ => return Err(unsupported(inst)),
    }
    Ok(())
}
