//! The LLVM inside Triton, which has no tools of its own and is reached through Python.

use std::{
    fs,
    path::{self, Path},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};

use crate::{
    compile::scratch_with,
    ir,
    process::{self, End},
    table::Compiler,
    toolchain::{Toolchain, Tools, is_release, version_in},
};

/// The interpreter, unless the user names another.
pub const PYTHON: &str = "python3";
/// What a table's method has in place of flags.
pub const METHOD: &str = "Triton's own";

/// Compiles `probe.ll` in `scratch` for `target`, or without one prints Triton's version.
pub fn command(python: &Path, scratch: &Path, target: Option<&str>) -> Command {
    let mut command = process::command(python, scratch);
    command.args(["-c", include_str!("../data/triton_llvm.py")]);
    // Triton takes no settings such as `:xnack-`.
    command.args(target.and_then(|target| target.split(':').next()));
    command
}

/// A GPU that every LLVM can compile for.
pub fn any_target() -> &'static str {
    crate::command::TARGETS.split(',').next().unwrap_or_default()
}

/// The Triton that `python` has, if its LLVM is `release`.
pub fn find(python: &Path, release: Option<&str>) -> Result<Toolchain> {
    let is_on_path = python.components().count() == 1;
    let python = if is_on_path { python.to_owned() } else { path::absolute(python)? };
    let scratch = scratch_with(&ir::scaffold())?;
    let run = |target| {
        let (end, output) = process::run(command(&python, scratch.path(), target), Duration::from_secs(120))?;
        ensure!(end == End::Success, "{} has no working Triton for AMD GPUs: {}", python.display(), output.trim());
        Ok(output)
    };
    let triton = run(None)?.lines().last().unwrap_or_default().to_owned();
    run(Some(any_target()))?;
    // The linker signs what it makes, and nothing else says which LLVM this is.
    let object = fs::read(scratch.path().join("probe.hsaco")).context("Triton wrote nothing")?;
    let version = version_in(&String::from_utf8_lossy(&object));
    if let (Some(version), Some(release)) = (&version, release) {
        ensure!(is_release(version, release), "{triton} has LLVM {version}, not {release}");
    }
    let build = format!("{triton}, LLVM {}", version.as_deref().unwrap_or("of unknown version"));
    Ok(Toolchain { tools: Tools::Triton { python }, compiler: Compiler { version, build } })
}
