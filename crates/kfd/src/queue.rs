//! One AQL queue: its packets become tasks of one of the device's streams.
//!
//! A barrier packet waits for signals, but the device, and so a trace, knows only of edges between tasks. So the driver
//! remembers which task is to complete each signal. If a barrier's condition will hold once the pending packets of one
//! queue have completed, the barrier becomes an edge from the last of them, and the queue moves on at once. Any other
//! barrier, such as one for the host or another GPU, stays in the ring until its condition holds.

use std::{
    collections::{HashMap, VecDeque},
    os::unix::fs::FileExt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use wavetank_device::{Arguments, Dispatched, Function, MAX_KERNARG_SIZE, Origin, Shape, StreamId, Task, Work};
use wavetank_object::{
    ArgumentKind, Hidden,
    aql::{DispatchPacket, Packet},
};

use crate::{
    Result, abi,
    code::{self, Code},
    driver::{Driver, Gpu},
    memory::Words,
    packet::{self, Condition, Request},
    ring::{Cursor, NOT_RUNG, PACKET_WORDS, Ring},
    signal::{self, Signal},
};

/// Well below what makes the device hold up whoever submits.
const MOST_IN_FLIGHT: usize = 1024;
/// ROCr's own kernels take arguments but declare none.
const LEAST_KERNARG: u64 = 256;

/// Where a queue lies.
pub struct Layout {
    pub ring: u64,
    pub bytes: u32,
    pub write_index: u64,
    pub read_index: u64,
    /// Its header says how to report an exception.
    pub save_area: u64,
}

/// A packet that the device has been given.
pub struct Flight {
    pub task: Task,
    /// 0 for none.
    pub signal: u64,
    /// The tick from which it can have run.
    pub start: u64,
}

/// The last task that was to complete a signal, and how many of its queue's have yet to.
pub struct Completer {
    pub task: Task,
    pub pending: i64,
}

pub type Completers = HashMap<u64, Completer>;

/// Where a barrier's condition stands.
enum Readiness {
    NotYet,
    /// It holds, or will when a task that the device already has is done.
    After(Option<Task>),
}

pub struct Queue {
    pub gpu: &'static Gpu,
    pub stream: StreamId,
    pub is_active: bool,
    pub in_flight: VecDeque<Flight>,
    slots: Words,
    write_index: Words,
    read_index: Words,
    doorbell: &'static AtomicU64,
    cursor: Cursor,
    save_area: u64,
}

impl Queue {
    pub fn new(gpu: &'static Gpu, layout: Layout, doorbell: &'static AtomicU64) -> Result<Self> {
        let Layout { ring, bytes, write_index, read_index, save_area } = layout;
        let words = |address, count| Words::at(gpu, address, count).ok_or(libc::EFAULT);
        if bytes as usize / 8 < PACKET_WORDS || !bytes.is_power_of_two() {
            return Err(libc::EINVAL);
        }
        let slots = words(ring, bytes as usize / 8)?;
        let write_index = words(write_index, 1)?;
        let read_index = words(read_index, 1)?;
        // An earlier queue may have left it rung.
        doorbell.store(NOT_RUNG, SeqCst);
        Ok(Self {
            gpu,
            stream: gpu.device.create_stream(false),
            is_active: true,
            in_flight: VecDeque::new(),
            slots,
            write_index,
            read_index,
            doorbell,
            cursor: Cursor::default(),
            save_area,
        })
    }

    /// Gives the device the next packet, if it can. An error is why the packet will never run.
    pub fn advance(
        &mut self,
        driver: &'static Driver,
        code: &mut Code,
        completers: &mut Completers,
    ) -> std::result::Result<bool, String> {
        if !self.is_active || self.in_flight.len() >= MOST_IN_FLIGHT {
            return Ok(false);
        }
        let [slots, write_index, read_index] = [&self.slots, &self.write_index, &self.read_index];
        let ring = Ring { slots, write_index: &write_index[0], read_index: &read_index[0], doorbell: self.doorbell };
        let Some(packet) = ring.peek(&mut self.cursor) else { return Ok(false) };
        let flight = self.submit(bytemuck::cast(packet), driver, code, completers);
        let Some(flight) = flight
            .map_err(|cause| format!("packet {} of queue {}: {cause}", self.cursor.next, self.stream.0 as u32))?
        else {
            return Ok(false);
        };
        // The launch has its own copy of the packet and of the arguments.
        ring.retire(&mut self.cursor);
        if flight.signal != 0 {
            let earlier = completers.get(&flight.signal);
            let earlier = earlier.filter(|earlier| earlier.pending == 0 || earlier.task.stream == self.stream);
            let pending = earlier.map_or(0, |earlier| earlier.pending) + 1;
            completers.insert(flight.signal, Completer { task: flight.task, pending });
        }
        self.in_flight.push_back(flight);
        Ok(true)
    }

    /// `None` for a barrier that must go on waiting.
    fn submit(
        &self,
        packet: Packet,
        driver: &'static Driver,
        code: &mut Code,
        completers: &Completers,
    ) -> std::result::Result<Option<Flight>, String> {
        let device = &self.gpu.device;
        let request = packet::parse(packet)?;
        let signal = packet.completion;
        if signal != 0 {
            Signal::find(self.gpu, signal)?;
        }
        let mut after = Vec::new();
        let work = match request {
            Request::Dispatch(dispatch) => self.launch(&dispatch, driver, code).map_err(|error| error.to_string())?,
            Request::Commands { address, dwords } => {
                let mut bytes = vec![0; 4 * dwords];
                device.read(address, &mut bytes).map_err(|error| error.to_string())?;
                packet::check_commands(bytes.as_chunks().0)?;
                code.refresh(self.gpu);
                Work::Marker(None)
            }
            Request::All(conditions) => {
                for condition in conditions {
                    let Readiness::After(task) = self.readiness(condition, completers)? else { return Ok(None) };
                    after.extend(task);
                }
                Work::Marker(None)
            }
            Request::Any(conditions) => {
                let holds = |condition: &Condition| {
                    Signal::find(self.gpu, condition.signal).map(|signal| condition.holds_for(signal.value()))
                };
                let met = conditions.iter().map(holds).collect::<std::result::Result<Vec<_>, _>>()?;
                if !met.is_empty() && !met.contains(&true) {
                    return Ok(None);
                }
                Work::Marker(None)
            }
        };
        let task = device.submit_after(self.stream, work, &after).map_err(|error| error.to_string())?;
        Ok(Some(Flight { task, signal, start: signal::ticks() }))
    }

    fn readiness(&self, condition: Condition, completers: &Completers) -> std::result::Result<Readiness, String> {
        let value = Signal::find(self.gpu, condition.signal)?.value();
        let completer = completers.get(&condition.signal);
        if condition.holds_for(value) {
            // A finished task holds nothing up, but a trace needs the edge.
            let finished = completer.filter(|completer| completer.pending == 0);
            return Ok(Readiness::After(finished.map(|completer| completer.task)));
        }
        let sufficient = completer.filter(|completer| condition.holds_for(value.wrapping_sub(completer.pending)));
        Ok(sufficient.map_or(Readiness::NotYet, |completer| Readiness::After(Some(completer.task))))
    }

    fn launch(
        &self,
        dispatch: &DispatchPacket,
        driver: &'static Driver,
        code: &mut Code,
    ) -> std::result::Result<Work, wavetank_device::Error> {
        let &DispatchPacket { scratch_bytes, lds_bytes, kernarg, .. } = dispatch;
        let device = &self.gpu.device;
        let function = code.function(self.gpu, dispatch.descriptor)?;
        let declared = function.info().kernarg_size.max(function.info().descriptor.kernarg_size).min(MAX_KERNARG_SIZE);
        let room = device.find(kernarg).map_or(0, |found| found.address + found.size - kernarg);
        let mut segment = vec![0; if declared == 0 { room.min(LEAST_KERNARG) } else { declared.into() } as usize];
        device.read(kernarg, &mut segment)?;
        self.note_hostcalls(&function, &segment);
        let shape = Shape {
            items: dispatch.grid.map(u64::from),
            group: dispatch.workgroup.map(u32::from),
            dynamic_lds: lds_bytes.saturating_sub(function.info().descriptor.group_segment_size).into(),
            cluster: None,
            cooperative: false,
        };
        // The upper byte is reserved.
        let dimensions = dispatch.setup & 0xff;
        let interrupt = Arc::new(move |message: u32| _ = driver.events.set(message & 0xff_ffff));
        let packet =
            Dispatched { segment: &segment, lds_bytes, scratch_bytes, dimensions, index: self.cursor.next, interrupt };
        device.prepare(&function, shape, Arguments::Dispatched(&packet), Origin::default()).map(Work::Launch)
    }

    /// The buffer of `printf` and its signal are shared with the host in ways that the checks cannot follow.
    fn note_hostcalls(&self, function: &Function, segment: &[u8]) -> Option<()> {
        let argument = function
            .info()
            .arguments
            .iter()
            .flatten()
            .find(|argument| argument.kind == ArgumentKind::Hidden(Hidden::HostcallBuffer))?;
        let address = u64::from_le_bytes(*segment.get(argument.range())?.first_chunk()?);
        let buffer = Words::at(self.gpu, address, 3)?;
        buffer.allocation.mark_internal();
        let [_headers, _payloads, doorbell] = &*buffer else { return None };
        self.gpu.device.find(doorbell.load(SeqCst)).map(|signals| signals.mark_internal())
    }

    /// Tells the runtime of an exception, by its code in `kfd_ioctl.h`.
    pub fn raise(&self, driver: &Driver, exception: u32) -> Option<()> {
        let memory = code::own_memory()?;
        let header: abi::SaveAreaHeader = code::read_at(&memory, self.save_area)?;
        memory.write_all_at(&(1u64 << (exception - 1)).to_le_bytes(), header.err_payload_addr).ok()?;
        driver.events.set(header.err_event_id).ok()
    }
}
