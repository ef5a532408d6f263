//! Values that were never set. They may be copied and computed with; only some uses are reported.
//!
//! Compilers freely move garbage about: the unused half of a register, the lanes that a branch left out, the padding
//! of a struct. Reporting each read would drown the real faults. So each register has a shadow, with a bit for each of
//! its bits in each lane, and each instruction has a [`Rule`] that computes its result's shadow from its sources'. A
//! finding comes only where an undefined bit reaches global memory, an address or a branch. Padding may go to global
//! memory too. It shows as bytes that have only been copied, in one store with bytes that are defined.
//!
//! The aim is that a bit which the shadow calls defined does not depend on any undefined one. Integer operations follow
//! single bits, and one undefined bit spoils the whole result of any other. That invariant is given up where keeping it
//! would report correct code: small-float conversions and sums of differences count only a first source with no value
//! at all, and a matrix factor that is broadcast counts as defined. LDS and global memory keep one bit for each byte.

mod bits;
mod borrowed;
mod cell;
mod formula;
mod lanes;
mod matrix;
mod memory;
mod rule;

pub use borrowed::Borrowed;
pub use memory::Definedness;
pub use rule::Rule;
use wavetank_engine::{Space, Wave, lanes_of};

use self::cell::{Cell, Origin};
use super::{
    log::{Log, Sighting},
    plan::{Plan, Plans, Table},
    proof::Touch,
    registers::{EXEC, Id, Set, V0, members},
};
use crate::Kind;

/// The uses of an undefined value that are reported.
#[derive(Clone, Copy)]
enum Use {
    Store,
    Update,
    Address,
    Branch,
}

impl Use {
    fn report(self, origin: Origin, plan: &Plan, wave: &Wave, lane: Option<usize>, table: &Table, log: &mut Log) {
        let kind = match origin {
            Origin::Overhang { .. } => Kind::OutOfRange,
            Origin::InactiveLane { .. } => Kind::InactiveLane,
            _ => Kind::Uninitialised,
        };
        let source = match origin {
            Origin::Load { site, .. } | Origin::Overhang { site, .. } | Origin::InactiveLane { site } => site,
            Origin::Register(_) | Origin::Scratch => plan.id,
        };
        log.add(kind, [plan.id, source], || {
            let (role, what) = match self {
                Self::Store if kind == Kind::InactiveLane => ("store", "is stored"),
                Self::Store => ("store", "is stored to global memory"),
                Self::Update => ("atomic", "is updated by an atomic"),
                Self::Address => ("access", "is used in an address"),
                Self::Branch => ("branch", "decides a branch"),
            };
            let unset = |source: &str| format!("an uninitialised value from {source}");
            let (value, fix) = match origin {
                Origin::Register(id) => (unset(&plan.numbering.name(id)), "give the variable a value on every path"),
                Origin::Load { space: Space::Global, .. } => {
                    (unset("device memory"), "fill or copy into the buffer before the launch")
                }
                Origin::Load { space: Space::Lds, .. } => {
                    (unset("LDS"), "write those bytes of LDS first; it is not cleared")
                }
                Origin::Load { .. } | Origin::Scratch => {
                    (unset("scratch"), "give the local variable or array a value first")
                }
                Origin::Overhang { .. } => {
                    ("a value from past the end of a buffer".to_owned(), "check the index and the buffer's size")
                }
                Origin::InactiveLane { .. } => (
                    "the zero from a lane that is switched off".to_owned(),
                    "none if zero will do; else check the wave's size",
                ),
            };
            let sighting = Sighting::new(format!("{value} {what}"), fix).by(role, plan, wave, lane);
            match origin {
                Origin::Load { site, space, address } if site == plan.id => sighting.at(space, address),
                Origin::Load { site, space, address } => {
                    sighting.and("loaded by", &table[site], None).at(space, address)
                }
                Origin::Overhang { site, address } => {
                    sighting.and("loaded by", &table[site], None).at(Space::Global, address)
                }
                Origin::InactiveLane { site } => sighting.and("shuffled by", &table[site], None),
                Origin::Register(_) | Origin::Scratch => sighting,
            }
        });
    }
}

