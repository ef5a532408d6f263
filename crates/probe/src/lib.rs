//! Asks an installed LLVM what it can lower for each AMD GPU. Internal to wavetank: no stable interface.

mod catalogue;
mod command;
mod compile;
mod data;
mod drift;
mod gate;
mod ir;
mod machine_code;
mod matrix;
mod names;
mod process;
mod report;
mod sweep;
mod table;
mod toolchain;
mod triton;

pub use command::{Command, run};
pub use ir::{calls, declarations};
