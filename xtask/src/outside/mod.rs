//! The third tier: seeded samples of other people's test suites. AMD's are as Debian builds them.

mod aiter_objects;
mod built;
mod catalogue;
mod cupy;
mod install;
mod known;
mod libraries;
mod program;
mod rccl;
mod records;
mod runner;

use std::{fmt::Write as _, fs, path::PathBuf};

use anyhow::{Result, ensure};
use built::BUILT;
use catalogue::{SUITES, Suite};
use install::Install;
use known::KnownFailures;
use libraries::LIBRARIES;
use program::{Batch, Setup};
use runner::{Finished, Verdict};

use crate::{suites::Session, tools};

/// The name that stands for all of these suites.
const ALL: &str = "outside";
/// The cases for each GPU, without `--full`.
const FEW_CASES: usize = 200;
/// The same cases also run in other ways, but only one in this many.
const VARIANT_SHARE: usize = 10;
const MOST_FAILURES_SHOWN: usize = 10;

/// What the command line narrows.
#[derive(Default)]
pub struct Choice {
    /// The cases for each GPU.
    pub cases: Option<usize>,
    /// If there are any, only these.
    pub gpus: Vec<String>,
    /// Whether to run under `--check`.
    pub is_checked: bool,
    /// The GPU that runs the code instead, translated.
    pub host: Option<String>,
    /// Only the cases whose names contain this.
    pub matching: Option<String>,
    /// The command to test, in place of this checkout's.
    pub wavetank: Option<PathBuf>,
}

/// The stray loads and the findings that are the suites' own.
pub fn suppressions() -> PathBuf {
    tools::root().join("xtask/outside-suppressions.txt")
}

impl Choice {
    fn flags(&self) -> Vec<&str> {
        let host = self.host.iter().flat_map(|host| ["--host", host]);
        self.is_checked.then_some("--check").into_iter().chain(host).collect()
    }

    fn wavetank(&self) -> Result<PathBuf> {
        self.wavetank.as_ref().map_or_else(tools::wavetank, |path| Ok(path.canonicalize()?))
    }
}

pub fn names() -> impl Iterator<Item = &'static str> {
    let packaged = SUITES.iter().map(|suite| suite.name).chain([cupy::NAME, aiter_objects::NAME, rccl::NAME]);
    let libraries = LIBRARIES.iter().map(|library| library.name);
    packaged.chain(BUILT.iter().map(|built| built.name)).chain(libraries).chain([ALL])
}

/// Downloads what CI samples.
pub fn set_up() -> Result<()> {
    Install::with(&catalogue::ROCBLAS).map(drop)
}

/// Runs those of the suites that `names` asks for.
pub fn run(session: &mut Session, names: &[&str], choice: &Choice) {
    let is_chosen = |name| names.contains(&name) || names.contains(&ALL);
    for suite in SUITES.iter().filter(|suite| is_chosen(suite.name)) {
        session.run_suite(suite.name, |session| run_suite(session, suite, choice));
    }
    if is_chosen(cupy::NAME) {
        session.run_suite(cupy::NAME, |session| cupy::run(session, choice));
    }
    if is_chosen(aiter_objects::NAME) {
        session.run_suite(aiter_objects::NAME, |session| aiter_objects::run(session, choice));
    }
    if is_chosen(rccl::NAME) {
        session.run_suite(rccl::NAME, |session| rccl::run(session, choice));
    }
    for built in BUILT.iter().filter(|built| is_chosen(built.name)) {
        session.run_suite(built.name, |session| built.run(session, choice));
    }
    let libraries: Vec<_> = LIBRARIES.iter().filter(|library| is_chosen(library.name)).collect();
    libraries::run(session, &libraries, choice);
}

