//! The memory of `malloc` and `new` in kernels.
//!
//! The device library packs small blocks into slabs, where an overrun or a stale pointer would go unnoticed. So the
//! host stands in for the library's two functions, and makes each block an allocation of its own. Code that has lost
//! their symbols or their calling convention, as a translation has, runs the library's allocator after all. That keeps
//! its lists in a [`Heap`], and asks the host for slabs and for large blocks.

use std::sync::{Arc, Weak, atomic::AtomicU64};

use wavetank_engine::{Builtin, FaultKind, Wave};
use wavetank_object::{CodeObject, SymbolKind};

use super::{Mapping, Memory, MemoryKind, Pedigree, Request};
use crate::{Allocation, CallSite, Error, Source, code::Image};

/// The size of the library's lists. Zeros are a heap with no slab.
const LISTS_SIZE: u64 = 128 << 10;
/// The size of a slab, and its alignment.
const SLAB_SIZE: u64 = 2 << 20;
/// A block up to this size comes from the host's own `malloc`, so that it takes no whole page.
const LARGEST_SMALL_BLOCK: u64 = 2048;

/// What the device library's allocator works in.
pub(crate) struct Heap {
    memory: Arc<Memory>,
    pub lists: Arc<Allocation>,
}

impl Heap {
    pub fn new(memory: &Arc<Memory>) -> Result<Self, Error> {
        Ok(Self { memory: memory.clone(), lists: memory.allocate(Request::new(LISTS_SIZE, MemoryKind::Runtime))? })
    }

    /// Answers the library, which gives an address to free, or else a size to allocate.
    pub fn serve(&self, address: u64, size: u64) -> Result<u64, FaultKind> {
        if address != 0 {
            return self.memory.free_block(address).map(|()| 0);
        }
        let Ok(block) = self.memory.allocate_block(size, Pedigree::default()) else { return Ok(0) };
        if size == SLAB_SIZE {
            // Its blocks pass from wave to wave through the library's own atomics.
            block.mark_internal();
        }
        Ok(block.address)
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        self.memory.free(&self.lists);
    }
}

impl Memory {
    fn allocate_block(&self, size: u64, pedigree: Pedigree) -> Result<Arc<Allocation>, Error> {
        if size > LARGEST_SMALL_BLOCK {
            return self.allocate(Request { is_hidden: true, pedigree, ..Request::new(size, MemoryKind::Heap) });
        }
        let words: Vec<_> = (0..size.div_ceil(8)).map(|_| AtomicU64::new(0)).collect();
        let plain = Mapping::new(words.as_ptr() as *mut u8, size, MemoryKind::Heap);
        let address = self.spare_address(size)?;
        // SAFETY: the allocation keeps the words, which do not move with their vector and may be written.
        unsafe { self.map(Mapping { address, loan: Some(Box::new(words)), is_unset: true, pedigree, ..plain }) }
    }

    fn free_block(&self, address: u64) -> Result<(), FaultKind> {
        match self.find(address).filter(|found| found.kind == MemoryKind::Heap) {
            Some(block) if block.address == address && block.retire() => self.free(&block),
            // Another module's allocator has cut it from a slab.
            Some(slab) if slab.is_internal() => {}
            _ => return Err(FaultKind::InvalidFree { address }),
        }
        Ok(())
    }
}

/// The calls that a kernel was in.
#[derive(Debug)]
struct KernelCalls {
    image: Weak<Image>,
    /// Their guest addresses, innermost first.
    sites: Vec<u64>,
}

impl CallSite for KernelCalls {
    fn frames(&self) -> Vec<Source> {
        let Some(image) = self.image.upgrade() else { return Vec::new() };
        let frames = self.sites.iter().flat_map(|&site| image.frames(site)).map(Source::from);
        frames.filter(|frame| !frame.is_in_library()).collect()
    }
}

struct Malloc {
    memory: Arc<Memory>,
    image: Weak<Image>,
}

impl Builtin for Malloc {
    fn call(&self, wave: &Wave, size: u64) -> Result<u64, FaultKind> {
        if size == 0 {
            return Ok(0);
        }
        let calls = KernelCalls { image: self.image.clone(), sites: wave.calls() };
        let pedigree = Pedigree { call: Some(Arc::new(calls)), tensor: None };
        Ok(self.memory.allocate_block(size, pedigree).map_or(0, |block| block.address))
    }

    fn unmaps(&self) -> bool {
        false
    }
}

struct Free(Arc<Memory>);

impl Builtin for Free {
    fn call(&self, _: &Wave, address: u64) -> Result<u64, FaultKind> {
        if address != 0 {
            self.0.free_block(address)?;
        }
        Ok(address)
    }

    fn unmaps(&self) -> bool {
        true
    }
}

/// A function's guest address, and what stands in for it.
type StandIn = (u64, Arc<dyn Builtin>);

/// What stands in for the allocator's functions in `image`.
pub(crate) fn builtins(image: &Arc<Image>) -> Result<Vec<StandIn>, Error> {
    let mut found = Vec::new();
    for symbol in CodeObject::parse(&image.file)?.symbols()? {
        let builtin: Arc<dyn Builtin> = match (symbol.kind, &*symbol.name) {
            (SymbolKind::Function, "__ockl_dm_alloc") => {
                Arc::new(Malloc { memory: image.memory.clone(), image: Arc::downgrade(image) })
            }
            (SymbolKind::Function, "__ockl_dm_dealloc") => Arc::new(Free(image.memory.clone())),
            _ => continue,
        };
        found.push((image.base.wrapping_add(symbol.address), builtin));
    }
    Ok(found)
}
