//! Which values of EXEC lie within which others.
//!
//! Each instruction that writes EXEC, and each block where different values of it meet, makes a [`Mask`]: the value
//! that EXEC had when it was last passed. Masks form a tree, in which each has no lane that its parent lacks.
//!
//! Liveness needs this to know that a write covers every lane that is read later. Compilers narrow EXEC for an `if`
//! and widen it again from a saved copy, so the solver also follows the scalar registers, and the lanes of spill
//! registers, whose values can reach EXEC. Each has a bound: a mask that it lies within, and whether it equals that
//! mask. Restoring EXEC from an exact bound gives the old mask again, and not a new one. The search starts by taking
//! every write to be such a restore, and begins again whenever one proves distinct.
//!
//! Only moves, compares and the logic that compilers use on masks are followed. Any other value lies within
//! [`Mask::ALL`], which is always true.

use rustc_hash::{FxHashMap, FxHashSet};
use wavetank_isa::{Element, Opcode, Role, SavedExec, Special, Value, Verb};

use super::Cfg;
use crate::ir::{Arg, Function, Kind, Op, Span, Unit};

/// A value of EXEC. Masks are numbered in the order of [`Cfg::order`], so a parent's number is the lower.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mask(u32);

impl Mask {
    /// Every lane.
    pub const ALL: Self = Self(0);
    /// The lanes that the function starts with.
    pub const ENTRY: Self = Self(1);
    /// No lane.
    pub const NONE: Self = Self(u32::MAX);
}

/// What is known of a scalar value: it lies within a mask, and may be that very mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Bound {
    within: Mask,
    is_exact: bool,
}

const UNKNOWN: Bound = Bound { within: Mask::ALL, is_exact: false };

/// A place for one dword: a scalar unit, or a lane of a vector unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Holder {
    unit: Unit,
    lane: Option<u32>,
}

/// One dword of a bounded value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Half {
    is_high: bool,
    bound: Bound,
}

/// What is known at a point.
#[derive(Clone, Debug, PartialEq, Eq)]
struct State {
    exec: Mask,
    halves: Vec<(Holder, Half)>,
}

impl State {
    fn held_by(&self, holder: Holder) -> Option<Half> {
        self.halves.iter().find(|&&(known, _)| known == holder).map(|&(_, half)| half)
    }
}

/// What an instruction puts in its destination.
enum Written {
    /// What is known of each of its dwords.
    Dwords(Vec<Option<Half>>),
    /// It changes only this lane.
    Lane(u32, Option<Half>),
}

/// What EXEC is, through one block.
#[derive(Clone)]
struct Changes {
    at_start: Mask,
    writes: Vec<Change>,
}

/// An instruction that writes EXEC, and what EXEC is after it.
#[derive(Clone, Copy)]
struct Change {
    index: usize,
    mask: Mask,
}

#[derive(Clone, Copy)]
struct Node {
    parent: Mask,
    /// A further ancestor, which makes climbing logarithmic.
    jump: Mask,
    depth: u32,
}

/// The masks of one function.
pub struct Masks {
    nodes: Vec<Node>,
    /// The mask that each block makes at its start, if it makes one. Those of its instructions follow.
    firsts: Vec<Mask>,
    /// By block.
    changes: Vec<Changes>,
}

/// The search for a fixed point.
struct Solver<'f> {
    function: &'f Function,
    masks: Masks,
    /// The masks that cannot be shown to equal an earlier one.
    is_distinct: Vec<bool>,
    /// A mask has become distinct, so what was found before may be less exact than it need be.
    is_stale: bool,
    is_changed: bool,
    /// The units whose values can reach EXEC, each with the last rank at which it matters.
    relevant: FxHashMap<Unit, usize>,
}

const EXEC: Span = Span::new(Unit::EXEC, 2);

