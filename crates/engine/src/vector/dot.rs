//! Dot products: their operands, and the arithmetic of those that `integer` lacks.

use wavetank_isa::{DotSums, Element, Encoding, Field, Inst, Opcode, Role, Special, Value, Verb};
use wavetank_num::{Dot, Format, Overflow, f16_to_f32};

use super::{
    Arithmetic, Signature, UNUSED, bit,
    packed::{in_both_halves, shares, whole_source},
    recipe::{Denormals, Recipe, rare, rows},
    sources, steps, write_part,
};
use crate::{
    bits::element,
    ops::{Arg, Bf16, Bf16Pair, Emitter, F16Bits, F16Pair, F32Bits, Kind, Lowered, required},
    wave::slot,
};

/// Two factors to a product.
type Factors = [[f32; 2]; 2];

#[inline(always)]
fn halves(a: F16Pair, b: F16Pair) -> Factors {
    [[f16_to_f32(a.0), f16_to_f32(b.0)], [f16_to_f32(a.0 >> 16), f16_to_f32(b.0 >> 16)]]
}

#[inline(always)]
fn brain_halves(a: Bf16Pair, b: Bf16Pair) -> Factors {
    let low = [f32::from_bits(a.0 << 16), f32::from_bits(b.0 << 16)];
    let high = [f32::from_bits(a.0 & 0xffff_0000), f32::from_bits(b.0 & 0xffff_0000)];
    [low, high]
}

/// For CDNA, of which there are no captures. The sum is formed in f64, so that in effect only the result is rounded.
#[inline(always)]
fn rounded_once([low, high]: Factors, c: f32) -> f32 {
    (f64::from(low[0]) * f64::from(low[1]) + f64::from(high[0]) * f64::from(high[1]) + f64::from(c)) as f32
}

const fn formats(factors: Format, result: Format) -> Dot {
    Dot { factors: [factors; 2], result, overflow: Overflow::Escape }
}

const F32_F16: Dot = formats(Format::F16, Format::F32);
const F32_BF16: Dot = formats(Format::BF16, Format::F32);
const F16_F16: Dot = formats(Format::F16, Format::F16);
const F16_F16_SATURATING: Dot = Dot { overflow: Overflow::Saturate, ..F16_F16 };
const BF16_BF16: Dot = formats(Format::BF16, Format::BF16);

#[inline(always)]
fn dot4(a: u32, b: u32, factors: [Format; 2], c: F32Bits) -> F32Bits {
    let mut pairs = [[0.0; 2]; 4];
    for (pair, shift) in pairs.iter_mut().zip([0, 8, 16, 24]) {
        *pair = [factors[0].widen_small(a >> shift), factors[1].widen_small(b >> shift)];
    }
    F32Bits(Dot { factors, result: Format::F32, overflow: Overflow::Escape }.rdna4(pairs, c.0))
}

/// The recipes of one generation, whose method of [`Dot`] is `$sum`.
macro_rules! rdna_recipe {
    ($signature:expr, $e:expr, $sum:ident) => {
        match ($signature.result, $signature.source) {
            (Element::F32, Element::F16) => rows!($e.level, |a: F16Pair, b: F16Pair, c: F32Bits| -> F32Bits {
                F32Bits(F32_F16.$sum(halves(a, b), c.0))
            }),
            (Element::F32, Element::Bf16) => {
                rows!($e.level, |a: Bf16Pair, b: Bf16Pair, c: F32Bits| -> F32Bits {
                    F32Bits(F32_BF16.$sum(brain_halves(a, b), c.0))
                })
            }
            (Element::F16, Element::F16) if $e.mode.overflow(Format::F16) == Overflow::Saturate => {
                rare!(|a: F16Pair, b: F16Pair, c: F16Bits| -> F16Bits {
                    F16Bits(F16_F16_SATURATING.$sum(halves(a, b), c.0.into()) as u16)
                })
            }
            (Element::F16, Element::F16) => rare!(|a: F16Pair, b: F16Pair, c: F16Bits| -> F16Bits {
                F16Bits(F16_F16.$sum(halves(a, b), c.0.into()) as u16)
            }),
            (Element::Bf16, Element::Bf16) => rare!(|a: Bf16Pair, b: Bf16Pair, c: Bf16| -> u16 {
                BF16_BF16.$sum(brain_halves(a, b), c.0.into()) as u16
            }),
            _ => return None,
        }
    };
}

