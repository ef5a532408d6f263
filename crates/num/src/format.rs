//! Binary float formats of any width, and exact rounding into them.

use crate::power_of_two;

/// Which way an inexact value goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    /// To the nearest value; ties go to the even one.
    NearestEven,
    /// Toward positive infinity.
    Up,
    /// Toward negative infinity.
    Down,
    /// Toward zero.
    TowardZero,
    /// Add this many 2^-32ths of the last place to the magnitude, then truncate.
    Stochastic(u32),
}

/// What becomes of a value that is too large for a format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overflow {
    /// Infinity, or NaN in a format that has none. A format with neither always saturates.
    Escape,
    /// The largest finite value.
    Saturate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Specials {
    /// The top exponent holds the infinities and NaNs.
    Ieee,
    /// All ones is NaN.
    TopNan,
    /// What would be negative zero is NaN.
    SignNan,
    None,
}

/// A sign bit, an exponent and a fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    exponent_bits: u32,
    fraction_bits: u32,
    bias: i32,
    pub(crate) specials: Specials,
}

#[allow(missing_docs)]
impl Format {
    pub const F64: Self = Self::new(11, 52, Specials::Ieee);
    pub const F32: Self = Self::new(8, 23, Specials::Ieee);
    pub const F16: Self = Self::new(5, 10, Specials::Ieee);
    pub const BF16: Self = Self::new(8, 7, Specials::Ieee);
    pub const E4M3: Self = Self::new(4, 3, Specials::TopNan);
    pub const E5M2: Self = Self::new(5, 2, Specials::Ieee);
    /// A scale of CDNA5's. It is stored without the sign.
    pub const E5M3: Self = Self::new(5, 3, Specials::TopNan);
    pub const E4M3_FNUZ: Self = Self::new(4, 3, Specials::SignNan);
    pub const E5M2_FNUZ: Self = Self::new(5, 2, Specials::SignNan);
    pub const E2M3: Self = Self::new(2, 3, Specials::None);
    pub const E3M2: Self = Self::new(3, 2, Specials::None);
    pub const E2M1: Self = Self::new(2, 1, Specials::None);
}

impl Format {
    const fn new(exponent_bits: u32, fraction_bits: u32, specials: Specials) -> Self {
        let bias = (1 << (exponent_bits - 1)) - !matches!(specials, Specials::SignNan) as i32;
        Self { exponent_bits, fraction_bits, bias, specials }
    }

    /// The width of a value.
    #[inline]
    pub const fn bits(self) -> u32 {
        1 + self.exponent_bits + self.fraction_bits
    }

    /// The width of the stored fraction.
    #[inline]
    pub const fn fraction_bits(self) -> u32 {
        self.fraction_bits
    }

    /// The stored exponent of 1.0.
    #[inline]
    pub const fn bias(self) -> i32 {
        self.bias
    }

    /// The sign bit.
    #[inline]
    pub const fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    /// The exponent field, all ones: infinity, where the format has one.
    #[inline]
    pub const fn exponent_mask(self) -> u64 {
        self.sign() - (1 << self.fraction_bits)
    }

    /// The bit that makes a NaN quiet.
    #[inline]
    pub const fn quiet_bit(self) -> u64 {
        1 << (self.fraction_bits - 1)
    }

    /// The largest finite value.
    #[inline]
    pub const fn largest(self) -> u64 {
        match self.specials {
            Specials::Ieee => self.exponent_mask() - 1,
            Specials::TopNan => self.sign() - 2,
            Specials::SignNan | Specials::None => self.sign() - 1,
        }
    }

    /// Whether `bits` is a NaN.
    #[inline(always)]
    pub const fn is_nan(self, bits: u64) -> bool {
        let magnitude = bits & (self.sign() - 1);
        match self.specials {
            Specials::Ieee => magnitude > self.exponent_mask(),
            Specials::TopNan => magnitude > self.largest(),
            Specials::SignNan => magnitude == 0 && bits & self.sign() != 0,
            Specials::None => false,
        }
    }

    /// `bits`, with a denormal replaced by the zero of its sign.
    #[inline(always)]
    pub const fn flush(self, bits: u64) -> u64 {
        if bits & self.exponent_mask() == 0 { bits & self.sign() } else { bits }
    }

