//! `wavetank run`: a program, with our HIP library in place of AMD's.

use std::{
    env,
    ffi::OsString,
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
    sync::atomic::Ordering::Relaxed,
    time::Instant,
};

use anyhow::{Context, Result};
use wavetank_check::{Finding, Kind, Suppressions};
use wavetank_device::{Config, Note, RunLog};

use crate::{instrument, library, profile, report, rocm, stand_in, summary, supervise, trace};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_name = "G", help = crate::help::any_gpu("The GPU to emulate"))]
    gpu: Option<String>,
    /// How many GPUs there are, up to 8 [default: 1]
    #[arg(long, value_name = "N")]
    gpus: Option<String>,
    #[arg(long, value_name = "G", help = crate::help::any_host("Translate the program's kernels, and run them as this GPU"))]
    host: Option<String>,
    /// With --host, also run each launch as it was built, and name the first store that differs
    #[arg(long, num_args = 0, default_missing_value = "1", conflicts_with = "rocm")]
    verify: Option<String>,
    /// Call a probe in each kernel, as `wavetank instrument --probe` does, and print what it finds by source line
    #[arg(long, value_name = "P", conflicts_with = "rocm", value_parser = wavetank_instrument::Probe::anchored)]
    instrument: Option<String>,
    /// Where to call it, as for `wavetank instrument`
    #[arg(long, value_name = "WHERE", requires = "instrument")]
    at: Option<String>,
    #[command(flatten)]
    settings: Settings,
    /// Run AMD's own ROCm on an emulated kernel driver, in place of wavetank's HIP library
    #[arg(long, conflicts_with = "capture_launch")]
    rocm: bool,
    #[command(flatten)]
    trace: trace::Args,
    #[command(flatten)]
    profile: profile::Args,
    #[command(flatten)]
    report: report::Args,
    /// Leave out the summary and the progress line
    #[arg(long)]
    quiet: bool,
    /// The program, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    pub command: Vec<OsString>,
}

/// The device's settings, besides its GPU.
#[derive(clap::Args)]
pub struct Settings {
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
    /// What runs hot code: compiler, which needs AVX2; interpreter; or eager, which compiles at once [default: compiler]
    #[arg(long, value_name = "NAME")]
    engine: Option<String>,
    /// How matrix instructions sum: fast, or exact, which gives the hardware's bits where they are known [default: fast]
    #[arg(long, value_name = "MODE")]
    matrix: Option<String>,
    /// Look for bugs: all, or some of waits, races, uninit, memory, barriers, hangs, hazards and legality; and nans, which all leaves out
    #[arg(long, value_name = "A,B", num_args = 0..=1, require_equals = true, default_missing_value = "all")]
    check: Option<String>,
    /// Run workgroups and waves in another order, which is the same for the same number
    #[arg(long, value_name = "N")]
    schedule_seed: Option<String>,
    /// Print counters for each kernel and its source lines, and add them to --report
    #[arg(long, num_args = 0, default_missing_value = "1")]
    stats: Option<String>,
}

impl Settings {
    pub fn given(&self) -> impl Iterator<Item = (&str, &str)> {
        let Self { threads, memory, timeout, vector, engine, matrix, check, stats, schedule_seed } = self;
        let all = [("threads", threads), ("memory", memory), ("timeout", timeout), ("vector", vector)];
        let more = [("matrix", matrix), ("check", check), ("stats", stats), ("schedule-seed", schedule_seed)];
        all.into_iter()
            .chain([("engine", engine)])
            .chain(more)
            .filter_map(|(name, value)| Some((name, value.as_deref()?)))
    }
}

impl Args {
    /// The file that a finding with no source is put down to: an interpreter's script, or else the program.
    fn program(&self) -> &Path {
        let mut files = self.command.iter().map(Path::new);
        files.find(|path| path.extension().is_some_and(|it| it == "py")).unwrap_or(Path::new(&self.command[0]))
    }

    pub fn config(&self) -> Result<Config> {
        Ok(Config::from_settings(self.settings())?)
    }

