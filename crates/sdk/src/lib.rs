//! Finds, installs and calls the tools that build HIP programs. Internal to wavetank: no stable interface.

pub mod debian;
mod hipcc;
mod install;
mod toolchain;

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
pub use hipcc::{Invocation, Libraries};
pub use install::{SELF_TEST, install};
pub use toolchain::Toolchain;

/// What a command prints. If it fails, the error has what it said.
fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let ran = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {program}"))?;
    ensure!(ran.status.success(), "{program} failed:\n{}", String::from_utf8_lossy(&ran.stderr).trim_end());
    Ok(String::from_utf8_lossy(&ran.stdout).into_owned())
}
