//! The observer that checks a launch as it runs.
//!
//! Most instructions touch no register that is awaited or undefined, and cost a few bit tests. Everything else is
//! kept off that path.

mod barriers;
mod bounds;
mod buffers;
mod dependents;
mod footprint;
mod intent;
mod log;
mod plan;
mod polls;
mod races;
mod registers;
mod stats;
mod uninit;
mod views;
mod waits;

use std::{ops::Range, sync::Arc};

pub use buffers::{Buffer, Finder, Written};
pub use intent::seeds_compare_swap;
pub use log::Scene;
pub use plan::{Makers, Plans};
use rustc_hash::FxHashMap;
pub use stats::{KernelStats, Stats};
pub use views::{Axis, View};
use wavetank_engine::{Access, AccessKind, Dispatch, Dropped, Observer, Position, Site, Space, Step, Wave};
use wavetank_isa::Reach;

use self::{
    barriers::{Absentees, Tally},
    buffers::Buffers,
    footprint::Footprint,
    log::Log,
    plan::{Event, Plan, Table},
    polls::Polled,
    races::{Evidence, GroupOrder, Races, Stores, WaveOrder},
    stats::Counts,
    uninit::{Borrowed, Definedness, Undefined},
    waits::InFlight,
};
use crate::{Check, Checks, Finding};

/// A wave that loads from the same places this often in a row, and does nothing else to memory, may be polling them.
const REPEATS_OF_A_POLL: u32 = 64;

#[derive(Default)]
struct WaveState {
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

/// Checks one launch, and counts what it does.
pub struct Checker {
    checks: Checks,
    plans: Arc<Plans>,
    table: Table,
    /// Every wave reads these, and there is nothing to check about it.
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
    footprint: Footprint,
    buffers: Buffers,
    races: Races,
    stores: Stores,
    counts: Option<Counts>,
    log: Log,
}

impl Checker {
    /// A checker for `dispatch`, whose kernel `plans` belongs to.
    pub fn new(dispatch: &Dispatch, plans: Arc<Plans>, checks: Checks, counts: bool, finder: Finder) -> Self {
        Self {
            checks,
            table: plans.take(),
            arguments: finder(dispatch.kernarg_address)
                .filter(|block| block.is_private)
                .map_or(0..0, |block| block.range),
            lds_bytes: dispatch.lds_bytes,
            scratch_bytes: dispatch.scratch_bytes,
            group: Box::default(),
            parked: FxHashMap::default(),
            spare: Vec::new(),
            wave: 0,
            site: 0,
            step: Step::Continue,
            footprint: Footprint::default(),
            buffers: Buffers::new(finder),
            races: Races::new(&plans, dispatch.workgroups(), checks),
            stores: Stores::default(),
            counts: counts.then(|| Counts::new(dispatch)),
            log: Log::new(checks),
            plans,
        }
    }

    /// What has been found at new sites since the last call.
    pub fn news(&mut self, scene: &dyn Scene) -> Vec<Finding> {
        self.drain(scene, false)
    }

    fn drain(&mut self, scene: &dyn Scene, is_over: bool) -> Vec<Finding> {
        let evidence = Evidence { scene, table: &self.table, plans: &self.plans, stores: &self.stores };
        self.log.drain(scene, is_over, |doubt| evidence.acquit(doubt))
    }

    /// The places that waves are reading again and again.
    pub fn polled_places(&self) -> Vec<(Space, u64)> {
        let groups = self.parked.values().chain(Some(&self.group).filter(|group| group.running > 0));
        groups.flat_map(|group| &group.waves).flat_map(|wave| wave.polled.places()).collect()
    }

    /// The first place that one wave is reading again and again.
    pub fn polled(&self, position: &Position) -> Option<(Space, u64)> {
        let index = self.races.index_of(position.workgroup);
        let mut groups = std::iter::once(&self.group).chain(self.parked.get(&index));
        groups.find(|group| group.index == index)?.waves.get(position.wave as usize)?.polled.places().next()
    }

    /// Ends the launch. Returns the findings and the repeats that have not been told, and the counters.
    pub fn finish(&mut self, scene: &dyn Scene) -> (Vec<Finding>, Option<KernelStats>) {
        let stats = self.counts.take().map(|counts| {
            let shadow_bytes = self.races.shadow_bytes() + self.buffers.shadow_bytes();
            counts.summarise(&self.table, scene, shadow_bytes, self.buffers.touched_bytes())
        });
        let findings = self.drain(scene, true);
        self.races.clear();
        self.buffers.release();
        self.plans.put_back(std::mem::take(&mut self.table));
        *self.group = Default::default();
        self.parked = Default::default();
        self.spare = Default::default();
        (findings, stats)
    }

