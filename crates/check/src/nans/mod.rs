//! `--check=nans`: where a NaN or an infinity that is stored first arose.
//!
//! After each instruction that computes floats, its results are looked at. One that is not finite is *born* there if the
//! inputs were finite, or if it is a NaN and none of them was: a mask of minus infinity is no bug, but subtracting it from
//! itself is. Each lane's birth is then passed on, through registers, LDS and scratch, for as long as the values that are
//! made from it are not finite either. Moves and stores have no types, so for them any bits count that could be such a
//! value. A birth that reaches a store to global memory is reported. What is loaded from there has none.

mod plan;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetank_engine::{Access, AccessKind, Kernel, Observer, Position, Site, Space, Step, Wave, lanes_of, source_lane};
use wavetank_isa::{Flow, Register, Role, Shuffle, Value, Verb};

use self::plan::{Dword, Plan, Sort, may_be_non_finite};
use crate::{
    Finding, Kind, Located, Scene, Witness,
    watch::{Numbering, V0, register_value},
};

/// How many inputs a report shows.
const SHOWN_INPUTS: usize = 3;

#[derive(Clone, Copy)]
struct Birth {
    position: Position,
    lane: u8,
    sort: Sort,
    /// Some input was an infinity.
    is_from_infinity: bool,
    inputs: [Option<f32>; SHOWN_INPUTS],
}

type Births = [Option<Birth>; 64];

/// An instruction that has run, and whose results have yet to be looked at.
#[derive(Default)]
struct Pending {
    address: u64,
    exec: u64,
    /// What each of its plan's sources held.
    values: Vec<[u32; 64]>,
    inherited: Option<Box<Inheritance>>,
}

/// The birth that each lane's inputs have, and the value that has it.
type Inheritance = [Option<(Birth, u32)>; 64];

#[derive(Default)]
struct WaveState {
    /// Only those in which some lane has a birth.
    registers: FxHashMap<Register, Box<Births>>,
    /// By lane and dword.
    scratch: FxHashMap<(usize, u64), Birth>,
    plans: Option<Arc<[Plan]>>,
    /// One for each of those.
    pending: [Pending; 2],
}

#[derive(Default)]
struct Group {
    waves: Vec<WaveState>,
    running: usize,
    /// By dword.
    lds: FxHashMap<u64, Birth>,
}

/// A birth that has reached a store.
struct Sighting {
    birth: Birth,
    store: Position,
    lane: usize,
    address: u64,
    untold: u64,
    has_been_told: bool,
}

/// Follows the workgroups that one thread runs.
pub struct NanChecker {
    numbering: Numbering,
    plans: FxHashMap<u32, Arc<[Plan]>>,
    groups: FxHashMap<u64, Group>,
    /// The running wave: its workgroup, and its number there.
    current: (u64, usize),
    /// By the addresses of the birth and the store.
    sightings: FxHashMap<[u64; 2], Sighting>,
}

fn row(numbering: Numbering, wave: &Wave, dword: &Dword) -> [u32; 64] {
    match dword.register.and_then(|register| numbering.id(register)) {
        Some(id @ V0..) => wave.vgpr(id - V0).copied().unwrap_or([0; 64]),
        Some(id) => [register_value(wave, id, 0); 64],
        None => [dword.literal; 64],
    }
}

impl Pending {
    /// The birth of a result of this sort, unless an input accounts for it.
    fn birth(&self, plan: &Plan, wave: &Wave, lane: usize, sort: Sort) -> Option<Birth> {
        let floats = || plan.sources.iter().zip(&self.values).filter_map(|(source, row)| Some((source.reading?, row)));
        let lanes = if plan.mixes_lanes { 0..plan.inst.wave().lanes() as usize } else { lane..lane + 1 };
        let sorts =
            floats().flat_map(|(reading, row)| row[lanes.clone()].iter().map(move |&dword| reading.sort_of(dword)));
        let worst = sorts.max().unwrap_or(Sort::Finite);
        let mut shown = floats().filter(|_| !plan.mixes_lanes).map(|(reading, row)| reading.value_of(row[lane]) as f32);
        (worst < sort).then(|| Birth {
            position: Position { address: self.address, ..wave.position() },
            lane: lane as u8,
            sort,
            is_from_infinity: worst == Sort::Infinity,
            inputs: std::array::from_fn(|_| shown.next()),
        })
    }

