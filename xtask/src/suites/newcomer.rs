//! A shell as a new user has it.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::tools;

/// A user who has `wavetank`, and none of LLVM, on the `PATH`.
pub struct Newcomer {
    pub programs: PathBuf,
    cache: PathBuf,
    /// Outside the checkout.
    pub work: tempfile::TempDir,
}

impl Newcomer {
    pub fn new(wavetank: &Path) -> Result<Self> {
        tools::require(&[("cmake", "cmake"), ("make", "make")])?;
        fs::remove_dir_all(tools::cache("newcomer/bin")?)?;
        let programs = tools::cache("newcomer/bin")?;
        symlink(wavetank, programs.join("wavetank"))?;
        let path = env::var_os("PATH").unwrap_or_default();
        for entry in env::split_paths(&path).flat_map(fs::read_dir).flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let link = programs.join(&name);
            if !["clang", "lld", "llvm", "hip"].iter().any(|part| name.contains(part)) && !link.is_symlink() {
                symlink(entry.path(), link)?;
            }
        }
        Ok(Self { programs, cache: tools::cache("newcomer/cache")?, work: tempfile::tempdir()? })
    }

    pub fn shell(&self, script: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.work).env("PATH", &self.programs);
        shell.env("XDG_CACHE_HOME", &self.cache).env_remove("ROCM_PATH");
        shell
    }

    pub fn copy(&self, file: &str) -> Result<()> {
        let name = Path::new(file).file_name().context("it is a file")?;
        Ok(fs::copy(tools::root().join(file), self.work.path().join(name)).map(drop)?)
    }
}
