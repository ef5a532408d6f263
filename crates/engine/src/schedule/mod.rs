//! Running a launch: which workgroups are resident, which of their waves runs next, and how each starts.

mod context;
mod dispatch;
mod entry;
mod float_env;
mod grid;
mod shuffle;
mod workgroup;

pub use context::Worker;
pub(crate) use context::{Context, Stop};
pub use dispatch::{Dispatch, DispatchError, Interrupt};
pub use grid::{Grid, Outcome, Turn};
pub use workgroup::WaveState;
