//! Minima, maxima and medians of floats.

use super::recipe::{Denormals, Recipe, rare, rows};
use crate::code::{Emitter, F16, Lane};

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

#[inline(always)]
fn extreme3(a: f32, b: f32, c: f32, greater: [bool; 2], nans: Nans) -> f32 {
    // The first step makes a signalling NaN quiet.
    let first = extreme(a, b, greater[0], nans);
    extreme(if first.is_nan() { f32::NAN } else { first }, c, greater[1], nans)
}

#[inline(always)]
fn median(a: f32, b: f32, c: f32, nans: Nans) -> f32 {
    let (least, most) = (extreme(a, b, false, nans), extreme(a, b, true, nans));
    let ordered = extreme(least, extreme(most, c, false, nans), true, nans);
    if a.is_nan() | b.is_nan() | c.is_nan() { extreme3(a, b, c, [false; 2], nans) } else { ordered }
}

/// Two steps, each to the greater or the lesser.
macro_rules! chained {
    ($level:expr, $type_name:expr, $greater:expr, $nans:expr) => {
        match $type_name {
            "f32" => rows!($level, |a: f32, b: f32, c: f32| -> f32 { extreme3(a, b, c, $greater, $nans) }),
            _ => rare!(|a: F16, b: F16, c: F16| -> F16 { F16(extreme3(a.0, b.0, c.0, $greater, $nans)) })
                .keeping_other_half(),
        }
    };
}

macro_rules! extremes {
    ($level:expr, $stem:expr, $type_name:expr, $nans:expr) => {
        match ($stem, $type_name) {
            ("min", "f32") => rows!($level, |a: f32, b: f32| -> f32 { extreme(a, b, false, $nans) }),
            ("max", "f32") => rows!($level, |a: f32, b: f32| -> f32 { extreme(a, b, true, $nans) }),
            ("min", "f64") => rows!($level, |a: f64, b: f64| -> f64 { extreme(a, b, false, $nans) }),
            ("max", "f64") => rows!($level, |a: f64, b: f64| -> f64 { extreme(a, b, true, $nans) }),
            ("min", _) => rows!($level, |a: F16, b: F16| -> F16 { F16(extreme(a.0, b.0, false, $nans)) }),
            ("max", _) => rows!($level, |a: F16, b: F16| -> F16 { F16(extreme(a.0, b.0, true, $nans)) }),
            ("min3", _) => chained!($level, $type_name, [false, false], $nans),
            ("max3", _) => chained!($level, $type_name, [true, true], $nans),
            ("minmax", _) => chained!($level, $type_name, [false, true], $nans),
            ("maxmin", _) => chained!($level, $type_name, [true, false], $nans),
            ("med3", "f32") => rows!($level, |a: f32, b: f32, c: f32| -> f32 { median(a, b, c, $nans) }),
            ("med3", _) => {
                rare!(|a: F16, b: F16, c: F16| -> F16 { F16(median(a.0, b.0, c.0, $nans)) }).keeping_other_half()
            }
            _ => return None,
        }
    };
}

pub(super) fn recipe(name: &str, e: &Emitter) -> Option<Recipe> {
    let (stem, type_name) =
        name.strip_prefix("v_")?.split_once('_').filter(|parts| matches!(parts.1, "f16" | "f32" | "f64"))?;
    // "minimum" and "maximum" are IEEE 754-2019's, in which any NaN wins.
    let recipe = if stem.contains("imum") {
        extremes!(e.level, &*stem.replace("imum", ""), type_name, Nans::Win).always_quieting()
    } else if e.mode.is_ieee() {
        extremes!(e.level, stem, type_name, Nans::SignallingWins).known_as(name)
    } else {
        extremes!(e.level, stem, type_name, Nans::Ignored).known_as(&format!("{name}, ignoring NaN"))
    };
    Some(recipe.denormals(Denormals::OutputKept))
}
