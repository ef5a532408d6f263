//! For a driver, under a runtime that places its own memory, loads its own code and writes its own packets.

use std::sync::Arc;

use wavetank_engine::{GpuSet, Interrupt, Permission};
use wavetank_object::KernelDescriptor;

use crate::{
    Allocation, Device, Error, Function, Module, Request,
    memory::{Mapping, Pages},
};

/// What a dispatch packet and its queue say, besides the shape.
#[derive(Clone)]
pub struct Dispatched<'a> {
    /// The whole argument segment, hidden arguments included.
    pub segment: &'a [u8],
    /// LDS per workgroup, static and dynamic together.
    pub lds_bytes: u32,
    /// Scratch per work-item, fixed and stack together.
    pub scratch_bytes: u32,
    /// The grid's number of dimensions.
    pub dimensions: u16,
    /// The packet's index in its queue.
    pub index: u64,
    /// What `s_sendmsg` interrupts.
    pub interrupt: Interrupt,
}

impl Function {
    /// The name for ROCr's own kernels, which have none. Their code is not the user's to fix, so it is not checked.
    pub const RUNTIME_COPY: &str = wavetank_trace::RUNTIME_COPY;
}

impl Device {
    /// Shows the request's bytes at `host` to kernels, at `address`, to be written if `is_writable`. Only this GPU reaches them at first.
    /// With `unmaps`, the device unmaps them when it is done.
    ///
    /// # Safety
    /// They must stay valid until they have been [freed](Self::free) and no task that uses them is unfinished. With
    /// `unmaps`, they must be a mapping that nothing else owns.
    pub unsafe fn attach(
        &self,
        address: u64,
        host: *mut u8,
        Request { size, kind, flags, .. }: Request,
        is_writable: bool,
        unmaps: bool,
    ) -> Result<Arc<Allocation>, Error> {
        // SAFETY: the caller's promise.
        unsafe {
            let pages = unmaps.then(|| Arc::new(Pages::adopt(host, size as usize)));
            let permission = if is_writable { Permission::All } else { Permission::Read };
            let gpus = Some(GpuSet::only(self.ordinal()));
            self.memory.map(Mapping { address, flags, permission, pages, gpus, ..Mapping::new(host, size, kind) })
        }
    }

    /// Where the runtime had best put `size` bytes: far from all else, at an address that has long been unused.
    pub fn spare_address(&self, size: u64) -> Option<u64> {
        self.memory.spare_address(size).ok()
    }

    /// Takes note of a code object that the runtime has loaded at `base`.
    pub fn resident_module(&self, file: Vec<u8>, base: u64) -> Result<Arc<Module>, Error> {
        Module::resident(file, base, &self.memory, self.config())
    }

    /// The descriptor that lies at `address` now.
    pub fn descriptor_at(&self, address: u64) -> Result<KernelDescriptor, Error> {
        let mut bytes = [0; 64];
        self.read(address, &mut bytes).map(|()| KernelDescriptor::parse(&bytes))
    }

    /// A kernel of which only the descriptor is known.
    pub fn bare_function(&self, name: &str, address: u64) -> Result<Function, Error> {
        Module::bare(name, self.descriptor_at(address)?, address, &self.memory, self.config())?.function(name)
    }
}
