//! What RDNA adds or does differently. Lane `l` starts with `l` in v0 and `100 + l` in v1.

use wavetank_engine::*;
use wavetank_isa::Target::{self, Gfx1100, Gfx1201};

use crate::harness::*;

const M: u32 = MARKER;

fn numbered(state: State) -> State {
    state.with(0, |lane| lane).with(1, |lane| 100 + lane)
}

#[test]
fn dpp_and_permlane_can_read_inactive_lanes() {
    let before = State { exec: 0xffff_fffd, ..numbered(State::wave32(Gfx1100)) };
    let swap_pairs = "s_mov_b32 s0, 0x67452301; s_mov_b32 s1, 0xefcdab89";
    // What lanes 0, 2 and 16 receive. Lane 1 is inactive.
    for (text, expected) in [
        ("v_mov_b32_dpp v8, v1 row_xmask:1", [M, 103, 117]),
        ("v_mov_b32_dpp v8, v1 row_xmask:1 fi:1", [101, 103, 117]),
        ("v_mov_b32_dpp v8, v1 row_share:5", [105, 105, 121]),
        ("v_mov_b32_dpp v8, v1 dpp8:[1,0,7,0,0,0,0,0]", [0, 107, 117]),
        ("v_mov_b32_dpp v8, v1 dpp8:[1,0,7,0,0,0,0,0] fi:1", [101, 107, 117]),
        ("v_permlane16_b32 v8, v1, s0, s1", [M, 103, 117]),
        ("v_permlane16_b32 v8, v1, s0, s1 op_sel:[0,1]", [0, 103, 117]),
        ("v_permlanex16_b32 v8, v1, s0, s1", [117, 119, M]),
        ("v_permlanex16_b32 v8, v1, s0, s1 op_sel:[1,0]", [117, 119, 101]),
        ("v_permlane64_b32 v8, v1", [M; 3]),
    ] {
        let after = before.run(&format!("{swap_pairs}; {text}"));
        assert_eq!(([0, 2, 16].map(|lane| after.v[8][lane]), after.v[8][1]), (expected, M), "{text}");
    }
    assert_eq!(numbered(State::on(Gfx1100)).run("v_permlane64_b32 v8, v1").v[8][5], 137);
    assert_eq!(numbered(State::on(Gfx1201)).run("v_permlanex16_var_b32 v8, v0, v1").v[8][33], 48 + 133 % 16);
}

#[test]
fn gfx11_permutes_within_each_half_of_a_wave64() {
    for (target, expected) in [(Gfx1100, [103, 135]), (Gfx1201, [135, 135])] {
        let after = numbered(State::on(target)).with(2, |_| 4 * 35).run("ds_bpermute_b32 v8, v2, v1");
        assert_eq!([after.v[8][0], after.v[8][40]], expected);
    }
}

#[test]
fn dual_halves_read_before_either_writes() {
    let after = numbered(State::wave32(Gfx1201)).run("v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v1, v0");
    assert_eq!((after.v[0][7], after.v[1][7]), (107, 7));
    let before = State::wave32(Gfx1100).uniform(&[2f32, 3.0, 5.0, 7.0].map(f32::to_bits));
    for (name, expected) in [("add", 5f32), ("subrev", 1.0), ("mul_dx9_zero", 6.0), ("min", 2.0), ("fmac", 11.0)] {
        let after = before.run(&format!("v_dual_{name}_f32 v2, v0, v1 :: v_dual_max_f32 v9, v3, v2"));
        assert_eq!([after.v[2][0], after.v[9][0]], [expected, 7.0].map(f32::to_bits), "{name}");
    }
}

#[test]
fn cmpx_writes_only_exec() {
    let after = State { vcc: 5, ..numbered(State::wave32(Gfx1100)) }.run("v_cmpx_gt_u32 4, v0");
    assert_eq!((after.exec, after.vcc), (15, 5));
}

