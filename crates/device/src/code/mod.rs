//! Code objects on the device: choosing and loading them, and what is known of their kernels.

mod choice;
mod function;
mod module;
mod occupancy;
mod variables;

pub use function::Function;
pub(crate) use function::Translation;
pub use module::{Module, Variable};
pub use occupancy::Occupancy;
