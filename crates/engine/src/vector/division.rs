//! The three helpers of the compiler's full-precision division, which scale its operands out of the ranges where
//! the Newton steps would overflow or lose bits, and scale the quotient back.

use wavetank_isa::{Element, Verb};
use wavetank_num::{Format, Overflow, Rounding, power_of_two};

use super::{
    Signature,
    exact::Rounder,
    float_rules,
    recipe::{Denormals, Recipe, rare, rows},
    rules,
};
use crate::{
    ops::{Arg, Emitter, F16, Lowered, NanOrder},
    simd::Level,
    wave::{RowId, Scalar, lanes_of, slot},
};

/// The power of two by which operands are scaled.
const fn step(format: Format) -> i32 {
    if format.bits() == 32 { 64 } else { 128 }
}

/// `$spread` is the difference of exponents from which a quotient is too large or too small to refine, and `$faint`
/// the greatest exponent of a numerator whose remainder would underflow.
macro_rules! helpers {
    ($module:ident, $T:ty, $format:expr, $spread:expr, $faint:expr) => {
        mod $module {
            use super::*;

            const FORMAT: Format = $format;

            #[inline(always)]
            fn exponent(value: $T) -> i32 {
                (value.abs().to_bits() >> FORMAT.fraction_bits()) as i32
            }

            /// Scales `value`, which is one of the other two, and says whether the quotient must be scaled back.
            #[inline(always)]
            pub fn scale(value: $T, denominator: $T, numerator: $T) -> ($T, bool) {
                let up = power_of_two(step(FORMAT)) as $T;
                let down = power_of_two(-step(FORMAT)) as $T;
                let above = exponent(numerator);
                let below = exponent(denominator);
                let huge = above - below >= $spread;
                let tiny = above - below <= -$spread;
                let reciprocal_underflows = below >= 2 * FORMAT.bias() - 1;
                let (of_denominator, of_numerator) = match () {
                    () if huge => (up, 1.0),
                    () if below == 0 => (up, up),
                    () if reciprocal_underflows => (down, if tiny { 1.0 } else { down }),
                    () if tiny => (1.0, up),
                    () if above <= $faint => (up, up),
                    () => (1.0, 1.0),
                };
                let scaled = value * if value == denominator { of_denominator } else { of_numerator };
                let zero = (numerator == 0.0) | (denominator == 0.0);
                (if zero { <$T>::NAN } else { scaled }, huge | tiny)
            }

            /// Whether the quotient is too small even for a denormal.
            #[inline(always)]
            pub fn vanishes(numerator: $T, denominator: $T) -> bool {
                exponent(numerator) - exponent(denominator) < -(FORMAT.bias() + FORMAT.fraction_bits() as i32)
            }

            /// Takes the numerator first, so that its NaN is the one that propagates.
            #[inline(always)]
            pub fn fix(numerator: $T, denominator: $T, quotient: $T) -> $T {
                let vanishes = vanishes(numerator, denominator);
                let infinite = (denominator == 0.0) | numerator.is_infinite();
                let zero = (numerator == 0.0) | denominator.is_infinite();
                let magnitude = if infinite | !quotient.is_finite() { <$T>::INFINITY } else { quotient.abs() };
                let magnitude = if !infinite & (zero | vanishes) { 0.0 } else { magnitude };
                let signed = magnitude.copysign(<$T>::from_bits(numerator.to_bits() ^ denominator.to_bits()));
                if infinite & zero | numerator.is_nan() | denominator.is_nan() { <$T>::NAN } else { signed }
            }
        }
    };
}

helpers!(single, f32, Format::F32, 96, 24);
helpers!(double, f64, Format::F64, 768, 53);

