//! WMMA and SWMMAC results that others captured on hardware.
//!
//! Each paragraph of `captures/matrices.txt` has a GPU, a wave size and instructions; what the registers hold; and
//! dwords of the last instruction's result, as `index:value`. A is in v0 to v7, B in v8 to v15, C in v16 to v23, the
//! old D in v24 to v31 and the sparse indices in v32.

use wavetank_isa::Target;

use crate::harness::*;

const REGISTERS: usize = 33;

fn hex(digits: &str) -> u32 {
    u32::from_str_radix(digits, 16).unwrap()
}

/// A dword of A or B whose elements are finite.
fn finite_factors(kind: &str, random: u32) -> u32 {
    let (bits, first_special) = match kind {
        "f16" => (16, 0x7c00),
        "fp8" => (8, 0x7f),
        _ => (8, 0x7c),
    };
    let sign = 1 << (bits - 1);
    let element = |word: u32| (word & sign) + (word & (sign - 1)) % first_special;
    (0..32).step_by(bits).map(|shift| element(random >> shift) << shift).sum()
}

/// The inputs of the captures, which were drawn by xorshift32.
fn fill_seeded(state: &mut State, kind: &str) {
    const INTEGERS: [u32; 8] = [0, 1, !0, 0x7fff_ffff, 0x8000_0000, 0x7fff_f000, 0x8000_1000, 0x1234_5678];
    const FLOATS: [u32; 8] = [0, 1, 0x8000_0000, 0x3f80_0001, 0xbf80_0001, 0x4380_0001, 0xc380_0001, 0x8000_0001];
    const INDEX_PAIRS: [u32; 6] = [4, 8, 12, 9, 13, 14];
    let (mut random, addends) = if kind == "integers" { (0x1205_6101u32, INTEGERS) } else { (0x1205_6f10, FLOATS) };
    for register in 0..REGISTERS {
        for lane in 0..state.wave.lanes() as usize {
            random ^= random << 13;
            random ^= random >> 17;
            random ^= random << 5;
            state.v[register][lane] = match register {
                0..16 if state.target == Target::Gfx1100 && lane >= 16 => state.v[register][lane % 16],
                0..16 if kind == "integers" => random,
                0..16 => finite_factors(kind, random),
                16..32 => addends[(random >> 24 & 7) as usize],
                _ => (0..32).step_by(4).map(|shift| INDEX_PAIRS[(random >> shift & 15) as usize % 6] << shift).sum(),
            };
        }
    }
}

/// Sixteen halves for every row of A and sixteen for every column of B, dealt out to the groups of lanes, and then C.
fn fill_vectors(state: &mut State, values: &[u32]) {
    let count = 128 / state.wave.lanes() as usize;
    for (first, halves) in [(0, &values[..16]), (8, &values[16..32])] {
        for register in 0..count {
            for lane in 0..state.wave.lanes() as usize {
                let k = 2 * (lane / 16 * count + register);
                state.v[first + register][lane] = halves[k] | halves[k + 1] << 16;
            }
        }
    }
    state.v[16..24].fill([values[32]; 64]);
}

#[test]
fn exact_sums_give_the_captured_bits() {
    let mut wrong = Vec::new();
    for paragraph in include_str!("captures/matrices.txt").split("\n\n").skip(1) {
        let (heading, rest) = paragraph.split_once('\n').unwrap();
        let (machine, text) = heading.split_once(": ").unwrap();
        let (gpu, lanes) = machine.split_once(' ').unwrap();
        let lanes: usize = lanes.parse().unwrap();
        let mut state = if lanes == 32 { State::wave32 } else { State::on }(gpu.parse().unwrap());
        // Integers need no flag.
        state.has_exact_sums = !text.contains("_i32_");
        let (samples, inputs): (Vec<_>, Vec<_>) = rest.split_whitespace().partition(|word| word.contains(':'));
        let values = || inputs[1..].iter().map(|digits| hex(digits)).collect::<Vec<_>>();
        match inputs[0] {
            "seeded" => fill_seeded(&mut state, inputs[1]),
            "vectors" => fill_vectors(&mut state, &values()),
            _ => (0..REGISTERS).for_each(|register| state.v[register] = [values()[register / 8]; 64]),
        }
        let after = state.run(text);
        let dst: usize = text.split(['[', ':']).nth(1).unwrap().parse().unwrap();
        assert!(!samples.is_empty(), "{heading}");
        for (index, expected) in samples.iter().filter_map(|sample| sample.split_once(':')) {
            let index: usize = index.parse().unwrap();
            let got = after.v[dst + index / lanes][index % lanes];
            if got != hex(expected) {
                wrong.push(format!("{heading}: dword {index} is {got:08x}, not {expected}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
