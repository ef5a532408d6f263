//! The observer that checks a launch as it runs.
//!
//! Most blocks of instructions touch no register that is awaited or undefined, and cost a few bit tests (`proof`). Most
//! global accesses meet no other wave's (`quiet`). Everything else is kept off those paths.

mod barriers;
mod bounds;
mod buffers;
mod dependents;
mod footprint;
mod intent;
mod launch;
mod log;
mod plan;
mod polls;
mod proof;
mod quiet;
mod races;
mod registers;
mod shapes;
mod slots;
mod stats;
mod uninit;
mod views;
mod waits;
mod written;

use std::{
    ops::Range,
    sync::{Arc, Mutex},
};

pub use buffers::{Buffer, Finder};
pub use intent::seeds_compare_swap;
pub(crate) use intent::{is_narrow, reachable_code};
pub use launch::{LaunchChecker, Request};
pub use log::Scene;
pub use plan::{Makers, Plans};
pub(crate) use registers::{Numbering, V0, value as register_value};
use rustc_hash::FxHashMap;
pub use stats::{KernelStats, Stats};
pub use views::{Axis, View};
use wavetank_engine::{
    Access, AccessKind, Block, Dispatch, Dropped, Events, Observer, Phase, Position, Site, Space, Step, Wave,
};
use wavetank_isa::Reach;
use wavetank_system::lock;
pub use written::Written;

use self::{
    barriers::{Absentees, Tally},
    buffers::Buffers,
    footprint::Footprint,
    launch::{Common, Gathered},
    log::{Log, Occurrences},
    plan::{Event, Plan, Table},
    polls::Polled,
    proof::{Idle, Touch},
    quiet::Maker,
    races::{GroupOrder, Races, Stores, WaveOrder},
    shapes::Shapes,
    stats::Counts,
    uninit::{Borrowed, Definedness, Undefined},
    waits::InFlight,
};
use crate::{Check, Checks};

/// A wave that loads from the same places this often in a row, and does nothing else to memory, may be polling them.
const REPEATS_OF_A_POLL: u32 = 64;

#[derive(Default)]
struct WaveState {
    /// Its latest instruction. It may give way between that and the instruction's access.
    site: u32,
    in_flight: InFlight,
    undefined: Undefined,
    order: WaveOrder,
    borrowed: Borrowed,
    absentees: Absentees,
    polled: Polled,
}

#[derive(Default)]
struct Group {
    index: u64,
    waves: Vec<WaveState>,
    running: usize,
    barriers: Tally,
    order: GroupOrder,
    /// A bit for each byte of LDS that holds a value.
    lds_written: Vec<u64>,
}

impl Group {
    /// An instruction that counts, waits or synchronises.
    #[inline(never)]
    fn take_effect(&mut self, plan: &Plan, wave: &Wave, table: &Table, races: &mut Races, log: &mut Log) {
        let number = wave.position().wave as usize;
        let state = &mut self.waves[number];
        state.in_flight.execute(plan, wave.exec());
        if matches!(plan.event, Event::Barrier | Event::Signal) {
            self.barriers.arrive(number, plan);
            state.absentees.arrive(plan, wave.exec());
        }
        if plan.event == Event::End {
            self.running -= 1;
            state.in_flight.drain();
            state.polled = Polled::default();
            self.barriers.end(number, plan);
            if self.running == 0 {
                self.barriers.compare(wave.position(), table, log);
            }
        }
        if plan.event != Event::None {
            races.synchronise(plan.event, &mut self.order, state, number);
        }
    }
}

/// Checks the workgroups of a launch that one thread at a time runs.
struct Checker {
    checks: Checks,
    plans: Arc<Plans>,
    arguments: Range<u64>,
    lds_bytes: u32,
    scratch_bytes: u32,
    group: Box<Group>,
    parked: FxHashMap<u64, Box<Group>>,
    #[expect(clippy::vec_box, reason = "groups move between here and the other two")]
    spare: Vec<Box<Group>>,
    wave: usize,
    site: u32,
    step: Step,
    idle: Idle,
    footprint: Footprint,
    shapes: Shapes,
    buffers: Buffers,
    races: Races,
    stores: Stores,
    counts: Option<Counts>,
    log: Log,
    gathered: Arc<Mutex<Gathered>>,
    /// The log's counts when the latest recording began.
    counts_before_recording: Vec<u64>,
    /// What each recorded workgroup added to the log, and so what each that repeats it adds.
    recordings: Vec<Occurrences>,
}

