//! One load in place of two from neighbouring addresses.
//!
//! The wide load goes where the first stood, into a new register. Copies from that take the places of the two, and
//! other passes remove them.

use wavetank_isa::{Encoding, Field, Role};

use crate::{
    Result,
    codegen::Encoder,
    driver::Context,
    ir::{Arg, Function, Kind, Op, Span, Unit, Virtuals},
};

/// How far ahead the second load is looked for.
const REACH: usize = 16;

/// The start of a plain load's name, its width in dwords, and its offset.
fn parts(op: &Op) -> Option<(&'static str, u32, i32)> {
    let encoder = Encoder::of(op.inst().target());
    let stem = ["global_load_", "s_load_"]
        .into_iter()
        .find(|stem| op.name().strip_prefix(stem).is_some_and(|it| encoder.widths.contains(&it)));
    let stem = stem.or((op.name() == encoder.lds_load).then_some("ds"))?;
    let is_plain =
        op.reference.is_none() && op.inst().fields().all(|(field, value)| field == Field::Offset || value == 0);
    let offset = op.inst().field(Field::Offset).filter(|offset| is_plain && offset % 4 == 0)?;
    Some((stem, op.arg(Role::Dst).filter(|it| it.unit.is_some())?.operand.dwords.into(), offset))
}

fn address(op: &Op) -> Vec<(Role, Arg)> {
    op.args().filter(|it| it.0 != Role::Dst).collect()
}

/// The wide load, and the parts of its result that `first` and `second` would have loaded.
fn merged(first: &Op, second: &Op, virtuals: &mut Virtuals) -> Option<(Op, [Arg; 2])> {
    let ((stem, a_width, a), (other_stem, b_width, b)) = (parts(first)?, parts(second)?);
    let (class, width) = (first.arg(Role::Dst)?.span()?.0, a_width + b_width);
    let is_adjacent = b == a + 4 * a_width as i32 || a == b + 4 * b_width as i32;
    if stem != other_stem
        || address(first) != address(second)
        || second.arg(Role::Dst)?.span()?.0 != class
        || a == b
        || !is_adjacent && stem != "ds"
    {
        return None;
    }
    let encoder = Encoder::of(first.inst().target());
    let (name, fields) = match stem {
        "ds" => {
            (encoder.lds_load_pair.to_owned(), vec![(Field::Offset0, a.min(b) / 4), (Field::Offset1, a.max(b) / 4)])
        }
        _ => (format!("{stem}{}", encoder.widths.get(width as usize - 1)?), vec![(Field::Offset, a.min(b))]),
    };
    let mut args = address(first);
    args.push((Role::Dst, Arg::value(class.value(0), width)));
    let mut load = first.build(&name, &args, &fields).ok()?;
    let whole = virtuals.temporary(class, width);
    load.set_virtual(Role::Dst, whole.unit?);
    Some((
        load,
        if a < b {
            [whole.part(0, a_width), whole.part(a_width, b_width)]
        } else {
            [whole.part(b_width, a_width), whole.part(0, b_width)]
        },
    ))
}

fn copies(op: &Op, from: Arg) -> Result<Vec<Op>> {
    let to = op.arg(Role::Dst).unwrap_or(from);
    (0..from.operand.dwords.into()).map(|index| op.build_move(to.part(index, 1), from.part(index, 1))).collect()
}

/// Whether a load like `load` gives the same before `op` as after it.
fn can_pass(load: &Op, op: &Op) -> bool {
    let mut keeps_address = !op.writes(Span::new(Unit::EXEC, 2)) || load.inst().encoding() == Encoding::ScalarMemory;
    load.uses(|it| keeps_address &= !it.reads || !op.writes(it.span));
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
                    .map(|it| (position, it));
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
