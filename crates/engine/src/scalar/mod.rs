//! The scalar unit: arithmetic, control flow and the hardware registers.

mod alu;
mod barrier;
mod control;
mod fork;
mod rules;
mod state;

pub(crate) use alu::copy_pair;
pub(crate) use barrier::{Arrival, Signals};
pub(crate) use control::jump;
use wavetank_isa::{Field, Inst};

use crate::code::{Emitter, Lowered, unsupported};

pub(crate) fn lower(e: &mut Emitter, inst: &Inst, name: &str) -> Lowered {
    for lower in [alu::lower, control::lower, barrier::lower, fork::lower, state::lower] {
        if lower(e, inst, name)? {
            return Ok(());
        }
    }
    Err(unsupported(inst))
}

fn immediate(inst: &Inst) -> u16 {
    inst.field(Field::Simm16).unwrap_or(0) as u16
}
