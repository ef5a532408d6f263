//! Host memory for the device's allocations.

use std::ptr::{self, NonNull};

/// Address space left unused after each allocation, so that a modest overrun cannot land in a neighbour.
const GAP: usize = 64 << 10;
const HUGE_PAGE: usize = 2 << 20;

/// Zeroed, page-aligned memory that costs nothing until it is touched.
#[derive(Debug)]
pub struct Pages {
    start: NonNull<u8>,
    length: usize,
}

// SAFETY: this is plain memory, which only raw pointers reach.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    pub fn new(size: u64) -> Option<Self> {
        let size = usize::try_from(size).ok()?;
        let length = size.checked_add(GAP)?;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // The gap has the same protection, so that Linux merges neighbours and stays under its limit on mappings.
        // SAFETY: a new anonymous mapping disturbs nothing, and the advice is about that mapping.
        unsafe {
            let start = libc::mmap(ptr::null_mut(), length, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
            if start == libc::MAP_FAILED {
                return None;
            }
            if size >= 2 * HUGE_PAGE {
                libc::madvise(start, length, libc::MADV_HUGEPAGE);
            }
            Some(Self { start: NonNull::new(start.cast())?, length })
        }
    }

    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own, and nothing refers to it any more.
        unsafe {
            // Splitting a merged mapping can pass Linux's limit; the pages themselves can still go back.
            if libc::munmap(self.start().cast(), self.length) != 0 {
                libc::madvise(self.start().cast(), self.length, libc::MADV_DONTNEED);
            }
        }
    }
}

/// The machine's memory, in bytes.
pub fn physical_memory() -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    let (pages, size) = unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    u64::try_from(pages * size).unwrap_or(4 << 30)
}
