//! Hardware registers, clocks, and registers that M0 selects.

use std::{sync::LazyLock, time::Instant};

use wavetank_isa::{Element, Indexed, Inst, Opcode, Role, Target};

use super::{control::go_on_in_new_mode, immediate};
use crate::{
    fault::FaultKind,
    mode::Mode,
    ops::{Emitter, Flow, Kind, Lowered, unsupported},
    wave::{Scalar, Slot, Wave, slot},
};

const MODE: u16 = 1;
const TRAP_STATUS: u16 = 3;
const HARDWARE_ID: u16 = 4;
const CHIPLET_ID: u16 = 20;
const RDNA_HARDWARE_ID_1: u16 = 23;
const RDNA_HARDWARE_ID_2: u16 = 24;
const SCHEDULING_MODE: u16 = 26;
const CLUSTER_STATUS: u16 = 28;
const CYCLES: u16 = 29;
const CYCLES_HIGH: u16 = 30;
/// The message that asks for the constant-rate clock.
const GET_REALTIME: u16 = 0x83;

/// Where MODE has the depth of the branch stack.
const BRANCH_DEPTH_SHIFT: u32 = 29;

/// The bits of a hardware register that an instruction names.
#[derive(Clone, Copy)]
struct BitField {
    register: u16,
    shift: u32,
    /// Not shifted.
    mask: u32,
}

impl BitField {
    fn of(inst: &Inst) -> Self {
        let bits = immediate(inst);
        Self { register: bits & 63, shift: u32::from(bits >> 6 & 31), mask: u32::MAX >> (31 - (bits >> 11)) }
    }

    fn read(self, whole: u32) -> u32 {
        whole >> self.shift & self.mask
    }

    fn written(self, whole: u32, value: u32) -> u32 {
        whole & !(self.mask << self.shift) | (value & self.mask) << self.shift
    }
}

fn unknown_register(inst: &Inst) -> FaultKind {
    FaultKind::Unsupported(format!("the hardware register in `{inst}`"))
}

fn unknown_mode(mode: Mode, target: Target) -> Option<FaultKind> {
    let bits = mode.unsupported(target);
    (bits != 0).then(|| FaultKind::Unsupported(format!("setting the bits {bits:#x} of MODE")))
}

fn set_mode(e: &mut Emitter, mode: Mode) -> Lowered {
    unknown_mode(mode, e.target()).map_or(Ok(()), Err)?;
    e.mode = mode;
    Ok(())
}

fn set_register(e: &mut Emitter, inst: &Inst) -> Lowered {
    let field = BitField::of(inst);
    // That only says which hazards the hardware leaves to the code.
    if field.register == SCHEDULING_MODE && e.info.has_expert_scheduling {
        return Ok(());
    }
    if field.register != MODE {
        return Err(unknown_register(inst));
    }
    let old = e.mode;
    let defined = Mode::defined(inst.target());
    let merged = move |value: u32| Mode(field.written(old.0, value) & defined);
    let source = e.scalar_of(inst, Role::Src0, Kind::Int32)?;
    let reaches_depth = field.written(0, u32::MAX) >> BRANCH_DEPTH_SHIFT != 0;
    if reaches_depth && inst.target().has(Opcode::SCbranchJoin) {
        e.effect(move |wave| {
            let whole = field.written(u32::from(wave.branch_depth) << BRANCH_DEPTH_SHIFT, wave.read(source));
            wave.branch_depth = (whole >> BRANCH_DEPTH_SHIFT) as u8;
        });
    }
    if source.slot == slot::ZERO {
        let mode = merged(source.constant);
        let msbs = inst.msbs_after(None).unwrap_or(mode.msbs());
        return set_mode(e, mode.with_msbs(msbs));
    }
    compute_mode(e, move |wave| merged(wave.read(source)));
    Ok(())
}

