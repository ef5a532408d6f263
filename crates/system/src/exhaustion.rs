//! Running out of memory, said in words.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    fs,
    io::Write,
};

/// The system's allocator, which names a failure before Rust aborts the process for it.
pub struct NamingAllocator;

#[inline]
fn named_if_null(memory: *mut u8, size: usize) -> *mut u8 {
    #[cold]
    fn name(size: usize) {
        // Nothing may be allocated here.
        let mut buffer = [0; 200];
        let mut rest = &mut buffer[..];
        let advice = "use smaller inputs or fewer checks, or give the program more";
        let _ = writeln!(rest, "wavetank: out of memory: the system refused {size} bytes to the emulator; {advice}");
        let unused = rest.len();
        // SAFETY: the pointer and length are within the buffer.
        unsafe { libc::write(libc::STDERR_FILENO, buffer.as_ptr().cast(), buffer.len() - unused) };
    }
    if memory.is_null() {
        name(size);
    }
    memory
}

// SAFETY: every call is passed on to the system's allocator as it is.
unsafe impl GlobalAlloc for NamingAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        named_if_null(unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        named_if_null(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        named_if_null(unsafe { System.realloc(memory, layout, size) }, size)
    }

    #[inline]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}

/// How many processes Linux has killed for want of memory, or 0 if it does not say.
pub fn out_of_memory_kills() -> u64 {
    let statistics = fs::read_to_string("/proc/vmstat").unwrap_or_default();
    statistics.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok()).unwrap_or(0)
}
