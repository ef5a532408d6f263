//! The checks on what the host does with memory: it reads what was never written, or changes a copy's source too soon.
//!
//! The host's own accesses cannot be watched. So when a copy from pinned memory is queued, its source is hashed, and
//! it is hashed again at the first wait that finds the copy finished. The host cannot have known sooner, so a
//! difference is a race, whenever the copy really ran. The invariant is that only the host can have made one: a source
//! is forgotten as soon as a task may write it, or could tell the host through memory that the copy is over.

use std::{
    collections::VecDeque,
    hash::{DefaultHasher, Hasher},
    ops::Range,
    sync::{Arc, Mutex},
};

use wavetank_check::{Check, Checks, Finding, Kind};
use wavetank_system::lock;

use crate::{Allocation, Listener, MemoryKind, Operator, Task, Transfer, reports::describe_buffer};

/// A program that never waits should not keep all its sources alive.
const MOST_SOURCES: usize = 1024;

/// The pinned bytes that a task reads.
struct Source {
    task: Task,
    allocation: Arc<Allocation>,
    ranges: Vec<Range<u64>>,
    digest: u64,
}

fn digest(allocation: &Allocation, ranges: &[Range<u64>]) -> u64 {
    let mut hasher = DefaultHasher::new();
    let mut chunk = [0; 4096];
    for range in ranges {
        for start in range.clone().step_by(chunk.len()) {
            let length = (range.end - start).min(chunk.len() as u64);
            let Some(host) = allocation.host(start - allocation.address, length) else { break };
            // SAFETY: the bytes lie in the allocation. Others may be writing them, so no reference is made.
            unsafe { host.copy_to(chunk.as_mut_ptr(), length as usize) };
            hasher.write(&chunk[..length as usize]);
        }
    }
    hasher.finish()
}

/// A finding about the byte at `address`.
fn finding_in(allocation: &Allocation, address: u64, finding: Finding) -> Finding {
    let &Allocation { address: start, size, kind, ref pedigree, .. } = allocation;
    Finding {
        buffer: Some(format!("byte {} of {}", address - start, describe_buffer(kind, start, size, pedigree))),
        allocated_at: pedigree.call.as_ref().map(|call| call.frames()).unwrap_or_default(),
        ..finding
    }
}

pub(crate) struct HostChecks {
    watches_sources: bool,
    sources: Mutex<VecDeque<Source>>,
    listener: Arc<dyn Listener>,
}

impl HostChecks {
    /// `None` if `checks` has none of them.
    pub fn new(checks: Checks, listener: &Arc<dyn Listener>) -> Option<Arc<Self>> {
        let watches_sources = checks.has(Check::Races);
        let new = || Arc::new(Self { watches_sources, sources: Mutex::default(), listener: listener.clone() });
        (watches_sources || checks.has(Check::Uninit)).then(new)
    }

    fn watch(&self, task: Task, allocation: &Arc<Allocation>, ranges: impl Iterator<Item = Range<u64>>) {
        if self.watches_sources && matches!(allocation.kind, MemoryKind::Host | MemoryKind::Registered) {
            let ranges: Vec<_> = ranges.collect();
            let digest = digest(allocation, &ranges);
            let mut sources = lock(&self.sources);
            sources.truncate(MOST_SOURCES - 1);
            sources.push_front(Source { task, allocation: allocation.clone(), ranges, digest });
        }
    }

    /// Something may write any memory that the host can see.
    pub fn forget_sources(&self) {
        lock(&self.sources).clear();
    }

    fn forget_sources_in(&self, allocation: &Allocation) {
        lock(&self.sources).retain(|source| source.allocation.id != allocation.id);
    }

    /// `reader` is a sentence's subject.
    fn note_unwritten(&self, reader: &str, allocation: &Allocation, mut ranges: impl Iterator<Item = Range<u64>>) {
        let written = allocation.written.as_ref();
        if let Some(address) = written.and_then(|written| ranges.find_map(|range| written.first_unwritten(range))) {
            let message = format!("{reader} reads device memory that was never written");
            let fix = "none if it is padding or is not used; otherwise see that a kernel writes it";
            self.listener.finding(finding_in(allocation, address, Finding::new(Kind::UnwrittenRead, "", message, fix)));
        }
    }

    pub fn queued(&self, task: Task, transfer: &Transfer) {
        if let Some((allocation, ranges)) = transfer.source().and_then(|from| from.ranges()) {
            self.watch(task, allocation, ranges);
        }
    }

    /// Comes before a transfer runs, and again after it.
    pub fn may_write(&self, transfer: &Transfer) {
        if let Some(allocation) = transfer.destination().allocation() {
            self.forget_sources_in(allocation);
        }
    }

    pub fn transferred(&self, transfer: &Transfer) {
        self.may_write(transfer);
        let is_for_host = transfer.destination().allocation().is_none_or(|to| !to.kind.is_on_device());
        if let Some((allocation, ranges)) = transfer.source().filter(|_| is_for_host).and_then(|from| from.ranges()) {
            self.note_unwritten("a copy to the host", allocation, ranges);
        }
    }

    /// What an operator writes counts as set, whatever it was computed from.
    pub fn computed(&self, task: Task, operator: &Operator) {
        for operand in operator.operands.iter().filter(|operand| operand.is_read && !operator.is_conservative) {
            self.note_unwritten(&format!("operator `{}`", operator.name), &operand.allocation, operand.ranges());
            self.watch(task, &operand.allocation, operand.ranges());
        }
        for operand in operator.operands.iter().filter(|operand| operand.is_written) {
            self.forget_sources_in(&operand.allocation);
            if let Some(written) = &operand.allocation.written {
                operand.ranges().for_each(|range| written.copy(range.start, range.end - range.start, None));
            }
        }
    }

    /// The host has waited, and may have learnt that these tasks are over.
    pub fn awaited(&self, is_finished: impl Fn(Task) -> bool) {
        lock(&self.sources).retain(|source| {
            let is_over = is_finished(source.task);
            if is_over && digest(&source.allocation, &source.ranges) != source.digest {
                let message =
                    "the host changes pinned memory after it has queued a copy from there, and before it waits";
                let fix = "wait for the copy's stream, or for an event after the copy, before the buffer is used again";
                let first = source.ranges.first().map_or(source.allocation.address, |range| range.start);
                self.listener.finding(finding_in(
                    &source.allocation,
                    first,
                    Finding::new(Kind::HostRace, "", message, fix),
                ));
            }
            !is_over
        });
    }
}
