//! Choosing a device, its settings, and the one context.

use std::{
    cell::Cell,
    ffi::c_char,
    sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
};

use wavetank_device::Scope;

use crate::{
    error::{Code, Result, require},
    event, fatbin,
    graph::{capture, restrictions},
    module, pool,
    runtime::{self, DeviceRef, device_at, devices, not_supported},
    stream,
    types::{Handle, In, Out},
};

/// HIP 7.2, in the form major * 10^7 + minor * 10^5.
const VERSION: i32 = 70_200_000;
const PCI_BUS_ID: &str = "0000:01:00.0";
// `hipLimit_t`.
const STACK_SIZE: u32 = 0;
const HEAP_SIZE: u32 = 2;
const LAST_LIMIT: u32 = 0x1002;

/// As in AMD's runtime, every context is the device's primary one.
pub const PRIMARY: Handle = 0x79 << 48;

static FLAGS: AtomicU32 = AtomicU32::new(0);
/// As in AMD's runtime, the heap grows beyond this for as long as the device has memory.
static INITIAL_HEAP_SIZE: AtomicU64 = AtomicU64::new(8 << 20);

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

pub fn current_device(out: Out<i32>) -> Result {
    out.set(runtime::current_ordinal())
}

/// All devices are alike.
pub fn choose_device(out: Out<i32>, wanted: In<u8>) -> Result {
    require(!wanted.is_null())?;
    current_device(out)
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
    out.set_text(PCI_BUS_ID, capacity)?;
    require(capacity as usize > PCI_BUS_ID.len())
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

/// A device has no link to itself, and there is no other.
pub fn link_type(ordinal: i32, peer: i32, kind: Out<u32>, hops: Out<u32>) -> Result {
    kind.check()?;
    hops.check()?;
    require(ordinal != peer && ordinal >= 0 && peer >= 0)?;
    no_peer()
}

pub fn synchronize(device: DeviceRef) -> Result {
    restrictions::check_device_wait()?;
    stream::wait(device, Scope::Device)
}

pub fn reset(device: DeviceRef) -> Result {
    // Their destructors may use what the reset frees.
    module::unload_all();
    fatbin::unload_all();
    device.reset();
    capture::abandon(None);
    stream::STREAMS.entries().clear();
    event::EVENTS.entries().clear();
    pool::forget_all();
    FLAGS.store(0, Relaxed);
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
    match which {
        STACK_SIZE => out.set(device.stack_size().into()),
        HEAP_SIZE => out.set(INITIAL_HEAP_SIZE.load(Relaxed)),
        _ if which > LAST_LIMIT => Err(Code::INVALID_VALUE.into()),
        _ => Err(Code::UNSUPPORTED_LIMIT.into()),
    }
}

pub fn set_limit(device: DeviceRef, which: u32, value: u64) -> Result {
    require(which <= LAST_LIMIT)?;
    if which == HEAP_SIZE {
        require(value < device.config().memory)?;
        INITIAL_HEAP_SIZE.store(value.next_multiple_of(2 << 20), Relaxed);
        return Ok(());
    } else if which != STACK_SIZE {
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

/// Cache and bank settings are hints that AMD's GPUs have no use for. `LAST` is the last value of the enum.
pub fn accept_hint<const LAST: u32>(value: u32) -> Result {
    require(value <= LAST)?;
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

pub fn create(out: Out<Handle>, flags: u32, ordinal: i32) -> Result {
    retain(out, ordinal)?;
    FLAGS.store(flags, Relaxed);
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
