//! Tells a capture, and the search for races between launches, what the device does.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::Range,
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock},
    time::Instant,
};

use wavetank_check::{
    Check, Finding, Kind,
    peers::{Actor, Peers, TaskId, Touch},
};
use wavetank_engine::AccessKind;
use wavetank_system::lock;
use wavetank_trace::{
    self as trace, Access, Certainty, Completion, Event, Label, Live, LiveRace, Process, Race, RangesBuilder, Recorder,
    Status, Submission, TaskKind, Wait,
};

use super::weights::{Effort, Scale};
use crate::{
    Allocation, CallSite, Config, Dependency, Lifetime, Listener, Operator, Place, Reason, StreamId, Task, Transfer,
    memory::Memory, reports::describe_buffer,
};

/// For so many of the latest launches, a report can say where the host made them.
const MOST_CALLS: usize = 1 << 16;

/// What a device's owner wants traced.
#[derive(Clone, Debug, Default)]
pub struct Tracing {
    /// Where the capture goes, if there is to be one.
    pub folder: Option<PathBuf>,
    /// Whether its streams stand for HSA queues.
    pub has_queues: bool,
}

/// A race between tasks, as reports show it.
pub fn race_finding(Race { certainty, name, message, memory }: Race) -> Finding {
    let kind = match certainty {
        Certainty::Certain => Kind::LaunchRace,
        Certainty::Conservative => Kind::PossibleRace,
        Certainty::Atomic => Kind::FlagAccess,
    };
    let fix = "record an event after the earlier task and make the later one's stream wait for it, or use one stream";
    Finding { buffer: Some(memory), ..Finding::new(kind, name, message, fix) }
}

pub(crate) struct Tracer {
    settings: Tracing,
    gpu: String,
    listener: Arc<dyn Listener>,
    recorder: OnceLock<Option<Recorder>>,
    scale: Scale,
    /// The number of each that has been recorded.
    labels: Mutex<HashMap<Label, u32>>,
    live: Option<Mutex<Live>>,
    /// It judges the pairs of tasks that are on different GPUs.
    peers: Option<Arc<Peers>>,
    /// By the task's number.
    calls: Mutex<BTreeMap<u64, Arc<dyn CallSite>>>,
    /// The last task of each stream that no wait for the device has covered. The stream may have been destroyed.
    unawaited: Mutex<HashMap<StreamId, u64>>,
    /// The streams that have waited for a value in memory, or for one that has. No edge shows who wrote the value, so
    /// a race with one of their tasks is only possible.
    ordered_by_value: Mutex<HashSet<StreamId>>,
    /// The same for a kernel that may have waited for another GPU's flag. Only a capture cannot show that.
    ordered_by_flag: Mutex<HashSet<StreamId>>,
}

/// One task's accesses, by allocation.
#[derive(Default)]
pub(crate) struct Accesses {
    by_id: BTreeMap<u64, Touched>,
}

struct Touched {
    buffer: trace::Buffer,
    reads: RangesBuilder,
    writes: RangesBuilder,
    has_atomics: bool,
    has_stores: bool,
}

impl Accesses {
    pub fn add(&mut self, allocation: &Allocation, kind: AccessKind, ranges: impl Iterator<Item = Range<u64>>) {
        let &Allocation { id, address, size, .. } = allocation;
        let touched = self.by_id.entry(id).or_insert_with(|| Touched {
            buffer: trace::Buffer { id, address, size, kind: allocation.kind.noun().into() },
            reads: RangesBuilder::default(),
            writes: RangesBuilder::default(),
            has_atomics: false,
            has_stores: false,
        });
        touched.has_atomics |= kind == AccessKind::Atomic;
        touched.has_stores |= kind == AccessKind::Store;
        for range in ranges.map(|range| range.start - address..range.end - address) {
            if kind != AccessKind::Store {
                touched.reads.add(range.clone());
            }
            if kind != AccessKind::Load {
                touched.writes.add(range);
            }
        }
    }

    pub fn finish(self, work: &trace::Work) -> Vec<Access> {
        let access = |Touched { buffer, reads, writes, has_atomics, has_stores }| {
            let (reads, has_coarse_reads) = reads.finish();
            let (writes, has_coarse_writes) = writes.finish();
            let pointer = work.words().find(|(_, word)| word.wrapping_sub(buffer.address) < buffer.size);
            Access {
                buffer,
                argument: pointer.map(|(argument, _)| argument),
                reads,
                writes,
                is_atomic: has_atomics && !has_stores,
                is_conservative: has_coarse_reads || has_coarse_writes,
            }
        };
        self.by_id.into_values().map(access).collect()
    }
}

