//! Installs AMD's runtimes into folders of their own, for `wavetank run --rocm`. The system is left alone.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    sync::Mutex,
};

use anyhow::{Context, Result, ensure};
use wavetank_sdk::debian::{self, Packages};

use crate::tools;

const CONDA: [&str; 3] = ["rocr-runtime=6.3.3", "hip-runtime-amd=6.3.3", "rocm-comgr=6.3.3"];

/// An installed ROCm.
pub struct Rocm {
    pub folder: PathBuf,
    pub libraries: PathBuf,
    pub version: String,
}

impl Rocm {
    /// A script that runs its arguments with this ROCm's libraries.
    pub fn launcher(&self) -> PathBuf {
        self.folder.join("with-rocm")
    }

    /// `install` fills an empty folder, and returns the version and the launcher's last line.
    fn get(name: &str, libraries: &str, install: impl FnOnce(&Path, &Path) -> Result<[String; 2]>) -> Result<Self> {
        static LOCK: Mutex<()> = Mutex::new(());
        let _guard = tools::lock(&LOCK);
        let folder = tools::cache("rocm")?.join(name);
        let stamp = folder.join("version");
        let libraries = folder.join(libraries);
        if !stamp.exists() {
            eprintln!("installing ROCm {name}");
            let _ = fs::remove_dir_all(&folder);
            let [version, line] = install(&folder, &libraries)?;
            fs::write(folder.join("with-rocm"), format!("#!/bin/sh\n{line}\n"))?;
            fs::set_permissions(folder.join("with-rocm"), fs::Permissions::from_mode(0o755))?;
            fs::write(&stamp, version)?;
        }
        Ok(Self { version: fs::read_to_string(stamp)?, folder, libraries })
    }

    /// conda-forge's, which does not change.
    pub fn six() -> Result<Self> {
        Self::get("6", "lib", |folder, libraries| {
            tools::conda_create(folder, &CONDA).context("ROCm 6 needs micromamba")?;
            Ok(["6.3.3 from conda-forge".to_owned(), format!("LD_LIBRARY_PATH='{}' exec \"$@\"", libraries.display())])
        })
    }

    /// Debian experimental's, which knows gfx950 and has `rocminfo`. It needs a newer C library, so that comes too.
    pub fn seven() -> Result<Self> {
        Self::get("7", debian::LIBRARIES, |folder, libraries| {
            let packages = Packages::in_folder(folder);
            packages.add_with_dependencies(&["libamdhip64-7"])?;
            packages.add(&["rocminfo"])?;
            let names =
                fs::read_dir(libraries)?.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
            let hip = names.filter_map(|name| Some(name.strip_prefix("libamdhip64.so.7.")?.to_owned())).next();
            symlink("libamdhip64.so.7", libraries.join("libamdhip64.so"))?;
            let path = libraries.display();
            let line = format!(
                "p=$(command -v \"$1\") && shift && exec '{path}/ld-linux-x86-64.so.2' --library-path '{path}' \"$p\" \"$@\""
            );
            Ok([format!("7.{} from Debian experimental", hip.context("it has no HIP 7")?), line])
        })
    }

    /// Adds rocBLAS to ROCm 7, which takes 0.9 GB, and returns the folder of its kernels.
    pub fn rocblas(&self) -> Result<PathBuf> {
        Packages::in_folder(&self.folder).add(&["librocblas5", "libroctx64-4"])?;
        let files = tools::files(&self.libraries.join("rocblas"), "dat")?;
        Ok(files.first().and_then(|file| file.parent()).context("rocBLAS has no kernels")?.to_owned())
    }
}

/// `cargo xtask rocm`.
pub fn install() -> Result<()> {
    let mut has_all = true;
    for rocm in [Rocm::six(), Rocm::seven()] {
        match rocm {
            Ok(rocm) => println!("ROCm {}: wavetank run --rocm -- {} PROGRAM", rocm.version, rocm.launcher().display()),
            Err(error) => {
                eprintln!("{error:#}");
                has_all = false;
            }
        }
    }
    ensure!(has_all, "not every ROCm could be installed");
    Ok(())
}
