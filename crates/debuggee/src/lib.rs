//! The half of `wavetank debug` that runs inside the program. Internal to wavetank: no stable interface.
//!
//! A process has one [`Agent`], which talks to the debugger in the [`protocol`]. Each launch has a [`Session`]. A launch
//! in which nothing can stop runs as usual. Any other is *recorded*: it runs on one thread, an instruction at a time,
//! and its `history` can take it to any earlier instruction.
//!
//! | Folder | Its job |
//! |---|---|
//! | `code` | A kernel's instructions, source lines and variables |
//! | `values` | Types, expressions, and reading and showing what they name |
//! | `history` | Running a launch forwards, and going back by running it again from a checkpoint |
//! | `control` | Breakpoints, watchpoints and steps |
//! | `reports` | Where a value came from, what a line accesses, and matrices |

mod agent;
mod code;
mod control;
mod history;
pub mod protocol;
mod queries;
mod reports;
mod session;
mod subject;
mod values;

pub use agent::Agent;
pub use code::{Program, variables_in_scope};
pub use session::Session;
pub use subject::{Argument, Subject};
pub use values::check_syntax;

/// An error is a sentence for the user.
type Result<T, E = String> = std::result::Result<T, E>;
