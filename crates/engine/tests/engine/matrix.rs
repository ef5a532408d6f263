//! Every matrix instruction of every CDNA target, on small integers, so that the sums are exact. The layouts are
//! derived here a second time, lane by lane, from section 7.1.4 of the CDNA4 manual.

use wavetank_isa::{Fp8, Target, mnemonics};
use wavetank_num::{Format, Overflow, Rounding};

use crate::harness::*;

const A: usize = 0;
const B: usize = 8;
const INDICES: usize = 16;
const C: usize = 32;

struct Shape {
    size: usize,
    depth: usize,
    blocks: usize,
    types: [String; 2],
    result: String,
    is_sparse: bool,
}

fn shape(name: &str) -> Shape {
    let words: Vec<_> = name.split('_').filter(|word| *word != "scale").collect();
    let sizes: Vec<_> = words[3].splitn(3, 'x').collect();
    let digits = sizes[2].chars().take_while(char::is_ascii_digit).count();
    let size = sizes[0].parse().unwrap();
    let depth = sizes[2][..digits].parse().unwrap();
    let rest = std::iter::once(&sizes[2][digits..]).chain(words[4..].iter().copied());
    let types: Vec<_> = rest.filter(|word| !word.is_empty() && *word != "1k" && !word.ends_with('b')).collect();
    // The forms of several blocks, whose names on gfx90a do not say so.
    let least_depth = match types[0] {
        "f32" => 1,
        "bf16" if name.ends_with("bf16") && digits < sizes[2].len() => 2,
        _ => 4,
    };
    let blocks = match types[0] {
        "f64" => 16 / size,
        "xf32" => 1,
        _ => {
            if depth == least_depth {
                64 / size
            } else {
                1
            }
        }
    };
    let types = [types[0].into(), types[types.len() - 1].into()];
    Shape { size, depth, blocks, types, result: words[2].into(), is_sparse: words[1] == "smfmac" }
}

/// The bits of `value` in the type that a mnemonic names, and their width.
fn encode(target: Target, name: &str, value: f64) -> (u64, usize) {
    let format = match (name, target.info().fp8) {
        ("i8", _) => return ((value as i8 as u8).into(), 8),
        ("i32", _) => return ((value as i32 as u32).into(), 32),
        ("f64", _) => Format::F64,
        ("f32" | "xf32", _) => Format::F32,
        ("f16", _) => Format::F16,
        ("bf16", _) => Format::BF16,
        ("fp8", Some(Fp8::Fnuz)) => Format::E4M3_FNUZ,
        ("bf8", Some(Fp8::Fnuz)) => Format::E5M2_FNUZ,
        ("fp8", _) => Format::E4M3,
        ("bf8", _) => Format::E5M2,
        ("fp6", _) => Format::E2M3,
        ("bf6", _) => Format::E3M2,
        _ => Format::E2M1,
    };
    (format.encode(value, Rounding::NearestEven, Overflow::Escape), format.bits() as usize)
}

fn put(state: &mut State, first: usize, lane: usize, item: usize, (bits, width): (u64, usize)) {
    for bit in 0..width {
        let register = &mut state.v[first + (item * width + bit) / 32][lane];
        let shift = (item * width + bit) % 32;
        *register = *register & !(1 << shift) | ((bits >> bit & 1) as u32) << shift;
    }
}

fn range(first: usize, dwords: usize) -> String {
    if dwords == 1 { format!("v{first}") } else { format!("v[{first}:{}]", first + dwords - 1) }
}

#[derive(Default)]
struct Options<'a> {
    modifiers: &'a str,
    /// The block of A, and the lane of B, that are read in place of the given ones.
    a_block: Option<fn(usize) -> usize>,
    b_lane: Option<fn(usize) -> usize>,
    /// Scales of A and B, by row or column and block of 32 steps.
    exponents: Option<fn(usize, usize, usize) -> i32>,
}

