//! Float arithmetic, rounded to nearest even. `arithmetic` applies the other modes.

use wavetank_num::{
    Format, cos_turns, exp2, exp2_to_odd, f16_to_f32, f32_to_odd, fma_to_odd, log2, log2_to_odd, power_of_two,
    sin_turns, two_over_pi_bits, wide_fma_to_odd,
};

use super::{
    bits::flushed,
    recipe::{A, B, C, Denormals, Recipe, rare, rows},
};
use crate::{
    code::{Emitter, F16, Lane, NanOrder},
    simd::Level,
};

#[inline(always)]
fn scale(value: f32, exponent: i32) -> f32 {
    (f64::from(value) * power_of_two(exponent.clamp(-400, 400))) as f32
}

/// The part above the floor, kept below one.
#[inline(always)]
fn fraction(value: f32, below_one: f32) -> f32 {
    let part = value - value.floor();
    if part > below_one { below_one } else { part }
}

/// A mantissa from 0.5 up to 1 and its exponent; zero, infinity and NaN keep their value and have exponent 0.
#[inline(always)]
fn split(value: f32) -> (f32, i32) {
    let bits = f64::from(value).to_bits();
    let mantissa = f64::from_bits(bits & !Format::F64.exponent_mask() | 1022 << 52) as f32;
    if value.is_finite() & (value != 0.0) { (mantissa, (bits >> 52 & 0x7ff) as i32 - 1022) } else { (value, 0) }
}

/// A multiply-add whose product is rounded and flushed first.
fn unfused(a: f32, b: f32, c: f32) -> f32 {
    flushed(a * b) + c
}

/// For the old multiply, in which zero times anything is zero.
fn legacy_factors(a: f32, b: f32) -> [f32; 2] {
    if a == 0.0 || b == 0.0 { [0.0; 2] } else { [a, b] }
}

/// `result`, or the zero of its sign if it is tiny. `doubled` is twice the result, rounded on its own.
#[inline(always)]
fn unless_tiny(result: f32, doubled: f32) -> f32 {
    if doubled.abs() < 2.0 * f32::MIN_POSITIVE { 0f32.copysign(result) } else { result }
}

/// One 53-bit segment of 2/pi, chosen and scaled for reducing `angle`.
fn reduction_segment(angle: u64, segment: u32) -> f64 {
    let exponent = (angle >> 52 & 0x7ff) as u32;
    let skipped = 53 * (segment & 31) + exponent.saturating_sub(1077);
    libm::ldexp(two_over_pi_bits(skipped) as f64, if exponent >= 1968 { 128 } else { 0 } - 53 - skipped as i32)
}

pub(super) fn recipe(name: &str, e: &Emitter) -> Option<Recipe> {
    single(name, e).or_else(|| double(name, e)).or_else(|| half(name, e))
}

/// The frequent f32 operations that can hide a tiny result, with its flush. Their sources must have been flushed.
#[rustfmt::skip]
pub(super) fn flushing(name: &str, level: Level) -> Option<Recipe> {
    let recipe = match name {
        "v_mul_f32" => rows!(level, |a: f32, b: f32| -> f32 { unless_tiny(a * b, (a + a) * b) }),
        "v_fma_f32" => rows!(level, |a: f32, b: f32, c: f32| -> f32 { unless_tiny(a.mul_add(b, c), (a + a).mul_add(b, c + c)) }),
        "v_ldexp_f32" => rows!(level, |a: f32, b: i32| -> f32 { unless_tiny(scale(a, b), scale(a, b.saturating_add(1))) }),
        "v_cvt_f32_f64" => rows!(level, |a: f64| -> f32 { unless_tiny(a as f32, (a + a) as f32) }),
        _ => return None,
    };
    Some(recipe.known_as(&format!("{name}, flushing")))
}

