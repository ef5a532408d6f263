//! Dot products: their operands, and the arithmetic of those that `integer` lacks.

use wavetank_isa::{DotSums, Family, Field, Inst, Role, Special, Value};
use wavetank_num::{Dot, Format, Overflow, f16_to_f32};

use super::{
    Arithmetic, UNUSED, bit,
    bits::element,
    packed::{in_both_halves, selectors, whole_source},
    preserving_exec,
    recipe::{Denormals, Recipe, rare, rows},
    sources, steps, write_part,
};
use crate::{
    code::{Arg, Bf16, Bf16Pair, Emitter, F16Bits, F16Pair, F32Bits, Kind, Lowered, required},
    wave::{lanes_of, slot},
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

fn dot4(a: u32, b: u32, factors: [Format; 2], c: F32Bits) -> F32Bits {
    let pairs = [0, 8, 16, 24].map(|shift| [factors[0].widen_small(a >> shift), factors[1].widen_small(b >> shift)]);
    F32Bits(Dot { factors, result: Format::F32, overflow: Overflow::Escape }.rdna4(pairs, c.0))
}

/// The recipes of one generation, whose method of [`Dot`] is `$sum`.
macro_rules! rdna_recipe {
    ($name:expr, $e:expr, $sum:ident) => {
        match $name {
            "v_dot2_f32_f16" | "v_dot2c_f32_f16" => rows!($e.level, |a: F16Pair, b: F16Pair, c: F32Bits| -> F32Bits {
                F32Bits(F32_F16.$sum(halves(a, b), c.0))
            }),
            "v_dot2_f32_bf16" | "v_dot2c_f32_bf16" => {
                rows!($e.level, |a: Bf16Pair, b: Bf16Pair, c: F32Bits| -> F32Bits {
                    F32Bits(F32_BF16.$sum(brain_halves(a, b), c.0))
                })
            }
            "v_dot2_f16_f16" if $e.mode.overflow(Format::F16) == Overflow::Saturate => {
                rare!(|a: F16Pair, b: F16Pair, c: F16Bits| -> F16Bits {
                    F16Bits(F16_F16_SATURATING.$sum(halves(a, b), c.0.into()) as u16)
                })
            }
            "v_dot2_f16_f16" => rare!(|a: F16Pair, b: F16Pair, c: F16Bits| -> F16Bits {
                F16Bits(F16_F16.$sum(halves(a, b), c.0.into()) as u16)
            }),
            "v_dot2_bf16_bf16" => rare!(|a: Bf16Pair, b: Bf16Pair, c: Bf16| -> u16 {
                BF16_BF16.$sum(brain_halves(a, b), c.0.into()) as u16
            }),
            _ => return None,
        }
    };
}

#[rustfmt::skip]
pub(super) fn recipe(name: &str, e: &Emitter) -> Option<Recipe> {
    const FP8: Format = Format::E4M3;
    const BF8: Format = Format::E5M2;
    let sums = if name.ends_with("_f16") { e.f16_dot_sums() } else { e.info.dot_sums };
    let recipe = match (name, sums) {
        ("v_dot4_f32_fp8_fp8", _) => rare!(|a: u32, b: u32, c: F32Bits| -> F32Bits { dot4(a, b, [FP8, FP8], c) }),
        ("v_dot4_f32_fp8_bf8", _) => rare!(|a: u32, b: u32, c: F32Bits| -> F32Bits { dot4(a, b, [FP8, BF8], c) }),
        ("v_dot4_f32_bf8_fp8", _) => rare!(|a: u32, b: u32, c: F32Bits| -> F32Bits { dot4(a, b, [BF8, FP8], c) }),
        ("v_dot4_f32_bf8_bf8", _) => rare!(|a: u32, b: u32, c: F32Bits| -> F32Bits { dot4(a, b, [BF8, BF8], c) }),
        (_, Some(DotSums::Rdna3)) => rdna_recipe!(name, e, rdna3),
        (_, Some(DotSums::Rdna4)) => rdna_recipe!(name, e, rdna4),
        ("v_dot2_f32_f16" | "v_dot2c_f32_f16", None) => {
            rows!(e.level, |a: F16Pair, b: F16Pair, c: f32| -> f32 { rounded_once(halves(a, b), c) }).always_quieting()
        }
        ("v_dot2_f32_bf16" | "v_dot2c_f32_bf16", None) => {
            rows!(e.level, |a: Bf16Pair, b: Bf16Pair, c: f32| -> f32 { rounded_once(brain_halves(a, b), c) }).always_quieting()
        }
        _ => return None,
    };
    Some(recipe.denormals(if e.info.dot_flushes_denormals { Denormals::Flushed } else { Denormals::Kept }))
}

/// Factor `index` of a dot product into f32. RDNA repeats an inline constant in the high half if it is a bf16 or the
/// instruction is half of a dual one.
pub(super) fn with_constant_spread(e: &Emitter, inst: &Inst, index: usize, kind: Kind, arg: Arg) -> Arg {
    let is_spread = e.info.family != Family::Gfx9 && (kind == Kind::Bf16Pair || inst.name().starts_with("v_dual_"));
    if is_spread { in_both_halves(inst, index, arg) } else { arg }
}

/// Says whether `name` is one of this module's. The accumulating forms are plain operations.
pub(super) fn lower(e: &mut Emitter, inst: &Inst, name: &str) -> Lowered<bool> {
    let lower = match name {
        "v_dot2_f16_f16" | "v_dot2_bf16_bf16" => into_half,
        "v_dot4_i32_iu8" | "v_dot8_i32_iu4" => of_chosen_signs,
        "v_mqsad_u32_u8" => four_differences,
        _ if name.starts_with("v_dot") && inst.operand(Role::Src2).is_some() => packed,
        _ => return Ok(false),
    };
    preserving_exec(e, inst, |e| lower(e, inst, name))?;
    Ok(true)
}

fn into_half(e: &mut Emitter, inst: &Inst, name: &str) -> Lowered {
    let operation = Arithmetic::find(e, inst, name)?;
    let [a, b, c] = sources(e, inst, operation.inputs())?;
    let [a, b] = [(0, a), (1, b)].map(|(index, arg)| in_both_halves(inst, index, arg));
    let dst = e.rows_of(inst, Role::Dst, 1)?;
    write_part(e, inst, dst, true, true, |e, dst| operation.emit(e, dst, slot::SINK, [a, b, c]))
}

/// The masked sum of differences, at each of four byte offsets of the first source.
fn four_differences(e: &mut Emitter, inst: &Inst, _: &str) -> Lowered {
    let operation = Arithmetic::find(e, inst, "v_msad_u8")?;
    let ([wide, reference, _], sums) = (sources(e, inst, [Kind::Uint64, Kind::Int32, Kind::None])?, e.temporary(4)?);
    let (addends, dst) = (required(inst, Role::Src2)?, e.rows_of(inst, Role::Dst, 4)?);
    for byte in 0..4 {
        let addend =
            if addends.value == Value::Special(Special::Null) { UNUSED } else { Arg::Row(e.rows(addends, 4)? + byte) };
        let window = steps::step(e, "v_alignbyte_b32").value(e, &[wide.high(), wide, Arg::constant(byte.into())])?;
        operation.emit(e, sums + byte, slot::SINK, [window, reference, addend])?;
    }
    (0..4).try_for_each(|byte| steps::copy(e, dst + byte, Arg::Row(sums + byte), 1))
}

/// The negation bits say which sources are signed.
fn of_chosen_signs(e: &mut Emitter, inst: &Inst, name: &str) -> Lowered {
    let signed = [0, 1].map(|index| bit(inst, Field::NegLo, index));
    if signed == [true; 2] {
        return packed(e, inst, &name.replace("iu", "i"));
    }
    let [a, b, c] = sources(e, inst, [Kind::Int32; 3])?;
    let a = with_halves_selected(e, inst, 0, a)?;
    let b = with_halves_selected(e, inst, 1, b)?;
    let dst = e.rows_of(inst, Role::Dst, 1)?;
    let (bits, saturates) = (if name.ends_with('8') { 8 } else { 4 }, inst.field(Field::Clamp) == Some(1));
    e.charge(150);
    e.effect(move |wave| {
        for lane in lanes_of(wave.exec()) {
            let [a, b, c] = [a, b, c].map(|arg| arg.lane(wave, lane, 1) as u32);
            let products = (0..32 / bits).map(|at| element(a, bits, at, signed[0]) * element(b, bits, at, signed[1]));
            let dot = products.sum::<i64>() as i32;
            wave.row_mut(dst)[lane] =
                if saturates { dot.saturating_add(c as i32) } else { dot.wrapping_add(c as i32) } as u32;
        }
    });
    Ok(())
}

/// Factor `index`, with the halves that `op_sel` and `op_sel_hi` choose.
fn with_halves_selected(e: &mut Emitter, inst: &Inst, index: usize, arg: Arg) -> Lowered<Arg> {
    let [low_is_high, high_is_high] = [false, true].map(|high| selectors(inst, index, high).0);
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
fn packed(e: &mut Emitter, inst: &Inst, name: &str) -> Lowered {
    let operation = Arithmetic::find(e, inst, name)?;
    let mut args = [UNUSED; 3];
    for (index, kind) in operation.inputs().into_iter().enumerate() {
        let mut arg = whole_source(e, inst, index, kind)?;
        let [neg_low, neg_high] = [Field::NegLo, Field::NegHi].map(|field| bit(inst, field, index));
        if index == 2 {
            let is_modified = name == "v_dot2_f32_f16" || kind == Kind::F32 && e.info.family != Family::Gfx9;
            args[index] = steps::with_sign(e, arg, Kind::F32, neg_high && is_modified, neg_low && is_modified)?;
            continue;
        }
        arg = with_constant_spread(e, inst, index, kind, arg);
        // RDNA's captures select halves among bytes and nibbles too.
        if name.starts_with("v_dot2") || !name.contains("_f32_") && e.info.family != Family::Gfx9 {
            arg = with_halves_selected(e, inst, index, arg)?;
        }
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
