//! One access, and whether it may meet another GPU's.

use std::sync::Arc;

use super::{
    Actor,
    clock::{Tick, View},
};
use crate::{Kind, Witness};

/// What an access's encoding and its place in the code say about it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mark {
    Data,
    /// A store that could set a flag: in uncached memory, or on a GPU where atomic stores look like others.
    Unmarked,
    /// An atomic access, or a poll, whose scope ends at its own GPU.
    Narrow,
    /// One with the system's scope.
    System,
}

/// The wave that has made an access, and its instruction.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub tick: Tick,
    pub address: u64,
    pub witness: Witness,
}

#[derive(Clone)]
pub(super) struct Record {
    pub actor: Arc<Actor>,
    /// `None` for all that a task has done.
    pub step: Option<Step>,
    pub is_write: bool,
    pub mark: Mark,
    /// No cache is in its way.
    pub is_coherent: bool,
    /// The task may not have touched these bytes.
    pub is_conservative: bool,
    /// What was known when it was made, which is what a flag passes on.
    pub view: View,
}

/// What is wrong with two accesses.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Flaw {
    Unordered,
    NarrowFlag,
    NotReleased,
    NotAcquired,
}

impl Flaw {
    pub fn kind(self, pair: [&Record; 2]) -> Kind {
        match self {
            Self::Unordered if pair.iter().any(|record| record.is_conservative) => Kind::PossibleRace,
            Self::Unordered if pair.iter().all(|record| record.step.is_none()) => Kind::LaunchRace,
            Self::Unordered => Kind::PeerRace,
            _ => Kind::NarrowScope,
        }
    }
}

impl Record {
    pub fn follows(&self, earlier: &Self) -> bool {
        match (earlier.step, self.step) {
            (Some(Step { tick, .. }), Some(own)) if (tick.task, tick.wave) == (own.tick.task, own.tick.wave) => true,
            (Some(Step { tick, .. }), _) => self.view.order.has_tick(tick),
            (None, _) => self.view.order.has_task(earlier.actor.task),
        }
    }

    /// What a reader of this write learns.
    pub fn carried(&self) -> View {
        let mut view = self.view.clone();
        match self.step {
            Some(step) => view.order.add_tick(step.tick),
            None => view.order.add_task(self.actor.task),
        }
        view
    }

    /// Judges this against an `earlier` access of another GPU. `fresh` is what was known at the last invalidation.
    pub fn flaw_after(&self, earlier: &Self, fresh: &View) -> Option<Flaw> {
        let marks = [self.mark, earlier.mark];
        let are_atomic = !marks.contains(&Mark::Data) && marks != [Mark::Unmarked; 2];
        if !self.follows(earlier) {
            let flaw = if are_atomic { Flaw::NarrowFlag } else { Flaw::Unordered };
            return (!are_atomic || marks.contains(&Mark::Narrow)).then_some(flaw);
        }
        // The end of a launch writes its data back, so only a read of what a running wave has stored can be stale.
        let tick = earlier.step?.tick;
        if self.is_write || are_atomic || self.view.order.has_task(tick.task) {
            return None;
        }
        let sees = |view: &View| if earlier.is_coherent { &view.order } else { &view.released }.has_tick(tick);
        if !sees(&self.view) {
            Some(Flaw::NotReleased)
        } else {
            (!self.is_coherent && !sees(fresh)).then_some(Flaw::NotAcquired)
        }
    }
}