#[rustfmt::skip]
pub(super) fn recipe(signature: Signature, inst: &Inst, e: &Emitter) -> Option<Recipe> {
    const FP8: Format = Format::E4M3;
    const BF8: Format = Format::E5M2;
    let sums = if signature.source == Element::F16 { e.f16_dot_sums() } else { e.info.dot_sums };
    let recipe = match (signature.verb, signature.source, sums) {
        (Verb::Dot4, ..) if inst.opcode() == Opcode::VDot4F32Fp8Fp8 => rare!(|a: u32, b: u32, c: F32Bits| -> F32Bits { dot4(a, b, [FP8, FP8], c) }),
        (Verb::Dot4, ..) if inst.opcode() == Opcode::VDot4F32Fp8Bf8 => rare!(|a: u32, b: u32, c: F32Bits| -> F32Bits { dot4(a, b, [FP8, BF8], c) }),
        (Verb::Dot4, ..) if inst.opcode() == Opcode::VDot4F32Bf8Fp8 => rare!(|a: u32, b: u32, c: F32Bits| -> F32Bits { dot4(a, b, [BF8, FP8], c) }),
        (Verb::Dot4, ..) if inst.opcode() == Opcode::VDot4F32Bf8Bf8 => rare!(|a: u32, b: u32, c: F32Bits| -> F32Bits { dot4(a, b, [BF8, BF8], c) }),
        (Verb::Dot2, _, Some(DotSums::Rdna3)) => rdna_recipe!(signature, e, rdna3),
        (Verb::Dot2, _, Some(DotSums::Rdna4)) => rdna_recipe!(signature, e, rdna4),
        (Verb::Dot2, Element::F16, None) => {
            rows!(e.level, |a: F16Pair, b: F16Pair, c: f32| -> f32 { rounded_once(halves(a, b), c) }).always_quieting()
        }
        (Verb::Dot2, Element::Bf16, None) => {
            rows!(e.level, |a: Bf16Pair, b: Bf16Pair, c: f32| -> f32 { rounded_once(brain_halves(a, b), c) }).always_quieting()
        }
        _ => return None,
    };
    Some(recipe.denormals(if e.info.dot_flushes_denormals { Denormals::Flushed } else { Denormals::Kept }))
}

/// Factor `index` of a dot product into f32. RDNA repeats an inline constant in the high half if it is a bf16 or the
/// instruction is half of a dual one.
pub(super) fn with_constant_spread(e: &Emitter, inst: &Inst, index: usize, kind: Kind, arg: Arg) -> Arg {
    let is_dual = matches!(inst.encoding(), Encoding::DualX | Encoding::DualY);
    let is_spread = e.info.spreads_packed_constants && (kind == Kind::Bf16Pair || is_dual);
    if is_spread { in_both_halves(inst, index, arg) } else { arg }
}

/// A dot product with a 16-bit result.
pub(super) fn into_half(e: &mut Emitter, inst: &Inst) -> Lowered {
    let operation = Arithmetic::of(e, inst)?;
    let [a, b, c] = sources(e, inst, operation.inputs())?;
    let a = in_both_halves(inst, 0, a);
    let b = in_both_halves(inst, 1, b);
    let dst = e.rows_of(inst, Role::Dst, 1)?;
    write_part(e, inst, dst, operation.recipe.output, |e, dst| operation.emit(e, dst, slot::SINK, [a, b, c]))
}

/// The masked sum of differences, at each of four byte offsets of the first source.
pub(super) fn four_differences(e: &mut Emitter, inst: &Inst) -> Lowered {
    let operation = Arithmetic::like(e, inst, Opcode::VMsadU8)?;
    let [wide, reference, _] = sources(e, inst, [Kind::Uint64, Kind::Int32, Kind::None])?;
    let sums = e.temporary(4)?;
    let addends = required(inst, Role::Src2)?;
    let dst = e.rows_of(inst, Role::Dst, 4)?;
    for byte in 0..4 {
        let addend =
            if addends.value == Value::Special(Special::Null) { UNUSED } else { Arg::Row(e.rows(addends, 4)? + byte) };
        let window =
            steps::step(e, Opcode::VAlignbyteB32).value(e, &[wide.high(), wide, Arg::constant(byte.into())])?;
        operation.emit(e, sums + byte, slot::SINK, [window, reference, addend])?;
    }
    (0..4).try_for_each(|byte| steps::copy(e, dst + byte, Arg::Row(sums + byte), 1))
}

