//! Which units hold a value that may still be read, in any lane.
//!
//! A vector write replaces only the lanes of EXEC. So each live vector unit carries the [`Mask`] of the lanes that are
//! needed, and a write ends its life only if EXEC is known to cover them. A unit that nothing can have written is not
//! live, whoever reads it. EXEC and MODE are always live, and are not listed.
//!
//! Plain liveness fails both ways here. If every vector write ended a life, the two arms of an `if` would seem to need
//! no common register; if none did, each value in a loop would live for ever. The invariant is that the lanes which may
//! be read later lie within the unit's mask. Going backward past the instruction that makes a mask, a need for that
//! mask widens to its parent, since a loop may come round and make it anew. So the result errs only toward "live":
//! where [`Masks`] cannot follow EXEC, a write ends nothing unless EXEC is known to be full.

use wavetank_isa::Opcode;

use super::{Cfg, Mask, Masks};
use crate::ir::{Function, Kind, Op, Unit};

/// One instruction's use of one unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Access {
    pub unit: Unit,
    pub reads: bool,
    pub writes: bool,
    /// It writes every lane that is read later.
    pub covers: bool,
    pub live_before: bool,
    pub live_after: bool,
}

/// A set of units that is quick to change, to empty and to go through.
#[derive(Clone, Debug)]
pub struct LiveSet {
    units: Vec<Unit>,
    positions: Vec<u32>,
}

impl LiveSet {
    /// An empty set for the units of `function`.
    pub fn new(function: &Function) -> Self {
        Self { units: Vec::new(), positions: vec![0; function.virtuals.unit_count()] }
    }

    /// Whether it holds `unit`.
    pub fn contains(&self, unit: Unit) -> bool {
        self.units.get(self.positions[unit.index()] as usize) == Some(&unit)
    }

    /// Adds or removes `unit`.
    pub fn set(&mut self, unit: Unit, is_live: bool) {
        match (self.contains(unit), is_live) {
            (false, true) => {
                self.positions[unit.index()] = self.units.len() as u32;
                self.units.push(unit);
            }
            (true, false) => {
                let position = self.positions[unit.index()];
                self.units.swap_remove(position as usize);
                self.units
                    .get(position as usize)
                    .into_iter()
                    .for_each(|moved| self.positions[moved.index()] = position);
            }
            _ => {}
        }
    }

    /// Makes it hold `units` alone.
    pub fn reset(&mut self, units: impl IntoIterator<Item = Unit>) {
        self.units.clear();
        units.into_iter().for_each(|unit| self.set(unit, true));
    }

    /// Goes forward past an instruction.
    pub fn pass(&mut self, accesses: &[Access]) {
        accesses.iter().for_each(|access| self.set(access.unit, access.live_after));
    }

    /// Its units, in no order.
    pub fn units(&self) -> &[Unit] {
        &self.units
    }
}

/// The liveness of one function. To know it at every point of a block, start from [`live_in`](Self::live_in) and
/// [pass](LiveSet::pass) each instruction's [`accesses`](Self::accesses). Pinned registers are live besides.
pub struct Liveness {
    /// The function's masks.
    pub masks: Masks,
    /// The lanes that can hold anything: what an instruction needs that reads across lanes.
    pub all_lanes: Mask,
    accesses: Vec<Access>,
    /// Where each instruction's accesses start, and at last where they end.
    starts: Vec<u32>,
    /// The index in `starts` of each block's first instruction.
    first_ops: Vec<usize>,
    live_in: Vec<Vec<Unit>>,
}

/// The backward search.
struct Needs<'f> {
    function: &'f Function,
    live: LiveSet,
    /// The lanes that are needed of each live unit.
    lanes: Vec<Mask>,
    has_lanes: Vec<bool>,
    /// The lanes that an instruction needs, if they are not those of EXEC.
    wide: Vec<Option<Mask>>,
}

