//! Streams, and host functions in them.

use std::cell::RefCell;

use wavetank_device::{Scope, StreamId, Task, Work};

use crate::{
    boundary,
    error::{Code, Result, require},
    graph::{
        action::{Action, HostCall},
        capture, restrictions,
    },
    pool,
    runtime::{DeviceRef, Entered, Table, ordinal_of},
    stream_attributes,
    types::{Address, Handle, Out},
};

const NULL: Handle = 0;
const LEGACY: Handle = 1;
const PER_THREAD: Handle = 2;
const NON_BLOCKING: u32 = 1;
pub const PRIORITIES: std::ops::RangeInclusive<i32> = -1..=1;

#[derive(Clone, Copy)]
pub struct Stream {
    pub device: DeviceRef,
    pub id: StreamId,
    flags: u32,
    priority: i32,
}

impl Stream {
    pub fn is_blocking(self) -> bool {
        self.flags & NON_BLOCKING == 0
    }

    pub fn submit(self, work: Work) -> Result<Task> {
        Ok(self.device.submit(self.id, work)?)
    }
}

pub static STREAMS: Table<Stream> = Table::new();

/// A thread's own default stream on one device, which ends with the thread.
struct PerThread {
    device: DeviceRef,
    id: StreamId,
}

impl Drop for PerThread {
    fn drop(&mut self) {
        if let Ok(_entered) = Entered::new() {
            self.device.destroy_stream(self.id);
        }
    }
}

fn per_thread_stream(device: DeviceRef) -> StreamId {
    thread_local! {
        static OWN: RefCell<Vec<PerThread>> = const { RefCell::new(Vec::new()) };
    }
    let found = OWN.try_with(|own| {
        let mut own = own.borrow_mut();
        if let Some(stream) = own.iter().find(|stream| std::ptr::eq(stream.device, device)) {
            return stream.id;
        }
        let id = device.create_stream(true);
        own.push(PerThread { device, id });
        id
    });
    // The null stream orders at least as much, so it can stand in while the thread is ending.
    found.unwrap_or(StreamId::null(device.ordinal()))
}

/// The stream that a program calls `handle`. A default stream is one of `device`, and any other knows its own.
pub fn find(device: DeviceRef, handle: Handle) -> Result<Stream> {
    let id = match handle {
        NULL if boundary::null_stream_is_per_thread() => per_thread_stream(device),
        PER_THREAD => per_thread_stream(device),
        NULL | LEGACY => StreamId::null(device.ordinal()),
        _ => return STREAMS.get(handle),
    };
    Ok(Stream { device, id, flags: 0, priority: 0 })
}

/// The same, for the calls that say of a destroyed stream that its context has been destroyed.
pub fn find_live(device: DeviceRef, handle: Handle) -> Result<Stream> {
    find(device, handle).map_err(|error| error.renamed(Code::INVALID_HANDLE, Code::DESTROYED))
}

/// The same, for a call that waits for the stream or asks whether it has finished.
pub fn find_for_wait(device: DeviceRef, handle: Handle) -> Result<Stream> {
    let stream = find(device, handle)?;
    restrictions::check_stream_wait(stream.id)?;
    Ok(stream)
}

pub fn create(device: DeviceRef, out: Out<Handle>) -> Result {
    create_with_priority(device, out, 0, 0)
}

pub fn create_with_flags(device: DeviceRef, out: Out<Handle>, flags: u32) -> Result {
    create_with_priority(device, out, flags, 0)
}

pub fn create_with_priority(device: DeviceRef, out: Out<Handle>, flags: u32, priority: i32) -> Result {
    out.check()?;
    require(flags & !NON_BLOCKING == 0)?;
    let id = device.create_stream(flags & NON_BLOCKING == 0);
    out.set(STREAMS.add(Stream { device, id, flags, priority: priority.clamp(*PRIORITIES.start(), *PRIORITIES.end()) }))
}

pub fn destroy(handle: Handle) -> Result {
    let Stream { device, id, .. } = STREAMS.remove(handle)?;
    capture::abandon(Some(id));
    stream_attributes::forget(id);
    device.destroy_stream(id);
    Ok(())
}

pub fn synchronize(device: DeviceRef, handle: Handle) -> Result {
    let stream = find_for_wait(device, handle)?;
    wait(stream.device, Scope::Stream(stream.id))
}

/// The host's wait, as the program asks for it.
pub fn wait(device: DeviceRef, scope: Scope) -> Result {
    let outcome = device.wait(scope);
    pool::release_spare_memory();
    Ok(outcome?)
}

/// Succeeds if everything in `scope` has finished.
pub fn poll(device: DeviceRef, scope: Scope) -> Result {
    if device.poll(scope)? { Ok(()) } else { Err(Code::NOT_READY.into()) }
}

pub fn query(device: DeviceRef, handle: Handle) -> Result {
    let stream = find_for_wait(device, handle)?;
    poll(stream.device, Scope::Stream(stream.id))
}

pub fn flags(device: DeviceRef, handle: Handle, out: Out<u32>) -> Result {
    require(handle != NULL || boundary::null_stream_is_per_thread())?;
    out.set(find(device, handle)?.flags)
}

pub fn priority(device: DeviceRef, handle: Handle, out: Out<i32>) -> Result {
    out.set(find(device, handle)?.priority)
}

pub fn priority_range(least: Out<i32>, greatest: Out<i32>) -> Result {
    least.set_if_wanted(*PRIORITIES.end());
    greatest.set_if_wanted(*PRIORITIES.start());
    Ok(())
}

pub fn id(device: DeviceRef, handle: Handle, out: Out<u64>) -> Result {
    out.set(find(device, handle)?.id.0)
}

pub fn ordinal(device: DeviceRef, handle: Handle) -> Result<i32> {
    Ok(ordinal_of(find(device, handle)?.device))
}

pub fn device_of(device: DeviceRef, handle: Handle, out: Out<i32>) -> Result {
    out.set(ordinal(device, handle)?)
}

pub fn launch_host_function(
    device: DeviceRef,
    handle: Handle,
    function: Option<extern "C" fn(Address)>,
    data: Address,
) -> Result {
    let function = function.ok_or(Code::INVALID_VALUE)?;
    let stream = find(device, handle)?;
    if capture::add(stream.id, || Ok(Action::Host(HostCall { function: Some(function), data })))? {
        return Ok(());
    }
    stream.submit(Work::Host(Box::new(move || function(data)))).map(drop)
}

type Callback = extern "C" fn(Handle, Code, Address);

pub fn add_callback(
    device: DeviceRef,
    handle: Handle,
    function: Option<Callback>,
    data: Address,
    flags: u32,
) -> Result {
    let function = function.filter(|_| flags == 0).ok_or(Code::INVALID_VALUE)?;
    let stream = find(device, handle)?;
    restrictions::check_callback(stream.id)?;
    let earlier = stream.submit(Work::Marker(None))?;
    let call = move || {
        let failure = stream.device.fault_before(earlier).map(|fault| crate::error::Error::from(fault).code);
        function(handle, failure.unwrap_or(Code::SUCCESS), data);
    };
    stream.submit(Work::Host(Box::new(call))).map(drop)
}