/// The negation bits say which sources are signed.
pub(super) fn of_chosen_signs(e: &mut Emitter, inst: &Inst) -> Lowered {
    let has_bytes = inst.opcode().verb() == Some(Verb::Dot4);
    let signed = [0, 1].map(|index| bit(inst, Field::NegLo, index));
    let [a, b, c] = sources(e, inst, [Kind::Int32; 3])?;
    let dst = e.rows_of(inst, Role::Dst, 1)?;
    if signed == [true; 2] {
        let opcode = if has_bytes { Opcode::VDot4I32I8 } else { Opcode::VDot8I32I4 };
        return Arithmetic::like(e, inst, opcode)?.emit(e, dst, slot::SINK, [a, b, c]);
    }
    // The product commutes, so an unsigned factor can come first.
    let [unsigned, other] = if signed[0] { [b, a] } else { [a, b] };
    let products = match (has_bytes, signed[0] || signed[1]) {
        (true, true) => rows!(e.level, |a: u32, b: u32| -> i32 { with_unsigned::<8, true>(a, b) }),
        (true, false) => rows!(e.level, |a: u32, b: u32| -> i32 { with_unsigned::<8, false>(a, b) }),
        (false, true) => rare!(|a: u32, b: u32| -> i32 { with_unsigned::<4, true>(a, b) }),
        (false, false) => rare!(|a: u32, b: u32| -> i32 { with_unsigned::<4, false>(a, b) }),
    };
    let dot = products.value(e, &[unsigned, other])?;
    Arithmetic::like(e, inst, Opcode::VAddI32)?.emit(e, dst, slot::SINK, [dot, c, UNUSED])
}

/// The sum of the products of the `BITS`-wide integers in two dwords.
#[inline(always)]
fn with_unsigned<const BITS: u32, const IS_SIGNED: bool>(unsigned: u32, other: u32) -> i32 {
    let mut sum = 0;
    for at in 0..32 / BITS {
        sum += element(unsigned, BITS, at, false) as i32 * element(other, BITS, at, IS_SIGNED) as i32;
    }
    sum
}

/// Factor `index`, with the halves that `op_sel` and `op_sel_hi` choose.
fn with_halves_selected(e: &mut Emitter, inst: &Inst, index: usize, arg: Arg) -> Lowered<Arg> {
    let [low_is_high, high_is_high] = shares(inst, index)?.map(|share| share.is_upper);
    if !low_is_high && high_is_high {
        return Ok(arg);
    }
    let low = steps::half(e, arg, low_is_high)?;
    let high = steps::half(e, arg, high_is_high)?;
    let pair = e.temporary(1)?;
    steps::insert(e, pair, high, 16, 16, low)?;
    Ok(Arg::Row(pair))
}

/// The forms that take the modifiers of packed instructions.
pub(super) fn with_packed_modifiers(e: &mut Emitter, inst: &Inst) -> Lowered {
    let operation = Arithmetic::of(e, inst)?;
    let mut args = [UNUSED; 3];
    for (index, kind) in operation.inputs().into_iter().enumerate() {
        let mut arg = whole_source(e, inst, index, kind)?;
        let [neg_low, neg_high] = [Field::NegLo, Field::NegHi].map(|field| bit(inst, field, index));
        if index == 2 {
            let is_modified = inst.opcode() == Opcode::VDot2F32F16 || kind == Kind::F32 && e.info.dot_sums.is_some();
            args[index] = steps::with_sign(e, arg, Kind::F32, neg_high && is_modified, neg_low && is_modified)?;
            continue;
        }
        arg = with_constant_spread(e, inst, index, kind, arg);
        arg = with_halves_selected(e, inst, index, arg)?;
        if (neg_low || neg_high) && kind != Kind::Int32 {
            let signed = e.temporary(1)?;
            steps::clear_and_flip(e, signed, arg, 0, u32::from(neg_low) << 15 | u32::from(neg_high) << 31)?;
            arg = Arg::Row(signed);
        }
        args[index] = arg;
    }
    let dst = e.rows_of(inst, Role::Dst, 1)?;
    operation.emit(e, dst, slot::SINK, args)
}