/// A wave's undefined bits.
#[derive(Default)]
pub struct Undefined {
    /// The registers with any. Only their cells mean anything.
    tainted: Set,
    /// Those that have not been written at all, whose cells mean nothing either.
    unset: Set,
    /// Those whose undefined bits have been through arithmetic, and so are no padding.
    computed: Set,
    cells: Vec<Cell>,
    wave_lanes: u64,
    /// As far as it has been reached.
    scratch: Vec<Cell>,
    scratch_dwords: usize,
    undefined_arrivals: Option<Box<memory::Arrivals>>,
}

static DEFINED: Cell = Cell::DEFINED;
static UNSET: Cell = Cell::undefined(Origin::Scratch);

impl Undefined {
    pub fn reset(&mut self, plans: &Plans, scratch_bytes: u32) {
        self.tainted = plans.unset;
        self.unset = plans.unset;
        self.computed = Set::default();
        self.scratch_dwords = scratch_bytes.div_ceil(4) as usize;
        self.wave_lanes = u64::MAX >> (64 - plans.kernel.descriptor().wave_size(plans.kernel.target()).lanes());
        self.scratch.clear();
    }

    #[inline(always)]
    pub fn word(&self, index: u8) -> u64 {
        self.tainted.word(index)
    }

    #[inline]
    fn cell(&self, id: Id) -> &Cell {
        match (self.tainted.has(id), self.unset.has(id)) {
            (false, _) => &DEFINED,
            (true, true) => &UNSET,
            (true, false) => &self.cells[usize::from(id)],
        }
    }

    fn origin(&self, id: Id) -> Origin {
        if self.unset.has(id) || !self.tainted.has(id) { Origin::Register(id) } else { self.cell(id).origin }
    }

    fn snapshot(&self, id: Id) -> Cell {
        let mut cell = self.cell(id).clone();
        cell.origin = self.origin(id);
        cell
    }

    #[inline]
    fn edit(&mut self, id: Id, change: impl FnOnce(&mut Cell)) {
        if usize::from(id) >= self.cells.len() {
            self.cells.resize(usize::from(id + 1).next_multiple_of(32), Cell::DEFINED);
        }
        if !self.tainted.has(id) || self.unset.has(id) {
            self.cells[usize::from(id)] = self.snapshot(id);
        }
        let cell = &mut self.cells[usize::from(id)];
        change(cell);
        self.tainted.set(id, cell.lanes & self.wave_lanes != 0 && cell.bits != 0);
        self.unset.set(id, false);
    }

    fn set_scalar(&mut self, id: Id, bits: u32, origin: Origin) {
        if bits == 0 {
            return self.tainted.set(id, false);
        }
        self.edit(id, |cell| {
            *cell = Cell::undefined(origin);
            cell.bits = bits;
        });
    }

    /// Goes past a stretch of instructions, unless it may read something undefined. Says whether it did.
    #[inline(always)]
    pub fn pass(&mut self, touches: &[Touch], exec: u64) -> bool {
        let is_whole = exec == self.wave_lanes;
        let mut suspect = 0;
        for touch in touches {
            let matters = if is_whole { touch.exposed } else { touch.reads_or_writes };
            suspect |= self.tainted.word(touch.word) & matters;
        }
        if suspect != 0 {
            return !is_whole && self.pass_in_some_lanes(touches, exec);
        }
        for touch in touches {
            *self.tainted.word_mut(touch.word) &= !touch.writes;
        }
        true
    }

    /// The same, where what is undefined may lie in the inactive lanes alone.
    #[inline(never)]
    fn pass_in_some_lanes(&mut self, touches: &[Touch], exec: u64) -> bool {
        let is_harmless = |touch: &Touch| {
            let tainted = self.tainted.word(touch.word);
            let mut exposed = members(touch.word, tainted & touch.exposed);
            tainted & touch.crossed == 0 && exposed.all(|id| id >= V0 && self.cell(id).lanes & exec == 0)
        };
        if !touches.iter().all(is_harmless) {
            return false;
        }
        touches.iter().for_each(|touch| self.define_word(touch.word, touch.writes, exec));
        true
    }

