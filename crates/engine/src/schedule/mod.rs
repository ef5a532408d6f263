//! Running a launch: which workgroups are resident, which of their waves runs next, and how each starts.

mod cluster;
mod dispatch;
mod entry;
mod float_env;
mod grid;
mod seat;
mod shuffle;
mod workgroup;

pub use dispatch::{Dispatch, Sample};
pub use grid::{Grid, Outcome, SliceEnd, Snapshot, Worker};
pub use workgroup::{Resident, ResidentWave, WaveState};
