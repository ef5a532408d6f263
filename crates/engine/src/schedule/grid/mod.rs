//! A launch in flight.
//!
//! Workgroups normally run one after another in the same storage. One that cannot go on is parked, and more are
//! admitted, up to what the real GPU would hold; so workgroups that wait for each other finish if they would there.
//!
//! An observed launch has a *seat* for each of its observers. A time slice takes one, and a workgroup keeps to the seat
//! at which it started.

mod snapshot;

use std::{
    collections::VecDeque,
    mem::MaybeUninit,
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, atomic::Ordering::Relaxed},
};

pub use snapshot::Snapshot;

use super::{
    Dispatch, WaveState,
    cluster::Clusters,
    entry::Entry,
    float_env::DefaultFloatEnv,
    seat::{FEWEST_FOR_SCRIPTS, Seat},
    shuffle::Shuffle,
    workgroup::{Pause, Shape, Workgroup},
};
use crate::{
    fault::{DispatchError, Fault, Position},
    guest_memory::RegionCache,
    observer::Observer,
    ops::{
        Barriers, ClusterBarriers, Context, Membership, OpPtr, Pace, Stop, SyncResource, TraceKey, WorkgroupKey,
        Workspace,
        compile::WholeWorkgroup,
        script::{Part, no_cue},
    },
    wave::{Extent, Row},
};

/// The work in one time slice: about a millisecond.
const SLICE_BUDGET: i64 = 400_000;
/// The work that a thread takes on at once, so that it seldom locks and the threads still finish together.
const CLAIM_BUDGET: i64 = 10_000;
/// What admitting a wave costs.
const WAVE_START: i64 = 8;
/// A workgroup that runs for this many time slices may be spinning in a way that was not recognised.
const SUSPECT_AGE: u32 = 32;
/// Hardware too holds fewer workgroups when their scratch would not fit.
const MOST_SCRATCH: u64 = 16 << 30;

/// The code for whole workgroups is left alone for the rest of a time slice once it has failed this often, and for more
/// than a quarter of them.
const MOST_MISSES: u64 = 4;

/// One thread's buffers, kept between time slices and launches so that a small launch allocates little.
#[derive(Default)]
pub struct Worker {
    spare: Option<Workgroup>,
    matrix: Box<Workspace>,
}

/// What a time slice did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SliceEnd {
    /// It got work done.
    Worked,
    /// Every workgroup that it ran is waiting for something else: another thread, launch or the host.
    Waiting,
    /// It found nothing to do: other threads hold what is left, or the launch is over.
    Idle,
    /// It ended the launch. Exactly one time slice says this, after all others have left.
    Finished,
}

/// How a launch ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Every wave ended.
    Completed,
    /// A wave faulted; the others were abandoned.
    Faulted(Box<Fault>),
    /// It was cancelled. These are the waves that were resident.
    Cancelled(Vec<(Position, WaveState)>),
}

#[derive(Default)]
struct State {
    /// Workgroups below this index have been admitted.
    admitted: u64,
    finished: u64,
    /// Admitted, but handed back before they started.
    unstarted: Vec<Range<u64>>,
    parked: VecDeque<Workgroup>,
    /// The seats that no time slice has taken, by their numbers.
    free_seats: Vec<Option<Seat>>,
    /// The time slices under way.
    slices: u32,
    fault: Option<Box<Fault>>,
    cancelled: bool,
    outcome: Option<Outcome>,
}

impl State {
    fn is_stopping(&self) -> bool {
        self.fault.is_some() || self.cancelled
    }

    /// Whether a time slice could take the seat with this number. A launch with no observer needs none.
    fn is_free(&self, seat: usize) -> bool {
        self.free_seats.get(seat).is_none_or(Option::is_some)
    }

    /// The number of the free seat that has waited longest to go on with a workgroup, or else of the first free one.
    fn best_seat(&self) -> Option<usize> {
        let waiting = self.parked.iter().map(|workgroup| workgroup.seat);
        waiting.chain(0..self.free_seats.len().max(1)).find(|&seat| self.is_free(seat))
    }
}

