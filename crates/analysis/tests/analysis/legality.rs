use wavetank_analysis::{Mismatch, RegisterUse, illegalities};
use wavetank_isa::Target::{self, *};
use wavetank_object::KernelDescriptor;

use crate::inst;

/// `llvm-mc` refuses just those that have a rule here.
#[test]
fn illegal_instructions_are_those_that_llvm_refuses() {
    let table = [
        (Gfx942, "v_fma_f32 v0, s0, s0, v1", None),
        (Gfx942, "v_fma_f32 v0, s0, s1, v1", Some("constant-bus")),
        (Gfx942, "v_div_fmas_f32 v0, s0, v1, v2", Some("constant-bus")),
        (Gfx942, "v_cndmask_b32_e64 v0, v1, v2, v[4:5]", Some("mask-source")),
        (Gfx942, "v_dot2_u32_u16 v0, v1, v2, v3 op_sel:[1,0,0]", Some("dot-op-sel")),
        (Gfx90a, "v_dot2_u32_u16 v0, v1, v2, v3 op_sel:[1,0,0]", None),
        (Gfx1100, "v_add_f32_e64_dpp v0, v1, s2 row_shr:1", Some("dpp-source")),
        (Gfx1201, "v_add_f32_e64_dpp v0, v1, s2 row_shr:1", None),
        (Gfx1100, "v_fma_f32 v0, s0, s1, v1", None),
        (Gfx1100, "v_fma_f32 v0, s0, s1, s2", Some("constant-bus")),
        (Gfx1100, "v_lshlrev_b64 v[0:1], s0, s[2:3]", Some("constant-bus")),
        (Gfx942, "v_mfma_f32_32x32x8_f16 v[0:15], v[20:21], v[22:23], v[2:17]", Some("addend-overlaps-result")),
        (Gfx942, "v_mfma_f32_16x16x16_f16 v[0:3], v[20:21], v[22:23], v[2:5]", None),
        (Gfx1100, "v_dual_add_f32 v0, v2, v3 :: v_dual_add_f32 v1, v6, v4", Some("dual-issue-banks")),
        (Gfx1100, "v_dual_add_f32 v0, v2, v3 :: v_dual_add_f32 v1, v5, v4", None),
    ];
    for (target, text, rule) in table {
        assert_eq!(illegalities(&inst(target, text)).first().map(|illegal| illegal.rule()), rule, "{text}");
    }
}

/// What is wrong with code under a descriptor of 16 vector registers, of which the last 8 can be for accumulation.
fn mismatches(target: Target, lines: &[&str]) -> Vec<Mismatch> {
    let descriptor = KernelDescriptor { rsrc1: 1, rsrc3: 1, ..KernelDescriptor::default() };
    let insts: Vec<_> = lines.iter().map(|line| inst(target, line)).collect();
    RegisterUse::of(insts.iter().enumerate()).mismatches(target, &descriptor).into_iter().map(|it| it.0).collect()
}

#[test]
fn vector_registers_end_where_accumulation_registers_are_in_use() {
    let beyond = |file, used, provided| [Mismatch::Registers { file, used, provided }];
    assert_eq!(mismatches(Gfx942, &["v_accvgpr_write_b32 a7, v7"]), []);
    assert_eq!(mismatches(Gfx942, &["v_accvgpr_write_b32 a7, v8"]), beyond('v', 9, 8));
    assert_eq!(mismatches(Gfx942, &["v_accvgpr_write_b32 a8, v7"]), beyond('a', 9, 8));
    assert_eq!(mismatches(Gfx942, &["v_mov_b32 v15, 0"]), []);
    assert_eq!(mismatches(Gfx942, &["v_mov_b64 v[16:17], 0"]), beyond('v', 18, 16));
}

#[test]
fn scalar_registers_are_counted_only_on_cdna() {
    assert_eq!(mismatches(Gfx942, &["s_mov_b32 s16, 0"]), [Mismatch::Registers { file: 's', used: 17, provided: 16 }]);
    assert_eq!(mismatches(Gfx1201, &["s_mov_b32 s100, 0"]), []);
    assert_eq!(mismatches(Gfx1201, &["scratch_load_b32 v0, off, off"]), [Mismatch::NoScratch]);
    assert_eq!(mismatches(Gfx1201, &["s_mov_b64 s[0:1], src_private_base", "scratch_load_b32 v0, off, off"]), []);
}
