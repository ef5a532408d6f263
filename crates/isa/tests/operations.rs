//! The table of operations. The expected values are from AMD's manuals.

use wavetank_isa::{
    Class, Inst, MemoryUse, Opcode, Rest, Target, Target::*, Traffic, Unit, assemble_line, encodings, mnemonics,
};

fn inst(target: Target, text: &str) -> Inst {
    assemble_line(target, target.info().default_wave, text).unwrap_or_else(|error| panic!("{text}: {error}"))
}

#[test]
fn a_renamed_instruction_is_one_operation() {
    for (cdna, rdna) in [
        ("ds_read2st64_b32", "ds_load_2addr_stride64_b32"),
        ("global_load_sbyte_d16_hi", "global_load_d16_hi_i8"),
        ("buffer_atomic_smin_x2", "buffer_atomic_min_i64"),
        ("s_addc_u32", "s_add_co_ci_u32"),
        ("v_ffbh_i32", "v_cls_i32"),
        ("v_max_f32", "v_max_num_f32"),
    ] {
        let opcode = Gfx942.opcode_named(cdna).unwrap();
        assert_eq!(Gfx1201.spell(opcode), Some(rdna));
    }
    assert_eq!(Gfx90a.spell(Opcode::VMfmaF3216x16x16Bf16), Some("v_mfma_f32_16x16x16bf16_1k"));
}

#[test]
fn a_name_with_another_meaning_is_another_operation() {
    assert_eq!(inst(Gfx1100, "s_waitcnt 0").opcode(), Opcode::SWaitcnt);
    assert_eq!(inst(Gfx1201, "s_waitcnt 0").opcode(), Opcode::SWaitAll);
    assert!(Gfx942.opcode_named("ds_cmpst_b32").unwrap().access().unwrap().compares_first);
    assert!(!Gfx1100.opcode_named("ds_cmpstore_b32").unwrap().access().unwrap().compares_first);
}

#[test]
fn the_halves_of_a_pair_are_plain_operations() {
    let pair = inst(Gfx1100, "v_dual_add_f32 v0, v1, v2 :: v_dual_add_nc_u32 v3, v4, v5");
    assert_eq!(*pair.opcode().class(), Class::Pair);
    assert_eq!(pair.dual().unwrap().map(|half| half.opcode()), [Opcode::VAddF32, Opcode::VAddU32]);
}

/// The encodings were measured with LLVM, and the units written separately.
#[test]
fn every_operation_has_the_unit_of_its_encodings() {
    use wavetank_isa::Encoding::*;
    for target in Target::ALL {
        for name in mnemonics(target) {
            let opcode = target.opcode_named(name).unwrap();
            assert!(target.spell(opcode) == Some(name) || name.starts_with("v_dual_"), "{name}");
            for encoding in encodings(target, target.info().default_wave, opcode) {
                let unit = match encoding {
                    Scalar => Unit::Scalar,
                    ScalarMemory => Unit::ScalarMemory,
                    Lds => Unit::Lds,
                    Buffer | Flat | Global | Scratch | Tensor => Unit::VectorMemory,
                    Packed if opcode.unit() == Unit::Matrix => Unit::Matrix,
                    _ => Unit::Vector,
                };
                assert_eq!(opcode.unit(), unit, "{name}");
            }
        }
    }
}

