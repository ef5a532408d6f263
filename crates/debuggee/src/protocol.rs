//! What the debugger and a program's processes tell each other, as one line of JSON for each message.
//!
//! A process that uses the GPU connects, and waits for a [`Request::Setup`]. Once it has said [`Notice::Stopped`], it gives
//! one [`Notice::Answer`] for each [`Request::Ask`] and [`Request::Resume`]. It is stopped until it has accepted one of the latter.

use std::io::{self, BufRead, Write};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
pub use wavetank_check::Source;

/// Names the debugger's socket.
pub const SOCKET_VARIABLE: &str = "WAVETANK_INTERNAL_DEBUGGER";

/// Writes one message.
pub fn send(mut out: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    out.write_all(&line)
}

/// The messages of `input`, up to its end or the first that cannot be read.
pub fn messages<T: DeserializeOwned>(input: impl BufRead) -> impl Iterator<Item = T> {
    input.lines().map_while(|line| serde_json::from_str(&line.ok()?).ok())
}

/// From the debugger.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Where to stop from now on.
    Setup(Setup),
    /// Stop as soon as a wave runs, or give up a search.
    Pause,
    /// Go on.
    Resume(Focus, Motion),
    /// Look at the stopped launch, or change it.
    Ask(Focus, Query),
}

/// From a process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Notice {
    /// A launch has stopped.
    Stopped(Stop),
    /// A breakpoint has matched some code.
    Bound {
        /// Its number.
        id: u32,
        /// The line of that code, if it has one.
        line: Option<u32>,
    },
    /// The answer to a request, or why it is refused.
    Answer(Result<Answer, String>),
}

/// Where to stop.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Setup {
    /// Those that are enabled.
    pub breakpoints: Vec<Breakpoint>,
    /// Patterns for the kernels whose launches are recorded even if they have no breakpoint.
    pub recorded: Vec<String>,
    /// In the first that a process gets: it starts as if it had had a [`Request::Pause`].
    pub is_pausing: bool,
}

/// A breakpoint or a watchpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Breakpoint {
    /// Its number.
    pub id: u32,
    /// What sets it off.
    pub trigger: Trigger,
    /// An expression that must hold in one of the lanes concerned.
    pub condition: Option<String>,
}

/// What sets a breakpoint off.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Trigger {
    /// `file` is a path, or the end of one.
    Line {
        file: String,
        line: u32,
    },
    /// The start of the kernels and functions that match a pattern, past their prologues.
    Function(String),
    /// So many bytes into those.
    Instruction {
        function: String,
        offset: u64,
    },
    /// The instruction at a guest address.
    Address(u64),
    Watch(Watched, Use),
}

/// The accesses that a watchpoint is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Use {
    Write,
    Read,
    Any,
}

/// Bytes to watch.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Watched {
    /// A flat address.
    pub address: u64,
    /// How many there are.
    pub size: u64,
    /// The type of each number in them.
    pub element: String,
    /// Whose LDS or scratch they are in, if either.
    pub owner: Option<Owner>,
}

/// One lane of one launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Owner {
    pub launch: u64,
    pub thread: u64,
    pub lane: usize,
}

/// What the user is looking at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Focus {
    /// A wave, by its place among all those of the launch, counted from 1. None is left once a launch has ended.
    pub thread: Option<u64>,
    /// One of its lanes.
    pub lane: usize,
    /// One of its frames, innermost first.
    pub frame: usize,
}

/// How far to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Distance {
    /// To a breakpoint.
    Continue,
    /// To the next line, into calls.
    Step,
    /// To the next line, over calls.
    Next,
    /// One instruction.
    StepInstruction,
    /// One instruction, or one call.
    NextInstruction,
    /// Out of the frame. Out of a kernel's is to the end of the launch.
    Finish,
}

/// How to go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Motion {
    Forward(Distance),
    Backward(Distance),
    /// To where so many instructions had run.
    To(u64),
}

/// Why a launch has stopped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Cause {
    Breakpoint(u32),
    Watchpoint(u32),
    Step,
    Pause,
    Fault,
    Finding,
    EndOfLaunch,
    StartOfHistory,
}

/// A stopped launch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stop {
    /// Why.
    pub cause: Cause,
    /// More about that, in lines.
    pub notes: Vec<String>,
    /// Its kernel's name.
    pub kernel: String,
    /// How many instructions it has run, if it is recorded.
    pub time: Option<u64>,
    /// The wave and the lane concerned.
    pub focus: Focus,
}

/// Named values that belong together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Group {
    /// The frame's parameters.
    Arguments,
    /// Its other variables.
    Locals,
    /// The ids of the workgroup and of the work-item.
    Ids,
    /// EXEC, the conditions and the scalar registers.
    Scalars,
    /// The vector and accumulation registers.
    Vectors,
    /// The addresses, mask and values of each load and store on the frame's line.
    Accesses,
}

/// A question about a stopped launch. A `format` is one of gdb's letters, a type's name, or empty.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Query {
    Threads,
    Frames,
    Values {
        group: Group,
        format: String,
    },
    /// With `in_all_lanes`, or for a vector register, there is a value for each lane.
    Evaluate {
        expression: String,
        format: String,
        in_all_lanes: bool,
    },
    Assign {
        target: String,
        value: String,
    },
    /// `count` numbers of one type, from where `expression` points.
    Examine {
        expression: String,
        count: u64,
        format: String,
    },
    /// `count` instructions, of which the first is `skip` after the one at `address`. Those that do not exist are left out.
    Disassemble {
        address: u64,
        skip: i64,
        count: u64,
    },
    /// The bytes that an expression names.
    Watchable(String),
    /// Who wrote what an expression names, or with `#N`, an input that an earlier answer has numbered.
    Origin(String),
    /// The operand of a matrix instruction that starts at a register, or with none, all of them.
    Matrix(String),
}

/// The answer to a request.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Answer {
    Resumed,
    Threads(Vec<Thread>),
    Frames(Vec<Frame>),
    Values(Vec<Shown>),
    Instructions(Vec<Listed>),
    Watched(Watched),
    Lines(Vec<String>),
}

/// A resident wave.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Thread {
    pub number: u64,
    pub workgroup: [u32; 3],
    pub wave: u32,
    /// What it is waiting for, or empty.
    pub waits: String,
    pub lanes: usize,
    pub exec: u64,
    pub frame: Frame,
}

/// A call, or an inlined one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Frame {
    pub function: String,
    pub source: Option<Source>,
    pub address: u64,
}

/// A value, in words.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Shown {
    pub name: String,
    pub value: String,
    pub type_name: String,
    /// What names it, if anything does.
    pub expression: Option<String>,
    /// Its lanes, elements or members.
    pub parts: Vec<Shown>,
}

/// An instruction in a listing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Listed {
    pub address: u64,
    pub function: String,
    pub offset: u64,
    pub text: String,
    pub source: Option<Source>,
}
