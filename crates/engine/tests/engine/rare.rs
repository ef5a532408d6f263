//! Instructions that compilers seldom or never emit. The values are worked out from the manuals.

use wavetank_isa::Target::*;

use crate::harness::*;

const ONE: u32 = 0x3f80_0000;

#[test]
fn typed_loads_convert_each_component() {
    let before = State { exec: 1, ..State::on(Gfx90a) }.with_buffer(bytes([0x8000_7fff, 0xc00f_fe00]), 8);
    let load = |format: &str, offset: u32| {
        let (data, number) = format.split_once(' ').unwrap();
        // UNORM is the default, which is not spelt out.
        let number = if number == "UNORM" { String::new() } else { format!(",BUF_NUM_FORMAT_{number}") };
        let text = format!(
            "tbuffer_load_format_xyzw v[0:3], off, s[0:3], 0 format:[BUF_DATA_FORMAT_{data}{number}] offset:{offset}"
        );
        let after = before.run(&text);
        [0, 1, 2, 3].map(|index| after.v[index][0])
    };
    assert_eq!(load("8_8_8_8 UINT", 0), [255, 127, 0, 128]);
    assert_eq!(load("8_8_8_8 SSCALED", 0), [-1f32, 127.0, 0.0, -128.0].map(f32::to_bits));
    assert_eq!(load("16_16 SNORM", 0), [ONE, ONE | 1 << 31, 0, 0]);
    assert_eq!(load("2_10_10_10 UNORM", 4), [512.0 / 1023f32, 1.0, 0.0, 1.0].map(f32::to_bits));
    assert_eq!(load("32_32 UINT", 4), [0; 4]);
}

#[test]
fn a_resource_gives_the_format_and_the_order() {
    // 16_16_FLOAT, with the second component first, then the first, then one.
    let mut before = State { exec: 1, ..State::wave32(Gfx1201) }.with_buffer(bytes([0x4000_3c00, 0]), 8);
    before.s[3] = 3 << 28 | 29 << 12 | 1 << 6 | 4 << 3 | 5;
    before.s[4] = 0;
    let after =
        before.run("buffer_load_format_xyz v[0:2], off, s[0:3], s4; buffer_load_d16_format_xy v3, off, s[0:3], s4");
    assert_eq!([0, 1, 2, 3].map(|index| after.v[index][0]), [2f32.to_bits(), ONE, ONE, 0x3c00_4000]);
    let stored = before
        .uniform(&[0.5f32.to_bits(), 2f32.to_bits()])
        .run("tbuffer_store_format_xy v[0:1], off, s[0:3], s4 format:[BUF_FMT_8_8_UNORM] offset:4");
    assert_eq!(words(&stored.memory)[1], 0xff80);
}

#[test]
fn a_block_moves_the_registers_that_m0_names() {
    let before =
        State { exec: 1, m0: 1 << 31 | 5, ..State::wave32(Gfx1201) }.with_buffer(bytes(100..164), 0).with(40, |_| 0);
    let after =
        before.run("global_load_block v[0:31], v40, s[0:1]; global_store_block v40, v[0:31], s[0:1] offset:128");
    assert_eq!([0, 1, 2, 31].map(|index| after.v[index][0]), [100, MARKER, 102, 131]);
    assert_eq!([32, 33, 34, 63].map(|index| words(&after.memory)[index]), [100, 133, 102, 131]);
}

#[test]
fn global_loads_transpose_eight_by_eight() {
    let halves: Vec<u8> = (0..256u16).flat_map(u16::to_le_bytes).collect();
    let narrow = State::wave32(Gfx1201).with_buffer(halves.clone(), 0).with(8, |lane| 16 * lane);
    let after = narrow.run("global_load_tr_b128 v[0:3], v8, s[0:1]");
    assert_eq!([after.v[0][9], after.v[3][9]], [73 << 16 | 65, 121 << 16 | 113]);
    let wide = State::on(Gfx1201)
        .with_buffer((0..=255).collect(), 0)
        .with(8, |lane| if lane < 32 { 8 * lane } else { 1 << 30 });
    let after = wide.run("global_load_tr_b64 v0, v8, s[0:1]");
    assert_eq!([after.v[0][9], after.v[0][41]].map(u32::to_le_bytes), [[65, 73, 81, 89], [97, 105, 113, 121]]);
}

