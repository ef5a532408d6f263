//! Tasks, and what each must wait for. This runs nothing and takes no locks.
//!
//! Only unfinished tasks are kept. A fault must outlive its task, because the first wait for anything that came after
//! it has to return it. Tasks of one stream finish in order, so it is enough to keep, for each stream, the first task
//! that the fault has reached; that set grows as tasks finish. A fault that comes after an unreported one is dropped.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use wavetank_trace::GPU_SHIFT;

use crate::{Error, Fault};

/// A queue whose tasks run in order. Numbers are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId(pub u64);

impl StreamId {
    /// HIP's null stream of a GPU, whose tasks also keep their order with those of that GPU's blocking streams.
    pub fn null(ordinal: usize) -> Self {
        Self::numbered(ordinal, 0)
    }

    fn numbered(ordinal: usize, number: u64) -> Self {
        Self((ordinal as u64) << GPU_SHIFT | number)
    }

    /// Whether it is a null stream.
    pub fn is_null(self) -> bool {
        self == Self::null(self.ordinal())
    }

    /// Its GPU.
    pub fn ordinal(self) -> usize {
        (self.origin().0.0 >> GPU_SHIFT) as usize
    }

    /// Above a stream's own number, a graph's node has one more than the number of its branch.
    const BRANCH_SHIFT: u32 = 40;
    pub(crate) const MOST_BRANCHES: u32 = (1 << (64 - Self::BRANCH_SHIFT)) - 1;

    fn branch(self, branch: u32) -> Self {
        Self(self.0 | u64::from(branch + 1) << Self::BRANCH_SHIFT)
    }

    /// The stream that a task was submitted to, and its branch there.
    pub(crate) fn origin(self) -> (Self, u32) {
        let stream = Self(self.0 % (1 << Self::BRANCH_SHIFT));
        let branch = ((self.0 >> Self::BRANCH_SHIFT) as u32).saturating_sub(1);
        (stream, branch)
    }
}

/// Something that was submitted. Numbers rise in the order of submission.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Task {
    /// Its place among all of the machine's tasks.
    pub number: u64,
    /// Where it was submitted.
    pub stream: StreamId,
}

impl Task {
    /// Whether this is `other`, or follows it in their stream.
    fn follows(self, other: Task) -> bool {
        self.stream == other.stream && self.number >= other.number
    }
}

/// Why one task waits for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// It is next in the stream.
    Stream,
    /// One is in the null stream and the other in a blocking stream.
    NullStream,
    /// The program asked, as with an event.
    Explicit,
    /// An edge of a HIP graph joins them.
    Graph,
    /// The stream goes on when a graph's last nodes have finished.
    GraphEnd,
}

/// An edge of the graph. It is recorded even if the earlier task has already finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dependency {
    /// The earlier task.
    pub on: Task,
    /// Why.
    pub reason: Reason,
}

/// The work that a wait is for.
#[derive(Clone, Copy, Debug)]
pub enum Scope {
    /// All that has been submitted to any GPU.
    Machine,
    /// All that has been submitted to the GPU that is asked.
    Device,
    /// All that has been submitted to a stream; for the null stream, to the blocking streams too.
    Stream(StreamId),
    /// One task.
    Task(Task),
}

impl Scope {
    /// Whether it is that of one or all GPUs, and `stream` is one of theirs. `ordinal` is the GPU that is asked.
    pub(crate) fn has_all_of(self, stream: StreamId, ordinal: usize) -> bool {
        matches!(self, Self::Machine) || matches!(self, Self::Device) && stream.ordinal() == ordinal
    }
}

#[derive(Default)]
struct Stream {
    blocking: bool,
    last: Option<Task>,
    unfinished: usize,
}

struct Node<W> {
    work: Option<W>,
    dependencies: Vec<Dependency>,
    waiting_for: usize,
    dependents: Vec<Task>,
}

/// A fault that no wait has returned yet, with the first task of each stream that comes after it.
struct Unreported {
    fault: Arc<Fault>,
    reaches: Vec<Task>,
}

impl Unreported {
    fn precedes(&self, task: Task) -> bool {
        self.reaches.iter().any(|&first| task.follows(first))
    }
}

pub(crate) struct Graph<W> {
    streams: BTreeMap<StreamId, Stream>,
    streams_made: u64,
    tasks_made: u64,
    unfinished: BTreeMap<Task, Node<W>>,
    /// The last task of each blocking stream that the null stream has yet to follow.
    since_null: BTreeMap<StreamId, Task>,
    unreported: Vec<Unreported>,
    /// A trace needs the edges from destroyed streams even when they hold nothing up.
    pub keeps_every_edge: bool,
    /// Tasks that wait for nothing more.
    pub ready: VecDeque<(Task, W)>,
}

