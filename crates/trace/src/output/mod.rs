//! The files that a replay writes. They cover all processes, and number tasks and buffers through.

mod deps;
mod dot;
mod out;
mod page;
mod timeline;

use std::ops::Range;

pub use out::Out;

use crate::event::{gpu_of, within_gpu};
use crate::{
    Certainty, Measure,
    capture::{Index, Lane, Task},
    graph::{Data, Explicit, Graph},
    insight::Timing,
};

pub type Writer = fn(&Trace, &mut Out);

/// One of the files that a replay writes.
#[derive(Clone, Copy)]
pub struct OutputFile {
    pub name: &'static str,
    pub write: Writer,
    /// Whether a file that starts with this text was written by a replay, of this release or an earlier one.
    pub recognise: fn(&str) -> bool,
}

/// The graph comes last, so that it is there only if the others are.
pub const FILES: [OutputFile; 4] = [
    OutputFile { name: "timeline.json", write: timeline::write, recognise: timeline::recognise },
    OutputFile { name: "report.html", write: page::write, recognise: page::recognise },
    OutputFile { name: "deps.dot", write: dot::write, recognise: dot::recognise },
    OutputFile { name: "deps.json", write: deps::write, recognise: deps::recognise },
];

/// The most tasks and edges in a picture. Viewers give up not far beyond.
const MOST_DRAWN_TASKS: usize = 100_000;
const MOST_DRAWN_EDGES: usize = 1_000_000;

/// One process.
pub struct Part {
    pub graph: Graph,
    timing: Timing,
    first_task: u64,
    has_several_gpus: bool,
    first_buffer: u64,
    /// The tasks in the pictures.
    drawn: Range<Index>,
    /// Each signature's name, as JSON.
    names: Vec<String>,
}

/// An edge of either sort.
#[derive(Clone, Copy)]
enum Edge<'a> {
    Explicit(&'a Explicit),
    Data(&'a Data),
}

impl Edge<'_> {
    fn pred(self) -> Index {
        match self {
            Self::Explicit(edge) => edge.pred,
            Self::Data(edge) => edge.conflict.earlier.task,
        }
    }

    fn succ(self) -> Index {
        match self {
            Self::Explicit(edge) => edge.succ,
            Self::Data(edge) => edge.later.task,
        }
    }

    fn kind(self) -> &'static str {
        match self {
            Self::Explicit(edge) => edge.means.name(),
            Self::Data(edge) => edge.conflict.hazard.name(),
        }
    }

    /// What stands out about it, if anything.
    fn remark(self) -> &'static str {
        match self {
            Self::Explicit(edge) if edge.is_needless_wait() => "needless",
            Self::Data(edge) if !edge.is_ordered => match Certainty::of(edge.conflict.earlier, edge.later) {
                Certainty::Certain => "race",
                Certainty::Conservative => "possible race",
                Certainty::Atomic => "atomics",
            },
            _ => "",
        }
    }
}

impl Part {
    fn id(&self, task: Index) -> u64 {
        self.first_task + u64::from(task)
    }

    fn task(&self, task: Index) -> &Task {
        &self.graph.capture.tasks[task as usize]
    }

    fn name(&self, task: &Task) -> &str {
        &self.names[task.signature as usize]
    }

    fn edges(&self) -> impl Iterator<Item = Edge<'_>> {
        self.graph.explicit.iter().map(Edge::Explicit).chain(self.graph.data.iter().map(Edge::Data))
    }

    fn drawn_tasks(&self) -> impl Iterator<Item = (Index, &Task)> {
        self.drawn.clone().map(|index| (index, self.task(index)))
    }

    fn drawn_edges(&self) -> impl Iterator<Item = Edge<'_>> {
        self.edges().filter(|edge| self.drawn.start <= edge.pred() && edge.succ() < self.drawn.end)
    }

    /// The lanes that have a task in the pictures, by stream.
    fn drawn_lanes(&self) -> Vec<Index> {
        let mut lanes: Vec<_> = self.drawn_tasks().map(|(_, task)| self.graph.capture.lane(task)).collect();
        lanes.sort_unstable_by_key(|&lane| self.graph.capture.lanes[lane as usize]);
        lanes.dedup();
        lanes
    }

    fn lane_name(&self, lane: Index) -> String {
        let has_queues = self.graph.capture.process.has_queues;
        let Lane { stream, branch } = self.graph.capture.lanes[lane as usize];
        let name = match (within_gpu(stream), branch) {
            (stream, _) if has_queues => format!("queue {stream}"),
            (0, 0) => "null stream".to_owned(),
            (stream, 0) => format!("stream {stream}"),
            (stream, branch) => format!("stream {stream}, branch {branch}"),
        };
        if self.has_several_gpus { format!("GPU {}: {name}", gpu_of(stream)) } else { name }
    }

    fn title(&self) -> String {
        let process = &self.graph.capture.process;
        format!("{} ({}) on {}", process.program.rsplit('/').next().unwrap_or_default(), process.pid, process.gpu)
    }

    /// Draws as many tasks from `start` on as there is room for, with the edges between them.
    fn choose_drawn(&mut self, start: Index, room: &mut Room) {
        let mut incoming = vec![0; (self.graph.capture.tasks.len() - start as usize).min(room.tasks)];
        for edge in self.edges().filter(|edge| edge.pred() >= start) {
            if let Some(count) = incoming.get_mut((edge.succ() - start) as usize) {
                *count += 1;
            }
        }
        self.drawn = start..start;
        for edges in incoming {
            if edges > room.edges {
                // Later processes are not drawn either, so that the pictures have no gap.
                room.tasks = 0;
                return;
            }
            room.tasks -= 1;
            room.edges -= edges;
            self.drawn.end += 1;
        }
    }
}

