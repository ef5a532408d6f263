//! Allocations, and the map that shows them to kernels.

use std::{
    collections::VecDeque,
    ops::Range,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use wavetank_check::Written;
use wavetank_engine::{AddressSpace, MapError, Permission, Region};
use wavetank_system::lock;

use crate::{
    Error,
    pages::{self, PageSource, Pages},
};

/// How many freed allocations a fault report can still name.
const FREED_REMEMBERED: usize = 256;

/// The guest addresses of tensors. Linux gives programs nothing here unless they ask.
const TENSOR_ADDRESSES: Range<u64> = 0x2000 << 32..0x5000 << 32;
/// Tensors lie at least this far apart, however close the host's allocator has put them.
const TENSOR_GAP: u64 = 256 << 20;

/// Where an allocation came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    /// `hipMalloc`.
    Device,
    /// `hipMallocManaged`.
    Managed,
    /// `hipHostMalloc`.
    Host,
    /// The program's own memory, lent to the device.
    Registered,
    /// A tensor's storage: the program's own memory, which kernels see at another address.
    Tensor,
    /// A segment of a loaded code object.
    Module,
    /// The device's own use.
    Runtime,
}

impl MemoryKind {
    /// Whether it would be in the GPU's memory, out of the host's sight.
    pub fn is_on_device(self) -> bool {
        matches!(self, Self::Device | Self::Tensor | Self::Module)
    }

    const NAMES: [(Self, &str); 7] = [
        (Self::Device, "device"),
        (Self::Managed, "managed"),
        (Self::Host, "pinned"),
        (Self::Registered, "registered"),
        (Self::Tensor, "tensor"),
        (Self::Module, "module"),
        (Self::Runtime, "runtime"),
    ];

    /// Its name in stored files.
    pub(crate) fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|entry| entry.1 == name).map(|entry| entry.0)
    }

    fn takes_capacity(self) -> bool {
        matches!(self, Self::Device | Self::Managed | Self::Module)
    }

    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Device => "device buffer",
            Self::Managed => "managed buffer",
            Self::Host => "pinned host buffer",
            Self::Registered => "registered host range",
            Self::Tensor => "tensor storage",
            Self::Module => "module segment",
            Self::Runtime => "runtime buffer",
        }
    }
}

/// A range that kernels can reach. Its memory lasts as long as any reference to it, even after it is freed.
#[derive(Debug)]
pub struct Allocation {
    /// Never reused, although addresses are.
    pub id: u64,
    /// The guest address of the first byte.
    pub address: u64,
    /// In bytes, exactly as was asked for.
    pub size: u64,
    /// Where it came from.
    pub kind: MemoryKind,
    /// The front door's own flags.
    pub flags: u32,
    /// Kept only while uninitialised values are looked for, and only where the host cannot write.
    pub(crate) written: Option<Arc<Written>>,
    host: *mut u8,
    retired: AtomicBool,
    internal: AtomicBool,
    _pages: Option<Arc<Pages>>,
}

// SAFETY: `host` is plain memory that lives as long as the allocation, and only raw pointers reach it.
unsafe impl Send for Allocation {}
// SAFETY: as above.
unsafe impl Sync for Allocation {}

impl Allocation {
    /// Where the host finds `length` bytes at `offset`, if they lie within.
    pub fn host(&self, offset: u64, length: u64) -> Option<*mut u8> {
        (offset.checked_add(length)? <= self.size).then(|| self.host.wrapping_add(offset as usize))
    }

    /// Makes all of it count as written, for a front door that promises zeros.
    pub fn mark_written(&self) {
        self.written.as_ref().inspect(|written| written.copy(self.address, self.size, None));
    }

    /// Says that it is a runtime's own, such as a hostcall buffer, so that no race is looked for in it.
    pub fn mark_internal(&self) {
        self.internal.store(true, Relaxed);
    }

    pub(crate) fn is_internal(&self) -> bool {
        self.kind == MemoryKind::Runtime || self.internal.load(Relaxed)
    }

    /// Whether the program allocated it, and so may free it.
    pub fn is_owned(&self) -> bool {
        matches!(self.kind, MemoryKind::Device | MemoryKind::Managed | MemoryKind::Host)
    }

    /// Takes the right to free it, which only the first caller gets. A reset leaves it to that caller.
    pub fn retire(&self) -> bool {
        !self.retired.swap(true, Relaxed)
    }

