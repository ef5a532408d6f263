//! The scalar unit: arithmetic, control flow and the hardware registers.

mod alu;
mod barrier;
mod control;
mod counted;
mod fork;
mod rules;
mod state;

pub(crate) use alu::copy_pair;
pub(crate) use control::jump;
use wavetank_isa::{Class, Field, Inst, Opcode};

use crate::ops::{Emitter, Lowered};

/// Every instruction of the scalar unit but its float arithmetic, and the reads of clocks.
pub(crate) fn lower(e: &mut Emitter, inst: &Inst) -> Lowered {
    match *inst.opcode().class() {
        Class::Arithmetic(facts) => match facts.indexed {
            Some(indexed) => state::move_relative(e, inst, facts.result, indexed),
            None => alu::lower_arithmetic(e, inst, &facts),
        },
        Class::Compare(facts) => alu::lower_compare(e, inst, &facts),
        Class::Flow(flow) => control::lower_flow(e, inst, flow),
        Class::Barrier(_) => barrier::lower(e, inst),
        // Every access completes at once, and instructions need no spacing.
        Class::Wait(_) | Class::Padding | Class::Hint => Ok(()),
        _ => match inst.opcode() {
            Opcode::SGetBarrierState => barrier::lower(e, inst),
            Opcode::SGetpcB64 => control::save_return_address(e, inst),
            Opcode::SSleep | Opcode::SSleepVar | Opcode::SMonitorSleep => control::sleep(e),
            Opcode::SSendmsg => control::send_message(e, inst),
            _ => state::lower(e, inst),
        },
    }
}

fn immediate(inst: &Inst) -> u16 {
    inst.field(Field::Simm16).unwrap_or(0) as u16
}
