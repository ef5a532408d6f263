//! `wavetank replay`: a folder of captures into its graph, or a saved launch on a new device.

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use wavetank_device::{Abandoned, Config, Console, Device, Error, RunLog};
use wavetank_system::{printable, short_name};
use wavetank_trace::{Options, SavedBuffer, SavedLaunch};

use crate::{report, run::Settings, summary, trace};

#[derive(clap::Args)]
pub struct Args {
    /// The folder of `run --trace`, or a file of `run --capture-launch`
    #[arg(value_name = "DIR|FILE")]
    path: PathBuf,
    /// For a folder: recover what a killed program recorded, and mark the output as partial
    #[arg(long)]
    partial: bool,
    /// For a folder: start the pictures at this task
    #[arg(long, value_name = "ID")]
    first_task: Option<usize>,
    /// For a launch: write what each buffer holds afterwards to DIR/ADDRESS.bin
    #[arg(long, value_name = "DIR")]
    dump: Option<PathBuf>,
    #[command(flatten)]
    report: report::Args,
    /// Leave out the summary
    #[arg(long)]
    quiet: bool,
    #[command(flatten, next_help_heading = "For a launch")]
    settings: Settings,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let found = fs::metadata(&args.path).with_context(|| format!("cannot open {}", args.path.display()))?;
    let has_failed = if found.is_dir() { folder(args)? } else { launch(args)? };
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn folder(args: &Args) -> Result<bool> {
    let is_for_launch = args.dump.is_some() || args.settings.given().any(|(name, _)| name != "check");
    ensure!(!is_for_launch, "{} is a folder, and those flags are for a saved launch", args.path.display());
    let suppressions = args.report.prepare()?;
    let folder = trace::Folder::open(&args.path)?;
    let options = Options { partial: args.partial, first_task: args.first_task.unwrap_or(0) };
    let (findings, lines) = folder.replay(options, &suppressions)?;
    findings
        .iter()
        .filter(|finding| !args.quiet || !finding.kind.is_note())
        .for_each(|finding| summary::say(&format!("{finding}\n")));
    if !args.quiet {
        summary::say(&summary::prefixed(&lines));
    }
    args.report.write(&findings, &args.path, None)?;
    Ok(findings.errors() > 0)
}

fn launch(args: &Args) -> Result<bool> {
    let saved = SavedLaunch::read(&args.path)?;
    ensure!(!args.partial && args.first_task.is_none(), "--partial and --first-task are for a folder of captures");
    let recorded = [("gpu", saved.gpu.as_str()), ("matrix", if saved.has_exact_sums { "exact" } else { "fast" })];
    let config = Config::from_settings(args.settings.given().chain(recorded))?;
    if let Some(folder) = &args.dump {
        prepare_dump(folder, &saved)?;
    }

    let file = tempfile::NamedTempFile::new().context("cannot make a temporary file")?;
    let log = RunLog::create(file.path())?;
    let console = Arc::new(Console::new(Some(RunLog::open(file.path())?), args.report.prepare()?));
    let device = Device::new(config.clone(), console.clone())?;
    let start = Instant::now();
    let (function, launch) = device.restore(&saved).with_context(|| args.path.display().to_string())?;
    let is_complete = match device.run(launch) {
        Err(Error::Fault(_)) => false,
        outcome => outcome.map(|()| true)?,
    };
    console.close(Abandoned::default());

    let mut lines = vec![format!("replayed `{}`", printable(&short_name(&function.name())))];
    for buffer in saved.buffers.iter().filter(|_| is_complete) {
        lines.extend(compare(&device, buffer, args.dump.as_deref())?);
    }
    let summary::Outcome { findings, stats } = summary::Outcome::read(&log)?;
    if !args.quiet {
        let text = summary::text(&config, &log, &findings, false, start.elapsed());
        summary::say(&format!("{stats}{}{text}", summary::prefixed(&lines)));
    }
    args.report.write(&findings, &args.path, config.stats.then(|| ("stats", serde_json::json!(stats))))?;
    Ok(log.counters().has_failed())
}

fn dump_file(folder: &Path, buffer: &SavedBuffer) -> PathBuf {
    folder.join(format!("{:#x}.bin", buffer.address))
}

/// A dump has no header, so only its size can show that a file is not an earlier dump of the same buffer.
fn prepare_dump(folder: &Path, saved: &SavedLaunch) -> Result<()> {
    trace::make_writable(folder)?;
    for buffer in &saved.buffers {
        let path = dump_file(folder, buffer);
        if let Ok(found) = fs::symlink_metadata(&path) {
            let is_dump = found.is_file() && found.len() == buffer.bytes.len() as u64;
            ensure!(is_dump, "{} is not a dump of this buffer; move it, or name another folder", path.display());
        }
    }
    Ok(())
}

/// A line about a buffer, if either run changed it.
fn compare(device: &Device, buffer: &SavedBuffer, dump: Option<&Path>) -> Result<Option<String>> {
    let mut bytes = vec![0; buffer.bytes.len()];
    device.read(buffer.address, &mut bytes)?;
    if let Some(folder) = dump {
        report::write_whole(&dump_file(folder, buffer), &bytes)?;
    }
    let verdict = match buffer.result.map(|result| result == SavedBuffer::checksum(&bytes)) {
        Some(false) => "differs from the original run's",
        _ if bytes == buffer.bytes => return Ok(None),
        Some(true) => "ends as it did in the original run",
        None => "has changed; the original run did not finish",
    };
    Ok(Some(format!("  the {}-byte buffer at {:#x} {verdict}", bytes.len(), buffer.address)))
}
