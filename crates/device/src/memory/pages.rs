//! Host memory for the device's allocations.

use std::{
    collections::{BTreeMap, VecDeque},
    ffi::c_void,
    ptr,
    sync::{Arc, Mutex},
};

use wavetank_system::lock;

/// Address space left unused after each allocation, so that a modest overrun cannot land in a neighbour.
const GAP: usize = 64 << 10;
const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// Smaller allocations keep their addresses when they are freed. Unmapping each would leave so many holes that the
/// process could reach Linux's limit on mappings.
const LARGEST_KEPT: usize = 2 << 20;
/// How many others of its size are freed before an address is used again, so that a stale pointer goes on faulting.
const QUARANTINE: usize = 256;

/// Where pages come from. It holds the addresses of small freed allocations, by length.
#[derive(Debug, Default)]
pub struct PageSource {
    kept: Mutex<BTreeMap<usize, VecDeque<usize>>>,
}

impl PageSource {
    pub fn take(self: &Arc<Self>, size: u64) -> Option<Pages> {
        let size = usize::try_from(size).ok()?;
        let is_small = size <= LARGEST_KEPT;
        let length = if is_small { size.max(PAGE).next_power_of_two() } else { size }.checked_add(GAP)?;
        let kept =
            lock(&self.kept).get_mut(&length).filter(|kept| kept.len() > QUARANTINE).and_then(VecDeque::pop_front);
        Some(Pages { start: kept.or_else(|| map(length))?, length, source: is_small.then(|| self.clone()) })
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

fn map(length: usize) -> Option<usize> {
    // The gap has the same protection as the rest, so that Linux merges neighbours into one mapping.
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new anonymous mapping disturbs nothing, and the advice is about that mapping.
    unsafe {
        let start = libc::mmap(ptr::null_mut(), length, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
        if start == libc::MAP_FAILED {
            return None;
        }
        libc::madvise(start, length, if length > 2 * HUGE_PAGE { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE });
        Some(start as usize)
    }
}

/// Zeroed, page-aligned memory that costs nothing until it is touched.
#[derive(Debug)]
pub struct Pages {
    start: usize,
    length: usize,
    source: Option<Arc<PageSource>>,
}

impl Pages {
    /// # Safety
    /// The bytes must be a mapping that nothing else owns.
    pub unsafe fn adopt(start: *mut u8, length: usize) -> Self {
        Self { start: start as usize, length, source: None }
    }

    pub fn start(&self) -> *mut u8 {
        self.start as *mut u8
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own, and nothing refers to it any more.
        unsafe {
            match &self.source {
                Some(source) if libc::madvise(self.start().cast(), self.length, libc::MADV_DONTNEED) == 0 => {
                    lock(&source.kept).entry(self.length).or_default().push_back(self.start);
                }
                _ => _ = libc::munmap(self.start().cast(), self.length),
            }
        }
    }
}

/// The machine's memory, in bytes.
pub fn physical_memory() -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    let bytes = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) * libc::sysconf(libc::_SC_PAGESIZE) };
    u64::try_from(bytes).unwrap_or(4 << 30)
}