impl Checker {
    fn new(dispatch: &Dispatch, common: &Common, thread: usize) -> Self {
        let checks = common.checks;
        Self {
            checks,
            plans: common.plans.clone(),
            arguments: common.arguments.clone(),
            lds_bytes: dispatch.lds_bytes,
            scratch_bytes: dispatch.scratch_bytes,
            group: Box::default(),
            parked: FxHashMap::default(),
            spare: Vec::new(),
            wave: 0,
            site: 0,
            step: Step::Continue,
            idle: Idle::default(),
            footprint: Footprint::default(),
            shapes: Shapes::default(),
            buffers: Buffers::new(common.buffers.clone()),
            races: Races::new(&common.plans, dispatch, checks, common.pending.clone(), thread),
            stores: Stores::default(),
            counts: common.counts.then(|| Counts::new(dispatch)),
            log: Log::new(checks),
            gathered: common.gathered.clone(),
            counts_before_recording: Vec::new(),
            recordings: Vec::new(),
        }
    }

    fn polled_places(&self) -> Vec<(Space, u64)> {
        let groups = self.parked.values().chain(Some(&self.group).filter(|group| group.running > 0));
        groups.flat_map(|group| &group.waves).flat_map(|wave| wave.polled.places()).collect()
    }

    fn polled(&self, position: &Position) -> Option<(Space, u64)> {
        let index = self.races.index_of(position.workgroup);
        let mut groups = std::iter::once(&self.group).chain(self.parked.get(&index));
        groups.find(|group| group.index == index)?.waves.get(position.wave as usize)?.polled.places().next()
    }

    /// Ends its part in the launch, after every time slice, and returns the counters.
    fn finish(&mut self, scene: &dyn Scene) -> Option<KernelStats> {
        self.races.conclude(&mut self.buffers, &self.plans, &mut self.log);
        self.pause();
        let stats = self.counts.take().map(|counts| {
            let shadow_bytes = self.races.shadow_bytes() + self.buffers.shadow_bytes();
            counts.summarise(&self.plans.table, scene, shadow_bytes, self.buffers.touched_bytes())
        });
        self.races.clear();
        self.buffers.release();
        self.shapes = Shapes::default();
        *self.group = Default::default();
        self.parked = Default::default();
        self.spare = Default::default();
        stats
    }

    /// Makes `next` the running workgroup.
    fn switch(&mut self, next: Box<Group>) {
        let last = std::mem::replace(&mut self.group, next);
        if last.running > 0 { _ = self.parked.insert(last.index, last) } else { self.spare.push(last) }
    }

    /// Goes past a whole block, if that can be done at once.
    #[inline(never)]
    fn prove(&mut self, wave: &Wave, block: &Block) -> Option<Step> {
        let proof = self.plans.proof(block);
        let group = &mut *self.group;
        let state = &mut group.waves[self.wave];
        if proof.is_indexed || proof.pulls && !wave.has_all_lanes() || !state.borrowed.is_none() {
            return None;
        }
        for stretch in &proof.stretches {
            let state = &mut group.waves[self.wave];
            let owned = &state.in_flight.owned;
            let awaited =
                stretch.touches.iter().fold(0, |all, touch| all | owned.word(touch.word) & touch.reads_or_writes);
            if awaited != 0 || !state.undefined.pass(&stretch.touches, wave.exec()) {
                return None;
            }
            self.site = stretch.last;
            state.site = stretch.last;
            if stretch.has_effect {
                let table = &self.plans.table;
                group.take_effect(&table[stretch.last], wave, table, &mut self.races, &mut self.log);
            }
        }
        let undefined = &group.waves[self.wave].undefined;
        let is_defined = |touch: &Touch| undefined.word(touch.word) & touch.reads_or_writes == 0;
        if !proof.only_computes {
            self.idle = Idle::default();
        } else if proof.stretches.iter().flat_map(|stretch| &stretch.touches).all(is_defined) {
            self.idle.add(block.id);
        }
        Some(self.step)
    }

