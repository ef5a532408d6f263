//! `wavetank run --profile`: what a launch's workgroups do, what the timing model makes of that, and the reports on it.

mod counts;
mod details;
mod launch;
mod picture;
mod recorder;
mod report;
mod text;

pub use details::Details;
pub use launch::{Coverage, Measured, Profiler};
pub use report::{Collector, Entry, FILES, OutputFile, Report};