    pub(crate) fn of(region: &Region) -> Option<Arc<Self>> {
        region.owner().downcast_ref::<Arc<Self>>().cloned()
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
        let (space, source, allocations_made, tensor_addresses_used, freed) = Default::default();
        Self {
            space,
            source,
            tracks_writes,
            available: capacity.into(),
            allocations_made,
            tensor_addresses_used,
            freed,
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
        // SAFETY: the allocation keeps the pages.
        unsafe { self.map((pages.start() as u64, pages.start()), size, kind, flags, Permission::Write, Some(pages)) }
    }

    /// Zeroed memory at a guest address of the caller's choice, aligned on the host as that is.
    pub fn allocate_at(&self, address: u64, size: u64, kind: MemoryKind) -> Result<Arc<Allocation>, Error> {
        const ALIGNMENT: u64 = 256;
        let pages = self.pages(size + address % ALIGNMENT, kind)?;
        let host = pages.start().wrapping_add((address % ALIGNMENT) as usize);
        // SAFETY: the bytes are part of the pages, which the allocation keeps.
        unsafe { self.map((address, host), size, kind, 0, Permission::Write, Some(pages)) }
    }

    /// Shows `size` bytes at `host` to kernels, at `address`.
    ///
    /// # Safety
    /// They must be part of `pages`, or else stay valid until the allocation is freed and no task uses it.
    pub unsafe fn map(
        &self,
        (address, host): (u64, *mut u8),
        size: u64,
        kind: MemoryKind,
        flags: u32,
        permission: Permission,
        pages: Option<Arc<Pages>>,
    ) -> Result<Arc<Allocation>, Error> {
        let (id, end) = (self.next_id(), address.checked_add(size));
        let end = end.ok_or_else(|| Error::Range(MapError::OutOfRange.to_string()))?;
        // Under a driver, the runtime writes to device memory unseen.
        let is_tracked = self.tracks_writes && kind == MemoryKind::Device && permission != Permission::All;
        let written = is_tracked.then(|| Arc::new(Written::new(address..end)));
        let allocation = Allocation {
            id,
            address,
            size,
            kind,
            flags,
            written,
            host,
            retired: false.into(),
            internal: false.into(),
            _pages: pages,
        };
        // SAFETY: the caller's promise.
        unsafe { self.insert(allocation, permission) }
    }

    /// Shows `size` bytes to kernels, at an address that has long been unused and has nothing near it.
    ///
    /// # Safety
    /// They must stay valid until the allocation is freed and no task uses it.
    pub unsafe fn lend(&self, host: *mut u8, size: u64) -> Result<Arc<Allocation>, Error> {
        let (room, kind) = (TENSOR_ADDRESSES.end - TENSOR_ADDRESSES.start, MemoryKind::Tensor);
        let span = size.min(room).next_multiple_of(TENSOR_GAP) + TENSOR_GAP;
        for _ in 0..room / span {
            let address = TENSOR_ADDRESSES.start + self.tensor_addresses_used.fetch_add(span, Relaxed) % room;
            let [below, _] = self.space.neighbours(address + span - 1);
            if address + span <= TENSOR_ADDRESSES.end && below.is_none_or(|below| below.end() + TENSOR_GAP <= address) {
                let (id, retired) = (self.next_id(), false.into());
                let allocation = Allocation {
                    id,
                    address,
                    size,
                    kind,
                    flags: 0,
                    written: None,
                    host,
                    retired,
                    internal: false.into(),
                    _pages: None,
                };
                // SAFETY: the caller's promise.
                return unsafe { self.insert(allocation, Permission::Write) };
            }
        }
        Err(Error::Range(format!("no device addresses are left for a tensor of {size} bytes")))
    }

    fn next_id(&self) -> u64 {
        self.allocations_made.fetch_add(1, Relaxed) + 1
    }

    /// # Safety
    /// The allocation's memory must stay valid until it is freed and no task uses it.
    unsafe fn insert(&self, allocation: Allocation, permission: Permission) -> Result<Arc<Allocation>, Error> {
        let Allocation { address, size, kind, host, .. } = allocation;
        let allocation = Arc::new(allocation);
        if size == 0 {
            return Ok(allocation);
        }
        let taken = if kind.takes_capacity() { size } else { 0 };
        self.available
            .fetch_update(Relaxed, Relaxed, |available| available.checked_sub(taken))
            .map_err(|available| Error::OutOfMemory { wanted: size, available })?;
        // SAFETY: the caller's promise, and the region keeps the allocation.
        let mapped = self.space.map(unsafe { Region::new(address, host, size, permission, allocation.clone()) });
        mapped.map(|_| allocation).map_err(|error| {
            self.available.fetch_add(taken, Relaxed);
            match error {
                MapError::Overlap(address) => Error::AlreadyMapped { address },
                MapError::OutOfRange => Error::Range(error.to_string()),
            }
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
        let above = |address| self.space.neighbours(address).into_iter().nth(1).flatten();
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
