//! Stream capture: work that is sent to a capturing stream becomes nodes of a graph, and does not run.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use wavetank_device::StreamId;

use super::{action::Action, graphs, handles};
use crate::{
    error::{Code, Error, Result, require},
    runtime::{lock, new_handle, not_supported, this_thread},
    stream,
    types::{Address, Handle, In, Out},
};

const GLOBAL: u32 = 0;
const RELAXED: u32 = 2;

struct Capture {
    id: Handle,
    graph: Handle,
    owns_graph: bool,
    origin: StreamId,
    mode: u32,
    thread: libc::pthread_t,
    has_blocking_stream: bool,
    has_failed: bool,
    /// For each stream that has joined, the nodes that its next one will follow.
    tails: BTreeMap<StreamId, Vec<Handle>>,
    /// The same, for each event that has been recorded in it.
    events: BTreeMap<Handle, Vec<Handle>>,
    added: Vec<Handle>,
}

/// Locked before the graphs are.
static CAPTURES: Mutex<Vec<Capture>> = Mutex::new(Vec::new());
/// Lets calls leave the lock alone while nothing is captured.
static ACTIVE: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static MODE: Cell<u32> = const { Cell::new(GLOBAL) };
}

/// Runs `act` on the first capture that `is_meant`, if there is one.
fn with<R>(is_meant: impl Fn(&Capture) -> bool, act: impl FnOnce(&mut Capture) -> Result<R>) -> Result<Option<R>> {
    if ACTIVE.load(SeqCst) == 0 {
        return Ok(None);
    }
    lock(&CAPTURES).iter_mut().find(|capture| is_meant(capture)).map(act).transpose()
}

fn with_stream<R>(stream: Handle, act: impl FnOnce(&mut Capture, StreamId) -> Result<R>) -> Result<Option<R>> {
    if ACTIVE.load(SeqCst) == 0 {
        return Ok(None);
    }
    let id = stream::find(stream)?.id;
    with(|capture| capture.tails.contains_key(&id), |capture| act(capture, id))
}

impl Capture {
    fn fail(&mut self, error: Error) -> Result {
        self.has_failed = true;
        Err(error)
    }

    fn tail(&mut self, stream: StreamId) -> Result<&mut Vec<Handle>> {
        if self.has_failed { Err(Code::CAPTURE_INVALIDATED.into()) } else { Ok(self.tails.entry(stream).or_default()) }
    }

    fn follow(&mut self, stream: StreamId, nodes: Vec<Handle>) -> Result {
        let tail = self.tail(stream)?;
        tail.extend(nodes);
        tail.sort_unstable();
        tail.dedup();
        Ok(())
    }

    /// Whether the origin's last nodes follow all that was captured.
    fn is_joined(&self) -> bool {
        let (all, mut reached, mut waiting) = (graphs(), BTreeSet::new(), self.tails[&self.origin].clone());
        while let Some(node) = waiting.pop() {
            if reached.insert(node) {
                waiting.extend(all.nodes.get(&node).into_iter().flat_map(|node| &node.parents));
            }
        }
        self.tails.values().flatten().all(|node| reached.contains(node) || !self.added.contains(node))
    }
}

/// Adds a node if `stream` is capturing, and says whether it is.
pub fn add(stream: Handle, action: impl FnOnce() -> Result<Action>) -> Result<bool> {
    let add = |capture: &mut Capture, id| {
        let (graph, action) = (capture.graph, action()?);
        let tail = capture.tail(id)?;
        let node = graphs().add(graph, tail, action)?;
        *tail = vec![node];
        capture.added.push(node);
        Ok(())
    };
    Ok(with_stream(stream, add)?.is_some())
}

/// Refuses a use of `stream` that cannot wait for a graph's launch, and fails the capture that it disturbs.
pub fn check_direct_use(stream: StreamId) -> Result {
    let refusal = || Code::CAPTURE_UNSUPPORTED.because("the stream is being captured");
    with(|capture| capture.tails.contains_key(&stream), |capture| capture.fail(refusal()))?;
    let refusal = || Code::CAPTURE_IMPLICIT.because("the null stream is used while a blocking stream is captured");
    with(|capture| stream == StreamId::NULL && capture.has_blocking_stream, |capture| capture.fail(refusal())).map(drop)
}

/// Refuses what HIP can capture and wavetank cannot.
pub fn refuse_in(stream: Handle, detail: &str) -> Result {
    with_stream(stream, |capture, _| capture.fail(not_supported(detail))).map(drop)
}

/// Refuses a call that the capture modes forbid, such as an allocation or a wait for the device.
pub fn check_unsafe_call() -> Result {
    let forbids = |capture: &Capture| match (MODE.get(), capture.mode) {
        (RELAXED, _) | (_, RELAXED) => false,
        modes => modes == (GLOBAL, GLOBAL) || capture.thread == this_thread(),
    };
    with(forbids, |capture| capture.fail(Code::CAPTURE_UNSUPPORTED.because("a stream is being captured"))).map(drop)
}

/// Says whether the record was captured.
pub fn record_event(event: Handle, stream: Handle) -> Result<bool> {
    with(|capture| capture.events.contains_key(&event), |capture| Ok(capture.events.remove(&event)))?;
    let record = |capture: &mut Capture, id| capture.tail(id).cloned().map(|tail| capture.events.insert(event, tail));
    Ok(with_stream(stream, record)?.is_some())
}

