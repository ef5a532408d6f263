//! The map from guest addresses to host memory. A kernel can reach nothing that is not in it.

use std::{
    any::Any,
    collections::BTreeMap,
    fmt,
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard, atomic::AtomicU64},
};

use super::Audience;
use crate::fault::Position;

/// The flat address of a workgroup's LDS. The aperture is 4 GiB long.
pub const SHARED_APERTURE: u64 = 1 << 48;
/// The flat address of a lane's scratch. The aperture is 4 GiB long.
pub const PRIVATE_APERTURE: u64 = 2 << 48;
/// Where a buffer resource finds the wave's scratch on targets that use one. No host allocation lies this high.
pub(crate) const SCRATCH_BACKING: u64 = 0xf000 << 32;
/// Where a flat address of scratch has the lane, on a GPU whose addresses name their owner.
pub(crate) const SCRATCH_LANE_SHIFT: u32 = 52;

/// The flat address of the scratch of a wave's first lane, on such a GPU. Code tells scratch by the top six bits. Those
/// below the lane tell the wave from most others, so that an access to another's scratch faults.
pub(crate) fn own_scratch(position: Position) -> u64 {
    let [x, y, z] = position.workgroup;
    let workgroup = x.wrapping_add(y << 7).wrapping_add(z << 11) % (1 << 15);
    1 << 61 | u64::from(workgroup << 5 | position.wave) << 32
}

/// What kernels may do with a region, besides reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    /// Nothing more.
    Read,
    /// Write it.
    Write,
    /// Run it.
    Execute,
    /// Both, for memory whose use is not known.
    All,
}

/// One allocation, as kernels see it.
pub struct Region {
    start: u64,
    len: u64,
    host: *mut u8,
    permission: Permission,
    /// Without one, every GPU reaches it.
    pub(super) audience: Option<Arc<Audience>>,
    owner: Box<dyn Any + Send + Sync>,
}

// SAFETY: `host` is valid on every thread while the region lives, by the contract of `Region::new`.
unsafe impl Send for Region {}
// SAFETY: as above. Guest memory is only ever reached through raw pointers, never through references.
unsafe impl Sync for Region {}

impl Region {
    /// Shows `len` bytes at `host` to kernels at the address `start`. The region drops `owner` when the last user,
    /// which may be a running [time slice](crate::Grid::run_slice), lets go of it.
    ///
    /// # Safety
    /// The bytes must stay readable, and writable if `permission` allows it, until `owner` is dropped. So must the
    /// rest of the aligned dword that holds the last of them, whose value a narrow atomic leaves as it is.
    pub unsafe fn new(
        start: u64,
        host: *mut u8,
        len: u64,
        permission: Permission,
        owner: impl Any + Send + Sync,
    ) -> Self {
        Self { start, len, host, permission, audience: None, owner: Box::new(owner) }
    }

    /// Shows it only to `audience`.
    pub fn for_audience(self, audience: Arc<Audience>) -> Self {
        Self { audience: Some(audience), ..self }
    }

    /// A region at `start` that owns a copy of `bytes`.
    pub fn from_bytes(start: u64, bytes: &[u8], permission: Permission) -> Self {
        let word = |chunk: &[u8]| u64::from_ne_bytes(std::array::from_fn(|at| chunk.get(at).copied().unwrap_or(0)));
        let words: Vec<_> = bytes.chunks(8).map(|chunk| AtomicU64::new(word(chunk))).collect();
        // SAFETY: the vector's buffer does not move with it, and atomics may be written through a shared pointer.
        unsafe { Self::new(start, words.as_ptr() as *mut u8, bytes.len() as u64, permission, words) }
    }

    /// The first guest address.
    pub fn start(&self) -> u64 {
        self.start
    }

