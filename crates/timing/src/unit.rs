//! One compute unit, which plays the traces of its workgroups.
//!
//! Each wave has a clock, and the wave with the earliest one runs its next instruction. So requests reach each pipe in the
//! order of their times, and the end of an access is known as soon as it is issued. A wait then only has to look those
//! ends up. CDNA code has a wait or padding wherever one instruction needs another's result, so registers are not followed.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
};

use wavetank_isa::{Counter, Direction};

use crate::{
    Cause, Cost, Line, Parameters, Pipe, Placed, Recording, Stalls, Step, WorkgroupTrace,
    memory::{Action, Memory, Request},
    queue::Queue,
    sharing::Sharing,
    stalls::{Blame, Moment},
};

/// A wave is held at an access when the queue before LDS or the vector cache is longer than this, in cycles.
const QUEUE_DEPTH: f64 = 128.0;
const FETCHED_BYTES: u64 = 64;
/// The timeline shows so many rounds of workgroups.
const ROUNDS_SHOWN: u64 = 2;
/// The counters of CDNA.
const COUNTERS: [Counter; 2] = [Counter::Load, Counter::Lds];

/// What is worked out once for an instruction.
pub(crate) struct Plan {
    cost: Cost,
    action: Action,
    raises: [bool; COUNTERS.len()],
    /// How many accesses of each counter may be unfinished when it starts.
    allows: [Option<usize>; COUNTERS.len()],
    /// It is the first in its part of the code.
    starts_fetch: bool,
    /// The next site follows it in the code.
    falls_through: bool,
}

impl Plan {
    pub fn all(sites: &[Placed]) -> Vec<Self> {
        let plan = |(index, &Placed { address, inst }): (usize, &Placed)| {
            let cost = Cost::of(&inst);
            let action = match inst.opcode().access().map(|access| access.direction) {
                _ if cost.pipe == Pipe::ScalarMemory => Action::ScalarLoad,
                Some(Direction::Store) => Action::Store,
                Some(Direction::Atomic(_)) => Action::Atomic,
                Some(Direction::Load) | None => Action::Load,
            };
            let raises = |counter| inst.tickets().any(|ticket| ticket.counter == counter);
            let allows = |counter: Counter| {
                let asked = inst.waits().find(|&(awaited, _)| awaited == counter).map(|(_, count)| count);
                asked.or(raises(counter).then(|| counter.limit(inst.target()) - 1)).map(|count| count as usize)
            };
            let previous = index.checked_sub(1).map(|index| sites[index].address / FETCHED_BYTES);
            Self {
                cost,
                action,
                raises: COUNTERS.map(raises),
                allows: COUNTERS.map(allows),
                starts_fetch: previous != Some(address / FETCHED_BYTES),
                falls_through: sites.get(index + 1).is_some_and(|next| next.address == address + inst.size() as u64),
            }
        };
        sites.iter().enumerate().map(plan).collect()
    }
}

/// An access that has been issued.
#[derive(Clone, Copy)]
struct Pending {
    site: u32,
    done: f64,
    parts: [Blame; 3],
}

#[derive(Default)]
struct Wave<'a> {
    steps: &'a [Step],
    lines: &'a [Line],
    now: f64,
    pending: [VecDeque<Pending>; COUNTERS.len()],
}

/// The place of one resident workgroup.
#[derive(Clone, Default)]
struct Place {
    number: u64,
    running: usize,
    at_barrier: Vec<Moment>,
}

#[derive(Clone, Copy, Default)]
struct Simd {
    scalar: Queue,
    vector: Queue,
    matrix: Queue,
}

/// What a unit has made of its workgroups.
pub(crate) struct Played {
    pub cycles: f64,
    pub stalls: Stalls,
    /// The cycles that each pipe has worked, under the name of its limit. A name can come several times.
    pub loads: Vec<(Cause, f64)>,
}

pub(crate) struct Unit<'a> {
    parameters: &'a Parameters,
    plans: &'a [Plan],
    upcoming: VecDeque<&'a WorkgroupTrace>,
    admitted: u64,
    waves_per_place: usize,
    places: Vec<Place>,
    waves: Vec<Wave<'a>>,
    /// The waves that can go on, by the bits of their clocks. Those of positive floats are in their order.
    ready: BinaryHeap<Reverse<(u64, usize)>>,
    simds: Vec<Simd>,
    starter: Queue,
    lds: Queue,
    memory: Memory<'a>,
    /// For each site, when its code arrives, once a wave has asked for it.
    fetched: Vec<Option<f64>>,
    stalls: Stalls,
    end: f64,
}

