//! Integer and bitwise vector operations.

use super::{
    bits::{element, leading_sign_bits, next_random, position_or_none},
    recipe::{A, B, C, Recipe, rare, rows},
};
use crate::{
    code::{Wide, operation},
    simd::Level,
};

operation!(Move = |a: u32| -> u32 { a });
operation!(MoveWide = |a: Wide| -> Wide { a });

#[inline(always)]
fn u24(value: u32) -> u32 {
    value & 0xff_ffff
}

#[inline(always)]
fn i24(value: i32) -> i32 {
    value << 8 >> 8
}

#[inline(always)]
fn low_bits(count: u32) -> u32 {
    !u32::MAX.wrapping_shl(count)
}

/// The bits that a left shift by `count`, below 32, moves out of `value`.
#[inline(always)]
fn spill(value: u32, count: u32) -> u32 {
    (value >> 1).wrapping_shr(!count)
}

#[inline(always)]
fn funnel(high: u32, low: u32, count: u32) -> u32 {
    low.wrapping_shr(count) | (high << 1).wrapping_shl(!count)
}

#[inline(always)]
fn add_with_carry(a: u32, b: u32, carry: bool) -> (u32, bool) {
    let partial = a.wrapping_add(b);
    let sum = partial.wrapping_add(carry.into());
    (sum, (partial < a) | (sum < partial))
}

#[inline(always)]
fn subtract_with_borrow(a: u32, b: u32, borrow: bool) -> (u32, bool) {
    (a.wrapping_sub(b).wrapping_sub(borrow.into()), (a < b) | (a == b) & borrow)
}

/// The byte of the result that starts at bit `at`.
#[inline(always)]
fn permuted_byte(high: u32, low: u32, selectors: u32, at: u32) -> u32 {
    let selector = selectors >> at & 0xff;
    let byte = (if selector & 4 == 0 { low } else { high }).wrapping_shr(selector << 3) & 0xff;
    let sign = (if selector & 2 == 0 { low } else { high }).wrapping_shr(selector << 4 | 15) & 1;
    let filled = if selector < 12 { sign != 0 } else { selector > 12 };
    let fill = if filled { 0xff } else { 0 };
    (if selector < 8 { byte } else { fill }) << at
}

/// The sum of the products of `BITS`-wide elements.
#[inline(always)]
fn dot<const BITS: u32, const SIGNED: bool>(a: u32, b: u32) -> i64 {
    (0..32 / BITS).map(|index| element(a, BITS, index, SIGNED) * element(b, BITS, index, SIGNED)).sum()
}

/// The sum of the bytes' differences. `masked` leaves out those where `b`'s is zero.
fn byte_differences(a: u32, b: u32, masked: bool) -> u32 {
    let pairs = a.to_le_bytes().into_iter().zip(b.to_le_bytes());
    pairs.filter(|&(_, b)| !masked || b != 0).map(|(a, b)| u32::from(a.abs_diff(b))).sum()
}

fn word_differences(a: u32, b: u32) -> u32 {
    (a & 0xffff).abs_diff(b & 0xffff) + (a >> 16).abs_diff(b >> 16)
}

fn sliding_differences(a: u64, b: u32, sums: u64, masked: bool) -> u64 {
    let sum =
        |at: u32| ((sums >> (16 * at)) as u16).wrapping_add(byte_differences((a >> (8 * at)) as u32, b, masked) as u16);
    (0..4).map(|at| u64::from(sum(at)) << (16 * at)).sum()
}

fn pack_bytes(low: i32, high: i32, least: i32) -> u16 {
    u16::from_le_bytes([low.clamp(least, least + 255) as u8, high.clamp(least, least + 255) as u8])
}

/// Minima, maxima and medians, given the name without its type.
macro_rules! ordered {
    ($level:expr, $stem:expr, $T:ty) => {
        match $stem {
            "v_min" => rows!($level, |a: $T, b: $T| -> $T { a.min(b) }),
            "v_max" => rows!($level, |a: $T, b: $T| -> $T { a.max(b) }),
            "v_min3" => rows!($level, |a: $T, b: $T, c: $T| -> $T { a.min(b).min(c) }).keeping_other_half(),
            "v_max3" => rows!($level, |a: $T, b: $T, c: $T| -> $T { a.max(b).max(c) }).keeping_other_half(),
            "v_minmax" => rows!($level, |a: $T, b: $T, c: $T| -> $T { a.min(b).max(c) }),
            "v_maxmin" => rows!($level, |a: $T, b: $T, c: $T| -> $T { a.max(b).min(c) }),
            "v_med3" => {
                rows!($level, |a: $T, b: $T, c: $T| -> $T { a.min(b).max(a.max(b).min(c)) }).keeping_other_half()
            }
            _ => return None,
        }
    };
}

