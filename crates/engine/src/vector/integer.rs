//! Integer and bitwise vector operations.

use wavetank_isa::{Element::*, Verb::*};
use wavetank_jit::Condition;

use super::{
    Signature,
    recipe::{A, B, C, Recipe, rare, rows},
    rules,
    word::{Dword, halves, words},
};
use crate::{
    bits::{element, leading_sign_bits, next_random, position_or_none},
    ops::{Wide, operation},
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
#[inline(always)]
fn byte_differences(a: u32, b: u32, masked: bool) -> u32 {
    let mut sum = 0;
    for shift in [0, 8, 16, 24] {
        let reference = b >> shift & 0xff;
        sum += if masked && reference == 0 { 0 } else { reference.abs_diff(a >> shift & 0xff) };
    }
    sum
}

#[inline(always)]
fn word_differences(a: u32, b: u32) -> u32 {
    (a & 0xffff).abs_diff(b & 0xffff) + (a >> 16).abs_diff(b >> 16)
}

#[inline(always)]
fn sliding_differences(a: u64, b: u32, sums: u64, masked: bool) -> u64 {
    let mut results = 0;
    for at in 0..4 {
        let sum = ((sums >> (16 * at)) as u32).wrapping_add(byte_differences((a >> (8 * at)) as u32, b, masked));
        results |= u64::from(sum & 0xffff) << (16 * at);
    }
    results
}

#[inline(always)]
fn pack_bytes(low: i32, high: i32, least: i32) -> u16 {
    u16::from_le_bytes([low.clamp(least, least + 255) as u8, high.clamp(least, least + 255) as u8])
}

#[inline(always)]
fn pack_nibbles(nibbles: [u8; 4]) -> u16 {
    nibbles.into_iter().rev().fold(0, |packed, nibble| packed << 4 | u16::from(nibble & 15))
}

/// Minima, maxima and medians of three.
macro_rules! ordered {
    ($level:expr, $verb:expr, $T:ty) => {
        match $verb {
            Min3 => rows!($level, |a: $T, b: $T, c: $T| -> $T { a.min(b).min(c) }),
            Max3 => rows!($level, |a: $T, b: $T, c: $T| -> $T { a.max(b).max(c) }),
            Minmax => rows!($level, |a: $T, b: $T, c: $T| -> $T { a.min(b).max(c) }),
            Maxmin => rows!($level, |a: $T, b: $T, c: $T| -> $T { a.max(b).min(c) }),
            AddMin => rare!(|a: $T, b: $T, c: $T| -> $T { a.saturating_add(b).min(c) }),
            AddMax => rare!(|a: $T, b: $T, c: $T| -> $T { a.saturating_add(b).max(c) }),
            Med3 => rows!($level, |a: $T, b: $T, c: $T| -> $T { a.min(b).max(a.max(b).min(c)) }),
            _ => return None,
        }
    };
}

pub(super) fn recipe(signature: Signature, level: Level) -> Option<Recipe> {
    let found = bitwise(signature, level).or_else(|| arithmetic(signature, level)).or_else(|| narrow(signature, level));
    found.or_else(|| {
        Some(match signature.source {
            U32 => ordered!(level, signature.verb, u32),
            I32 => ordered!(level, signature.verb, i32),
            U16 => ordered!(level, signature.verb, u16),
            I16 => ordered!(level, signature.verb, i16),
            _ => return None,
        })
    })
}

#[rustfmt::skip]
fn bitwise(signature: Signature, level: Level) -> Option<Recipe> {
    const FIRST_CHOOSES: u8 = 0xe2;
    Some(match (signature.verb, signature.source) {
        (Mov, B32) => Recipe::spreading::<Move>(level).compiled_as(|a, _, _| a),
        (Mov, B64) => Recipe::spreading::<MoveWide>(level).compiled_wide(|[a, ..], _| rules::wide(a)),
        (Cndmask, B32) => rows!(level, [A, A | B] |a: u32, b: u32, c: bool| -> u32 { if c { b } else { a } })
            .compiled_wide(|[a, b, _], flags| rules::word(flags.choose(b.low, a.low))),
        (Not, B32) => words!(level, |a| !a),
        (And, B32) => words!(level, [A] |a, b| a & b),
        (Or, B32) => words!(level, [A] |a, b| a | b),
        (Xor, B32) => words!(level, [A] |a, b| a ^ b),
        (Xnor, B32) => words!(level, |a, b| !(a ^ b)),
        (Or3, B32) => words!(level, |a, b, c| a | b | c),
        (Xor3, B32) => words!(level, |a, b, c| a ^ b ^ c),
        (AndOr, B32) => words!(level, [B] |a, b, c| a & b | c),
        (LshlOr, B32) => words!(level, [B, A | B] |a, b, c| a << b | c),
        (Bfi, B32) => rows!(level, [A] |a: u32, b: u32, c: u32| -> u32 { a & b | !a & c })
            .compiled_as(|a, b, c| b.logic(a, c, FIRST_CHOOSES)),
        (Bfm, B32) => words!(level, |a, b| a.low_bits() << b),
        (Bfe, U32) => words!(level, [B | C] |a, b, c| a >> b & c.low_bits()),
        (Bfe, I32) => words!(level, [B | C] |a, b, c| {
            let sign = c.like(1) << c >> 1;
            (a.shift_signed(b) & c.low_bits() ^ sign) - sign
        }),
        (Brev, B32) => rows!(level, [A] |a: u32| -> u32 { a.reverse_bits() })
            .compiled_wide(|[a, ..], _| rules::word(a.low.like(a.low.constant()?.reverse_bits()))),
        (Lshl, B32) => words!(level, [B] |a, count| a << count),
        (Lshr, B32) => words!(level, [B] |a, count| a >> count),
        (Ashr, I32) => words!(level, [B] |a, count| a.shift_signed(count)),
        (Lshl, B64) => rows!(level, [B] |a: Wide, count: u32| -> Wide {
            let low = a.low.wrapping_shl(count);
            let high = a.high.wrapping_shl(count) | spill(a.low, count);
            Wide { low: if count & 32 == 0 { low } else { 0 }, high: if count & 32 == 0 { high } else { low } }
        }).compiled_wide(|[a, count, _], _| rules::wide(rules::shift_left(a, count.low))),
        (Lshr, B64) => rows!(level, [B] |a: u64, count: u32| -> u64 { a.wrapping_shr(count) })
            .compiled_wide(|[a, count, _], _| rules::shift_right(a, count.low, a.high >> count.low, a.low.like(0))),
        (Ashr, I64) => rows!(level, [B] |a: i64, count: u32| -> i64 { a.wrapping_shr(count) }).compiled_wide(|[a, count, _], _| {
            rules::shift_right(a, count.low, a.high.shift_signed(count.low), a.high.shift_signed(a.low.like(31)))
        }),
        (Alignbit, B32) => rows!(level, [C] |a: u32, b: u32, c: u32| -> u32 { funnel(a, b, c) }).compiled_as(rules::funnel),
        (Alignbyte, B32) => rows!(level, |a: u32, b: u32, c: u32| -> u32 { funnel(a, b, c << 3) }),
        (Perm, B32) => rows!(level, [C] |a: u32, b: u32, c: u32| -> u32 {
            permuted_byte(a, b, c, 0) | permuted_byte(a, b, c, 8) | permuted_byte(a, b, c, 16) | permuted_byte(a, b, c, 24)
        }).compiled_wide(|[a, b, c], _| rules::word(rules::permute(a.low, b.low, c.low.constant()?)?)),
        (Bcnt, B32) => rows!(level, |a: u32, b: u32| -> u32 { a.count_ones().wrapping_add(b) }),
        (Ffbh, U32) => rows!(level, |a: u32| -> u32 { position_or_none(a.leading_zeros(), 32) }),
        (Ffbh, I32) => rows!(level, |a: i32| -> u32 { leading_sign_bits(a.into(), 32) }),
        (Ffbl, B32) => rows!(level, |a: u32| -> u32 { position_or_none(a.trailing_zeros(), 32) }),
        (Prng, B32) => rows!(level, |a: u32| -> u32 { next_random(a) }),
        _ => return None,
    })
}

#[rustfmt::skip]
fn arithmetic(signature: Signature, level: Level) -> Option<Recipe> {
    Some(match (signature.verb, signature.result, signature.source) {
        (Add, U32, _) if signature.has_carry => rows!(level, [A] |a: u32, b: u32| -> (u32, bool) { add_with_carry(a, b, false) })
            .compiled_wide(|[a, b, _], _| rules::flagged(a.low + b.low, (a.low + b.low).is(Condition::Below, a.low))),
        (Sub, U32, _) if signature.has_carry => rows!(level, |a: u32, b: u32| -> (u32, bool) { subtract_with_borrow(a, b, false) })
            .compiled_wide(|[a, b, _], _| rules::flagged(a.low - b.low, a.low.is(Condition::Below, b.low))),
        (Add, U32 | I32, _) => words!(level, [A] |a, b| a + b),
        (Sub, U32 | I32, _) => words!(level, [A, B] |a, b| a - b),
        (Addc, U32, _) => rows!(level, [A] |a: u32, b: u32, c: bool| -> (u32, bool) { add_with_carry(a, b, c) }).compiled_wide(rules::add_with_carry),
        (Subb, U32, _) => rows!(level, |a: u32, b: u32, c: bool| -> (u32, bool) { subtract_with_borrow(a, b, c) }).compiled_wide(rules::subtract_with_borrow),
        (Add3, U32, _) => words!(level, [A, B, C] |a, b, c| a + b + c),
        (Xad, U32, _) => words!(level, |a, b, c| (a ^ b) + c),
        (LshlAdd, U32, _) => words!(level, [B, B | C] |a, b, c| (a << b) + c),
        (AddLshl, U32, _) => words!(level, [C, A | C, B | C] |a, b, c| (a + b) << c),
        (LshlAdd, U64, _) => rows!(level, [B, A | B, B | C] |a: Wide, b: u32, c: Wide| -> Wide {
            // Only counts up to 4 exist; the others act as zero.
            let count = if b & 7 > 4 { 0 } else { b & 7 };
            let (low, carry) = add_with_carry(a.low << count, c.low, false);
            Wide { low, high: (a.high << count | spill(a.low, count)).wrapping_add(c.high).wrapping_add(carry.into()) }
        }).compiled_wide(rules::shift_and_add),
        (Add, U64, _) => rows!(level, [A] |a: Wide, b: Wide| -> Wide {
            let (low, carry) = add_with_carry(a.low, b.low, false);
            Wide { low, high: a.high.wrapping_add(b.high).wrapping_add(carry.into()) }
        }).compiled_wide(|[a, b, _], _| rules::wide(rules::add(a, b))),
        (Sub, U64, _) => rare!(|a: u64, b: u64| -> u64 { a.wrapping_sub(b) }).compiled_wide(rules::subtract),
        (Mul, U64, _) => rare!(|a: u64, b: u64| -> u64 { a.wrapping_mul(b) }).compiled_wide(rules::multiply),
        (Min, U64, _) => rare!(|a: u64, b: u64| -> u64 { a.min(b) }),
        (Max, U64, _) => rare!(|a: u64, b: u64| -> u64 { a.max(b) }),
        (Min, I64, _) => rare!(|a: i64, b: i64| -> i64 { a.min(b) }),
        (Max, I64, _) => rare!(|a: i64, b: i64| -> i64 { a.max(b) }),
        (Mad, U32, U32) => words!(level, |a, b, c| a * b + c),
        (Min, U32, _) => words!(level, |a, b| a.extreme(b, false, false)),
        (Max, U32, _) => words!(level, |a, b| a.extreme(b, true, false)),
        (Min, I32, _) => words!(level, |a, b| a.extreme(b, false, true)),
        (Max, I32, _) => words!(level, |a, b| a.extreme(b, true, true)),
        (Mul, _, U32) => words!(level, [A, B] |a, b| a * b),
        (MulHi, _, U32) => words!(level, [B] |a, b| a.multiply_high(b, false)),
        (MulHi, _, I32) => words!(level, |a, b| a.multiply_high(b, true)),
        (Mul, _, U24) => words!(level, [A] |a, b| a.u24() * b.u24()),
        (Mul, _, I24) => words!(level, |a, b| a.i24() * b.i24()),
        (MulHi, _, U24) => words!(level, |a, b| a.u24().multiply_high(b.u24(), false)),
        (MulHi, _, I24) => words!(level, |a, b| a.i24().multiply_high(b.i24(), true)),
        (Mad, _, U24) => words!(level, [B] |a, b, c| a.u24() * b.u24() + c),
        (Mad, _, I24) => words!(level, |a, b, c| a.i24() * b.i24() + c),
        (Mad, U32, U16) => rows!(level, |a: u16, b: u16, c: u32| -> u32 { (u32::from(a) * u32::from(b)).wrapping_add(c) }),
        (Mad, I32, I16) => rows!(level, |a: i16, b: i16, c: i32| -> i32 { (i32::from(a) * i32::from(b)).wrapping_add(c) }),
        (Mad, U64, U32) => rows!(level, [B, B | C] |a: u32, b: u32, c: u64| -> (u64, bool) {
            let sum = (u64::from(a) * u64::from(b)).wrapping_add(c);
            (sum, sum < c)
        }).compiled_wide(rules::multiply_add_unsigned),
        // The flag is the sign of the 65-bit sum.
        (Mad, I64, I32) => rows!(level, [B] |a: i32, b: i32, c: i64| -> (i64, bool) {
            let product = i64::from(a) * i64::from(b);
            (product.wrapping_add(c), c < -product)
        }).compiled_wide(rules::multiply_add_signed),
        (Dot2, _, I16) => rows!(level, |a: u32, b: u32, c: u32| -> u32 { c.wrapping_add(dot::<16, true>(a, b) as u32) }),
        (Dot2, _, U16) => rows!(level, |a: u32, b: u32, c: u32| -> u32 { c.wrapping_add(dot::<16, false>(a, b) as u32) }),
        (Dot4, _, I8) => rows!(level, |a: u32, b: u32, c: u32| -> u32 { c.wrapping_add(dot::<8, true>(a, b) as u32) }),
        (Dot4, _, U8) => rows!(level, |a: u32, b: u32, c: u32| -> u32 { c.wrapping_add(dot::<8, false>(a, b) as u32) }),
        (Dot8, _, I4) => rare!(|a: u32, b: u32, c: u32| -> u32 { c.wrapping_add(dot::<4, true>(a, b) as u32) }),
        (Dot8, _, U4) => rare!(|a: u32, b: u32, c: u32| -> u32 { c.wrapping_add(dot::<4, false>(a, b) as u32) }),
        (Sad, _, U8) => rare!(|a: u32, b: u32, c: u32| -> u32 { c.wrapping_add(byte_differences(a, b, false)) }),
        (SadHi, _, U8) => rare!(|a: u32, b: u32, c: u32| -> u32 { c.wrapping_add(byte_differences(a, b, false) << 16) }),
        (Msad, _, U8) => rare!(|a: u32, b: u32, c: u32| -> u32 { c.wrapping_add(byte_differences(a, b, true)) }),
        (Sad, _, U16) => rare!(|a: u32, b: u32, c: u32| -> u32 { c.wrapping_add(word_differences(a, b)) }),
        (Sad, _, U32) => rare!(|a: u32, b: u32, c: u32| -> u32 { c.wrapping_add(a.abs_diff(b)) }),
        (QsadPk, _, U8) => rare!(|a: u64, b: u32, c: u64| -> u64 { sliding_differences(a, b, c, false) }),
        (MqsadPk, _, U8) => rare!(|a: u64, b: u32, c: u64| -> u64 { sliding_differences(a, b, c, true) }),
        (Lerp, _, U8) => rare!(|a: u32, b: u32, c: u32| -> u32 {
            [0, 8, 16, 24].map(|at| ((a >> at & 0xff) + (b >> at & 0xff) + (c >> at & 1)) >> 1 << at).iter().sum()
        }),
        _ => return None,
    })
}

/// Operations on or into 16 bits.
#[rustfmt::skip]
fn narrow(signature: Signature, level: Level) -> Option<Recipe> {
    Some(match (signature.verb, signature.result, signature.source) {
        (Mov, B16, _) => halves!(level, |a| a),
        (Not, B16, _) => halves!(level, |a| !a),
        (And, B16, _) => halves!(level, |a, b| a & b),
        (Or, B16, _) => halves!(level, |a, b| a | b),
        (Xor, B16, _) => halves!(level, |a, b| a ^ b),
        (Cndmask, B16, _) => rows!(level, |a: u16, b: u16, c: bool| -> u16 { if c { b } else { a } })
            .compiled_wide(|[a, b, _], flags| rules::word(flags.choose(b.low, a.low) & 0xffff)),
        (Cvt, U32, U16) => rows!(level, |a: u16| -> u32 { a.into() }).compiled_as(|a, _, _| a & 0xffff),
        (Cvt, I32, I16) => rows!(level, |a: i16| -> i32 { a.into() }),
        (Add, U16 | I16, _) => halves!(level, |a, b| a + b),
        (Sub, U16 | I16, _) => halves!(level, |a, b| a - b),
        (Mul, U16, _) => halves!(level, |a, b| a * b),
        (Mad, U16 | I16, _) => halves!(level, |a, b, c| a * b + c),
        (Min, U16, _) => rows!(level, |a: u16, b: u16| -> u16 { a.min(b) }),
        (Max, U16, _) => rows!(level, |a: u16, b: u16| -> u16 { a.max(b) }),
        (Min, I16, _) => rows!(level, |a: i16, b: i16| -> i16 { a.min(b) }),
        (Max, I16, _) => rows!(level, |a: i16, b: i16| -> i16 { a.max(b) }),
        (Lshl, B16, _) => halves!(level, [B] |a, count| a << (count & 15)),
        (Lshr, B16, _) => halves!(level, [B] |a, count| (a & 0xffff) >> (count & 15)),
        (Ashr, I16, _) => rows!(level, [B] |a: i16, count: u16| -> i16 { a.wrapping_shr(count.into()) }),
        (SatPk, U8, I16) => rare!(|a: i32| -> u16 { pack_bytes(a << 16 >> 16, a >> 16, 0) }),
        (SatPk, I4, I8) => rare!(|a: u32| -> u16 { pack_nibbles(a.to_le_bytes().map(|byte| (byte as i8).clamp(-8, 7) as u8)) }),
        (SatPk, U4, U8) => rare!(|a: u32| -> u16 { pack_nibbles(a.to_le_bytes().map(|byte| byte.min(15))) }),
        (AshrPk, I8, I32) => rare!(|a: i32, b: i32, c: u32| -> u16 { pack_bytes(a.wrapping_shr(c), b.wrapping_shr(c), -128) }),
        (AshrPk, U8, I32) => rare!(|a: i32, b: i32, c: u32| -> u16 { pack_bytes(a.wrapping_shr(c), b.wrapping_shr(c), 0) }),
        (CvtPk, U16, U32) => rows!(level, |a: u32, b: u32| -> u32 { a.min(0xffff) | b.min(0xffff) << 16 }),
        (CvtPk, I16, I32) => rows!(level, |a: i32, b: i32| -> i32 { a.clamp(-0x8000, 0x7fff) & 0xffff | b.clamp(-0x8000, 0x7fff) << 16 }),
        _ => return None,
    })
}

/// The operation under the clamp modifier, which saturates the exact result.
#[rustfmt::skip]
pub(super) fn saturating(signature: Signature, level: Level) -> Option<Recipe> {
    fn unsigned(exact: i64) -> u32 {
        exact.clamp(0, u32::MAX.into()) as u32
    }
    fn signed(exact: i64) -> i32 {
        exact.clamp(i32::MIN.into(), i32::MAX.into()) as i32
    }
    fn exact(a: impl Into<i64>, b: impl Into<i64>, c: impl Into<i64>) -> i64 {
        a.into() * b.into() + c.into()
    }
    Some(match (signature.verb, signature.result, signature.source) {
        (Add | Addc, U32, _) if signature.has_carry => rare!(|a: u32, b: u32, c: bool| -> (u32, bool) {
            (unsigned(exact(a, 1, b) + i64::from(c)), add_with_carry(a, b, c).1)
        }),
        (Sub | Subb, U32, _) if signature.has_carry => rare!(|a: u32, b: u32, c: bool| -> (u32, bool) {
            (unsigned(exact(b, -1, a) - i64::from(c)), subtract_with_borrow(a, b, c).1)
        }),
        (Add, U32, _) => rows!(level, |a: u32, b: u32| -> u32 { a.saturating_add(b) }),
        (Sub, U32, _) => rows!(level, |a: u32, b: u32| -> u32 { a.saturating_sub(b) }),
        (Add, I32, _) => rows!(level, |a: i32, b: i32| -> i32 { a.saturating_add(b) }),
        (Sub, I32, _) => rows!(level, |a: i32, b: i32| -> i32 { a.saturating_sub(b) }),
        (Add, U64, _) => rare!(|a: u64, b: u64| -> u64 { a.saturating_add(b) }),
        (Sub, U64, _) => rare!(|a: u64, b: u64| -> u64 { a.saturating_sub(b) }),
        // For these, the clamp only keeps the result from being negative.
        (AddMin | AddMax | Min3 | Max3, U32 | U16, _) => return recipe(signature, level),
        (AddMin, I32, _) => rare!(|a: i32, b: i32, c: i32| -> i32 { a.saturating_add(b).min(c).max(0) }),
        (AddMax, I32, _) => rare!(|a: i32, b: i32, c: i32| -> i32 { a.saturating_add(b).max(c).max(0) }),
        (AddMin, I16, _) => rare!(|a: i16, b: i16, c: i16| -> i16 { a.saturating_add(b).min(c).max(0) }),
        (AddMax, I16, _) => rare!(|a: i16, b: i16, c: i16| -> i16 { a.saturating_add(b).max(c).max(0) }),
        (Min3, I16, _) => rare!(|a: i16, b: i16, c: i16| -> i16 { a.min(b).min(c).max(0) }),
        (Max3, I16, _) => rare!(|a: i16, b: i16, c: i16| -> i16 { a.max(b).max(c).max(0) }),
        (Add, U16, _) => rare!(|a: u16, b: u16| -> u16 { a.saturating_add(b) }),
        (Sub, U16, _) => rare!(|a: u16, b: u16| -> u16 { a.saturating_sub(b) }),
        (Add, I16, _) => rare!(|a: i16, b: i16| -> i16 { a.saturating_add(b) }),
        (Sub, I16, _) => rare!(|a: i16, b: i16| -> i16 { a.saturating_sub(b) }),
        (Mad, U16, _) => rare!(|a: u16, b: u16, c: u16| -> u16 { exact(a, b, c).min(0xffff) as u16 }),
        (Mad, I16, _) => rare!(|a: i16, b: i16, c: i16| -> i16 { exact(a, b, c).clamp(-0x8000, 0x7fff) as i16 }),
        (Mul, U32, U24) => rare!(|a: u32, b: u32| -> u32 { unsigned(exact(u24(a), u24(b), 0)) }),
        (Mul, I32, I24) => rare!(|a: i32, b: i32| -> i32 { signed(exact(i24(a), i24(b), 0)) }),
        (Mad, U32, U24) => rare!(|a: u32, b: u32, c: u32| -> u32 { unsigned(exact(u24(a), u24(b), c)) }),
        (Mad, I32, I24) => rare!(|a: i32, b: i32, c: i32| -> i32 { signed(exact(i24(a), i24(b), c)) }),
        (Mad, U32, U16) => rare!(|a: u16, b: u16, c: u32| -> u32 { unsigned(exact(a, b, c)) }),
        (Mad, I32, I16) => rare!(|a: i16, b: i16, c: i32| -> i32 { signed(exact(a, b, c)) }),
        (Dot2, I32, I16) => rare!(|a: u32, b: u32, c: i32| -> i32 { signed(dot::<16, true>(a, b) + i64::from(c)) }),
        (Dot4, I32, I8) => rare!(|a: u32, b: u32, c: i32| -> i32 { signed(dot::<8, true>(a, b) + i64::from(c)) }),
        (Dot8, I32, I4) => rare!(|a: u32, b: u32, c: i32| -> i32 { signed(dot::<4, true>(a, b) + i64::from(c)) }),
        (Dot2, U32, U16) => rare!(|a: u32, b: u32, c: u32| -> u32 { unsigned(dot::<16, false>(a, b) + i64::from(c)) }),
        (Dot4, U32, U8) => rare!(|a: u32, b: u32, c: u32| -> u32 { unsigned(dot::<8, false>(a, b) + i64::from(c)) }),
        (Dot8, U32, U4) => rare!(|a: u32, b: u32, c: u32| -> u32 { unsigned(dot::<4, false>(a, b) + i64::from(c)) }),
        (Sad, U8, _) => rare!(|a: u32, b: u32, c: u32| -> u32 { c.saturating_add(byte_differences(a, b, false)) }),
        (SadHi, U8, _) => rare!(|a: u32, b: u32, c: u32| -> u32 { c.saturating_add(byte_differences(a, b, false) << 16) }),
        (Msad, U8, _) => rare!(|a: u32, b: u32, c: u32| -> u32 { c.saturating_add(byte_differences(a, b, true)) }),
        (Sad, U16, _) => rare!(|a: u32, b: u32, c: u32| -> u32 { c.saturating_add(word_differences(a, b)) }),
        (Sad, U32, _) => rare!(|a: u32, b: u32, c: u32| -> u32 { c.saturating_add(a.abs_diff(b)) }),
        _ => return None,
    })
}
