//! Host memory for the device's allocations.

use std::{
    collections::{BTreeMap, VecDeque},
    ffi::c_void,
    io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use wavetank_system::lock;

use super::SharedFile;

/// Address space left unused after each allocation, so that a modest overrun cannot land in a neighbour.
const GAP: usize = 64 << 10;
const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// Smaller allocations keep their addresses when they are freed. Unmapping each would leave so many holes that the
/// process could reach Linux's limit on mappings.
const LARGEST_KEPT: usize = 2 << 20;
/// Larger allocations are often caches that stay nearly empty, so they get huge pages only where a transfer fills them.
const LARGEST_DENSE: usize = 32 << 20;
/// Another device of the process may have taken an address.
const PLACES_TRIED: usize = 64;
/// How many others of its size are freed before an address is used again, so that a stale pointer goes on faulting.
const QUARANTINE: usize = 256;

/// Where pages come from.
#[derive(Debug, Default)]
pub struct PageSource {
    /// The length of each of its mappings, by address, whether it is in use or kept.
    mapped: Mutex<BTreeMap<usize, usize>>,
    /// The addresses of small freed allocations, by length.
    kept: Mutex<BTreeMap<usize, VecDeque<usize>>>,
}

impl PageSource {
    /// Small allocations lie side by side, and a large one at the first of `places` that is free.
    pub fn take(self: &Arc<Self>, size: u64, places: impl Iterator<Item = u64>) -> Option<Pages> {
        let size = usize::try_from(size).ok()?;
        let is_small = size <= LARGEST_KEPT;
        let length = if is_small { size.max(PAGE).next_power_of_two() } else { size }.checked_add(GAP)?;
        let kept =
            lock(&self.kept).get_mut(&length).filter(|kept| kept.len() > QUARANTINE).and_then(VecDeque::pop_front);
        let mut places = places.take(if is_small { 0 } else { PLACES_TRIED });
        let start = kept.or_else(|| places.find_map(|place| map(Some(place), length))).or_else(|| map(None, length))?;
        lock(&self.mapped).insert(start, length);
        Some(Pages { start, length, source: Some(self.clone()), is_reusable: is_small.into() })
    }

    /// Whether `address` lies in its pages, which include the gap after each allocation.
    pub fn holds(&self, address: u64) -> bool {
        let address = address as usize;
        let mapped = lock(&self.mapped);
        let below = mapped.range(..=address).next_back();
        below.is_some_and(|(start, &length)| address - start < length)
    }
}

impl Drop for PageSource {
    fn drop(&mut self) {
        for (&length, kept) in lock(&self.kept).iter() {
            // SAFETY: each is a mapping that no allocation has.
            kept.iter().for_each(|&start| _ = unsafe { libc::munmap(start as *mut c_void, length) });
        }
    }
}

fn map(place: Option<u64>, length: usize) -> Option<usize> {
    // The gap has the same protection as the rest, so that Linux merges neighbours into one mapping.
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    let flags = if place.is_some() { flags | libc::MAP_FIXED_NOREPLACE } else { flags };
    let is_dense = (2 * HUGE_PAGE + 1..=LARGEST_DENSE + GAP).contains(&length);
    // SAFETY: a new anonymous mapping disturbs nothing, and the advice is about that mapping.
    unsafe {
        let start =
            libc::mmap(place.unwrap_or(0) as *mut c_void, length, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
        if start == libc::MAP_FAILED {
            return None;
        }
        libc::madvise(start, length, if is_dense { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE });
        Some(start as usize)
    }
}

/// Zeroed, page-aligned memory that costs nothing until it is touched.
#[derive(Debug)]
pub struct Pages {
    start: usize,
    length: usize,
    source: Option<Arc<PageSource>>,
    /// They are small, and no file has taken their place, so the source can keep them for another allocation.
    is_reusable: AtomicBool,
}

impl Pages {
    /// # Safety
    /// The bytes must be a mapping that nothing else owns.
    pub unsafe fn adopt(start: *mut u8, length: usize) -> Self {
        Self { start: start as usize, length, source: None, is_reusable: false.into() }
    }

    pub fn start(&self) -> *mut u8 {
        self.start as *mut u8
    }

    /// Maps `file` over the first of them.
    pub fn replace_with(&self, file: &SharedFile) -> io::Result<()> {
        assert!(file.size() <= self.length as u64, "the file is no longer than the pages");
        self.is_reusable.store(false, Relaxed);
        // SAFETY: the range is this value's own, and only raw pointers reach it.
        unsafe { file.map(self.start(), libc::MAP_FIXED).map(drop) }
    }

    /// Gives the memory back to the machine. It stays mapped, and reads as zeros.
    pub fn discard(&self) {
        // SAFETY: the advice is about this value's own mapping, which only raw pointers reach.
        unsafe { libc::madvise(self.start().cast(), self.length, libc::MADV_DONTNEED) };
    }

    /// Asks for huge pages under `length` bytes at `host`, all of which are about to be written.
    pub fn will_fill(&self, host: *mut u8, length: usize) {
        let first = host.addr().max(self.start).next_multiple_of(HUGE_PAGE);
        let end = (host.addr() + length).min(self.start + self.length) / HUGE_PAGE * HUGE_PAGE;
        // Each such range is a mapping of its own to Linux, which allows only so many.
        if end >= first + 4 * HUGE_PAGE {
            // SAFETY: the advice is about this value's own mapping, and changes no byte.
            unsafe { libc::madvise(first as *mut c_void, end - first, libc::MADV_HUGEPAGE) };
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        if let Some(source) = &self.source {
            // SAFETY: the mapping is this value's own, and nothing refers to it any more.
            let empty = || unsafe { libc::madvise(self.start().cast(), self.length, libc::MADV_DONTNEED) } == 0;
            if self.is_reusable.load(Relaxed) && empty() {
                lock(&source.kept).entry(self.length).or_default().push_back(self.start);
                return;
            }
            lock(&source.mapped).remove(&self.start);
        }
        // SAFETY: as above.
        unsafe { libc::munmap(self.start().cast(), self.length) };
    }
}

/// The machine's memory, in bytes.
pub fn physical_memory() -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    let bytes = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) * libc::sysconf(libc::_SC_PAGESIZE) };
    u64::try_from(bytes).unwrap_or(4 << 30)
}
