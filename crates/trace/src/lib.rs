//! Captures of a program's launches, and their replay. Internal to wavetank: no stable interface.
//!
//! A device or the HSA hook turns what it does into [`Event`]s. A [`Recorder`] streams them to a file, which [`replay`] turns into
//! a dependency graph and its pictures. [`Live`] finds the same races while the program runs.

mod capture;
mod event;
mod explicit;
mod folder;
mod graph;
mod insight;
mod live;
mod order;
mod output;
mod plain;
mod race;
mod ranges;
mod record;
mod recorder;
mod replay;
mod saved;
mod shadow;

pub use event::{
    Access, Buffer, Completion, Event, GPU_SHIFT, Label, Measure, Process, RUNTIME_COPY, Status, Submission, TaskKind,
    Wait, Weight, Work, now, time_of,
};
pub use folder::{SetAside, has_captures};
pub use live::{Live, LiveRace};
pub use race::{Certainty, Race};
pub use ranges::{Ranges, RangesBuilder};
pub use recorder::Recorder;
pub use replay::{Error, Options, Summary, replay};
pub use saved::{SavedBuffer, SavedLaunch};

/// The environment variable that tells the HSA hook in which folder to put its capture.
pub const FOLDER_VARIABLE: &str = "WAVETANK_TRACE";
