//! What can be attached to a launch. Each has a `prepare`, which adds it if the device's settings ask for it.
//!
//! To add one, implement [`Attachment`](crate::launches::Attachment) in a file here, and list it in [`prepare_all`].

mod check;
mod debug;
mod nans;
mod peers;
mod probes;
mod profile;
mod save;
mod strays;
mod trace;
mod verify;

pub(crate) use check::leaks;
pub(crate) use debug::agent as debugger;

use crate::{Error, launches::Preparation};

/// Attaches all that is asked for to a launch of the program's.
pub(crate) fn prepare_all(launch: &mut Preparation) -> Result<(), Error> {
    strays::prepare(launch);
    probes::prepare(launch);
    check::prepare(launch);
    nans::prepare(launch);
    verify::prepare(launch)?;
    // After all that can fail, since `--capture-launch NAME@N` counts only launches that are made.
    save::prepare(launch);
    let estimate = profile::prepare(launch);
    // After those, so that a task's start in the trace leaves out what the others do to begin.
    trace::prepare(launch, estimate);
    peers::prepare(launch);
    // Last, since it copies what the engine is to be given.
    debug::prepare(launch);
    Ok(())
}
