//! Rounding against LLVM's APFloat and the host's own arithmetic.

use rustc_apfloat::{Float, FloatConvert, Round, ieee};
use wavetank_num::*;

const MODES: [(Rounding, Round); 4] = [
    (Rounding::NearestEven, Round::NearestTiesToEven),
    (Rounding::Up, Round::TowardPositive),
    (Rounding::Down, Round::TowardNegative),
    (Rounding::TowardZero, Round::TowardZero),
];

/// Random bits that favour ties, cancellation and both ends of the range.
fn edgy(rng: &mut fastrand::Rng, format: Format) -> u64 {
    let bits = rng.u64(..) >> (64 - format.bits());
    let bits = if rng.bool() { bits & u64::MAX << rng.u32(..=format.fraction_bits()) } else { bits };
    let exponent = match rng.u32(..5) {
        0 => rng.u64(..3),
        1 => 2 * format.bias() as u64 + rng.u64(..2),
        2 | 3 => format.bias() as u64 + rng.u64(..4),
        _ => return bits,
    };
    bits & !format.exponent_mask() | exponent << format.fraction_bits()
}

fn check_fused<F: Float>(format: Format) {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..30_000 {
        let operands = [(); 3].map(|()| edgy(&mut rng, format));
        let [a, b, c] = operands.map(|bits| F::from_bits(bits.into()));
        for (ours, theirs) in MODES {
            let got = format.fused(operands.map(|bits| format.decode(bits)), 0, ours, Overflow::Escape);
            let expected = a.mul_add_r(b, c, theirs).value;
            let same = if expected.is_nan() { format.is_nan(got) } else { u128::from(got) == expected.to_bits() };
            assert!(same, "{operands:x?} {ours:?}: {got:x}, not {:x}", expected.to_bits());
        }
    }
}

#[test]
fn fused_matches_apfloat_in_every_mode() {
    check_fused::<ieee::Half>(Format::F16);
    check_fused::<ieee::Single>(Format::F32);
    check_fused::<ieee::Double>(Format::F64);
}

fn check_narrowing<F: Float>(format: Format)
where
    ieee::Single: FloatConvert<F>,
{
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..30_000 {
        let near = format.decode(rng.u64(..)) as f32;
        let nudge = (rng.u32(..3) << 22 >> format.fraction_bits()) + rng.u32(..3);
        let value = f32::from_bits(near.to_bits().wrapping_add(nudge).wrapping_sub(1));
        let expected: F = ieee::Single::from_bits(value.to_bits().into()).convert(&mut false).value;
        let got = format.encode(value.into(), Rounding::NearestEven, Overflow::Escape);
        let same = if expected.is_nan() { format.is_nan(got) } else { u128::from(got) == expected.to_bits() };
        assert!(same, "{value:e} in {format:?}: {got:x}, not {:x}", expected.to_bits());
        match format {
            _ if value.is_nan() => {}
            Format::F16 => assert_eq!(u64::from(f16_from_f32(value)), got, "{value:e}"),
            Format::BF16 => assert_eq!(u64::from(bf16_from_f32(value)), got, "{value:e}"),
            _ => {}
        }
    }
}

#[test]
fn narrowing_matches_apfloat() {
    check_narrowing::<ieee::Half>(Format::F16);
    check_narrowing::<ieee::BFloat>(Format::BF16);
    check_narrowing::<ieee::Float8E5M2>(Format::E5M2);
    check_narrowing::<ieee::Float8E4M3FN>(Format::E4M3);
}

#[test]
fn every_f16_widens_exactly_and_comes_back() {
    for bits in 0..=0xffff_u32 {
        let expected: ieee::Single = ieee::Half::from_bits(bits.into()).convert(&mut false).value;
        let got = f16_to_f32(bits);
        assert!(if expected.is_nan() { got.is_nan() } else { u128::from(got.to_bits()) == expected.to_bits() });
        assert_eq!(f16_from_f32(got), bits);
    }
}

#[test]
fn small_formats_have_their_published_values() {
    let values = |format: Format, count| (0..count).map(|bits| format.decode(bits)).collect::<Vec<_>>();
    assert_eq!(values(Format::E2M1, 8), [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0]);
    for (format, smallest, largest) in [
        (Format::E2M3, 0.125, 7.5),
        (Format::E3M2, 0.0625, 28.0),
        (Format::E4M3, 1.0 / 512.0, 448.0),
        (Format::E4M3_FNUZ, 1.0 / 1024.0, 240.0),
        (Format::E5M2_FNUZ, 1.0 / 131_072.0, 57344.0),
    ] {
        assert_eq!((format.decode(1), format.decode(format.largest())), (smallest, largest));
        assert_eq!(format.encode(1e9, Rounding::NearestEven, Overflow::Saturate), format.largest());
    }
    assert!(Format::E4M3_FNUZ.decode(0x80).is_nan());
    assert_eq!(Format::E4M3_FNUZ.encode(-1e-9, Rounding::NearestEven, Overflow::Escape), 0);
    assert_eq!(Format::E4M3_FNUZ.encode(250.0, Rounding::NearestEven, Overflow::Escape), 0x80);
}

