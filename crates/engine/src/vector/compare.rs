//! Vector comparisons. "Greater" is "less" with its sources exchanged.

use wavetank_isa::{
    Compare, Element,
    Predicate::{self, *},
};
use wavetank_jit::{Condition, FloatTest};
use wavetank_num::Format;

use super::{
    recipe::{A, B, Denormals, Recipe, rare, rows},
    rules::Rule,
};
use crate::{
    ops::{F16, Lane},
    simd::Level,
};

/// Tests the bit of `classes` for the value: signalling NaN, quiet NaN, then from negative infinity up to positive.
#[inline(always)]
fn is_in_class(bits: u64, format: Format, classes: u32) -> bool {
    let magnitude = bits & (format.sign() - 1);
    let infinity = format.exponent_mask();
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
            (Eq, _) => rows!($level, $forms |a: $U, b: $U| -> bool { a == b }),
            (Ne, _) => rows!($level, $forms |a: $U, b: $U| -> bool { a != b }),
            (Lt, false) => rows!($level, $forms |a: $U, b: $U| -> bool { a < b }),
            (Le, false) => rows!($level, $forms |a: $U, b: $U| -> bool { a <= b }),
            (Lt, true) => rows!($level, $forms |a: $I, b: $I| -> bool { a < b }),
            (Le, true) => rows!($level, $forms |a: $I, b: $I| -> bool { a <= b }),
            _ => return None,
        }
    };
}

macro_rules! floats {
    ($level:expr, $test:expr, $T:ty, $format:expr, $forms:tt) => {
        match $test {
            Eq => rows!($level, $forms |a: $T, b: $T| -> bool { a == b }),
            Neq => rows!($level, $forms |a: $T, b: $T| -> bool { a != b }),
            Lt => rows!($level, $forms |a: $T, b: $T| -> bool { a < b }),
            Le => rows!($level, $forms |a: $T, b: $T| -> bool { a <= b }),
            Nlt => rows!($level, $forms |a: $T, b: $T| -> bool { !(a < b) }),
            Nle => rows!($level, |a: $T, b: $T| -> bool { !(a <= b) }),
            Lg => rows!($level, |a: $T, b: $T| -> bool { (a < b) | (a > b) }),
            Nlg => rows!($level, |a: $T, b: $T| -> bool { !((a < b) | (a > b)) }),
            Ordered => rows!($level, |a: $T, b: $T| -> bool { !a.is_nan() & !b.is_nan() }),
            Unordered => rows!($level, |a: $T, b: $T| -> bool { a.is_nan() | b.is_nan() }),
            Class => rows!($level, |a: $T, b: u32| -> bool { is_in_class(a.raw(), $format, b) }).denormals(Denormals::Kept),
            _ => return None,
        }
    };
}

/// The predicate that gives the same with the sources exchanged, if the recipes have that one instead.
pub(super) fn mirrored(predicate: Predicate) -> Option<Predicate> {
    match predicate {
        Gt => Some(Lt),
        Ge => Some(Le),
        Ngt => Some(Nlt),
        Nge => Some(Nle),
        _ => None,
    }
}

/// If the predicate is [`mirrored`], the recipe takes the sources exchanged.
#[allow(clippy::neg_cmp_op_on_partial_ord)]
pub(super) fn recipe(facts: &Compare, level: Level) -> Option<Recipe> {
    let test = mirrored(facts.predicate).unwrap_or(facts.predicate);
    let signed = facts.element.is_signed();
    let recipe = match (test, facts.element) {
        (Never, _) => rare!(|_a: ()| -> bool { false }),
        (Always, _) => rare!(|_a: ()| -> bool { true }),
        (Eq, Element::I64) => rare!(|a: i64, b: i64| -> bool { a == b }),
        (Ne, Element::I64) => rare!(|a: i64, b: i64| -> bool { a != b }),
        (_, Element::U16 | Element::I16) => integers!(level, test, u16, i16, signed, []),
        (_, Element::U32 | Element::I32) => integers!(level, test, u32, i32, signed, [A, B]),
        (_, Element::U64 | Element::I64) => integers!(level, test, u64, i64, signed, []),
        (_, Element::F32) => floats!(level, test, f32, Format::F32, [A, B]),
        (_, Element::F64) => floats!(level, test, f64, Format::F64, []),
        (_, Element::F16) => floats!(level, test, F16, Format::F16, []),
        _ => return None,
    };
    Some(rule(test, facts.element).map_or(recipe, |rule| recipe.with_rule(rule)))
}

fn rule(test: Predicate, element: Element) -> Option<Rule> {
    Some(match element {
        Element::F32 => Rule::Floats(match test {
            Eq => FloatTest::Equal,
            Neq => FloatTest::NotEqual,
            Lt => FloatTest::Less,
            Le => FloatTest::AtMost,
            Nlt => FloatTest::NotLess,
            Nle => FloatTest::NotAtMost,
            Lg => FloatTest::LessOrGreater,
            Nlg => FloatTest::EqualOrUnordered,
            Ordered => FloatTest::Ordered,
            Unordered => FloatTest::Unordered,
            _ => return None,
        }),
        Element::U32 | Element::I32 | Element::U64 | Element::I64 => {
            Rule::Integers(match (test, element.is_signed()) {
                (Eq, _) => Condition::Equal,
                (Ne, _) => Condition::NotEqual,
                (Lt, false) => Condition::Below,
                (Le, false) => Condition::NotAbove,
                (Lt, true) => Condition::Less,
                (Le, true) => Condition::NotGreater,
                _ => return None,
            })
        }
        _ => return None,
    })
}
