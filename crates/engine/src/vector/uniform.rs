//! Float operations on scalar registers: the vector operation with the same verb, done in one lane.

use wavetank_isa::{Inst, Role, Special, Value};

use super::{Arithmetic, sources};
use crate::{
    fault::FaultKind,
    ops::{Emitter, Kind, Lowered},
    scalar::copy_pair,
    wave::{Scalar, slot},
};

pub(crate) fn lower(e: &mut Emitter, inst: &Inst) -> Lowered {
    let is_exec = |value| matches!(value, Value::Special(Special::ExecLo | Special::ExecHi | Special::Execz));
    if inst.operands().any(|(_, operand)| is_exec(operand.value)) {
        return Err(FaultKind::Unsupported(format!("EXEC as an operand of {}", inst.name())));
    }
    let operation = Arithmetic::of(e, inst)?;
    let exec = e.temporary_pair();
    let result = e.temporary(1)?;
    copy_pair(e, exec, Scalar::register(slot::EXEC));
    copy_pair(e, slot::EXEC, Scalar::constant(1));
    let args = sources(e, inst, operation.inputs())?;
    operation.emit(e, result, slot::SCC, args)?;
    copy_pair(e, slot::EXEC, Scalar::register(exec));
    if operation.recipe.output != Kind::None {
        let dst = e.slots_of(inst, Role::Dst, 1)?;
        e.effect(move |wave| wave.set_scalar(dst, wave.row(result)[0]));
        e.compile_as(move |segment, _| {
            segment.set(dst, segment.all_lanes(result, 0).first());
            Some(())
        });
    }
    Ok(())
}
