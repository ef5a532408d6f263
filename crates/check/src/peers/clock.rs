//! What is known to have happened, as a vector clock over streams and waves.
//!
//! A stream's tasks run in order, so one entry says how many of them are known whole. A launch that is still running is
//! known wave by wave, and those entries go once it is known whole. If very many of its waves are known, it counts as
//! whole. That bounds a clock's size, and can only hide a race.

use std::{cmp::Reverse, sync::Arc};

const MOST_WAVES: usize = 1024;

/// A task, by its GPU's ordinal, its stream and its number. Numbers start at 1, and rise in the order of submission.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct TaskId {
    pub gpu: usize,
    pub stream: u64,
    pub number: u64,
}

/// How many accesses a wave of a launch has made.
#[derive(Clone, Copy)]
pub(super) struct Tick {
    pub task: TaskId,
    pub wave: u64,
    pub count: u64,
}

/// A wave; or with the task number 0, a stream.
type Key = (TaskId, u64);

fn key_of_stream(task: TaskId) -> Key {
    (TaskId { number: 0, ..task }, 0)
}

/// Sorted by key.
#[derive(Clone, Default)]
pub(super) struct Clock(Arc<[(Key, u64)]>);

impl Clock {
    fn at(&self, key: Key) -> u64 {
        self.0.binary_search_by_key(&key, |&(key, _)| key).map_or(0, |index| self.0[index].1)
    }

    pub fn has_task(&self, task: TaskId) -> bool {
        self.at(key_of_stream(task)) >= task.number
    }

    pub fn has_tick(&self, tick: Tick) -> bool {
        self.has_task(tick.task) || self.at((tick.task, tick.wave)) >= tick.count
    }

    pub fn add_task(&mut self, task: TaskId) {
        self.add(&[(key_of_stream(task), task.number)]);
    }

    pub fn add_tick(&mut self, tick: Tick) {
        self.add(&[((tick.task, tick.wave), tick.count)]);
    }

    pub fn join(&mut self, other: &Self) {
        if self.0.is_empty() {
            *self = other.clone();
        } else if !Arc::ptr_eq(&self.0, &other.0) {
            self.add(&other.0);
        }
    }

    /// Adds what `other` knows of one GPU.
    pub fn join_of_gpu(&mut self, other: &Self, gpu: usize) {
        self.add(&other.0.iter().copied().filter(|((task, _), _)| task.gpu == gpu).collect::<Vec<_>>());
    }

    fn add(&mut self, entries: &[(Key, u64)]) {
        let is_known = |&(key, value): &(Key, u64)| self.at(key) >= value || key.0.number > 0 && self.has_task(key.0);
        if entries.iter().all(is_known) {
            return;
        }
        let mut all = [&self.0, entries].concat();
        keep_latest(&mut all);
        let crowded = all.chunk_by(|(one, _), (other, _)| one.0 == other.0).filter(|waves| waves.len() > MOST_WAVES);
        let whole: Vec<_> = crowded.map(|waves| waves[0].0.0).map(|task| (key_of_stream(task), task.number)).collect();
        all.extend(whole);
        keep_latest(&mut all);
        self.0 = all.into();
    }
}

/// Sorts entries, and leaves out those that others imply.
fn keep_latest(entries: &mut Vec<(Key, u64)>) {
    entries.sort_by_key(|&(key, value)| (key, Reverse(value)));
    entries.dedup_by_key(|&mut (key, _)| key);
    // A stream's own entry comes before those of its waves.
    let mut whole = TaskId { gpu: 0, stream: 0, number: 0 };
    entries.retain(|&((task, _), value)| {
        if task.number == 0 {
            whole = TaskId { number: value, ..task };
        }
        task.number == 0 || task.stream != whole.stream || task.number > whole.number
    });
}

/// What a wave or a task knows.
#[derive(Clone, Default)]
pub(super) struct View {
    /// The accesses that come before it.
    pub order: Clock,
    /// Those of them whose GPU has since written its cache back for the others.
    pub released: Clock,
}

impl View {
    pub fn join(&mut self, other: &Self) {
        self.order.join(&other.order);
        self.released.join(&other.released);
    }
}