    /// The birth that a lane's result has, if it is not finite.
    fn birth_of(&self, plan: &Plan, wave: &Wave, result: &Dword, lane: usize, value: u32) -> Option<Birth> {
        let inherited = self.inherited.as_ref().and_then(|births| births[lane]);
        let Some(reading) = result.reading else {
            // A select can pick a constant infinity in place of the value that has the birth.
            let is_select = plan.inst.opcode().verb() == Some(Verb::Cndmask);
            let is_other_infinity =
                |&(_, source): &(Birth, u32)| is_select && f32::from_bits(value).is_infinite() && source != value;
            return inherited
                .filter(|inherited| may_be_non_finite(value) && !is_other_infinity(inherited))
                .map(|(birth, _)| birth);
        };
        match reading.sort_of(value) {
            Sort::Finite => None,
            sort => inherited.map(|(birth, _)| birth).or_else(|| self.birth(plan, wave, lane, sort)),
        }
    }
}

impl WaveState {
    /// Gives the results of the last instruction their births.
    fn settle(&mut self, numbering: Numbering, wave: &Wave) {
        let Some(plans) = self.plans.take() else { return };
        for (plan, pending) in plans.iter().zip(&self.pending) {
            for result in &plan.results {
                let Some(register) = result.register else { continue };
                let values = row(numbering, wave, result);
                let is_finite =
                    |reading: plan::Reading| values.iter().all(|&value| reading.sort_of(value) == Sort::Finite);
                if pending.inherited.is_none()
                    && !self.registers.contains_key(&register)
                    && result.reading.is_none_or(is_finite)
                {
                    continue;
                }
                let births = self.registers.entry(register).or_insert_with(|| Box::new([None; 64]));
                for lane in lanes_of(pending.exec) {
                    births[lane] = pending.birth_of(plan, wave, result, lane, values[lane]);
                }
                if births.iter().all(Option::is_none) {
                    self.registers.remove(&register);
                }
            }
        }
    }

    /// The births that the sources of `plan` bring to each lane.
    fn inherit(&self, numbering: Numbering, plan: &Plan, wave: &Wave) -> Option<Box<Inheritance>> {
        let inst = &plan.inst;
        let tainted = plan
            .sources
            .iter()
            .filter_map(|source| Some((self.registers.get(&source.register?)?, row(numbering, wave, source))));
        let tainted: Vec<_> = tainted.collect();
        if tainted.is_empty() || inst.opcode().access().is_some() {
            return None;
        }
        let in_lane = |lane: usize| tainted.iter().find_map(|(births, values)| Some((births[lane]?, values[lane])));
        let operand = |role, lane| match inst.operand(role).map(|operand| operand.value) {
            Some(Value::Int(value)) => value as u32,
            Some(Value::Literal(value)) => value,
            other => other.and_then(|value| numbering.first(value)).map_or(0, |id| register_value(wave, id, lane)),
        };
        let anywhere = (0..64).find_map(in_lane).filter(|_| plan.mixes_lanes);
        let lanes = inst.wave().lanes() as usize;
        let moved = |lane| source_lane(inst, lane % lanes, wave.exec(), operand).and_then(in_lane);
        Some(Box::new(std::array::from_fn(|lane| anywhere.or_else(|| moved(lane)).or_else(|| in_lane(lane)))))
    }

