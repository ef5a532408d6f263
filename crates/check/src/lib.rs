//! The checkers, and their findings. Internal to wavetank: no stable interface.

mod nans;
pub mod peers;
mod report;
pub mod statics;
mod watch;

pub use nans::NanChecker;
pub use report::{Check, Checks, Finding, Findings, Kind, Leniency, Located, Source, Suppressions, Witness};
pub use watch::{
    Axis, Buffer, Finder, KernelStats, LaunchChecker, Makers, Plans, Request, Scene, Stats, View, Written,
    seeds_compare_swap,
};
