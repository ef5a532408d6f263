//! Operands that can be encoded, but that hardware cannot read together.

use wavetank_analysis::{Illegal, illegalities};
use wavetank_isa::{Element, Role, Value, Verb};

use crate::{
    Result,
    driver::Context,
    ir::{Class, Function, Kind, Op, Virtuals},
};

const SOURCES: [Role; 3] = [Role::Src2, Role::Src1, Role::Src0];

fn overloads_bus(op: &Op) -> bool {
    let is_scalar = |role| {
        op.inst().operand(role).is_some_and(|operand| {
            matches!(operand.value, Value::Sgpr(_) | Value::Ttmp(_) | Value::Special(_) | Value::Literal(_))
        })
    };
    op.kind() == Kind::Vector
        && SOURCES.into_iter().filter(|&role| is_scalar(role)).count()
            > usize::from(op.opcode().verb() != Some(Verb::DivFmas))
        && illegalities(&op.stand_in()).iter().any(|illegal| matches!(illegal, Illegal::ConstantBus { .. }))
}

/// Moves one scalar source to vector registers, and says whether any could be.
fn relieve(op: &mut Op, virtuals: &mut Virtuals, out: &mut Vec<Op>) -> Result<bool> {
    let mut sources: Vec<_> = SOURCES.into_iter().filter_map(|role| Some((role, op.arg(role)?))).collect();
    sources.sort_by_key(|(_, arg)| arg.operand.dwords);
    for (role, arg) in sources {
        let is_mask = op.inst().operand_type(role).is_some_and(|holds| holds.element == Element::LaneMask);
        let is_literal =
            matches!(arg.operand.value, Value::Literal(_)) && op.takes_dword(role) && op.reference.is_none();
        if is_mask || !is_literal && !matches!(arg.operand.value, Value::Sgpr(_)) {
            continue;
        }
        let copy = virtuals.temporary(Class::Vgpr, arg.operand.dwords.into());
        if op.set_args(&[(role, copy)]).is_ok() {
            for index in 0..arg.operand.dwords.into() {
                out.push(op.build_move(copy.part(index, 1), arg.part(index, 1))?);
            }
            return Ok(true);
        }
    }
    Ok(false)
}

pub(super) fn run(function: &mut Function, _: &Context) -> Result {
    if !function.ops().any(overloads_bus) {
        return Ok(());
    }
    function.rewrite(|_, _, mut op, virtuals, out| {
        while overloads_bus(&op) && relieve(&mut op, virtuals, out)? {}
        out.push(op);
        Ok(())
    })
}