/// The `fixup` recipes take their sources in reverse.
#[rustfmt::skip]
pub(super) fn recipe(signature: Signature, level: Level) -> Option<Recipe> {
    let scale = |recipe: Recipe| recipe.nan_order(NanOrder::ZeroFirst);
    let fmas = |recipe: Recipe| recipe.denormals(Denormals::InputsKept).nan_order(NanOrder::ProductFirst).always_quieting();
    let fixup = |recipe: Recipe| recipe.denormals(Denormals::QuotientKept).nan_order(NanOrder::TwoSources).always_quieting();
    Some(match (signature.verb, signature.source) {
        (Verb::DivScale, Element::F32) => scale(rows!(level, |a: f32, b: f32, c: f32| -> (f32, bool) { single::scale(a, b, c) })).compiled_wide(|[a, b, c], _| {
            let (scaled, flags) = float_rules::divide_scale(a.low, b.low, c.low);
            rules::flagged(scaled, flags)
        }),
        (Verb::DivScale, Element::F64) => scale(rows!(level, |a: f64, b: f64, c: f64| -> (f64, bool) { double::scale(a, b, c) })),
        (Verb::DivFmas, Element::F32) => fmas(rows!(level, |a: f32, b: f32, c: f32| -> f32 { a.mul_add(b, c) })),
        (Verb::DivFmas, Element::F64) => fmas(rows!(level, |a: f64, b: f64, c: f64| -> f64 { a.mul_add(b, c) })),
        (Verb::DivFixup, Element::F32) => fixup(rows!(level, |a: f32, b: f32, c: f32| -> f32 { single::fix(a, b, c) })),
        (Verb::DivFixup, Element::F64) => fixup(rows!(level, |a: f64, b: f64, c: f64| -> f64 { double::fix(a, b, c) })),
        (Verb::DivFixup, Element::F16) => fixup(rare!(|a: F16, b: F16, c: F16| -> F16 { F16(single::fix(a.0, b.0, c.0)) })),
        _ => return None,
    })
}

/// `v_div_fixup` in any mode, which decides what a quotient of ordinary numbers overflows and underflows to.
pub(super) fn fix_rounded([numerator, denominator, quotient]: [f64; 3], rounder: Rounder) -> u64 {
    const OUT_OF_RANGE: i32 = 5000;
    let (fixed, vanishes) = if rounder.format == Format::F64 {
        (double::fix(numerator, denominator, quotient), double::vanishes(numerator, denominator))
    } else {
        let [numerator, denominator, quotient] = [numerator, denominator, quotient].map(|value| value as f32);
        (single::fix(numerator, denominator, quotient).into(), single::vanishes(numerator, denominator))
    };
    let is_ordinary = [numerator, denominator].iter().all(|value| value.is_finite() && *value != 0.0);
    if is_ordinary && (vanishes || fixed.is_infinite()) {
        rounder.product(fixed.signum(), 1.0, if vanishes { -OUT_OF_RANGE } else { OUT_OF_RANGE })
    } else {
        rounder.format.encode(fixed, Rounding::NearestEven, Overflow::Escape)
    }
}

/// The power of two that undoes the scaling. A quotient that was scaled at all is either far above one or far below it.
pub(super) fn scale_back(format: Format, quotient: f64) -> i32 {
    if quotient.abs() >= 2.0 { step(format) } else { -step(format) }
}

/// `v_div_fmas`: a multiply-add that is scaled back, before its one rounding, in the lanes of VCC.
pub(super) fn scaled_fma(e: &mut Emitter, fma: &Recipe, dst: RowId, args: [Arg; 3], format: Format) -> Lowered {
    let dwords = fma.output.dwords();
    let result = e.temporary(dwords)?;
    fma.emit(e, result, &args)?;
    e.effect(move |wave| {
        for lane in lanes_of(wave.exec() & wave.pair(slot::VCC)) {
            let values = args.map(|arg| format.decode(arg.lane(wave, lane, dwords)));
            let bits = format.fused(values, scale_back(format, values[2]), Rounding::NearestEven, Overflow::Escape);
            // Scaling does not change a NaN.
            if !format.is_nan(bits) {
                wave.set_lane(result, lane, dwords, bits);
            }
        }
    });
    e.compile_as(|segment, _| {
        let scaled = segment.exec() & segment.mask(Scalar::register(slot::VCC));
        segment.guard(scaled.is_zero());
        Some(())
    });
    super::steps::copy(e, dst, Arg::Row(result), dwords)
}