#[test]
fn single_results() {
    let [one, two, signalling] = [0x3f80_0000, 0x4000_0000, 0x7f80_0001];
    for (target, text, sources, expected) in [
        (Gfx1100, "v_add_f16 v2.h, v0.h, v1.l", [0x3c00_0000, 0x4000, 0x1234], 0x4200_1234),
        (Gfx1100, "v_fmac_f16 v2.h, v0.l, v1.l", [0x4000, 0x4000, 0x3c00_1234], 0x4500_1234),
        (Gfx1100, "v_swap_b16 v2.l, v2.h", [0, 0, 0x1234_5678], 0x5678_1234),
        (Gfx1100, "v_cvt_i32_i16 v2, v0.h", [0x8000_0000, 0, 0], 0xffff_8000),
        (Gfx1100, "v_pk_add_u16 v2, v0, 2.0", [0x0003_0005, 0, 0], 0x4003_0005),
        (Gfx1100, "v_cls_i32 v2, v0", [u32::MAX, 0, 0], u32::MAX),
        (Gfx1100, "v_cls_i32 v2, v0", [3, 0, 0], 30),
        (Gfx1100, "v_minmax_i32 v2, v0, v1, v2", [5, 9, 7], 7),
        (Gfx1100, "v_maxmin_u32 v2, v0, v1, v2", [5, 9, 7], 7),
        (Gfx1100, "v_max_f32 v2, v0, v1", [signalling, one, 0], 0x7fc0_0001),
        (Gfx1201, "v_max_num_f32 v2, v0, v1", [signalling, one, 0], one),
        (Gfx1201, "v_maximum_f32 v2, v0, v1", [one, 0x7fc0_0002, 0], 0x7fc0_0002),
        (Gfx1201, "v_minimummaximum_f32 v2, v0, v1, v2", [two, one, 0], one),
        (Gfx1100, "v_add_f32_e64 v2, v0, v0 mul:2", [one, 0, 0], two),
        (Gfx1201, "v_add_f32_e64 v2, v0, v0 div:2", [one, 0, 0], one),
        (Gfx1201, "v_add_f32_e64 v2, v0, v1 clamp", [signalling, one, 0], 0),
        (Gfx1201, "s_round_mode 1; v_add_f32 v2, v0, v1", [one, 0x3000_0000, 0], one + 1),
        (Gfx1201, "s_denorm_mode 0; v_add_f32 v2, v0, v1", [1, 1, 0], 0),
        (Gfx1100, "v_dot4_i32_iu8 v2, v0, v1, v2 neg_lo:[1,0,0]", [0x02ff, 0x03ff, 1000], 1000 - 255 + 6),
        (Gfx1100, "v_dot8_i32_iu4 v2, v0, v1, v2 neg_lo:[1,1,0]", [0x2f, 0x3f, 10], 17),
        (Gfx1100, "v_dot2_f16_f16 v2.l, v0, 2.0, v1.l", [0x3c00_4000, 0x3c00, 0x1234_0000], 0x1234_4700),
        (Gfx1201, "v_dot4_f32_fp8_bf8 v2, v0, v1, v2", [0x3838, 0x3c3c, two], 0x4080_0000),
        (Gfx1201, "v_cvt_f32_fp8_e64 v2, v0 byte_sel:1", [0x0038_4000, 0, 0], two),
        (Gfx1201, "v_cvt_pk_fp8_f32 v2.h, v0, v1", [one, two, 0x1234], 0x4038_1234),
        (Gfx1100, "s_mov_b32 m0, 1; v_movrels_b32 v2, v0", [4, 5, 6], 5),
        (Gfx1100, "s_mov_b32 m0, 1; v_movreld_b32 v1, v0", [4, 5, 6], 4),
        (Gfx1100, "s_mov_b32 m0, 0x20001; v_movrelsd_2_b32 v0, v0", [4, 5, 6], 5),
    ] {
        assert_eq!(State::wave32(target).uniform(&sources).run(text).v[2][9], expected, "{text} on {target:?}");
    }
}

