//! `wavetank probe`: what an installed LLVM can lower.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;
pub use wavetank_probe::Command as Args;

pub fn run(args: &Args) -> Result<ExitCode> {
    let mut report = String::new();
    let passed = wavetank_probe::run(args, &mut report)?;
    let written = io::stdout().write_all(wavetank_system::printable_lines(&report).as_bytes());
    // A closed pipe must not turn a failed check into a success.
    Ok(if passed { written.map(|()| ExitCode::SUCCESS)? } else { ExitCode::FAILURE })
}
