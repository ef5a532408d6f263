//! Loads, stores and atomics in every address space.

use std::sync::Arc;

use wavetank_engine::*;
use wavetank_isa::Target;

use crate::harness::*;

fn counting_halves() -> Vec<u8> {
    (0..2048u16).flat_map(u16::to_le_bytes).collect()
}

#[test]
fn transposing_reads_span_sixteen_lanes() {
    let before = State { lds: counting_halves(), ..State::new().with(0, |lane| 8 * lane) };
    let after = before.run("ds_read_b64_tr_b16 v[8:9], v0; ds_read_b64_tr_b16 a[2:3], v0");
    assert_eq!(
        [0, 5, 21].map(|lane| after.wide(8, lane)),
        [0x30_0020_0010_0000, 0x35_0025_0015_0005, 0x75_0065_0055_0045]
    );
    assert_eq!((after.a[2], after.v[2]), (after.v[8], [MARKER; 64]));

    let before = State { lds: (0..512).map(|byte| byte as u8).collect(), ..before };
    assert_eq!(before.run("ds_read_b64_tr_b8 v[8:9], v0").wide(8, 19), 0xf3e3_d3c3_b3a3_9383);
    assert_eq!(before.run("ds_read_b64_tr_b4 v[8:9], v0").wide(8, 1), 0x7766_5544_3322_1100);
}

#[test]
fn buffer_range_is_checked_per_dword_and_counts_the_scalar_offset() {
    let before = State::new().with_buffer(bytes(1..=8), 16).with(0, |_| 8);
    let after = before.run("buffer_load_dwordx4 v[8:11], v0, s[0:3], 0 offen; buffer_load_dword v12, off, s[0:3], 16");
    assert_eq!([8, 9, 10, 11, 12].map(|index| after.v[index][33]), [3, 4, 0, 0, 0]);
    assert_eq!(
        words(&before.run("buffer_store_dwordx4 v[4:7], v0, s[0:3], 0 offen").memory),
        [1, 2, MARKER, MARKER, 5, 6, 7, 8]
    );
}

#[test]
fn structured_buffers_check_the_index() {
    let mut before = State::new().with_buffer(bytes(0..64), 3).with(0, |lane| lane).with(1, |_| 4);
    before.s[1] |= 16 << 16;
    assert_eq!(before.run("buffer_load_dword v8, v[0:1], s[0:3], 0 idxen offen").v[8][..5], [1, 5, 9, 0, 0]);
}

#[test]
fn the_offset_of_a_load_into_lds_moves_both_addresses() {
    let before = State {
        lds: vec![0xaa; 1280],
        ..State::on(Target::Gfx942).with_buffer(bytes(0..128), 500).with(0, |lane| 4 * lane)
    };
    let lds = words(&before.run("buffer_load_dword v0, s[0:3], 0 offen offset:256 lds").lds);
    assert_eq!(lds[..64], [0xaaaa_aaaa; 64]);
    // Lanes that fail the range check write zero.
    assert_eq!(lds[64..128], row(|lane| if lane < 61 { 64 + lane } else { 0 }));

    let before = State { target: Target::Gfx950, m0: 16, ..before.with(0, |lane| 16 * (lane % 2)) };
    assert_eq!(
        words(&before.run("global_load_lds_dwordx4 v0, s[0:1]").lds)[3..13],
        [0xaaaa_aaaa, 0, 1, 2, 3, 4, 5, 6, 7, 0]
    );
    assert_eq!(words(&before.run("global_load_lds_dwordx3 v0, s[0:1]").lds)[4..9], [0, 1, 2, 0xaaaa_aaaa, 4]);
}

#[test]
fn lds_is_ordered_and_reads_zero_beyond_its_end() {
    let before = State { lds: vec![0; 1280], ..State::new().with(0, |lane| 4 * lane).with(1, |lane| lane + 1) };
    let after = before.run("ds_write_b32 v0, v1 offset:1272; ds_read2st64_b32 v[8:9], v0 offset0:4 offset1:5");
    assert_eq!((&after.v[8][61..], after.v[9]), (&[0, 1, 2][..], [0; 64]));
}

