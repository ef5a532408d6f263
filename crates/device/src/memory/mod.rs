//! Allocations, and the map that shows them to kernels.

mod allocation;
mod pages;
mod transfer;

use std::{
    collections::VecDeque,
    ops::Range,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

pub use allocation::{Allocation, MemoryKind};
use pages::PageSource;
pub(crate) use pages::Pages;
pub use pages::physical_memory;
pub use transfer::{Layout, Place, Transfer};
use wavetank_check::Written;
use wavetank_engine::{AddressSpace, MapError, Permission, Region};
use wavetank_system::lock;

use crate::Error;

/// How many freed allocations a fault report can still name.
const FREED_REMEMBERED: usize = 256;

/// The guest addresses of tensors. Linux gives programs nothing here unless they ask.
const TENSOR_ADDRESSES: Range<u64> = 0x2000 << 32..0x5000 << 32;
/// Tensors lie at least this far apart, however close the host's allocator has put them.
const TENSOR_GAP: u64 = 256 << 20;

/// Host memory that kernels are to see.
pub(crate) struct Mapping {
    /// Where they see it.
    pub address: u64,
    pub host: *mut u8,
    pub size: u64,
    pub kind: MemoryKind,
    pub flags: u32,
    pub permission: Permission,
    /// What keeps it alive, unless its owner does.
    pub pages: Option<Arc<Pages>>,
}

impl Mapping {
    /// Writable, at the host's own address.
    pub fn new(host: *mut u8, size: u64, kind: MemoryKind) -> Self {
        Self { address: host as u64, host, size, kind, flags: 0, permission: Permission::Write, pages: None }
    }
}

/// What is left of a freed allocation.
#[derive(Clone, Copy)]
pub(crate) struct Freed {
    pub address: u64,
    pub size: u64,
    pub kind: MemoryKind,
}

pub(crate) struct Memory {
    pub space: Arc<AddressSpace>,
    source: Arc<PageSource>,
    tracks_writes: bool,
    available: AtomicU64,
    allocations_made: AtomicU64,
    tensor_addresses_used: AtomicU64,
    freed: Mutex<VecDeque<Freed>>,
}

impl Memory {
    pub fn new(capacity: u64, tracks_writes: bool) -> Self {
        Self {
            space: Arc::default(),
            source: Arc::default(),
            tracks_writes,
            available: AtomicU64::new(capacity),
            allocations_made: AtomicU64::new(0),
            tensor_addresses_used: AtomicU64::new(0),
            freed: Mutex::default(),
        }
    }

    pub fn available(&self) -> u64 {
        self.available.load(Relaxed)
    }

    /// Pages for an allocation of `kind`, if there is room. [`Memory::map`] is what takes the room.
    pub fn pages(&self, size: u64, kind: MemoryKind) -> Result<Arc<Pages>, Error> {
        let available = if kind.takes_capacity() { self.available() } else { pages::physical_memory() };
        let pages = (size <= available).then(|| self.source.take(size)).flatten();
        pages.map(Arc::new).ok_or(Error::OutOfMemory { wanted: size, available })
    }

    pub fn allocate(&self, size: u64, kind: MemoryKind, flags: u32) -> Result<Arc<Allocation>, Error> {
        let pages = self.pages(size, kind)?;
        let host = pages.start();
        // SAFETY: the allocation keeps the pages.
        unsafe { self.map(Mapping { flags, pages: Some(pages), ..Mapping::new(host, size, kind) }) }
    }

    /// Zeroed memory at a guest address of the caller's choice, aligned on the host as that is.
    pub fn allocate_at(&self, address: u64, size: u64, kind: MemoryKind) -> Result<Arc<Allocation>, Error> {
        const ALIGNMENT: u64 = 256;
        let pages = self.pages(size + address % ALIGNMENT, kind)?;
        let host = pages.start().wrapping_add((address % ALIGNMENT) as usize);
        // SAFETY: the bytes are part of the pages, which the allocation keeps.
        unsafe { self.map(Mapping { address, pages: Some(pages), ..Mapping::new(host, size, kind) }) }
    }

    /// Shows `size` bytes to kernels, at an address that has long been unused and has nothing near it.
    ///
    /// # Safety
    /// They must stay valid until the allocation is freed and no task uses it.
    pub unsafe fn lend(&self, host: *mut u8, size: u64) -> Result<Arc<Allocation>, Error> {
        let room = TENSOR_ADDRESSES.end - TENSOR_ADDRESSES.start;
        let span = size.min(room).next_multiple_of(TENSOR_GAP) + TENSOR_GAP;
        for _ in 0..room / span {
            let address = TENSOR_ADDRESSES.start + self.tensor_addresses_used.fetch_add(span, Relaxed) % room;
            let [below, _] = self.space.neighbours(address + span - 1);
            if address + span <= TENSOR_ADDRESSES.end && below.is_none_or(|below| below.end() + TENSOR_GAP <= address) {
                // SAFETY: the caller's promise.
                return unsafe { self.map(Mapping { address, ..Mapping::new(host, size, MemoryKind::Tensor) }) };
            }
        }
        Err(Error::Range(format!("no device addresses are left for a tensor of {size} bytes")))
    }

    /// Makes an allocation of `mapping`.
    ///
    /// # Safety
    /// Its bytes must be part of its pages, or else stay valid until the allocation is freed and no task uses it.
    pub unsafe fn map(&self, mapping: Mapping) -> Result<Arc<Allocation>, Error> {
        let Mapping { address, host, size, kind, permission, .. } = mapping;
        let id = self.allocations_made.fetch_add(1, Relaxed) + 1;
        let end = address.checked_add(size).ok_or_else(|| Error::Range(MapError::OutOfRange.to_string()))?;
        // Under a driver, the runtime writes to device memory unseen.
        let is_tracked = self.tracks_writes && kind == MemoryKind::Device && permission != Permission::All;
        let written = is_tracked.then(|| Arc::new(Written::new(address..end)));
        let allocation = Arc::new(Allocation::new(id, mapping, written));
        if size == 0 {
            return Ok(allocation);
        }
        let taken = if kind.takes_capacity() { size } else { 0 };
        self.available
            .fetch_update(Relaxed, Relaxed, |available| available.checked_sub(taken))
            .map_err(|available| Error::OutOfMemory { wanted: size, available })?;
        // SAFETY: the caller's promise, and the region keeps the allocation.
        let region = unsafe { Region::new(address, host, size, permission, allocation.clone()) };
        let Err(error) = self.space.map(region) else { return Ok(allocation) };
        self.available.fetch_add(taken, Relaxed);
        Err(match error {
            MapError::Overlap(address) => Error::AlreadyMapped { address },
            MapError::OutOfRange => Error::Range(error.to_string()),
        })
    }

    pub fn find(&self, address: u64) -> Option<Arc<Allocation>> {
        Allocation::of(&*self.space.find(address)?)
    }

    /// Takes an allocation from the kernels' sight. Freeing it again does nothing.
    pub fn free(&self, allocation: &Allocation) {
        let &Allocation { id, address, size, kind, .. } = allocation;
        let mut freed = lock(&self.freed);
        if self.find(address).is_some_and(|found| found.id == id) {
            self.space.unmap(address);
            self.available.fetch_add(if kind.takes_capacity() { size } else { 0 }, Relaxed);
            freed.truncate(FREED_REMEMBERED - 1);
            freed.push_front(Freed { address, size, kind });
        }
    }

    /// Every allocation, by address.
    pub fn allocations(&self) -> impl Iterator<Item = Arc<Allocation>> {
        let above = |address| {
            let [_, above] = self.space.neighbours(address);
            above
        };
        std::iter::successors(above(0), move |region| above(region.start()))
            .filter_map(|region| Allocation::of(&region))
    }

    /// Frees what the program allocated or registered.
    pub fn free_all(&self) {
        let programs = self.allocations().filter(|found| found.is_owned() || found.kind == MemoryKind::Registered);
        programs.filter(|found| found.retire()).for_each(|allocation| self.free(&allocation));
    }

    /// The latest freed allocation that held `address`.
    pub fn freed_at(&self, address: u64) -> Option<Freed> {
        lock(&self.freed).iter().find(|freed| address.wrapping_sub(freed.address) < freed.size).copied()
    }
}
