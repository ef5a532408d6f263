//! Finds races between launches while the program runs, with no file.
//!
//! Flags can order the tasks of different GPUs, so those pairs are left to the checker that follows flags.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
};

use crate::{
    Completion, Event, Race, Submission, TaskKind,
    capture::Index,
    event::gpu_of,
    order::Order,
    race::Party,
    shadow::{Shadow, Touch},
};

struct Task {
    node: Index,
    kind: TaskKind,
    stream: u64,
    name: Arc<str>,
}

/// A race, with what tells its tasks apart in the device.
pub struct LiveRace {
    /// What reports say of it.
    pub race: Race,
    /// The numbers of its tasks, the earlier first.
    pub numbers: [u64; 2],
}

/// Takes a device's events. A task is judged when it and all that were submitted before it have ended.
#[derive(Default)]
pub struct Live {
    has_queues: bool,
    pending: VecDeque<Event>,
    ended: HashMap<u64, Completion>,
    order: Order,
    lanes: HashMap<(u64, u32), Index>,
    names: HashSet<Arc<str>>,
    tasks: Vec<Task>,
    shadows: HashMap<u64, Shadow>,
    /// Buffers that are gone, but that a pending task may have touched.
    freed: Vec<u64>,
}

impl Live {
    /// `has_queues` only chooses a word in reports.
    pub fn new(has_queues: bool) -> Self {
        Self { has_queues, ..Self::default() }
    }

    /// Returns the races that are now known.
    pub fn take(&mut self, event: Event) -> Vec<LiveRace> {
        match event {
            Event::Finished(completion) | Event::Weighed(completion, _) => {
                drop(self.ended.insert(completion.number, completion))
            }
            other => self.pending.push_back(other),
        }
        self.advance(false)
    }

    /// Lets go of what is known of a buffer that no later task can touch.
    pub fn forget(&mut self, buffer: u64) {
        self.freed.push(buffer);
    }

    /// Judges what is left, as if the unfinished tasks had touched nothing.
    pub fn close(&mut self) -> Vec<LiveRace> {
        self.advance(true)
    }

    fn advance(&mut self, is_closing: bool) -> Vec<LiveRace> {
        let mut races = Vec::new();
        while let Some(event) = self.pending.pop_front_if(|event| match event {
            Event::Submitted(Submission { number, work: Some(_), .. }) => is_closing || self.ended.contains_key(number),
            _ => true,
        }) {
            match event {
                Event::Submitted(submission) => self.judge(submission, &mut races),
                Event::Awaited(numbers) => {
                    numbers.iter().for_each(|&number| self.order.await_node(number as Index - 1, drop))
                }
                Event::Finished(_) | Event::Weighed(..) | Event::Label(_) => {}
            }
        }
        if self.pending.is_empty() {
            for buffer in self.freed.drain(..) {
                self.shadows.remove(&buffer);
            }
        }
        races
    }

    fn judge(&mut self, Submission { number, stream, branch, after, work, .. }: Submission, races: &mut Vec<LiveRace>) {
        let next = self.lanes.len() as Index;
        let lane = *self.lanes.entry((stream, branch)).or_insert(next);
        self.order.add(lane, after.iter().map(|&(earlier, _)| earlier as Index - 1), |_, _| {});
        let Some(work) = work else { return };
        let name = self.names.get(&*work.name).cloned().unwrap_or_else(|| work.name.into());
        self.names.insert(name.clone());
        self.tasks.push(Task { node: number as Index - 1, kind: work.kind, stream, name });

        let tasks = &self.tasks;
        let order = &self.order;
        let is_ordered = |touch: &Touch| order.precedes_latest(tasks[touch.task as usize].node);
        let party = |touch: Touch| {
            let Task { kind, stream, ref name, .. } = tasks[touch.task as usize];
            Party { kind, name, stream, touch }
        };
        let mut conflicts = Vec::new();
        for access in self.ended.remove(&number).into_iter().flat_map(|completion| completion.accesses) {
            let touch = Touch::new(tasks.len() as Index - 1, &access);
            // Whatever races with a reader that comes before this one races with this one too.
            let thin = |readers: &mut Vec<Touch>| readers.retain(|reader| !is_ordered(reader));
            let shadow = self.shadows.entry(access.buffer.id).or_default();
            shadow.apply(touch, [&access.reads.0, &access.writes.0], &mut conflicts, thin);
            let is_on_same_gpu = |touch: &Touch| gpu_of(tasks[touch.task as usize].stream) == gpu_of(stream);
            for conflict in conflicts.iter().filter(|it| is_on_same_gpu(&it.earlier) && !is_ordered(&it.earlier)) {
                let touches = [conflict.earlier, touch];
                let race = Race::new(touches.map(party), conflict, &access.buffer, self.has_queues);
                let numbers = touches.map(|touch| u64::from(tasks[touch.task as usize].node) + 1);
                races.push(LiveRace { race, numbers });
            }
        }
    }
}
