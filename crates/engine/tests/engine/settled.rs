//! Values on which a second emulator disagreed, as the manuals settle them.

use wavetank_isa::Target::{Gfx950, Gfx1201};

use crate::harness::*;

#[test]
fn vector_results() {
    const SIGN: u32 = 1 << 31;
    const NAN: u32 = 0x7fc0_0001;
    let cases: [(&str, [u32; 3], u32); 20] = [
        // Conversions to integers saturate, and give zero for NaN.
        ("v_cvt_i32_f32 v8, v0", [0x7027_f280, 0, 0], !SIGN),
        ("v_cvt_u32_f32 v8, v0", [NAN, 0, 0], 0),
        ("v_cvt_pk_i16_i32 v8, v0, v1", [0x3e96_5d40, 0x85ec_ef3b, 0], 0x8000_7fff),
        ("v_cvt_pknorm_i16_f32 v8, v0, v1", [(-6f32).to_bits(), 9f32.to_bits(), 0], 0x7fff_8001),
        ("v_cvt_pk_u8_f32 v8, v0, v1, v2", [1.75f32.to_bits(), 3, 0xe522_3c6f], 0x0222_3c6f),
        ("v_cvt_pkrtz_f16_f32 v8, v0, v1", [0xddf6_408c, 0x8080_0000, 0], 0x8000_fbff),
        ("v_cvt_off_f32_i4 v8, v0", [0x807f_ffff, 0, 0], (-0.0625f32).to_bits()),
        // Only 24 bits of each factor count.
        ("v_mul_u32_u24 v8, v0, v1", [0x7f00_0002, 0x0100_0003, 0], 6),
        ("v_mul_hi_i32_i24 v8, v0, v1", [0x0080_0000, 0x7f00_0400, 0], -2i32 as u32),
        ("v_rndne_f32 v8, v0", [0x8080_0000, 0, 0], SIGN),
        ("v_fract_f32 v8, v0", [0x8970_e61c, 0, 0], 0x3f7f_ffff),
        ("v_frexp_mant_f32 v8, v0", [0x33, 0, 0], 0x3f4c_0000),
        ("v_frexp_exp_i32_f32 v8, v0", [0; 3], 0),
        ("v_ldexp_f32 v8, v0, v1", [0x7f80_0000, 0xc107_5fe4, 0], 0x7f80_0000),
        ("v_minimum3_f32 v8, v0, v1, v2", [NAN, 0xff80_0000, 0], NAN),
        ("v_pk_min_f16 v8, v0, v1", [0x7e00_3c00, 0x4000_7e00, 0], 0x4000_3c00),
        // These flush denormals whatever the mode.
        ("v_rcp_f32 v8, v0", [0x7f7f_ffff, 0, 0], 0),
        ("v_sqrt_f32 v8, v0", [0x807f_ffff, 0, 0], SIGN),
        // An instruction that can choose its half leaves the other alone.
        ("v_mad_u16 v8, v0, v1, v2", [2, 3, 4], MARKER & !0xffff | 10),
        ("v_add_u32_dpp v8, v0, v1 quad_perm:[1,0,0,0] row_mask:0x0 bank_mask:0xf", [1, 2, 0], MARKER),
    ];
    for (text, sources, expected) in cases {
        assert_eq!(State::on(Gfx950).uniform(&sources).run(text).v[8][5], expected, "{text}");
    }
}

#[test]
fn lane_masks() {
    let before = State { exec: 0b0110, vcc: u64::MAX, ..State::on(Gfx950).uniform(&[u32::MAX, 1]) };
    assert_eq!(before.run("v_add_co_u32 v8, vcc, v0, v1").vcc, 0b0110);
    let after = before.with(1, |lane| lane).run("v_cmpx_gt_u32 vcc, 2, v1");
    assert_eq!((after.vcc, after.exec), (0b0010, 0b0010));

    let before = State::wave32(Gfx1201).uniform(&[u32::MAX, 1, u32::MAX, u32::MAX]);
    assert_eq!(before.run("v_mad_co_u64_u32 v[8:9], s4, v0, v1, v[2:3]").s[4], u32::MAX);
    assert_eq!(before.run("v_cmp_ne_u32 vcc_lo, v0, v1 quad_perm:[0,1,2,3] row_mask:0x2 bank_mask:0x1").vcc, 0xf_0000);
}

#[test]
fn scalar_results() {
    let mut before = State::on(Gfx950);
    before.s[..4].copy_from_slice(&[0x40e5_7868, 0xbf80_0000, 0x40, 0]);
    let after = before.run("s_absdiff_i32 s8, s0, s1; s_wqm_b64 s[10:11], s[2:3]; s_bitset1_b64 s[2:3], 35");
    assert_eq!([8, 10, 11, 2, 3].map(|index| after.s[index]), [0x7e9a_8798, 0xf0, 0, 0x40, 8]);
}

#[test]
fn a_pair_of_equal_lds_offsets_writes_the_first_datum() {
    let before = State { lds: vec![0; 256], ..State::on(Gfx950).uniform(&[8, 1, 2]) };
    assert_eq!(words(&before.run("ds_write2_b32 v0, v1, v2").lds)[2], 1);
}

#[test]
fn a_half_can_be_the_count_of_a_funnel_shift_or_the_classes_of_a_test() {
    const POSITIVE_NORMAL: u32 = 1 << 8;
    let mut before = State::wave32(Gfx1201).uniform(&[0x1122_3344, 0x5566_7788, 8 << 16, 0x3c00]);
    before.s[0] = 16 << 16;
    before.s[1] = POSITIVE_NORMAL << 16;
    assert_eq!(before.run("v_alignbit_b32 v8, v0, v1, v2.h op_sel:[0,0,1,0]").v[8][0], 0x4455_6677);
    assert_eq!(before.run("v_alignbit_b32 v8, v0, v1, s0 op_sel:[0,0,1,0]").v[8][0], 0x3344_5566);
    assert_eq!(before.run("v_cmp_class_f16_e64 s4, v3.l, s1 op_sel:[0,1,0]").s[4], u32::MAX);
}
