//! The flags and files that `run --check` and `check` share.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use wavetank_check::{Finding, Findings, Suppressions};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Write the findings to a file, as JSON
    #[arg(long, value_name = "FILE.json")]
    report: Option<PathBuf>,
    /// Write the findings to a file, as SARIF
    #[arg(long, value_name = "FILE.sarif")]
    sarif: Option<PathBuf>,
    /// Leave out the findings that this file lists, and allow its faults
    #[arg(long, value_name = "FILE")]
    pub suppressions: Option<PathBuf>,
    /// Add a line for each finding to this file of suppressions
    #[arg(long, value_name = "FILE")]
    write_suppressions: Option<PathBuf>,
}

fn read_suppressions(path: &Path) -> Result<Suppressions> {
    let bytes = wavetank_system::read_whole(path).with_context(|| format!("cannot read {}", path.display()))?;
    Suppressions::parse(&bytes).map_err(|error| anyhow!("{}:{error}", path.display()))
}

/// What a file that is to be added to already has. A pipe or a terminal has nothing.
fn earlier_suppressions(path: &Path) -> Result<Suppressions> {
    if path.is_file() { read_suppressions(path) } else { Ok(Suppressions::default()) }
}

/// Keeps every line that the file has.
fn add_suppressions(path: &Path, findings: &Findings, folder: &Path) -> Result<()> {
    let earlier = earlier_suppressions(path)?;
    let mut text = earlier.text.clone();
    if !text.is_empty() && !text.ends_with(['\n', '\r']) {
        text.push('\n');
    }
    let is_new = |finding: &&Finding| !finding.kind.is_note() && (finding.is_fault || !earlier.cover(finding));
    for finding in findings.iter().filter(is_new) {
        match Suppressions::line_for(finding, folder) {
            Some(line) if text.lines().any(|known| known == line) => {}
            Some(line) => text += &format!("{line}\n"),
            None => crate::summary::complain(format_args!("no suppression lifts this fault: {}", finding.headline())),
        }
    }
    write_whole(path, text.as_bytes())
}

impl Args {
    /// Reads the suppressions, and makes sure that the reports can be written, before any work is done.
    pub fn prepare(&self) -> Result<Suppressions> {
        for path in [&self.report, &self.sarif, &self.write_suppressions].into_iter().flatten() {
            wavetank_system::check_writable(path).with_context(|| format!("cannot write {}", path.display()))?;
        }
        self.write_suppressions.as_deref().map(earlier_suppressions).transpose()?;
        self.suppressions.as_deref().map_or_else(|| Ok(Suppressions::default()), read_suppressions)
    }

    /// Writes the reports that were asked for, about `program`. `more` has further members for the JSON one.
    pub fn write(
        &self,
        findings: &Findings,
        program: &Path,
        more: impl IntoIterator<Item = (&'static str, serde_json::Value)>,
    ) -> Result<()> {
        let folder = env::current_dir().unwrap_or_default();
        let mut report = findings.to_json();
        more.into_iter().for_each(|(name, value)| report[name] = value);
        for (path, value) in [(&self.report, report), (&self.sarif, findings.to_sarif(&folder, program))] {
            if let Some(path) = path {
                write_whole(path, format!("{value:#}\n").as_bytes())?;
            }
        }
        self.write_suppressions.as_ref().map_or(Ok(()), |path| add_suppressions(path, findings, &folder))
    }
}

/// Leaves either the old file or the whole new one.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    wavetank_system::write_whole(path, bytes).with_context(|| format!("cannot write {}", path.display()))
}
