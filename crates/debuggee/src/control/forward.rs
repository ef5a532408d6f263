//! Running on, to a breakpoint or to the end of a step.

use wavetank_engine::{Access, Wave};
use wavetank_isa::Flow;

use super::{Arrival, Reason, Triggers, triggers::Watcher};
use crate::{
    Program,
    history::{Moment, Probe},
    protocol::{Cause, Focus},
};

/// Where the user wants a launch to stop. Watchpoints stop it on the way to any of these.
pub(crate) enum Destination {
    Breakpoint,
    /// At the next instruction of any wave, or else at the end.
    Anywhere(Reason),
    /// Where a step of one wave ends. The other waves run too, and pass their breakpoints.
    Step {
        focus: Focus,
        arrival: Arrival,
        /// The instruction that the wave is shown at, unless it has run that.
        pending: Option<u64>,
    },
    End,
}

/// A way forward, which can take many time slices.
pub(crate) struct Goal {
    pub destination: Destination,
    /// The time of the stop that it starts from. A breakpoint there does not hit again.
    pub start: Option<u64>,
    watcher: Watcher,
    /// Why the probe has halted.
    pub reached: Option<Reason>,
}

impl Goal {
    pub fn new(destination: Destination, start: Option<u64>) -> Self {
        Self { destination, start, watcher: Watcher::default(), reached: None }
    }

    /// The watchpoints have changed.
    pub fn forget_hits(&mut self) {
        self.watcher = Watcher::default();
    }
}

/// The probe of one of those time slices.
pub(crate) struct Forward<'a> {
    pub goal: &'a mut Goal,
    pub triggers: &'a Triggers,
    pub program: &'a Program,
}

impl Forward<'_> {
    fn arrival(&mut self, moment: &Moment) -> Option<Reason> {
        match &mut self.goal.destination {
            Destination::Breakpoint => {
                self.triggers.breakpoint_at(moment).filter(|_| self.goal.start != Some(moment.time))
            }
            Destination::Anywhere(reason) => Some(reason.clone()),
            Destination::Step { focus, arrival, pending } if focus.thread == Some(moment.thread) => {
                if pending.take() != Some(moment.site.address) && arrival.is_met(self.program, moment) {
                    return Some(Reason::new(Cause::Step).keeping(*focus));
                }
                if moment.site.inst.opcode().flow() == Some(Flow::End) {
                    let reason = Reason::new(Cause::Step).noting(format!("Thread {} has ended.", moment.thread));
                    self.goal.destination = Destination::Anywhere(reason);
                }
                None
            }
            Destination::Step { .. } | Destination::End => None,
        }
    }
}

impl Probe for Forward<'_> {
    fn halts(&mut self, moment: &Moment) -> bool {
        let watched = self.goal.watcher.confirmed(self.triggers, moment);
        self.goal.reached = watched.map(|(_, reason)| reason).or_else(|| self.arrival(moment));
        self.goal.reached.is_some()
    }

    fn access(&mut self, time: u64, wave: &Wave, access: &Access) {
        self.goal.watcher.access(self.triggers, time, wave, access);
    }
}
