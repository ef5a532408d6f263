//! Scalar and vector arithmetic. Expected values are worked out from the manuals, or come from the host's IEEE unit.

use wavetank_isa::Target;

use crate::harness::*;

const NAN: u32 = 0xffc0_0000;

fn f(value: f32) -> u32 {
    value.to_bits()
}

/// Each case is code, the values of v0 and up, and what v8 must then hold.
fn check(target: Target, cases: &[(&str, &[u32], u32)]) {
    for &(code, inputs, expected) in cases {
        let mut before = State::on(target).uniform(inputs);
        before.exec = !(1 << 9);
        let after = before.run(code);
        assert_eq!(
            (after.v[8][0], after.v[8][63], after.v[8][9]),
            (expected, expected, MARKER),
            "{code} of {inputs:x?}"
        );
    }
}

#[test]
fn scalar_results_and_scc() {
    for (code, inputs, expected, scc) in [
        ("s_add_u32 s8, s0, s1", [u32::MAX, 2], 1, true),
        ("s_add_i32 s8, s0, s1", [0x7fff_ffff, 1], 0x8000_0000, true),
        ("s_sub_i32 s8, s0, s1", [0, 1], u32::MAX, false),
        ("s_sub_u32 s8, s0, s1; s_subb_u32 s8, 5, 5", [0, 1], u32::MAX, true),
        ("s_bfe_i32 s8, s0, s1", [0xf80, 0x8_0004], 0xffff_fff8, true),
        ("s_bfe_i32 s8, s0, s1", [u32::MAX, 4], 0, false),
        ("s_bfe_u32 s8, s0, s1", [u32::MAX, 0x40_0004], 0x0fff_ffff, true),
        ("s_bfm_b32 s8, s0, s1", [3, 4], 0x70, false),
        ("s_flbit_i32 s8, s0", [0xffff_0000, 0], 16, false),
        ("s_flbit_i32_b64 s8, s[0:1]", [1, 0], 63, false),
        ("s_flbit_i32_i64 s8, s[0:1]", [u32::MAX, u32::MAX], u32::MAX, false),
        ("s_ff0_i32_b32 s8, s0", [7, 0], 3, false),
        ("s_absdiff_i32 s8, s0, s1", [0x8000_0000, 1], 0x7fff_ffff, true),
        ("s_lshl4_add_u32 s8, s0, s1", [0x1000_0001, 1], 17, true),
        ("s_mul_hi_i32 s8, s0, s1", [u32::MAX, 5], u32::MAX, false),
        ("s_mov_b32 s8, s0; s_addk_i32 s8, 0xffff", [5, 0], 4, false),
        ("s_mov_b32 s8, s0; s_mulk_i32 s8, 0xfffe", [5, 0], -10i32 as u32, false),
        ("s_mov_b32 s8, s0; s_cmpk_lt_u32 s8, 0xffff", [0x1_0000, 0], 0x1_0000, false),
        ("s_mov_b32 s8, s0; s_cmpk_lt_i32 s8, 0xffff", [-2i32 as u32, 0], -2i32 as u32, true),
        ("s_mov_b32 s8, s0; s_cmov_b32 s8, 9", [5, 0], 5, false),
        ("s_mov_b32 s8, s0; s_bitset0_b32 s8, 2", [7, 0], 3, false),
        ("s_wqm_b32 s8, s0", [0x0102, 0], 0x0f0f, true),
        ("s_quadmask_b32 s8, s0", [0x0102, 0], 5, true),
        ("s_mov_b32 m0, 1; s_movrels_b32 s8, s0", [3, 4], 4, false),
        ("s_mov_b64 s[8:9], src_private_base; s_mov_b32 s8, s9", [0, 0], 0x2_0000, false),
        ("s_getreg_b32 s8, hwreg(HW_REG_MODE, 4, 6)", [0, 0], 0x3f, false),
    ] {
        let mut before = State::new();
        before.s[..2].copy_from_slice(&inputs);
        let after = before.run(code);
        assert_eq!((after.s[8], after.scc), (expected, scc), "{code}");
    }
}

