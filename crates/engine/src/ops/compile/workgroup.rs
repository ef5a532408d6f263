//! Compiles a short workgroup as a whole: all of its waves, from their start to their end, as one function.
//!
//! In such a kernel, starting a wave and passing a barrier cost more than the work. Here they cost nothing. The waves are
//! followed in the order in which the scheduler runs them, each with its work-item ids as constants. Whatever depends on
//! those alone folds away, which is most masks, branches and LDS addresses. A branch that does not fold is assumed to go
//! the way it nearly always has, under a guard. LDS is not touched: each of its dwords is known as a lane of some value.
//!
//! Nothing is written until every guard has held: no register at all, and global memory only at the end. So if a guard
//! fails, the workgroup simply runs in the usual way. A load that follows a store is guarded against overlapping it.
//!
//! It gives up on an op with no rule, an LDS address or an EXEC there that is not known, scratch, and long code.

use std::sync::{
    OnceLock,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use wavetank_jit::{Builder, Code, Condition, Exit, Int, Lanes};

use super::{
    Segment, Store,
    segment::{Course, Registers},
};
use crate::{
    ops::{Context, Handler, Kernel, OpPtr, Stop},
    wave::{Arrival, Row, Slot, Wave, row},
};

/// Of all waves together. Longer code would not stay in the host's cache of decoded instructions.
const MOST_OPS: usize = 1600;
/// The most pairs of a store and a later load.
const MOST_PAIRS: usize = 400;
/// Compiling it pays after this many times as many workgroups as a run of ops needs runs.
const THRESHOLD_FACTOR: u64 = 4;

/// What sets one wave of a workgroup apart when it starts.
pub(crate) struct WaveStart {
    pub ids: Row,
    pub scalars: Vec<(Slot, u32)>,
}

/// A dword of LDS.
#[derive(Clone, Copy)]
pub(crate) struct LaneOf<'a> {
    pub value: Lanes<'a>,
    pub lane: u32,
}

/// Some of the host's bytes.
struct Touched<'a> {
    start: Int<'a>,
    size: Int<'a>,
}

struct LoadedWord<'a> {
    address: Int<'a>,
    offset: i32,
    value: Int<'a>,
}

/// What has been learnt of the workgroup so far.
pub(crate) struct Unrolling<'a> {
    /// By dword. None has not been written.
    pub lds: Vec<Option<LaneOf<'a>>>,
    pub(super) failure: Exit,
    pub(super) stores: Vec<Store<'a>>,
    written: Vec<Touched<'a>>,
    pairs: usize,
    words: Vec<LoadedWord<'a>>,
    /// What the last op did, if it did not fall through.
    target: Option<OpPtr>,
    stop: Option<Stop>,
    cost: u32,
}

impl<'a> Unrolling<'a> {
    pub(super) fn jump(&mut self, target: OpPtr, cost: u32) {
        self.target = Some(target);
        self.cost += cost;
    }

    pub(super) fn stop(&mut self, reason: Stop, cost: u32) {
        self.stop = Some(reason);
        self.cost += cost;
    }

    /// Notes a global access. For a load, returns the conditions under which no earlier store touches it.
    pub(super) fn keep_apart(&mut self, start: Int<'a>, size: Int<'a>, stores: bool) -> Vec<Int<'a>> {
        if stores {
            self.written.push(Touched { start, size });
            return Vec::new();
        }
        self.pairs += self.written.len();
        let is_apart =
            |store: &Touched<'a>| (start + (size - 1) - store.start).is(Condition::NotBelow, size + store.size - 1);
        self.written.iter().map(is_apart).collect()
    }

    /// Every wave loads the same arguments, and no store has been made yet.
    pub(super) fn load_word(&mut self, builder: &'a Builder, address: Int<'a>, offset: i32) -> Int<'a> {
        if let Some(earlier) = self.words.iter().find(|word| word.address == address && word.offset == offset) {
            return earlier.value;
        }
        let value = builder.load_word(address, offset);
        self.words.push(LoadedWord { address, offset, value });
        value
    }
}

struct Unrolled<'a> {
    registers: Registers<'a>,
    next: OpPtr,
    stop: Stop,
}

