//! The checkers, and their findings. Internal to wavetank: no stable interface.

mod report;
pub mod statics;
mod watch;

pub use report::{Check, Checks, Finding, Findings, Kind, Located, Source, StrayLoads, Suppressions, Witness};
pub use watch::{Buffer, Checker, Finder, KernelStats, Plans, Scene, Stats, Written};