impl Liveness {
    /// The liveness of `function`.
    pub fn of(function: &Function, cfg: &Cfg) -> Self {
        let masks = Masks::of(function, cfg);
        let count = function.blocks.len();
        let mut liveness = Self {
            masks,
            all_lanes: Mask::ENTRY,
            accesses: Vec::new(),
            starts: vec![0],
            first_ops: Vec::new(),
            live_in: vec![Vec::new(); count],
        };
        liveness.gather(function);
        let has_lanes: Vec<bool> =
            (0..function.virtuals.unit_count() as u32).map(|unit| function.virtuals.has_lanes(Unit(unit))).collect();
        let first_writes = liveness.survey(function, cfg, &has_lanes);
        let writes_lanes = function.ops().any(|op| {
            op.opcode() == Opcode::VWritelaneB32 && !op.virtual_units().any(|unit| function.virtuals.is_resident(unit))
        });
        let wide = |op: &Op| match op.kind() {
            Kind::Call | Kind::SetPc => Some(Mask::ALL),
            _ => {
                op.crosses_lanes().then(|| if writes_lanes && op.picks_lane() { Mask::ALL } else { liveness.all_lanes })
            }
        };
        let mut needs = Needs {
            function,
            live: LiveSet::new(function),
            lanes: vec![Mask::NONE; has_lanes.len()],
            has_lanes,
            wide: function.ops().map(wide).collect(),
        };
        let mut needed: Vec<Vec<(Unit, Mask)>> = vec![Vec::new(); count];
        let mut is_dirty = vec![true; count];
        let horizons = cfg.horizons();
        let mut repeats = true;
        while std::mem::take(&mut repeats) {
            for (rank, &block) in cfg.order.iter().enumerate().rev() {
                if !std::mem::take(&mut is_dirty[block]) {
                    continue;
                }
                needs.live.reset([]);
                for &next in &cfg.successors[block] {
                    needed[next].iter().for_each(|&(unit, mask)| {
                        needs.add(unit, liveness.masks.across_edge(mask, block, next), &liveness.masks)
                    });
                }
                liveness.walk_back(block, &mut needs);
                // Leaving out what cannot have been written yet keeps these sets from growing with the function.
                let may_be_written = |unit: &&Unit| first_writes[unit.index()] <= horizons[rank];
                let mut found: Vec<_> = needs
                    .live
                    .units()
                    .iter()
                    .filter(may_be_written)
                    .map(|&unit| (unit, needs.lanes[unit.index()]))
                    .collect();
                found.sort_unstable();
                if found != needed[block] {
                    needed[block] = found;
                    cfg.predecessors[block].iter().for_each(|&earlier| is_dirty[earlier] = true);
                    repeats |= cfg.predecessors[block].iter().any(|&earlier| cfg.ranks[earlier] >= rank);
                }
            }
        }
        liveness.keep_written(function, cfg, &needed, &mut needs.live);
        liveness
    }

    fn gather(&mut self, function: &Function) {
        for block in &function.blocks {
            self.first_ops.push(self.starts.len() - 1);
            for op in &block.ops {
                let start = self.accesses.len();
                function.uses(op, |used| {
                    if used.span.first == Unit::EXEC
                        || used.span.first == Unit::EXEC_HI
                        || used.span.first == Unit::MODE
                    {
                        return;
                    }
                    let may_repeat = self.accesses[start..].iter().any(|known| used.span.contains(known.unit));
                    for unit in used.span.units() {
                        match self.accesses[start..]
                            .iter_mut()
                            .take_while(|_| may_repeat)
                            .find(|known| known.unit == unit)
                        {
                            Some(known) => {
                                (known.reads, known.writes) = (known.reads || used.reads, known.writes || used.writes)
                            }
                            None => self.accesses.push(Access {
                                unit,
                                reads: used.reads,
                                writes: used.writes,
                                covers: false,
                                live_before: false,
                                live_after: false,
                            }),
                        }
                    }
                });
                self.starts.push(self.accesses.len() as u32);
            }
        }
        self.first_ops.push(self.starts.len() - 1);
    }

    /// Sets `all_lanes`, and returns for each unit the least rank of a block that writes it.
    fn survey(&mut self, function: &Function, cfg: &Cfg, has_lanes: &[bool]) -> Vec<usize> {
        let mut first_writes = vec![usize::MAX; has_lanes.len()];
        function.entry_registers().iter().for_each(|unit| first_writes[unit.index()] = 0);
        let mut is_wider = function.kernel.is_none();
        for (rank, &block) in cfg.order.iter().enumerate() {
            for (index, op) in function.blocks[block].ops.iter().enumerate() {
                for access in self.accesses(block, index).iter().filter(|access| access.writes) {
                    first_writes[access.unit.index()] = rank.min(first_writes[access.unit.index()]);
                    let is_own = has_lanes[access.unit.index()] && !function.virtuals.is_resident(access.unit);
                    is_wider = is_wider
                        || is_own
                            && (op.kind() == Kind::Call
                                || !self.masks.is_within(self.masks.before(block, index), Mask::ENTRY));
                }
            }
        }
        self.all_lanes = if is_wider { Mask::ALL } else { Mask::ENTRY };
        first_writes
    }

