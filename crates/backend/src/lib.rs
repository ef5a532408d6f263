//! The back end: an IR, an assembler, a lifter, passes and a code generator. Internal to wavetank: no stable interface.

pub mod assemble;
pub mod codegen;
pub mod descriptor;
pub mod driver;
mod error;
pub mod flow;
pub mod ir;
mod json;
mod lift;
mod metadata;
pub mod passes;
mod print;
mod verify;

pub use error::{Error, Problem, Result};
pub use json::{JSON_VERSION, from_json, to_json};
pub use lift::{Excerpt, Library, lift, lift_library};
pub use print::Printer;
pub use verify::verify;