#[rustfmt::skip]
fn single(name: &str, e: &Emitter) -> Option<Recipe> {
    let level = e.level;
    Some(match name {
        "v_add_f32" => rows!(level, [A, B] |a: f32, b: f32| -> f32 { a + b }),
        "v_sub_f32" => rows!(level, [A, B] |a: f32, b: f32| -> f32 { a - b }),
        "v_mul_f32" => rows!(level, [A, B] |a: f32, b: f32| -> f32 { a * b }),
        // Hardware has `NanOrder::ProductFirst` here too, but compiled code would pay three operations for each of these.
        "v_fma_f32" => rows!(level, [A, B, C] |a: f32, b: f32, c: f32| -> f32 { a.mul_add(b, c) }),
        "v_mad_f32" => rare!(|a: f32, b: f32, c: f32| -> f32 { unfused(a, b, c) }).denormals(Denormals::Flushed),
        "v_mul_legacy_f32" => rare!(|a: f32, b: f32| -> f32 { legacy_factors(a, b).iter().product() }),
        "v_mad_legacy_f32" => rare!(|a: f32, b: f32, c: f32| -> f32 {
            let [a, b] = legacy_factors(a, b);
            unfused(a, b, c)
        }).denormals(Denormals::Flushed),
        "v_fma_legacy_f32" => rare!(|a: f32, b: f32, c: f32| -> f32 {
            let [a, b] = legacy_factors(a, b);
            a.mul_add(b, c)
        }).denormals(Denormals::Flushed),
        "v_mullit_f32" => rare!(|a: f32, b: f32, c: f32| -> f32 {
            if b > f32::MIN && c > 0.0 { legacy_factors(a, b).iter().product() } else { f32::MIN }
        }),
        "v_floor_f32" => rows!(level, |a: f32| -> f32 { a.floor() }),
        "v_ceil_f32" => rows!(level, |a: f32| -> f32 { a.ceil() }),
        "v_trunc_f32" => rows!(level, |a: f32| -> f32 { a.trunc() }),
        "v_rndne_f32" => rows!(level, |a: f32| -> f32 { a.round_ties_even() }),
        "v_fract_f32" => rows!(level, |a: f32| -> f32 { fraction(a, 1f32.next_down()) }),
        "v_ldexp_f32" => rows!(level, |a: f32, b: i32| -> f32 { scale(a, b) }),
        "v_frexp_mant_f32" => rows!(level, |a: f32| -> f32 { split(a).0 }),
        "v_frexp_exp_i32_f32" => rows!(level, |a: f32| -> i32 { split(a).1 }),
        "v_rcp_f32" | "v_rcp_iflag_f32" => rows!(level, |a: f32| -> f32 { 1.0 / a }).denormals(Denormals::Flushed),
        "v_sqrt_f32" => rows!(level, |a: f32| -> f32 { a.sqrt() }).denormals(Denormals::Flushed),
        "v_rsq_f32" => rows!(level, |a: f32| -> f32 { (1.0 / f64::from(a).sqrt()) as f32 }).denormals(Denormals::Flushed),
        "v_exp_f32" | "v_exp_legacy_f32" => rows!(level, |a: f32| -> f32 { exp2(a) }).denormals(Denormals::Flushed),
        "v_log_f32" | "v_log_legacy_f32" => rows!(level, |a: f32| -> f32 { log2(a) }).denormals(Denormals::Flushed),
        "v_sin_f32" => rows!(level, |a: f32| -> f32 { sin_turns(a) }),
        "v_cos_f32" => rows!(level, |a: f32| -> f32 { cos_turns(a) }),
        _ => return None,
    })
}

#[rustfmt::skip]
fn double(name: &str, e: &Emitter) -> Option<Recipe> {
    let level = e.level;
    Some(match name {
        "v_add_f64" => rows!(level, |a: f64, b: f64| -> f64 { a + b }),
        "v_mul_f64" => rows!(level, |a: f64, b: f64| -> f64 { a * b }),
        "v_fma_f64" => rows!(level, |a: f64, b: f64, c: f64| -> f64 { a.mul_add(b, c) }).nan_order(NanOrder::ProductFirst),
        "v_floor_f64" => rows!(level, |a: f64| -> f64 { a.floor() }),
        "v_ceil_f64" => rows!(level, |a: f64| -> f64 { a.ceil() }),
        "v_trunc_f64" => rows!(level, |a: f64| -> f64 { a.trunc() }),
        "v_rndne_f64" => rows!(level, |a: f64| -> f64 { a.round_ties_even() }),
        "v_rcp_f64" => rows!(level, |a: f64| -> f64 { 1.0 / a }),
        "v_sqrt_f64" => rows!(level, |a: f64| -> f64 { a.sqrt() }),
        "v_rsq_f64" => rows!(level, |a: f64| -> f64 { 1.0 / a.sqrt() }),
        "v_fract_f64" => rare!(|a: f64| -> f64 { (a - a.floor()).clamp(0.0, 1f64.next_down()) }),
        "v_ldexp_f64" => rare!(|a: f64, b: i32| -> f64 { libm::ldexp(a, b) }),
        "v_frexp_mant_f64" => rare!(|a: f64| -> f64 { libm::frexp(a).0 }),
        "v_frexp_exp_i32_f64" => rare!(|a: f64| -> i32 { if a.is_finite() { libm::frexp(a).1 } else { 0 } }),
        "v_trig_preop_f64" => rare!(|a: f64, b: u32| -> f64 { reduction_segment(a.to_bits(), b) }),
        _ => return None,
    })
}

