//! Register allocation.
//!
//! An allocator either gives every virtual register of a class a home, or names the ones to spill. Spilling rewrites
//! the function, and allocation starts again. Scalar registers go to the lanes of a vector register, vector registers
//! to accumulation registers while there is room, and the rest to scratch.

mod assign;
mod check;
mod coloring;
mod exact;
mod limits;
mod linear_scan;
mod occupancy;
mod ranges;
mod request;
mod sat;
mod spill;

pub(super) use assign::assign;
pub(super) use check::check;
pub(super) use exact::exactly;
pub use limits::Limits;
pub(crate) use ranges::Ranges;

use super::blocks::clear_unreachable;
use crate::{
    Error, Result,
    driver::Context,
    flow::Liveness,
    ir::{Class, Function, Op},
};
use request::{Puzzle, Solution};
use spill::Spiller;

/// Each round spills at least one register, and in practice nearly all that must be.
const MOST_ROUNDS: usize = 100;

pub(super) fn by_coloring(function: &mut Function, context: &Context) -> Result {
    allocate(function, context.limits, coloring::solve)
}

pub(super) fn by_linear_scan(function: &mut Function, context: &Context) -> Result {
    allocate(function, context.limits, linear_scan::solve)
}

fn allocate(function: &mut Function, limits: Limits, mut solve: impl FnMut(&Puzzle<'_>) -> Solution) -> Result {
    if function.ops().flat_map(Op::virtual_units).all(|unit| function.virtuals.of(unit).home.is_some()) {
        return Ok(());
    }
    let cfg = clear_unreachable(function)?;
    let mut spiller = Spiller::default();
    'rounds: for _ in 0..MOST_ROUNDS {
        let liveness = Liveness::of(function, &cfg);
        let ranges = Ranges::of(function, &cfg, &liveness);
        let requests = request::gather(function, &cfg)?;
        let mut agprs = 0;
        let mut homes = Vec::new();
        for class in [Class::Sgpr, Class::Agpr, Class::Vgpr] {
            let limit = limits.of_class(class, ranges.peak(Class::Vgpr), agprs);
            let puzzle = Puzzle::new(function, &ranges, &requests, class, limit);
            let mut solution = solve(&puzzle);
            if !solution.spills.is_empty() {
                // The numbers that the input had are better than any spill.
                solution = puzzle.former_solution().unwrap_or(solution);
            }
            if solution.spills.is_empty() {
                agprs = if class == Class::Agpr { puzzle.extent(&solution) } else { agprs };
                homes.extend(solution.homes);
                continue;
            }
            if function.kernel.is_none() || solution.spills.iter().all(|&index| function.virtuals.list[index].resident)
            {
                let room = if function.kernel.is_none() {
                    "a device function can change".to_owned()
                } else {
                    format!("the {limit} that it can have")
                };
                return Err(Error::at(
                    function.origin,
                    format_args!("this needs more {}s at once than {room}", class.name()),
                ));
            }
            let agpr_room = limits
                .of_class(Class::Agpr, limit, 0)
                .min(limits.total.saturating_sub(limit.next_multiple_of(4)))
                .saturating_sub(agprs);
            spiller.spill(function, &liveness, &solution.spills, if class == Class::Vgpr { agpr_room } else { 0 })?;
            continue 'rounds;
        }
        homes.into_iter().for_each(|(index, home)| function.virtuals.list[index].home = Some(home));
        return Ok(());
    }
    Err(Error::at(function.origin, format_args!("registers are still short after {MOST_ROUNDS} rounds of spilling")))
}