impl<'a> Unit<'a> {
    pub fn new(
        recording: &'a Recording,
        parameters: &'a Parameters,
        plans: &'a [Plan],
        buffers: &'a [Sharing],
    ) -> Self {
        let waves_per_place = recording.sample.iter().map(|workgroup| workgroup.waves.len()).max().unwrap_or(1);
        let places = recording.resident.min(recording.share()) as usize;
        Self {
            parameters,
            plans,
            upcoming: VecDeque::new(),
            admitted: 0,
            waves_per_place,
            places: vec![Place::default(); places],
            waves: (0..places * waves_per_place).map(|_| Wave::default()).collect(),
            ready: BinaryHeap::new(),
            simds: vec![Simd::default(); recording.target.info().simds_per_unit as usize],
            starter: Queue::default(),
            lds: Queue::default(),
            memory: Memory::new(recording, parameters, buffers),
            fetched: vec![None; plans.len()],
            stalls: Stalls::new(plans.len()),
            end: 0.0,
        }
    }

    pub fn play(mut self, workgroups: impl Iterator<Item = &'a WorkgroupTrace>, keeps_timeline: bool) -> Played {
        self.stalls.keeps_timeline = keeps_timeline;
        self.upcoming.extend(workgroups);
        (0..self.places.len()).for_each(|place| self.admit(place, 0.0));
        while let Some(Reverse((_, slot))) = self.ready.pop() {
            self.advance(slot);
        }
        let mean = |pipe: fn(&Simd) -> f64| self.simds.iter().map(pipe).sum::<f64>() / self.simds.len() as f64;
        let mut loads = vec![
            (Cause::Matrix, mean(|simd| simd.matrix.busy)),
            (Cause::Vector, mean(|simd| simd.vector.busy)),
            (Cause::Scalar, mean(|simd| simd.scalar.busy)),
            (Cause::LdsBandwidth, self.lds.busy),
        ];
        loads.extend(self.memory.loads());
        Played { cycles: self.end, stalls: self.stalls, loads }
    }

    fn wake(&mut self, slot: usize, time: f64) {
        self.waves[slot].now = time;
        self.ready.push(Reverse((time.to_bits(), slot)));
    }

    fn admit(&mut self, place: usize, now: f64) {
        let Some(workgroup) = self.upcoming.pop_front() else { return };
        self.admitted += 1;
        self.stalls.keeps_timeline &= self.admitted <= ROUNDS_SHOWN * self.places.len() as u64;
        self.places[place] = Place { number: self.admitted, running: workgroup.waves.len(), ..Place::default() };
        let start = self.starter.serve(now, self.parameters.wave_start * workgroup.waves.len() as f64);
        for (slot, trace) in (place * self.waves_per_place..).zip(&workgroup.waves) {
            self.waves[slot].steps = &trace.steps;
            self.waves[slot].lines = &trace.lines;
            self.wake(slot, start);
        }
    }

    fn advance(&mut self, slot: usize) {
        let wave = &mut self.waves[slot];
        let Some(step) = wave.steps.split_off_first() else { return self.retire(slot) };
        let plan = &self.plans[step.site as usize];
        let mut moment = Moment { slot, site: step.site, now: wave.now };
        if plan.starts_fetch {
            let arrival = *self.fetched[step.site as usize].get_or_insert(moment.now + self.parameters.fetch);
            self.stalls.pass(&mut moment, arrival, Cause::Fetch);
        }
        self.drain(&mut moment, plan.allows);
        if self.waves[slot].steps.is_empty() {
            // A wave keeps its place until its stores are over.
            self.drain(&mut moment, [Some(0); COUNTERS.len()]);
        }
        let issue = self.occupy(&mut moment, step, plan);
        let issued = moment.now + issue;
        self.stalls.pass(&mut moment, issued, Cause::Issue);
        if plan.cost.pipe == Pipe::Barrier {
            let place = slot / self.waves_per_place;
            self.places[place].at_barrier.push(moment);
            self.open_barrier(place, moment.now);
        } else {
            self.wake(slot, moment.now);
        }
    }

    /// Holds the wave until few enough of its accesses are unfinished.
    fn drain(&mut self, moment: &mut Moment, allows: [Option<usize>; COUNTERS.len()]) {
        for (pending, allowed) in self.waves[moment.slot].pending.iter_mut().zip(allows) {
            let excess = allowed.map_or(0, |allowed| pending.len().saturating_sub(allowed));
            if excess == 0 {
                continue;
            }
            let last = pending.drain(..excess).max_by(|one, other| one.done.total_cmp(&other.done));
            if let Some(last) = last.filter(|last| last.done > moment.now) {
                *self.stalls.awaited.entry((moment.site, last.site)).or_default() += last.done - moment.now;
                self.stalls.share(moment, last.done, &last.parts);
            }
        }
    }

