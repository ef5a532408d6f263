//! Checks that emitted modules compile, link and decode.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};

use crate::{
    command::{Limits, Llvm, target_name},
    compile::{Blame, Driver, Failure},
    data::{matches, read_text, rows},
    ir,
    machine_code::Decoded,
    table::{Status, Table},
    toolchain::is_release,
};

#[derive(clap::Args)]
pub struct Args {
    /// Modules of LLVM IR, as text
    #[arg(required = true, value_name = "FILE.ll")]
    files: Vec<PathBuf>,
    /// The GPUs to check each module for [default: its "target-cpu"]
    #[arg(long, value_delimiter = ',', value_name = "A,B", value_parser = target_name)]
    targets: Vec<String>,
    /// The LLVM release that the modules are meant for, such as 22 [default: the table's]
    #[arg(long = "llvm", value_name = "VERSION")]
    release: Option<String>,
    /// Names the offending calls, even with no compiler [default: the built-in one for the release]
    #[arg(long, value_name = "FILE.json")]
    table: Option<PathBuf>,
    /// Modules that must still fail, one a line: a file name, then optionally a GPU
    #[arg(long, value_name = "FILE")]
    known_bad: Option<PathBuf>,
    /// Check only the modules whose path contains this; `*` stands for any text
    #[arg(long, value_name = "PATTERN")]
    only: Option<String>,
    /// Fail a module that cannot be validated here
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    llvm: Llvm,
    #[command(flatten)]
    limits: Limits,
}

enum Verdict {
    Green(&'static str),
    Failed(String),
    Unvalidated(String),
}

fn own_targets(module: &str) -> Vec<String> {
    let names = module.split("\"target-cpu\"=\"").skip(1).filter_map(|rest| target_name(rest.split('"').next()?).ok());
    names.collect::<BTreeSet<_>>().into_iter().collect()
}

/// A line for each call that the table rules out.
fn offences(table: &Table, module: &str, target: &str) -> String {
    let offence = |(name, line): (String, usize)| {
        let status = table.status(&name, target).filter(|status| status.answer() == Some(false))?;
        let others = table.targets.iter().filter(|other| table.status(&name, other) == Some(Status::Ok));
        let others = others.map(String::as_str).collect::<Vec<_>>().join(", ");
        let others = if others.is_empty() { others } else { format!("; it is ok on {others}") };
        Some(format!("\n  line {line}: {name} is {status} on {target} in LLVM {}{others}", table.version()))
    };
    ir::calls(module).into_iter().filter_map(offence).collect()
}

/// Only clang's parser points at a column, and Triton has words of its own.
fn is_from_parser(evidence: &str) -> bool {
    evidence.contains("| ^") || evidence.contains("failed to parse")
}

fn judge(driver: Result<&Driver<'_>, &str>, table: Option<&Table>, module: &str, target: &str) -> Verdict {
    let offences = table.map(|table| offences(table, module, target)).unwrap_or_default();
    let why = match driver.map(|driver| driver.build(module, target)) {
        Ok(Ok(Some(Decoded { illegal: Some(why), .. }))) => {
            return Verdict::Failed(format!("it links, but: {why}{offences}"));
        }
        Ok(Ok(Some(_))) => return Verdict::Green(""),
        Ok(Ok(None)) => return Verdict::Green(" (linked, but not decoded)"),
        Ok(Err(Failure { blame: Blame::TargetUnsupported | Blame::Killed | Blame::Host, evidence })) => evidence,
        // A newer LLVM may have printed it.
        Ok(Err(Failure { blame: Blame::ProbeError, evidence })) if is_from_parser(&evidence) => {
            format!("this LLVM cannot parse it ({evidence}); for Triton's IR, try --triton")
        }
        Ok(Err(Failure { evidence, .. })) => return Verdict::Failed(evidence + &offences),
        Err(why) => why.into(),
    };
    if offences.is_empty() { Verdict::Unvalidated(why) } else { Verdict::Failed(format!("by the table{offences}")) }
}

pub fn run(args: &Args, out: &mut String) -> Result<bool> {
    let is_selected =
        |file: &&PathBuf| args.only.as_ref().is_none_or(|part| matches(&format!("*{part}*"), &file.to_string_lossy()));
    let read = |file| Ok((file, read_text(PathBuf::as_path(file))?));
    let modules = args.files.iter().filter(is_selected).map(read).collect::<Result<Vec<_>>>()?;
    ensure!(!modules.is_empty(), "--only matches none of the modules");
    let mut jobs = Vec::new();
    for (file, module) in &modules {
        ensure!(module.contains("define"), "{} defines no function, so there is nothing to check", file.display());
        let targets = if args.targets.is_empty() { own_targets(module) } else { args.targets.clone() };
        ensure!(!targets.is_empty(), "{} names no \"target-cpu\"; give --targets", file.display());
        jobs.extend(targets.into_iter().map(|target| (*file, module, target)));
    }
    let known_bad = args.known_bad.as_deref().map(read_text).transpose()?.unwrap_or_default();
    let given = args.table.as_deref().map(Table::read).transpose()?;
    let major = |version: &str| version.split('.').next().map(str::to_owned);
    let release = args.release.clone().or_else(|| major(given.as_ref()?.compiler.version.as_ref()?));
    let tools = args.llvm.find(release.as_deref()).map_err(|error| format!("{error:#}"));
    let release = release.or_else(|| tools.as_ref().ok()?.compiler.version.clone()).and_then(|version| major(&version));
    let table = match (given, release) {
        (None, Some(release)) => Table::shipped()?.into_iter().find(|table| is_release(table.version(), &release)),
        (given, _) => given,
    };
    let driver = match &tools {
        Ok(tools) => Ok(Driver::new(tools, &args.limits.method(tools)?)?),
        Err(why) => Err(why.as_str()),
    };
    let verdicts = wavetank_system::parallel_map(&jobs, |(_, module, target)| {
        judge(driver.as_ref().map_err(|why| *why), table.as_ref(), module, target)
    });
    let mut green = 0;
    let mut failed = 0;
    let mut unvalidated = 0;
    let mut expected = 0;
    for ((file, _, target), verdict) in jobs.iter().zip(verdicts) {
        let is_listed =
            rows(&known_bad).any(|(name, gpu)| file.ends_with(Path::new(name)) && (gpu.is_empty() || gpu == target));
        let (count, text) = match (verdict, is_listed) {
            (Verdict::Green(note), false) => (&mut green, format!("green{note}")),
            (Verdict::Green(_), true) => {
                (&mut failed, "failed: it passes now, so take it off the known-bad list".into())
            }
            (Verdict::Failed(why), false) => (&mut failed, format!("failed: {why}")),
            (Verdict::Failed(why), true) => (&mut expected, format!("known bad: {why}")),
            (Verdict::Unvalidated(why), _) => (&mut unvalidated, format!("unvalidated: {why}")),
        };
        *count += 1;
        *out += &format!("{} on {target}: {text}\n", file.display());
    }
    *out += &format!("{green} green, {failed} failed, {unvalidated} unvalidated, {expected} known bad\n");
    Ok(failed == 0 && !(args.strict && unvalidated > 0))
}
