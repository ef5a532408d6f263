//! Why the device refused something.

use std::sync::Arc;

use wavetank_isa::Target;

use crate::Fault;

/// Why the device refused something, or why work that it accepted failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A setting is out of range.
    #[error("{0}")]
    Config(String),
    /// The device, or the machine under it, has too little memory.
    #[error("out of memory: {wanted} bytes were asked for, and {available} are free")]
    OutOfMemory {
        /// The size of the request.
        wanted: u64,
        /// What was left.
        available: u64,
    },
    /// Part of the range already belongs to the device.
    #[error("the memory at {address:#x} is already registered")]
    AlreadyMapped {
        /// The start of the allocation in the way.
        address: u64,
    },
    /// A copy or a fill does not fit in its allocation.
    #[error("{0}")]
    Range(String),
    /// The code cannot be loaded.
    #[error(transparent)]
    Object(#[from] wavetank_object::Error),
    /// The code cannot be translated, or its translation is damaged.
    #[error(transparent)]
    Translation(#[from] wavetank_translate::Error),
    /// A module has no kernel or variable of that name.
    #[error("{0}")]
    NotFound(String),
    /// No kernel can have this grid or workgroup.
    #[error("{0}")]
    Shape(String),
    /// This kernel was not compiled for this workgroup.
    #[error("{0}")]
    LaunchBounds(String),
    /// A workgroup would need more LDS than there is.
    #[error("kernel `{kernel}` needs {fixed} bytes of static and {dynamic} of dynamic LDS, but {target} has {}", .target.info().lds_bytes)]
    TooMuchLds {
        /// The kernel's name.
        kernel: String,
        /// What the kernel declares.
        fixed: u32,
        /// What the launch adds.
        dynamic: u64,
        /// The GPU.
        target: Target,
    },
    /// The kernel needs more scratch or registers than there are.
    #[error("{0}")]
    Resources(String),
    /// A cooperative launch has more workgroups than can be resident.
    #[error("a cooperative launch of `{kernel}` can have {most} workgroups, not {wanted}")]
    NotResident {
        /// The kernel's name.
        kernel: String,
        /// The size of the grid.
        wanted: u64,
        /// How many fit at once.
        most: u64,
    },
    /// The arguments are not the kernel's.
    #[error("{0}")]
    Arguments(String),
    /// The kernel needs something that wavetank lacks.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// Memory cannot be shared with another process.
    #[error("{0}")]
    Sharing(String),
    /// A launch is for another GPU than the one that its kernel was loaded on.
    #[error("kernel `{kernel}` was loaded on GPU {loaded}, and cannot run on GPU {wanted}")]
    OtherGpu {
        /// The kernel's name.
        kernel: String,
        /// The ordinal of the GPU that has it.
        loaded: usize,
        /// That of the launch.
        wanted: usize,
    },
    /// The stream was destroyed.
    #[error("no such stream")]
    NoSuchStream,
    /// The operating system refused a thread.
    #[error("cannot start a thread: {0}")]
    Thread(String),
    /// A launch went wrong while it ran.
    #[error("{0}")]
    Fault(Arc<Fault>),
}