fn side(place: &Place) -> &'static str {
    if place.allocation().is_some_and(|found| found.kind.is_on_device()) { "device" } else { "host" }
}

/// A copy's arguments are its destination and source, and a fill's its destination and value.
pub(super) fn describe(transfer: &Transfer) -> trace::Work {
    let to = transfer.destination();
    let mut work = trace::Work {
        kind: TaskKind::Fill,
        name: "memset".to_owned(),
        grid: to.extent(),
        workgroup: [0; 3],
        argument_sizes: Vec::new(),
        arguments: Vec::new(),
    };
    let mut add_argument = |bytes: &[u8]| {
        work.argument_sizes.push(bytes.len() as u32);
        work.arguments.extend(bytes);
    };
    add_argument(&to.layout().address.to_le_bytes());
    if let Some(from) = transfer.source() {
        add_argument(&from.layout().address.to_le_bytes());
        work.kind = TaskKind::Copy;
        work.name = format!("{} to {}", side(from), side(to));
    } else {
        add_argument(transfer.pattern().unwrap_or_default());
    }
    work
}

/// Its argument is the allocation's address.
pub(super) fn describe_lifetime(change: Lifetime, allocation: &Allocation) -> trace::Work {
    trace::Work {
        kind: TaskKind::Allocator,
        name: if change == Lifetime::Begins { "allocate" } else { "free" }.to_owned(),
        grid: [allocation.size, 1, 1],
        workgroup: [0; 3],
        argument_sizes: vec![8],
        arguments: allocation.address.to_le_bytes().to_vec(),
    }
}

fn place(memory: &Memory, address: u64) -> String {
    memory.find(address).map_or(format!("{address:#x}"), |found| {
        let buffer = describe_buffer(found.kind, found.address, found.size, &found.pedigree);
        format!("byte {} of {buffer}{}", address - found.address, memory.home_of(&found))
    })
}

fn touches(access: &Access) -> impl Iterator<Item = Touch> {
    let start = access.buffer.address;
    let ranges = access.reads.iter().map(|range| (range, false)).chain(access.writes.iter().map(|range| (range, true)));
    ranges.map(move |(range, is_write)| Touch {
        range: start + range.start..start + range.end,
        is_write,
        is_conservative: access.is_conservative,
    })
}

impl Tracer {
    /// `None` if nothing asks for one.
    pub fn new(config: &Config, memory: &Arc<Memory>, listener: &Arc<dyn Listener>) -> Option<Self> {
        let settings = listener.tracing();
        let live = config.checks.has(Check::Races).then(|| Mutex::new(Live::new(settings.has_queues)));
        let memory = memory.clone();
        let peers = (live.is_some() && memory.gpus() > 1).then(|| Peers::new(move |address| place(&memory, address)));
        (live.is_some() || settings.folder.is_some()).then(|| Self {
            settings,
            gpu: config.target.to_string(),
            listener: listener.clone(),
            recorder: OnceLock::new(),
            scale: Scale::new(config.host.unwrap_or(config.target), listener.profiling().is_some()),
            labels: Mutex::default(),
            live,
            peers: peers.map(Arc::new),
            calls: Mutex::default(),
            unawaited: Mutex::default(),
            ordered_by_value: Mutex::default(),
            ordered_by_flag: Mutex::default(),
        })
    }

    /// Whether [`open`](Self::open) has yet to start the capture and its thread.
    pub fn is_unopened(&self) -> bool {
        self.settings.folder.is_some() && self.recorder.get().is_none()
    }

    pub fn open(&self) {
        let process = Process { has_queues: self.settings.has_queues, ..Process::current(&self.gpu) };
        self.recorder.get_or_init(|| self.or_lose(Recorder::create(self.settings.folder.as_ref()?, process)));
    }

    fn or_lose<T>(&self, result: std::io::Result<T>) -> Option<T> {
        let folder = self.settings.folder.as_ref()?.display();
        result.map_err(|error| self.listener.lost(&format!("cannot write the capture in {folder}: {error}"))).ok()
    }

    fn recorder(&self) -> Option<&Recorder> {
        self.recorder.get()?.as_ref()
    }

