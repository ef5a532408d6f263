use wavetank_analysis::Analysis;
use wavetank_isa::Target::{self, *};

use crate::kernel;

/// The wait that each finding asks for.
fn missing(target: Target, text: &str) -> Vec<String> {
    let program = kernel(target, text);
    Analysis::new(&program.graph).missing_waits().iter().map(|it| it.counter.wait_text(target, it.count)).collect()
}

const NONE: [&str; 0] = [];

#[test]
fn vector_loads_return_in_order() {
    let loads = "global_load_dword v0, v[8:9], off; global_load_dword v1, v[8:9], off";
    assert_eq!(missing(Gfx942, &format!("{loads}; v_mov_b32 v2, v0")), ["s_waitcnt vmcnt(1)"]);
    assert_eq!(missing(Gfx942, &format!("{loads}; s_waitcnt vmcnt(1); v_mov_b32 v2, v0")), NONE);
    assert_eq!(missing(Gfx942, &format!("{loads}; s_waitcnt vmcnt(1); v_mov_b32 v1, 0")), ["s_waitcnt vmcnt(0)"]);
}

#[test]
fn scalar_loads_return_in_any_order() {
    let text = "s_load_dword s4, s[0:1], 0; s_load_dword s5, s[0:1], 4; s_waitcnt lgkmcnt(1); s_mov_b32 s6, s4";
    assert_eq!(missing(Gfx90a, text), ["s_waitcnt lgkmcnt(0)"]);
}

#[test]
fn a_store_counts_with_loads_only_on_cdna() {
    let text = |kind| {
        format!(
            "global_load_{kind} v0, v[8:9], off; global_store_{kind} v[8:9], v1, off; s_waitcnt vmcnt(1); v_mov_b32 v2, v0"
        )
    };
    assert_eq!(missing(Gfx950, &text("dword")), NONE);
    assert_eq!(missing(Gfx1100, &text("b32")), ["s_waitcnt vmcnt(0)"]);
}

/// The counter holds 15, so the oldest of 16 has finished.
#[test]
fn a_full_counter_ends_the_oldest_operation() {
    let text = |count| format!("ds_read_b32 v0, v9; {}v_mov_b32 v2, v0", "ds_read_b32 v1, v9; ".repeat(count));
    assert_eq!(missing(Gfx942, &text(15)), NONE);
    assert_eq!(missing(Gfx942, &text(14)), ["s_waitcnt lgkmcnt(14)"]);
}

#[test]
fn a_counters_limit_ends_only_its_own_operations() {
    let stores = "global_store_dword v[8:9], v1, off; ".repeat(16);
    let text = format!("global_load_dword v0, v[8:9], off; {stores}ds_write_b32 v9, v1; v_mov_b32 v2, v0");
    assert_eq!(missing(Gfx90a, &text), ["s_waitcnt vmcnt(16)"]);
}

#[test]
fn the_path_with_the_fewest_later_loads_counts() {
    let text = "global_load_dword v0, v[8:9], off; s_cbranch_scc1 @end; global_load_dword v1, v[8:9], off; end:; \
                s_waitcnt vmcnt(1); v_mov_b32 v2, v0";
    assert_eq!(missing(Gfx942, text), ["s_waitcnt vmcnt(0)"]);
    let round = "top:; v_mov_b32 v2, v0; ds_read_b32 v0, v9; s_cbranch_scc1 @top";
    assert_eq!(missing(Gfx942, round), ["s_waitcnt lgkmcnt(0)"]);
}

/// The RDNA4 manual lets loads write their registers out of order.
#[test]
fn two_loads_of_one_register_need_a_wait_only_on_rdna4() {
    let text = "global_load_b32 v0, v[8:9], off; global_load_b32 v0, v[6:7], off";
    assert_eq!(missing(Gfx1100, text), NONE);
    assert_eq!(missing(Gfx1201, text), ["s_wait_loadcnt 0x0"]);
}

/// LLVM waits here for the LDS counter alone.
#[test]
fn a_load_may_follow_the_memory_part_of_a_flat_load() {
    let text = "flat_load_dword v0, v[8:9]; global_load_dword v0, v[6:7], off";
    assert_eq!(missing(Gfx90a, text), ["s_waitcnt lgkmcnt(0)"]);
}

/// LLVM's 16-bit code for RDNA has the first two of these with no wait.
#[test]
fn a_half_load_owns_half_a_register_unless_it_has_ecc() {
    let after = |target, user| missing(target, &format!("global_load_d16_hi_b16 v0, v[8:9], off; {user}")).len();
    let users = [
        "ds_store_b16 v7, v0",
        "global_load_d16_b16 v0, v[8:9], off",
        "ds_store_b16_d16_hi v7, v0",
        "v_mov_b32 v1, v0",
    ];
    assert_eq!(users.map(|user| after(Gfx1201, user)), [0, 0, 1, 1]);
    assert_eq!([Gfx1100, Gfx1201].map(|target| after(target, "v_mov_b16 v0.l, 0")), [1, 0]);
    assert_eq!(missing(Gfx942, "global_load_short_d16_hi v0, v[8:9], off; ds_write_b16 v7, v0").len(), 1);
}

#[test]
fn a_load_that_may_be_skipped_is_not_counted() {
    let text = "global_load_dword v0, v[8:9], off; s_setvskip s0, 0; global_load_dword v1, v[8:9], off; \
                s_setvskip 0, 0; s_waitcnt vmcnt(1); v_mov_b32 v2, v0";
    assert_eq!(missing(Gfx942, text), ["s_waitcnt vmcnt(0)"]);
}

#[test]
fn a_function_returns_only_to_its_own_call() {
    let program = |after_first: &str, after_second: &str| {
        format!(
            "s_call_b64 s[30:31], @outer; {after_first}; ds_read_b32 v0, v9; s_call_b64 s[30:31], @outer; \
             {after_second}; s_endpgm; outer:; s_call_b64 s[32:33], @leaf; s_setpc_b64 s[30:31]; \
             leaf:; s_setpc_b64 s[32:33]"
        )
    };
    assert_eq!(missing(Gfx942, &program("v_mov_b32 v1, v0", "s_nop 0")), NONE);
    assert_eq!(missing(Gfx942, &program("s_nop 0", "v_mov_b32 v1, v0")), ["s_waitcnt lgkmcnt(0)"]);
}

#[test]
fn a_load_is_followed_into_a_function() {
    let text =
        "ds_read_b32 v0, v9; s_call_b64 s[30:31], @leaf; s_endpgm; leaf:; v_mov_b32 v1, v0; s_setpc_b64 s[30:31]";
    assert_eq!(missing(Gfx942, text), ["s_waitcnt lgkmcnt(0)"]);
}
