//! List scheduling, by the longest path to the end.
//!
//! A region has only arithmetic, loads and stores, under one EXEC. Memory accesses keep their order, so no fact about
//! addresses is needed. A new order is taken only if the model finds it clearly faster, it fits the register budget,
//! and it needs no more waits.

use rustc_hash::FxHashMap;
use wavetank_isa::{Encoding, Role};

use super::{Limits, Ranges, cost};
use crate::{
    Result,
    driver::Context,
    flow::{Access, Liveness},
    ir::{Class, Function, Kind, Op, Reference, Span, Unit},
};

const MOST_OPS: usize = 128;
/// A new order must save at least one cycle in this many.
const LEAST_GAIN: u32 = 10;

#[derive(Default)]
struct Node {
    issue: u32,
    /// The later instructions that depend on it, each with the cycles that it must wait.
    successors: Vec<(usize, u32)>,
    predecessors: u32,
    /// The longest path from here to the end of the region.
    height: u32,
    /// The values that it touches.
    values: Vec<usize>,
}

/// One stay of a unit in a register.
#[derive(Clone, Copy)]
struct Stay {
    class: Class,
    is_live: bool,
    /// The instructions that have yet to touch it, and one more if it outlives the region.
    left: u32,
}

/// What has happened to a unit so far in a region.
#[derive(Default)]
struct History {
    /// With its latency.
    writer: Option<(usize, u32)>,
    readers: Vec<usize>,
    stay: Option<usize>,
}

/// The loads of a block that nothing has waited for, oldest first.
#[derive(Clone, Default)]
struct InFlight(Vec<Load>);

#[derive(Clone, Copy)]
struct Load {
    is_vector: bool,
    dst: Span,
}

impl InFlight {
    /// Goes past `ops`, and returns how many of them need a wait.
    fn pass<'a>(&mut self, ops: impl Iterator<Item = (&'a Op, &'a [Access])>) -> usize {
        let mut waits = 0;
        for (op, accesses) in ops {
            let known = self.0.len();
            while let Some(needed) =
                self.0.iter().rposition(|load| accesses.iter().any(|access| load.dst.contains(access.unit)))
            {
                let is_vector = self.0[needed].is_vector;
                let mut position = 0..;
                self.0.retain(|load| position.next() > Some(needed) || load.is_vector != is_vector);
            }
            waits += usize::from(self.0.len() < known);
            let is_vector = !matches!(op.inst().encoding(), Encoding::Lds | Encoding::ScalarMemory);
            if op.kind() == Kind::Load {
                self.0.extend(op.span(Role::Dst).map(|dst| Load { is_vector, dst }));
            }
            self.0.drain(..self.0.len().saturating_sub(MOST_OPS));
        }
        waits
    }
}

struct Region {
    nodes: Vec<Node>,
    stays: Vec<Stay>,
    pressure: [u32; 3],
}

/// How far an order has got.
struct Progress<'r> {
    region: &'r Region,
    now: u32,
    ready_at: Vec<u32>,
    stays: Vec<Stay>,
    pressure: [u32; 3],
    peak: [u32; 3],
}

impl Progress<'_> {
    fn pressure_after(&self, node: usize) -> [u32; 3] {
        let mut pressure = self.pressure;
        for stay in self.region.nodes[node].values.iter().map(|&value| self.stays[value]) {
            let count = &mut pressure[stay.class as usize];
            *count = (*count + u32::from(stay.left > 1)).saturating_sub(stay.is_live.into());
        }
        pressure
    }

    fn issue(&mut self, index: usize) {
        let node = &self.region.nodes[index];
        self.now = self.now.max(self.ready_at[index]);
        node.successors
            .iter()
            .for_each(|&(next, delay)| self.ready_at[next] = self.ready_at[next].max(self.now + delay));
        self.now += node.issue;
        self.pressure = self.pressure_after(index);
        self.peak = std::array::from_fn(|class| self.peak[class].max(self.pressure[class]));
        node.values.iter().for_each(|&value| {
            self.stays[value] = Stay { is_live: true, left: self.stays[value].left - 1, ..self.stays[value] }
        });
    }
}

