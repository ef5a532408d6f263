//! RDNA's matrix instructions, on small integers so that every sum is exact. The layouts are the manuals'.

use wavetank_isa::{Target, WaveSize};
use wavetank_num::{Format, Overflow, Rounding};

use crate::harness::*;

fn encode(type_name: &str, value: i32) -> (u32, u32) {
    let format = match type_name {
        "i32" => return (value as u32, 32),
        "iu8" => return (value as u32 & 0xff, 8),
        "iu4" => return (value as u32 & 0xf, 4),
        "f32" => Format::F32,
        "f16" => Format::F16,
        "bf16" => Format::BF16,
        "fp8" => Format::E4M3,
        _ => Format::E5M2,
    };
    (format.encode(value.into(), Rounding::NearestEven, Overflow::Escape) as u32, format.bits())
}

/// Puts a value at a bit of a lane, and returns how many registers that reaches.
fn put(state: &mut State, first: usize, lane: usize, offset: usize, (value, bits): (u32, u32)) -> usize {
    let word = &mut state.v[first + offset / 32][lane];
    *word = *word & !(u32::MAX >> (32 - bits) << (offset % 32)) | value << (offset % 32);
    offset / 32 + 1
}

/// The lane groups that hold step `k` of 16, and its position in their items.
fn step_place(state: &State, bits: u32, k: usize) -> (Vec<usize>, usize) {
    let bit = |index: usize| k >> index & 1;
    match (state.target, state.wave, bits) {
        (Target::Gfx1100, wave, _) => ((0..wave.lanes() as usize / 16).collect(), k),
        (_, WaveSize::Wave32, 16) => (vec![bit(2)], 4 * bit(3) + k % 4),
        (_, WaveSize::Wave64, 16) => (vec![k / 4], k % 4),
        (_, WaveSize::Wave64, 8) => (vec![2 * bit(2) + bit(3)], k % 4),
        _ => (vec![bit(3)], k % 8),
    }
}

/// The lane group and the bit offset of a row of C or D.
fn row_place(state: &State, bits: usize, row: usize) -> (usize, usize) {
    match (state.target, state.wave) {
        (Target::Gfx1100, WaveSize::Wave32) => (row % 2, row / 2 * 32),
        (Target::Gfx1100, _) => (row % 4, row / 4 * 32),
        (_, WaveSize::Wave32) => (row / 8, row % 8 * bits),
        _ => (row / 4 % 2 * 2 + row / 8, row % 4 * bits),
    }
}

/// `factors` multiply A at even and odd steps, and then C, in the expected result.
fn check(mut state: State, result: &str, inputs: &str, modifiers: &str, factors: [i32; 3]) {
    let mut rng = fastrand::Rng::with_seed(3);
    let unsigned_b = inputs.starts_with("iu") && !modifiers.contains("[1,1");
    let mut matrix = |range: std::ops::Range<i32>| [(); 16].map(|()| [(); 16].map(|()| rng.i32(range.clone())));
    let a = matrix(-3..4);
    let b = matrix(if unsigned_b { 0..16 } else { -3..4 });
    let c = matrix(-9..10);
    let (a_type, b_type) = inputs.split_once('_').unwrap_or((inputs, inputs));
    let mut input_registers = 0;
    let mut result_registers = 0;
    for (index, k) in (0..256).map(|at| (at / 16, at % 16)) {
        let bits = encode(a_type, 0).1;
        let (groups, item) = step_place(&state, bits, k);
        for group in groups {
            put(&mut state, 0, 16 * group + index, item * bits as usize, encode(a_type, a[index][k]));
            let reached = put(&mut state, 8, 16 * group + index, item * bits as usize, encode(b_type, b[k][index]));
            input_registers = input_registers.max(reached);
        }
    }
    let mut sums = Vec::new();
    for (row, column) in (0..256).map(|at| (at / 16, at % 16)) {
        let (group, offset) = row_place(&state, encode(result, 0).1 as usize, row);
        let lane = 16 * group + column;
        let offset = offset + if modifiers.contains("op_sel") { 16 } else { 0 };
        result_registers = result_registers.max(put(&mut state, 16, lane, offset, encode(result, c[row][column])));
        let dot: i32 = (0..16).map(|k| factors[k % 2] * a[row][k] * b[k][column]).sum();
        sums.push((lane, offset, encode(result, dot + factors[2] * c[row][column])));
    }
    let mut expected = state.clone();
    for (lane, offset, sum) in sums {
        put(&mut expected, 24, lane, offset, sum);
    }
    let range = |first: usize, count: usize| match count {
        1 => format!("v{first}"),
        _ => format!("v[{first}:{}]", first + count - 1),
    };
    let [d, a, b, c] = [(24, result_registers), (0, input_registers), (8, input_registers), (16, result_registers)]
        .map(|(first, count)| range(first, count));
    let text = format!("v_wmma_{result}_16x16x16_{inputs} {d}, {a}, {b}, {c} {modifiers}");
    state.run(&text).assert_same(&expected, &format!("{text} on {:?}", (state.target, state.wave)));
}

