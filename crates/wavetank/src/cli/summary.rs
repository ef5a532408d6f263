//! What `wavetank run` has to say when the program has ended.

use std::{fmt::Write, sync::atomic::Ordering::Relaxed, time::Duration};

use wavetank_check::{Finding, Findings, Stats};
use wavetank_device::{Config, Note, RunLog};
use wavetank_system::{printable, printable_lines, short_name};

const LISTED: usize = 5;

/// What the run's processes have left in the run's log.
pub struct Outcome {
    pub findings: Findings,
    pub stats: Stats,
}

impl Outcome {
    /// A line that a dying process left unfinished is passed over.
    pub fn read(log: &RunLog) -> std::io::Result<Self> {
        let findings = log.lines(Note::Finding)?.iter().flat_map(|line| serde_json::from_str(line)).collect();
        let mut stats = Stats::default();
        log.lines(Note::Stats)?.iter().flat_map(|line| serde_json::from_str(line)).for_each(|part| stats.add(part));
        Ok(Self { findings, stats })
    }
}

/// Writes to stderr. A closed one must not change the status.
pub fn say(text: &str) {
    let _ = std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes());
}

/// Writes a message that may quote an input to stderr.
pub fn complain(message: impl std::fmt::Display) {
    say(&format!("wavetank: {}\n", printable_lines(&message.to_string())));
}

pub fn prefixed(lines: &[String]) -> String {
    lines.iter().map(|line| format!("wavetank: {line}\n")).collect()
}

pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

fn listed(finding: &Finding) -> String {
    let name = short_name(&finding.kernel);
    let kernel = if name.is_empty() { String::new() } else { format!(" in `{}`", printable(&name)) };
    let count = if finding.count > 1 { format!(", {} times", finding.count) } else { String::new() };
    format!("  {}{kernel}{count}", finding.headline())
}

pub fn text(config: &Config, log: &RunLog, findings: &Findings, is_traced: bool, elapsed: Duration) -> String {
    let counters = log.counters();
    let [launches, faults, excused, abandoned] =
        [&counters.launches, &counters.faults, &counters.excused, &counters.abandoned]
            .map(|counter| counter.load(Relaxed));
    let is_checked = is_traced || !config.checks.is_empty();
    let mut counts = counted(launches, "launch", "launches") + ", " + &counted(faults, "fault", "faults");
    if is_checked {
        let [errors, notes] = [findings.errors(), findings.notes()].map(|count| count as u64);
        let _ = write!(counts, ", {}, {}", counted(errors, "finding", "findings"), counted(notes, "note", "notes"));
    }
    if excused > 0 {
        let _ = write!(counts, " ({excused} expected)");
    }
    let threads = counted(config.threads.get() as u64, "thread", "threads");
    let verified = if config.verifies { ", verified" } else { "" };
    let host = config.translates_for().map(|host| format!(" on {host}{verified}")).unwrap_or_default();
    let several = config.gpus.filter(|&count| count > 1).map(|count| format!("{count} x ")).unwrap_or_default();
    let mut lines =
        vec![format!("{several}{}{host}, {threads}: {counts}, {:.2} s", config.target, elapsed.as_secs_f64())];
    let [compiling, launching] =
        [&counters.compiling, &counters.launching].map(|time| Duration::from_micros(time.load(Relaxed)).as_secs_f64());
    if compiling > 0.0 {
        lines.push(format!(
            "time: {compiling:.2} s in Triton's compiler and {launching:.2} s in launches, over all processes"
        ));
    }
    let notes = |kind| log.notes(kind).unwrap_or_default();
    if is_checked {
        for is_note in [false, true].into_iter().filter(|&is_note| is_note || counters.has_failed()) {
            let mut all = findings.iter().filter(|finding| finding.kind.is_note() == is_note);
            lines.extend(all.by_ref().take(LISTED).map(listed));
            lines.extend(
                Some(all.count()).filter(|&rest| rest > 0).map(|rest| format!("  and {rest} more; --report has all")),
            );
        }
    } else if counters.has_failed() {
        lines.extend(notes(Note::Fault).iter().take(LISTED).map(|headline| format!("  {headline}")));
    }
    let mut approximate = notes(Note::Approximate);
    approximate.sort();
    if !approximate.is_empty() {
        lines.push(format!("note: these ran, and their last bits can differ from a GPU's: {}", approximate.join(", ")));
    }
    let info = config.target.info();
    if config.has_exact_sums && info.matrix_sums.is_none() && info.dot_sums.is_none() {
        lines.push(format!(
            "warning: no exact model of {}'s matrix sums is known, so --matrix exact did nothing",
            config.target
        ));
    }
    lines.extend(notes(Note::Remark).iter().map(|remark| format!("note: {remark}")));
    if let calls @ [_, ..] = &notes(Note::Unsupported)[..] {
        lines.push(format!("warning: refused as not supported: {}", calls.join(", ")));
    }
    if abandoned > 0 {
        lines.push(format!("warning: {} still polling at exit", counted(abandoned, "launch was", "launches were")));
    }
    if launches == 0 {
        lines.push("warning: the program launched no kernel on the emulated GPU".to_owned());
    }
    lines.extend(notes(Note::Saved).iter().map(|file| format!("saved a launch in {}", printable(file))));
    prefixed(&lines)
}
