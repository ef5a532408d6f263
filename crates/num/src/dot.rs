//! How RDNA sums the products of a dot instruction, and of one step of a matrix instruction.
//!
//! The rules are those that AMD's rocjitsu inferred from captures of gfx1100 and gfx1201. Neither GPU adds
//! floats. Each picks a *unit*, a power of two some way below the largest term, cuts every term to a whole number of
//! units, adds those exactly, and rounds once. They differ in how they cut. MODE's rounding and denormal fields play
//! no part, and a zero result is positive.
//!
//! Every value here is exact in f64, and nothing branches on data, so a loop over lanes vectorises.

use crate::{Format, Overflow, f16_from_f32, f16_to_f32, f32_to_odd, power_of_two};

/// The unit lies this many places below the product of the factors' leading places.
const PRODUCT_BITS: i32 = 24;
/// It lies at most this many below the addend's leading place.
const ADDEND_BITS: i32 = 26;
/// The unit of a product that is zero. It is below any other.
const NO_UNIT: f64 = power_of_two(-500);

/// The formats of a dot product.
#[derive(Clone, Copy, Debug)]
pub struct Dot {
    /// Those of the two factors.
    pub factors: [Format; 2],
    /// That of the addend and the result: f32, f16 or bf16.
    pub result: Format,
    /// What becomes of an f16 result that is too large.
    pub overflow: Overflow,
}

#[inline(always)]
fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// The value of the leading place, which for a denormal is that of the smallest normal number.
#[inline(always)]
fn leading_place(value: f64, format: Format) -> f64 {
    larger(f64::from_bits(value.to_bits() & Format::F64.exponent_mask()), smallest_normal(format))
}

#[inline(always)]
fn smallest_normal(format: Format) -> f64 {
    power_of_two(1 - format.bias())
}

/// `value / unit`, for a unit that is a power of two.
#[inline(always)]
fn in_units(value: f64, unit: f64) -> f64 {
    value * f64::from_bits((2046u64 << 52).wrapping_sub(unit.to_bits()))
}

#[inline(always)]
fn floored(value: f64, unit: f64) -> f64 {
    in_units(value, unit).floor() * unit
}

/// An f32 denormal, which is also what a bf16 denormal widens to, becomes the zero of its sign.
#[inline(always)]
fn flushed(value: f32) -> f32 {
    f32::from_bits(Format::F32.flush(value.to_bits().into()) as u32)
}

impl Dot {
    /// RDNA3: two products and the addend with bits `c`.
    ///
    /// Terms are cut toward zero. One whose sign differs from the addend's is then negated by ones' complement, which
    /// leaves it one unit too large, even if it is zero. That is why 1 + 1 - 2 is not 0. Denormals of f32 and bf16 are
    /// flushed.
    #[inline(always)]
    pub fn rdna3(self, factors: [[f32; 2]; 2], c: u32) -> u32 {
        let first = [flushed(factors[0][0]), flushed(factors[0][1])];
        let second = [flushed(factors[1][0]), flushed(factors[1][1])];
        let addend = f64::from(flushed(self.widened(c)));
        let addend_unit = if addend == 0.0 && self.result != Format::F16 { NO_UNIT } else { self.addend_unit(addend) };
        let unit = larger(larger(self.unit_of(first), self.unit_of(second)), addend_unit);
        let cut = |term: f64| {
            let is_opposed = term.is_sign_negative() != addend.is_sign_negative();
            let units = in_units(term.abs(), unit).floor() + if is_opposed { 1.0 } else { 0.0 };
            (units * unit).copysign(term)
        };
        let sum = cut(addend) + cut(product(first)) + cut(product(second));
        let has_no_term = (addend == 0.0) & (product(first) == 0.0) & (product(second) == 0.0);
        // Doubling keeps the full precision of a sum just below the normal range.
        let is_tiny = ((2.0 * sum) as f32).abs() < 2.0 * f32::MIN_POSITIVE;
        self.unless_special(&[first, second], c, self.rounded(if has_no_term | is_tiny { 0.0 } else { sum }))
    }