    /// Holds the wave until its pipe takes the instruction. Returns the cycles for which that then holds the wave.
    fn occupy(&mut self, moment: &mut Moment, step: &Step, plan: &Plan) -> f64 {
        let issue = f64::from(plan.cost.issue);
        let simd_count = self.simds.len();
        let simd = &mut self.simds[moment.slot % simd_count];
        let now = moment.now;
        match plan.cost.pipe {
            Pipe::None | Pipe::Wait | Pipe::Barrier => {}
            Pipe::Branch => {
                let next = self.waves[moment.slot].steps.first();
                if next.is_some_and(|next| !plan.falls_through || next.site != step.site + 1) {
                    return 2.0 * issue;
                }
            }
            Pipe::Scalar => self.stalls.pass(moment, simd.scalar.serve(now, issue), Cause::Scalar),
            Pipe::Vector => self.stalls.pass(moment, simd.vector.serve(now, issue), Cause::Vector),
            Pipe::Matrix => {
                self.stalls.pass(moment, simd.vector.serve(now, issue), Cause::Vector);
                let start = simd.matrix.serve(moment.now, plan.cost.busy.into());
                self.stalls.pass(moment, start, Cause::Matrix);
            }
            Pipe::Lds | Pipe::ScalarMemory | Pipe::VectorMemory => {
                let is_in_lds = plan.cost.pipe == Pipe::Lds || step.lines == 0 && step.lds_passes > 0;
                // Two SIMDs share each bus to LDS.
                let access = if is_in_lds {
                    self.use_lds(moment, step, issue / 2.0)
                } else {
                    self.use_memory(moment, step, plan)
                };
                for (pending, is_raised) in self.waves[moment.slot].pending.iter_mut().zip(plan.raises) {
                    pending.extend(is_raised.then_some(access));
                }
            }
        }
        issue
    }

    fn use_lds(&mut self, moment: &mut Moment, step: &Step, least_cycles: f64) -> Pending {
        let cycles = f64::from(step.lds_passes).max(least_cycles);
        let start = self.lds.serve(moment.now, cycles);
        self.lds.waste(step.site, f64::from(step.lds_conflicts).min(cycles - least_cycles));
        let queued = start + cycles - moment.now;
        let needless = queued * self.lds.wastefulness();
        let site = step.site;
        let parts = [
            Blame { site, cause: Cause::LdsLatency, cycles: self.parameters.lds_latency },
            Blame { site, cause: Cause::LdsBandwidth, cycles: queued - needless },
            Blame { site: self.lds.waster, cause: Cause::BankConflicts, cycles: needless },
        ];
        self.stalls.share(moment, start - QUEUE_DEPTH, &parts[1..]);
        Pending { site, done: start + cycles + self.parameters.lds_latency, parts }
    }

    fn use_memory(&mut self, moment: &mut Moment, step: &Step, plan: &Plan) -> Pending {
        let slot = moment.slot;
        let lines = self.waves[slot].lines.split_off(..usize::from(step.lines)).unwrap_or_default();
        let workgroup = self.places[slot / self.waves_per_place].number;
        let request = Request { action: plan.action, step, lines, workgroup, slot: slot as u64 };
        let reply = self.memory.serve(&request, moment.now);
        if step.lds_passes > 0 {
            self.lds.serve(moment.now, step.lds_passes.into());
        }
        self.stalls.share(moment, reply.accepted - QUEUE_DEPTH, &reply.parts[1..]);
        Pending { site: step.site, done: reply.done, parts: reply.parts }
    }

    /// Lets a workgroup's waves go on if all that are left have arrived.
    fn open_barrier(&mut self, place: usize, now: f64) {
        if self.places[place].at_barrier.len() < self.places[place].running {
            return;
        }
        let arrived = std::mem::take(&mut self.places[place].at_barrier);
        let time = arrived.iter().map(|moment| moment.now).fold(now, f64::max);
        for mut moment in arrived {
            self.stalls.pass(&mut moment, time, Cause::Barrier);
            self.wake(moment.slot, time);
        }
    }

    fn retire(&mut self, slot: usize) {
        let now = self.waves[slot].now;
        self.waves[slot].pending.iter_mut().for_each(VecDeque::clear);
        let place = slot / self.waves_per_place;
        self.places[place].running -= 1;
        self.end = self.end.max(now);
        if self.places[place].running > 0 {
            self.open_barrier(place, now);
        } else {
            self.admit(place, now + self.parameters.turnover);
        }
    }
}
