//! Requests from kernels to the host, which is how `printf` and `assert` work, and how the heap grows.
//!
//! A wave takes a packet from the free stack, fills it, pushes it on the ready stack and interrupts. The request is
//! served there and then, on the wave's thread. Kernels can write all of this memory, so nothing in it is trusted.

use std::{
    collections::HashMap,
    mem::offset_of,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{
            AtomicBool, AtomicU32, AtomicU64,
            Ordering::{AcqRel, Relaxed, Release},
        },
    },
};

use wavetank_engine::lanes_of;
use wavetank_system::lock;

use super::printf;
use crate::{
    Allocation, Error, Listener, MemoryKind, Output, Request,
    memory::{Heap, Memory},
};

/// More than the waves that any target holds, because a wave that finds no free packet does not wait for one.
const PACKETS: usize = 1 << 14;
/// The most bytes of messages that have begun and not ended.
const MOST_PENDING: usize = 64 << 20;
const PRINTF_SERVICE: u32 = 2;
const MEMORY_SERVICE: u32 = 3;
/// In a packet's `control`: its wave is waiting for the answer.
const BUSY: u32 = 1;

/// What a kernel's hidden argument points to, as the device library reads it.
#[repr(C, align(64))]
struct Directory {
    headers: AtomicU64,
    payloads: AtomicU64,
    doorbell: AtomicU64,
    free_stack: AtomicU64,
    ready_stack: AtomicU64,
    index_mask: AtomicU64,
}

/// An `amd_signal_t`. A wave interrupts only if it has a mailbox.
#[repr(C, align(64))]
struct Signal {
    kind: AtomicU64,
    value: AtomicU64,
    mailbox: AtomicU64,
}

#[repr(C)]
struct PacketHeader {
    next: AtomicU64,
    active_lanes: AtomicU64,
    service: AtomicU32,
    control: AtomicU32,
}

/// One lane's part of a message. The answer takes the place of its descriptor.
#[repr(C, align(64))]
struct LanePayload {
    descriptor: AtomicU64,
    words: [AtomicU64; 7],
}

#[repr(C)]
struct Buffer {
    directory: Directory,
    doorbell: Signal,
    mailbox: AtomicU64,
    headers: [PacketHeader; PACKETS],
    payloads: [[LanePayload; 64]; PACKETS],
}

const _: () = assert!(size_of::<PacketHeader>() == 24 && size_of::<LanePayload>() == 64);

/// The fields of a [`LanePayload`]'s descriptor.
struct Descriptor {
    is_first: bool,
    is_last: bool,
    words: usize,
    message: u64,
}

impl Descriptor {
    const MESSAGE_SHIFT: u32 = 8;

    fn decode(bits: u64) -> Self {
        let words = (bits >> 5 & 7) as usize;
        Self { is_first: bits & 1 != 0, is_last: bits & 2 != 0, words, message: bits >> Self::MESSAGE_SHIFT }
    }
}

#[derive(Default)]
struct Messages {
    begun: u64,
    pending: HashMap<u64, Vec<u8>>,
    pending_bytes: usize,
}

/// A device's hostcall buffer.
pub(crate) struct Hostcalls {
    memory: Arc<Memory>,
    heap: Heap,
    allocation: Arc<Allocation>,
    listener: Arc<dyn Listener>,
    messages: Mutex<Messages>,
}

impl Drop for Hostcalls {
    fn drop(&mut self) {
        self.memory.free(&self.allocation);
    }
}

impl Hostcalls {
    pub fn new(memory: &Arc<Memory>, listener: Arc<dyn Listener>) -> Result<Self, Error> {
        let heap = Heap::new(memory)?;
        let allocation = memory.allocate(Request::new(size_of::<Buffer>() as u64, MemoryKind::Runtime))?;
        let hostcalls = Self { memory: memory.clone(), heap, allocation, listener, messages: Mutex::default() };
        let address = |offset: usize| hostcalls.allocation.address + offset as u64;
        let Buffer { directory, doorbell, headers, .. } = hostcalls.buffer();
        directory.headers.store(address(offset_of!(Buffer, headers)), Relaxed);
        directory.payloads.store(address(offset_of!(Buffer, payloads)), Relaxed);
        directory.doorbell.store(address(offset_of!(Buffer, doorbell)), Relaxed);
        directory.index_mask.store(PACKETS as u64 - 1, Relaxed);
        doorbell.mailbox.store(address(offset_of!(Buffer, mailbox)), Relaxed);
        // A packet's name is its index, under a tag that keeps it from being zero.
        let name = |index: usize| (PACKETS + index) as u64;
        directory.free_stack.store(name(0), Relaxed);
        for (index, header) in headers[..PACKETS - 1].iter().enumerate() {
            header.next.store(name(index + 1), Relaxed);
        }
        Ok(hostcalls)
    }

