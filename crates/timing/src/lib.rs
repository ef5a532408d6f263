//! A model of the time that a launch takes on a GPU.
//!
//! It plays a [`Recording`] of a few workgroups on one compute unit, cycle by cycle, and scales the result to the grid.
//! The rest of the GPU appears only as that unit's share of the caches and of their bandwidth.

mod cause;
mod cost;
mod estimate;
mod memory;
mod parameters;
mod queue;
mod recording;
mod sharing;
mod stalls;
mod unit;

pub use cause::Cause;
pub use cost::{Cost, Pipe};
pub use estimate::Estimate;
pub use parameters::{Calibration, Parameters};
pub use recording::{Line, Placed, Recording, Step, WaveTrace, WorkgroupTrace};
pub use stalls::{ByCause, Span, Stalls};
