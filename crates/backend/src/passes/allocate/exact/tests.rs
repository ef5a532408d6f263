//! The exact allocator beside a search of every placement, which knows only the program's text.

use super::*;
use crate::{
    assemble::{AssembleOptions, assemble},
    driver::{self, Registry, Settings},
};

/// A value that one load writes and one store reads, at these steps of the program.
#[derive(Clone, Copy)]
struct Value {
    width: u32,
    written: usize,
    read: usize,
}

fn random_values(random: &mut fastrand::Rng) -> Vec<Value> {
    let mut steps: Vec<usize> = (0..2 * random.usize(4..9)).collect();
    random.shuffle(&mut steps);
    let value = |&[a, b]: &[usize; 2]| Value { width: random.u32(1..=4), written: a.min(b), read: a.max(b) };
    steps.as_chunks().0.iter().map(value).collect()
}

fn source(values: &[Value]) -> String {
    let mut lines = vec![String::new(); 2 * values.len()];
    let mut text = "k:\n".to_owned();
    for (number, value) in values.iter().enumerate() {
        let suffix = ["", "x2", "x3", "x4"][value.width as usize - 1];
        text += &format!(".vreg x{number}[{}]\n", value.width);
        lines[value.written] = format!("scratch_load_dword{suffix} %x{number}, off, s0\n");
        lines[value.read] = format!("scratch_store_dword{suffix} off, %x{number}, s0\n");
    }
    text + &lines.concat() + "s_endpgm\n.amdhsa_kernel k\n.end_amdhsa_kernel\n"
}

/// Whether the values after those that have `homes` fit in `count` registers. On CDNA, wide ones start at even numbers.
fn fits(values: &[Value], homes: &mut Vec<u32>, count: u32) -> bool {
    let Some(&value) = values.get(homes.len()) else { return true };
    let step = if value.width > 1 { 2 } else { 1 };
    (0..(count + 1).saturating_sub(value.width)).step_by(step).any(|home| {
        let collides = |(other, &first): (&Value, &u32)| {
            let meet_in_time = other.written < value.read && value.written < other.read;
            meet_in_time && first < home + value.width && home < first + other.width
        };
        if values.iter().zip(homes.iter()).any(collides) {
            return false;
        }
        homes.push(home);
        let is_possible = fits(values, homes, count);
        homes.pop();
        is_possible
    })
}

/// The vector registers that `pass` gives the kernel, and what it says.
fn allocated(text: &str, pass: &str, settings: &Settings) -> (u32, String) {
    let options = AssembleOptions { target: Some(Target::Gfx942), ..AssembleOptions::default() };
    let mut job = Job::new(settings, vec![assemble("k.s", text, options).unwrap()]).unwrap();
    let registry = Registry::default();
    let order = [pass, "check-allocation", "assign-registers"].map(|name| registry.find(name).unwrap());
    driver::run(&mut job, &order, None, &mut std::io::sink()).unwrap();
    (job.module.functions[0].physical_registers().0.extent(Class::Vgpr), job.remarks)
}

#[test]
fn it_equals_brute_force_and_can_beat_colouring() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut wins = 0;
    for _ in 0..150 {
        let mut values = random_values(&mut random);
        values.sort_by_key(|value| std::cmp::Reverse(value.width));
        let text = source(&values);
        let fewest = (1..).find(|&count| fits(&values, &mut Vec::new(), count)).unwrap();
        let (exact, remarks) = allocated(&text, "allocate-smt", &Settings::default());
        let (colouring, _) = allocated(&text, "allocate-coloring", &Settings::default());
        assert_eq!(exact, fewest, "{text}");
        assert!(remarks.contains(&format!("{exact} vgprs (colouring: {colouring}), proved the fewest")), "{remarks}");
        if exact < colouring {
            wins += 1;
            let (unhelped, remarks) =
                allocated(&text, "allocate-smt", &Settings { smt_budget: 0, ..Settings::default() });
            assert_eq!(unhelped, colouring);
            assert!(remarks.contains("the best found within the budget"), "{remarks}");
        }
    }
    assert!(wins > 0);
}
