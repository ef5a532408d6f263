//! Tells a capture, and the search for races between launches, what the device does.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock},
    time::Instant,
};

use wavetank_check::{Check, Finding, Kind};
use wavetank_engine::{AccessKind, Footprint};
use wavetank_system::lock;
use wavetank_trace::{
    self as trace, Access, Certainty, Completion, Event, Live, Process, Race, RangesBuilder, Recorder, Status,
    Submission, TaskKind, Wait,
};

use crate::{Allocation, Config, Dependency, Launch, Listener, Reason, StreamId, Task, Transfer, Work};

/// What a front door wants traced.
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
    live: Option<Mutex<Live>>,
    /// The last task of each stream that no wait for the device has covered. The stream may have been destroyed.
    unawaited: Mutex<HashMap<StreamId, u64>>,
}

/// One task's accesses, by allocation.
#[derive(Default)]
struct Accesses(BTreeMap<u64, Touched>);

struct Touched {
    buffer: trace::Buffer,
    reads: RangesBuilder,
    writes: RangesBuilder,
    has_atomics: bool,
    has_stores: bool,
}

impl Accesses {
    fn add(&mut self, allocation: &Allocation, kind: AccessKind, ranges: impl Iterator<Item = Range<u64>>) {
        let &Allocation { id, address, size, .. } = allocation;
        let touched = self.0.entry(id).or_insert_with(|| {
            let (reads, writes, has_atomics, has_stores) = Default::default();
            let buffer = trace::Buffer { id, address, size, kind: allocation.kind.noun().into() };
            Touched { buffer, reads, writes, has_atomics, has_stores }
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

    fn finish(self, work: &trace::Work) -> Vec<Access> {
        let access = |Touched { buffer, reads, writes, has_atomics, has_stores }| {
            let ((reads, has_coarse_reads), (writes, has_coarse_writes)) = (reads.finish(), writes.finish());
            let argument =
                work.words().find(|word| word.1.wrapping_sub(buffer.address) < buffer.size).map(|word| word.0);
            let (is_atomic, is_conservative) = (has_atomics && !has_stores, has_coarse_reads || has_coarse_writes);
            Access { buffer, argument, reads, writes, is_atomic, is_conservative }
        };
        self.0.into_values().map(access).collect()
    }
}

/// What a traced launch keeps.
pub(crate) struct Traced {
    pub footprint: Arc<Footprint>,
    pub work: trace::Work,
}

/// A copy's arguments are its destination and source, and a fill's its destination and value.
fn describe(transfer: &Transfer) -> trace::Work {
    let (to, pattern) = (transfer.destination(), transfer.pattern().unwrap_or_default());
    let side = |place: &crate::Place| {
        if place.allocation().is_some_and(|it| it.kind.is_on_device()) { "device" } else { "host" }
    };
    let (kind, name, second) = match transfer.source() {
        Some(from) => {
            (TaskKind::Copy, format!("{} to {}", side(from), side(to)), from.layout().address.to_le_bytes().to_vec())
        }
        None => (TaskKind::Fill, "memset".to_owned(), pattern.to_vec()),
    };
    let (argument_sizes, arguments) =
        (vec![8, second.len() as u32], [&to.layout().address.to_le_bytes()[..], &second].concat());
    trace::Work { kind, name, grid: to.extent(), workgroup: [0; 3], argument_sizes, arguments }
}

impl Tracer {
    /// `None` if nothing asks for one.
    pub fn new(config: &Config, listener: &Arc<dyn Listener>) -> Option<Self> {
        let settings = listener.tracing();
        let live = config.checks.has(Check::Races).then(|| Mutex::new(Live::new(settings.has_queues)));
        let ((recorder, unawaited), gpu) = (Default::default(), config.target.to_string());
        (live.is_some() || settings.folder.is_some()).then(|| Self {
            settings,
            gpu,
            listener: listener.clone(),
            recorder,
            live,
            unawaited,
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

    fn tell(&self, event: Event) {
        let Some(live) = &self.live else { return self.recorder().map_or((), |recorder| recorder.record(event)) };
        self.recorder().inspect(|recorder| recorder.record(event.clone()));
        let races = lock(live).take(event);
        races.into_iter().for_each(|race| self.listener.finding(race_finding(race)));
    }

    pub fn submitted(&self, task: Task, work: &Work, dependencies: &[Dependency]) {
        let work = match work {
            Work::Launch(launch) => launch.traced().map(|traced| traced.work.clone()),
            Work::Transfer(transfer) => Some(describe(transfer)),
            Work::Free(_) | Work::Host(_) | Work::Marker(_) => None,
        };
        let link = |&Dependency { on, reason }| match reason {
            Reason::Stream | Reason::NullStream | Reason::GraphEnd => (on.number, Wait::Stream),
            Reason::Explicit => (on.number, Wait::Event),
            Reason::Graph => (on.number, Wait::Graph),
        };
        let ((StreamId(stream), branch), after) = (task.stream.origin(), dependencies.iter().map(link).collect());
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

    fn finished(&self, task: Task, [began, ended]: [Instant; 2], status: Status, accesses: Vec<Access>) {
        let [start, end] = [began, ended].map(trace::time_of);
        self.tell(Event::Finished(Completion { number: task.number, start, end, status, accesses }));
    }

    pub fn transferred(&self, task: Task, transfer: &Transfer, began: Instant) {
        let (times, mut accesses) = ([began, Instant::now()], Accesses::default());
        let source = transfer.source().map(|from| (AccessKind::Load, from));
        for (kind, place) in source.into_iter().chain([(AccessKind::Store, transfer.destination())]) {
            let rows = place.row_offsets().map(|row| place.layout().address + row);
            place.allocation().inspect(|found| accesses.add(found, kind, rows.map(|row| row..row + place.extent()[0])));
        }
        self.finished(task, times, Status::Completed, accesses.finish(&describe(transfer)));
    }

    pub fn launched(&self, task: Task, launch: &Launch, has_failed: bool) {
        let (Some(traced), now, mut accesses) = (launch.traced(), Instant::now(), Accesses::default()) else { return };
        traced.footprint.drain(|region, kind, ranges| {
            // A launch's own block is no allocation.
            if let Some(allocation) = Allocation::of(region).filter(|found| !found.is_internal()) {
                accesses.add(&allocation, kind, ranges);
            }
        });
        let status = if has_failed { Status::Faulted } else { Status::Completed };
        self.finished(task, [launch.began().unwrap_or(now), now], status, accesses.finish(&traced.work));
    }

    /// The host has seen `tasks` end, and all tasks up to the number `all_until`.
    pub fn awaited(&self, tasks: &[Task], all_until: Option<u64>) {
        let mut numbers: Vec<_> = tasks.iter().map(|task| task.number).collect();
        if let Some(latest) = all_until {
            numbers.extend(lock(&self.unawaited).extract_if(|_, last| *last <= latest).map(|entry| entry.1));
        }
        numbers.sort_unstable();
        numbers.dedup();
        if !numbers.is_empty() {
            self.tell(Event::Awaited(numbers));
        }
    }

    pub fn flush(&self) {
        self.recorder().inspect(|recorder| recorder.flush());
    }

    /// `tasks` is the number of the device's last.
    pub fn close(&self, tasks: u64) {
        let races = self.live.as_ref().map(|live| lock(live).close()).unwrap_or_default();
        races.into_iter().for_each(|race| self.listener.finding(race_finding(race)));
        self.recorder().map(|recorder| self.or_lose(recorder.close(tasks)));
    }
}
