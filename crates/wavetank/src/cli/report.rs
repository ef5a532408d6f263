//! The flags and files that `run --check` and `check` share.

use std::{
    fs,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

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
    /// Leave out the findings that this file lists
    #[arg(long, value_name = "FILE")]
    pub suppressions: Option<PathBuf>,
}

impl Args {
    /// Reads the suppressions, and makes sure that the reports can be written, before any work is done.
    pub fn prepare(&self) -> Result<Suppressions> {
        for path in [&self.report, &self.sarif].into_iter().flatten().filter(|path| is_replaceable(path)) {
            draft(path)?;
        }
        let Some(path) = &self.suppressions else { return Ok(Suppressions::default()) };
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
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

/// A pipe, a device or a link such as `/dev/stdout` is written through, not replaced.
fn is_replaceable(path: &Path) -> bool {
    fs::symlink_metadata(path).map_or(true, |found| found.is_file())
}

fn draft(path: &Path) -> Result<tempfile::NamedTempFile> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let file = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder);
    file.with_context(|| format!("cannot write {}", path.display()))
}

/// Leaves either the old file or the whole new one.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let written = if is_replaceable(path) {
        let mut file = draft(path)?;
        file.write_all(bytes).and_then(|()| file.persist(path).map(drop).map_err(|error| error.error))
    } else {
        fs::write(path, bytes)
    };
    written.with_context(|| format!("cannot write {}", path.display()))
}
