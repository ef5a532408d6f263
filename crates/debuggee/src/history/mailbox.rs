//! The host's answers to `printf`. They are given once, and read from here when the launch runs again.

use std::{
    collections::BTreeSet,
    ops::Range,
    sync::{Arc, Mutex},
};

use wavetank_engine::{AddressSpace, Dispatch, Interrupt};
use wavetank_system::lock;

use super::undo::{PAGE_BYTES, Undo};

/// A byte that the host has changed.
struct Change {
    address: u64,
    old: u8,
    new: u8,
}

pub(super) struct Mailbox {
    /// The launch's own way to call the host, which the engine no longer has.
    call: Option<Interrupt>,
    /// M0, if a wave has interrupted since the last look.
    raised: Arc<Mutex<Option<u32>>>,
    /// The memory that the host answers in, if it does so before the call returns.
    range: Option<Range<u64>>,
    /// The pages of that which the launch has written. The host changes no others.
    pages: BTreeSet<u64>,
    answers: Vec<Vec<Change>>,
    changes: usize,
}

impl Mailbox {
    /// Puts itself between the launch and its host.
    pub fn new(dispatch: &mut Dispatch, range: Option<Range<u64>>) -> Self {
        let raised = Arc::new(Mutex::new(None));
        let call = dispatch.interrupt.take();
        if call.is_some() {
            let raised = raised.clone();
            dispatch.interrupt = Some(Arc::new(move |value| *lock(&raised) = Some(value)));
        }
        Self { call, raised, range, pages: BTreeSet::new(), answers: Vec::new(), changes: 0 }
    }

    pub fn take_raised(&self) -> Option<u32> {
        lock(&self.raised).take()
    }

    pub fn note_write(&mut self, address: u64) {
        if self.range.as_ref().is_some_and(|range| range.contains(&address)) {
            self.pages.insert(address - address % PAGE_BYTES);
        }
    }

    pub fn has_answered(&self, number: usize) -> bool {
        number < self.answers.len()
    }

    /// Whether the calls so far can be made again without the host, and within bounded memory.
    pub fn can_repeat(&self) -> bool {
        const MOST_ENTRIES: usize = 4 << 20;
        self.range.is_some() && self.changes + self.answers.len() < MOST_ENTRIES
    }

    /// Keeps only the first `count` answers.
    pub fn truncate(&mut self, count: usize) {
        self.answers.truncate(count);
        self.changes = self.answers.iter().map(Vec::len).sum();
    }

    fn contents(&self, memory: &AddressSpace) -> Vec<[u8; PAGE_BYTES as usize]> {
        let read = |&start: &u64| {
            let mut page = [0; _];
            memory.find(start).map(|region| region.read(start, &mut page));
            page
        };
        self.pages.iter().map(read).collect()
    }

    fn call_host(&self, memory: &AddressSpace, value: u32) -> Vec<Change> {
        let before = self.contents(memory);
        self.call.iter().for_each(|call| call(value));
        let mut changes = Vec::new();
        for ((start, old), new) in self.pages.iter().zip(before).zip(self.contents(memory)) {
            let bytes = (*start..).zip(old).zip(new).map(|((address, old), new)| Change { address, old, new });
            changes.extend(bytes.filter(|change| change.old != change.new));
        }
        changes
    }

    /// Makes the launch's call with this number.
    pub fn answer(&mut self, number: usize, value: u32, memory: &AddressSpace, undo: &mut Undo) {
        let write = |address: u64, byte: u8| memory.find(address).map(|region| region.write(address, &[byte]));
        if !self.has_answered(number) {
            let changes = self.call_host(memory, value);
            // They are made again below, where they can be undone.
            changes.iter().for_each(|change| _ = write(change.address, change.old));
            self.changes += changes.len();
            self.answers.push(changes);
        }
        for change in &self.answers[number] {
            undo.save(memory, change.address, 1);
            write(change.address, change.new);
        }
    }
}
