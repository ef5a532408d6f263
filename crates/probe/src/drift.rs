//! Compares a stored table with a fresh sweep.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::Result;

use crate::{
    catalogue::Catalogue,
    command::Llvm,
    sweep::{refuse_errors, sweep},
    table::{Cell, Method, Table},
    toolchain::Toolchain,
    triton,
};

#[derive(clap::Args)]
pub struct Args {
    /// Tables that `probe sweep` wrote
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The declarations that the tables should cover [default: those that each was made from]
    #[arg(long, value_name = "FILE.ll")]
    decls: Option<PathBuf>,
    /// Measure only this many keys of each table
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    sample: Option<u32>,
    /// Seeds the sample
    #[arg(long, default_value_t = 0, requires = "sample")]
    seed: u64,
    #[command(flatten)]
    llvm: Llvm,
}

pub fn run(args: &Args, out: &mut String) -> Result<bool> {
    let mut is_green = true;
    for file in &args.files {
        let mut problems = Vec::new();
        let verdict = Table::read(file).and_then(|table| check(args, &table, &mut problems));
        let verdict = verdict.unwrap_or_else(|error| {
            problems.push(format!("{error:#}"));
            String::new()
        });
        is_green &= problems.is_empty();
        let verdict = if problems.is_empty() { verdict } else { format!("failed\n  {}", problems.join("\n  ")) };
        *out += &format!("{}: {verdict}\n", file.display());
    }
    Ok(is_green)
}

/// Adds to `problems`, and returns the verdict for when there are none.
fn check(args: &Args, table: &Table, problems: &mut Vec<String>) -> Result<String> {
    let is_tritons = table.method.compile == triton::METHOD;
    let method = Method::current(is_tritons, table.method.timeout_seconds, table.method.extra_wordings.clone());
    if method != table.method {
        problems.push(format!("the method changed from {:?} to {method:?}", table.method));
    }
    problems.extend(refuse_errors(table).err().map(|error| error.to_string()));
    let release = table.compiler.version.as_deref();
    let tools = if is_tritons {
        triton::find(args.llvm.triton.as_deref().unwrap_or(triton::PYTHON.as_ref()), release)
    } else {
        Toolchain::find(args.llvm.llvm_bin.as_deref(), release).and_then(|tools| tools.beside("opt").map(|_| tools))
    };
    let mut wanted = match (&args.decls, &tools) {
        (Some(path), _) => Catalogue::read(path)?,
        (None, Ok(tools)) if table.complete => Catalogue::of(tools)?,
        _ => Catalogue::in_table(table)?,
    };
    for name in table.keys.keys() {
        match wanted.declarations.iter().find(|declared| declared.name == *name) {
            None => problems.push(format!("{name} is stale: it is no longer declared")),
            Some(declared) if table.declarations.get(name) != Some(&declared.to_string()) => {
                problems.push(format!("{name} is stale: its signature changed"));
            }
            Some(_) => {}
        }
    }
    let tools = match tools {
        Ok(tools) => tools,
        Err(why) => return Ok(format!("skipped: it needs LLVM {} ({why:#})", table.version())),
    };
    if args.decls.is_none()
        && table.complete
        && (&table.overloaded, &table.left_out) != (&wanted.overloaded, &wanted.left_out)
    {
        problems.push("the lists of overloaded and left-out names changed".into());
    }
    let total = wanted.declarations.len();
    wanted.declarations.retain(|declared| {
        let is_measured = table.keys.contains_key(&declared.name);
        problems.extend((!is_measured).then(|| format!("{} is not measured", declared.name)));
        is_measured
    });
    if let Some(count) = args.sample {
        fastrand::Rng::with_seed(args.seed).shuffle(&mut wanted.declarations);
        wanted.declarations.truncate(count as usize);
    }
    let fresh = sweep(&tools, &wanted, &table.targets, &method)?;
    let show = |cell: Option<&Cell>| cell.and_then(|cell| serde_json::to_string(cell).ok()).unwrap_or("nothing".into());
    for (name, new) in &fresh.keys {
        let old = &table.keys[name];
        for target in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let old = old.get(target);
            let new = new.get(target);
            problems.extend(
                (old != new).then(|| format!("{name} on {target} changed from {} to {}", show(old), show(new))),
            );
        }
    }
    Ok(format!("green: {} of {total} keys measured again with LLVM {}", fresh.keys.len(), table.version()))
}
