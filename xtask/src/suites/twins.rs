//! The tables of `docs/internals/bugs.md`: each ordinary bug is caught as they say, on every GPU, and its twin is clean.

use std::{
    collections::BTreeSet,
    fs,
    path::Path,
    process::{Command, Output},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use wavetank_isa::Target;

use super::{Session, hip::Tools};
use crate::{
    tools::{self, output},
    torch_env,
};

/// Waiting for a hang to be recognised takes 5 seconds, so all GPUs but the first use a timeout.
const HANG: &str = "hang";
const SHORT_TIMEOUT: &str = "--timeout=0.3";
/// Enough for three buffers of 3 GiB, hardly any of which is touched.
const MEMORY: &str = "--memory=16G";

/// Bugs that pass with the suppressions that a run has written for them.
const LIFTED_IN_HIP: [&str; 6] =
    ["constant_array", "exit_without_waiting", "host_reads_device", "double_free", "no_barrier", "pinned_reused"];
const LIFTED_IN_TRITON: [&str; 3] = ["index_minus_one", "padding_slot", "tail_of_bytes"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Catcher {
    Plain,
    Check,
    Note,
    Missed,
}

struct Row {
    name: String,
    /// The table's words, which can name the GPUs.
    caught_by: String,
    kind: String,
}

impl Row {
    fn catcher(&self, gpu: &str) -> Result<Catcher> {
        Ok(match self.caught_by.split_once(" on ").unwrap_or((&self.caught_by, gpu)) {
            (_, gpus) if !gpus.split(", ").any(|named| named == gpu) => Catcher::Missed,
            ("plain", _) => Catcher::Plain,
            ("--check", _) => Catcher::Check,
            ("note", _) => Catcher::Note,
            ("missed", _) => Catcher::Missed,
            (other, _) => bail!("the table says that `{}` is caught by {other:?}", self.name),
        })
    }
}

fn rows(section: &str) -> Result<Vec<Row>> {
    let page = fs::read_to_string(tools::root().join("docs/internals/bugs.md"))?;
    let table = page.split("\n## ").find(|part| part.starts_with(section)).context("the page has no such section")?;
    let row = |line: &str| {
        let cells: Vec<_> = line.split('|').map(|cell| cell.trim().replace('`', "")).collect();
        Row { name: cells[1].clone(), caught_by: cells[3].clone(), kind: cells[4].clone() }
    };
    Ok(table.lines().filter(|line| line.starts_with("| `")).map(row).collect())
}

/// What a run made of a program.
#[derive(Debug)]
struct Verdict {
    has_failed: bool,
    errors: BTreeSet<String>,
    notes: BTreeSet<String>,
}

fn run_hip(with: &Tools, program: &Path, gpu: &str, flags: &[&str], arguments: [&str; 2]) -> Result<Verdict> {
    let report = program.with_extension(format!("{gpu}.json"));
    let mut command = Command::new(&with.wavetank);
    command.args(["run", "--threads=1", MEMORY, "--gpu", gpu, "--report"]).arg(&report).args(flags);
    let has_failed = !command.arg("--").arg(program).args(arguments).output()?.status.success();
    let report: Value = serde_json::from_slice(&fs::read(report)?)?;
    let kinds = |list: &str| {
        let all = report[list].as_array().into_iter().flatten();
        all.filter_map(|finding| Some(finding["kind"].as_str()?.to_owned())).collect()
    };
    Ok(Verdict { has_failed, errors: kinds("findings"), notes: kinds("notes") })
}

fn hip_case(with: &Tools, program: &Path, gpu: &str, row: &Row) -> Result<()> {
    let run = |flags: &[&str], which| run_hip(with, program, gpu, flags, [&row.name, which]);
    let twin = run(&["--check", "--timeout=60"], "twin")?;
    // An atomic load from LDS cannot be told from a plain one.
    let is_quiet = twin.notes.iter().all(|note| note == "flag-access");
    ensure!(!twin.has_failed && is_quiet, "its twin has {twin:?}");

    let catcher = row.catcher(gpu)?;
    if row.kind != HANG {
        let plain = run(&["--timeout=60"], "bug")?;
        ensure!(plain.has_failed == (catcher == Catcher::Plain), "a plain run has {plain:?}");
    }
    let is_hurried = row.kind == HANG && gpu != Target::ALL[0].to_string();
    let checked = run(if is_hurried { &["--check", SHORT_TIMEOUT] } else { &["--check"] }, "bug")?;
    let is_as_told = match catcher {
        Catcher::Plain | Catcher::Check => checked.has_failed && checked.errors.contains(&row.kind),
        Catcher::Note => !checked.has_failed && checked.notes.contains(&row.kind),
        Catcher::Missed => !checked.has_failed && checked.notes.is_empty(),
    };
    ensure!(is_as_told, "a checked run has {checked:?}");
    if LIFTED_IN_HIP.contains(&row.name.as_str()) {
        let file = no_suppressions(&program.with_extension("suppressions"))?;
        run(&["--check", "--write-suppressions", &file], "bug")?;
        let lifted = run(&["--check", "--suppressions", &file], "bug")?;
        ensure!(!lifted.has_failed, "with its suppressions, it has {lifted:?}");
    }
    Ok(())
}

/// Empties the file, and gives its name.
fn no_suppressions(path: &Path) -> Result<String> {
    fs::write(path, "")?;
    Ok(path.display().to_string())
}

fn all_right(rows: &[Row], judge: impl Fn(&Row) -> Result<()>) -> Result<String> {
    let wrong: Vec<_> = rows.iter().filter_map(|row| Some(format!("{}: {:#}", row.name, judge(row).err()?))).collect();
    ensure!(wrong.is_empty(), "\n{}", wrong.join("\n"));
    Ok(format!("{} bugs and their twins are as the table says", rows.len()))
}

fn hip(with: &Tools, gpu: &str) -> Result<String> {
    let name = format!("twins-{gpu}");
    let object = with.compile("../../examples/bugs/twins.hip", &name, &[gpu], &["-gline-tables-only"])?;
    let program = with.link(&object, &name, None)?;
    let rows = rows("HIP")?;
    let cases = output(&mut with.run(gpu, &program))?;
    ensure!(cases.lines().count() == rows.len(), "the table has {} rows, and the program has\n{cases}", rows.len());
    all_right(&rows, |row| hip_case(with, &program, gpu, row))
}

/// With no `cases`, it runs them all.
fn run_triton(python: &Path, gpu: &str, flags: &[&str], cases: &[&str]) -> Result<Output> {
    let mut command = Command::new(tools::wavetank()?);
    command.args(["run", "--threads=1", "--timeout=60", MEMORY, "--gpu", gpu]).args(flags).arg("--").arg(python);
    Ok(command.arg(tools::root().join("examples/bugs/twins.py")).args(cases).envs(torch_env::caches()?).output()?)
}

fn lifted_in_triton(python: &Path, gpu: &str) -> Result<String> {
    let file = no_suppressions(&tools::target_dir().join("xtask/twins.suppressions"))?;
    let faulted = run_triton(python, gpu, &["--write-suppressions", &file], &LIFTED_IN_TRITON)?;
    let lifted = run_triton(python, gpu, &["--suppressions", &file], &LIFTED_IN_TRITON)?;
    ensure!(!faulted.status.success() && lifted.status.success(), "{}", String::from_utf8_lossy(&lifted.stderr));
    Ok(format!("{} faults are lifted", LIFTED_IN_TRITON.len()))
}

fn triton(python: &Path, gpu: &str) -> Result<String> {
    let run = |flags| -> Result<String> { Ok(String::from_utf8(run_triton(python, gpu, flags, &[])?.stdout)?) };
    let plain = run(&[])?;
    let checked = run(&["--check"])?;
    let rows = rows("Triton")?;
    ensure!(checked.lines().count() == 2 * rows.len(), "the table has {} rows, and it printed\n{checked}", rows.len());
    all_right(&rows, |row| {
        let reports = |text: &str, which: &str| {
            let found = text.lines().find_map(|line| line.strip_prefix(&format!("{} {which}", row.name)));
            found.map(str::to_owned).context("it did not run")
        };
        let twin = reports(&plain, "twin")? + &reports(&checked, "twin")?;
        ensure!(twin.is_empty(), "its twin has{twin}");
        let in_plain = reports(&plain, "bug")?;
        let in_checked = reports(&checked, "bug")?;
        let is_as_told = match row.catcher(gpu)? {
            Catcher::Plain => [&in_plain, &in_checked].iter().all(|text| text.contains("memory fault")),
            Catcher::Check => in_plain.is_empty() && in_checked.contains(&format!("[{}]", row.kind)),
            Catcher::Note | Catcher::Missed => in_plain.is_empty() && in_checked.is_empty(),
        };
        ensure!(is_as_told, "a plain run has {in_plain:?}, and a checked one {in_checked:?}");
        Ok(())
    })
}

pub fn run(session: &mut Session) -> Result<()> {
    let with = Tools::install()?;
    let python = torch_env::python()?;
    let gpus = Target::ALL.map(|target| target.to_string());
    let results = tools::parallel(&gpus, |gpu| [("HIP", hip(&with, gpu)), ("Triton", triton(&python, gpu))]);
    for (gpu, both) in gpus.iter().zip(results) {
        for (language, result) in both {
            session.record(format!("{language} on {gpu}"), result);
        }
    }
    session.record("Triton, with written suppressions", lifted_in_triton(&python, &gpus[0]));
    Ok(())
}
