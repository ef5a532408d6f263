//! A stand-in for AMD's kernel driver, preloaded under its own runtimes. Internal to wavetank: its interface is libc's.
//!
//! `interpose` takes over a few paths and the ioctls on their descriptors. One thread, the `processor`, moves packets
//! from the queues to the device, and completions back.
//!
//! Locks are taken in this order: the processor's, the memory's, the device's own, and the events'.

mod abi;
mod calls;
mod code;
mod driver;
mod drm;
mod events;
mod interpose;
mod memory;
mod packet;
mod processor;
mod queue;
mod requests;
mod ring;
mod sharing;
mod signal;

/// What a system call would put in `errno`.
type Errno = libc::c_int;
type Result<T = ()> = std::result::Result<T, Errno>;

fn errno_of(error: std::io::Error) -> Errno {
    error.raw_os_error().unwrap_or(libc::EIO)
}

#[global_allocator]
static ALLOCATOR: wavetank_system::NamingAllocator = wavetank_system::NamingAllocator;