    fn begin(&mut self, numbering: Numbering, plans: &Arc<[Plan]>, wave: &Wave, address: u64) {
        for (index, plan) in plans.iter().enumerate() {
            let inherited = self.inherit(numbering, plan, wave);
            let opcode = plan.inst.opcode();
            let writes_scalar = plan
                .results
                .iter()
                .any(|result| !matches!(result.register, Some(Register::Vgpr(_) | Register::Agpr(_))));
            let ignores_exec = writes_scalar || opcode.matrix().is_some() || opcode.shuffle() == Some(Shuffle::Write);
            let pending = &mut self.pending[index];
            pending.address = address;
            pending.exec = if ignores_exec { u64::MAX >> (64 - plan.inst.wave().lanes()) } else { wave.exec() };
            pending.inherited = inherited;
            pending.values.clear();
            pending
                .values
                .extend(plan.sources.iter().filter(|_| plan.computes).map(|source| row(numbering, wave, source)));
        }
        self.plans = Some(plans.clone());
    }

    /// Has the running load inherit the births of what it reads.
    fn load(&mut self, plan: &Plan, access: &Access, lds: &FxHashMap<u64, Birth>) {
        let read_by = |lane: usize| {
            dwords_of(access, lane).find_map(|(_, dword)| match access.space {
                Space::Lds => lds.get(&dword),
                Space::Scratch => self.scratch.get(&(lane, dword)),
                Space::Global => None,
            })
        };
        let Some(any) = lanes_of(access.lanes).find_map(read_by) else { return };
        let inherited = self.pending[0].inherited.get_or_insert_with(|| Box::new([None; 64]));
        for lane in lanes_of(access.lanes) {
            let birth = if plan.mixes_lanes { Some(any) } else { read_by(lane) };
            inherited[lane] = inherited[lane].or(birth.map(|&birth| (birth, 0)));
        }
    }

    /// The birth of dword `index` of what a lane stores.
    fn stored_birth(&self, plan: &Plan, access: &Access, first_agpr: u16, lane: usize, index: u16) -> Option<Birth> {
        let by_row =
            |row: u16| (row + index).checked_sub(first_agpr).map_or(Register::Vgpr(row + index), Register::Agpr);
        let by_operand = || Some(Register::named_by(plan.inst.operand(Role::Data0)?.value)?.plus(index));
        let birth = self.registers.get(&access.register.map(by_row).or_else(by_operand)?)?[lane]?;
        let mut narrow = [0; 4];
        let size = access.size.min(4) as usize;
        narrow[..size].copy_from_slice(&access.stored(lane)[..size]);
        (size == 4 || may_be_non_finite(u32::from_le_bytes(narrow))).then_some(birth)
    }
}

impl Sighting {
    fn finding(&mut self, scene: &dyn Scene) -> Finding {
        let Birth { position, lane, sort, is_from_infinity, inputs } = self.birth;
        let noun = if sort == Sort::Nan { "a NaN" } else { "an infinity" };
        let values: Vec<_> = inputs.iter().flatten().map(|value| format!("{value:?}")).collect();
        let from = match &values[..] {
            [] if is_from_infinity => "an infinity".to_owned(),
            [] => "finite inputs".to_owned(),
            _ => values.join(", "),
        };
        let located = |role: &str, position: Position, lane: usize| Located {
            role: role.to_owned(),
            witness: Some(Witness::new(position, Some(lane as u32))),
            ..scene.locate(position.address)
        };
        self.has_been_told = true;
        let fix = "keep the inputs in range: add an epsilon, subtract the maximum, or compute in a wider type";
        Finding {
            instructions: vec![
                located("arises at", position, lane.into()),
                located("stored by", self.store, self.lane),
            ],
            buffer: Some(scene.describe(self.address)),
            count: std::mem::take(&mut self.untold),
            launched_at: scene.launched_at(),
            ..Finding::new(
                Kind::NonFinite,
                scene.kernel(),
                format!("{noun} arises from {from}, and reaches a store"),
                fix,
            )
        }
    }
}

