//! Answers from tables, with no compiler.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use crate::{
    data::PREFIX,
    table::{Status, Table},
};

/// How many cells have each status.
pub fn summary(table: &Table) -> String {
    let mut counts = BTreeMap::<Status, usize>::new();
    table.keys.values().flat_map(BTreeMap::values).for_each(|cell| *counts.entry(cell.status).or_default() += 1);
    counts.iter().map(|(status, count)| format!("{count} {status}")).collect::<Vec<_>>().join(", ")
}

/// The keys that are `name`, or start with it up to a dot, such as its overloads.
pub fn query(tables: &[Table], name: &str) -> Result<String> {
    let name = name.trim_start_matches('@');
    let name =
        if name.starts_with("llvm.") { name.into() } else { format!("{PREFIX}{}", name.trim_start_matches("amdgcn.")) };
    let mut text = String::new();
    let mut is_known = false;
    for table in tables {
        let is_exact = table.keys.contains_key(&name);
        let fits = |key: &String| if is_exact { *key == name } else { key.starts_with(&format!("{name}.")) };
        let keys: Vec<_> = table.keys.iter().filter(|(name, _)| fits(name)).collect();
        is_known |= !keys.is_empty() || table.left_out.contains_key(&name);
        if keys.is_empty() {
            let answer = match (table.status(&name, ""), table.left_out.get(&name)) {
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
    ensure!(is_known, "no table has {name}\n{}", text.trim_end());
    Ok(text)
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

/// One page that needs no other file.
pub fn html(tables: &[Table]) -> Result<String> {
    Ok(include_str!("../data/matrix.html").replace("TABLES", &serde_json::to_string(tables)?.replace('<', "\\u003c")))
}
