//! Going back. Each stretch between two checkpoints is run forwards, and the last place in it that will do is kept.

use wavetank_engine::{Access, Grid, Wave};

use super::{Arrival, Reason, Triggers, triggers::Watcher};
use crate::{
    Result, Subject,
    history::{History, Moment, Probe},
    protocol::{Cause, Distance, Focus},
};

/// How far past a stretch a wave's next instruction is looked for, to test a watchpoint's condition there.
const OVERLAP: u64 = 1;

/// Finds the last breakpoint or watchpoint that hits.
struct LastHit<'a> {
    triggers: &'a Triggers,
    before: u64,
    watcher: Watcher,
    found: Option<(u64, Reason)>,
}

impl Probe for LastHit<'_> {
    fn halts(&mut self, moment: &Moment) -> bool {
        let watched = self.watcher.confirmed(self.triggers, moment);
        let reached = self.triggers.breakpoint_at(moment).map(|reason| (moment.time, reason));
        for (time, reason) in watched.into_iter().chain(reached) {
            if time < self.before && self.found.as_ref().is_none_or(|(latest, _)| time > *latest) {
                self.found = Some((time, reason));
            }
        }
        false
    }

    fn access(&mut self, time: u64, wave: &Wave, access: &Access) {
        self.watcher.access(self.triggers, time, wave, access);
    }
}

/// Finds the last instruction of one wave that meets a test.
struct LastStep<'a> {
    subject: &'a Subject,
    thread: u64,
    arrival: Arrival,
    found: Option<u64>,
    has_started: bool,
}

impl Probe for LastStep<'_> {
    fn start(&mut self, workgroup: u64) {
        self.has_started |= workgroup == self.subject.workgroup_of(self.thread);
    }

    fn halts(&mut self, moment: &Moment) -> bool {
        if moment.thread == self.thread && self.arrival.is_met(&self.subject.program, moment) {
            self.found = Some(moment.time);
        }
        false
    }
}

struct Search<'a> {
    history: &'a mut History,
    grid: &'a Grid,
    subject: &'a Subject,
    /// Fails if the user has given up.
    may_go_on: &'a dyn Fn() -> Result<()>,
}

impl Search<'_> {
    fn last_hit(&mut self, triggers: &Triggers) -> Result<Option<(u64, Reason)>> {
        let before = self.history.time();
        let mut probe = LastHit { triggers, before, watcher: Watcher::default(), found: None };
        if !triggers.is_empty() {
            let is_done = |probe: &LastHit| (self.may_go_on)().map(|()| probe.found.is_some());
            self.history.search_back(self.grid, before, OVERLAP, &mut probe, is_done)?;
        }
        Ok(probe.found)
    }

    fn step(&mut self, focus: Focus, distance: Distance) -> Result<Option<(u64, Reason)>> {
        let reason = Reason::new(Cause::Step).keeping(focus);
        let Some(thread) = focus.thread else {
            // From the end of a launch, any step goes to its last instruction.
            let last = self.history.time().checked_sub(1).filter(|&last| last >= self.history.first_time());
            return Ok(last.map(|time| (time, Reason::new(Cause::Step))));
        };
        let arrival = self.subject.with_scope(self.grid, focus, |scope| {
            Ok(Arrival::of(scope, distance)?.ok_or("the kernel has no caller to go back to")?.reversed(scope))
        })?;
        let now = self.history.time();
        let mut probe = LastStep { subject: self.subject, thread, arrival, found: None, has_started: false };
        let is_done = |probe: &LastStep| (self.may_go_on)().map(|()| probe.found.is_some() || probe.has_started);
        self.history.search_back(self.grid, now, 0, &mut probe, is_done)?;
        let nothing = || Reason::new(Cause::StartOfHistory).keeping(focus).noting("This wave has no earlier step.");
        Ok(Some(probe.found.map_or_else(|| (now, nothing()), |time| (time, reason))))
    }
}

/// Takes a launch back. If that fails, it stays where it is.
pub(crate) fn go_back(
    history: &mut History,
    grid: &Grid,
    triggers: &Triggers,
    focus: Focus,
    distance: Distance,
    may_go_on: &dyn Fn() -> Result<()>,
) -> Result<Reason> {
    let now = history.time();
    let mut search = Search { history, grid, subject: &triggers.subject, may_go_on };
    let found = if distance == Distance::Continue { search.last_hit(triggers) } else { search.step(focus, distance) };
    let (time, reason) = match found {
        Ok(Some((time, reason))) => (time, Ok(reason)),
        Ok(None) => (history.first_time(), Ok(Reason::new(Cause::StartOfHistory))),
        Err(problem) => (now, Err(problem)),
    };
    history.seek(grid, time);
    reason
}
