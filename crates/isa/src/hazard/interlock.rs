//! The interlocks that code can take over from the hardware, and the waits that then stand for them.
//!
//! The manual names the modes, but says little of what they ask. That is taken from the waits that LLVM inserts.

use crate::{
    inst::Inst,
    operand::{Field, Role, Value},
    operation::{Class, Opcode},
    syntax::dependency_count,
};

/// A way in which an instruction can overtake an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interlock {
    /// A memory instruction uses a register that the vector ALU has yet to write.
    VectorResult,
    /// A register is overwritten that a memory instruction has yet to read.
    MemorySource,
    /// A register is overwritten that an access needs again if its page is not there yet.
    Translation,
}

impl Interlock {
    /// Every interlock.
    pub const ALL: [Self; 3] = [Self::VectorResult, Self::MemorySource, Self::Translation];

    /// LLVM's name for the counter of such instructions.
    pub fn counter(self) -> &'static str {
        match self {
            Self::VectorResult => "depctr_va_vdst",
            Self::MemorySource => "depctr_vm_vsrc",
            Self::Translation => "xcnt",
        }
    }

    /// The most that its counter holds.
    pub fn limit(self) -> u32 {
        match self {
            Self::VectorResult => 15,
            Self::MemorySource => 7,
            Self::Translation => 63,
        }
    }

    /// The instruction that waits until at most `count` are left, in LLVM's syntax.
    pub fn wait_text(self, count: u32) -> String {
        match self {
            Self::Translation => format!("s_wait_xcnt {count:#x}"),
            _ => format!("s_wait_alu {}({count})", self.counter()),
        }
    }

    /// How many are left at most after `inst`, if that waits for them.
    pub fn left_after(self, inst: &Inst) -> Option<u32> {
        let immediate = inst.field(Field::Simm16);
        match (self, inst.opcode()) {
            (_, Opcode::SWaitIdle) => Some(0),
            (Self::Translation, Opcode::SWaitXcnt) => immediate.map(|count| count as u32),
            // Triton 3.9's LLVM leaves out the waits that would follow it.
            (Self::Translation, Opcode::SSetVgprMsb) => Some(0),
            (Self::Translation, Opcode::SSetregB32 | Opcode::SSetregImm32B32 | Opcode::SGetregB32) => Some(0),
            (Self::Translation, opcode) => {
                matches!(opcode.class(), Class::Flow(_) | Class::Barrier(_) | Class::Message).then_some(0)
            }
            (_, Opcode::SWaitAlu) => dependency_count(self.counter(), immediate?),
            _ => None,
        }
    }
}

/// Which interlocks are left to the code. A wave starts with none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scheduling {
    /// Expert mode 2, which leaves it the first two.
    pub is_expert: bool,
    /// Several groups of accesses can wait for their translations, which leaves it the third.
    pub replays_groups: bool,
}

impl Scheduling {
    /// Whether the code must see to `interlock`.
    pub fn leaves(self, interlock: Interlock) -> bool {
        if interlock == Interlock::Translation { self.replays_groups } else { self.is_expert }
    }

    /// All that any of `insts` leaves to the code.
    pub fn ever<'a>(insts: impl Iterator<Item = &'a Inst>) -> Self {
        insts.map(|inst| Self::default().after(inst)).fold(Self::default(), |all, own| Self {
            is_expert: all.is_expert || own.is_expert,
            replays_groups: all.replays_groups || own.replays_groups,
        })
    }

    /// What holds after `inst`. A value that comes from a register is taken to change nothing.
    pub fn after(self, inst: &Inst) -> Self {
        const MODE: i32 = 1;
        const REPLAY_BIT: i32 = 25;
        const SCHEDULING_MODE: i32 = 26;
        const EXPERT_BIT: i32 = 1;
        if inst.opcode() != Opcode::SSetregImm32B32 || !inst.target().info().has_expert_scheduling {
            return self;
        }
        let value = match inst.operand(Role::Src0).map(|source| source.value) {
            Some(Value::Literal(value)) => value,
            _ => return self,
        };
        let field = inst.field(Field::Simm16).unwrap_or(0);
        let first = field >> 6 & 31;
        let last = first + (field >> 11 & 31);
        let written = |register, bit| {
            (field & 63 == register && (first..=last).contains(&bit)).then(|| value >> (bit - first) & 1 != 0)
        };
        let replays_groups = written(MODE, REPLAY_BIT).filter(|_| inst.target().has(Opcode::SWaitXcnt));
        Self {
            is_expert: written(SCHEDULING_MODE, EXPERT_BIT).unwrap_or(self.is_expert),
            replays_groups: replays_groups.unwrap_or(self.replays_groups),
        }
    }
}
