//! Value numbering, within the stretches of a block that have one EXEC and one MODE.

use rustc_hash::FxHashMap;
use wavetank_isa::{Encoding, Field, Opcode, Operand, Role};

use crate::{
    Result,
    driver::Context,
    flow::{LiveSet, Liveness},
    ir::{Arg, Class, Function, Kind, Op, Span, Unit},
};

/// A result that is dead is kept alive for at most this many more instructions, so that pressure barely grows.
const REACH: usize = 16;

/// What an instruction computes. Registers are replaced by the numbers of their values.
#[derive(PartialEq, Eq, Hash)]
struct Computation {
    opcode: Opcode,
    encoding: Encoding,
    fields: Vec<(Field, i32)>,
    operands: Vec<Operand>,
    values: Vec<u32>,
}

#[derive(Default)]
struct Numbers {
    of_units: FxHashMap<Unit, u32>,
    /// Where each result was put, the number of its first dword, and when.
    results: FxHashMap<Computation, (Arg, u32, usize)>,
    next: u32,
}

impl Numbers {
    fn of(&mut self, unit: Unit) -> u32 {
        *self.of_units.entry(unit).or_insert_with(|| {
            self.next += 1;
            self.next
        })
    }

    fn computation(&mut self, op: &Op) -> Computation {
        let mut values = Vec::new();
        op.uses(|it| values.extend(it.span.units().filter(|_| it.reads).map(|unit| self.of(unit))));
        let unnamed = |(_, arg): (Role, Arg)| {
            arg.span().map_or(arg.operand, |it| Operand { value: it.0.value(0), ..arg.operand })
        };
        Computation {
            opcode: op.opcode(),
            encoding: op.inst().encoding(),
            fields: op.inst().fields().collect(),
            operands: op.args().map(unnamed).collect(),
            values,
        }
    }
}

pub(super) fn run(function: &mut Function, _: &Context) -> Result {
    if !function.can_rearrange() {
        return Ok(());
    }
    let cfg = function.cfg()?;
    let (liveness, mut live) = (Liveness::of(function, &cfg), LiveSet::new(function));
    for &block in &cfg.order {
        let mut numbers = Numbers::default();
        live.reset(liveness.live_in(block).iter().copied());
        for (index, op) in function.blocks[block].ops.iter_mut().enumerate() {
            let accesses = liveness.accesses(block, index);
            let changes_mode = matches!(op.kind(), Kind::Effect | Kind::Call) || op.writes(Span::new(Unit::EXEC, 2));
            let is_plain = matches!(op.kind(), Kind::Scalar | Kind::Vector)
                && !changes_mode
                && op.reference.is_none()
                && !op.crosses_lanes();
            // One move must be able to stand for it.
            let result =
                op.arg(Role::Dst).filter(|to| is_plain && to.is_plain()).and_then(|to| Some((to, to.span()?))).filter(
                    |(_, (class, span))| {
                        span.count <= if *class == Class::Sgpr { 2 } else { 1 }
                            && accesses.iter().all(|it| !it.writes || !it.live_after || span.contains(it.unit))
                    },
                );
            let source =
                op.as_move().and_then(|it| it.1.span()).filter(|it| it.1.count == 1).map(|it| numbers.of(it.1.first));
            let computation = result.filter(|_| op.as_move().is_none()).map(|_| numbers.computation(op));
            let earlier =
                computation.as_ref().and_then(|it| numbers.results.get(it)).copied().filter(|&(from, number, when)| {
                    let mut units = from.span().into_iter().flat_map(|it| it.1.units().zip(number..));
                    units.all(|(unit, number)| {
                        numbers.of_units.get(&unit) == Some(&number) && (live.contains(unit) || index - when <= REACH)
                    })
                });
            live.pass(accesses);
            accesses.iter().filter(|it| it.writes).for_each(|it| _ = numbers.of_units.remove(&it.unit));
            if changes_mode || numbers.results.len() > 4096 {
                numbers = Numbers { next: numbers.next, ..Numbers::default() };
            }
            let Some((to, (_, span))) = result else { continue };
            let number = earlier
                .map(|it| it.1)
                .or(source)
                .unwrap_or_else(|| (numbers.next += span.count, numbers.next + 1 - span.count).1);
            numbers.of_units.extend(span.units().zip(number..));
            match earlier {
                Some((from, ..)) => *op = op.build_move(to, from)?,
                None => numbers.results.extend(computation.map(|it| (it, (to, number, index)))),
            }
        }
    }
    Ok(())
}
