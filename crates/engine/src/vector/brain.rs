//! Arithmetic on bf16. It rounds to nearest even and keeps denormals, whatever the mode.

use wavetank_isa::{Element, Verb::*};
use wavetank_num::{bf16_from_f32, cos_turns, exp2_to_odd, f32_to_odd, log2_to_odd, sin_turns, wide_fma_to_odd};

use super::{
    Signature,
    extremes::of_numbers,
    recipe::{Recipe, rare, rows},
};
use crate::ops::{Bf16, Emitter};

const LARGEST: f32 = f32::from_bits(0x7f7f_0000);

#[inline(always)]
fn widened(value: Bf16) -> f32 {
    f32::from_bits(u32::from(value.0) << 16)
}

/// Hosts disagree on which NaN an operation gives, so each becomes the default one.
#[inline(always)]
fn rounded(value: f32) -> Bf16 {
    Bf16(if value.is_nan() { 0x7fc0 } else { bf16_from_f32(value) as u16 })
}

/// `a * b + c`. Under FP16_OVFL, finite terms give a finite result.
#[inline(always)]
fn fused([a, b, c]: [f32; 3], saturates: bool) -> Bf16 {
    let result = wide_fma_to_odd(a, b, c);
    let is_capped = saturates && a.is_finite() && b.is_finite() && c.is_finite();
    rounded(if is_capped { result.clamp(-LARGEST, LARGEST) } else { result })
}

#[rustfmt::skip]
pub(super) fn recipe(signature: Signature, e: &Emitter) -> Option<Recipe> {
    if (signature.result, signature.source) != (Element::Bf16, Element::Bf16) {
        return None;
    }
    let level = e.level;
    Some(match (signature.verb, e.mode.saturates()) {
        // An f32 has over twice the bits, so rounding a sum twice does no harm.
        (Add, false) => rows!(level, |a: Bf16, b: Bf16| -> Bf16 { rounded(widened(a) + widened(b)) }),
        (Add, true) => rare!(|a: Bf16, b: Bf16| -> Bf16 { fused([widened(a), 1.0, widened(b)], true) }),
        (Mul, false) => rows!(level, |a: Bf16, b: Bf16| -> Bf16 { fused([widened(a), widened(b), -0.0], false) }),
        (Mul, true) => rare!(|a: Bf16, b: Bf16| -> Bf16 { fused([widened(a), widened(b), -0.0], true) }),
        (Fma, false) => rows!(level, |a: Bf16, b: Bf16, c: Bf16| -> Bf16 { fused([a, b, c].map(widened), false) }),
        (Fma, true) => rare!(|a: Bf16, b: Bf16, c: Bf16| -> Bf16 { fused([a, b, c].map(widened), true) }),
        (FmaMix, _) => rare!(|a: f32, b: f32, c: f32| -> Bf16 { fused([a, b, c], false) }),
        (Min, _) => rare!(|a: Bf16, b: Bf16| -> Bf16 { rounded(of_numbers(widened(a), widened(b), false)) }),
        (Max, _) => rare!(|a: Bf16, b: Bf16| -> Bf16 { rounded(of_numbers(widened(a), widened(b), true)) }),
        (Rcp, _) => rare!(|a: Bf16| -> Bf16 { rounded(f32_to_odd(1.0 / f64::from(widened(a)))) }),
        (Sqrt, _) => rare!(|a: Bf16| -> Bf16 { rounded(widened(a).sqrt()) }),
        (Rsq, _) => rare!(|a: Bf16| -> Bf16 { rounded(f32_to_odd(1.0 / f64::from(widened(a)).sqrt())) }),
        (Exp, _) => rare!(|a: Bf16| -> Bf16 { rounded(exp2_to_odd(widened(a))) }),
        (Log, _) => rare!(|a: Bf16| -> Bf16 { rounded(log2_to_odd(widened(a))) }),
        (Sin, _) => rare!(|a: Bf16| -> Bf16 { rounded(sin_turns(widened(a))) }),
        (Cos, _) => rare!(|a: Bf16| -> Bf16 { rounded(cos_turns(widened(a))) }),
        (Tanh, _) => rare!(|a: Bf16| -> Bf16 { rounded(f32_to_odd(libm::tanh(widened(a).into()))) }),
        _ => return None,
    })
}

/// The clamp to [0, 1], which makes a NaN zero.
pub(super) fn clamping() -> Recipe {
    rare!(|a: Bf16| -> Bf16 { rounded(if widened(a) > 0.0 { widened(a).min(1.0) } else { 0.0 }) })
}
