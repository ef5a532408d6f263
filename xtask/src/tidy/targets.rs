//! Outside `isa`, nothing is decided by a mnemonic's text or by which GPU it is.

use std::collections::BTreeSet;

use wavetank_isa::{Target, mnemonics};

use super::{assert_none, source::Source};

/// Text has to become operations and targets somewhere.
const EXEMPT: [&str; 2] = ["isa/", "backend/src/assemble/"];
const TEXT_TESTS: [&str; 9] = [
    "starts_with",
    "ends_with",
    "contains",
    "strip_prefix",
    "strip_suffix",
    "split_once",
    "rsplit_once",
    "replace",
    "find",
];

/// Every mnemonic, and each run of its words that has an underscore in it or beside it.
fn fragments() -> BTreeSet<&'static str> {
    let mut fragments = BTreeSet::new();
    for name in Target::ALL.into_iter().flat_map(mnemonics) {
        let underscores = name.match_indices('_').flat_map(|(index, _)| [index, index + 1]);
        let cuts: Vec<usize> = underscores.chain([0, name.len()]).collect();
        let runs = cuts.iter().flat_map(|&start| cuts.iter().filter_map(move |&end| name.get(start..end)));
        fragments.extend(runs.filter(|run| run.len() > 1 && run.contains('_')));
    }
    fragments
}

/// Whether the token at `index` is compared, matched or searched for.
fn is_tested(source: &Source, index: usize) -> bool {
    let before = source.text(index.wrapping_sub(1));
    let after = source.text(index + 1);
    let callee = source.text(index.wrapping_sub(2));
    let is_argument = before == "(" && TEXT_TESTS.contains(&callee);
    let is_only_pattern = before == ","
        && after == ")"
        && encloser(source, index).is_some_and(|open| source.has(open.wrapping_sub(2), &["matches", "!"]));
    matches!(before, "==" | "!=" | "|")
        || matches!(after, "==" | "!=" | "|" | "=>" | "if")
        || is_argument
        || is_only_pattern
}

/// The parenthesis that is open at `index`.
fn encloser(source: &Source, index: usize) -> Option<usize> {
    (0..index).rfind(|&open| source.text(open) == "(" && source.closing(open) > index)
}

fn reads_a_mnemonic(source: &Source, index: usize, fragments: &BTreeSet<&str>) -> bool {
    let is_fragment = source.tokens[index].string().is_some_and(|text| fragments.contains(text));
    let is_name = ["inst", "half"].iter().any(|word| source.has(index, &[word, ".", "name", "(", ")"]));
    let is_searched = source.text(index + 5) == "." && TEXT_TESTS.contains(&source.text(index + 6));
    is_fragment && is_tested(source, index)
        || is_name && (is_searched || matches!(source.text(index + 5), "==" | "!=" | "{"))
}

fn asks_which_gpu(source: &Source, index: usize) -> bool {
    let text = source.text(index);
    let is_family = matches!(text, "Family" | "Generation")
        || ["family", "generation"]
            .iter()
            .any(|field| source.has(index, &[".", field]) && source.has(index.wrapping_sub(3), &["info", "(", ")"]));
    let is_target = |word: &str| Target::ALL.iter().any(|target| format!("{target:?}") == word);
    // A target can be named as a default, but not tested for.
    let is_compared = |first: usize| matches!(source.text(first.wrapping_sub(1)), "==" | "!=" | "|");
    let tests_variant =
        text.starts_with("Gfx") && is_target(text) && (is_tested(source, index) || is_compared(index.wrapping_sub(2)));
    let is_gpu_name = |text: &str| {
        text.strip_prefix("gfx").is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()))
    };
    let tests_name = source.tokens[index].string().is_some_and(is_gpu_name) && is_tested(source, index);
    is_family || tests_variant || tests_name
}

fn offences(offends: impl Fn(&Source, usize) -> bool) -> Vec<String> {
    let is_bound = |source: &&Source| !EXEMPT.iter().any(|folder| source.path.starts_with(folder));
    Source::all().iter().filter(is_bound).flat_map(|source| source.offences(&offends)).collect()
}

#[test]
fn nothing_is_decided_by_a_mnemonic() {
    let fragments = fragments();
    let found = offences(|source, index| reads_a_mnemonic(source, index, &fragments));
    assert_none("match on the `Opcode`, or ask its `info()`", &found);
}

#[test]
fn nothing_is_decided_by_a_gpus_name_or_family() {
    assert_none("ask `TargetInfo` for a feature", &offences(asks_which_gpu));
}

#[test]
fn the_rules_catch_what_they_are_for() {
    let fragments = fragments();
    let is_caught = |code: &str| {
        let offends =
            |source: &Source, index| reads_a_mnemonic(source, index, &fragments) || asks_which_gpu(source, index);
        !Source::parse("example.rs", code).offences(offends).is_empty()
    };
    for code in [
        r#"name.starts_with("ds_read_b64_tr_")"#,
        r#"name.contains("_f32")"#,
        r#"match name { "s_endpgm" => 1 }"#,
        r#"matches!(name, "s_nop")"#,
        "inst.name().ends_with(suffix)",
        "target.info().family != other",
        "target == Target::Gfx950",
        "match target { Target::Gfx90a => 1 }",
        r#"gpu.starts_with("gfx1")"#,
    ] {
        assert!(is_caught(code), "{code}");
    }
    for code in [r#"format!("`s_nop` in {}", inst.name())"#, "let gpu = Target::Gfx950;", "// name == \"s_nop\""] {
        assert!(!is_caught(code), "{code}");
    }
}
