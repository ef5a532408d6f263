//! Undefined values. Registers from v20, a0 and s20 on are never written here.

use wavetank_isa::Target;

use crate::harness::*;

/// Triton has no structs, so no stored byte passes for padding.
const UNINIT: Launch = Launch { checks: "uninit", filled: 1024, is_triton: true, ..LAUNCH };

/// Whether `text` leaves anything undefined in v2. It finds a dword's offset in v1.
fn spoils(launch: Launch, text: &str) -> bool {
    let store = if launch.target.info().has_agprs { "global_store_dword" } else { "global_store_b32" };
    let found = launch.run(&format!("v_lshlrev_b32 v1, 2, v0; {text}; {store} v1, v2, s[0:1] offset:3000")).0;
    assert!(found.iter().all(|it| it.message.ends_with("is stored to global memory")), "{text}: {found:?}");
    !found.is_empty()
}

#[track_caller]
fn assert_pairs(launch: Launch, pairs: &[(&str, &str, &str)]) {
    for (text, harmless, harmful) in pairs {
        assert!(!spoils(launch, &text.replace('?', harmless)), "{text} with {harmless}");
        assert!(spoils(launch, &text.replace('?', harmful)), "{text} with {harmful}");
    }
}

#[test]
fn operations_drop_what_they_do_not_use() {
    assert_pairs(
        UNINIT,
        &[
            ("v_mov_b32 v4, 1; v_mad_u64_u32 v[6:7], vcc, v0, v0, v[4:5]; v_mov_b32 v2, v?", "6", "7"),
            ("v_and_b32 v2, ?, v20", "0", "1"),
            ("v_or_b32 v2, ?, v20", "-1", "-2"),
            ("v_xor_b32 v2, v20, v?", "20", "21"),
            ("v_lshl_or_b32 v3, v20, 16, v0; v_subrev_u32 v3, 1, v3; v_and_b32 v2, ?, v3", "0xffff", "0x1ffff"),
            ("s_mov_b64 vcc, ?; v_cndmask_b32 v2, v20, v0, vcc", "-1", "-2"),
            ("s_mov_b32 s4, ?; v_perm_b32 v2, v20, v0, s4", "0x0c010203", "0x04010203"),
            ("v_lshl_or_b32 v3, v20, 8, 1; v_ffbl_b32 v4, v3; v_ffbh_u32 v5, v3; v_mov_b32 v2, v?", "4", "5"),
            ("v_lshlrev_b32 v3, 16, v20; v_mov_b32_sdwa v2, v3 src0_sel:WORD_? dst_unused:UNUSED_PAD", "0", "1"),
            ("v_lshlrev_b32 v3, 16, v20; v_pk_add_f16 v2, v3, v0 op_sel_hi:[?,1]", "0", "1"),
            ("v_cvt_pk_bf16_f32 v3, v0, v20; v_bfe_u32 v2, v3, ?, 16", "0", "1"),
            ("v_mov_b32 v4, 0; v_pk_mul_f32 v[2:3], v[4:5], v[4:5] op_sel:[?,0]", "0", "1"),
            ("v_mov_b32 v2, 0; v_fmac_f32 v2, v0, v?", "0", "20"),
            ("s_lshl_b32 s4, s20, 8; s_bfe_u32 s4, s4, ?; v_mov_b32 v2, s4", "0x80000", "0x80001"),
            ("s_cmp_eq_u32 s?, 0; s_cselect_b32 s4, 1, 2; v_mov_b32 v2, s4", "2", "20"),
            ("v_mov_b32 v3, 0; s_set_gpr_idx_on ?, gpr_idx(SRC0); v_mov_b32 v2, v1; s_set_gpr_idx_off", "2", "3"),
        ],
    );
}

#[test]
fn rdna_has_halves_and_pairs() {
    assert_pairs(
        Launch { target: Target::Gfx1201, ..UNINIT },
        &[
            ("v_mov_b16 v2.l, 0; v_mov_b16 v2.?, 0", "h", "l"),
            ("global_load_d16_b16 v2, v1, s[0:1]; global_load_d16_? v2, v1, s[0:1]", "hi_b16", "b16"),
            ("v_mov_b32 v3, 0; s_mov_b32 m0, ?; v_movrels_b32 v2, v1", "2", "3"),
            (
                "v_mov_b32 v4, 0; v_mov_b32 v5, 0; v_wmma_f32_16x16x16_f16 v[8:11], v[4:5], v[?], 0; v_mov_b32 v2, v9",
                "4:5",
                "5:6",
            ),
        ],
    );
}

