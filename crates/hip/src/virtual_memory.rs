//! Virtual memory management: reserved addresses, physical memory, and mappings of one to the other.

use std::{
    collections::BTreeMap,
    fs::File,
    os::fd::{BorrowedFd, IntoRawFd},
    sync::{Arc, Mutex, MutexGuard},
};

use wavetank_device::{Access, Allocation, GpuSet, Pedigree, Physical, Reservation, Scope};
use wavetank_system::lock;

use crate::{
    caller,
    error::{Code, Result, require},
    pool::PINNED,
    runtime::{DeviceRef, device_at, device_in, new_handle, ordinal_of},
    types::{AccessDescription, Address, Handle, In, Location, Out},
};

/// Sizes and addresses are multiples of this.
const GRANULARITY: u64 = 4096;
const UNCACHED: u32 = 0x4000_0000;
/// The one `hipMemAllocationHandleType` that Linux has.
pub const FILE_DESCRIPTOR: u32 = 1;
/// By their `hipMemAccessFlags`.
const ACCESSES: [(u32, Access); 3] = [(0, Access::None), (1, Access::Read), (3, Access::Write)];

/// `hipMemAllocationProp`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Properties {
    kind: u32,
    handle_type: u32,
    location: Location,
    security_attributes: Address,
    hints: u32,
}

/// Physical memory, which lasts while the program holds it or has it mapped.
struct Block {
    physical: Physical,
    properties: Properties,
    /// How often the program has yet to release it.
    references: usize,
    mappings: usize,
}

struct Mapping {
    device: DeviceRef,
    size: u64,
    block: Handle,
    pedigree: Pedigree,
    /// The devices that can read it, and those that can also write it.
    readers: GpuSet,
    writers: GpuSet,
    host_access: Access,
    /// There unless no device has access.
    allocation: Option<Arc<Allocation>>,
}

impl Mapping {
    fn access_of(&self, is_among: impl Fn(GpuSet) -> bool) -> Access {
        match [self.readers, self.writers].map(is_among) {
            [_, true] => Access::Write,
            [true, _] => Access::Read,
            _ => Access::None,
        }
    }

    /// The most that any device may do.
    fn widest_access(&self) -> Access {
        self.access_of(|devices| devices != GpuSet::default())
    }
}

struct Space {
    /// By their first addresses, as the mappings are.
    reservations: BTreeMap<Address, Reservation>,
    mappings: BTreeMap<Address, Mapping>,
    blocks: BTreeMap<Handle, Block>,
}

fn space() -> MutexGuard<'static, Space> {
    static SPACE: Mutex<Space> =
        Mutex::new(Space { reservations: BTreeMap::new(), mappings: BTreeMap::new(), blocks: BTreeMap::new() });
    lock(&SPACE)
}

fn invalid(cause: String) -> crate::error::Error {
    Code::INVALID_VALUE.because(cause)
}

/// The reservation that holds all of a range.
fn holding(reservations: &BTreeMap<Address, Reservation>, address: Address, size: u64) -> Result<&Reservation> {
    let below = reservations.range(..=address).next_back().map(|(_, reservation)| reservation);
    let found = below.filter(|below| size <= below.size.saturating_sub(address - below.address));
    found.ok_or_else(|| invalid(format!("the {size} bytes at {address:#x} are not within a reservation")))
}

impl Space {
    fn block(&mut self, handle: Handle) -> Result<&mut Block> {
        Ok(self.blocks.get_mut(&handle).ok_or(Code::INVALID_VALUE)?)
    }

    fn add_block(&mut self, physical: Physical, properties: Properties) -> Handle {
        let handle = new_handle();
        self.blocks.insert(handle, Block { physical, properties, references: 1, mappings: 0 });
        handle
    }

    fn drop_block_if_unused(&mut self, handle: Handle) {
        if self.blocks.get(&handle).is_some_and(|block| block.references + block.mappings == 0) {
            self.blocks.remove(&handle);
        }
    }

    fn mapping_at(&self, address: Address) -> Result<&Mapping> {
        let below = self.mappings.range(..=address).next_back();
        let (_, mapping) = below.filter(|(start, it)| address - **start < it.size).ok_or(Code::INVALID_VALUE)?;
        Ok(mapping)
    }

    fn has_mapping_in(&self, address: Address, size: u64) -> bool {
        let last = self.mappings.range(..address + size).next_back();
        last.is_some_and(|(start, mapping)| start + mapping.size > address)
    }

    /// The starts of the whole mappings that a range consists of.
    fn tiles(&self, address: Address, size: u64) -> Result<Vec<Address>> {
        let mut starts = Vec::new();
        let mut covered = 0;
        while covered < size
            && let Some(mapping) = self.mappings.get(&(address + covered))
        {
            starts.push(address + covered);
            covered += mapping.size;
        }
        require(size > 0)?;
        if covered != size {
            return Err(invalid(format!("the {size} bytes at {address:#x} are not made of whole mappings")));
        }
        Ok(starts)
    }

