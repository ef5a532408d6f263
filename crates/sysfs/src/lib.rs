//! The files in which Linux describes the GPUs, for ROCr, RCCL and ROCm SMI. Internal to wavetank: no stable interface.
//!
//! A process that needs them writes them to a folder of its run, laid out as `/` is. The functions of libc that take a
//! path are then [wrapped](wrap_path_functions), and turn those paths to that folder.

mod pci;
mod topology;
mod wrappers;

use std::{
    env,
    ffi::OsStr,
    fs, io,
    os::unix::{self, ffi::OsStrExt},
    path::{Path, PathBuf},
    process,
};

use wavetank_device::{Config, GpuSet, RunLog, Slot};
pub use wrappers::{next_function, redirect};

/// The minor number of the first GPU's render node.
pub const FIRST_RENDER_MINOR: usize = 128;

/// Whether `path` is one of the files, or a folder of them.
pub fn is_described(path: &[u8]) -> bool {
    const FOLDERS: [&str; 6] =
        ["devices/virtual/kfd", "class/kfd", "class/drm", "class/hwmon", "module/amdgpu", "kernel/debug/dri"];
    let Some(rest) = path.strip_prefix(b"/sys/").map(|rest| Path::new(OsStr::from_bytes(rest))) else { return false };
    let is_on_bus = |slot: Slot| pci::places(slot).iter().any(|place| rest.starts_with(place));
    FOLDERS.iter().any(|folder| rest.starts_with(folder)) || (0..GpuSet::MOST).map(Slot).any(is_on_bus)
}

/// The folder that stands for `/`.
pub struct Root(PathBuf);

impl Root {
    /// Describes these GPUs, in the order of their slots.
    pub fn create(gpus: &[Config]) -> io::Result<Self> {
        let scrap = env::var_os(RunLog::SCRAP).ok_or(io::ErrorKind::NotFound)?;
        let root = Self(Path::new(&scrap).join(process::id().to_string()));
        // An earlier process may have had this one's id.
        let _ = fs::remove_dir_all(&root.0);
        root.file("module/amdgpu/initstate", "live")?;
        root.file("module/amdgpu/parameters/pcie_p2p", "Y")?;
        fs::create_dir_all(root.of_sysfs("class/hwmon"))?;
        topology::write(&root, gpus)?;
        gpus.iter().enumerate().try_for_each(|(index, gpu)| pci::write(&root, Slot(index), gpu))?;
        Ok(root)
    }

    /// What stands in for an absolute path.
    pub fn stand_in(&self, path: &[u8]) -> Vec<u8> {
        [self.0.as_os_str().as_bytes(), path].concat()
    }

    fn of_sysfs(&self, path: &str) -> PathBuf {
        self.0.join("sys").join(path)
    }

    /// The same, once its folder is there.
    fn prepared(&self, path: &str) -> io::Result<PathBuf> {
        let path = self.of_sysfs(path);
        fs::create_dir_all(path.parent().unwrap_or(&self.0)).map(|()| path)
    }

    fn file(&self, path: &str, value: impl std::fmt::Display) -> io::Result<()> {
        fs::write(self.prepared(path)?, format!("{value}\n"))
    }

    fn link(&self, path: &str, target: &str) -> io::Result<()> {
        unix::fs::symlink(self.of_sysfs(target), self.prepared(path)?)
    }
}
