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
    os::fd::AsRawFd,
    ptr,
    sync::{Arc, Mutex, atomic::AtomicU64},
};

use wavetank_device::{Allocation, GpuSet, MemoryKind, Request, SharedFile, Ticket};
use wavetank_system::lock;

use crate::{
    Result, abi,
    driver::{Driver, Gpu},
    errno_of, requests,
};

pub const VRAM: u32 = 1;
const USER_POINTER: u32 = 4;
/// What AMD's HIP asks for to get `hipDeviceMallocUncached`, where a GPU has it.
const EXTENDED_COHERENCE: u32 = 1 << 24;
const UNCACHED: u32 = 1 << 25;
const PAGE: u64 = 4096;
const FILE_SIZE: u64 = 1 << 62;
/// The file starts with the doorbells. Each GPU sees the same ones, because no two queues have one id.
pub const DOORBELLS: usize = 1024;

#[derive(Clone)]
enum Backing {
    File {
        offset: u64,
    },
    /// Another process's block.
    Foreign(Arc<SharedFile>),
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
    is_uncached: bool,
    /// Another block or another process may have its pages, which therefore last as long as this process.
    is_shared: bool,
    /// How many frees it takes: one, and one more for each import.
    owners: usize,
    /// There while any GPU has it mapped.
    allocation: Option<Arc<Allocation>>,
}

#[derive(Default)]
struct Blocks {
    by_handle: HashMap<u64, Block>,
    made: u64,
    /// Offsets are never used again, so a new block is always zeros.
    offsets_used: u64,
    vram_used: HashMap<u32, u64>,
}

impl Blocks {
    fn add(&mut self, gpu: &Gpu, block: Block) -> Result<u64> {
        self.made += 1;
        // The runtime takes the GPU from the upper half.
        let mut handles = (self.made..).map(|number| u64::from(gpu.id) << 32 | number & 0xffff_ffff);
        let handle = handles.find(|handle| !self.by_handle.contains_key(handle)).ok_or(libc::ENOMEM)?;
        self.by_handle.insert(handle, block);
        Ok(handle)
    }

    fn get(&mut self, handle: u64) -> Result<&mut Block> {
        self.by_handle.get_mut(&handle).ok_or(libc::EINVAL)
    }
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
    let file = wavetank_system::memory_file(name)?;
    file.set_len(size)?;
    Ok(file)
}

