//! `wavetank run --check` on HIP programs: each example bug is found, and right synchronisation is told from wrong.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Session, hip::Tools};
use crate::tools;

/// Each with whether it fails the run, and a part of the source line that its report must name.
const BUGS: [(&str, bool, &str); 12] = [
    ("lds-race", true, "staged["),
    ("global-race", true, "*total += 1"),
    ("missing-wait", true, "value + 1"),
    ("uninitialised", true, "bins[threadIdx.x % 64]"),
    ("out-of-range", true, "staged["),
    ("use-after-free", true, "*total += 1"),
    ("barrier", true, "__syncthreads"),
    ("hang", true, "while ("),
    ("fault", true, "__builtin_trap"),
    ("same-value", false, "*found = 1"),
    ("flag-access", false, "&ready"),
    ("leak", false, ""),
];

/// A sample takes the first five.
const BUILDS: [(&str, &str); 10] = [
    ("gfx950", "-O3"),
    ("gfx942", "-O1"),
    ("gfx90a", "-O2"),
    ("gfx1100", "-O2"),
    ("gfx1201", "-O3"),
    ("gfx1250", "-O3"),
    ("gfx950", "-O0"),
    ("gfx90a", "-O0"),
    ("gfx1100", "-O1"),
    ("gfx1201", "-O0"),
];

struct Checked {
    has_failed: bool,
    stdout: String,
    findings: Vec<Value>,
    notes: Vec<Value>,
}

fn checked(with: &Tools, program: &Path, flags: &[&str], argument: &str) -> Result<Checked> {
    let report = program.with_extension(format!("{argument}.json"));
    let mut command = Command::new(&with.wavetank);
    command.args(["run", "--check", "--report"]).arg(&report).args(flags).arg("--").arg(program).arg(argument);
    let output = command.output()?;
    let report: Value = serde_json::from_slice(&fs::read(report)?)?;
    let [findings, notes] = ["findings", "notes"].map(|list| report[list].as_array().cloned().unwrap_or_default());
    Ok(Checked { has_failed: !output.status.success(), stdout: String::from_utf8(output.stdout)?, findings, notes })
}

fn bug(with: &Tools, program: &Path, source: &str, (kind, fails, line): (&str, bool, &str)) -> Result<String> {
    let Checked { has_failed, findings, notes, .. } = checked(with, program, &[], kind)?;
    let all: Vec<_> = findings.iter().chain(&notes).collect();
    let first = all.iter().find(|finding| finding["kind"] == kind).with_context(|| format!("it found {all:?}"))?;
    // A read that overtakes its write also reads what was never written.
    let is_expected = |it: &Value| it["kind"] == kind || kind == "lds-race" && it["kind"] == "uninitialised";
    ensure!(has_failed == fails && findings.iter().all(is_expected), "it found {all:?}");
    let places = first["instructions"][0]["source"].as_array().into_iter().flatten();
    let mut ours = places.filter(|place| place["file"].as_str().is_some_and(|file| file.ends_with("bugs.hip")));
    let named = ours.next().and_then(|place| source.lines().nth((place["line"].as_u64()? as usize).checked_sub(1)?));
    ensure!(named.unwrap_or_default().contains(line), "it names the line {named:?}");
    Ok(first["message"].as_str().unwrap_or_default().to_owned())
}

fn ordering(with: &Tools, gpu: &str, level: &str, seed: u64) -> Result<String> {
    let name = format!("ordering-{gpu}{level}");
    let program = with.link(&with.compile("ordering.hip", &name, &[gpu], &[level])?, &name, None)?;
    let mut kernels = 0;
    let seed = format!("--schedule-seed={seed}");
    for order in ["--threads=1", &seed] {
        let Checked { stdout, findings, .. } = checked(with, &program, &["--timeout=60", "--gpu", gpu, order], "")?;
        let names = stdout.lines().map(|line| Some(format!("void {}<true>(State*)", line.strip_suffix(" right")?)));
        let broken: BTreeSet<_> = names.collect::<Option<_>>().with_context(|| format!("it printed\n{stdout}"))?;
        let blamed: BTreeSet<_> = findings.iter().filter_map(|it| it["kernel"].as_str()).map(str::to_owned).collect();
        let wrongly: Vec<_> = blamed.symmetric_difference(&broken).collect();
        ensure!(wrongly.is_empty() && !broken.is_empty(), "with {order}, it is wrong about {wrongly:?}");
        kernels = broken.len();
    }
    Ok(format!("{kernels} right kernels are clean and {kernels} broken ones are reported, in two orders"))
}

pub fn run(session: &mut Session) -> Result<()> {
    let with = Tools::install()?;
    let seed = session.seed;
    let object = with.compile("../../examples/bugs/bugs.hip", "bugs", &["gfx950"], &["-gline-tables-only"])?;
    let program = with.link(&object, "bugs", None)?;
    let source = include_str!("../../../examples/bugs/bugs.hip");
    for (example, result) in BUGS.iter().zip(tools::parallel(&BUGS, |&example| bug(&with, &program, source, example))) {
        session.record(example.0, result);
    }
    let builds = &BUILDS[..if session.full { BUILDS.len() } else { 5 }];
    let results = tools::parallel(builds, |(gpu, level)| ordering(&with, gpu, level, seed));
    for ((gpu, level), result) in builds.iter().zip(results) {
        session.record(format!("ordering on {gpu} {level}"), result);
    }
    Ok(())
}
