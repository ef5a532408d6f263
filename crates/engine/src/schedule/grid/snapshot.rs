//! A launch between two time slices, for a debugger: its resident workgroups, and a copy of it to go back to.

use std::{
    collections::{HashMap, VecDeque},
    ops::Range,
    sync::{Mutex, MutexGuard, PoisonError},
};

use super::{Grid, Worker};
use crate::{
    ops::{Counted, SyncResource},
    schedule::{Resident, workgroup::Workgroup},
};

/// All that the rest of a launch depends on, but for global memory.
pub struct Snapshot {
    admitted: u64,
    finished: u64,
    unstarted: Vec<Range<u64>>,
    parked: VecDeque<Workgroup>,
    /// The next workgroup starts with whatever this one has left in its registers.
    spare: Option<Workgroup>,
    global_sync: Vec<SyncResource>,
    cluster_barriers: HashMap<u64, Counted>,
}

impl Snapshot {
    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.parked.iter().chain(&self.spare).map(Workgroup::bytes).sum()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// No time slice may be under way during these.
impl Grid {
    /// A copy of a stepped launch, which `worker` runs alone.
    pub fn snapshot(&self, worker: &Worker) -> Snapshot {
        let state = self.state();
        Snapshot {
            admitted: state.admitted,
            finished: state.finished,
            unstarted: state.unstarted.clone(),
            parked: state.parked.clone(),
            spare: worker.spare.clone(),
            global_sync: lock(&self.global_sync).clone(),
            cluster_barriers: lock(&self.cluster_barriers).clone(),
        }
    }

    /// Goes back to one of its own snapshots, even if it has ended since.
    pub fn restore(&self, snapshot: &Snapshot, worker: &mut Worker) {
        let mut state = self.state();
        state.admitted = snapshot.admitted;
        state.finished = snapshot.finished;
        state.unstarted.clone_from(&snapshot.unstarted);
        state.parked.clone_from(&snapshot.parked);
        state.fault = None;
        // A cancellation that has yet to take effect still does.
        if state.outcome.take().is_some() {
            state.cancelled = false;
        }
        worker.spare.clone_from(&snapshot.spare);
        lock(&self.global_sync).clone_from(&snapshot.global_sync);
        lock(&self.cluster_barriers).clone_from(&snapshot.cluster_barriers);
    }

    /// Shows `look` the workgroups that have started and not finished. One that has halted or faulted comes first.
    pub fn with_residents<T>(&self, look: impl FnOnce(&mut [Resident]) -> T) -> T {
        let mut state = self.state();
        let mut residents: Vec<_> = state.parked.iter_mut().map(Workgroup::resident).collect();
        look(&mut residents)
    }
}