/// Where a block lies in the device nodes.
pub struct Extent {
    /// Another process's block has none.
    pub offset: Option<u64>,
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
        blocks.offsets_used += size;
        let block = Block {
            address,
            size,
            used: requests::take_size(size),
            backing,
            vram_of,
            is_internal: false,
            is_uncached: flags & (UNCACHED | EXTENDED_COHERENCE) != 0,
            is_shared: false,
            owners: 1,
            allocation: None,
        };
        Ok(abi::AllocMemory { handle: blocks.add(gpu, block)?, mmap_offset: offset, ..request })
    }

    /// Makes a block of another process's, with no address and no owner.
    pub fn adopt(&self, gpu: &Gpu, file: SharedFile, is_uncached: bool) -> Result<u64> {
        let block = Block {
            address: 0,
            size: file.size().next_multiple_of(PAGE),
            used: file.size(),
            backing: Backing::Foreign(Arc::new(file)),
            vram_of: None,
            is_internal: false,
            is_uncached,
            is_shared: true,
            owners: 0,
            allocation: None,
        };
        lock(&self.blocks).add(gpu, block)
    }

    /// Makes a block at `address`, with the pages of another.
    pub fn alias(&self, gpu: &Gpu, handle: u64, address: u64) -> Result<u64> {
        let mut blocks = lock(&self.blocks);
        let original = blocks.get(handle)?;
        original.is_shared = true;
        let backing = original.backing.clone();
        let alias = Block { address, backing, vram_of: None, owners: 1, allocation: None, ..*original };
        blocks.add(gpu, alias)
    }

    /// What another process needs in order to have a block, and whether that is uncached.
    pub fn ticket(&self, driver: &Driver, handle: u64) -> Result<(Ticket, bool)> {
        let mut blocks = lock(&self.blocks);
        let block = blocks.get(handle)?;
        let (file, offset) = self.place_of(&block.backing).ok_or(libc::EINVAL)?;
        let ticket = driver.machine().ticket_for(file, offset, block.used).map_err(|_| libc::EPERM)?;
        block.is_shared = true;
        block.allocation.iter().for_each(|allocation| allocation.mark_shared());
        Ok((ticket, block.is_uncached))
    }

    /// The file that has a block, and its offset there.
    fn place_of<'a>(&'a self, backing: &'a Backing) -> Option<(&'a File, u64)> {
        match backing {
            &Backing::File { offset } => Some((&self.file, offset)),
            Backing::Foreign(file) => Some(file.place()),
            Backing::Program { .. } => None,
        }
    }

    pub fn free(&self, driver: &Driver, handle: u64) -> Result {
        let mut blocks = lock(&self.blocks);
        if let Some(shared) = blocks.by_handle.get_mut(&handle).filter(|block| block.owners > 1) {
            shared.owners -= 1;
            return Ok(());
        }
        let block = blocks.by_handle.remove(&handle).ok_or(libc::EINVAL)?;
        block.allocation.iter().for_each(|allocation| driver.machine().free(allocation));
        if let Some(used) = block.vram_of.and_then(|id| blocks.vram_used.get_mut(&id)) {
            *used -= block.size;
        }
        if let (Backing::File { offset }, false) = (block.backing, block.is_shared) {
            let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
            // SAFETY: it only gives the pages back. Whatever still maps them reads zeros.
            unsafe { libc::fallocate(self.file.as_raw_fd(), mode, offset as i64, block.size as i64) };
        }
        Ok(())
    }

    /// The allocation of a block that no GPU has mapped yet.
    fn attach(&self, owner: &Gpu, block: &Block) -> Result<Arc<Allocation>> {
        let (host, is_own) = match (&block.backing, self.place_of(&block.backing)) {
            (&Backing::Program { host }, _) => (host as *mut u8, false),
            (_, place) => {
                let (file, offset) = place.ok_or(libc::EINVAL)?;
                (map_file(file, offset, block.used).map_err(errno_of)?, true)
            }
        };
        let kind = match (&block.backing, block.vram_of) {
            (Backing::Foreign(_), _) => MemoryKind::Imported,
            (_, Some(_)) => MemoryKind::Device,
            (_, None) => MemoryKind::Host,
        };
        let flags = if block.is_uncached { Allocation::UNCACHED } else { 0 };
        let request = Request { flags, ..Request::new(block.used, kind) };
        // SAFETY: the mapping is new, or else the runtime keeps the program's memory until it has freed the block.
        let allocation = unsafe { owner.device.attach(block.address, host, request, true, is_own) };
        let allocation = allocation.map_err(|_| libc::EINVAL)?;
        allocation.open_to(GpuSet::default(), GpuSet::default());
        if block.is_internal {
            allocation.mark_internal();
        }
        if block.is_shared {
            allocation.mark_shared();
        }
        Ok(allocation)
    }

    /// Maps a block on a GPU, or unmaps it.
    pub fn set_mapped(&self, driver: &Driver, gpu: &Gpu, handle: u64, is_mapped: bool) -> Result {
        let mut blocks = lock(&self.blocks);
        let block = blocks.get(handle)?;
        let allocation = match block.allocation.take() {
            Some(allocation) => allocation,
            None if is_mapped => self.attach(driver.gpu((handle >> 32) as u32)?, block)?,
            None => return Ok(()),
        };
        let gpus = allocation.readers().with(gpu.device.ordinal(), is_mapped);
        allocation.open_to(gpus, gpus);
        if gpus == GpuSet::default() {
            gpu.device.free(&allocation);
        } else {
            block.allocation = Some(allocation);
        }
        Ok(())
    }

    pub fn extent(&self, handle: u64) -> Result<Extent> {
        match lock(&self.blocks).by_handle.get(&handle) {
            Some(&Block { backing: Backing::File { offset }, size, .. }) => Ok(Extent { offset: Some(offset), size }),
            Some(&Block { backing: Backing::Foreign(_), size, .. }) => Ok(Extent { offset: None, size }),
            _ => Err(libc::EINVAL),
        }
    }

    /// Makes a block outlast one more free.
    pub fn share(&self, handle: u64) -> Result {
        lock(&self.blocks).by_handle.get_mut(&handle).ok_or(libc::EINVAL)?.owners += 1;
        Ok(())
    }

    /// Shows a part of a block to every GPU, at an address that is not its own. The caller frees the allocation.
    pub fn map_part(
        &self,
        driver: &Driver,
        handle: u64,
        part: Range<u64>,
        address: u64,
        is_writable: bool,
    ) -> Result<Arc<Allocation>> {
        let mut blocks = lock(&self.blocks);
        let block = blocks.get(handle)?;
        let (file, offset) = self.place_of(&block.backing).filter(|_| part.end <= block.size).ok_or(libc::EINVAL)?;
        let size = part.end - part.start;
        let host = map_file(file, offset + part.start, size).map_err(errno_of)?;
        let owner = &driver.gpu((handle >> 32) as u32)?.device;
        // SAFETY: the mapping is new.
        let allocation =
            unsafe { owner.attach(address, host, Request::new(size, MemoryKind::Mapped), is_writable, true) };
        allocation.inspect(|allocation| allocation.open_to(GpuSet::ALL, GpuSet::ALL)).map_err(|_| libc::EINVAL)
    }

    /// Says that a block, if there is one with this handle, is the runtime's own.
    pub fn mark_internal(&self, handle: u64) {
        if let Some(block) = lock(&self.blocks).by_handle.get_mut(&handle) {
            block.is_internal = true;
            block.allocation.iter().for_each(|allocation| allocation.mark_internal());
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