    fn buffer(&self) -> &Buffer {
        let host = self.allocation.host(0, size_of::<Buffer>() as u64).expect("it was allocated with that size");
        // SAFETY: the allocation starts on a page and lives as long as `self`, and any bits are valid atomics.
        unsafe { &*host.cast() }
    }
}

/// One launch's use of the buffer.
pub(super) struct Caller {
    hostcalls: Arc<Hostcalls>,
    pub wrote_to_stderr: AtomicBool,
    /// Why a request went unanswered. The launch must fail.
    pub refusal: OnceLock<String>,
}

impl Caller {
    pub fn new(hostcalls: Arc<Hostcalls>) -> Self {
        Self { hostcalls, wrote_to_stderr: AtomicBool::new(false), refusal: OnceLock::new() }
    }

    pub fn buffer(&self) -> u64 {
        self.hostcalls.allocation.address
    }

    pub fn heap(&self) -> u64 {
        self.hostcalls.heap.lists.address
    }

    /// Answers every request that is ready.
    pub fn serve(&self) {
        let buffer = self.hostcalls.buffer();
        let mut messages = lock(&self.hostcalls.messages);
        let mut packet = buffer.directory.ready_stack.swap(0, AcqRel);
        // A kernel could have made the stack a circle.
        for _ in 0..PACKETS {
            if packet == 0 {
                break;
            }
            let index = packet as usize % PACKETS;
            let header = &buffer.headers[index];
            packet = header.next.load(Relaxed);
            let service = header.service.load(Relaxed);
            if ![PRINTF_SERVICE, MEMORY_SERVICE].contains(&service) {
                self.refusal.get_or_init(|| format!("hostcall service {service} is not supported"));
                continue;
            }
            for lane in lanes_of(header.active_lanes.load(Relaxed)) {
                let payload = &buffer.payloads[index][lane];
                let answer =
                    if service == PRINTF_SERVICE { self.append(&mut messages, payload) } else { self.allot(payload) };
                payload.descriptor.store(answer, Relaxed);
            }
            header.control.fetch_and(!BUSY, Release);
        }
    }

    /// Serves the heap, whose request is an address and a size.
    fn allot(&self, payload: &LanePayload) -> u64 {
        let answer = self.hostcalls.heap.serve(payload.descriptor.load(Relaxed), payload.words[0].load(Relaxed));
        answer.unwrap_or_else(|fault| {
            self.refusal.get_or_init(|| fault.to_string());
            0
        })
    }

    /// Takes one lane's part of a message, and returns the lane's answer.
    fn append(&self, messages: &mut Messages, payload: &LanePayload) -> u64 {
        let descriptor = Descriptor::decode(payload.descriptor.load(Relaxed));
        messages.begun += u64::from(descriptor.is_first);
        let id = if descriptor.is_first { messages.begun } else { descriptor.message };
        let mut message = messages.pending.remove(&id).unwrap_or_default();
        messages.pending_bytes -= message.len();
        message.extend(payload.words[..descriptor.words].iter().flat_map(|word| word.load(Relaxed).to_le_bytes()));
        if descriptor.is_last {
            return self.print(&message);
        }
        if messages.pending_bytes + message.len() > MOST_PENDING {
            self.refusal.get_or_init(|| format!("more than {MOST_PENDING} bytes of unfinished printf messages"));
        } else if !message.is_empty() {
            messages.pending_bytes += message.len();
            messages.pending.insert(id, message);
        }
        id << Descriptor::MESSAGE_SHIFT
    }

    /// A message is a word whose lowest bit chooses stderr, and then what `printf` takes. Returns what `printf` does.
    fn print(&self, message: &[u8]) -> u64 {
        let Some((control, body)) = message.split_first_chunk::<8>() else { return u64::MAX };
        let output = if control[0] & 1 == 0 { Output::Stdout } else { Output::Stderr };
        let text = printf::format(body);
        self.wrote_to_stderr.fetch_or(output == Output::Stderr, Relaxed);
        self.hostcalls.listener.print(output, &text);
        text.len() as u64
    }
}