impl<W> Graph<W> {
    pub fn new(gpus: usize) -> Self {
        Self {
            streams: (0..gpus).map(|ordinal| (StreamId::null(ordinal), Stream::default())).collect(),
            streams_made: 0,
            tasks_made: 0,
            unfinished: BTreeMap::new(),
            since_null: BTreeMap::new(),
            unreported: Vec::new(),
            keeps_every_edge: false,
            ready: VecDeque::new(),
        }
    }

    pub fn create_stream(&mut self, ordinal: usize, blocking: bool) -> StreamId {
        self.streams_made += 1;
        let id = StreamId::numbered(ordinal, self.streams_made);
        self.streams.insert(id, Stream { blocking, ..Stream::default() });
        id
    }

    /// Its tasks still run.
    pub fn destroy_stream(&mut self, id: StreamId) {
        if !id.is_null() {
            self.streams.remove(&id);
            self.forget_if_over(id);
        }
    }

    fn forget_if_over(&mut self, id: StreamId) {
        let over = |&last: &Task| self.is_finished(last) && self.fault_before(last).is_none();
        if !self.keeps_every_edge && !self.streams.contains_key(&id) && self.since_null.get(&id).is_some_and(over) {
            self.since_null.remove(&id);
        }
    }

    /// If a stream has `most` unfinished tasks, the one whose end halves them.
    pub fn backlog(&self, id: StreamId, most: usize) -> Option<Task> {
        self.streams.get(&id).filter(|stream| stream.unfinished >= most)?;
        self.unfinished.keys().copied().filter(|task| task.stream == id).nth(most / 2)
    }

    /// The number of the latest task.
    pub fn latest(&self) -> u64 {
        self.tasks_made
    }

    pub fn is_idle(&self) -> bool {
        self.unfinished.is_empty()
    }

    pub fn is_finished(&self, task: Task) -> bool {
        !self.unfinished.contains_key(&task)
    }

    /// The tasks that still wait for others.
    pub fn blocked(&self) -> impl Iterator<Item = (Task, &W)> {
        self.unfinished.iter().filter_map(|(&task, node)| Some((task, node.work.as_ref()?)))
    }

    /// Adds a task. `record` sees it, and all that it depends on, before it can run.
    pub fn add(
        &mut self,
        id: StreamId,
        work: W,
        after: &[Task],
        record: impl FnOnce(Task, &W, &[Dependency]),
    ) -> Result<Task, Error> {
        let last_null = self.streams.get(&StreamId::null(id.ordinal())).and_then(|null| null.last);
        let stream = self.streams.get_mut(&id).ok_or(Error::NoSuchStream)?;
        self.tasks_made += 1;
        let task = Task { number: self.tasks_made, stream: id };
        let previous = stream.last.replace(task);
        stream.unfinished += 1;

        let edge = |reason| move |on| Dependency { on, reason };
        let mut dependencies: Vec<_> = previous.map(edge(Reason::Stream)).into_iter().collect();
        if id.is_null() {
            let blocking = self.since_null.extract_if(.., |other, _| other.ordinal() == id.ordinal());
            dependencies.extend(blocking.map(|(_, last)| last).map(edge(Reason::NullStream)));
        } else if stream.blocking {
            dependencies.extend(last_null.filter(|_| last_null > previous).map(edge(Reason::NullStream)));
            self.since_null.insert(id, task);
        }
        dependencies.extend(after.iter().copied().map(edge(Reason::Explicit)));
        record(task, &work, &dependencies);
        self.insert(task, work, dependencies);
        Ok(task)
    }

    /// Adds a task of a HIP graph, with just these dependencies. With a `branch` it is a node, and must follow all
    /// earlier tasks of that branch. Without one it ends the graph, and is the stream's last task.
    pub fn add_for_graph(
        &mut self,
        id: StreamId,
        branch: Option<u32>,
        work: W,
        dependencies: Vec<Dependency>,
        record: impl FnOnce(Task, &W, &[Dependency]),
    ) -> Task {
        self.tasks_made += 1;
        let task = Task { number: self.tasks_made, stream: branch.map_or(id, |branch| id.branch(branch)) };
        if let Some(stream) = self.streams.get_mut(&task.stream) {
            stream.last = Some(task);
            stream.unfinished += 1;
            self.since_null.entry(id).and_modify(|last| *last = task);
        }
        record(task, &work, &dependencies);
        self.insert(task, work, dependencies);
        task
    }