    /// `recorded` makes the event that the capture gets.
    fn tell_as(&self, event: Event, recorded: impl FnOnce(Event) -> Event) {
        let Some(live) = &self.live else {
            if let Some(recorder) = self.recorder() {
                recorder.record(recorded(event));
            }
            return;
        };
        if let Some(recorder) = self.recorder() {
            recorder.record(recorded(event.clone()));
        }
        let races = lock(live).take(event);
        races.into_iter().for_each(|race| self.report(race));
    }

    fn tell(&self, event: Event) {
        self.tell_as(event, |event| event);
    }

    pub fn peers(&self) -> Option<&Arc<Peers>> {
        self.peers.as_ref()
    }

    pub fn report_on_peers(&self) {
        self.peers.iter().flat_map(|peers| peers.take_findings()).for_each(|finding| self.listener.finding(finding));
    }

    fn tell_peers(&self, peers: &Peers, task: Task, work: Option<&trace::Work>, dependencies: &[Dependency]) {
        let id = TaskId { gpu: task.stream.ordinal(), stream: task.stream.0, number: task.number };
        let call = lock(&self.calls).get(&task.number).cloned();
        let actor = work.map(|work| Actor {
            task: id,
            name: work.name.clone(),
            title: format!("{} `{}`", work.kind.name(), work.name),
            launched_at: Box::new(move || call.as_ref().map(|call| call.frames()).unwrap_or_default()),
            locate: None,
        });
        peers.submitted(id, dependencies.iter().map(|dependency| dependency.on.number).collect(), actor);
    }

    fn report(&self, LiveRace { race, numbers }: LiveRace) {
        let calls = numbers.map(|number| lock(&self.calls).get(&number).cloned());
        let [other_launched_at, launched_at] = calls.map(|call| call.map(|call| call.frames()).unwrap_or_default());
        self.listener.finding(Finding { launched_at, other_launched_at, ..race_finding(race) });
    }

    /// Says where the host launched `task`, before it is [submitted](Self::submitted).
    pub fn launched_by(&self, task: Task, call: &Arc<dyn CallSite>) {
        if self.live.is_none() {
            return;
        }
        let mut calls = lock(&self.calls);
        calls.insert(task.number, call.clone());
        if calls.len() > MOST_CALLS {
            calls.pop_first();
        }
    }

    /// A task with no `work` only has its place in the order.
    pub fn submitted(&self, task: Task, work: Option<trace::Work>, dependencies: &[Dependency]) {
        let link = |&Dependency { on, reason }| match reason {
            Reason::Stream | Reason::NullStream | Reason::GraphEnd => (on.number, Wait::Stream),
            Reason::Explicit => (on.number, Wait::Event),
            Reason::Graph => (on.number, Wait::Graph),
        };
        for mut streams in [&self.ordered_by_value, &self.ordered_by_flag].map(lock) {
            if dependencies.iter().any(|dependency| streams.contains(&dependency.on.stream)) {
                streams.insert(task.stream);
            }
        }
        if let Some(peers) = &self.peers {
            self.tell_peers(peers, task, work.as_ref(), dependencies);
        }
        let (StreamId(stream), branch) = task.stream.origin();
        let after = dependencies.iter().map(link).collect();
        self.tell(Event::Submitted(Submission {
            number: task.number,
            stream,
            branch,
            time: trace::now(),
            after,
            work,
        }));
        lock(&self.unawaited).insert(task.stream, task.number);
    }

    pub fn waits_for_value(&self, stream: StreamId) {
        lock(&self.ordered_by_value).insert(stream);
    }

    pub fn may_wait_for_flag(&self, stream: StreamId) {
        lock(&self.ordered_by_flag).insert(stream);
    }

    pub fn will_transfer(&self, task: Task, transfer: &Transfer) {
        let start = transfer.destination().layout().address;
        if let (Some(peers), [size @ ..=8, 1, 1]) = (&self.peers, transfer.destination().extent())
            && transfer.source().is_none_or(|source| source.allocation().is_none_or(|it| !it.kind.is_on_device()))
            && transfer.destination().allocation().is_some()
        {
            peers.will_signal(task.number, start..start + size);
        }
    }