#[test]
fn small_formats_widen_to_their_exact_values() {
    for format in
        [Format::E4M3, Format::E5M2, Format::E4M3_FNUZ, Format::E5M2_FNUZ, Format::E2M3, Format::E3M2, Format::E2M1]
    {
        for bits in 0..512 {
            let got = f64::from(format.widen_small(bits));
            let exact = format.decode(bits.into());
            assert!(got.to_bits() == exact.to_bits() || got.is_nan() && exact.is_nan(), "{bits:x} in {format:?}");
        }
    }
}

#[test]
fn stochastic_rounding_goes_up_as_often_as_the_dropped_fraction() {
    let up = |random| Format::E2M1.encode(1.125, Rounding::Stochastic(random), Overflow::Escape) == 3;
    assert_eq!((0..256).filter(|step| up(step << 24)).count(), 64);
}

#[test]
fn half_fma_rounds_once() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..200_000 {
        let operands = [(); 3].map(|()| edgy(&mut rng, Format::F16) as u32);
        let [a, b, c] = operands.map(|bits| ieee::Half::from_bits(bits.into()));
        let expected = a.mul_add(b, c).value;
        let [a, b, c] = operands.map(f16_to_f32);
        let got = fma_to_odd(a, b, c);
        assert!(if expected.is_nan() { got.is_nan() } else { u128::from(f16_from_f32(got)) == expected.to_bits() });
    }
}

/// The addend puts the sum on or near a value halfway between two f16, where rounding twice goes wrong.
#[test]
fn mixed_fma_rounds_once() {
    let mut rng = fastrand::Rng::with_seed(4);
    let mut hard = 0;
    for _ in 0..200_000 {
        let halfway = f32::from_bits(f16_to_f32(rng.u32(..)).to_bits() | 1 << 12);
        let scale = power_of_two(-rng.i32(0..100)) as f32;
        let a = f32::from_bits(rng.u32(0x3f00_0000..0x4400_0000) & u32::MAX << rng.u32(..24)) * scale;
        let b = if rng.bool() { halfway / a } else { f32::from_bits(edgy(&mut rng, Format::F32) as u32) };
        let c = if rng.bool() { (-a).mul_add(b, halfway) } else { f32::from_bits(edgy(&mut rng, Format::F32) as u32) };
        let expected = Format::F16.fused([a, b, c].map(f64::from), 0, Rounding::NearestEven, Overflow::Escape);
        let got = wide_fma_to_odd(a, b, c);
        if Format::F16.is_nan(expected) {
            assert!(got.is_nan());
            continue;
        }
        assert_eq!(u64::from(f16_from_f32(got)), expected, "{a:e} * {b:e} + {c:e}");
        hard += usize::from(u64::from(f16_from_f32(a.mul_add(b, c))) != expected);
    }
    assert!(hard > 10_000, "{hard}");
}

#[test]
fn integer_conversions_match_casts() {
    for value in (0..=u32::MAX).step_by(0x4001).chain((0..512).map(|top| top << 23)).map(f32::from_bits) {
        assert_eq!((u32_from_f32(value), i32_from_f32(value)), (value as u32, value as i32), "{value:e}");
    }
}

#[test]
fn transcendentals_are_near_the_hosts() {
    let close = |got: f32, expected: f64, slack: f64| {
        got.is_nan() && expected.is_nan()
            || got.to_bits().abs_diff((expected as f32).to_bits()) <= 1
            || (f64::from(got) - expected).abs() < slack
    };
    for x in (0..=u32::MAX).step_by(0x8003).chain((0..512).map(|top| top << 23)).map(f32::from_bits) {
        let angle = f64::from(x).fract() * std::f64::consts::TAU;
        assert!(close(exp2(x), f64::from(x).exp2(), 0.0), "exp2 {x:e}");
        assert!(close(log2(x), f64::from(x).log2(), 0.0), "log2 {x:e}");
        // Near a zero, the hardware's slope is a little off, and it keeps only 31 bits of a turn.
        assert!(close(sin_turns(x), angle.sin(), 3e-8), "sin {x:e}");
        assert!(close(cos_turns(x), angle.cos(), 3e-8), "cos {x:e}");
    }
    assert_eq!((exp2(10.0), log2(8.0), sin_turns(0.25), cos_turns(0.5)), (1024.0, 3.0, 1.0, -1.0));
    assert_eq!(two_over_pi_bits(0), (std::f64::consts::FRAC_2_PI * (1u64 << 53) as f64) as u64 - 1);
}