#[test]
fn half_register_loads_clear_the_other_half() {
    let after = State::new()
        .with_buffer(vec![0x81, 0x82], 2)
        .run("buffer_load_sbyte_d16_hi v8, off, s[0:3], 0; buffer_load_short_d16 v9, off, s[0:3], 0");
    assert_eq!((after.v[8][0], after.v[9][0]), (0xff81_0000, 0x8281));
}

/// Every width and addressing mode, over regular and irregular addresses, against a model made of byte slices.
#[test]
fn transfers_match_a_byte_model() {
    let mut rng = fastrand::Rng::with_seed(11);
    let widths = [
        ("ubyte", "byte", "u8", "b8", 1),
        ("ushort", "short", "u16", "b16", 2),
        ("dword", "dword", "b32", "b32", 4),
        ("dwordx2", "dwordx2", "b64", "b64", 8),
        ("dwordx3", "dwordx3", "b96", "b96", 12),
        ("dwordx4", "dwordx4", "b128", "b128", 16),
    ];
    for round in 0..480 {
        let (load, store, read, write, size) = widths[round % 6];
        let mode = round / 6 % 5;
        let stores = rng.bool();
        let start = rng.u32(..3000);
        let stride = [0, size, size, 4, 40][rng.usize(..5)];
        let period = [4, 16, 64][rng.usize(..3)];
        let scattered: Vec<_> = (0..64).map(|_| rng.u32(..7000)).collect();
        let is_scattered = rng.u32(..4) == 0;
        let gap = [0, 200][rng.usize(..2)];
        let offsets = row(|lane| {
            if is_scattered { scattered[lane as usize] } else { start + lane % period * stride + lane / period * gap }
        });
        let random = std::iter::repeat_with(|| rng.u8(..)).take(7680).collect::<Vec<_>>();
        let records = [7680, start + 256][round % 7 % 2];
        let mut before = State { lds: random.clone(), ..State::new().with_buffer(random, records) };
        before.exec = [u64::MAX, u64::MAX, rng.u64(..), 1 << rng.u32(..64), u64::MAX >> rng.u32(..64)][rng.usize(..5)];
        for (lane, &offset) in offsets.iter().enumerate() {
            let address = DATA + u64::from(offset);
            before.v[0][lane] = offset;
            before.v[2][lane] = address as u32;
            before.v[3][lane] = (address >> 32) as u32;
            before.v[4][lane] = offset;
            before.v[5][lane] = 0x1_0000;
            (8..12).for_each(|index| before.v[index][lane] = rng.u32(..));
        }
        let data = if size <= 4 { "v8".into() } else { format!("v[8:{}]", 7 + size / 4) };
        let code = match (mode, stores) {
            (0, false) => format!("global_load_{load} {data}, v0, s[0:1] offset:12"),
            (0, true) => format!("global_store_{store} v0, {data}, s[0:1] offset:12"),
            (1, false) => format!("global_load_{load} {data}, v[2:3], off offset:12"),
            (1, true) => format!("flat_store_{store} v[2:3], {data} offset:12"),
            (2, false) => format!("buffer_load_{load} {data}, v0, s[0:3], 4 offen offset:8"),
            (2, true) => format!("buffer_store_{store} {data}, v0, s[0:3], 4 offen offset:8"),
            (3, false) => format!("ds_read_{read} {data}, v0 offset:12"),
            (3, true) => format!("ds_write_{write} v0, {data} offset:12"),
            (_, false) => format!("flat_load_{load} {data}, v[4:5] offset:12"),
            (_, true) => format!("flat_store_{store} v[4:5], {data} offset:12"),
        };
        let mut expected = before.clone();
        let space = if mode < 3 { &mut expected.memory } else { &mut expected.lds };
        for lane in (0..64).filter(|lane| before.exec >> lane & 1 != 0) {
            for part in 0..size.div_ceil(4) as usize {
                let at = offsets[lane] as usize + 12 + 4 * part;
                let count = size.min(4) as usize;
                let in_range = mode != 2 || at + count <= records as usize;
                let register = &mut expected.v[8 + part][lane];
                if stores && in_range {
                    space[at..at + count].copy_from_slice(&register.to_le_bytes()[..count]);
                } else if !stores {
                    *register = if in_range {
                        space[at..at + count].iter().rfold(0, |sum, &byte| sum << 8 | u32::from(byte))
                    } else {
                        0
                    };
                }
            }
        }
        before.run(&code).assert_same(&expected, &code);
    }
}