#[test]
fn scalar_floats_ignore_exec() {
    let mut before = State { exec: 0, scc: true, ..State::wave32(Gfx1201) };
    before.s[..4].copy_from_slice(&[2f32.to_bits(), 3f32.to_bits(), 1f32.to_bits(), 0x4400_3c00]);
    for (text, expected, scc) in [
        ("s_fmac_f32 s2, s0, s1", 7f32.to_bits(), true),
        ("s_cvt_i32_f32 s2, s1", 3, true),
        ("s_cvt_hi_f32_f16 s2, s3", 4f32.to_bits(), true),
        ("s_add_f16 s2, s3, s3", 0x4000, true),
        ("v_s_rcp_f32 s2, -s0", (-0.5f32).to_bits(), true),
        ("s_cmp_gt_f32 s0, s1", 1f32.to_bits(), false),
    ] {
        let after = before.run(text);
        assert_eq!((after.s[2], after.scc, after.exec), (expected, scc, 0), "{text}");
    }
}

#[test]
fn a_buffer_resource_selects_its_range_check() {
    // Two records of 8 bytes. Lane `l` reads at index `l`, offset 8: just past its record.
    for (check, expected) in [(0, [0, 0, 0]), (1, [2, 4, 0]), (2, [2, 4, 6]), (3, [0, 0, 0])] {
        let mut before = State { exec: 7, ..numbered(State::wave32(Gfx1100)) }.with_buffer(bytes(0..16), 2);
        before.s[1] |= 8 << 16;
        before.s[3] = check << 28 | 0x14000;
        assert_eq!(before.run("buffer_load_b32 v8, v0, s[0:3], 0 idxen offset:8").v[8][..3], expected, "check {check}");
    }
    let mut before = State::wave32(Gfx1201).with(0, |lane| 4 * lane).with_buffer(bytes(1..17), 12);
    before.s[3] = 3 << 28 | 0x14000;
    before.s[4] = 4;
    assert_eq!(before.run("buffer_load_b32 v8, v0, s[0:3], s4 offen").v[8][..3], [2, 3, 0]);
}

#[test]
fn narrow_loads_and_new_atomics() {
    let before = State { exec: 1, ..State::wave32(Gfx1201) }.uniform(&[0, 9]).with_buffer(bytes([0x80ff_0005, 7]), 8);
    let after =
        before.run("s_load_i8 s4, s[0:1], 0x2; s_load_u16 s5, s[0:1], 0x2; global_load_d16_hi_u8 v1, v0, s[0:1]");
    assert_eq!((after.s[4], after.s[5], after.v[1][0]), (u32::MAX, 0x80ff, 0x5_0009));
    for (name, expected) in [("sub_clamp", 0), ("cond_sub", 7)] {
        let after = before.run(&format!("global_atomic_{name}_u32 v2, v0, v1, s[0:1] offset:4 th:TH_ATOMIC_RETURN"));
        assert_eq!((after.v[2][0], words(&after.memory)[1]), (7, expected), "{name}");
    }
    // Unlike gfx9's `ds_cmpst`, the value to store comes first.
    let before = State { exec: 1, lds: vec![0; 256], ..State::on(Gfx1100) }.uniform(&[0, 9, 0]);
    assert_eq!(before.run("ds_cmpstore_b32 v0, v1, v2").lds[0], 9);
}

fn run_two_waves(target: Target, text: &str) -> Outcome {
    let machine = Machine::new(target, VectorLevel::detect(), descriptor(), &assemble(target, text), &[0; 4]);
    finish(&Grid::new(machine.dispatch(1, 128)).unwrap())
}

#[test]
fn a_split_barrier_opens_once_all_have_signalled() {
    // The first wave does not wait at the barrier until the second has come through it.
    let text =
        "s_barrier_signal -1; v_readfirstlane_b32 s4, v0; v_mov_b32 v1, 0; s_cmp_eq_u32 s4, 0; s_cbranch_scc1 @spin
        s_barrier_wait 0xffff; global_store_b32 v1, v0, s[0:1]; s_endpgm
        spin:; global_load_b32 v2, v1, s[0:1] scope:SCOPE_DEV; v_cmp_eq_u32 vcc, 0, v2; s_cbranch_vccnz @spin
        s_barrier_wait 0xffff; s_endpgm";
    assert!(!matches!(run_two_waves(Gfx1201, text), Outcome::Faulted(_)));
    let Outcome::Faulted(fault) = run_two_waves(Gfx1201, "s_barrier_wait 0xffff; s_endpgm") else { panic!("no fault") };
    assert!(fault.to_string().contains("do not alternate"), "{fault}");
}