    pub fn changed_lifetime(&self, task: Task, change: Lifetime, allocation: &Allocation) {
        let mut accesses = Accesses::default();
        let whole = allocation.address..allocation.address + allocation.size;
        accesses.add(allocation, AccessKind::Store, std::iter::once(whole));
        let now = Instant::now();
        let accesses = accesses.finish(&describe_lifetime(change, allocation));
        self.finished(task, now..now, Status::Completed, accesses, Effort::Nothing);
        if let (Some(peers), Lifetime::Ends) = (&self.peers, change) {
            peers.forget(allocation.address..allocation.address + allocation.size);
        }
    }

    /// The number of the label that `make` gives, if there is a capture.
    pub fn label(&self, make: impl FnOnce() -> Label) -> Option<u32> {
        let recorder = self.recorder()?;
        let label = make();
        let mut labels = lock(&self.labels);
        let next = labels.len() as u32;
        Some(*labels.entry(label).or_insert_with_key(|new| {
            recorder.record(Event::Label(new.clone()));
            next
        }))
    }

    pub fn finished(
        &self,
        task: Task,
        time: Range<Instant>,
        status: Status,
        mut accesses: Vec<Access>,
        effort: Effort,
    ) {
        if lock(&self.ordered_by_value).contains(&task.stream) {
            accesses.iter_mut().for_each(|access| access.is_conservative = true);
        }
        let [start, end] = [time.start, time.end].map(trace::time_of);
        if let Some(peers) = &self.peers {
            peers.finished(task.number, accesses.iter().flat_map(touches));
            self.report_on_peers();
        }
        let follows_flag = lock(&self.ordered_by_flag).contains(&task.stream);
        let weight = self.scale.weigh(effort, &accesses);
        let completion = Completion { number: task.number, start, end, status, accesses };
        self.tell_as(Event::Weighed(completion, weight), |mut event| {
            if let (Event::Weighed(completion, _), true) = (&mut event, follows_flag) {
                completion.accesses.iter_mut().for_each(|access| access.is_conservative = true);
            }
            event
        });
    }

    pub fn transferred(&self, task: Task, transfer: &Transfer, began: Instant) {
        let ended = Instant::now();
        let mut accesses = Accesses::default();
        let source = transfer.source().map(|from| (AccessKind::Load, from));
        for (kind, place) in source.into_iter().chain([(AccessKind::Store, transfer.destination())]) {
            for allocation in place.allocations() {
                accesses.add(allocation, kind, place.ranges_in(allocation));
            }
        }
        let crosses = transfer.source().is_some_and(|from| side(from) != side(transfer.destination()));
        let effort =
            if crosses { Effort::HostCopy(transfer.destination().extent().iter().product()) } else { Effort::Accesses };
        self.finished(task, began..ended, Status::Completed, accesses.finish(&describe(transfer)), effort);
    }

    pub fn computed(&self, task: Task, operator: &Operator, time: Range<Instant>) {
        self.finished(task, time, Status::Completed, operator.accesses(), Effort::Accesses);
    }

    pub fn freed(&self, allocation: &Allocation) {
        if let Some(live) = &self.live {
            lock(live).forget(allocation.id);
        }
        if let Some(peers) = &self.peers {
            peers.forget(allocation.address..allocation.address + allocation.size);
        }
    }

    /// The host has seen `tasks` end, and each stream's last task that `is_covered`, given the stream and its number.
    pub fn awaited(&self, tasks: &[Task], is_covered: Option<impl Fn(StreamId, u64) -> bool>) {
        let mut numbers: Vec<_> = tasks.iter().map(|task| task.number).collect();
        if let Some(is_covered) = is_covered {
            let mut unawaited = lock(&self.unawaited);
            numbers.extend(unawaited.extract_if(|&stream, last| is_covered(stream, *last)).map(|(_, last)| last));
        }
        numbers.sort_unstable();
        numbers.dedup();
        if !numbers.is_empty() {
            self.peers.iter().for_each(|peers| peers.awaited(&numbers));
            self.tell(Event::Awaited(numbers));
        }
    }

    pub fn flush(&self) {
        if let Some(recorder) = self.recorder() {
            recorder.flush();
        }
    }

    /// `tasks` is the number of the device's last.
    pub fn close(&self, tasks: u64) {
        let races = self.live.as_ref().map(|live| lock(live).close()).unwrap_or_default();
        races.into_iter().for_each(|race| self.report(race));
        if let Some(recorder) = self.recorder() {
            self.or_lose(recorder.close(tasks));
        }
    }
}
