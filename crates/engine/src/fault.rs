//! What stops a launch.

use std::fmt;

/// Where a wave is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// The workgroup's id.
    pub workgroup: [u32; 3],
    /// The wave's number in its workgroup.
    pub wave: u32,
    /// The guest address of the instruction.
    pub address: u64,
}

/// The error that ended a launch.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind}")]
pub struct Fault {
    /// What went wrong.
    pub kind: FaultKind,
    /// The wave and instruction that did it.
    pub position: Position,
    /// The first lane that did it, if it was not the wave as a whole.
    pub lane: Option<u32>,
    /// The instruction in LLVM's syntax, if it decodes.
    pub instruction: Option<String>,
}

/// What a memory instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    /// It reads.
    Load,
    /// It writes.
    Store,
    /// It does both at once.
    Atomic,
}

impl fmt::Display for AccessKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Load => "load",
            Self::Store => "store",
            Self::Atomic => "atomic",
        })
    }
}

/// The cause of a [`Fault`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum FaultKind {
    #[error("{size}-byte {access} at {address:#x} is not within an allocation")]
    OutOfBounds { access: AccessKind, address: u64, size: u32 },
    #[error("{size}-byte {access} at {address:#x} writes to read-only memory")]
    ReadOnly { access: AccessKind, address: u64, size: u32 },
    #[error("{size}-byte atomic at {address:#x} is not aligned")]
    MisalignedAtomic { address: u64, size: u32 },
    #[error("stack overflow: {size}-byte {access} at scratch offset {offset}, but each lane has {limit} bytes")]
    StackOverflow { access: AccessKind, offset: u32, size: u32, limit: u32 },
    #[error("execution reached {address:#x}, which holds no code")]
    NoCode { address: u64 },
    #[error("illegal instruction: {0}")]
    IllegalInstruction(String),
    #[error("{0} is not implemented")]
    Unsupported(String),
    #[error("register {register} is used, but the kernel's descriptor allots {allotted} of its kind")]
    RegisterOutOfRange { register: String, allotted: u32 },
    /// Trap 2 is `llvm.trap`: an abort or a failed assertion.
    #[error("the kernel raised trap {0}")]
    Trap(u8),
}
