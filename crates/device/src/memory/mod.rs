//! Allocations, and the map that shows them to kernels.

mod addresses;
mod allocation;
mod pages;
mod transfer;

use std::{
    any::Any,
    collections::VecDeque,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use addresses::Addresses;
pub use allocation::{Allocation, MemoryKind, Pedigree, TensorType};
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

/// What keeps lent memory alive until it is dropped.
pub type Loan = Box<dyn Any + Send + Sync>;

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
    pub loan: Option<Loan>,
    /// Its bytes hold no value yet, and only kernels, transfers and operators can give them one.
    pub is_unset: bool,
    pub pedigree: Pedigree,
}

impl Mapping {
    /// Writable, at the host's own address.
    pub fn new(host: *mut u8, size: u64, kind: MemoryKind) -> Self {
        let permission = Permission::Write;
        Self {
            address: host as u64,
            host,
            size,
            kind,
            flags: 0,
            permission,
            pages: None,
            loan: None,
            is_unset: false,
            pedigree: Pedigree::default(),
        }
    }
}

/// What is left of a freed allocation.
#[derive(Clone)]
pub(crate) struct Freed {
    pub address: u64,
    pub size: u64,
    pub kind: MemoryKind,
    pub pedigree: Pedigree,
}

/// What is asked of a new allocation.
#[derive(Clone)]
pub struct Request {
    /// In bytes.
    pub size: u64,
    /// What it is for.
    pub kind: MemoryKind,
    /// The program's own flags.
    pub flags: u32,
    /// The host is to have nothing at its address.
    pub is_hidden: bool,
    /// What reports are to say of it.
    pub pedigree: Pedigree,
}

impl Request {
    /// With no flags and no pedigree.
    pub fn new(size: u64, kind: MemoryKind) -> Self {
        Self { size, kind, flags: 0, is_hidden: false, pedigree: Pedigree::default() }
    }
}

/// A framework's own memory.
pub struct Lent {
    /// Where the host finds it.
    pub host: *mut u8,
    /// Whether its bytes hold no value yet.
    pub is_unset: bool,
    /// What keeps it alive.
    pub loan: Loan,
}

pub(crate) struct Memory {
    pub space: Arc<AddressSpace>,
    source: Arc<PageSource>,
    tracks_writes: bool,
    /// Only one thread at a time runs the device's tasks.
    is_single_threaded: bool,
    available: AtomicU64,
    allocations_made: AtomicU64,
    addresses: Addresses,
    freed: Mutex<VecDeque<Freed>>,
}

impl Memory {
    pub fn new(capacity: u64, tracks_writes: bool, is_single_threaded: bool) -> Self {
        Self {
            space: Arc::default(),
            source: Arc::default(),
            tracks_writes,
            is_single_threaded,
            available: AtomicU64::new(capacity),
            allocations_made: AtomicU64::new(0),
            addresses: Addresses::default(),
            freed: Mutex::default(),
        }
    }

    pub fn available(&self) -> u64 {
        self.available.load(Relaxed)
    }

    /// An address that has long been unused, with nothing near it or near `size` bytes on.
    pub fn spare_address(&self, size: u64) -> Result<u64, Error> {
        let no_room = || Error::Range(format!("no device addresses are left for {size} bytes"));
        self.addresses.choose(&self.space, size).ok_or_else(no_room)
    }

    /// Pages for an allocation of `kind`, if there is room. [`Memory::map`] is what takes the room.
    pub fn pages(&self, size: u64, kind: MemoryKind) -> Result<Arc<Pages>, Error> {
        let available = if kind.takes_capacity() { self.available() } else { pages::physical_memory() };
        let places = std::iter::from_fn(|| self.spare_address(size).ok());
        let pages = (size <= available).then(|| self.source.take(size, places)).flatten();
        pages.map(Arc::new).ok_or(Error::OutOfMemory { wanted: size, available })
    }

    pub fn allocate(&self, request: Request) -> Result<Arc<Allocation>, Error> {
        let Request { size, kind, flags, is_hidden, pedigree } = request;
        let pages = self.pages(size, kind)?;
        let host = pages.start();
        let address = if is_hidden { self.spare_address(size)? } else { host as u64 };
        let is_unset = kind == MemoryKind::Device;
        let mapping =
            Mapping { address, flags, pages: Some(pages), is_unset, pedigree, ..Mapping::new(host, size, kind) };
        // SAFETY: the allocation keeps the pages.
        unsafe { self.map(mapping) }
    }

    /// Zeroed memory at a guest address of the caller's choice, aligned on the host as that is.
    pub fn allocate_at(&self, address: u64, size: u64, kind: MemoryKind) -> Result<Arc<Allocation>, Error> {
        const ALIGNMENT: u64 = 256;
        let pages = self.pages(size + address % ALIGNMENT, kind)?;
        let host = pages.start().wrapping_add((address % ALIGNMENT) as usize);
        let is_unset = kind == MemoryKind::Device;
        // SAFETY: the bytes are part of the pages, which the allocation keeps.
        unsafe { self.map(Mapping { address, is_unset, pages: Some(pages), ..Mapping::new(host, size, kind) }) }
    }

    /// Shows a framework's memory to kernels.
    ///
    /// # Safety
    /// Its bytes must stay valid until its loan is dropped.
    pub unsafe fn lend(&self, request: Request, lent: Lent) -> Result<Arc<Allocation>, Error> {
        let Request { size, kind, flags, is_hidden, pedigree } = request;
        let Lent { host, is_unset, loan } = lent;
        let address = if is_hidden { self.spare_address(size)? } else { host as u64 };
        let mapping =
            Mapping { address, flags, loan: Some(loan), is_unset, pedigree, ..Mapping::new(host, size, kind) };
        // SAFETY: the allocation keeps the loan.
        unsafe { self.map(mapping) }
    }

    /// Makes an allocation of `mapping`.
    ///
    /// # Safety
    /// Its bytes must be part of its pages, or else stay valid until the allocation is freed and no task uses it.
    pub unsafe fn map(&self, mapping: Mapping) -> Result<Arc<Allocation>, Error> {
        let Mapping { address, host, size, kind, permission, .. } = mapping;
        let id = self.allocations_made.fetch_add(1, Relaxed) + 1;
        let end = address.checked_add(size).ok_or_else(|| Error::Range(MapError::OutOfRange.to_string()))?;
        let is_tracked = self.tracks_writes && mapping.is_unset;
        let written = is_tracked.then(|| Arc::new(Written::new(address..end)));
        // The host may make atomics in fine-grained memory, which has flags, and in what the driver maps.
        let is_coarse =
            mapping.flags == 0 && (kind == MemoryKind::Tensor || kind == MemoryKind::Device && mapping.is_unset);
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
        let Err(error) = self.space.map(region.exclusive(is_coarse && self.is_single_threaded)) else {
            self.addresses.count(address, 1);
            return Ok(allocation);
        };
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
            self.addresses.count(address, -1);
            freed.truncate(FREED_REMEMBERED - 1);
            freed.push_front(Freed { address, size, kind, pedigree: allocation.pedigree.clone() });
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
        lock(&self.freed).iter().find(|freed| address.wrapping_sub(freed.address) < freed.size).cloned()
    }
}