    /// The guest address just past the end.
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.len)
    }

    /// The host address of the first byte.
    pub fn host(&self) -> *mut u8 {
        self.host
    }

    /// Whether kernels may write here.
    pub fn is_writable(&self) -> bool {
        matches!(self.permission, Permission::Write | Permission::All)
    }

    /// Whether kernels may run what is here.
    pub fn is_executable(&self) -> bool {
        matches!(self.permission, Permission::Execute | Permission::All)
    }

    /// What was given to [`Region::new`].
    pub fn owner(&self) -> &(dyn Any + Send + Sync) {
        &*self.owner
    }

    /// Fills `bytes` from `address` on, as far as the region goes, and says how far that was.
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> usize {
        if !(self.start..self.end()).contains(&address) {
            return 0;
        }
        let count = (self.end() - address).min(bytes.len() as u64) as usize;
        // SAFETY: the range was just checked to lie in the region.
        unsafe { self.host.add((address - self.start) as usize).copy_to(bytes.as_mut_ptr(), count) };
        count
    }

    /// Changes the bytes from `address` on, as far as the region goes and may be written, and says how far that was.
    pub fn write(&self, address: u64, bytes: &[u8]) -> usize {
        if !self.is_writable() || !(self.start..self.end()).contains(&address) {
            return 0;
        }
        let count = (self.end() - address).min(bytes.len() as u64) as usize;
        // SAFETY: the range was just checked to lie in the region, which is writable.
        unsafe { self.host.add((address - self.start) as usize).copy_from(bytes.as_ptr(), count) };
        count
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Region({:#x}..{:#x}, {:?})", self.start, self.end(), self.permission)
    }
}

/// Why a region cannot be mapped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MapError {
    /// Part of it is taken.
    #[error("the range overlaps the allocation at {0:#x}")]
    Overlap(u64),
    /// It is empty, or reaches the addresses that are kept for scratch and LDS.
    #[error("the range is empty or lies outside the GPU's address space")]
    OutOfRange,
}

/// The regions of a machine, whose GPUs have the same addresses, as one of those GPUs sees them.
#[derive(Debug, Default)]
pub struct AddressSpace {
    regions: Arc<RwLock<BTreeMap<u64, Arc<Region>>>>,
    pub(super) ordinal: usize,
}

impl AddressSpace {
    /// The same regions, for the kernels of another GPU.
    pub fn for_gpu(&self, ordinal: usize) -> Self {
        Self { regions: self.regions.clone(), ordinal }
    }

    /// The region that holds `address`, if this GPU's kernels can reach it.
    pub fn find_reachable(&self, address: u64) -> Option<Arc<Region>> {
        self.find(address).filter(|region| region.audience.as_ref().is_none_or(|it| it.readers().has(self.ordinal)))
    }

    fn regions(&self) -> RwLockReadGuard<'_, BTreeMap<u64, Arc<Region>>> {
        self.regions.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds a region. Running kernels see it at once.
    pub fn map(&self, region: Region) -> Result<Arc<Region>, MapError> {
        if region.len == 0 || region.end() > SCRATCH_BACKING {
            return Err(MapError::OutOfRange);
        }
        let mut regions = self.regions.write().unwrap_or_else(PoisonError::into_inner);
        match regions.range(..region.end()).next_back() {
            Some((&start, below)) if below.end() > region.start => Err(MapError::Overlap(start)),
            _ => Ok(regions.entry(region.start).or_insert(Arc::new(region)).clone()),
        }
    }

    /// Removes the region that starts at `start`. A time slice that is using it keeps it until that time slice ends.
    pub fn unmap(&self, start: u64) -> Option<Arc<Region>> {
        self.regions.write().unwrap_or_else(PoisonError::into_inner).remove(&start)
    }

    /// The region that holds `address`, whichever GPUs can reach it.
    pub fn find(&self, address: u64) -> Option<Arc<Region>> {
        let regions = self.regions();
        regions.range(..=address).next_back().map(|(_, region)| region).filter(|region| address < region.end()).cloned()
    }

    /// The last region that starts at or below `address`, and the first that starts above it.
    pub fn neighbours(&self, address: u64) -> [Option<Arc<Region>>; 2] {
        let regions = self.regions();
        let above = regions.range(address.saturating_add(1)..).next();
        [regions.range(..=address).next_back(), above].map(|entry| entry.map(|(_, region)| region.clone()))
    }
}
