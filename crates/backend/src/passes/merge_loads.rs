//! One load in place of two from neighbouring addresses.
//!
//! The wide load goes where the first stood, into a new register. Copies from that take the places of the two, and
//! other passes remove them.

use wavetank_isa::{Access, Direction, Element, Encoding, Field, Form, Opcode, Role, Space};

use crate::{
    Result,
    driver::Context,
    ir::{Arg, Function, Kind, Op, Span, Unit, Virtuals},
};

/// How far ahead the second load is looked for.
const REACH: usize = 16;

/// A load of whole dwords that could be part of a wider one.
#[derive(Clone, Copy)]
struct PlainLoad {
    unit: wavetank_isa::Unit,
    space: Space,
    dwords: u32,
    offset: i32,
}

impl PlainLoad {
    fn of(op: &Op) -> Option<Self> {
        let &Access { direction: Direction::Load, element: Element::B32, form: Form::Plain, space, count, .. } =
            op.opcode().access()?
        else {
            return None;
        };
        let can_widen = match space {
            Space::Global => count < 4,
            Space::Lds => count == 1,
            _ => false,
        };
        let has_modifier = op.inst().fields().any(|(field, value)| field != Field::Offset && value != 0);
        let is_virtual = op.arg(Role::Dst)?.unit.is_some();
        let offset = op.inst().field(Field::Offset)?;
        let is_plain = can_widen && is_virtual && !has_modifier && op.reference.is_none() && offset % 4 == 0;
        is_plain.then_some(Self { unit: op.opcode().unit(), space, dwords: count.into(), offset })
    }
}

fn address(op: &Op) -> Vec<(Role, Arg)> {
    op.args().filter(|&(role, _)| role != Role::Dst).collect()
}

/// The wide load, and the parts of its result that `first` and `second` would have loaded.
fn merged(first: &Op, second: &Op, virtuals: &mut Virtuals) -> Option<(Op, [Arg; 2])> {
    let a = PlainLoad::of(first)?;
    let b = PlainLoad::of(second)?;
    let class = first.arg(Role::Dst)?.span()?.0;
    let is_alike = a.unit == b.unit && a.space == b.space && second.arg(Role::Dst)?.span()?.0 == class;
    if !is_alike || address(first) != address(second) || a.offset == b.offset {
        return None;
    }
    let (low, high) = if a.offset < b.offset { (a, b) } else { (b, a) };
    let width = a.dwords + b.dwords;
    let (opcode, fields) = if a.space == Space::Lds {
        (Opcode::DsLoad2addrB32, vec![(Field::Offset0, low.offset / 4), (Field::Offset1, high.offset / 4)])
    } else if high.offset == low.offset + 4 * low.dwords as i32 && width <= 4 {
        (Opcode::moving_dwords(a.unit, Direction::Load, a.space, width)?, vec![(Field::Offset, low.offset)])
    } else {
        return None;
    };
    let mut args = address(first);
    args.push((Role::Dst, Arg::value(class.value(0), width)));
    let mut load = first.build(opcode, &args, &fields).ok()?;
    let whole = virtuals.temporary(class, width);
    load.set_virtual(Role::Dst, whole.unit?);
    let mut parts = [whole.part(0, low.dwords), whole.part(low.dwords, high.dwords)];
    if a.offset > b.offset {
        parts.reverse();
    }
    Some((load, parts))
}

fn copies(op: &Op, from: Arg) -> Result<Vec<Op>> {
    let to = op.arg(Role::Dst).unwrap_or(from);
    (0..from.operand.dwords.into()).map(|index| op.build_move(to.part(index, 1), from.part(index, 1))).collect()
}

/// Whether a load like `load` gives the same before `op` as after it.
fn can_pass(load: &Op, op: &Op) -> bool {
    let mut keeps_address = !op.writes(Span::new(Unit::EXEC, 2)) || load.inst().encoding() == Encoding::ScalarMemory;
    load.uses(|used| keeps_address &= !used.reads || !op.writes(used.span));
    keeps_address && (op.kind().is_pure() || op.kind() == Kind::Load && !op.is_coherent())
}

pub(super) fn run(function: &mut Function, _: &Context) -> Result {
    if function.kernel.is_none() || function.is_modal() || function.counts_on_memory_order() {
        return Ok(());
    }
    for block in &mut function.blocks {
        // What is still to come, the nearest last.
        let mut rest = std::mem::take(&mut block.ops);
        rest.reverse();
        while let Some(op) = rest.pop() {
            let mut found = None;
            for (position, other) in rest
                .iter()
                .enumerate()
                .rev()
                .take(if op.kind() == Kind::Load && can_pass(&op, &op) { REACH } else { 0 })
            {
                found = (other.kind() == Kind::Load)
                    .then(|| merged(&op, other, &mut function.virtuals))
                    .flatten()
                    .map(|merged| (position, merged));
                if found.is_some() || !can_pass(&op, other) {
                    break;
                }
            }
            let Some((position, (load, [first, second]))) = found else {
                block.ops.push(op);
                continue;
            };
            let later = copies(&rest[position], second)?;
            rest.splice(position..=position, later.into_iter().rev());
            rest.extend(copies(&op, first)?.into_iter().rev().chain([load]));
        }
    }
    Ok(())
}
