//! What an instruction does to the set of active lanes.

use wavetank_isa::{Class, Inst, Register, Role, Verb};

/// A change to EXEC, in the terms of compiled control flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExecChange {
    /// It only switches lanes off, as on the way into a branch.
    Narrows,
    /// It brings lanes back, as where branches meet.
    Restores,
    /// It can do both, as between the two sides of a branch.
    Switches,
}

impl ExecChange {
    /// `None` unless `inst` writes EXEC. `writes` are the registers that it writes.
    pub fn of(inst: &Inst, writes: &[Register]) -> Option<Self> {
        if !writes.contains(&Register::ExecLo) && !writes.contains(&Register::ExecHi) {
            return None;
        }
        let is_exec = |role| inst.operand(role).and_then(|it| Register::named_by(it.value)) == Some(Register::ExecLo);
        Some(match inst.opcode().class() {
            Class::Compare(_) => Self::Narrows,
            Class::Arithmetic(arithmetic) => match arithmetic.verb {
                Verb::And if arithmetic.exec.is_some() || is_exec(Role::Src0) || is_exec(Role::Src1) => Self::Narrows,
                Verb::Andn2 if arithmetic.exec.is_none() && is_exec(Role::Src0) => Self::Narrows,
                Verb::Or | Verb::Mov if arithmetic.exec.is_none() => Self::Restores,
                _ => Self::Switches,
            },
            _ => Self::Switches,
        })
    }
}
