//! What a capture says. These types are the file's format: a change to them needs a new [version](crate::record).

use std::{ops::Range, sync::LazyLock, time::Instant};

use serde::{Deserialize, Serialize};

use crate::Ranges;

/// An instant in nanoseconds, on a clock that all processes share.
pub fn time_of(instant: Instant) -> u64 {
    static ANCHOR: LazyLock<(Instant, u64)> = LazyLock::new(|| {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is to a live value.
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
        (Instant::now(), time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    });
    let (anchor, time_of_anchor) = *ANCHOR;
    time_of_anchor + instant.duration_since(anchor).as_nanos() as u64
}

/// The time now, on that clock.
pub fn now() -> u64 {
    time_of(Instant::now())
}

/// Something that a device did.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    /// A task was accepted. These come in the order of their numbers, which count from 1.
    Submitted(Submission),
    /// The host has seen these tasks finish, so whatever is submitted from now on comes after them.
    Awaited(Vec<u64>),
    /// A task that has [`Work`] has ended.
    Finished(Completion),
    /// The same, from an emulator, which knows more of it. This and what follows are new in version 2.
    Weighed(Completion, Weight),
    /// A label for tasks. Labels count from 0 in the order of these.
    Label(Label),
}

/// How much a task has done. Unlike its time, that is the same in each run.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Weight {
    /// In the `measure`.
    pub cost: u64,
    /// All the tasks of a process have the same.
    pub measure: Measure,
    /// The number of its [`Label`].
    pub label: Option<u32>,
}

/// What the costs of tasks are given in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Measure {
    /// The nanoseconds that they took. It stands in for the others in a capture that has no weights.
    #[default]
    Time,
    /// A count in which one plain instruction of a wave is about 1.
    Work,
    /// The timing model's nanoseconds.
    Estimate,
}

impl Measure {
    /// As `deps.json` calls it.
    pub fn name(self) -> &'static str {
        ["ns", "work", "estimated_ns"][self as usize]
    }
}

/// What the program calls a launch's arguments, and where it has made the launch.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Label {
    /// A name that is not known is empty.
    pub arguments: Vec<String>,
    /// As `file:line`.
    pub launched_at: Option<String>,
}

/// An event, or one of the two messages that frame a capture.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    Begin(Process),
    Event(Event),
    /// How many messages each queue took before this one, and the number of the last task.
    End {
        messages: Vec<u64>,
        tasks: u64,
    },
}

/// Who made a capture.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Process {
    /// Its process id.
    pub pid: u32,
    /// Its program's name.
    pub program: String,
    /// The GPU that it saw.
    pub gpu: String,
    /// Whether its lanes are HSA queues, not HIP streams.
    pub has_queues: bool,
    /// Whether the times were taken on the host, beside a GPU that may be real.
    pub has_host_times: bool,
    /// When the capture began.
    pub began: u64,
}

impl Process {
    /// This process, with streams on an emulated `gpu`.
    pub fn current(gpu: &str) -> Self {
        let program = std::env::args_os().next().unwrap_or_default().to_string_lossy().into_owned();
        Self { pid: std::process::id(), program, gpu: gpu.to_owned(), began: now(), ..Self::default() }
    }
}

/// How the runtime makes one task wait for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wait {
    /// By the order of a stream, or by the null stream's rules.
    Stream,
    /// By an event or a signal.
    Event,
    /// By an edge of a graph.
    Graph,
}

/// A stream's number has its GPU's ordinal from this bit on.
pub const GPU_SHIFT: u32 = 32;

/// The GPU of a stream.
pub(crate) fn gpu_of(stream: u64) -> u64 {
    stream >> GPU_SHIFT
}

/// A stream's number, less its GPU.
pub(crate) fn within_gpu(stream: u64) -> u64 {
    stream % (1 << GPU_SHIFT)
}

