//! Running a program so that signals reach it, and its end is ours.

use std::{
    ffi::OsStr,
    io,
    mem::MaybeUninit,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Command, ExitCode, ExitStatus},
    ptr,
};

use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int, sigset_t};

const PASSED_ON: [c_int; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];

fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}

/// Runs `command` to its end. `interrupted` is called for each signal that asks it to stop.
pub fn run(mut command: Command, interrupted: impl Fn()) -> io::Result<ExitStatus> {
    let awaited = set_of(PASSED_ON.into_iter().chain([SIGCHLD]));
    let mut inherited = set_of([]);
    // SAFETY: the pointers are to live sets, and the child makes only calls that are safe after `fork`.
    unsafe {
        libc::pthread_sigmask(libc::SIG_BLOCK, &awaited, &mut inherited);
        // If it were left ignored, the child's end would send no signal and leave no status.
        let on_child = libc::signal(SIGCHLD, libc::SIG_DFL);
        command.pre_exec(move || {
            libc::signal(SIGCHLD, on_child);
            libc::pthread_sigmask(libc::SIG_SETMASK, &inherited, ptr::null_mut());
            Ok(())
        });
    }
    let mut child = wavetank_system::end_with_parent(&mut command).spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        let mut info = MaybeUninit::<libc::siginfo_t>::uninit();
        // SAFETY: `sigwaitinfo` fills `info` when it returns a signal. The child is not reaped, so its id is its own.
        unsafe {
            let signal = libc::sigwaitinfo(&awaited, info.as_mut_ptr());
            if [SIGINT, SIGTERM].contains(&signal) {
                interrupted();
            }
            // The terminal signals the whole group, so the child has had its Ctrl-C already.
            let from_keyboard = [SIGINT, SIGQUIT].contains(&signal) && info.assume_init().si_code == libc::SI_KERNEL;
            if PASSED_ON.contains(&signal) && !from_keyboard {
                libc::kill(child.id() as libc::pid_t, signal);
            }
        }
    }
}

/// Says why `program` did not start, and gives the code that a shell would.
pub fn failure_to_start(program: &OsStr, error: &io::Error) -> ExitCode {
    crate::summary::complain(format_args!("cannot run {}: {error}", program.display()));
    ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
}

/// Ends as the program did: with its code, or by its signal.
pub fn mirror(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return ExitCode::from(status.code().unwrap_or(1) as u8) };
    // SAFETY: these change only this process, which is ending. Its core would be of no use, and could replace the
    // program's.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set_of([signal]), ptr::null_mut());
        libc::raise(signal);
    }
    ExitCode::from(128 + signal as u8)
}
