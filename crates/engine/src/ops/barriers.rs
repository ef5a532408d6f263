//! The state of the barriers that count arrivals: a workgroup's named ones, and a cluster's.
//!
//! A barrier completes when it has as many signals as members, whoever gave them. That starts its next *phase*, and
//! sets a bit in each wave that listens to it. A wait takes that bit, or polls until it can.

use std::{collections::HashMap, sync::Mutex};

use crate::observer::{BarrierId, Phase};

const MOST_WAVES: usize = 32;
/// Number 0 stands for no barrier.
const NAMES: usize = 17;

#[derive(Clone, Copy, Default)]
pub(crate) struct Counted {
    pub members: u32,
    pub signals: u32,
    /// How often it has completed.
    pub phase: u32,
}

impl Counted {
    /// Completes it if it has all its signals, and says whether it had.
    pub fn settle(&mut self) -> bool {
        let is_complete = self.signals > 0 && self.signals >= self.members;
        if is_complete {
            self.signals = 0;
            self.phase += 1;
        }
        is_complete
    }
}

/// The barrier of each cluster that has started and not ended, by the cluster's number.
pub(crate) type ClusterBarriers = Mutex<HashMap<u64, Counted>>;

/// A workgroup's cluster.
#[derive(Clone, Copy)]
pub(crate) struct Membership {
    pub cluster: u64,
    pub members: u32,
}

impl Membership {
    /// Gives `change` the cluster's barrier.
    pub fn with_barrier<T>(self, all: &ClusterBarriers, change: impl FnOnce(&mut Counted) -> T) -> T {
        let mut all = all.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let barrier = all.entry(self.cluster).or_insert(Counted { members: self.members, ..Counted::default() });
        let result = change(barrier);
        if barrier.members == 0 {
            all.remove(&self.cluster);
        }
        result
    }
}

/// What one wave listens to.
#[derive(Clone, Copy, Default)]
pub(crate) struct Listener {
    /// The named barrier that it has joined.
    pub joined: u8,
    /// The phases of that one, and of its cluster's, that were under way when it joined or last waited.
    pub named_phase: u32,
    pub cluster_phase: u32,
}

/// Those of one workgroup.
#[derive(Clone, Default)]
pub(crate) struct Barriers {
    pub named: [Counted; NAMES],
    pub listeners: [Listener; MOST_WAVES],
    pub membership: Option<Membership>,
}

impl Barriers {
    /// The phase of the named barrier that is under way.
    pub fn phase_of(&self, name: u8) -> Phase {
        Phase { barrier: BarrierId::Named(name), number: self.named[usize::from(name)].phase }
    }
}
