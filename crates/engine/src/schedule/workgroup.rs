//! One resident workgroup. Its waves take turns on one thread, so LDS needs no locks.

use super::{Dispatch, entry::Entry, seat::Seat, shuffle::Shuffle};
use crate::{
    fault::{Fault, Position},
    observer::Events,
    ops::{
        Barriers, Context, OpPtr, Stop,
        compile::WorkgroupCode,
        script::{Part, no_cue},
    },
    wave::{Arrival, BarrierState, Extent, Wave},
};

/// The work that a wave does before the others of its workgroup get a go.
const WAVE_QUANTUM: i64 = 25_000;
const MOST_WAVES: usize = 32;

/// What a suspended wave is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaveState {
    /// Computing.
    Running,
    /// Waiting for the rest of its workgroup.
    AtBarrier,
    /// Sleeping, or reading the same value again and again.
    Polling,
}

/// A workgroup that has started and not finished.
pub struct Resident<'a> {
    /// Its place in the grid.
    pub index: u64,
    /// Those that have not ended.
    pub waves: Vec<ResidentWave<'a>>,
    /// Its LDS.
    pub lds: &'a mut [u8],
}

/// One of its waves.
pub struct ResidentWave<'a> {
    /// Its registers.
    pub wave: &'a mut Wave,
    /// What it is doing.
    pub state: WaveState,
    /// The guest address of the instruction that it runs next, or that it waits or has faulted at.
    pub address: u64,
}

/// Why a workgroup left off.
pub(super) enum Pause {
    Finished,
    /// The time slice is over.
    Preempted,
    /// The observer has ended the time slice.
    Halted,
    /// It cannot go on until something else runs.
    Stalled,
}

/// The storage that a workgroup needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Shape {
    pub waves: usize,
    vgprs: u32,
    is_wave32: bool,
    scratch_dwords: usize,
    pub lds_bytes: usize,
}

impl Shape {
    pub fn new(dispatch: &Dispatch, entry: &Entry) -> Self {
        Self {
            waves: entry.most_waves(),
            vgprs: dispatch.kernel.vgprs,
            is_wave32: dispatch.kernel.wave_size.lanes() == 32,
            scratch_dwords: dispatch.scratch_bytes.div_ceil(4) as usize,
            lds_bytes: dispatch.lds_bytes.next_multiple_of(dispatch.kernel.target.info().lds_granule) as usize,
        }
    }
}

/// Where a wave goes on, and why it stopped.
#[derive(Clone, Copy)]
struct Progress {
    next: OpPtr,
    stop: Stop,
}

impl Progress {
    /// Where `wave` is, unless it has ended.
    fn position(self, wave: &Wave) -> Option<(Position, WaveState)> {
        match self.stop {
            Stop::Ended => None,
            Stop::Faulted => Some((wave.position, WaveState::Running)),
            Stop::Barrier => Some((wave.position, WaveState::AtBarrier)),
            Stop::Polling => Some((wave.position, WaveState::Polling)),
            Stop::Preempted => {
                Some((Position { address: self.next.get().address, ..wave.position }, WaveState::Running))
            }
        }
    }
}

/// A copy has no part in a script, as a launch that is copied has no scripts.
#[derive(Default)]
struct ParkedPart(Part);

impl Clone for ParkedPart {
    fn clone(&self) -> Self {
        Self::default()
    }
}

#[derive(Clone)]
pub(super) struct Workgroup {
    shape: Shape,
    waves: Vec<Wave>,
    /// One for each wave that has started.
    progress: Vec<Progress>,
    lds: Vec<u8>,
    pub barriers: Option<Box<Barriers>>,
    /// Its place in the grid.
    index: u64,
    shuffle: Option<Shuffle>,
    /// How many time slices have ended with it still running.
    pub age: u32,
    /// The observer that it is shown to, by its place in the launch's.
    pub seat: usize,
    /// It is not left out by a sample.
    pub is_shown: bool,
    /// The wave that was halted, which goes on first.
    halted: Option<u8>,
    /// While it is not running, these are kept here rather than in the context.
    part: ParkedPart,
    cue: usize,
}

impl Workgroup {
    /// Storage of the given shape, which is `spare` if that fits. Like hardware, it is not cleared in between.
    pub fn obtain(spare: Option<Self>, shape: Shape) -> Self {
        spare.filter(|spare| spare.shape == shape).unwrap_or_else(|| Self {
            shape,
            waves: (0..shape.waves).map(|_| Wave::new(shape.vgprs, shape.scratch_dwords, shape.is_wave32)).collect(),
            progress: Vec::new(),
            lds: vec![0; shape.lds_bytes],
            barriers: None,
            index: 0,
            shuffle: None,
            age: 0,
            seat: 0,
            is_shown: true,
            halted: None,
            part: ParkedPart::default(),
            cue: 0,
        })
    }

