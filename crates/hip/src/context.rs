//! Choosing a device, its settings, and its one context.

use std::{
    cell::RefCell,
    ffi::c_char,
    sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
};

use wavetank_device::{GpuSet, Scope};

use crate::{
    error::{Code, Result, require},
    event, fatbin,
    graph::{capture, restrictions},
    module, pool,
    runtime::{self, DeviceRef, device_at, devices, not_supported, slot_at},
    stream,
    types::{Handle, In, Out},
};

/// HIP 7.2, in the form major * 10^7 + minor * 10^5.
const VERSION: i32 = 70_200_000;
// `hipLimit_t`.
const STACK_SIZE: i32 = 0;
const HEAP_SIZE: i32 = 2;
const LAST_LIMIT: i32 = 0x1002;

/// As in AMD's runtime, every context is a device's primary one. This is that of the first.
const FIRST_CONTEXT: Handle = 0x79 << 48;
const CONTEXT_STEP: Handle = 16;

/// By the device's ordinal.
static FLAGS: [AtomicU32; GpuSet::MOST] = [const { AtomicU32::new(0) }; _];
/// The same. As in AMD's runtime, the heap grows beyond this for as long as the device has memory.
static INITIAL_HEAP_SIZES: [AtomicU64; GpuSet::MOST] = [const { AtomicU64::new(8 << 20) }; _];

thread_local! {
    /// The ordinals of the contexts that the thread has pushed.
    static PUSHED: RefCell<Vec<i32>> = const { RefCell::new(Vec::new()) };
}

pub fn of_device(ordinal: i32) -> Handle {
    FIRST_CONTEXT + CONTEXT_STEP * ordinal as Handle
}

pub fn init(flags: u32) -> Result {
    devices()?;
    require(flags == 0)
}

pub fn version(out: Out<i32>) -> Result {
    out.set(VERSION)
}

pub fn count(out: Out<i32>) -> Result {
    out.set(0)?;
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

/// The first of them becomes the thread's device.
pub fn set_valid_devices(ordinals: In<i32>, count: i32) -> Result {
    require((0..=devices()?.len() as i32).contains(&count))?;
    if count == 0 {
        return Ok(());
    }
    // SAFETY: the array is as long as the count says.
    unsafe { ordinals.all(count as usize)? }.into_iter().try_for_each(check_device)?;
    runtime::choose_device(ordinals.get()?)
}

pub fn get_device(out: Out<i32>, ordinal: i32) -> Result {
    check_device(ordinal)?;
    out.set(ordinal)
}

pub fn pci_bus_id(out: Out<c_char>, capacity: i32, ordinal: i32) -> Result {
    let address = slot_at(ordinal)?.pci_address();
    out.set_text(&address, capacity)?;
    require(capacity as usize > address.len())
}

pub fn by_pci_bus_id(out: Out<i32>, id: In<c_char>) -> Result {
    let id = id.text()?;
    let has_it = |&ordinal: &i32| slot_at(ordinal).is_ok_and(|slot| slot.pci_address().eq_ignore_ascii_case(&id));
    out.set((0..devices()?.len() as i32).find(has_it).ok_or(Code::INVALID_VALUE)?)
}

pub fn synchronize(device: DeviceRef) -> Result {
    restrictions::check_device_wait()?;
    stream::wait(device, Scope::Device)
}

pub fn reset(device: DeviceRef) -> Result {
    // Their destructors may use what the reset frees.
    module::unload_all(device);
    fatbin::unload_all(device);
    device.reset();
    capture::abandon(None);
    stream::STREAMS.entries().retain(|_, stream| stream.device.ordinal() != device.ordinal());
    event::forget_all(device);
    pool::forget_all(device);
    for peer in devices()?.iter().filter(|peer| peer.ordinal() != device.ordinal()) {
        device.set_access_to(peer, false);
    }
    FLAGS[device.ordinal()].store(0, Relaxed);
    Ok(())
}

pub fn reset_device(ordinal: i32) -> Result {
    reset(device_at(ordinal)?)
}

pub fn flags(device: DeviceRef, out: Out<u32>) -> Result {
    out.set(FLAGS[device.ordinal()].load(Relaxed))
}

pub fn set_flags(device: DeviceRef, flags: u32) -> Result {
    const SCHEDULING: u32 = 7;
    // As in AMD's runtime, the flags beyond the way of scheduling are accepted and forgotten.
    let scheduling = flags & SCHEDULING;
    require(flags < 0x20 && scheduling.count_ones() <= 1)?;
    FLAGS[device.ordinal()].store(scheduling, Relaxed);
    Ok(())
}

pub fn set_device_flags(ordinal: i32, flags: u32) -> Result {
    set_flags(device_at(ordinal)?, flags)
}

pub fn limit(device: DeviceRef, out: Out<u64>, which: i32) -> Result {
    match which {
        STACK_SIZE => out.set(device.stack_size().into()),
        HEAP_SIZE => out.set(INITIAL_HEAP_SIZES[device.ordinal()].load(Relaxed)),
        _ if which > LAST_LIMIT => Err(Code::INVALID_VALUE.into()),
        _ => Err(Code::UNSUPPORTED_LIMIT.into()),
    }
}

pub fn set_limit(device: DeviceRef, which: i32, value: u64) -> Result {
    require(which <= LAST_LIMIT)?;
    if which == HEAP_SIZE {
        require(value < device.config().memory)?;
        INITIAL_HEAP_SIZES[device.ordinal()].store(value.next_multiple_of(2 << 20), Relaxed);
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

fn ordinal_of_context(context: Handle) -> Result<i32> {
    Ok((0..devices()?.len() as i32).find(|&ordinal| of_device(ordinal) == context).ok_or(Code::INVALID_CONTEXT)?)
}

/// A thread that is ending has no stack any more.
fn with_stack<R: Default>(change: impl FnOnce(&mut Vec<i32>) -> R) -> R {
    PUSHED.try_with(|stack| change(&mut stack.borrow_mut())).unwrap_or_default()
}

pub fn retain(out: Out<Handle>, ordinal: i32) -> Result {
    check_device(ordinal)?;
    out.set(of_device(ordinal))
}

pub fn state(ordinal: i32, flags_out: Out<u32>, active: Out<i32>) -> Result {
    flags(device_at(ordinal)?, flags_out)?;
    active.set(1)
}

pub fn create(out: Out<Handle>, flags: u32, ordinal: i32) -> Result {
    retain(out, ordinal)?;
    FLAGS[ordinal as usize].store(flags, Relaxed);
    push(of_device(ordinal))
}

pub fn destroy(context: Handle) -> Result {
    let ordinal = ordinal_of_context(context)?;
    with_stack(|stack| stack.pop_if(|top| *top == ordinal));
    Ok(())
}

pub fn push(context: Handle) -> Result {
    let ordinal = ordinal_of_context(context)?;
    with_stack(|stack| stack.push(ordinal));
    runtime::choose_device(ordinal)
}

pub fn pop(out: Out<Handle>) -> Result {
    out.set_if_wanted(of_device(with_stack(Vec::pop).ok_or(Code::INVALID_CONTEXT)?));
    with_stack(|stack| stack.last().copied()).map_or(Ok(()), runtime::choose_device)
}

/// Replaces the top of the thread's stack; null removes it.
pub fn set_current(context: Handle) -> Result {
    if context != 0 {
        ordinal_of_context(context)?;
    }
    with_stack(Vec::pop);
    if context == 0 { Ok(()) } else { push(context) }
}

pub fn current(out: Out<Handle>) -> Result {
    out.set(of_device(runtime::current_ordinal()))
}