pub(super) fn recipe(name: &str, level: Level) -> Option<Recipe> {
    bitwise(name, level).or_else(|| arithmetic(name, level)).or_else(|| narrow(name, level)).or_else(|| {
        let (stem, type_name) = name.rsplit_once('_')?;
        Some(match type_name {
            "u32" => ordered!(level, stem, u32),
            "i32" => ordered!(level, stem, i32),
            "u16" => ordered!(level, stem, u16),
            "i16" => ordered!(level, stem, i16),
            _ => return None,
        })
    })
}

#[rustfmt::skip]
fn bitwise(name: &str, level: Level) -> Option<Recipe> {
    Some(match name {
        "v_mov_b32" | "v_accvgpr_read_b32" | "v_accvgpr_write_b32" | "v_accvgpr_mov_b32" => Recipe::spreading::<Move>(level),
        "v_mov_b64" => Recipe::spreading::<MoveWide>(level),
        "v_cndmask_b32" => rows!(level, [A, A | B] |a: u32, b: u32, c: bool| -> u32 { if c { b } else { a } }),
        "v_not_b32" => rows!(level, |a: u32| -> u32 { !a }),
        "v_and_b32" => rows!(level, [A] |a: u32, b: u32| -> u32 { a & b }),
        "v_or_b32" => rows!(level, [A] |a: u32, b: u32| -> u32 { a | b }),
        "v_xor_b32" => rows!(level, [A] |a: u32, b: u32| -> u32 { a ^ b }),
        "v_xnor_b32" => rows!(level, |a: u32, b: u32| -> u32 { !(a ^ b) }),
        "v_or3_b32" => rows!(level, |a: u32, b: u32, c: u32| -> u32 { a | b | c }),
        "v_xor3_b32" => rows!(level, |a: u32, b: u32, c: u32| -> u32 { a ^ b ^ c }),
        "v_and_or_b32" => rows!(level, [B] |a: u32, b: u32, c: u32| -> u32 { a & b | c }),
        "v_lshl_or_b32" => rows!(level, [B, A | B] |a: u32, b: u32, c: u32| -> u32 { a.wrapping_shl(b) | c }),
        "v_bfi_b32" => rows!(level, [A] |a: u32, b: u32, c: u32| -> u32 { a & b | !a & c }),
        "v_bfm_b32" => rows!(level, |a: u32, b: u32| -> u32 { low_bits(a).wrapping_shl(b) }),
        "v_bfe_u32" => rows!(level, [B | C] |a: u32, b: u32, c: u32| -> u32 { a.wrapping_shr(b) & low_bits(c) }),
        "v_bfe_i32" => rows!(level, [B | C] |a: i32, b: u32, c: u32| -> u32 {
            let (field, sign) = (a.wrapping_shr(b) as u32 & low_bits(c), 1u32.wrapping_shl(c) >> 1);
            (field ^ sign).wrapping_sub(sign)
        }),
        "v_bfrev_b32" => rows!(level, [A] |a: u32| -> u32 { a.reverse_bits() }),
        "v_lshlrev_b32" => rows!(level, [A] |count: u32, b: u32| -> u32 { b.wrapping_shl(count) }),
        "v_lshrrev_b32" => rows!(level, [A] |count: u32, b: u32| -> u32 { b.wrapping_shr(count) }),
        "v_ashrrev_i32" => rows!(level, [A] |count: u32, b: i32| -> i32 { b.wrapping_shr(count) }),
        "v_lshlrev_b64" => rows!(level, [A] |count: u32, b: Wide| -> Wide {
            let (low, high) = (b.low.wrapping_shl(count), b.high.wrapping_shl(count) | spill(b.low, count));
            Wide { low: if count & 32 == 0 { low } else { 0 }, high: if count & 32 == 0 { high } else { low } }
        }),
        "v_lshrrev_b64" => rows!(level, [A] |count: u32, b: u64| -> u64 { b.wrapping_shr(count) }),
        "v_ashrrev_i64" => rows!(level, [A] |count: u32, b: i64| -> i64 { b.wrapping_shr(count) }),
        "v_alignbit_b32" => rows!(level, [C] |a: u32, b: u32, c: u32| -> u32 { funnel(a, b, c) }),
        "v_alignbyte_b32" => rows!(level, |a: u32, b: u32, c: u32| -> u32 { funnel(a, b, c << 3) }),
        "v_perm_b32" => rows!(level, [C] |a: u32, b: u32, c: u32| -> u32 {
            permuted_byte(a, b, c, 0) | permuted_byte(a, b, c, 8) | permuted_byte(a, b, c, 16) | permuted_byte(a, b, c, 24)
        }),
        "v_bcnt_u32_b32" => rows!(level, |a: u32, b: u32| -> u32 { a.count_ones().wrapping_add(b) }),
        "v_ffbh_u32" => rows!(level, |a: u32| -> u32 { position_or_none(a.leading_zeros(), 32) }),
        "v_ffbl_b32" => rows!(level, |a: u32| -> u32 { position_or_none(a.trailing_zeros(), 32) }),
        "v_ffbh_i32" => rows!(level, |a: i32| -> u32 { leading_sign_bits(a.into(), 32) }),
        "v_prng_b32" => rows!(level, |a: u32| -> u32 { next_random(a) }),
        _ => return None,
    })
}

