//! Atomics. In global memory they are the host's own, so they also work against other threads and the program.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use wavetank_isa::{Inst, Role};
use wavetank_num::{Format, Overflow, Rounding};

use super::{Access, Addressing, Place, announce::Run, general::exchange};
use crate::{
    AccessKind, FaultKind, Wave,
    code::{Emitter, Flow, Lowered, unsupported},
    schedule::Context,
    wave::{RowId, lanes_of},
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verb {
    Swap,
    /// Stores the first datum if memory equals the second.
    CompareSwap,
    Add,
    Subtract,
    SubtractFrom,
    SubtractToZero,
    SubtractIfEnough,
    Min,
    Max,
    And,
    Or,
    Xor,
    MaskOr,
    Increment,
    Decrement,
    Wrap,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Number {
    Unsigned,
    Signed,
    Float(Format),
    TwoFloats(Format),
}

/// What an atomic makes of the old value.
#[derive(Clone, Copy)]
pub(super) struct Update {
    verb: Verb,
    number: Number,
    pub dwords: u8,
    flushes: bool,
    /// A minimum or maximum passes over a signalling NaN as over a quiet one.
    ignores_signalling: bool,
}

impl Update {
    /// By the words of a mnemonic, in any family's spelling, after `atomic_` or `ds_`.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.strip_prefix("pk_").unwrap_or(name);
        let (word, suffix) = (name.split('_').next()?, name.rsplit('_').next()?);
        let verb = match word {
            "swap" | "wrxchg" => Verb::Swap,
            "cmpswap" | "cmpst" | "cmpstore" => Verb::CompareSwap,
            _ if name.contains("gs_reg") => return None,
            "add" => Verb::Add,
            "csub" => Verb::SubtractToZero,
            "sub" if name.contains("clamp") => Verb::SubtractToZero,
            "sub" => Verb::Subtract,
            "cond" => Verb::SubtractIfEnough,
            "rsub" => Verb::SubtractFrom,
            "min" | "smin" | "umin" => Verb::Min,
            "max" | "smax" | "umax" => Verb::Max,
            "and" => Verb::And,
            "or" => Verb::Or,
            "xor" => Verb::Xor,
            "mskor" => Verb::MaskOr,
            "inc" => Verb::Increment,
            "dec" => Verb::Decrement,
            "wrap" => Verb::Wrap,
            _ => return None,
        };
        let number = match suffix {
            "f32" => Number::Float(Format::F32),
            "f64" => Number::Float(Format::F64),
            "f16" => Number::TwoFloats(Format::F16),
            "bf16" => Number::TwoFloats(Format::BF16),
            _ if suffix.starts_with('i') || matches!(word, "smin" | "smax") => Number::Signed,
            _ => Number::Unsigned,
        };
        Some(Self {
            verb,
            number,
            dwords: if suffix == "x2" || suffix.ends_with("64") { 2 } else { 1 },
            flushes: false,
            ignores_signalling: false,
        })
    }

    /// Whether it takes a second datum.
    pub fn is_binary(self) -> bool {
        matches!(self.verb, Verb::CompareSwap | Verb::MaskOr | Verb::Wrap)
    }

    /// Bits above the width are ignored in the result, and zero in the arguments.
    #[inline]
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
            (_, Verb::Swap) => data,
            (_, Verb::CompareSwap) => choose(old == second),
            (_, Verb::Add) => old.wrapping_add(data),
            (_, Verb::Subtract) => old.wrapping_sub(data),
            (_, Verb::SubtractFrom) => data.wrapping_sub(old),
            (_, Verb::SubtractToZero) => old.saturating_sub(data),
            (_, Verb::SubtractIfEnough) => old.checked_sub(data).unwrap_or(old),
            (_, Verb::Min) => choose(is_less(data, old)),
            (_, Verb::Max) => choose(is_less(old, data)),
            (_, Verb::And) => old & data,
            (_, Verb::Or) => old | data,
            (_, Verb::Xor) => old ^ data,
            (_, Verb::MaskOr) => old & !data | second,
            (_, Verb::Increment) => {
                if old >= data {
                    0
                } else {
                    old + 1
                }
            }
            (_, Verb::Decrement) => {
                if old == 0 || old > data {
                    data
                } else {
                    old - 1
                }
            }
            (_, Verb::Wrap) => old.checked_sub(data).unwrap_or(old + second),
        }
    }

    fn apply_float(self, format: Format, old: u64, data: u64, second: u64) -> u64 {
        let flushed = |bits: u64| if self.flushes { format.flush(bits) } else { bits };
        let value = |bits: u64| match format {
            Format::F32 if !format.is_nan(bits) => f32::from_bits(flushed(bits) as u32).into(),
            _ => format.decode(flushed(bits)),
        };
        let (a, b) = (value(old), value(data));
        let is_signalling = |bits: u64| format.is_nan(bits) && bits & format.quiet_bit() == 0;
        match self.verb {
            // An f64 has over twice the bits of the narrower formats, so rounding twice does no harm.
            Verb::Add if format == Format::F32 && !(a + b).is_nan() => flushed(((a + b) as f32).to_bits().into()),
            Verb::Add => flushed(format.fused([a, 1.0, b], 0, Rounding::NearestEven, Overflow::Escape)),
            Verb::CompareSwap => flushed(if a == value(second) { data } else { old }),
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
            _ if a.is_nan() || a.total_cmp(&b).is_gt() == (self.verb == Verb::Min) && a.total_cmp(&b).is_ne() => data,
            _ => old,
        }
    }
}

