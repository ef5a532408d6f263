//! Conversions between integers and floats of 16 bits or more.

use wavetank_isa::{Element as E, Verb::*};
use wavetank_num::{Format, Overflow, Rounding, bf16_from_f32, f16_from_f32, f16_to_f32, i32_from_f32, u32_from_f32};

use super::{
    Signature,
    recipe::{A, Recipe, rare, rows},
};
use crate::{
    bits::quieted,
    ops::{Bf16, Emitter, F16, F16Pair, Lane},
};

#[inline(always)]
fn quiet_f16(value: f32) -> u32 {
    f16_from_f32(quieted(value))
}

#[inline(always)]
fn f16_toward_zero(value: f32) -> u32 {
    let nearest = quiet_f16(value);
    nearest.wrapping_sub(u32::from(f16_to_f32(nearest).abs() > value.abs()))
}

fn f16_at_random(bits: u32, random: u32) -> u32 {
    Format::F16.encode(f32::from_bits(bits).into(), Rounding::Stochastic(random), Overflow::Escape) as u32
}

#[inline(always)]
fn signed_norm(value: f32) -> u32 {
    i32_from_f32((f64::from(value).clamp(-1.0, 1.0) * 32767.0).round_ties_even() as f32) as u32 & 0xffff
}

#[inline(always)]
fn unsigned_norm(value: f32) -> u32 {
    u32_from_f32((f64::from(value).clamp(0.0, 1.0) * 65535.0).round_ties_even() as f32)
}

/// Where the manuals have a NaN become zero, the conversions that round down and to nearest saturate it by its sign.
#[inline(always)]
fn nan_as_infinity(value: f32) -> f32 {
    if value.is_nan() { f32::INFINITY.copysign(value) } else { value }
}

#[inline(always)]
fn with_byte(value: f32, index: u32, rest: u32) -> u32 {
    let shift = index % 4 * 8;
    rest & !(0xff << shift) | u32_from_f32(value).min(0xff) << shift
}