#[test]
fn a_stray_lane_is_named() {
    let before = State::new().with_buffer(vec![0; 1000], u32::MAX).with(0, |lane| 16 * lane);
    for (code, access) in [
        ("global_load_dwordx4 v[8:11], v0, s[0:1]", AccessKind::Load),
        ("buffer_store_dwordx4 v[8:11], v0, s[0:3], 0 offen", AccessKind::Store),
    ] {
        let fault = before.try_run(code).unwrap_err();
        assert_eq!(
            (fault.kind, fault.lane),
            (FaultKind::OutOfBounds { access, address: DATA + 992, size: 16 }, Some(62))
        );
        assert_eq!(fault.instruction.as_deref(), Some(code));
    }
    let kind = |code: &str| before.try_run(code).unwrap_err().kind;
    assert!(
        matches!(kind("global_load_ubyte v8, v0, s[0:1] offset:-1"), FaultKind::OutOfBounds { address, .. } if address == DATA - 1)
    );
    assert!(matches!(kind("s_load_dword s8, s[0:1], 0x3e8"), FaultKind::OutOfBounds { .. }));
    assert!(matches!(kind("s_getpc_b64 s[0:1]; global_store_dword v0, v0, s[0:1]"), FaultKind::ReadOnly { .. }));
    assert!(matches!(kind("global_atomic_add v0, v0, s[0:1] offset:2"), FaultKind::MisalignedAtomic { .. }));
    assert_eq!(kind("s_setpc_b64 s[0:1]"), FaultKind::NoCode { address: DATA });
}

/// This is how compilers reach the last element of an odd number of halves.
#[test]
fn a_narrow_atomic_may_use_the_whole_of_the_last_dword() {
    let before = State::new().with_buffer(vec![1, 2, 3, 4, 5, 6], u32::MAX).uniform(&[4, 0, 0x0908, 0x0605]);
    let after = before.run("global_load_dword v8, v0, s[0:1]; global_atomic_cmpswap v0, v[2:3], s[0:1]");
    assert_eq!((after.v[8][0], &after.memory[..]), (0x0605, &[1, 2, 3, 4, 8, 9][..]));
    for code in [
        "global_store_dword v0, v0, s[0:1]",
        "global_load_dwordx2 v[8:9], v1, s[0:1]",
        "global_load_dword v8, v1, s[0:1] offset:3",
        "global_load_ushort v8, v1, s[0:1] offset:6",
    ] {
        assert!(matches!(before.try_run(code).unwrap_err().kind, FaultKind::OutOfBounds { .. }), "{code}");
    }
}

#[test]
fn a_widened_scalar_load_reads_zero_past_the_end() {
    assert_eq!(
        State::new().with_buffer(vec![1; 6], 0).run("s_load_dwordx4 s[8:11], s[0:1], 0x0").s[8..12],
        [0x0101_0101, 0x0101, 0, 0]
    );
}

#[test]
fn scratch_is_private_and_bounded() {
    let before = State {
        scratch_bytes: 32,
        ..State::new().with(0, |lane| 0x0403_0201 + lane).with(2, |lane| 9 + lane % 2).with(3, |_| 0x2_0000)
    };
    let after = before.run("scratch_store_dwordx2 off, v[0:1], off offset:8; flat_load_dword v8, v[2:3]; scratch_load_ubyte v9, v2, off offset:-1");
    assert_eq!((&after.v[8][..2], &after.v[9][..3]), (&[0xef04_0302, 0xbeef_0403][..], &[1, 2, 3][..]));
    let fault = before.try_run("scratch_store_dword off, v0, off offset:32").unwrap_err();
    assert_eq!(fault.kind, FaultKind::StackOverflow { access: AccessKind::Store, offset: 32, size: 4, limit: 32 });
}