/// Changes the value at one place indivisibly, and returns the old one.
pub(super) fn update(
    wave: &mut Wave,
    cx: &mut Context,
    hint: u8,
    access: Access,
    change: impl Fn(u64) -> u64,
) -> Result<u64, FaultKind> {
    let Access { kind, place, size, .. } = access;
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
        Access { kind, place: if in_lds { Place::Lds(offset) } else { Place::Scratch(offset) }, size: 4, ..access }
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

fn emit(
    e: &mut Emitter,
    inst: &Inst,
    addressing: Addressing,
    offset: i32,
    update: Update,
    data: [RowId; 2],
) -> Lowered {
    let update = Update { ignores_signalling: !e.info.has_ieee_mode, ..update };
    let (dwords, hint) = (update.dwords, e.new_hint());
    let dst = inst.operand(Role::Dst).map(|dst| e.rows(dst, dwords)).transpose()?;
    Run { kind: AccessKind::Atomic, addressing, offset, size: 4 * u32::from(dwords), data: data[0] }.emit(e);
    e.charge(100);
    e.action(move |wave, cx| {
        if addressing.is_ignored(wave) {
            return Flow::Next;
        }
        for lane in lanes_of(wave.exec()) {
            let ([first, second], size) = (data.map(|row| wave.lane(row, lane, dwords)), 4 * u32::from(dwords));
            let old = addressing.place(wave, lane, offset, size).map_or(Ok(0), |place| {
                let access = Access { kind: AccessKind::Atomic, place, size, lane: Some(lane as u32) };
                self::update(wave, cx, hint, access, |old| update.apply(old, first, second))
            });
            match (old, dst) {
                (Err(kind), _) => return cx.fail(kind, Some(lane)),
                (Ok(old), Some(dst)) => wave.set_lane(dst, lane, dwords, old),
                (Ok(_), None) => {}
            }
        }
        Flow::Next
    });
    Ok(())
}

pub(super) fn lower_vector(e: &mut Emitter, inst: &Inst, addressing: Addressing, offset: i32, name: &str) -> Lowered {
    let mut update = Update::named(name).ok_or_else(|| unsupported(inst))?;
    update.flushes = update.number == Number::Float(Format::F32) && e.info.f32_atomics_flush_denormals;
    let extra = if update.is_binary() { update.dwords } else { 0 };
    let data = e.rows_of(inst, Role::Data0, update.dwords + extra)?;
    emit(e, inst, addressing, offset, update, [data, data + RowId::from(extra)])
}

pub(super) fn lower_lds(e: &mut Emitter, inst: &Inst, addressing: Addressing, offset: i32, name: &str) -> Lowered {
    let mut update = Update::named(name).ok_or_else(|| unsupported(inst))?;
    update.flushes = match update.number {
        Number::Float(Format::F64) if update.verb == Verb::Add => false,
        Number::Float(format) | Number::TwoFloats(format) => e.mode.flushes_inputs(format),
        _ => false,
    };
    let first = e.rows_of(inst, Role::Data0, update.dwords)?;
    let second = if update.is_binary() { e.rows_of(inst, Role::Data1, update.dwords)? } else { first };
    // `ds_cmpst` takes the value to compare with first.
    emit(
        e,
        inst,
        addressing,
        offset,
        update,
        if name.starts_with("cmpst_") { [second, first] } else { [first, second] },
    )
}