    /// Goes past one instruction.
    fn examine(&mut self, wave: &Wave, site: &Site) {
        let plan = self.plans.plan(site);
        let table = &self.plans.table;
        let state = &mut self.group.waves[self.wave];
        state.site = site.id;
        let mut awaited = 0;
        let mut undefined_reads = 0;
        let mut undefined_writes = 0;
        for part in plan.uses.iter() {
            let undefined = state.undefined.word(part.word);
            awaited |= state.in_flight.owned.word(part.word) & (part.reads | part.writes);
            undefined_reads |= undefined & part.reads;
            undefined_writes |= undefined & part.writes;
        }
        if awaited != 0 {
            state.in_flight.blame(plan, wave, table, &mut self.log);
        }
        if undefined_reads != 0 || plan.is_indexed && self.checks.has(Check::Uninit) {
            state.undefined.propagate(plan, wave, table, &mut self.log);
        } else if undefined_writes != 0 {
            state.undefined.define(plan, wave);
        }
        if self.checks.has(Check::Uninit) && !self.plans.makers.translator {
            state.borrowed.pass(plan, wave, table, &mut self.log);
        }
        if let Some(counts) = &mut self.counts {
            counts.instruction(site.id, wave.exec());
        }
        if plan.has_effect {
            self.group.take_effect(plan, wave, table, &mut self.races, &mut self.log);
        }
    }

    #[inline]
    fn reads_arguments(&self, access: &Access, site: u32) -> bool {
        self.arguments.contains(&access.address(0)) && self.plans.table[site].is_scalar
    }

    /// The running wave, at its present instruction.
    fn maker(&self) -> Maker {
        let time = self.group.waves[self.wave].in_flight.issued;
        Maker { workgroup: self.group.index, wave: self.wave, site: self.site, time }
    }

    /// Whether nothing about the running wave keeps its global access from being quiet.
    #[inline]
    fn may_be_quiet(&self, access: &Access) -> bool {
        let plan = &self.plans.table[self.site];
        let state = &self.group.waves[self.wave];
        self.races.is_independent()
            && (plan.is_scalar || !state.absentees.include(access.lanes))
            && state.borrowed.is_none()
            && state.undefined.ignores(access, plan)
    }

    /// Makes a wave give way when it polls with plain loads, which the engine does not recognise.
    fn follow_reads(&mut self, access: &Access) {
        let plan = &self.plans.table[self.site];
        let state = &mut self.group.waves[self.wave];
        let may_poll = access.kind != AccessKind::Store && (plan.is_narrow || plan.reach == Reach::Device);
        state.polled.follow(may_poll.then_some((access.space, access.address(access.first_lane()))));
        if state.polled.repeats >= REPEATS_OF_A_POLL && plan.polls(&self.plans) {
            self.step = Step::Poll;
        }
    }
}

impl Observer for Checker {
    fn events(&self) -> Events {
        Events { blocks: self.counts.is_none(), ..Events::ALL }
    }

    fn start(&mut self, workgroup: u64, waves: usize) {
        if self.group.running > 0 {
            let spare = self.spare.pop().unwrap_or_default();
            self.switch(spare);
        }
        let group = &mut *self.group;
        group.index = workgroup;
        group.running = waves;
        group.barriers.reset(waves);
        group.lds_written.clear();
        group.lds_written.resize(self.lds_bytes.div_ceil(64) as usize, 0);
        self.races.start(&mut group.order, workgroup, waves, self.lds_bytes);
        group.waves.resize_with(waves, WaveState::default);
        for state in &mut group.waves {
            state.in_flight.drain();
            state.in_flight.issued = 0;
            state.order.reset(&group.order);
            state.polled = Polled::default();
            state.absentees = Absentees::default();
            state.borrowed = Borrowed::default();
            if self.checks.has(Check::Uninit) {
                state.undefined.reset(&self.plans, self.scratch_bytes);
            }
        }
    }

    fn resume(&mut self, workgroup: u64, wave: usize) {
        if (self.group.index != workgroup || self.group.running == 0)
            && let Some(group) = self.parked.remove(&workgroup)
        {
            self.switch(group);
        }
        self.wave = wave;
        self.step = Step::Continue;
        self.idle = Idle::default();
        let group = &mut *self.group;
        self.site = group.waves[wave].site;
        group.waves[wave].order.resume(&mut group.order);
    }

    fn pause(&mut self) {
        self.races.advance(None);
        let gathered = &mut *lock(&self.gathered);
        self.log.hand_over(&mut gathered.log);
        gathered.stores.join(&self.stores);
    }

    fn sightings(&self) -> usize {
        self.log.sightings()
    }

    fn block(&mut self, wave: &Wave, block: &Block) -> Option<Step> {
        if self.idle.has(block.id) { Some(self.step) } else { self.prove(wave, block) }
    }

