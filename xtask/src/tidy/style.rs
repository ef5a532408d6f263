//! Habits of compressed code that are easy to spot.

use super::{assert_none, source::Source};

/// `let (a, b) = (x, y);` binds two things that only share a line.
fn binds_a_tuple_literal(source: &Source, index: usize) -> bool {
    if !source.has(index, &["let", "("]) || matches!(source.text(index.wrapping_sub(1)), "if" | "while" | "&&") {
        return false;
    }
    let pattern_end = source.closing(index + 1);
    source.has(pattern_end + 1, &["=", "("]) && source.text(source.closing(pattern_end + 2) + 1) == ";"
}

#[test]
fn a_let_binds_one_fact() {
    let example = |code| Source::parse("example.rs", code).offences(binds_a_tuple_literal).len();
    assert_eq!(example("let (a, b) = (1, f(2));"), 1);
    assert_eq!(example("let (low, high) = split(x); let (a, b) = (0..9).partition(f);"), 0);

    let offences: Vec<_> = Source::all().iter().flat_map(|source| source.offences(binds_a_tuple_literal)).collect();
    assert_none("give each its own `let`", &offences);
}
