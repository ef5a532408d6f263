//! A launch: checked, laid out in guest memory, and then advanced a time slice at a time.

mod attachment;
mod hostcall;
mod kernarg;
mod multi_grid;
mod placement;
mod printf;
pub(crate) mod printf_buffer;
mod shape;

use std::{
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

pub(crate) use attachment::{Attachment, Prelude, Preparation};
use hostcall::Caller;
pub(crate) use hostcall::Hostcalls;
pub(crate) use kernarg::Block;
use kernarg::Services;
pub use kernarg::{Arguments, MAX_KERNARG_SIZE};
pub use multi_grid::MultiGrid;
use placement::{Backing, Placement};
use printf_buffer::PrintfBuffer;
pub use shape::{MAX_GROUP_SIZE, Shape};
use wavetank_engine::{Dispatch, Grid, Outcome, Position, SliceEnd, WaveState, Worker};
use wavetank_object::Hidden;

use crate::{
    Dependency, Device, Error, Fault, FaultKind, Function, Listener, Origin, Progress, Task, attachments::debugger,
    reports::Scene,
};

const PROGRESS_AFTER: Duration = Duration::from_secs(2);

/// What a thread brings to run a launch for about a millisecond.
pub(crate) struct TimeSlice<'a> {
    pub worker: &'a mut Worker,
    pub listener: &'a dyn Listener,
    /// The longest that a launch may run.
    pub timeout: Option<Duration>,
    /// Changes whenever anything happens that a polling wave might be waiting for.
    pub activity: u64,
}

/// Why a launch is ended from outside.
#[derive(Clone)]
pub(crate) struct Stop {
    pub kind: FaultKind,
    pub cause: String,
}

impl Stop {
    pub fn new(kind: FaultKind, cause: impl Into<String>) -> Self {
        Self { kind, cause: cause.into() }
    }
}

/// What a launch lets go of when it ends, although other threads may still refer to the launch.
struct Holdings {
    function: Function,
    /// That, or the second descriptor of a translation whose LDS is in memory.
    running: Function,
    block: Block,
    origin: Origin,
    _backing: Option<Backing>,
    printf_buffer: Option<PrintfBuffer>,
    attachments: Vec<Box<dyn Attachment>>,
}

impl Holdings {
    fn scene<'a>(&'a self, shape: &'a Shape) -> Scene<'a> {
        let memory = &self.function.module.code.memory;
        Scene {
            function: &self.function,
            running: &self.running,
            memory,
            block: &self.block,
            shape,
            origin: &self.origin,
        }
    }
}

/// When a launch began.
#[derive(Clone, Copy)]
struct Start {
    time: Instant,
    /// How long a debugger had stopped the process by then.
    stopped: Duration,
}

impl Start {
    fn now() -> Self {
        Self { time: Instant::now(), stopped: debugger().map_or(Duration::ZERO, |agent| agent.time_stopped()) }
    }

    /// How long the launch has been able to run.
    fn elapsed(self) -> Duration {
        let now = Self::now();
        (now.time - self.time).saturating_sub(now.stopped - self.stopped)
    }
}

/// A launch that has passed its checks.
pub struct Launch {
    own_grid: Grid,
    /// One that an attachment has put in its place.
    replacement: OnceLock<Grid>,
    shape: Shape,
    /// Each time slice has it for reading, so the launch concludes only when every thread has left it.
    holdings: RwLock<Option<Holdings>>,
    caller: Option<Arc<Caller>>,
    stopped: OnceLock<Stop>,
    /// The fault of work that had to come first.
    failed_prelude: OnceLock<Arc<Fault>>,
    began: OnceLock<Start>,
    /// The second in which progress was last reported.
    reported_second: AtomicU64,
}

/// What the engine is to run, checked against the GPU's limits and the kernel's. Its addresses are yet to be chosen.
fn checked_dispatch(
    device: &Device,
    function: &Function,
    shape: &Shape,
    arguments: Arguments<'_>,
    placement: &Placement,
) -> Result<Dispatch, Error> {
    let mut dispatch = Dispatch::new(placement.function.kernel().clone(), shape.items, shape.group, 0);
    // Triton declares a cluster of one workgroup for every ordinary kernel.
    dispatch.cluster = shape.cluster.or(function.info().required_cluster).filter(|&cluster| cluster != [1; 3]);
    dispatch.schedule_seed = device.config().schedule_seed;
    if let Arguments::Dispatched(packet) = arguments {
        dispatch.lds_bytes = packet.lds_bytes;
        dispatch.scratch_bytes = packet.scratch_bytes;
        dispatch.interrupt = Some(packet.interrupt.clone());
    } else {
        dispatch.lds_bytes = placement.lds_bytes;
        dispatch.scratch_bytes = function.scratch_bytes(device.stack_size());
    }
    dispatch.validate().map_err(|error| shape::refusal(error, function, shape, device.target()))?;
    // A GPU does not read the metadata, so that is for the runtime that writes the packet to check.
    if !matches!(arguments, Arguments::Dispatched(_)) {
        shape::check_against_metadata(function, shape)?;
    }
    Ok(dispatch)
}