impl Region {
    fn new<'a>(function: &Function, ops: &[Op], accesses: impl Fn(usize) -> &'a [Access], pressure: [u32; 3]) -> Self {
        let mut region = Self { nodes: ops.iter().map(|_| Node::default()).collect(), stays: Vec::new(), pressure };
        let mut units: FxHashMap<Unit, History> = FxHashMap::default();
        let mut last_memory = None;
        for (index, op) in ops.iter().enumerate() {
            let (issue, latency) = cost::issue_and_latency(op);
            let access_before = op.kind().is_memory().then(|| last_memory.replace(index)).flatten();
            let mut earlier = Vec::from_iter(access_before.map(|node| (node, 0)));
            for access in accesses(index) {
                let History { writer, readers, stay } = units.entry(access.unit).or_default();
                earlier.extend(
                    writer.map(|(node, latency)| (node, if access.reads || latency > 32 { latency } else { 0 })),
                );
                if access.writes {
                    earlier.extend(readers.drain(..).map(|reader| (reader, 0)));
                    *writer = Some((index, latency));
                } else {
                    readers.push(index);
                }
                let Some(class) = function.virtuals.class(access.unit) else { continue };
                let value = *stay.get_or_insert_with(|| {
                    (region.stays.push(Stay { class, is_live: access.live_before, left: 1 }), region.stays.len() - 1).1
                });
                region.nodes[index].values.push(value);
                region.stays[value].left += u32::from(access.live_after);
                *stay = stay.filter(|_| access.live_after);
            }
            earlier.sort_unstable_by_key(|&(node, latency)| (node, std::cmp::Reverse(latency)));
            earlier.dedup_by_key(|&mut (node, _)| node);
            earlier.iter().for_each(|&(before, delay)| region.nodes[before].successors.push((index, delay)));
            region.nodes[index].issue = issue;
            region.nodes[index].predecessors = earlier.len() as u32;
            region.nodes[index].height = latency;
        }
        for index in (0..ops.len()).rev() {
            let node = &region.nodes[index];
            region.nodes[index].height = node
                .successors
                .iter()
                .map(|&(next, delay)| region.nodes[next].height + delay.max(node.issue))
                .fold(node.height, u32::max);
        }
        region
    }

    fn start(&self) -> Progress<'_> {
        Progress {
            region: self,
            now: 0,
            ready_at: vec![0; self.nodes.len()],
            stays: self.stays.clone(),
            pressure: self.pressure,
            peak: self.pressure,
        }
    }

    /// A better order, if one is found.
    fn improved(&self, budget: [u32; 3]) -> Option<Vec<usize>> {
        let mut old = self.start();
        (0..self.nodes.len()).for_each(|node| old.issue(node));
        let goal = old.now - old.now.div_ceil(LEAST_GAIN);
        if self.nodes.iter().map(|node| node.issue).sum::<u32>() > goal {
            return None;
        }
        let fits = |pressure: [u32; 3]| (0..3).all(|class| pressure[class] <= budget[class].max(old.peak[class]));
        // Running ahead can leave no way to finish within the budget; then less of it is used for that.
        [0, 4, 16].into_iter().find_map(|reserve| {
            let mut new = self.start();
            let mut order = Vec::new();
            let mut waiting: Vec<u32> = self.nodes.iter().map(|node| node.predecessors).collect();
            let mut ready: Vec<usize> = (0..waiting.len()).filter(|&node| waiting[node] == 0).collect();
            while let Some(&oldest) = ready.iter().min() {
                let has_room = |node: usize| {
                    node == oldest
                        || fits({
                            let after = new.pressure_after(node);
                            std::array::from_fn(|class| {
                                if after[class] > new.pressure[class] { after[class] + reserve } else { 0 }
                            })
                        })
                };
                let urgency =
                    |&node: &usize| (new.ready_at[node].max(new.now), std::cmp::Reverse(self.nodes[node].height), node);
                let next = ready.iter().copied().filter(|&node| has_room(node)).min_by_key(urgency).unwrap_or(oldest);
                ready.retain(|&node| node != next);
                new.issue(next);
                order.push(next);
                ready.extend(
                    self.nodes[next]
                        .successors
                        .iter()
                        .map(|&(node, _)| node)
                        .filter(|&successor| (waiting[successor] -= 1, waiting[successor] == 0).1),
                );
            }
            fits(new.peak).then_some((new.now <= goal).then_some(order))
        })?
    }
}