/// A launch that any number of threads can advance at once.
pub struct Grid {
    dispatch: Dispatch,
    entry: Entry,
    /// That of the workgroups outside a sample.
    unobserved_entry: Option<Entry>,
    shape: Shape,
    total: u64,
    most_resident: u64,
    /// There if its workgroups may be compiled as a whole.
    whole: Option<Arc<WholeWorkgroup>>,
    /// Where the waves of a workgroup start that follows a script.
    scripted_entry: OnceLock<OpPtr>,
    state: Mutex<State>,
    global_sync: Mutex<Vec<SyncResource>>,
    clusters: Option<Clusters>,
    cluster_barriers: ClusterBarriers,
}

impl Grid {
    /// Checks a launch and prepares it. Nothing runs until the first time slice.
    pub fn new(dispatch: Dispatch) -> Result<Self, DispatchError> {
        dispatch.validate()?;
        let entry = Entry::new(&dispatch)?;
        let shape = Shape::new(&dispatch, &entry);
        let kernel = &dispatch.kernel;
        let by_units = kernel.occupancy(dispatch.items(), dispatch.lds_bytes) * kernel.target.info().compute_units;
        let by_scratch = MOST_SCRATCH / (u64::from(dispatch.scratch_bytes) * 64 * shape.waves as u64).max(1);
        let clusters = dispatch.cluster.map(|size| Clusters { grid: dispatch.workgroups(), size: size.map(u64::from) });
        let is_sampled = dispatch.sample.is_some() && !dispatch.is_stepped;
        let unobserved = || Entry::new(&Dispatch { observers: Vec::new(), ..dispatch.clone() });
        let unobserved_entry = is_sampled.then(unobserved).transpose()?;
        let is_watched = dispatch.seats() > 0 && !is_sampled || dispatch.footprint.is_some();
        let is_plain = !is_watched && dispatch.schedule_seed.is_none() && clusters.is_none();
        let plain_entry = unobserved_entry.as_ref().unwrap_or(&entry);
        let key = WorkgroupKey { entry: plain_entry.key, size: dispatch.workgroup, lds_bytes: shape.lds_bytes };
        let free_seats = (0..dispatch.seats()).map(|_| Some(Seat::default())).collect();
        Ok(Self {
            whole: is_plain.then(|| kernel.whole_workgroup(key)),
            scripted_entry: OnceLock::new(),
            total: dispatch.workgroup_count().unwrap_or_default(),
            most_resident: by_scratch.min(by_units.into()).max(clusters.map_or(0, Clusters::members)),
            clusters,
            cluster_barriers: Mutex::default(),
            dispatch,
            entry,
            unobserved_entry,
            shape,
            state: Mutex::new(State { free_seats, ..State::default() }),
            global_sync: Mutex::default(),
        })
    }

    /// How many workgroups have finished, and how many there are.
    pub fn progress(&self) -> (u64, u64) {
        (self.state().finished, self.total)
    }

    /// How the launch ended, once a time slice has said [`SliceEnd::Finished`].
    pub fn outcome(&self) -> Option<Outcome> {
        self.state().outcome.clone()
    }

    /// Whether it has to keep to one thread, for its one observer or so that its order repeats.
    pub fn is_serial(&self) -> bool {
        self.dispatch.seats() == 1 || self.dispatch.schedule_seed.is_some()
    }

    /// Abandons the launch. It still takes a time slice to finish.
    pub fn cancel(&self) {
        self.state().cancelled = true;
    }

    /// Whether a time slice that starts now would find something to do. Only another time slice or a cancellation changes this.
    pub fn has_work(&self) -> bool {
        let state = self.state();
        if state.outcome.is_some() || state.is_stopping() {
            return state.outcome.is_none() && state.slices == 0;
        }
        let can_start = !state.unstarted.is_empty() || self.room(&state) > 0;
        state.parked.iter().any(|workgroup| state.is_free(workgroup.seat)) || can_start && state.best_seat().is_some()
    }