fn check(target: Target, name: &str, shape: &Shape, options: &Options) {
    let Shape { size, depth, blocks, .. } = *shape;
    let mut rng = fastrand::Rng::with_seed(name.len() as u64);
    let mut before = State { exec: 1, ..State::on(target) };
    let items = depth * size * blocks / 64;
    let widths = [0, 1].map(|side| encode(target, &shape.types[side], 0.0).1);
    // Indexed by block, then row or column, then step.
    let mut matrices = [(); 2].map(|()| vec![vec![vec![0.0; depth]; size]; blocks]);
    let values: Vec<Vec<Vec<f64>>> =
        (0..2).map(|_| (0..64).map(|_| (0..items).map(|_| rng.i32(-4..=4).into()).collect()).collect()).collect();
    for lane in 0..64 {
        let index = lane % size;
        let block = lane / size % blocks;
        let group = lane / size / blocks;
        let step = |item: usize, width: usize| match items * width {
            256 => item / (items / 2) * depth / 2 + group * items / 2 + item % (items / 2),
            _ => group * items + item,
        };
        for item in 0..items {
            put(&mut before, B, lane, item, encode(target, &shape.types[1], values[1][lane][item]));
            matrices[1][block][index][step(item, widths[1])] =
                values[1][options.b_lane.map_or(lane, |map| map(lane))][item];
            if shape.is_sparse && item >= items / 2 {
                continue;
            }
            put(&mut before, A, lane, item, encode(target, &shape.types[0], values[0][lane][item]));
            let within = 2 * (item % 2) + rng.usize(..2);
            put(&mut before, INDICES, lane, item % 16, (within as u64, 2));
            let k = if shape.is_sparse { group * items + item / 2 * 4 + within } else { step(item, widths[0]) };
            matrices[0][block][index][k] = values[0][lane][item];
        }
        for side in 0..2 {
            let exponent = options.exponents.map_or(0, |exponents| exponents(side, index, group));
            put(&mut before, 18 + side, lane, 1 + side, ((127 + exponent) as u64, 8));
        }
    }

    let mut expected = before.clone();
    let height = if shape.result == "f64" { 1 } else { 4 };
    let blocks_per_item = 64usize.div_ceil(size * size / height);
    let rows_per_item = 64 / blocks_per_item / size;
    let groups = size / (height * rows_per_item);
    for (block, row, column) in (0..blocks * size * size).map(|at| (at / size / size, at / size % size, at % size)) {
        let item = row % height + height * (row / (height * rows_per_item) + groups * (block / blocks_per_item));
        let lane = match (height, blocks) {
            // AMD's matrix instruction calculator has the rows outermost here.
            (1, 4) => column + 4 * block + 16 * row,
            _ => column + size * (row / height % rows_per_item + rows_per_item * (block % blocks_per_item)),
        };
        let c = f64::from(rng.i32(-99..99));
        let a = &matrices[0][options.a_block.map_or(block, |map| map(block))][row];
        let b = &matrices[1][block][column];
        let scale =
            |k: usize| options.exponents.map_or(1.0, |of| 2f64.powi(of(0, row, k / 32) + of(1, column, k / 32)));
        put(&mut before, C, lane, item, encode(target, &shape.result, c));
        put(
            &mut expected,
            C,
            lane,
            item,
            encode(target, &shape.result, c + (0..depth).map(|k| a[k] * b[k] * scale(k)).sum::<f64>()),
        );
    }
    let result = range(C, blocks * size * size / 64 * if height == 1 { 2 } else { 1 });
    let third = if shape.is_sparse { range(INDICES, 1) } else { result.clone() };
    let a = range(A, items * widths[0] / if shape.is_sparse { 64 } else { 32 });
    let b = range(B, items * widths[1] / 32);
    let scales = if name.contains("scale") { ", v18, v19 op_sel:[1,0,0] op_sel_hi:[0,1,0]" } else { "" };
    let code = format!("{name} {result}, {a}, {b}, {third}{scales} {}", options.modifiers);
    before.run(&code).assert_same(&expected, &code);
}

