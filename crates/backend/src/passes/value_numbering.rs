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
    results: FxHashMap<Computation, Computed>,
    next: u32,
}

/// Where a result was put.
#[derive(Clone, Copy)]
struct Computed {
    place: Arg,
    /// Of its first dword.
    number: u32,
    /// The index of the instruction.
    when: usize,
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
        op.uses(|used| values.extend(used.span.units().filter(|_| used.reads).map(|unit| self.of(unit))));
        let unnamed = |(_, arg): (Role, Arg)| {
            arg.span().map_or(arg.operand, |(class, _)| Operand { value: class.value(0), ..arg.operand })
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
    let liveness = Liveness::of(function, &cfg);
    let mut live = LiveSet::new(function);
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
                            && accesses
                                .iter()
                                .all(|access| !access.writes || !access.live_after || span.contains(access.unit))
                    },
                );
            let source = op
                .as_move()
                .and_then(|(_, from)| from.span())
                .filter(|(_, span)| span.count == 1)
                .map(|(_, span)| numbers.of(span.first));
            let computation = result.filter(|_| op.as_move().is_none()).map(|_| numbers.computation(op));
            let earlier = computation
                .as_ref()
                .and_then(|computation| numbers.results.get(computation))
                .copied()
                .filter(|&Computed { place, number, when }| {
                    let mut units = place.span().into_iter().flat_map(|(_, span)| span.units().zip(number..));
                    units.all(|(unit, number)| {
                        numbers.of_units.get(&unit) == Some(&number) && (live.contains(unit) || index - when <= REACH)
                    })
                });
            live.pass(accesses);
            accesses.iter().filter(|access| access.writes).for_each(|access| _ = numbers.of_units.remove(&access.unit));
            if changes_mode || numbers.results.len() > 4096 {
                numbers = Numbers { next: numbers.next, ..Numbers::default() };
            }
            let Some((to, (_, span))) = result else { continue };
            let number = earlier.map(|earlier| earlier.number).or(source).unwrap_or_else(|| {
                let first = numbers.next + 1;
                numbers.next += span.count;
                first
            });
            numbers.of_units.extend(span.units().zip(number..));
            match earlier {
                Some(earlier) => *op = op.build_move(to, earlier.place)?,
                None => numbers
                    .results
                    .extend(computation.map(|computation| (computation, Computed { place: to, number, when: index }))),
            }
        }
    }
    Ok(())
}