impl NanChecker {
    /// For a launch of `kernel`.
    pub fn new(kernel: &Kernel) -> Self {
        let numbering = Numbering::of(kernel);
        Self {
            numbering,
            plans: FxHashMap::default(),
            groups: FxHashMap::default(),
            current: (0, 0),
            sightings: FxHashMap::default(),
        }
    }

    /// What has been found at new sites since the last call, and once the launch is over, the repeats too.
    pub fn take_findings(&mut self, scene: &dyn Scene, is_over: bool) -> Vec<Finding> {
        let mut news: Vec<_> =
            self.sightings.iter_mut().filter(|(_, own)| own.untold > 0 && (is_over || !own.has_been_told)).collect();
        news.sort_by_key(|(addresses, _)| **addresses);
        news.into_iter().map(|(_, sighting)| sighting.finding(scene)).collect()
    }
}

/// The numbers of the dwords that a lane's access touches, with their places in its data.
fn dwords_of(access: &Access, lane: usize) -> impl Iterator<Item = (u16, u64)> + use<> {
    (0..access.size.div_ceil(4) as u16).zip(access.address(lane) / 4..)
}

impl Observer for NanChecker {
    fn start(&mut self, workgroup: u64, waves: usize) {
        let waves: Vec<_> = (0..waves).map(|_| WaveState::default()).collect();
        self.groups.insert(workgroup, Group { running: waves.len(), waves, lds: FxHashMap::default() });
    }

    fn resume(&mut self, workgroup: u64, wave: usize) {
        self.current = (workgroup, wave);
    }

    fn sightings(&self) -> usize {
        self.sightings.len()
    }

    fn instruction(&mut self, wave: &Wave, site: &Site) -> Step {
        let (workgroup, number) = self.current;
        let Some(group) = self.groups.get_mut(&workgroup) else { return Step::Continue };
        let state = &mut group.waves[number];
        state.settle(self.numbering, wave);
        let plans = self.plans.entry(site.id).or_insert_with(|| Plan::all_of(&site.inst).into());
        let has_births = !(state.registers.is_empty() && group.lds.is_empty() && state.scratch.is_empty());
        if has_births || plans.iter().any(|plan| plan.computes) {
            state.begin(self.numbering, plans, wave, site.address);
        }
        if site.inst.opcode().flow() == Some(Flow::End) {
            group.running -= 1;
            if group.running == 0 {
                self.groups.remove(&workgroup);
            }
        }
        Step::Continue
    }

    fn access(&mut self, wave: &Wave, access: &Access) {
        let (workgroup, number) = self.current;
        let Some(Group { waves, lds, .. }) = self.groups.get_mut(&workgroup) else { return };
        let state = &mut waves[number];
        let Some(plans) = state.plans.clone() else { return };
        if access.kind == AccessKind::Load {
            return state.load(&plans[0], access, lds);
        }
        for (lane, (index, dword)) in
            lanes_of(access.lanes).flat_map(|lane| dwords_of(access, lane).map(move |each| (lane, each)))
        {
            let birth = state.stored_birth(&plans[0], access, self.numbering.first_agpr - V0, lane, index);
            let replaces_dword = access.size >= 4 && access.kind == AccessKind::Store;
            match (access.space, birth) {
                (Space::Lds, Some(birth)) => _ = lds.insert(dword, birth),
                (Space::Scratch, Some(birth)) => _ = state.scratch.insert((lane, dword), birth),
                (Space::Lds, None) if replaces_dword => _ = lds.remove(&dword),
                (Space::Scratch, None) if replaces_dword => _ = state.scratch.remove(&(lane, dword)),
                (Space::Global, Some(birth)) => {
                    let store = Position { address: state.pending[0].address, ..wave.position() };
                    let address = access.address(lane) + 4 * u64::from(index);
                    let first = Sighting { birth, store, lane, address, untold: 0, has_been_told: false };
                    self.sightings.entry([birth.position.address, store.address]).or_insert(first).untold += 1;
                }
                (_, None) => {}
            }
        }
    }
}
