//! `wavetank run`: a program, with our HIP library in place of AMD's.

use std::{
    env,
    ffi::OsString,
    io::{self, Write},
    process::{Command, ExitCode},
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use wavetank_device::{Config, Ledger, Note};

use crate::{library, report, supervise};

const FAULTS_LISTED: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// The GPU to emulate: gfx950, gfx942, gfx90a, gfx1100 or gfx1201 [default: gfx950]
    #[arg(long, value_name = "G")]
    gpu: Option<String>,
    /// How many threads run kernels [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<String>,
    /// The device's memory, such as 512M or 16G [default: the machine's]
    #[arg(long, value_name = "SIZE")]
    memory: Option<String>,
    /// End any launch that runs for longer than this, and say where its waves are
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<String>,
    /// The CPU instructions to use: avx512, avx2 or portable [default: the best there is]
    #[arg(long, value_name = "LEVEL")]
    vector: Option<String>,
    #[command(flatten)]
    report: report::Args,
    /// Leave out the summary and the progress line
    #[arg(long)]
    quiet: bool,
    /// The program, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Args {
    fn settings(&self) -> impl Iterator<Item = (&str, &str)> {
        let Self { gpu, threads, memory, timeout, vector, .. } = self;
        let all = [("gpu", gpu), ("threads", threads), ("memory", memory), ("timeout", timeout), ("vector", vector)];
        all.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?)))
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let config = Config::from_settings(args.settings())?;
    args.report.prepare()?;
    let library = library::unpack()?;
    let file = tempfile::Builder::new().prefix("run-").tempfile_in(library.folder.join(".."))?;
    let ledger = Ledger::create(file.path()).with_context(|| file.path().display().to_string())?;
    ledger.counters().quiet.store(args.quiet.into(), Relaxed);

    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]).env(Ledger::VARIABLE, file.path());
    command.envs(args.settings().map(|(name, value)| (Config::variable(name), value)));
    point_at_library(&mut command, &library);
    // The pytest plugin starts a run for each GPU.
    command.envs(env::current_exe().map(|path| ("WAVETANK_INTERNAL_COMMAND", path)));

    let start = Instant::now();
    let status = match supervise::run(command, || _ = ledger.counters().interrupts.fetch_add(1, Relaxed)) {
        Ok(status) => status,
        Err(error) => {
            eprintln!("wavetank: cannot run {}: {error}", args.command[0].display());
            // As a shell would.
            return Ok(ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }));
        }
    };
    if !args.quiet {
        // A closed stderr must not change the status.
        let _ = io::stderr().write_all(summary(&config, &ledger, start.elapsed()).as_bytes());
    }
    args.report.write(&Default::default(), [])?;
    drop(file);
    if let Some(outer) = env::var_os(Ledger::VARIABLE).and_then(|path| Ledger::open(path.as_ref()).ok()) {
        outer.counters().add(ledger.counters());
    }
    let faulted = ledger.counters().faults.load(Relaxed) > ledger.counters().excused.load(Relaxed);
    Ok(if status.success() && faulted { ExitCode::FAILURE } else { supervise::mirror(status) })
}

fn point_at_library(command: &mut Command, library::Unpacked { folder, python, .. }: &library::Unpacked) {
    // The first is for running, and the second for linking with `-lamdhip64`.
    for (variable, folder) in [("LD_LIBRARY_PATH", folder), ("LIBRARY_PATH", folder), ("PYTHONPATH", python)] {
        let mut path = folder.as_os_str().to_owned();
        if let Some(inherited) = env::var_os(variable).filter(|inherited| !inherited.is_empty()) {
            path.push(":");
            path.push(inherited);
        }
        command.env(variable, path);
    }
    command.env("TRITON_LIBHIP_PATH", folder.join("libamdhip64.so"));
}

fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

fn summary(config: &Config, ledger: &Ledger, elapsed: Duration) -> String {
    let counters = ledger.counters();
    let [launches, faults, excused, abandoned] =
        [&counters.launches, &counters.faults, &counters.excused, &counters.abandoned]
            .map(|counter| counter.load(Relaxed));
    let mut lines = vec![format!(
        "{}, {}: {}, {}, {:.2} s",
        config.target,
        counted(config.threads.get() as u64, "thread", "threads"),
        counted(launches, "launch", "launches"),
        counted(faults, "fault", "faults")
            + &if excused > 0 { format!(" ({excused} expected)") } else { String::new() },
        elapsed.as_secs_f64(),
    )];
    let notes = |kind| ledger.notes(kind).unwrap_or_default();
    if faults > excused {
        lines.extend(notes(Note::Fault).iter().take(FAULTS_LISTED).map(|headline| format!("  {headline}")));
    }
    lines.extend(notes(Note::Remark).iter().map(|remark| format!("note: {remark}")));
    if let calls @ [_, ..] = &notes(Note::Unsupported)[..] {
        lines.push(format!("warning: refused as not supported: {}", calls.join(", ")));
    }
    if abandoned > 0 {
        lines.push(format!("warning: {} unfinished at exit", counted(abandoned, "launch was", "launches were")));
    }
    if launches == 0 {
        lines.push("warning: the program launched no kernel on the emulated GPU".to_owned());
    }
    lines.iter().map(|line| format!("wavetank: {line}\n")).collect()
}
