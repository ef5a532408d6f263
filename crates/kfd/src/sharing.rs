//! Blocks that are passed around as descriptors. This is how ROCr manages virtual memory, and shares memory with other
//! processes.
//!
//! ROCr exports a block as a descriptor, and imports that again, into the driver or the render node. The descriptor is a
//! file of the block's size that only stands for it. It starts with what another process of the run needs in order to
//! open the block.

use std::{
    collections::HashMap,
    ffi::c_int,
    fs::File,
    os::{
        fd::{AsRawFd, BorrowedFd, IntoRawFd},
        unix::fs::FileExt,
    },
    sync::{Arc, Mutex},
};

use bytemuck::{Pod, Zeroable};
use wavetank_device::{Allocation, Console, Ticket};
use wavetank_system::lock;

use crate::{
    Result, abi,
    driver::Driver,
    errno_of,
    memory::{FileId, identify, new_file},
};

/// What a descriptor's file starts with.
#[repr(C, packed(4))]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Label {
    ticket: Ticket,
    gpu: u32,
    is_uncached: u32,
    metadata: abi::Metadata,
}

#[derive(Default)]
struct State {
    /// The block that each exported file stands for.
    exported: HashMap<FileId, u64>,
    /// The same by the render node's handles, which count from 1.
    imported: Vec<u64>,
    /// By block.
    metadata: HashMap<u64, abi::Metadata>,
    /// What the GPUs have at each mapped address.
    mappings: HashMap<u64, Arc<Allocation>>,
}

#[derive(Default)]
pub struct Sharing(Mutex<State>);

impl Sharing {
    pub fn export(&self, driver: &Driver, block: u64) -> Result<c_int> {
        let file = new_file(c"wavetank-dmabuf", driver.memory.extent(block)?.size).map_err(errno_of)?;
        let (ticket, is_uncached) = driver.memory.ticket(driver, block)?;
        let metadata = lock(&self.0).metadata.get(&block).copied().unwrap_or_else(Zeroable::zeroed);
        let label = Label { ticket, gpu: (block >> 32) as u32, is_uncached: is_uncached.into(), metadata };
        file.write_all_at(bytemuck::bytes_of(&label), 0).map_err(errno_of)?;
        lock(&self.0).exported.insert(identify(file.as_raw_fd()).ok_or(libc::EIO)?, block);
        Ok(file.into_raw_fd())
    }

    pub fn block_behind(&self, driver: &Driver, descriptor: c_int) -> Result<u64> {
        let file = identify(descriptor).ok_or(libc::EBADF)?;
        let State { exported, metadata, .. } = &mut *lock(&self.0);
        if let Some(&block) = exported.get(&file).filter(|&&block| driver.memory.extent(block).is_ok()) {
            return Ok(block);
        }
        let mut label = Label::zeroed();
        // SAFETY: it has just been found to be open, and it is only duplicated.
        let own = unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned().map_err(errno_of)?;
        File::from(own).read_exact_at(bytemuck::bytes_of_mut(&mut label), 0).map_err(|_| libc::EINVAL)?;
        let opened = driver.machine().redeem(&{ label.ticket }).inspect_err(|error| Console::say(&error.to_string()));
        let block =
            driver.memory.adopt(driver.gpu(label.gpu)?, opened.map_err(|_| libc::EINVAL)?, label.is_uncached != 0)?;
        exported.insert(file, block);
        metadata.insert(block, label.metadata);
        Ok(block)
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

    /// Sets a block's metadata, or returns the request with it.
    pub fn exchange_metadata(&self, request: abi::DrmMetadata) -> Result<abi::DrmMetadata> {
        const SET: u32 = 1;
        let block = self.block_of(request.handle)?;
        let metadata = &mut lock(&self.0).metadata;
        if request.op == SET {
            metadata.insert(block, request.data);
        }
        Ok(abi::DrmMetadata { data: metadata.get(&block).copied().unwrap_or_else(Zeroable::zeroed), ..request })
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
        if let Some(allocation) = mappings.remove(&va_address) {
            driver.machine().free(&allocation);
        }
        if operation == MAP && flags & (READABLE | WRITABLE) != 0 {
            let part = offset_in_bo..offset_in_bo.checked_add(map_size).ok_or(libc::EINVAL)?;
            let is_writable = flags & WRITABLE != 0;
            mappings.insert(va_address, driver.memory.map_part(driver, block, part, va_address, is_writable)?);
        }
        Ok(())
    }
}
