//! Runs one tool in a scratch folder, with a time limit.

use std::{
    io::{Read, Seek},
    os::unix::process::{CommandExt, ExitStatusExt},
    path::Path,
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use anyhow::{Context, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Success,
    Failure,
    Crash,
    /// By a signal that a program does not bring on itself.
    Killed,
    Timeout,
}

/// Variables with which the environment changes what clang or the linker does.
const OVERRIDES: [&str; 5] =
    ["CCC_OVERRIDE_OPTIONS", "CCC_ADD_ARGS", "FORCE_CLANG_DIAGNOSTICS_CRASH", "LLD_REPRODUCE", "LLD_VERSION"];

pub fn command(program: &Path, scratch: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(scratch).env("TMPDIR", scratch).env("LC_ALL", "C").env("LLVM_DISABLE_SYMBOLIZATION", "1");
    for name in OVERRIDES {
        command.env_remove(name);
    }
    command
}

/// How it ended, and all that it printed.
pub fn run(mut command: Command, limit: Duration) -> Result<(End, String)> {
    // A file, unlike a pipe, cannot be held open against us by a child of the tool.
    let mut log = tempfile::tempfile()?;
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?).process_group(0);
    wavetank_system::end_with_parent(&mut command);
    let mut child = command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let group = libc::pid_t::try_from(child.id())?;
    let (sender, receiver) = mpsc::channel();
    let waiter = thread::spawn(move || sender.send(child.wait()));
    let end = match receiver.recv_timeout(limit) {
        Ok(status) => match status.map(|status| (status.code(), status.signal()))? {
            (Some(0), _) => End::Success,
            // A shell wrapper reports its child's signal as 128 and more.
            (Some(code @ 129..160), _) => by_signal(code - 128),
            (_, Some(signal)) => by_signal(signal),
            _ => End::Failure,
        },
        Err(_) => {
            // SAFETY: the call touches no memory, and the group is the one made for the child.
            unsafe { libc::killpg(group, libc::SIGKILL) };
            End::Timeout
        }
    };
    drop(waiter.join());
    let mut output = Vec::new();
    log.rewind()?;
    log.read_to_end(&mut output)?;
    Ok((end, String::from_utf8_lossy(&output).into_owned()))
}

fn by_signal(signal: i32) -> End {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
    if [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP].contains(&signal) { End::Crash } else { End::Killed }
}
