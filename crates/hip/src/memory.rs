//! Allocating, registering and freeing.

use std::sync::Arc;

use wavetank_device::{Allocation, Kind, MemoryKind, Pedigree, Request, Scope};

use crate::{
    advice, caller,
    error::{Code, Result, require},
    graph::restrictions,
    host_access, pointer, pool,
    runtime::{DeviceRef, owner_of},
    types::{Address, Extent, Out, Pitched},
};

const PITCH_ALIGNMENT: u64 = 256;

fn allocate(device: DeviceRef, out: Out<Address>, size: u64, kind: MemoryKind, flags: u32) -> Result {
    out.set(0)?;
    out.set(new_address(device, size, kind, flags)?)
}

fn new_address(device: DeviceRef, size: u64, kind: MemoryKind, flags: u32) -> Result<Address> {
    if size == 0 {
        return Ok(0);
    }
    Ok(device.allocate(request(device, size, kind, flags))?.address)
}

/// What to ask of the device for the call in hand. Make it before taking any lock.
pub fn request(device: DeviceRef, size: u64, kind: MemoryKind, flags: u32) -> Request {
    let pedigree = Pedigree { call: caller::call_site(), tensor: None };
    // Flags ask for fine-grained memory, which is meant for the host too.
    let is_hidden = kind.is_on_device() && flags == 0 && host_access::is_watched(device);
    Request { size, kind, flags, is_hidden, pedigree, gpus: None }
}

pub fn malloc(device: DeviceRef, out: Out<Address>, size: u64) -> Result {
    restrictions::check_unsafe_call()?;
    allocate(device, out, size, MemoryKind::Device, 0)
}

/// Unlike the other allocations, AMD's runtime allows this one during a capture.
pub fn malloc_with_flags(device: DeviceRef, out: Out<Address>, size: u64, flags: u32) -> Result {
    const SIGNAL: u32 = 2;
    require(flags <= 4 && (flags != SIGNAL || size == 8))?;
    allocate(device, out, size, MemoryKind::Device, flags)
}

pub fn malloc_managed(device: DeviceRef, out: Out<Address>, size: u64, flags: u32) -> Result {
    restrictions::check_unsafe_call()?;
    restrictions::check_setting()?;
    require(size > 0 && matches!(flags, 1 | 2))?;
    allocate(device, out, size, MemoryKind::Managed, flags)
}

pub fn malloc_host(device: DeviceRef, out: Out<Address>, size: u64) -> Result {
    host_malloc(device, out, size, 0)
}

/// Unlike `hipHostMalloc`, this refuses the flags that it does not know.
pub fn host_alloc(device: DeviceRef, out: Out<Address>, size: u64, flags: u32) -> Result {
    const KNOWN_FLAGS: u32 = 0xf000_0007;
    require(flags & !KNOWN_FLAGS == 0)?;
    host_malloc(device, out, size, flags)
}

pub fn host_malloc(device: DeviceRef, out: Out<Address>, size: u64, flags: u32) -> Result {
    const COHERENT_AND_NOT: u32 = 0xc000_0000;
    restrictions::check_unsafe_call()?;
    require(flags & COHERENT_AND_NOT != COHERENT_AND_NOT)?;
    allocate(device, out, size, MemoryKind::Host, flags)
}

pub fn malloc_pitch(device: DeviceRef, out: Out<Address>, pitch_out: Out<u64>, width: u64, height: u64) -> Result {
    let pitch = width.checked_next_multiple_of(PITCH_ALIGNMENT).ok_or(Code::OUT_OF_MEMORY)?;
    pitch_out.set(pitch)?;
    malloc(device, out, pitch.saturating_mul(height))
}

pub fn malloc_3d(device: DeviceRef, out: Out<Pitched>, Extent([width, height, depth]): Extent) -> Result {
    restrictions::check_unsafe_call()?;
    out.check()?;
    let pitch = width.checked_next_multiple_of(PITCH_ALIGNMENT).ok_or(Code::OUT_OF_MEMORY)?;
    let size = pitch.saturating_mul(height).saturating_mul(depth);
    let address = new_address(device, size, MemoryKind::Device, 0)?;
    out.set(Pitched { address, pitch, width, height })
}

/// The allocation that an allocating call returned as `address`, which from now on counts as freed.
pub fn claim(device: DeviceRef, address: Address) -> Result<Arc<Allocation>> {
    let problem = match device.find_or_planned(address) {
        Some(found) if !found.is_owned() => "was not allocated by HIP",
        Some(found) if found.address != address => "is not the start of its allocation",
        Some(found) if found.retire() => {
            pool::note_freed(&found);
            advice::forget(&found);
            return Ok(found);
        }
        _ => "is not allocated, or is already freed",
    };
    let action = match device.was_freed(address) {
        true => "a buffer is freed a second time".to_owned(),
        false => format!("the host frees a pointer that {problem}"),
    };
    let fix = "free each buffer once, by the pointer that its allocation returned";
    device.report_misuse(Kind::InvalidFree, &action, fix, address, caller::call_site());
    Err(Code::INVALID_VALUE.because(format!("{address:#x} {problem}")))
}

/// As in HIP, this first waits for all earlier work of the memory's own device, which may be using the memory.
fn release(device: DeviceRef, allocation: &Allocation) -> Result {
    owner_of(allocation).settle(Scope::Device);
    device.free(allocation);
    pool::release_spare_memory();
    Ok(())
}

pub fn free(device: DeviceRef, address: Address) -> Result {
    restrictions::check_unsafe_call()?;
    if address == 0 { Ok(()) } else { release(device, &*claim(device, address)?) }
}

pub fn register(device: DeviceRef, address: Address, size: u64, flags: u32) -> Result {
    restrictions::check_unsafe_call()?;
    const KNOWN_FLAGS: u32 = 0x8000_000f;
    require(flags & !KNOWN_FLAGS == 0)?;
    require(size > 0)?;
    let known = device.find(address);
    require(known.is_some() || pointer::is_host_memory(device, address, size))?;
    // AMD's runtime lets a range be registered again.
    let earlier = known.filter(|found| found.kind == MemoryKind::Registered);
    if earlier.is_some_and(|earlier| earlier.address == address && earlier.size == size) {
        return Ok(());
    }
    // SAFETY: HIP's contract says that the memory stays valid until it is unregistered.
    unsafe { device.adopt(address as *mut u8, size, flags)? };
    Ok(())
}

pub fn unregister(device: DeviceRef, address: Address) -> Result {
    restrictions::check_unsafe_call()?;
    require(address != 0)?;
    let found = device.find(address).filter(|found| found.kind == MemoryKind::Registered);
    release(device, &*found.filter(|found| found.address == address && found.retire()).ok_or(Code::NOT_REGISTERED)?)
}

pub fn info(device: DeviceRef, free: Out<u64>, total: Out<u64>) -> Result {
    free.set_if_wanted(device.available());
    total.set_if_wanted(device.config().memory);
    Ok(())
}
