//! What the processes under one `wavetank run` tell it: a page of shared counters, then lines of text.
//!
//! Every entry is in the file at once, so a process that crashes loses nothing.

use std::{
    collections::HashSet,
    fs::{File, OpenOptions},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::{self, Write},
    os::{fd::AsRawFd, unix::fs::FileExt},
    path::Path,
    ptr::{self, NonNull},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

const PAGE: usize = 4096;
const VERSION: u64 = u64::from_le_bytes(*b"wtrlog05");

/// The numbers that every process adds to.
#[repr(C)]
pub struct Counters {
    version: AtomicU64,
    /// Not zero if the run is to say no more than it must.
    pub quiet: AtomicU64,
    /// How often the run has been interrupted.
    pub interrupts: AtomicU64,
    /// Kernels launched.
    pub launches: AtomicU64,
    /// Launches that faulted.
    pub faults: AtomicU64,
    /// Launches that were only polling when their process ended.
    pub abandoned: AtomicU64,
    /// Launches that have been submitted and have not ended. Those that are left at the end of the run never will.
    pub pending: AtomicU64,
    /// Findings that fail the run, other than faults.
    pub findings: AtomicU64,
    /// Faults and findings that a test asked for.
    pub excused: AtomicU64,
    /// The time in which a process had Triton compile, in microseconds.
    pub compiling: AtomicU64,
    /// The time for which a process with torch's tensors waited for its launches, likewise.
    pub launching: AtomicU64,
}

impl Counters {
    fn totals(&self) -> [&AtomicU64; 7] {
        [&self.launches, &self.faults, &self.abandoned, &self.findings, &self.excused, &self.compiling, &self.launching]
    }

    /// Whether anything went wrong that no test asked for.
    pub fn has_failed(&self) -> bool {
        self.faults.load(Relaxed) + self.findings.load(Relaxed) > self.excused.load(Relaxed)
    }
}

/// The kinds of line.
#[derive(Clone, Copy)]
pub enum Note {
    /// The headline of a fault.
    Fault,
    /// A call that is not supported.
    Unsupported,
    /// Something to bear in mind about the results.
    Remark,
    /// The file of a launch that was saved.
    Saved,
    /// Why a capture or a saved launch could not be written.
    Lost,
    /// An approximate instruction that has run.
    Approximate,
    /// A finding, as JSON. Lines from one site add up.
    Finding,
    /// A kernel's counters, likewise.
    Stats,
    /// What a probe has found at a source line, likewise.
    Probed,
    /// A profiled launch, as JSON.
    Profile,
    /// The ids of two processes that share memory.
    Shared,
    /// A process's id, and whether it has stalled from now on.
    Stalled,
}

impl Note {
    fn prefix(self) -> &'static str {
        match self {
            Self::Fault => "fault ",
            Self::Unsupported => "unsupported ",
            Self::Remark => "remark ",
            Self::Saved => "saved ",
            Self::Lost => "lost ",
            Self::Approximate => "approximate ",
            Self::Finding => "finding ",
            Self::Stats => "stats ",
            Self::Probed => "probed ",
            Self::Profile => "profile ",
            Self::Shared => "shared ",
            Self::Stalled => "stalled ",
        }
    }
}

/// One process's view of the shared file.
pub struct RunLog {
    path: Box<Path>,
    counters: NonNull<Counters>,
}

// SAFETY: the mapping holds only atomics.
unsafe impl Send for RunLog {}
// SAFETY: as above.
unsafe impl Sync for RunLog {}

impl RunLog {
    /// The environment variable that holds the file's path.
    pub const VARIABLE: &str = "WAVETANK_INTERNAL_RUN_LOG";

    /// The one that holds the path of the run's own copy of its suppressions.
    pub const SUPPRESSIONS: &str = "WAVETANK_INTERNAL_SUPPRESSIONS";

    /// The one that holds a folder for files that last as long as the run.
    pub const SCRAP: &str = "WAVETANK_INTERNAL_SCRAP";

    /// The one that holds the folder for captures.
    pub const CAPTURES: &str = "WAVETANK_INTERNAL_CAPTURES";

    /// The one that is set if launches are to be profiled.
    pub const PROFILE: &str = "WAVETANK_INTERNAL_PROFILE";

    /// The one that says which launches to save.
    pub const LAUNCHES_TO_SAVE: &str = "WAVETANK_INTERNAL_SAVE";

    /// The one that holds the folder for them.
    pub const SAVED_LAUNCHES: &str = "WAVETANK_INTERNAL_SAVE_IN";

    /// Starts a log in an empty file.
    pub fn create(path: &Path) -> io::Result<Self> {
        let mut page = [0; PAGE];
        page[..8].copy_from_slice(&VERSION.to_ne_bytes());
        std::fs::write(path, page)?;
        Self::open(path)
    }

    /// Joins a log. It keeps no descriptor, since the program may close what it does not know.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = OpenOptions::new().read(true).write(true).open(path)?;
        let mut page = [0; PAGE];
        file.read_exact_at(&mut page, 0)?;
        if !page.starts_with(&VERSION.to_ne_bytes()) {
            return Err(io::Error::other("it belongs to another version of wavetank"));
        }
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping disturbs nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), PAGE, protection, libc::MAP_SHARED, file.as_raw_fd(), 0) };
        let counters = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED);
        Ok(Self { path: path.into(), counters: counters.ok_or_else(io::Error::last_os_error)? })
    }

    /// A number for the run.
    pub fn id(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one(&self.path)
    }

    /// The shared numbers.
    pub fn counters(&self) -> &Counters {
        // SAFETY: the page stays mapped until `drop`, and any bits are valid counters.
        unsafe { self.counters.as_ref() }
    }

    /// Whether the run is to say no more than it must.
    pub fn is_quiet(&self) -> bool {
        self.counters().quiet.load(Relaxed) != 0
    }

    /// Adds a line.
    pub fn note(&self, kind: Note, text: &str) -> io::Result<()> {
        let line = format!("{}{}\n", kind.prefix(), text.replace('\n', " "));
        File::options().append(true).open(&self.path)?.write_all(line.as_bytes())
    }

    /// The lines of one kind, in order.
    pub fn lines(&self, kind: Note) -> io::Result<Vec<String>> {
        let file = std::fs::read(&self.path)?;
        let text = String::from_utf8_lossy(file.get(PAGE..).unwrap_or_default());
        Ok(text.lines().filter_map(|line| line.strip_prefix(kind.prefix())).map(str::to_owned).collect())
    }

    /// The same, each once.
    pub fn notes(&self, kind: Note) -> io::Result<Vec<String>> {
        let mut lines = self.lines(kind)?;
        let mut seen = HashSet::new();
        lines.retain(|line| seen.insert(line.clone()));
        Ok(lines)
    }

    /// Takes in what a run inside this one did.
    pub fn add(&self, inner: &Self) -> io::Result<()> {
        for (total, part) in self.counters().totals().into_iter().zip(inner.counters().totals()) {
            total.fetch_add(part.load(Relaxed), Relaxed);
        }
        let forward = |kind| inner.lines(kind)?.iter().try_for_each(|line| self.note(kind, line));
        [Note::Finding, Note::Stats, Note::Profile, Note::Saved, Note::Lost].into_iter().try_for_each(forward)
    }
}

impl Drop for RunLog {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own.
        unsafe { libc::munmap(self.counters.as_ptr().cast(), PAGE) };
    }
}
