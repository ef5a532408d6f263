//! The thread that stands in for the GPU's command processor.
//!
//! Ringing a doorbell is a plain store, so it has to look. It looks less often the longer nothing has happened, and is
//! woken when a task ends or the runtime is about to sleep.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, OnceLock},
    thread::{self, Thread},
    time::{Duration, Instant},
};

use wavetank_device::{Error, FaultKind, Scope, without_signals};
use wavetank_system::lock;

use crate::{
    Result,
    code::Code,
    driver::{Driver, Gpu},
    errno_of,
    memory::DOORBELLS,
    queue::{Completers, Flight, Layout, Queue},
    signal::{self, Signal},
};

const SHORTEST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(10);

// The exceptions of `kfd_ioctl.h`.
const WAVE_TRAP: u32 = 2;
const ILLEGAL_INSTRUCTION: u32 = 4;
const PACKET_UNSUPPORTED: u32 = 20;

#[derive(Default)]
struct State {
    queues: BTreeMap<u32, Queue>,
    code: Code,
    completers: Completers,
    has_faulted: bool,
}

pub struct Processor {
    state: Mutex<State>,
    thread: Arc<OnceLock<Thread>>,
}

impl Processor {
    pub fn new(thread: Arc<OnceLock<Thread>>) -> Self {
        Self { state: Mutex::default(), thread }
    }

    pub fn wake(&self) {
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }

    pub fn find_code_through(&self, list: u64) {
        lock(&self.state).code.list = list;
    }

    pub fn has_faulted(&self) -> bool {
        lock(&self.state).has_faulted
    }

    /// Returns its id, and the offset of its doorbell.
    pub fn create_queue(&self, driver: &'static Driver, gpu: &'static Gpu, layout: Layout) -> Result<(u32, u64)> {
        let mut state = lock(&self.state);
        if self.thread.get().is_none() {
            let thread = without_signals(|| {
                thread::Builder::new().name("wavetank-queues".into()).spawn(move || driver.processor.run(driver))
            });
            let _ = self.thread.set(thread.map_err(errno_of)?.thread().clone());
        }
        let id = (0..DOORBELLS as u32).find(|id| !state.queues.contains_key(id)).ok_or(libc::ENOSPC)?;
        state.queues.insert(id, Queue::new(gpu, layout, &driver.memory.doorbells[id as usize])?);
        self.wake();
        Ok((id, 8 * u64::from(id)))
    }

    pub fn set_active(&self, id: u32, is_active: bool) -> Result {
        lock(&self.state).queues.get_mut(&id).map(|queue| queue.is_active = is_active).ok_or(libc::EINVAL)
    }

    /// Nothing looks at the queue's ring or signals once this returns.
    pub fn destroy_queue(&self, id: u32) -> Result {
        let mut state = lock(&self.state);
        let Queue { gpu, stream, in_flight, .. } = state.queues.remove(&id).ok_or(libc::EINVAL)?;
        state.completers.retain(|_, completer| completer.task.stream != stream);
        drop(state);
        // The runtime goes on to free what the queue's tasks use.
        if let Some(last) = in_flight.back() {
            gpu.device.run_out(Scope::Task(last.task));
        }
        gpu.device.destroy_stream(stream);
        Ok(())
    }

    /// For a program that is ending: goes on until the queues are empty, or what is left of them only polls.
    pub fn run_out(&self, driver: &'static Driver) {
        // Work that ends can let more packets in, which this thread or the processor's own then takes.
        let launches = || driver.gpus.iter().map(|gpu| gpu.device.launch_count()).sum::<u64>();
        let mut before = None;
        while self.step(driver) | (before.replace(launches()) != Some(launches())) {
            driver.machine().run_out(Scope::Machine);
        }
    }

    fn run(&self, driver: &'static Driver) {
        let mut last_busy = Instant::now();
        loop {
            if self.step(driver) {
                last_busy = Instant::now();
                continue;
            }
            let nap = (last_busy.elapsed() / 8).clamp(SHORTEST_NAP, LONGEST_NAP);
            if lock(&self.state).queues.is_empty() { thread::park() } else { thread::park_timeout(nap) }
        }
    }

    /// Takes new packets and completes old ones. Says whether there were any.
    pub fn step(&self, driver: &'static Driver) -> bool {
        let state = &mut *lock(&self.state);
        let landed = state.land();
        // A packet that was written before a signal changes was not held back by it, and a trace must see it first.
        let has_new = state.take_packets(driver);
        let has_landed = !landed.is_empty();
        landed.into_iter().for_each(|(id, flight)| state.complete(driver, id, &flight));
        has_new || has_landed
    }
}

impl State {
    /// The packets that have finished, each after all that it waited for.
    fn land(&mut self) -> Vec<(u32, Flight)> {
        let mut landed = Vec::new();
        loop {
            let before = landed.len();
            for (&id, queue) in &mut self.queues {
                while let Some(flight) =
                    queue.in_flight.pop_front_if(|flight| queue.gpu.device.is_finished(flight.task))
                {
                    landed.push((id, flight));
                    if let Some(next) = queue.in_flight.front_mut() {
                        next.start = signal::ticks();
                    }
                }
            }
            if landed.len() == before {
                landed.sort_by_key(|(_, flight)| flight.task.number);
                return landed;
            }
        }
    }

    fn take_packets(&mut self, driver: &'static Driver) -> bool {
        let mut has_new = false;
        for queue in self.queues.values_mut() {
            let before = queue.in_flight.len();
            loop {
                match queue.advance(driver, &mut self.code, &mut self.completers) {
                    Ok(true) => {}
                    Ok(false) => break,
                    Err(cause) => {
                        driver.console.fail(&cause);
                        queue.is_active = false;
                        self.has_faulted = true;
                        queue.raise(driver, PACKET_UNSUPPORTED);
                        break;
                    }
                }
            }
            if queue.in_flight.len() > before {
                has_new = true;
                queue.gpu.device.hurry();
            }
        }
        has_new
    }

    fn complete(&mut self, driver: &Driver, id: u32, flight: &Flight) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        let device = &queue.gpu.device;
        if let Some(Error::Fault(fault)) = device.fault_before(flight.task).filter(|error| !is_abandoned(error)) {
            // As on a GPU, the queue stops, and its signals never change.
            if std::mem::replace(&mut queue.is_active, false) {
                self.has_faulted = true;
                match fault.kind {
                    // ROCr tells the program of a memory violation only through this event, address or not.
                    FaultKind::Memory | FaultKind::StackOverflow => {
                        driver.events.memory_fault(queue.gpu.id, fault.address.unwrap_or(0))
                    }
                    FaultKind::Instruction | FaultKind::Unsupported => _ = queue.raise(driver, ILLEGAL_INSTRUCTION),
                    _ => _ = queue.raise(driver, WAVE_TRAP),
                }
            }
        } else if let Ok(signal) = Signal::find(queue.gpu, flight.signal) {
            // The driver cannot tell when the host looks at a signal, so it counts as seen from now on.
            let _ = device.poll(Scope::Task(flight.task));
            if let Some(completer) = self.completers.get_mut(&flight.signal)
                && completer.task.stream == queue.stream
            {
                completer.pending = (completer.pending - 1).max(0);
            }
            signal.complete(queue.gpu, &driver.events, flight.start);
        }
    }
}

/// Launches that are dropped at exit still complete, for the runtime's own exit handlers.
fn is_abandoned(error: &Error) -> bool {
    matches!(error, Error::Fault(fault) if fault.kind == FaultKind::Abandoned)
}