#[test]
fn a_source_is_the_bits_that_its_modifiers_select() {
    // The source's number, its first bit and its width.
    for (target, text, index, offset, bits) in [
        (Gfx942, "v_add_u32_sdwa v0, v1, v2 src0_sel:BYTE_2 src1_sel:WORD_1", 0, 16, 8),
        (Gfx942, "v_add_u32_sdwa v0, v1, v2 src0_sel:BYTE_2 src1_sel:WORD_1", 1, 16, 16),
        (Gfx942, "v_fma_f16 v0, v1, v2, v3 op_sel:[0,0,1,0]", 2, 16, 16),
        (Gfx1100, "v_add_f16 v0.l, v1.h, v2.l", 0, 16, 16),
        (Gfx1100, "v_fmac_f16 v0.h, v1.l, v2.l", 2, 16, 16),
        (Gfx942, "v_mul_u32_u24 v0, v1, v2", 1, 0, 24),
        (Gfx942, "v_cvt_f32_ubyte3 v0, v1", 0, 24, 8),
        (Gfx942, "v_cvt_f32_ubyte1_sdwa v0, v1 src0_sel:WORD_1", 0, 24, 8),
        (Gfx942, "s_pack_lh_b32_b16 s0, s1, s2", 1, 16, 16),
        (Gfx942, "v_fma_mix_f32 v0, v1, v2, v3 op_sel:[1,1,0] op_sel_hi:[1,0,0]", 0, 16, 16),
        (Gfx942, "v_fma_mix_f32 v0, v1, v2, v3 op_sel:[1,1,0] op_sel_hi:[1,0,0]", 1, 0, 32),
        (Gfx942, "v_pk_add_f32 v[0:1], v[2:3], v[4:5] op_sel:[1,0]", 0, 32, 32),
        (Gfx1201, "v_cvt_f32_fp8_e64 v0, v1 byte_sel:2", 0, 16, 8),
    ] {
        let part = inst(target, text).source(index).unwrap().part;
        assert_eq!([part.offset, part.bits], [offset, bits], "{text}");
    }
    let crossed = inst(Gfx942, "v_pk_add_f16 v0, v1, v2 op_sel:[1,0] op_sel_hi:[0,1]").source(0).unwrap();
    assert_eq!([crossed.part.offset, crossed.upper.unwrap().offset], [16, 0]);
}

#[test]
fn a_destination_says_what_becomes_of_its_other_bits() {
    for (target, text, offset, bits, rest) in [
        (Gfx942, "v_add_f16 v0, v1, v2", 0, 16, Rest::Zeroed),
        (Gfx942, "v_mac_f16 v0, v1, v2", 0, 16, Rest::Zeroed),
        (Gfx942, "v_fma_f16 v0, v1, v2, v3", 0, 16, Rest::Kept),
        (Gfx1100, "v_add_f16 v0.l, v1.l, v2.l", 0, 16, Rest::Kept),
        (Gfx942, "v_mov_b32_sdwa v0, v1 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT", 8, 8, Rest::SignExtended),
        (Gfx942, "v_fma_mixhi_f16 v0, v1, v2, v3", 16, 16, Rest::Kept),
        (Gfx942, "v_cvt_sr_fp8_f32 v0, v1, v2 op_sel:[0,0,1,1]", 24, 8, Rest::Kept),
        (Gfx942, "ds_read_u8_d16_hi v0, v1", 16, 16, Rest::Zeroed),
        (Gfx1100, "ds_load_u8_d16_hi v0, v1", 16, 16, Rest::Kept),
    ] {
        let destination = inst(target, text).destination().unwrap();
        assert_eq!([destination.part.offset, destination.part.bits], [offset, bits], "{text}");
        assert_eq!(destination.rest, rest, "{text}");
    }
}

#[test]
fn accesses_without_data_registers_still_use_memory() {
    const NONE: Traffic = Traffic { reads: false, writes: false };
    const READ: Traffic = Traffic { reads: true, writes: false };
    const WRITE: Traffic = Traffic { reads: false, writes: true };
    const BOTH: Traffic = Traffic { reads: true, writes: true };
    for (target, text, lds, global) in [
        (Gfx90a, "buffer_store_lds_dword s[0:3], 0 lds", READ, WRITE),
        (Gfx942, "scratch_load_lds_dword off, s0", WRITE, NONE),
        (Gfx942, "global_load_lds_dword v[0:1], off", WRITE, READ),
        (Gfx942, "ds_append v0", BOTH, NONE),
        (Gfx942, "ds_gws_barrier v0 gds", NONE, NONE),
    ] {
        assert_eq!(inst(target, text).memory_use(), MemoryUse { lds, global }, "{text}");
    }
}
