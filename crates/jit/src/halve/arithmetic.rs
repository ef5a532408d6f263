//! AVX-512's arithmetic and comparisons, in AVX2.

use iced_x86::Code::{self as Opcode, *};

use super::half::{Half, Signs};
use crate::{FloatTest, graph::Instruction};

/// The same instruction on eight lanes, if there is one.
fn counterpart(opcode: Opcode) -> Option<Opcode> {
    Some(match opcode {
        EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32 => VEX_Vpaddd_ymm_ymm_ymmm256,
        EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32 => VEX_Vpsubd_ymm_ymm_ymmm256,
        EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32 => VEX_Vpmulld_ymm_ymm_ymmm256,
        EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64 => VEX_Vpmuludq_ymm_ymm_ymmm256,
        EVEX_Vpmuldq_zmm_k1z_zmm_zmmm512b64 => VEX_Vpmuldq_ymm_ymm_ymmm256,
        EVEX_Vpandd_zmm_k1z_zmm_zmmm512b32 => VEX_Vpand_ymm_ymm_ymmm256,
        EVEX_Vpord_zmm_k1z_zmm_zmmm512b32 => VEX_Vpor_ymm_ymm_ymmm256,
        EVEX_Vpxord_zmm_k1z_zmm_zmmm512b32 => VEX_Vpxor_ymm_ymm_ymmm256,
        EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8 => VEX_Vpslld_ymm_ymm_imm8,
        EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8 => VEX_Vpsrld_ymm_ymm_imm8,
        EVEX_Vpsrad_zmm_k1z_zmmm512b32_imm8 => VEX_Vpsrad_ymm_ymm_imm8,
        EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32 => VEX_Vpsllvd_ymm_ymm_ymmm256,
        EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32 => VEX_Vpsrlvd_ymm_ymm_ymmm256,
        EVEX_Vpsravd_zmm_k1z_zmm_zmmm512b32 => VEX_Vpsravd_ymm_ymm_ymmm256,
        EVEX_Vpminud_zmm_k1z_zmm_zmmm512b32 => VEX_Vpminud_ymm_ymm_ymmm256,
        EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32 => VEX_Vpminsd_ymm_ymm_ymmm256,
        EVEX_Vpmaxud_zmm_k1z_zmm_zmmm512b32 => VEX_Vpmaxud_ymm_ymm_ymmm256,
        EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32 => VEX_Vpmaxsd_ymm_ymm_ymmm256,
        EVEX_Vpshufd_zmm_k1z_zmmm512b32_imm8 => VEX_Vpshufd_ymm_ymmm256_imm8,
        EVEX_Vpshufb_zmm_k1z_zmm_zmmm512 => VEX_Vpshufb_ymm_ymm_ymmm256,
        EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er => VEX_Vaddps_ymm_ymm_ymmm256,
        EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er => VEX_Vsubps_ymm_ymm_ymmm256,
        EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er => VEX_Vmulps_ymm_ymm_ymmm256,
        EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae => VEX_Vminps_ymm_ymm_ymmm256,
        EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae => VEX_Vmaxps_ymm_ymm_ymmm256,
        EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er => VEX_Vdivps_ymm_ymm_ymmm256,
        EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er => VEX_Vsqrtps_ymm_ymmm256,
        EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae => VEX_Vroundps_ymm_ymmm256_imm8,
        EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er => VEX_Vcvtdq2ps_ymm_ymmm256,
        EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae => VEX_Vcvttps2dq_ymm_ymmm256,
        EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae => VEX_Vcmpps_ymm_ymm_ymmm256_imm8,
        _ => return None,
    })
}

pub(super) fn vector<'a>(instruction: Instruction, a: Half<'a>, second: Option<Half<'a>>) -> Signs<'a> {
    if let Some(opcode) = counterpart(instruction.opcode) {
        return a.apply(opcode, second, instruction.immediate).into();
    }
    let b = second.unwrap_or(a);
    let immediate = instruction.immediate.unwrap_or_default();
    match instruction.opcode {
        EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8 => compare(a, b, immediate, true),
        EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8 => compare(a, b, immediate, false),
        EVEX_Vptestnmd_kr_k1_zmm_zmmm512b32 => (a & b).equals(a.like(0)).into(),
        EVEX_Vrangeps_zmm_k1z_zmm_zmmm512b32_imm8_sae => float_extreme(a, b, immediate & 1 != 0).into(),
        EVEX_Vscalefps_zmm_k1z_zmm_zmmm512b32_er => scale(a, b).into(),
        EVEX_Vcvtudq2ps_zmm_k1z_zmmm512b32_er => from_unsigned(a).into(),
        EVEX_Vcvttps2udq_zmm_k1z_zmmm512b32_sae => to_unsigned(a).into(),
        other => unreachable!("{other:?} has no AVX2 form"),
    }
}

