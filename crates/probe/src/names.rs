//! From what a user types to the intrinsics that it means.

use std::collections::BTreeSet;

use crate::{data::PREFIX, table::Table};

const BUILTIN: &str = "__builtin_amdgcn_";
/// What clang adds to a builtin's name to choose among an intrinsic's overloads, from the end inwards.
const BUILTIN_SUFFIXES: [&str; 5] = ["_gfx12", "_w32", "_w64", "f", "h"];
/// What a disassembler adds to a mnemonic to show its encoding.
const ENCODINGS: [&str; 4] = ["_e32", "_e64", "_dpp", "_sdwa"];
const MOST_SUGGESTED: usize = 3;
/// How alike a suggestion must be, from 0 to 1.
const LEAST_LIKENESS: f64 = 0.6;

/// What a name stands for.
pub enum Meaning {
    /// An intrinsic's name, or its start up to a dot. The tables need not have it.
    Intrinsic(String),
    /// An instruction, and the keys for which LLVM selects it.
    Instruction(String, BTreeSet<String>),
}

/// Builtins and intrinsics differ in where they put separators.
fn squeezed(name: &str) -> String {
    name.replace(['.', '_'], "")
}

/// The tables' names without the prefix, each also cut short at every dot.
fn stems(tables: &[Table]) -> BTreeSet<&str> {
    let keys = tables.iter().flat_map(|table| table.keys.keys().chain(table.left_out.keys()));
    let mut stems = BTreeSet::new();
    for short in keys.filter_map(|key| key.strip_prefix(PREFIX)) {
        stems.insert(short);
        stems.extend(short.match_indices('.').map(|(dot, _)| &short[..dot]));
    }
    stems
}

/// Each instruction that a key selects, with that key.
fn selections(tables: &[Table]) -> impl Iterator<Item = (&String, &String)> {
    let cells = tables
        .iter()
        .flat_map(|table| &table.keys)
        .flat_map(|(key, cells)| cells.values().map(move |cell| (key, cell)));
    cells.flat_map(|(key, cell)| cell.instructions.iter().flatten().map(move |instruction| (instruction, key)))
}

fn without_prefix(name: &str) -> &str {
    [BUILTIN, PREFIX, "amdgcn."].into_iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name)
}

pub fn meaning(tables: &[Table], typed: &str) -> Meaning {
    let typed = typed.trim().trim_start_matches('@');
    if typed.starts_with("llvm.") {
        return Meaning::Intrinsic(typed.to_owned());
    }
    let lower = typed.to_lowercase();
    let mnemonic = ENCODINGS.into_iter().find_map(|suffix| lower.strip_suffix(suffix)).unwrap_or(&lower);
    let selecting = selections(tables).filter(|&(instruction, _)| instruction == mnemonic);
    let keys: BTreeSet<String> = selecting.map(|(_, key)| key.clone()).collect();
    if !keys.is_empty() {
        return Meaning::Instruction(mnemonic.to_owned(), keys);
    }
    let short = without_prefix(typed);
    let mut spellings = vec![short];
    for suffix in BUILTIN_SUFFIXES.into_iter().filter(|_| typed.starts_with(BUILTIN)) {
        spellings.extend(spellings.last().and_then(|last| last.strip_suffix(suffix)));
    }
    let stems = stems(tables);
    let alike = |spelling: &str| stems.iter().copied().find(|stem| squeezed(stem) == squeezed(spelling));
    let found = stems.get(short).copied().or_else(|| spellings.into_iter().find_map(alike));
    Meaning::Intrinsic(format!("{PREFIX}{}", found.unwrap_or(short)))
}

/// The intrinsics and mnemonics that are most like `typed`.
pub fn near<'a>(tables: &'a [Table], typed: &str) -> Vec<&'a str> {
    let wanted = squeezed(without_prefix(typed));
    let mut known = stems(tables);
    known.extend(selections(tables).map(|(instruction, _)| instruction.as_str()));
    let scored = known.into_iter().map(|name| (strsim::normalized_damerau_levenshtein(&wanted, &squeezed(name)), name));
    let mut near: Vec<_> = scored.filter(|&(likeness, _)| likeness >= LEAST_LIKENESS).collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    near.into_iter().take(MOST_SUGGESTED).map(|(_, name)| name).collect()
}