/// What the pictures can still take.
struct Room {
    tasks: usize,
    edges: usize,
}

pub struct Trace {
    pub parts: Vec<Part>,
    /// Times count from here.
    origin: u64,
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Trace {
    pub fn new(graphs: Vec<Graph>, first_drawn: usize) -> Self {
        let mut first_task = 0;
        let mut first_buffer = 0;
        let mut room = Room { tasks: MOST_DRAWN_TASKS, edges: MOST_DRAWN_EDGES };
        let origin =
            graphs.iter().map(|graph| graph.capture.process.began).filter(|&began| began > 0).min().unwrap_or(0);
        let part = |graph: Graph| {
            let tasks = graph.capture.tasks.len();
            let buffers = graph.capture.buffers.len();
            let names = graph.capture.signatures.iter().map(|signature| out::json(&signature.name)).collect();
            let has_several_gpus = graph.capture.lanes.iter().any(|lane| gpu_of(lane.stream) != 0);
            let timing = Timing::of(&graph);
            let mut part = Part { timing, graph, first_task, first_buffer, has_several_gpus, drawn: 0..0, names };
            part.choose_drawn(first_drawn.saturating_sub(first_task as usize).min(tasks) as Index, &mut room);
            first_task += tasks as u64;
            first_buffer += buffers as u64;
            part
        };
        Self { parts: graphs.into_iter().map(part).collect(), origin }
    }

    fn time(&self, time: u64) -> u64 {
        time.saturating_sub(self.origin)
    }

    fn is_partial(&self) -> bool {
        self.parts.iter().any(|part| part.graph.capture.is_partial)
    }

    /// Whose times these are.
    fn clock(&self) -> &'static str {
        if self.parts.iter().any(|part| part.graph.capture.process.has_host_times) { "host" } else { "emulator" }
    }

    fn clock_label(&self) -> &'static str {
        match self.clock() {
            "host" => "times were taken on the host, not by the GPU",
            _ => "times are the emulator's, not a GPU's",
        }
    }

    fn total(&self, count: impl Fn(&Part) -> usize) -> usize {
        self.parts.iter().map(count).sum()
    }

    fn remarks(&self, remark: &str) -> usize {
        self.total(|part| part.edges().filter(|edge| edge.remark() == remark).count())
    }

    /// What is missing from the pictures.
    fn caveats(&self) -> Vec<String> {
        let all = self.total(|part| part.graph.capture.tasks.len());
        let drawn = self.total(|part| part.drawn.len());
        let partial =
            self.is_partial().then(|| "partial: a capture is cut short, so tasks and edges are missing".to_owned());
        let cut = (drawn < all).then(|| {
            format!("the pictures show {drawn} of {all} tasks; `wavetank replay --first-task N` shows others")
        });
        partial.into_iter().chain(cut).collect()
    }

    pub fn summary(&self) -> Vec<String> {
        let tasks = counted(self.total(|part| part.graph.capture.tasks.len()), "task");
        let edges = counted(self.total(|part| part.graph.explicit.len() + part.graph.data.len()), "edge");
        let races = counted(self.remarks("race"), "racing edge");
        let needless = counted(self.remarks("needless"), "wait");
        let mut lines = vec![format!("{tasks}, {edges}, {races}, {needless} that no data needs")];
        let busiest = self.parts.iter().max_by_key(|part| part.timing.cost);
        if let Some(Part { timing, graph, .. }) = busiest.filter(|part| part.timing.cost > 0) {
            let [given, available] = timing.parallelism();
            let milliseconds = timing.critical.cost as f64 / 1e6;
            let (length, caveat) = match graph.capture.measure {
                Measure::Time => (format!("{milliseconds:.3} ms"), self.clock_label()),
                Measure::Work => {
                    (format!("{} units of work", timing.critical.cost), "by a count of the emulator's work")
                }
                Measure::Estimate => (format!("{milliseconds:.3} ms"), "by the timing model's estimates"),
            };
            let tasks = counted(timing.critical.tasks.len(), "task");
            lines.push(format!("critical path: {tasks}, {length}; parallelism {given:.2} as submitted, {available:.2} by the data ({caveat})"));
        }
        if let count @ 1.. = self.total(|part| part.graph.data.iter().filter(|edge| edge.is_conservative()).count()) {
            lines.push(format!("conservative: {} may not be real", counted(count, "data edge")));
        }
        lines.extend(self.caveats());
        lines
    }
}
