//! What each virtual register asks of an allocator, and the puzzle of one class.

use wavetank_isa::{Encoding, Role};

use super::{
    Ranges,
    occupancy::{Occupancy, Registers},
    ranges::Segment,
};
use crate::{
    Error, Result,
    flow::Cfg,
    ir::{Class, Function, Op, Span, Unit},
};

/// A use in a loop counts as this many outside it.
const LOOP_WEIGHT: f32 = 8.0;

#[derive(Clone, Debug, Default)]
pub(super) struct Request {
    alignment: Alignment,
    /// It is named by halves in an encoding that reaches only the first 128 registers.
    is_low: bool,
    /// Its uses, weighted by their loops.
    pub weight: f32,
    /// The units that are copied to or from it, each with the dword of its own.
    partners: Vec<(Unit, u32)>,
}

/// The number of the first register must leave this remainder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Alignment {
    /// Zero if the register is unused.
    divisor: u32,
    remainder: u32,
}

/// What the number of an operand's first register must be a multiple of.
pub(super) fn alignment_of(op: &Op, class: Class, count: u32) -> u32 {
    match class {
        Class::Sgpr => count.min(4).next_power_of_two(),
        _ if count > 1 && op.inst().has_aligned_vectors() => 2,
        _ => 1,
    }
}

pub(super) fn gather(function: &Function, cfg: &Cfg) -> Result<Vec<Request>> {
    let virtuals = &function.virtuals;
    let depths = cfg.loop_depths();
    let mut requests = vec![Request::default(); virtuals.list.len()];
    for (block, depth) in function.blocks.iter().zip(depths) {
        for op in block.ops.iter().filter(|op| op.has_virtuals()) {
            let has_halves = op.inst().encoding() == Encoding::E32 && op.inst().names_halves();
            let is_low = has_halves && op.widened().is_none();
            for (class, span) in op.args().filter(|(_, arg)| arg.unit.is_some()).filter_map(|(_, arg)| arg.span()) {
                let request = &mut requests[virtuals.owner(span.first)];
                let divisor = alignment_of(op, class, span.count);
                let wanted =
                    Alignment { divisor, remainder: (divisor - virtuals.column(span.first) % divisor) % divisor };
                let weaker = wanted.min(request.alignment);
                let stronger = wanted.max(request.alignment);
                if weaker.divisor != 0 && stronger.remainder % weaker.divisor != weaker.remainder {
                    return Err(Error::at(
                        op.origin,
                        format_args!(
                            "the registers from {} cannot be aligned for both this and their other uses",
                            virtuals.describe(span.first)
                        ),
                    ));
                }
                request.alignment = stronger;
                request.is_low = request.is_low || is_low;
                request.weight += LOOP_WEIGHT.powi(depth.min(8) as i32);
            }
            let Some(((class, to), (other, from))) =
                op.as_move().and_then(|_| op.arg(Role::Dst)?.span().zip(op.arg(Role::Src0)?.span()))
            else {
                continue;
            };
            for (own, partner) in [(to.first, from.first), (from.first, to.first)]
                .into_iter()
                .filter(|(unit, _)| class == other && unit.is_virtual())
            {
                requests[virtuals.owner(own)].partners.push((partner, virtuals.column(own)));
            }
        }
    }
    Ok(requests)
}

/// A virtual register of the class at hand.
#[derive(Clone, Copy, Debug)]
pub(super) struct Item {
    pub index: usize,
    pub span: Span,
    pub start: u32,
    pub end: u32,
    /// The slots of all its dwords together.
    pub area: u64,
    pub resident: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Solution {
    /// Each virtual register's index and first register. Complete only if nothing is to be spilled.
    pub homes: Vec<(usize, u32)>,
    pub spills: Vec<usize>,
}

pub(super) struct Puzzle<'a> {
    function: &'a Function,
    ranges: &'a Ranges,
    pub requests: &'a [Request],
    pub class: Class,
    pub items: Vec<Item>,
    /// The registers that can be given out at all.
    open: Registers,
    /// No solution may have more registers than this.
    pub limit: u32,
    /// No solution needs fewer registers than this.
    pub least: u32,
}

