//! Runs a batch, and gives each case a verdict. A case that crashes or is too slow costs only itself: the rest start again.

use std::{
    fs,
    io::{self, BufRead, BufReader},
    process::Stdio,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};

use super::program::{Batch, PID_LINE, Setup};

pub const MOST_CPU_SECONDS: f64 = 60.0;
/// A process that has used no CPU for this many polls is waiting for something that will not come.
const MOST_IDLE_POLLS: u32 = 240;
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Of a case's output, only the start is kept.
const MOST_OUTPUT_BYTES: usize = 30_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    Failed,
    Skipped,
    TooSlow,
    /// Its expected values come from a rocBLAS that has no kernels for the GPU.
    NoReference,
}

pub struct Finished {
    /// The program's name, a colon, and the case's.
    pub name: String,
    pub verdict: Verdict,
    pub cpu_seconds: f64,
    pub output: String,
}

pub fn run(setup: &Setup, batch: &Batch) -> Result<Vec<Finished>> {
    let mut finished = Vec::new();
    while finished.len() < batch.names.len() {
        run_process(setup, batch, &mut finished)?;
    }
    Ok(finished)
}

/// What has been seen of a process since its last case ended.
#[derive(Default)]
struct Watch {
    pid: Option<i32>,
    cpu_before: f64,
    cpu_now: f64,
    idle_polls: u32,
    output: String,
    /// wavetank has reported a fault or a finding, or refused a call. That fails the case, whatever the suite makes of it.
    has_complaint: bool,
    /// The suite has said that it skips the case, although it will report a pass.
    has_skip_note: bool,
    lacks_reference: bool,
}

impl Watch {
    fn read_clock(&mut self) {
        let cpu_now = self.pid.and_then(cpu_seconds).unwrap_or(self.cpu_now);
        self.idle_polls = if cpu_now > self.cpu_now { 0 } else { self.idle_polls };
        self.cpu_now = cpu_now;
    }

    fn hear(&mut self, line: &str) {
        if self.pid.is_none() {
            self.pid = line.strip_prefix(PID_LINE).and_then(|pid| pid.parse().ok());
        }
        if let Some((_, message)) = line.split_once("wavetank: ") {
            self.has_complaint |= message.contains(" in kernel `") || message.ends_with(" is not supported");
        }
        self.has_complaint |= line.contains("error: ") && line.ends_with(']') && !line.contains("wavetank: ");
        self.has_skip_note |= line.contains("Skipped test") || line.ends_with("SKIPPED");
        self.lacks_reference |= line.starts_with("rocBLAS error: Cannot read") && line.ends_with("GPU arch : gfx950");
        if self.output.len() < MOST_OUTPUT_BYTES {
            self.output.extend(line.chars().take(1000).chain(['\n']));
        }
    }

    /// The verdict on the case that is running, if it should be ended.
    fn overdue(&self) -> Option<Verdict> {
        if self.cpu_now - self.cpu_before > MOST_CPU_SECONDS {
            Some(Verdict::TooSlow)
        } else {
            (self.idle_polls > MOST_IDLE_POLLS).then_some(Verdict::Failed)
        }
    }

    fn finish_case(&mut self, name: String, reported: Verdict) -> Finished {
        let verdict = match reported {
            _ if self.has_complaint => Verdict::Failed,
            Verdict::Failed if self.lacks_reference => Verdict::NoReference,
            Verdict::Passed if self.has_skip_note => Verdict::Skipped,
            _ => reported,
        };
        let next = Self { pid: self.pid, cpu_before: self.cpu_now, cpu_now: self.cpu_now, ..Self::default() };
        let case = std::mem::replace(self, next);
        Finished { name, verdict, cpu_seconds: case.cpu_now - case.cpu_before, output: case.output }
    }
}

/// Runs the cases after those in `finished`, and adds at least one.
fn run_process(setup: &Setup, batch: &Batch, finished: &mut Vec<Finished>) -> Result<()> {
    let Batch { program, names } = batch;
    let first = finished.len();
    let (reader, writer) = io::pipe()?;
    let mut command = program.running(setup, &names[first..]);
    let mut child = command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    // It holds the pipe open.
    drop(command);
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || {
        BufReader::new(reader).split(b'\n').map_while(Result::ok).try_for_each(|line| sender.send(line))
    });

    let full_name = |name: &str| format!("{}:{name}", program.file_name());
    let mut watch = Watch::default();
    let mut ended_for = None;
    loop {
        let received = lines.recv_timeout(POLL_INTERVAL);
        watch.read_clock();
        match received {
            Ok(line) => {
                let line = String::from_utf8_lossy(&line);
                watch.hear(&line);
                let expected = names.get(finished.len());
                if let Some((name, verdict)) = program.result_in(&line)
                    && expected.is_some_and(|expected| expected == name)
                {
                    finished.push(watch.finish_case(full_name(name), verdict));
                }
            }
            Err(RecvTimeoutError::Timeout) => watch.idle_polls += 1,
            Err(RecvTimeoutError::Disconnected) => break,
        }
        if let (None, Some(verdict), Some(pid)) = (ended_for, watch.overdue(), watch.pid) {
            ended_for = Some(verdict);
            // SAFETY: it only sends a signal, to a process that is still writing to our pipe.
            unsafe { libc::kill(pid, libc::SIGKILL) };
        }
    }

    let status = child.wait()?;
    if let Some(name) = names.get(finished.len()) {
        watch.hear(&format!("The program ended with {status} before it had reported on this case."));
        finished.push(watch.finish_case(full_name(name), ended_for.unwrap_or(Verdict::Failed)));
    } else {
        let is_explained = finished[first..].iter().any(|case| case.verdict == Verdict::Failed);
        let program = program.file_name();
        ensure!(
            status.success() || is_explained,
            "no case failed, but {program} ended with {status}\n{}",
            watch.output
        );
    }
    Ok(())
}

/// What all threads of a process have used.
fn cpu_seconds(pid: i32) -> Option<f64> {
    const TICKS_PER_SECOND: f64 = 100.0;
    /// The user and the system time, counted from the field after the name.
    const FIRST_TIME_FIELD: usize = 11;
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields = stat.rsplit_once(')')?.1.split_whitespace();
    let ticks: Option<f64> = fields.skip(FIRST_TIME_FIELD).take(2).map(|field| field.parse::<f64>().ok()).sum();
    Some(ticks? / TICKS_PER_SECOND)
}
