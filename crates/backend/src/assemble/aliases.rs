//! The other spellings of mnemonics that LLVM accepts, such as those of older GPUs.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use wavetank_isa::Target;

const SUFFIXES: [&str; 5] = ["_e64_dpp", "_e32", "_e64", "_sdwa", "_dpp"];

/// For each table of instructions and each spelling, the mnemonic that it stands for.
static MEANINGS: LazyLock<FxHashMap<[&str; 2], &str>> = LazyLock::new(|| {
    let mut meanings = FxHashMap::default();
    for line in include_str!("../../tables/aliases.txt").lines().filter(|line| !line.starts_with('#')) {
        if let [alias, meaning, ref tables @ ..] = line.split(' ').collect::<Vec<_>>()[..] {
            meanings.extend(tables.iter().map(|&table| ([table, alias], meaning)));
        }
    }
    meanings
});

/// The target's own spelling of a mnemonic in lower case, with its suffix, if this is another.
pub(super) fn respelt(target: Target, mnemonic: &str) -> Option<String> {
    let name = SUFFIXES.iter().find_map(|suffix| mnemonic.strip_suffix(suffix)).unwrap_or(mnemonic);
    if target.opcode_named(name).is_some() {
        return None;
    }
    let meaning = MEANINGS.get(&[target.info().tables, name])?;
    Some(format!("{meaning}{}", &mnemonic[name.len()..]))
}
