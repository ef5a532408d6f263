//! `libhiprtc.so`, for a machine that lacks AMD's. Internal to wavetank: its interface is hiprtc's C API.
//!
//! It has the `wavetank` command of the run compile and link, with the tools that `wavetank hipcc` uses.

mod exports;
mod link;
mod program;

use std::{
    env,
    path::Path,
    process::{Command, Stdio},
};

/// A `hiprtcResult` other than success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Error {
    Creation = 2,
    InvalidInput = 3,
    InvalidProgram = 4,
    Compilation = 6,
    NamesAfterCompilation = 8,
    NamesBeforeCompilation = 9,
    UnknownName = 10,
    Internal = 11,
    Linking = 100,
}

type Result<T = ()> = std::result::Result<T, Error>;

/// A command of the run's `wavetank`.
fn wavetank(arguments: &[&str]) -> Command {
    let mut command = Command::new(env::var_os("WAVETANK_INTERNAL_COMMAND").unwrap_or("wavetank".into()));
    command.args(arguments).stdin(Stdio::null());
    command
}

/// Runs a command that writes `output`. Its messages are added to `log`, and `None` means that it failed.
fn build(command: &mut Command, output: &Path, log: &mut String) -> Option<Vec<u8>> {
    match command.arg("-o").arg(output).output() {
        Ok(ran) => {
            *log += &String::from_utf8_lossy(&ran.stderr);
            std::fs::read(output).ok().filter(|_| ran.status.success())
        }
        Err(error) => {
            *log += &format!("cannot run {}: {error}\n", command.get_program().display());
            None
        }
    }
}
