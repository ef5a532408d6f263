//! The blocks that the runtime allocates, and their mappings on each GPU.
//!
//! Every device node is one sparse file in memory, so the runtime's own `mmap` calls work at the offsets given out
//! here. A GPU reaches a block through a mapping of its own, whatever protection the runtime chose.

use std::{
    collections::HashMap,
    ffi::{CStr, c_int},
    fs::File,
    io,
    mem::MaybeUninit,
    ops::Range,
    os::fd::{AsRawFd, FromRawFd},
    ptr,
    sync::{Arc, Mutex, atomic::AtomicU64},
};

use wavetank_device::{Allocation, MemoryKind};
use wavetank_system::lock;

use crate::{
    Result, abi,
    driver::{Driver, Gpu},
    errno_of, requests,
};

pub const VRAM: u32 = 1;
const USER_POINTER: u32 = 4;
const PAGE: u64 = 4096;
const FILE_SIZE: u64 = 1 << 62;
/// The file starts with the doorbells. Each GPU sees the same ones, because no two queues have one id.
pub const DOORBELLS: usize = 1024;

enum Backing {
    File {
        offset: u64,
    },
    /// The program's own memory, whose address there can differ from the GPU's.
    Program {
        host: u64,
    },
}

struct Block {
    address: u64,
    size: u64,
    /// The part of it that the program asked for, and that kernels may reach.
    used: u64,
    backing: Backing,
    /// The GPU whose memory it takes up.
    vram_of: Option<u32>,
    is_internal: bool,
    /// How many frees it takes: one, and one more for each import.
    owners: usize,
    mappings: HashMap<u32, Arc<Allocation>>,
}

#[derive(Default)]
struct Blocks {
    by_handle: HashMap<u64, Block>,
    made: u64,
    /// Offsets are never used again, so a new block is always zeros.
    offsets_used: u64,
    vram_used: HashMap<u32, u64>,
}

pub struct Memory {
    file: File,
    identity: Option<FileId>,
    pub doorbells: &'static [AtomicU64; DOORBELLS],
    blocks: Mutex<Blocks>,
}

fn map_file(file: &File, offset: u64, size: u64) -> io::Result<*mut u8> {
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_SHARED | libc::MAP_NORESERVE;
    // SAFETY: a new mapping disturbs nothing.
    let start =
        unsafe { libc::mmap(ptr::null_mut(), size as usize, protection, flags, file.as_raw_fd(), offset as i64) };
    if start == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(start.cast()) }
}

/// A file's device and inode.
pub type FileId = [u64; 2];

pub fn identify(descriptor: c_int) -> Option<FileId> {
    let mut found = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: `fstat` fills `found` when it succeeds.
    let found = unsafe { (libc::fstat(descriptor, found.as_mut_ptr()) == 0).then(|| found.assume_init())? };
    Some([found.st_dev, found.st_ino])
}

/// A sparse file in memory.
pub fn new_file(name: &CStr, size: u64) -> io::Result<File> {
    // SAFETY: the name is a C string.
    let file = match unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => return Err(io::Error::last_os_error()),
        // SAFETY: nothing else owns the new descriptor.
        descriptor => unsafe { File::from_raw_fd(descriptor) },
    };
    file.set_len(size)?;
    Ok(file)
}

/// Where a block lies in the device nodes.
pub struct Extent {
    pub offset: u64,
    pub size: u64,
}

impl Memory {
    pub fn new() -> io::Result<Self> {
        let file = new_file(c"wavetank-gpu", FILE_SIZE)?;
        let offsets_used = 8 * DOORBELLS as u64;
        // SAFETY: the mapping is never removed, and any bits are valid atomics.
        let doorbells = unsafe { &*map_file(&file, 0, offsets_used)?.cast() };
        let blocks = Mutex::new(Blocks { offsets_used, ..Blocks::default() });
        Ok(Self { identity: identify(file.as_raw_fd()), file, doorbells, blocks })
    }

    /// Opening this gives a descriptor for a device node.
    pub fn path(&self) -> String {
        format!("/proc/self/fd/{}", self.file.as_raw_fd())
    }

    /// Whether `descriptor` is such a one, however it has been duplicated since.
    pub fn is_behind(&self, descriptor: c_int) -> bool {
        identify(descriptor).is_some_and(|file| Some(file) == self.identity)
    }

    pub fn available(&self, gpu: &Gpu) -> u64 {
        gpu.capacity - lock(&self.blocks).vram_used.get(&gpu.id).unwrap_or(&0)
    }

    /// Returns the request, with the block's handle and the offset to map.
    pub fn allocate(&self, gpu: &Gpu, request: abi::AllocMemory) -> Result<abi::AllocMemory> {
        let abi::AllocMemory { va_addr: address, size, mmap_offset: host, flags, .. } = request;
        let size = size.checked_next_multiple_of(PAGE).filter(|&size| size > 0).ok_or(libc::EINVAL)?;
        let blocks = &mut *lock(&self.blocks);
        let offset = blocks.offsets_used;
        let used = blocks.vram_used.entry(gpu.id).or_default();
        let vram_of = (flags & VRAM != 0).then_some(gpu.id);
        if size > FILE_SIZE - offset || vram_of.is_some() && size > gpu.capacity - *used {
            return Err(libc::ENOMEM);
        }
        *used += vram_of.map_or(0, |_| size);
        let backing = if flags & USER_POINTER == 0 { Backing::File { offset } } else { Backing::Program { host } };
        blocks.made += 1;
        blocks.offsets_used += size;
        // The runtime takes the GPU from the upper half.
        let mut handles = (blocks.made..).map(|number| u64::from(gpu.id) << 32 | number & 0xffff_ffff);
        let handle = handles.find(|handle| !blocks.by_handle.contains_key(handle)).ok_or(libc::ENOMEM)?;
        let used = requests::take_size(size);
        blocks.by_handle.insert(
            handle,
            Block { address, size, used, backing, vram_of, is_internal: false, owners: 1, mappings: HashMap::new() },
        );
        Ok(abi::AllocMemory { handle, mmap_offset: offset, ..request })
    }

