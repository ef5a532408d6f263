//! No erratum, not even one that is a precaution, in LLVM's code or in what wavetank makes of it.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};

use crate::{
    report::Report,
    tools::{self, output},
};

/// The commands that make code from a code object, each with the GPUs whose objects it takes. No GPU means all.
const MAKERS: [(&str, &[&str]); 5] = [
    ("compile", &[]),
    ("instrument --probe=trace", &[]),
    ("translate --to=gfx942", &["gfx950"]),
    ("translate --to=gfx1100", &["gfx950", "gfx942"]),
    ("translate --to=gfx1201", &["gfx950", "gfx942"]),
];

pub fn has_none(wavetank: &Path, files: &[PathBuf]) -> Result<String> {
    let path = tools::cache("static")?.join("errata.json");
    let mut command = Command::new(wavetank);
    command.args(["check", "--strict", "--check=legality", "--report"]).arg(&path).args(files);
    let report = Report::of(&mut command, &path)?;
    ensure!(report.findings.is_empty(), "{}", report.stdout.lines().take(60).collect::<Vec<_>>().join("\n"));
    Ok(report.summary().to_owned())
}

/// `objects` are the corpus's, each named after its GPU.
pub fn has_none_in_ours(wavetank: &Path, objects: &[PathBuf]) -> Result<String> {
    let folder = tools::cache("static/made")?;
    let mut jobs = Vec::new();
    for object in objects {
        let takes = |gpus: &[&str]| gpus.is_empty() || gpus.iter().any(|gpu| object.file_stem() == Some(gpu.as_ref()));
        for (maker, _) in MAKERS.into_iter().filter(|(_, gpus)| takes(gpus)) {
            jobs.push((maker, object, folder.join(format!("{}.hsaco", jobs.len()))));
        }
    }
    let made = tools::parallel(&jobs, |(maker, object, out)| {
        output(Command::new(wavetank).args(maker.split(' ')).arg(object).arg("-o").arg(out)).map(|_| out.clone())
    });
    has_none(wavetank, &made.into_iter().collect::<Result<Vec<_>>>()?)
}
