//! Analyses of one function: its control flow, its lane masks and its live registers.

mod edges;
mod high_registers;
mod liveness;
mod masks;
mod webs;

pub use liveness::{Access, LiveSet, Liveness};
pub use masks::{Mask, Masks};
pub use wavetank_analysis::Cfg;
pub use webs::Webs;
