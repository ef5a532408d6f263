//! Hardware registers, clocks, and registers that M0 selects.

use std::{sync::LazyLock, time::Instant};

use wavetank_isa::{Family, Inst, Role};

use super::{control::jump_to, immediate};
use crate::{
    FaultKind, Wave,
    code::{Emitter, Flow, Kind, Lowered},
    mode::Mode,
    wave::{Scalar, slot},
};

const MODE: u16 = 1;
const TRAP_STATUS: u16 = 3;
const HARDWARE_ID: u16 = 4;
const CHIPLET_ID: u16 = 20;
const RDNA_HARDWARE_ID_1: u16 = 23;
const RDNA_HARDWARE_ID_2: u16 = 24;
const CYCLES: u16 = 29;
const CYCLES_HIGH: u16 = 30;
/// The message that asks for the constant-rate clock.
const GET_REALTIME: u16 = 0x83;

/// The register, the shift and the unshifted mask that an instruction names.
fn bit_field(inst: &Inst) -> (u16, u32, u32) {
    let bits = immediate(inst);
    (bits & 63, u32::from(bits >> 6 & 31), u32::MAX >> (31 - (bits >> 11)))
}

fn unknown_register(inst: &Inst) -> FaultKind {
    FaultKind::Unsupported(format!("the hardware register in `{inst}`"))
}

fn unknown_mode(mode: Mode) -> Option<FaultKind> {
    let bits = mode.0 & Mode::UNSUPPORTED;
    (bits != 0).then(|| FaultKind::Unsupported(format!("setting the bits {bits:#x} of MODE")))
}

fn set_mode(e: &mut Emitter, mode: Mode) -> Lowered {
    unknown_mode(mode).map_or(Ok(()), Err)?;
    e.mode = mode;
    e.effect(move |wave| wave.mode = mode);
    Ok(())
}

fn set_register(e: &mut Emitter, inst: &Inst) -> Lowered {
    let ((MODE, shift, mask), mode) = (bit_field(inst), e.mode) else { return Err(unknown_register(inst)) };
    let defined = Mode::defined(e.info.family);
    let merged = move |value: u32| Mode((mode.0 & !(mask << shift) | (value & mask) << shift) & defined);
    let source = e.scalar_of(inst, Role::Src0, Kind::Int32)?;
    if e.info.family == Family::Gfx9 && mask << shift >> 29 != 0 {
        let depth = move |old: u8, value: u32| {
            ((u32::from(old) << 29 & !(mask << shift) | (value & mask) << shift) >> 29) as u8
        };
        e.effect(move |wave| wave.branch_depth = depth(wave.branch_depth, wave.read(source)));
    }
    if source.slot == slot::ZERO {
        return set_mode(e, merged(source.constant));
    }
    compute_mode(e, move |wave| merged(wave.read(source)));
    Ok(())
}

/// Ends the trace, since what follows depends on a mode that is not known yet.
fn compute_mode(e: &mut Emitter, mode: impl Fn(&Wave) -> Mode + Send + Sync + 'static) {
    e.action(move |wave, cx| {
        wave.mode = mode(wave);
        unknown_mode(wave.mode).map_or(Flow::Next, |kind| cx.fail(kind, None))
    });
    let next = e.wide_constant(e.next_address());
    jump_to(e, next);
}

fn set_vector_skip(e: &mut Emitter, inst: &Inst) -> Lowered {
    let (bits, index) = (e.scalar_of(inst, Role::Src0, Kind::Int32)?, e.scalar_of(inst, Role::Src1, Kind::Int32)?);
    let others = e.mode.0 & !Mode::VECTOR_SKIP;
    let chosen = move |bits: u32, index: u32| Mode(others | ((bits.wrapping_shr(index) & 1) * Mode::VECTOR_SKIP));
    if bits.slot == slot::ZERO && index.slot == slot::ZERO {
        return set_mode(e, chosen(bits.constant, index.constant));
    }
    compute_mode(e, move |wave| chosen(wave.read(bits), wave.read(index)));
    Ok(())
}

fn get_register(e: &mut Emitter, inst: &Inst) -> Lowered {
    let (register, shift, mask) = bit_field(inst);
    let (family, dst) = (e.info.family, e.slots_of(inst, Role::Dst, 1)?);
    let value = match register {
        MODE => {
            let mode = e.mode.0;
            e.effect(move |wave| wave.set_scalar(dst, (mode | u32::from(wave.branch_depth) << 29) >> shift & mask));
            return Ok(());
        }
        // No exception is recorded, and every wave sits in the first slot of the first compute unit.
        TRAP_STATUS | HARDWARE_ID | CHIPLET_ID if family == Family::Gfx9 => 0,
        RDNA_HARDWARE_ID_1 | RDNA_HARDWARE_ID_2 if family != Family::Gfx9 => 0,
        CYCLES | CYCLES_HIGH if family == Family::Gfx12 || family == Family::Gfx11 && register == CYCLES => {
            // gfx11's counter has 20 bits.
            let (first, kept) = (32 * (register - CYCLES), if family == Family::Gfx11 { 0xf_ffff } else { u32::MAX });
            e.effect(move |wave| wave.set_scalar(dst, ((nanoseconds() >> first) as u32 & kept) >> shift & mask));
            return Ok(());
        }
        _ => return Err(unknown_register(inst)),
    };
    e.effect(move |wave| wave.set_scalar(dst, value >> shift & mask));
    Ok(())
}

