//! The frequent conversions, free of branches.

/// Widens the low half of `bits`. A signalling NaN stays signalling.
#[inline(always)]
pub fn f16_to_f32(bits: u32) -> f32 {
    let magnitude = (bits & 0x7fff) << 13;
    let normal = magnitude + (112 << 23);
    // A denormal is read as if it had a hidden bit, which the subtraction takes off again.
    let denormal = (f32::from_bits(normal + (1 << 23)) - f32::from_bits(113 << 23)).to_bits();
    let finite = if magnitude < 1 << 23 { denormal } else { normal };
    let widened = if magnitude >= 31 << 23 { magnitude | 0x7f80_0000 } else { finite };
    f32::from_bits(widened | (bits & 0x8000) << 16)
}

/// Rounds to nearest even. A NaN keeps the top of its payload, so that this undoes [`f16_to_f32`].
#[inline(always)]
pub fn f16_from_f32(value: f32) -> u32 {
    let magnitude = value.to_bits() & 0x7fff_ffff;
    let normal = (magnitude.wrapping_sub(112 << 23).wrapping_add(0xfff + (magnitude >> 13 & 1)) >> 13).min(0x7c00);
    // The last place of 0.5 is the smallest f16, so the addition does the rounding.
    let denormal = (f32::from_bits(magnitude) + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let number = if magnitude < 113 << 23 { denormal } else { normal };
    let nan = 0x7c00 | (magnitude >> 13 & 0x3ff).max(1);
    (if magnitude > 0x7f80_0000 { nan } else { number }) | value.to_bits() >> 16 & 0x8000
}

/// Rounds to nearest even. A NaN comes out quiet.
#[inline(always)]
pub fn bf16_from_f32(value: f32) -> u32 {
    let bits = value.to_bits();
    if value.is_nan() { bits >> 16 | 0x40 } else { bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16 }
}

/// `a * b + c` rounded to odd, for operands whose product is exact. Rounding this to f16 equals rounding only once.
#[inline(always)]
pub fn fma_to_odd(a: f32, b: f32, c: f32) -> f32 {
    let product = a * b;
    let sum = product + c;
    let c_part = sum - product;
    let error = (product - (sum - c_part)) + (c - c_part);
    let truncated = sum.to_bits().wrapping_sub((sum.to_bits() ^ error.to_bits()) >> 31);
    if error.abs() > 0.0 { f32::from_bits(truncated | 1) } else { sum }
}

/// [`fma_to_odd`] for any operands.
///
/// What the rounded sum lacks is `a * b + (c - sum)`. The difference is found exactly, as two parts, and adding the
/// product to the larger part first leaves so few bits that the sign of the whole is right.
#[inline(always)]
pub fn wide_fma_to_odd(a: f32, b: f32, c: f32) -> f32 {
    let sum = a.mul_add(b, c);
    let difference = c - sum;
    let sum_part = c - difference;
    let rest = (c - (difference + sum_part)) + (sum_part - sum);
    // A product that leaves `c` as it is may be too small for f32. Only its sign matters.
    let is_absorbed = (difference == 0.0) & (a != 0.0) & (b != 0.0);
    let unit = f32::from_bits((a.to_bits() ^ b.to_bits()) & 1 << 31 | 1f32.to_bits());
    let error = if is_absorbed { unit } else { a.mul_add(b, difference) + rest };
    let truncated = sum.to_bits().wrapping_sub((sum.to_bits() ^ error.to_bits()) >> 31);
    if (error.abs() > 0.0) & (sum != 0.0) { f32::from_bits(truncated | 1) } else { sum }
}

/// Rounds to odd, within the normal range of f32. Rounding this to f16 equals rounding only once.
#[inline(always)]
pub fn f32_to_odd(value: f64) -> f32 {
    const DROPPED: u64 = (1 << 29) - 1;
    let bits = value.to_bits();
    f64::from_bits((bits | ((bits & DROPPED) + DROPPED)) & !DROPPED) as f32
}

/// The integer part of the magnitude, saturated. Rust's own cast does not vectorise.
#[inline(always)]
fn integer_part(value: f32) -> u32 {
    let exponent = value.to_bits() >> 23 & 0xff;
    let shifted = (value.to_bits() << 8 | 1 << 31).wrapping_shr(158u32.wrapping_sub(exponent));
    let large = if value.is_nan() { 0 } else { u32::MAX };
    let small = if exponent < 127 { 0 } else { shifted };
    if exponent > 158 { large } else { small }
}

/// Truncates and saturates; NaN gives zero.
#[inline(always)]
pub fn u32_from_f32(value: f32) -> u32 {
    if value.is_sign_negative() { 0 } else { integer_part(value) }
}

/// Truncates and saturates; NaN gives zero.
#[inline(always)]
pub fn i32_from_f32(value: f32) -> i32 {
    let magnitude = integer_part(value);
    (if value.is_sign_negative() { magnitude.min(1 << 31).wrapping_neg() } else { magnitude.min(u32::MAX >> 1) }) as i32
}
