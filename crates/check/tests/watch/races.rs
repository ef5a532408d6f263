//! Ordering. The release and acquire sequences are those that LLVM's memory model lists for each target.

use wavetank_isa::Target::{self, *};

use crate::harness::*;

const WAVES: Launch = Launch { checks: "races,barriers,memory", waves: 4, ..LAUNCH };
/// v1 is a dword of the work-item's own, and v2 one of another wave's.
const PLACES: &str = "v_lshlrev_b32 v1, 2, v0; v_xor_b32 v2, 0x100, v1";

#[test]
fn lds_needs_a_wait_and_a_barrier_each_way() {
    let text = format!(
        "{PLACES}; ds_write_b32 v1, v0; !s_waitcnt lgkmcnt(0); !s_barrier; ds_read_b32 v3, v2; !s_waitcnt lgkmcnt(0); !s_barrier; ds_write_b32 v1, v1"
    );
    WAVES.needs_each("lds-race", &text);
}

#[test]
fn a_load_into_lds_needs_its_own_counter() {
    let text = format!(
        "{PLACES}; v_readfirstlane_b32 s3, v1; s_mov_b32 m0, s3; global_load_lds_dword v1, s[0:1]; s_waitcnt lgkmcnt(0)
        !s_waitcnt vmcnt(0); !s_barrier; ds_read_b32 v3, v2"
    );
    WAVES.needs_each("lds-race", &text);
}

#[test]
fn gfx12s_barrier_orders_from_the_signal_to_the_wait() {
    let launch = Launch { target: Gfx1201, ..WAVES };
    let text = |order: [usize; 4]| {
        let parts =
            ["ds_store_b32 v1, v0; s_wait_dscnt 0", "s_barrier_signal -1", "s_barrier_wait -1", "ds_load_b32 v3, v2"];
        format!("{PLACES}; {}", order.map(|index| parts[index]).join("; "))
    };
    let orders = [[0, 1, 2, 3], [1, 0, 2, 3], [0, 1, 3, 2]];
    assert_eq!(orders.map(|order| launch.kinds(&text(order))), ["", "lds-race", "lds-race"]);
}

#[test]
fn global_memory_within_a_workgroup_needs_a_wait_only_across_compute_units() {
    let text = format!("{PLACES}; global_store_dword v1, v0, s[0:1]; !s_barrier; global_load_dword v3, v2, s[0:1]");
    WAVES.needs_each("global-race", &text);
    let text = text.replace("_dword", "_b32").replace("!s_barrier", "!s_waitcnt_vscnt null, 0; !s_barrier");
    Launch { target: Gfx1100, ..WAVES }.needs_each("global-race", &text);
}

#[test]
fn bytes_of_one_dword_are_apart() {
    let text = "v_lshrrev_b32 v1, 6, v0; ds_write_b8 v1, v1; ds_read_u8 v2, v1; global_store_byte v1, v1, s[0:1]";
    assert_eq!(WAVES.kinds(text), "");
    assert_eq!(WAVES.kinds(&text.replace("read_u8", "read_u16")), "lds-race");
}

#[test]
fn equal_values_are_a_note_and_do_not_excuse_a_reader() {
    let write = "v_mov_b32 v1, 0; v_mov_b32 v2, 7; ds_write_b32 v1, v2";
    assert_eq!(WAVES.kinds(&format!("{write}; ds_read_b32 v3, v1")), "same-value");
    assert_eq!(WAVES.kinds(&write.replace('7', "v0")), "lane-conflict,lds-race");
    let last_reads = format!(
        "v_mov_b32 v1, 0; v_cmp_gt_u32 vcc, 192, v0; s_cbranch_vccz @read; {write}; s_endpgm; read: ds_read_b32 v3, v1"
    );
    assert_eq!(WAVES.kinds(&last_reads), "lds-race,same-value");
}

#[test]
fn atomics_race_only_with_plain_accesses() {
    let (launch, add) = (Launch { workgroups: 40, ..WAVES }, "v_mov_b32 v1, 0; global_atomic_add v1, v0, s[0:1]");
    assert_eq!(launch.kinds(&format!("{add}; global_load_dword v2, v1, s[0:1] sc1")), "");
    assert_eq!(launch.kinds(&format!("{add}; global_load_dword v2, v1, s[0:1]")), "global-race");
}

