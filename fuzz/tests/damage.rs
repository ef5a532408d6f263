//! A moment of fuzzing, and the inputs that once failed.

use std::panic::catch_unwind;

use wavetank_fuzz::{PARSERS, files};

#[test]
fn seeded_damage_is_refused_or_read() {
    for parser in &PARSERS {
        let (seeds, rng) = ((parser.seeds)(), &mut fastrand::Rng::with_seed(1));
        assert!(seeds.iter().any(|seed| (parser.feed)(seed)), "{} accepts no seed", parser.name);
        for round in 0..200 {
            let mut input = rng.choice(&seeds).unwrap().clone();
            for _ in 0..rng.u32(1..4) {
                let (at, from) = (rng.usize(..input.len()), rng.usize(..input.len()));
                input[at] = if rng.bool() { input[from] } else { rng.u8(..) };
            }
            assert!(catch_unwind(|| (parser.feed)(&input)).is_ok(), "{}, round {round}", parser.name);
        }
    }
}

#[test]
fn inputs_that_once_failed_are_refused_or_read() {
    for parser in &PARSERS {
        for (index, input) in files("fuzz/regressions", parser.name).iter().enumerate() {
            assert!(catch_unwind(|| (parser.feed)(input)).is_ok(), "{}, file {index}", parser.name);
        }
    }
}
