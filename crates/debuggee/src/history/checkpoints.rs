//! The places that a launch can be run again from, in bounded memory.

use wavetank_engine::Snapshot;

use super::{Counters, undo::Undo};

const MOST_CHECKPOINTS: usize = 256;
/// It is passed only where the first checkpoint and the last need more between them.
const MOST_BYTES: usize = 512 << 20;

pub(super) struct Checkpoint {
    pub counters: Counters,
    pub grid: Snapshot,
    /// The writes from here to the next checkpoint, or to the present.
    pub undo: Undo,
}

/// In the order of time, and never empty. There is none after the present.
pub(super) struct Checkpoints(Vec<Checkpoint>);

impl Checkpoints {
    pub fn starting_with(counters: Counters, grid: Snapshot) -> Self {
        Self(vec![Checkpoint { counters, grid, undo: Undo::default() }])
    }

    pub fn first_time(&self) -> u64 {
        self.0[0].counters.time
    }

    pub fn last(&mut self) -> &mut Checkpoint {
        self.0.last_mut().expect("there is always a checkpoint")
    }

    pub fn push(&mut self, counters: Counters, grid: Snapshot) {
        self.0.push(Checkpoint { counters, grid, undo: Undo::default() });
        while self.0.len() > 2 && (self.0.len() > MOST_CHECKPOINTS || self.bytes() > MOST_BYTES) {
            self.drop_one(counters.time);
        }
    }

    fn bytes(&self) -> usize {
        self.0.iter().map(|checkpoint| checkpoint.grid.bytes() + checkpoint.undo.bytes()).sum()
    }

    /// Drops the one that leaves the smallest gap for its age, so that they thin out towards the past.
    fn drop_one(&mut self, now: u64) {
        let time = |index: usize| self.0[index].counters.time;
        let loss = |index: usize| (time(index + 1) - time(index - 1)) as f64 / (now - time(index) + 1) as f64;
        let Some(index) = (1..self.0.len() - 1).min_by(|&a, &b| loss(a).total_cmp(&loss(b))) else { return };
        let dropped = self.0.remove(index);
        self.0[index - 1].undo.join(dropped.undo);
    }

    /// Puts global memory back to the last checkpoint at or before `time`, or to the first, and forgets those after it.
    pub fn go_back(&mut self, time: u64) -> &Checkpoint {
        let kept = self.0.partition_point(|checkpoint| checkpoint.counters.time <= time).max(1);
        self.0.drain(kept..).rev().for_each(|checkpoint| checkpoint.undo.apply());
        let last = self.last();
        std::mem::take(&mut last.undo).apply();
        last
    }
}