/// The loop makes a flag of the word that the first wave stores to. The other wave then reads it as wide data.
#[test]
fn a_store_that_may_be_a_flag_is_called_a_write_on_every_gpu() {
    let text = "v_mov_b32 v1, 0; v_mov_b32 v2, 1; v_cmp_gt_u32 vcc, 64, v0; s_cbranch_vccz @poll
        ds_write_b32 v1, v2; s_endpgm
        poll: ds_read_b32 v3, v1 offset:64; s_waitcnt lgkmcnt(0); s_cmp_eq_u32 s2, 1; s_cbranch_scc1 @poll
        ds_read_b128 v[4:7], v1";
    let on_rdna = text.replace("ds_write", "ds_store").replace("ds_read", "ds_load");
    for (target, text) in [(Gfx942, text), (Gfx1100, &on_rdna)] {
        let found = Launch { target, waves: 2, checks: "races", ..WAVES }.run(text).0;
        assert_eq!(found.len(), 1, "{found:?}");
        assert!(found[0].message.contains("write") && !found[0].message.contains("atomic"), "{found:?}");
    }
}

#[test]
fn a_write_races_with_a_read_long_before_it() {
    let text = "v_mov_b32 v1, 0; global_load_dword v2, v1, s[0:1]; s_cmp_eq_u32 s2, 999; s_cbranch_scc0 @end
        global_store_dword v1, v2, s[0:1]; end: s_nop 0";
    let found = Launch { workgroups: 1000, waves: 1, ..WAVES }.run(text).0;
    assert_eq!(
        found.iter().map(|it| &*it.message).collect::<Vec<_>>(),
        ["global read races with another workgroup's write"]
    );
}

/// Workgroup 0 writes data and then a flag, and workgroup 1 waits for the flag and reads the data.
fn hand_over(target: Target, release: &str, [store, load]: [&str; 2], acquire: &str) {
    let (group, wait) = if target == Gfx1201 { ("ttmp9", "s_wait_loadcnt 0") } else { ("s2", "s_waitcnt vmcnt(0)") };
    let text = format!(
        "v_lshlrev_b32 v1, 2, v0; v_mov_b32 v2, 0; v_mov_b32 v3, 1; s_cmp_eq_u32 {group}, 0; s_cbranch_scc0 @poll
        global_store_dword v1, v0, s[0:1] offset:256; {release}; global_store_dword v2, v3, s[0:1] {store}; s_endpgm
        poll: global_load_dword v3, v2, s[0:1] {load}; {wait}; v_cmp_eq_u32 vcc, 0, v3; s_cbranch_vccnz @poll
        {acquire}; global_load_dword v4, v1, s[0:1] offset:256"
    );
    let text = if target.info().has_agprs { text } else { text.replace("_dword", "_b32") };
    Launch { target, workgroups: 2, waves: 1, ..WAVES }.needs_each("global-race", &text);
}

#[test]
fn each_part_of_a_release_and_an_acquire_is_needed() {
    hand_over(Gfx90a, "!s_waitcnt vmcnt(0)", ["", "glc"], "!buffer_wbinvl1_vol");
    hand_over(Gfx942, "!buffer_wbl2 sc1; !s_waitcnt vmcnt(0)", ["sc1"; 2], "buffer_inv sc0; !buffer_inv sc1");
    hand_over(Gfx1100, "!s_waitcnt_vscnt null, 0", ["", "glc"], "!buffer_gl1_inv; buffer_gl0_inv");
    hand_over(Gfx1201, "!s_wait_storecnt 0", ["scope:SCOPE_DEV"; 2], "!global_inv scope:SCOPE_DEV");
}

#[test]
fn a_lock_passes_through_a_thousand_workgroups() {
    let text = "s_mov_b64 exec, 1; v_mov_b32 v1, 0; v_mov_b32 v2, 1
        lock: global_atomic_swap v3, v1, v2, s[0:1] sc0; s_waitcnt vmcnt(0); v_cmp_ne_u32 vcc, 0, v3; s_cbranch_vccnz @lock
        !buffer_inv sc1; global_load_dword v4, v1, s[0:1] offset:4; s_waitcnt vmcnt(0); v_add_u32 v4, 1, v4
        global_store_dword v1, v4, s[0:1] offset:4; !buffer_wbl2 sc1; !s_waitcnt vmcnt(0); global_store_dword v1, v1, s[0:1] sc1";
    Launch { workgroups: 1000, waves: 1, ..WAVES }.needs_each("global-race", text);
}