fn run_suite(session: &mut Session, suite: &Suite, choice: &Choice) -> Result<()> {
    let install = Install::with(suite)?;
    let wavetank = choice.wavetank()?;
    let known = KnownFailures::committed()?;
    let count =
        choice.cases.unwrap_or(if session.full { suite.full_sample } else { FEW_CASES.min(suite.full_sample / 5) });
    let flags = [suite.flags, &choice.flags()].concat();
    let is_chosen = |gpu: &str| choice.gpus.is_empty() || choice.gpus.iter().any(|chosen| chosen == gpu);
    for (number, &gpu) in (0..).zip(suite.gpus).filter(|(_, gpu)| is_chosen(gpu)) {
        // Each GPU gets cases of its own, so that together they cover more.
        let seed = session.seed * 16 + number;
        let setup = Setup { wavetank: &wavetank, install: &install, gpu, flags: &flags };
        let cases = suite.sample(&setup, seed, count, choice.matching.as_deref())?;
        let finished = run_all(&setup, Batch::group(&cases))?;
        session.record(setup.label(), judge(suite, &setup, &finished, &known));

        for flags in suite.variants.iter().filter(|_| flags.is_empty()) {
            let setup = Setup { flags, ..setup };
            let finished = run_all(&setup, Batch::group(&cases[..cases.len().div_ceil(VARIANT_SHARE)]))?;
            session.record(setup.label(), judge(suite, &setup, &finished, &known));
        }
    }
    Ok(())
}

fn run_all(setup: &Setup, batches: Vec<Batch>) -> Result<Vec<Finished>> {
    let mut finished = Vec::new();
    for results in tools::parallel(&batches, |batch| runner::run(setup, batch)) {
        finished.extend(results?);
    }
    Ok(finished)
}

/// Counts the verdicts, and writes each to a log. It fails for a failure that is not known, and for a known one that passes.
fn judge(suite: &Suite, setup: &Setup, finished: &[Finished], known: &KnownFailures) -> Result<String> {
    let mut log = String::new();
    let mut surprises = Vec::new();
    let mut known_count = 0;
    for case in finished {
        let Finished { name, verdict, cpu_seconds, output } = case;
        writeln!(log, "{verdict:?} {cpu_seconds:.1} s {name}")?;
        let entry = known.find(suite.name, setup.gpu, name);
        match (verdict, entry) {
            (Verdict::Failed, Some(entry)) if entry.explains(output) => known_count += 1,
            (Verdict::Failed, _) => {
                log += output;
                surprises.push(format!("{name} failed"));
            }
            (Verdict::Passed, Some(_)) => surprises.push(format!("{name} passes; take it off {}", known::PATH)),
            _ => {}
        }
    }
    let log_path =
        tools::cache("outside/logs")?.join(format!("{} {}.txt", suite.name, setup.label()).replace(' ', "_"));
    fs::write(&log_path, log)?;

    let count = |verdict| finished.iter().filter(|case| case.verdict == verdict).count();
    let passed = count(Verdict::Passed);
    let mut summary = format!("{passed} of {} passed", finished.len());
    if let Some(group) = &suite.counted_group {
        let members =
            finished.iter().filter(|case| case.verdict == Verdict::Passed && case.name.contains(group.marker));
        write!(summary, " ({} {})", members.count(), group.name)?;
    }
    let too_slow = format!("over {} CPU seconds", runner::MOST_CPU_SECONDS);
    let others = [
        (known_count, "known to fail"),
        (count(Verdict::Skipped), "skipped by the suite"),
        (count(Verdict::NoReference), "without rocBLAS for a reference"),
        (count(Verdict::TooSlow), &too_slow),
    ];
    for (count, kind) in others.into_iter().filter(|(count, _)| *count > 0) {
        write!(summary, ", {count} {kind}")?;
    }
    let shown = surprises[..surprises.len().min(MOST_FAILURES_SHOWN)].join("\n");
    ensure!(surprises.is_empty(), "{summary}, {} unexpected; see {}\n{shown}", surprises.len(), log_path.display());
    ensure!(passed > 0, "{summary}");
    Ok(summary)
}
