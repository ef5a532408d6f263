//! A process's findings and counters, on their way to the run's log.
//!
//! A new site is written at once, so a crash cannot lose it. Repeats are written each time that they have doubled, and
//! at exit.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use wavetank_check::{Finding, KernelStats, Stats};

use crate::Note;

const STATS_INTERVAL: Duration = Duration::from_secs(1);

struct Site {
    /// Its count is the repeats that have not been written.
    finding: Finding,
    written: u64,
}

#[derive(Default)]
pub(crate) struct Tally {
    sites: HashMap<String, Site>,
    stats: Stats,
    stats_written: Option<Instant>,
}

type Write<'a> = &'a dyn Fn(Note, &str);

impl Site {
    fn write(&mut self, write: Write) {
        write(Note::Finding, &serde_json::to_string(&self.finding).unwrap_or_default());
        self.written += std::mem::take(&mut self.finding.count);
    }
}

impl Tally {
    /// Says whether the site is new.
    pub fn add(&mut self, finding: &Finding, write: Write) -> bool {
        let known = self.sites.len();
        let site = self.sites.entry(finding.site());
        let site = site.or_insert_with(|| Site { finding: Finding { count: 0, ..finding.clone() }, written: 0 });
        site.finding.count += finding.count;
        if site.finding.count >= site.written {
            site.write(write);
        }
        self.sites.len() > known
    }

    pub fn add_stats(&mut self, stats: KernelStats, write: Write) {
        self.stats.add(stats);
        if self.stats_written.is_none_or(|time| time.elapsed() > STATS_INTERVAL) {
            self.write_stats(write);
        }
    }

    fn write_stats(&mut self, write: Write) {
        self.stats.drain().for_each(|stats| write(Note::Stats, &serde_json::to_string(&stats).unwrap_or_default()));
        self.stats_written = Some(Instant::now());
    }

    pub fn flush(&mut self, write: Write) {
        self.sites.values_mut().filter(|site| site.finding.count > 0).for_each(|site| site.write(write));
        self.write_stats(write);
    }
}
