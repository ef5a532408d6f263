//! Live ranges, over the blocks in the order of [`Cfg::order`].
//!
//! There is a slot at the start of each block and after each instruction. A value has the slots from the one after its
//! write up to the one before its last read, so a result can take the register of a source.

use wavetank_analysis::errata::is_wide_mad;
use wavetank_isa::{Erratum, Role, Verb};

use crate::{
    flow::{Cfg, LiveSet, Liveness},
    ir::{Class, Function, Op, Unit},
};

/// The slots from `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Segment {
    pub unit: Unit,
    pub start: u32,
    pub end: u32,
}

pub(crate) struct Ranges {
    /// By unit, and then by start.
    pub segments: Vec<Segment>,
    /// Where each unit's segments start, and at last where they end.
    firsts: Vec<u32>,
    /// The first slot of each block, by rank.
    pub block_starts: Vec<u32>,
    pub slots: u32,
    /// The live registers of each class in each slot.
    pub pressure: [Vec<u32>; 3],
}

/// Whether `op` writes some of its result while it still reads, so that the two must be apart. An addend may still be
/// the very registers of the result.
pub(super) fn clobbers_early(op: &Op) -> bool {
    let opcode = op.opcode();
    let width = || op.inst().operand(Role::Dst).map_or(0, |dst| dst.dwords);
    if let Some(shape) = opcode.matrix() {
        shape.is_wmma || width() > 4
    } else if opcode.small_float().is_some() {
        width() > 2
    } else if is_wide_mad(opcode) {
        op.inst().target().suffers(Erratum::MadOverlap)
    } else {
        matches!(opcode.verb(), Some(Verb::QsadPk | Verb::Mqsad | Verb::MqsadPk))
    }
}

impl Ranges {
    pub fn of(function: &Function, cfg: &Cfg, liveness: &Liveness) -> Self {
        let mut segments = Vec::new();
        let mut block_starts = Vec::new();
        let mut slot = 0;
        let mut live = LiveSet::new(function);
        let mut starts = vec![0; function.virtuals.unit_count()];
        for &block in &cfg.order {
            let live_in = liveness.live_in(block);
            let ended = live.units().iter().filter(|unit| live_in.binary_search(unit).is_err());
            segments.extend(ended.map(|&unit| Segment { unit, start: starts[unit.index()], end: slot }));
            live_in.iter().filter(|&&unit| !live.contains(unit)).for_each(|unit| starts[unit.index()] = slot);
            live.reset(live_in.iter().copied());
            block_starts.push(slot);
            slot += 1;
            for (index, op) in function.blocks[block].ops.iter().enumerate() {
                let is_early = clobbers_early(op);
                for access in liveness.accesses(block, index) {
                    let unit = access.unit;
                    if !live.contains(unit) {
                        starts[unit.index()] = slot;
                    }
                    let start = starts[unit.index()];
                    let end = slot + u32::from(access.writes || is_early);
                    segments.extend((!access.live_after && start < end).then_some(Segment { unit, start, end }));
                    live.set(unit, access.live_after);
                }
                slot += 1;
            }
        }
        segments.extend(live.units().iter().map(|&unit| Segment { unit, start: starts[unit.index()], end: slot }));
        segments.sort_unstable();
        let mut firsts = vec![0; function.virtuals.unit_count() + 1];
        let mut pressure = Class::ALL.map(|_| vec![0u32; slot as usize + 1]);
        for &Segment { unit, start, end } in &segments {
            firsts[unit.index() + 1] += 1;
            if let Some(changes) = function.virtuals.class(unit).map(|class| &mut pressure[class as usize]) {
                changes[start as usize] = changes[start as usize].wrapping_add(1);
                changes[end as usize] = changes[end as usize].wrapping_sub(1);
            }
        }
        for counts in pressure.iter_mut().chain([&mut firsts]) {
            (1..counts.len()).for_each(|index| counts[index] = counts[index].wrapping_add(counts[index - 1]));
        }
        Self { segments, firsts, block_starts, slots: slot, pressure }
    }

    /// The segments of the units from `first` on.
    pub fn of_units(&self, first: Unit, count: u32) -> &[Segment] {
        &self.segments[self.firsts[first.index()] as usize..self.firsts[first.plus(count).index()] as usize]
    }

    /// The most registers of `class` that are live at once.
    pub fn peak(&self, class: Class) -> u32 {
        self.pressure[class as usize].iter().copied().max().unwrap_or(0)
    }
}
