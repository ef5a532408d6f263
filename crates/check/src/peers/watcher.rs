//! Follows the waves of a launch that may signal to other GPUs.

use std::{ops::Range, sync::Arc};

use rustc_hash::FxHashMap;
use wavetank_engine::{self as engine, Access, AccessKind, Kernel, Observer, Site, Space, Wave, lanes_of};
use wavetank_isa::{Barrier, Class, Field, Flow, Inst, Reach, Role, SystemCaches, Unit};
use wavetank_system::lock;

use super::{
    Actor, Peers,
    access::{Mark, Record, Step},
    clock::{Tick, View},
};
use crate::{
    Plans, Witness,
    watch::{is_narrow, reachable_code},
};

/// Whether a kernel has an access or a fence that goes beyond its compute unit's cache.
pub(crate) fn may_signal(kernel: &Kernel) -> bool {
    let is_far = |inst: &Inst| inst.opcode().atomic().is_some() || inst.reach() == Reach::Device;
    let signals =
        |inst: &Inst| inst.opcode().unit() == Unit::VectorMemory && is_far(inst) || inst.writes_back_to_system();
    reachable_code(kernel).values().any(signals)
}

/// A range of memory whose bytes are all alike to the watcher.
#[derive(Clone)]
pub struct Area {
    /// Its addresses.
    pub range: Range<u64>,
    /// No cache holds it.
    pub is_uncached: bool,
    /// It is a runtime's own. Its flags are followed, and nothing is reported.
    pub is_internal: bool,
}

/// Finds the area that holds an address.
pub type AreaFinder = Box<dyn Fn(u64) -> Option<Area> + Send>;

#[derive(Clone, Default)]
struct Knowledge {
    now: View,
    /// What was known when the GPU's caches were last invalidated.
    fresh: View,
}

impl Knowledge {
    fn join(&mut self, other: &Self) {
        self.now.join(&other.now);
        self.fresh.join(&other.fresh);
    }
}

#[derive(Clone, Default)]
struct WaveState {
    knowledge: Knowledge,
    accesses: u64,
    /// How many barriers it has arrived at.
    arrivals: usize,
    /// The barrier that it leaves before its next instruction.
    leaves: Option<Meeting>,
    /// The flags that its last instruction read. Another thread can write one up to the moment of the read, so their
    /// writes are looked up afterwards.
    flags: Vec<Range<u64>>,
    /// One of them was the runtime's own.
    has_met_runtime: bool,
}

#[derive(Clone, Copy)]
enum Meeting {
    Workgroup,
    /// One that is made of atomics in LDS.
    Lds,
    Grid,
}

struct Workgroup {
    waves: Vec<WaveState>,
    running: usize,
    /// What the waves bring to even and to odd barriers. One can be a barrier ahead of another.
    meetings: [Knowledge; 2],
    /// What they bring to atomics in LDS, all of which count as one flag.
    lds_meeting: Knowledge,
}

/// The observer of one such launch.
pub struct Watcher {
    peers: Arc<Peers>,
    plans: Arc<Plans>,
    caches: SystemCaches,
    find_area: AreaFinder,
    area: Option<Area>,
    /// With what the launch knows when it starts.
    actor: Option<(Arc<Actor>, View)>,
    workgroups: FxHashMap<u64, Workgroup>,
    grid_meeting: Knowledge,
    /// What the waves that have ended knew.
    learnt: View,
    workgroup: u64,
    wave: usize,
    site: Option<Site>,
}

impl Watcher {
    /// `plans` is that of the launch's kernel.
    pub fn new(peers: Arc<Peers>, kernel: &Kernel, plans: Arc<Plans>, find_area: AreaFinder) -> Self {
        Self {
            peers,
            plans,
            caches: kernel.target().system_caches(),
            find_area,
            area: None,
            actor: None,
            workgroups: FxHashMap::default(),
            grid_meeting: Knowledge::default(),
            learnt: View::default(),
            workgroup: 0,
            wave: 0,
            site: None,
        }
    }

    /// The launch is about to run.
    pub fn begin(&mut self, actor: Actor) {
        let view = lock(&self.peers.state).view_of(actor.task.number);
        self.actor = Some((Arc::new(actor), view));
    }

    /// The launch has ended. Later tasks know what its waves have learnt.
    pub fn end(&mut self) {
        let Some((actor, _)) = self.actor.take() else { return };
        if let Some(task) = lock(&self.peers.state).tasks.get_mut(&actor.task.number) {
            task.view.join(&self.learnt);
        }
    }

