//! Single lanes that others captured on hardware, interpreted and compiled.
//!
//! The files in `captures/` have a heading of GPUs and instructions, and under it indented rows of MODE, the sources
//! from v0 on, `=` and the result in v6. All are hexadecimal. Sixteen digits take two registers, and a result of four
//! is a low half, with the high half left alone.

use wavetank_isa::Target;

use crate::harness::*;

const UNWRITTEN: u32 = 0xa5a5_a5a5;

struct Capture {
    target: Target,
    text: &'static str,
    mode: u32,
    sources: Vec<u32>,
    result: Vec<u32>,
}

fn registers(digits: &str) -> Vec<u32> {
    let value = u64::from_str_radix(digits, 16).unwrap();
    if digits.len() == 16 { vec![value as u32, (value >> 32) as u32] } else { vec![value as u32] }
}

fn parse(file: &'static str) -> Vec<Capture> {
    let mut captures = Vec::new();
    let mut heading = ("", "");
    for line in file.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if !line.starts_with(' ') {
            heading = line.split_once(": ").unwrap();
            continue;
        }
        let (gpus, text) = heading;
        let (given, result) = line.split_once(" = ").unwrap();
        let given: Vec<u32> = given.split_whitespace().flat_map(registers).collect();
        let result = if result.len() == 4 { vec![UNWRITTEN << 16 | registers(result)[0]] } else { registers(result) };
        captures.extend(gpus.split(' ').map(|gpu| Capture {
            target: gpu.parse().unwrap(),
            text,
            mode: given[0],
            sources: given[1..].to_vec(),
            result: result.clone(),
        }));
    }
    captures
}

fn set_mode(mode: u32) -> String {
    let low = format!("s_setreg_imm32_b32 hwreg(1, 0, 10), {}", mode & 0x3ff);
    format!("{low}; s_setreg_imm32_b32 hwreg(1, 23, 1), {}", mode >> 23)
}

impl Capture {
    /// The instructions run in a loop, so that the last pass is compiled code wherever they have a rule.
    fn run(&self) -> Vec<u32> {
        let start = format!("{}; s_mov_b32 s30, 1; again:; v_mov_b32 v6, {UNWRITTEN:#x}", set_mode(self.mode));
        let text = format!("{start}; {}; s_lshl_b32 s30, s30, 4; s_cbranch_scc1 @again", self.text);
        let after = State { compiles: true, ..State::wave32(self.target) }.uniform(&self.sources).run(&text);
        after.v[6..][..self.result.len()].iter().map(|row| row[0]).collect()
    }
}

fn assert_all_match(file: &'static str) {
    let describe = |capture: &Capture| {
        let Capture { target, text, mode, sources, result } = capture;
        let got = capture.run();
        (got != *result)
            .then(|| format!("{target}: {text} of {sources:x?} in MODE {mode:x} is {got:x?}, not {result:x?}"))
    };
    let captures = parse(file);
    let wrong: Vec<_> = captures.iter().filter_map(describe).collect();
    assert!(!captures.is_empty() && wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn modes_and_output_modifiers() {
    assert_all_match(include_str!("captures/modes.txt"));
}

#[test]
fn measured_rules() {
    assert_all_match(include_str!("captures/rules.txt"));
}

#[test]
fn dot_products() {
    assert_all_match(include_str!("captures/dots.txt"));
}

/// `docs/internals/semantics.md` gives these figures.
#[test]
fn transcendentals_are_as_close_as_the_docs_say() {
    let captures = parse(include_str!("captures/transcendentals.txt"));
    let measured = ["rcp", "rsq", "sqrt", "exp", "log", "sin", "cos"].map(|name| {
        let own = captures.iter().filter(|capture| capture.text.starts_with(&format!("v_{name}_")));
        let places: Vec<u32> = own.map(|capture| capture.run()[0].abs_diff(capture.result[0])).collect();
        let same = places.iter().filter(|&&off| off == 0).count();
        format!("{name}: {same} of {}, within {}", places.len(), places.iter().max().unwrap())
    });
    let documented = [
        "rcp: 11 of 16, within 1",
        "rsq: 24 of 25, within 1",
        "sqrt: 23 of 26, within 1",
        "exp: 11 of 20, within 1",
        "log: 22 of 32, within 1",
        "sin: 28 of 35, within 2",
        "cos: 28 of 35, within 6",
    ];
    assert_eq!(measured, documented);
}

/// The FNV-1a hashes that rocjitsu's transcendental_test.cpp gives of the captured results for all 65,536 sources.
#[test]
fn f16_exp_and_log_match_for_every_source() {
    const REGISTERS: usize = 60;
    for (name, mode, expected) in [
        ("log", 0x00_00f0, 0x1a7d_c0df_3754_4143_u64),
        ("log", 0x80_0230, 0x3999_dfce_791d_6c29),
        ("exp", 0x00_02f0, 0x7a49_d817_5530_c589),
        ("exp", 0x80_0030, 0x6897_33be_f391_b6d8),
    ] {
        let each: String = (0..REGISTERS).map(|index| format!("v_{name}_f16 v{index}, v{index};")).collect();
        let text = format!("{}; {each}", set_mode(mode));
        let results = (0..1 << 16).step_by(64 * REGISTERS).flat_map(|first| {
            let mut state = State::on(Target::Gfx1100);
            for index in 0..REGISTERS {
                state.v[index] = row(|lane| first + 64 * index as u32 + lane);
            }
            state.run(&text).v[..REGISTERS].concat()
        });
        let mix = |hash: u64, bits: u32| (hash ^ u64::from(bits)).wrapping_mul(0x100_0000_01b3);
        assert_eq!(results.take(1 << 16).fold(0xcbf2_9ce4_8422_2325, mix), expected, "{name} in MODE {mode:#x}");
    }
}

/// Each instruction does the same with these bits of its first 64 flipped, although LLVM's disassembler refuses them.
#[test]
fn bits_that_hardware_ignores() {
    for (target, text, flipped) in [
        (Target::Gfx1100, "ds_add_u32 v0, v1", 3 << 56),
        (Target::Gfx1100, "v_dual_mov_b32 v2, 100 :: v_dual_mov_b32 v3, v1", 2 << 9 | 1 << 41),
        (Target::Gfx1201, "v_wmma_f16_16x16x16_f16 v[4:7], v[0:3], v[0:3], 0", 0x1f << 11 | 3 << 59),
        (Target::Gfx1201, "v_wmma_i32_16x16x16_iu8 v[8:15], v[0:1], v[0:1], v[8:15] neg_lo:[1,1,0]", 1u64 << 63),
    ] {
        let before = State::wave32(target).uniform(&[0x3c00_3c00; 4]);
        let mut code = assemble_for(target, before.wave, text);
        code.iter_mut().zip(flipped.to_le_bytes()).for_each(|(byte, bits)| *byte ^= bits);
        before.try_code(&code, text).unwrap().assert_same(&before.run(text), text);
    }
}
