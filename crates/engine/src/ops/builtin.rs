//! Device functions that the host computes in their place.
//!
//! Such a function takes one 64-bit value in `v[0:1]` and returns one there. The waits at its start still run, since
//! callers rely on them. The instruction after them reads as the return, and the host's work comes just before it.

use std::sync::Arc;

use wavetank_isa::{Class, Encoding, Inst, Opcode, Operand, Role, Value};

use super::{Emitter, Flow, Kernel, Lowered};
use crate::{
    fault::FaultKind,
    wave::{Wave, lanes_of},
};

/// The first of the pair of scalar registers that holds the return address.
const RETURN_ADDRESS: u16 = 30;

/// A device function that the host computes, a lane at a time.
pub trait Builtin: Send + Sync {
    /// The result for one lane's argument.
    fn call(&self, wave: &Wave, argument: u64) -> Result<u64, FaultKind>;

    /// Whether it takes memory away, so that the time slice has to let go of what it holds.
    fn unmaps(&self) -> bool;
}

impl Kernel {
    /// Has `builtin` stand in for the function that starts at the guest address `entry`.
    pub fn with_builtin(mut self, entry: u64, builtin: Arc<dyn Builtin>) -> Self {
        let mut address = entry;
        while let Ok(inst) = self.instruction_at(address)
            && matches!(inst.opcode().class(), Class::Wait(_))
        {
            address += inst.size() as u64;
        }
        self.builtins.push((address, builtin));
        self
    }

    /// Whether the host computes something when a wave runs the instruction at `address`.
    pub fn calls_host_at(&self, address: u64) -> bool {
        self.builtin_at(address).is_some()
    }

    pub(super) fn builtin_at(&self, address: u64) -> Option<&Arc<dyn Builtin>> {
        self.builtins.iter().find(|(place, _)| *place == address).map(|(_, builtin)| builtin)
    }

    pub(super) fn return_instruction(&self) -> Inst {
        let operands = [(Role::Src0, Operand::new(Value::Sgpr(RETURN_ADDRESS), 2))];
        Inst::build(self.target, self.wave_size, Opcode::SSetpcB64, Encoding::Scalar, &operands, &[])
            .expect("every GPU can return")
    }
}

/// Emits the host's work, if the instruction in hand is the return of a builtin.
pub(crate) fn call_builtin(e: &mut Emitter, kernel: &Kernel) -> Lowered {
    let Some(builtin) = kernel.builtin_at(e.address()).cloned() else { return Ok(()) };
    let rows = e.rows(Operand::new(Value::Vgpr(0), 2), 2)?;
    e.action(move |wave, cx| {
        for lane in lanes_of(wave.exec()) {
            match builtin.call(wave, wave.wide(rows, lane)) {
                Ok(result) => wave.set_lane(rows, lane, 2, result),
                Err(fault) => return cx.fail(fault, Some(lane)),
            }
        }
        if builtin.unmaps() {
            // The wave gives way at its return, and the time slice ends.
            cx.budget = 0;
            cx.floor = i64::MAX;
        }
        Flow::Next
    });
    Ok(())
}