#[rustfmt::skip]
fn arithmetic(name: &str, level: Level) -> Option<Recipe> {
    Some(match name {
        "v_add_u32" | "v_add_i32" => rows!(level, [A] |a: u32, b: u32| -> u32 { a.wrapping_add(b) }),
        "v_sub_u32" | "v_sub_i32" => rows!(level, [A, B] |a: u32, b: u32| -> u32 { a.wrapping_sub(b) }),
        "v_add_co_u32" => rows!(level, [A] |a: u32, b: u32| -> (u32, bool) { add_with_carry(a, b, false) }),
        "v_sub_co_u32" => rows!(level, |a: u32, b: u32| -> (u32, bool) { subtract_with_borrow(a, b, false) }),
        "v_addc_co_u32" => rows!(level, [A] |a: u32, b: u32, c: bool| -> (u32, bool) { add_with_carry(a, b, c) }),
        "v_subb_co_u32" => rows!(level, |a: u32, b: u32, c: bool| -> (u32, bool) { subtract_with_borrow(a, b, c) }),
        "v_add3_u32" => rows!(level, [A, B, C] |a: u32, b: u32, c: u32| -> u32 { a.wrapping_add(b).wrapping_add(c) }),
        "v_xad_u32" => rows!(level, |a: u32, b: u32, c: u32| -> u32 { (a ^ b).wrapping_add(c) }),
        "v_lshl_add_u32" => rows!(level, [B, B | C] |a: u32, b: u32, c: u32| -> u32 { a.wrapping_shl(b).wrapping_add(c) }),
        "v_add_lshl_u32" => rows!(level, [C, A | C, B | C] |a: u32, b: u32, c: u32| -> u32 { a.wrapping_add(b).wrapping_shl(c) }),
        "v_lshl_add_u64" => rows!(level, [B, A | B, B | C] |a: Wide, b: u32, c: Wide| -> Wide {
            // Only counts up to 4 exist; the others act as zero.
            let count = if b & 7 > 4 { 0 } else { b & 7 };
            let (low, carry) = add_with_carry(a.low << count, c.low, false);
            Wide { low, high: (a.high << count | spill(a.low, count)).wrapping_add(c.high).wrapping_add(carry.into()) }
        }),
        "v_mul_lo_u32" => rows!(level, [A, B] |a: u32, b: u32| -> u32 { a.wrapping_mul(b) }),
        "v_mul_hi_u32" => rows!(level, [B] |a: u32, b: u32| -> u32 { ((u64::from(a) * u64::from(b)) >> 32) as u32 }),
        "v_mul_hi_i32" => rows!(level, |a: i32, b: i32| -> i32 { ((i64::from(a) * i64::from(b)) >> 32) as i32 }),
        "v_mul_u32_u24" => rows!(level, [A] |a: u32, b: u32| -> u32 { u24(a).wrapping_mul(u24(b)) }),
        "v_mul_i32_i24" => rows!(level, |a: i32, b: i32| -> i32 { i24(a).wrapping_mul(i24(b)) }),
        "v_mul_hi_u32_u24" => rows!(level, |a: u32, b: u32| -> u32 { ((u64::from(u24(a)) * u64::from(u24(b))) >> 32) as u32 }),
        "v_mul_hi_i32_i24" => rows!(level, |a: i32, b: i32| -> i32 { ((i64::from(i24(a)) * i64::from(i24(b))) >> 32) as i32 }),
        "v_mad_u32_u24" => rows!(level, [B] |a: u32, b: u32, c: u32| -> u32 { u24(a).wrapping_mul(u24(b)).wrapping_add(c) }),
        "v_mad_i32_i24" => rows!(level, |a: i32, b: i32, c: i32| -> i32 { i24(a).wrapping_mul(i24(b)).wrapping_add(c) }),
        "v_mad_u32_u16" => rows!(level, |a: u16, b: u16, c: u32| -> u32 { (u32::from(a) * u32::from(b)).wrapping_add(c) }),
        "v_mad_i32_i16" => rows!(level, |a: i16, b: i16, c: i32| -> i32 { (i32::from(a) * i32::from(b)).wrapping_add(c) }),
        "v_mad_u64_u32" => rows!(level, [B, B | C] |a: u32, b: u32, c: u64| -> (u64, bool) {
            let sum = (u64::from(a) * u64::from(b)).wrapping_add(c);
            (sum, sum < c)
        }),
        // The flag is the sign of the 65-bit sum.
        "v_mad_i64_i32" => rows!(level, [B] |a: i32, b: i32, c: i64| -> (i64, bool) {
            let product = i64::from(a) * i64::from(b);
            (product.wrapping_add(c), c < -product)
        }),
        "v_dot2_i32_i16" | "v_dot2c_i32_i16" => rows!(level, |a: u32, b: u32, c: u32| -> u32 { c.wrapping_add(dot::<16, true>(a, b) as u32) }),
        "v_dot2_u32_u16" => rows!(level, |a: u32, b: u32, c: u32| -> u32 { c.wrapping_add(dot::<16, false>(a, b) as u32) }),
        "v_dot4_i32_i8" | "v_dot4c_i32_i8" => rows!(level, |a: u32, b: u32, c: u32| -> u32 { c.wrapping_add(dot::<8, true>(a, b) as u32) }),
        "v_dot4_u32_u8" => rows!(level, |a: u32, b: u32, c: u32| -> u32 { c.wrapping_add(dot::<8, false>(a, b) as u32) }),
        "v_dot8_i32_i4" | "v_dot8c_i32_i4" => rare!(|a: u32, b: u32, c: u32| -> u32 { c.wrapping_add(dot::<4, true>(a, b) as u32) }),
        "v_dot8_u32_u4" => rare!(|a: u32, b: u32, c: u32| -> u32 { c.wrapping_add(dot::<4, false>(a, b) as u32) }),
        "v_sad_u8" => rare!(|a: u32, b: u32, c: u32| -> u32 { c.wrapping_add(byte_differences(a, b, false)) }),
        "v_sad_hi_u8" => rare!(|a: u32, b: u32, c: u32| -> u32 { c.wrapping_add(byte_differences(a, b, false) << 16) }),
        "v_msad_u8" => rare!(|a: u32, b: u32, c: u32| -> u32 { c.wrapping_add(byte_differences(a, b, true)) }),
        "v_sad_u16" => rare!(|a: u32, b: u32, c: u32| -> u32 { c.wrapping_add(word_differences(a, b)) }),
        "v_sad_u32" => rare!(|a: u32, b: u32, c: u32| -> u32 { c.wrapping_add(a.abs_diff(b)) }),
        "v_qsad_pk_u16_u8" => rare!(|a: u64, b: u32, c: u64| -> u64 { sliding_differences(a, b, c, false) }),
        "v_mqsad_pk_u16_u8" => rare!(|a: u64, b: u32, c: u64| -> u64 { sliding_differences(a, b, c, true) }),
        "v_lerp_u8" => rare!(|a: u32, b: u32, c: u32| -> u32 {
            [0, 8, 16, 24].map(|at| ((a >> at & 0xff) + (b >> at & 0xff) + (c >> at & 1)) >> 1 << at).iter().sum()
        }),
        _ => return None,
    })
}

