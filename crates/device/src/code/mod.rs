//! Code objects on the device: choosing and loading them, and what is known of their kernels.

mod choice;
mod function;
mod image;
mod module;
mod occupancy;
mod variables;

pub use function::Function;
pub(crate) use function::Translation;
pub(crate) use image::Image;
pub use image::Variable;
pub use module::Module;
pub use occupancy::Occupancy;
