//! A multiply-add in integers, for the rounding modes and scalings that the host's own cannot give.

use crate::{Format, Overflow, Rounding};

/// `integer * 2^exponent`, with the integer's top bit at bit 124, which leaves room for a carry.
#[derive(Clone, Copy)]
struct Term {
    negative: bool,
    integer: u128,
    exponent: i32,
}

impl Term {
    fn product(a: f64, b: f64) -> Self {
        let (a_integer, a_exponent) = Format::F64.split(a.to_bits());
        let (b_integer, b_exponent) = Format::F64.split(b.to_bits());
        let integer = u128::from(a_integer) * u128::from(b_integer);
        let negative = a.is_sign_negative() != b.is_sign_negative();
        if integer == 0 {
            return Self { negative, integer, exponent: i32::MIN / 2 };
        }
        let shift = 124 - integer.ilog2();
        Self { negative, integer: integer << shift, exponent: a_exponent + b_exponent - shift as i32 }
    }
}

impl Format {
    /// `(a * b + c) * 2^scale`, rounded once. A NaN result is the first NaN operand, or else the negative default one.
    pub fn fused(self, [a, b, c]: [f64; 3], scale: i32, rounding: Rounding, overflow: Overflow) -> u64 {
        if !(a.is_finite() && b.is_finite() && c.is_finite()) {
            let result = if a.is_finite() && b.is_finite() { c } else { a * b + c };
            let nan = [a, b, c].into_iter().find(|operand| operand.is_nan()).unwrap_or(-f64::NAN.abs());
            return self.encode(if result.is_nan() { nan } else { result }, rounding, overflow);
        }
        let product = Term::product(a, b);
        let addend = Term::product(c, 1.0);
        let ordered = (product.exponent, product.integer) >= (addend.exponent, addend.integer);
        let (large, small) = if ordered { (product, addend) } else { (addend, product) };
        let distance = (large.exponent - small.exponent).min(127);
        let aligned = small.integer >> distance;
        let aligned = aligned | u128::from(aligned << distance != small.integer);
        let opposed = large.negative != small.negative;
        let sum = if opposed { large.integer - aligned } else { large.integer + aligned };
        let negative = if sum == 0 && opposed { rounding == Rounding::Down } else { large.negative };
        self.round(negative, sum, large.exponent + scale.clamp(-10_000, 10_000), rounding, overflow)
    }
}
