//! What the processes under one `wavetank run` tell it: a page of shared counters, then lines of text.
//!
//! Every entry is in the file at once, so a process that crashes loses nothing.

use std::{
    fs::{File, OpenOptions},
    io::{self, Write},
    os::{fd::AsRawFd, unix::fs::FileExt},
    path::Path,
    ptr::{self, NonNull},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

const PAGE: usize = 4096;
const VERSION: u64 = u64::from_le_bytes(*b"wtledg02");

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
    /// Launches that had not finished when their process ended.
    pub abandoned: AtomicU64,
    /// Faults that a test asked for.
    pub excused: AtomicU64,
}

impl Counters {
    /// Counts what a run inside this one did.
    pub fn add(&self, inner: &Self) {
        let Self { launches, faults, abandoned, excused, .. } = self;
        let totals = [launches, faults, abandoned, excused];
        for (total, part) in totals.into_iter().zip([&inner.launches, &inner.faults, &inner.abandoned, &inner.excused])
        {
            total.fetch_add(part.load(Relaxed), Relaxed);
        }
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
}

impl Note {
    fn prefix(self) -> &'static str {
        match self {
            Self::Fault => "fault ",
            Self::Unsupported => "unsupported ",
            Self::Remark => "remark ",
        }
    }
}

/// One process's view of the shared file.
pub struct Ledger {
    path: Box<Path>,
    counters: NonNull<Counters>,
}

// SAFETY: the mapping holds only atomics.
unsafe impl Send for Ledger {}
// SAFETY: as above.
unsafe impl Sync for Ledger {}

impl Ledger {
    /// The environment variable that holds the file's path.
    pub const VARIABLE: &str = "WAVETANK_INTERNAL_LEDGER";

    /// Starts a ledger in an empty file.
    pub fn create(path: &Path) -> io::Result<Self> {
        let mut page = [0; PAGE];
        page[..8].copy_from_slice(&VERSION.to_ne_bytes());
        std::fs::write(path, page)?;
        Self::open(path)
    }

    /// Joins a ledger. It keeps no descriptor, since the program may close what it does not know.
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

    /// The lines of one kind, each once, in order.
    pub fn notes(&self, kind: Note) -> io::Result<Vec<String>> {
        let file = std::fs::read(&self.path)?;
        let mut notes = Vec::new();
        for line in String::from_utf8_lossy(file.get(PAGE..).unwrap_or_default()).lines() {
            notes.extend(line.strip_prefix(kind.prefix()).map(str::to_owned).filter(|text| !notes.contains(text)));
        }
        Ok(notes)
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own.
        unsafe { libc::munmap(self.counters.as_ptr().cast(), PAGE) };
    }
}
