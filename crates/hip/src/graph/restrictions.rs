//! The calls that a stream capture forbids.
//!
//! These are the rules of ROCm 7.2.4, as `xtask/programs/captures.hip` finds them. They are not CUDA's: a blocking copy
//! fails during any capture at all, and a launch in the null stream never does.

use std::cell::Cell;

use wavetank_device::StreamId;

use super::capture::{Capture, Captures, GLOBAL, RELAXED, if_any};
use crate::{
    boundary,
    error::{Code, Result, require},
    runtime::{complain, this_thread},
    types::{Handle, Out},
};

const BEING_CAPTURED: &str = "a stream is being captured";

thread_local! {
    static THREAD_MODE: Cell<u32> = const { Cell::new(GLOBAL) };
}

pub fn exchange_mode(mode: Out<u32>) -> Result {
    require(mode.get()? <= RELAXED)?;
    mode.set(THREAD_MODE.replace(mode.get()?))
}

/// Whether `capture` forbids unsafe calls to this thread, if the thread's own mode is `thread_mode`.
fn binds(capture: &Capture, thread_mode: u32) -> bool {
    match (thread_mode, capture.mode) {
        (RELAXED, _) | (_, RELAXED) => false,
        (GLOBAL, GLOBAL) => true,
        _ => capture.thread == this_thread(),
    }
}

/// Fails with `code` if any capture `forbids` the call, and invalidates all that do.
fn invalidate(captures: &mut Captures, code: Code, forbids: impl Fn(&Capture) -> bool) -> Result {
    let origins: Vec<_> =
        captures.open.iter().filter(|capture| forbids(capture)).map(|capture| capture.origin).collect();
    captures.invalidated.extend(&origins);
    if origins.is_empty() { Ok(()) } else { Err(code.because(BEING_CAPTURED)) }
}

/// For what the capture modes govern: allocating, freeing, and waiting for a stream or an event.
pub fn check_unsafe_call() -> Result {
    if_any(|captures| invalidate(captures, Code::CAPTURE_UNSUPPORTED, |capture| binds(capture, THREAD_MODE.get())))
}

/// For a change to the device's settings or to managed memory. The thread's mode is no excuse, and the capture goes on.
pub fn check_setting() -> Result {
    if_any(|captures| {
        let is_forbidden = captures.open.iter().any(|capture| binds(capture, GLOBAL));
        if is_forbidden { Err(Code::CAPTURE_UNSUPPORTED.because(BEING_CAPTURED)) } else { Ok(()) }
    })
}

/// For a wait for the whole device, which no mode allows.
pub fn check_device_wait() -> Result {
    if_any(|captures| invalidate(captures, Code::CAPTURE_UNSUPPORTED, |_| true))
}

/// For a copy or a fill that names no stream, which no mode allows.
pub fn check_blocking_transfer() -> Result {
    if_any(|captures| invalidate(captures, Code::CAPTURE_IMPLICIT, |_| true))
}

/// Refuses what cannot wait for a graph's launch, and invalidates only the stream itself.
fn check_not_captured(captures: &mut Captures, stream: StreamId) -> Result {
    let was_stranded = captures.stranded.remove(&stream);
    if !was_stranded && captures.active_on(stream).is_none() && !captures.invalidated.contains(&stream) {
        return Ok(());
    }
    captures.invalidated.insert(stream);
    Err(Code::CAPTURE_UNSUPPORTED.because("the stream is being captured, or its last capture failed"))
}

/// For a call that waits for `stream`, or asks whether it has finished.
pub fn check_stream_wait(stream: StreamId) -> Result {
    if stream.is_null() {
        return Ok(());
    }
    if_any(|captures| check_not_captured(captures, stream))?;
    check_unsafe_call()
}

/// For `hipStreamAddCallback`.
pub fn check_callback(stream: StreamId) -> Result {
    if_any(|captures| {
        check_not_captured(captures, stream)?;
        let is_disturbed = stream.is_null() && captures.active().any(|capture| capture.has_blocking_stream);
        invalidate(captures, Code::CAPTURE_IMPLICIT, |capture| is_disturbed && capture.has_blocking_stream)
    })
}

/// For `hipMallocAsync` and `hipFreeAsync` in a stream that is not captured. The capture goes on.
pub fn check_ordered_allocation() -> Result {
    if_any(|captures| {
        let is_forbidden = captures.active().any(|capture| capture.has_blocking_stream);
        if is_forbidden {
            Err(Code::CAPTURE_UNSUPPORTED.because("a blocking stream is being captured"))
        } else {
            Ok(())
        }
    })
}

/// Refuses to look at an event that stands for a graph's nodes.
pub fn check_event(event: Handle) -> Result {
    if_any(|captures| {
        let Some(capture) = captures.active().find(|capture| capture.events.contains_key(&event)) else {
            return Ok(());
        };
        let origin = capture.origin;
        captures.invalidated.insert(origin);
        Err(Code::CAPTURED_EVENT.into())
    })
}

/// For a stream's wait for an event that `recorder` recorded outside any capture. The capture goes on.
pub fn check_isolation(recorder: StreamId) -> Result {
    if if_any(|captures| Ok(captures.active_on(recorder).is_some() || captures.stranded.contains(&recorder)))? {
        return Err(Code::CAPTURE_ISOLATION.because("the event's stream has since begun a capture"));
    }
    Ok(())
}

/// For work that AMD's runtime does at once even in a capturing stream, which a program is unlikely to expect.
pub fn warn_if_left_out(stream: StreamId) -> Result {
    if if_any(|captures| Ok(captures.active_on(stream).is_some()))? {
        complain(boundary::current_call(), "as on AMD's HIP, this runs now, and is not part of the captured graph");
    }
    Ok(())
}
