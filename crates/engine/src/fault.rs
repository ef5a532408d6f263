//! What stops a launch, or keeps it from starting.

use std::fmt;

/// The size of the largest workgroup.
pub(crate) const MOST_WORK_ITEMS: u64 = 1024;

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
    /// The guest addresses of the calls that led to it, innermost first.
    pub calls: Vec<u64>,
}

/// A kind of stray access that need not end its launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stray {
    /// A load leaves its allocation. The bytes outside read as zero.
    Load,
    /// The same for an aligned dword that starts inside. Compilers load one to build 8- and 16-bit atomics.
    Overhang,
    /// A range check drops a lane that was not masked. Loads give zero, and stores do nothing.
    Dropped(AccessKind),
    /// An access leaves its variable, and goes on in whatever lies there.
    Variable(AccessKind),
}

/// What a memory instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    #[error("{size}-byte {access} at offset {offset} from its pointer is out of a buffer instruction's range")]
    Dropped { access: AccessKind, address: u64, size: u32, offset: i32 },
    #[error("{size}-byte {access} at {address:#x} is not within the variable that it indexes")]
    OutsideVariable { access: AccessKind, address: u64, size: u32, variable: std::ops::Range<u64> },
    #[error("{size}-byte {access} at {address:#x} writes to read-only memory")]
    ReadOnly { access: AccessKind, address: u64, size: u32 },
    #[error("{size}-byte atomic at {address:#x} is not aligned")]
    MisalignedAtomic { address: u64, size: u32 },
    #[error("stack overflow: {size}-byte {access} at scratch offset {offset}, but each lane has {limit} bytes")]
    StackOverflow { access: AccessKind, offset: u32, size: u32, limit: u32 },
    #[error("{address:#x} is freed, but malloc did not return it, or it has been freed already")]
    InvalidFree { address: u64 },
    #[error("execution reached {address:#x}, which holds no code")]
    NoCode { address: u64 },
    #[error("illegal instruction: {0}")]
    IllegalInstruction(String),
    #[error("the tensor's descriptor is not valid: {0}")]
    TensorDescriptor(&'static str),
    #[error("{0} is not implemented")]
    Unsupported(String),
    #[error("register {register} is used, but the kernel's descriptor allots {allotted} of its kind")]
    RegisterOutOfRange { register: String, allotted: u32 },
    /// Trap 2 is `llvm.trap`: an abort or a failed assertion.
    #[error("the kernel raised trap {0}")]
    Trap(u8),
}

/// Why a launch cannot start.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum DispatchError {
    #[error("this CPU cannot run the {0} vector level")]
    VectorLevel(String),
    #[error("the grid is empty: {0:?} work-items")]
    EmptyGrid([u64; 3]),
    #[error("the grid of {0:?} work-items has too many workgroups")]
    GridTooLarge([u64; 3]),
    #[error("a workgroup has 1 to {MOST_WORK_ITEMS} work-items, not {0:?}")]
    WorkgroupSize([u32; 3]),
    #[error("a cluster has 1 to {limit} workgroups and divides the grid's {workgroups:?}, which {cluster:?} does not")]
    Cluster { cluster: [u32; 3], workgroups: [u64; 3], limit: u32 },
    #[error("the launch needs {needed} bytes of LDS, but a workgroup can have {limit}")]
    TooMuchLds { needed: u32, limit: u32 },
    #[error("the launch needs {needed} bytes of scratch per work-item, but one can have {limit}")]
    TooMuchScratch { needed: u32, limit: u32 },
    #[error("{items} work-items with {vgprs} vector registers each do not fit in a compute unit")]
    TooManyRegisters { items: u32, vgprs: u32 },
    #[error("the kernel's descriptor {0}")]
    Descriptor(&'static str),
}
