//! How operations on f32 and f16 are compiled.

use wavetank_isa::{
    Element::*,
    Verb::{self, *},
};
use wavetank_jit::{Condition, FloatTest, Lanes, Mask};

use super::{Signature, rules::Words};

const SIGN: u32 = 1 << 31;
const INFINITY: u32 = 0x7f80_0000;
const QUIET: u32 = 0x40_0000;
const DEFAULT_NAN: u32 = SIGN | INFINITY | QUIET;

fn is_nan(value: Lanes<'_>) -> Mask<'_> {
    value.float_is(FloatTest::Unordered, value)
}

/// Makes a signalling NaN quiet, and changes nothing else.
fn quiet(value: Lanes<'_>) -> Lanes<'_> {
    value.float_add(value.like(SIGN))
}

/// Where the result is NaN, the sum is the first NaN source.
fn extreme<'a>(a: Lanes<'a>, b: Lanes<'a>, is_greater: bool) -> Lanes<'a> {
    let result = a.float_extreme(b, is_greater);
    is_nan(result).choose(a.float_add(b), result)
}

/// In the high half.
fn to_bf16(value: Lanes<'_>) -> Lanes<'_> {
    is_nan(value).choose(value | QUIET, value + (value >> 16 & 1) + 0x7fff)
}

/// The first source that is NaN, made quiet, or else the default one.
fn first_nan([a, b, c]: [Lanes<'_>; 3]) -> Lanes<'_> {
    a.float_add(b.float_add(c.float_add(a.like(DEFAULT_NAN))))
}

fn settled<'a>(result: Lanes<'a>, sources: [Lanes<'a>; 3]) -> Lanes<'a> {
    is_nan(result).choose(first_nan(sources), result)
}

/// Undoes the host's quieting, where `result` is the first NaN among `sources`.
pub(super) fn still_signalling<'a>(result: Lanes<'a>, sources: impl Iterator<Item = Lanes<'a>>) -> Lanes<'a> {
    let Some(first) = sources.reduce(|earlier, later| is_nan(earlier).choose(earlier, later)) else { return result };
    (is_nan(first) & result.is(Condition::Equal, first | QUIET)).choose(first, result)
}

/// `sum`, but zero times infinity comes before a NaN addend. The host has it the other way round.
fn product_first<'a>(sum: Lanes<'a>, a: Lanes<'a>, b: Lanes<'a>) -> Lanes<'a> {
    let product = a.float_multiply(b);
    is_nan(product).choose(product, sum)
}

/// As `float::unless_tiny`.
fn unless_tiny<'a>(result: Lanes<'a>, doubled: Lanes<'a>) -> Lanes<'a> {
    is(doubled & !SIGN, Condition::Less, (2.0 * f32::MIN_POSITIVE).to_bits() as i32).choose(result & SIGN, result)
}

/// As `wavetank_num::wide_fma_to_odd`.
fn fma_to_odd<'a>(a: Lanes<'a>, b: Lanes<'a>, c: Lanes<'a>) -> Lanes<'a> {
    let sum = a.multiply_add(b, c);
    let difference = c.float_subtract(sum);
    let sum_part = c.float_subtract(difference);
    let rest = c.float_subtract(difference.float_add(sum_part)).float_add(sum_part.float_subtract(sum));
    let is_absorbed = difference.lacks(!SIGN) & !(a.lacks(!SIGN) | b.lacks(!SIGN));
    let error = is_absorbed.choose((a ^ b) & SIGN | 1f32.to_bits(), a.multiply_add(b, difference).float_add(rest));
    let is_inexact = error.float_is(FloatTest::LessOrGreater, a.like(0)) & !sum.lacks(!SIGN);
    is_inexact.choose((sum - ((sum ^ error) >> 31)) | 1, sum)
}

fn exponent(value: Lanes<'_>) -> Lanes<'_> {
    value >> 23 & 0xff
}

fn is(value: Lanes<'_>, condition: Condition, constant: i32) -> Mask<'_> {
    value.is(condition, value.like(constant as u32))
}

pub(super) fn divide_scale<'a>(
    value: Lanes<'a>,
    denominator: Lanes<'a>,
    numerator: Lanes<'a>,
) -> (Lanes<'a>, Mask<'a>) {
    use Condition::*;
    let [up, one, down] = [64, 0, -64].map(|power: i32| value.like(((127 + power) << 23) as u32));
    let above = exponent(numerator);
    let below = exponent(denominator);
    let huge = is(above - below, NotLess, 96);
    let tiny = is(above - below, NotGreater, -96);
    let is_denormal = is(below, Equal, 0);
    let is_vast = is(below, NotLess, 253);
    let usual = is(above, NotGreater, 24).choose(up, one);
    let of_denominator = (huge | is_denormal).choose(up, is_vast.choose(down, tiny.choose(one, usual)));
    let of_numerator = is_vast.choose(tiny.choose(one, down), tiny.choose(up, usual));
    let of_numerator = huge.choose(one, is_denormal.choose(up, of_numerator));
    let scaled =
        value.float_multiply(value.float_is(FloatTest::Equal, denominator).choose(of_denominator, of_numerator));
    let has_zero = numerator.lacks(!SIGN) | denominator.lacks(!SIGN);
    (has_zero.choose(value.like(DEFAULT_NAN), scaled), huge | tiny)
}

fn divide_fix<'a>(numerator: Lanes<'a>, denominator: Lanes<'a>, quotient: Lanes<'a>) -> Lanes<'a> {
    let infinity = quotient.like(INFINITY);
    let is_infinite = |value: Lanes<'a>| is(value & !SIGN, Condition::Equal, INFINITY as i32);
    let infinite = denominator.lacks(!SIGN) | is_infinite(numerator);
    let zero = numerator.lacks(!SIGN) | is_infinite(denominator);
    let vanishes = is(exponent(numerator) - exponent(denominator), Condition::Less, -150);
    let finite = (zero | vanishes).choose(quotient.like(0), (quotient & !SIGN).extreme(infinity, false, false));
    let signed = infinite.choose(infinity, finite) | (numerator ^ denominator) & SIGN;
    let is_invalid = infinite & zero | numerator.float_is(FloatTest::Unordered, denominator);
    is_invalid.choose(first_nan([numerator, denominator, quotient.like(0)]), signed)
}

#[rustfmt::skip]
pub(super) fn find(signature: Signature) -> Option<Words> {
    if signature.zero_annuls {
        return None;
    }
    Some(match (signature.verb, signature.result, signature.source) {
        (Add, F32, _) => |a, b, _| a.float_add(b),
        (Sub, F32, _) => |a, b, _| a.float_subtract(b),
        (Mul, F32, _) => |a, b, _| a.float_multiply(b),
        (Fma, F32, _) => |a, b, c| a.multiply_add(b, c),
        (DivFmas, F32, _) => |a, b, c| product_first(a.multiply_add(b, c), a, b),
        (FmaMix, F16, _) => |a, b, c| product_first(fma_to_odd(a, b, c), a, b).to_halves(),
        (Add, F16, _) => |a, b, _| a.halves_widened().float_add(b.halves_widened()).to_halves(),
        (Sub, F16, _) => |a, b, _| a.halves_widened().float_subtract(b.halves_widened()).to_halves(),
        (Mul, F16, _) => |a, b, _| a.halves_widened().float_multiply(b.halves_widened()).to_halves(),
        (Fma, F16, _) => |a, b, c| {
            let [a, b, c] = [a, b, c].map(Lanes::halves_widened);
            product_first(fma_to_odd(a, b, c), a, b).to_halves()
        },
        (Rcp, F32, _) => |a, _, _| a.like(1f32.to_bits()).float_divide(a),
        (Sqrt, F32, _) => |a, _, _| a.square_root(),
        (Rndne, F32, _) => |a, _, _| a.round(0),
        (Floor, F32, _) => |a, _, _| a.round(1),
        (Ceil, F32, _) => |a, _, _| a.round(2),
        (Trunc, F32, _) => |a, _, _| a.round(3),
        (Min, F32, _) => |a, b, _| extreme(a, b, false),
        (Max, F32, _) => |a, b, _| extreme(a, b, true),
        (Min3, F32, _) => |a, b, c| settled(a.float_extreme(b, false).float_extreme(c, false), [a, b, c]),
        (Max3, F32, _) => |a, b, c| settled(a.float_extreme(b, true).float_extreme(c, true), [a, b, c]),
        (Ldexp, F32, _) => |a, b, _| a.scale(b.to_float(true)),
        (DivFixup, F32, _) => |a, b, c| divide_fix(a, b, c),
        (Cvt, F32, I32) => |a, _, _| a.to_float(true),
        (Cvt, F32, U32) => |a, _, _| a.to_float(false),
        (Cvt, U32, F32) => |a, _, _| a.float_is(FloatTest::NotAtMost, a.like(0)).choose(is_nan(a).choose(a.like(0), a.to_integer(false)), a.like(0)),
        (Cvt, I32, F32) => |a, _, _| {
            let beyond = is_nan(a).choose(a.like(0), a.like(!SIGN));
            a.float_is(FloatTest::Less, a.like((SIGN as f32).to_bits())).choose(a.to_integer(true), beyond)
        },
        (Cvt, F16, F32) => |a, _, _| a.to_halves(),
        (Cvt, F32, F16) => |a, _, _| a.halves_widened(),
        (Cvt, F32, Bf16) => |a, _, _| a << 16,
        (CvtPk, F16, F32) => |a, b, _| a.to_halves() | b.to_halves() << 16,
        (CvtPk, Bf16, F32) => |a, b, _| to_bf16(a) >> 16 | to_bf16(b) & 0xffff_0000,
        _ => return None,
    })
}

/// The rules of `float::flushing`, for f32.
#[rustfmt::skip]
pub(super) fn flushing(verb: Verb) -> Option<Words> {
    Some(match verb {
        Mul => |a, b, _| unless_tiny(a.float_multiply(b), a.float_add(a).float_multiply(b)),
        Fma => |a, b, c| unless_tiny(a.multiply_add(b, c), a.float_add(a).multiply_add(b, c.float_add(c))),
        Ldexp => |a, b, _| {
            let exponent = b.to_float(true);
            unless_tiny(a.scale(exponent), a.scale(exponent.float_add(a.like(1f32.to_bits()))))
        },
        _ => return None,
    })
}

/// The extremes of f32 outside IEEE mode, where a signalling NaN is passed over too.
#[rustfmt::skip]
pub(super) fn ignoring_nans(verb: Verb) -> Option<Words> {
    Some(match verb {
        Min => |a, b, _| extreme(quiet(a), quiet(b), false),
        Max => |a, b, _| extreme(quiet(a), quiet(b), true),
        Max3 => |a, b, c| settled(quiet(a).float_extreme(quiet(b), true).float_extreme(quiet(c), true), [a, b, c]),
        _ => return None,
    })
}

/// A denormal becomes the zero of its sign.
pub(super) fn flushed(value: Lanes<'_>) -> Lanes<'_> {
    value.lacks(INFINITY).choose(value & SIGN, value)
}
