//! Conversions to and from the 8-, 6- and 4-bit floats. The bit patterns are worked out from the formats' definitions.

use wavetank_isa::Target;

use crate::harness::*;

fn floats<const N: usize>(values: [f32; N]) -> [u32; N] {
    values.map(f32::to_bits)
}

#[test]
fn fp8_means_something_else_on_each_target() {
    for (target, packed) in [(Target::Gfx942, 0x4840), (Target::Gfx950, 0x4038)] {
        let after = State::on(target).uniform(&floats([1.0, 2.0])).run(
            "v_cvt_pk_fp8_f32 v8, v0, v1; v_cvt_pk_fp8_f32 v9, v0, v1 op_sel:[0,0,1]
            v_cvt_f32_fp8_sdwa v10, v9 src0_sel:BYTE_3; v_cvt_pk_f32_fp8_sdwa v[12:13], v9 src0_sel:WORD_1",
        );
        assert_eq!([after.v[8][0], after.v[9][63]], [0xdead_0000 | packed, packed << 16 | 0xbeef]);
        assert_eq!([10, 12, 13].map(|index| after.v[index][1]), floats([2.0, 1.0, 2.0]));
    }
}

#[test]
fn overflow_follows_the_mode() {
    let before = State::new().uniform(&floats([61440.0, 1.0]));
    let convert = "v_cvt_pk_bf8_f32 v8, v0, v1; v_cvt_pk_fp8_f32 v9, v0, v1";
    let after = before.run(convert);
    assert_eq!([after.v[8][0], after.v[9][0]], [0xdead_3c7c, 0xdead_387f]);
    let after = before.run(&format!("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 23, 1), 1; {convert}"));
    assert_eq!([after.v[8][0], after.v[9][0]], [0xdead_3c7b, 0xdead_387e]);
}

#[test]
fn only_the_exponent_of_a_scale_counts() {
    let after = State::new().uniform(&floats([6.0, -100.0, 7.0])).run(
        "v_cvt_scalef32_pk_fp4_f32 v8, v0, v1, v2 op_sel:[0,0,0,1]
        v_cvt_scalef32_pk_f32_fp4 v[10:11], v8, v2 op_sel:[0,1,0]
        v_cvt_scalef32_pk_bf16_fp4 v12, v8, 1.0 op_sel:[0,1,0]
        v_cvt_scalef32_pk_fp8_bf16 v13, v12, 0.5 op_sel:[0,0,1]
        v_cvt_scalef32_pk_f16_fp8 v14, v13, 1.0 op_sel:[1,0,0]",
    );
    assert_eq!([10, 11].map(|index| after.v[index][0]), floats([6.0, -24.0]));
    assert_eq!([8, 12, 13, 14].map(|index| after.v[index][0]), [0xdef3_beef, 0xc0c0_3fc0, 0xd444_beef, 0xca00_4200]);
}

#[test]
fn six_bit_values_pack_densely() {
    // The 32 non-negative E2M3 values, in order.
    let value = |code: usize| {
        if code < 16 { code as f32 / 8.0 } else { (8 + code % 8) as f32 * if code < 24 { 0.25 } else { 0.5 } }
    };
    let inputs: Vec<_> = (0..32).map(|index| value(index % 16 * 2 + index / 16).to_bits()).collect();
    let after = State::new()
        .uniform(&inputs)
        .run("v_cvt_scalef32_2xpk16_fp6_f32 v[32:37], v[0:15], v[16:31], 1.0; v_cvt_scalef32_pk32_f32_fp6 v[0:31], v[32:37], 2.0");
    assert_eq!(after.v[32][0], 1 << 6 | 2 << 12 | 3 << 18 | 4 << 24 | 1 << 30);
    assert!((0..32).all(|code| after.v[code][50] == (2.0 * value(code)).to_bits()));
}

#[test]
fn stochastic_rounding_takes_the_top_bits_of_the_random_number() {
    let after = State::new()
        .uniform(&floats([1.03125]))
        .with(1, |lane| lane << 26)
        .run("v_cvt_sr_fp8_f32 v8, v0, v1 op_sel:[0,0,1,0]");
    assert_eq!(after.v[8], row(|lane| if lane < 48 { 0xdead_38ef } else { 0xdead_39ef }));
}
