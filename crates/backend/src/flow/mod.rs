//! Analyses of one function: its control flow, its lane masks and its live registers.

mod cfg;
mod liveness;
mod masks;
mod webs;

pub use cfg::Cfg;
pub use liveness::{Access, LiveSet, Liveness};
pub use masks::{Mask, Masks};
pub use webs::Webs;
