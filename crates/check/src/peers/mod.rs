//! Races between the GPUs of one process.
//!
//! Other checks cover what happens within one GPU. Here two accesses conflict if they share a byte, one writes, and
//! different GPUs make them. Streams, events and the host's waits order whole tasks. Flags order single accesses, and
//! through them all that came before the writer's launch and all that follows the reader's.
//!
//! A launch that has no means to use a flag is judged whole when it ends, by its footprint, as copies are. The others are
//! shown to a [`Watcher`]. Each of their writes is kept with what its wave knew, so a wave that reads a flag learns from
//! the flag's last write.

mod access;
mod clock;
mod history;
mod report;
mod watcher;

use std::{
    ops::Range,
    sync::{Arc, Mutex},
};

pub use clock::TaskId;
use rustc_hash::{FxHashMap, FxHashSet};
pub(crate) use watcher::may_signal;
pub use watcher::{Area, AreaFinder, Watcher};
use wavetank_system::lock;

use self::{
    access::{Flaw, Mark, Record},
    clock::View,
    history::History,
};
use crate::{Finding, Located, Source};

/// A task that accesses memory, as reports tell of it.
pub struct Actor {
    /// Which it is.
    pub task: TaskId,
    /// Its kernel's name, or the like.
    pub name: String,
    /// That, with the kind of task.
    pub title: String,
    /// The host's calls that made it.
    pub launched_at: Box<dyn Fn() -> Vec<Source> + Send + Sync>,
    /// Names the instruction at an address. Only a launch that is watched has this.
    pub locate: Option<Box<dyn Fn(u64) -> Located + Send + Sync>>,
}

/// Bytes that a task has read or written.
pub struct Touch {
    /// Their addresses.
    pub range: Range<u64>,
    /// They were written.
    pub is_write: bool,
    /// The task may not have touched them all.
    pub is_conservative: bool,
}

struct Task {
    id: TaskId,
    /// The tasks that it waits for, until what they knew has been added to `view`.
    after: Vec<u64>,
    view: View,
    /// There until its accesses are judged, unless they are judged as they are made.
    actor: Option<Arc<Actor>>,
}

/// What tells one finding from another: each side's name and instruction.
type Site = (Flaw, [(String, Option<u64>); 2]);

#[derive(Default)]
struct State {
    tasks: FxHashMap<u64, Task>,
    /// What the host has seen finish.
    host: View,
    history: History,
    sites: FxHashSet<Site>,
    findings: Vec<Finding>,
}

/// The checker of one machine.
pub struct Peers {
    state: Mutex<State>,
    describe: Box<dyn Fn(u64) -> String + Send + Sync>,
}

impl State {
    /// What a task knows, once all that it waits for has ended.
    fn view_of(&mut self, number: u64) -> View {
        // Only tasks that access nothing can still be open, but there can be a long chain of them.
        let mut open = vec![number];
        while let Some(&current) = open.last() {
            let after = self.tasks.get(&current).map_or(&[][..], |task| &task.after);
            if let Some(&earlier) =
                after.iter().find(|it| self.tasks.get(it).is_some_and(|task| !task.after.is_empty()))
            {
                open.push(earlier);
                continue;
            }
            let mut learnt = View::default();
            for earlier in after.iter().filter_map(|earlier| self.tasks.get(earlier)) {
                learnt.join(&earlier.view);
                learnt.order.add_task(earlier.id);
            }
            if let Some(task) = self.tasks.get_mut(&current) {
                task.view.join(&learnt);
                task.after = Vec::new();
            }
            open.pop();
        }
        self.tasks.get(&number).map(|task| task.view.clone()).unwrap_or_default()
    }
}

impl Peers {
    /// `describe` says which buffer an address is in.
    pub fn new(describe: impl Fn(u64) -> String + Send + Sync + 'static) -> Self {
        Self { state: Mutex::default(), describe: Box::new(describe) }
    }

    /// A task has been queued behind the tasks with the numbers `after`. With an actor, its footprint is judged.
    pub fn submitted(&self, id: TaskId, after: Vec<u64>, actor: Option<Actor>) {
        let state = &mut *lock(&self.state);
        state.tasks.insert(id.number, Task { id, after, view: state.host.clone(), actor: actor.map(Arc::new) });
    }

    /// Takes back a task's actor, for a [`Watcher`]. Its footprint is then not judged.
    pub fn take_actor(&self, number: u64) -> Option<Actor> {
        lock(&self.state).tasks.get_mut(&number)?.actor.take().and_then(Arc::into_inner)
    }

    /// The host has seen these tasks end.
    pub fn awaited(&self, numbers: &[u64]) {
        let state = &mut *lock(&self.state);
        for &number in numbers {
            let view = state.view_of(number);
            state.host.join(&view);
            state.tasks.get(&number).inspect(|task| state.host.order.add_task(task.id));
        }
    }

    /// A task has ended.
    pub fn finished(&self, number: u64, touches: impl Iterator<Item = Touch>) {
        self.judge_task(number, Mark::Data, touches);
    }

    /// A copy or a fill is about to write so few bytes that they can be a flag.
    pub fn will_signal(&self, number: u64, range: Range<u64>) {
        self.judge_task(number, Mark::Unmarked, [Touch { range, is_write: true, is_conservative: false }].into_iter());
    }

    /// A stream's wait for the value in `range` is over.
    pub fn saw_flag(&self, number: u64, range: Range<u64>) {
        let State { history, tasks, .. } = &mut *lock(&self.state);
        if let Some(task) = tasks.get_mut(&number) {
            history.writes_in(range).for_each(|write| task.view.join(&write.carried()));
        }
    }

    fn judge_task(&self, number: u64, mark: Mark, touches: impl Iterator<Item = Touch>) {
        let state = &mut *lock(&self.state);
        let view = state.view_of(number);
        let Some(actor) = state.tasks.get_mut(&number).and_then(|task| task.actor.take()) else { return };
        let mut records = FxHashMap::default();
        for Touch { range, is_write, is_conservative } in touches {
            let record = records.entry((is_write, is_conservative)).or_insert_with(|| {
                let actor = actor.clone();
                Arc::new(Record {
                    actor,
                    step: None,
                    is_write,
                    mark,
                    is_coherent: true,
                    is_conservative,
                    view: view.clone(),
                })
            });
            self.add(state, range, record, Some(&view));
        }
    }

    /// Adds an access to the history. It is judged if there is a `fresh` view to judge it by.
    fn add(&self, state: &mut State, range: Range<u64>, record: &Arc<Record>, fresh: Option<&View>) {
        let State { history, sites, findings, .. } = state;
        history.update(range, |address, cell| {
            let conflicts = cell.write.iter().chain(cell.reads.iter().filter(|_| record.is_write));
            for earlier in conflicts.filter(|earlier| earlier.actor.task.gpu != record.actor.task.gpu) {
                let Some(flaw) = fresh.and_then(|fresh| record.flaw_after(earlier, fresh)) else { continue };
                let sides = [record, earlier].map(|side| (side.actor.name.clone(), side.step.map(|step| step.address)));
                if sites.insert((flaw, sides)) {
                    findings.push(report::finding(flaw, record, earlier, (self.describe)(address)));
                }
            }
            cell.add(record.clone());
        });
    }

    /// These addresses have been freed.
    pub fn forget(&self, range: Range<u64>) {
        lock(&self.state).history.forget(range);
    }

    /// What has been found since the last call.
    pub fn take_findings(&self) -> Vec<Finding> {
        std::mem::take(&mut lock(&self.state).findings)
    }
}
