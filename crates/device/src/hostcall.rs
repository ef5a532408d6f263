//! Requests from kernels to the host, which is how `printf` and `assert` work.
//!
//! A wave takes a packet from the free stack, fills it, pushes it on the ready stack and interrupts. The request is
//! served there and then, on the wave's thread. Kernels can write all of this memory, so nothing in it is trusted.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{
            AtomicBool, AtomicU64,
            Ordering::{AcqRel, Relaxed, Release},
        },
    },
};

use wavetank_system::lock;

use crate::{Allocation, Error, Listener, MemoryKind, Output, memory::Memory, printf};

/// More than the waves that any target holds, because a wave that finds no free packet does not wait for one.
const PACKETS: u64 = 1 << 14;
/// The most bytes of messages that have begun and not ended.
const MOST_PENDING: usize = 64 << 20;
const PRINTF: u32 = 2;

// Positions, in 8-byte words. A header holds the next packet, the active lanes, and the service with a busy bit.
const FREE_STACK: u64 = 3;
const READY_STACK: u64 = 4;
const SIGNAL: u64 = 8;
const MAILBOX: u64 = 16;
const HEADERS: u64 = 32;
const HEADER_WORDS: u64 = 3;
const PAYLOADS: u64 = HEADERS + PACKETS * HEADER_WORDS;
const LANE_WORDS: u64 = 8;
const PAYLOAD_WORDS: u64 = 64 * LANE_WORDS;
const BUSY: u64 = 1 << 32;

#[derive(Default)]
struct Messages {
    begun: u64,
    pending: HashMap<u64, Vec<u8>>,
    bytes: usize,
}

/// A device's hostcall buffer.
pub(crate) struct Hostcalls {
    buffer: Arc<Allocation>,
    listener: Arc<dyn Listener>,
    messages: Mutex<Messages>,
}

impl Hostcalls {
    pub fn new(memory: &Memory, listener: Arc<dyn Listener>) -> Result<Self, Error> {
        let buffer = memory.allocate(8 * (PAYLOADS + PACKETS * PAYLOAD_WORDS), MemoryKind::Runtime, 0)?;
        let address = |word| buffer.address + 8 * word;
        let head = [address(HEADERS), address(PAYLOADS), address(SIGNAL)];
        let mailbox = address(MAILBOX);
        let this = Self { buffer, listener, messages: Mutex::default() };
        // A packet's name is its index, under a tag that keeps it from being zero.
        let chain = (0..PACKETS - 1).map(|index| (HEADERS + index * HEADER_WORDS, PACKETS + index + 1));
        let fields = [(FREE_STACK, PACKETS), (READY_STACK + 1, PACKETS - 1), (SIGNAL + 2, mailbox)];
        for (index, value) in (0..).zip(head).chain(fields).chain(chain) {
            this.word(index).store(value, Relaxed);
        }
        Ok(this)
    }

    fn word(&self, index: u64) -> &AtomicU64 {
        let host = self.buffer.host(8 * index, 8).expect("packet indices are masked");
        // SAFETY: the word is aligned, and lives as long as the buffer.
        unsafe { AtomicU64::from_ptr(host.cast()) }
    }

    /// Takes one lane's part of a message: a descriptor, then up to seven words. Returns the lane's answer.
    fn append(&self, messages: &mut Messages, payload: u64, caller: &Caller) -> u64 {
        const BEGIN: u64 = 1;
        const END: u64 = 2;
        let descriptor = self.word(payload).load(Relaxed);
        messages.begun += descriptor & BEGIN;
        let id = if descriptor & BEGIN != 0 { messages.begun } else { descriptor >> 8 };
        let mut message = messages.pending.remove(&id).unwrap_or_default();
        let words = (1..=descriptor >> 5 & 7).map(|index| self.word(payload + index).load(Relaxed));
        messages.bytes -= message.len();
        message.extend(words.flat_map(u64::to_le_bytes));
        if descriptor & END != 0 {
            let Some((control, body)) = message.split_first_chunk::<8>() else { return u64::MAX };
            let (output, text) =
                (if control[0] & 1 == 0 { Output::Stdout } else { Output::Stderr }, printf::format(body));
            caller.complained.fetch_or(output == Output::Stderr, Relaxed);
            self.listener.print(output, &text);
            return text.len() as u64;
        }
        if messages.bytes + message.len() > MOST_PENDING {
            caller.refusal.get_or_init(|| format!("more than {MOST_PENDING} bytes of unfinished printf messages"));
        } else if !message.is_empty() {
            messages.bytes += message.len();
            messages.pending.insert(id, message);
        }
        id << 8
    }
}

/// One launch's use of the buffer.
pub(crate) struct Caller {
    hostcalls: Arc<Hostcalls>,
    /// It has printed to stderr.
    pub complained: AtomicBool,
    /// Why a request went unanswered. The launch must be stopped.
    pub refusal: OnceLock<String>,
}

impl Caller {
    pub fn new(hostcalls: Arc<Hostcalls>) -> Self {
        Self { hostcalls, complained: false.into(), refusal: OnceLock::new() }
    }

    pub fn buffer(&self) -> u64 {
        self.hostcalls.buffer.address
    }

    /// Answers every request that is ready.
    pub fn serve(&self) {
        let host = &*self.hostcalls;
        let mut messages = lock(&host.messages);
        let mut packet = host.word(READY_STACK).swap(0, AcqRel);
        for _ in 0..PACKETS {
            if packet == 0 {
                break;
            }
            let (header, payload) =
                (HEADERS + packet % PACKETS * HEADER_WORDS, PAYLOADS + packet % PACKETS * PAYLOAD_WORDS);
            let [next, lanes, control] = [0, 1, 2].map(|field| host.word(header + field).load(Relaxed));
            packet = next;
            if control as u32 != PRINTF {
                self.refusal.get_or_init(|| format!("hostcall service {} is not supported", control as u32));
                continue;
            }
            for words in (0..64).filter(|lane| lanes >> lane & 1 == 1).map(|lane| payload + lane * LANE_WORDS) {
                host.word(words).store(host.append(&mut messages, words, self), Relaxed);
            }
            host.word(header + 2).fetch_and(!BUSY, Release);
        }
    }
}