    /// Makes `next` the running workgroup.
    fn switch(&mut self, next: Box<Group>) {
        let last = std::mem::replace(&mut self.group, next);
        if last.running > 0 { _ = self.parked.insert(last.index, last) } else { self.spare.push(last) }
    }

    #[inline(never)]
    fn examine(&mut self, wave: &Wave, site: &Site) -> Step {
        self.table.prepare(site, &self.plans);
        let plan = &self.table[site.id];
        let state = &mut self.group.waves[self.wave];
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
            state.in_flight.blame(plan, wave, &self.table, &mut self.log);
        }
        if undefined_reads != 0 || plan.is_indexed && self.checks.has(Check::Uninit) {
            state.undefined.propagate(plan, wave, &self.table, &mut self.log);
        } else if undefined_writes != 0 {
            state.undefined.define(plan, wave);
        }
        if self.checks.has(Check::Uninit) && !self.plans.makers.translator {
            state.borrowed.pass(plan, wave, &self.table, &mut self.log);
        }
        if let Some(counts) = &mut self.counts {
            counts.instruction(site.id, wave.exec());
        }
        if plan.has_effect { self.take_effect(wave) } else { self.step }
    }

    /// An instruction that counts, waits or synchronises.
    #[inline(never)]
    fn take_effect(&mut self, wave: &Wave) -> Step {
        let plan = &self.table[self.site];
        let group = &mut *self.group;
        let state = &mut group.waves[self.wave];
        state.in_flight.execute(plan, wave.exec());
        if matches!(plan.event, Event::Barrier | Event::Signal) {
            group.barriers.arrive(self.wave, plan);
            state.absentees.arrive(plan, wave.exec());
        }
        if plan.event == Event::End {
            group.running -= 1;
            state.in_flight.drain();
            state.polled = Polled::default();
            group.barriers.end(self.wave, plan);
            if group.running == 0 {
                group.barriers.compare(wave.position(), &self.table, &mut self.log);
            }
        }
        if plan.event != Event::None {
            self.races.synchronise(plan.event, &mut group.order, state, self.wave);
        }
        self.step
    }

    /// Makes a wave give way when it polls with plain loads, which the engine does not recognise.
    fn follow_reads(&mut self, access: &Access) {
        let plan = &self.table[self.site];
        let state = &mut self.group.waves[self.wave];
        let may_poll = access.kind != AccessKind::Store && (plan.is_narrow || plan.reach == Reach::Device);
        state.polled.follow(may_poll.then_some((access.space, access.address(access.first_lane()))));
        if state.polled.repeats >= REPEATS_OF_A_POLL && plan.polls(&self.plans) {
            self.step = Step::Poll;
        }
    }
}

impl Observer for Checker {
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
        let group = &mut *self.group;
        group.waves[wave].order.resume(&mut group.order);
    }

    fn instruction(&mut self, wave: &Wave, site: &Site) -> Step {
        self.site = site.id;
        let brief = self.table.briefs.get(site.id as usize);
        let state = self.group.waves.get_mut(self.wave);
        if let (Some(Some(brief)), Some(state), None) = (brief, state, &self.counts) {
            let owned = state.in_flight.owned.first_words();
            let awaited =
                (0..owned.len()).fold(0, |all, word| all | owned[word] & (brief.reads[word] | brief.writes[word]));
            if awaited == 0 && state.borrowed.is_none() && state.undefined.pass(brief, wave.exec()) {
                return if brief.has_effect { self.take_effect(wave) } else { self.step };
            }
        }
        self.examine(wave, site)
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
            Space::Global if self.arguments.contains(&access.address(0)) && self.table[self.site].is_scalar => return,
            Space::Global => {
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
        let plan: &Plan = &self.table[self.site];
        let group = &mut *self.group;
        let state = &mut group.waves[self.wave];
        let seen = Seen { wave, access, plan, footprint: &self.footprint, table: &self.table, plans: &self.plans };
        if access.space != Space::Scratch {
            state.absentees.check(access, plan, wave, &self.table, &mut self.log);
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
