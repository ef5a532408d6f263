//! The registry of passes, their order, and the loop that runs them.

mod memory_analysis;
mod pass;
mod plan;
mod pressure_plot;
mod profile;
mod run;
mod settings;

pub use pass::{Context, Group, Job, Need, Pass};
pub use plan::Registry;
pub use run::{Emulator, Outputs, finish, run};
pub use settings::{Allocator, Goal, MemoryDump, MemoryType, Settings};