    fn change_access(&mut self, address: Address, location: Location, access: Access) -> Result {
        let mapping = self.mappings.get_mut(&address).ok_or(Code::INVALID_VALUE)?;
        let reservation = holding(&self.reservations, address, mapping.size)?;
        if location.kind == Location::HOST {
            mapping.host_access = access;
            let physical = &self.blocks[&mapping.block].physical;
            return Ok(reservation.set_host_access(address, mapping.size, physical, access)?);
        }
        let widest = mapping.widest_access();
        mapping.readers = mapping.readers.with(location.ordinal as usize, access != Access::None);
        mapping.writers = mapping.writers.with(location.ordinal as usize, access == Access::Write);
        // Kernels may be using a mapping whose access stays as it is.
        if mapping.widest_access() != widest {
            if let Some(allocation) = mapping.allocation.take() {
                mapping.device.free(&allocation);
            }
            if mapping.widest_access() != Access::None {
                let physical = &self.blocks[&mapping.block].physical;
                let pedigree = mapping.pedigree.clone();
                mapping.allocation =
                    Some(reservation.show(address, mapping.size, physical, mapping.widest_access(), pedigree)?);
            }
        }
        mapping.allocation.iter().for_each(|allocation| allocation.open_to(mapping.readers, mapping.writers));
        Ok(())
    }
}

/// Whether any of a range is reserved, and so is not the program's own memory.
pub fn is_reserved(address: Address, size: u64) -> bool {
    let space = space();
    let last = space.reservations.range(..address.saturating_add(size)).next_back();
    last.is_some_and(|(start, reservation)| start + reservation.size > address)
}

pub fn reserve(device: DeviceRef, out: Out<Address>, size: u64, alignment: u64, wish: Address, flags: u64) -> Result {
    out.check()?;
    require(flags == 0 && size > 0 && size.is_multiple_of(GRANULARITY) && alignment.count_ones() <= 1)?;
    let reserved = device.reserve(size, alignment.max(GRANULARITY), wish);
    let reservation = reserved.map_err(|error| Code::OUT_OF_MEMORY.because(error.to_string()))?;
    out.set(reservation.address)?;
    space().reservations.insert(reservation.address, reservation);
    Ok(())
}

pub fn free_addresses(address: Address, size: u64) -> Result {
    let mut space = space();
    require(size > 0)?;
    let whole = space.reservations.get(&address).ok_or(Code::INVALID_VALUE)?.size;
    if space.has_mapping_in(address, whole) {
        return Err(invalid(format!("the reservation at {address:#x} still has a mapping")));
    }
    space.reservations.remove(&address);
    Ok(())
}

impl Properties {
    /// Pinned host memory is kept as the device's is.
    fn device(&self, current: DeviceRef) -> Result<DeviceRef> {
        require([PINNED, UNCACHED].contains(&self.kind))?;
        match self.location.kind {
            Location::DEVICE => device_at(self.location.ordinal),
            Location::HOST => Ok(current),
            _ => Err(Code::INVALID_VALUE.into()),
        }
    }
}

pub fn granularity(device: DeviceRef, out: Out<u64>, properties: In<Properties>, option: u32) -> Result {
    const RECOMMENDED: u32 = 1;
    properties.get()?.device(device).map_err(|error| error.renamed(Code::INVALID_DEVICE, Code::INVALID_VALUE))?;
    require(option <= RECOMMENDED)?;
    out.set(GRANULARITY)
}

pub fn create(device: DeviceRef, out: Out<Handle>, size: u64, properties: In<Properties>, flags: u64) -> Result {
    out.check()?;
    require(flags == 0 && size > 0 && size.is_multiple_of(GRANULARITY))?;
    let properties = properties.get()?;
    let owner = properties.device(device)?;
    if properties.handle_type > FILE_DESCRIPTOR {
        return Err(Code::NOT_SUPPORTED.because("Linux shares memory only through file descriptors"));
    }
    let physical = owner.create_physical(size).map_err(|error| Code::OUT_OF_MEMORY.because(error.to_string()))?;
    out.set(space().add_block(physical, properties))
}

pub fn release(handle: Handle) -> Result {
    let mut space = space();
    let block = space.block(handle)?;
    block.references = block.references.checked_sub(1).ok_or(Code::INVALID_VALUE)?;
    space.drop_block_if_unused(handle);
    Ok(())
}

pub fn retain(out: Out<Handle>, address: Address) -> Result {
    let mut space = space();
    let handle = space.mapping_at(address)?.block;
    out.set(handle)?;
    space.block(handle)?.references += 1;
    Ok(())
}

pub fn properties(out: Out<Properties>, handle: Handle) -> Result {
    out.set(space().block(handle)?.properties)
}