#[test]
fn integers() {
    check(
        Target::Gfx950,
        &[
            ("v_ffbh_i32 v8, v0", &[0], u32::MAX),
            ("v_ffbh_i32 v8, v0", &[u32::MAX], u32::MAX),
            ("v_ffbh_i32 v8, v0", &[3], 30),
            ("v_bfe_i32 v8, v0, 4, 4", &[0x9f], -7i32 as u32),
            ("v_bfe_i32 v8, v0, 4, 0", &[u32::MAX], 0),
            ("v_alignbyte_b32 v8, v0, v1, 5", &[0x1122_3344, 0x5566_7788], 0x4455_6677),
            ("v_alignbit_b32 v8, v0, v1, 0", &[1, 2], 2),
            ("v_perm_b32 v8, v0, v1, v2", &[0x8000_0044, 0x0000_8099, 0x0c0b_0400], 0x00ff_4499),
            ("v_perm_b32 v8, v0, v1, v2", &[0x8000_0044, 0x0000_8099, 0x0d0a_0908], 0xff00_00ff),
            ("v_mul_hi_i32_i24 v8, v0, v1", &[0x80_0000, 0x7f_ffff], 0xffff_c000),
            ("v_subrev_u32 v8, v0, v1", &[1, 5], 4),
            ("v_sub_u32 v8, v0, v1 clamp", &[1, 5], 0),
            ("v_add_i32 v8, v0, v1 clamp", &[0x7fff_ffff, 5], 0x7fff_ffff),
            ("v_med3_i32 v8, v0, v1, v2", &[u32::MAX, 9, 4], 4),
            ("v_bitop3_b32 v8, v0, v1, v2 bitop3:0x6c", &[0xf0, 0xcc, 0xaa], 0x6c),
            ("v_dot4_i32_i8 v8, v0, v1, 1", &[0xff02_0304, 0x0501_0101], 5),
            ("v_dot8_u32_u4 v8, v0, v1, 0", &[0xffff_ffff, 0x1111_1112], 135),
            ("v_msad_u8 v8, v0, v1, 1", &[0x0a0a_0a0a, 0x0000_0f01], 15),
            ("v_ashr_pk_i8_i32 v8, v0, v1, 1", &[-1000i32 as u32, 6], 0xdead_0380),
        ],
    );
}

#[test]
fn halves_and_sub_dwords() {
    check(
        Target::Gfx950,
        &[
            ("v_add_u16 v8, v0, v1", &[0x1_ffff, 3], 2),
            ("v_mad_u16 v8, v0, v1, 1", &[2, 3], 0xdead_0007),
            ("v_mad_u16 v8, v0, v1, 1 op_sel:[1,0,0,1]", &[0x2_0000, 3], 0x7_beef),
            ("v_add_f16 v8, 1.0, v0", &[0x3c00], 0x4000),
            ("v_pack_b32_f16 v8, -v0, v1 op_sel:[0,1,0]", &[0x3c00, 0x4000_0000], 0x4000_bc00),
            (
                "v_add_u32_sdwa v8, sext(v0), v1 dst_sel:DWORD dst_unused:UNUSED_PAD src0_sel:BYTE_1 src1_sel:WORD_1",
                &[0xff00, 0x5_0000],
                4,
            ),
            ("v_mov_b32_sdwa v8, v0 dst_sel:BYTE_1 dst_unused:UNUSED_PRESERVE src0_sel:DWORD", &[0x181], 0xdead_81ef),
            ("v_mov_b32_sdwa v8, v0 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT src0_sel:DWORD", &[0x181], 0xffff_8100),
            ("v_mov_b32_sdwa v8, v0 dst_sel:BYTE_1 dst_unused:UNUSED_PAD src0_sel:DWORD", &[0x181], 0x8100),
            // An integer operation sees the f32 pattern of an inline constant.
            ("v_pk_add_u16 v8, v0, 2.0", &[0x3_0005], 0x4003_0005),
            ("v_pk_add_f16 v8, v0, 1.0 op_sel_hi:[1,0]", &[0x3c00_4000], 0x4000_4200),
            ("v_pk_sub_u16 v8, v0, v1 op_sel:[1,0] op_sel_hi:[0,1] clamp", &[0x9_0001, 0x2_0004], 5),
            ("v_pk_mul_f16 v8, v0, v0 neg_hi:[1,0]", &[0x4000_4200], 0xc400_4880),
            (
                "v_fma_mix_f32 v8, v0, v1, -|v2| op_sel:[1,0,0] op_sel_hi:[1,0,0]",
                &[0x4000_0000, f(3.0), f(-1.0)],
                f(5.0),
            ),
            ("v_fma_mixhi_f16 v8, v0, v1, 0", &[f(0.5), f(2.0)], 0x3c00_beef),
            ("v_dot2_f32_bf16 v8, v0, v1, 0", &[0x4000_3f80, 0x4080_4040], f(11.0)),
        ],
    );
}

