//! Branches, calls, messages and the end of a wave.

use wavetank_isa::{Condition, Inst, Opcode, Role};

use super::{copy_pair, fork, immediate};
use crate::{
    fault::FaultKind,
    mode::Mode,
    ops::{
        Body, Context, Emitter, Flow, Handler, Kind, Link, Lowered, Op, Stop, TraceKey, compile::Profile,
        plain_handler, unsupported,
    },
    simd::Simd,
    wave::{Scalar, Slot, Wave, slot},
};

/// Where an op that leaves its trace keeps the work done so far.
const COST: usize = 2;

/// Jumps if the scalar in source 0, `BITS` wide, is or is not zero.
struct Branch<const BITS: u32, const IF_ZERO: bool>;

impl<const BITS: u32, const IF_ZERO: bool> Body for Branch<BITS, IF_ZERO> {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        let slot = op.src[0] as Slot;
        let is_zero = if BITS == 64 { wave.pair(slot) == 0 } else { BITS == 0 || wave.scalar(slot) == 0 };
        if is_zero != IF_ZERO {
            return Flow::Next;
        }
        let link: &Link = op.detail();
        cx.budget -= i64::from(op.imm[COST]);
        Flow::Jump(link.follow(cx.kernel))
    }
}

struct EndWave;

impl Body for EndWave {
    #[inline(always)]
    fn run<V: Simd>(_: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        cx.budget -= i64::from(op.imm[COST]);
        cx.stop(Stop::Ended)
    }
}

fn leaving(e: &Emitter, run: Handler) -> Op {
    Op::new(run).with_scalar(COST, Scalar::constant(e.cost()))
}

/// The facts that are sampled about the scalar that a branch tests.
const IS_ZERO: usize = 0;
const IS_NOT_ZERO: usize = 1;

fn sample(wave: &Wave, op: &Op, _: &mut Context) -> u8 {
    let value = wave.lanes_in(op.src[0] as Slot);
    1 << if value == 0 { IS_ZERO } else { IS_NOT_ZERO }
}

fn branch(e: &mut Emitter, run: Handler, tested: Slot, if_zero: bool, dwords: i16) {
    let address = e.next_address().wrapping_add_signed(4 * i64::from(dwords));
    let link = Link::new(e.key(address));
    e.push(leaving(e, run).with_scalar(0, Scalar::register(tested)).with_detail(link));
    e.compile_as(move |segment, op| {
        let link: &Link = op.detail();
        let tested = Scalar::register(tested);
        let value = match tested.slot {
            slot::ZERO | slot::SCC => segment.word(tested),
            _ => segment.mask(tested),
        };
        let shown = [IS_ZERO, IS_NOT_ZERO].into_iter().find(|&fact| Profile::of(op).shows(fact));
        let usually = shown.map(|fact| (fact == IS_ZERO) == if_zero);
        segment.branch(if if_zero { value.is_zero() } else { value }, usually, link, op.imm[COST])
    });
    if tested != slot::ZERO {
        e.sample_with(sample);
    }
    e.watch_next();
}

fn branch_if<const IF_ZERO: bool>(e: &mut Emitter, tested: Slot, dwords: i16) {
    let narrow = tested == slot::SCC || e.is_wave32();
    let run = if narrow { plain_handler::<Branch<32, IF_ZERO>>() } else { plain_handler::<Branch<64, IF_ZERO>>() };
    branch(e, run, tested, IF_ZERO, dwords);
}

/// Ends the trace with a jump, counted from the next instruction.
pub(crate) fn jump(e: &mut Emitter, dwords: i16) {
    branch(e, plain_handler::<Branch<0, true>>(), slot::ZERO, true, dwords);
    e.end();
}

/// Ends the trace, to go on at the next instruction in a mode that is not known yet.
pub(super) fn go_on_in_new_mode(e: &mut Emitter, mode: impl Fn(&Wave) -> Lowered<Mode> + Send + Sync + 'static) {
    let key = e.key(e.next_address());
    let cost = e.cost();
    e.action(move |wave, cx| {
        cx.budget -= i64::from(cost);
        match mode(wave) {
            Ok(mode) => Flow::Jump(cx.trace(TraceKey { mode, ..key })),
            Err(kind) => cx.fail(kind, None),
        }
    });
    e.end();
}

