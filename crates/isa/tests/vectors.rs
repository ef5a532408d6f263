//! Fixed instructions whose bytes and text came from `llvm-mc-22`, and what the interface must say about them.

use wavetank_isa::{
    DUAL, Element, Encoding, Field, Inst, Operand, OperandType, Role, Special, Target, Value, WaveSize, assemble_line,
    decode, encodings, mnemonics, wait_counts,
};

fn vectors() -> impl Iterator<Item = (Target, Vec<u8>, &'static str)> {
    include_str!("vectors.txt").lines().filter(|line| !line.starts_with('#')).map(|line| {
        let [target, hex, text] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap());
        (target.parse().unwrap(), bytes.collect(), text)
    })
}

/// The first vector whose text starts with `start`, decoded from LLVM's bytes.
fn decoded(start: &str) -> Inst {
    let (target, bytes, _) = vectors().find(|vector| vector.2.starts_with(start)).expect(start);
    decode(target, target.info().default_wave, &bytes).unwrap()
}

fn v(first: u16, dwords: u8) -> Operand {
    Operand::new(Value::Vgpr(first), dwords)
}

fn s(first: u16, dwords: u8) -> Operand {
    Operand::new(Value::Sgpr(first), dwords)
}

#[test]
fn text_and_bytes_match_llvm_in_both_directions() {
    for (target, bytes, text) in vectors() {
        let wave = target.info().default_wave;
        let inst = decode(target, wave, &[&bytes[..], &[0xff; 16]].concat()).unwrap();
        assert_eq!((inst.to_string().as_str(), inst.size()), (text, bytes.len()));
        assert_eq!(assemble_line(target, wave, text).unwrap().encode(), bytes, "{text}");
    }
}

#[test]
fn operands_have_their_roles_and_widths() {
    use Role::*;
    let vcc = Operand::new(Value::Special(Special::VccLo), 2);
    let literal = |bits| Operand::new(Value::Literal(bits), 1);
    let minus_one = Operand::new(Value::Int(-1), 1);
    let cases: &[(&str, &[(Role, Operand)])] = &[
        ("v_addc_co_u32", &[(Dst, v(0, 1)), (CarryOut, vcc), (Src0, minus_one), (Src1, v(2, 1)), (Src2, vcc)]),
        ("v_fmamk_f32", &[(Dst, v(0, 1)), (Src0, v(1, 1)), (Src1, literal(0x4049_0fdb)), (Src2, v(2, 1))]),
        ("v_cmpx_lt_i32", &[(Dst, vcc), (Src0, s(0, 1)), (Src1, v(1, 1))]),
        ("v_cmpx_eq_u32", &[(Src0, s(0, 1)), (Src1, v(1, 1))]),
        ("v_fma_mix_f32", &[(Dst, v(0, 1)), (Src0, v(1, 1)), (Src1, v(2, 1)), (Src2, v(3, 1))]),
        ("s_setreg_imm32_b32", &[(Src0, literal(100))]),
        ("s_load_dwordx4", &[(Dst, s(4, 4)), (Base, s(0, 2))]),
        ("s_load_dword s4", &[(Dst, s(4, 1)), (Base, s(0, 2)), (ScalarOffset, s(9, 1))]),
        ("s_atomic_cmpswap", &[(Data0, s(4, 2)), (Dst, s(4, 1)), (Base, s(0, 2))]),
        ("ds_swizzle_b32", &[(Dst, v(0, 1)), (Addr, v(1, 1))]),
        ("ds_bpermute_b32", &[(Dst, v(0, 1)), (Addr, v(1, 1)), (Data0, v(2, 1))]),
        ("buffer_load_dwordx2", &[(Dst, v(0, 2)), (Addr, v(2, 2)), (Base, s(4, 4)), (ScalarOffset, s(8, 1))]),
        ("global_load_dword v0", &[(Dst, v(0, 1)), (Addr, v(2, 2))]),
        ("global_load_dword v2", &[(Addr, v(2, 1)), (Base, s(4, 2))]),
        ("global_atomic_add v0", &[(Dst, v(0, 1)), (Addr, v(2, 1)), (Data0, v(3, 1)), (Base, s(4, 2))]),
        ("flat_atomic_add_f64", &[(Addr, v(0, 2)), (Data0, v(2, 2))]),
        ("scratch_store_dword", &[(Data0, v(1, 1)), (Base, s(32, 1))]),
    ];
    for (start, expected) in cases {
        assert_eq!(decoded(start).operands().collect::<Vec<_>>(), *expected, "{start}");
    }
    let scaled = decoded("v_mfma_scale");
    let expected = [v(4, 4), Operand::new(Value::Agpr(12), 6), v(24, 1), v(25, 1)];
    assert_eq!([Src0, Src1, ScaleA, ScaleB].map(|role| scaled.operand(role).unwrap()), expected);
    assert_eq!(decoded("v_add_f16_e32 v127").operand(Dst), Some(Operand { high: true, ..v(127, 1) }));
}

