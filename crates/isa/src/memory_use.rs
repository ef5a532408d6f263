//! Which of the memories that waves share an instruction reads and writes.

use crate::{Direction, Inst, Role, Space};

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
        let Some(access) = self.opcode().access() else { return MemoryUse::default() };
        let own = match access.direction {
            Direction::Load => Traffic { reads: true, writes: false },
            Direction::Store => Traffic { reads: false, writes: true },
            Direction::Atomic(_) => Traffic { reads: self.operand(Role::Dst).is_some(), writes: true },
        };
        let mut used = MemoryUse::default();
        match access.space {
            Space::Lds => used.lds = own,
            Space::Flat => used = MemoryUse { lds: own, global: own },
            // The scalar unit reaches scratch by a global address.
            Space::Scratch if !self.opcode().unit().is_scalar() => {}
            Space::Global | Space::Buffer | Space::Scratch => used.global = own,
        }
        if self.goes_through_lds() {
            used.lds = Traffic { reads: own.writes, writes: own.reads };
        }
        used
    }
}