/// Ends the trace with a jump whose destination is not known yet.
pub(super) fn jump_to(e: &mut Emitter, destination: Scalar) {
    let key = e.key(0);
    let cost = e.cost();
    e.action(move |wave, cx| {
        cx.budget -= i64::from(cost);
        let address = wave.read_pair(destination);
        wave.calls.jump(address);
        Flow::Jump(cx.trace(TraceKey { address, ..key }))
    });
    e.end();
}

pub(super) fn save_return_address(e: &mut Emitter, inst: &Inst) -> Lowered {
    let dst = e.slots_of(inst, Role::Dst, 2)?;
    let address = e.next_address();
    e.effect(move |wave| wave.set_pair(dst, address));
    Ok(())
}

fn enter_call(e: &mut Emitter, inst: &Inst) -> Lowered {
    let site = e.address();
    let returns_to = e.next_address();
    e.effect(move |wave| wave.enter_call(site, returns_to));
    save_return_address(e, inst)
}

pub(super) fn lower_flow(e: &mut Emitter, inst: &Inst, flow: wavetank_isa::Flow) -> Lowered {
    use wavetank_isa::Flow::*;
    const DEBUG_TRAP: u8 = 3;
    let immediate = immediate(inst);
    let offset = immediate as i16;
    match flow {
        // A debugger is never attached.
        Branch(Condition::Debugger) => {}
        Trap if immediate as u8 == DEBUG_TRAP => {}
        Trap => return Err(FaultKind::Trap(immediate as u8)),
        Jump => jump(e, offset),
        Branch(Condition::Scc0) => branch_if::<true>(e, slot::SCC, offset),
        Branch(Condition::Scc1) => branch_if::<false>(e, slot::SCC, offset),
        Branch(Condition::Vccz) => branch_if::<true>(e, slot::VCC, offset),
        Branch(Condition::Vccnz) => branch_if::<false>(e, slot::VCC, offset),
        Branch(Condition::Execz) => branch_if::<true>(e, slot::EXEC, offset),
        Branch(Condition::Execnz) => branch_if::<false>(e, slot::EXEC, offset),
        Call => {
            enter_call(e, inst)?;
            jump(e, offset);
        }
        JumpIndirect => {
            let destination = e.scalar_of(inst, Role::Src0, Kind::Uint64)?;
            jump_to(e, destination);
        }
        JumpBy => {
            let distance = e.scalar_of(inst, Role::Src0, Kind::Int64)?;
            let destination = e.temporary_pair();
            let next = e.next_address();
            e.effect(move |wave| wave.set_pair(destination, next.wrapping_add(wave.read_pair(distance))));
            jump_to(e, Scalar::register(destination));
        }
        CallIndirect => {
            let source = e.scalar_of(inst, Role::Src0, Kind::Uint64)?;
            let destination = e.temporary_pair();
            copy_pair(e, destination, source);
            enter_call(e, inst)?;
            jump_to(e, Scalar::register(destination));
        }
        Fork | ForkIndirect => fork::fork(e, inst)?,
        Join => fork::join(e, inst)?,
        End if inst.opcode() == Opcode::SEndpgm => {
            e.push(leaving(e, plain_handler::<EndWave>()));
            e.compile_as(|segment, op| segment.stop(Stop::Ended, op.imm[COST]));
            e.end();
        }
        End | CodeEnd | ReturnFromTrap | Branch(Condition::Subvector) => return Err(unsupported(inst)),
    }
    Ok(())
}

pub(super) fn sleep(e: &mut Emitter) -> Lowered {
    e.action(|_, cx| cx.stop(Stop::Polling));
    Ok(())
}

pub(super) fn send_message(e: &mut Emitter, inst: &Inst) -> Lowered {
    const INTERRUPT: u16 = 1;
    const DEALLOCATE_VGPRS: u16 = 3;
    match immediate(inst) {
        INTERRUPT => e.action(|wave, cx| {
            if let Some(interrupt) = cx.interrupt {
                interrupt(wave.scalar(slot::M0));
            }
            Flow::Next
        }),
        DEALLOCATE_VGPRS if e.info.can_release_vgprs => {}
        _ => return Err(FaultKind::Unsupported(format!("the message in `{inst}`"))),
    }
    Ok(())
}
