//! The half of `wavetank debug` that faces the user. Internal to wavetank: no stable interface.
//!
//! A `Session` starts the program under `wavetank run`, keeps the breakpoints, and talks to each of the program's
//! processes. The [`prompt`] and the adapter for editors, [`dap`], are two faces of it.

mod breakpoints;
pub mod dap;
mod inferior;
pub mod prompt;
mod session;
mod signals;

pub use inferior::Program;
