//! Files that live in memory, and have no name in the file system.

use std::{ffi::CStr, fs::File, io, os::fd::FromRawFd};

/// An empty one. `label` shows in `/proc`.
pub fn memory_file(label: &CStr) -> io::Result<File> {
    // The C library that the wheel is built for has no wrapper for this call.
    // SAFETY: the label is a C string.
    match unsafe { libc::syscall(libc::SYS_memfd_create, label.as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: nothing else owns the new descriptor.
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor as i32) }),
    }
}
