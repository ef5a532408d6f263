use wavetank_analysis::{Analysis, Padding, Program};
use wavetank_isa::{
    Target::{self, *},
    WaveSize, hazard,
};

use crate::{kernel, kernel_in};

const REQUIRED: Padding = Padding { xnack: false, precautions: false };

fn broken(program: &Program, padding: Padding) -> Vec<&'static str> {
    Analysis::new(&program.graph).hazards(|rule| padding.includes(rule)).iter().map(|it| it.rule.name).collect()
}

fn found(target: Target, text: &str) -> Vec<&'static str> {
    broken(&kernel(target, text), REQUIRED)
}

/// The fewest other instructions that must stand between the two.
fn spacing(target: Target, first: &str, second: &str) -> usize {
    let text = |count| format!("{first}; {}{second}", "s_mov_b32 s90, 0; ".repeat(count));
    (0..32).find(|&count| found(target, &text(count)).is_empty()).unwrap()
}

#[test]
fn wait_states_are_those_of_the_cdna3_manual() {
    let mfma = "v_mfma_f32_32x32x8_f16 v[0:15], v[16:17], v[18:19], v[0:15]";
    let table = [
        ("s_setreg_b32 hwreg(HW_REG_MODE, 0, 4), s0", "s_getreg_b32 s1, hwreg(HW_REG_MODE, 0, 4)", 2),
        ("v_readfirstlane_b32 s0, v0", "global_load_dword v1, v2, s[0:1]", 5),
        ("v_readfirstlane_b32 s0, v0", "v_add_f32 v1, s0, v1", 2),
        ("v_cmp_eq_u32 vcc, v0, v1", "v_div_fmas_f32 v2, v3, v4, v5", 4),
        ("v_add_co_u32 v0, vcc, v1, v2", "v_addc_co_u32 v3, vcc, v4, v5, vcc", 0),
        ("v_mov_b32 v0, 1", "v_mov_b32 v1, v0 row_shr:1", 2),
        ("v_cmpx_eq_u32 vcc, v2, v3", "v_mov_b32 v1, v0 row_shr:1", 5),
        ("s_mov_b32 m0, 0", "s_movrels_b32 s0, s1", 1),
        ("s_mov_b32 m0, 0", "global_load_lds_dword v[0:1], off", 1),
        ("s_mov_b32 m0, 0", "buffer_load_dword v0, s[0:3], 0 offen lds", 0),
        ("buffer_store_dwordx4 v[0:3], off, s[0:3], 0", "v_mov_b32 v2, 0", 2),
        ("buffer_store_dwordx4 v[0:3], off, s[0:3], s4", "v_mov_b32 v2, 0", 0),
        ("v_exp_f32 v1, v0", "v_cvt_pkaccum_u8_f32 v1, v2, v3", 1),
        ("v_mov_b32 v16, 0", mfma, 2),
        (mfma, mfma, 0),
        (mfma, "v_add_f32 v20, v15, v20", 11),
        (mfma, "v_add_f32 v20, v16, v20", 0),
    ];
    for (first, second, states) in table {
        assert_eq!(spacing(Gfx942, first, second), states, "{first}, then {second}");
    }
}

/// As in rocBLAS's complex GEMMs, which LLVM would pad.
#[test]
fn a_product_in_between_outlasts_a_vector_result() {
    let text = "v_add_f32 v9, -v8, 0; v_mfma_f32_16x16x4_f32 v[0:3], v10, v8, v[0:3]; \
                v_mfma_f32_16x16x4_f32 v[4:7], v10, v9, v[4:7]";
    assert_eq!(found(Gfx942, text), [""; 0]);
    assert_eq!(broken(&kernel(Gfx942, text), Padding { xnack: false, precautions: true }), ["valu-then-later-mfma"]);
}

#[test]
fn targets_differ_as_they_do_in_llc() {
    let after_exp = |target| spacing(target, "v_exp_f32 v0, v1", "v_add_f32 v2, v0, v0");
    assert_eq!([Gfx90a, Gfx942, Gfx950, Gfx1201].map(after_exp), [0, 1, 1, 0]);
    let mfma = "v_mfma_f32_16x16x16_f16 v[0:3], v[4:5], v[6:7], 0";
    assert_eq!([Gfx942, Gfx950].map(|target| spacing(target, mfma, "v_mov_b32 v8, v0")), [7, 8]);
}

/// The store needs two wait states on the shortest path, and a branch is one.
#[test]
fn the_shortest_path_counts() {
    let text = |padding| {
        format!(
            "global_store_dwordx4 v[4:5], v[0:3], off; s_cbranch_scc1 @end; s_nop 7; end:; {padding}v_mov_b32 v0, 0"
        )
    };
    assert_eq!(found(Gfx942, &text("")), ["wide-store-then-write"]);
    assert_eq!(found(Gfx942, &text("s_nop 0; ")), [""; 0]);
}

