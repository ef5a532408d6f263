//! The one interface through which checkers and tracers watch a launch.
//!
//! An observed launch runs its own pre-decoded copy of the kernel, so an unobserved one pays nothing. The registers
//! that an instruction touches follow from its operand effects, whichever handler runs it.

use wavetank_isa::Inst;

use crate::{AccessKind, Wave};

/// Where some bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// At a guest address.
    Global(u64),
    /// At an offset in the workgroup's LDS.
    Lds(u32),
    /// At an offset in the lane's scratch.
    Scratch(u32),
}

/// One lane's access. Wide loads and stores come a dword at a time; what a buffer's range check drops does not come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// Load, store or atomic.
    pub kind: AccessKind,
    /// The first byte.
    pub place: Place,
    /// How many bytes.
    pub size: u32,
    /// The lane; none for the scalar unit.
    pub lane: Option<u32>,
}

/// What a wave does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Run the instruction.
    Continue,
    /// Let the other waves run first.
    Suspend,
}

/// Watches the waves of a launch.
pub trait Observer: Send {
    /// Comes before each instruction, waits and no-ops included.
    fn instruction(&mut self, wave: &Wave, address: u64, inst: &Inst) -> Step;

    /// Comes before each access that the wave's current instruction makes.
    fn access(&mut self, wave: &Wave, access: Access);
}
