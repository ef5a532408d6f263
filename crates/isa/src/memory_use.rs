//! Which of the memories that waves share an instruction reads and writes.

use crate::{Encoding, Inst, Role};

/// What is done to one memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// The wave learns what it holds.
    pub reads: bool,
    /// It may change.
    pub writes: bool,
}

/// What an instruction may do to each shared memory. A flat access may go to either.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryUse {
    /// The workgroup's LDS.
    pub lds: Traffic,
    /// Global memory.
    pub global: Traffic,
}

impl Inst {
    /// What it may do to LDS and to global memory.
    pub fn memory_use(&self) -> MemoryUse {
        let name = self.name();
        let own = Traffic { reads: self.operand(Role::Dst).is_some(), writes: self.operand(Role::Data0).is_some() };
        let none = Traffic::default();
        let loads_into_lds = name.contains("_load_") && !own.reads;
        let only_moves_lanes = name.contains("permute") || name.contains("swizzle");
        match self.encoding() {
            Encoding::Lds if !only_moves_lanes => MemoryUse { lds: own, global: none },
            Encoding::Flat => MemoryUse { lds: own, global: own },
            Encoding::Buffer | Encoding::Global if loads_into_lds => {
                MemoryUse { lds: Traffic { writes: true, ..none }, global: Traffic { reads: true, ..none } }
            }
            Encoding::Buffer | Encoding::Global => MemoryUse { lds: none, global: own },
            Encoding::ScalarMemory if self.operand(Role::Base).is_some() => MemoryUse { lds: none, global: own },
            _ => MemoryUse::default(),
        }
    }
}