    fn instruction(&mut self, wave: &Wave, site: &Site) -> Step {
        self.site = site.id;
        self.idle = Idle::default();
        self.examine(wave, site);
        self.step
    }

    fn access(&mut self, wave: &Wave, access: &Access) {
        if let Some(counts) = &mut self.counts {
            counts.access(self.site, access);
        }
        if self.checks.is_empty() {
            return;
        }
        self.follow_reads(access);
        match access.space {
            Space::Scratch => {}
            Space::Global if self.reads_arguments(access, self.site) => return,
            Space::Global => {
                self.races.advance(Some(access.kind));
                if self.may_be_quiet(access) && self.take_if_quiet(access, self.maker()) {
                    return;
                }
                self.log.depends_on_data = true;
                self.footprint.measure(access);
                self.buffers.aim(&self.footprint.pieces);
                if access.kind != AccessKind::Load {
                    self.keep_to_views(wave, access);
                }
            }
            Space::Lds => {
                self.footprint.measure(access);
                if self.footprint.clip(self.lds_bytes) {
                    self.beyond_lds(wave, access);
                }
            }
        }
        let table = &self.plans.table;
        let plan: &Plan = &table[self.site];
        let group = &mut *self.group;
        let state = &mut group.waves[self.wave];
        let seen = Seen { wave, access, plan, footprint: &self.footprint, table, plans: &self.plans };
        if access.space != Space::Scratch {
            state.absentees.check(access, plan, wave, table, &mut self.log);
            if access.kind != AccessKind::Load {
                self.stores.add(self.site, self.wave);
                state.borrowed.store(&seen, &mut self.log);
            }
        }
        let mut memory = Definedness { lds: &mut group.lds_written, buffers: &mut self.buffers };
        if self.checks.has(Check::Uninit) {
            state.undefined.access(&seen, &mut memory, &mut self.log);
        }
        self.races.access(&seen, &mut group.order, state, &mut self.buffers, &mut self.log);
    }

    fn dropped(&mut self, wave: &Wave, dropped: &Dropped) {
        if self.checks.has(Check::Memory) {
            self.note_cut_off(wave, dropped);
        }
    }

    fn signalled(&mut self, _: &Wave, phase: Phase) {
        let Group { order, waves, .. } = &mut *self.group;
        self.races.signal_barrier(phase, order, &mut waves[self.wave], self.wave);
    }

    fn passed(&mut self, wave: &Wave, phase: Phase, is_late: bool) {
        let Group { order, waves, .. } = &mut *self.group;
        self.races.pass_barrier(phase, order, &mut waves[self.wave].order);
        if is_late {
            // Hardware lets the wave go on at either, so neither may be missing from what it knows.
            self.races.pass_barrier(Phase { number: phase.number + 1, ..phase }, order, &mut waves[self.wave].order);
            barriers::report_missed_phase(phase, &self.plans.table[self.site], wave, &mut self.log);
        }
    }

    fn begin_recording(&mut self) -> bool {
        self.counts_before_recording = self.log.counts();
        self.log.depends_on_data = false;
        self.races.can_repeat()
    }

    fn bookmark(&self) -> u64 {
        let Maker { site, time, .. } = self.maker();
        u64::from(site) << 32 | u64::from(time)
    }

    fn end_recording(&mut self) -> Option<u32> {
        if self.log.depends_on_data {
            return None;
        }
        self.recordings.push(self.log.since(&self.counts_before_recording));
        Some(self.recordings.len() as u32 - 1)
    }

    fn repeat_access(&mut self, workgroup: u64, wave: &Wave, access: &Access, bookmark: u64) -> bool {
        let site = (bookmark >> 32) as u32;
        if self.reads_arguments(access, site) {
            return true;
        }
        self.races.advance(Some(access.kind));
        self.take_if_quiet(
            access,
            Maker { workgroup, wave: wave.position().wave as usize, site, time: bookmark as u32 },
        )
    }

    fn end_repeat(&mut self, workgroup: u64, recording: u32) {
        self.log.repeat(&self.recordings[recording as usize]);
        self.races.retire_repeat(workgroup);
    }
}

/// An access, with all that is known about it.
struct Seen<'a> {
    wave: &'a Wave,
    access: &'a Access<'a>,
    plan: &'a Plan,
    footprint: &'a Footprint,
    table: &'a Table,
    plans: &'a Plans,
}
