//! What only RDNA hosts need. The guest stays a wave64.

pub(crate) mod errata;
pub(crate) mod lanes;
pub(crate) mod matrix;
pub(crate) mod memory;
mod registers;
pub(crate) mod scalar;
pub(crate) mod vector;

use wavetank_backend::ir::{Kind, Op};
use wavetank_isa::{Encoding, Opcode, Special, Value};

use crate::{emitter::Emitter, waits::RecentAccesses};

/// Writes the host's `opcode`, which does what `op` does.
pub(crate) fn reencode(e: &mut Emitter, op: &Op, opcode: Opcode) {
    match op.inst().encoding() {
        Encoding::Scalar => scalar::reencode(e, op, opcode),
        Encoding::E32 | Encoding::E64 | Encoding::Dpp16 | Encoding::Packed => vector::reencode(e, op, opcode),
        _ => memory::reencode(e, op, opcode),
    }
    if op.reference.is_some()
        && let Some(last) = e.last_op()
    {
        last.reference.clone_from(&op.reference);
    }
}

/// A wait that a rule has written.
pub(crate) fn wait_for_all(e: &mut Emitter, op: &Op) {
    RecentAccesses::default().wait(e, op);
}

/// Translates one of the guest's own instructions.
pub(crate) fn lower_guest(e: &mut Emitter, op: &Op) {
    use Special::*;
    for (_, arg) in op.args() {
        match arg.operand.value {
            Value::Ttmp(_) => e.refuse("RDNA starts a wave with other values in the trap temporaries"),
            Value::Special(
                FlatScratchLo | FlatScratchHi | XnackMaskLo | XnackMaskHi | PopsExitingWaveId | LdsDirect | Vccz
                | Execz,
            ) => {
                e.refuse("RDNA lacks one of its registers");
            }
            _ => {}
        }
    }
    errata::wait_before_release(e, op);
    if op.kind() == Kind::Scalar { crate::rules::lower(e, op) } else { registers::lower(e, op) }
}
