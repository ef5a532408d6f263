//! Allocating, registering and freeing.

use std::sync::Arc;

use wavetank_device::{Allocation, MemoryKind, Work};

use crate::{
    error::{Code, Result, require},
    graph::{capture, restrictions},
    runtime::device,
    stream,
    types::{Address, Extent, Handle, Out, Pitched},
};

const PITCH_ALIGNMENT: u64 = 256;

fn allocate(out: Out<Address>, size: u64, kind: MemoryKind, flags: u32) -> Result {
    out.set(0)?;
    if size == 0 { Ok(()) } else { out.set(device()?.allocate(size, kind, flags)?.address) }
}

pub fn malloc(out: Out<Address>, size: u64) -> Result {
    restrictions::check_unsafe_call()?;
    allocate(out, size, MemoryKind::Device, 0)
}

/// Unlike the other allocations, AMD's runtime allows this one during a capture.
pub fn malloc_with_flags(out: Out<Address>, size: u64, flags: u32) -> Result {
    require(flags <= 4)?;
    allocate(out, size, MemoryKind::Device, flags)
}

pub fn malloc_async(out: Out<Address>, size: u64, stream: Handle) -> Result {
    capture::refuse_in(stream, "during stream capture")?;
    stream::resolve(stream)?;
    restrictions::check_ordered_allocation()?;
    allocate(out, size, MemoryKind::Device, 0)
}

pub fn malloc_managed(out: Out<Address>, size: u64, flags: u32) -> Result {
    restrictions::check_unsafe_call()?;
    restrictions::check_setting()?;
    require(size > 0 && matches!(flags, 1 | 2))?;
    allocate(out, size, MemoryKind::Managed, flags)
}

pub fn malloc_host(out: Out<Address>, size: u64) -> Result {
    host_malloc(out, size, 0)
}

pub fn host_malloc(out: Out<Address>, size: u64, flags: u32) -> Result {
    const COHERENT_AND_NOT: u32 = 0xc000_0000;
    restrictions::check_unsafe_call()?;
    require(flags & COHERENT_AND_NOT != COHERENT_AND_NOT)?;
    allocate(out, size, MemoryKind::Host, flags)
}

pub fn malloc_pitch(out: Out<Address>, pitch_out: Out<u64>, width: u64, height: u64) -> Result {
    let pitch = width.checked_next_multiple_of(PITCH_ALIGNMENT).ok_or(Code::OUT_OF_MEMORY)?;
    pitch_out.set(pitch)?;
    malloc(out, pitch.saturating_mul(height))
}

pub fn malloc_3d(out: Out<Pitched>, Extent([width, height, depth]): Extent) -> Result {
    restrictions::check_unsafe_call()?;
    out.check()?;
    let pitch = width.checked_next_multiple_of(PITCH_ALIGNMENT).ok_or(Code::OUT_OF_MEMORY)?;
    let size = pitch.saturating_mul(height).saturating_mul(depth);
    let address = if size == 0 { 0 } else { device()?.allocate(size, MemoryKind::Device, 0)?.address };
    out.set(Pitched { address, pitch, width, height })
}

/// The allocation that an allocating call returned as `address`, which from now on counts as freed.
fn claim(address: Address) -> Result<Arc<Allocation>> {
    let problem = match device()?.find(address) {
        Some(found) if !found.is_owned() => "was not allocated by HIP",
        Some(found) if found.address != address => "is not the start of its allocation",
        Some(found) if found.retire() => return Ok(found),
        _ => "is not allocated, or is already freed",
    };
    Err(Code::INVALID_VALUE.because(format!("{address:#x} {problem}")))
}

/// As in HIP, this first waits for all earlier work, which may be using the memory.
fn release(allocation: &Allocation) -> Result {
    device()?.settle();
    device()?.free(allocation);
    Ok(())
}

pub fn free(address: Address) -> Result {
    restrictions::check_unsafe_call()?;
    if address == 0 { device().map(drop) } else { release(&*claim(address)?) }
}

pub fn free_async(address: Address, stream: Handle) -> Result {
    capture::refuse_in(stream, "during stream capture")?;
    let stream = stream::resolve(stream)?;
    restrictions::check_ordered_allocation()?;
    if address != 0 {
        device()?.submit(stream, Work::Free(claim(address)?))?;
    }
    Ok(())
}

pub fn register(address: Address, size: u64, flags: u32) -> Result {
    restrictions::check_unsafe_call()?;
    check_range(address, size)?;
    // AMD's runtime lets a range be registered again.
    if device()?
        .find(address)
        .is_some_and(|found| (found.kind, found.address, found.size) == (MemoryKind::Registered, address, size))
    {
        return Ok(());
    }
    // SAFETY: HIP's contract says that the memory stays valid until it is unregistered.
    unsafe { device()?.adopt(address as *mut u8, size, flags)? };
    Ok(())
}

pub fn unregister(address: Address) -> Result {
    restrictions::check_unsafe_call()?;
    require(address != 0)?;
    let found = device()?.find(address).filter(|found| found.kind == MemoryKind::Registered);
    release(&*found.filter(|found| found.address == address && found.retire()).ok_or(Code::NOT_REGISTERED)?)
}

pub fn info(free: Out<u64>, total: Out<u64>) -> Result {
    free.set_if_wanted(device()?.available());
    total.set_if_wanted(device()?.config().memory);
    Ok(())
}

fn check_range(address: Address, size: u64) -> Result {
    require(size > 0 && crate::pointer::is_mapped(address, size))
}

/// Advice and prefetching change only where pages live, and here they have one home.
pub fn advise(address: Address, size: u64) -> Result {
    restrictions::check_unsafe_call()?;
    restrictions::check_setting()?;
    check_range(address, size)
}

pub fn prefetch(address: Address, size: u64) -> Result {
    restrictions::check_unsafe_call()?;
    check_range(address, size)
}

pub fn attach(stream: Handle, address: Address) -> Result {
    stream::resolve(stream)?;
    check_range(address, 1)
}