#[test]
fn every_matrix_instruction_multiplies() {
    let mut checked = 0;
    for target in [Target::Gfx90a, Target::Gfx942, Target::Gfx950] {
        for name in mnemonics(target)
            .filter(|name| name.contains("mfma") && !name.ends_with("f8f6f4") && !name.contains("ld_scale"))
        {
            check(target, name, &shape(name), &Options::default());
            checked += 1;
        }
    }
    assert_eq!(checked, 27 + 46 + 64);
}

#[test]
fn formats_mix_freely_and_scales_apply_per_block() {
    const FORMATS: [&str; 5] = ["fp8", "bf8", "fp6", "bf6", "fp4"];
    let modest: fn(usize, usize, usize) -> i32 = |side, index, block| ((side + 3 * index + block) % 5) as i32 - 2;
    let extreme: fn(usize, usize, usize) -> i32 = |side, index, block| [125, -125][side] + ((index + block) % 3) as i32;
    for size in ["16x16x128", "32x32x64"] {
        for (a, b) in (0..25).map(|pair| (pair / 5, pair % 5)) {
            for (prefix, exponents) in [("", None), ("scale_", Some(if a == b { extreme } else { modest }))] {
                let name = format!("v_mfma_{prefix}f32_{size}_f8f6f4");
                let shape = Shape { types: [FORMATS[a].into(), FORMATS[b].into()], ..shape(&name) };
                check(
                    Target::Gfx950,
                    &name,
                    &shape,
                    &Options { modifiers: &format!("cbsz:{a} blgp:{b}"), exponents, ..Options::default() },
                );
            }
        }
    }
}

#[test]
fn broadcasts() {
    type Map = fn(usize) -> usize;
    let cases: [(&str, &str, Map, Map); 5] = [
        ("v_mfma_f32_32x32x1_2b_f32", "cbsz:1 abid:1 blgp:2", |_| 1, |lane| lane % 32 + 32),
        ("v_mfma_i32_16x16x4_4b_i8", "cbsz:2 abid:3 blgp:3", |_| 3, |lane| (lane + 16) % 64),
        ("v_mfma_f32_16x16x4_4b_f16", "cbsz:1 abid:1", |block| block | 1, |lane| lane),
        ("v_mfma_f32_4x4x4_16b_bf16", "cbsz:4 abid:9 blgp:7", |_| 9, |lane| lane % 16 + 48),
        ("v_mfma_f32_16x16x16_f16", "blgp:1", |block| block, |lane| lane % 32),
    ];
    for (name, modifiers, a_block, b_lane) in cases {
        check(
            Target::Gfx942,
            name,
            &shape(name),
            &Options { modifiers, a_block: Some(a_block), b_lane: Some(b_lane), exponents: None },
        );
    }
}

#[test]
fn negations_constants_and_overlap() {
    let two = 2f64.to_bits();
    let before = State::on(Target::Gfx942).uniform(&[two as u32, (two >> 32) as u32]);
    assert_eq!(
        before.run("v_mfma_f64_16x16x4_f64 v[8:15], v[0:1], v[0:1], 1.0 neg:[1,0,1]").wide(14, 9),
        (-17f64).to_bits()
    );
    let before = State::new().uniform(&[1f32, 1.0, 2.0, 3.0, 4.0, 5.0].map(f32::to_bits));
    let after = before.run("v_mfma_f32_16x16x4_f32 v[0:3], v0, v1, v[2:5]; v_mfma_f32_16x16x4_f32 a[0:3], v4, v4, 0.5");
    assert_eq!([after.v[0][0], after.v[3][63], after.a[3][20]], [6f32, 9.0, 64.5].map(f32::to_bits));
}

