//! Running a launch: which workgroups are resident, which of their waves runs next, and how each starts.

mod context;
mod dispatch;
mod entry;
mod float_env;
mod grid;
mod lockstep;
mod shuffle;
mod workgroup;

pub use context::Worker;
pub(crate) use context::{Context, Stop};
pub use dispatch::{Dispatch, DispatchError, Interrupt, StrayLoadExcuse};
pub use grid::{Grid, Outcome, Turn};
pub(crate) use lockstep::{Lockstep, keep_in_step};
pub use workgroup::WaveState;
