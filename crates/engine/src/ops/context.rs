//! What a handler can reach besides its own wave.

use std::{
    mem::MaybeUninit,
    sync::{Arc, Mutex},
};

use wavetank_jit::SPILL_BYTES;

use super::{Barriers, ClusterBarriers, Flow, Kernel, OpPtr, TraceKey, script::Part};
use crate::{
    fault::{FaultKind, Stray},
    guest_memory::RegionCache,
    observer::Observer,
    wave::{Extent, Row, Wave},
};

/// Called on the running thread when a wave interrupts the host, with the value of M0.
pub type Interrupt = Arc<dyn Fn(u32) + Send + Sync>;

/// Says whether the instruction at this guest address may stray in this way.
pub type Excuses = Arc<dyn Fn(Stray, u64) -> bool + Send + Sync>;

/// The most items that a lane holds of any operand of a matrix instruction.
pub(crate) const MOST_MATRIX_ITEMS: usize = 32;

/// The operands of a matrix instruction, widened to f32, an item per row. Other ops use it for results in the making.
pub(crate) struct Workspace {
    pub a: [Row; MOST_MATRIX_ITEMS],
    pub b: [Row; MOST_MATRIX_ITEMS],
    pub c: [Row; MOST_MATRIX_ITEMS],
    /// Integer products are summed from zero, and this C is added afterwards.
    pub integers: [Row; MOST_MATRIX_ITEMS],
    /// A and B as pairs of bf16.
    pub pairs: [[Row; MOST_MATRIX_ITEMS / 2]; 2],
}

impl Default for Workspace {
    fn default() -> Self {
        let rows = [Row::ZERO; _];
        Self { a: rows, b: rows, c: rows, integers: rows, pairs: [[Row::ZERO; _]; 2] }
    }
}

/// A barrier or a semaphore that all the waves of a launch share.
#[derive(Clone, Copy, Default)]
pub(crate) struct SyncResource {
    /// The waves at the barrier, or in the semaphore's queue.
    pub waiting: u32,
    /// How often the barrier has opened, or the semaphore's value.
    pub count: u32,
}

/// Why a wave left off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Stop {
    Ended,
    Barrier,
    /// It has had its share of time.
    Preempted,
    /// It is waiting for memory to change.
    Polling,
    Faulted,
}

/// Prime, because functions are aligned.
const REMEMBERED_JUMPS: usize = 13;

/// The state of one time slice.
pub(crate) struct Context<'a> {
    /// Lane offsets, spilled for a gather or a scatter.
    pub offsets: Row,
    pub kernel: &'a Kernel,
    pub regions: RegionCache<'a>,
    /// The running workgroup's LDS.
    pub lds: Vec<u8>,
    pub lds_extent: Extent,
    pub matrix: &'a mut Workspace,
    /// The work left in the time slice; see `Emitter::charge`.
    pub budget: i64,
    /// The running wave gives way at its first jump with a budget below this.
    pub floor: i64,
    pub observer: Option<&'a mut dyn Observer>,
    /// What that has asked for.
    pub events: crate::observer::Events,
    /// The running workgroup's part in a script, and the addresses of that script's next cue and of its rows.
    pub part: Part,
    pub cue: usize,
    pub script_rows: usize,
    /// Takes the place of a wave when a script is played to the observer.
    pub stand_in: Option<Box<Wave>>,
    pub interrupt: Option<&'a Interrupt>,
    pub excuses: Option<&'a Excuses>,
    /// By number, as far as they have been used.
    pub global_sync: &'a Mutex<Vec<SyncResource>>,
    /// The running workgroup's, if its kernel can have named barriers or a cluster.
    pub barriers: Option<Box<Barriers>>,
    pub cluster_barriers: &'a ClusterBarriers,
    /// A barrier that waves poll has been signalled, so the workgroup has not stalled.
    pub has_signalled: bool,
    /// Where the wave that just stopped goes on.
    pub resume: Option<OpPtr>,
    /// A wave has asked about the barrier.
    pub has_question: bool,
    /// The observer has ended the time slice.
    pub is_halted: bool,
    pub stopped: Stop,
    pub fault: Option<(FaultKind, Option<u32>)>,
    pub jumps: [Option<(TraceKey, OpPtr)>; REMEMBERED_JUMPS],
    pub spills: MaybeUninit<[Row; SPILL_BYTES / size_of::<Row>()]>,
}

impl Context<'_> {
    #[inline(always)]
    pub fn stop(&mut self, reason: Stop) -> Flow {
        self.stopped = reason;
        Flow::Stop
    }

    #[cold]
    pub fn fail(&mut self, kind: FaultKind, lane: Option<usize>) -> Flow {
        self.fault = Some((kind, lane.map(|lane| lane as u32)));
        self.stop(Stop::Faulted)
    }

    /// Tells any observer of a step that no script has a place for.
    pub fn tell_unscripted(&mut self, wave: &Wave, tell: impl FnOnce(&mut dyn Observer)) {
        self.depart(wave);
        self.part = Part::Nothing;
        if let Some(observer) = &mut self.observer {
            tell(*observer);
        }
    }

    /// The code for a jump whose destination is only known now.
    pub fn trace(&mut self, key: TraceKey) -> OpPtr {
        match &mut self.jumps[key.address as usize % REMEMBERED_JUMPS] {
            Some((known, target)) if *known == key => *target,
            entry => entry.insert((key, self.kernel.trace(key))).1,
        }
    }
}
