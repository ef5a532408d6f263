//! AMD GPU code objects and fat binaries. Internal to wavetank: no stable interface.

mod descriptor;

pub use descriptor::{KernelDescriptor, UserSgpr};
