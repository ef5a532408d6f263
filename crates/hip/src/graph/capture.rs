//! Stream capture: work that is sent to a capturing stream becomes nodes of a graph, and does not run.
//!
//! [`restrictions`](super::restrictions) says which other calls a capture forbids.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use wavetank_device::StreamId;
use wavetank_system::lock;

use super::{action::Action, graphs, handles};
use crate::{
    error::{Code, Result, require},
    runtime::{DeviceRef, new_handle, not_supported, this_thread},
    stream::{self, Stream},
    types::{Address, Handle, In, Out},
};

pub(super) const GLOBAL: u32 = 0;
pub(super) const RELAXED: u32 = 2;

// `hipStreamCaptureStatus`.
const NOT_CAPTURING: u32 = 0;
const ACTIVE: u32 = 1;
const INVALIDATED: u32 = 2;

pub(super) struct Capture {
    id: Handle,
    graph: Handle,
    owns_graph: bool,
    pub origin: StreamId,
    pub mode: u32,
    pub thread: libc::pthread_t,
    pub has_blocking_stream: bool,
    /// For each stream that has joined, the nodes that its next one will follow.
    tails: BTreeMap<StreamId, Vec<Handle>>,
    /// The same, for each event that has been recorded in it.
    pub events: BTreeMap<Handle, Vec<Handle>>,
    added: Vec<Handle>,
    /// The last nodes that the program has replaced with others. They need not be joined.
    set_aside: Vec<Handle>,
}

pub(super) struct Captures {
    /// Those that have begun and not ended.
    pub open: Vec<Capture>,
    /// The streams that a forbidden call has disturbed. A capture fails if its origin is among them. As in AMD's
    /// runtime, the origin then stays here after the capture has ended, until it begins another.
    pub invalidated: BTreeSet<StreamId>,
    /// The streams of captures that ended with unjoined work. AMD's runtime leaves them capturing, with no graph.
    pub stranded: BTreeSet<StreamId>,
}

/// Locked before the graphs are.
static CAPTURES: Mutex<Captures> =
    Mutex::new(Captures { open: Vec::new(), invalidated: BTreeSet::new(), stranded: BTreeSet::new() });
/// Lets calls leave the lock alone while it guards nothing.
static IS_IN_USE: AtomicBool = AtomicBool::new(false);

fn change<R>(act: impl FnOnce(&mut Captures) -> R) -> R {
    let mut captures = lock(&CAPTURES);
    let result = act(&mut captures);
    let is_idle = captures.open.is_empty() && captures.invalidated.is_empty() && captures.stranded.is_empty();
    IS_IN_USE.store(!is_idle, SeqCst);
    result
}

/// Runs `act`, unless no capture is open and none has left a stream unusable.
pub(super) fn if_any<R: Default>(act: impl FnOnce(&mut Captures) -> Result<R>) -> Result<R> {
    if IS_IN_USE.load(SeqCst) { change(act) } else { Ok(R::default()) }
}

impl Captures {
    /// The captures that have not failed.
    pub fn active(&mut self) -> impl Iterator<Item = &mut Capture> {
        self.open.iter_mut().filter(|capture| !self.invalidated.contains(&capture.origin))
    }

    fn of(&mut self, stream: StreamId) -> Option<&mut Capture> {
        self.open.iter_mut().find(|capture| capture.tails.contains_key(&stream))
    }

    /// The capture that takes what is sent to `stream`.
    pub fn active_on(&mut self, stream: StreamId) -> Option<&mut Capture> {
        if self.invalidated.contains(&stream) { None } else { self.of(stream) }
    }

    /// The same, for work that an invalidated stream refuses.
    fn taking_work_of(&mut self, stream: StreamId) -> Result<Option<&mut Capture>> {
        if self.invalidated.contains(&stream) {
            let cause = "the stream's capture has failed, and it takes no work until it begins another";
            return Err(Code::CAPTURE_INVALIDATED.because(cause));
        } else if self.stranded.contains(&stream) {
            return Err(Code::INVALID_VALUE.because("the stream's capture ended with unjoined work; use a new stream"));
        }
        Ok(self.of(stream))
    }

    /// Drops the captures that began on `stream`, or with `None`, all of them.
    fn abandon(&mut self, stream: Option<StreamId>) {
        let is_meant = |other: StreamId| stream.is_none_or(|stream| stream == other);
        self.open.extract_if(.., |capture| is_meant(capture.origin)).for_each(Capture::discard);
        self.invalidated.retain(|&other| !is_meant(other));
        self.stranded.retain(|&other| !is_meant(other));
    }
}

