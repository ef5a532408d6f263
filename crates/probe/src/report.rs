//! Answers from tables, with no compiler.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};

use crate::{
    names::{self, Meaning},
    table::{Status, Table},
};

/// With more intrinsics for an instruction, only their names are shown.
const MOST_SHOWN: usize = 4;

/// How many cells have each status.
pub fn summary(table: &Table) -> String {
    let mut counts = BTreeMap::<Status, usize>::new();
    table.keys.values().flat_map(BTreeMap::values).for_each(|cell| *counts.entry(cell.status).or_default() += 1);
    counts.iter().map(|(status, count)| format!("{count} {status}")).collect::<Vec<_>>().join(", ")
}

/// What the tables say of an intrinsic, a builtin or an instruction.
pub fn query(tables: &[Table], typed: &str) -> Result<String> {
    match names::meaning(tables, typed) {
        Meaning::Instruction(mnemonic, keys) => {
            let mut text = format!("{mnemonic} is selected for:\n");
            text.extend(keys.iter().map(|key| format!("  {key}\n")));
            if keys.len() <= MOST_SHOWN {
                text.extend(keys.iter().map(|key| describe(tables, key).unwrap_or_else(|text| text)));
            }
            Ok(text)
        }
        Meaning::Intrinsic(name) => describe(tables, &name).or_else(|text| {
            let near = names::near(tables, typed);
            let hint =
                if near.is_empty() { String::new() } else { format!("; did you mean `{}`?", near.join("` or `")) };
            bail!("no table has {name}{hint}\n{}", text.trim_end())
        }),
    }
}

/// The keys that are `name`, or start with it up to a dot, such as its overloads. It is an error if no table has one.
fn describe(tables: &[Table], name: &str) -> Result<String, String> {
    let mut text = String::new();
    let mut is_known = false;
    for table in tables {
        let is_exact = table.keys.contains_key(name);
        let fits = |key: &String| if is_exact { key == name } else { key.starts_with(&format!("{name}.")) };
        let keys: Vec<_> = table.keys.iter().filter(|(name, _)| fits(name)).collect();
        is_known |= !keys.is_empty() || table.left_out.contains_key(name);
        if keys.is_empty() {
            let answer = match (table.status(name, ""), table.left_out.get(name)) {
                (Some(status), _) => status.to_string(),
                (_, Some(why)) => format!("not measured (no data). {why}"),
                _ => "not measured (no data)".into(),
            };
            text += &format!("LLVM {}: {name}: {answer}\n", table.version());
        }
        for (key, cells) in keys {
            text += &format!("LLVM {}: {}\n", table.version(), table.declarations.get(key).unwrap_or(key));
            for (target, cell) in table.targets.iter().filter_map(|target| Some((target, cells.get(target)?))) {
                let selected = cell.instructions.as_ref().map_or("(not decoded)".into(), |names| names.join(" "));
                let note = if cell.emulated == Some(false) { " (not emulated)" } else { "" };
                let line = format!(
                    "  {target:8} {:17} {}{note}",
                    cell.status.to_string(),
                    cell.evidence.as_ref().unwrap_or(&selected)
                );
                text += &format!("{}\n", line.trim_end());
            }
        }
    }
    if is_known { Ok(text) } else { Err(text) }
}

/// The cells whose answer differs. One with no data on either side is only counted.
pub fn diff(old: &Table, new: &Table) -> String {
    let mut text = String::new();
    let mut changed = 0;
    let mut unknown = 0;
    for name in old.keys.keys().chain(new.keys.keys()).collect::<BTreeSet<_>>() {
        let mut changes = BTreeMap::<_, Vec<&str>>::new();
        for target in old.targets.iter().chain(&new.targets).collect::<BTreeSet<_>>() {
            match [old, new].map(|table| table.status(name, target).filter(|status| status.answer().is_some())) {
                [Some(before), Some(after)] if before == after => {}
                [Some(before), Some(after)] => changes.entry((before, after)).or_default().push(target),
                _ => unknown += 1,
            }
        }
        for ((before, after), targets) in changes {
            changed += targets.len();
            text += &format!("{name}: {before} -> {after} on {}\n", targets.join(", "));
        }
    }
    let old = old.version();
    let new = new.version();
    text + &format!(
        "From LLVM {old} to {new}, {changed} cells differ, and {unknown} have no data on one side or both\n"
    )
}
