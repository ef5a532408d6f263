//! Buffer addressing. The values follow from the rules that the authors of AMD's rocjitsu measured on gfx950, gfx1100
//! and gfx1201. Memory holds the number of each dword.

use wavetank_isa::Target::{self, *};

use crate::harness::*;

const ADD_TID: u32 = 1 << 23;
const SWIZZLE: u32 = 1 << 31;
const DWORDS: u32 = 1024;

fn is_rdna(target: Target) -> bool {
    target.info().has_workgroup_processors
}

/// gfx1250 has another layout, and no measurements.
fn measured_layouts() -> impl Iterator<Item = Target> {
    Target::ALL.into_iter().filter(|&target| target != Gfx1250)
}

/// The raw resource that Tensile makes is in s[0:3], and s4 is a scalar offset of zero.
fn numbered(target: Target, size: u32) -> State {
    let state = if is_rdna(target) { State::wave32(target) } else { State::on(target) };
    let mut state = state.with_buffer(bytes(0..DWORDS), size);
    state.s[3] = if is_rdna(target) { 0x3100_4000 } else { 0x0002_0000 };
    state.s[4] = 0;
    state
}

/// Runs `text`, which has CDNA's mnemonics.
fn run(state: &State, text: &str) -> State {
    let renamed = [("dwordx4", "b128"), ("dwordx2", "b64"), ("dword", "b32"), ("atomic_add", "atomic_add_u32")];
    let mut text = text.to_owned();
    if is_rdna(state.target) {
        text = renamed.iter().fold(text, |text, (old, new)| text.replace(old, new));
    }
    state.run(&text)
}

fn lane_zero(state: &State, registers: std::ops::Range<usize>) -> Vec<u32> {
    state.v[registers].iter().map(|row| row[0]).collect()
}

#[test]
fn a_lane_that_is_switched_off_stays_off_in_its_later_dwords() {
    for target in measured_layouts() {
        for offset in [-1, -4, -8, -12] {
            let before = numbered(target, 64).with(0, |lane| if lane == 1 { 16 } else { offset as u32 });
            let after = run(&before, "buffer_load_dwordx4 v[8:11], v0, s[0:3], s4 offen");
            assert_eq!(lane_zero(&after, 8..12), [0; 4], "{target} at {offset}");
            assert_eq!(after.v[11][1], 7);

            let after = run(&before, "buffer_store_dwordx4 v[8:11], v0, s[0:3], s4 offen");
            assert_eq!(words(&after.memory)[..9], [0, 1, 2, 3, MARKER, MARKER, MARKER, MARKER, 8], "{target}");
        }
    }
    let before = State { lds: vec![9; 1024], ..numbered(Gfx950, 64).with(0, |_| u32::MAX) };
    assert_eq!(run(&before, "buffer_load_dwordx4 v0, s[0:3], s4 offen lds").lds, [0; 1024]);
}

#[test]
fn the_immediate_offset_wraps_around_and_the_scalar_one_does_not() {
    for target in measured_layouts() {
        let mut before = numbered(target, 64).with(0, |_| -4i32 as u32);
        let after = run(&before, "buffer_load_dwordx2 v[8:9], v0, s[0:3], s4 offen offset:12");
        assert_eq!(lane_zero(&after, 8..10), [2, 3], "{target}");

        before.s[4] = 12;
        let after = run(&before, "buffer_load_dwordx2 v[8:9], v0, s[0:3], s4 offen");
        assert_eq!(lane_zero(&after, 8..10), [0, 0], "{target}");
    }
}

#[test]
fn the_swizzle_bits_do_nothing_alone() {
    for target in measured_layouts() {
        let mut before = numbered(target, 16).with(0, |lane| 4 * lane);
        before.s[1] |= 3 << 30 | 1024 << 16;
        assert_eq!(run(&before, "buffer_load_dword v8, v0, s[0:3], s4 offen").v[8][..5], [0, 1, 2, 3, 0], "{target}");
    }
}

#[test]
fn an_index_is_enough_to_swizzle_only_on_rdna() {
    // Records of two dwords, in groups of eight. The second dword of each is read.
    for (target, expected) in [(Gfx950, [1, 3, 5]), (Gfx1100, [8, 9, 10]), (Gfx1201, [8, 9, 10])] {
        let mut before = numbered(target, 64).with(0, |lane| lane);
        before.s[1] |= SWIZZLE | 8 << 16;
        assert_eq!(run(&before, "buffer_load_dword v8, v0, s[0:3], s4 idxen offset:4").v[8][..3], expected, "{target}");
    }
}

#[test]
fn an_index_replaces_the_lane_number_unless_cdna_swizzles() {
    let load = "buffer_load_dword v8, v0, s[0:3], s4 idxen";
    for target in [Gfx950, Gfx1100] {
        let mut before = numbered(target, 256).with(0, |_| 5);
        before.s[1] |= 4 << 16;
        before.s[3] = ADD_TID | if is_rdna(target) { before.s[3] } else { 0 };
        assert_eq!(run(&before, "buffer_load_dword v8, off, s[0:3], s4").v[8][..3], [0, 1, 2], "{target}");
        assert_eq!(run(&before, load).v[8][..3], [5; 3], "{target}");

        before.s[1] |= SWIZZLE;
        assert_eq!(run(&before, load).v[8][..3], if is_rdna(target) { [5; 3] } else { [5, 6, 7] }, "{target}");
    }
}

#[test]
fn a_resource_with_no_format_is_unbound_except_for_the_scalar_unit() {
    for target in measured_layouts() {
        let mut before = numbered(target, 64).with(0, |_| 8);
        before.s[3] &= 3 << 28;
        let after = run(
            &before,
            "buffer_load_dword v8, v0, s[0:3], s4 offen; buffer_load_format_xy v[10:11], v0, s[0:3], s4 offen
             buffer_store_dword v1, v0, s[0:3], s4 offen; buffer_atomic_add v1, v0, s[0:3], s4 offen
             s_buffer_load_dword s8, s[0:3], 0x8",
        );
        assert_eq!(lane_zero(&after, 8..12), [0, MARKER, 0, 0], "{target}");
        assert_eq!(after.memory, before.memory);
        assert_eq!(after.s[8], 2);
    }
}

#[test]
fn rdna_ignores_an_instruction_whose_resource_is_an_image() {
    let mut before = numbered(Gfx1100, 64).with(0, |_| 8).with(9, |_| 0x1234_5678);
    before.s[3] |= 2 << 30;
    let after = before.run(
        "buffer_load_b32 v8, v0, s[0:3], s4 offen; buffer_load_d16_hi_b16 v9, v0, s[0:3], s4 offen
         buffer_load_format_x v10, v0, s[0:3], s4 offen; buffer_atomic_add_u32 v11, v0, s[0:3], s4 offen glc
         buffer_store_b32 v1, v0, s[0:3], s4 offen",
    );
    after.assert_same(&before, "an image");
}

/// From the manual: the size has 45 bits, and starts at bit 57.
#[test]
fn gfx1250_counts_bytes_from_the_top_of_the_second_dword() {
    let mut before = State::wave32(Gfx1250).with_buffer(bytes(0..DWORDS), 0).with(0, |lane| 132 + 4 * lane);
    let size: u32 = 140;
    before.s[1] |= size << 25;
    before.s[2] = size >> 7;
    before.s[3] = 0;
    assert_eq!(before.run("buffer_load_b32 v8, v0, s[0:3], null offen").v[8][..4], [33, 34, 0, 0]);
}
