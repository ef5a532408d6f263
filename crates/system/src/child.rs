//! Children that leave no orphan.

use std::{io, os::unix::process::CommandExt, process, process::Command};

/// Has the kernel kill the child when the thread that starts it ends, which no signal handler could do for SIGKILL.
pub fn end_with_parent(command: &mut Command) -> &mut Command {
    let parent = process::id();
    // SAFETY: the child makes only calls that are safe after `fork`.
    unsafe {
        command.pre_exec(move || {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            // The parent may have ended before that took effect.
            if libc::getppid() as u32 == parent { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
        })
    }
}