#[test]
fn a_hazard_reaches_round_a_loop() {
    let text = "top:; v_mov_b32 v1, v0 row_shr:1; s_nop 7; v_mov_b32 v0, 1; s_cbranch_scc1 @top";
    assert_eq!(found(Gfx90a, text), ["valu-then-dpp"]);
}

#[test]
fn a_clause_matters_only_under_xnack() {
    let program = kernel(Gfx942, "s_load_dword s4, s[0:1], 0; s_load_dword s0, s[2:3], 0");
    assert_eq!(broken(&program, REQUIRED), [""; 0]);
    assert_eq!(broken(&program, Padding { xnack: true, ..REQUIRED }), ["smem-clause-source"]);
}

#[test]
fn rdna4_needs_a_wait_after_rewriting_what_the_vector_unit_has_read() {
    let text = |read, wait| format!("v_mov_b32 v0, {read}; s_mov_b32 s2, 1; {wait}; v_mov_b32 v1, s2");
    assert_eq!(found(Gfx1201, &text("s3", "s_nop 15")), ["sgpr-rewritten-by-salu"]);
    assert_eq!(found(Gfx1201, &text("s3", "s_wait_alu depctr_va_sdst(0)")), ["sgpr-rewritten-by-salu"]);
    assert_eq!(found(Gfx1201, &text("s3", "s_wait_alu depctr_sa_sdst(0)")), [""; 0]);
    assert_eq!(found(Gfx1201, &text("s4", "s_nop 0")), [""; 0]);
}

#[test]
fn rdna3_tells_the_halves_of_a_register_apart() {
    let after_exp = |user| found(Gfx1100, &format!("v_exp_f16 v0.l, v1.l; {user}")).len();
    let users =
        ["v_add_f16 v2.l, v0.l, v1.l", "v_add_f16 v2.l, v0.h, v1.l", "v_add_f16 v0.h, v1.l, v1.l", "v_mov_b32 v2, v0"];
    assert_eq!(users.map(after_exp), [1, 0, 0, 1]);
}

/// LLVM 22 has the first of these in `__ocml_asin_2f16`, with no wait.
#[test]
fn a_mixed_product_does_not_read_the_half_that_it_replaces() {
    let count = |user| {
        let text = format!("v_mul_f16 v1.h, v0.h, v0.h; s_mov_b64 exec, -1; v_mov_b32 v2, 0; {user}");
        broken(&kernel_in(Gfx1100, WaveSize::Wave64, &text), REQUIRED).len()
    };
    let users = ["v_fma_mixhi_f16 v1, v3, v2, s2", "v_fma_mixlo_f16 v1, v3, v2, s2", "v_fma_mixhi_f16 v1, v1, v2, s2"];
    assert_eq!(users.map(count), [0, 1, 1]);
}

#[test]
fn rdna3_masks_matter_only_in_a_wave64() {
    let text = "v_cndmask_b32 v0, v1, v2, s[2:3]; s_mov_b32 s2, 0; s_mov_b32 s4, s2";
    assert_eq!(broken(&kernel_in(Gfx1100, WaveSize::Wave64, text), REQUIRED), ["mask-rewritten-by-salu"]);
    assert_eq!(found(Gfx1100, &text.replace("s[2:3]", "s2")), [""; 0]);
}

#[test]
fn rdna3_forwards_an_operand_from_its_last_writer() {
    let count = |more| {
        let text =
            format!("v_mov_b32 v1, 0; s_mov_b64 exec, -1; v_mov_b32 v2, 0; {more}; v_add_f64 v[4:5], v[0:1], v[2:3]");
        broken(&kernel_in(Gfx1100, WaveSize::Wave64, &text), REQUIRED).len()
    };
    assert_eq!(["v_mov_b32 v6, 0", "v_mov_b32 v0, 0"].map(count), [1, 0]);
}

#[test]
fn a_function_returns_without_waiting_for_its_link() {
    let text = "v_mov_b32 v0, s30; s_call_b64 s[30:31], @leaf; s_endpgm; leaf:; s_setpc_b64 s[30:31]";
    assert_eq!(found(Gfx1201, text), [""; 0]);
}

#[test]
fn a_rule_has_one_name_on_a_target() {
    for target in Target::ALL {
        let rules = hazard::rules(target, WaveSize::Wave64);
        let names: std::collections::HashSet<_> = rules.iter().map(|rule| rule.name).collect();
        assert_eq!(names.len(), rules.len());
    }
}

#[test]
fn only_the_first_rdna3_needs_a_wait_for_a_transcendental() {
    let text = "v_exp_f32 v1, v0; v_add_f32 v2, v1, v1";
    assert_eq!(found(Gfx1100, text), ["trans-then-valu"]);
    assert_eq!(found(Gfx1151, text), [""; 0]);
}
