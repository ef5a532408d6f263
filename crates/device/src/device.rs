//! The device's interface.

use std::{
    ptr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use wavetank_check::Check;
use wavetank_isa::Target;
use wavetank_system::lock;

use crate::{
    Allocation, Arguments, Config, Error, FaultKind, Function, GraphNode, Launch, Layout, Listener, Loan, MemoryKind,
    Module, Place, Scope, Shape, StreamId, Task, Work, attachments,
    launches::Hostcalls,
    memory::{Mapping, Memory},
    tasks::{Guard, Pool, Tracer},
};

/// The tasks that a wait is for, as they were when it began.
struct Awaited {
    scope: Scope,
    /// Tasks whose end is the end of everything in the scope.
    frontier: Vec<Task>,
    /// The number of the device's latest task.
    latest: u64,
}

impl Awaited {
    fn new(state: &Guard<'_>, scope: Scope) -> Result<Self, Error> {
        let graph = &state.schedule.graph;
        Ok(Self { scope, frontier: graph.frontier(scope)?, latest: graph.latest() })
    }
}

/// One emulated GPU. Any thread may use it. Dropping it drops whatever work is unfinished.
pub struct Device {
    pub(crate) memory: Arc<Memory>,
    pub(crate) launches_made: AtomicU64,
    pool: Arc<Pool>,
    stack_size: AtomicU32,
    hostcalls: Mutex<Option<Arc<Hostcalls>>>,
}

impl Device {
    /// Makes a device. It starts no thread until it is given work.
    pub fn new(config: Config, listener: Arc<dyn Listener>) -> Result<Self, Error> {
        config.check()?;
        let memory = Arc::new(Memory::new(config.memory, config.checks.has(Check::Uninit)));
        let device = Self {
            pool: Pool::new(config, memory.clone(), listener),
            memory,
            launches_made: AtomicU64::new(0),
            stack_size: AtomicU32::new(0),
            hostcalls: Mutex::default(),
        };
        device.set_stack_size(device.config().stack_size.into())?;
        Ok(device)
    }

    /// Its settings.
    pub fn config(&self) -> &Config {
        &self.pool.config
    }

    /// The GPU that it emulates.
    pub fn target(&self) -> Target {
        self.config().target
    }

    /// Whether it has started threads, which a forked child would lack.
    pub fn has_threads(&self) -> bool {
        self.pool.has_threads.load(Relaxed)
    }

    /// The least scratch that a kernel with recursion or indirect calls gets, in bytes per work-item.
    pub fn stack_size(&self) -> u32 {
        self.stack_size.load(Relaxed)
    }

    pub(crate) fn largest_stack(&self) -> u32 {
        let info = self.target().info();
        info.scratch_bytes_per_wave / info.default_wave.lanes()
    }

    /// Changes the stack size of later launches.
    pub fn set_stack_size(&self, bytes: u64) -> Result<(), Error> {
        let most = self.largest_stack();
        if bytes > most.into() {
            return Err(Error::Config(format!("a stack has at most {most} bytes of scratch, not {bytes}")));
        }
        self.stack_size.store((bytes as u32).next_multiple_of(4), Relaxed);
        Ok(())
    }

    /// The device memory that is free.
    pub fn available(&self) -> u64 {
        self.memory.available()
    }

    /// Allocates zeroed memory. Before it runs out, it waits for the frees that are queued.
    pub fn allocate(&self, size: u64, kind: MemoryKind, flags: u32) -> Result<Arc<Allocation>, Error> {
        self.memory.allocate(size, kind, flags).or_else(|_| {
            let state = self.pool.lock();
            let frees = state.schedule.graph.blocked().filter(|(_, work)| matches!(work, Work::Free(_)));
            let frees: Vec<_> = frees.map(|(task, _)| task).collect();
            drop(self.pool.wait(state, &frees, None));
            self.memory.allocate(size, kind, flags)
        })
    }

    /// Lets kernels reach memory that the caller owns.
    ///
    /// # Safety
    /// It must stay readable and writable until it has been [freed](Self::free) and no task that uses it is unfinished.
    pub unsafe fn adopt(&self, host: *mut u8, size: u64, flags: u32) -> Result<Arc<Allocation>, Error> {
        // SAFETY: the caller's promise.
        unsafe { self.memory.map(Mapping { flags, ..Mapping::new(host, size, MemoryKind::Registered) }) }
    }

    /// Lets kernels reach a framework's memory, at the address of the allocation that this returns.
    ///
    /// # Safety
    /// It must stay readable and writable until `loan` is dropped.
    pub unsafe fn lend(
        &self,
        host: *mut u8,
        size: u64,
        kind: MemoryKind,
        loan: Loan,
    ) -> Result<Arc<Allocation>, Error> {
        // SAFETY: the caller's promise.
        unsafe { self.memory.lend(host, size, kind, loan) }
    }

    /// Frees at once. A kernel that goes on to use the memory faults.
    pub fn free(&self, allocation: &Allocation) {
        self.memory.free(allocation);
        if let Some(tracer) = self.tracer() {
            tracer.freed(allocation);
        }
    }

    /// The allocation that holds `address`.
    pub fn find(&self, address: u64) -> Option<Arc<Allocation>> {
        self.memory.find(address)
    }

    /// A box for a transfer; `None` if it starts in no allocation, and an error if it leaves the one that it starts in.
    pub fn place(&self, layout: Layout, extent: [u64; 3]) -> Result<Option<Place>, Error> {
        self.find(layout.address).map(|allocation| Place::within(allocation, layout, extent)).transpose()
    }

    fn access(&self, address: u64, length: usize, copy: impl FnOnce(&Place)) -> Result<(), Error> {
        if length > 0 {
            let place = self.place(Layout::linear(address), [length as u64, 1, 1])?;
            copy(&place.ok_or_else(|| Error::Range(format!("{address:#x} is not in any allocation")))?);
        }
        Ok(())
    }

    /// Copies to guest memory now, whatever work is queued.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Error> {
        self.access(address, bytes.len(), |place| {
            place.mark_written(None);
            // SAFETY: `access` gives as many bytes as were asked for.
            place.rows().for_each(|host| unsafe { ptr::copy(bytes.as_ptr(), host, bytes.len()) });
        })
    }

    /// Copies from guest memory now, whatever work is queued.
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Error> {
        self.access(address, bytes.len(), |place| {
            // SAFETY: as above.
            place.rows().for_each(|host| unsafe { ptr::copy(host, bytes.as_mut_ptr(), bytes.len()) });
        })
    }

    /// Loads a code object, or this GPU's part of a fat binary.
    pub fn load(&self, file: &[u8]) -> Result<Arc<Module>, Error> {
        Module::load(file, None, &self.memory, self.config())
    }

    /// Checks a launch of a function of this device, and takes a copy of its arguments.
    pub fn prepare(&self, function: &Function, shape: Shape, arguments: Arguments<'_>) -> Result<Arc<Launch>, Error> {
        Launch::new(self, function, shape, arguments, &mut attachments::prepare_all).map(Arc::new)
    }

    /// Only checks a launch, and returns its arguments as [`Arguments::Packed`] takes them.
    pub fn lay_out(&self, function: &Function, shape: Shape, arguments: Arguments<'_>) -> Result<Vec<u8>, Error> {
        Ok(Launch::new(self, function, shape, arguments, &mut |_| Ok(()))?.arguments())
    }

    /// How many launches have been prepared.
    pub fn launch_count(&self) -> u64 {
        self.launches_made.load(Relaxed)
    }

    /// Whether its tasks are captured, or searched for races.
    pub fn is_traced(&self) -> bool {
        self.tracer().is_some()
    }

    pub(crate) fn tracer(&self) -> Option<&Arc<Tracer>> {
        self.pool.tracer.as_ref()
    }

    /// The buffer for kernels' requests, which is made when the first kernel needs it.
    pub(crate) fn hostcalls(&self) -> Result<Arc<Hostcalls>, Error> {
        let mut slot = lock(&self.hostcalls);
        if let Some(hostcalls) = &*slot {
            return Ok(hostcalls.clone());
        }
        let hostcalls = Hostcalls::new(&self.memory, self.listener().clone())?;
        Ok(slot.insert(Arc::new(hostcalls)).clone())
    }

    /// Makes a stream. A blocking one keeps its order with the null stream.
    pub fn create_stream(&self, blocking: bool) -> StreamId {
        self.pool.lock().schedule.graph.create_stream(blocking)
    }

    /// Closes a stream to new work. What it holds still runs.
    pub fn destroy_stream(&self, stream: StreamId) {
        self.pool.lock().schedule.graph.destroy_stream(stream);
    }

    /// Queues work. This waits only if the stream is far behind.
    pub fn submit(&self, stream: StreamId, work: Work) -> Result<Task, Error> {
        self.submit_after(stream, work, &[])
    }

    /// Queues work that must also wait for tasks of other streams.
    pub fn submit_after(&self, stream: StreamId, work: Work, after: &[Task]) -> Result<Task, Error> {
        self.pool.submit(stream, work, after)
    }

    /// Queues a graph, whose nodes come after their parents. Returns a task for each, and then one that follows all.
    pub fn submit_graph(&self, stream: StreamId, nodes: Vec<GraphNode>) -> Result<Vec<Task>, Error> {
        self.pool.submit_graph(stream, nodes)
    }

    /// Runs a launch to its end, in no order with other work.
    pub fn run(&self, launch: Arc<Launch>) -> Result<(), Error> {
        let stream = self.create_stream(false);
        let outcome = self.submit(stream, Work::Launch(launch)).and_then(|task| self.wait(Scope::Task(task)));
        self.destroy_stream(stream);
        outcome
    }

    /// Waits for `scope` or until the deadline, and keeps the device's tasks locked.
    fn finish(&self, scope: Scope, deadline: Option<Instant>) -> Result<(Guard<'_>, Awaited), Error> {
        let state = self.pool.lock();
        let awaited = Awaited::new(&state, scope)?;
        Ok((self.pool.wait(state, &awaited.frontier, deadline), awaited))
    }

    /// Records that the host has seen `awaited` finish. All of that is then in the file, whatever becomes of the process.
    fn trace_wait(&self, awaited: &Awaited) {
        if let Some(tracer) = self.tracer() {
            tracer.awaited(&awaited.frontier, matches!(awaited.scope, Scope::Device).then_some(awaited.latest));
            tracer.flush();
        }
    }

    fn report(&self, mut state: Guard<'_>, awaited: &Awaited) -> Result<(), Error> {
        let fault = state.schedule.graph.take_fault(awaited.scope, &awaited.frontier);
        drop(state);
        self.trace_wait(awaited);
        fault.map_or(Ok(()), |fault| Err(Error::Fault(fault)))
    }

    /// Waits for the work in `scope`. The first fault in it, or in what it came after, is returned to one caller.
    pub fn wait(&self, scope: Scope) -> Result<(), Error> {
        let (state, awaited) = self.finish(scope, None)?;
        self.report(state, &awaited)
    }

    /// As [`wait`](Self::wait), where a program on a GPU would have gone on. So it orders nothing that is submitted later.
    pub fn wait_unseen(&self, task: Task) -> Result<(), Error> {
        let (mut state, awaited) = self.finish(Scope::Task(task), None)?;
        let fault = state.schedule.graph.take_fault(awaited.scope, &awaited.frontier);
        drop(state);
        if let Some(tracer) = self.tracer() {
            tracer.flush();
        }
        fault.map_or(Ok(()), |fault| Err(Error::Fault(fault)))
    }

    /// Waits until the next task of `stream` could start. It orders nothing, and leaves any fault for a later wait.
    pub fn await_turn(&self, stream: StreamId) -> Result<(), Error> {
        if self.pool.lock().schedule.graph.is_idle() {
            return Ok(());
        }
        self.finish(Scope::Stream(stream), None).map(drop)
    }

    /// Says whether [`wait`](Self::wait) would return at once, and if so does as it would.
    pub fn poll(&self, scope: Scope) -> Result<bool, Error> {
        let state = self.pool.lock();
        let awaited = Awaited::new(&state, scope)?;
        if awaited.frontier.iter().all(|&task| state.schedule.graph.is_finished(task)) {
            return self.report(state, &awaited).map(|()| true);
        }
        self.pool.hurry(&state);
        Ok(false)
    }

    /// Waits for all work, and leaves any fault for a later [`wait`](Self::wait).
    pub fn settle(&self) {
        if let Ok((state, awaited)) = self.finish(Scope::Device, None) {
            drop(state);
            self.trace_wait(&awaited);
        }
    }

    /// Ends the capture, if there is one. Launches that have been stopped get some time to say what they accessed.
    pub fn end_trace(&self, grace: Duration) {
        if let Some(tracer) = self.tracer()
            && let Ok((state, _)) = self.finish(Scope::Device, Some(Instant::now() + grace))
        {
            tracer.close(state.schedule.graph.latest());
        }
    }

    /// Whether `task` has ended. Unlike [`poll`](Self::poll), this does not count as the program having seen it.
    pub fn is_finished(&self, task: Task) -> bool {
        self.pool.lock().schedule.graph.is_finished(task)
    }

    /// Gets every thread going at once, for a caller that will not be waiting.
    pub fn hurry(&self) {
        self.pool.hurry(&self.pool.lock());
    }

    /// The fault that a wait for the finished `task` would return.
    pub fn fault_before(&self, task: Task) -> Option<Error> {
        self.pool.lock().schedule.graph.fault_before(task).map(Error::Fault)
    }

    /// Gives the work in hand some time to finish, then ends the launches that are left and says how many there were.
    pub fn abandon_after(&self, grace: Duration) -> u64 {
        let Ok((state, _)) = self.finish(Scope::Device, Some(Instant::now() + grace)) else { return 0 };
        state.schedule.stop_launches(u64::MAX, FaultKind::Abandoned, "the program ended")
    }

    pub(crate) fn listener(&self) -> &Arc<dyn Listener> {
        &self.pool.listener
    }

    /// Tells the listener what the program has not freed, if that is checked.
    pub fn note_leaks(&self) {
        if self.config().checks.has(Check::Memory)
            && let Some(note) = attachments::leaks(&self.memory)
        {
            self.pool.listener.finding(note);
        }
    }

    /// Waits for all work, forgets its faults, and frees what the program allocated.
    pub fn reset(&self) {
        let _ = self.wait(Scope::Device);
        self.memory.free_all();
        self.stack_size.store(self.config().stack_size, Relaxed);
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        self.pool.close();
    }
}
