//! The emulated GPU behind the HIP library, the driver and the Rust API. Internal to wavetank: no stable interface.
//!
//! A [`Device`] is a value that any thread can use. It prints nothing: it tells its [`Listener`], such as the
//! [`Console`] that reports to `wavetank run`.
//!
//! | Folder | Its job |
//! |---|---|
//! | `memory` | Allocations, the map that shows them to kernels, copies between them, the kernels' heap, virtual memory, and sharing with other processes |
//! | `code` | Loaded code objects and their kernels |
//! | `tasks` | Streams, what each task waits for, and the threads that run tasks |
//! | `launches` | One launch: its checks, its arguments, its time slices, and the interface for attachments |
//! | `attachments` | What can be attached to a launch: checks and counters, tracing, saving, verifying, probes, the debugger |
//! | `reports` | Faults, and the way from a listener to the user |

mod attachments;
mod code;
mod config;
mod device;
mod driver;
mod error;
mod identity;
mod launches;
mod memory;
mod reports;
mod tasks;

pub use code::{Function, Module, Occupancy, Variable};
pub use config::{Config, SETTINGS};
pub use device::{Abandoned, Device};
pub use driver::Dispatched;
pub use error::Error;
pub use identity::Slot;
pub use launches::{Arguments, Launch, MAX_GROUP_SIZE, MAX_KERNARG_SIZE, MultiGrid, Shape};
pub use memory::{
    Access, Allocation, Layout, Lent, Loan, MemoryKind, Pedigree, Physical, Place, Request, Reservation, SharedFile,
    TensorType, Ticket, Transfer, physical_memory,
};
pub use reports::{
    CallSite, Console, Counters, Fault, FaultKind, Listener, Note, Origin, Output, Progress, RunLog, Selection,
};
pub use tasks::{
    Comparison, Dependency, GraphNode, Lifetime, Operand, Operator, OperatorRun, Partners, Reason, Scope, StreamId,
    Task, Tracing, ValueWait, Work, race_finding, without_signals,
};
pub use wavetank_check::{Axis, Check, Kind, Leniency, Source, View};
pub use wavetank_engine::{GpuSet, PRIVATE_APERTURE, SHARED_APERTURE, VectorLevel};