/// An f32 has over twice the bits of an f16, so rounding a sum, product, quotient or root twice does no harm.
#[rustfmt::skip]
fn half(name: &str, e: &Emitter) -> Option<Recipe> {
    let level = e.level;
    Some(match name {
        "v_fma_f16" => half("v_fma_legacy_f16", e)?.keeping_other_half(),
        "v_mad_f16" => half("v_mad_legacy_f16", e)?.keeping_other_half(),
        "v_add_f16" => rows!(level, |a: F16, b: F16| -> F16 { F16(a.0 + b.0) }),
        "v_sub_f16" => rows!(level, |a: F16, b: F16| -> F16 { F16(a.0 - b.0) }),
        "v_mul_f16" => rows!(level, |a: F16, b: F16| -> F16 { F16(a.0 * b.0) }),
        "v_fma_legacy_f16" => rows!(level, |a: F16, b: F16, c: F16| -> F16 { F16(fma_to_odd(a.0, b.0, c.0)) }).nan_order(NanOrder::ProductFirst),
        "v_fma_mix_f16" => rows!(level, |a: f32, b: f32, c: f32| -> F16 { F16(wide_fma_to_odd(a, b, c)) }).nan_order(NanOrder::ProductFirst),
        "v_mad_legacy_f16" => rare!(|a: F16, b: F16, c: F16| -> F16 {
            F16(F16::from_raw(Format::F16.flush(F16(a.0 * b.0).raw())).0 + c.0)
        }).denormals(Denormals::Flushed),
        "v_floor_f16" => rare!(|a: F16| -> F16 { F16(a.0.floor()) }),
        "v_ceil_f16" => rare!(|a: F16| -> F16 { F16(a.0.ceil()) }),
        "v_trunc_f16" => rare!(|a: F16| -> F16 { F16(a.0.trunc()) }),
        "v_rndne_f16" => rare!(|a: F16| -> F16 { F16(a.0.round_ties_even()) }),
        "v_fract_f16" => rare!(|a: F16| -> F16 { F16(fraction(a.0, f16_to_f32(0x3bff))) }),
        "v_ldexp_f16" => rare!(|a: F16, b: i16| -> F16 { F16(scale(a.0, b.into())) }),
        "v_frexp_mant_f16" => rare!(|a: F16| -> F16 { F16(split(a.0).0) }),
        "v_frexp_exp_i16_f16" => rare!(|a: F16| -> i16 { split(a.0).1 as i16 }),
        "v_rcp_f16" => rows!(level, |a: F16| -> F16 { F16(1.0 / a.0) }),
        "v_sqrt_f16" => rare!(|a: F16| -> F16 { F16(a.0.sqrt()) }),
        "v_rsq_f16" => rare!(|a: F16| -> F16 { F16(f32_to_odd(1.0 / f64::from(a.0).sqrt())) }),
        "v_exp_f16" => rare!(|a: F16| -> F16 { F16(exp2_to_odd(a.0)) }),
        "v_log_f16" => rare!(|a: F16| -> F16 { F16(log2_to_odd(a.0)) }),
        "v_sin_f16" => rare!(|a: F16| -> F16 { F16(sin_turns(a.0)) }),
        "v_cos_f16" => rare!(|a: F16| -> F16 { F16(cos_turns(a.0)) }),
        _ => return None,
    })
}
