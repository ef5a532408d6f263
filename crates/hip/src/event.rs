//! Events.

use std::{
    sync::{Arc, OnceLock},
    time::Instant,
};

use wavetank_device::{Scope, Task, ValueWait, Work};

use crate::{
    error::{Code, Result, require},
    graph::{action::Action, capture, restrictions},
    ipc::{Counters, IpcHandle},
    runtime::{DeviceRef, Table, current_ordinal, device_at, not_supported, ordinal_of},
    stream,
    types::{Handle, Out},
};

/// In a capture, the call becomes a node of its own.
const EXTERNAL: u32 = 1;
const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
/// The scopes of an event's release, of which it can have one.
const SCOPES: u32 = 0xe000_0000;
const KNOWN_FLAGS: u32 = SCOPES | 7;

pub type Time = Arc<OnceLock<Instant>>;

/// One recording of an event.
#[derive(Clone)]
pub struct Record {
    pub device: DeviceRef,
    pub task: Task,
    /// When it was reached.
    pub time: Time,
}

#[derive(Clone)]
pub struct Event {
    ordinal: i32,
    timed: bool,
    /// The latest that this process has made.
    record: Option<Record>,
    /// Only an interprocess event has them. The number is that of `record`.
    shared: Option<(Arc<Counters>, u64)>,
}

pub static EVENTS: Table<Event> = Table::new();

pub fn forget_all(device: DeviceRef) {
    EVENTS.entries().retain(|_, event| event.ordinal != ordinal_of(device));
}

pub fn recorded(event: Handle) -> Result<Option<Record>> {
    restrictions::check_event(event)?;
    Ok(EVENTS.get(event)?.record)
}

/// The wait for the event's latest record, if another process has made that.
fn recorded_elsewhere(event: Handle) -> Result<Option<ValueWait>> {
    let Some((counters, own)) = EVENTS.get(event)?.shared else { return Ok(None) };
    let latest = counters.latest();
    (latest != own).then(|| counters.wait_for(latest)).transpose()
}

/// Refuses an interprocess event, for a graph's node.
pub fn check_for_graph(event: Handle) -> Result {
    if EVENTS.get(event)?.shared.is_some() { Err(not_supported("with an interprocess event")) } else { Ok(()) }
}

pub fn create(out: Out<Handle>) -> Result {
    create_with_flags(out, 0)
}

pub fn create_with_flags(out: Out<Handle>, flags: u32) -> Result {
    out.check()?;
    require(flags & !KNOWN_FLAGS == 0 && flags & (INTERPROCESS | DISABLE_TIMING) != INTERPROCESS)?;
    require((flags & SCOPES).count_ones() <= 1)?;
    let ordinal = current_ordinal();
    let shared =
        if flags & INTERPROCESS == 0 { None } else { Some((Arc::new(Counters::new(device_at(ordinal)?)?), 0)) };
    out.set(EVENTS.add(Event { ordinal, timed: flags & DISABLE_TIMING == 0, record: None, shared }))
}

pub fn ipc_handle(out: Out<IpcHandle>, event: Handle) -> Result {
    out.check()?;
    require(event != 0)?;
    let (counters, _) = EVENTS.get(event)?.shared.ok_or(Code::INVALID_CONFIGURATION)?;
    out.set(counters.handle()?)
}

pub fn open(device: DeviceRef, out: Out<Handle>, handle: IpcHandle) -> Result {
    out.check()?;
    let shared = Some((Arc::new(Counters::open(device, handle)?), 0));
    out.set(EVENTS.add(Event { ordinal: ordinal_of(device), timed: false, record: None, shared }))
}

pub fn destroy(event: Handle) -> Result {
    let stale = if event == 0 { Code::INVALID_HANDLE } else { Code::DESTROYED };
    EVENTS.remove(event).map(drop).map_err(|error| error.renamed(Code::INVALID_HANDLE, stale))
}

/// The work that records an event, and where its time will be.
pub fn marker(event: Handle) -> Result<(Work, Time)> {
    let time = Time::default();
    Ok((Work::Marker(EVENTS.get(event)?.timed.then(|| time.clone())), time))
}

