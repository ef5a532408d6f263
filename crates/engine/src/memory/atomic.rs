//! Atomics. In global memory they are the host's own, so they also work against other threads and the program.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use wavetank_isa::{Atomic, Element, Inst, Role, tensor};
use wavetank_num::{Format, Overflow, Rounding};

use super::{Access, Addressing, Direction, LaneAccess, Place, announce::Run, atomic_rows, general::exchange};
use crate::{
    fault::{AccessKind, FaultKind},
    ops::{Arg, Context, Emitter, Flow, Lowered, unsupported},
    vector::steps,
    wave::{RowId, Wave, lanes_of},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Number {
    Unsigned,
    Signed,
    Float(Format),
    TwoFloats(Format),
}

/// What an atomic makes of the old value.
#[derive(Clone, Copy)]
pub(super) struct Update {
    pub verb: Atomic,
    pub number: Number,
    pub dwords: u8,
    pub flushes: bool,
    /// A minimum or maximum passes over a signalling NaN as over a quiet one.
    pub ignores_signalling: bool,
}

impl Update {
    /// `None` for the atomics that are no function of the old value and their data.
    pub fn of(facts: &Access) -> Option<Self> {
        let verb = match facts.direction {
            Direction::Atomic(Atomic::SwapIfMarked | Atomic::Append | Atomic::Consume | Atomic::Graphics) => {
                return None;
            }
            Direction::Atomic(verb) => verb,
            Direction::Load | Direction::Store => return None,
        };
        let number = match facts.element {
            Element::F32 => Number::Float(Format::F32),
            Element::F64 => Number::Float(Format::F64),
            Element::F16 => Number::TwoFloats(Format::F16),
            Element::Bf16 => Number::TwoFloats(Format::BF16),
            integer if integer.is_signed() && matches!(verb, Atomic::Min | Atomic::Max) => Number::Signed,
            _ => Number::Unsigned,
        };
        let dwords = (facts.bytes() / 4) as u8;
        Some(Self { verb, number, dwords, flushes: false, ignores_signalling: false })
    }

    /// Whether it takes a second datum.
    pub fn is_binary(self) -> bool {
        matches!(self.verb, Atomic::CompareSwap | Atomic::MaskOr | Atomic::Wrap)
    }

    /// Bits above the width are ignored in the result, and zero in the arguments.
    #[inline(always)]
    pub fn apply(self, old: u64, data: u64, second: u64) -> u64 {
        let is_less = |a: u64, b: u64| match (self.number, self.dwords) {
            (Number::Signed, 1) => (a as i32) < b as i32,
            (Number::Signed, _) => (a as i64) < b as i64,
            _ => a < b,
        };
        let choose = |takes_data: bool| if takes_data { data } else { old };
        match (self.number, self.verb) {
            (Number::Float(format), _) => self.apply_float(format, old, data, second),
            (Number::TwoFloats(format), _) => {
                self.apply_float(format, old & 0xffff, data & 0xffff, 0)
                    | self.apply_float(format, old >> 16, data >> 16, 0) << 16
            }
            (_, Atomic::Swap) => data,
            (_, Atomic::CompareSwap) => choose(old == second),
            (_, Atomic::Add) => old.wrapping_add(data),
            (_, Atomic::Sub) => old.wrapping_sub(data),
            (_, Atomic::SubFrom) => data.wrapping_sub(old),
            (_, Atomic::SubClamp) => old.saturating_sub(data),
            (_, Atomic::CondSub) => old.checked_sub(data).unwrap_or(old),
            (_, Atomic::Min) => choose(is_less(data, old)),
            (_, Atomic::Max) => choose(is_less(old, data)),
            (_, Atomic::And) => old & data,
            (_, Atomic::Or) => old | data,
            (_, Atomic::Xor) => old ^ data,
            (_, Atomic::MaskOr) => old & !data | second,
            (_, Atomic::Inc) => {
                if old >= data {
                    0
                } else {
                    old + 1
                }
            }
            (_, Atomic::Dec) => {
                if old == 0 || old > data {
                    data
                } else {
                    old - 1
                }
            }
            (_, Atomic::Arrive) => tensor::arrive(old, data as u32),
            (_, Atomic::Wrap) => old.checked_sub(data).unwrap_or(old + second),
            (_, Atomic::SwapIfMarked | Atomic::Append | Atomic::Consume | Atomic::Graphics) => {
                unreachable!("`of` refuses these")
            }
        }
    }

    fn apply_float(self, format: Format, old: u64, data: u64, second: u64) -> u64 {
        let flushed = |bits: u64| if self.flushes { format.flush(bits) } else { bits };
        let value = |bits: u64| match format {
            Format::F32 if !format.is_nan(bits) => f32::from_bits(flushed(bits) as u32).into(),
            _ => format.decode(flushed(bits)),
        };
        let a = value(old);
        let b = value(data);
        let is_signalling = |bits: u64| format.is_nan(bits) && bits & format.quiet_bit() == 0;
        match self.verb {
            // An f64 has over twice the bits of the narrower formats, so rounding twice does no harm.
            Atomic::Add if format == Format::F32 && !(a + b).is_nan() => flushed(((a + b) as f32).to_bits().into()),
            Atomic::Add => flushed(format.fused([a, 1.0, b], 0, Rounding::NearestEven, Overflow::Escape)),
            Atomic::CompareSwap => flushed(if a == value(second) { data } else { old }),
            _ if self.ignores_signalling && a.is_nan() != b.is_nan() => {
                if a.is_nan() {
                    data
                } else {
                    old
                }
            }
            _ if is_signalling(old) => old | format.quiet_bit(),
            _ if is_signalling(data) => data | format.quiet_bit(),
            _ if b.is_nan() => old,
            _ if a.is_nan() || a.total_cmp(&b).is_gt() == (self.verb == Atomic::Min) && a.total_cmp(&b).is_ne() => data,
            _ => old,
        }
    }
}

/// Changes the value at one place indivisibly, and returns the old one.
pub(super) fn update(
    wave: &mut Wave,
    cx: &mut Context,
    hint: u8,
    access: LaneAccess,
    change: impl Fn(u64) -> u64,
) -> Result<u64, FaultKind> {
    let LaneAccess { kind, place, size, .. } = access;
    let (offset, in_lds) = match place {
        Place::Global(address) => {
            let pointer = cx.regions.host(hint, kind, address, size)?;
            if !address.is_multiple_of(size.into()) || !pointer.addr().is_multiple_of(size as usize) {
                return Err(FaultKind::MisalignedAtomic { address, size });
            }
            // SAFETY: the bytes are aligned and writable, and their region is held.
            return Ok(unsafe {
                match size {
                    4 => AtomicU32::from_ptr(pointer.cast())
                        .update(SeqCst, SeqCst, |old| change(old.into()) as u32)
                        .into(),
                    _ => AtomicU64::from_ptr(pointer.cast()).update(SeqCst, SeqCst, change),
                }
            });
        }
        Place::Lds(offset) => (offset, true),
        Place::Scratch(offset) => (offset, false),
    };
    // Nothing else can reach these while the wave runs.
    let dword = |index: u32, kind| {
        let offset = offset.wrapping_add(4 * index);
        LaneAccess { kind, place: if in_lds { Place::Lds(offset) } else { Place::Scratch(offset) }, size: 4, ..access }
    };
    let mut old = 0;
    for index in 0..size / 4 {
        old |= u64::from(exchange(wave, cx, hint, dword(index, AccessKind::Load), 0)?) << (32 * index);
    }
    for index in 0..size / 4 {
        exchange(wave, cx, hint, dword(index, AccessKind::Store), (change(old) >> (32 * index)) as u32)?;
    }
    Ok(old)
}

/// An instruction in which each lane makes an update.
pub(super) struct VectorAtomic {
    pub update: Update,
    pub run: Run,
    pub data: [RowId; 2],
    /// Where the old values go.
    pub dst: Option<RowId>,
}

impl VectorAtomic {
    /// The definition, and the only path that faults.
    pub fn run_by_lane(&self, wave: &mut Wave, cx: &mut Context, hint: u8) -> Flow {
        let Run { addressing, offset, size, .. } = self.run;
        let dwords = self.update.dwords;
        if addressing.is_ignored(wave) {
            return Flow::Next;
        }
        for lane in lanes_of(wave.exec()) {
            let [first, second] = self.data.map(|row| wave.lane(row, lane, dwords));
            let old = match addressing.place(wave, lane, offset, size) {
                Some(place) => {
                    let access = LaneAccess { kind: AccessKind::Atomic, place, size, lane: Some(lane as u32) };
                    update(wave, cx, hint, access, |old| self.update.apply(old, first, second))
                }
                None => self.run.drop_lane(wave, cx, lane).map(|()| 0),
            };
            match (old, self.dst) {
                (Err(kind), _) => return cx.fail(kind, Some(lane)),
                (Ok(old), Some(dst)) => wave.set_lane(dst, lane, dwords, old),
                (Ok(_), None) => {}
            }
        }
        Flow::Next
    }
}

fn emit(
    e: &mut Emitter,
    inst: &Inst,
    addressing: Addressing,
    offset: i32,
    update: Update,
    data: [RowId; 2],
) -> Lowered {
    let update = Update { ignores_signalling: !e.info.has_ieee_mode, ..update };
    let dst = inst.operand(Role::Dst).map(|dst| e.rows(dst, update.dwords)).transpose()?;
    let run = Run { kind: AccessKind::Atomic, addressing, offset, size: 4 * u32::from(update.dwords), data: data[0] };
    run.emit(e);
    atomic_rows::emit(e, VectorAtomic { update, run, data, dst });
    Ok(())
}

pub(super) fn lower_vector(
    e: &mut Emitter,
    inst: &Inst,
    addressing: Addressing,
    offset: i32,
    facts: &Access,
) -> Lowered {
    let mut update = Update::of(facts).ok_or_else(|| unsupported(inst))?;
    update.flushes = update.number == Number::Float(Format::F32) && e.info.f32_atomics_flush_denormals;
    let extra = if update.is_binary() { update.dwords } else { 0 };
    let data = e.rows_of(inst, Role::Data0, update.dwords + extra)?;
    emit(e, inst, addressing, offset, update, [data, data + RowId::from(extra)])
}

pub(super) fn lower_lds(e: &mut Emitter, inst: &Inst, addressing: Addressing, offset: i32, facts: &Access) -> Lowered {
    let mut update = Update::of(facts).ok_or_else(|| unsupported(inst))?;
    update.flushes = match update.number {
        Number::Float(Format::F64) if update.verb == Atomic::Add => false,
        Number::Float(format) | Number::TwoFloats(format) => e.mode.flushes_inputs(format),
        _ => false,
    };
    if update.verb == Atomic::Arrive {
        e.action(|_, cx| {
            cx.has_signalled = true;
            Flow::Next
        });
    }
    let first = match inst.operand(Role::Data0) {
        Some(data) => e.rows(data, update.dwords)?,
        None => steps::in_rows(e, Arg::constant(1), update.dwords)?,
    };
    let second = if update.is_binary() { e.rows_of(inst, Role::Data1, update.dwords)? } else { first };
    let data = if facts.compares_first { [second, first] } else { [first, second] };
    emit(e, inst, addressing, offset, update, data)
}
