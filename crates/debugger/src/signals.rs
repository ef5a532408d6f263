//! Ctrl-C stops the program, and a signal that ends the debugger ends the program first.

use std::{
    io,
    mem::MaybeUninit,
    sync::{Arc, Mutex},
    thread,
};

use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
    low_level::emulate_default_handler,
};
use wavetank_system::lock;

use crate::inferior::Handle;

/// The run that signals are about, if there is one.
pub(crate) type CurrentRun = Arc<Mutex<Option<Handle>>>;

/// The settings of the terminal that is the standard input, if one is.
fn terminal_settings() -> Option<libc::termios> {
    let mut settings = MaybeUninit::uninit();
    // SAFETY: the call fills the structure if it succeeds.
    unsafe { (libc::tcgetattr(libc::STDIN_FILENO, settings.as_mut_ptr()) == 0).then(|| settings.assume_init()) }
}

/// With `pauses`, SIGINT pauses the program, or ends it if it has not stopped since the last one.
pub(crate) fn handle(run: CurrentRun, pauses: bool) -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    let settings = terminal_settings();
    thread::spawn(move || {
        for signal in signals.forever() {
            let handle = lock(&run).clone();
            if signal == SIGINT && pauses {
                handle.filter(|handle| lock(&handle.processes).pause()).inspect(Handle::end);
                continue;
            }
            handle.inspect(Handle::end);
            if let Some(settings) = &settings {
                // SAFETY: the pointer is to a whole structure. The line editor may have left the terminal raw.
                unsafe { libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, settings) };
            }
            _ = emulate_default_handler(signal);
        }
    });
    Ok(())
}
