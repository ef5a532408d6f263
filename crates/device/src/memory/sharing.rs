//! Memory that the processes of one run share.
//!
//! An allocation is shared by moving its bytes into a file in memory. Its [`Ticket`] says which process has that file
//! open, and another opens it through `/proc`. So nothing has a name, and nothing outlasts the processes.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::AsRawFd,
        unix::fs::{FileExt, MetadataExt},
    },
    process, ptr,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use bytemuck::{Pod, Zeroable};

use super::{Allocation, Mapping, MemoryKind, Pages, Request};
use crate::{Device, Error};

const PAGE: u64 = 4096;
/// What `/proc` shows of the files.
const LINK_PREFIX: &str = "/memfd:wavetank-";

const BEYOND_CHECKS: &str =
    "in memory that processes share, --check checks bounds; it sees neither their races nor unwritten bytes";

/// What another process of the run needs in order to open some memory.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Ticket {
    run: u64,
    process: u32,
    descriptor: i32,
    inode: u64,
    /// Where the memory starts in the file.
    pub offset: u64,
    /// In bytes.
    pub size: u64,
}

impl Ticket {
    /// Whether this process has made it.
    pub fn is_own(&self) -> bool {
        self.process == process::id()
    }
}

/// A range of a file in memory.
#[derive(Debug)]
pub struct SharedFile {
    file: File,
    offset: u64,
    size: u64,
}

fn failed(error: io::Error) -> Error {
    Error::Sharing(format!("the memory cannot be shared: {error}"))
}

impl SharedFile {
    /// A new file of `size` zeros, which cost nothing until they are touched.
    pub fn create(size: u64) -> io::Result<Self> {
        let file = wavetank_system::memory_file(c"wavetank-memory")?;
        // The dword that holds the last byte must be there too.
        file.set_len(size.next_multiple_of(PAGE))?;
        Ok(Self { file, offset: 0, size })
    }

    /// The whole file.
    pub fn into_file(self) -> File {
        self.file
    }

    /// In bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The file, and where the range starts in it.
    pub fn place(&self) -> (&File, u64) {
        (&self.file, self.offset)
    }

    /// # Safety
    /// With `MAP_FIXED`, the range at `place` must be the caller's own.
    pub(super) unsafe fn map(&self, place: *mut u8, flags: i32) -> io::Result<*mut u8> {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = flags | libc::MAP_SHARED | libc::MAP_NORESERVE;
        let descriptor = self.file.as_raw_fd();
        // SAFETY: the caller's promise.
        let start =
            unsafe { libc::mmap(place.cast(), self.size as usize, protection, flags, descriptor, self.offset as i64) };
        if start == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(start.cast()) }
    }

    /// A new mapping of it, at `wish` if that is free.
    fn pages(&self, wish: u64) -> io::Result<Arc<Pages>> {
        // SAFETY: the mapping is new, and nothing else owns it.
        unsafe { Ok(Arc::new(Pages::adopt(self.map(wish as *mut u8, 0)?, self.size as usize))) }
    }

    /// A file with the bytes of `allocation`. Pages of zeros are left out, so that they still cost nothing.
    fn copy_of(allocation: &Allocation) -> io::Result<Self> {
        let shared = Self::create(allocation.size)?;
        let mut page = [0; PAGE as usize];
        for offset in (0..allocation.size).step_by(page.len()) {
            let bytes = &mut page[..PAGE.min(allocation.size - offset) as usize];
            let host = allocation.host(offset, bytes.len() as u64).expect("the page lies within");
            // SAFETY: the allocation keeps these bytes.
            unsafe { ptr::copy_nonoverlapping(host, bytes.as_mut_ptr(), bytes.len()) };
            if bytes.iter().fold(0, |all, byte| all | byte) != 0 {
                shared.file.write_all_at(bytes, offset)?;
            }
        }
        Ok(shared)
    }
}

impl Allocation {
    /// Whether another process may be using it.
    pub fn is_shared(&self) -> bool {
        self.kind == MemoryKind::Imported || self.is_exported.load(Relaxed)
    }

    /// Says that it is.
    pub fn mark_shared(&self) {
        self.is_exported.store(true, Relaxed);
    }
}