/// A predicate is 0 for equal, 1 for less and 2 for at most, and 4 more for the opposite.
fn compare<'a>(a: Half<'a>, b: Half<'a>, predicate: u8, is_signed: bool) -> Signs<'a> {
    let at_most = |a: Half<'a>, b| match is_signed {
        true => !Signs::from(a.exceeds(b)),
        false => a.binary(VEX_Vpminud_ymm_ymm_ymmm256, b).equals(a).into(),
    };
    let holds = match predicate % 4 {
        0 => a.equals(b).into(),
        1 => !at_most(b, a),
        _ => at_most(a, b),
    };
    if predicate < 4 { holds } else { !holds }
}

fn float(like: Half<'_>, value: f32) -> Half<'_> {
    like.like(value.to_bits())
}

/// A quiet NaN gives way to a number, and a signalling one makes the result a quiet NaN.
fn float_extreme<'a>(a: Half<'a>, b: Half<'a>, is_greater: bool) -> Half<'a> {
    let or_other = |own: Half<'a>, other| own.float_is(FloatTest::Unordered, own).choose(other, own);
    let x = or_other(a, b);
    let y = or_other(b, a);
    // Of two zeros, these instructions give the second.
    let extreme = match is_greater {
        true => x.binary(VEX_Vmaxps_ymm_ymm_ymmm256, y) & y.binary(VEX_Vmaxps_ymm_ymm_ymmm256, x),
        false => x.binary(VEX_Vminps_ymm_ymm_ymmm256, y) | y.binary(VEX_Vminps_ymm_ymm_ymmm256, x),
    };
    let is_computed = |source: &Half| {
        let quieting = [VEX_Vaddps_ymm_ymm_ymmm256, VEX_Vmulps_ymm_ymm_ymmm256, VEX_Vfmadd231ps_ymm_ymm_ymmm256];
        source.opcode().is_some_and(|opcode| quieting.contains(&opcode))
    };
    let is_quiet = |source: Half<'a>| source.binary(VEX_Vaddps_ymm_ymm_ymmm256, float(source, -0.0)).equals(source);
    let are_quiet = [a, b].into_iter().filter(|source| !is_computed(source)).map(is_quiet).reduce(|a, b| a & b);
    are_quiet.map_or(extreme, |are_quiet| are_quiet.choose(extreme, float(a, f32::NAN)))
}

/// Three multiplications by powers of two, of which at most one rounds: a step down is taken only if more than 24
/// powers remain, so where it leaves a denormal, the result is zero anyway.
fn scale<'a>(value: Half<'a>, exponent: Half<'a>) -> Half<'a> {
    let number = |number: i32| value.like(number as u32);
    let times = |value: Half<'a>, power: Half<'a>| {
        value.binary(VEX_Vmulps_ymm_ymm_ymmm256, (power + number(127)).with_immediate(VEX_Vpslld_ymm_ymm_imm8, 23))
    };
    let bounded = exponent.binary(VEX_Vminps_ymm_ymm_ymmm256, float(value, 381.0));
    let bounded = bounded.binary(VEX_Vmaxps_ymm_ymm_ymmm256, float(value, -330.0));
    let mut value = value;
    let mut left = bounded.apply(VEX_Vcvttps2dq_ymm_ymmm256, None, None);
    for _ in 0..2 {
        let step = left.exceeds(number(127)) & number(127) | number(-126).exceeds(left) & number(-102);
        value = times(value, step);
        left = left - step;
    }
    times(value, left)
}

/// Both parts convert exactly, and their sum rounds once.
fn from_unsigned(value: Half<'_>) -> Half<'_> {
    let parts = [value.with_immediate(VEX_Vpsrld_ymm_ymm_imm8, 16), value & value.like(0xffff)];
    let [high, low] = parts.map(|part| part.apply(VEX_Vcvtdq2ps_ymm_ymmm256, None, None));
    high.multiply_add(float(value, 65536.0), low)
}

fn to_unsigned(value: Half<'_>) -> Half<'_> {
    let beyond_signed = value.binary(VEX_Vsubps_ymm_ymm_ymmm256, float(value, 2f32.powi(31)));
    let [signed, rest] = [value, beyond_signed].map(|lanes| lanes.apply(VEX_Vcvttps2dq_ymm_ymmm256, None, None));
    let is_outside = value.float_is(FloatTest::NotLess, float(value, 2f32.powi(32)))
        | value.float_is(FloatTest::AtMost, float(value, -1.0));
    signed.choose(signed | rest, signed) | is_outside
}
