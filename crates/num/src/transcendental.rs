//! Transcendentals, as series in f64 that use no host library and vectorise.
//!
//! Hardware evaluates piecewise cubics from tables, which AMD's rocjitsu has fitted to captures of gfx1100 and gfx1201.
//! Those tables are not used here. These functions give the true value, changed only where the captures show a rule.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, TAU};

use crate::f32_to_odd;

/// Adding this rounds to an integer, which lands in the low bits of the sum.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// 2^`exponent`, for an exponent from -1022 to 1023.
#[inline(always)]
pub const fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits((exponent.wrapping_add(1023) as u64) << 52)
}

#[inline(always)]
fn polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    // The even and the odd terms are summed side by side, which halves the chain.
    let square = x * x;
    let mut sums = [0f64; 2];
    for index in (0..N).rev() {
        sums[index % 2] = sums[index % 2].mul_add(square, coefficients[index]);
    }
    sums[1].mul_add(x, sums[0])
}

/// 1/`first`!, and then the reciprocal of every `step`th factorial.
const fn inverse_factorials<const N: usize>(first: usize, step: usize) -> [f64; N] {
    let mut terms = [1.0; N];
    let mut factorial = 1.0;
    let mut n = 1;
    while n <= first + (N - 1) * step {
        factorial *= n as f64;
        if (n - first).is_multiple_of(step) {
            terms[(n - first) / step] = 1.0 / factorial;
        }
        n += 1;
    }
    terms
}

/// The series of 2^x.
const EXP2_TERMS: [f64; 10] = {
    let mut terms = [1.0; 10];
    let mut n = 1;
    while n < terms.len() {
        terms[n] = terms[n - 1] * LN_2 / n as f64;
        n += 1;
    }
    terms
};

/// 2^`x`. Hardware takes an `x` below 2^-24 for zero.
#[inline(always)]
pub fn exp2(x: f32) -> f32 {
    if x.abs() < power_of_two(-24) as f32 { 1.0 } else { wide_exp2(x) as f32 }
}

/// 2^`x`, to be rounded to f16.
#[inline(always)]
pub fn exp2_to_odd(x: f32) -> f32 {
    f32_to_odd(wide_exp2(x))
}

#[inline(always)]
fn wide_exp2(x: f32) -> f64 {
    let x = f64::from(x.clamp(-200.0, 200.0));
    let rounded = x + ROUNDER;
    let fraction = x - (rounded - ROUNDER);
    // Softmax spends much of its time here, so the terms are fused, and summed as a tree to shorten the chain.
    let pair = |index: usize| fraction.mul_add(EXP2_TERMS[index + 1], EXP2_TERMS[index]);
    let square = fraction * fraction;
    let fourth = square * square;
    let higher = fourth.mul_add(pair(8), square.mul_add(pair(6), pair(4)));
    let series = fourth.mul_add(higher, square.mul_add(pair(2), pair(0)));
    series * f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52)
}

/// The logarithm to base 2.
#[inline(always)]
pub fn log2(x: f32) -> f32 {
    logarithm(x, |wide| wide as f32)
}

/// The logarithm to base 2, to be rounded to f16.
#[inline(always)]
pub fn log2_to_odd(x: f32) -> f32 {
    logarithm(x, f32_to_odd)
}

#[inline(always)]
fn logarithm(x: f32, narrow: impl Fn(f64) -> f32) -> f32 {
    // Split so that the mantissa lies between 1/sqrt(2) and sqrt(2), where the series for atanh is short.
    let bits = f64::from(x).to_bits();
    let exponent = bits.wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i64 >> 52;
    let mantissa = f64::from_bits(bits.wrapping_sub((exponent << 52) as u64));
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let series = polynomial(ratio * ratio, [1.0, 1.0 / 3.0, 1.0 / 5.0, 1.0 / 7.0, 1.0 / 9.0, 1.0 / 11.0, 1.0 / 13.0]);
    let finite = narrow(f64::from(exponent as i32) + 2.0 * LOG2_E * ratio * series);
    let positive = if x == f32::INFINITY { x } else { finite };
    let other = if x == 0.0 { f32::NEG_INFINITY } else { f32::NAN };
    if x > 0.0 { positive } else { other }
}

/// Below this many turns, the hardware's sine is one multiplication, by a number six places short of 2 pi.
const SMALL_TURNS: f32 = 3.0 / 8192.0;
const SMALL_SLOPE: f32 = f32::from_bits(0x40c9_0fd5);
/// Within 1/128 of a turn from a zero, the captures are too steep by about this factor.
const EXCESS_SLOPE: f64 = 1.0 + 4.0e-7;
/// Within this many turns of a peak, the result is 1.
const FLAT_TOP: f64 = 46592.0 * power_of_two(-31);

/// The distance from the nearest whole turn, with its sign. Hardware keeps 31 bits after the point.
#[inline(always)]
fn phase(turns: f32) -> f64 {
    let kept = (f64::from(turns) * power_of_two(31)).trunc() * power_of_two(-31);
    kept - kept.round_ties_even()
}

/// The sine of at most a quarter turn. Hardware truncates it.
#[inline(always)]
fn quarter_sine(turns: f64) -> f32 {
    let angle = turns * if turns.abs() < 1.0 / 128.0 { TAU * EXCESS_SLOPE } else { TAU };
    let sine = angle * polynomial(-angle * angle, const { inverse_factorials::<9>(1, 2) });
    let truncated = f64::from_bits(sine.to_bits() >> 29 << 29);
    (if turns.abs() > 0.25 - FLAT_TOP { 1f64.copysign(turns) } else { truncated }) as f32
}

/// The sine of `turns` times 2 pi.
#[inline(always)]
pub fn sin_turns(turns: f32) -> f32 {
    let part = phase(turns);
    let folded = if part.abs() > 0.25 { 0.5f64.copysign(part) - part } else { part };
    if turns.abs() < SMALL_TURNS { turns * SMALL_SLOPE } else { quarter_sine(folded) }
}

/// The cosine of `turns` times 2 pi.
#[inline(always)]
pub fn cos_turns(turns: f32) -> f32 {
    quarter_sine(0.25 - phase(turns).abs())
}

/// The 53 bits of 2/pi that follow the first `skipped` after the point. Like hardware, this knows 1,201 of them.
pub fn two_over_pi_bits(skipped: u32) -> u64 {
    const WORDS: [u64; 19] = [
        0xa2f9_836e_4e44_1529,
        0xfc27_57d1_f534_ddc0,
        0xdb62_9599_3c43_9041,
        0xfe51_63ab_debb_c561,
        0xb724_6e3a_424d_d2e0,
        0x0649_2eea_09d1_921c,
        0xfe1d_eb1c_b129_a73e,
        0xe882_35f5_2ebb_4484,
        0xe99c_7026_b45f_7e41,
        0x3991_d639_8353_39f4,
        0x9c84_5f8b_bdf9_283b,
        0x1ff8_97ff_de05_980f,
        0xef2f_118b_5a0a_6d1f,
        0x6d36_7ecf_27cb_09b7,
        0x4f46_3f66_9e5f_ea2d,
        0x7527_bac7_ebe5_f17b,
        0x3d07_39f7_8a52_92ea,
        0x6bfb_5fb1_1f8d_5d08,
        0x5603_3046_fc7b_0000,
    ];
    let word = |index: u32| u128::from(WORDS.get(index as usize).copied().unwrap_or(0));
    ((word(skipped / 64) << 64 | word(skipped / 64 + 1)) << (skipped % 64) >> 75) as u64
}