    /// The current wave's number in the launch.
    fn wave_number(&self) -> u64 {
        const MOST_WAVES: u64 = 32;
        self.workgroup.wrapping_mul(MOST_WAVES) + self.wave as u64
    }

    fn area_at(&mut self, address: u64) -> Option<Area> {
        if self.area.as_ref().is_none_or(|area| !area.range.contains(&address)) {
            self.area = (self.find_area)(address);
        }
        self.area.clone()
    }

    fn mark(&self, site: &Site, kind: AccessKind, area: &Area) -> Mark {
        let inst = &site.inst;
        // Compilers leave the scope out of a buffer's updates on gfx12.
        let is_buffer = inst.opcode().access().is_some_and(|access| access.space == wavetank_isa::Space::Buffer);
        let is_unsaid = kind == AccessKind::Atomic && is_buffer && inst.field(Field::Scope) == Some(0);
        let is_marked = kind == AccessKind::Atomic || inst.reach() == Reach::Device;
        // RCCL's queues lie in uncached memory, and it polls their data with non-temporal loads.
        let is_streamed = [Field::Nt, Field::Slc, Field::Th].into_iter().any(|field| inst.field(field) > Some(0));
        if area.is_uncached && is_streamed && kind != AccessKind::Atomic {
            Mark::System
        } else if is_marked {
            // A load that passes its own cache finds uncached memory as it is.
            let is_direct = kind == AccessKind::Load && area.is_uncached;
            if inst.has_system_scope() != Some(false) || is_unsaid || is_direct { Mark::System } else { Mark::Narrow }
        } else if kind == AccessKind::Load {
            if self.plans.polls_at(site) { Mark::Narrow } else { Mark::Data }
        } else if area.is_uncached || !self.caches.marks_accesses && is_narrow(inst) {
            Mark::Unmarked
        } else {
            Mark::Data
        }
    }

    fn access_range(&mut self, wave: &Wave, kind: AccessKind, range: Range<u64>, lane: usize) -> Option<()> {
        let site = self.site?;
        let area = self.area_at(range.start)?;
        let mark = self.mark(&site, kind, &area);
        let number = self.wave_number();
        let (actor, _) = self.actor.as_ref().filter(|_| !area.is_internal || mark != Mark::Data)?;
        let own = &mut self.workgroups.get_mut(&self.workgroup)?.waves[self.wave];
        own.accesses += 1;
        let tick = Tick { task: actor.task, wave: number, count: own.accesses };
        let is_write = kind != AccessKind::Load;
        let mut record = Record {
            actor: actor.clone(),
            step: Some(Step { tick, address: site.address, witness: Witness::new(wave.position(), Some(lane as u32)) }),
            is_write,
            mark,
            is_coherent: area.is_uncached || mark == Mark::System || is_write && !self.caches.needs_write_back,
            is_conservative: false,
            view: own.knowledge.now.clone(),
        };
        let state = &mut *lock(&self.peers.state);
        let judged_by = (!area.is_internal).then_some(&own.knowledge.fresh);
        if kind == AccessKind::Atomic {
            // An update is judged by what its wave knows, and passes on what the earlier writes carried too.
            let earlier: Vec<_> =
                state.history.writes_in(range.clone()).filter(|it| it.mark != Mark::Data).cloned().collect();
            self.peers.add(state, range.clone(), &Arc::new(record.clone()), judged_by);
            earlier.iter().for_each(|write| record.view.join(&write.carried()));
            self.peers.add(state, range.clone(), &Arc::new(record), None);
        } else {
            self.peers.add(state, range.clone(), &Arc::new(record), judged_by);
        }
        let returns = kind == AccessKind::Load || site.inst.operand(Role::Dst).is_some();
        own.has_met_runtime |= area.is_internal;
        own.flags.extend((returns && mark != Mark::Data).then_some(range));
        Some(())
    }

    fn access_lds(&mut self, kind: AccessKind) -> Option<()> {
        let site = self.site?;
        let number = self.wave_number();
        let task = self.actor.as_ref()?.0.task;
        let Workgroup { waves, lds_meeting, .. } = self.workgroups.get_mut(&self.workgroup)?;
        let own = &mut waves[self.wave];
        if kind == AccessKind::Atomic {
            lds_meeting.join(&own.knowledge);
            lds_meeting.now.order.add_tick(Tick { task, wave: number, count: own.accesses });
        }
        let is_flag = kind == AccessKind::Atomic || kind == AccessKind::Load && self.plans.polls_at(&site);
        own.leaves = (is_flag && site.inst.operand(Role::Dst).is_some()).then_some(Meeting::Lds);
        Some(())
    }

