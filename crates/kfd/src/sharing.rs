//! Blocks that are passed around as descriptors, and mapped by libdrm. This is how ROCr manages virtual memory.
//!
//! ROCr allocates a block with no address, exports it as a descriptor, imports that into the render node, and maps it
//! there at the addresses that the program has reserved. The descriptor is an empty file of the block's size, which
//! only stands for it, and so means nothing to another process.

use std::{
    collections::HashMap,
    ffi::c_int,
    os::fd::{AsRawFd, IntoRawFd},
    sync::{Arc, Mutex},
};

use wavetank_device::Allocation;
use wavetank_system::lock;

use crate::{
    Result, abi,
    driver::Driver,
    errno_of,
    memory::{FileId, identify, new_file},
};

#[derive(Default)]
struct State {
    /// The block that each exported file stands for.
    exported: HashMap<FileId, u64>,
    /// The same by the render node's handles, which count from 1.
    imported: Vec<u64>,
    /// What each GPU has at a mapped address.
    mappings: HashMap<u64, Vec<Arc<Allocation>>>,
}

#[derive(Default)]
pub struct Sharing(Mutex<State>);

impl Sharing {
    pub fn export(&self, driver: &Driver, block: u64) -> Result<c_int> {
        let file = new_file(c"wavetank-dmabuf", driver.memory.extent(block)?.size).map_err(errno_of)?;
        lock(&self.0).exported.insert(identify(file.as_raw_fd()).ok_or(libc::EIO)?, block);
        Ok(file.into_raw_fd())
    }

    pub fn block_behind(&self, driver: &Driver, descriptor: c_int) -> Result<u64> {
        let file = identify(descriptor).ok_or(libc::EBADF)?;
        let block = lock(&self.0).exported.get(&file).copied();
        block.ok_or_else(|| driver.unsupported("importing memory from another process"))
    }

    /// The render node's handle for a descriptor's block, which is the same each time.
    pub fn import(&self, driver: &Driver, descriptor: c_int) -> Result<u32> {
        let block = self.block_behind(driver, descriptor)?;
        let imported = &mut lock(&self.0).imported;
        let index = imported.iter().position(|&known| known == block).unwrap_or(imported.len());
        if index == imported.len() {
            imported.push(block);
        }
        Ok(index as u32 + 1)
    }

    pub fn block_of(&self, handle: u32) -> Result<u64> {
        lock(&self.0).imported.get((handle as usize).wrapping_sub(1)).copied().ok_or(libc::ENOENT)
    }

    /// Maps or unmaps. libdrm takes all GPUs for one device, so each of them sees the result.
    pub fn change_mapping(&self, driver: &Driver, request: abi::DrmVirtualAddress) -> Result {
        const MAP: u32 = 1;
        const UNMAP: u32 = 2;
        const READABLE: u32 = 2;
        const WRITABLE: u32 = 4;
        let abi::DrmVirtualAddress { handle, operation, flags, va_address, offset_in_bo, map_size, .. } = request;
        if ![MAP, UNMAP].contains(&operation) {
            return Err(driver.unsupported(&format!("DRM operation {operation} on a virtual address")));
        }
        let block = self.block_of(handle)?;
        let mappings = &mut lock(&self.0).mappings;
        for (gpu, allocation) in driver.gpus.iter().zip(mappings.remove(&va_address).unwrap_or_default()) {
            gpu.device.free(&allocation);
        }
        if operation == MAP && flags & (READABLE | WRITABLE) != 0 {
            let part = offset_in_bo..offset_in_bo.checked_add(map_size).ok_or(libc::EINVAL)?;
            let is_writable = flags & WRITABLE != 0;
            let map = |gpu| driver.memory.map_part(gpu, block, part.clone(), va_address, is_writable);
            mappings.insert(va_address, driver.gpus.iter().map(map).collect::<Result<_>>()?);
        }
        Ok(())
    }
}