    fn walk_back(&mut self, block: usize, needs: &mut Needs<'_>) {
        let function = needs.function;
        for index in (0..function.blocks[block].ops.len()).rev() {
            if let Some(made) = self.masks.made_by(block, index) {
                needs.live.units().iter().for_each(|unit| {
                    needs.lanes[unit.index()] = self.masks.older_than(needs.lanes[unit.index()], made)
                });
            }
            let exec = self.masks.before(block, index);
            let number = self.first_ops[block] + index;
            for access in &mut self.accesses[self.starts[number] as usize..self.starts[number + 1] as usize] {
                let unit = access.unit;
                let has_lanes = needs.has_lanes[access.unit.index()];
                access.live_after = needs.live.contains(unit);
                let covers = || {
                    !has_lanes
                        || function.virtuals.is_resident(unit)
                        || self.masks.is_within(needs.lanes[unit.index()], exec)
                };
                access.covers = access.writes && !function.pinned.contains(unit) && (!access.live_after || covers());
                if access.covers {
                    needs.live.set(unit, false);
                }
                if access.reads {
                    needs.add(
                        unit,
                        if has_lanes { needs.wide[number].unwrap_or(exec) } else { Mask::ALL },
                        &self.masks,
                    );
                }
                access.live_before = needs.live.contains(unit);
            }
        }
    }

    /// Keeps of what is `needed` only what a write can reach.
    fn keep_written(&mut self, function: &Function, cfg: &Cfg, needed: &[Vec<(Unit, Mask)>], written: &mut LiveSet) {
        let mut is_written: Vec<Vec<bool>> = needed.iter().map(|units| vec![false; units.len()]).collect();
        let entry = function.entry_registers();
        is_written[0] = needed[0].iter().map(|&(unit, _)| entry.contains(unit)).collect();
        let mut is_dirty = vec![true; needed.len()];
        let mut repeats = true;
        while std::mem::take(&mut repeats) {
            for &block in &cfg.order {
                if !std::mem::take(&mut is_dirty[block]) {
                    continue;
                }
                self.live_in[block] = needed[block]
                    .iter()
                    .zip(&is_written[block])
                    .filter(|&(_, is_written)| *is_written)
                    .map(|(need, _)| need.0)
                    .collect();
                written.reset(self.live_in[block].iter().copied());
                self.accesses[self.block_range(block)]
                    .iter()
                    .filter(|access| access.writes)
                    .for_each(|access| written.set(access.unit, true));
                for &next in &cfg.successors[block] {
                    for (&(unit, _), flag) in needed[next].iter().zip(&mut is_written[next]) {
                        if !*flag && written.contains(unit) {
                            *flag = true;
                            is_dirty[next] = true;
                            repeats |= cfg.ranks[next] <= cfg.ranks[block];
                        }
                    }
                }
            }
        }
        for &block in &cfg.order {
            written.reset(self.live_in[block].iter().copied());
            let range = self.block_range(block);
            for access in &mut self.accesses[range] {
                access.live_before &= written.contains(access.unit);
                access.live_after &= access.writes || access.live_before;
                written.set(access.unit, access.live_after);
            }
        }
    }

    fn block_range(&self, block: usize) -> std::ops::Range<usize> {
        self.starts[self.first_ops[block]] as usize..self.starts[self.first_ops[block + 1]] as usize
    }

    /// What the instruction with this index reads and writes, a unit at a time.
    pub fn accesses(&self, block: usize, index: usize) -> &[Access] {
        let number = self.first_ops[block] + index;
        &self.accesses[self.starts[number] as usize..self.starts[number + 1] as usize]
    }

    /// The number of accesses before those of the instruction with this index.
    pub(super) fn access_number(&self, block: usize, index: usize) -> usize {
        self.starts[self.first_ops[block] + index] as usize
    }

    pub(super) fn access_count(&self) -> usize {
        self.accesses.len()
    }

    /// The units that are live at the start of `block`, in order.
    pub fn live_in(&self, block: usize) -> &[Unit] {
        &self.live_in[block]
    }

    /// Whether the instruction with this index leaves a value in `unit` that may be read. It must name that unit.
    pub fn is_live_after(&self, block: usize, index: usize, unit: Unit) -> bool {
        self.accesses(block, index).iter().find(|access| access.unit == unit).is_none_or(|access| access.live_after)
    }
}

impl Needs<'_> {
    fn add(&mut self, unit: Unit, lanes: Mask, masks: &Masks) {
        let known = if self.live.contains(unit) { self.lanes[unit.index()] } else { Mask::NONE };
        self.lanes[unit.index()] = masks.union(known, lanes);
        self.live.set(unit, true);
    }
}
