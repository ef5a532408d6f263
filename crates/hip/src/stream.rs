//! Streams, and host functions in them.

use std::cell::OnceCell;

use wavetank_device::{Scope, StreamId, Work};

use crate::{
    boundary,
    error::{Code, Result, require},
    graph::{
        action::{Action, HostCall},
        capture, restrictions,
    },
    runtime::{Table, device},
    types::{Address, Handle, Out},
};

const NULL: Handle = 0;
const LEGACY: Handle = 1;
const PER_THREAD: Handle = 2;
const NON_BLOCKING: u32 = 1;
const PRIORITIES: std::ops::RangeInclusive<i32> = -1..=1;

#[derive(Clone, Copy)]
pub struct Stream {
    pub id: StreamId,
    flags: u32,
    priority: i32,
}

impl Stream {
    pub fn is_blocking(self) -> bool {
        self.flags & NON_BLOCKING == 0
    }
}

pub static STREAMS: Table<Stream> = Table::new();

/// A thread's own default stream, which ends with the thread.
struct Own(StreamId);

impl Drop for Own {
    fn drop(&mut self) {
        if let (Ok(_entered), Ok(device)) = (crate::runtime::Entered::new(), device()) {
            device.destroy_stream(self.0);
        }
    }
}

thread_local! {
    static OWN: OnceCell<Own> = const { OnceCell::new() };
}

pub fn find(handle: Handle) -> Result<Stream> {
    let id = match handle {
        NULL if boundary::null_stream_is_per_thread() => return find(PER_THREAD),
        NULL | LEGACY => StreamId::NULL,
        PER_THREAD => {
            let device = device()?;
            // The null stream orders at least as much, so it can stand in while the thread is ending.
            OWN.try_with(|own| own.get_or_init(|| Own(device.create_stream(true))).0).unwrap_or(StreamId::NULL)
        }
        _ => return STREAMS.get(handle),
    };
    Ok(Stream { id, flags: 0, priority: 0 })
}

/// The device's name for the stream that a program calls `handle`.
pub fn resolve(handle: Handle) -> Result<StreamId> {
    Ok(find(handle)?.id)
}

/// The same, for a call that waits for the stream or asks whether it has finished.
pub fn resolve_for_wait(handle: Handle) -> Result<StreamId> {
    let id = resolve(handle)?;
    restrictions::check_stream_wait(id)?;
    Ok(id)
}

pub fn create(out: Out<Handle>) -> Result {
    create_with_priority(out, 0, 0)
}

pub fn create_with_flags(out: Out<Handle>, flags: u32) -> Result {
    create_with_priority(out, flags, 0)
}

pub fn create_with_priority(out: Out<Handle>, flags: u32, priority: i32) -> Result {
    out.check()?;
    require(flags & !NON_BLOCKING == 0)?;
    let id = device()?.create_stream(flags & NON_BLOCKING == 0);
    out.set(STREAMS.add(Stream { id, flags, priority: priority.clamp(*PRIORITIES.start(), *PRIORITIES.end()) }))
}

pub fn destroy(handle: Handle) -> Result {
    let id = STREAMS.remove(handle)?.id;
    capture::abandon(Some(id));
    device()?.destroy_stream(id);
    Ok(())
}

pub fn synchronize(handle: Handle) -> Result {
    Ok(device()?.wait(Scope::Stream(resolve_for_wait(handle)?))?)
}

/// Succeeds if everything in `scope` has finished.
pub fn poll(scope: Scope) -> Result {
    if device()?.poll(scope)? { Ok(()) } else { Err(Code::NOT_READY.into()) }
}

pub fn query(handle: Handle) -> Result {
    poll(Scope::Stream(resolve_for_wait(handle)?))
}

pub fn flags(handle: Handle, out: Out<u32>) -> Result {
    require(handle != NULL || boundary::null_stream_is_per_thread())?;
    out.set(find(handle)?.flags)
}

pub fn priority(handle: Handle, out: Out<i32>) -> Result {
    out.set(find(handle)?.priority)
}

pub fn priority_range(least: Out<i32>, greatest: Out<i32>) -> Result {
    least.set_if_wanted(*PRIORITIES.end());
    greatest.set_if_wanted(*PRIORITIES.start());
    Ok(())
}

pub fn id(handle: Handle, out: Out<u64>) -> Result {
    out.set(find(handle)?.id.0)
}

pub fn ordinal(handle: Handle) -> Result<i32> {
    find(handle).map(|_| 0)
}

pub fn device_of(handle: Handle, out: Out<i32>) -> Result {
    out.set(ordinal(handle)?)
}

fn call_in_order(handle: Handle, call: impl FnOnce() + Send + 'static) -> Result {
    device()?.submit(resolve(handle)?, Work::Host(Box::new(call)))?;
    Ok(())
}

pub fn launch_host_function(handle: Handle, function: Option<extern "C" fn(Address)>, data: Address) -> Result {
    let function = function.ok_or(Code::INVALID_VALUE)?;
    if capture::add(handle, || Ok(Action::Host(HostCall(Some(function), data))))? {
        return Ok(());
    }
    call_in_order(handle, move || function(data))
}

type Callback = extern "C" fn(Handle, Code, Address);

pub fn add_callback(handle: Handle, function: Option<Callback>, data: Address, flags: u32) -> Result {
    let function = function.filter(|_| flags == 0).ok_or(Code::INVALID_VALUE)?;
    restrictions::check_callback(resolve(handle)?)?;
    let (device, earlier) = (device()?, device()?.submit(resolve(handle)?, Work::Marker(None))?);
    call_in_order(handle, move || {
        let failure = device.fault_before(earlier).map(|fault| crate::error::Error::from(fault).code);
        function(handle, failure.unwrap_or(Code::SUCCESS), data);
    })
}