#[test]
fn fields_are_there_only_where_they_apply() {
    use Field::*;
    type Expected = &'static [(Field, Option<i32>)];
    let cases: &[(&str, Expected)] = &[
        ("s_cbranch_scc1", &[(Simm16, Some(0xfffd)), (Clamp, None)]),
        ("s_load_dword s4", &[(Offset, Some(0))]),
        ("s_load_b96", &[(Offset, Some(-16)), (Th, Some(1)), (Scope, Some(2))]),
        ("global_load_dword v0", &[(Offset, Some(-4096)), (Sc0, Some(0)), (Glc, None)]),
        ("ds_read2st64_b64", &[(Offset0, Some(3)), (Offset1, Some(200)), (Offset, None)]),
        ("v_bitop3_b16", &[(BitOp3, Some(0x96)), (OpSel, Some(0b1001)), (OpSelHi, None)]),
        ("v_fma_mix_f32", &[(NegLo, Some(1)), (NegHi, Some(2)), (OpSel, Some(1)), (OpSelHi, Some(3))]),
        ("v_add_f32_dpp", &[(DppCtrl, Some(0x143)), (RowMask, Some(12)), (BoundCtrl, Some(1)), (Src0Sel, None)]),
        ("v_add_f16_sdwa", &[(DstSel, Some(5)), (DstUnused, Some(2)), (Src0Sel, Some(4)), (DppCtrl, None)]),
        ("v_mfma_scale", &[(OpSel, Some(1)), (OpSelHi, Some(2)), (Cbsz, Some(4)), (Blgp, Some(2))]),
        ("v_mfma_f64", &[(Blgp, Some(5))]),
        ("v_permlanex16_b32", &[(FetchInactive, Some(1)), (BoundCtrl, Some(0))]),
        ("v_mov_b32_dpp v0, v1 dpp8", &[(Dpp8, Some(0o01234567)), (FetchInactive, Some(1))]),
        ("v_cvt_f32_fp8", &[(ByteSel, Some(2))]),
    ];
    for (start, expected) in cases {
        let found: Vec<_> = expected.iter().map(|&(field, _)| (field, decoded(start).field(field))).collect();
        assert_eq!(found, *expected, "{start}");
    }
    assert_eq!(decoded("s_cbranch_scc1").branch_target(0x100), Some(0xf8));
    assert_eq!(decoded("s_waitcnt").branch_target(0x100), None);
    let counts = wait_counts(Target::Gfx950, decoded("s_waitcnt").field(Simm16).unwrap());
    assert_eq!(counts.collect::<Vec<_>>(), [("vmcnt", 17), ("lgkmcnt", 0)]);
}

#[test]
fn operands_have_types() {
    let ty = |start, role| decoded(start).operand_type(role).map(|OperandType { element, packed }| (element, packed));
    assert_eq!(ty("v_mul_f64", Role::Src0), Some((Element::F64, false)));
    assert_eq!(ty("v_mfma_f32_32x32x16_bf16", Role::Src1), Some((Element::Bf16, true)));
    assert_eq!(ty("v_addc_co_u32", Role::Src2), Some((Element::LaneMask, false)));
    assert_eq!(ty("flat_atomic_add_f64", Role::Dst), None);
}

#[test]
fn a_pair_has_two_halves() {
    let pair = decoded("v_dual_fmaak_f32");
    let [first, second] = pair.dual().unwrap();
    assert_eq!([pair.name(), first.name(), second.name()], [DUAL, "v_dual_fmaak_f32", "v_dual_cndmask_b32"]);
    assert_eq!((pair.operands().count(), pair.fields().count()), (0, 0));
    assert_eq!(first.operand(Role::Src2).unwrap().value, Value::Literal(10f32.to_bits()));
    assert_eq!(second.operand(Role::Dst), Some(v(3, 1)));
    // The selector is not printed, but the role means the same in every encoding.
    assert_eq!(second.operand(Role::Src2), Some(Operand::new(Value::Special(Special::VccLo), 1)));
    assert_eq!(Inst::pair(first, second), Ok(pair));
}

#[test]
fn names_depend_on_the_target() {
    let has = |target, name| mnemonics(target).any(|it| it == name);
    assert!(has(Target::Gfx950, "v_bitop3_b32") && !has(Target::Gfx942, "v_bitop3_b32"));
    assert!(has(Target::Gfx942, "v_mfma_f32_16x16x8_xf32") && !has(Target::Gfx950, "v_mfma_f32_16x16x8_xf32"));
    let found: Vec<_> = encodings(Target::Gfx950, WaveSize::Wave64, wavetank_isa::Opcode::VAddF32).collect();
    assert_eq!(found, [Encoding::E32, Encoding::E64, Encoding::Sdwa, Encoding::Dpp16]);
}