/// Says whether the event was recorded in a capture, which `stream` is then part of.
pub fn wait_event(stream: Handle, event: Handle) -> Result<bool> {
    let (found, own) = (stream::find(stream)?, with_stream(stream, |capture, _| Ok(capture.id))?);
    let join = |capture: &mut Capture| {
        if found.id == StreamId::NULL {
            return capture.fail(Code::CAPTURE_IMPLICIT.into());
        } else if own.is_some_and(|own| own != capture.id) {
            return capture.fail(Code::CAPTURE_MERGE.into());
        }
        capture.has_blocking_stream |= found.is_blocking();
        capture.follow(found.id, capture.events[&event].clone())
    };
    Ok(with(|capture| capture.events.contains_key(&event), join)?.is_some())
}

/// Refuses to let a capturing stream wait for an event from outside.
pub fn check_isolation(stream: Handle) -> Result {
    with_stream(stream, |_, _| Result::<()>::Err(Code::CAPTURE_ISOLATION.into())).map(drop)
}

/// Refuses to wait for an event that stands for a graph's nodes.
pub fn check_event(event: Handle) -> Result {
    with(|capture| capture.events.contains_key(&event), |capture| capture.fail(Code::CAPTURED_EVENT.into())).map(drop)
}

fn start(stream: Handle, given: Option<(Handle, Vec<Handle>)>, mode: u32) -> Result {
    require(mode <= RELAXED)?;
    let (found, mut captures) = (stream::find(stream)?, lock(&CAPTURES));
    if found.id == StreamId::NULL {
        return Err(Code::CAPTURE_UNSUPPORTED.because("the null stream cannot be captured"));
    } else if captures.iter().any(|capture| capture.tails.contains_key(&found.id)) {
        return Err(Code::ILLEGAL_STATE.because("the stream is being captured already"));
    }
    let (owns_graph, (graph, tail)) = (given.is_none(), given.unwrap_or_else(|| (graphs().create(), Vec::new())));
    graphs().check_members(graph, &tail)?;
    captures.push(Capture {
        id: new_handle(),
        graph,
        owns_graph,
        origin: found.id,
        mode,
        thread: this_thread(),
        has_blocking_stream: found.is_blocking(),
        has_failed: false,
        tails: [(found.id, tail)].into(),
        events: BTreeMap::new(),
        added: Vec::new(),
    });
    ACTIVE.store(captures.len(), SeqCst);
    Ok(())
}

pub fn begin(stream: Handle, mode: u32) -> Result {
    start(stream, None, mode)
}

pub fn begin_in(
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
    start(stream, Some((graph, handles(parents, count)?)), mode)
}

pub fn end(stream: Handle, out: Out<Handle>) -> Result {
    let (id, mut captures) = (stream::find(stream)?.id, lock(&CAPTURES));
    let index = captures.iter().position(|capture| capture.tails.contains_key(&id));
    let index = index.ok_or_else(|| Code::ILLEGAL_STATE.because("the stream is not being captured"))?;
    let capture = &mut captures[index];
    if capture.origin != id {
        return capture.fail(Code::CAPTURE_UNMATCHED.into());
    } else if capture.mode != RELAXED && capture.thread != this_thread() {
        return Err(Code::CAPTURE_WRONG_THREAD.into());
    } else if capture.owns_graph {
        out.check()?;
    }
    let capture = captures.remove(index);
    ACTIVE.store(captures.len(), SeqCst);
    if !capture.has_failed && capture.is_joined() {
        out.set_if_wanted(capture.graph);
        return Ok(());
    }
    out.set_if_wanted(0);
    let _ = capture.owns_graph.then(|| graphs().destroy(capture.graph));
    Err(if capture.has_failed { Code::CAPTURE_INVALIDATED } else { Code::CAPTURE_UNJOINED }.into())
}

/// Drops the captures that began on `stream`, or with `None`, all of them.
pub fn abandon(stream: Option<StreamId>) {
    let mut captures = lock(&CAPTURES);
    for capture in captures.extract_if(.., |capture| stream.is_none_or(|stream| stream == capture.origin)) {
        let _ = capture.owns_graph.then(|| graphs().destroy(capture.graph));
    }
    ACTIVE.store(captures.len(), SeqCst);
}

#[rustfmt::skip]
pub fn whole_info(
    stream: Handle, status: Out<u32>, id: Out<u64>, graph: Out<Handle>, nodes: Out<Address>, count: Out<usize>,
) -> Result {
    stream::find(stream)?;
    let describe = |capture: &mut Capture, stream| {
        let tail = &capture.tails[&stream];
        id.set_if_wanted(capture.id as u64);
        graph.set_if_wanted(capture.graph);
        nodes.set_if_wanted(tail.as_ptr() as Address);
        count.set_if_wanted(tail.len());
        Ok(1 + u32::from(capture.has_failed))
    };
    status.set(with_stream(stream, describe)?.unwrap_or(0))
}

pub fn info(stream: Handle, status: Out<u32>, id: Out<u64>) -> Result {
    whole_info(stream, status, id, Out::UNWANTED, Out::UNWANTED, Out::UNWANTED)
}

pub fn status(stream: Handle, status: Out<u32>) -> Result {
    info(stream, status, Out::UNWANTED)
}

pub fn change_tail(stream: Handle, nodes: In<Handle>, count: usize, replaces: u32) -> Result {
    require(replaces <= 1)?;
    let nodes = handles(nodes, count)?;
    let change = |capture: &mut Capture, id| {
        graphs().check_members(capture.graph, &nodes)?;
        capture.tail(id)?.retain(|_| replaces == 0);
        capture.follow(id, nodes)
    };
    Ok(with_stream(stream, change)?.ok_or(Code::ILLEGAL_STATE)?)
}

pub fn exchange_mode(mode: Out<u32>) -> Result {
    require(mode.get()? <= RELAXED)?;
    mode.set(MODE.replace(mode.get()?))
}
