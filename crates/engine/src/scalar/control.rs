//! Branches, calls, messages and the end of a wave.

use wavetank_isa::{Family, Inst, Role};

use super::{copy_pair, immediate};
use crate::{
    FaultKind, Wave,
    code::{Body, Detail, Emitter, Flow, Handler, Kind, Link, Lowered, Op, TraceKey, plain_handler},
    schedule::{Context, Stop},
    simd::Simd,
    wave::{Scalar, Slot, slot},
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
        let Some(Detail::Link(link)) = op.detail.as_deref() else { unreachable!() };
        cx.budget -= i64::from(op.imm[COST]);
        Flow::Jump(link.follow(cx.kernel))
    }
}

struct End;

impl Body for End {
    #[inline(always)]
    fn run<V: Simd>(_: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        cx.budget -= i64::from(op.imm[COST]);
        cx.stop(Stop::Ended)
    }
}

fn leaving(e: &Emitter, run: Handler) -> Op {
    Op::new(run).with_scalar(COST, Scalar::constant(e.cost()))
}

fn branch(e: &mut Emitter, run: Handler, tested: Slot, if_zero: bool, dwords: i16) {
    let address = e.next_address().wrapping_add_signed(4 * i64::from(dwords));
    let link = Link::new(e.key(address));
    e.push(leaving(e, run).with_scalar(0, Scalar::register(tested)).with_detail(Detail::Link(link)));
    e.compile_as(move |segment, op| {
        let Some(Detail::Link(link)) = op.detail.as_deref() else { unreachable!() };
        let tested = Scalar::register(tested);
        let value = match tested.slot {
            slot::ZERO | slot::SCC => segment.word(tested),
            _ => segment.mask(tested),
        };
        segment.branch(if if_zero { value.is_zero() } else { value }, link, op.imm[COST]);
        Some(())
    });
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

/// Ends the trace with a jump whose destination or mode is not known yet.
pub(super) fn jump_to(e: &mut Emitter, destination: Scalar) {
    let (key, cost) = (e.key(0), e.cost());
    e.action(move |wave, cx| {
        cx.budget -= i64::from(cost);
        Flow::Jump(cx.trace(TraceKey { address: wave.read_pair(destination), mode: wave.mode, ..key }))
    });
    e.end();
}

fn save_return_address(e: &mut Emitter, inst: &Inst) -> Lowered {
    let (dst, address) = (e.slots_of(inst, Role::Dst, 2)?, e.next_address());
    e.effect(move |wave| wave.set_pair(dst, address));
    Ok(())
}

/// Says whether `name` is one of this module's.
pub(super) fn lower(e: &mut Emitter, inst: &Inst, name: &str) -> Lowered<bool> {
    const INTERRUPT: u16 = 1;
    const DEALLOCATE_VGPRS: u16 = 3;
    const DEBUG_TRAP: u8 = 3;
    let immediate = immediate(inst);
    let offset = immediate as i16;
    match name {
        // Every access completes at once, and instructions need no spacing.
        "s_nop" | "s_clause" | "s_delay_alu" => {}
        _ if name.starts_with("s_waitcnt") || name.starts_with("s_wait_") => {}
        // Hints, and a debugger that is never attached.
        "s_setprio" | "s_wakeup" | "s_icache_inv" | "s_incperflevel" | "s_decperflevel" | "s_ttracedata" => {}
        "s_version" | "s_ttracedata_imm" => {}
        _ if name.starts_with("s_cbranch_cdbg") || name.contains("_prefetch_") => {}
        "s_trap" if immediate as u8 == DEBUG_TRAP => {}
        "s_trap" => return Err(FaultKind::Trap(immediate as u8)),
        "s_branch" => jump(e, offset),
        "s_cbranch_scc0" => branch_if::<true>(e, slot::SCC, offset),
        "s_cbranch_scc1" => branch_if::<false>(e, slot::SCC, offset),
        "s_cbranch_vccz" => branch_if::<true>(e, slot::VCC, offset),
        "s_cbranch_vccnz" => branch_if::<false>(e, slot::VCC, offset),
        "s_cbranch_execz" => branch_if::<true>(e, slot::EXEC, offset),
        "s_cbranch_execnz" => branch_if::<false>(e, slot::EXEC, offset),
        "s_getpc_b64" => save_return_address(e, inst)?,
        "s_call_b64" => {
            save_return_address(e, inst)?;
            jump(e, offset);
        }
        "s_setpc_b64" => {
            let destination = e.scalar_of(inst, Role::Src0, Kind::Uint64)?;
            jump_to(e, destination);
        }
        "s_swappc_b64" => {
            let (source, destination) = (e.scalar_of(inst, Role::Src0, Kind::Uint64)?, e.temporary_pair());
            copy_pair(e, destination, source);
            save_return_address(e, inst)?;
            jump_to(e, Scalar::register(destination));
        }
        "s_endpgm" => {
            e.push(leaving(e, plain_handler::<End>()));
            e.compile_as(|segment, op| segment.stop(Stop::Ended, op.imm[COST]));
            e.end();
        }
        "s_sleep" | "s_sleep_var" => e.action(|_, cx| cx.stop(Stop::Polling)),
        "s_sendmsg" if immediate == INTERRUPT => e.action(|wave, cx| {
            if let Some(interrupt) = cx.interrupt {
                interrupt(wave.scalar(slot::M0));
            }
            Flow::Next
        }),
        "s_sendmsg" if immediate == DEALLOCATE_VGPRS && e.info.family != Family::Gfx9 => {}
        "s_sendmsg" => return Err(FaultKind::Unsupported(format!("the message in `{inst}`"))),
        _ => return Ok(false),
    }
    Ok(true)
}
