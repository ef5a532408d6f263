//! AMD GPU code objects and fat binaries. Internal to wavetank: no stable interface.
//!
//! [`code_objects`] finds the code objects in a file of any kind, and [`CodeObject`] reads one.
//! An [`Image`] is one taken apart, which can be changed and written.

#![forbid(unsafe_code)]

pub mod aql;
mod bundle;
mod descriptor;
mod elf;
mod error;
mod extent;
mod image;
mod line_table;
mod lines;
mod load;
mod metadata;
mod write;

pub use addr2line::gimli;
pub use bundle::{bundle, code_objects, is_bundle, select};
pub use descriptor::{KernelDescriptor, UserSgpr};
pub use elf::{CodeObject, CodeSection, Machine, Symbol, SymbolKind, demangle, target_id};
pub use error::Error;
pub use extent::image_length;
pub use image::{Image, ImageSection, ImageSymbol, Location, Note, Relocation, SectionKind};
pub use line_table::{LineRow, LineTable, write_leb128};
pub use lines::{DebugBytes, Frame, SourceLine};
pub use load::Segment;
pub use metadata::{Argument, ArgumentKind, Hidden, KernelInfo, KernelKind};
