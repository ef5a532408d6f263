//! What a handler can reach besides its own wave.

use std::{mem::MaybeUninit, sync::Mutex};

use wavetank_jit::SPILL_BYTES;

use super::{Interrupt, StrayLoadExcuse, workgroup::Workgroup};
use crate::{
    FaultKind, Kernel, Observer,
    code::{Flow, OpPtr, TraceKey},
    matrix::Workspace,
    memory::{GlobalSync, RegionCache},
    wave::Row,
};

/// One thread's buffers, kept between turns and launches so that a small launch allocates little.
#[derive(Default)]
pub struct Worker {
    pub(super) spare: Option<Workgroup>,
    pub(super) matrix: Box<Workspace>,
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

/// The state of one turn.
pub(crate) struct Context<'a> {
    /// Lane offsets, spilled for a gather or a scatter.
    pub offsets: Row,
    pub kernel: &'a Kernel,
    pub regions: RegionCache<'a>,
    /// The running workgroup's LDS.
    pub lds: Vec<u8>,
    /// Its address and size, for compiled code.
    pub lds_extent: [usize; 2],
    pub matrix: &'a mut Workspace,
    /// The work left in the turn; see `Emitter::charge`.
    pub budget: i64,
    /// The running wave gives way at its first jump with a budget below this.
    pub floor: i64,
    pub observer: Option<&'a mut dyn Observer>,
    /// What that has asked for.
    pub events: crate::Events,
    pub interrupt: Option<&'a Interrupt>,
    pub excuses_stray_load: Option<&'a StrayLoadExcuse>,
    pub global_sync: &'a Mutex<GlobalSync>,
    /// Where the wave that just stopped goes on.
    pub resume: Option<OpPtr>,
    /// A wave has asked about the barrier.
    pub has_question: bool,
    pub stopped: Stop,
    pub(super) fault: Option<(FaultKind, Option<u32>)>,
    pub(super) jumps: [Option<(TraceKey, OpPtr)>; REMEMBERED_JUMPS],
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

    /// The code for a jump whose destination is only known now.
    pub fn trace(&mut self, key: TraceKey) -> OpPtr {
        match &mut self.jumps[key.address as usize % REMEMBERED_JUMPS] {
            Some((known, target)) if *known == key => *target,
            entry => entry.insert((key, self.kernel.trace(key))).1,
        }
    }
}