    fn insert(&mut self, task: Task, work: W, dependencies: Vec<Dependency>) {
        let mut node = Node { work: Some(work), dependencies, waiting_for: 0, dependents: Vec::new() };
        for dependency in &node.dependencies {
            if let Some(earlier) = self.unfinished.get_mut(&dependency.on) {
                earlier.dependents.push(task);
                node.waiting_for += 1;
            }
        }
        self.ready.extend(node.work.take_if(|_| node.waiting_for == 0).map(|work| (task, work)));
        self.unfinished.insert(task, node);
    }

    /// Ends a task. Later tasks run even after a fault; the first wait for any of them returns it.
    pub fn finish(&mut self, task: Task, fault: Option<Arc<Fault>>) {
        let Some(node) = self.unfinished.remove(&task) else { return };
        for earlier in &mut self.unreported {
            if !earlier.precedes(task) && node.dependencies.iter().any(|dependency| earlier.precedes(dependency.on)) {
                earlier.reaches.push(task);
            }
        }
        if self.fault_before(task).is_none() {
            self.unreported.extend(fault.map(|fault| Unreported { fault, reaches: vec![task] }));
        }
        for dependent in node.dependents {
            let Some(later) = self.unfinished.get_mut(&dependent) else { continue };
            later.waiting_for -= 1;
            self.ready.extend(later.work.take_if(|_| later.waiting_for == 0).map(|work| (dependent, work)));
        }
        match self.streams.get_mut(&task.stream) {
            Some(stream) => stream.unfinished -= 1,
            None => self.forget_if_over(task.stream),
        }
    }

    /// Tasks whose end is the end of everything in `scope`, as the GPU `ordinal` means it.
    pub fn frontier(&self, scope: Scope, ordinal: usize) -> Result<Vec<Task>, Error> {
        Ok(match scope {
            Scope::Task(task) => vec![task],
            Scope::Stream(id) => {
                let last = self.streams.get(&id).ok_or(Error::NoSuchStream)?.last;
                let others =
                    self.since_null.values().copied().filter(|other| StreamId::null(other.stream.ordinal()) == id);
                last.into_iter().chain(others).collect()
            }
            Scope::Machine | Scope::Device => {
                let orphans = self.unfinished.keys().copied().filter(|task| !self.streams.contains_key(&task.stream));
                let all = self.streams.values().filter_map(|stream| stream.last).chain(orphans);
                all.filter(|task| scope.has_all_of(task.stream, ordinal)).collect()
            }
        })
    }

    /// The unreported fault, if any, of `task` or of something that it came after.
    pub fn fault_before(&self, task: Task) -> Option<Arc<Fault>> {
        self.unreported.iter().find(|entry| entry.precedes(task)).map(|entry| entry.fault.clone())
    }

    /// Counts the faults in `scope` as reported, and returns the first.
    pub fn take_fault(&mut self, scope: Scope, ordinal: usize, frontier: &[Task]) -> Option<Arc<Fault>> {
        let covered = |entry: &mut Unreported| {
            entry.reaches.iter().any(|task| scope.has_all_of(task.stream, ordinal))
                || frontier.iter().any(|&task| entry.precedes(task))
        };
        self.unreported.extract_if(.., covered).map(|entry| entry.fault).reduce(|first, _| first)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(graph: &mut Graph<()>, stream: StreamId, after: &[Task]) -> (Task, Vec<(u64, Reason)>) {
        let mut edges = Vec::new();
        let record = |_, _: &(), all: &[Dependency]| edges.extend(all.iter().map(|edge| (edge.on.number, edge.reason)));
        let task = graph.add(stream, (), after, record).unwrap();
        (task, edges)
    }

    #[test]
    fn edges_follow_hips_rules_for_the_null_stream() {
        use Reason::{Explicit, NullStream, Stream};
        let graph = &mut Graph::new(1);
        let blocking = graph.create_stream(0, true);
        let free = graph.create_stream(0, false);
        assert_eq!(add(graph, StreamId::null(0), &[]).1, []);
        assert_eq!(add(graph, blocking, &[]).1, [(1, NullStream)]);
        let (third, edges) = add(graph, blocking, &[]);
        assert_eq!(edges, [(2, Stream)]);
        assert_eq!(add(graph, free, &[]).1, []);
        assert_eq!(add(graph, StreamId::null(0), &[]).1, [(1, Stream), (3, NullStream)]);
        assert_eq!(add(graph, free, &[third]).1, [(4, Stream), (3, Explicit)]);

        let mut rounds = Vec::new();
        while !graph.is_idle() {
            let ready: Vec<_> = graph.ready.drain(..).map(|(task, ())| task).collect();
            ready.iter().for_each(|&task| graph.finish(task, None));
            rounds.push(ready.iter().map(|task| task.number).collect::<Vec<_>>());
        }
        assert_eq!(rounds, [vec![1, 4], vec![2], vec![3], vec![5, 6]]);
    }
}
