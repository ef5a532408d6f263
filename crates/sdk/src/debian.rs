//! Unpacks packages of Debian experimental into a folder, with an apt state of its own. The system is left alone.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::output;

const KEYRING: &str = "usr/share/keyrings/debian-archive-keyring.gpg";

/// Where the shared libraries are, within the folder.
pub const LIBRARIES: &str = "root/usr/lib/x86_64-linux-gnu";

/// A folder whose `root` holds unpacked packages.
pub struct Packages {
    folder: PathBuf,
    mirror: Option<String>,
}

impl Packages {
    /// They come from the mirror that the system uses.
    pub fn in_folder(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), mirror: None }
    }

    /// They come from this mirror instead, if there is one.
    pub fn with_mirror(self, mirror: Option<String>) -> Self {
        Self { mirror, ..self }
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
        self.unpack_downloads("root")?;
        fs::create_dir_all(&stamps)?;
        for name in missing {
            fs::write(stamps.join(name), "")?;
        }
        Ok(())
    }

    fn unpack_downloads(&self, into: &str) -> Result<()> {
        for entry in fs::read_dir(self.folder.join("apt/archives"))? {
            let package = entry?.path();
            if package.extension().is_some_and(|extension| extension == "deb") {
                output(Command::new("dpkg-deb").arg("-x").arg(&package).arg(self.folder.join(into)))?;
                fs::remove_file(package)?;
            }
        }
        Ok(())
    }

    fn mirror(&self) -> Result<String> {
        if let Some(mirror) = &self.mirror {
            return Ok(mirror.clone());
        }
        let query = ["indextargets", "--no-release-info", "--format", "$(REPO_URI)"];
        let sources = output(Command::new("apt-get").args(query))?;
        let mirror = sources.lines().find(|uri| uri.ends_with("/debian/"));
        Ok(mirror.context("apt knows no Debian mirror; name one with --mirror")?.to_owned())
    }

    /// Debian's keys. A system such as Ubuntu lacks them, but has them in a package of its own.
    fn keyring(&self) -> Result<PathBuf> {
        let installed = Path::new("/").join(KEYRING);
        if installed.exists() {
            return Ok(installed);
        }
        let mut download = Command::new("apt-get");
        output(download.args(["download", "debian-archive-keyring"]).current_dir(self.folder.join("apt/archives")))?;
        self.unpack_downloads("keys")?;
        Ok(self.folder.join("keys").join(KEYRING))
    }

    /// Fetches the lists of packages.
    fn update(&self) -> Result<()> {
        for folder in ["apt/lists/partial", "apt/archives/partial", "apt/none"] {
            fs::create_dir_all(self.folder.join(folder))?;
        }
        let mirror = self.mirror()?;
        let keyring = self.keyring()?;
        let source = |suite| format!("deb [signed-by={}] {mirror} {suite} main\n", keyring.display());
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
