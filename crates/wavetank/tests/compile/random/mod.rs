//! Seeded random programs, whose answers come from a plain interpreter of their structure.

mod program;
mod text;

use std::env;

use wavetank::Gpu;

use crate::{GPUS, Scratch, compile, printed, run};
use program::{Program, WORK_ITEMS};

/// `WAVETANK_TEST_SEEDS=A..B` asks for others.
fn seeds() -> std::ops::Range<u64> {
    let range = env::var("WAVETANK_TEST_SEEDS").ok().and_then(|text| {
        let (start, end) = text.split_once("..")?;
        Some(start.parse().ok()?..end.parse().ok()?)
    });
    range.unwrap_or(0..28)
}

struct Case {
    gpu: Gpu,
    source: String,
    flags: String,
    input: Vec<u32>,
    expected: Vec<u32>,
}

fn case(seed: u64) -> Case {
    let mut random = fastrand::Rng::with_seed(seed);
    let gpu = GPUS[[0, 1, 2, 3, 4, 3, 4][seed as usize % 7]];
    let is_wide = seed % 7 > 4;
    let lanes = if GPUS[..3].contains(&gpu) || is_wide { 64 } else { 32 };
    let program = Program::random(&mut random);
    let input = (0..program::DWORDS).map(|_| random.u32(..)).collect::<Vec<_>>();
    let mut flags =
        format!("--gpu {gpu} -O{} --allocator {}", 2 * random.u8(..3).min(1), ["coloring", "lsa"][random.usize(..2)]);
    for (flag, range) in [("--max-vgprs", 8..14), ("--max-sgprs", 10..18), ("--max-agprs", 0..5)] {
        flags.extend(random.bool().then(|| format!(" {flag} {}", random.u32(range))));
    }
    flags += if is_wide { " --wave64" } else { "" };
    Case { gpu, source: text::of(&program, gpu, lanes), flags, expected: program.interpret(&input, lanes), input }
}

impl Case {
    #[track_caller]
    fn assert_right(&self, object: Result<Vec<u8>, wavetank::CompileError>, seed: u64, what: &str) -> Vec<u8> {
        let object =
            object.unwrap_or_else(|error| panic!("seed {seed}, {what}, {}: {error}\n{}", self.flags, self.source));
        let is_right = run(self.gpu, &object, WORK_ITEMS as u32, &self.input) == self.expected;
        assert!(is_right, "seed {seed}, {what}, {}:\n{}", self.flags, self.source);
        object
    }
}

#[test]
fn no_pass_changes_a_result() {
    for seed in seeds() {
        let case = case(seed);
        let scratch = Scratch::new();
        scratch.file("data", bytemuck::cast_slice::<u32, u8>(&case.input));
        let launch = format!(
            r#"{{"version": 1, "kernel": "k", "grid": [1], "block": [{WORK_ITEMS}], "args": [{{"file": "data"}}]}}"#
        );
        let checks = format!(
            "--launch {} --enable-checker-after all --add-pass poison-registers,poison-lds,check-waits",
            scratch.file("launch", launch)
        );
        case.assert_right(compile(&case.source, &format!("{} {checks}", case.flags)), seed, "as written");
    }
}

#[test]
fn the_exact_allocator_changes_no_result() {
    for seed in seeds().step_by(2) {
        let case = case(seed + 2_000_000);
        let flags = case.flags.replace("--allocator lsa", "").replace("--allocator coloring", "");
        case.assert_right(
            compile(&case.source, &format!("{flags} --smt-allocation --smt-budget 500")),
            seed,
            "exactly",
        );
    }
}

#[test]
fn every_form_of_output_compiles_again_to_the_same_results() {
    for seed in seeds() {
        let case = case(seed + 1_000_000);
        let Case { source, flags, .. } = &case;
        let object = case.assert_right(compile(source, flags), seed, "as written");
        let scratch = Scratch::new();
        let words = format!("{} {flags} -o -", scratch.file("in.s", source));
        assert!(
            printed(&format!("{words} --one-pass --add-pass json-round-trip")).unwrap() == printed(&words).unwrap()
        );
        // Spilled code has no room to spare, so it is lifted without the limits.
        let lifted = case.assert_right(compile(&object, "--add-pass poison-registers"), seed, "lifted");
        case.assert_right(compile(&lifted, "-O0 --allocator lsa"), seed, "lifted twice");
        for (format, passes) in [("json", "rename-registers,dead-code"), ("asm", "propagate-constants")] {
            let halfway =
                compile(source, &format!("{flags} --emit {format} --pass place-lds,{passes},json-round-trip")).unwrap();
            case.assert_right(compile(halfway, flags), seed, format);
        }
        case.assert_right(
            compile(compile(source, &format!("{flags} --emit asm")).unwrap(), ""),
            seed,
            "finished assembly",
        );
    }
}