impl Launch {
    /// Checks a launch and lays it out. `attach` adds its attachments.
    pub(crate) fn new(
        device: &Device,
        function: &Function,
        shape: Shape,
        arguments: Arguments<'_>,
        origin: Origin,
        attach: &mut dyn FnMut(&mut Preparation) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        if function.ordinal() != device.ordinal() {
            return Err(Error::OtherGpu {
                kernel: function.name(),
                loaded: function.ordinal(),
                wanted: device.ordinal(),
            });
        }
        let function = &function.for_launch(shape.dynamic_lds)?;
        shape::check_entry(function)?;
        let placement = Placement::of(function, &shape, &device.memory)?;
        let mut dispatch = checked_dispatch(device, function, &shape, arguments, &placement)?;

        // A runtime that writes its own packets also serves its kernels' requests.
        let is_served_here = dispatch.interrupt.is_none();
        let calls_device = is_served_here && function.has_hidden(Hidden::HostcallBuffer);
        let caller = if calls_device { Some(Arc::new(Caller::new(device.hostcalls()?))) } else { None };
        if let Some(caller) = caller.clone() {
            dispatch.interrupt = Some(Arc::new(move |_| caller.serve()));
        }
        let prints = is_served_here && function.has_hidden(Hidden::PrintfBuffer);
        let printf_buffer = prints.then(|| PrintfBuffer::new(function, &device.memory)).transpose()?;
        let services = Services {
            hostcall_buffer: caller.as_ref().map_or(0, |caller| caller.buffer()),
            heap: caller.as_ref().map_or(0, |caller| caller.heap()),
            printf_buffer: printf_buffer.as_ref().map_or(0, |buffer| buffer.allocation.address),
            multi_grid: origin.multi_grid.clone(),
        };
        let contents = kernarg::Contents { function, shape: &shape, arguments, placement: &placement, services };
        let block = Block::map(device, &contents, &mut dispatch)?;

        let mut holdings = Holdings {
            function: function.clone(),
            running: placement.function,
            block,
            origin,
            _backing: placement.in_memory.map(|lds| lds.backing),
            printf_buffer,
            attachments: Vec::new(),
        };
        let scene = holdings.scene(&shape);
        let mut preparation =
            Preparation { device, scene, arguments, dispatch: &mut dispatch, attachments: Vec::new() };
        attach(&mut preparation)?;
        holdings.attachments = preparation.attachments;

        Ok(Self {
            replacement: OnceLock::new(),
            own_grid: Grid::new(dispatch).map_err(|error| shape::refusal(error, function, &shape, device.target()))?,
            shape,
            holdings: RwLock::new(Some(holdings)),
            caller,
            stopped: OnceLock::new(),
            failed_prelude: OnceLock::new(),
            began: OnceLock::new(),
            reported_second: AtomicU64::new(0),
        })
    }

    fn grid(&self) -> &Grid {
        self.replacement.get().unwrap_or(&self.own_grid)
    }

    fn holdings(&self) -> RwLockReadGuard<'_, Option<Holdings>> {
        self.holdings.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// The arguments that the caller gave, laid out, until the launch has ended.
    pub(crate) fn arguments(&self) -> Vec<u8> {
        self.holdings().as_ref().map_or_else(Vec::new, |holdings| holdings.block.given_arguments())
    }

    pub(crate) fn workgroups(&self) -> u64 {
        self.shape.workgroups()
    }

    /// Tells the attachments which task it has become.
    pub(crate) fn submitted(&self, task: Task, dependencies: &[Dependency]) {
        for attachment in self.holdings().iter().flat_map(|holdings| &holdings.attachments) {
            attachment.submitted(task, dependencies);
        }
    }

    /// Whether one more thread than `threads` would find something to do.
    pub(crate) fn wants_thread(&self, threads: usize) -> bool {
        let (finished, total) = self.grid().progress();
        let most_threads = if self.grid().is_serial() { 1 } else { (total - finished).max(1) };
        (threads as u64) < most_threads && self.grid().has_work()
    }

    /// Ends the launch in its next time slice. The first reason is the one reported.
    pub(crate) fn stop(&self, stop: Stop) {
        if self.stopped.set(stop).is_ok() {
            self.grid().cancel();
        }
    }