    /// RDNA4: `N` products and the addend with bits `c`.
    ///
    /// Terms are cut toward negative infinity, in two stages. The products of 32 bits of factors are summed in the
    /// unit of the largest of them, and those sums and the addend in the unit of the whole. An addend below one unit is
    /// dropped, unless the unit is as small as the addend's smallest normal number.
    #[inline(always)]
    pub fn rdna4<const N: usize>(self, factors: [[f32; 2]; N], c: u32) -> u32 {
        let addend = f64::from(self.widened(c));
        let mut unit = self.addend_unit(addend);
        for pair in factors {
            unit = larger(unit, self.unit_of(pair));
        }
        let is_dropped = (addend.abs() < unit) & (unit > smallest_normal(self.result));
        let mut sum = if is_dropped { 0.0 } else { floored(addend, unit) };
        let group_size = 32 / self.factors[0].bits() as usize;
        for group in 0..N / group_size {
            let members = &factors[group * group_size..][..group_size];
            let mut own_unit = NO_UNIT;
            for &pair in members {
                own_unit = larger(own_unit, self.unit_of(pair));
            }
            let mut own_sum = 0.0;
            for &pair in members {
                own_sum += floored(product(pair), own_unit);
            }
            sum += floored(own_sum, unit);
        }
        self.unless_special(&factors, c, self.rounded(sum))
    }

    #[inline(always)]
    fn widened(self, c: u32) -> f32 {
        if self.result == Format::F16 { f16_to_f32(c) } else { f32::from_bits(c << (32 - self.result.bits())) }
    }

    #[inline(always)]
    fn unit_of(self, pair: [f32; 2]) -> f64 {
        let place = leading_place(pair[0].into(), self.factors[0]) * leading_place(pair[1].into(), self.factors[1]);
        if product(pair) == 0.0 { NO_UNIT } else { place * power_of_two(-PRODUCT_BITS) }
    }

    #[inline(always)]
    fn addend_unit(self, addend: f64) -> f64 {
        leading_place(addend, self.result) * power_of_two(-ADDEND_BITS)
    }

    /// An f16 is rounded once. A bf16 is the top of the rounded f32.
    #[inline(always)]
    fn rounded(self, sum: f64) -> u32 {
        if self.result != Format::F16 {
            return (sum as f32 + 0.0).to_bits() >> (32 - self.result.bits());
        }
        let bits = f16_from_f32(f32_to_odd(sum));
        let limit = Format::F16.largest() as u32 + u32::from(self.overflow == Overflow::Escape);
        let magnitude = (bits & 0x7fff).min(limit);
        if magnitude == 0 { 0 } else { bits & 0x8000 | magnitude }
    }

    /// `finite`, unless a term is infinite or NaN. A NaN factor comes first, then an invalid product, then the addend.
    #[inline(always)]
    fn unless_special(self, factors: &[[f32; 2]], c: u32, finite: u32) -> u32 {
        let sign = self.result.sign() as u32;
        let infinity = self.result.exponent_mask() as u32;
        let quiet = self.result.quiet_bit() as u32;
        // The unit's own NaN has a fixed payload, of which a 16-bit result keeps the low bits.
        let marked_nan = sign | infinity | quiet | 0xa3d & (quiet - 1);
        let invalid = if self.factors[0].bits() == 8 { marked_nan } else { sign | infinity | quiet };

        let mut has_nan_factor = false;
        let mut products = 0.0;
        for &pair in factors {
            has_nan_factor |= pair[0].is_nan() | pair[1].is_nan();
            products += product(pair);
        }
        let addend = self.widened(c);
        let total = products + f64::from(addend);
        let mut result = if total == f64::INFINITY { infinity } else { finite };
        result = if total == f64::NEG_INFINITY { sign | infinity } else { result };
        result = if total.is_nan() { invalid } else { result };
        result = if addend.is_nan() & !products.is_nan() { c & (sign | (sign - 1)) | quiet } else { result };
        if has_nan_factor { marked_nan } else { result }
    }
}

#[inline(always)]
fn product([a, b]: [f32; 2]) -> f64 {
    f64::from(a) * f64::from(b)
}