impl<'a> Puzzle<'a> {
    pub fn new(function: &'a Function, ranges: &'a Ranges, requests: &'a [Request], class: Class, limit: u32) -> Self {
        let item = |index: usize| {
            let span = function.virtuals.span(index);
            let segments = ranges.of_units(span.first, span.count).iter();
            let start = segments.clone().map(|segment| segment.start).min().unwrap_or(0);
            let end = segments.clone().map(|segment| segment.end).max().unwrap_or(0);
            Item {
                index,
                span,
                start,
                end,
                area: segments.map(|segment| u64::from(segment.end - segment.start)).sum(),
                resident: function.virtuals.list[index].resident,
            }
        };
        let used = (0..requests.len())
            .filter(|&index| function.virtuals.list[index].class == class && requests[index].alignment.divisor != 0);
        let is_open = |unit| {
            !function.pinned.contains(unit)
                && (function.kernel.is_some() || function.convention.available.contains(unit))
        };
        let open = (0..limit)
            .filter(|&number| is_open(class.unit(number)))
            .fold(Registers::default(), |all, number| all | Registers::only(number));
        let mut puzzle =
            Self { function, ranges, requests, class, items: used.map(item).collect(), open, limit, least: 0 };
        puzzle.least = ranges.peak(class).max(puzzle.extent(&Solution::default()));
        puzzle
    }

    fn fixed_segments(&self) -> &'a [Segment] {
        self.ranges.of_units(self.class.unit(0), if self.class == Class::Sgpr { 106 } else { 256 })
    }

    /// The slots that physical registers take.
    pub fn occupancy(&self) -> Occupancy {
        let mut occupancy = Occupancy::new(if self.items.is_empty() { 0 } else { self.ranges.slots });
        for segment in self.fixed_segments().iter().filter(|_| !self.items.is_empty()) {
            occupancy.take(segment.start..segment.end, segment.unit.0 % 256);
        }
        occupancy
    }

    /// The item's segments, each with its dword.
    pub fn segments(&self, item: &Item) -> impl Iterator<Item = (u32, std::ops::Range<u32>)> + use<'a> {
        let first = item.span.first;
        self.ranges
            .of_units(first, item.span.count)
            .iter()
            .map(move |segment| (segment.unit.0 - first.0, segment.start..segment.end))
    }

    /// Where the item can start, given what is taken.
    pub fn candidates(&self, item: &Item, occupancy: &Occupancy) -> Registers {
        let Request { alignment: Alignment { divisor, remainder }, is_low, .. } = self.requests[item.index];
        let open = if is_low { self.open & Registers::below(128) } else { self.open };
        let fitting =
            (0..item.span.count).fold(Registers::every(divisor, remainder), |all, dword| all & open.lowered(dword));
        self.segments(item).fold(fitting, |all, (dword, range)| all & !occupancy.taken(range).lowered(dword))
    }

    /// The starts that would make a copy needless, and raise no count above `top`.
    pub fn hints(&self, item: &Item, homes: &[Option<u32>], top: u32) -> impl Iterator<Item = u32> {
        let virtuals = &self.function.virtuals;
        let top = top.max(self.least);
        let hint = move |&(partner, dword): &(Unit, u32)| {
            let home = if partner.is_virtual() {
                homes[virtuals.owner(partner)]? + virtuals.column(partner)
            } else {
                partner.0 % 256
            };
            home.checked_sub(dword).filter(|start| start + item.span.count <= top)
        };
        self.requests[item.index].partners.iter().filter_map(hint)
    }

    /// One more than the highest register that is used.
    pub fn extent(&self, solution: &Solution) -> u32 {
        let chosen = solution.homes.iter().map(|&(index, home)| home + self.function.virtuals.list[index].width);
        chosen
            .chain(self.fixed_segments().last().map(|segment| segment.unit.0 % 256 + 1))
            .max()
            .unwrap_or(0)
            .max(self.function.pinned.extent(self.class))
    }

    /// The registers as the input numbered them, with any that passes have added in the gaps, if that still works.
    pub fn former_solution(&self) -> Option<Solution> {
        let mut occupancy = self.occupancy();
        let mut items = self.items.clone();
        let former = |item: &Item| self.function.virtuals.list[item.index].former;
        items.sort_by_key(|item| former(item).is_none());
        items.first().and_then(former)?;
        let mut homes = Vec::new();
        let mut displaced = Vec::new();
        let mut settle = |item: &Item, is_free_to_move: bool| {
            let candidates = self.candidates(item, &occupancy);
            let home = former(item)
                .filter(|&home| candidates.contains(home))
                .or(candidates.first().filter(|_| is_free_to_move))?;
            self.segments(item).for_each(|(dword, range)| occupancy.take(range, home + dword));
            homes.push((item.index, home));
            Some(())
        };
        displaced.extend(items.iter().filter(|item| settle(item, false).is_none()));
        displaced.into_iter().try_for_each(|item| settle(item, true))?;
        Some(Solution { homes, spills: Vec::new() })
    }
}
