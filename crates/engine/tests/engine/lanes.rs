//! Data that moves between lanes. Lane `l` starts with `l` in v0 and `100 + l` in v1.

use crate::harness::*;

fn numbered() -> State {
    State::new().with(0, |lane| lane).with(1, |lane| 100 + lane)
}

#[test]
fn dpp_controls() {
    const M: u32 = MARKER;
    // What lanes 0, 1, 15, 16, 37 and 63 receive.
    for (control, expected) in [
        ("quad_perm:[3,0,0,1]", [3, 0, 13, 19, 36, 61]),
        ("row_shl:2", [2, 3, M, 18, 39, M]),
        ("row_shr:1", [M, 0, 14, M, 36, 62]),
        ("row_shr:1 bound_ctrl:1", [0, 0, 14, 0, 36, 62]),
        ("row_ror:3", [13, 14, 12, 29, 34, 60]),
        ("wave_shl:1", [1, 2, 16, 17, 38, M]),
        ("wave_rol:1", [1, 2, 16, 17, 38, 0]),
        ("wave_shr:1", [M, 0, 14, 15, 36, 62]),
        ("wave_ror:1", [63, 0, 14, 15, 36, 62]),
        ("row_mirror", [15, 14, 0, 31, 42, 48]),
        ("row_half_mirror", [7, 6, 8, 23, 34, 56]),
        ("row_bcast:15 row_mask:0xa", [M, M, M, 15, M, 47]),
        ("row_bcast:31 row_mask:0xc", [M, M, M, M, 31, 31]),
        ("row_newbcast:5 bank_mask:0x3", [5, 5, M, 21, 37, M]),
    ] {
        let after = numbered().run(&format!("v_mov_b32_dpp v8, v0 {control}"));
        assert_eq!([0, 1, 15, 16, 37, 63].map(|lane| after.v[8][lane]), expected, "{control}");
        assert_eq!(after.exec, u64::MAX);
    }
}

#[test]
fn dpp_treats_an_inactive_source_as_missing() {
    let before = State { exec: !2, ..numbered() };
    assert_eq!(before.run("v_add_u32_dpp v8, v1, v0 row_shr:1").v[8][..4], [MARKER, MARKER, MARKER, 105]);
    assert_eq!(before.run("v_add_u32_dpp v8, v1, v0 row_shr:1 bound_ctrl:1").v[8][..4], [0, MARKER, 2, 105]);
    assert_eq!(numbered().run("v_mov_b64_dpp v[8:9], v[0:1] row_newbcast:2").wide(8, 20), 18 | 118 << 32);
}

#[test]
fn row_swaps_cover_the_whole_wave() {
    let after = numbered().run("v_permlane16_swap_b32 v0, v1");
    assert_eq!(
        [0, 16, 32, 48].map(|lane| (after.v[0][lane], after.v[1][lane])),
        [(0, 16), (100, 116), (32, 48), (132, 148)]
    );
    let after = numbered().run("v_permlane32_swap_b32 v0, v1");
    assert_eq!(
        [1, 17, 33, 49].map(|lane| (after.v[0][lane], after.v[1][lane])),
        [(1, 33), (17, 49), (101, 133), (117, 149)]
    );
}

#[test]
fn swizzles() {
    for (pattern, first_four) in [
        ("swizzle(QUAD_PERM,1,0,3,3)", [33, 32, 35, 35]),
        ("swizzle(SWAP,16)", [48, 49, 50, 51]),
        ("swizzle(BROADCAST,8,5)", [37; 4]),
        ("0xc020", [33, 34, 35, 36]),
        ("0xc420", [63, 32, 33, 34]),
        ("0xe000", [32, 48, 40, 56]),
        ("0xe010", [32, 40, 36, 44]),
    ] {
        assert_eq!(
            numbered().run(&format!("ds_swizzle_b32 v8, v0 offset:{pattern}")).v[8][32..36],
            first_four,
            "{pattern}"
        );
    }
}

#[test]
fn permutes_give_zero_for_inactive_lanes() {
    let before = State { exec: !(1 << 5), ..numbered().with(2, |lane| 4 * lane) };
    let after = before.run("ds_bpermute_b32 v8, v2, v1 offset:4; ds_permute_b32 v9, v2, v1 offset:4");
    assert_eq!([3, 4, 5, 63].map(|lane| after.v[8][lane]), [104, 0, MARKER, 100]);
    assert_eq!([0, 4, 5, 6].map(|lane| after.v[9][lane]), [163, 103, MARKER, 0]);
}

#[test]
fn single_lanes_ignore_exec() {
    let code = "v_readfirstlane_b32 s0, v1; v_readlane_b32 s1, v1, 3; v_writelane_b32 v8, s1, 7
        v_mbcnt_lo_u32_b32 v9, exec_lo, 0; v_mbcnt_hi_u32_b32 v9, exec_hi, v9";
    let after = State { exec: 0x5 << 40 | 1 << 20, ..numbered() }.run(code);
    assert_eq!((after.s[0], after.s[1], after.v[8][7], after.v[9][42]), (120, 103, 103, 2));
}

#[test]
fn vskip_passes_over_vector_instructions_only() {
    for (index, skipped) in [(2, true), (34, true), (3, false)] {
        let after = numbered().run(&format!(
            "s_mov_b32 s0, 4
             s_mov_b32 s1, {index}
             s_setvskip s0, s1
             v_mov_b32 v8, v1
             ds_swizzle_b32 v9, v1 offset:swizzle(QUAD_PERM,0,1,2,3)
             s_mov_b32 s2, 7
             s_setvskip 0, 0
             v_mov_b32 v10, v1"
        ));
        let moved = if skipped { MARKER } else { 105 };
        assert_eq!([after.v[8][5], after.v[9][5], after.s[2], after.v[10][5]], [moved, moved, 7, 105], "bit {index}");
    }
}
