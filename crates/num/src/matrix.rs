//! How the matrix units of CDNA2 and CDNA3 sum a row's products, after the models of MMA-Sim (Xie et al., 2026).
//!
//! Every value here is a multiple of a power of two with few enough bits that f64 holds it exactly.

use crate::{Format, power_of_two};

/// The bits kept below the leading place of the largest term, and of the sum.
const TERM_BITS: i32 = 24;
const SUM_BITS: i32 = 31;
const DEFAULT_NAN: u32 = 0xffc0_0000;

/// CDNA2: f32 sums of `group` products in a tree, each added to `c` in turn, with every denormal flushed.
pub fn pairwise_sum(c: f32, factors: &[[f64; 2]], group: usize) -> f32 {
    let flushed = |value: f32| if value.abs() < f32::MIN_POSITIVE { 0f32.copysign(value) } else { value };
    // An input that is flushed loses its sign too.
    let input = |value: f32| if flushed(value) == 0.0 { 0.0 } else { value };
    let pair = |factors: &[[f64; 2]]| {
        let [first, second] = [factors[0], factors[1]].map(|[a, b]| flushed(input(a as f32) * input(b as f32)));
        flushed(first + second)
    };
    factors.chunks(group).fold(input(c), |sum, group| {
        flushed(sum + group.chunks(2).map(pair).reduce(|first, second| flushed(first + second)).unwrap_or(0.0))
    })
}

/// The place of a value's leading bit, which for a denormal is that of the smallest normal number.
fn exponent(value: f64, format: Format) -> i32 {
    ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023).max(1 - format.bias())
}

/// `value` as a whole number of units of `2^place`.
fn on_grid(value: f64, place: i32, round: fn(f64) -> f64) -> f64 {
    round(value * power_of_two(-place)) * power_of_two(place)
}

/// The sum of products, each cut to the grid of the largest, and that one's exponent.
fn cut_sum<'a>(factors: impl Iterator<Item = &'a [f64; 2]> + Clone, formats: [Format; 2]) -> (f64, i32) {
    let nonzero = factors.filter(|[a, b]| a * b != 0.0);
    let top = nonzero.clone().map(|&[a, b]| exponent(a, formats[0]) + exponent(b, formats[1])).max().unwrap_or(-500);
    (nonzero.map(|[a, b]| on_grid(a * b, top - TERM_BITS, f64::trunc)).fold(0.0, |sum, term| sum + term), top)
}

/// CDNA3: `group` products at a time are aligned and summed, and then added to `c` with one rounding.
pub fn aligned_sum(c: f32, factors: &[[f64; 2]], formats: [Format; 2], group: usize) -> f32 {
    let is_narrow = formats[0].bits() == 8;
    factors.chunks(group).fold(c, |c, group| {
        let overflowed =
            |[a, b]: &[f64; 2]| if (a * b).abs() >= power_of_two(128) { a * b * f64::INFINITY } else { a * b };
        let plain = group.iter().map(overflowed).sum::<f64>() + f64::from(c);
        if !plain.is_finite() {
            return if plain.is_nan() { f32::from_bits(DEFAULT_NAN) } else { plain as f32 };
        }
        let (dot, top) = if is_narrow {
            // The even and the odd products go through adders of their own.
            let halves = [0, 1].map(|first| cut_sum(group.iter().skip(first).step_by(2), formats));
            let top = halves[0].1.max(halves[1].1);
            (halves.map(|half| on_grid(half.0, top - TERM_BITS, f64::floor)).iter().sum(), top)
        } else {
            cut_sum(group.iter(), formats)
        };
        let own = exponent(c.into(), Format::F32);
        let top = top.max(own);
        let is_dropped = is_narrow && own < top - TERM_BITS - 1;
        let addend = if is_dropped { 0.0 } else { on_grid(c.into(), top - TERM_BITS, f64::floor) };
        let sum = on_grid(dot, top - SUM_BITS - 1, f64::floor) + addend;
        on_grid(sum, exponent(sum, Format::F32) - SUM_BITS, f64::floor) as f32
    })
}
