//! Questions about a pointer.

use std::sync::Arc;

use wavetank_device::{Allocation, MemoryKind};

use crate::{
    context,
    error::{Code, Result, require},
    runtime::{DeviceRef, not_supported, ordinal_of},
    types::{Address, AnyOut, In, Out},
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

fn find(device: DeviceRef, address: Address) -> Result<Arc<Allocation>> {
    Ok(device.find(address).ok_or(Code::INVALID_VALUE)?)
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
    let found = device.find(address);
    let memory_type = found.as_deref().map_or(UNREGISTERED, memory_type);
    out.set(Attributes {
        memory_type,
        ordinal: if found.is_some() { ordinal_of(device) } else { NO_DEVICE },
        on_device: if found.is_some() { address } else { 0 },
        on_host: if matches!(memory_type, HOST | MANAGED) { address } else { 0 },
        is_managed: (memory_type == MANAGED).into(),
        flags: found.map_or(0, |found| found.flags),
    })
}

pub fn attribute(device: DeviceRef, out: AnyOut, attribute: u32, address: Address) -> Result {
    // `hipPointer_attribute`.
    const CONTEXT: u32 = 1;
    const MEMORY_TYPE: u32 = 2;
    const DEVICE_POINTER: u32 = 3;
    const HOST_POINTER: u32 = 4;
    const BUFFER_ID: u32 = 7;
    const IS_MANAGED: u32 = 8;
    const DEVICE_ORDINAL: u32 = 9;
    const RANGE_START: u32 = 11;
    const RANGE_SIZE: u32 = 12;
    const IS_MAPPED: u32 = 13;
    const ACCESS_FLAGS: u32 = 16;

    const READ_WRITE: u32 = 3;
    let found = find(device, address)?;
    let memory_type = memory_type(&found);
    match attribute {
        CONTEXT => out.set_as(context::PRIMARY),
        MEMORY_TYPE => out.set_as(memory_type),
        DEVICE_POINTER => out.set_as(address),
        HOST_POINTER => require(memory_type != DEVICE).and_then(|()| out.set_as(address)),
        // AMD's runtime writes 32 bits here, so a caller may have room for no more.
        BUFFER_ID => out.set_as(found.id as u32),
        IS_MANAGED => out.set_as(memory_type == MANAGED),
        DEVICE_ORDINAL => out.set_as(ordinal_of(device)),
        RANGE_START => out.set_as(found.address),
        RANGE_SIZE => out.set_as(found.size),
        IS_MAPPED => out.set_as(true),
        ACCESS_FLAGS => out.set_as(READ_WRITE),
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
    // SAFETY: both arrays have `count` elements.
    (0..count as usize)
        .try_for_each(|index| unsafe { attribute(device, outs.at(index)?, attributes.at(index)?, address) })
}

pub fn address_range(device: DeviceRef, base: Out<Address>, size: Out<u64>, address: Address) -> Result {
    let found = device.find(address).ok_or(Code::NOT_FOUND)?;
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