    /// Runs workgroups on this thread for about a millisecond at most.
    pub fn run_slice(&self, worker: &mut Worker) -> SliceEnd {
        self.run_shown_to(worker, None)
    }

    /// The same for a [stepped](Dispatch::is_stepped) launch.
    pub fn step_slice(&self, worker: &mut Worker, observer: &mut dyn Observer) -> SliceEnd {
        self.run_shown_to(worker, Some(observer))
    }

    fn run_shown_to(&self, worker: &mut Worker, stepper: Option<&mut dyn Observer>) -> SliceEnd {
        let mut state = self.state();
        let Some(number) = state.best_seat() else { return SliceEnd::Idle };
        let mut seat = state.free_seats.get_mut(number).and_then(Option::take);
        state.slices += 1;
        drop(state);
        let observer = self.dispatch.observers.get(number);
        let mut observer = observer.map(|observer| observer.lock().unwrap_or_else(PoisonError::into_inner));
        let shown_to = match stepper {
            Some(stepper) => Some(stepper as &mut dyn Observer),
            None => observer.as_deref_mut().map(|observer| observer as &mut dyn Observer),
        };
        let slice_end = self.work(worker, number, seat.as_mut(), shown_to);
        drop(observer);
        let mut state = self.state();
        if let Some(place) = state.free_seats.get_mut(number) {
            *place = seat;
        }
        state.slices -= 1;
        if state.slices > 0 || state.outcome.is_some() || !state.is_stopping() && state.finished < self.total {
            return slice_end;
        }
        state.outcome = Some(match state.fault.clone() {
            Some(fault) => Outcome::Faulted(fault),
            None if state.finished == self.total => Outcome::Completed,
            None => {
                let mut waves: Vec<_> = state.parked.iter().flat_map(Workgroup::positions).collect();
                waves.sort_by_key(|(Position { workgroup: [x, y, z], wave, .. }, _)| (*z, *y, *x, *wave));
                Outcome::Cancelled(waves)
            }
        });
        SliceEnd::Finished
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How many more workgroups can be admitted now.
    fn room(&self, state: &State) -> u64 {
        (self.total - state.admitted).min(self.most_resident - (state.admitted - state.finished))
    }

    fn work(
        &self,
        worker: &mut Worker,
        seat_number: usize,
        seat: Option<&mut Seat>,
        observer: Option<&mut dyn Observer>,
    ) -> SliceEnd {
        let _default = DefaultFloatEnv::enter();
        let kernel = &*self.dispatch.kernel;
        let mut cx = Context {
            offsets: Row::ZERO,
            kernel,
            regions: RegionCache::new(&kernel.memory, self.dispatch.footprint.is_some()),
            lds: Vec::new(),
            lds_extent: Extent::default(),
            matrix: &mut worker.matrix,
            budget: SLICE_BUDGET,
            floor: 0,
            events: self.entry.key.observed,
            observer: observer.map(|observer| observer as &mut dyn Observer),
            part: Part::Nothing,
            cue: no_cue(),
            script_rows: 0,
            stand_in: None,
            interrupt: self.dispatch.interrupt.as_ref(),
            excuses: self.dispatch.excuses.as_ref(),
            global_sync: &self.global_sync,
            barriers: None,
            cluster_barriers: &self.cluster_barriers,
            has_signalled: false,
            resume: None,
            has_question: false,
            is_halted: false,
            stopped: Stop::Ended,
            fault: None,
            jumps: [None; _],
            spills: MaybeUninit::uninit(),
        };
        let spare = &mut worker.spare;
        let mut tally = Tally {
            slice_end: SliceEnd::Idle,
            finished: 0,
            work: 0,
            run_whole: 0,
            misses: 0,
            spare,
            seat_number,
            seat,
        };
        let is_own = |workgroup: &Workgroup| workgroup.seat == seat_number;

        // The longest-parked workgroup goes first. If it is simply slow, it uses up the time slice and nothing is admitted.
        let mut to_resume = self.state().parked.iter().filter(|workgroup| is_own(workgroup)).count();
        let mut batch = 1;
        let mut admit_next = false;
        while cx.budget > 0 {
            let mut state = self.state();
            state.finished += std::mem::take(&mut tally.finished);
            if state.is_stopping() {
                break;
            }
            let claim = if admit_next || to_resume == 0 { self.claim(&mut state, batch) } else { None };
            if let Some(claim) = claim {
                drop(state);
                let before = cx.budget;
                let count = claim.end - claim.start;
                self.run_new(claim, &mut cx, &mut tally);
                batch = (count * CLAIM_BUDGET as u64 / (before - cx.budget).max(1) as u64).max(1);
                continue;
            }
            let oldest = (to_resume > 0).then(|| state.parked.iter().position(is_own)).flatten();
            let Some(mut workgroup) = oldest.and_then(|place| state.parked.remove(place)) else { break };
            drop(state);
            to_resume -= 1;
            admit_next = true;
            let pause = tally.run(&mut workgroup, &mut cx);
            if matches!(pause, Ok(Pause::Preempted)) && workgroup.age % SUSPECT_AGE == SUSPECT_AGE - 1 {
                cx.budget = SLICE_BUDGET / 2;
            }
            self.settle(workgroup, pause, &mut tally);
        }
        if let Some(footprint) = &self.dispatch.footprint {
            cx.regions.add_to(footprint);
            footprint.add_work(tally.work);
        }
        if let Some(observer) = &mut cx.observer {
            observer.pause();
        }
        if let (Some(whole), 1..) = (&self.whole, tally.run_whole) {
            whole.completed.fetch_add(tally.run_whole, Relaxed);
        }
        self.state().finished += tally.finished;
        tally.slice_end
    }

    /// Takes up to `batch` workgroups that have not started.
    fn claim(&self, state: &mut State, batch: u64) -> Option<Range<u64>> {
        state.unstarted.pop().or_else(|| {
            let first = state.admitted;
            let count = batch.min(self.room(state).div_ceil(8));
            state.admitted += count;
            (count > 0).then_some(first..first + count)
        })
    }

    fn plain_entry(&self) -> &Entry {
        self.unobserved_entry.as_ref().unwrap_or(&self.entry)
    }

    /// Whether the launch has a sample, and the workgroup with this index is in it.
    #[inline]
    fn is_in_sample(&self, index: u64) -> bool {
        self.dispatch.sample.as_ref().is_some_and(|sample| sample.workgroups.binary_search(&index).is_ok())
    }

    /// Starts the workgroup that is admitted as number `admitted`.
    fn start(&self, workgroup: &mut Workgroup, admitted: u64, cx: &mut Context, tally: &mut Tally) {
        let seed = self.dispatch.schedule_seed;
        // The workgroups of a cluster are admitted one after another.
        let members = self.clusters.map_or(1, Clusters::members);
        let shuffled =
            |seed| Shuffle::workgroup(seed, admitted / members, self.total / members, self.most_resident / members);
        let place = seed.map_or(admitted / members, shuffled);
        let index = self.clusters.map_or(place, |clusters| clusters.workgroup(place, admitted % members));
        workgroup.is_shown = self.unobserved_entry.is_none() || self.is_in_sample(index);
        workgroup.start(if workgroup.is_shown { &self.entry } else { self.plain_entry() }, index, seed);
        let membership = self.clusters.map(|_| Membership { cluster: place, members: members as u32 });
        let kernel = &self.dispatch.kernel;
        let has_barriers = membership.is_some() || kernel.descriptor.named_barriers(kernel.target) > 0;
        workgroup.barriers = has_barriers.then(|| Box::new(Barriers { membership, ..Barriers::default() }));
        let Some(seat) = tally.seat.as_mut().filter(|_| workgroup.is_shown) else { return };
        let may_repeat = self.entry.key.observed.blocks && seed.is_none() && self.total >= FEWEST_FOR_SCRIPTS;
        let key = TraceKey { pace: Pace::Script, ..self.entry.key };
        let scripted = || *self.scripted_entry.get_or_init(|| self.dispatch.kernel.trace(key));
        workgroup.admit(seat, may_repeat.then_some(scripted), cx);
    }

    fn run_new(&self, mut claim: Range<u64>, cx: &mut Context, tally: &mut Tally) {
        let mut workgroup = Workgroup::obtain(tally.spare.take(), self.shape);
        workgroup.seat = tally.seat_number;
        let plain = self.plain_entry();
        let skips_rest = self.dispatch.sample.as_ref().is_some_and(|sample| sample.skips_rest);
        let whole = self.whole.as_ref().and_then(|whole| {
            let upcoming = claim.end - claim.start;
            whole.code(cx.kernel, plain.code, upcoming, self.shape.lds_bytes, || plain.wave_starts())
        });
        let pause = loop {
            let is_in_sample = self.is_in_sample(claim.start);
            let code = whole.filter(|_| tally.misses < MOST_MISSES + tally.run_whole / 4 && !is_in_sample);
            let pause = if skips_rest && !is_in_sample {
                Ok(Pause::Finished)
            } else if code.is_some_and(|code| workgroup.run_whole(plain, claim.start, code, cx)) {
                tally.run_whole += 1;
                Ok(Pause::Finished)
            } else {
                tally.misses += u64::from(code.is_some());
                self.start(&mut workgroup, claim.start, cx, tally);
                tally.run(&mut workgroup, cx)
            };
            claim.start += 1;
            cx.budget -= WAVE_START * self.shape.waves as i64;
            if !matches!(pause, Ok(Pause::Finished)) || claim.is_empty() || cx.budget <= 0 {
                break pause;
            }
            tally.finished += 1;
            tally.slice_end = SliceEnd::Worked;
        };
        if !claim.is_empty() {
            self.state().unstarted.push(claim);
        }
        self.settle(workgroup, pause, tally);
    }

    fn settle(&self, mut workgroup: Workgroup, pause: Result<Pause, Box<Fault>>, tally: &mut Tally) {
        let stalled = matches!(pause, Ok(Pause::Stalled));
        tally.slice_end =
            if stalled && tally.slice_end != SliceEnd::Worked { SliceEnd::Waiting } else { SliceEnd::Worked };
        match pause {
            Ok(Pause::Finished) => {
                tally.finished += 1;
                *tally.spare = Some(workgroup);
            }
            Ok(Pause::Preempted | Pause::Stalled) => {
                workgroup.age = workgroup.age.wrapping_add(1);
                self.state().parked.push_back(workgroup);
            }
            Ok(Pause::Halted) => self.state().parked.push_front(workgroup),
            Err(fault) => {
                let mut state = self.state();
                state.fault.get_or_insert(fault);
                // A debugger can still look at it.
                state.parked.push_front(workgroup);
            }
        }
    }
}

/// What a time slice has done so far.
struct Tally<'a> {
    slice_end: SliceEnd,
    /// Workgroups that the shared state does not count yet.
    finished: u64,
    /// What the waves have spent of the budget.
    work: u64,
    /// How many the code for whole workgroups has run, and how many it has handed back.
    run_whole: u64,
    misses: u64,
    spare: &'a mut Option<Workgroup>,
    seat_number: usize,
    seat: Option<&'a mut Seat>,
}

impl Tally<'_> {
    fn run(&mut self, workgroup: &mut Workgroup, cx: &mut Context) -> Result<Pause, Box<Fault>> {
        let before = cx.budget;
        let pause = match &mut self.seat {
            None => workgroup.run(cx),
            Some(seat) if workgroup.is_shown => workgroup.run_observed(seat, cx),
            Some(_) => workgroup.run_unobserved(cx),
        };
        self.work += (before - cx.budget).max(0) as u64;
        pause
    }
}
