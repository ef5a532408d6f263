//! Float operations on scalar registers: the vector operation of the same name, done in one lane.

use wavetank_isa::{Inst, Role, Special, Value};

use super::{Arithmetic, sources, steps};
use crate::{
    FaultKind,
    code::{Emitter, Kind, Lowered},
    scalar::copy_pair,
    wave::{Scalar, slot},
};

/// `name` lacks its `s_` or `v_s_`.
pub(crate) fn lower(e: &mut Emitter, inst: &Inst, name: &str) -> Lowered {
    let is_exec = |value| matches!(value, Value::Special(Special::ExecLo | Special::ExecHi | Special::Execz));
    if inst.operands().any(|(_, operand)| is_exec(operand.value)) {
        return Err(FaultKind::Unsupported(format!("EXEC as an operand of {}", inst.name())));
    }
    let (name, takes_high) = (format!("v_{}", name.replace("_hi_", "_")), name.contains("_hi_"));
    let operation = Arithmetic::find(e, inst, &name)?;
    let (exec, result) = (e.temporary_pair(), e.temporary(1)?);
    copy_pair(e, exec, Scalar::register(slot::EXEC));
    copy_pair(e, slot::EXEC, Scalar::constant(1));
    let mut args = sources(e, inst, operation.inputs())?;
    args[0] = steps::half(e, args[0], takes_high)?;
    operation.emit(e, result, slot::SCC, args)?;
    copy_pair(e, slot::EXEC, Scalar::register(exec));
    if operation.recipe.output != Kind::None {
        let dst = e.slots_of(inst, Role::Dst, 1)?;
        e.effect(move |wave| wave.set_scalar(dst, wave.row(result)[0]));
    }
    Ok(())
}