/// Ends the trace, since what follows depends on a mode that is not known yet.
fn compute_mode(e: &mut Emitter, mode: impl Fn(&Wave) -> Mode + Send + Sync + 'static) {
    let target = e.target();
    go_on_in_new_mode(e, move |wave| {
        let mode = mode(wave);
        unknown_mode(mode, target).map_or(Ok(mode), Err)
    });
}

fn set_vector_skip(e: &mut Emitter, inst: &Inst) -> Lowered {
    let bits = e.scalar_of(inst, Role::Src0, Kind::Int32)?;
    let index = e.scalar_of(inst, Role::Src1, Kind::Int32)?;
    let others = e.mode.0 & !Mode::VECTOR_SKIP;
    let chosen = move |bits: u32, index: u32| Mode(others | ((bits.wrapping_shr(index) & 1) * Mode::VECTOR_SKIP));
    if bits.slot == slot::ZERO && index.slot == slot::ZERO {
        return set_mode(e, chosen(bits.constant, index.constant));
    }
    compute_mode(e, move |wave| chosen(wave.read(bits), wave.read(index)));
    Ok(())
}

fn get_register(e: &mut Emitter, inst: &Inst) -> Lowered {
    let field = BitField::of(inst);
    let dst = e.slots_of(inst, Role::Dst, 1)?;
    if field.register == CLUSTER_STATUS && e.info.cluster_size > 1 {
        // Every kernel reads this in order to learn its workgroup's id.
        e.effect(move |wave| wave.set_scalar(dst, field.read(wave.scalar(slot::CLUSTER))));
        e.compile_as(move |segment, _| {
            let status = segment.word(Scalar::register(slot::CLUSTER));
            segment.set(dst, status >> u64::from(field.shift) & u64::from(field.mask));
            Some(())
        });
        return Ok(());
    }
    let mode = e.mode.0;
    let counter_bits = e.info.cycle_counter_bits;
    let cycles = move || nanoseconds() & u64::MAX >> (64 - counter_bits);
    let mut emit = |whole: Box<dyn Fn(&Wave) -> u32 + Send + Sync>| {
        e.effect(move |wave| wave.set_scalar(dst, field.read(whole(wave))));
        Ok(())
    };
    let has_split_id = inst.target().info().has_split_hardware_id;
    match field.register {
        MODE => emit(Box::new(move |wave| mode | u32::from(wave.branch_depth) << BRANCH_DEPTH_SHIFT)),
        // No exception is recorded, and every wave sits in the first slot of the first compute unit.
        TRAP_STATUS | HARDWARE_ID | CHIPLET_ID if !has_split_id => emit(Box::new(|_| 0)),
        RDNA_HARDWARE_ID_1 | RDNA_HARDWARE_ID_2 if has_split_id => emit(Box::new(|_| 0)),
        CYCLES if counter_bits > 0 => emit(Box::new(move |_| cycles() as u32)),
        CYCLES_HIGH if counter_bits > 32 => emit(Box::new(move |_| (cycles() >> 32) as u32)),
        _ => Err(unknown_register(inst)),
    }
}

/// Replaces the bits of `mask` in M0.
fn update_m0(e: &mut Emitter, mask: u32, source: Scalar) {
    e.effect(move |wave| wave.set_scalar(slot::M0, wave.scalar(slot::M0) & !mask | wave.read(source) & mask));
}

