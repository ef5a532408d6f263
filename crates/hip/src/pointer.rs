//! Questions about a pointer.

use std::sync::Arc;

use wavetank_device::{Allocation, MemoryKind};

use crate::{
    context,
    error::{Code, Result, require},
    runtime::{device, not_supported},
    types::{Address, AnyOut, In, Out},
};

const PAGE: u64 = 4096;

pub const UNREGISTERED: u32 = 0;
pub const HOST: u32 = 1;
pub const DEVICE: u32 = 2;
pub const MANAGED: u32 = 3;

/// Whether the process has memory at each of these addresses, so that a wild pointer is an error and not a crash.
pub fn is_mapped(address: Address, size: u64) -> bool {
    let (start, Some(end)) = (address / PAGE * PAGE, address.checked_add(size)) else { return false };
    // SAFETY: with `MS_ASYNC`, Linux only checks the range.
    start != 0 && unsafe { libc::msync(start as *mut _, (end - start) as usize, libc::MS_ASYNC) } == 0
}

fn find(address: Address) -> Result<Arc<Allocation>> {
    Ok(device()?.find(address).ok_or(Code::INVALID_VALUE)?)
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

pub fn attributes(out: Out<Attributes>, address: Address) -> Result {
    const NO_DEVICE: i32 = -2;
    let found = device()?.find(address);
    let memory_type = found.as_deref().map_or(UNREGISTERED, memory_type);
    out.set(Attributes {
        memory_type,
        ordinal: if found.is_some() { 0 } else { NO_DEVICE },
        on_device: if found.is_some() { address } else { 0 },
        on_host: if matches!(memory_type, HOST | MANAGED) { address } else { 0 },
        is_managed: (memory_type == MANAGED).into(),
        flags: found.map_or(0, |found| found.flags),
    })
}

pub fn attribute(out: AnyOut, attribute: u32, address: Address) -> Result {
    const READ_WRITE: u32 = 3;
    let found = find(address)?;
    let memory_type = memory_type(&found);
    match attribute {
        1 => out.set_as(context::PRIMARY),
        2 => out.set_as(memory_type),
        3 => out.set_as(address),
        4 => require(memory_type != DEVICE).and_then(|()| out.set_as(address)),
        // AMD's runtime writes 32 bits here, so a caller may have room for no more.
        7 => out.set_as(found.id as u32),
        8 => out.set_as(memory_type == MANAGED),
        9 => out.set_as(0i32),
        11 => out.set_as(found.address),
        12 => out.set_as(found.size),
        13 => out.set_as(true),
        16 => out.set_as(READ_WRITE),
        _ => Err(not_supported(&format!("for attribute {attribute}"))),
    }
}

pub fn several_attributes(count: u32, attributes: In<u32>, outs: In<AnyOut>, address: Address) -> Result {
    require(count > 0)?;
    // SAFETY: both arrays have `count` elements.
    (0..count as usize).try_for_each(|index| unsafe { attribute(outs.at(index)?, attributes.at(index)?, address) })
}

pub fn address_range(base: Out<Address>, size: Out<u64>, address: Address) -> Result {
    let found = device()?.find(address).ok_or(Code::NOT_FOUND)?;
    base.set_if_wanted(found.address);
    size.set_if_wanted(found.size);
    Ok(())
}

pub fn size(address: Address, out: Out<u64>) -> Result {
    out.set(find(address)?.size)
}

fn find_on_host(address: Address) -> Result<Arc<Allocation>> {
    let found = find(address)?;
    require(memory_type(&found) != DEVICE).map(|()| found)
}

pub fn device_pointer(out: Out<Address>, address: Address, flags: u32) -> Result {
    require(flags == 0)?;
    find_on_host(address)?;
    out.set(address)
}

pub fn host_flags(out: Out<u32>, address: Address) -> Result {
    out.set(find_on_host(address)?.flags)
}
