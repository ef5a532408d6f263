//! The scalar unit: arithmetic, control flow and the hardware registers.

mod alu;
mod control;
mod state;

pub(crate) use alu::copy_pair;
pub(crate) use control::jump;
use wavetank_isa::{Field, Inst};

use crate::code::{Emitter, Lowered, unsupported};

pub(crate) fn lower(e: &mut Emitter, inst: &Inst, name: &str) -> Lowered {
    let lowered = alu::lower(e, inst, name)? || control::lower(e, inst, name)? || state::lower(e, inst, name)?;
    if lowered { Ok(()) } else { Err(unsupported(inst)) }
}

fn immediate(inst: &Inst) -> u16 {
    inst.field(Field::Simm16).unwrap_or(0) as u16
}
