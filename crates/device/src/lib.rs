//! The emulated GPU behind every front door. Internal to wavetank: no stable interface.
//!
//! A [`Device`] owns memory, modules and a graph of tasks, and the threads that run them. It does no I/O: it tells its
//! [`Listener`], such as the [`Console`] that reports to `wavetank run`.

mod branches;
mod checking;
mod config;
mod console;
mod device;
mod error;
mod fault;
mod foreign;
mod graph;
mod hostcall;
mod kernarg;
mod launch;
mod ledger;
mod listener;
mod memory;
mod module;
mod occupancy;
mod pages;
mod pool;
mod printf;
mod probes;
mod schedule;
mod selection;
mod snapshot;
mod stray_loads;
mod tally;
mod tracing;
mod transfer;
mod translated;
mod verify;

pub use branches::GraphNode;
pub use config::Config;
pub use console::Console;
pub use device::Device;
pub use error::Error;
pub use fault::{Fault, FaultKind};
pub use foreign::Dispatched;
pub use graph::{Dependency, Reason, Scope, StreamId, Task};
pub use kernarg::{Arguments, MAX_KERNARG_SIZE};
pub use launch::{Launch, MAX_GROUP_SIZE, Shape};
pub use ledger::{Counters, Ledger, Note};
pub use listener::{Listener, Output, Progress};
pub use memory::{Allocation, MemoryKind};
pub use module::{Function, Module, Variable};
pub use occupancy::Occupancy;
pub use pages::physical_memory;
pub use pool::without_signals;
pub use schedule::Work;
pub use selection::Selection;
pub use tracing::{Tracing, race_finding};
pub use transfer::{Layout, Place, Transfer};
pub use wavetank_engine::{PRIVATE_APERTURE, SHARED_APERTURE, VectorLevel};
