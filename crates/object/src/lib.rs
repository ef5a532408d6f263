//! AMD GPU code objects and fat binaries. Internal to wavetank: no stable interface.
//!
//! [`code_objects`] finds the code objects in a file of any kind, and [`CodeObject`] reads one.

mod bundle;
mod descriptor;
mod elf;
mod error;
mod extent;
mod lines;
mod load;
mod metadata;

pub use bundle::{code_objects, select};
pub use descriptor::{KernelDescriptor, UserSgpr};
pub use elf::{CodeObject, CodeSection, Machine, Symbol, SymbolKind, demangle};
pub use error::Error;
pub use extent::image_length;
pub use lines::SourceLine;
pub use load::Segment;
pub use metadata::{Argument, ArgumentKind, Hidden, KernelInfo, KernelKind};