    /// An instruction with no undefined source.
    #[inline]
    pub fn define(&mut self, plan: &Plan, wave: &Wave) {
        plan.uses.iter().for_each(|part| self.define_word(part.word, part.writes, wave.exec()));
    }

    /// Defines the active lanes of the registers in one word of a set.
    #[inline]
    fn define_word(&mut self, word: u8, writes: u64, exec: u64) {
        if exec == self.wave_lanes || Id::from(word) < V0 / 64 {
            *self.tainted.word_mut(word) &= !writes;
            return;
        }
        for id in members(word, writes & self.tainted.word(word)) {
            if self.cell(id).lanes & exec != 0 {
                self.edit(id, |cell| cell.lanes &= !exec);
            }
        }
    }

    #[inline(never)]
    pub fn propagate(&mut self, plan: &Plan, wave: &Wave, table: &Table, log: &mut Log) {
        let exec = if plan.is_scalar { 1 } else { wave.exec() };
        let is_harmless = |id| id >= V0 && self.cell(id).lanes & exec == 0;
        let reads = |part: &super::plan::Use| members(part.word, part.reads & self.tainted.word(part.word));
        if !plan.crosses_lanes && !plan.is_indexed && plan.uses.iter().flat_map(reads).all(is_harmless) {
            return self.define(plan, wave);
        }
        let first_undefined = |this: &Self, ids: &mut dyn Iterator<Item = Id>| {
            ids.filter_map(|id| Some((this.origin(id), lanes_of(this.cell(id).lanes_with(u32::MAX) & exec).next()?)))
                .next()
        };
        let is_computed =
            !plan.rule().only_copies(&plan.inst) || plan.uses.iter().flat_map(reads).any(|id| self.computed.has(id));
        for part in plan.uses.iter() {
            let word = self.computed.word_mut(part.word);
            *word = if is_computed { *word | part.writes } else { *word & !part.writes };
        }
        match plan.rule() {
            Rule::Defines => self.define(plan, wave),
            Rule::Formulas(formulas) => {
                if plan.dst.len() > 2 {
                    self.define(plan, wave);
                }
                log.depends_on_data |= self.apply(formulas, plan, wave);
            }
            Rule::Shuffle(shuffle) => {
                log.depends_on_data |= !lanes::are_known(*shuffle, plan);
                self.shuffle(*shuffle, plan, wave);
            }
            Rule::Product(product) => self.multiply(product),
            Rule::Branch { part, tests_zero } => {
                log.depends_on_data = true;
                let value = self.read(*part, wave, 0);
                if (if *tests_zero { value.is_any() } else { value }).undefined != 0 {
                    Use::Branch.report(self.taint(*part).1, plan, wave, None, table, log);
                }
                self.define(plan, wave);
            }
            Rule::Transfer(transfer) => {
                if let Some((origin, lane)) = first_undefined(self, &mut transfer.address.iter().copied()) {
                    Use::Address.report(origin, plan, wave, Some(lane), table, log);
                }
                // An atomic's result may replace its data.
                if transfer.is_global_atomic
                    && let Some((origin, lane)) = first_undefined(self, &mut transfer.data.clone())
                {
                    Use::Store.report(origin, plan, wave, Some(lane), table, log);
                }
                if transfer.keeps_half && !plan.dst.is_empty() {
                    self.edit(plan.dst.start, |cell| cell.define(exec, 0xffff << transfer.shift));
                } else {
                    self.define(plan, wave);
                }
            }
        }
        // Which lanes go on is a branch too. After one report, they count as chosen.
        for id in [EXEC, EXEC + 1].into_iter().take((self.wave_lanes >> 63) as usize + 1) {
            if let bits @ 1.. = self.cell(id).get(0) {
                let lane = bits.trailing_zeros() as usize + 32 * usize::from(id - EXEC);
                Use::Branch.report(self.origin(id), plan, wave, Some(lane), table, log);
                self.tainted.set(id, false);
            }
        }
    }
}
