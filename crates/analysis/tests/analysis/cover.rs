use wavetank_analysis::{Analysis, Cover, Place};
use wavetank_isa::Target::Gfx942;

use crate::{kernel, places};

/// What covers for each instruction that has this mnemonic.
fn covers(name: &str, text: &str) -> Vec<Cover> {
    let program = kernel(Gfx942, text);
    let analysis = Analysis::new(&program.graph);
    places(&program, name).into_iter().map(|place| analysis.cover(place, |_| true).unwrap()).collect()
}

fn at(index: usize) -> Place {
    Place { block: 0, index }
}

#[test]
fn two_waits_cover_each_other() {
    let text = "ds_read_b32 v0, v1; s_waitcnt lgkmcnt(0); s_waitcnt lgkmcnt(0); v_mov_b32 v2, v0";
    let expected = [Cover::LaterWaits { at: vec![at(2)] }, Cover::NothingInFlight { since: vec![at(1)] }];
    assert_eq!(covers("s_waitcnt", text), expected);
    assert_eq!(covers("s_waitcnt", &text.replacen("s_waitcnt lgkmcnt(0); ", "", 1)), [Cover::Needed { by: at(2) }]);
}

#[test]
fn a_later_wait_is_no_cover_beyond_a_barrier() {
    let text = "ds_write_b32 v0, v1; s_waitcnt lgkmcnt(0); s_barrier; s_waitcnt lgkmcnt(0)";
    assert_eq!(covers("s_waitcnt", text)[0], Cover::OrdersMemory { operation: Some(at(0)), before: at(2) });
}

#[test]
fn a_barrier_is_covered_if_only_reads_meet_across_it() {
    let text = "ds_write_b32 v0, v1; s_barrier; ds_read_b32 v2, v1; s_barrier; ds_read_b32 v3, v1";
    let expected = [Cover::OrdersMemory { operation: Some(at(0)), before: at(2) }, Cover::Barriers { at: vec![at(1)] }];
    assert_eq!(covers("s_barrier", text), expected);
}

#[test]
fn other_instructions_can_make_up_the_spacing() {
    let text = |more| format!("v_exp_f32 v0, v1; s_nop 0; {more}v_add_f32 v2, v0, v0");
    assert_eq!(covers("s_nop", &text("")), [Cover::Needed { by: at(2) }]);
    assert!(matches!(&covers("s_nop", &text("s_mov_b32 s0, 0; "))[..], [Cover::Spacing { .. }]));
    assert_eq!(covers("s_nop", "s_nop 0"), [Cover::NoHazard]);
}

#[test]
fn an_access_with_no_data_register_can_still_need_a_barrier() {
    for write in ["ds_append v0", "scratch_load_lds_dword off, s0"] {
        let text = format!("{write}; s_barrier; ds_read_b32 v2, v1");
        assert_eq!(covers("s_barrier", &text), [Cover::OrdersMemory { operation: Some(at(0)), before: at(2) }]);
    }
}

#[test]
fn the_grids_barrier_orders_memory_and_the_instruction_cache_does_not() {
    let text = |next| format!("global_store_dword v[0:1], v2, off; s_waitcnt vmcnt(0); {next}");
    let ordered = Cover::OrdersMemory { operation: Some(at(0)), before: at(2) };
    assert_eq!(covers("s_waitcnt", &text("ds_gws_sema_v gds")), [ordered]);
    assert_eq!(covers("s_waitcnt", &text("s_icache_inv")), [Cover::LaterWaits { at: vec![at(3)] }]);
}
