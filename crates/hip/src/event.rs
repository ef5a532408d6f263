//! Events.

use std::{
    sync::{Arc, OnceLock},
    time::Instant,
};

use wavetank_device::{Scope, Task, Work};

use crate::{
    error::{Code, Result, require},
    runtime::{Table, device, not_supported},
    stream,
    types::{Handle, Out},
};

const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
const KNOWN_FLAGS: u32 = 0xe000_0007;

#[derive(Clone)]
pub struct Event {
    timed: bool,
    /// The latest recording, and when it was reached.
    record: Option<(Task, Arc<OnceLock<Instant>>)>,
}

pub static EVENTS: Table<Event> = Table::new();

fn recorded(event: Handle) -> Result<Option<Task>> {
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

pub fn record(event: Handle, stream: Handle) -> Result {
    let time = Arc::new(OnceLock::new());
    let marker = Work::Marker(EVENTS.get(event)?.timed.then(|| time.clone()));
    let task = device()?.submit(stream::resolve(stream)?, marker)?;
    EVENTS.update(event, |event| event.record = Some((task, time)))
}

pub fn record_with_flags(event: Handle, stream: Handle, flags: u32) -> Result {
    if flags == 0 { record(event, stream) } else { Err(not_supported("for a graph")) }
}

pub fn stream_wait(stream: Handle, event: Handle, flags: u32) -> Result {
    require(flags == 0)?;
    let stream = stream::resolve(stream)?;
    if let Some(task) = recorded(event)? {
        device()?.submit_after(stream, Work::Marker(None), &[task])?;
    }
    Ok(())
}

pub fn synchronize(event: Handle) -> Result {
    recorded(event)?.map_or(Ok(()), |task| Ok(device()?.wait(Scope::Task(task))?))
}

pub fn query(event: Handle) -> Result {
    recorded(event)?.map_or(Ok(()), |task| stream::poll(Scope::Task(task)))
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
