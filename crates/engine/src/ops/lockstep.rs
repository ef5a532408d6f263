//! Keeps waves roughly in step just after a barrier, as they are on a GPU.
//!
//! Shipped code leans on this. In rocSOLVER's Cholesky kernel, every wave reads a pivot after a barrier, and one of them
//! then replaces it, with no barrier between. That is a race, which the checker reports. But a GPU's waves leave a barrier
//! within a few cycles of each other, and the store needs the loaded value, so it comes after every read. Running each wave
//! from one barrier to the next would put the first wave's store before the others' reads.
//!
//! So the waves meet once more after each barrier: at the first store that follows a load from the same memory. A wave
//! gives way there, and makes the store in the next round, when the others have had their go. A wave that branches over
//! that store gives way at its next access instead, so that it still comes after the store, as it would without this. A
//! load that is branched over counts too, since other waves make it.
//!
//! All of this is decided while code is pre-decoded: how far a wave has come is a part of a trace's key. Code with no such
//! store pays nothing. It is a likeness, and no guarantee: later stores are not held back, and nothing is before the first
//! barrier.

use wavetank_isa::{Inst, Traffic};

use super::{Body, Context, Emitter, Flow, Kernel, Op, Stop, plain_handler};
use crate::{simd::Simd, wave::Wave};

/// A longer branch is taken to leave the region, not to pass over a part of it.
const MOST_SKIPPED_BYTES: u64 = 1024;

/// How far a wave has come since a barrier, in its use of one memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Phase {
    /// It has left a barrier, and passed no load.
    Released,
    /// It has passed a load.
    Reading,
    /// It has then branched over a store, at which other waves may be giving way.
    PastStore,
    /// It has given way already, or has met no barrier.
    Apart,
}

impl Phase {
    fn must_give_way(self, traffic: Traffic) -> bool {
        match self {
            Self::Reading => traffic.writes,
            Self::PastStore => traffic.writes || traffic.reads,
            Self::Released | Self::Apart => false,
        }
    }

    fn after_running(self, traffic: Traffic) -> Self {
        if self.must_give_way(traffic) { Self::Apart } else { self.after_passing(traffic) }
    }

    fn after_passing(self, traffic: Traffic) -> Self {
        match self {
            Self::Released if traffic.reads => Self::Reading,
            Self::Reading if traffic.writes => Self::PastStore,
            _ => self,
        }
    }
}

/// Where a wave is on its way from a barrier to the meeting that follows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Lockstep {
    is_wanted: bool,
    lds: Phase,
    global: Phase,
}

impl Lockstep {
    pub fn at_start(is_wanted: bool) -> Self {
        Self { is_wanted, lds: Phase::Apart, global: Phase::Apart }
    }

    pub fn leave_barrier(&mut self) {
        if self.is_wanted {
            self.lds = Phase::Released;
            self.global = Phase::Released;
        }
    }

    fn is_apart(self) -> bool {
        self.lds == Phase::Apart && self.global == Phase::Apart
    }

    /// The state of a wave that branches from `start` to `end`.
    pub fn after_branch(mut self, kernel: &Kernel, start: u64, end: u64) -> Self {
        if self.is_apart() || end.wrapping_sub(start) > MOST_SKIPPED_BYTES {
            return self;
        }
        let mut address = start;
        while address < end
            && let Ok(inst) = kernel.instruction_at(address)
        {
            let memory = inst.memory_use();
            self.lds = self.lds.after_passing(memory.lds);
            self.global = self.global.after_passing(memory.global);
            address += inst.size() as u64;
        }
        self
    }
}

struct GiveWay;

impl Body for GiveWay {
    #[inline(always)]
    fn run<V: Simd>(_: &mut Wave, _: &Op, cx: &mut Context) -> Flow {
        cx.stop(Stop::Preempted)
    }
}

/// Comes before the ops of `inst`, and makes the wave give way there if it must.
pub(crate) fn keep_in_step(e: &mut Emitter, inst: &Inst) {
    let before = e.lockstep;
    if before.is_apart() {
        return;
    }
    let memory = inst.memory_use();
    if before.lds.must_give_way(memory.lds) || before.global.must_give_way(memory.global) {
        e.push(Op::new(plain_handler::<GiveWay>()));
        e.compile_as(|segment, _| segment.stop(Stop::Preempted, 0));
        e.resume_at_next();
    }
    e.lockstep.lds = before.lds.after_running(memory.lds);
    e.lockstep.global = before.global.after_running(memory.global);
}
