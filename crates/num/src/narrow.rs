//! Conversions between f32 and narrower formats that are only known at run time.
//!
//! All that depends on the format is worked out beforehand, as numbers. What is left has no branch, so a loop over lanes
//! vectorises. [`Format::decode`] and [`Format::encode`] are the definitions.

use crate::{Format, Overflow, format::Specials};

/// Decodes a format of at most 8 bits.
#[derive(Clone, Copy, Debug)]
pub struct Widening {
    /// Moves the sign to the top bit, and the bits above it out.
    sign_shift: u32,
    magnitude_mask: u32,
    fraction_shift: u32,
    /// Turns the format's exponent into f32's.
    rebias: u32,
    smallest_normal: i32,
    smallest_denormal: f32,
    largest: i32,
    /// Any greater magnitude is a NaN.
    last_number: i32,
    /// A NaN that is not known by its magnitude, at the top of a dword, or else a value that nothing has.
    lone_nan: u32,
}

impl Widening {
    /// The conversion from `format`.
    #[inline(always)]
    pub const fn from(format: Format) -> Self {
        let fraction_bits = format.fraction_bits();
        let largest = format.largest() as i32;
        Self {
            sign_shift: 32 - format.bits(),
            magnitude_mask: format.sign() as u32 - 1,
            fraction_shift: 23 - fraction_bits,
            rebias: ((127 - format.bias()) as u32) << 23,
            smallest_normal: 1 << fraction_bits,
            smallest_denormal: f32::from_bits((128 - format.bias() as u32 - fraction_bits) << 23),
            largest,
            last_number: largest + matches!(format.specials, Specials::Ieee) as i32,
            lone_nan: if matches!(format.specials, Specials::SignNan) { 1 << 31 } else { 1 },
        }
    }

    /// The bits of the f32 that equals the low bits of `bits`. A NaN comes out as the default one.
    #[inline(always)]
    pub fn apply(self, bits: u32) -> u32 {
        let at_top = bits.wrapping_shl(self.sign_shift);
        let magnitude = (bits & self.magnitude_mask) as i32;
        let normal = (magnitude as u32).wrapping_shl(self.fraction_shift).wrapping_add(self.rebias);
        let denormal = (magnitude as f32 * self.smallest_denormal).to_bits();
        let finite = if magnitude < self.smallest_normal { denormal } else { normal };
        let value = if magnitude > self.largest { f32::INFINITY.to_bits() } else { finite };
        let is_nan = (magnitude > self.last_number) | (at_top == self.lone_nan);
        if is_nan { f32::NAN.to_bits() } else { value | at_top & 1 << 31 }
    }
}

impl Format {
    /// [`Widening::apply`], where the format is a constant.
    #[inline(always)]
    pub fn widen_small(self, bits: u32) -> f32 {
        f32::from_bits(Widening::from(self).apply(bits))
    }
}

/// Rounds a finite f32 to a format of at most 16 bits.
#[derive(Clone, Copy, Debug)]
pub struct Narrowing {
    fraction_bits: u32,
    /// The exponent, as f32 stores it, of the format's smallest normal number.
    least_exponent: u32,
    largest: u32,
    /// What a value beyond the largest becomes, apart from its sign.
    beyond: u32,
    sign: u32,
    /// The sign bit that a zero can have.
    sign_of_zero: u32,
}

impl Narrowing {
    /// The conversion to `format`.
    pub fn to(format: Format, overflow: Overflow) -> Self {
        let sign = format.sign() as u32;
        Self {
            fraction_bits: format.fraction_bits(),
            least_exponent: (128 - format.bias()) as u32,
            largest: format.largest() as u32,
            beyond: if overflow == Overflow::Escape { format.escape(0) } else { format.largest() } as u32,
            sign,
            sign_of_zero: if format.specials == Specials::SignNan { 0 } else { sign },
        }
    }

    /// Rounds to nearest even, or with `random` as [`Rounding::Stochastic`](crate::Rounding::Stochastic) does.
    #[inline(always)]
    pub fn apply(self, bits: u32, random: Option<u32>) -> u32 {
        let stored = bits >> 23 & 0xff;
        let significand = bits & 0x7f_ffff | u32::from(stored != 0) << 23;
        let exponent = stored.max(1);
        let above_least = exponent.saturating_sub(self.least_exponent);
        let dropped = 23 - self.fraction_bits + self.least_exponent.saturating_sub(exponent);
        let kept = significand >> dropped.min(31);
        // What was dropped, in 2^-32ths of the last place.
        let rest = significand << 32u32.saturating_sub(dropped).min(31) >> dropped.saturating_sub(32).min(31);
        let nudge = random.unwrap_or(0x7fff_ffff + (kept & 1));
        let carry = u32::from(rest > !nudge);
        // The hidden bit, and a carry out of the fraction, each add one to the exponent.
        let magnitude = above_least.wrapping_shl(self.fraction_bits) + kept + carry;
        let sign = if magnitude == 0 { self.sign_of_zero } else { self.sign };
        let number = if magnitude > self.largest { self.beyond } else { magnitude };
        number | (bits as i32 >> 31) as u32 & sign
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rounding;

    const SMALL: [Format; 7] =
        [Format::E4M3, Format::E5M2, Format::E4M3_FNUZ, Format::E5M2_FNUZ, Format::E2M3, Format::E3M2, Format::E2M1];

    #[test]
    fn widening_is_decoding() {
        for format in SMALL {
            for bits in 0..1 << format.bits() {
                let value = format.decode(bits.into()) as f32;
                let expected = if value.is_nan() { f32::NAN } else { value };
                assert_eq!(Widening::from(format).apply(bits | 0xabcd << format.bits()), expected.to_bits());
            }
        }
    }

    #[test]
    fn narrowing_is_encoding() {
        let mut rng = fastrand::Rng::with_seed(1);
        for format in SMALL.into_iter().chain([Format::F16, Format::BF16]) {
            for _ in 0..100_000 {
                let exponent = if rng.bool() { rng.u32(..255) } else { rng.u32(90..146) };
                // Few bits make ties.
                let fraction = rng.u32(..1 << 23) & u32::MAX << rng.u32(..24);
                let bits = rng.u32(..2) << 31 | exponent << 23 | fraction;
                let random = rng.bool().then(|| rng.u32(..) | u32::MAX.unbounded_shl(rng.u32(..64)));
                let overflow = if rng.bool() { Overflow::Escape } else { Overflow::Saturate };
                let rounding = random.map_or(Rounding::NearestEven, Rounding::Stochastic);
                let expected = format.encode(f32::from_bits(bits).into(), rounding, overflow);
                let got = Narrowing::to(format, overflow).apply(bits, random);
                assert_eq!(u64::from(got), expected, "{bits:#x} to {format:?}, {rounding:?}, {overflow:?}");
            }
        }
    }
}
