//! What sort of thing an instruction does, as far as passes care.

use wavetank_isa::{Class, Direction, Field, Flow, Inst, Opcode, Unit};

/// The sort of an instruction. One that fits nothing else is [`Kind::Effect`], which no pass moves or removes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Scalar arithmetic, with no effect but on its registers.
    Scalar,
    /// Vector arithmetic, likewise.
    Vector,
    /// Matrix arithmetic, likewise.
    Matrix,
    /// A load into registers, or a shuffle through the LDS unit.
    Load,
    /// A load whose result goes to LDS.
    LoadToLds,
    /// A store.
    Store,
    /// An atomic, which may return a value.
    Atomic,
    /// A write-back, an invalidation, or another request to a memory unit.
    Cache,
    /// Any part of a workgroup barrier.
    Barrier,
    /// A wait for memory counters.
    Wait,
    /// An instruction that only spaces or groups the ones around it.
    Padding,
    /// `s_branch`.
    Jump,
    /// A conditional branch.
    Branch,
    /// The end of the wave.
    End,
    /// `s_setpc_b64`: a return, a tail call or a far jump.
    SetPc,
    /// A call.
    Call,
    /// `s_getpc_b64`.
    GetPc,
    /// Anything else.
    Effect,
}

/// The unit that executes an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Engine {
    Scalar,
    Vector,
    Matrix,
    Lds,
    Memory,
}

impl Engine {
    /// Every engine.
    pub const ALL: [Self; 5] = [Self::Scalar, Self::Vector, Self::Matrix, Self::Lds, Self::Memory];

    /// Its name in reports.
    pub const fn name(self) -> &'static str {
        ["scalar", "vector", "matrix", "lds", "memory"][self as usize]
    }

    /// The engine that executes `inst`.
    pub fn of(inst: &Inst) -> Self {
        match inst.opcode().unit() {
            Unit::Scalar => Self::Scalar,
            Unit::Vector => Self::Vector,
            Unit::Matrix => Self::Matrix,
            Unit::Lds => Self::Lds,
            Unit::ScalarMemory | Unit::VectorMemory => Self::Memory,
        }
    }
}

impl Kind {
    /// The sort of `inst`.
    pub fn of(inst: &Inst) -> Self {
        let opcode = inst.opcode();
        match (opcode.unit(), *opcode.class()) {
            // Other workgroups see what happens in the global data share.
            (Unit::Lds, _) if inst.field(Field::Gds) == Some(1) => Self::Atomic,
            (_, Class::Access(access)) => match access.direction {
                Direction::Load if inst.goes_through_lds() => Self::LoadToLds,
                Direction::Load => Self::Load,
                Direction::Store => Self::Store,
                Direction::Atomic(_) => Self::Atomic,
            },
            (Unit::Lds, Class::Shuffle(_)) => Self::Load,
            (Unit::Lds, _) => Self::Atomic,
            (Unit::ScalarMemory | Unit::VectorMemory, _) => Self::Cache,
            (_, Class::Arithmetic(arithmetic)) if arithmetic.indexed.is_some() => Self::Effect,
            (Unit::Scalar, Class::Arithmetic(_) | Class::Compare(_)) => Self::Scalar,
            (_, Class::Arithmetic(_) | Class::Compare(_) | Class::SmallFloat(_) | Class::Shuffle(_) | Class::Pair) => {
                Self::Vector
            }
            (_, Class::Matrix(_)) => Self::Matrix,
            (_, Class::Flow(flow)) => Self::of_flow(flow),
            (_, Class::Wait(_)) => Self::Wait,
            (_, Class::Barrier(_)) => Self::Barrier,
            (_, Class::Padding) => Self::Padding,
            _ if opcode == Opcode::SGetpcB64 => Self::GetPc,
            (_, Class::Cache(_) | Class::Message | Class::Hint | Class::Other) => Self::Effect,
        }
    }

    fn of_flow(flow: Flow) -> Self {
        match flow {
            Flow::Jump => Self::Jump,
            Flow::JumpIndirect | Flow::JumpBy => Self::SetPc,
            Flow::Call | Flow::CallIndirect => Self::Call,
            Flow::Branch(_) | Flow::Fork | Flow::ForkIndirect | Flow::Join => Self::Branch,
            Flow::End | Flow::CodeEnd => Self::End,
            Flow::Trap | Flow::ReturnFromTrap => Self::Effect,
        }
    }

    /// Whether it has no effect but on the registers that it writes.
    pub fn is_pure(self) -> bool {
        matches!(self, Self::Scalar | Self::Vector | Self::Matrix)
    }

    /// Whether it goes to a memory unit.
    pub fn is_memory(self) -> bool {
        matches!(self, Self::Load | Self::LoadToLds | Self::Store | Self::Atomic | Self::Cache)
    }

    /// Whether it must be the last of its block.
    pub fn ends_block(self) -> bool {
        matches!(self, Self::Jump | Self::Branch | Self::End | Self::SetPc)
    }
}

#[cfg(test)]
mod tests {
    use wavetank_isa::{Target, assemble_line};

    use super::*;
    use crate::ir::Op;

    fn op(target: Target, text: &str) -> Op {
        Op::new(assemble_line(target, target.info().default_wave, text).unwrap(), Default::default())
    }

    #[test]
    fn an_instruction_is_not_what_its_name_suggests() {
        assert_eq!(op(Target::Gfx950, "v_mfma_ld_scale_b32 v0, v1").kind(), Kind::Effect);
        assert_eq!(op(Target::Gfx1100, "s_subvector_loop_begin s0, 4").kind(), Kind::Branch);
    }

    #[test]
    fn a_shuffle_reads_inactive_lanes_only_if_it_asks_to() {
        let crosses = |text| op(Target::Gfx1100, text).crosses_lanes();
        assert!(!crosses("v_permlane16_b32 v0, v1, s0, s1"));
        assert!(crosses("v_permlane16_b32 v0, v1, s0, s1 op_sel:[1,0]"));
        assert!(crosses("v_movrels_b32_dpp v0, v1 row_shr:1 fi:1"));
    }
}
