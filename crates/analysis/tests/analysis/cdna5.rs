//! gfx1250's high registers and interlocks.

use wavetank_analysis::{Analysis, Padding, interlock_edits};
use wavetank_isa::{Target::Gfx1250, hazard::Scheduling};

use crate::kernel;

const EXPERT: &str = "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), 2";
const REPLAY: &str = "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1";
const ALL: Padding = Padding { xnack: true, precautions: true };

/// The waits that are missing for interlocks.
fn interlocks(text: &str) -> Vec<String> {
    let found = Analysis::new(&kernel(Gfx1250, text).graph).overtakings(ALL);
    found.iter().map(|overtaking| overtaking.interlock.wait_text(overtaking.count)).collect()
}

fn unawaited(text: &str) -> Vec<String> {
    Analysis::new(&kernel(Gfx1250, text).graph).missing_waits().iter().map(|wait| wait.registers.to_string()).collect()
}

fn hazards(text: &str) -> Vec<&'static str> {
    Analysis::new(&kernel(Gfx1250, text).graph).hazards(|_| true).iter().map(|hazard| hazard.rule.name).collect()
}

#[test]
fn a_register_is_known_by_its_whole_number() {
    let reading = |bits| format!("s_set_vgpr_msb 0x40; ds_load_b32 v1, v0; s_set_vgpr_msb {bits}; v_mov_b32 v2, v1");
    assert_eq!(unawaited(&reading(0)), [""; 0]);
    assert_eq!(unawaited(&reading(1)), ["v257"]);
}

#[test]
fn the_high_bits_are_followed_along_each_path() {
    let text =
        "s_set_vgpr_msb 0x80; ds_load_b32 v1, v0; s_set_vgpr_msb 0; s_cbranch_scc0 @join; s_set_vgpr_msb 2; join:";
    assert_eq!(unawaited(&format!("{text}; v_mov_b32 v2, v1")), ["v513"]);
}

#[test]
fn under_expert_scheduling_a_store_waits_for_its_data() {
    let code = |wait| format!("v_mov_b32 v1, 0; v_mov_b32 v2, 0; {wait}; ds_store_b32 v0, v1");
    assert_eq!(interlocks(&code("s_nop 0")), [""; 0]);
    assert_eq!(interlocks(&format!("{EXPERT}; {}", code("s_wait_alu depctr_va_vdst(1)"))), [""; 0]);
    let too_weak = format!("{EXPERT}; {}", code("s_wait_alu depctr_va_vdst(2)"));
    assert_eq!(interlocks(&too_weak), ["s_wait_alu depctr_va_vdst(1)"]);
}

#[test]
fn under_expert_scheduling_a_source_is_kept_until_it_is_read() {
    let code = |wait| format!("{EXPERT}; ds_store_b32 v0, v1; {wait}; v_mov_b32 v1, 0");
    assert_eq!(interlocks(&code("s_nop 0")), ["s_wait_alu depctr_vm_vsrc(0)"]);
    assert_eq!(interlocks(&code("s_wait_dscnt 0")), [""; 0]);
}

#[test]
fn an_address_is_kept_until_it_is_translated() {
    let loads = "global_load_b32 v1, v0, s[0:1]; global_load_b32 v2, v3, s[0:1]";
    let code = |wait| format!("{REPLAY}; {loads}; {wait}; v_mov_b32 v0, 0");
    assert_eq!(interlocks(&code("s_nop 0")), ["s_wait_xcnt 0x1"]);
    assert_eq!(interlocks(&code("s_wait_xcnt 1")), [""; 0]);
    assert_eq!(interlocks(&code("s_wait_loadcnt 1")), [""; 0]);
}

#[test]
fn the_waits_that_are_inserted_leave_nothing_to_overtake() {
    let body = "v_add_nc_u32 v0, 4, v0; global_store_b32 v0, v1, s[0:1]; v_mov_b32 v1, v0; s_cbranch_scc0 @again";
    let mut graph = kernel(Gfx1250, &format!("{EXPERT}; {REPLAY}; again:; {body}")).graph;
    assert_ne!(Analysis::new(&graph).overtakings(ALL), []);
    graph.apply(interlock_edits(&graph, Scheduling::default()));
    assert_eq!(Analysis::new(&graph).overtakings(ALL), []);
}

#[test]
fn only_vector_instructions_cover_a_co_executing_one() {
    let after_root = |between| hazards(&format!("v_sqrt_f32 v0, v1; {between}; v_mov_b32 v2, v0"));
    assert_eq!(after_root("s_nop 7"), ["trans-then-read"]);
    assert_eq!(after_root("v_nop"), [""; 0]);
    let product = "v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], v[0:7]";
    let after_product = |nops| hazards(&format!("{product}; {} v_mov_b32 v8, 0", "v_nop;".repeat(nops)));
    assert_eq!([3, 4].map(after_product), [vec!["dense-then-write"], vec![]]);
    assert_eq!(hazards(&format!("{product}; v_dual_mov_b32 v8, 0 :: v_dual_mov_b32 v9, 0")), ["dense-then-pair-write"]);
}
