//! `run --rocm`: AMD's own runtimes, on our driver.

use std::{env, ffi::OsString, path::Path, process::Command};

use anyhow::{Result, ensure};

use crate::library::Unpacked;

/// What the runtimes are told, unless the user has set it.
const DEFAULTS: [(&str, &str); 4] = [
    // The older way to share memory needs calls that Linux's own driver lacks too.
    ("HSA_ENABLE_IPC_MODE_LEGACY", "0"),
    // There is no copy engine.
    ("HSA_ENABLE_SDMA", "0"),
    // hipMallocAsync would otherwise cut its buffers from one mapped range, where they would have no bounds.
    ("HIP_MEM_POOL_USE_VM", "0"),
    ("DEBUG_HIP_MEM_POOL_VMHEAP", "0"),
];

/// Puts `file` first in a variable that lists libraries.
pub fn prepend(command: &mut Command, variable: &str, file: &Path) {
    let mut list = OsString::from(file);
    if let Some(inherited) = env::var_os(variable).filter(|inherited| !inherited.is_empty()) {
        list.push(" ");
        list.push(inherited);
    }
    command.env(variable, list);
}

/// Makes `command` find the driver.
pub fn arrange(command: &mut Command, library: &Unpacked) -> Result<()> {
    let driver = library.driver()?;
    let name = driver.to_string_lossy();
    ensure!(!name.contains(' '), "LD_PRELOAD cannot hold {name}; set XDG_CACHE_HOME to a folder without spaces");
    prepend(command, "LD_PRELOAD", &driver);
    // Each buffer and code object gets a block of its own, which is all that the driver can see.
    command.env("HSA_DISABLE_FRAGMENT_ALLOCATOR", "1");
    command.envs(DEFAULTS.into_iter().filter(|(name, _)| env::var_os(name).is_none()));
    Ok(())
}