impl Capture {
    fn tail(&mut self, stream: StreamId) -> &mut Vec<Handle> {
        self.tails.entry(stream).or_default()
    }

    fn follow(&mut self, stream: StreamId, nodes: Vec<Handle>) {
        let tail = self.tail(stream);
        tail.extend(nodes);
        tail.sort_unstable();
        tail.dedup();
    }

    fn add(&mut self, stream: StreamId, action: Action) -> Result {
        let node = graphs().add(self.graph, self.tail(stream), action)?;
        *self.tail(stream) = vec![node];
        self.added.push(node);
        Ok(())
    }

    fn discard(self) {
        if self.owns_graph {
            // The program may have destroyed it already.
            let _ = graphs().destroy(self.graph);
        }
    }

    /// Whether the origin's last nodes follow all that was captured.
    fn is_joined(&self) -> bool {
        let all = graphs();
        let mut reached = BTreeSet::new();
        let mut waiting = [&self.tails[&self.origin][..], &self.set_aside].concat();
        while let Some(node) = waiting.pop() {
            if reached.insert(node) {
                waiting.extend(all.nodes.get(&node).into_iter().flat_map(|node| &node.parents));
            }
        }
        self.tails.values().flatten().all(|node| reached.contains(node) || !self.added.contains(node))
    }
}

/// Adds a node if `stream` is capturing, and says whether it is.
pub fn add(stream: StreamId, action: impl FnOnce() -> Result<Action>) -> Result<bool> {
    if_any(|captures| {
        let Some(capture) = captures.taking_work_of(stream)? else { return Ok(false) };
        capture.add(stream, action()?).map(|()| true)
    })
}

/// The same for a node that records or awaits an event, which an invalidated stream does at once.
pub fn add_event_node(stream: StreamId, action: Action) -> Result<bool> {
    if_any(|captures| {
        let Some(capture) = captures.active_on(stream) else { return Ok(false) };
        capture.add(stream, action).map(|()| true)
    })
}

/// Refuses what HIP can capture and wavetank cannot.
pub fn refuse_in(stream: StreamId, detail: &str) -> Result {
    if_any(|captures| {
        let Some(capture) = captures.taking_work_of(stream)? else { return Ok(()) };
        let origin = capture.origin;
        captures.invalidated.insert(origin);
        Err(not_supported(detail))
    })
}

/// Says whether the record was captured.
pub fn record_event(event: Handle, stream: StreamId) -> Result<bool> {
    if_any(|captures| {
        for capture in &mut captures.open {
            capture.events.remove(&event);
        }
        let Some(capture) = captures.active_on(stream) else { return Ok(false) };
        let tail = capture.tail(stream).clone();
        capture.events.insert(event, tail);
        Ok(true)
    })
}

/// Says whether the event was recorded in a capture, which `waiter` is then part of.
pub fn wait_event(waiter: Stream, event: Handle) -> Result<bool> {
    if_any(|captures| {
        let own = captures.of(waiter.id).map(|capture| capture.id);
        let Some(capture) = captures.open.iter_mut().find(|capture| capture.events.contains_key(&event)) else {
            return Ok(false);
        };
        let refusal = if waiter.id.is_null() {
            Code::CAPTURE_IMPLICIT
        } else if own.is_some_and(|own| own != capture.id) {
            Code::CAPTURE_MERGE
        } else {
            capture.has_blocking_stream |= waiter.is_blocking();
            capture.follow(waiter.id, capture.events[&event].clone());
            return Ok(true);
        };
        let origin = capture.origin;
        captures.invalidated.insert(origin);
        Err(refusal.into())
    })
}

fn start(device: DeviceRef, stream: Handle, given: Option<(Handle, Vec<Handle>)>, mode: u32) -> Result {
    require(mode <= RELAXED)?;
    let origin = stream::find(device, stream)?;
    if origin.id.is_null() {
        return Err(Code::CAPTURE_UNSUPPORTED.because("the null stream cannot be captured"));
    }
    change(|captures| {
        if captures.invalidated.contains(&origin.id) {
            captures.abandon(Some(origin.id));
        }
        if captures.of(origin.id).is_some() || captures.stranded.contains(&origin.id) {
            return Err(Code::ILLEGAL_STATE.because("the stream is being captured already"));
        }
        let owns_graph = given.is_none();
        let (graph, tail) = given.unwrap_or_else(|| (graphs().create(), Vec::new()));
        graphs().check_members(graph, &tail)?;
        captures.open.push(Capture {
            id: new_handle(),
            graph,
            owns_graph,
            origin: origin.id,
            mode,
            thread: this_thread(),
            has_blocking_stream: origin.is_blocking(),
            tails: [(origin.id, tail)].into(),
            events: BTreeMap::new(),
            added: Vec::new(),
            set_aside: Vec::new(),
        });
        Ok(())
    })
}

