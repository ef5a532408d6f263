//! Breakpoints, watchpoints and steps: the probes that say where a launch is to stop.

mod backward;
mod forward;
mod steps;
mod triggers;

pub(crate) use backward::go_back;
pub(crate) use forward::{Destination, Forward, Goal};
pub(crate) use steps::Arrival;
pub(crate) use triggers::Triggers;

use crate::protocol::{Cause, Focus};

/// Why a launch is to stop, and whom that concerns.
#[derive(Clone)]
pub(crate) struct Reason {
    pub cause: Cause,
    pub notes: Vec<String>,
    /// If there is none, or it is not resident, it is the wave that runs next.
    pub thread: Option<u64>,
    /// If there is none, it is the one that the user had, or else an active one.
    pub lane: Option<usize>,
}

impl Reason {
    pub fn new(cause: Cause) -> Self {
        Self { cause, notes: Vec::new(), thread: None, lane: None }
    }

    pub fn noting(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// For a step of the wave that the user is looking at.
    pub fn keeping(self, focus: Focus) -> Self {
        Self { thread: focus.thread, lane: Some(focus.lane), ..self }
    }
}
