//! `run --trace` and `--capture-launch`, and the folder that they fill.

use std::{
    fs::{self, File, TryLockError},
    path::{self, Path, PathBuf},
    process::Command,
    sync::atomic::Ordering::Relaxed,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use wavetank_check::{Check, Findings, Suppressions};
use wavetank_device::{Config, Note, RunLog, Selection, race_finding};
use wavetank_trace::{Options, Process, Recorder, SetAside, Summary};

use crate::summary;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Record every launch, copy and fill in DIR, and write their dependency graph and timeline there
    #[arg(long, value_name = "DIR")]
    trace: Option<PathBuf>,
    /// Save the first launch of each kernel whose name matches, or with NAME@N the Nth, for `wavetank replay`
    #[arg(long, value_name = "PATTERN")]
    capture_launch: Option<String>,
}

impl Args {
    pub fn is_on(&self) -> bool {
        self.trace.is_some()
    }

    /// Makes the folder ready, and tells the program of it.
    pub fn arrange(&self, command: &mut Command) -> Result<Option<Folder>> {
        if let Some(pattern) = &self.capture_launch {
            pattern.parse::<Selection>().map_err(|cause| anyhow!("--capture-launch {pattern}: {cause}"))?;
            let folder = self.trace.as_deref().unwrap_or(Path::new("."));
            make_writable(folder)?;
            command.env(RunLog::LAUNCHES_TO_SAVE, pattern).env(RunLog::SAVED_LAUNCHES, path::absolute(folder)?);
        }
        let Some(path) = &self.trace else { return Ok(None) };
        make_writable(path)?;
        command.env(RunLog::CAPTURES, path::absolute(path)?);
        let mut folder = Folder::open(path)?;
        folder.earlier_run = Some(SetAside::earlier_run(path)?);
        Ok(Some(folder))
    }

    /// Replays the run, adds its races to the run's log, and returns lines for the summary.
    pub fn conclude(
        &self,
        folder: Option<Folder>,
        config: &Config,
        log: &RunLog,
        suppressions: &Suppressions,
    ) -> Result<Vec<String>> {
        if let Some(cause) = log.notes(Note::Lost)?.first() {
            bail!("part of the run was not recorded: {cause}");
        }
        if let Some(pattern) = &self.capture_launch
            && log.notes(Note::Saved)?.is_empty()
        {
            summary::say(&format!("wavetank: warning: no launch was saved for --capture-launch {pattern}\n"));
        }
        let Some(folder) = folder else { return Ok(Vec::new()) };
        if !wavetank_trace::has_captures(&folder.path)? {
            // So that a program that did nothing has an empty graph, now and offline.
            Recorder::create(&folder.path, Process::current(&config.target.to_string()))?.close(0)?;
        }
        let (findings, lines) = folder.replay(Options::default(), suppressions)?;
        // A checked run has reported them as it went.
        for finding in findings.iter().filter(|_| !config.checks.has(Check::Races)) {
            log.note(Note::Finding, &serde_json::to_string(finding)?)?;
            if !finding.kind.is_note() {
                log.counters().findings.fetch_add(1, Relaxed);
                summary::say(&format!("{finding}\n"));
            }
        }
        Ok(lines)
    }
}

/// Held while it is in use, so that two commands cannot mix their files.
pub struct Folder {
    path: PathBuf,
    earlier_run: Option<SetAside>,
    _lock: File,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        let lock = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!("{} is in use by another wavetank", path.display());
        }
        Ok(Self { path: path.to_owned(), earlier_run: None, _lock: lock })
    }

    /// Leaves the folder as it was found, for a program that never started.
    pub fn abandon(self) -> Result<()> {
        Ok(self.earlier_run.map_or(Ok(()), SetAside::put_back)?)
    }

    /// Builds the graph and writes its files. Returns its races, and lines for the summary.
    pub fn replay(&self, options: Options, suppressions: &Suppressions) -> Result<(Findings, Vec<String>)> {
        let mut findings = Findings::default();
        let Summary(lines) = wavetank_trace::replay(&self.path, options, |race| {
            let finding = race_finding(race);
            if !suppressions.cover(&finding) {
                findings.add(finding);
            }
        })?;
        let wrote = format!("wrote deps.json, report.html, timeline.json and deps.dot in {}", self.path.display());
        Ok((findings, lines.iter().chain([&wrote]).map(|line| format!("trace: {line}")).collect()))
    }
}

pub fn make_writable(path: &Path) -> Result<()> {
    ensure!(!path.as_os_str().is_empty(), "a folder needs a name");
    let probe = fs::create_dir_all(path).and_then(|()| tempfile::tempfile_in(path));
    probe.map(drop).with_context(|| format!("cannot write in {}", path.display()))
}
