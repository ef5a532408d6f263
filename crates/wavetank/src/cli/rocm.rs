//! `run --rocm`: AMD's own runtimes, on our driver.

use std::process::Command;

use anyhow::{Result, bail};
use tempfile::TempDir;
use wavetank_device::Config;

use crate::library::Unpacked;

pub fn arrange(_: &mut Command, _: &Unpacked, _: &Config) -> Result<TempDir> {
    bail!("--rocm is not supported")
}
