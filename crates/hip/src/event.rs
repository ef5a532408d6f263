//! Events.

use std::{
    sync::{Arc, OnceLock},
    time::Instant,
};

use wavetank_device::{Scope, Task, Work};

use crate::{
    error::{Code, Result, require},
    graph::{action::Action, capture, restrictions},
    runtime::{Table, device},
    stream,
    types::{Handle, Out},
};

/// In a capture, the call becomes a node of its own.
const EXTERNAL: u32 = 1;
const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
const KNOWN_FLAGS: u32 = 0xe000_0007;

type Time = Arc<OnceLock<Instant>>;

#[derive(Clone)]
pub struct Event {
    timed: bool,
    /// The latest recording, and when it was reached.
    record: Option<(Task, Time)>,
}

pub static EVENTS: Table<Event> = Table::new();

pub fn recorded(event: Handle) -> Result<Option<Task>> {
    restrictions::check_event(event)?;
    Ok(EVENTS.get(event)?.record.map(|record| record.0))
}

pub fn create(out: Out<Handle>) -> Result {
    create_with_flags(out, 0)
}

pub fn create_with_flags(out: Out<Handle>, flags: u32) -> Result {
    out.check()?;
    require(flags & !KNOWN_FLAGS == 0 && flags & (INTERPROCESS | DISABLE_TIMING) != INTERPROCESS)?;
    out.set(EVENTS.add(Event { timed: flags & DISABLE_TIMING == 0, record: None }))
}

pub fn destroy(event: Handle) -> Result {
    EVENTS.remove(event).map(drop)
}

/// The work that records an event, and where its time will be.
pub fn marker(event: Handle) -> Result<(Work, Time)> {
    let time = Time::default();
    Ok((Work::Marker(EVENTS.get(event)?.timed.then(|| time.clone())), time))
}

pub fn note_record(event: Handle, task: Task, time: Time) -> Result {
    EVENTS.update(event, |event| event.record = Some((task, time)))
}

pub fn record(event: Handle, stream: Handle) -> Result {
    record_with_flags(event, stream, 0)
}

pub fn record_with_flags(event: Handle, stream: Handle, flags: u32) -> Result {
    require(flags <= EXTERNAL)?;
    let (marker, time) = marker(event)?;
    if flags == EXTERNAL && capture::add_event_node(stream, Action::RecordEvent(event))? {
        Ok(())
    } else if capture::record_event(event, stream)? {
        EVENTS.update(event, |event| event.record = None)
    } else {
        note_record(event, device()?.submit(stream::resolve(stream)?, marker)?, time)
    }
}

pub fn stream_wait(stream: Handle, event: Handle, flags: u32) -> Result {
    require(flags <= EXTERNAL)?;
    EVENTS.get(event)?;
    if flags == EXTERNAL && capture::add_event_node(stream, Action::WaitEvent(event))?
        || capture::wait_event(stream, event)?
    {
        return Ok(());
    }
    if let Some(task) = recorded(event)? {
        restrictions::check_isolation(task.stream)?;
        device()?.submit_after(stream::resolve(stream)?, Work::Marker(None), &[task])?;
    }
    Ok(())
}

/// The same as [`recorded`], for a call that waits for the event or asks whether it has been reached.
fn awaited(event: Handle) -> Result<Option<Task>> {
    let task = recorded(event)?;
    restrictions::check_unsafe_call()?;
    Ok(task)
}

pub fn synchronize(event: Handle) -> Result {
    awaited(event)?.map_or(Ok(()), |task| Ok(device()?.wait(Scope::Task(task))?))
}

pub fn query(event: Handle) -> Result {
    awaited(event)?.map_or(Ok(()), |task| stream::poll(Scope::Task(task)))
}

pub fn elapsed_time(milliseconds: Out<f32>, start: Handle, stop: Handle) -> Result {
    let reached = |event| -> Result<Instant> {
        let Event { timed: true, record: Some((_, time)) } = EVENTS.get(event)? else {
            return Err(Code::INVALID_HANDLE.into());
        };
        Ok(*time.get().ok_or(Code::NOT_READY)?)
    };
    let (start, stop) = (reached(start)?, reached(stop)?);
    crate::runtime::console().remark("event times are the emulator's, not hardware times");
    // Each of these is zero if its events are the other way round.
    milliseconds.set(1e3 * (stop.duration_since(start).as_secs_f32() - start.duration_since(stop).as_secs_f32()))
}