#[test]
fn every_type_in_every_layout() {
    for target in [Target::Gfx1100, Target::Gfx1201] {
        for state in [State::wave32(target), State::on(target)] {
            for (result, inputs) in [("f32", "f16"), ("f32", "bf16"), ("f16", "f16"), ("bf16", "bf16")] {
                check(state.clone(), result, inputs, "", [1; 3]);
            }
            for (inputs, signs) in [("iu8", "neg_lo:[1,1,0]"), ("iu8", "neg_lo:[1,0,0]"), ("iu4", "neg_lo:[1,0,0]")] {
                check(state.clone(), "i32", inputs, signs, [1; 3]);
            }
            // As rocBLAS ships it: the third bit leaves C alone. Only gfx1100 has a notation for it.
            for inputs in ["iu8", "iu4"].into_iter().filter(|_| target == Target::Gfx1100) {
                check(state.clone(), "i32", inputs, "neg_lo:[1,1,1]", [1; 3]);
            }
            check(state.clone(), "f32", "f16", "neg_lo:[0,0,1] neg_hi:[1,0,0]", [1, -1, -1]);
            match target {
                Target::Gfx1100 => check(state, "f16", "f16", "op_sel:[0,0,1]", [1; 3]),
                _ => check(state, "f32", "fp8_bf8", "", [1; 3]),
            }
        }
    }
}

#[test]
fn an_integer_sum_wraps_unless_clamped() {
    let before = State::wave32(Target::Gfx1201).uniform(&[u32::MAX; 2]).with(8, |_| 0x7fff_ffff);
    let text = "v_wmma_i32_16x16x16_iu8 v[8:15], v[0:1], v[0:1], v[8:15]";
    assert_eq!(before.run(text).v[8][3], 0x7fff_ffff + 16 * 255 * 255);
    assert_eq!(before.run(&format!("{text} clamp")).v[8][3], 0x7fff_ffff);
}

/// For each four steps, the group of lanes and the first item, as AMD's matrix instruction calculator lists them for B.
fn sparse_places(bits: u32, wave: WaveSize, depth: usize) -> Vec<(usize, usize)> {
    let (groups, slots): (&[u8], &[u8]) = match (bits, wave, depth) {
        (16, WaveSize::Wave32, _) => (b"00110011", b"01012323"),
        (16, ..) => (b"00112233", b"01010101"),
        (_, WaveSize::Wave32, 32) => (b"00001111", b"01230123"),
        (_, _, 32) => (b"00221133", b"01010101"),
        (_, WaveSize::Wave32, _) => (b"0000000011111111", b"0123456701234567"),
        _ => (b"0000222211113333", b"0123012301230123"),
    };
    groups.iter().zip(slots).map(|(group, slot)| (usize::from(group - b'0'), usize::from(slot - b'0'))).collect()
}

#[test]
fn sparse_products_in_every_layout() {
    let forms = [
        ("f32", 32, "f16"),
        ("bf16", 32, "bf16"),
        ("f32", 32, "fp8_bf8"),
        ("i32", 32, "iu8"),
        ("i32", 32, "iu4"),
        ("i32", 64, "iu4"),
    ];
    for (blank, (result, depth, inputs)) in
        [State::wave32(Target::Gfx1201), State::on(Target::Gfx1201)].iter().flat_map(|it| forms.map(|form| (it, form)))
    {
        let mut state = blank.clone();
        let mut rng = fastrand::Rng::with_seed(9);
        let (a_type, b_type) = inputs.split_once('_').unwrap_or((inputs, inputs));
        let bits = encode(a_type, 0).1;
        let b_places = sparse_places(bits, state.wave, depth);
        let a_places =
            if (bits, depth) == (4, 32) { sparse_places(bits, WaveSize::Wave32, depth) } else { b_places.clone() };
        // The second set of indices, where there is room for one.
        let set_bits = 4 * (a_places.iter().map(|place| place.1).max().unwrap() + 1);
        let b: Vec<[i32; 16]> = (0..depth).map(|_| [(); 16].map(|()| rng.i32(-2..3))).collect();
        let mut sums = [[0; 16]; 16];
        let mut counts = [0; 3];
        for (k, column) in (0..16 * depth).map(|at| (at / 16, at % 16)) {
            let (group, slot) = b_places[k / 4];
            counts[2] = counts[2].max(put(
                &mut state,
                8,
                16 * group + column,
                (4 * slot + k % 4) * bits as usize,
                encode(b_type, b[k][column]),
            ));
        }
        for (row, (four, &(group, slot))) in
            (0..16).flat_map(|row| a_places.iter().enumerate().map(move |it| (row, it)))
        {
            let first = rng.usize(..3);
            for (item, step) in [(2 * slot, first), (2 * slot + 1, rng.usize(first + 1..4))] {
                let value = rng.i32(-2..3);
                counts[1] =
                    counts[1].max(put(&mut state, 0, 16 * group + row, item * bits as usize, encode(a_type, value)));
                put(&mut state, 4, 16 * group + row, set_bits % 32 + 2 * item, (step as u32, 2));
                (0..16).for_each(|column| sums[row][column] += value * b[4 * four + step][column]);
            }
        }
        let mut expected = state.clone();
        for (row, column) in (0..256).map(|at| (at / 16, at % 16)) {
            let (group, offset) = row_place(&state, encode(result, 0).1 as usize, row);
            let c = rng.i32(-9..10);
            counts[0] = counts[0].max(put(&mut state, 16, 16 * group + column, offset, encode(result, c)));
            put(&mut expected, 16, 16 * group + column, offset, encode(result, c + sums[row][column]));
        }
        let [d, a, b] = [(16, counts[0]), (0, counts[1]), (8, counts[2])]
            .map(|(first, count)| format!("v[{first}:{}]", first + count - 1));
        let modifiers = [(set_bits < 32, "index_key:1"), (result == "i32", "neg_lo:[1,1,0]")]
            .map(|(is_on, text)| if is_on { text } else { "" });
        let text = format!("v_swmmac_{result}_16x16x{depth}_{inputs} {d}, {a}, {b}, v4 {}", modifiers.join(" "));
        state.run(&text).assert_same(&expected, &text);
    }
}