/// Replaces the bits of `mask` in M0.
fn update_m0(e: &mut Emitter, mask: u32, source: Scalar) {
    e.effect(move |wave| wave.set_scalar(slot::M0, wave.scalar(slot::M0) & !mask | wave.read(source) & mask));
}

/// `offsets` takes M0, and gives what to add to the source's number and to the destination's.
fn move_relative(e: &mut Emitter, inst: &Inst, kind: Kind, offsets: fn(u32) -> [u32; 2]) -> Lowered {
    let dwords = kind.dwords();
    let (dst, source) = (e.slots_of(inst, Role::Dst, dwords)?, e.scalar_of(inst, Role::Src0, kind)?);
    e.action(move |wave, cx| {
        let mut slots = [source.slot, dst];
        for (slot, offset) in slots.iter_mut().zip(offsets(wave.scalar(slot::M0))).filter(|it| it.1 != 0) {
            let first = u64::from(*slot) + u64::from(offset);
            if first + u64::from(dwords) > slot::VCC.into() {
                let fault = FaultKind::RegisterOutOfRange { register: format!("s{first}"), allotted: slot::VCC.into() };
                return cx.fail(fault, None);
            }
            *slot = first as u8;
        }
        let (from, to) = (Scalar { slot: slots[0], ..source }, slots[1]);
        if dwords == 2 {
            wave.set_pair(to, wave.read_pair(from))
        } else {
            wave.set_scalar(to, wave.read(from))
        }
        Flow::Next
    });
    Ok(())
}

/// Every clock follows the host's, so that a kernel that waits for some time to pass does finish.
fn nanoseconds() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}

fn read_clock(e: &mut Emitter, inst: &Inst, nanoseconds_per_tick: u64, dwords: u8) -> Lowered {
    let dst = e.slots_of(inst, Role::Dst, dwords)?;
    e.effect(move |wave| match nanoseconds() / nanoseconds_per_tick {
        ticks if dwords == 2 => wave.set_pair(dst, ticks),
        ticks => wave.set_scalar(dst, ticks as u32),
    });
    Ok(())
}

/// Says whether `name` is one of this module's.
pub(super) fn lower(e: &mut Emitter, inst: &Inst, name: &str) -> Lowered<bool> {
    let indexed_operands = Scalar::constant(u32::from(immediate(inst)) << 12);
    match name {
        "s_setreg_b32" | "s_setreg_imm32_b32" => set_register(e, inst)?,
        "s_getreg_b32" => get_register(e, inst)?,
        "s_setvskip" => set_vector_skip(e, inst)?,
        "s_memtime" => read_clock(e, inst, 1, 2)?,
        "s_memrealtime" => read_clock(e, inst, 10, 2)?,
        "s_sendmsg_rtn_b32" | "s_sendmsg_rtn_b64" if immediate(inst) != GET_REALTIME => {
            return Err(FaultKind::Unsupported(format!("the message in `{inst}`")));
        }
        "s_sendmsg_rtn_b32" => read_clock(e, inst, 10, 1)?,
        "s_sendmsg_rtn_b64" => read_clock(e, inst, 10, 2)?,
        "s_round_mode" => set_mode(e, Mode(e.mode.0 & !0xf | u32::from(immediate(inst) & 15)))?,
        "s_denorm_mode" => set_mode(e, Mode(e.mode.0 & !0xf0 | u32::from(immediate(inst) & 15) << 4))?,
        "s_movrels_b32" => move_relative(e, inst, Kind::Int32, |m0| [m0, 0])?,
        "s_movrels_b64" => move_relative(e, inst, Kind::Uint64, |m0| [m0, 0])?,
        "s_movreld_b32" => move_relative(e, inst, Kind::Int32, |m0| [0, m0])?,
        "s_movreld_b64" => move_relative(e, inst, Kind::Uint64, |m0| [0, m0])?,
        "s_movrelsd_2_b32" => move_relative(e, inst, Kind::Int32, |m0| [m0 & 0x3ff, m0 >> 16 & 0x3ff])?,
        "s_set_gpr_idx_off" => set_mode(e, Mode(e.mode.0 & !Mode::GPR_INDEXING))?,
        "s_set_gpr_idx_mode" => update_m0(e, 0xf000, indexed_operands),
        "s_set_gpr_idx_idx" | "s_set_gpr_idx_on" => {
            let index = e.scalar_of(inst, Role::Src0, Kind::Int32)?;
            update_m0(e, 0xff, index);
            if name == "s_set_gpr_idx_on" {
                update_m0(e, 0xf000, indexed_operands);
                set_mode(e, Mode(e.mode.0 | Mode::GPR_INDEXING))?;
            }
        }
        _ => return Ok(false),
    }
    Ok(true)
}
