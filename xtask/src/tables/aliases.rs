//! Measures the other spellings of mnemonics that llvm-mc accepts, such as those of older GPUs.
//!
//! LLVM has no list of them to ask for. So every word in its library that looks like a mnemonic is offered to the
//! assembler, and each that it knows is tried with the operands of the GPU's own instructions. What it then prints is the
//! mnemonic that the word stands for.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, Result, ensure};
use wavetank_isa::{Encoding, Target, layout, mnemonics};

use super::specimens;
use crate::{llvm::Machine, tools};

const UNITS: [&str; 8] = ["s", "v", "ds", "buffer", "tbuffer", "global", "flat", "scratch"];

pub fn path() -> PathBuf {
    tools::root().join("crates/backend/tables/aliases.txt")
}

fn unit(mnemonic: &str) -> &str {
    mnemonic.split('_').next().unwrap_or_default()
}

fn without_suffix(mnemonic: &str) -> &str {
    ["_dpp", "_e32", "_e64", "_sdwa"].iter().fold(mnemonic, |name, suffix| name.trim_end_matches(suffix))
}

/// The words of LLVM's library that could be mnemonics, with and without their last part.
fn candidates() -> Result<BTreeSet<String>> {
    let folder = tools::output(Command::new("llvm-config-22").arg("--libdir"))?;
    let path = PathBuf::from(folder.trim()).join("libLLVM.so.22.1");
    let library = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let words = library.split(|byte| !matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')).filter(|word| word.len() > 3);
    let words = words.filter_map(|word| str::from_utf8(word).ok()).filter(|word| UNITS.contains(&unit(word)));
    let forms = words.map(without_suffix).flat_map(|word| [word, word.rsplit_once('_').map_or(word, |(stem, _)| stem)]);
    Ok(forms.map(str::to_owned).collect())
}

/// The operands of one instruction of each shape, by unit.
fn operand_lists(machine: Machine) -> Result<BTreeSet<(String, String)>> {
    let mut words = Vec::new();
    for format in layout::formats(layout::family(machine.target)) {
        use Encoding::*;
        if !matches!(
            format.encoding,
            Sdwa | Dpp16 | Dpp8 | E64Dpp16 | E64Dpp8 | PackedDpp16 | PackedDpp8 | DualX | DualY
        ) {
            let length = 4 * (usize::from(format.dwords) + 1).min(4);
            words.extend(specimens(machine, format)?.into_iter().map(|word| word.to_le_bytes()[..length].to_vec()));
        }
    }
    let split = |text: &str| {
        let (mnemonic, operands) = text.split_once(' ').unwrap_or((text, ""));
        (unit(mnemonic).to_owned(), operands.to_owned())
    };
    Ok(machine.disassemble(&words, false)?.into_iter().flatten().map(|answer| split(&answer.text)).collect())
}

/// Each of the target's other spellings, and the mnemonic that it stands for.
fn measure(target: Target, candidates: &BTreeSet<String>) -> Result<BTreeMap<String, String>> {
    let machine = Machine { target, wave: target.info().default_wave };
    let own: BTreeSet<_> = mnemonics(target).collect();
    let foreign: Vec<_> = candidates.iter().filter(|word| !own.contains(word.as_str())).cloned().collect();
    let lists = operand_lists(machine)?;
    let mut lines = Vec::new();
    for name in machine.known_mnemonics(&foreign)? {
        let fitting = lists.iter().filter(|(own_unit, _)| own_unit == unit(name));
        lines.extend(fitting.map(|(_, operands)| format!("{name} {operands}")));
    }
    let mut aliases = BTreeMap::new();
    for (line, answer) in lines.iter().zip(machine.assemble(&lines)?) {
        let Some(answer) = answer else { continue };
        let [alias, printed] = [line, &answer.text].map(|text| text.split(' ').next().unwrap_or_default());
        let meaning = without_suffix(printed);
        if own.contains(meaning) {
            let earlier = aliases.insert(alias.to_owned(), meaning.to_owned());
            ensure!(earlier.is_none_or(|earlier| earlier == meaning), "{alias} has two meanings on {target}");
        }
    }
    Ok(aliases)
}

/// The table, as it should be.
pub fn generate() -> Result<String> {
    let candidates = candidates()?;
    let owners: Vec<Target> = Target::ALL.into_iter().filter(|target| target.has_own_tables()).collect();
    let mut rows = BTreeMap::<String, String>::new();
    for (target, aliases) in owners.iter().zip(tools::parallel(&owners, |&target| measure(target, &candidates))) {
        for (alias, meaning) in aliases? {
            *rows.entry(format!("{alias} {meaning}")).or_default() += &format!(" {target}");
        }
    }
    let heading = "# Other spellings of mnemonics, measured with llvm-mc-22. Do not edit: run `cargo xtask tables`.\n\
                   # A line has the spelling, the mnemonic that it stands for, and the tables in which it does.\n";
    Ok(rows.into_iter().fold(heading.to_owned(), |text, (pair, targets)| text + &pair + &targets + "\n"))
}