impl<'a> Segment<'a> {
    fn unrolling(&mut self) -> &mut Unrolling<'a> {
        self.workgroup().expect("this file only compiles workgroups")
    }

    fn start_wave(&mut self, entry: OpPtr, start: &WaveStart) -> Unrolled<'a> {
        self.set_row(row::V0, &start.ids);
        for &(slot, value) in &start.scalars {
            self.set(slot, self.builder.word(value));
        }
        self.set_field(ARRIVAL, self.builder.word(Arrival::None as u32));
        Unrolled { registers: std::mem::take(&mut self.registers), next: entry, stop: Stop::Preempted }
    }

    /// Follows a wave up to its next stop.
    fn follow(&mut self, wave: &mut Unrolled<'a>, ops_left: &mut usize) -> Option<()> {
        std::mem::swap(&mut self.registers, &mut wave.registers);
        wave.stop = loop {
            *ops_left = ops_left.checked_sub(1)?;
            self.take_in(wave.next.get())?;
            // SAFETY: a trace's last op jumps or ends the wave, and nothing is read after that.
            wave.next = self.unrolling().target.take().unwrap_or_else(|| unsafe { wave.next.next() });
            if let Some(stop) = self.unrolling().stop.take() {
                break stop;
            }
        };
        // The scheduler can open a split barrier while a wave is between its halves. That is not followed here.
        if wave.stop == Stop::Preempted && self.field(ARRIVAL).constant() != Some(Arrival::None as u64) {
            return None;
        }
        std::mem::swap(&mut self.registers, &mut wave.registers);
        self.builder.end_block();
        Some(())
    }
}

const ARRIVAL: usize = std::mem::offset_of!(Wave, arrival);

fn compile(kernel: &Kernel, entry: OpPtr, starts: &[WaveStart], lds_bytes: usize) -> Option<Code> {
    let builder = Builder::default();
    let unrolling = Unrolling {
        lds: vec![None; lds_bytes / 4],
        failure: Exit::Return(entry.location(), 0),
        stores: Vec::new(),
        written: Vec::new(),
        pairs: 0,
        words: Vec::new(),
        target: None,
        stop: None,
        cost: 0,
    };
    let mut segment = Segment::new(&builder, kernel, Course::Workgroup(unrolling));
    let mut waves: Vec<_> = starts.iter().map(|start| segment.start_wave(entry, start)).collect();
    let mut ops_left = MOST_OPS;
    while waves.iter().any(|wave| wave.stop != Stop::Ended) {
        // A barrier opens once no wave has anything else to do.
        let runnable =
            if waves.iter().any(|wave| wave.stop == Stop::Preempted) { Stop::Preempted } else { Stop::Barrier };
        for wave in waves.iter_mut().filter(|wave| wave.stop == runnable) {
            segment.follow(wave, &mut ops_left)?;
        }
    }
    let unrolling = segment.unrolling();
    if unrolling.pairs > MOST_PAIRS {
        return None;
    }
    unrolling.stores.iter().for_each(|store| store.emit(&builder));
    let exit = Exit::Return(0, unrolling.cost);
    Code::new(&[segment.function(exit)?])
}

/// The code for a kernel's workgroups of one shape.
#[derive(Default)]
pub(crate) struct WholeWorkgroup {
    /// How many have run in the usual way. Threads may lose each other's counts.
    interpreted: AtomicU64,
    /// How many the code has run.
    pub completed: AtomicU64,
    code: OnceLock<Option<Code>>,
}

impl WholeWorkgroup {
    /// The code, if there is any yet. `upcoming` workgroups are about to run.
    pub fn code(
        &self,
        kernel: &Kernel,
        entry: OpPtr,
        upcoming: u64,
        lds_bytes: usize,
        starts: impl FnOnce() -> Vec<WaveStart>,
    ) -> Option<WorkgroupCode> {
        if self.code.get().is_none() {
            let so_far = self.interpreted.load(Relaxed);
            self.interpreted.store(so_far + upcoming, Relaxed);
            if so_far < THRESHOLD_FACTOR * u64::from(kernel.compile_after?) {
                return None;
            }
        }
        let code = self.code.get_or_init(|| compile(kernel, entry, &starts(), lds_bytes)).as_ref()?;
        // SAFETY: the function has a handler's signature, and the kernel keeps it for as long as its ops.
        Some(WorkgroupCode { run: unsafe { std::mem::transmute::<*const u8, Handler>(code.entries().next()?) }, entry })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct WorkgroupCode {
    run: Handler,
    entry: OpPtr,
}

impl WorkgroupCode {
    /// Runs the workgroup whose first wave's scalars `wave` has. If this says no, nothing has changed.
    #[inline(always)]
    pub fn run(self, wave: &mut Wave, cx: &mut Context) -> bool {
        // SAFETY: it was compiled for this CPU.
        unsafe { (self.run)(wave, self.entry, cx) }.is_none()
    }
}
