//! Reserved addresses, and physical memory that can be mapped there, several times over.
//!
//! Physical memory is a file in memory. A reservation is two ranges of the host's addresses: one that nothing may
//! touch, which gives the device its addresses and makes the host's own accesses fail as on a GPU, and a *window* of
//! the same size, in which the files are mapped side by side. So a transfer can run on from one mapping into the next.
//! The window is never left without memory, because a time slice can still hold a mapping that has just gone.

use std::{ffi::c_void, fs::File, io, os::fd::AsRawFd, sync::Arc};

use wavetank_engine::{GpuSet, Permission};

use super::{Allocation, Mapping, Memory, MemoryKind, Pages, Pedigree, SharedFile};
use crate::{Device, Error};

const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;
const UNBACKED: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

/// What the device or the host may do with a mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Nothing.
    None,
    /// Read it.
    Read,
    /// Read and write it.
    Write,
}

/// Device memory that has no address of its own.
pub struct Physical {
    memory: Arc<Memory>,
    /// Holds its bytes. Another process that is given it shares them.
    pub file: File,
    /// In bytes.
    pub size: u64,
}

impl Drop for Physical {
    fn drop(&mut self) {
        self.memory.return_capacity(self.memory.ordinal, self.size);
    }
}

/// Addresses that are kept for mappings.
pub struct Reservation {
    /// The first of them.
    pub address: u64,
    /// How many there are.
    pub size: u64,
    window: Arc<Pages>,
    _addresses: Pages,
}

fn exhausted(size: u64, error: &io::Error) -> Error {
    Error::Range(format!("the machine cannot map {size} bytes: {error}"))
}

/// # Safety
/// With `MAP_FIXED`, the range must be the caller's own.
unsafe fn map(place: u64, size: u64, protection: i32, flags: i32, file: Option<&File>) -> Result<*mut u8, Error> {
    let descriptor = file.map_or(-1, AsRawFd::as_raw_fd);
    // SAFETY: the caller's promise.
    let start = unsafe { libc::mmap(place as *mut c_void, size as usize, protection, flags, descriptor, 0) };
    if start == libc::MAP_FAILED { Err(exhausted(size, &io::Error::last_os_error())) } else { Ok(start.cast()) }
}

fn new_pages(place: u64, size: u64, protection: i32) -> Result<Pages, Error> {
    // SAFETY: the place is only a wish, so the mapping is new, and nothing else owns it.
    unsafe { Ok(Pages::adopt(map(place, size, protection, UNBACKED, None)?, size as usize)) }
}

impl Device {
    /// `size` bytes of zeroed physical memory.
    pub fn create_physical(&self, size: u64) -> Result<Physical, Error> {
        let file = SharedFile::create(size).map_err(|error| exhausted(size, &error))?;
        self.adopt_physical(file.into_file(), size)
    }

    /// The physical memory that is in `file`, which has `size` bytes.
    pub fn adopt_physical(&self, file: File, size: u64) -> Result<Physical, Error> {
        self.memory.take_capacity(size)?;
        Ok(Physical { memory: self.memory.clone(), file, size })
    }

    /// Reserves `size` addresses, from `wish` on if those are free. The size and the alignment are whole pages.
    pub fn reserve(&self, size: u64, alignment: u64, wish: u64) -> Result<Reservation, Error> {
        let place = if wish == 0 { self.memory.spare_address(size).unwrap_or(0) } else { wish };
        let mut addresses = new_pages(place, size, libc::PROT_NONE)?;
        if !(addresses.start() as u64).is_multiple_of(alignment) {
            addresses = new_pages(0, size.saturating_add(alignment), libc::PROT_NONE)?;
        }
        Ok(Reservation {
            address: (addresses.start() as u64).next_multiple_of(alignment),
            size,
            window: Arc::new(new_pages(0, size, READ_WRITE)?),
            _addresses: addresses,
        })
    }
}

impl Reservation {
    /// Where `size` bytes at `address` are in the window.
    fn in_window(&self, address: u64, size: u64) -> u64 {
        let offset = address - self.address;
        assert!(offset + size <= self.size, "a mapping lies within its reservation");
        self.window.start() as u64 + offset
    }

    /// Puts the first `size` bytes of `physical` at `address`. Nothing can reach them yet.
    pub fn map(&self, address: u64, size: u64, physical: &Physical) -> Result<(), Error> {
        let flags = libc::MAP_SHARED | libc::MAP_FIXED;
        // SAFETY: the range is part of the window.
        unsafe { map(self.in_window(address, size), size, READ_WRITE, flags, Some(&physical.file)).map(drop) }
    }

    /// Takes a mapping away. Its allocation, if it has one, must have been freed.
    pub fn unmap(&self, address: u64, size: u64) -> Result<(), Error> {
        let flags = UNBACKED | libc::MAP_FIXED;
        // SAFETY: both ranges are this reservation's.
        unsafe {
            map(self.in_window(address, size), size, READ_WRITE, flags, None)?;
            map(address, size, libc::PROT_NONE, flags, None).map(drop)
        }
    }

    /// Shows a mapping of `physical` to transfers, until the allocation is freed. Kernels need it [opened](Allocation::open_to).
    pub fn show(
        &self,
        address: u64,
        size: u64,
        physical: &Physical,
        access: Access,
        pedigree: Pedigree,
    ) -> Result<Arc<Allocation>, Error> {
        let mapping = Mapping {
            address,
            permission: if access == Access::Write { Permission::Write } else { Permission::Read },
            pages: Some(self.window.clone()),
            pedigree,
            gpus: Some(GpuSet::default()),
            ..Mapping::new(self.in_window(address, size) as *mut u8, size, MemoryKind::Mapped)
        };
        // SAFETY: the bytes are part of the window.
        unsafe { physical.memory.map(mapping) }
    }

    /// Says what the host may do with the mapping of `physical` at `address`.
    pub fn set_host_access(&self, address: u64, size: u64, physical: &Physical, access: Access) -> Result<(), Error> {
        self.in_window(address, size);
        let protection = match access {
            Access::None => libc::PROT_NONE,
            Access::Read => libc::PROT_READ,
            Access::Write => READ_WRITE,
        };
        // SAFETY: the range is this reservation's.
        unsafe { map(address, size, protection, libc::MAP_SHARED | libc::MAP_FIXED, Some(&physical.file)).map(drop) }
    }
}
