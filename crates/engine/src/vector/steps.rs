//! The small row operations out of which modifiers and sub-dword operands are built.

use wavetank_isa::{Opcode, Part};
use wavetank_num::Format;

use super::{
    Signature, float_rules, integer,
    recipe::{A, B, C, Recipe, rows},
    rules,
    word::words,
};
use crate::{
    ops::{Arg, Body, Context, Emitter, Flow, Kind, Lowered, Op, handler},
    simd::Simd,
    wave::{Row, RowId, Scalar, Wave, slot},
};

/// One of the integer operations, for use as a step. It takes its sources in the order of its verb.
pub(super) fn step(e: &Emitter, opcode: Opcode) -> Recipe {
    let recipe = Signature::of(opcode).and_then(|signature| integer::recipe(signature, e.level));
    recipe.expect("steps name integer operations")
}

/// Copies the active lanes.
pub(crate) fn copy(e: &mut Emitter, dst: RowId, source: Arg, dwords: u8) -> Lowered {
    step(e, if dwords == 2 { Opcode::VMovB64 } else { Opcode::VMovB32 }).emit(e, dst, &[source])
}

/// The rows that hold `source`, which is spread over a temporary if it is a scalar.
pub(crate) fn in_rows(e: &mut Emitter, source: Arg, dwords: u8) -> Lowered<RowId> {
    if let Arg::Row(row) = source {
        return Ok(row);
    }
    let row = e.temporary(dwords)?;
    copy(e, row, source, dwords).map(|()| row)
}

/// Each lane's offset times `scale`, modulo 2^32.
pub(crate) fn scaled(e: &mut Emitter, offsets: RowId, scale: u32) -> Lowered<RowId> {
    let product = step(e, Opcode::VMulLoU32).value(e, &[Arg::Row(offsets), Arg::constant(scale)])?;
    in_rows(e, product, 1)
}

/// The 64-bit addresses that lie `scale` times each lane's signed offset after `base`.
pub(crate) fn signed_offsets_from(e: &mut Emitter, base: Scalar, offsets: RowId, scale: u32) -> Lowered<RowId> {
    let terms = [Arg::Row(offsets), Arg::constant(scale), Arg::Scalar(base)];
    let addresses = step(e, Opcode::VMadNcI64I32).value(e, &terms)?;
    in_rows(e, addresses, 2)
}

struct Fill;

impl Body for Fill {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, _: &mut Context) -> Flow {
        *wave.row_mut(op.dst) = *op.detail();
        Flow::Next
    }
}

/// A temporary that holds `values`, whatever EXEC is.
pub(crate) fn table(e: &mut Emitter, values: Row) -> Lowered<RowId> {
    let dst = e.temporary(1)?;
    e.push(Op { dst, ..Op::new(handler::<Fill>(e.level)) }.with_detail(values));
    e.compile_as(|segment, op| {
        segment.set_row(op.dst, op.detail());
        Some(())
    });
    Ok(dst)
}

/// The `width` bits that start at bit `offset`.
pub(crate) fn extract(e: &mut Emitter, source: Arg, offset: u32, width: u32, signed: bool) -> Lowered<Arg> {
    if width == 32 {
        return Ok(source);
    }
    let recipe = step(e, if signed { Opcode::VBfeI32 } else { Opcode::VBfeU32 });
    recipe.value(e, &[source, Arg::constant(offset), Arg::constant(width)])
}

/// `source` for an operation that reads 16 bits, with the high half moved down if asked.
pub(crate) fn half(e: &mut Emitter, source: Arg, high: bool) -> Lowered<Arg> {
    match source {
        _ if !high => Ok(source),
        Arg::Scalar(Scalar { slot: slot::ZERO, constant }) => Ok(Arg::constant(constant >> 16)),
        _ => extract(e, source, 16, 16, false),
    }
}

/// A part of `source`, moved down for an operation that reads `needed` bits. Those above them may be anything.
pub(super) fn select(e: &mut Emitter, source: Arg, part: Part, needed: u32, signed: bool) -> Lowered<Arg> {
    let is_enough = u32::from(part.bits) >= needed;
    match part.offset {
        0 if is_enough => Ok(source),
        16 if is_enough => half(e, source, true),
        offset => extract(e, source, offset.into(), part.bits.into(), signed),
    }
}

/// Writes the low `width` bits of `value` at bit `offset` of `dst`, and takes the other bits from `rest`.
pub(crate) fn insert(e: &mut Emitter, dst: RowId, value: Arg, offset: u32, width: u32, rest: Arg) -> Lowered {
    let recipe = rows!(e.level, [C] |value: u32, rest: u32, mask: u32| -> u32 {
        value.wrapping_shl(mask.trailing_zeros()) & mask | rest & !mask
    });
    let recipe = recipe.compiled_wide(|[value, rest, mask], _| {
        let mask = mask.low.constant()?;
        rules::word(value.low << mask.trailing_zeros() & mask | rest.low & !mask)
    });
    recipe.emit(e, dst, &[value, rest, Arg::constant(u32::MAX >> (32 - width) << offset)])
}

/// Clears and then flips bits.
pub(super) fn clear_and_flip(e: &mut Emitter, dst: RowId, source: Arg, cleared: u32, flipped: u32) -> Lowered {
    let recipe = words!(e.level, [B | C, A | B | C] | value, kept, flipped | value & kept ^ flipped);
    recipe.emit(e, dst, &[source, Arg::constant(!cleared), Arg::constant(flipped)])
}

/// The `abs` and `neg` modifiers, which act on the sign bit whatever the type.
pub(super) fn with_sign(e: &mut Emitter, source: Arg, kind: Kind, abs: bool, neg: bool) -> Lowered<Arg> {
    if !abs && !neg {
        return Ok(source);
    }
    let sign = match kind {
        Kind::F16Pair | Kind::Bf16Pair => 0x8000_8000,
        _ if kind.is_16_bit() => 0x8000,
        _ => 1 << 31,
    };
    let cleared = sign * u32::from(abs);
    let flipped = sign * u32::from(neg);
    let dst = e.temporary(kind.dwords())?;
    if kind.dwords() == 2 {
        copy(e, dst, source, 1)?;
        clear_and_flip(e, dst + 1, source.high(), cleared, flipped)?;
    } else {
        clear_and_flip(e, dst, source, cleared, flipped)?;
    }
    Ok(Arg::Row(dst))
}

/// The recipe that replaces a denormal by the zero of its sign.
pub(super) fn flush(e: &Emitter, kind: Kind) -> Option<Recipe> {
    #[inline(always)]
    fn flush(bits: u32, format: Format) -> u32 {
        format.flush(bits.into()) as u32
    }
    Some(match kind {
        Kind::F16 => rows!(e.level, |a: u32| -> u32 { flush(a & 0xffff, Format::F16) }),
        Kind::F16Pair => {
            rows!(e.level, |a: u32| -> u32 { flush(a & 0xffff, Format::F16) | flush(a >> 16, Format::F16) << 16 })
        }
        Kind::F32 => {
            rows!(e.level, |a: u32| -> u32 { flush(a, Format::F32) }).compiled_as(|a, _, _| float_rules::flushed(a))
        }
        Kind::F64 => rows!(e.level, |a: u64| -> u64 { Format::F64.flush(a) }),
        _ => return None,
    })
}