/// A task, as it was submitted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Submission {
    /// Its place among the process's tasks.
    pub number: u64,
    /// Its stream or queue, whose tasks run in order.
    pub stream: u64,
    /// Not 0 for the nodes of a graph that run beside the stream. Each branch's tasks run in order.
    pub branch: u32,
    /// When it was submitted.
    pub time: u64,
    /// The numbers of the tasks that it waits for. They lead to the one before it in its stream or branch.
    pub after: Vec<(u64, Wait)>,
    /// `None` if it only keeps a place in the order, as an event does.
    pub work: Option<Work>,
}

/// The name of the kernels with which ROCr copies and fills.
pub const RUNTIME_COPY: &str = "(ROCr's copy or fill)";

/// The kinds of [`Work`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum TaskKind {
    Kernel,
    Copy,
    Fill,
    /// One of torch's own, which the host computes.
    Operator,
    /// Memory is allocated or freed in a stream's order, which counts as writing all of it.
    Allocator,
}

impl TaskKind {
    /// What a kernel of this name does. AMD's runtime copies and fills with kernels of its own.
    pub fn of_kernel(name: &str) -> Self {
        match name.strip_prefix("__amd_rocclr_") {
            Some(verb) if verb.starts_with("copy") => Self::Copy,
            Some(verb) if verb.starts_with("fill") => Self::Fill,
            _ if name == RUNTIME_COPY => Self::Copy,
            _ => Self::Kernel,
        }
    }

    /// As reports call it.
    pub fn name(self) -> &'static str {
        ["kernel", "copy", "fill", "operator", "allocator"][self as usize]
    }
}

/// What a task does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Work {
    /// What sort of thing.
    pub kind: TaskKind,
    /// A kernel's name as it was written, or a few words on a copy or a fill.
    pub name: String,
    /// In workgroups. For a copy or a fill, its bytes, rows and slices.
    pub grid: [u64; 3],
    /// In work-items.
    pub workgroup: [u32; 3],
    /// The size of each explicit argument.
    pub argument_sizes: Vec<u32>,
    /// Their bytes, one after another.
    pub arguments: Vec<u8>,
}

impl Work {
    /// A launch whose explicit arguments lie at `ranges` of `segment`.
    pub fn kernel(
        name: String,
        grid: [u64; 3],
        workgroup: [u32; 3],
        segment: &[u8],
        ranges: impl Iterator<Item = Range<usize>>,
    ) -> Self {
        let values: Vec<_> = ranges.map_while(|range| segment.get(range)).collect();
        let argument_sizes = values.iter().map(|value| value.len() as u32).collect();
        Self { kind: TaskKind::of_kernel(&name), name, grid, workgroup, argument_sizes, arguments: values.concat() }
    }

    /// Each aligned word of each argument, with the argument's index. Any of them may be a pointer.
    pub fn words(&self) -> impl Iterator<Item = (u16, u64)> {
        split_arguments(&self.argument_sizes, &self.arguments)
            .zip(0..)
            .flat_map(|(bytes, index)| bytes.as_chunks().0.iter().map(move |&word| (index, u64::from_le_bytes(word))))
    }
}

pub(crate) fn split_arguments<'a>(sizes: &'a [u32], mut bytes: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    sizes.iter().map_while(move |&size| bytes.split_off(..size as usize))
}

/// How far a task came.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Status {
    Completed,
    Faulted,
    Unfinished,
}

/// The end of a task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Completion {
    /// The task.
    pub number: u64,
    /// When it began to run.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// How it ended.
    pub status: Status,
    /// One for each buffer that it touched.
    pub accesses: Vec<Access>,
}

/// An allocation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Buffer {
    /// Never reused within a process, although addresses are.
    pub id: u64,
    /// Of the first byte.
    pub address: u64,
    /// In bytes.
    pub size: u64,
    /// What reports call it, such as `device buffer`.
    pub kind: std::borrow::Cow<'static, str>,
}

/// What a task did to one buffer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Access {
    /// The buffer.
    pub buffer: Buffer,
    /// The first argument that points into it.
    pub argument: Option<u16>,
    /// Offsets in the buffer. An atomic both reads and writes.
    pub reads: Ranges,
    /// Likewise.
    pub writes: Ranges,
    /// It writes, and only with atomics.
    pub is_atomic: bool,
    /// The ranges may hold bytes that were not touched.
    pub is_conservative: bool,
}
