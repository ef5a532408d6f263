//! The device's interface.

use std::{
    ptr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use wavetank_check::{Check, Finding, Kind};
use wavetank_isa::Target;
use wavetank_object::KernelKind;
use wavetank_system::lock;

use crate::{
    Allocation, Arguments, CallSite, Config, Error, FaultKind, Function, GraphNode, Launch, Layout, Lent, Lifetime,
    Listener, MemoryKind, Module, Origin, Place, Request, Scope, Shape, StreamId, Task, Work, attachments,
    launches::Hostcalls,
    memory::{Mapping, Memory},
    reports::describe_buffer,
    tasks::{Guard, HostChecks, Pool, Tracer},
};

/// How long a program that is ending waits for work that only polls.
const LONGEST_IDLE_AT_EXIT: Duration = Duration::from_secs(1);

/// The launches that a program left behind.
#[derive(Clone, Copy, Debug, Default)]
pub struct Abandoned {
    /// Those that were under way.
    pub polling: u64,
    /// Those that were still waiting for other work.
    pub unstarted: u64,
}

/// The tasks that a wait is for, as they were when it began.
struct Awaited {
    scope: Scope,
    /// Tasks whose end is the end of everything in the scope.
    frontier: Vec<Task>,
    /// The number of the device's latest task.
    latest: u64,
}

impl Awaited {
    fn new(state: &Guard<'_>, scope: Scope, ordinal: usize) -> Result<Self, Error> {
        let graph = &state.schedule.graph;
        Ok(Self { scope, frontier: graph.frontier(scope, ordinal)?, latest: graph.latest() })
    }
}

/// Ends a machine's threads when the last of its devices has gone.
struct Closer(Arc<Pool>);

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// One emulated GPU. Any thread may use it. Dropping all those of a machine drops whatever work is unfinished.
///
/// The devices of a machine have one set of threads, one graph of tasks and one address space. So any of them finds every
/// allocation, and takes the streams and the tasks of the others.
pub struct Device {
    pub(crate) memory: Arc<Memory>,
    pub(crate) launches_made: AtomicU64,
    pub(crate) pool: Arc<Pool>,
    config: Config,
    stack_size: AtomicU32,
    hostcalls: Mutex<Option<Arc<Hostcalls>>>,
    _closer: Arc<Closer>,
}

impl Device {
    /// Makes a device that is alone in its machine. It starts no thread until it is given work.
    pub fn new(config: Config, listener: Arc<dyn Listener>) -> Result<Self, Error> {
        Ok(Self::machine(vec![config], listener)?.remove(0))
    }

    /// Makes the devices of one machine, by ordinal. Their settings differ at most in the GPU and its memory.
    pub fn machine(configs: Vec<Config>, listener: Arc<dyn Listener>) -> Result<Vec<Self>, Error> {
        configs.iter().try_for_each(Config::check)?;
        let Some(first) = configs.first() else { return Ok(Vec::new()) };
        let capacities: Vec<_> = configs.iter().map(|config| config.memory).collect();
        let memories = Memory::of_machine(&capacities, first.checks.has(Check::Uninit), first.threads.get() == 1);
        let pool = Pool::new(first.clone(), memories[0].clone(), listener);
        let closer = Arc::new(Closer(pool.clone()));
        let make = |(config, memory)| {
            let device = Self {
                memory,
                launches_made: AtomicU64::new(0),
                pool: pool.clone(),
                config,
                stack_size: AtomicU32::new(0),
                hostcalls: Mutex::default(),
                _closer: closer.clone(),
            };
            device.set_stack_size(device.config.stack_size.into()).map(|()| device)
        };
        configs.into_iter().zip(memories).map(make).collect()
    }

    /// Its settings.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Its place among the machine's devices.
    pub fn ordinal(&self) -> usize {
        self.memory.ordinal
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
    pub fn allocate(&self, request: Request) -> Result<Arc<Allocation>, Error> {
        self.memory.allocate(request.clone()).or_else(|_| {
            let state = self.pool.lock();
            let frees =
                state.schedule.graph.blocked().filter(|(_, work)| matches!(work, Work::Lifetime(Lifetime::Ends, _)));
            let frees: Vec<_> = frees.map(|(task, _)| task).collect();
            drop(self.pool.wait(state, &frees, None));
            self.memory.allocate(request)
        })
    }

    /// An allocation that keeps its address while [tasks](Work::Lifetime) begin and end it, any number of times.
    /// It starts out [retired](Allocation::retire).
    pub fn plan(&self, request: Request) -> Result<Arc<Allocation>, Error> {
        self.memory.plan(request)
    }

    /// The allocation that holds `address`, or else the planned one that does whenever it is there.
    pub fn find_or_planned(&self, address: u64) -> Option<Arc<Allocation>> {
        self.find(address).or_else(|| self.memory.find_planned(address))
    }

    /// Whether `allocation` is [planned](Self::plan).
    pub fn is_planned(&self, allocation: &Allocation) -> bool {
        self.memory.find_planned(allocation.address).is_some_and(|planned| planned.id == allocation.id)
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
    /// It must stay readable and writable until its loan is dropped.
    pub unsafe fn lend(&self, request: Request, lent: Lent) -> Result<Arc<Allocation>, Error> {
        // SAFETY: the caller's promise.
        unsafe { self.memory.lend(request, lent) }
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
        let found = self.find_or_planned(layout.address);
        found.map(|allocation| Place::within(&self.memory, allocation, layout, extent)).transpose()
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

    /// Loads a code object, or this GPU's part of a fat binary, and constructs its globals.
    pub fn load(&self, file: &[u8]) -> Result<Arc<Module>, Error> {
        let module = Module::load(file, None, &self.memory, self.config())?;
        self.run_each(&module.functions_of_kind(KernelKind::Init)?)?;
        Ok(module)
    }

    /// Destroys a module's globals, if it has code for that. It first waits for all work, which may be using them.
    pub fn finalise(&self, module: &Arc<Module>) -> Result<(), Error> {
        let destructors = module.functions_of_kind(KernelKind::Fini)?;
        if !destructors.is_empty() {
            self.settle(Scope::Device);
        }
        self.run_each(&destructors)
    }

    /// Runs each kernel with one work-item and no arguments.
    fn run_each(&self, functions: &[Function]) -> Result<(), Error> {
        let shape = Shape::new([1; 3], [1; 3], 0);
        for function in functions {
            self.run(self.prepare(function, shape, Arguments::Each(&[]), Origin::default())?)?;
        }
        Ok(())
    }

    /// Checks a launch of a function of this device, and takes a copy of its arguments.
    pub fn prepare(
        &self,
        function: &Function,
        shape: Shape,
        arguments: Arguments<'_>,
        origin: Origin,
    ) -> Result<Arc<Launch>, Error> {
        Launch::new(self, function, shape, arguments, origin, &mut attachments::prepare_all).map(Arc::new)
    }

    /// Only checks a launch, and returns its arguments as [`Arguments::Packed`] takes them.
    pub fn lay_out(&self, function: &Function, shape: Shape, arguments: Arguments<'_>) -> Result<Vec<u8>, Error> {
        Ok(Launch::new(self, function, shape, arguments, Origin::default(), &mut |_| Ok(()))?.arguments())
    }

    /// How many launches have been prepared.
    pub fn launch_count(&self) -> u64 {
        self.launches_made.load(Relaxed)
    }

    /// Whether its tasks are captured or checked.
    pub fn is_traced(&self) -> bool {
        self.tracer().is_some() || !self.config().checks.is_empty()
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
        self.pool.lock().schedule.graph.create_stream(self.ordinal(), blocking)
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
        self.run_alone(Work::Launch(launch))
    }

    /// The same for any work.
    pub fn run_alone(&self, work: Work) -> Result<(), Error> {
        let stream = self.create_stream(false);
        let outcome = self.submit(stream, work).and_then(|task| self.wait(Scope::Task(task)));
        self.destroy_stream(stream);
        outcome
    }

    /// Waits for `scope` or until the deadline, and keeps the device's tasks locked.
    fn finish(&self, scope: Scope, deadline: Option<Instant>) -> Result<(Guard<'_>, Awaited), Error> {
        let state = self.pool.lock();
        let awaited = Awaited::new(&state, scope, self.ordinal())?;
        Ok((self.pool.wait(state, &awaited.frontier, deadline), awaited))
    }

    /// Records that the host has seen `awaited` finish. All of that is then in the file, whatever becomes of the process.
    fn trace_wait(&self, state: Guard<'_>, awaited: &Awaited) {
        if let Some(checks) = self.host_checks() {
            checks.awaited(|task| state.schedule.graph.is_finished(task));
        }
        drop(state);
        if let Some(tracer) = self.tracer() {
            let is_covered = |stream, last| last <= awaited.latest && awaited.scope.has_all_of(stream, self.ordinal());
            tracer.awaited(
                &awaited.frontier,
                matches!(awaited.scope, Scope::Device | Scope::Machine).then_some(is_covered),
            );
            tracer.flush();
        }
    }

    fn report(&self, mut state: Guard<'_>, awaited: &Awaited) -> Result<(), Error> {
        let fault = state.schedule.graph.take_fault(awaited.scope, self.ordinal(), &awaited.frontier);
        self.trace_wait(state, awaited);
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
        let fault = state.schedule.graph.take_fault(awaited.scope, self.ordinal(), &awaited.frontier);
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
        let awaited = Awaited::new(&state, scope, self.ordinal())?;
        if awaited.frontier.iter().all(|&task| state.schedule.graph.is_finished(task)) {
            return self.report(state, &awaited).map(|()| true);
        }
        self.pool.hurry(&state);
        Ok(false)
    }

    /// Waits for the work in `scope`, and leaves any fault for a later [`wait`](Self::wait).
    pub fn settle(&self, scope: Scope) {
        if let Ok((state, awaited)) = self.finish(scope, None) {
            self.trace_wait(state, &awaited);
        }
    }

    /// Ends the machine's capture, if there is one. Launches that have been stopped get some time to say what they accessed.
    pub fn end_trace(&self, grace: Duration) {
        if let Some(tracer) = self.tracer()
            && let Ok((state, _)) = self.finish(Scope::Machine, Some(Instant::now() + grace))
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

    /// For a program that is ending: runs the work in `scope` until it has finished, or the machine has long only polled.
    pub fn run_out(&self, scope: Scope) {
        self.run_while_active(scope, LONGEST_IDLE_AT_EXIT, None);
    }

    /// Runs the work in `scope` until it has finished, the machine has only polled for `idle`, or `deadline` has passed.
    pub fn run_while_active(&self, scope: Scope, idle: Duration, deadline: Option<Instant>) {
        let mut state = self.pool.lock();
        let Ok(Awaited { frontier, .. }) = Awaited::new(&state, scope, self.ordinal()) else { return };
        let mut activity = None;
        while activity.replace(state.activity) != Some(state.activity)
            && deadline.is_none_or(|end| Instant::now() < end)
        {
            state = self.pool.wait(state, &frontier, Some(Instant::now() + idle));
        }
    }

    /// The last task of each stream of the machine that has not finished.
    pub fn unfinished(&self) -> Vec<Task> {
        let graph = &self.pool.lock().schedule.graph;
        let mut tasks = graph.frontier(Scope::Machine, 0).unwrap_or_default();
        tasks.retain(|&task| !graph.is_finished(task));
        tasks
    }

    /// Ends the launches that are left on any GPU.
    pub fn abandon(&self) -> Abandoned {
        let state = self.pool.lock();
        let polling = state.schedule.running_launches();
        let all = state.schedule.stop_launches(u64::MAX, FaultKind::Abandoned, "the program ended");
        Abandoned { polling, unstarted: all - polling }
    }

    pub(crate) fn host_checks(&self) -> Option<&Arc<HostChecks>> {
        self.pool.host_checks.as_ref()
    }

    /// Reports a call that misuses the memory at `address`, if `kind` is checked. `action` is what the host does.
    pub fn report_misuse(&self, kind: Kind, action: &str, fix: &str, address: u64, call: Option<Arc<dyn CallSite>>) {
        if !kind.is_among(self.config().checks) {
            return;
        }
        let live = self.find(address).map(|found| (found.kind, found.address, found.size, found.pedigree.clone()));
        let freed =
            || self.memory.freed_at(address).map(|freed| (freed.kind, freed.address, freed.size, freed.pedigree));
        let frames = |call: Option<Arc<dyn CallSite>>| call.map(|call| call.frames()).unwrap_or_default();
        let mut finding = Finding { called_at: frames(call), ..Finding::new(kind, "", action, fix) };
        let state = if live.is_some() { "" } else { ", which has been freed" };
        if let Some((kind, start, size, pedigree)) = live.or_else(freed) {
            let buffer = describe_buffer(kind, start, size, &pedigree);
            finding.buffer = Some(format!("byte {} of {buffer}{state}", address - start));
            finding.allocated_at = frames(pedigree.call);
        }
        self.listener().finding(finding);
    }

    /// Whether the host's page at `address` is the machine's own: that of an allocation, its margin, or a freed one.
    pub fn owns_page_at(&self, address: u64) -> bool {
        self.memory.has_pages_at(address)
    }

    /// Whether `address` was lately in an allocation, and now is in none.
    pub fn was_freed(&self, address: u64) -> bool {
        self.find(address).is_none() && self.memory.freed_at(address).is_some()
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

    /// Waits for its work, forgets its faults, and frees what the program allocated on it.
    pub fn reset(&self) {
        let _ = self.wait(Scope::Device);
        self.memory.free_all();
        // The heap's lists would lead to slabs that have gone.
        lock(&self.hostcalls).take();
        self.stack_size.store(self.config().stack_size, Relaxed);
    }
}