#[test]
fn special_floats() {
    check(
        Target::Gfx950,
        &[
            ("v_sub_f32 v8, v0, v0", &[f(f32::INFINITY)], NAN),
            ("v_add_f32 v8, v0, v1", &[0x7f80_0001, 0x7fc0_0002], 0x7fc0_0001),
            ("v_max_f32 v8, v0, v1", &[0x7fc0_0000, f(1.0)], f(1.0)),
            ("v_max_f32 v8, v0, v1", &[f(1.0), 0x7f80_0001], 0x7fc0_0001),
            ("v_max_f32 v8, v0, v1", &[f(-0.0), 0], 0),
            ("v_min_f32 v8, v0, v1", &[0, f(-0.0)], f(-0.0)),
            ("v_maximum3_f32 v8, v0, v1, 1.0", &[0, 0x7fc0_0000], 0x7fc0_0000),
            ("v_med3_f32 v8, v0, v1, v2", &[0x7fc0_0000, f(1.0), f(2.0)], f(1.0)),
            ("v_log_f32 v8, v0", &[f(-1.0)], NAN),
            ("v_sqrt_f32 v8, v0", &[f(-0.0)], f(-0.0)),
            ("v_exp_f32 v8, v0", &[f(-127.0)], 0),
            ("v_rcp_f32 v8, v0", &[0x40_0000], f(f32::INFINITY)),
            ("v_sin_f32 v8, v0", &[0xff7f_ffff], 0),
            ("v_cos_f32 v8, v0", &[0xff7f_ffff], f(1.0)),
            ("v_fract_f32 v8, v0", &[f(-1e-20)], 0x3f7f_ffff),
            ("v_frexp_exp_i32_f32 v8, v0", &[1], -148i32 as u32),
            ("v_ldexp_f32 v8, v0, v1", &[f(1.5), -149i32 as u32], 2),
            ("v_mul_legacy_f32 v8, v0, v1", &[0, f(f32::INFINITY)], 0),
            ("v_cvt_u32_f32 v8, v0", &[f(-3.0)], 0),
            ("v_cvt_i32_f32 v8, v0", &[f(3e9)], 0x7fff_ffff),
            ("v_cvt_pk_u8_f32 v8, v0, 1, v1", &[f(300.0), 0x1122_3344], 0x1122_ff44),
            ("v_cvt_pkrtz_f16_f32 v8, v0, v1", &[f(1e9), f(-1.0009)], 0xbc00_7bff),
            ("v_cvt_pk_bf16_f32 v8, v0, v1", &[0x7f80_0001, 0x3f80_8001], 0x3f81_7fc0),
            ("v_add_f32 v8, v0, v0 clamp", &[f(0.75)], f(1.0)),
            ("v_add_f32 v8, v0, v0 clamp", &[NAN], 0),
        ],
    );
}

#[test]
fn float_modes() {
    let mode = |bits: u32, code: &str| format!("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 24), {bits:#x}; {code}");
    check(
        Target::Gfx942,
        &[
            (&mode(0x3f1, "v_add_f32 v8, 1.0, v0"), &[1], 0x3f80_0001),
            (&mode(0x3f2, "v_sub_f32 v8, v0, v0"), &[f(1.0)], f(-0.0)),
            (&mode(0x3f3, "v_cvt_f32_u32 v8, v0"), &[u32::MAX], 0x4f7f_ffff),
            (&mode(0x3fc, "v_cvt_f16_f32 v8, v0"), &[f(1e9)], 0x7bff),
            (&mode(0x80_03f0, "v_mul_f16 v8, v0, v0"), &[0x7000], 0x7bff),
            (&mode(0x3e0, "v_mul_f32 v8, 4.0, v0"), &[0x8040_0000], f(-0.0)),
            (&mode(0x3d0, "v_mul_f32 v8, 0.5, v0"), &[0x80_0000], 0),
            (&mode(0x0c0, "v_add_f32 v8, v0, v0 mul:4"), &[f(1.0)], f(8.0)),
            (&mode(0x3f0, "v_add_f32 v8, v0, v0 mul:4"), &[f(1.0)], f(2.0)),
            (&mode(0x1f0, "v_max_f32 v8, v0, 1.0"), &[0x7f80_0001], f(1.0)),
            ("s_mov_b32 s0, 1; s_setreg_b32 hwreg(HW_REG_MODE, 0, 2), s0; v_add_f32 v8, 1.0, v0", &[1], 0x3f80_0001),
        ],
    );
}

