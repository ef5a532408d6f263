//! Minima, maxima and medians of floats.

use wavetank_isa::{Element, Verb::*};

use super::{
    Signature, float_rules,
    recipe::{Denormals, Recipe, rare, rows},
};
use crate::ops::{Emitter, F16, Lane};

/// What minima and maxima need of a float.
trait Ordered: Lane + PartialOrd {
    fn is_signalling(self) -> bool;
    /// Given an equal value, which can differ only as zeros do, the lesser or the greater.
    fn break_tie(self, other: Self, greater: bool) -> Self;
}

macro_rules! ordered {
    ($T:ty) => {
        impl Ordered for $T {
            #[inline(always)]
            fn is_signalling(self) -> bool {
                self.is_nan() & (self.to_bits() & 1 << (<$T>::MANTISSA_DIGITS - 2) == 0)
            }

            #[inline(always)]
            fn break_tie(self, other: Self, greater: bool) -> Self {
                Self::from_bits(if greater {
                    self.to_bits() & other.to_bits()
                } else {
                    self.to_bits() | other.to_bits()
                })
            }
        }
    };
}

ordered!(f32);
ordered!(f64);

/// How a minimum or maximum treats NaN.
#[derive(Clone, Copy, PartialEq)]
enum Nans {
    Ignored,
    SignallingWins,
    Win,
}

#[inline(always)]
fn extreme<T: Ordered>(a: T, b: T, greater: bool, nans: Nans) -> T {
    let wins = |value: T| nans == Nans::Win && value.is_nan() || nans == Nans::SignallingWins && value.is_signalling();
    let first = (if greater { a > b } else { a < b }) | b.is_nan();
    let chosen = if (first | wins(a)) & !wins(b) { a } else { b };
    if a == b { a.break_tie(b, greater) } else { chosen }
}

/// The lesser or the greater, where a NaN counts for nothing.
#[inline(always)]
pub(super) fn of_numbers(a: f32, b: f32, greater: bool) -> f32 {
    extreme(a, b, greater, Nans::Ignored)
}

#[inline(always)]
fn extreme3(a: f32, b: f32, c: f32, greater: [bool; 2], nans: Nans) -> f32 {
    // The first step makes a signalling NaN quiet.
    let first = extreme(a, b, greater[0], nans);
    extreme(if first.is_nan() { f32::NAN } else { first }, c, greater[1], nans)
}

#[inline(always)]
fn median(a: f32, b: f32, c: f32, nans: Nans) -> f32 {
    let least = extreme(a, b, false, nans);
    let most = extreme(a, b, true, nans);
    let ordered = extreme(least, extreme(most, c, false, nans), true, nans);
    if a.is_nan() | b.is_nan() | c.is_nan() { extreme3(a, b, c, [false; 2], nans) } else { ordered }
}

/// Two steps, each to the greater or the lesser.
macro_rules! chained {
    ($level:expr, $element:expr, $greater:expr, $nans:expr) => {
        match $element {
            Element::F32 => rows!($level, |a: f32, b: f32, c: f32| -> f32 { extreme3(a, b, c, $greater, $nans) }),
            _ => rare!(|a: F16, b: F16, c: F16| -> F16 { F16(extreme3(a.0, b.0, c.0, $greater, $nans)) }),
        }
    };
}

macro_rules! extremes {
    ($level:expr, $verb:expr, $element:expr, $nans:expr) => {
        match ($verb, $element) {
            (Min, Element::F32) => rows!($level, |a: f32, b: f32| -> f32 { extreme(a, b, false, $nans) }),
            (Max, Element::F32) => rows!($level, |a: f32, b: f32| -> f32 { extreme(a, b, true, $nans) }),
            (Min, Element::F64) => rows!($level, |a: f64, b: f64| -> f64 { extreme(a, b, false, $nans) }),
            (Max, Element::F64) => rows!($level, |a: f64, b: f64| -> f64 { extreme(a, b, true, $nans) }),
            (Min, _) => rows!($level, |a: F16, b: F16| -> F16 { F16(extreme(a.0, b.0, false, $nans)) }),
            (Max, _) => rows!($level, |a: F16, b: F16| -> F16 { F16(extreme(a.0, b.0, true, $nans)) }),
            (Min3, _) => chained!($level, $element, [false, false], $nans),
            (Max3, _) => chained!($level, $element, [true, true], $nans),
            (Minmax, _) => chained!($level, $element, [false, true], $nans),
            (Maxmin, _) => chained!($level, $element, [true, false], $nans),
            (Med3, Element::F32) => rows!($level, |a: f32, b: f32, c: f32| -> f32 { median(a, b, c, $nans) }),
            (Med3, _) => {
                rare!(|a: F16, b: F16, c: F16| -> F16 { F16(median(a.0, b.0, c.0, $nans)) })
            }
            _ => return None,
        }
    };
}

pub(super) fn recipe(signature: Signature, e: &Emitter) -> Option<Recipe> {
    let Signature { verb, source, .. } = signature;
    if !matches!(source, Element::F16 | Element::F32 | Element::F64) {
        return None;
    }
    // "minimum" and "maximum" are IEEE 754-2019's, in which any NaN wins.
    let where_nans_win = match verb {
        Minimum => Some(Min),
        Maximum => Some(Max),
        Minimum3 => Some(Min3),
        Maximum3 => Some(Max3),
        MinimumMaximum => Some(Minmax),
        MaximumMinimum => Some(Maxmin),
        _ => None,
    };
    let recipe = if let Some(verb) = where_nans_win {
        extremes!(e.level, verb, source, Nans::Win).always_quieting()
    } else if e.mode.is_ieee() {
        extremes!(e.level, verb, source, Nans::SignallingWins).compiled_if(float_rules::find(signature))
    } else {
        let rule = float_rules::ignoring_nans(verb).filter(|_| source == Element::F32);
        extremes!(e.level, verb, source, Nans::Ignored).compiled_if(rule)
    };
    Some(recipe.denormals(Denormals::OutputKept))
}