impl Masks {
    /// The masks of `function`.
    pub fn of(function: &Function, cfg: &Cfg) -> Self {
        let mut masks = Self {
            nodes: Vec::new(),
            firsts: vec![Mask::NONE; function.blocks.len()],
            changes: vec![Changes { at_start: Mask::ENTRY, writes: Vec::new() }; function.blocks.len()],
        };
        let mut count = Mask::ENTRY.0 + 1;
        let mut seeds = Vec::new();
        for &block in &cfg.order {
            let writers =
                function.blocks[block].ops.iter().enumerate().filter(|(_, op)| may_write_exec(op) && op.writes(EXEC));
            for (index, op) in writers {
                seeds.push(op);
                masks.changes[block].writes.push(Change { index, mask: Mask::ENTRY });
            }
            masks.firsts[block] = Mask(count);
            count += 1 + masks.changes[block].writes.len() as u32;
        }
        let root = Node { parent: Mask::ALL, jump: Mask::ALL, depth: 0 };
        masks.nodes = vec![root, Node { depth: 1, ..root }];
        if seeds.is_empty() {
            return masks;
        }
        let relevant = relevant_units(function, cfg, &seeds);
        let mut solver = Solver {
            function,
            masks,
            is_distinct: vec![false; count as usize],
            is_stale: true,
            is_changed: true,
            relevant,
        };
        let mut states = Vec::new();
        while solver.is_changed || solver.is_stale {
            if std::mem::take(&mut solver.is_stale) {
                solver.masks.nodes.truncate(2);
                solver.masks.nodes.resize(count as usize, Node { parent: Mask::NONE, ..root });
                states = vec![None; function.blocks.len()];
                states[0] = Some(State { exec: Mask::ENTRY, halves: Vec::new() });
            }
            solver.is_changed = false;
            solver.sweep(cfg, &mut states);
        }
        solver.masks
    }

    /// EXEC at the start of `block`.
    pub fn at_start(&self, block: usize) -> Mask {
        self.changes[block].at_start
    }

    /// EXEC before the instruction with this index, or at the block's end.
    pub fn before(&self, block: usize, index: usize) -> Mask {
        let Changes { at_start, writes } = &self.changes[block];
        writes[..writes.partition_point(|change| change.index < index)].last().map_or(*at_start, |change| change.mask)
    }

    /// The mask that the instruction with this index makes, if it makes one.
    pub(super) fn made_by(&self, block: usize, index: usize) -> Option<Mask> {
        let changes = &self.changes[block].writes;
        let position = changes.binary_search_by_key(&index, |change| change.index).ok()?;
        Some(changes[position].mask).filter(|mask| mask.0 == self.firsts[block].0 + 1 + position as u32)
    }

    /// What `mask`, at the start of `block`, is known as at the end of its predecessor.
    pub(super) fn across_edge(&self, mask: Mask, predecessor: usize, block: usize) -> Mask {
        if mask == self.firsts[block] {
            self.before(predecessor, usize::MAX)
        } else {
            self.older_than(mask, self.firsts[block])
        }
    }

    /// The nearest of `mask` and its ancestors that was made before `limit`.
    pub(super) fn older_than(&self, mut mask: Mask, limit: Mask) -> Mask {
        while mask >= limit && mask != Mask::NONE {
            let node = self.nodes[mask.0 as usize];
            mask = if node.jump >= limit { node.jump } else { node.parent };
        }
        mask
    }

    /// The least mask that is known to have the lanes of both.
    pub fn union(&self, mut a: Mask, mut b: Mask) -> Mask {
        while a != b {
            if a.max(b) == Mask::NONE {
                return a.min(b);
            }
            (a, b) = (self.older_than(a.max(b), Mask(a.min(b).0 + 1)), a.min(b));
        }
        a
    }

    /// Whether `inner` is known to have no lane that `outer` lacks.
    pub fn is_within(&self, inner: Mask, outer: Mask) -> bool {
        self.union(inner, outer) == outer
    }
}

/// Rules out most instructions without decoding their operands.
fn may_write_exec(op: &Op) -> bool {
    op.kind() != Kind::Vector
        || op.opcode().compare().is_some()
        || matches!(op.opcode(), Opcode::VReadlaneB32 | Opcode::VReadfirstlaneB32)
        || op.inst().operand(Role::CarryOut).is_some()
}

/// The units that an operand of at most two dwords starts at.
fn first_unit(arg: Arg) -> Option<Unit> {
    match arg.operand.value {
        Value::Special(Special::VccLo) => Some(Unit::VCC),
        Value::Special(Special::VccHi) => Some(Unit::VCC.plus(1)),
        _ => arg.span().map(|(_, span)| span.first),
    }
}