#[test]
fn every_lane_takes_part_in_an_atomic() {
    for (global, lds, old, data, expected) in [
        ("add", "add_rtn_u32", 5, 2, 133),
        ("sub", "sub_rtn_u32", 128, 2, 0),
        ("smin", "min_rtn_i32", 5, u32::MAX, u32::MAX),
        ("umin", "min_rtn_u32", 5, u32::MAX, 5),
        ("inc", "inc_rtn_u32", 0, 9, 4),
        ("dec", "dec_rtn_u32", 0, 9, 6),
        ("xor", "xor_rtn_b32", 3, 1, 3),
        ("add_f32", "add_rtn_f32", 1f32.to_bits(), 0.5f32.to_bits(), 33f32.to_bits()),
        ("pk_add_f16", "pk_add_rtn_f16", 0, 0x3c00_4000, 0x5400_5800),
        ("pk_add_bf16", "pk_add_rtn_bf16", 0, 0x3f80_4000, 0x4280_4300),
    ] {
        let before = State { lds: bytes([old; 64]), ..State::new().with_buffer(bytes([old]), 4).uniform(&[0, data]) };
        let after = before.run(&format!("global_atomic_{global} v8, v0, v1, s[0:1] sc0; ds_{lds} v9, v0, v1"));
        assert_eq!((words(&after.memory)[0], words(&after.lds)[0]), (expected, expected), "{global}");
        assert_eq!((after.v[8][0], after.v[8]), (old, after.v[9]), "{global}");
    }
}

#[test]
fn compare_and_swap_orders_its_operands_by_family() {
    let before = State { lds: bytes([7; 64]), ..State::new().with_buffer(bytes([7]), 4).uniform(&[0, 0, 9, 7]) };
    let after = before.run("global_atomic_cmpswap v8, v0, v[2:3], s[0:1] sc0; ds_cmpst_rtn_b32 v9, v0, v3, v2");
    assert_eq!((&after.v[8][..2], &after.v[9][..2]), (&[7, 9][..], &[7, 9][..]));
}

#[test]
fn the_footprint_has_exactly_the_bytes_touched() {
    use wavetank_engine::AccessKind::{Atomic, Load, Store};
    let mut state =
        State::new().with_buffer(vec![0; 9000], 24).with(0, |lane| 8 * lane).with(1, |lane| 4000 + 4 * lane);
    assert_eq!(state.footprint("global_load_dword v2, v1, s[0:1]"), [(Load, 4000..4256)]);
    assert_eq!(
        state.footprint("buffer_store_short v2, v0, s[0:3], 0 offen"),
        [0..2, 8..10, 16..18].map(|it| (Store, it))
    );
    state.exec = 0b1011;
    let text = "s_load_dwordx2 s[4:5], s[0:1], 0x100; global_store_dwordx2 v0, v[2:3], s[0:1]; \
                global_atomic_add v1, v2, s[0:1]";
    let expected = [(Load, 256..264), (Store, 0..16), (Store, 24..32), (Atomic, 4000..4008), (Atomic, 4012..4016)];
    assert_eq!(state.footprint(text), expected);
}

#[test]
fn an_excused_stray_load_reads_zeros_for_the_missing_bytes_only() {
    let text = "v_mov_b32 v1, 0; global_load_dwordx4 v[4:7], v1, s[0:1] offset:12; s_load_dword s4, s[0:1], 0x100
        v_or_b32 v7, s4, v7; global_store_dwordx4 v1, v[4:7], s[0:1]; s_endpgm";
    let run = |text: &str, excuse: Excuses| {
        let code = assemble(Target::Gfx950, text);
        let machine = Machine::new(Target::Gfx950, VectorLevel::detect(), descriptor(), &code, &[0x11; 19]);
        let dispatch = Dispatch { excuses: Some(excuse), ..machine.dispatch(1, 1) };
        (finish(&Grid::new(dispatch).unwrap()), machine.read(DATA))
    };
    let (outcome, memory) = run(text, Arc::new(|_, _| true));
    assert_eq!(outcome, Outcome::Completed);
    assert_eq!(words(&memory), [0x1111_1111, 0x0011_1111, 0, 0]);

    let (outcome, _) = run(text, Arc::new(|_, address| address == CODE + 4));
    assert!(matches!(outcome, Outcome::Faulted(fault) if fault.position.address == CODE + 12));

    let (outcome, _) = run(&text.replace("v[4:7], s[0:1];", "v[4:7], s[0:1] offset:4;"), Arc::new(|_, _| true));
    assert!(matches!(outcome, Outcome::Faulted(_)), "a store is never excused");
}