    /// The integer and the power of two whose product is the magnitude of a finite value.
    pub(crate) fn split(self, bits: u64) -> (u64, i32) {
        let stored = ((bits & self.exponent_mask()) >> self.fraction_bits) as i32;
        let fraction = bits & ((1 << self.fraction_bits) - 1);
        (fraction | u64::from(stored != 0) << self.fraction_bits, stored.max(1) - self.bias - self.fraction_bits as i32)
    }

    /// The exact value of the low [`bits`](Self::bits) of `bits`. A NaN comes out quiet, with its sign and payload.
    pub fn decode(self, bits: u64) -> f64 {
        let sign = u64::from(bits & self.sign() != 0) << 63;
        if self.is_nan(bits) {
            let payload = if self.specials == Specials::Ieee { bits << (64 - self.fraction_bits) >> 12 } else { 0 };
            return f64::from_bits(sign | Self::F64.exponent_mask() | Self::F64.quiet_bit() | payload);
        }
        if self == Self::F64 {
            return f64::from_bits(bits);
        }
        let (integer, exponent) = self.split(bits);
        let finite = bits & (self.sign() - 1) <= self.largest();
        let magnitude = if finite { integer as f64 * power_of_two(exponent) } else { f64::INFINITY };
        f64::from_bits(sign | magnitude.to_bits())
    }

    /// Rounds `value` once. A NaN stays one where the format allows; an IEEE format keeps a true infinity even when
    /// it saturates, unless it is 8 bits wide.
    pub fn encode(self, value: f64, rounding: Rounding, overflow: Overflow) -> u64 {
        let negative = value.is_sign_negative();
        let sign = if negative { self.sign() } else { 0 };
        if value.is_nan() {
            return match self.specials {
                Specials::Ieee => {
                    sign | self.exponent_mask() | self.quiet_bit() | value.to_bits() << 12 >> (64 - self.fraction_bits)
                }
                _ => self.escape(sign),
            };
        }
        if value.is_infinite() {
            let saturates = overflow == Overflow::Saturate && self.bits() <= 8;
            return if saturates { sign | self.largest() } else { self.escape(sign) };
        }
        let (integer, exponent) = Self::F64.split(value.to_bits());
        self.round(negative, integer.into(), exponent, rounding, overflow)
    }

    /// What stands for a value beyond the largest.
    pub(crate) const fn escape(self, sign: u64) -> u64 {
        match self.specials {
            Specials::Ieee | Specials::TopNan => sign | (self.largest() + 1),
            Specials::SignNan => self.sign(),
            Specials::None => sign | self.largest(),
        }
    }

    /// Rounds `integer * 2^exponent`, where `integer` is below 2^127.
    pub(crate) fn round(
        self,
        negative: bool,
        integer: u128,
        exponent: i32,
        rounding: Rounding,
        overflow: Overflow,
    ) -> u64 {
        let sign = if negative { self.sign() } else { 0 };
        let zero = if self.specials == Specials::SignNan { 0 } else { sign };
        if integer == 0 {
            return zero;
        }
        let stored = (exponent + integer.ilog2() as i32 + self.bias).max(1);
        let dropped = stored - self.bias - self.fraction_bits as i32 - exponent;
        // `rest` is what was dropped, as a binary fraction of the last place.
        let (kept, rest) = match dropped {
            ..=0 => (integer << -dropped, 0),
            1..128 => (integer >> dropped, integer << (128 - dropped)),
            _ => (0, integer.checked_shr(dropped as u32 - 128).unwrap_or(0) | 1),
        };
        let (increment, may_escape) = match rounding {
            Rounding::NearestEven => (rest > 1 << 127 || rest == 1 << 127 && kept & 1 == 1, true),
            Rounding::Up => (rest != 0 && !negative, !negative),
            Rounding::Down => (rest != 0 && negative, negative),
            Rounding::TowardZero => (false, false),
            Rounding::Stochastic(random) => (rest.overflowing_add(u128::from(random) << 96).1, true),
        };
        // The hidden bit, and a carry out of the fraction, each add one to the exponent.
        let magnitude = ((stored as u128 - 1) << self.fraction_bits) + kept + u128::from(increment);
        match magnitude {
            0 => zero,
            _ if magnitude <= self.largest().into() => sign | magnitude as u64,
            _ if may_escape && overflow == Overflow::Escape => self.escape(sign),
            _ => sign | self.largest(),
        }
    }
}