/// Operations on or into 16 bits.
#[rustfmt::skip]
fn narrow(name: &str, level: Level) -> Option<Recipe> {
    Some(match name {
        "v_add_i16" => narrow("v_add_u16", level)?.keeping_other_half(),
        "v_sub_i16" => narrow("v_sub_u16", level)?.keeping_other_half(),
        "v_mad_u16" | "v_mad_i16" => narrow("v_mad_legacy_u16", level)?.keeping_other_half(),
        "v_mov_b16" => rows!(level, |a: u16| -> u16 { a }),
        "v_not_b16" => rows!(level, |a: u16| -> u16 { !a }),
        "v_and_b16" => rows!(level, |a: u16, b: u16| -> u16 { a & b }),
        "v_or_b16" => rows!(level, |a: u16, b: u16| -> u16 { a | b }),
        "v_xor_b16" => rows!(level, |a: u16, b: u16| -> u16 { a ^ b }),
        "v_cndmask_b16" => rows!(level, |a: u16, b: u16, c: bool| -> u16 { if c { b } else { a } }),
        "v_cvt_u32_u16" => rows!(level, |a: u16| -> u32 { a.into() }),
        "v_cvt_i32_i16" => rows!(level, |a: i16| -> i32 { a.into() }),
        "v_add_u16" => rows!(level, |a: u16, b: u16| -> u16 { a.wrapping_add(b) }),
        "v_sub_u16" => rows!(level, |a: u16, b: u16| -> u16 { a.wrapping_sub(b) }),
        "v_mul_lo_u16" => rows!(level, |a: u16, b: u16| -> u16 { a.wrapping_mul(b) }),
        "v_mad_legacy_u16" | "v_mad_legacy_i16" => rows!(level, |a: u16, b: u16, c: u16| -> u16 { a.wrapping_mul(b).wrapping_add(c) }),
        "v_lshlrev_b16" => rows!(level, [A] |count: u16, b: u16| -> u16 { b.wrapping_shl(count.into()) }),
        "v_lshrrev_b16" => rows!(level, [A] |count: u16, b: u16| -> u16 { b.wrapping_shr(count.into()) }),
        "v_ashrrev_i16" => rows!(level, [A] |count: u16, b: i16| -> i16 { b.wrapping_shr(count.into()) }),
        "v_sat_pk_u8_i16" => rare!(|a: i32| -> u16 { pack_bytes(a << 16 >> 16, a >> 16, 0) }),
        "v_ashr_pk_i8_i32" => rare!(|a: i32, b: i32, c: u32| -> u16 { pack_bytes(a.wrapping_shr(c), b.wrapping_shr(c), -128) }).keeping_other_half(),
        "v_ashr_pk_u8_i32" => rare!(|a: i32, b: i32, c: u32| -> u16 { pack_bytes(a.wrapping_shr(c), b.wrapping_shr(c), 0) }).keeping_other_half(),
        "v_cvt_pk_u16_u32" => rows!(level, |a: u32, b: u32| -> u32 { a.min(0xffff) | b.min(0xffff) << 16 }),
        "v_cvt_pk_i16_i32" => rows!(level, |a: i32, b: i32| -> i32 { a.clamp(-0x8000, 0x7fff) & 0xffff | b.clamp(-0x8000, 0x7fff) << 16 }),
        _ => return None,
    })
}

