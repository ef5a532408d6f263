//! Questions about a pointer.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use wavetank_device::{Allocation, MemoryKind};
use wavetank_system::lock;

use crate::{
    context,
    error::{Code, Result, require},
    pool,
    runtime::{DeviceRef, not_supported},
    types::{Address, AnyOut, In, Out},
    virtual_memory,
};

const PAGE: u64 = 4096;

pub const UNREGISTERED: u32 = 0;
pub const HOST: u32 = 1;
pub const DEVICE: u32 = 2;
pub const MANAGED: u32 = 3;

/// Whether the process has memory at each of these addresses, so that a wild pointer is an error and not a crash.
pub fn is_mapped(address: Address, size: u64) -> bool {
    let Some(end) = address.checked_add(size) else { return false };
    let start = address / PAGE * PAGE;
    // SAFETY: with `MS_ASYNC`, Linux only checks the range.
    start != 0 && unsafe { libc::msync(start as *mut _, (end - start) as usize, libc::MS_ASYNC) } == 0
}

/// Whether a range that is in no allocation is the program's own memory.
pub fn is_host_memory(device: DeviceRef, address: Address, size: u64) -> bool {
    is_mapped(address, size) && !device.owns_page_at(address) && !virtual_memory::is_reserved(address, size)
}

fn find(device: DeviceRef, address: Address) -> Result<Arc<Allocation>> {
    Ok(find_live(device, address).ok_or(Code::INVALID_VALUE)?)
}

/// The allocation that holds `address`, or that will once the graphs that have been launched have run.
fn find_live(device: DeviceRef, address: Address) -> Option<Arc<Allocation>> {
    device.find(address).or_else(|| device.find_or_planned(address).filter(|planned| !planned.is_retired()))
}

fn memory_type(allocation: &Allocation) -> u32 {
    match allocation.kind {
        MemoryKind::Host | MemoryKind::Registered => HOST,
        MemoryKind::Managed => MANAGED,
        _ => DEVICE,
    }
}

/// `hipPointerAttribute_t`.
#[repr(C)]
pub struct Attributes {
    memory_type: u32,
    ordinal: i32,
    on_device: Address,
    on_host: Address,
    is_managed: i32,
    flags: u32,
}

pub fn attributes(device: DeviceRef, out: Out<Attributes>, address: Address) -> Result {
    const NO_DEVICE: i32 = -2;
    let found = find_live(device, address);
    let memory_type = found.as_deref().map_or(UNREGISTERED, memory_type);
    out.set(Attributes {
        memory_type,
        ordinal: found.as_ref().map_or(NO_DEVICE, |found| found.ordinal as i32),
        on_device: if found.is_some() { address } else { 0 },
        on_host: if matches!(memory_type, HOST | MANAGED) { address } else { 0 },
        is_managed: (memory_type == MANAGED).into(),
        flags: found.map_or(0, |found| found.flags),
    })
}

// `hipPointer_attribute`.
const CONTEXT: u32 = 1;
const MEMORY_TYPE: u32 = 2;
const DEVICE_POINTER: u32 = 3;
const HOST_POINTER: u32 = 4;
const SYNCHRONOUS_TRANSFERS: u32 = 6;
const BUFFER_ID: u32 = 7;
const IS_MANAGED: u32 = 8;
const DEVICE_ORDINAL: u32 = 9;
const RANGE_START: u32 = 11;
const RANGE_SIZE: u32 = 12;
const IS_MAPPED: u32 = 13;
const ACCESS_FLAGS: u32 = 16;
const POOL: u32 = 17;

/// The ids of the allocations whose blocking transfers always wait.
static SYNCHRONOUS: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

pub fn has_synchronous_transfers(allocation: &Allocation) -> bool {
    lock(&SYNCHRONOUS).contains(&allocation.id)
}

pub fn set_attribute(device: DeviceRef, value: In<u32>, attribute: u32, address: Address) -> Result {
    let is_set = value.get()? != 0;
    require(attribute == SYNCHRONOUS_TRANSFERS && address != 0)?;
    let id = find_live(device, address).ok_or(Code::INVALID_DEVICE_POINTER)?.id;
    if is_set {
        lock(&SYNCHRONOUS).insert(id);
    } else {
        lock(&SYNCHRONOUS).remove(&id);
    }
    Ok(())
}

pub fn attribute(device: DeviceRef, out: AnyOut, attribute: u32, address: Address) -> Result {
    const READ: u32 = 1;
    const READ_WRITE: u32 = 3;
    let found = find(device, address)?;
    let memory_type = memory_type(&found);
    match attribute {
        CONTEXT => out.set_as(context::of_device(found.ordinal as i32)),
        MEMORY_TYPE => out.set_as(memory_type),
        DEVICE_POINTER => out.set_as(address),
        HOST_POINTER => require(memory_type != DEVICE).and_then(|()| out.set_as(address)),
        // AMD's runtime writes 32 bits here, so a caller may have room for no more.
        BUFFER_ID => out.set_as(found.id as u32),
        IS_MANAGED => out.set_as(memory_type == MANAGED),
        DEVICE_ORDINAL => out.set_as(found.ordinal as i32),
        RANGE_START => out.set_as(found.address),
        // The same here, unless the size needs more.
        RANGE_SIZE => u32::try_from(found.size).map_or_else(|_| out.set_as(found.size), |size| out.set_as(size)),
        IS_MAPPED => out.set_as(true),
        ACCESS_FLAGS => out.set_as(if found.is_writable() { READ_WRITE } else { READ }),
        SYNCHRONOUS_TRANSFERS => out.set_as(has_synchronous_transfers(&found)),
        POOL => out.set_as(pool::owner_of(&found).unwrap_or(0)),
        _ => Err(not_supported(&format!("for attribute {attribute}"))),
    }
}

pub fn several_attributes(
    device: DeviceRef,
    count: u32,
    attributes: In<u32>,
    outs: In<AnyOut>,
    address: Address,
) -> Result {
    require(count > 0)?;
    for index in 0..count as usize {
        // SAFETY: both arrays have `count` elements.
        let (out, wanted) = unsafe { (outs.at(index)?, attributes.at(index)?) };
        // Among several, the host's pointer to device memory is null, and no error.
        if wanted == HOST_POINTER && memory_type(&*find(device, address)?) == DEVICE {
            out.set_as::<Address>(0)?;
        } else {
            attribute(device, out, wanted, address)?;
        }
    }
    Ok(())
}

pub fn address_range(device: DeviceRef, base: Out<Address>, size: Out<u64>, address: Address) -> Result {
    let found = find_live(device, address).ok_or(Code::NOT_FOUND)?;
    base.set_if_wanted(found.address);
    size.set_if_wanted(found.size);
    Ok(())
}

pub fn size(device: DeviceRef, address: Address, out: Out<u64>) -> Result {
    out.set(find(device, address)?.size)
}

fn find_on_host(device: DeviceRef, address: Address) -> Result<Arc<Allocation>> {
    let found = find(device, address)?;
    require(memory_type(&found) != DEVICE).map(|()| found)
}

pub fn device_pointer(device: DeviceRef, out: Out<Address>, address: Address, flags: u32) -> Result {
    require(flags == 0)?;
    find_on_host(device, address)?;
    out.set(address)
}

pub fn host_flags(device: DeviceRef, out: Out<u32>, address: Address) -> Result {
    out.set(find_on_host(device, address)?.flags)
}
