//! Bit counting that the scalar and vector units share.

/// A count of bits, or all ones if it ran off the end of a value `width` bits wide.
#[inline(always)]
pub(crate) fn position_or_none(count: u32, width: u32) -> u32 {
    if count == width { u32::MAX } else { count }
}

/// How many of the top bits equal the sign bit, itself included.
#[inline(always)]
pub(crate) fn leading_sign_bits(value: i64, width: u32) -> u32 {
    position_or_none((value ^ value >> 63).leading_zeros() - (64 - width), width)
}

/// The next value of the generator behind `v_prng_b32` and stochastic rounding.
#[inline(always)]
pub(crate) fn next_random(state: u32) -> u32 {
    state << 1 ^ (197 * (state >> 31))
}