fn can_move(op: &Op) -> bool {
    let is_free = op.kind().is_pure() || matches!(op.kind(), Kind::Load | Kind::Store) && !op.is_coherent();
    let builds_address = matches!(op.reference.as_deref(), Some(Reference::Distance { .. }));
    is_free && !builds_address && !op.writes(Span::new(Unit::EXEC, 2)) && !op.writes(Span::new(Unit::MODE, 1))
}

fn schedule(function: &mut Function, budget: impl Fn(&Ranges) -> Option<[u32; 3]>) -> Result {
    if !function.can_rearrange() {
        return Ok(());
    }
    let cfg = function.cfg()?;
    let liveness = Liveness::of(function, &cfg);
    let ranges = Ranges::of(function, &cfg, &liveness);
    let Some(budget) = budget(&ranges) else { return Ok(()) };
    for (&block, &first_slot) in cfg.order.iter().zip(&ranges.block_starts) {
        let mut start = 0;
        let mut in_flight = InFlight::default();
        while start < function.blocks[block].ops.len() {
            let ops = &function.blocks[block].ops[start..];
            let ops = &ops[..ops.iter().take(MOST_OPS).take_while(|op| can_move(op)).count()];
            let count = ops.len();
            let pressure = Class::ALL.map(|class| ranges.pressure[class as usize][first_slot as usize + start]);
            let region = (count > 2)
                .then(|| Region::new(function, ops, |index| liveness.accesses(block, start + index), pressure));
            let step =
                |index: usize| (&function.blocks[block].ops[start + index], liveness.accesses(block, start + index));
            let better = region.and_then(|region| region.improved(budget)).map(|order| (order, in_flight.clone()));
            let waits = in_flight.pass((0..count.max(1)).map(step));
            if let Some((order, mut other)) = better
                && other.pass(order.iter().copied().map(step)) <= waits
            {
                let reordered: Vec<Op> = order.into_iter().map(|index| ops[index].clone()).collect();
                function.blocks[block].ops[start..start + count].clone_from_slice(&reordered);
                in_flight = other;
            }
            start += count.max(1);
        }
    }
    Ok(())
}

/// The budget is the present peak. Code that was written with virtual registers can go on to where one wave fewer
/// would fit, less some room for gaps between registers.
pub(super) fn early(function: &mut Function, context: &Context) -> Result {
    let info = function.target.info();
    let Limits { classes: limits, total } = context.limits;
    let can_grow = function.kernel.is_some() && !function.ordered;
    let file = info.vgprs_per_simd * info.default_wave.lanes() / function.wave.lanes();
    schedule(function, |ranges| {
        let [sgprs, vgprs, agprs] = Class::ALL.map(|class| ranges.peak(class));
        let waves = (file / (vgprs + agprs + 4).next_multiple_of(8)).clamp(1, info.waves_per_simd);
        let room = (file / waves / 8 * 8).min(total).saturating_sub(agprs).min(limits[1]).saturating_sub(4);
        // Near the limit, another order can leave gaps that force spills, even at the same pressure.
        let is_tight = 8 * vgprs > 7 * limits[1].min(total.saturating_sub(agprs));
        (!is_tight).then_some(if can_grow {
            [sgprs.max(limits[0] / 2), vgprs.max(room), agprs]
        } else {
            [sgprs, vgprs, agprs]
        })
    })
}

pub(super) fn late(function: &mut Function, _: &Context) -> Result {
    schedule(function, |_| Some([u32::MAX; 3]))
}
