//! A kernel's instructions, source lines and variables.

mod dwarf;
mod location;
mod places;
mod program;
mod stack;
mod visits;

pub(crate) use dwarf::Variable;
pub use dwarf::variables_in_scope;
pub(crate) use location::Location;
pub use program::Program;
pub(crate) use stack::{StackFrame, is_same_line};