/// Whether the solver follows values through `op`.
fn is_mask_logic(op: &Op) -> bool {
    let Some(logic) = op.opcode().arithmetic().filter(|_| op.kind() == Kind::Scalar) else { return op.picks_lane() };
    use Verb::*;
    matches!(logic.verb, Mov | And | Andn1 | Andn2 | Or | Xor | Cselect) && !logic.has_immediate
}

fn relevant_units(function: &Function, cfg: &Cfg, seeds: &[&Op]) -> FxHashMap<Unit, usize> {
    let sources = |op: &Op| {
        let mut units = Vec::new();
        op.uses(|used| {
            units.extend(used.span.units().filter(|_| {
                used.reads
                    && used.role.is_some()
                    && (is_mask_logic(op) || !function.virtuals.has_lanes(used.span.first))
            }))
        });
        units
    };
    let mut writers: FxHashMap<Unit, Vec<&Op>> = FxHashMap::default();
    for op in function.ops().filter(|op| is_mask_logic(op)) {
        op.uses(|used| {
            used.span
                .units()
                .filter(|_| used.writes && used.role.is_some())
                .for_each(|unit| writers.entry(unit).or_default().push(op))
        });
    }
    let mut waiting: Vec<Unit> = seeds.iter().flat_map(|op| sources(op)).collect();
    let mut found: FxHashSet<Unit> = FxHashSet::default();
    while let Some(unit) = waiting.pop() {
        if found.insert(unit) {
            waiting.extend(writers.get(&unit).into_iter().flatten().flat_map(|op| sources(op)));
        }
    }
    let mut relevant = FxHashMap::default();
    for (&block, horizon) in cfg.order.iter().zip(cfg.horizons()) {
        let readers = function.blocks[block].ops.iter().filter(|op| op.kind() == Kind::Scalar || is_mask_logic(op));
        relevant.extend(readers.flat_map(sources).filter(|unit| found.contains(unit)).map(|unit| (unit, horizon)));
    }
    relevant
}