    fn synchronise(&mut self, inst: &Inst) -> Option<()> {
        let number = self.wave_number();
        let task = self.actor.as_ref()?.0.task;
        let Workgroup { waves, running, meetings, lds_meeting } = self.workgroups.get_mut(&self.workgroup)?;
        let own = &mut waves[self.wave];
        for flag in own.flags.drain(..) {
            let state = lock(&self.peers.state);
            let writes = state.history.writes_in(flag).filter(|write| write.mark != Mark::Data);
            writes.for_each(|write| own.knowledge.now.join(&write.carried()));
        }
        match own.leaves.take() {
            Some(Meeting::Workgroup) => own.knowledge.join(&meetings[own.arrivals % 2]),
            Some(Meeting::Lds) => own.knowledge.join(lds_meeting),
            Some(Meeting::Grid) => {
                own.knowledge.join(&self.grid_meeting);
                own.has_met_runtime = true;
            }
            None => {}
        }
        // A barrier of whole grids is a release and an acquire, whatever fences AMD's library makes it of.
        if std::mem::take(&mut own.has_met_runtime) {
            let Knowledge { now, fresh } = &mut own.knowledge;
            now.released.join(&now.order);
            *fresh = now.clone();
        }
        let tick = Tick { task, wave: number, count: own.accesses };
        let arrive = |knowledge: &Knowledge, meeting: &mut Knowledge| {
            meeting.join(knowledge);
            meeting.now.order.add_tick(tick);
        };
        match *inst.opcode().class() {
            Class::Barrier(Barrier::Grid) => {
                arrive(&own.knowledge, &mut self.grid_meeting);
                own.leaves = Some(Meeting::Grid);
            }
            Class::Barrier(barrier @ (Barrier::Whole | Barrier::Signal)) => {
                own.arrivals += 1;
                arrive(&own.knowledge, &mut meetings[own.arrivals % 2]);
                own.leaves = (barrier == Barrier::Whole).then_some(Meeting::Workgroup);
            }
            Class::Barrier(Barrier::Wait) => own.leaves = Some(Meeting::Workgroup),
            Class::Flow(Flow::End) => {
                arrive(&own.knowledge, &mut meetings[(own.arrivals + 1) % 2]);
                self.learnt.join(&own.knowledge.now);
                *running = running.saturating_sub(1);
                if *running == 0 {
                    self.workgroups.remove(&self.workgroup);
                }
                return None;
            }
            _ => {}
        }
        let Knowledge { now, fresh } = &mut own.knowledge;
        if inst.writes_back_to_system() {
            now.released.join_of_gpu(&now.order, task.gpu);
            now.released.add_tick(tick);
        }
        if inst.invalidates_for_system() {
            *fresh = now.clone();
        }
        Some(())
    }
}

impl Observer for Watcher {
    fn start(&mut self, workgroup: u64, waves: usize) {
        let view = self.actor.as_ref().map(|(_, view)| view.clone()).unwrap_or_default();
        let wave = WaveState { knowledge: Knowledge { now: view.clone(), fresh: view }, ..WaveState::default() };
        self.workgroups.insert(
            workgroup,
            Workgroup {
                waves: vec![wave; waves],
                running: waves,
                meetings: Default::default(),
                lds_meeting: Knowledge::default(),
            },
        );
    }

    fn resume(&mut self, workgroup: u64, wave: usize) {
        self.workgroup = workgroup;
        self.wave = wave;
    }

    fn pause(&mut self) {
        self.area = None;
    }

    fn instruction(&mut self, _wave: &Wave, site: &Site) -> engine::Step {
        self.site = Some(*site);
        self.synchronise(&site.inst);
        engine::Step::Continue
    }

    fn access(&mut self, wave: &Wave, access: &Access) {
        if access.space == Space::Lds {
            self.access_lds(access.kind);
        }
        if access.space != Space::Global {
            return;
        }
        // Neighbouring lanes are one range, with its first lane.
        let mut ranges: Vec<(Range<u64>, usize)> = Vec::new();
        for lane in lanes_of(access.lanes) {
            let start = access.address(lane);
            let end = start.saturating_add(access.size.into());
            match ranges.last_mut() {
                Some((last, _)) if (last.start..=last.end).contains(&start) => last.end = last.end.max(end),
                _ => ranges.push((start..end, lane)),
            }
        }
        for (range, lane) in ranges {
            self.access_range(wave, access.kind, range, lane);
        }
    }
}
