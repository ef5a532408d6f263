//! Bad words and bad text get errors that name the cause.

use wavetank_isa::{Encoding, Field, Inst, Operand, Role, Target, Value, WaveSize, assemble_line, decode};

#[test]
fn bad_words_are_refused_by_name() {
    let cases: &[(Target, &[u32], &str)] = &[
        (Target::Gfx950, &[], "needs 4 bytes, and the code ends after 0"),
        (Target::Gfx950, &[0x7e00_02ff], "7E0002FF for gfx950: the instruction needs 8 bytes"),
        (Target::Gfx950, &[0xffff_ffff], "no instruction format"),
        (Target::Gfx950, &[0xbfff_0000], "the sopp format has no opcode 127"),
        (Target::Gfx942, &[0xd234_0100, 0x240e_0501], "the vop3 format has no opcode 564"),
        (Target::Gfx90a, &[0xf000_0f00, 0], "image instructions are not supported"),
        (Target::Gfx1100, &[0xf800_000f, 0], "export instructions are not supported"),
        (Target::Gfx950, &[0xd113_0000, 0x2002_0501], "bit 61 of v_and_b32 is reserved"),
        (Target::Gfx950, &[0xbe80_0101], "Src0 of s_mov_b64 is a misaligned register range"),
        (Target::Gfx950, &[0x7e00_02d1], "Src0 of v_mov_b32 has a reserved operand code"),
        (Target::Gfx950, &[0xd9fe_0000, 0xfe00_0000], "Dst of ds_read_b128 runs past the last register"),
        (Target::Gfx950, &[0xd101_0000, 0x0002_00ff, 1], "Src0 of v_add_f32 cannot be a literal"),
        (Target::Gfx950, &[0x7e00_02f9, 0x0007_0600], "Src0Sel of v_mov_b32 cannot be 7"),
        (Target::Gfx950, &[0x7e00_02fa, 0xff01_0000], "DppCtrl of v_mov_b32 cannot be 256"),
        // A scaled matrix instruction that is wrong or cut short must not pass for its first half.
        (Target::Gfx950, &[0xd3ac_0000, 0x0002_3318, 0xd3ad_0d00, 0x0452_1904], "Cbsz of v_mfma_scale"),
        (Target::Gfx950, &[0xd3ac_0000, 0x0002_3318, 0xd3ad_0800], "needs 16 bytes"),
    ];
    for &(target, words, expected) in cases {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let message = decode(target, target.info().default_wave, &bytes).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    assert!(
        decode(Target::Gfx950, WaveSize::Wave32, &[0; 4]).unwrap_err().to_string().contains("no waves of this size")
    );
}

/// Each line has a `^` before the place that the error must point at.
#[test]
fn bad_text_is_refused_at_its_place() {
    let gfx950 = [
        ("^", "no instruction \"\""),
        ("  ^v_frob v0", "gfx950 has no instruction \"v_frob\""),
        ("^v_fma_f32_sdwa v0, v1, v2, v3", "no such encoding"),
        ("^v_add_f32 v0, v1", "needs 3 operands, not 2"),
        ("v_add_f32 v0, v1, v2, ^v3", "takes 3 operands"),
        ("v_add_f32 v0, ^w1, v2", "expected a register or a number"),
        ("v_add_f32 v0, ^v[2:3], v2", "must be 1 dwords wide, not 2"),
        ("v_add_f32_e32 v0, v1, ^s2", "cannot be a scalar register"),
        ("v_add_f32_e32 v0, ^-v1, v2", "cannot have that modifier"),
        ("v_add_f16 v0, ^1e10, v2", "does not fit"),
        ("v_add_f64 ^v[1:2], v[2:3], v[4:5]", "misaligned"),
        ("v_fma_f32 v0, ^3.0, v1, v2", "cannot be a literal"),
        ("v_cndmask_b32_e32 v0, v1, v2, ^s[0:1]", "must be VCC"),
        ("v_mov_b32 v0, v1 ^row_shl:16", "not a valid value"),
        ("s_add_u32 s0, ^0x100, 0x101", "second literal"),
        ("s_mov_b32 ^s102, 0", "runs past the last register"),
        ("s_waitcnt ^vmcnt(64)", "not a valid immediate"),
        ("^s_nop 65536", "Simm16 of s_nop cannot be 65536"),
        ("^ds_read_b32 v0, v1 offset:65536", "Offset of ds_read_b32 cannot be 65536"),
        ("ds_read_b32 v0, v1 offset:4 ^offset:8", "repeats"),
        ("ds_write2_b32 v0, ^v1, a2", "accumulation register"),
        ("global_load_dword v0, v[0:1], off ^th:1", "does not take th:1"),
        ("global_load_dword v0, ^v[0:1], s[0:1]", "must be 1 dwords wide"),
        ("buffer_load_dword v0, ^v1, s[0:3], 0", "must be off"),
        ("v_pk_add_f16 v0, v1, v2 ^op_sel:[0,0,1]", "not a valid value"),
    ];
    let gfx1100 = [
        ("v_add_f32 ^v0.l, v1, v2", "expected a whole register"),
        ("v_add_f16_e32 ^v128.l, v1.l, v2.l", "cannot be that register"),
        ("^v_dual_mov_b32 v0, v1", "must be half of a pair"),
        ("^v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v2, v3", "even and the other odd"),
        ("^v_dual_mov_b32 v0, 0x100 :: v_dual_mov_b32 v1, 0x101", "different literals"),
    ];
    for (target, cases) in [(Target::Gfx950, &gfx950[..]), (Target::Gfx1100, &gfx1100)] {
        for (marked, expected) in cases {
            let error = assemble_line(target, target.info().default_wave, &marked.replace('^', "")).unwrap_err();
            assert!(error.message.contains(expected) && Some(error.offset) == marked.find('^'), "{marked}: {error:?}");
        }
    }
}

#[test]
fn loose_text_means_what_llvm_takes_it_to_mean() {
    let cases = [
        ("V_ADD_F32\tv0,v1,v2 ; a comment", "v_add_f32_e32 v0, v1, v2"),
        ("v_add_f32 v0, v1, s2 // another", "v_add_f32_e64 v0, v1, s2"),
        ("v_add_f32 v0, neg(abs(v1)), v2", "v_add_f32_e64 v0, -|v1|, v2"),
        ("v_mov_b32 v0, 3.5", "v_mov_b32_e32 v0, 0x40600000"),
        ("v_mov_b32 v0, -17", "v_mov_b32_e32 v0, 0xffffffef"),
        ("v_mov_b32 v0, 0x3f800000", "v_mov_b32_e32 v0, 1.0"),
        ("v_add_f16 v0, 3.14159, v1", "v_add_f16_e32 v0, 0x4248, v1"),
        ("v_rcp_f64 v[0:1], 3.0", "v_rcp_f64_e32 v[0:1], 0x40080000"),
        ("v_mov_b32 v0, v1 row_shr:1", "v_mov_b32_dpp v0, v1 row_shr:1 row_mask:0xf bank_mask:0xf"),
        (
            "v_mov_b32 v0, v1 dst_sel:BYTE_1",
            "v_mov_b32_sdwa v0, v1 dst_sel:BYTE_1 dst_unused:UNUSED_PRESERVE src0_sel:DWORD",
        ),
        ("s_branch -3", "s_branch 65533"),
        ("s_waitcnt vmcnt(1) & lgkmcnt(2)", "s_waitcnt vmcnt(1) lgkmcnt(2)"),
        ("s_load_dword s0, s[2:3], 16", "s_load_dword s0, s[2:3], 0x10"),
    ];
    for (loose, printed) in cases {
        assert_eq!(assemble_line(Target::Gfx950, WaveSize::Wave64, loose).unwrap().to_string(), printed);
    }
}

#[test]
fn building_names_what_is_wrong() {
    let v0 = Operand::new(Value::Vgpr(0), 1);
    let error = |encoding, operands: &[_], fields: &[_]| {
        Inst::build(Target::Gfx950, WaveSize::Wave64, wavetank_isa::Opcode::VMovB32, encoding, operands, fields)
            .unwrap_err()
            .to_string()
    };
    assert_eq!(error(Encoding::Dpp8, &[], &[]), "v_mov_b32 has no Dpp8 encoding");
    assert_eq!(error(Encoding::E32, &[(Role::Dst, v0)], &[]), "Src0 of v_mov_b32 is missing");
    assert_eq!(error(Encoding::E32, &[(Role::Addr, v0)], &[]), "Addr of v_mov_b32 does not exist");
    assert_eq!(error(Encoding::E32, &[], &[(Field::Clamp, 1)]), "v_mov_b32 has no Clamp in the E32 encoding");
    let too_big = [(Role::Dst, v0), (Role::Src0, Operand::new(Value::Int(65), 1))];
    assert!(error(Encoding::E32, &too_big, &[]).contains("not a register or inline constant"));
    let too_wide = [(Role::Dst, Operand { dwords: 200, ..v0 }), (Role::Src0, v0)];
    assert!(error(Encoding::E32, &too_wide, &[]).contains("not 200"));
}
