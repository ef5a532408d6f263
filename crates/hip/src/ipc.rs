//! Memory and events that the processes of one run share.

use std::{
    collections::HashMap,
    sync::{
        Arc, LazyLock, Mutex,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use wavetank_device::{Allocation, Comparison, Layout, MemoryKind, Place, Request, Scope, Ticket, Transfer, ValueWait};
use wavetank_system::lock;

use crate::{
    adapter,
    error::{Code, Error, Result, require},
    graph::restrictions,
    memory, pool,
    runtime::{DeviceRef, owner_of},
    types::{Address, Out},
};

const MEMORY: u32 = u32::from_le_bytes(*b"wtm1");
const EVENT: u32 = u32::from_le_bytes(*b"wte1");

/// `hipIpcMemHandle_t` and `hipIpcEventHandle_t`.
#[repr(C, packed)]
#[derive(Clone, Copy)]
pub struct IpcHandle {
    kind: u32,
    /// Those that the memory was allocated with.
    flags: u32,
    /// From the start of the allocation to the pointer that was given.
    offset: u64,
    ticket: Ticket,
    padding: u64,
}

const _: () = assert!(size_of::<IpcHandle>() == 64);

impl IpcHandle {
    fn ticket_of(self, kind: u32) -> Result<Ticket> {
        let ticket = self.ticket;
        if self.kind != kind {
            Err(Code::INVALID_VALUE.because("the handle is not one that wavetank has made for this call"))
        } else if ticket.is_own() {
            Err(Code::INVALID_CONTEXT.because("a process cannot open a handle of its own"))
        } else {
            Ok(ticket)
        }
    }
}

struct Opened {
    ticket: Ticket,
    allocation: Arc<Allocation>,
    /// How often it has yet to be closed.
    count: usize,
}

/// By the allocation's id.
static OPENED: LazyLock<Mutex<HashMap<u64, Opened>>> = LazyLock::new(Mutex::default);

pub fn memory_handle(device: DeviceRef, out: Out<IpcHandle>, address: Address) -> Result {
    out.check()?;
    let is_shareable = |found: &Arc<Allocation>| {
        matches!(found.kind, MemoryKind::Device | MemoryKind::Tensor)
            && !device.is_planned(found)
            && pool::owner_of(found).is_none()
    };
    let cause = || format!("{address:#x} is not in memory from hipMalloc, nor in a tensor");
    let found = device.find(address).filter(is_shareable).ok_or_else(|| Code::INVALID_VALUE.because(cause()))?;
    let export = || Ok(owner_of(&found).export(&found)?);
    let ticket = if found.kind == MemoryKind::Tensor { adapter::tensors::moving(&found, export)? } else { export()? };
    out.set(IpcHandle { kind: MEMORY, flags: found.flags, offset: address - found.address, ticket, padding: 0 })
}

pub fn open_memory(device: DeviceRef, out: Out<Address>, handle: IpcHandle, flags: u32) -> Result {
    const ENABLES_PEER_ACCESS: u32 = 1;
    out.check()?;
    require(flags == ENABLES_PEER_ACCESS)?;
    let ticket = handle.ticket_of(MEMORY)?;
    let request = memory::request(device, ticket.size, MemoryKind::Imported, handle.flags);
    let mut all = lock(&OPENED);
    let is_same = |opened: &&mut Opened| opened.ticket == ticket && opened.allocation.ordinal == device.ordinal();
    let start = match all.values_mut().find(is_same) {
        Some(opened) => {
            opened.count += 1;
            opened.allocation.address
        }
        None => {
            let allocation = device.import(&ticket, request)?;
            all.entry(allocation.id).or_insert(Opened { ticket, allocation, count: 1 }).allocation.address
        }
    };
    out.set(start.wrapping_add(handle.offset))
}

/// As `hipFree` does, the last close first waits for all earlier work.
pub fn close_memory(device: DeviceRef, address: Address) -> Result {
    restrictions::check_unsafe_call()?;
    let found = device.find(address).ok_or(Code::INVALID_VALUE)?;
    let mut all = lock(&OPENED);
    let opened = all.get_mut(&found.id).ok_or(Code::INVALID_VALUE)?;
    opened.count -= 1;
    if opened.count == 0 {
        all.remove(&found.id);
        drop(all);
        owner_of(&found).settle(Scope::Device);
        device.free(&found);
    }
    Ok(())
}

/// The counters of an interprocess event.
///
/// The first counts its records, in whichever process. When the record with the number N is reached, N is written to one
/// of the others, in rotation, because records in different streams can be reached in any order.
pub struct Counters {
    device: DeviceRef,
    allocation: Arc<Allocation>,
    /// That of the process which made the event, if this is another.
    ticket: Option<Ticket>,
}

const MARKS: u64 = 255;
const COUNTER_BYTES: u64 = 8 * (1 + MARKS);

impl Counters {
    pub fn new(device: DeviceRef) -> Result<Self> {
        Ok(Self {
            device,
            allocation: device.allocate(Request::new(COUNTER_BYTES, MemoryKind::Runtime))?,
            ticket: None,
        })
    }

    pub fn open(device: DeviceRef, handle: IpcHandle) -> Result<Self> {
        let ticket = handle.ticket_of(EVENT)?;
        require(ticket.size == COUNTER_BYTES)?;
        let allocation = device.import(&ticket, Request::new(COUNTER_BYTES, MemoryKind::Runtime))?;
        Ok(Self { device, allocation, ticket: Some(ticket) })
    }

    pub fn handle(&self) -> Result<IpcHandle> {
        let ticket = self.ticket.map_or_else(|| self.device.export(&self.allocation), Ok)?;
        Ok(IpcHandle { kind: EVENT, flags: 0, offset: 0, ticket, padding: 0 })
    }

    fn records(&self) -> &AtomicU64 {
        let host = self.allocation.host(0, 8).expect("the counters hold this one");
        // SAFETY: the allocation keeps the word, which starts a page, and it is only used as an atomic.
        unsafe { AtomicU64::from_ptr(host.cast()) }
    }

    /// The number of the latest record, or 0.
    pub fn latest(&self) -> u64 {
        self.records().load(SeqCst)
    }

    fn mark(&self, number: u64) -> Result<Place> {
        let address = self.allocation.address + 8 * (1 + number % MARKS);
        self.device.place(Layout::linear(address), [8, 1, 1])?.ok_or(Error::from(Code::INVALID_HANDLE))
    }

    /// Counts a record. Returns its number, and what says that it has been reached.
    pub fn record(&self) -> Result<(u64, Transfer)> {
        let number = self.records().fetch_add(1, SeqCst) + 1;
        Ok((number, Transfer::fill(self.mark(number)?, &number.to_le_bytes())))
    }

    pub fn wait_for(&self, number: u64) -> Result<ValueWait> {
        Ok(ValueWait::new(self.mark(number)?, Comparison::AtLeast, number, u64::MAX)?)
    }
}

impl Drop for Counters {
    fn drop(&mut self) {
        self.device.free(&self.allocation);
    }
}