    /// Runs for about a millisecond at most. After [`SliceEnd::Finished`], call [`Launch::conclude`].
    pub(crate) fn run(&self, slice: &mut TimeSlice) -> SliceEnd {
        let holdings = self.holdings();
        let Some(holdings) = &*holdings else { return SliceEnd::Idle };
        let scene = holdings.scene(&self.shape);
        for attachment in &holdings.attachments {
            match attachment.run_first(slice, self.stopped.get()) {
                Prelude::Done => {}
                Prelude::Running(slice_end) => return slice_end,
                Prelude::Failed(fault) => {
                    self.failed_prelude.get_or_init(|| fault);
                    return SliceEnd::Finished;
                }
            }
        }
        let began = *self.began.get_or_init(|| self.begin(holdings, slice.listener));
        let mut run_slice = || {
            let taken = holdings.attachments.iter().find_map(|attachment| attachment.run_slice(self.grid(), slice));
            taken.unwrap_or_else(|| self.grid().run_slice(slice.worker))
        };
        let Ok(slice_end) = panic::catch_unwind(AssertUnwindSafe(&mut run_slice)) else {
            *slice.worker = Worker::default();
            self.stop(Stop::new(FaultKind::Other, "the engine panicked; this is a bug in wavetank"));
            return SliceEnd::Finished;
        };
        if slice_end != SliceEnd::Finished {
            for attachment in &holdings.attachments {
                if let Some(stop) = attachment.after_slice(&scene, slice, slice_end) {
                    self.stop(stop);
                }
            }
            self.supervise(&holdings.function, began.elapsed(), slice);
        }
        slice_end
    }

    fn begin(&self, holdings: &Holdings, listener: &dyn Listener) -> Start {
        let scene = holdings.scene(&self.shape);
        holdings.attachments.iter().for_each(|attachment| attachment.begin(&scene, listener));
        if let Some(grid) = holdings.attachments.iter().find_map(|attachment| attachment.replace_grid(&scene)) {
            let grid = self.replacement.get_or_init(|| grid);
            if self.stopped.get().is_some() {
                grid.cancel();
            }
        }
        Start::now()
    }

    /// Stops a launch that cannot or may not go on, and reports the progress of a long one.
    fn supervise(&self, function: &Function, elapsed: Duration, slice: &TimeSlice) {
        if let Some(limit) = slice.timeout.filter(|&limit| elapsed > limit) {
            self.stop(Stop::new(FaultKind::Timeout, format!("still running after {} s", limit.as_secs_f64())));
        }
        if let Some(refusal) = self.refused_request() {
            self.stop(refusal);
        }
        if elapsed > PROGRESS_AFTER && self.reported_second.swap(elapsed.as_secs(), Relaxed) < elapsed.as_secs() {
            let (finished, total) = self.grid().progress();
            slice.listener.progress(Some(Progress { kernel: &function.name(), finished, total, elapsed }));
        }
    }

    /// A request to the host that went unanswered.
    fn refused_request(&self) -> Option<Stop> {
        Some(Stop::new(FaultKind::Unsupported, self.caller.as_ref()?.refusal.get()?))
    }

    /// Lets go of the launch's memory, and reports its fault if it had one.
    pub(crate) fn conclude(&self, listener: &dyn Listener) -> Option<Arc<Fault>> {
        let holdings = self.holdings.write().unwrap_or_else(PoisonError::into_inner).take()?;
        if self.reported_second.load(Relaxed) > 0 {
            listener.progress(None);
        }
        for name in holdings.running.kernel().take_approximations() {
            listener.approximated(name);
        }
        let earlier_fault = self.failed_prelude.get().cloned();
        let own_fault = if earlier_fault.is_none() { self.fault(&holdings, listener) } else { None };
        let scene = holdings.scene(&self.shape);
        for attachment in &holdings.attachments {
            attachment.conclude(&scene, earlier_fault.is_some() || own_fault.is_some(), listener);
        }
        if let Some(fault) = &own_fault {
            listener.fault(fault);
        }
        for attachment in &holdings.attachments {
            attachment.review(self.grid(), own_fault.as_ref());
        }
        own_fault.map(Arc::new).or(earlier_fault)
    }

    /// What went wrong in a launch whose last time slice is over.
    fn fault(&self, holdings: &Holdings, listener: &dyn Listener) -> Option<Fault> {
        let scene = holdings.scene(&self.shape);
        let attachments = &holdings.attachments;
        let buffered_to_stderr = holdings.printf_buffer.as_ref().is_some_and(|buffer| buffer.print(listener));
        let stopped = |stop: Option<Stop>, waves: &[(Position, WaveState)]| {
            let stop = stop.unwrap_or_else(|| Stop::new(FaultKind::Other, ""));
            let polled_by = |wave: &Position| attachments.iter().find_map(|attachment| attachment.polled_by(wave));
            Some(scene.stopped(stop, self.grid().progress(), waves, polled_by))
        };
        match self.grid().outcome() {
            Some(Outcome::Completed) => match self.refused_request() {
                None => attachments.iter().find_map(|attachment| attachment.judge(&scene, listener)),
                refusal => stopped(refusal, &[]),
            },
            Some(Outcome::Faulted(fault)) => {
                let wrote_to_stderr = self.caller.as_ref().is_some_and(|caller| caller.wrote_to_stderr.load(Relaxed));
                Some(scene.faulted(&fault, wrote_to_stderr || buffered_to_stderr))
            }
            Some(Outcome::Cancelled(waves)) => stopped(self.stopped.get().cloned(), &waves),
            None => stopped(self.stopped.get().cloned(), &[]),
        }
    }
}
