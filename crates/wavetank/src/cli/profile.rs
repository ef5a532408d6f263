//! `run --profile`, and the folder that it fills.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use wavetank_device::{Note, RunLog};
use wavetank_profile::{FILES, Report};
use wavetank_system::{Occupant, draft_in, occupant};

use crate::trace::make_writable;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Estimate each launch's time on the GPU, say what bounds it, and write profile.json and profile.html in DIR
    #[arg(long, value_name = "DIR")]
    profile: Option<PathBuf>,
}

/// Only an earlier profile may be replaced.
fn check_names(folder: &Path) -> Result<()> {
    for file in &FILES {
        let path = folder.join(file.name);
        let found = occupant(&path, |start| (file.recognise)(&String::from_utf8_lossy(start)));
        let found = found.with_context(|| path.display().to_string())?;
        ensure!(
            found != Occupant::Foreign,
            "{} was not written by wavetank; move it, or name another folder",
            path.display()
        );
    }
    Ok(())
}

impl Args {
    /// Makes the folder ready, and tells the program.
    pub fn arrange(&self, command: &mut Command) -> Result<()> {
        let Some(folder) = &self.profile else { return Ok(()) };
        make_writable(folder)?;
        check_names(folder)?;
        command.env(RunLog::PROFILE, "1");
        Ok(())
    }

    /// Writes the files, and returns lines for the summary.
    pub fn conclude(&self, log: &RunLog) -> Result<Vec<String>> {
        let Some(folder) = &self.profile else { return Ok(Vec::new()) };
        // A line that a dying process left unfinished is passed over.
        let report =
            Report::new(log.lines(Note::Profile)?.iter().flat_map(|line| serde_json::from_str(line)).collect());
        check_names(folder)?;
        // The files belong together, so none takes its name until all are written.
        let cannot_write = |name| format!("cannot write {}", folder.join(name).display());
        let mut drafts = Vec::new();
        for file in &FILES {
            let mut draft = draft_in(folder).with_context(|| cannot_write(file.name))?;
            draft.as_file_mut().write_all((file.text)(&report).as_bytes()).with_context(|| cannot_write(file.name))?;
            drafts.push(draft);
        }
        for (file, draft) in FILES.iter().zip(drafts) {
            draft.persist(folder.join(file.name)).with_context(|| cannot_write(file.name))?;
        }
        let wrote = format!("wrote profile.json and profile.html in {}", folder.display());
        Ok(report.summary().into_iter().chain([wrote]).collect())
    }
}