#[test]
fn lanes_are_followed_one_by_one() {
    let low = "s_mov_b64 exec, 15; v_mov_b32 v3, 0; s_mov_b64 exec, -1";
    assert_pairs(
        UNINIT,
        &[
            (&format!("{low}; v_mov_b32 v2, v3; s_mov_b64 exec, ?"), "15", "31"),
            (&format!("{low}; v_readlane_b32 s4, v3, ?; v_mov_b32 v2, s4"), "3", "4"),
            (&format!("{low}; v_mov_b32 v4, ?; ds_bpermute_b32 v2, v4, v3"), "12", "16"),
            (&format!("{low}; v_mov_b32 v2, 0; v_mov_b32_dpp v2, v3 row_shr:4 row_mask:1 bank_mask:?"), "3", "7"),
            (
                "v_writelane_b32 v3, 0, 5; v_writelane_b32 v3, s20, 6; v_readlane_b32 s4, v3, ?; v_mov_b32 v2, s4",
                "5",
                "6",
            ),
            ("v_mov_b32 v3, 0; v_permlane32_swap_b32 v2, v3; s_mov_b32 exec_?, 0", "lo", "hi"),
        ],
    );
}

#[test]
fn defined_bits_can_decide_a_result() {
    let low_byte = "s_lshl_b32 s4, s20, 8";
    assert_pairs(
        UNINIT,
        &[
            (&format!("{low_byte}; s_cmpk_eq_u32 s4, ?; s_cselect_b32 s4, 1, 2; v_mov_b32 v2, s4"), "1", "0x100"),
            ("v_mov_b32 v2, 0; v_cmpx_eq_u32 vcc, v20, v20; v_mov_b32 v2, ?", "0", "v20"),
        ],
    );
}

#[test]
fn rdna_selects_and_fills_halves() {
    assert_pairs(
        Launch { target: Target::Gfx1201, ..UNINIT },
        &[
            ("v_mov_b16 v3.l, 0; v_alignbit_b32 v2, v0, v0, v3.?", "l", "h"),
            ("v_s_exp_f16 s20, ?; v_mov_b32 v2, s20", "0", "s21"),
        ],
    );
}

#[test]
fn a_swap_of_registers_stays_in_its_lane() {
    let text = "s_mov_b64 exec, 15; v_mov_b32 v3, 0; s_mov_b64 exec, -1; v_swap_b32 v2, v3; s_mov_b64 exec, ?";
    assert_pairs(UNINIT, &[(text, "15", "31")]);
}

#[test]
fn some_16_bit_results_keep_the_other_half_on_cdna() {
    assert_pairs(
        UNINIT,
        &[
            ("v_mov_b32 v2, ?; v_fma_f16 v2, v0, v0, v0", "0", "v20"),
            ("v_mov_b32 v2, ?; v_mad_u16 v2, v0, v0, v0", "0", "v20"),
            ("v_? v2, v0, v0, v0", "mad_legacy_u16", "mad_u16"),
        ],
    );
}

/// Only the row that lane 0 addresses is written. It becomes the first element of several lanes.
#[test]
fn transposing_loads_move_undefined_bits_with_their_values() {
    let global = "v_lshlrev_b32 v3, 4, v0; global_load_tr_b128 v[4:5], v3, s[0:1] offset:1008
        v_bfe_u32 v2, v4, ?, 16; s_mov_b64 exec, 0xff";
    assert_pairs(Launch { target: Target::Gfx1201, ..UNINIT }, &[(global, "0", "16")]);
    let lds = "v_lshlrev_b32 v3, 4, v0; v_mov_b64 v[4:5], 0; v_mov_b32 v6, 0
        s_mov_b64 exec, 1; ds_write_b96 v3, v[4:6]; s_mov_b64 exec, -1
        ds_read_b96_tr_b6 v[4:6], v3; v_bfe_u32 v2, v4, ?, 6; s_mov_b64 exec, 0xffff";
    assert_pairs(UNINIT, &[(lds, "0", "6")]);
}

#[test]
fn a_matrix_row_spoils_only_its_own_results() {
    // Lane 5 holds part of A's row 5, which goes to register 1 of lanes 16 to 31.
    let text = "v_mov_b32 v4, 0; v_mov_b32 v5, 0; v_writelane_b32 v4, s20, 5; v_mfma_f32_16x16x4_f32 a[0:3], v4, v5, 0; v_accvgpr_read_b32 v2, ?";
    assert_pairs(UNINIT, &[(text, "a0", "a1"), (text, "a1; s_mov_b32 exec_lo, 0xffff", "a1; s_mov_b64 exec, 0x10000")]);
}