    pub fn free(&self, driver: &Driver, handle: u64) -> Result {
        let mut blocks = lock(&self.blocks);
        if let Some(shared) = blocks.by_handle.get_mut(&handle).filter(|block| block.owners > 1) {
            shared.owners -= 1;
            return Ok(());
        }
        let Block { size, backing, vram_of, mappings, .. } = blocks.by_handle.remove(&handle).ok_or(libc::EINVAL)?;
        mappings.iter().try_for_each(|(&id, allocation)| driver.gpu(id).map(|gpu| gpu.device.free(allocation)))?;
        if let Some(used) = vram_of.and_then(|id| blocks.vram_used.get_mut(&id)) {
            *used -= size;
        }
        if let Backing::File { offset } = backing {
            let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
            // SAFETY: it only gives the pages back. Whatever still maps them reads zeros.
            unsafe { libc::fallocate(self.file.as_raw_fd(), mode, offset as i64, size as i64) };
        }
        Ok(())
    }

    pub fn map(&self, gpu: &Gpu, handle: u64) -> Result {
        let mut blocks = lock(&self.blocks);
        let block = blocks.by_handle.get_mut(&handle).ok_or(libc::EINVAL)?;
        if block.mappings.contains_key(&gpu.id) {
            return Ok(());
        }
        let (host, is_own) = match block.backing {
            Backing::File { offset } => (map_file(&self.file, offset, block.used).map_err(errno_of)?, true),
            Backing::Program { host } => (host as *mut u8, false),
        };
        let kind = if block.vram_of.is_some() { MemoryKind::Device } else { MemoryKind::Host };
        // SAFETY: the mapping is new, or else the runtime keeps the program's memory until it has freed the block.
        let allocation = unsafe { gpu.device.attach(block.address, host, block.used, kind, true, is_own) }
            .map_err(|_| libc::EINVAL)?;
        if block.is_internal {
            allocation.mark_internal();
        }
        block.mappings.insert(gpu.id, allocation);
        Ok(())
    }

    pub fn extent(&self, handle: u64) -> Result<Extent> {
        match lock(&self.blocks).by_handle.get(&handle) {
            Some(&Block { backing: Backing::File { offset }, size, .. }) => Ok(Extent { offset, size }),
            _ => Err(libc::EINVAL),
        }
    }

    /// Makes a block outlast one more free.
    pub fn share(&self, handle: u64) -> Result {
        lock(&self.blocks).by_handle.get_mut(&handle).ok_or(libc::EINVAL)?.owners += 1;
        Ok(())
    }

    /// Shows a part of a block at an address that is not its own. The caller frees the allocation.
    pub fn map_part(
        &self,
        gpu: &Gpu,
        handle: u64,
        part: Range<u64>,
        address: u64,
        is_writable: bool,
    ) -> Result<Arc<Allocation>> {
        let Extent { offset, size: whole } = self.extent(handle)?;
        if part.end > whole {
            return Err(libc::EINVAL);
        }
        let size = part.end - part.start;
        let host = map_file(&self.file, offset + part.start, size).map_err(errno_of)?;
        // SAFETY: the mapping is new.
        unsafe { gpu.device.attach(address, host, size, MemoryKind::Mapped, is_writable, true) }
            .map_err(|_| libc::EINVAL)
    }

    pub fn unmap(&self, gpu: &Gpu, handle: u64) -> Result {
        let mapping = lock(&self.blocks).by_handle.get_mut(&handle).ok_or(libc::EINVAL)?.mappings.remove(&gpu.id);
        if let Some(allocation) = mapping {
            gpu.device.free(&allocation);
        }
        Ok(())
    }

    /// Says that a block, if there is one with this handle, is the runtime's own.
    pub fn mark_internal(&self, handle: u64) {
        if let Some(block) = lock(&self.blocks).by_handle.get_mut(&handle) {
            block.is_internal = true;
            block.mappings.values().for_each(|allocation| allocation.mark_internal());
        }
    }
}

/// Aligned words of a GPU's memory.
#[derive(Clone)]
pub struct Words {
    pub allocation: Arc<Allocation>,
    offset: u64,
    count: usize,
}

impl Words {
    pub fn at(gpu: &Gpu, address: u64, count: usize) -> Option<Self> {
        let allocation = gpu.device.find(address)?;
        let offset = address - allocation.address;
        allocation.host(offset, 8 * count as u64).filter(|host| host.cast::<u64>().is_aligned())?;
        Some(Self { allocation, offset, count })
    }
}

impl std::ops::Deref for Words {
    type Target = [AtomicU64];

    fn deref(&self) -> &[AtomicU64] {
        let host = self.allocation.host(self.offset, 0).expect("the words were found to lie within");
        // SAFETY: they are aligned, and the allocation keeps them.
        unsafe { std::slice::from_raw_parts(host.cast(), self.count) }
    }
}
