//! The checkers, and their findings. Internal to wavetank: no stable interface.

mod report;
pub mod statics;

pub use report::{Check, Checks, Finding, Findings, Kind, Located, Source, Suppressions, Witness, printable};