#[test]
fn a_barrier_that_a_wave_misses_is_reported_in_any_order() {
    for (seed, wave) in [None, Some(1)].into_iter().flat_map(|seed| [(seed, 0), (seed, 192)]) {
        let text = format!("s_barrier; v_cmp_eq_u32 vcc, {wave}, v0; s_cbranch_vccnz @end; s_barrier; end: s_nop 0");
        let found = Launch { seed, ..WAVES }.run(&text).0;
        assert_eq!(
            found.iter().map(|it| &*it.message).collect::<Vec<_>>(),
            ["only 3 of the workgroup's 4 waves reach a barrier"]
        );
    }
    assert_eq!(
        WAVES.kinds("v_cmp_eq_u32 vcc, 0, v0; s_cbranch_vccnz @other; s_barrier; s_endpgm; other: s_barrier"),
        ""
    );
}

#[test]
fn lds_ends_where_the_launch_says() {
    let text = |offset| format!("v_mov_b32 v1, {offset}; ds_read_b64 v[2:3], v1");
    assert_eq!([4088, 4089, -8].map(|offset| WAVES.kinds(&text(offset))), ["", "out-of-range", "out-of-range"]);
}

/// Random accesses between barriers race exactly when a plain map of bytes says so.
#[test]
fn random_programs_agree_with_a_map_of_bytes() {
    let (mut rng, mut racy) = (fastrand::Rng::with_seed(4), 0);
    for _ in 0..300 {
        let (mut text, mut expected, mut touched) = (String::new(), false, Vec::<(u32, u32, bool)>::new());
        let (in_lds, waves) = (rng.bool(), rng.u32(2..4));
        for step in 1..rng.u32(3..8) {
            if rng.u8(..3) == 0 {
                text += "s_waitcnt vmcnt(0) lgkmcnt(0); s_barrier;";
                touched.clear();
            }
            let (size, writes) = (1 << rng.u32(..3), rng.u8(..3) == 0);
            let (stride, offset) = (size * rng.u32(1..3), 256 * rng.u32(..8) + size * rng.u32(..2));
            let (bits, name) = (8 * size, ["byte", "short", "", "dword"][size as usize - 1]);
            // Each write has a value of its own.
            text += &format!("v_mul_u32_u24 v1, {stride}, v0; v_mov_b32 v2, {};", 0x0101_0101 * step);
            text += &match (in_lds, writes) {
                (true, true) => format!("ds_write_b{bits} v1, v2"),
                (true, false) => format!("ds_read_{}{bits} v3, v1", if size == 4 { 'b' } else { 'u' }),
                (false, true) => format!("global_store_{name} v1, v2, s[0:1]"),
                (false, false) => format!("global_load_{}{name} v3, v1, s[0:1]", if size == 4 { "" } else { "u" }),
            };
            text += &format!(" offset:{offset};");
            let bytes = (0..64 * waves)
                .flat_map(|item| (0..size).map(move |at| (offset + item * stride + at, item / 64, writes)));
            let bytes: Vec<_> = bytes.collect();
            let conflicts = |a: &(u32, u32, bool)| {
                bytes.binary_search_by_key(&a.0, |b| b.0).is_ok_and(|at| a.1 != bytes[at].1 && (a.2 || writes))
            };
            expected |= touched.iter().any(conflicts);
            touched.extend(bytes);
        }
        let launch = Launch { waves, seed: rng.bool().then(|| rng.u64(..)), ..WAVES };
        assert_eq!(launch.kinds(&text).contains("race"), expected, "{text}");
        racy += u32::from(expected);
    }
    assert!((60..240).contains(&racy), "{racy}");
}

