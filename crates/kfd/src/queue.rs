//! One AQL queue: its packets become tasks of one of the device's streams.

use std::{
    collections::{HashMap, VecDeque},
    os::unix::fs::FileExt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use wavetank_device::{Arguments, Dispatched, Function, MAX_KERNARG_SIZE, StreamId, Task, Work};
use wavetank_object::{ArgumentKind, Hidden};

use crate::{
    Result,
    code::{self, Code},
    driver::{Driver, Gpu},
    memory::Words,
    packet::{self, Condition, Dispatch, Request},
    ring::{Cursor, NOT_RUNG, PACKET_WORDS, Packet, Ring},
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

/// The last task that was to complete a signal, and how many of its GPU's have yet to.
pub struct Completer {
    pub gpu: u32,
    pub task: Task,
    pub pending: i64,
}

pub type Completers = HashMap<u64, Completer>;

pub struct Queue {
    pub gpu: &'static Gpu,
    pub stream: StreamId,
    pub is_active: bool,
    pub in_flight: VecDeque<Flight>,
    shared: [Words; 3],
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
        let shared = [words(ring, bytes as usize / 8)?, words(write_index, 1)?, words(read_index, 1)?];
        // An earlier queue may have left it rung.
        doorbell.store(NOT_RUNG, SeqCst);
        let (stream, (in_flight, cursor)) = (gpu.device.create_stream(false), Default::default());
        Ok(Self { gpu, stream, is_active: true, in_flight, shared, doorbell, cursor, save_area })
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
        let [slots, write_index, read_index] = &self.shared;
        let ring = Ring { slots, write_index: &write_index[0], read_index: &read_index[0], doorbell: self.doorbell };
        let Some(packet) = ring.peek(&mut self.cursor) else { return Ok(false) };
        let flight = self.submit(&packet, driver, code, completers);
        let Some(flight) =
            flight.map_err(|cause| format!("packet {} of queue {}: {cause}", self.cursor.next, self.stream.0))?
        else {
            return Ok(false);
        };
        // The launch has its own copy of the packet and of the arguments.
        ring.retire(&mut self.cursor);
        if flight.signal != 0 {
            let earlier = completers
                .get(&flight.signal)
                .filter(|it| it.gpu == self.gpu.id && (it.pending == 0 || it.task.stream == self.stream));
            let pending = earlier.map_or(0, |earlier| earlier.pending) + 1;
            completers.insert(flight.signal, Completer { gpu: self.gpu.id, task: flight.task, pending });
        }
        self.in_flight.push_back(flight);
        Ok(true)
    }

    /// `None` for a barrier that must go on waiting.
    fn submit(
        &self,
        packet: &Packet,
        driver: &'static Driver,
        code: &mut Code,
        completers: &Completers,
    ) -> std::result::Result<Option<Flight>, String> {
        let (device, (request, signal), mut after) = (&self.gpu.device, packet::parse(packet)?, Vec::new());
        (signal != 0).then(|| Signal::find(self.gpu, signal)).transpose()?;
        let work = match request {
            Request::Dispatch(dispatch) => self.launch(&dispatch, driver, code).map_err(|error| error.to_string())?,
            Request::Commands(address, dwords) => {
                let mut bytes = vec![0; 4 * dwords];
                device.read(address, &mut bytes).map_err(|error| error.to_string())?;
                packet::check_commands(bytes.as_chunks().0)?;
                code.refresh(self.gpu);
                Work::Marker(None)
            }
            Request::All(conditions) => {
                for condition in conditions {
                    let Some(task) = self.way_to(condition, completers)? else { return Ok(None) };
                    after.extend(task);
                }
                Work::Marker(None)
            }
            Request::Any(conditions) => {
                let holds = |condition: &Condition| {
                    Signal::find(self.gpu, condition.signal).map(|it| condition.holds_for(it.value()))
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

    /// `Some` if the condition holds, or will when a task that the device already has is done.
    fn way_to(
        &self,
        condition: Condition,
        completers: &Completers,
    ) -> std::result::Result<Option<Option<Task>>, String> {
        let value = Signal::find(self.gpu, condition.signal)?.value();
        let completer = completers.get(&condition.signal).filter(|completer| completer.gpu == self.gpu.id);
        Ok(if condition.holds_for(value) {
            Some(completer.filter(|completer| completer.pending == 0).map(|completer| completer.task))
        } else {
            completer
                .filter(|it| condition.holds_for(value.wrapping_sub(it.pending)))
                .map(|completer| Some(completer.task))
        })
    }

    fn launch(
        &self,
        dispatch: &Dispatch,
        driver: &'static Driver,
        code: &mut Code,
    ) -> std::result::Result<Work, wavetank_device::Error> {
        let &Dispatch { mut shape, dimensions, scratch_bytes, lds_bytes, descriptor, kernarg } = dispatch;
        let (device, function) = (&self.gpu.device, code.function(self.gpu, descriptor)?);
        let declared = function.info().kernarg_size.max(function.info().descriptor.kernarg_size).min(MAX_KERNARG_SIZE);
        let room = device.find(kernarg).map_or(0, |found| found.address + found.size - kernarg);
        let mut segment = vec![0; if declared == 0 { room.min(LEAST_KERNARG) } else { declared.into() } as usize];
        device.read(kernarg, &mut segment)?;
        self.note_hostcalls(&function, &segment);
        shape.dynamic_lds = lds_bytes.saturating_sub(function.info().descriptor.group_segment_size).into();
        let interrupt = Arc::new(move |message: u32| _ = driver.events.set(message & 0xff_ffff));
        let packet =
            Dispatched { segment: &segment, lds_bytes, scratch_bytes, dimensions, index: self.cursor.next, interrupt };
        device.prepare(&function, shape, Arguments::Dispatched(&packet)).map(Work::Launch)
    }

    /// The buffer of `printf` and its signal are shared with the host in ways that the checks cannot follow.
    fn note_hostcalls(&self, function: &Function, segment: &[u8]) -> Option<()> {
        let argument = function
            .info()
            .arguments
            .iter()
            .flatten()
            .find(|it| it.kind == ArgumentKind::Hidden(Hidden::HostcallBuffer))?;
        let buffer = Words::at(self.gpu, u64::from_le_bytes(*segment.get(argument.range())?.first_chunk()?), 3)?;
        buffer.allocation.mark_internal();
        self.gpu.device.find(buffer[2].load(SeqCst)).map(|signals| signals.mark_internal())
    }

    /// Tells the runtime of an exception, by its code in `kfd_ioctl.h`.
    pub fn raise(&self, driver: &Driver, exception: u32) -> Option<()> {
        let memory = code::own_memory()?;
        let [reason, event] = [24, 32].map(|at| code::read_word(&memory, self.save_area + at));
        memory.write_all_at(&(1u64 << (exception - 1)).to_le_bytes(), reason?).ok()?;
        driver.events.set(event? as u32).ok()
    }
}
