//! One range of memory that kernels can reach.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use wavetank_check::Written;
use wavetank_engine::{Audience, Permission, Region};

use super::{Loan, Mapping, Pages, SharedFile};
use crate::CallSite;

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
    /// Physical memory that `hipMemMap` has put at reserved addresses.
    Mapped,
    /// `malloc` or `new` in a kernel.
    Heap,
    /// Another process's, opened by its IPC handle.
    Imported,
    /// A segment of a loaded code object.
    Module,
    /// The device's own use.
    Runtime,
}

impl MemoryKind {
    /// Whether it would be in the GPU's memory, out of the host's sight.
    pub fn is_on_device(self) -> bool {
        matches!(self, Self::Device | Self::Tensor | Self::Mapped | Self::Heap | Self::Imported | Self::Module)
    }

    /// Its name in stored files.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Device => "device",
            Self::Managed => "managed",
            Self::Host => "pinned",
            Self::Registered => "registered",
            Self::Tensor => "tensor",
            Self::Mapped => "mapped",
            Self::Heap => "heap",
            Self::Imported => "imported",
            Self::Module => "module",
            Self::Runtime => "runtime",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        use MemoryKind::*;
        let all = [Device, Managed, Host, Registered, Tensor, Mapped, Heap, Imported, Module, Runtime];
        all.into_iter().find(|kind| kind.name() == name)
    }

    pub(super) fn takes_capacity(self) -> bool {
        matches!(self, Self::Device | Self::Managed | Self::Tensor | Self::Heap | Self::Module)
    }

    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Device => "device buffer",
            Self::Managed => "managed buffer",
            Self::Host => "pinned host buffer",
            Self::Registered => "registered host range",
            Self::Tensor => "tensor storage",
            Self::Mapped => "mapped range",
            Self::Heap => "heap block",
            Self::Imported => "imported buffer",
            Self::Module => "module segment",
            Self::Runtime => "runtime buffer",
        }
    }
}

/// The tensor that a storage was made for.
#[derive(Debug)]
pub struct TensorType {
    /// Such as `float32`.
    pub element: String,
    /// Its lengths.
    pub shape: Vec<u64>,
}

/// What reports say of an allocation, besides its kind and its size.
#[derive(Clone, Debug, Default)]
pub struct Pedigree {
    /// Where the host asked for it.
    pub call: Option<Arc<dyn CallSite>>,
    /// What it holds.
    pub tensor: Option<Arc<TensorType>>,
}

/// A range that kernels can reach. Its memory lasts as long as any reference to it, even after it is freed.
#[derive(Debug)]
pub struct Allocation {
    /// Never reused, although addresses are.
    pub id: u64,
    /// The GPU that it was made on.
    pub ordinal: usize,
    /// The guest address of the first byte.
    pub address: u64,
    /// In bytes, exactly as was asked for.
    pub size: u64,
    /// Where it came from.
    pub kind: MemoryKind,
    /// The flags that the program allocated it with.
    pub flags: u32,
    /// Kept only while uninitialised values are looked for, and only where the host cannot write.
    pub(crate) written: Option<Arc<Written>>,
    pub(crate) pedigree: Pedigree,
    pub(super) permission: Permission,
    pub(super) audience: Arc<Audience>,
    pub(super) follows_peers: bool,
    /// What holds its bytes, once other processes can have them.
    pub(super) shared: OnceLock<SharedFile>,
    pub(super) is_exported: AtomicBool,
    host: *mut u8,
    retired: AtomicBool,
    internal: AtomicBool,
    pub(super) pages: Option<Arc<Pages>>,
    _loan: Option<Loan>,
}

// SAFETY: `host` is plain memory that lives as long as the allocation, and only raw pointers reach it.
unsafe impl Send for Allocation {}
// SAFETY: as above.
unsafe impl Sync for Allocation {}

impl Allocation {
    /// The flags of device memory that no cache holds.
    pub const UNCACHED: u32 = 3;

    pub(super) fn new(
        id: u64,
        ordinal: usize,
        mapping: Mapping,
        written: Option<Arc<Written>>,
        audience: Audience,
    ) -> Self {
        Self {
            id,
            ordinal,
            permission: mapping.permission,
            audience: Arc::new(audience),
            follows_peers: mapping.gpus.is_none() && mapping.kind.is_on_device(),
            shared: OnceLock::new(),
            is_exported: AtomicBool::new(false),
            address: mapping.address,
            size: mapping.size,
            kind: mapping.kind,
            flags: mapping.flags,
            written,
            pedigree: mapping.pedigree,
            host: mapping.host,
            retired: AtomicBool::new(false),
            internal: AtomicBool::new(false),
            pages: mapping.pages,
            _loan: mapping.loan,
        }
    }

    /// Where the host finds `length` bytes at `offset`, if they lie within.
    pub fn host(&self, offset: u64, length: u64) -> Option<*mut u8> {
        (offset.checked_add(length)? <= self.size).then(|| self.host.wrapping_add(offset as usize))
    }

    /// Says that `length` bytes at `host` are about to be written.
    pub(super) fn will_fill(&self, host: *mut u8, length: usize) {
        if let Some(pages) = &self.pages {
            pages.will_fill(host, length);
        }
    }

    /// Makes all of it count as written, for a runtime that promises zeros.
    pub fn mark_written(&self) {
        if let Some(written) = &self.written {
            written.copy(self.address, self.size, None);
        }
    }

    /// Says that it is a runtime's own, such as a hostcall buffer, so that no race is looked for in it.
    pub fn mark_internal(&self) {
        self.internal.store(true, Relaxed);
    }

    pub(crate) fn is_internal(&self) -> bool {
        self.kind == MemoryKind::Runtime || self.internal.load(Relaxed)
    }

    /// Whether it was asked to be uncached, with `hipDeviceMallocUncached`.
    pub(crate) fn is_uncached(&self) -> bool {
        self.kind.is_on_device() && self.flags == Self::UNCACHED
    }

    /// Whether kernels and transfers may write to it.
    pub fn is_writable(&self) -> bool {
        matches!(self.permission, Permission::Write | Permission::All)
    }

    /// Whether the program allocated it, and so may free it.
    pub fn is_owned(&self) -> bool {
        matches!(self.kind, MemoryKind::Device | MemoryKind::Managed | MemoryKind::Host)
    }

    /// Takes the right to free it, which only the first caller gets. A reset leaves it to that caller.
    pub fn retire(&self) -> bool {
        !self.retired.swap(true, Relaxed)
    }

    /// Makes [planned](crate::Device::plan) memory count as allocated again. Says whether it had been retired.
    pub fn revive(&self) -> bool {
        self.retired.swap(false, Relaxed)
    }

    /// Whether it counts as freed, although the work that frees it may still be queued.
    pub fn is_retired(&self) -> bool {
        self.retired.load(Relaxed)
    }

    /// Forgets what it holds, and gives its pages back to the machine.
    pub(super) fn discard(&self) {
        if let Some(pages) = &self.pages {
            pages.discard();
        }
        if let Some(written) = &self.written {
            let unwritten = Written::new(self.address..self.address + self.size);
            written.copy(self.address, self.size, Some((&unwritten, self.address)));
        }
    }

    pub(crate) fn of(region: &Region) -> Option<Arc<Self>> {
        region.owner().downcast_ref::<Arc<Self>>().cloned()
    }
}
