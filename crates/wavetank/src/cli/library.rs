//! The libraries and the Python package that this program carries, and where they are unpacked.

use std::{
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io,
    os::unix::{ffi::OsStrExt, fs::symlink},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, bail, ensure};
use wavetank_loader::{HIP_FILE, OWN_FILE as LOADER_FILE, RTC_FILE};
use wavetank_sdk::Libraries;

use crate::{python, stand_in};

/// A shared library inside this program.
struct Embedded {
    bytes: &'static [u8],
    hash: u64,
}

impl Embedded {
    const fn new((bytes, hash): (&'static [u8], u64)) -> Self {
        Self { bytes, hash }
    }
}

static LIBRARY: Embedded = Embedded::new(wavetank_embed::shared_library!(wavetank_hip));
static COMPILER: Embedded = Embedded::new(wavetank_embed::shared_library!(wavetank_comgr));
static HOOK: Embedded = Embedded::new(wavetank_embed::shared_library!(wavetank_hsa_hook));
static DRIVER: Embedded = Embedded::new(wavetank_embed::shared_library!(wavetank_kfd));
static LOADER: Embedded = Embedded::new(wavetank_embed::shared_library!(wavetank_loader));
static RTC: Embedded = Embedded::new(wavetank_embed::shared_library!(wavetank_rtc));

/// Links, not copies: a process that reached the library by two names would otherwise get two devices.
const OTHER_NAMES: [(&str, &str); 3] =
    [(HIP_FILE, "libamdhip64.so"), (HIP_FILE, "libamdhip64.so.6"), (RTC_FILE, "libhiprtc.so")];
const KEEP_UNUSED_FOR: Duration = Duration::from_secs(3600);

/// A folder that holds the library. While this lives, no other `wavetank` removes it.
pub struct Unpacked {
    pub folder: PathBuf,
    /// The folder for `PYTHONPATH`.
    pub python: PathBuf,
    /// What passes for ROCm's folder.
    pub stand_in: PathBuf,
    /// The private folder that all builds share.
    pub cache: PathBuf,
    _in_use: File,
}

impl Unpacked {
    /// The libraries for AMD's runtimes are unpacked only when they are asked for.
    fn extra(&self, name: &str, bytes: &[u8]) -> Result<PathBuf> {
        let path = self.folder.with_file_name("rocm").join(name);
        write_if_missing(&path, bytes).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    pub fn loader(&self) -> PathBuf {
        self.folder.with_file_name(LOADER_FILE)
    }

    pub fn libraries(&self) -> Libraries {
        Libraries { hip: self.folder.clone(), rtc: self.folder.with_file_name(RTC_FILE).with_file_name("") }
    }

    pub fn hook(&self) -> Result<PathBuf> {
        self.extra("libwavetank_hook.so", HOOK.bytes)
    }

    pub fn driver(&self) -> Result<PathBuf> {
        self.extra("libwavetank_kfd.so", DRIVER.bytes)
    }
}

/// Unpacks the library into the user's cache, or failing that, a temporary folder of their own.
///
/// The path is the same for every run of one build, because Triton compiles it into a cached extension.
pub fn unpack() -> Result<Unpacked> {
    ensure!(!LIBRARY.bytes.is_empty(), "this build of wavetank holds no HIP library");
    let (cache, temporary) = wavetank_system::cache_folders();
    let mut problems = String::new();
    for root in cache.into_iter().chain(temporary) {
        match unpack_under(&root) {
            Ok(unpacked) => return Ok(unpacked),
            Err(error) => problems += &format!("\n  {}: {error}", root.display()),
        }
    }
    bail!("nowhere to unpack the HIP library; set XDG_CACHE_HOME to a folder that you can write to{problems}")
}

fn unpack_under(root: &Path) -> io::Result<Unpacked> {
    make_root(root)?;
    let mut hasher = DefaultHasher::new();
    [&LIBRARY, &COMPILER, &DRIVER, &HOOK, &LOADER, &RTC].map(|library| library.hash).hash(&mut hasher);
    python::files().collect::<Vec<_>>().hash(&mut hasher);
    stand_in::files().hash(&mut hasher);
    let build = root.join(format!("hip-{}-{:016x}", env!("CARGO_PKG_VERSION"), hasher.finish()));
    let folder = build.join("lib");
    fs::create_dir_all(&folder)?;
    let in_use = File::open(&build)?;
    in_use.set_modified(SystemTime::now())?;
    // Without locks, as on some network file systems, nothing is ever removed.
    let _ = in_use.lock_shared();

    if write_if_missing(&build.join(HIP_FILE), LIBRARY.bytes)? {
        remove_unused(root);
    }
    // These two are off the library path, where they would hide AMD's own.
    write_if_missing(&build.join("tinygrad/libamd_comgr.so"), COMPILER.bytes)?;
    write_if_missing(&build.join(RTC_FILE), RTC.bytes)?;
    write_if_missing(&build.join(LOADER_FILE), LOADER.bytes)?;
    let python = build.join("python");
    for (path, text) in python::files() {
        write_if_missing(&python.join(path), text.as_bytes())?;
    }
    let stand_in = build.join("stand-in");
    for file in stand_in::files() {
        write_with_mode(&stand_in.join(file.path), file.text.as_bytes(), file.mode)?;
    }
    for (file, name) in OTHER_NAMES {
        let file = build.join(file);
        match symlink(file.file_name().unwrap_or_default(), file.with_file_name(name)) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
    }
    Ok(Unpacked { folder, python, stand_in, cache: root.to_owned(), _in_use: in_use })
}

/// Says whether it wrote. No reader ever sees a part of the file.
fn write_if_missing(path: &Path, bytes: &[u8]) -> io::Result<bool> {
    write_with_mode(path, bytes, 0o600)
}

fn write_with_mode(path: &Path, bytes: &[u8], mode: u32) -> io::Result<bool> {
    let is_missing = !fs::metadata(path).is_ok_and(|file| file.len() == bytes.len() as u64);
    if is_missing && let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
        wavetank_system::replace(path, &[bytes], mode)?;
    }
    Ok(is_missing)
}

/// Makes `root`, if programs can safely load libraries from it.
fn make_root(root: &Path) -> io::Result<()> {
    if root.as_os_str().as_bytes().iter().any(|byte| b":;".contains(byte)) {
        return Err(io::Error::other("the library search path cannot hold this name"));
    }
    wavetank_system::make_private(root)?;
    let opened = File::open(root)?;
    let mut mount = std::mem::MaybeUninit::<libc::statvfs>::uninit();
    // SAFETY: `fstatvfs` fills `mount` when it succeeds.
    let forbids_code = unsafe {
        libc::fstatvfs(std::os::fd::AsRawFd::as_raw_fd(&opened), mount.as_mut_ptr()) == 0
            && mount.assume_init().f_flag & libc::ST_NOEXEC != 0
    };
    if forbids_code { Err(io::Error::other("it is mounted noexec")) } else { Ok(()) }
}

/// Removes the libraries of other builds, unless they are in use or were lately.
fn remove_unused(root: &Path) {
    let remove = |build: &Path| -> io::Result<()> {
        let folder = File::open(build)?;
        folder.try_lock()?;
        let unused = folder.metadata()?.modified()?.elapsed().is_ok_and(|age| age > KEEP_UNUSED_FOR);
        if unused { fs::remove_dir_all(build) } else { Ok(()) }
    };
    for entry in fs::read_dir(root).into_iter().flatten().flatten() {
        if entry.file_name().as_bytes().starts_with(b"hip-") {
            let _ = remove(&entry.path());
        }
    }
}