pub fn note_record(event: Handle, record: Record) -> Result {
    EVENTS.update(event, |event| event.record = Some(record))
}

pub fn record(device: DeviceRef, event: Handle, stream: Handle) -> Result {
    record_with_flags(device, event, stream, 0)
}

pub fn record_with_flags(device: DeviceRef, event: Handle, stream: Handle, flags: u32) -> Result {
    require(flags <= EXTERNAL)?;
    let (marker, time) = marker(event)?;
    let stream = stream::find(device, stream)?;
    let Event { ordinal, shared, .. } = EVENTS.get(event)?;
    if flags == EXTERNAL && capture::add_event_node(stream.id, Action::RecordEvent(event))? {
        Ok(())
    } else if capture::record_event(event, stream.id)? {
        EVENTS.update(event, |event| event.record = None)
    } else if ordinal != ordinal_of(stream.device) {
        let cause = format!("an event of GPU {ordinal} cannot be recorded on GPU {}", stream.device.ordinal());
        Err(Code::INVALID_HANDLE.because(cause))
    } else {
        if let Some((counters, _)) = shared {
            let (number, mark) = counters.record()?;
            stream.submit(Work::Transfer(mark))?;
            stream.device.hurry();
            EVENTS.update(event, |event| event.shared = Some((counters, number)))?;
        }
        note_record(event, Record { device: stream.device, task: stream.submit(marker)?, time })
    }
}

pub fn stream_wait(device: DeviceRef, stream: Handle, event: Handle, flags: u32) -> Result {
    require(flags <= EXTERNAL)?;
    EVENTS.get(event)?;
    let stream = stream::find(device, stream)?;
    let is_node = flags == EXTERNAL && capture::add_event_node(stream.id, Action::WaitEvent(event))?;
    if is_node || capture::wait_event(stream, event)? {
        return Ok(());
    }
    if let Some(wait) = recorded_elsewhere(event)? {
        stream.submit(Work::Wait(wait))?;
    } else if let Some(Record { task, .. }) = recorded(event)? {
        restrictions::check_isolation(task.stream)?;
        stream.device.submit_after(stream.id, Work::Marker(None), &[task])?;
    }
    Ok(())
}

/// The same as [`recorded`], for a call that waits for the event or asks whether it has been reached.
fn awaited(event: Handle) -> Result<Option<Record>> {
    let record = recorded(event)?;
    restrictions::check_unsafe_call()?;
    Ok(record)
}

pub fn synchronize(event: Handle) -> Result {
    if let Some(wait) = recorded_elsewhere(event)? {
        return Ok(device_at(EVENTS.get(event)?.ordinal)?.run_alone(Work::Wait(wait))?);
    }
    awaited(event)?.map_or(Ok(()), |record| stream::wait(record.device, Scope::Task(record.task)))
}

pub fn query(event: Handle) -> Result {
    if let Some(wait) = recorded_elsewhere(event)? {
        return if wait.is_over() { Ok(()) } else { Err(Code::NOT_READY.into()) };
    }
    awaited(event)?.map_or(Ok(()), |record| stream::poll(record.device, Scope::Task(record.task)))
}

pub fn elapsed_time(milliseconds: Out<f32>, start: Handle, stop: Handle) -> Result {
    milliseconds.check()?;
    let reached = |event| -> Result<Instant> {
        let Event { timed: true, record: Some(Record { time, .. }), .. } = EVENTS.get(event)? else {
            return Err(Code::INVALID_HANDLE.into());
        };
        Ok(*time.get().ok_or(Code::NOT_READY)?)
    };
    if EVENTS.get(start)?.ordinal != EVENTS.get(stop)?.ordinal {
        return Err(Code::INVALID_HANDLE.because("the events are those of different GPUs"));
    }
    let start = reached(start)?;
    let stop = reached(stop)?;
    crate::runtime::console().remark("event times are the emulator's, not hardware times");
    // Each of these is zero if its events are the other way round.
    milliseconds.set(1e3 * (stop.duration_since(start).as_secs_f32() - start.duration_since(stop).as_secs_f32()))
}