impl Solver<'_> {
    fn sweep(&mut self, cfg: &Cfg, states: &mut [Option<State>]) {
        for (rank, &block) in cfg.order.iter().enumerate() {
            let Some(mut state) = states[block].clone() else { continue };
            let first = self.masks.firsts[block];
            if self.is_distinct[first.0 as usize] {
                state.exec = self.make(first, state.exec);
            }
            self.masks.changes[block].at_start = state.exec;
            let mut made = 0;
            for (index, op) in self.function.blocks[block].ops.iter().enumerate() {
                let writes_exec =
                    self.masks.changes[block].writes.get(made).is_some_and(|change| change.index == index);
                self.step(&mut state, op, writes_exec.then_some(Mask(first.0 + 1 + made as u32)));
                if writes_exec {
                    self.masks.changes[block].writes[made].mask = state.exec;
                    made += 1;
                }
            }
            for &next in &cfg.successors[block] {
                self.join(&mut states[next], &state, next, cfg.ranks[next], cfg.ranks[next] <= rank);
            }
        }
    }

    fn join(&mut self, known: &mut Option<State>, state: &State, block: usize, rank: usize, is_back_edge: bool) {
        let masks = &self.masks;
        let first = self.masks.firsts[block];
        // What the loop's body has made will be made again, so it must not be relied on.
        let carried = |bound: Bound| Bound {
            within: masks.older_than(bound.within, first),
            is_exact: bound.is_exact && (bound.within < first || bound.within == Mask::NONE),
        };
        let halves = state
            .halves
            .iter()
            .filter(|(holder, _)| self.relevant[&holder.unit] >= rank)
            .map(|&(holder, half)| (holder, Half { bound: carried(half.bound), ..half }));
        let mut joined = State { exec: masks.older_than(state.exec, first), halves: halves.collect() };
        if let Some(known) = known {
            if known.exec != state.exec && !std::mem::replace(&mut self.is_distinct[first.0 as usize], true) {
                self.is_stale |= is_back_edge;
            }
            joined.exec = masks.union(joined.exec, known.exec);
            let both = |&(holder, ours): &(Holder, Half)| {
                let is_empty = |half: Half| half.bound.within == Mask::NONE;
                let theirs = joined
                    .held_by(holder)
                    .filter(|&theirs| theirs.is_high == ours.is_high || is_empty(theirs) || is_empty(ours))?;
                let bound = Bound {
                    within: masks.union(ours.bound.within, theirs.bound.within),
                    is_exact: ours.bound == theirs.bound && ours.bound.is_exact,
                };
                let is_high = if is_empty(ours) && !is_empty(theirs) { theirs.is_high } else { ours.is_high };
                Some((holder, Half { is_high, bound }))
            };
            joined.halves = known.halves.iter().filter_map(both).collect();
        }
        self.is_changed |= is_back_edge && known.as_ref() != Some(&joined);
        *known = Some(joined);
    }

    /// Notes that `mask` lies within `parent`.
    fn make(&mut self, mask: Mask, parent: Mask) -> Mask {
        let old = self.masks.nodes[mask.0 as usize].parent;
        let parent = self.masks.union(old, parent);
        self.is_changed |= old != Mask::NONE && old != parent;
        let node = |mask: Mask| self.masks.nodes[mask.0 as usize];
        let near = node(parent);
        let far = node(node(parent).jump);
        let jump = if near.depth - far.depth == far.depth - node(far.jump).depth { far.jump } else { parent };
        self.masks.nodes[mask.0 as usize] = Node { parent, jump, depth: near.depth + 1 };
        mask
    }

    /// What is known of an operand that is as wide as a lane mask.
    fn bound(&self, state: &State, op: &Op, role: Role) -> Bound {
        let Some(arg) = op.arg(role).filter(|arg| u32::from(arg.operand.dwords) == self.function.mask_dwords()) else {
            return UNKNOWN;
        };
        let half = |high: bool| {
            self.half(state, arg, high.into())
                .filter(|half| half.is_high == high || matches!(half.bound.within, Mask::NONE | Mask::ALL))
                .map_or(UNKNOWN, |half| half.bound)
        };
        let low = half(false);
        let high = half(arg.operand.dwords == 2);
        Bound { within: self.masks.union(low.within, high.within), is_exact: low == high && low.is_exact }
    }

    /// What is known of one dword of an operand.
    fn half(&self, state: &State, arg: Arg, index: u32) -> Option<Half> {
        let exact = |is_high, within| Some(Half { is_high, bound: Bound { within, is_exact: true } });
        match arg.operand.value {
            Value::Int(0) => exact(index == 1, Mask::NONE),
            Value::Int(-1) => exact(index == 1, Mask::ALL),
            Value::Special(Special::ExecLo) => exact(index == 1, state.exec),
            Value::Special(Special::ExecHi) => exact(true, state.exec),
            _ => state.held_by(Holder { unit: first_unit(arg)?.plus(index), lane: None }),
        }
    }

    /// What is known of the result of the logic `op` on `a` and `b`.
    fn combine(&self, op: &Op, a: Bound, b: Bound, exec: Mask) -> Bound {
        let loose = |within| Bound { within, is_exact: false };
        let is_within = |inner: Bound, outer: Bound| self.masks.is_within(inner.within, outer.within);
        match op.opcode().verb() {
            Some(Verb::Andn2) => loose(a.within),
            Some(Verb::Andn1) => loose(b.within),
            // Either bound holds. The tighter is better, and of two that cannot be compared, EXEC.
            Some(Verb::And) if is_within(b, a) || b.within == exec && !is_within(a, b) => loose(b.within),
            Some(Verb::And) => loose(a.within),
            Some(Verb::Or) if a.is_exact && is_within(b, a) => a,
            Some(Verb::Or) if b.is_exact && is_within(a, b) => b,
            Some(Verb::Or | Verb::Xor | Verb::Cselect) => loose(self.masks.union(a.within, b.within)),
            _ => UNKNOWN,
        }
    }

    /// Forgets what `op` overwrites, and notes what it has `written`.
    fn record(&self, state: &mut State, op: &Op, written: Written) {
        let first = op.arg(Role::Dst).and_then(first_unit);
        let (lane, halves) = match written {
            Written::Lane(lane, half) => {
                state.halves.retain(|(holder, _)| Some(holder.unit) != first || holder.lane != Some(lane));
                (Some(lane), vec![half])
            }
            Written::Dwords(halves) => {
                if !state.halves.is_empty() {
                    self.function.uses(op, |used| {
                        state.halves.retain(|(holder, _)| !(used.writes && used.span.contains(holder.unit)))
                    });
                }
                (None, halves)
            }
        };
        let Some(first) = first else { return };
        for (index, half) in (0..).zip(halves) {
            let unit = first.plus(index);
            if self.relevant.contains_key(&unit) && !self.function.pinned.contains(unit) {
                state.halves.extend(half.map(|half| (Holder { unit, lane }, half)));
            }
        }
    }

    /// Goes past `op`, which makes the mask `site` if it writes EXEC.
    fn step(&mut self, state: &mut State, op: &Op, site: Option<Mask>) {
        let exec = Bound { within: state.exec, is_exact: true };
        let is_compare = op.kind() == Kind::Vector && op.opcode().compare().is_some();
        let is_logic = is_mask_logic(op);
        if site.is_none() && !is_compare && !is_logic && state.halves.is_empty() {
            return;
        }
        let dst = op.arg(Role::Dst);
        let unknown = || Written::Dwords(Vec::new());
        let whole = |bound: Bound| {
            Written::Dwords(
                (0..self.function.mask_dwords()).map(|index| Some(Half { is_high: index == 1, bound })).collect(),
            )
        };
        let lane = || Some(op.arg(Role::Src1)?.integer()? as u32 % self.function.wave.lanes());
        let source = |role| self.bound(state, op, role);
        // The second is what EXEC becomes, if the instruction writes it.
        let (written, new_exec) = match op.opcode() {
            _ if is_compare => {
                let is_mask = op.inst().operand_type(Role::Dst).is_some_and(|holds| holds.element == Element::LaneMask);
                let bound = Bound { is_exact: false, ..exec };
                (if is_mask { whole(bound) } else { unknown() }, Some(bound).filter(|_| is_mask || dst.is_none()))
            }
            _ if !is_logic => (unknown(), None),
            Opcode::VWritelaneB32 => {
                let half = op.arg(Role::Src0).and_then(|arg| self.half(state, arg, 0));
                (lane().map_or_else(unknown, |lane| Written::Lane(lane, half)), None)
            }
            Opcode::VReadlaneB32 => {
                let read = || state.held_by(Holder { unit: op.span(Role::Src0)?.first, lane: Some(lane()?) });
                (Written::Dwords(vec![read()]), None)
            }
            Opcode::SMovB32 | Opcode::SMovB64 => {
                let halves = |arg: Arg| {
                    Written::Dwords((0..arg.operand.dwords.into()).map(|index| self.half(state, arg, index)).collect())
                };
                (op.arg(Role::Src0).map_or_else(unknown, halves), Some(source(Role::Src0)))
            }
            _ if dst.is_none_or(|dst| u32::from(dst.operand.dwords) != self.function.mask_dwords()) => {
                (unknown(), None)
            }
            opcode if let Some(saved) = opcode.arithmetic().and_then(|logic| logic.exec) => {
                let new = self.combine(op, source(Role::Src0), exec, state.exec);
                (whole(if saved == SavedExec::Saved { exec } else { new }), Some(new))
            }
            _ => {
                let result = self.combine(op, source(Role::Src0), source(Role::Src1), state.exec);
                (whole(result), Some(result))
            }
        };
        self.record(state, op, written);
        let Some(site) = site else { return };
        let is_half = dst.is_some_and(|dst| dst.operand.value == Value::Special(Special::ExecHi));
        let new = new_exec.filter(|_| !is_half).unwrap_or(UNKNOWN);
        if is_half && self.function.mask_dwords() == 1 {
            return;
        } else if new.is_exact && new.within != Mask::NONE && !self.is_distinct[site.0 as usize] {
            state.exec = new.within;
            return;
        }
        self.is_stale |=
            !std::mem::replace(&mut self.is_distinct[site.0 as usize], true) && new_exec.is_some_and(|_| !is_compare);
        state.exec = self.make(site, if new.within == Mask::NONE { state.exec } else { new.within });
    }
}