/// Measured on hardware: llvm/llvm-project pull request 205101.
#[test]
fn denormal_halves_in_dot_products() {
    let dot = "v_dot2_f32_f16 v8, v0, v1, 0";
    let mix = "v_fma_mix_f32 v8, v0, v1, 0 op_sel_hi:[1,1,0]";
    let flushing = |code| format!("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 4), 0; {code}");
    let inputs = &[0x8001, 0x0400];
    check(
        Target::Gfx950,
        &[(dot, inputs, 0xac80_0000), (&flushing(dot), inputs, 0xac80_0000), (mix, inputs, 0xac80_0000)],
    );
    check(Target::Gfx90a, &[(dot, inputs, 0), (mix, inputs, 0xac80_0000), (&flushing(mix), inputs, 0)]);
}

#[test]
fn wide_operands() {
    let mut before = State::new().uniform(&[1, 0, u32::MAX, 0]);
    before.vcc = 0x1234;
    let after = before.run("v_lshl_add_u64 v[8:9], v[0:1], 2, v[2:3]; v_lshl_add_u64 v[10:11], -1, 5, 0; v_lshlrev_b64 v[12:13], 33, v[2:3]");
    assert_eq!([8, 10, 12].map(|index| after.wide(index, 40)), [0x1_0000_0003, u64::MAX, 0xffff_fffe_0000_0000]);
    assert_eq!(after.vcc, 0x1234);

    // A literal is sign-extended for a signed operand only, and is the high half of a double.
    let zero = State::new().uniform(&[0, 0]);
    assert_eq!(zero.run("v_cmp_lt_i64 vcc, 0x80000000, v[0:1]").vcc, u64::MAX);
    assert_eq!(zero.run("v_cmp_lt_u64 vcc, 0x80000000, v[0:1]").vcc, 0);
    assert_eq!(zero.run("v_floor_f64 v[8:9], 0x40290000").wide(8, 0), 12f64.to_bits());
    assert_eq!(zero.run("v_add_f64 v[8:9], 0.15915494309189532, v[0:1]").wide(8, 0), 0x3fc4_5f30_6dc9_c882);

    let after = State::new()
        .uniform(&[f(1.0), f(2.0)])
        .run("v_pk_add_f32 v[0:1], v[0:1], 4.0 op_sel:[1,0] op_sel_hi:[0,0] neg_hi:[1,0]");
    assert_eq!((after.v[0][7], after.v[1][7]), (f(6.0), f(3.0)));
}

#[test]
fn masks_are_clear_in_inactive_lanes() {
    let mut before = State::new().with(0, |lane| lane).with(1, |_| u32::MAX - 9);
    before.exec = 0xff00_0000_0000_ffff;
    before.vcc = u64::MAX;
    assert_eq!(before.run("v_add_co_u32 v8, vcc, v0, v1").vcc, 0xff00_0000_0000_fc00);
    assert_eq!(before.run("v_addc_co_u32 v8, vcc, v0, v1, vcc").vcc, 0xff00_0000_0000_fe00);
    let after = before.run("v_cmpx_gt_u32 vcc, 4, v0");
    assert_eq!((after.vcc, after.exec), (15, 15));
}

#[test]
fn classes() {
    let values =
        [0x7f80_0001, NAN, f(f32::NEG_INFINITY), f(-1.0), 0x8000_0001, f(-0.0), 0, 1, f(1.0), f(f32::INFINITY)];
    for class in 0..10 {
        let before = State::new().with(0, |lane| values[lane as usize % 10]).with(1, |_| 1 << class);
        assert_eq!(before.run("v_cmp_class_f32 vcc, v0, v1").vcc & 0x3ff, 1 << class);
    }
}

