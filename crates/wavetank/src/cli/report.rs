//! The flags and files that `run --check` and `check` share.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use wavetank_check::{Findings, Suppressions};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Write the findings to a file, as JSON
    #[arg(long, value_name = "FILE.json")]
    report: Option<PathBuf>,
    /// Write the findings to a file, as SARIF
    #[arg(long, value_name = "FILE.sarif")]
    sarif: Option<PathBuf>,
    /// Leave out the findings that this file lists, and accept the stray loads
    #[arg(long, value_name = "FILE")]
    pub suppressions: Option<PathBuf>,
}

impl Args {
    /// Reads the suppressions, and makes sure that the reports can be written, before any work is done.
    pub fn prepare(&self) -> Result<Suppressions> {
        for path in [&self.report, &self.sarif].into_iter().flatten() {
            wavetank_system::check_writable(path).with_context(|| format!("cannot write {}", path.display()))?;
        }
        let Some(path) = &self.suppressions else { return Ok(Suppressions::default()) };
        let bytes = wavetank_system::read_whole(path).with_context(|| format!("cannot read {}", path.display()))?;
        Suppressions::parse(&bytes).map_err(|error| anyhow!("{}:{error}", path.display()))
    }

    /// Writes the reports that were asked for. `more` has further members for the JSON one.
    pub fn write(
        &self,
        findings: &Findings,
        more: impl IntoIterator<Item = (&'static str, serde_json::Value)>,
    ) -> Result<()> {
        let mut report = findings.to_json();
        more.into_iter().for_each(|(name, value)| report[name] = value);
        for (path, value) in [(&self.report, report), (&self.sarif, findings.to_sarif())] {
            if let Some(path) = path {
                write_whole(path, format!("{value:#}\n").as_bytes())?;
            }
        }
        Ok(())
    }
}

/// Leaves either the old file or the whole new one.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    wavetank_system::write_whole(path, bytes).with_context(|| format!("cannot write {}", path.display()))
}
