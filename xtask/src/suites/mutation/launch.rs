//! Runs mutants under `wavetank run --check`, many in one process.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    os::unix::fs::symlink,
    path::PathBuf,
    process::Command,
};

use anyhow::{Result, bail, ensure};
use wavetank_isa::Target;

use super::mutant::{Case, Mutant, Outcome, Verdict};
use crate::{
    corpus,
    report::{self, Report},
    tools,
};

pub struct Runner {
    wavetank: PathBuf,
    python: PathBuf,
}

/// What came of running one code object.
struct Run {
    /// The kind of its first finding.
    finding: Option<String>,
    has_right_output: bool,
}

/// Copies `case` to `folder` with other code. Its kernel's name starts with `number`, to tell its findings apart.
fn stage(case: &Case, mut image: Vec<u8>, number: usize, folder: PathBuf) -> Result<String> {
    let mut manifest = case.manifest.clone();
    let kernel = &mut manifest["targets"][case.target.info().name]["kernel"];
    let old = kernel.as_str().unwrap_or_default().to_owned();
    ensure!(old.len() > 3 && number < 26 * 26 * 26, "`{old}` cannot be numbered");
    let letters = [676, 26, 1].map(|unit| char::from(b'A' + (number / unit % 26) as u8));
    let new = String::from_iter(letters) + &old[3..];
    for at in 0..image.len() {
        if image[at..].starts_with(old.as_bytes()) {
            image[at..at + 3].copy_from_slice(&new.as_bytes()[..3]);
        }
    }
    *kernel = new.clone().into();
    fs::create_dir(&folder)?;
    fs::write(folder.join("case.json"), manifest.to_string())?;
    fs::write(folder.join(format!("{}.hsaco", case.target)), image)?;
    symlink(case.folder.join("data.npz"), folder.join("data.npz"))?;
    Ok(new)
}

impl Runner {
    pub fn new() -> Result<Self> {
        Ok(Self { wavetank: tools::wavetank()?, python: tools::python(&["numpy"])? })
    }

    fn run(&self, target: Target, images: Vec<(&Case, Vec<u8>)>) -> Result<Vec<Run>> {
        if images.is_empty() {
            return Ok(Vec::new());
        }
        fs::remove_dir_all(tools::cache("mutation/cases")?)?;
        let folder = tools::cache("mutation/cases")?;
        let mut names = Vec::new();
        for (number, (case, image)) in images.into_iter().enumerate() {
            names.push(stage(case, image, number, folder.join(number.to_string()))?);
        }
        let mut command = Command::new(&self.wavetank);
        let path = folder.join("report.json");
        command.args(["run", "--check", "--timeout=60", "--gpu", target.info().name, "--report"]).arg(&path);
        command.arg("--").arg(&self.python).arg(corpus::runner()).arg(&folder);
        let report = Report::of(&mut command, &path)?;
        ensure!(report.summary().ends_with(" failed"), "the cases did not all run:\n{}", report.stdout);
        let kinds = report
            .findings
            .iter()
            .rev()
            .map(|finding| (report::text(finding, "kernel"), report::text(finding, "kind")));
        let kinds: HashMap<_, _> = kinds.collect();
        let run = |(number, name): (usize, &String)| Run {
            finding: kinds.get(name.as_str()).map(|kind| kind.to_string()),
            has_right_output: !report.stdout.contains(&format!("FAIL {number}:")),
        };
        Ok(names.iter().enumerate().map(run).collect())
    }

    /// Gives the final verdict on waits and barriers of one GPU that the static checks did not catch.
    pub fn judge(&self, target: Target, mut open: Vec<(&Mutant, &mut Outcome)>) -> Result<()> {
        // A finding counts only if the same kernel has none as it is.
        let cases: BTreeMap<_, _> = open.iter().map(|(mutant, _)| (&mutant.case.folder, mutant.case)).collect();
        let controls = self.run(target, cases.values().map(|&case| (case, case.image.clone())).collect())?;
        for (folder, Run { finding, has_right_output }) in cases.keys().zip(controls) {
            ensure!(finding.is_none() && has_right_output, "{} fails on {target}: {finding:?}", folder.display());
        }

        let runs_with = |text, open: &[(&Mutant, &mut Outcome)]| {
            let images = open.iter().map(|(mutant, _)| Ok((mutant.case, mutant.image_with(text)?)));
            self.run(target, images.collect::<Result<_>>()?)
        };
        let runs = runs_with("s_nop 0", &open)?;
        for ((mutant, outcome), run) in open.iter_mut().zip(runs) {
            if outcome.0 == Verdict::Covered && (run.finding.is_some() || !run.has_right_output) {
                bail!("{} is said to be covered {}, yet fails: {:?}", mutant.title(), outcome.1, run.finding);
            } else if let Some(kind) = run.finding {
                **outcome = (Verdict::CaughtByRun, kind);
            } else if !run.has_right_output {
                outcome.1 += "; the output is wrong";
            }
        }

        // A case that passes with a trap in the instruction's place never comes there.
        open.retain(|(_, outcome)| outcome.0 == Verdict::Missed);
        let runs = runs_with("s_trap 2", &open)?;
        for ((_, outcome), _) in open.into_iter().zip(runs).filter(|(_, run)| run.has_right_output) {
            *outcome = (Verdict::NeverExecuted, "the case passes with a trap in its place".to_owned());
        }
        Ok(())
    }
}
