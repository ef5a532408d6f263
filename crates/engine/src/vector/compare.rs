//! Vector comparisons. "Greater" is "less" with its sources exchanged.

use wavetank_num::Format;

use super::{
    recipe::{A, B, Denormals, Recipe, rare, rows},
    rules,
};
use crate::{
    code::{F16, Lane},
    simd::Level,
};

/// Tests the bit of `classes` for the value: signalling NaN, quiet NaN, then from negative infinity up to positive.
#[inline(always)]
fn is_in_class(bits: u64, format: Format, classes: u32) -> bool {
    let (magnitude, infinity) = (bits & (format.sign() - 1), format.exponent_mask());
    let rank = u32::from(magnitude > 0)
        + u32::from(magnitude >> format.fraction_bits() > 0)
        + u32::from(magnitude == infinity);
    let number = if bits & format.sign() == 0 { 6 + rank } else { 5 - rank };
    let class = if magnitude > infinity { u32::from(bits & format.quiet_bit() != 0) } else { number };
    classes >> class & 1 != 0
}

macro_rules! integers {
    ($level:expr, $test:expr, $U:ty, $I:ty, $signed:expr, $forms:tt) => {
        match ($test, $signed) {
            ("eq", _) => rows!($level, $forms |a: $U, b: $U| -> bool { a == b }),
            ("ne", _) => rows!($level, $forms |a: $U, b: $U| -> bool { a != b }),
            ("lt", false) => rows!($level, $forms |a: $U, b: $U| -> bool { a < b }),
            ("le", false) => rows!($level, $forms |a: $U, b: $U| -> bool { a <= b }),
            ("lt", true) => rows!($level, $forms |a: $I, b: $I| -> bool { a < b }),
            ("le", true) => rows!($level, $forms |a: $I, b: $I| -> bool { a <= b }),
            _ => return None,
        }
    };
}

macro_rules! floats {
    ($level:expr, $test:expr, $T:ty, $format:expr, $forms:tt) => {
        match $test {
            "eq" => rows!($level, $forms |a: $T, b: $T| -> bool { a == b }),
            "neq" => rows!($level, $forms |a: $T, b: $T| -> bool { a != b }),
            "lt" => rows!($level, $forms |a: $T, b: $T| -> bool { a < b }),
            "le" => rows!($level, $forms |a: $T, b: $T| -> bool { a <= b }),
            "nlt" => rows!($level, $forms |a: $T, b: $T| -> bool { !(a < b) }),
            "nle" => rows!($level, |a: $T, b: $T| -> bool { !(a <= b) }),
            "lg" => rows!($level, |a: $T, b: $T| -> bool { (a < b) | (a > b) }),
            "nlg" => rows!($level, |a: $T, b: $T| -> bool { !((a < b) | (a > b)) }),
            "o" => rows!($level, |a: $T, b: $T| -> bool { !a.is_nan() & !b.is_nan() }),
            "u" => rows!($level, |a: $T, b: $T| -> bool { a.is_nan() | b.is_nan() }),
            "class" => rows!($level, |a: $T, b: u32| -> bool { is_in_class(a.raw(), $format, b) }).denormals(Denormals::Kept),
            _ => return None,
        }
    };
}

/// The recipe for a name such as `v_cmpx_gt_f32`, and whether its sources are exchanged.
#[allow(clippy::neg_cmp_op_on_partial_ord)]
pub(super) fn recipe(name: &str, level: Level) -> Option<(Recipe, bool)> {
    let (test, type_name) = name.strip_prefix("v_cmp_").or(name.strip_prefix("v_cmpx_"))?.split_once('_')?;
    let (test, exchanged) = match test {
        "gt" => ("lt", true),
        "ge" => ("le", true),
        "ngt" => ("nlt", true),
        "nge" => ("nle", true),
        _ => (test, false),
    };
    let signed = type_name.starts_with('i');
    let mut recipe = match (test, type_name) {
        ("f", _) => rare!(|_a: ()| -> bool { false }),
        ("t" | "tru", _) => rare!(|_a: ()| -> bool { true }),
        ("eq", "i64") => rare!(|a: i64, b: i64| -> bool { a == b }),
        ("ne", "i64") => rare!(|a: i64, b: i64| -> bool { a != b }),
        (_, "u16" | "i16") => integers!(level, test, u16, i16, signed, []),
        (_, "u32" | "i32") => integers!(level, test, u32, i32, signed, [A, B]),
        (_, "u64" | "i64") => integers!(level, test, u64, i64, signed, []),
        (_, "f32") => floats!(level, test, f32, Format::F32, [A, B]),
        (_, "f64") => floats!(level, test, f64, Format::F64, []),
        (_, "f16") => floats!(level, test, F16, Format::F16, []),
        _ => return None,
    };
    recipe.rule = rules::comparison(test, type_name);
    Some((recipe, exchanged))
}
