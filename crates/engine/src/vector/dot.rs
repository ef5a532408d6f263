//! Dot products: their operands, and the arithmetic of those that `integer` lacks.

use wavetank_isa::{Family, Field, Inst, Role, Special, Value};
use wavetank_num::{Format, bf16_from_f32, f16_to_f32};

use super::{
    Arithmetic, UNUSED, bit,
    bits::{element, flushed},
    packed::{in_both_halves, selectors, whole_source},
    preserving_exec,
    recipe::{Denormals, Recipe, rare, rows},
    sources, steps, write_part,
};
use crate::{
    code::{Arg, Bf16, Bf16Pair, Emitter, F16, F16Pair, Kind, Lowered, required},
    wave::{lanes_of, slot},
};

/// The products and their sum are formed in f64, so that in effect only the result is rounded.
#[inline(always)]
fn dot2(a: [f32; 2], b: [f32; 2], c: f32) -> f32 {
    (f64::from(a[0]) * f64::from(b[0]) + f64::from(a[1]) * f64::from(b[1]) + f64::from(c)) as f32
}

#[inline(always)]
fn halves(pair: F16Pair) -> [f32; 2] {
    [f16_to_f32(pair.0), f16_to_f32(pair.0 >> 16)]
}

#[inline(always)]
fn brain_halves(pair: Bf16Pair) -> [f32; 2] {
    [f32::from_bits(pair.0 << 16), f32::from_bits(pair.0 & 0xffff_0000)]
}

fn dot4(a: u32, a_format: Format, b: u32, b_format: Format, c: f32) -> f32 {
    let products = [0, 8, 16, 24].map(|at| f64::from(a_format.widen_small(a >> at) * b_format.widen_small(b >> at)));
    (products.iter().sum::<f64>() + f64::from(c)) as f32
}

#[rustfmt::skip]
pub(super) fn recipe(name: &str, e: &Emitter) -> Option<Recipe> {
    const FP8: Format = Format::E4M3;
    const BF8: Format = Format::E5M2;
    let level = e.level;
    let dots = if e.info.dot_flushes_denormals { Denormals::Flushed } else { Denormals::Kept };
    Some(match name {
        "v_dot2_f32_f16" | "v_dot2c_f32_f16" => {
            rows!(level, |a: F16Pair, b: F16Pair, c: f32| -> f32 { dot2(halves(a), halves(b), c) }).denormals(dots)
        }
        "v_dot2_f32_bf16" | "v_dot2c_f32_bf16" => {
            rows!(level, |a: Bf16Pair, b: Bf16Pair, c: f32| -> f32 { dot2(brain_halves(a), brain_halves(b), c) }).denormals(dots)
        }
        "v_dot2_f16_f16" => rare!(|a: F16Pair, b: F16Pair, c: F16| -> F16 { F16(dot2(halves(a), halves(b), c.0)) }).denormals(dots),
        "v_dot2_bf16_bf16" => rare!(|a: Bf16Pair, b: Bf16Pair, c: Bf16| -> u16 {
            let c = flushed(f32::from_bits(u32::from(c.0) << 16));
            let sum = dot2(brain_halves(a).map(flushed), brain_halves(b).map(flushed), c);
            bf16_from_f32(if sum.is_nan() { f32::NAN } else { flushed(sum) }) as u16
        }),
        "v_dot4_f32_fp8_fp8" => rare!(|a: u32, b: u32, c: f32| -> f32 { dot4(a, FP8, b, FP8, c) }).denormals(dots),
        "v_dot4_f32_fp8_bf8" => rare!(|a: u32, b: u32, c: f32| -> f32 { dot4(a, FP8, b, BF8, c) }).denormals(dots),
        "v_dot4_f32_bf8_fp8" => rare!(|a: u32, b: u32, c: f32| -> f32 { dot4(a, BF8, b, FP8, c) }).denormals(dots),
        "v_dot4_f32_bf8_bf8" => rare!(|a: u32, b: u32, c: f32| -> f32 { dot4(a, BF8, b, BF8, c) }).denormals(dots),
        _ => return None,
    })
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
    let ([a, b, c], dst) = (sources(e, inst, [Kind::Int32; 3])?, e.rows_of(inst, Role::Dst, 1)?);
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

/// The forms that take the modifiers of packed instructions.
fn packed(e: &mut Emitter, inst: &Inst, name: &str) -> Lowered {
    let operation = Arithmetic::find(e, inst, name)?;
    let mut args = [UNUSED; 3];
    for (index, kind) in operation.inputs().into_iter().enumerate() {
        let mut arg = whole_source(e, inst, index, kind)?;
        let ((low_is_high, neg_low), (high_is_high, neg_high)) =
            (selectors(inst, index, false), selectors(inst, index, true));
        if index == 2 {
            let is_modified = name == "v_dot2_f32_f16" || kind == Kind::F32 && e.info.family != Family::Gfx9;
            args[index] = steps::with_sign(e, arg, Kind::F32, neg_high && is_modified, neg_low && is_modified)?;
            continue;
        }
        if name.starts_with("v_dot2") && e.info.family == Family::Gfx12 {
            arg = in_both_halves(inst, index, arg);
        }
        if name.starts_with("v_dot2") && (low_is_high || !high_is_high) {
            let (low, high, pair) =
                (steps::half(e, arg, low_is_high)?, steps::half(e, arg, high_is_high)?, e.temporary(1)?);
            steps::insert(e, pair, high, 16, 16, low)?;
            arg = Arg::Row(pair);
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
