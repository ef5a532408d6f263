//! Allocations, and the map that shows them to kernels.

mod addresses;
mod allocation;
mod heap;
mod pages;
mod peers;
mod sharing;
mod transfer;
mod virtual_memory;

use std::{
    any::Any,
    collections::{BTreeMap, VecDeque},
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use addresses::Addresses;
pub use allocation::{Allocation, MemoryKind, Pedigree, TensorType};
pub(crate) use heap::{Heap, builtins};
use pages::PageSource;
pub(crate) use pages::Pages;
pub use pages::physical_memory;
pub use sharing::{SharedFile, Ticket};
pub use transfer::{Layout, Place, Transfer};
pub use virtual_memory::{Access, Physical, Reservation};
use wavetank_check::Written;
use wavetank_engine::{AddressSpace, Audience, GpuSet, MapError, Permission, Region};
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
    /// As in a [`Request`].
    pub gpus: Option<GpuSet>,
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
            gpus: None,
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
    /// The GPUs that reach it. Otherwise all reach the host's memory, and a GPU's own follows its peers' access.
    pub gpus: Option<GpuSet>,
}

impl Request {
    /// With no flags and no pedigree.
    pub fn new(size: u64, kind: MemoryKind) -> Self {
        Self { size, kind, flags: 0, is_hidden: false, pedigree: Pedigree::default(), gpus: None }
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

/// What the GPUs of a machine have in common.
struct Common {
    source: Arc<PageSource>,
    tracks_writes: bool,
    /// Only one thread at a time runs the machine's tasks.
    is_single_threaded: bool,
    /// The bytes that each GPU has in use.
    used: Vec<AtomicU64>,
    /// The GPUs that have access to each one's memory, which include itself.
    peers: Mutex<Vec<GpuSet>>,
    allocations_made: AtomicU64,
    addresses: Addresses,
    freed: Mutex<VecDeque<Freed>>,
    /// The allocations that come and go at one address, by that address.
    planned: Mutex<BTreeMap<u64, Weak<Allocation>>>,
}

/// A machine's memory, as one GPU has it. It finds and frees the allocations of all, and makes its own.
pub(crate) struct Memory {
    pub space: Arc<AddressSpace>,
    pub ordinal: usize,
    capacity: u64,
    common: Arc<Common>,
}

impl Memory {
    /// One for each of `capacities`.
    pub fn of_machine(capacities: &[u64], tracks_writes: bool, is_single_threaded: bool) -> Vec<Arc<Self>> {
        let space = AddressSpace::default();
        let common = Arc::new(Common {
            source: Arc::default(),
            tracks_writes,
            is_single_threaded,
            used: capacities.iter().map(|_| AtomicU64::new(0)).collect(),
            peers: Mutex::new((0..capacities.len()).map(GpuSet::only).collect()),
            allocations_made: AtomicU64::new(0),
            addresses: Addresses::default(),
            freed: Mutex::default(),
            planned: Mutex::default(),
        });
        let of_gpu = |(ordinal, &capacity)| {
            Arc::new(Self { space: Arc::new(space.for_gpu(ordinal)), ordinal, capacity, common: common.clone() })
        };
        capacities.iter().enumerate().map(of_gpu).collect()
    }

    /// How many GPUs the machine has.
    pub fn gpus(&self) -> usize {
        self.common.used.len()
    }

    /// Whether any other GPU has memory in use.
    pub fn has_neighbours(&self) -> bool {
        self.common.used.iter().enumerate().any(|(ordinal, used)| ordinal != self.ordinal && used.load(Relaxed) > 0)
    }

    pub fn available(&self) -> u64 {
        self.capacity.saturating_sub(self.common.used[self.ordinal].load(Relaxed))
    }

    fn take_capacity(&self, size: u64) -> Result<(), Error> {
        let grown = |used: u64| used.checked_add(size).filter(|&used| size == 0 || used <= self.capacity);
        let taken = self.common.used[self.ordinal].fetch_update(Relaxed, Relaxed, grown);
        taken.map(drop).map_err(|_| Error::OutOfMemory { wanted: size, available: self.available() })
    }

    fn return_capacity(&self, ordinal: usize, size: u64) {
        self.common.used[ordinal].fetch_sub(size, Relaxed);
    }

    /// An address that has long been unused, with nothing near it or near `size` bytes on.
    pub fn spare_address(&self, size: u64) -> Result<u64, Error> {
        let no_room = || Error::Range(format!("no device addresses are left for {size} bytes"));
        self.common.addresses.choose(&self.space, size).ok_or_else(no_room)
    }

    /// Pages for an allocation of `kind`, if there is room. [`Memory::map`] is what takes the room.
    pub fn pages(&self, size: u64, kind: MemoryKind) -> Result<Arc<Pages>, Error> {
        let available = if kind.takes_capacity() { self.available() } else { pages::physical_memory() };
        let places = std::iter::from_fn(|| self.spare_address(size).ok());
        let pages = (size <= available).then(|| self.common.source.take(size, places)).flatten();
        pages.map(Arc::new).ok_or(Error::OutOfMemory { wanted: size, available })
    }

    fn mapping_for(&self, request: Request) -> Result<Mapping, Error> {
        let Request { size, kind, flags, is_hidden, pedigree, gpus } = request;
        let pages = self.pages(size, kind)?;
        let host = pages.start();
        let address = if is_hidden { self.spare_address(size)? } else { host as u64 };
        // Flags ask for fine-grained memory, which the host can write unseen.
        let is_unset = matches!(kind, MemoryKind::Device | MemoryKind::Heap) && flags == 0;
        Ok(Mapping { address, flags, pages: Some(pages), is_unset, pedigree, gpus, ..Mapping::new(host, size, kind) })
    }

    pub fn allocate(&self, request: Request) -> Result<Arc<Allocation>, Error> {
        // SAFETY: the allocation keeps the pages.
        unsafe { self.map(self.mapping_for(request)?) }
    }

    /// An allocation that has its address, but that kernels reach only from [`begin`](Self::begin) until it is freed.
    pub fn plan(&self, request: Request) -> Result<Arc<Allocation>, Error> {
        // Only the host's own mapping keeps the address from being given out while the allocation is away.
        let allocation = self.new_allocation(self.mapping_for(Request { is_hidden: false, ..request })?)?;
        allocation.retire();
        let mut planned = lock(&self.common.planned);
        planned.retain(|_, allocation| allocation.strong_count() > 0);
        planned.insert(allocation.address, Arc::downgrade(&allocation));
        Ok(allocation)
    }

    /// The planned allocation that holds `address`, whether or not kernels can reach it now.
    pub fn find_planned(&self, address: u64) -> Option<Arc<Allocation>> {
        let planned = lock(&self.common.planned);
        let (_, below) = planned.range(..=address).next_back()?;
        below.upgrade().filter(|below| address - below.address < below.size)
    }

    /// Shows a planned allocation to kernels, unless they see it already. Room was looked for when this was queued.
    pub fn begin(&self, allocation: &Arc<Allocation>) {
        // SAFETY: a planned allocation keeps its pages.
        if unsafe { self.show(allocation) }.is_ok() {
            self.common.used[allocation.ordinal].fetch_add(allocation.size, Relaxed);
        }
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
        let Request { size, kind, flags, is_hidden, pedigree, gpus } = request;
        let Lent { host, is_unset, loan } = lent;
        let address = if is_hidden { self.spare_address(size)? } else { host as u64 };
        let mapping =
            Mapping { address, flags, loan: Some(loan), is_unset, pedigree, gpus, ..Mapping::new(host, size, kind) };
        // SAFETY: the allocation keeps the loan.
        unsafe { self.map(mapping) }
    }

    /// Makes an allocation of `mapping`.
    ///
    /// # Safety
    /// Its bytes must be part of its pages, or else stay valid until the allocation is freed and no task uses it.
    pub unsafe fn map(&self, mapping: Mapping) -> Result<Arc<Allocation>, Error> {
        let allocation = self.new_allocation(mapping)?;
        if allocation.size > 0 {
            let taken = if allocation.kind.takes_capacity() { allocation.size } else { 0 };
            self.take_capacity(taken)?;
            // SAFETY: the caller's promise.
            unsafe { self.show(&allocation) }.inspect_err(|_| self.return_capacity(self.ordinal, taken))?;
        }
        Ok(allocation)
    }

    fn new_allocation(&self, mapping: Mapping) -> Result<Arc<Allocation>, Error> {
        let Mapping { address, size, .. } = mapping;
        let id = self.common.allocations_made.fetch_add(1, Relaxed) + 1;
        let end = address.checked_add(size).ok_or_else(|| Error::Range(MapError::OutOfRange.to_string()))?;
        let is_tracked = self.common.tracks_writes && mapping.is_unset;
        let written = is_tracked.then(|| Arc::new(Written::new(address..end)));
        // The host may make atomics in fine-grained memory, which has flags, and in what the driver maps.
        let is_own = mapping.kind == MemoryKind::Tensor || mapping.kind == MemoryKind::Device && mapping.is_unset;
        let is_exclusive = is_own && mapping.flags == 0 && self.common.is_single_threaded;
        let audience = Audience::new(mapping.gpus.unwrap_or(GpuSet::ALL), is_exclusive);
        Ok(Arc::new(Allocation::new(id, self.ordinal, mapping, written, audience)))
    }

    /// # Safety
    /// As for [`map`](Self::map).
    unsafe fn show(&self, allocation: &Arc<Allocation>) -> Result<(), Error> {
        let Allocation { address, size, permission, .. } = **allocation;
        let host = allocation.host(0, 0).expect("it holds its start");
        // SAFETY: the caller's promise, and the region keeps the allocation.
        let region = unsafe { Region::new(address, host, size, permission, allocation.clone()) };
        // Held until it is in the map, so that no change of access can miss it.
        let peers = lock(&self.common.peers);
        allocation.follow(&peers);
        match self.space.map(region.for_audience(allocation.audience.clone())) {
            Ok(_) => self.common.addresses.count(address, 1),
            Err(MapError::Overlap(address)) => return Err(Error::AlreadyMapped { address }),
            Err(error) => return Err(Error::Range(error.to_string())),
        }
        Ok(())
    }

    pub fn find(&self, address: u64) -> Option<Arc<Allocation>> {
        Allocation::of(&*self.space.find(address)?)
    }

    /// Takes an allocation from the kernels' sight. Freeing it again does nothing.
    pub fn free(&self, allocation: &Allocation) {
        let &Allocation { id, address, size, kind, .. } = allocation;
        let mut freed = lock(&self.common.freed);
        if self.find(address).is_some_and(|found| found.id == id) {
            self.space.unmap(address);
            self.return_capacity(allocation.ordinal, if kind.takes_capacity() { size } else { 0 });
            self.common.addresses.count(address, -1);
            freed.truncate(FREED_REMEMBERED - 1);
            freed.push_front(Freed { address, size, kind, pedigree: allocation.pedigree.clone() });
            if self.find_planned(address).is_some() {
                allocation.discard();
            }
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

    /// Frees what the program allocated or registered on this GPU.
    pub fn free_all(&self) {
        let is_programs = |kind| matches!(kind, MemoryKind::Registered | MemoryKind::Heap);
        let programs = self.allocations().filter(|found| found.is_owned() || is_programs(found.kind));
        let own = programs.filter(|found| found.ordinal == self.ordinal);
        own.filter(|found| found.retire()).for_each(|allocation| self.free(&allocation));
    }

    /// Whether `address` lies in pages that were taken for an allocation, live or freed.
    pub fn has_pages_at(&self, address: u64) -> bool {
        self.common.source.holds(address)
    }

    /// The latest freed allocation that held `address`.
    pub fn freed_at(&self, address: u64) -> Option<Freed> {
        lock(&self.common.freed).iter().find(|freed| address.wrapping_sub(freed.address) < freed.size).cloned()
    }
}