#[test]
fn a_racing_read_is_an_error_only_if_its_wave_uses_it_in_any_order() {
    // Every wave reads the first 64 dwords, and only the first stores to them.
    let text = |then: &str| {
        format!(
            "v_and_b32 v1, 63, v0; v_lshlrev_b32 v1, 2, v1; v_lshlrev_b32 v3, 2, v0; global_load_dword v2, v1, s[0:1]
            s_waitcnt vmcnt(0); v_add_u32 v2, 1, v2; {then}
            v_cmpx_gt_u32 vcc, 64, v0; global_store_dword v1, v2, s[0:1]"
        )
    };
    let elsewhere = "global_store_dword v3, v2, s[0:1] offset:1024";
    let branch = "v_cmp_eq_u32 vcc, 9, v2; s_cbranch_vccz @on; s_nop 0; on: s_nop 0";
    for seed in [None, Some(1), Some(2), Some(3)] {
        let launch = Launch { seed, asks_for_use: true, ..WAVES };
        assert_eq!(launch.kinds(&text("")), "unused-race");
        assert_eq!(launch.kinds(&text(&elsewhere.replace("v2", "v0"))), "unused-race");
        assert_eq!(launch.kinds(&text(elsewhere)), "global-race");
        assert_eq!(launch.kinds(&text(branch)), "global-race");
        assert_eq!(Launch { is_triton: true, ..launch }.kinds(&text(branch)), "unused-race");
        // Half of the lanes keep the value.
        let in_branch = "v_mov_b32 v4, v2; v_cmp_gt_u32 vcc, 32, v1; s_and_saveexec_b64 s[4:5], vcc; v_mov_b32 v4, 0
            s_or_b64 exec, exec, s[4:5]; global_store_dword v3, v4, s[0:1] offset:1024";
        assert_eq!(launch.kinds(&text(in_branch)), "global-race");
    }
}

#[test]
fn lanes_that_update_one_place_race_and_those_that_only_store_do_not() {
    let launch = Launch { waves: 1, ..WAVES };
    let update = |places: u32, change: &str| {
        launch.kinds(&format!(
            "v_and_b32 v1, {}, v0; v_lshlrev_b32 v1, 2, v1; global_load_dword v2, v1, s[0:1]; s_waitcnt vmcnt(0)
            {change}; global_store_dword v1, v2, s[0:1]",
            places - 1
        ))
    };
    assert_eq!(update(64, "v_add_u32 v2, 1, v2"), "");
    assert_eq!(update(2, "v_add_u32 v2, 1, v2"), "lane-race");
    assert_eq!(update(2, "v_mov_b32 v2, 1"), "");
    assert_eq!(update(2, "v_mov_b32 v2, v0"), "lane-conflict");
    assert_eq!(update(2, "v_max_u32 v2, 0, v2"), "", "nothing changes, so nothing is lost");
    assert_eq!(update(2, "v_readfirstlane_b32 s3, v2; v_add_u32 v2, s3, 1"), "", "one lane's value, for all");
}

#[test]
fn an_update_is_atomic_only_as_far_as_its_scope_where_that_shows() {
    let kinds = |workgroups, scope: &str| {
        let text = format!("v_mov_b32 v1, 0; global_atomic_add_u32 v1, v0, s[0:1] {scope}");
        Launch { target: Gfx1201, workgroups, ..WAVES }.kinds(&text)
    };
    assert_eq!([kinds(1, ""), kinds(1, "scope:SCOPE_SE"), kinds(3, "scope:SCOPE_DEV")], [""; 3]);
    assert_eq!([kinds(3, ""), kinds(3, "scope:SCOPE_SE")], ["global-race"; 2]);

    // As Triton compiles `tl.atomic_add` with its default scope, which is the device.
    let through_buffer = "s_mov_b64 s[8:9], s[0:1]; s_mov_b32 s10, 64; s_mov_b32 s11, 0x31004000; \
                          buffer_atomic_add_u32 v0, off, s[8:11], null";
    assert_eq!(Launch { target: Gfx1201, workgroups: 3, ..WAVES }.kinds(through_buffer), "");
}

#[test]
fn lanes_may_miss_a_barrier_only_if_they_do_nothing_more() {
    let text = |then: &str| {
        format!("{PLACES}; v_and_b32 v3, 1, v0; v_cmpx_eq_u32 vcc, 1, v3; s_barrier; {then}; ds_write_b32 v1, v0")
    };
    assert_eq!(WAVES.kinds(&text("")), "");
    assert_eq!(WAVES.kinds(&text("s_mov_b64 exec, -1")), "barrier");
}

#[test]
fn only_a_constant_beyond_all_lds_switches_a_lane_off() {
    let kinds = |address: &str| WAVES.kinds(&format!("{address}; ds_read_b32 v2, v1 offset:16"));
    assert_eq!(kinds("v_mov_b32 v1, 0xf00000"), "");
    for address in ["v_mov_b32 v1, 0x2000", "v_mov_b32 v1, -32", "v_mov_b32 v1, 0xf000; v_lshlrev_b32 v1, 8, v1"] {
        assert_eq!(kinds(address), "out-of-range", "{address}");
    }
}
