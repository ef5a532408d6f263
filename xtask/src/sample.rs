//! Seeded samples of other people's pytest suites, through the plugin in `programs/sample.py`.

use std::{collections::BTreeMap, fs, path::Path, process::Command};

use anyhow::{Context, Result, anyhow};

use crate::tools::output;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    /// It passed, and launched no kernel.
    Idle,
    Failed,
    Skipped,
    /// It needs more time or memory than a sample gives it.
    Large,
    /// A file that cannot be imported.
    Unloaded,
}

pub struct Case {
    pub name: String,
    pub outcome: Outcome,
    pub reason: String,
}

/// The cases in a file of results, and whether the sample has ended.
fn parse(text: &str) -> Result<(Vec<Case>, bool)> {
    let mut by_name = BTreeMap::new();
    let mut has_ended = false;
    for line in text.lines() {
        let fields: Vec<_> = line.splitn(3, '\t').collect();
        let [word, name, reason] = fields[..] else { return Err(anyhow!("cannot read the result {line:?}")) };
        let outcome = match word {
            "passed" => Outcome::Passed,
            "idle" => Outcome::Idle,
            "failed" => Outcome::Failed,
            "skipped" => Outcome::Skipped,
            "large" => Outcome::Large,
            "unloaded" => Outcome::Unloaded,
            _ => {
                has_ended = true;
                continue;
            }
        };
        by_name.insert(name, Case { name: name.to_owned(), outcome, reason: reason.to_owned() });
    }
    Ok((by_name.into_values().collect(), has_ended))
}

/// Adds the sample's options to `pytest`, and runs it until the sample has ended. A case that crashes costs only itself.
pub fn run(pytest: &mut Command, results: &Path, size: usize, seed: u64) -> Result<Vec<Case>> {
    fs::write(results, "")?;
    fs::write(results.with_extension("log"), "")?;
    pytest.args(["-q", "--tb=short", "--show-capture=no", "-p", "no:cacheprovider", "-p", "sample"]);
    pytest.args([format!("--sample-size={size}"), format!("--sample-seed={seed}")]);
    pytest.arg(format!("--sample-results={}", results.display()));
    let mut count_before = 0;
    loop {
        // It fails if any case does, so the results decide.
        let ran = output(pytest);
        let (cases, has_ended) = parse(&fs::read_to_string(results)?)?;
        if has_ended {
            return Ok(cases);
        }
        if cases.len() == count_before {
            return ran.and(Err(anyhow!("pytest ran no case"))).context("the sample did not finish");
        }
        count_before = cases.len();
    }
}