    pub fn start(&mut self, entry: &Entry, index: u64, seed: Option<u64>) {
        let count = entry.start(index, &mut self.waves);
        self.progress.clear();
        self.progress.resize(count, Progress { next: entry.code, stop: Stop::Preempted });
        self.age = 0;
        self.index = index;
        self.shuffle = seed.map(|seed| Shuffle::new(seed, index));
    }

    /// Runs the workgroup with this index from start to end by `code`, and says whether that could be done.
    #[inline(always)]
    pub fn run_whole(&mut self, entry: &Entry, index: u64, code: WorkgroupCode, cx: &mut Context) -> bool {
        entry.start_whole(index, &mut self.waves[0]) && code.run(&mut self.waves[0], cx)
    }

    /// Follows `start` in an observed launch. `scripted` is the entry for a follower, if there can be any.
    pub fn admit(&mut self, seat: &mut Seat, scripted: Option<impl FnOnce() -> OpPtr>, cx: &mut Context) {
        let Some(observer) = &mut cx.observer else { return };
        self.part.0 = seat.admit(*observer, self.index, self.progress.len(), scripted.is_some());
        self.cue = no_cue();
        if let (Part::Following(follower), Some(scripted)) = (&self.part.0, scripted) {
            self.cue = follower.first_cue();
            self.progress.fill(Progress { next: scripted(), stop: Stop::Preempted });
        }
    }

    /// [`run`](Self::run), in an observed launch.
    pub fn run_observed(&mut self, seat: &mut Seat, cx: &mut Context) -> Result<Pause, Box<Fault>> {
        seat.resume(self.index, &mut self.part.0);
        if let Part::Following(follower) = &self.part.0 {
            cx.script_rows = follower.rows();
        }
        cx.part = std::mem::take(&mut self.part.0);
        cx.cue = self.cue;
        let pause = self.run(cx);
        self.cue = std::mem::replace(&mut cx.cue, no_cue());
        let part = std::mem::take(&mut cx.part);
        match (&pause, &mut cx.observer) {
            (Ok(Pause::Finished), Some(observer)) => seat.retire(*observer, part),
            _ => self.part.0 = part,
        }
        pause
    }

    /// The same, for one that is outside the launch's sample.
    pub fn run_unobserved(&mut self, cx: &mut Context) -> Result<Pause, Box<Fault>> {
        let observer = cx.observer.take();
        let events = std::mem::replace(&mut cx.events, Events::NONE);
        let pause = self.run(cx);
        cx.observer = observer;
        cx.events = events;
        pause
    }

    pub fn run(&mut self, cx: &mut Context) -> Result<Pause, Box<Fault>> {
        std::mem::swap(&mut self.lds, &mut cx.lds);
        cx.lds_extent = Extent::of(&mut cx.lds);
        cx.barriers = self.barriers.take();
        let pause = self.run_rounds(cx);
        self.barriers = cx.barriers.take();
        std::mem::swap(&mut self.lds, &mut cx.lds);
        let membership = self.barriers.as_ref().and_then(|barriers| barriers.membership);
        if let (Ok(Pause::Finished), Some(membership)) = (&pause, membership) {
            // A workgroup that has ended does not hold up its cluster.
            membership.with_barrier(cx.cluster_barriers, |barrier| {
                barrier.members -= 1;
                barrier.settle();
            });
        }
        pause
    }

    fn run_rounds(&mut self, cx: &mut Context) -> Result<Pause, Box<Fault>> {
        // Whether the waves that wait at a barrier go on. After a pause, a round in which none runs finds that out again.
        let mut is_open = false;
        let mut order: [u8; MOST_WAVES] = std::array::from_fn(|number| number as u8);
        let order = &mut order[..self.progress.len()];
        loop {
            if cx.budget <= 0 {
                return Ok(Pause::Preempted);
            }
            let runnable =
                1 << Stop::Preempted as u32 | 1 << Stop::Polling as u32 | u32::from(is_open) << Stop::Barrier as u32;
            let mut seen = 0;
            let mut visit = |wave: &mut Wave, Progress { next, stop }: &mut Progress, cx: &mut Context| {
                if runnable >> *stop as u32 & 1 != 0 {
                    *stop = run_wave(wave, next, cx);
                }
                seen |= 1 << *stop as u32;
                if *stop == Stop::Faulted { Err(fault(wave, cx)) } else { Ok(()) }
            };
            if self.shuffle.is_none() && cx.observer.is_none() {
                self.waves
                    .iter_mut()
                    .zip(&mut self.progress)
                    .try_for_each(|(wave, progress)| visit(wave, progress, cx))?;
            } else {
                if let Some(shuffle) = &mut self.shuffle {
                    shuffle.apply(order);
                }
                let halted = self.halted.take().and_then(|halted| order.iter().position(|&number| number == halted));
                let (earlier, later) = order.split_at(halted.unwrap_or(0));
                let mut turns = later.iter().chain(earlier).map(|&number| usize::from(number));
                while let Some(number) = turns.next() {
                    if let Some(observer) = &mut cx.observer
                        && !matches!(cx.part, Part::Following(_))
                        && runnable >> self.progress[number].stop as u32 & 1 != 0
                    {
                        observer.resume(self.index, number);
                    }
                    visit(&mut self.waves[number], &mut self.progress[number], cx)?;
                    if cx.is_halted {
                        self.halt(number, turns.filter(|_| is_open));
                        return Ok(Pause::Halted);
                    }
                }
            }
            if std::mem::take(&mut cx.has_question) {
                self.answer_questions();
            }
            let any = |stop: Stop| seen & 1 << stop as u32 != 0;
            // Waves that have ended do not hold up a barrier.
            is_open = !any(Stop::Preempted);
            let is_released = any(Stop::Barrier) && (!is_open || any(Stop::Polling)) && self.complete_split_barrier();
            if is_released || (any(Stop::Polling) && std::mem::take(&mut cx.has_signalled)) {
                is_open = false;
            } else if is_open && any(Stop::Polling) {
                return Ok(Pause::Stalled);
            } else if is_open && !any(Stop::Barrier) {
                return Ok(Pause::Finished);
            }
        }
    }