/// A move from or to a register whose number M0 is added to.
pub(super) fn move_relative(e: &mut Emitter, inst: &Inst, element: Element, indexed: Indexed) -> Lowered {
    let kind = if element.bits() == 64 { Kind::Uint64 } else { Kind::Int32 };
    let dwords = kind.dwords();
    let dst = e.slots_of(inst, Role::Dst, dwords)?;
    let source = e.scalar_of(inst, Role::Src0, kind)?;
    let moved = move |first: Slot, offset: u32| {
        let moved = u64::from(first) + u64::from(offset);
        if offset != 0 && moved + u64::from(dwords) > slot::VCC.into() {
            return Err(FaultKind::RegisterOutOfRange { register: format!("s{moved}"), allotted: slot::VCC.into() });
        }
        Ok(moved as Slot)
    };
    let copy = move |wave: &mut Wave| {
        let m0 = wave.scalar(slot::M0);
        let [source_offset, dst_offset] = match indexed {
            Indexed::Source => [m0, 0],
            Indexed::Destination => [0, m0],
            Indexed::Both => [m0, m0],
            Indexed::Each => [m0 & 0x3ff, m0 >> 16 & 0x3ff],
        };
        let from = Scalar { slot: moved(source.slot, source_offset)?, ..source };
        let to = moved(dst, dst_offset)?;
        if dwords == 2 {
            wave.set_pair(to, wave.read_pair(from));
        } else {
            wave.set_scalar(to, wave.read(from));
        }
        Ok(())
    };
    e.action(move |wave, cx| copy(wave).map_or_else(|fault| cx.fail(fault, None), |()| Flow::Next));
    Ok(())
}

/// Every clock follows the host's, so that a kernel that waits for some time to pass does finish.
fn nanoseconds() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}

fn read_clock(e: &mut Emitter, inst: &Inst, nanoseconds_per_tick: u64, dwords: u8) -> Lowered {
    let dst = e.slots_of(inst, Role::Dst, dwords)?;
    e.action(move |wave, cx| {
        let now = cx.observer.as_ref().and_then(|observer| observer.clock()).unwrap_or_else(nanoseconds);
        match now / nanoseconds_per_tick {
            ticks if dwords == 2 => wave.set_pair(dst, ticks),
            ticks => wave.set_scalar(dst, ticks as u32),
        }
        Flow::Next
    });
    Ok(())
}

pub(super) fn lower(e: &mut Emitter, inst: &Inst) -> Lowered {
    let indexed_operands = Scalar::constant(u32::from(immediate(inst)) << 12);
    match inst.opcode() {
        Opcode::SSetregB32 | Opcode::SSetregImm32B32 => set_register(e, inst)?,
        Opcode::SGetregB32 => get_register(e, inst)?,
        Opcode::SSetvskip => set_vector_skip(e, inst)?,
        Opcode::SSetVgprMsb => e.mode = e.mode.with_msbs(inst.msbs_after(None).unwrap_or_default()),
        Opcode::SMemtime | Opcode::SGetShaderCyclesU64 => read_clock(e, inst, 1, 2)?,
        Opcode::SMemrealtime => read_clock(e, inst, 10, 2)?,
        Opcode::SSendmsgRtnB32 | Opcode::SSendmsgRtnB64 if immediate(inst) != GET_REALTIME => {
            return Err(FaultKind::Unsupported(format!("the message in `{inst}`")));
        }
        Opcode::SSendmsgRtnB32 => read_clock(e, inst, 10, 1)?,
        Opcode::SSendmsgRtnB64 => read_clock(e, inst, 10, 2)?,
        Opcode::SRoundMode => set_mode(e, Mode(e.mode.0 & !0xf | u32::from(immediate(inst) & 15)))?,
        Opcode::SDenormMode => set_mode(e, Mode(e.mode.0 & !0xf0 | u32::from(immediate(inst) & 15) << 4))?,
        Opcode::SSetGprIdxOff => set_mode(e, Mode(e.mode.0 & !Mode::GPR_INDEXING))?,
        Opcode::SSetGprIdxMode => update_m0(e, 0xf000, indexed_operands),
        Opcode::SSetGprIdxIdx | Opcode::SSetGprIdxOn => {
            let index = e.scalar_of(inst, Role::Src0, Kind::Int32)?;
            update_m0(e, 0xff, index);
            if inst.opcode() == Opcode::SSetGprIdxOn {
                update_m0(e, 0xf000, indexed_operands);
                set_mode(e, Mode(e.mode.0 | Mode::GPR_INDEXING))?;
            }
        }
        _ => return Err(unsupported(inst)),
    }
    Ok(())
}
