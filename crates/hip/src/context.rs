//! Choosing a device, its settings, and the one context.

use std::{
    cell::Cell,
    ffi::c_char,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use wavetank_device::Scope;

use crate::{
    error::{Code, Result, require},
    event, fatbin,
    graph::{capture, restrictions},
    module,
    runtime::{self, DeviceRef, device_at, devices, not_supported},
    stream,
    types::{Handle, In, Out},
};

/// HIP 7.2, in the form major * 10^7 + minor * 10^5.
const VERSION: i32 = 70_200_000;
const PCI_BUS_ID: &str = "0000:01:00.0";
const STACK_SIZE: u32 = 0;

/// As in AMD's runtime, every context is the device's primary one.
pub const PRIMARY: Handle = 0x79 << 48;

static FLAGS: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static PUSHED: Cell<usize> = const { Cell::new(0) };
}

pub fn init(flags: u32) -> Result {
    devices()?;
    require(flags == 0)
}

pub fn version(out: Out<i32>) -> Result {
    out.set(VERSION)
}

pub fn count(out: Out<i32>) -> Result {
    out.set(devices()?.len() as i32)
}

/// Also serves `hipChooseDevice`, since all devices are alike.
pub fn current_device(out: Out<i32>) -> Result {
    out.set(runtime::current_ordinal())
}

pub fn check_device(ordinal: i32) -> Result {
    device_at(ordinal).map(drop)
}

pub fn set_valid_devices(ordinals: In<i32>, count: i32) -> Result {
    require((0..=1).contains(&count))?;
    if count == 0 { Ok(()) } else { check_device(ordinals.get()?) }
}

pub fn get_device(out: Out<i32>, ordinal: i32) -> Result {
    check_device(ordinal)?;
    out.set(ordinal)
}

pub fn pci_bus_id(out: Out<c_char>, capacity: i32, ordinal: i32) -> Result {
    check_device(ordinal)?;
    out.set_text(PCI_BUS_ID, capacity)
}

pub fn by_pci_bus_id(out: Out<i32>, id: In<c_char>) -> Result {
    require(id.text()? == PCI_BUS_ID)?;
    out.set(0)
}

pub fn can_access_peer(out: Out<i32>, ordinal: i32, peer: i32) -> Result {
    check_device(ordinal)?;
    check_device(peer)?;
    out.set(0)
}

/// A device is not its own peer, and there is no other.
pub fn no_peer() -> Result {
    Err(Code::INVALID_DEVICE.into())
}

pub fn synchronize(device: DeviceRef) -> Result {
    restrictions::check_device_wait()?;
    Ok(device.wait(Scope::Device)?)
}

pub fn reset(device: DeviceRef) -> Result {
    device.reset();
    capture::abandon(None);
    stream::STREAMS.entries().clear();
    event::EVENTS.entries().clear();
    module::unload_all();
    fatbin::unload_all();
    Ok(())
}

pub fn reset_device(ordinal: i32) -> Result {
    reset(device_at(ordinal)?)
}

pub fn flags(out: Out<u32>) -> Result {
    out.set(FLAGS.load(Relaxed))
}

pub fn set_flags(flags: u32) -> Result {
    const SCHEDULING: u32 = 7;
    // As in AMD's runtime, the flags beyond the way of scheduling are accepted and forgotten.
    let scheduling = flags & SCHEDULING;
    require(flags < 0x20 && scheduling.count_ones() <= 1)?;
    FLAGS.store(scheduling, Relaxed);
    Ok(())
}

pub fn set_device_flags(ordinal: i32, flags: u32) -> Result {
    check_device(ordinal)?;
    set_flags(flags)
}

pub fn limit(device: DeviceRef, out: Out<u64>, which: u32) -> Result {
    const HEAP_SIZE: u32 = 2;
    match which {
        STACK_SIZE => out.set(device.stack_size().into()),
        // Kernels have no heap.
        HEAP_SIZE => out.set(0),
        _ => Err(Code::UNSUPPORTED_LIMIT.into()),
    }
}

pub fn set_limit(device: DeviceRef, which: u32, value: u64) -> Result {
    if which != STACK_SIZE {
        not_supported(&format!("for limit {which}"));
        return Err(Code::UNSUPPORTED_LIMIT.into());
    }
    let info = device.target().info();
    // The limit and the rounding are those of ROCm 7.2.4.
    let kept_back = if info.default_wave.lanes() == 64 { 52 } else { 64 };
    let most = u64::from(info.scratch_bytes_per_wave / info.default_wave.lanes() - kept_back);
    if value > most {
        return Err(Code::INVALID_VALUE.because(format!("a stack has at most {most} bytes, not {value}")));
    }
    Ok(device.set_stack_size(value.next_multiple_of(16))?)
}

/// Cache and bank settings are hints that AMD's GPUs have no use for.
pub fn accept_hint() -> Result {
    restrictions::check_setting()?;
    devices().map(drop)
}

pub fn cache_config(out: Out<u32>) -> Result {
    const PREFER_NONE: u32 = 0;
    out.set(PREFER_NONE)
}

pub fn bank_size(out: Out<u32>) -> Result {
    const FOUR_BYTES: u32 = 1;
    out.set(FOUR_BYTES)
}

fn check_context(context: Handle) -> Result {
    if context == PRIMARY { Ok(()) } else { Err(Code::INVALID_CONTEXT.into()) }
}

pub fn retain(out: Out<Handle>, ordinal: i32) -> Result {
    check_device(ordinal)?;
    out.set(PRIMARY)
}

pub fn state(ordinal: i32, flags: Out<u32>, active: Out<i32>) -> Result {
    check_device(ordinal)?;
    flags.set(FLAGS.load(Relaxed))?;
    active.set(1)
}

pub fn create(out: Out<Handle>, _flags: u32, ordinal: i32) -> Result {
    retain(out, ordinal)?;
    push(PRIMARY)
}

pub fn destroy(context: Handle) -> Result {
    check_context(context)?;
    PUSHED.set(PUSHED.get().saturating_sub(1));
    Ok(())
}

pub fn push(context: Handle) -> Result {
    check_context(context)?;
    PUSHED.set(PUSHED.get() + 1);
    Ok(())
}

pub fn pop(out: Out<Handle>) -> Result {
    PUSHED.set(PUSHED.get().checked_sub(1).ok_or(Code::INVALID_CONTEXT)?);
    out.set_if_wanted(PRIMARY);
    Ok(())
}

/// Replaces the top of the thread's stack; null removes it.
pub fn set_current(context: Handle) -> Result {
    if context == 0 {
        return destroy(PRIMARY);
    }
    check_context(context)?;
    PUSHED.set(PUSHED.get().max(1));
    Ok(())
}

pub fn current(out: Out<Handle>) -> Result {
    out.set(PRIMARY)
}
