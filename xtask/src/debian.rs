//! Unpacks packages of Debian experimental into a folder, with an apt state of its own. The system is left alone.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::tools::{self, output};

/// Where the shared libraries are, within the folder.
pub const LIBRARIES: &str = "root/usr/lib/x86_64-linux-gnu";

/// A folder whose `root` holds unpacked packages.
pub struct Packages {
    folder: PathBuf,
}

impl Packages {
    pub fn in_folder(folder: &Path) -> Self {
        Self { folder: folder.to_owned() }
    }

    /// Unpacks those of `names` that are not there yet, and all that they depend on, down to the C library.
    pub fn add_with_dependencies(&self, names: &[&str]) -> Result<()> {
        self.add_by(&["install", "--yes", "--download-only", "--no-install-recommends"], names)
    }

    /// Unpacks those of `names` that are not there yet, and nothing else.
    pub fn add(&self, names: &[&str]) -> Result<()> {
        self.add_by(&["download"], names)
    }

    fn add_by(&self, download: &[&str], names: &[&str]) -> Result<()> {
        let stamps = self.folder.join("unpacked");
        let missing: Vec<&str> = names.iter().copied().filter(|name| !stamps.join(name).exists()).collect();
        if missing.is_empty() {
            return Ok(());
        }
        eprintln!("unpacking {}", missing.join(" "));
        self.update()?;
        output(self.apt().args(["-t", "experimental"]).args(download).args(&missing))?;
        for package in tools::files(&self.folder.join("apt/archives"), "deb")? {
            output(Command::new("dpkg-deb").arg("-x").arg(&package).arg(self.folder.join("root")))?;
            fs::remove_file(package)?;
        }
        fs::create_dir_all(&stamps)?;
        for name in missing {
            fs::write(stamps.join(name), "")?;
        }
        Ok(())
    }

    /// Fetches the lists of packages, from the mirror that the system uses.
    fn update(&self) -> Result<()> {
        let query = ["indextargets", "--no-release-info", "--format", "$(REPO_URI)"];
        let sources = output(Command::new("apt-get").args(query))?;
        let mirror = sources.lines().find(|uri| uri.ends_with("/debian/")).context("apt knows no Debian mirror")?;
        for folder in ["apt/lists/partial", "apt/archives/partial", "apt/none"] {
            fs::create_dir_all(self.folder.join(folder))?;
        }
        let source =
            |suite| format!("deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {mirror} {suite} main\n");
        fs::write(self.folder.join("apt/sources.list"), source("sid") + &source("experimental"))?;
        fs::write(self.folder.join("apt/status"), "")?;
        output(self.apt().arg("update")).map(drop)
    }

    fn apt(&self) -> Command {
        let mut apt = Command::new("apt-get");
        let places = [
            ("Etc::sourcelist", "sources.list"),
            ("Etc::sourceparts", "none"),
            ("State::lists", "lists"),
            ("State::status", "status"),
            ("Cache", ""),
        ];
        for (setting, place) in places {
            apt.arg("-o").arg(format!("Dir::{setting}={}", self.folder.join("apt").join(place).display()));
        }
        apt.current_dir(self.folder.join("apt/archives"));
        apt
    }
}