pub fn export(out: Out<i32>, handle: Handle, handle_type: u32, flags: u64) -> Result {
    out.check()?;
    let mut space = space();
    let block = space.block(handle)?;
    require(flags == 0 && handle_type == FILE_DESCRIPTOR && block.properties.handle_type == handle_type)?;
    let file = block.physical.file.try_clone().map_err(|error| Code::OPERATING_SYSTEM.because(error.to_string()))?;
    out.set(file.into_raw_fd())
}

/// ROCm 7.1 and later take the descriptor itself in place of a pointer, and earlier ones a pointer to it.
pub fn import(device: DeviceRef, out: Out<Handle>, given: In<i32>, handle_type: u32) -> Result {
    const LARGEST_DESCRIPTOR: Address = 1 << 20;
    out.check()?;
    require(!given.is_null() && handle_type == FILE_DESCRIPTOR)?;
    let descriptor = if given.address() <= LARGEST_DESCRIPTOR { given.address() as i32 } else { given.get()? };
    require(descriptor >= 0)?;
    // SAFETY: it is only duplicated, which fails if it is not open.
    let file = unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned().map(File::from);
    let opened = file.and_then(|file| Ok((file.metadata()?.len(), file)));
    let (size, file) = opened.map_err(|error| invalid(format!("descriptor {descriptor}: {error}")))?;
    require(size > 0)?;
    let location = Location { kind: Location::DEVICE, ordinal: ordinal_of(device) };
    let properties = Properties { kind: PINNED, handle_type, location, security_attributes: 0, hints: 0 };
    out.set(space().add_block(device.adopt_physical(file, size)?, properties))
}

pub fn map(device: DeviceRef, address: Address, size: u64, offset: u64, handle: Handle, flags: u64) -> Result {
    let pedigree = Pedigree { call: caller::call_site(), tensor: None };
    require(address != 0 && size > 0 && offset == 0 && flags == 0 && (address | size).is_multiple_of(GRANULARITY))?;
    let space = &mut *space();
    let available = space.block(handle)?.physical.size;
    let reservation = holding(&space.reservations, address, size)?;
    if size > available {
        return Err(invalid(format!("{size} bytes cannot be mapped from {available} bytes of physical memory")));
    } else if space.has_mapping_in(address, size) {
        return Err(invalid(format!("part of the {size} bytes at {address:#x} is mapped already")));
    }
    reservation.map(address, size, &space.blocks[&handle].physical)?;
    space.block(handle)?.mappings += 1;
    let [readers, writers] = [GpuSet::default(); 2];
    let mapping = Mapping {
        device,
        size,
        block: handle,
        pedigree,
        readers,
        writers,
        host_access: Access::None,
        allocation: None,
    };
    space.mappings.insert(address, mapping);
    Ok(())
}

/// As `hipFree` does, this first waits for all earlier work.
pub fn unmap(device: DeviceRef, address: Address, size: u64) -> Result {
    device.settle(Scope::Device);
    let mut space = space();
    for start in space.tiles(address, size)? {
        let Some(mapping) = space.mappings.remove(&start) else { continue };
        if let Some(allocation) = &mapping.allocation {
            mapping.device.free(allocation);
        }
        holding(&space.reservations, start, mapping.size)?.unmap(start, mapping.size)?;
        space.block(mapping.block)?.mappings -= 1;
        space.drop_block_if_unused(mapping.block);
    }
    Ok(())
}

fn check_accessor(location: Location) -> Result {
    if location.kind == Location::HOST { Ok(()) } else { device_in(location).map(drop) }
}

pub fn set_access(address: Address, size: u64, descriptions: In<AccessDescription>, count: usize) -> Result {
    require(count > 0)?;
    let mut changes = Vec::new();
    // SAFETY: the array is as long as the count says.
    for AccessDescription { location, flags } in unsafe { descriptions.all(count)? } {
        check_accessor(location)?;
        let (_, access) = ACCESSES.into_iter().find(|&(known, _)| known == flags).ok_or(Code::INVALID_VALUE)?;
        changes.push((location, access));
    }
    let mut space = space();
    for start in space.tiles(address, size)? {
        changes.iter().try_for_each(|&(location, access)| space.change_access(start, location, access))?;
    }
    Ok(())
}

pub fn access(out: Out<u64>, location: In<Location>, address: Address) -> Result {
    let location = location.get()?;
    check_accessor(location)?;
    let space = space();
    let mapping = space.mapping_at(address)?;
    let access = if location.kind == Location::HOST {
        mapping.host_access
    } else {
        mapping.access_of(|devices| devices.has(location.ordinal as usize))
    };
    let (flags, _) = ACCESSES.into_iter().find(|&(_, known)| known == access).expect("every access has flags");
    out.set(flags.into())
}