#[test]
fn memory_keeps_track_by_the_byte() {
    assert_pairs(
        UNINIT,
        &[
            ("global_load_dword v2, v1, s[0:1] offset:?", "768", "769"),
            (
                "global_store_dword v1, v0, s[0:1] offset:2048; global_load_dword v2, v1, s[0:1] offset:?",
                "2048",
                "2052",
            ),
            ("s_load_dwordx2 s[4:5], s[0:1], 1020; v_mov_b32 v2, s?", "4", "5"),
            ("ds_write_b16 v1, v0; ds_read_u8 v2, v1 offset:?", "1", "2"),
            ("v_lshlrev_b32 v3, 24, v20; ds_write_b32 v1, v3; ds_read_u16 v2, v1 offset:?", "1", "2"),
            (
                "s_mov_b32 m0, 0; v_add_u32 v3, ?, v1; global_load_lds_dword v3, s[0:1]; ds_read_b32 v2, v1",
                "768",
                "772",
            ),
            (
                "v_and_b32 v3, 1, v20; s_mov_b32 s4, 0; scratch_store_dword off, v3, s4; scratch_load_dword v3, off, s4; v_and_b32 v2, ?, v3",
                "2",
                "1",
            ),
            (
                "s_mov_b32 s4, 0; scratch_store_short off, v0, s4 offset:3; scratch_load_ubyte v2, off, s4 offset:?",
                "4",
                "5",
            ),
        ],
    );
}

#[test]
fn only_some_uses_are_reported() {
    let message = |text| UNINIT.run(text).0.into_iter().map(|it| it.message).collect::<String>();
    assert_eq!(message("v_add_f32 v2, v20, v21; v_cmp_eq_u32 vcc, v2, v0; ds_write_b32 v0, v2"), "");
    assert_eq!(message("ds_read_b32 v2, v20"), "an uninitialised value from v20 is used in an address");
    assert_eq!(message("s_cmp_eq_u32 s20, 0; s_cbranch_scc1 0"), "an uninitialised value from s20 decides a branch");
    let narrowed = "v_cmp_eq_u32 vcc, v20, v0; s_and_saveexec_b64 s[4:5], vcc";
    assert_eq!(message(narrowed), "an uninitialised value from v20 decides a branch");
    let atomic = "v_mov_b32 v1, 2048; global_atomic_add v1, v0, s[0:1]";
    assert_eq!(message(atomic), "an uninitialised value from device memory is updated by an atomic");
}

#[test]
fn padding_may_be_stored_but_not_computed_or_used() {
    let launch = Launch { is_triton: false, ..UNINIT };
    let store =
        |text: &str| format!("v_lshlrev_b32 v1, 3, v0; {text}; global_store_dwordx2 v1, v[2:3], s[0:1] offset:2048");
    let padded = store("v_mov_b32 v2, 1; v_mov_b32 v3, v20");
    assert_eq!(launch.kinds(&padded), "");
    assert_eq!(UNINIT.kinds(&padded), "uninitialised");
    for text in ["v_mov_b32 v3, 1; v_mov_b32 v2, v20", "v_mov_b32 v2, 1; v_add_f32 v4, 1.0, v20; v_mov_b32 v3, v4"] {
        assert_eq!(launch.kinds(&store(text)), "uninitialised", "{text}");
    }
    let use_of = |offset: u32| {
        let load = format!("global_load_dword v4, v1, s[0:1] offset:{}; s_waitcnt vmcnt(0)", 2048 + offset);
        launch.kinds(&format!("{padded}; {load}; global_store_dword v1, v4, s[0:1]"))
    };
    assert_eq!([0, 4].map(use_of), ["", "uninitialised"]);
}

#[test]
fn a_shuffle_from_a_lane_that_is_off_is_noted_where_its_value_is_used() {
    let kinds = |distance: u32, then: &str| {
        UNINIT.kinds(&format!(
            "v_lshlrev_b32 v1, 2, v0; v_cmp_gt_u32 vcc, 32, v0; s_mov_b64 exec, vcc; v_add_u32 v3, {}, v1
            ds_bpermute_b32 v2, v3, v0; s_waitcnt lgkmcnt(0); {then}; global_store_dword v1, v2, s[0:1]",
            4 * distance
        ))
    };
    assert_eq!(kinds(0, ""), "");
    assert_eq!(kinds(16, ""), "inactive-lane");
    assert_eq!(kinds(16, "v_cmp_gt_u32 vcc, 16, v0; v_cndmask_b32 v2, v0, v2, vcc"), "");
}