#[test]
fn six_bit_elements_transpose_within_sixteen_lanes() {
    // Lane 18 holds 0x2d as its element 5, which spans two dwords.
    let mut lds = vec![0; 1024];
    lds[18 * 16..][..8].copy_from_slice(&(0x2du64 << 30).to_le_bytes());
    let after = State { lds, ..State::new() }.with(8, |lane| 16 * lane).run("ds_read_b96_tr_b6 v[0:2], v8");
    assert_eq!(after.v[..3], [row(|lane| if lane == 21 { 0x2d << 12 } else { 0 }), [0; 64], [0; 64]]);
}

#[test]
fn lds_has_a_marked_exchange_and_a_store_to_a_buffer() {
    let before = State { exec: 1, lds: bytes(0..64), ..State::on(Gfx90a) }.with_buffer(vec![0; 16], 16).uniform(&[
        1 << 31 | 9,
        7,
        12,
    ]);
    let after = before.run(
        "ds_condxchg32_rtn_b64 v[4:5], v2, v[0:1]; s_mov_b32 m0, 4; buffer_store_lds_dword s[0:3], 0 offset:4 lds",
    );
    assert_eq!(([after.v[4][0], after.v[5][0]], &words(&after.lds)[2..4]), ([2, 3], &[9, 3][..]));
    assert_eq!(words(&after.memory), [0, 9, 0, 0]);
}

#[test]
fn scalar_scratch_offsets_count_sixty_four_bytes() {
    let after = State::on(Gfx90a)
        .with_buffer(bytes(0..64), 0)
        .run("s_mov_b32 s4, 2; s_scratch_load_dword s5, s[0:1], s4 offset:4");
    assert_eq!(after.s[5], 33);
}

#[test]
fn a_fork_runs_the_smaller_side_first_and_joins() {
    let text = "s_mov_b64 s[8:9], 3; s_mov_b32 s11, 0; s_getreg_b32 s10, hwreg(HW_REG_MODE, 29, 3); s_cbranch_i_fork s[8:9], @taken
        s_add_u32 s11, s11, 10; v_mov_b32 v0, s11; s_branch @join; taken:; s_add_u32 s11, s11, 1; v_mov_b32 v0, s11
        join:; s_cbranch_join s10";
    assert_eq!(State::new().run(text).v[0], row(|lane| if lane < 2 { 1 } else { 11 }));
}

#[test]
fn odd_arithmetic() {
    let sums = State::new()
        .uniform(&[0x0403_0201, 0x0807_0605, 0x0100_0101, 0, 10, 20, 30, 40])
        .run("v_mqsad_u32_u8 v[8:11], v[0:1], v2, v[4:7]");
    assert_eq!([8, 9, 10, 11].map(|index| sums.v[index][0]), [14, 27, 40, 53]);
    let lit = |values: [f32; 3]| {
        f32::from_bits(
            State::wave32(Gfx1100).uniform(&values.map(f32::to_bits)).run("v_mullit_f32 v3, v0, v1, v2").v[3][0],
        )
    };
    assert_eq!([[2.0, 3.0, 1.0], [2.0, 3.0, 0.0], [0.0, f32::INFINITY, 1.0]].map(lit), [6.0, f32::MIN, 0.0]);
    let moved = State::wave32(Gfx1201).run("s_mov_b32 s5, 7; s_mov_b32 m0, 0x30001; s_movrelsd_2_b32 s8, s4");
    assert_eq!(moved.s[11], 7);
}

#[test]
fn every_operation_that_rounds_follows_the_mode() {
    let upward = |text: &str, values: &[u32]| {
        State::on(Gfx90a).uniform(values).run(&format!("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 1; {text}")).v[3]
            [0]
    };
    // (1 + u)^2 is 1 + 2u + u^2, which rounds up to 1 + 3u.
    assert_eq!(upward("v_mul_legacy_f32 v3, v0, v0", &[ONE + 1]), ONE + 3);
    assert_eq!(upward("v_mad_f32 v3, v0, v0, v1", &[ONE + 1, 0x3000_0000]), ONE + 4);
    assert_eq!(upward("v_div_fmas_f32 v3, v0, v0, 0", &[ONE + 1]), ONE + 3);
    assert_eq!(upward("v_fract_f32 v3, v0", &[0xb000_0000]), ONE - 1);
}
