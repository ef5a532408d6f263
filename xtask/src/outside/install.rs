//! The folder that holds the suites and their libraries.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use anyhow::Result;
use wavetank_sdk::debian::{self, Packages};

use super::{Suite, catalogue::Link};
use crate::tools;

/// What the suites need besides their own packages. AMD's HIP is only used under `--rocm`.
const RUNTIME: [&str; 9] = [
    "libamdhip64-7",
    "libfmt11",
    "libgfortran5",
    "libgomp1",
    "libomp5",
    "libopenblas0-serial",
    "libquadmath0",
    "librocm-smi64-7",
    "libroctx64-4",
];

pub struct Install {
    /// Where the suites run, and leave their files.
    pub work: PathBuf,
    pub libraries: PathBuf,
    root: PathBuf,
}

impl Install {
    /// Makes sure of `suite`.
    pub fn with(suite: &Suite) -> Result<Self> {
        Self::with_packages(suite.packages, suite.links)
    }

    /// Makes sure of these packages, and of `links` in the working folder.
    pub fn with_packages(names: &[&str], links: &[Link]) -> Result<Self> {
        let folder = tools::cache("outside")?;
        let packages = Packages::in_folder(&folder);
        packages.add_with_dependencies(&RUNTIME)?;
        packages.add(names)?;

        let libraries = folder.join(debian::LIBRARIES);
        let work = tools::cache("outside/work")?;
        for link in links {
            let path = work.join(link.name);
            if fs::symlink_metadata(&path).is_ok() {
                fs::remove_file(&path)?;
            }
            symlink(libraries.join(link.library), path)?;
        }
        Ok(Self { work, libraries, root: folder.join("root") })
    }

    /// Where a package's file is, given its path on a Debian system without the first slash.
    pub fn path(&self, packaged: &str) -> PathBuf {
        self.root.join(packaged)
    }
}
