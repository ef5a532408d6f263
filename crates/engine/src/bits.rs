//! Work on bits that several operations share.

use wavetank_num::Format;

/// A byte times this fills a dword.
pub(crate) const EACH_BYTE: u32 = 0x0101_0101;

/// The bits of an f32, or the zero of its sign if it is denormal.
#[inline(always)]
pub(crate) fn flushed_f32(bits: u32) -> u32 {
    if bits & 0x7f80_0000 == 0 { bits & 1 << 31 } else { bits }
}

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

/// One of a word's `bits`-wide integers, counted from the top.
#[inline(always)]
pub(crate) fn element(word: u32, bits: u32, index: u32, signed: bool) -> i64 {
    let top = word << (bits * index);
    if signed { i64::from(top as i32 >> (32 - bits)) } else { i64::from(top >> (32 - bits)) }
}

/// `value`, or the zero of its sign if it is denormal.
pub(crate) fn flushed(value: f32) -> f32 {
    f32::from_bits(Format::F32.flush(value.to_bits().into()) as u32)
}

/// `value`, made quiet if it is a NaN.
#[inline(always)]
pub(crate) fn quieted(value: f32) -> f32 {
    f32::from_bits(value.to_bits() | u32::from(value.is_nan()) << 22)
}
