//! gfx1250's asynchronous copies and its barriers. What each wait promises is from the manual.

use wavetank_isa::Target;

use crate::harness::*;

const ONE_WAVE: Launch = Launch { target: Target::Gfx1250, ..LAUNCH };
const TWO_WAVES: Launch = Launch { waves: 2, ..ONE_WAVE };

/// v1 is the offset of the work-item's dword, and v2 that of its partner in the other wave.
const OFFSETS: &str = "v_lshlrev_b32 v1, 2, v0; v_xor_b32 v2, 128, v1";
const USE: &str = "s_wait_dscnt 0; global_store_b32 v1, v3, s[0:1] offset:4096";
const BARRIER: &str = "s_barrier_signal -1; s_barrier_wait -1";

/// s[4:7] and s[8:15] describe a row of 64 dwords, at the start of both memories.
const DESCRIPTOR: &str = "
    s_mov_b32 s4, 1; s_mov_b32 s5, 0; s_mov_b32 s6, s0; s_or_b32 s7, s1, 0x80000000
    s_mov_b32 s8, 0x20000; s_mov_b32 s9, 0x400000; s_mov_b32 s10, 0x10000; s_mov_b32 s11, 0x400000
    s_mov_b32 s12, 1; s_mov_b32 s13, 64; s_mov_b64 s[14:15], 0";
const IN_FIRST_WAVE: &str = "v_readfirstlane_b32 s20, v0; s_cmp_lg_u32 s20, 0; s_cbranch_scc1 @others";

#[test]
fn an_asynchronous_load_owns_its_lds_until_its_own_counter_is_waited_for() {
    let load = "global_load_async_to_lds_b32 v1, v1, s[0:1]; s_wait_loadcnt 0";
    ONE_WAVE.needs_each("missing-wait", &format!("{OFFSETS}; {load}; !s_wait_asynccnt 0; ds_load_b32 v3, v1; {USE}"));
}

#[test]
fn asynchronous_loads_finish_in_order() {
    let loads = "global_load_async_to_lds_b32 v1, v1, s[0:1]; global_load_async_to_lds_b32 v2, v1, s[0:1]";
    let reading = |register| format!("{OFFSETS}; {loads}; s_wait_asynccnt 1; ds_load_b32 v3, {register}; {USE}");
    assert_eq!(["v1", "v2"].map(|register| ONE_WAVE.kinds(&reading(register))), ["", "missing-wait"]);
}

#[test]
fn an_asynchronous_store_still_needs_its_lds() {
    let store = "ds_store_b32 v1, v0; s_wait_dscnt 0; global_store_async_from_lds_b32 v1, v1, s[0:1]";
    ONE_WAVE.needs_each("missing-wait", &format!("{OFFSETS}; {store}; !s_wait_asynccnt 0; ds_store_b32 v1, v2"));
}

#[test]
fn another_wave_needs_the_wait_and_then_the_barrier() {
    let load = "global_load_async_to_lds_b32 v1, v1, s[0:1]";
    let errors = |between: &str| TWO_WAVES.kinds(&format!("{OFFSETS}; {load}; {between}; ds_load_b32 v3, v2; {USE}"));
    assert_eq!(errors(&format!("s_wait_asynccnt 0; {BARRIER}")), "");
    assert!(errors("s_wait_asynccnt 0").contains("lds-race"));
    assert_ne!(errors(&format!("{BARRIER}; s_wait_asynccnt 0")), "");
}

#[test]
fn a_tensor_copy_has_a_counter_of_its_own() {
    let load = "tensor_load_to_lds s[4:7], s[8:15]; s_wait_asynccnt 0; !s_wait_tensorcnt 0";
    ONE_WAVE.needs_each("missing-wait", &format!("{OFFSETS}; {DESCRIPTOR}; {load}; ds_load_b32 v3, v1; {USE}"));
    let fill = "ds_store_b32 v1, v0; ds_store_b32 v2, v0; s_wait_dscnt 0";
    let store = "tensor_store_from_lds s[4:7], s[8:15]; !s_wait_tensorcnt 0";
    ONE_WAVE.needs_each("missing-wait", &format!("{OFFSETS}; {DESCRIPTOR}; {fill}; {store}; ds_store_b32 v1, v2"));
}

#[test]
fn a_tile_that_reaches_beyond_the_lds_is_reported() {
    let load = |lds: u32| format!("{DESCRIPTOR}; s_mov_b32 s5, {lds}; tensor_load_to_lds s[4:7], s[8:15]");
    assert_eq!([4096 - 256, 4096 - 240].map(|lds| ONE_WAVE.kinds(&load(lds))), ["", "out-of-range"]);
}

#[test]
fn a_barrier_in_lds_hands_a_tile_to_the_waves_that_watch_its_phase() {
    let text = |watch: &str| {
        format!(
            "{OFFSETS}; {DESCRIPTOR}; v_mov_b32 v4, 1024; v_mov_b64 v[6:7], 0
            s_bitset1_b32 s8, 18; s_or_b32 s9, s9, 128
            {IN_FIRST_WAVE}; ds_store_b64 v4, v[6:7]; s_wait_dscnt 0
            others: {BARRIER}
            s_cmp_lg_u32 s20, 0; s_cbranch_scc1 @poll; tensor_load_to_lds s[4:7], s[8:15]
            poll: ds_load_b32 v5, v4; s_wait_dscnt 0; v_readfirstlane_b32 s21, v5; s_lshr_b32 s21, s21, 29; {watch}
            ds_load_b32 v3, v1; {USE}"
        )
    };
    assert_eq!(TWO_WAVES.kinds(&text("s_cbranch_scc0 @poll")), "");
    assert_ne!(TWO_WAVES.kinds(&text("s_nop 0").replace("ds_load_b32 v5, v4", "v_mov_b32 v5, 0")), "");
}

#[test]
fn a_wave_that_sleeps_through_a_phase_is_reported() {
    let after = |signals: &str| {
        ONE_WAVE
            .kinds(&format!("s_mov_b32 m0, 0x10001; s_barrier_init m0; s_barrier_join 1; {signals}; s_barrier_wait 1"))
    };
    assert_eq!(["s_barrier_signal m0", "s_barrier_signal m0; s_barrier_signal m0"].map(after), ["", "barrier"]);
}

#[test]
fn a_named_barrier_orders_its_members() {
    let text = format!(
        "{OFFSETS}; s_mov_b32 m0, 0x20001; s_barrier_init m0; {BARRIER}; s_barrier_join 1
        ds_store_b32 v1, v0; !s_wait_dscnt 0; s_barrier_signal m0; !s_barrier_wait 1; ds_load_b32 v3, v2; {USE}"
    );
    TWO_WAVES.needs_each("lds-race", &text);
}