#[test]
fn indexed_registers() {
    let code = "s_set_gpr_idx_on 2, gpr_idx(SRC0); v_mov_b32 v8, v0; s_set_gpr_idx_mode gpr_idx(DST); v_mov_b32 v8, v1; s_set_gpr_idx_off";
    let after = State::new().uniform(&[10, 11, 12]).run(code);
    assert_eq!([8, 9, 10].map(|index| after.v[index][3]), [12, MARKER, 11]);
}

/// aiter's int8 GEMMs scale their sums in this way.
#[test]
fn indexed_pairs_of_floats() {
    let code = "s_set_gpr_idx_on 2, gpr_idx(SRC0); v_pk_mul_f32 v[8:9], v[0:1], v[0:1]
        s_set_gpr_idx_mode gpr_idx(SRC1,DST); v_pk_add_f32 v[8:9], v[0:1], v[0:1]; s_set_gpr_idx_off";
    let after = State::new().uniform(&[2.0, 3.0, 5.0, 7.0].map(f32::to_bits)).run(code);
    assert_eq!([8, 9, 10, 11].map(|index| f32::from_bits(after.v[index][3])), [10.0, 21.0, 7.0, 10.0]);
}

/// The compiler's division must equal IEEE division, at both ends of the range too.
#[test]
fn division_is_correctly_rounded() {
    let single = "v_div_scale_f32 v2, s[0:1], v1, v1, v0; v_rcp_f32 v3, v2; v_div_scale_f32 v4, vcc, v0, v1, v0
        v_fma_f32 v5, -v2, v3, 1.0; v_fmac_f32 v3, v5, v3; v_mul_f32 v5, v4, v3; v_fma_f32 v6, -v2, v5, v4
        v_fmac_f32 v5, v6, v3; v_fma_f32 v2, -v2, v5, v4; v_div_fmas_f32 v2, v2, v3, v5; v_div_fixup_f32 v8, v2, v1, v0";
    let double = "v_div_scale_f64 v[4:5], s[0:1], v[12:13], v[12:13], v[10:11]; v_rcp_f64 v[6:7], v[4:5]
        v_div_scale_f64 v[14:15], vcc, v[10:11], v[12:13], v[10:11]
        v_fma_f64 v[16:17], -v[4:5], v[6:7], 1.0; v_fmac_f64 v[6:7], v[6:7], v[16:17]
        v_fma_f64 v[16:17], -v[4:5], v[6:7], 1.0; v_fmac_f64 v[6:7], v[6:7], v[16:17]
        v_mul_f64 v[16:17], v[14:15], v[6:7]; v_fma_f64 v[4:5], -v[4:5], v[16:17], v[14:15]
        v_div_fmas_f64 v[4:5], v[4:5], v[6:7], v[16:17]; v_div_fixup_f64 v[18:19], v[4:5], v[12:13], v[10:11]";
    let mut rng = fastrand::Rng::with_seed(7);
    for round in 0..150 {
        let mut before = State::new();
        for lane in 0..64 {
            for index in [0, 1, 10, 11, 12, 13] {
                let extreme = rng.u32(..) & 0x81ff_ffff | (0x7e00_0000 * rng.u32(..2));
                before.v[index][lane] =
                    [edgy(&mut rng), extreme, extreme & 0xfe3f_ffff, extreme | 0x01c0_0000][rng.usize(..4)];
            }
        }
        if round == 0 {
            before.v[0][0] = 0x80_0000;
            before.v[1][0] = f(2.0);
        }
        let after = before.run(&format!("{single}; {double}"));
        for lane in 0..64 {
            let [n, d, got] = [before.v[0][lane], before.v[1][lane], after.v[8][lane]].map(f32::from_bits);
            assert!(
                got.to_bits() == (n / d).to_bits() || got.is_nan() && (n / d).is_nan(),
                "{n:e} / {d:e} gave {got:e}"
            );
            let [n, d, got] = [before.wide(10, lane), before.wide(12, lane), after.wide(18, lane)].map(f64::from_bits);
            assert!(
                got.to_bits() == (n / d).to_bits() || got.is_nan() && (n / d).is_nan(),
                "{n:e} / {d:e} gave {got:e}"
            );
        }
    }
}