impl Device {
    fn run_id(&self) -> Result<u64, Error> {
        let cause = "only the processes of one `wavetank run` can share memory";
        self.listener().run_id().ok_or_else(|| Error::Sharing(cause.to_owned()))
    }

    /// A ticket for `size` bytes at `offset` of a file from [`SharedFile`], which holds while that stays open.
    pub fn ticket_for(&self, file: &File, offset: u64, size: u64) -> Result<Ticket, Error> {
        let inode = file.metadata().map_err(failed)?.ino();
        let run = self.run_id()?;
        self.pool.begin_sharing();
        Ok(Ticket { run, process: process::id(), descriptor: file.as_raw_fd(), inode, offset, size })
    }

    /// Opens the file behind another process's ticket.
    pub fn redeem(&self, ticket: &Ticket) -> Result<SharedFile, Error> {
        if ticket.run != self.run_id()? {
            return Err(Error::Sharing("the handle was not made by a process of this run".to_owned()));
        }
        let gone = || Error::Sharing(format!("process {} has freed the memory, or has ended", ticket.process));
        let path = format!("/proc/{}/fd/{}", ticket.process, ticket.descriptor);
        let explain = |error: io::Error| if error.kind() == io::ErrorKind::NotFound { gone() } else { failed(error) };
        if !fs::read_link(&path).map_err(explain)?.to_string_lossy().starts_with(LINK_PREFIX) {
            return Err(gone());
        }
        let file = File::options().read(true).write(true).open(&path).map_err(explain)?;
        let metadata = file.metadata().map_err(failed)?;
        if metadata.ino() != ticket.inode || ticket.offset.saturating_add(ticket.size) > metadata.len() {
            return Err(gone());
        }
        self.listener().shares_with(ticket.process);
        if !self.config().checks.is_empty() {
            self.listener().remark(BEYOND_CHECKS);
        }
        self.pool.begin_sharing();
        Ok(SharedFile { file, offset: ticket.offset, size: ticket.size })
    }

    /// Lets other processes have `allocation`. Lent bytes move to another host address, under a new allocation.
    pub fn export(&self, allocation: &Arc<Allocation>) -> Result<Ticket, Error> {
        self.run_id()?;
        // No kernel may write between the copy and the change of pages.
        let paused = self.pool.pause();
        let mut allocation = self.find(allocation.address).unwrap_or_else(|| allocation.clone());
        if allocation.shared.get().is_none() {
            let file = SharedFile::copy_of(&allocation).map_err(failed)?;
            match &allocation.pages {
                Some(pages) => pages.replace_with(&file).map_err(failed)?,
                None => allocation = self.move_onto(&allocation, file.pages(0).map_err(failed)?)?,
            }
            allocation.audience.end_exclusion();
            allocation.mark_written();
            allocation.mark_shared();
            allocation.shared.get_or_init(|| file);
        }
        drop(paused);
        self.ticket_for(&allocation.shared.wait().file, 0, allocation.size)
    }

    fn move_onto(&self, old: &Allocation, pages: Arc<Pages>) -> Result<Arc<Allocation>, Error> {
        let mapping = Mapping {
            address: old.address,
            pedigree: old.pedigree.clone(),
            gpus: Some(old.readers()),
            pages: Some(pages.clone()),
            ..Mapping::new(pages.start(), old.size, old.kind)
        };
        self.memory.free(old);
        // SAFETY: the allocation keeps the pages.
        unsafe { self.memory.map(mapping) }
    }

    /// Makes an allocation of another process's memory, with the ticket's size.
    pub fn import(&self, ticket: &Ticket, request: Request) -> Result<Arc<Allocation>, Error> {
        let Request { kind, flags, is_hidden, pedigree, gpus, .. } = request;
        let size = ticket.size;
        let file = self.redeem(ticket)?;
        let pages = file.pages(self.memory.spare_address(size)?).map_err(failed)?;
        let host = pages.start();
        let address = if is_hidden { self.memory.spare_address(size)? } else { host as u64 };
        let mapping = Mapping { address, flags, pedigree, gpus, pages: Some(pages), ..Mapping::new(host, size, kind) };
        // SAFETY: the allocation keeps the pages.
        unsafe { self.memory.map(mapping) }
    }
}