/// The harness compares the levels, of which only AVX-512 can take pairs of bf16 in one step that flushes denormals.
#[test]
fn bf16_products_agree_on_every_path_near_the_denormals() {
    let mut rng = fastrand::Rng::with_seed(9);
    let forms = [
        (State::new(), "v_mfma_f32_32x32x16_bf16 v[16:31], v[0:3], v[8:11], v[16:31]"),
        (State::new(), "v_mfma_f32_16x16x32_bf16 v[8:11], v[0:3], v[8:11], v[16:19]"),
        (State::on(Target::Gfx942), "v_mfma_f32_16x16x16_bf16 v[32:35], v[0:1], v[8:9], v[16:19]"),
        (State::wave32(Target::Gfx1100), "v_wmma_f32_16x16x16_bf16 v[16:23], v[0:7], v[8:15], v[16:23]"),
        (State::wave32(Target::Gfx1201), "v_wmma_f32_16x16x16_bf16 v[16:23], v[0:3], v[8:11], v[16:23]"),
    ];
    // The least exponent of the factors and of the addends, on each side of what that step can be trusted with.
    let exponents = [(120, 120), (71, 24), (70, 24), (62, 24), (71, 10), (71, 0), (0, 0), (252, 252)];
    for ((blank, text), (factors, addends)) in forms.iter().flat_map(|form| exponents.map(|least| (form, least))) {
        let mut state = blank.clone();
        let mut float =
            |least: u32| (rng.u32(..) & 0x807f_ffff | (least + rng.u32(..4)) << 23) * u32::from(rng.u32(..4) > 0);
        for (index, row) in state.v.iter_mut().enumerate() {
            row.fill_with(|| if index < 16 { float(factors) >> 16 | float(factors) & !0xffff } else { float(addends) });
        }
        assert_ne!(state.run(text).v, state.v);
    }
}

/// The harness holds each level to the element by element product. That shares the widening, so it is checked apart.
#[test]
fn narrow_products_agree_on_any_codes_and_scales() {
    let mut rng = fastrand::Rng::with_seed(7);
    for round in 0..24 {
        let mut state = State::new();
        state.v[..16].iter_mut().flatten().for_each(|codes| *codes = rng.u32(..));
        state.v[C..].iter_mut().flatten().for_each(|c| *c = edgy(&mut rng));
        let spread = [3, 40, 100, 127][round % 4];
        state.v[18..20].iter_mut().flatten().for_each(|scale| *scale = rng.u32(127 - spread..=127 + spread));
        // A block of zeros can have any scale.
        state.v[..4].iter_mut().for_each(|codes| codes[round] = 0);
        state.v[18][round] = [0, 254, 255][round % 3];
        let (size, result) = [("16x16x128", "v[32:35]"), ("32x32x64", "v[32:47]")][round / 4 % 2];
        state.run(&format!(
            "v_mfma_scale_f32_{size}_f8f6f4 {result}, v[0:3], v[8:11], {result}, v18, v19 cbsz:4 blgp:4"
        ));
    }
}

#[test]
fn every_code_of_eight_bits_has_its_value_in_any_byte() {
    let kinds = [
        (Target::Gfx950, "fp8", Format::E4M3),
        (Target::Gfx950, "bf8", Format::E5M2),
        (Target::Gfx942, "fp8", Format::E4M3_FNUZ),
        (Target::Gfx942, "bf8", Format::E5M2_FNUZ),
    ];
    for (target, name, format) in kinds {
        for first in (0..256).step_by(16) {
            // Column `n` of B has one code, at step `n % 8`, and A is all ones.
            let mut state = State::on(target);
            state.v[..10].iter_mut().for_each(|register| register.fill(0));
            state.v[..2]
                .iter_mut()
                .for_each(|register| register.fill(encode(target, name, 1.0).0 as u32 * 0x0101_0101));
            (0..16).for_each(|column| put(&mut state, B, column, column % 8, (first + column as u64, 8)));
            let after = state.run(&format!("v_mfma_f32_16x16x32_{name}_{name} v[32:35], v[0:1], v[8:9], 0"));
            for (column, code) in (first..first + 16).enumerate() {
                let got = f64::from(f32::from_bits(after.v[C][column]));
                let expected = format.decode(code);
                assert!(got == expected || got.is_nan() && expected.is_nan(), "{code:#x} of {format:?} is {got}");
            }
        }
    }
}
