//! Float arithmetic, rounded to nearest even. `arithmetic` applies the other modes.

use wavetank_isa::{
    Element,
    Verb::{self, *},
};
use wavetank_num::{
    Format, cos_turns, exp2, exp2_to_odd, f16_to_f32, f32_to_odd, fma_to_odd, log2, log2_to_odd, power_of_two,
    sin_turns, two_over_pi_bits, wide_fma_to_odd,
};

use super::{
    Signature, float_rules,
    recipe::{A, B, C, Denormals, Recipe, rare, rows},
};
use crate::{
    bits::flushed,
    ops::{F16, Lane, NanOrder},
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

/// The same for f64.
#[inline(always)]
fn split_double(value: f64) -> (f64, i32) {
    let lift = if value.abs() < f64::MIN_POSITIVE { 64 } else { 0 };
    let bits = (value * power_of_two(lift)).to_bits();
    let mantissa = f64::from_bits(bits & !Format::F64.exponent_mask() | 1022 << 52);
    let exponent = (bits >> 52 & 0x7ff) as i32 - 1022 - lift;
    if value.is_finite() & (value != 0.0) { (mantissa, exponent) } else { (value, 0) }
}

/// `value` times 2^`exponent`, rounded once.
#[inline(always)]
fn scale_double(value: f64, exponent: i32) -> f64 {
    let (mantissa, own) = split_double(value);
    // The first half of the power keeps the mantissa normal, so only the second can round.
    let total = own.saturating_add(exponent).clamp(-1100, 1100);
    mantissa * power_of_two(total / 2) * power_of_two(total - total / 2)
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

pub(super) fn recipe(signature: Signature, level: Level) -> Option<Recipe> {
    match signature.source {
        Element::F32 if signature.zero_annuls => zero_annulling(signature.verb),
        Element::F32 => single(signature.verb, level),
        Element::F64 => double(signature.verb, level),
        Element::F16 => half(signature.verb, level),
        _ => None,
    }
}

/// The frequent f32 operations that can hide a tiny result, with its flush. Their sources must have been flushed.
#[rustfmt::skip]
pub(super) fn flushing(signature: Signature, level: Level) -> Option<Recipe> {
    if signature.result != Element::F32 || signature.zero_annuls {
        return None;
    }
    let recipe = match (signature.verb, signature.source) {
        (Mul, Element::F32) => rows!(level, |a: f32, b: f32| -> f32 { unless_tiny(a * b, (a + a) * b) }),
        (Fma, Element::F32) => rows!(level, |a: f32, b: f32, c: f32| -> f32 { unless_tiny(a.mul_add(b, c), (a + a).mul_add(b, c + c)) }),
        (Ldexp, Element::F32) => rows!(level, |a: f32, b: i32| -> f32 { unless_tiny(scale(a, b), scale(a, b.saturating_add(1))) }),
        (Cvt, Element::F64) => rows!(level, |a: f64| -> f32 { unless_tiny(a as f32, (a + a) as f32) }),
        _ => return None,
    };
    Some(recipe.compiled_if(float_rules::flushing(signature.verb)))
}

#[rustfmt::skip]
fn zero_annulling(verb: Verb) -> Option<Recipe> {
    Some(match verb {
        Mul => rare!(|a: f32, b: f32| -> f32 { legacy_factors(a, b).iter().product() }),
        Mad => rare!(|a: f32, b: f32, c: f32| -> f32 {
            let [a, b] = legacy_factors(a, b);
            unfused(a, b, c)
        }).denormals(Denormals::Flushed),
        Fma => rare!(|a: f32, b: f32, c: f32| -> f32 {
            let [a, b] = legacy_factors(a, b);
            a.mul_add(b, c)
        }).denormals(Denormals::Flushed),
        _ => return None,
    })
}

#[rustfmt::skip]
fn single(verb: Verb, level: Level) -> Option<Recipe> {
    Some(match verb {
        Add => rows!(level, [A, B] |a: f32, b: f32| -> f32 { a + b }),
        Sub => rows!(level, [A, B] |a: f32, b: f32| -> f32 { a - b }),
        Mul => rows!(level, [A, B] |a: f32, b: f32| -> f32 { a * b }),
        // Hardware has `NanOrder::ProductFirst` here too, but compiled code would pay three operations for each of these.
        Fma => rows!(level, [A, B, C] |a: f32, b: f32, c: f32| -> f32 { a.mul_add(b, c) }),
        Mad => rare!(|a: f32, b: f32, c: f32| -> f32 { unfused(a, b, c) }).denormals(Denormals::Flushed),
        Mullit => rare!(|a: f32, b: f32, c: f32| -> f32 {
            if b > f32::MIN && c > 0.0 { legacy_factors(a, b).iter().product() } else { f32::MIN }
        }),
        Floor => rows!(level, |a: f32| -> f32 { a.floor() }),
        Ceil => rows!(level, |a: f32| -> f32 { a.ceil() }),
        Trunc => rows!(level, |a: f32| -> f32 { a.trunc() }),
        Rndne => rows!(level, |a: f32| -> f32 { a.round_ties_even() }),
        Fract => rows!(level, |a: f32| -> f32 { fraction(a, 1f32.next_down()) }),
        Ldexp => rows!(level, |a: f32, b: i32| -> f32 { scale(a, b) }),
        FrexpMant => rows!(level, |a: f32| -> f32 { split(a).0 }),
        FrexpExp => rows!(level, |a: f32| -> i32 { split(a).1 }),
        Rcp => rows!(level, |a: f32| -> f32 { 1.0 / a }).denormals(Denormals::Flushed),
        Sqrt => rows!(level, |a: f32| -> f32 { a.sqrt() }).denormals(Denormals::Flushed),
        Rsq => rows!(level, |a: f32| -> f32 { (1.0 / f64::from(a).sqrt()) as f32 }).denormals(Denormals::Flushed),
        Exp => {
            crate::ops::operation!(Exp2 = |a: f32| -> f32 { exp2(a) });
            Recipe::hot::<Exp2>(level).denormals(Denormals::Flushed)
        }
        Log => rows!(level, |a: f32| -> f32 { log2(a) }).denormals(Denormals::Flushed),
        Sin => rows!(level, |a: f32| -> f32 { sin_turns(a) }),
        Cos => rows!(level, |a: f32| -> f32 { cos_turns(a) }),
        Tanh => rare!(|a: f32| -> f32 { libm::tanh(a.into()) as f32 }),
        _ => return None,
    })
}

#[rustfmt::skip]
fn double(verb: Verb, level: Level) -> Option<Recipe> {
    Some(match verb {
        Add => rows!(level, |a: f64, b: f64| -> f64 { a + b }),
        Mul => rows!(level, |a: f64, b: f64| -> f64 { a * b }),
        Fma => rows!(level, |a: f64, b: f64, c: f64| -> f64 { a.mul_add(b, c) }).nan_order(NanOrder::ProductFirst),
        Floor => rows!(level, |a: f64| -> f64 { a.floor() }),
        Ceil => rows!(level, |a: f64| -> f64 { a.ceil() }),
        Trunc => rows!(level, |a: f64| -> f64 { a.trunc() }),
        Rndne => rows!(level, |a: f64| -> f64 { a.round_ties_even() }),
        Rcp => rows!(level, |a: f64| -> f64 { 1.0 / a }),
        Sqrt => rows!(level, |a: f64| -> f64 { a.sqrt() }),
        Rsq => rows!(level, |a: f64| -> f64 { 1.0 / a.sqrt() }),
        Fract => rare!(|a: f64| -> f64 { (a - a.floor()).clamp(0.0, 1f64.next_down()) }),
        Ldexp => rows!(level, |a: f64, b: i32| -> f64 { scale_double(a, b) }),
        FrexpMant => rare!(|a: f64| -> f64 { split_double(a).0 }),
        FrexpExp => rare!(|a: f64| -> i32 { split_double(a).1 }),
        TrigPreop => rare!(|a: f64, b: u32| -> f64 { reduction_segment(a.to_bits(), b) }),
        _ => return None,
    })
}

/// An f32 has over twice the bits of an f16, so rounding a sum, product, quotient or root twice does no harm.
#[rustfmt::skip]
fn half(verb: Verb, level: Level) -> Option<Recipe> {
    Some(match verb {
        Add => rows!(level, |a: F16, b: F16| -> F16 { F16(a.0 + b.0) }),
        Sub => rows!(level, |a: F16, b: F16| -> F16 { F16(a.0 - b.0) }),
        Mul => rows!(level, |a: F16, b: F16| -> F16 { F16(a.0 * b.0) }),
        Fma => rows!(level, |a: F16, b: F16, c: F16| -> F16 { F16(fma_to_odd(a.0, b.0, c.0)) }).nan_order(NanOrder::ProductFirst),
        FmaMix => rows!(level, |a: f32, b: f32, c: f32| -> F16 { F16(wide_fma_to_odd(a, b, c)) }).nan_order(NanOrder::ProductFirst),
        Mad => rare!(|a: F16, b: F16, c: F16| -> F16 {
            F16(F16::from_raw(Format::F16.flush(F16(a.0 * b.0).raw())).0 + c.0)
        }).denormals(Denormals::Flushed),
        Floor => rare!(|a: F16| -> F16 { F16(a.0.floor()) }),
        Ceil => rare!(|a: F16| -> F16 { F16(a.0.ceil()) }),
        Trunc => rare!(|a: F16| -> F16 { F16(a.0.trunc()) }),
        Rndne => rare!(|a: F16| -> F16 { F16(a.0.round_ties_even()) }),
        Fract => rare!(|a: F16| -> F16 { F16(fraction(a.0, f16_to_f32(0x3bff))) }),
        Ldexp => rare!(|a: F16, b: i16| -> F16 { F16(scale(a.0, b.into())) }),
        FrexpMant => rare!(|a: F16| -> F16 { F16(split(a.0).0) }),
        FrexpExp => rare!(|a: F16| -> i16 { split(a.0).1 as i16 }),
        Rcp => rows!(level, |a: F16| -> F16 { F16(1.0 / a.0) }),
        Sqrt => rare!(|a: F16| -> F16 { F16(a.0.sqrt()) }),
        Rsq => rows!(level, |a: F16| -> F16 { F16(f32_to_odd(1.0 / f64::from(a.0).sqrt())) }),
        Exp => rows!(level, |a: F16| -> F16 { F16(exp2_to_odd(a.0)) }),
        Log => rows!(level, |a: F16| -> F16 { F16(log2_to_odd(a.0)) }),
        Sin => rows!(level, |a: F16| -> F16 { F16(sin_turns(a.0)) }),
        Cos => rows!(level, |a: F16| -> F16 { F16(cos_turns(a.0)) }),
        Tanh => rare!(|a: F16| -> F16 { F16(f32_to_odd(libm::tanh(a.0.into()))) }),
        _ => return None,
    })
}
