//! The second tier of tests. A suite is a module with a `run` function, and a line in [`SUITES`].

mod arithmetic;
pub mod build;
mod checks;
mod clients;
mod compile;
mod corpus;
mod debug;
mod disasm;
mod encodings;
mod hazards;
pub mod hip;
mod install;
mod instrument;
mod manual;
mod mutation;
mod newcomer;
mod operands;
mod peers;
mod probe;
mod profile;
mod python;
mod rocm;
mod skip;
mod statics;
mod tables;
mod trace;
mod translate;
mod triton;
mod twins;

use std::{fmt::Display, time::Instant};

use anyhow::{Result, anyhow, ensure};
pub use skip::Skip;

use crate::{differential, outside, tools};

type Suite = fn(&mut Session) -> Result<()>;

/// The suites of a row share a folder, so they run in turn. Rows run side by side, the slowest first.
///
/// An error that a suite returns, such as a tool that cannot be installed, counts as one failure.
#[rustfmt::skip]
const SUITES: &[&[(&str, Suite)]] = &[
    &[(LONGEST, install::from_git)],
    &[("mutation", mutation::run)],
    &[("python", python::run), ("model", clients::model), ("triton", triton::run)],
    &[("wheels", python::wheels)],
    &[("hip", hip::run), ("rocm", rocm::run), ("checks", checks::run), ("arithmetic", arithmetic::run)],
    &[("build", build::run), ("manual", manual::run)],
    &[("twins", twins::run)],
    &[("debug", debug::run)],
    &[("peers", peers::run)],
    &[("profile", profile::run)],
    &[("static", statics::run)],
    &[("translate", translate::translate), ("translated-model", translate::model)],
    &[("assemble", compile::assemble)],
    &[("instrument", instrument::run)],
    &[("frameworks", clients::frameworks)],
    &[("probe", probe::run)],
    &[("tables", tables::run)],
    &[("encodings", encodings::run)],
    &[("hazards", hazards::run)],
    &[("corpus", corpus::run)],
    &[("differential", differential::sample)],
    &[("trace", trace::run)],
    &[("recompile", compile::recompile)],
    &[("operands", operands::run)],
    &[("disasm", disasm::run)],
];

/// This builds everything once more, so a sample leaves it out unless it is named.
const LONGEST: &str = "install-git";

/// This replaces the binary that the others run, so it waits for them.
const LAST: (&str, Suite) = ("install", install::from_checkout);

/// What a suite was asked for, and where it records its tests.
#[derive(Clone, Default)]
pub struct Session {
    /// Seeds every sample.
    pub seed: u64,
    /// Test everything rather than a sample.
    pub full: bool,
    /// A skip that is not on the short list fails.
    is_strict: bool,
    suite: &'static str,
    passed: usize,
    failed: usize,
    skipped: usize,
}

impl Session {
    pub fn new(seed: u64, full: bool, is_strict: bool) -> Self {
        Self { seed, full, is_strict, ..Self::default() }
    }

    /// One with the same settings that has recorded nothing.
    pub fn blank(&self) -> Self {
        Self::new(self.seed, self.full, self.is_strict)
    }

    /// Takes in what another has recorded.
    pub fn add(&mut self, other: &Self) {
        self.passed += other.passed;
        self.failed += other.failed;
        self.skipped += other.skipped;
    }

    /// Runs one suite, whose tests are recorded under `name`.
    pub fn run_suite(&mut self, name: &'static str, suite: impl FnOnce(&mut Self) -> Result<()>) {
        let start = Instant::now();
        self.suite = name;
        if let Err(error) = suite(self) {
            self.record("(the suite itself)", Err::<&str, _>(error));
        }
        println!("        {name} took {:.0?}", start.elapsed());
    }

    /// Records one test. A pass is printed with its value, which says what was checked.
    pub fn record(&mut self, test: impl Display, result: Result<impl Display>) {
        match result {
            Ok(detail) => {
                self.passed += 1;
                println!("ok      {} {test}: {detail}", self.suite);
            }
            Err(error) => {
                self.failed += 1;
                println!("FAILED  {} {test}: {error:#}", self.suite);
            }
        }
    }

    /// `count` of `all`, chosen by the seed, or every one in a full run.
    pub fn sample<T>(&self, mut all: Vec<T>, count: usize) -> Vec<T> {
        if !self.full {
            fastrand::Rng::with_seed(self.seed).shuffle(&mut all);
            all.truncate(count);
        }
        all
    }

    /// Records a test that cannot run here.
    pub fn skip(&mut self, test: impl Display, reason: Skip) {
        if self.is_strict && !reason.is_allowed_in_ci() {
            return self.record(test, Err::<&str, _>(anyhow!("it may not be skipped in CI: {reason}")));
        }
        self.skipped += 1;
        println!("skipped {} {test}: {reason}", self.suite);
    }
}

pub fn names() -> Vec<&'static str> {
    SUITES.iter().copied().flatten().chain([&LAST]).map(|suite| suite.0).chain(outside::names()).collect()
}

/// Runs the suites in `names`, or the whole second tier if there are none.
pub fn run(names: &[&str], blank: &Session, choice: &outside::Choice) -> Result<()> {
    let is_chosen = |name| names.contains(&name) || names.is_empty() && (blank.full || name != LONGEST);
    let run_row = |row: &[(&'static str, Suite)]| {
        let mut session = blank.clone();
        for &(name, suite) in row.iter().filter(|suite| is_chosen(suite.0)) {
            session.run_suite(name, suite);
        }
        session
    };
    let mut total = blank.clone();
    tools::parallel(SUITES, |row| run_row(row)).iter().for_each(|row| total.add(row));
    total.add(&run_row(&[LAST]));
    outside::run(&mut total, names, choice);
    let Session { passed, failed, skipped, .. } = total;
    println!(
        "{passed} passed, {failed} failed{}",
        if skipped > 0 { format!(", {skipped} skipped") } else { String::new() }
    );
    ensure!(failed == 0, "tests failed with --seed {}", blank.seed);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn in_ci_only_a_listed_skip_is_no_failure() {
        for (is_strict, expected) in [(false, [2, 0]), (true, [1, 1])] {
            let mut session = Session::new(1, false, is_strict);
            session.skip("listed", Skip::CpuLacksIt);
            session.skip("not listed", Skip::Missing("a tool".into()));
            assert_eq!([session.skipped, session.failed], expected);
        }
    }
}
