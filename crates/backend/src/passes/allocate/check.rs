//! The proof of an allocation. It shares nothing with the allocators but liveness.
//!
//! Each block is run with names for values: a register holds the unit that was last written to it. No write, and no
//! unit that is live at the start of the block, may take a register whose holder is still to be read.

use super::{ranges::clobbers_early, request::alignment_of};
use crate::{
    Error, Result,
    driver::{Context, Job},
    flow::{LiveSet, Liveness},
    ir::{Function, Location, Op, Unit},
};

pub(in crate::passes) fn check(job: &mut Job<'_>) -> Result {
    job.each_function(|function, context| {
        check_function(function, context).map_err(|error| error.within("the allocation is wrong"))
    })
}

fn check_function(function: &Function, context: &Context) -> Result {
    if !function.ops().any(Op::has_virtuals) {
        return Ok(());
    }
    let cfg = function.cfg()?;
    let virtuals = &function.virtuals;
    let liveness = Liveness::of(function, &cfg);
    let mut live = LiveSet::new(function);
    let home = |unit: Unit| virtuals.home(unit).unwrap_or(unit);
    let mut holders = vec![Unit(0); Unit::PHYSICAL as usize];
    // Puts `unit` in its register, whose present holder must be dead.
    let mut occupy = |unit: Unit, live: &LiveSet, at: Location| {
        let holder = std::mem::replace(&mut holders[home(unit).index()], unit);
        if holder != unit && live.contains(holder) && home(holder) == home(unit) {
            return Err(Error::at(
                at,
                format_args!(
                    "{} takes {} while {} is live in it",
                    virtuals.describe(unit),
                    home(unit),
                    virtuals.describe(holder)
                ),
            ));
        }
        Ok(())
    };
    for &block in &cfg.order {
        let ops = &function.blocks[block].ops;
        live.reset([]);
        for &unit in liveness.live_in(block) {
            occupy(unit, &live, ops.first().map_or(function.origin, |op| op.origin))?;
            live.set(unit, true);
        }
        for (index, op) in ops.iter().enumerate() {
            check_operands(function, op, context)?;
            let accesses = liveness.accesses(block, index);
            let is_early = clobbers_early(op);
            accesses
                .iter()
                .filter(|access| !access.live_after && !is_early)
                .for_each(|access| live.set(access.unit, false));
            for access in accesses.iter().filter(|access| access.writes) {
                occupy(access.unit, &live, op.origin)?;
                live.set(access.unit, true);
            }
            live.pass(accesses);
        }
    }
    Ok(())
}

fn check_operands(function: &Function, op: &Op, context: &Context) -> Result {
    let virtuals = &function.virtuals;
    for (class, span) in op.args().filter(|(_, arg)| arg.unit.is_some()).filter_map(|(_, arg)| arg.span()) {
        let number = virtuals.of(span.first).home.unwrap_or(0) + virtuals.column(span.first);
        let mut units = (number..number + span.count).map(|number| class.unit(number));
        let problem = if number + span.count > context.limits.classes[class as usize] {
            "beyond the limit"
        } else if !number.is_multiple_of(alignment_of(op, class, span.count)) {
            "misaligned"
        } else if units.any(|unit| {
            function.pinned.contains(unit) || function.kernel.is_none() && !function.convention.available.contains(unit)
        }) {
            "in a register that is not free"
        } else {
            continue;
        };
        return Err(Error::at(op.origin, format_args!("{} is {problem}", virtuals.describe(span.first))));
    }
    Ok(())
}