    /// Leaves off within a round. The barrier has opened for the `released` waves, which have not had their turn.
    #[cold]
    fn halt(&mut self, wave: usize, released: impl Iterator<Item = usize>) {
        self.halted = Some(wave as u8);
        for number in released {
            let Progress { stop, .. } = &mut self.progress[number];
            if *stop == Stop::Barrier {
                *stop = Stop::Preempted;
            }
        }
        self.answer_questions();
    }

    #[cold]
    fn answer_questions(&mut self) {
        for number in 0..self.progress.len() {
            let Some(signals) = self.waves[number].signals.question.take() else { continue };
            let is_live = |&other: &usize| self.progress[other].stop != Stop::Ended;
            let made = (0..self.progress.len()).filter(is_live).map(|other| self.waves[other].signals.made);
            let least = made.clone().min();
            let signalled = made.clone().filter(|&count| Some(count) > least).count() as u8;
            let members = made.count() as u8;
            let own = &mut self.waves[number].signals;
            own.answer = BarrierState { signalled, members };
            own.made = own.made.wrapping_add(signals.into());
        }
    }

    /// Lets the waiting waves go on if all the others have signalled, and says whether they had.
    #[cold]
    fn complete_split_barrier(&mut self) -> bool {
        let is_busy = |stop: Stop| matches!(stop, Stop::Preempted | Stop::Polling);
        let mut waves = self.waves.iter().zip(&self.progress);
        if waves.any(|(wave, &Progress { stop, .. })| is_busy(stop) && wave.arrival != Arrival::Signalled) {
            return false;
        }
        for (wave, Progress { stop, .. }) in self.waves.iter_mut().zip(&mut self.progress) {
            match *stop {
                Stop::Barrier => *stop = Stop::Preempted,
                _ => wave.arrival = Arrival::Complete,
            }
        }
        true
    }

    /// Where each unfinished wave is.
    pub fn positions(&self) -> impl Iterator<Item = (Position, WaveState)> {
        self.waves.iter().zip(&self.progress).filter_map(|(wave, progress)| progress.position(wave))
    }

    pub fn resident(&mut self) -> Resident<'_> {
        let waves = self.waves.iter_mut().zip(&self.progress).filter_map(|(wave, progress)| {
            let (position, state) = progress.position(wave)?;
            Some(ResidentWave { wave, state, address: position.address })
        });
        Resident { index: self.index, waves: waves.collect(), lds: &mut self.lds }
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.lds.len() + self.waves.iter().map(Wave::bytes).sum::<usize>()
    }
}

#[inline(always)]
fn run_wave(wave: &mut Wave, next: &mut OpPtr, cx: &mut Context) -> Stop {
    cx.floor = cx.budget - WAVE_QUANTUM;
    let mut op = *next;
    while let Some(target) = op.run(wave, cx) {
        op = target;
        // In a debug build this is also reached between the steps of an instruction, but only jumps spend.
        if cx.budget < cx.floor {
            *next = op;
            return Stop::Preempted;
        }
    }
    *next = cx.resume.unwrap_or(op);
    cx.stopped
}

#[cold]
fn fault(wave: &Wave, cx: &mut Context) -> Box<Fault> {
    let (kind, lane) = cx.fault.take().expect("a wave that faults says why");
    let instruction = cx.kernel.text_at(wave.position.address);
    Box::new(Fault { kind, position: wave.position, lane, instruction, calls: wave.calls() })
}
