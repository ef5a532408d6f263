//! What a device has to say, and how that reaches the user.
//!
//! The device tells its [`Listener`]. Inside someone else's program that is the [`Console`], which prints, and adds to
//! the [`RunLog`] that `wavetank run` reads when the program has ended.

mod console;
mod fault;
mod listener;
mod origin;
mod partners;
mod run_log;
mod scene;
mod selection;
mod tally;

pub use console::Console;
pub use fault::{Fault, FaultKind};
pub use listener::{Listener, Output, Progress};
pub use origin::{CallSite, Origin};
pub use run_log::{Counters, Note, RunLog};
pub(crate) use scene::{Difference, Left, Scene, describe_buffer};
pub use selection::Selection;
