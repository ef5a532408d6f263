//! The listener of a device inside someone else's program: it reports to stderr and to `wavetank run`.

use std::{
    collections::{HashSet, VecDeque},
    env,
    io::{IsTerminal, stderr},
    path::{Path, PathBuf},
    process,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use wavetank_check::{Finding, KernelStats, Kind, Leniency, Located, Scene, Suppressions};
use wavetank_profile::{Collector, Coverage, Entry, Measured};
use wavetank_system::{lock, with_short_names};
use wavetank_trace::SavedLaunch;

use super::tally::Tally;
use crate::{
    Abandoned, Counters, Dependency, Fault, FaultKind, Function, Listener, Note, Output, Partners, Progress, RunLog,
    Selection, Task, Tracing, Work, attachments::debugger,
};

/// A program that fails in a loop should not bury the first reports.
const MOST_WARNINGS: usize = 100;
const MOST_FAULT_NOTES: u64 = 100;
const MOST_REPORTS_KEPT: usize = 1000;
const CLEAR_LINE: &str = "\r\x1b[K";

unsafe extern "C" {
    #[link_name = "stdout"]
    static C_STDOUT: *mut libc::FILE;
}

/// The text of a fault or a finding, kept for a test to take.
struct Report {
    /// Only a finding has one.
    site: Option<String>,
    text: String,
}

/// Which launches to save, and where.
struct Saving {
    selection: Selection,
    folder: PathBuf,
}

/// Reports to stderr, and to the `wavetank run` above this process if there is one.
pub struct Console {
    log: Option<RunLog>,
    said: Mutex<HashSet<String>>,
    reports: Mutex<VecDeque<Report>>,
    approximations: Mutex<HashSet<String>>,
    suppressions: Suppressions,
    tally: Mutex<Tally>,
    /// This process's share of the run's launches that have not ended.
    pending: AtomicU64,
    progress_shown: AtomicBool,
    captures: Option<PathBuf>,
    /// A driver's, which is called when a task has ended.
    waker: Option<Box<dyn Fn() + Send + Sync>>,
    saving: Option<Saving>,
    /// There if the run is profiled.
    collector: Option<Mutex<Collector>>,
    /// While an autotuner asks, the estimated nanoseconds of the launches so far.
    estimated: Mutex<Option<f64>>,
}

/// Writes to stderr without Rust's lock, which a forked child may find held.
fn write_stderr(mut bytes: &[u8]) {
    while !bytes.is_empty() {
        // SAFETY: the pointer and length are a slice's.
        match unsafe { libc::write(libc::STDERR_FILENO, bytes.as_ptr().cast(), bytes.len()) } {
            written @ 1.. => bytes = &bytes[written as usize..],
            -1 if std::io::Error::last_os_error().kind() == std::io::ErrorKind::Interrupted => {}
            _ => break,
        }
    }
}

impl Console {
    /// Joins the run that the environment names.
    pub fn from_env() -> Self {
        let log = env::var_os(RunLog::VARIABLE).and_then(|path| {
            let warn = |error: &_| Self::say(&format!("`wavetank run` will not hear from this process: {error}"));
            RunLog::open(Path::new(&path)).inspect_err(warn).ok()
        });
        // `wavetank run` has read them already, and refused bad ones.
        let suppressions = env::var_os(RunLog::SUPPRESSIONS).and_then(|path| std::fs::read(path).ok());
        let suppressions = suppressions.and_then(|bytes| Suppressions::parse(&bytes).ok()).unwrap_or_default();
        let selection = env::var(RunLog::LAUNCHES_TO_SAVE).ok().and_then(|text| text.parse().ok());
        let folder = env::var_os(RunLog::SAVED_LAUNCHES).map(PathBuf::from);
        let saving = selection.zip(folder).map(|(selection, folder)| Saving { selection, folder });
        let collector = env::var_os(RunLog::PROFILE).map(|_| Mutex::default());
        Self {
            captures: env::var_os(RunLog::CAPTURES).map(PathBuf::from),
            saving,
            collector,
            ..Self::new(log, suppressions)
        }
    }

    /// The same for a driver, whose streams are queues, and which wants to be woken whenever a task has ended.
    pub fn for_queues(self, waker: impl Fn() + Send + Sync + 'static) -> Self {
        Self { waker: Some(Box::new(waker)), ..self }
    }

    /// One that traces and saves nothing.
    pub fn new(log: Option<RunLog>, suppressions: Suppressions) -> Self {
        Self {
            log,
            said: Mutex::default(),
            reports: Mutex::default(),
            approximations: Mutex::default(),
            suppressions,
            tally: Mutex::default(),
            pending: AtomicU64::new(0),
            progress_shown: AtomicBool::new(false),
            captures: None,
            waker: None,
            saving: None,
            collector: None,
            estimated: Mutex::default(),
        }
    }

    /// Prints a message, taking no lock.
    pub fn say(message: &str) {
        write_stderr(format!("wavetank: {message}\n").as_bytes());
    }

    /// Prints a message unless it has been printed before.
    pub fn warn_once(&self, message: &str) {
        let mut said = lock(&self.said);
        if said.len() < MOST_WARNINGS && said.insert(message.to_owned()) {
            self.progress(None);
            Self::say(&with_short_names(message));
            if said.len() == MOST_WARNINGS {
                Self::say("further failed calls will not be explained");
            }
        }
    }

    /// Names a call that was refused because wavetank lacks it.
    pub fn unsupported(&self, call: &str) {
        static NAMED: Mutex<Vec<String>> = Mutex::new(Vec::new());
        let mut named = lock(&NAMED);
        if !named.iter().any(|earlier| earlier == call) {
            named.push(call.to_owned());
            Self::say(&format!("{call} is not supported"));
            self.note(Note::Unsupported, call);
        }
    }

    /// Reports something that the device could not run, and counts it as a fault.
    pub fn fail(&self, cause: &str) {
        self.count(|counters| &counters.faults, 1);
        self.note(Note::Fault, cause);
        Self::say(cause);
        let finding = Finding { is_fault: true, ..Finding::new(Kind::Fault, "", cause, "") };
        lock(&self.tally).add(&finding, &|kind, text| self.note(kind, text));
    }

    /// Adds a line to the run's summary, once.
    pub fn remark(&self, text: &str) {
        if lock(&self.said).insert(text.to_owned()) {
            self.note(Note::Remark, text);
        }
    }

    /// The oldest report of a fault or a finding that has not been taken.
    pub fn take_report(&self) -> Option<String> {
        lock(&self.reports).pop_front().map(|report| report.text)
    }

    /// Starts or stops adding up the estimated nanoseconds of launches. Returns the sum since the last start.
    pub fn estimate(&self, is_on: bool) -> f64 {
        std::mem::replace(&mut *lock(&self.estimated), is_on.then_some(0.0)).unwrap_or_default()
    }

    /// Keeps some reports from failing the run.
    pub fn excuse(&self, faults: u64) {
        self.count(|counters| &counters.excused, faults);
    }

    /// Adds to one of the run's times.
    pub fn spent(&self, counter: impl FnOnce(&Counters) -> &AtomicU64, time: Duration) {
        self.count(counter, time.as_micros() as u64);
    }

    /// Whether every finding of this kind is suppressed.
    pub fn suppresses(&self, kind: Kind) -> bool {
        self.suppressions.cover(&Finding::new(kind, "", "", ""))
    }

    /// Says that the process is ending. The launches that were left polling do not fail the run, but those behind them do.
    pub fn close(&self, left: Abandoned) {
        self.progress(None);
        lock(&self.tally).flush(&|kind, text| self.note(kind, text));
        self.count(|counters| &counters.pending, self.pending.swap(0, Relaxed).wrapping_neg());
        self.count(|counters| &counters.abandoned, left.polling);
        self.count(|counters| &counters.pending, left.unstarted);
    }

    /// Returns the count so far.
    fn count(&self, counter: impl FnOnce(&Counters) -> &AtomicU64, amount: u64) -> u64 {
        self.log.as_ref().map_or(0, |log| counter(log.counters()).fetch_add(amount, Relaxed))
    }

    fn note(&self, kind: Note, text: &str) {
        // The counters decide the exit status, and stderr has the details, so a lost note does little harm.
        let _ = self.log.as_ref().map(|log| log.note(kind, text));
    }
}

impl Listener for Console {
    fn submitted(&self, _task: Task, work: &Work, _dependencies: &[Dependency]) {
        if matches!(work, Work::Launch(_)) {
            self.count(|counters| &counters.launches, 1);
            self.count(|counters| &counters.pending, 1);
            self.pending.fetch_add(1, Relaxed);
        }
    }

    fn launch_ended(&self) {
        if self.pending.fetch_update(Relaxed, Relaxed, |pending| pending.checked_sub(1)).is_ok() {
            self.count(|counters| &counters.pending, 1u64.wrapping_neg());
        }
    }

    fn tracing(&self) -> Tracing {
        Tracing { folder: self.captures.clone(), has_queues: self.waker.is_some() }
    }

    fn ended(&self) {
        if let Some(wake) = &self.waker {
            wake();
        }
    }

    fn lost(&self, cause: &str) {
        Self::say(cause);
        self.note(Note::Lost, cause);
    }

    fn file_for(&self, function: &Function) -> Option<PathBuf> {
        let Saving { selection, folder } = self.saving.as_ref()?;
        selection.choose(function).map(|name| folder.join(name))
    }

    fn save(&self, file: &Path, launch: &SavedLaunch) {
        match launch.write(file) {
            Ok(()) => self.note(Note::Saved, &file.to_string_lossy()),
            Err(error) => self.lost(&format!("cannot write {error}")),
        }
    }

    fn lifts(&self, leniency: Leniency, kernel: &str, instruction: &[Located]) -> bool {
        self.suppressions.lift(leniency, kernel, instruction)
    }

    fn fault(&self, fault: &Fault) {
        if fault.kind != FaultKind::Abandoned {
            if self.count(|counters| &counters.faults, 1) < MOST_FAULT_NOTES {
                self.note(Note::Fault, &fault.headline());
            }
            self.progress(None);
            let text = fault.to_string();
            let mut reports = lock(&self.reports);
            Self::say(&text);
            if reports.len() < MOST_REPORTS_KEPT {
                reports.push_back(Report { site: None, text });
            }
            lock(&self.tally).add(&fault.finding, &|kind, text| self.note(kind, text));
        }
    }

    fn finding(&self, finding: Finding) {
        if self.suppressions.cover(&finding) {
            return;
        }
        let is_new = lock(&self.tally).add(&finding, &|kind, text| self.note(kind, text));
        if finding.kind.is_note() {
            return;
        }
        let site = Some(finding.site());
        // The count so far would mislead.
        let finding = Finding { count: 1, ..finding };
        let text = finding.to_string();
        if is_new {
            debugger().inspect(|agent| agent.found(&finding));
            self.progress(None);
            write_stderr(format!("{text}\n").as_bytes());
        }
        let mut reports = lock(&self.reports);
        if reports.len() < MOST_REPORTS_KEPT && reports.iter().all(|report| report.site != site) {
            self.count(|counters| &counters.findings, 1);
            reports.push_back(Report { site, text });
        }
    }

    fn approximated(&self, name: &str) {
        if lock(&self.approximations).insert(name.to_owned()) {
            self.note(Note::Approximate, name);
        }
    }

    fn remark(&self, text: &str) {
        Self::remark(self, text);
    }

    fn probed(&self, readings: &[wavetank_instrument::Reading]) {
        readings.iter().flat_map(serde_json::to_string).for_each(|line| self.note(Note::Probed, &line));
    }

    fn stats(&self, stats: KernelStats) {
        lock(&self.tally).add_stats(stats, &|kind, text| self.note(kind, text));
    }

    fn profiling(&self) -> Option<Coverage> {
        (self.collector.is_some() || lock(&self.estimated).is_some()).then_some(Coverage::Whole)
    }

    fn profiled(&self, mut entry: Entry, measured: Option<Measured>, scene: &dyn Scene) {
        let estimate = measured.as_ref().and_then(|measured| measured.estimate.as_ref());
        if let Some((sum, estimate)) = lock(&self.estimated).as_mut().zip(estimate) {
            *sum += estimate.nanoseconds;
        }
        let Some((collector, log)) = self.collector.as_ref().zip(self.log.as_ref()) else { return };
        if let Some(measured) = &measured {
            lock(collector).complete(&mut entry, measured, scene);
        }
        let text = serde_json::to_string(&entry).map_err(std::io::Error::from);
        if let Err(error) = text.and_then(|text| log.note(Note::Profile, &text)) {
            self.fail(&format!("cannot add a launch to the profile: {error}"));
        }
    }

    fn print(&self, output: Output, text: &[u8]) {
        self.progress(None);
        match output {
            Output::Stderr => write_stderr(text),
            // Through C's buffer, so that it keeps its place among the host's own `printf`s.
            // SAFETY: C's streams are thread-safe, and the pointer and length are a slice's.
            Output::Stdout => unsafe {
                libc::fwrite(text.as_ptr().cast(), 1, text.len(), C_STDOUT);
                libc::fflush(C_STDOUT);
            },
        }
    }

    fn progress(&self, progress: Option<Progress<'_>>) {
        let Some(Progress { kernel, finished, total, elapsed }) = progress else {
            if self.progress_shown.swap(false, Relaxed) {
                write_stderr(CLEAR_LINE.as_bytes());
            }
            return;
        };
        if stderr().is_terminal() && !self.log.as_ref().is_some_and(RunLog::is_quiet) {
            self.progress_shown.store(true, Relaxed);
            let seconds = elapsed.as_secs();
            let line = format!("{CLEAR_LINE}wavetank: {kernel:.24}: {finished} of {total} workgroups, {seconds} s");
            write_stderr(line.as_bytes());
        }
    }

    fn run_id(&self) -> Option<u64> {
        self.log.as_ref().map(RunLog::id)
    }

    fn shares_with(&self, other: u32) {
        self.note(Note::Shared, &format!("{} {other}", process::id()));
    }

    fn stalled(&self, is_stalled: bool) {
        self.note(Note::Stalled, &format!("{} {is_stalled}", process::id()));
    }

    fn partners(&self) -> Partners {
        self.log.as_ref().and_then(|log| log.partners().ok()).unwrap_or_default()
    }

    fn interrupts(&self) -> u64 {
        self.log.as_ref().map_or(0, |log| log.counters().interrupts.load(Relaxed))
    }
}