pub fn begin(device: DeviceRef, stream: Handle, mode: u32) -> Result {
    start(device, stream, None, mode)
}

pub fn begin_in(
    device: DeviceRef,
    stream: Handle,
    graph: Handle,
    parents: In<Handle>,
    edge_data: Address,
    count: usize,
    mode: u32,
) -> Result {
    if edge_data != 0 {
        return Err(not_supported("with edge data"));
    }
    start(device, stream, Some((graph, handles(parents, count)?)), mode)
}

pub fn end(device: DeviceRef, stream: Handle, out: Out<Handle>) -> Result {
    let id = stream::find_live(device, stream)?.id;
    change(|captures| {
        let index = captures.open.iter().position(|capture| capture.tails.contains_key(&id));
        let index = index.ok_or_else(|| Code::ILLEGAL_STATE.because("the stream is not being captured"))?;
        let capture = &captures.open[index];
        if capture.origin != id {
            return Err(Code::CAPTURE_UNMATCHED.into());
        } else if capture.mode != RELAXED && capture.thread != this_thread() {
            return Err(Code::CAPTURE_WRONG_THREAD.into());
        } else if capture.owns_graph {
            out.check()?;
        }
        let capture = captures.open.remove(index);
        captures.invalidated.retain(|stream| *stream == id || !capture.tails.contains_key(stream));
        let has_failed = captures.invalidated.contains(&id);
        if !has_failed && capture.is_joined() {
            out.set_if_wanted(capture.graph);
            return Ok(());
        }
        if !has_failed {
            captures.stranded.extend(capture.tails.keys());
        }
        out.set_if_wanted(0);
        capture.discard();
        Err(if has_failed { Code::CAPTURE_INVALIDATED } else { Code::CAPTURE_UNJOINED }.into())
    })
}

/// Drops the captures that began on `stream`, or with `None`, all of them.
pub fn abandon(stream: Option<StreamId>) {
    change(|captures| captures.abandon(stream));
}

#[rustfmt::skip]
pub fn whole_info(
    device: DeviceRef, stream: Handle, status: Out<u32>, id: Out<u64>, graph: Out<Handle>, nodes: Out<Address>, count: Out<usize>,
) -> Result {
    let stream = stream::find(device, stream)?.id;
    let found = if_any(|captures| {
        if stream.is_null() && captures.active().any(|capture| capture.has_blocking_stream) {
            return Err(Code::CAPTURE_IMPLICIT.into());
        } else if captures.invalidated.contains(&stream) {
            return Ok(Some(INVALIDATED));
        } else if captures.stranded.contains(&stream) {
            return Ok(Some(ACTIVE));
        }
        let Some(capture) = captures.of(stream) else { return Ok(None) };
        let tail = &capture.tails[&stream];
        id.set_if_wanted(capture.id as u64);
        graph.set_if_wanted(capture.graph);
        nodes.set_if_wanted(tail.as_ptr() as Address);
        count.set_if_wanted(tail.len());
        Ok(Some(ACTIVE))
    })?;
    status.set(found.unwrap_or(NOT_CAPTURING))
}

pub fn info(device: DeviceRef, stream: Handle, status: Out<u32>, id: Out<u64>) -> Result {
    whole_info(device, stream, status, id, Out::UNWANTED, Out::UNWANTED, Out::UNWANTED)
}

pub fn status(device: DeviceRef, stream: Handle, status: Out<u32>) -> Result {
    info(device, stream, status, Out::UNWANTED)
}

pub fn change_tail(device: DeviceRef, stream: Handle, nodes: In<Handle>, count: usize, replaces: u32) -> Result {
    require(replaces <= 1)?;
    let nodes = handles(nodes, count)?;
    let stream = stream::find(device, stream)?.id;
    change(|captures| {
        let capture = captures.taking_work_of(stream)?.ok_or(Code::ILLEGAL_STATE)?;
        graphs().check_members(capture.graph, &nodes)?;
        if replaces == 1 {
            let replaced = std::mem::take(capture.tail(stream));
            capture.set_aside.extend(replaced);
        }
        capture.follow(stream, nodes);
        Ok(())
    })
}