    fn settings(&self) -> impl Iterator<Item = (&str, &str)> {
        let own = [
            ("gpu", &self.gpu),
            ("gpus", &self.gpus),
            ("host", &self.host),
            ("verify", &self.verify),
            ("instrument", &self.instrument),
            ("at", &self.at),
        ];
        self.settings.given().chain(own.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?))))
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let config = args.config()?;
    let suppressions = args.report.prepare()?;
    let library = library::unpack()?;
    let scrap = || tempfile::Builder::new().prefix("run-").tempfile_in(library.folder.join(".."));
    let file = scrap()?;
    let log = RunLog::create(file.path()).with_context(|| file.path().display().to_string())?;
    log.counters().quiet.store(args.quiet.into(), Relaxed);

    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]).env(RunLog::VARIABLE, file.path());
    command.env("WAVETANK_INTERNAL_GPU", config.target.to_string());
    command.env("WAVETANK_INTERNAL_CACHE", &library.cache);
    command.envs(args.settings().map(|(name, value)| (Config::variable(name), value)));
    let runtime_list = scrap()?;
    set_auditors(&mut command, (!args.rocm).then(|| library.loader()));
    command.env(wavetank_loader::RUNTIME_LIST, runtime_list.path());
    let scrap_folder = tempfile::Builder::new().prefix("run-").tempdir_in(library.folder.join(".."))?;
    command.env(RunLog::SCRAP, scrap_folder.path());
    // ROCm SMI would leave its locks in /dev/shm, where those of real GPUs are.
    command.env("RSMI_MUTEX_THREAD_ONLY", "1");
    // Scratch is never reclaimed here, and RCCL refuses to start unless it is told so.
    command.env("HSA_NO_SCRATCH_RECLAIM", "1");
    if args.rocm {
        rocm::arrange(&mut command, &library)?;
    } else {
        point_at_library(&mut command, &library);
        stand_in::arrange(&mut command, &library.stand_in);
    }
    let mut copy = args.report.suppressions.as_ref().map(|_| scrap()).transpose()?;
    if let Some(copy) = &mut copy {
        copy.write_all(suppressions.text.as_bytes())?;
        command.env(RunLog::SUPPRESSIONS, copy.path());
    }
    // The pytest plugin starts a run for each GPU, and the stand-ins for ROCm's tools call it too.
    command.envs(env::current_exe().map(|path| ("WAVETANK_INTERNAL_COMMAND", path)));

    args.profile.arrange(&mut command)?;
    let folder = args.trace.arrange(&mut command)?;

    let kills_before = wavetank_system::out_of_memory_kills();
    let start = Instant::now();
    let status = match supervise::run(command, || _ = log.counters().interrupts.fetch_add(1, Relaxed)) {
        Ok(status) => status,
        Err(error) => {
            let code = supervise::failure_to_start(&args.command[0], &error);
            folder.map_or(Ok(()), trace::Folder::abandon)?;
            return Ok(code);
        }
    };
    let elapsed = start.elapsed();
    if status.success() {
        fail_unfinished(&log, &suppressions)?;
    } else if wavetank_system::out_of_memory_kills() > kills_before {
        summary::complain(
            "out of memory: Linux killed a process while the program ran; use smaller inputs or fewer checks",
        );
    }
    let replayed = args.trace.conclude(folder, &config, &log, &suppressions);
    let profiled = args.profile.conclude(&log);
    let summary::Outcome { findings, stats } =
        summary::Outcome::read(&log).context("cannot read what the run found")?;
    summary::say(&instrument::table(&log).context("cannot read what the probes found")?);
    if !args.quiet {
        let text = summary::text(&config, &log, &findings, args.trace.is_on(), elapsed);
        summary::say(&summary::prefixed(profiled.as_deref().unwrap_or_default()));
        summary::say(&format!("{stats}{text}{}", summary::prefixed(replayed.as_deref().unwrap_or_default())));
    }
    if !args.rocm && log.counters().launches.load(Relaxed) == 0 {
        let loaded = fs::read_to_string(runtime_list.path())?;
        // RCCL loads it beside HIP, and does without it.
        if loaded.contains(wavetank_loader::HSA) && (!status.success() || !loaded.contains(wavetank_loader::HIP)) {
            summary::complain("the program loaded AMD's HSA runtime, which finds the emulated GPU only with --rocm");
        } else if loaded.is_empty() && !status.success() && !args.quiet {
            summary::complain("note: a program that opens /dev/kfd itself finds the emulated GPU only with --rocm");
        }
    }
    for error in [&replayed, &profiled].into_iter().filter_map(|outcome| outcome.as_ref().err()) {
        summary::say(&format!("wavetank: {error:#}\n"));
    }
    if let Some(outer) = env::var_os(RunLog::VARIABLE).and_then(|path| RunLog::open(path.as_ref()).ok()) {
        outer.add(&log).context("cannot tell the outer run what this one found")?;
    }
    // Ending by the program's signal runs no destructor.
    drop((file, copy, scrap_folder, runtime_list));
    args.report.write(&findings, args.program(), config.stats.then(|| ("stats", serde_json::json!(stats))))?;
    let has_failed = log.counters().has_failed() || replayed.is_err() || profiled.is_err();
    Ok(if status.success() && has_failed { ExitCode::FAILURE } else { supervise::mirror(status) })
}

/// A launch that never ran to its end might have faulted, so the run cannot pass.
fn fail_unfinished(log: &RunLog, suppressions: &Suppressions) -> Result<()> {
    let count = log.counters().pending.load(Relaxed);
    let message =
        format!("{} left unfinished when a process ended", summary::counted(count, "launch was", "launches were"));
    let fix = "wait for the device before `_exit`, and before a process is killed";
    let finding = Finding::new(Kind::Unfinished, "", message, fix);
    if count > 0 && !suppressions.cover(&finding) {
        summary::say(&format!("{finding}\n"));
        log.counters().findings.fetch_add(1, Relaxed);
        log.note(Note::Finding, &serde_json::to_string(&finding)?)?;
    }
    Ok(())
}

/// Gives the dynamic loader `own` in place of an outer run's auditor, and keeps the user's.
fn set_auditors(command: &mut Command, own: Option<PathBuf>) {
    const VARIABLE: &str = "LD_AUDIT";
    let inherited = env::var_os(VARIABLE).unwrap_or_default();
    let is_users = |path: &PathBuf| !path.as_os_str().is_empty() && !path.ends_with(wavetank_loader::OWN_FILE);
    let all = own.into_iter().chain(env::split_paths(&inherited).filter(is_users));
    match env::join_paths(all) {
        Ok(list) if !list.is_empty() => command.env(VARIABLE, list),
        _ => command.env_remove(VARIABLE),
    };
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