#[rustfmt::skip]
pub(super) fn recipe(signature: Signature, e: &Emitter) -> Option<Recipe> {
    let level = e.level;
    Some(match (signature.verb, signature.result, signature.source) {
        (Cvt, E::F32, E::I32) => rows!(level, [A] |a: i32| -> f32 { a as f32 }),
        (Cvt, E::F32, E::U32) => rows!(level, [A] |a: u32| -> f32 { a as f32 }),
        (Cvt, E::I32, E::F32) => rows!(level, |a: f32| -> i32 { i32_from_f32(a) }),
        (Cvt, E::U32, E::F32) => rows!(level, |a: f32| -> u32 { u32_from_f32(a) }),
        (CvtFlr, E::I32, E::F32) => rows!(level, |a: f32| -> i32 { i32_from_f32(nan_as_infinity(a).floor()) }),
        (CvtRpi, E::I32, E::F32) => rare!(|a: f32| -> i32 { (f64::from(nan_as_infinity(a)) + 0.5).floor() as i32 }),
        (CvtUbyte, E::F32, E::U8) => rows!(level, |a: i32| -> f32 { (a & 0xff) as f32 }),
        (CvtOff, E::F32, E::I4) => rare!(|a: i32| -> f32 { (a << 28 >> 28) as f32 / 16.0 }),
        (Cvt, E::F64, E::I32) => rows!(level, |a: i32| -> f64 { a.into() }),
        (Cvt, E::F64, E::U32) => rows!(level, |a: u32| -> f64 { a.into() }),
        (Cvt, E::I32, E::F64) => rows!(level, |a: f64| -> i32 { a as i32 }),
        (Cvt, E::U32, E::F64) => rows!(level, |a: f64| -> u32 { a as u32 }),
        (Cvt, E::F64, E::F32) => rows!(level, |a: f32| -> f64 { a.into() }),
        (Cvt, E::F32, E::F64) => rows!(level, |a: f64| -> f32 { a as f32 }),
        (Cvt, E::F16, E::F32) => rows!(level, |a: f32| -> F16 { F16(a) }),
        (Cvt, E::F32, E::F16) => rows!(level, |a: F16| -> f32 { a.0 }),
        (Cvt, E::F32, E::Bf16) => rows!(level, |a: Bf16| -> u32 { u32::from(a.0) << 16 }),
        (Cvt, E::F16, E::U16) => rows!(level, |a: u16| -> F16 { F16(a.into()) }),
        (Cvt, E::F16, E::I16) => rows!(level, |a: i16| -> F16 { F16(a.into()) }),
        (Cvt, E::U16, E::F16) => rare!(|a: F16| -> u16 { a.0 as u16 }),
        (Cvt, E::I16, E::F16) => rare!(|a: F16| -> i16 { a.0 as i16 }),
        (CvtPk, E::F16, E::F32) => rows!(level, |a: f32, b: f32| -> F16Pair { F16Pair(quiet_f16(a) | quiet_f16(b) << 16) }),
        (CvtPkrtz, E::F16, E::F32) => rows!(level, |a: f32, b: f32| -> F16Pair { F16Pair(f16_toward_zero(a) | f16_toward_zero(b) << 16) }),
        (CvtPk, E::Bf16, E::F32) => rows!(level, |a: f32, b: f32| -> u32 { bf16_from_f32(a) | bf16_from_f32(b) << 16 }),
        (CvtPkRandom, E::Bf16, E::F32) => rare!(|a: u32, b: u32, random: u32| -> u32 {
            a.wrapping_add(random & 0xffff) >> 16 | b.wrapping_add(random >> 16) & 0xffff_0000
        }),
        (CvtPkRandom, E::F16, E::F32) => rare!(|a: u32, b: u32, random: u32| -> u32 {
            f16_at_random(a, random << 16) | f16_at_random(b, random & 0xffff_0000) << 16
        }),
        (Pack, E::B32, E::F16) if e.quiets_nans() => rows!(level, |a: F16, b: F16| -> u32 { quiet_f16(a.0) | quiet_f16(b.0) << 16 }),
        (Pack, E::B32, E::F16) => rows!(level, |a: F16, b: F16| -> u32 { a.words()[0] | b.words()[0] << 16 }),
        (CvtNorm, E::I16, E::F16) => rare!(|a: F16| -> u16 { signed_norm(a.0) as u16 }),
        (CvtNorm, E::U16, E::F16) => rare!(|a: F16| -> u16 { unsigned_norm(a.0) as u16 }),
        (CvtPknorm, E::I16, E::F32) => rare!(|a: f32, b: f32| -> u32 { signed_norm(a) | signed_norm(b) << 16 }),
        (CvtPknorm, E::U16, E::F32) => rare!(|a: f32, b: f32| -> u32 { unsigned_norm(a) | unsigned_norm(b) << 16 }),
        (CvtPknorm, E::I16, E::F16) => rare!(|a: F16, b: F16| -> u32 { signed_norm(a.0) | signed_norm(b.0) << 16 }),
        (CvtPknorm, E::U16, E::F16) => rare!(|a: F16, b: F16| -> u32 { unsigned_norm(a.0) | unsigned_norm(b.0) << 16 }),
        (CvtPk, E::U16, E::F32) => rare!(|a: f32, b: f32| -> u32 { u32::from(a as u16) | u32::from(b as u16) << 16 }),
        (CvtPk, E::I16, E::F32) => rare!(|a: f32, b: f32| -> u32 { u32::from(a as i16 as u16) | u32::from(b as i16 as u16) << 16 }),
        (CvtInsertByte, E::U8, E::F32) => match e.mode.rounding(Format::F32) {
            Rounding::NearestEven => rare!(|a: f32, b: u32, c: u32| -> u32 { with_byte(a.round_ties_even(), b, c) }),
            Rounding::Up => rare!(|a: f32, b: u32, c: u32| -> u32 { with_byte(a.ceil(), b, c) }),
            _ => rare!(|a: f32, b: u32, c: u32| -> u32 { with_byte(a, b, c) }),
        },
        _ => return None,
    })
}