/// The operation under the clamp modifier, which saturates the exact result.
#[rustfmt::skip]
pub(super) fn saturating(name: &str, level: Level) -> Option<Recipe> {
    fn unsigned(exact: i64) -> u32 {
        exact.clamp(0, u32::MAX.into()) as u32
    }
    fn signed(exact: i64) -> i32 {
        exact.clamp(i32::MIN.into(), i32::MAX.into()) as i32
    }
    fn exact(a: impl Into<i64>, b: impl Into<i64>, c: impl Into<i64>) -> i64 {
        a.into() * b.into() + c.into()
    }
    Some(match name {
        "v_add_u32" => rows!(level, |a: u32, b: u32| -> u32 { a.saturating_add(b) }),
        "v_sub_u32" => rows!(level, |a: u32, b: u32| -> u32 { a.saturating_sub(b) }),
        "v_add_i32" => rows!(level, |a: i32, b: i32| -> i32 { a.saturating_add(b) }),
        "v_sub_i32" => rows!(level, |a: i32, b: i32| -> i32 { a.saturating_sub(b) }),
        "v_add_u16" => rare!(|a: u16, b: u16| -> u16 { a.saturating_add(b) }),
        "v_sub_u16" => rare!(|a: u16, b: u16| -> u16 { a.saturating_sub(b) }),
        "v_add_i16" => rare!(|a: i16, b: i16| -> i16 { a.saturating_add(b) }),
        "v_sub_i16" => rare!(|a: i16, b: i16| -> i16 { a.saturating_sub(b) }),
        "v_add_co_u32" | "v_addc_co_u32" => rare!(|a: u32, b: u32, c: bool| -> (u32, bool) {
            (unsigned(exact(a, 1, b) + i64::from(c)), add_with_carry(a, b, c).1)
        }),
        "v_sub_co_u32" | "v_subb_co_u32" => rare!(|a: u32, b: u32, c: bool| -> (u32, bool) {
            (unsigned(exact(b, -1, a) - i64::from(c)), subtract_with_borrow(a, b, c).1)
        }),
        "v_mad_u16" | "v_mad_legacy_u16" => rare!(|a: u16, b: u16, c: u16| -> u16 { exact(a, b, c).min(0xffff) as u16 }),
        "v_mad_i16" | "v_mad_legacy_i16" => rare!(|a: i16, b: i16, c: i16| -> i16 { exact(a, b, c).clamp(-0x8000, 0x7fff) as i16 }),
        "v_mul_u32_u24" => rare!(|a: u32, b: u32| -> u32 { unsigned(exact(u24(a), u24(b), 0)) }),
        "v_mul_i32_i24" => rare!(|a: i32, b: i32| -> i32 { signed(exact(i24(a), i24(b), 0)) }),
        "v_mad_u32_u24" => rare!(|a: u32, b: u32, c: u32| -> u32 { unsigned(exact(u24(a), u24(b), c)) }),
        "v_mad_i32_i24" => rare!(|a: i32, b: i32, c: i32| -> i32 { signed(exact(i24(a), i24(b), c)) }),
        "v_mad_u32_u16" => rare!(|a: u16, b: u16, c: u32| -> u32 { unsigned(exact(a, b, c)) }),
        "v_mad_i32_i16" => rare!(|a: i16, b: i16, c: i32| -> i32 { signed(exact(a, b, c)) }),
        "v_dot2_i32_i16" => rare!(|a: u32, b: u32, c: i32| -> i32 { signed(dot::<16, true>(a, b) + i64::from(c)) }),
        "v_dot4_i32_i8" => rare!(|a: u32, b: u32, c: i32| -> i32 { signed(dot::<8, true>(a, b) + i64::from(c)) }),
        "v_dot8_i32_i4" => rare!(|a: u32, b: u32, c: i32| -> i32 { signed(dot::<4, true>(a, b) + i64::from(c)) }),
        "v_dot2_u32_u16" => rare!(|a: u32, b: u32, c: u32| -> u32 { unsigned(dot::<16, false>(a, b) + i64::from(c)) }),
        "v_dot4_u32_u8" => rare!(|a: u32, b: u32, c: u32| -> u32 { unsigned(dot::<8, false>(a, b) + i64::from(c)) }),
        "v_dot8_u32_u4" => rare!(|a: u32, b: u32, c: u32| -> u32 { unsigned(dot::<4, false>(a, b) + i64::from(c)) }),
        "v_sad_u8" => rare!(|a: u32, b: u32, c: u32| -> u32 { c.saturating_add(byte_differences(a, b, false)) }),
        "v_sad_hi_u8" => rare!(|a: u32, b: u32, c: u32| -> u32 { c.saturating_add(byte_differences(a, b, false) << 16) }),
        "v_msad_u8" => rare!(|a: u32, b: u32, c: u32| -> u32 { c.saturating_add(byte_differences(a, b, true)) }),
        "v_sad_u16" => rare!(|a: u32, b: u32, c: u32| -> u32 { c.saturating_add(word_differences(a, b)) }),
        "v_sad_u32" => rare!(|a: u32, b: u32, c: u32| -> u32 { c.saturating_add(a.abs_diff(b)) }),
        _ => return None,
    })
}
