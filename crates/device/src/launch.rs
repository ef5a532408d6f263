//! A launch: checked, laid out in guest memory, and then advanced a turn at a time.

use std::{
    panic::{self, AssertUnwindSafe},
    path::PathBuf,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use wavetank_engine::{Dispatch, DispatchError, Grid, Outcome, Permission, Region, Turn, Worker};
use wavetank_object::{ArgumentKind, Hidden, KernelDescriptor, UserSgpr};
use wavetank_system::lock;
use wavetank_trace::SavedLaunch;

use crate::{
    Arguments, Device, Error, Fault, FaultKind, Function, Listener, Progress,
    checking::{PATIENCE, Watch},
    fault::Scene,
    hostcall::Caller,
    kernarg::{self, Block},
    memory::Memory,
    snapshot, stray_loads,
    tracing::Traced,
    translated::{Backing, Placement},
    verify::{Verdict, Verification},
};

/// The most work-items in a workgroup.
pub const MAX_GROUP_SIZE: u32 = 1024;

/// Launches' blocks take turns at slots above the host's addresses.
const FIRST_SLOT: u64 = 0xe000 << 32;
const SLOT_SIZE: u64 = 1 << 20;
const SLOTS: u64 = 1 << 24;

const PROGRESS_AFTER: Duration = Duration::from_secs(2);

/// The size of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The grid, in work-items.
    pub items: [u64; 3],
    /// The workgroup, in work-items.
    pub group: [u32; 3],
    /// LDS beyond what the kernel declares.
    pub dynamic_lds: u64,
    /// Whether the whole grid must be resident, so that it can synchronise.
    pub cooperative: bool,
}

impl Shape {
    /// A grid of whole workgroups.
    pub fn new(groups: [u32; 3], group: [u32; 3], dynamic_lds: u64) -> Self {
        let items = [0, 1, 2].map(|axis| u64::from(groups[axis]) * u64::from(group[axis]));
        Self { items, group, dynamic_lds, cooperative: false }
    }

    pub(crate) fn groups(&self) -> [u64; 3] {
        [0, 1, 2].map(|axis| self.items[axis].div_ceil(self.group[axis].max(1).into()))
    }

    pub(crate) fn workgroups(&self) -> u64 {
        self.groups().into_iter().fold(1, u64::saturating_mul)
    }
}

fn by<T: std::fmt::Display>([x, y, z]: [T; 3]) -> String {
    format!("{x} x {y} x {z}")
}

fn refusal(error: DispatchError, function: &Function, shape: &Shape, device: &Device) -> Error {
    let (kernel, grid) = (function.name(), by(shape.groups()));
    match error {
        DispatchError::WorkgroupSize(group) => Error::Shape(format!(
            "kernel `{kernel}`: a workgroup has 1 to {MAX_GROUP_SIZE} work-items, not {}",
            by(group)
        )),
        DispatchError::EmptyGrid(_) => Error::Shape(format!("kernel `{kernel}`: the grid of {grid} is empty")),
        DispatchError::GridTooLarge(_) => Error::Shape(format!("kernel `{kernel}`: the grid of {grid} is too large")),
        DispatchError::TooMuchLds { .. } => {
            let fixed = function.static_lds();
            Error::TooMuchLds { kernel, fixed, dynamic: shape.dynamic_lds, target: device.target() }
        }
        other => Error::Resources(format!("kernel `{kernel}`: {other}")),
    }
}

/// A GPU would start a misaligned kernel somewhere before its entry.
fn check_entry(function: &Function) -> Result<(), Error> {
    let alignment = KernelDescriptor::ENTRY_ALIGNMENT;
    match function.entry_address() % alignment {
        0 => Ok(()),
        excess => Err(Error::Object(wavetank_object::Error::Damaged(format!(
            "kernel `{}` is not aligned: its entry is {excess} bytes past a multiple of {alignment}; put `.p2align 8` before it",
            function.name()
        )))),
    }
}

/// The checks that need the metadata, which the engine does not see.
fn check_against_metadata(function: &Function, shape: &Shape) -> Result<(), Error> {
    let (info, items) = (function.info(), shape.group.iter().product());
    let compiled_for = |what| {
        Error::LaunchBounds(format!("kernel `{}` takes workgroups of {what}, not {}", function.name(), by(shape.group)))
    };
    if items > function.max_group_size() {
        return Err(compiled_for(format!("at most {} work-items", function.max_group_size())));
    }
    if let Some(required) = info.required_workgroup_size.filter(|&required| required != shape.group) {
        return Err(compiled_for(by(required)));
    }
    let reads_packet = info.descriptor.user_sgprs().any(|sgpr| sgpr == UserSgpr::DispatchPtr);
    if reads_packet && shape.items.iter().any(|&items| items > u32::MAX.into()) {
        let (kernel, grid) = (function.name(), by(shape.items));
        return Err(Error::Shape(format!(
            "kernel `{kernel}`: {grid} work-items do not fit in the packet that it reads"
        )));
    }
    if shape.cooperative {
        let most = u64::from(function.most_cooperating_groups(items, shape.dynamic_lds));
        if shape.workgroups() > most {
            return Err(Error::NotResident { kernel: function.name(), wanted: shape.workgroups(), most });
        }
    }
    Ok(())
}

pub(crate) fn has_hidden(function: &Function, hidden: Hidden) -> bool {
    function.info().arguments.iter().flatten().any(|argument| argument.kind == ArgumentKind::Hidden(hidden))
}

/// A launch as a trace shows it.
fn describe(function: &Function, shape: &Shape, block: &Region) -> wavetank_trace::Work {
    let mut segment = vec![0; function.info().kernarg_size as usize];
    block.read(block.start() + kernarg::KERNARG, &mut segment);
    let ranges = function.info().explicit_arguments().map(|argument| argument.range());
    wavetank_trace::Work::kernel(function.name(), shape.groups(), shape.group, &segment, ranges)
}

/// What a launch holds in the device's memory.
struct Holdings {
    function: Function,
    /// That, or its second descriptor.
    running: Function,
    memory: Arc<Memory>,
    block: Arc<Region>,
    _backing: Option<Backing>,
    verification: Option<Arc<Verification>>,
}

impl Holdings {
    fn scene<'a>(&'a self, shape: &'a Shape) -> Scene<'a> {
        Scene { function: &self.function, memory: &self.memory, block: &self.block, shape }
    }
}

impl Drop for Holdings {
    fn drop(&mut self) {
        self.memory.space.unmap(self.block.start());
    }
}

/// A launch that has passed its checks.
pub struct Launch {
    grid: Grid,
    shape: Shape,
    /// Let go at the end, although other threads may still refer to the launch.
    holdings: Mutex<Option<Holdings>>,
    caller: Option<Arc<Caller>>,
    watch: Option<Watch>,
    traced: Option<Traced>,
    /// How much of the argument segment is the caller's to give.
    argument_bytes: usize,
    saved: Option<(PathBuf, Mutex<SavedLaunch>)>,
    /// It is observed, or its order is to be repeatable.
    is_serial: bool,
    stopped: OnceLock<(FaultKind, String)>,
    began: OnceLock<Instant>,
    /// The second in which progress was last reported.
    reported: AtomicU64,
}

impl Launch {
    pub(crate) fn new(
        device: &Device,
        function: &Function,
        shape: Shape,
        arguments: Arguments<'_>,
    ) -> Result<Self, Error> {
        Self::watched_by(device, function, shape, arguments, None)
    }

    /// With `attach`, the launch is only there to be compared with, and that is all that watches it.
    fn watched_by(
        device: &Device,
        function: &Function,
        shape: Shape,
        arguments: Arguments<'_>,
        attach: Option<&mut dyn FnMut(&mut Dispatch)>,
    ) -> Result<Self, Error> {
        let refuse = |error| refusal(error, function, &shape, device);
        check_entry(function)?;
        let placement = Placement::of(function, &shape, &device.memory)?;
        let mut dispatch = Dispatch::new(placement.function.kernel().clone(), shape.items, shape.group, 0);
        dispatch.lds_bytes = placement.lds_bytes;
        dispatch.scratch_bytes = function.scratch_bytes(device.stack_size());
        let packet = if let Arguments::Dispatched(packet) = arguments { Some(packet) } else { None };
        if let Some(packet) = packet {
            (dispatch.lds_bytes, dispatch.scratch_bytes) = (packet.lds_bytes, packet.scratch_bytes);
        }
        dispatch.validate().map_err(refuse)?;
        packet.map_or_else(|| check_against_metadata(function, &shape), |_| Ok(()))?;

        let calls_device = packet.is_none() && has_hidden(function, Hidden::HostcallBuffer);
        let caller = calls_device.then(|| device.caller()).transpose()?;
        let serve = caller.clone().map(|caller| Arc::new(move |_| caller.serve()) as _);
        dispatch.interrupt = packet.map(|packet| packet.interrupt.clone()).or(serve);
        let hostcall_buffer = caller.as_ref().map_or(0, |caller| caller.buffer());
        // A slot is still taken only if its launch has outlasted millions of others.
        let block = loop {
            dispatch.id = device.launches_made.fetch_add(1, Relaxed);
            let slot = FIRST_SLOT + dispatch.id % SLOTS * SLOT_SIZE;
            dispatch.packet_address = slot + kernarg::PACKET;
            dispatch.queue_address = slot + kernarg::QUEUE;
            dispatch.kernarg_address = slot + kernarg::KERNARG;
            let mut bytes = Block { function, shape: &shape, dispatch: &dispatch, hostcall_buffer }.bytes(arguments)?;
            placement.wrap(&mut bytes, &mut dispatch);
            if let Ok(block) = device.memory.space.map(Region::from_bytes(slot, &bytes, Permission::Write)) {
                break block;
            }
        };
        dispatch.id = packet.map_or(dispatch.id, |packet| packet.index);
        let traced =
            device.is_traced().then(|| Traced { footprint: Arc::default(), work: describe(function, &shape, &block) });
        dispatch.footprint = traced.as_ref().map(|traced| traced.footprint.clone());
        let (running, memory, _backing) =
            (placement.function, device.memory.clone(), placement.in_memory.map(|it| it.1));
        let mut holdings =
            Holdings { function: function.clone(), running, memory, block, _backing, verification: None };
        dispatch.excuses_stray_load = stray_loads::excuse(&holdings.running, device.listener());
        dispatch.schedule_seed = device.config().schedule_seed;
        let watch = match attach {
            Some(attach) => (attach(&mut dispatch), None).1,
            None => Watch::attach(&mut dispatch, &holdings.running, &device.memory, device.config()),
        };
        if let Some(original) = function.original() {
            let prepare =
                |attach: &mut dyn FnMut(&mut _)| Self::watched_by(device, &original, shape, arguments, Some(attach));
            let verification = Verification::attach(&mut dispatch, &device.memory, [&original, function], prepare)?;
            holdings.verification = Some(Arc::new(verification));
        }
        let (is_serial, holdings) =
            (dispatch.observer.is_some() || dispatch.schedule_seed.is_some(), Mutex::new(Some(holdings)));
        let declared_bytes = function.info().explicit_arguments().map(|it| it.range().end).max().unwrap_or(0);
        let argument_bytes = match arguments {
            Arguments::Packed(bytes) => bytes.len().max(declared_bytes),
            _ => declared_bytes,
        };
        let (grid, (stopped, began, reported)) = (Grid::new(dispatch).map_err(refuse)?, Default::default());
        Ok(Self {
            grid,
            shape,
            holdings,
            caller,
            watch,
            traced,
            argument_bytes,
            saved: None,
            is_serial,
            stopped,
            began,
            reported,
        })
    }

    /// Makes it go to the listener, to be saved in `file`.
    pub(crate) fn save_as(&mut self, file: PathBuf, device: &Device, function: &Function) {
        self.saved = Some((file, Mutex::new(snapshot::describe(device, function, self.shape, self.arguments()))));
    }

    /// The arguments that the caller gave, laid out, until the launch has ended.
    pub(crate) fn arguments(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.argument_bytes];
        lock(&self.holdings).as_ref().map(|it| it.block.read(it.block.start() + kernarg::KERNARG, &mut bytes));
        bytes
    }

    pub(crate) fn traced(&self) -> Option<&Traced> {
        self.traced.as_ref()
    }

    pub(crate) fn began(&self) -> Option<Instant> {
        self.began.get().copied()
    }

    /// Other threads wait for this, so the memory that is saved has not been touched.
    fn begin(&self, listener: &dyn Listener) -> Instant {
        if let Some((file, saved)) = &self.saved
            && let Some(holdings) = &*lock(&self.holdings)
        {
            let saved = &mut *lock(saved);
            snapshot::add_memory(saved, &holdings.function.module, &holdings.memory);
            listener.save(file, saved);
        }
        Instant::now()
    }

    /// The kernel, until the launch has ended.
    pub fn function(&self) -> Option<Function> {
        lock(&self.holdings).as_ref().map(|holdings| holdings.function.clone())
    }

    fn verification(&self) -> Option<Arc<Verification>> {
        lock(&self.holdings).as_ref()?.verification.clone()
    }

    /// Its size.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// Whether one more thread than `threads` would find something to do.
    pub(crate) fn wants_thread(&self, threads: usize) -> bool {
        let (finished, total) = self.grid.progress();
        (threads as u64) < if self.is_serial { 1 } else { (total - finished).max(1) } && self.grid.has_work()
    }

    /// Ends the launch at its next turn. The first reason is the one reported.
    pub(crate) fn stop(&self, kind: FaultKind, cause: &str) {
        if self.stopped.set((kind, cause.to_owned())).is_ok() {
            self.grid.cancel();
        }
    }

    /// Runs for about a millisecond at most. After [`Turn::Finished`], call [`Launch::conclude`].
    ///
    /// `activity` changes whenever anything happens that a polling wave might be waiting for.
    pub(crate) fn turn(
        &self,
        worker: &mut Worker,
        timeout: Option<Duration>,
        activity: u64,
        listener: &dyn Listener,
    ) -> Turn {
        if let Some(verification) = self.verification().filter(|it| it.is_at_original()) {
            if let Some((kind, cause)) = self.stopped.get() {
                verification.original.stop(*kind, cause);
            }
            return verification.turn(|original| original.turn(worker, timeout, activity, listener), listener);
        }
        if let (Some(watch), None) = (&self.watch, self.began.get())
            && let Some(function) = lock(&self.holdings).as_ref().map(|holdings| holdings.running.clone())
        {
            watch.tell_static_findings(&function, listener);
        }
        let began = *self.began.get_or_init(|| self.begin(listener));
        let Ok(turn) = panic::catch_unwind(AssertUnwindSafe(|| self.grid.turn(worker))) else {
            *worker = Worker::default();
            self.stop(FaultKind::Other, "the engine panicked; this is a bug in wavetank");
            return Turn::Finished;
        };
        if turn == Turn::Finished {
            return turn;
        }
        if let Some(watch) = &self.watch
            && let Some(holdings) = &*lock(&self.holdings)
        {
            watch.tell_news(&holdings.scene(&self.shape), listener);
            if turn == Turn::Waiting && timeout.is_none() && watch.is_hung(activity, &holdings.memory) {
                self.stop(FaultKind::Hang, &format!("every wave has been waiting for {} s", PATIENCE.as_secs()));
            }
        }
        let elapsed = began.elapsed();
        if let Some(limit) = timeout.filter(|&limit| elapsed > limit) {
            self.stop(FaultKind::Timeout, &format!("still running after {} s", limit.as_secs_f64()));
        }
        if let Some(cause) = self.caller.as_ref().and_then(|caller| caller.refusal.get()) {
            self.stop(FaultKind::Unsupported, cause);
        }
        if elapsed > PROGRESS_AFTER
            && self.reported.swap(elapsed.as_secs(), Relaxed) < elapsed.as_secs()
            && let Some(function) = self.function()
        {
            let (finished, total) = self.grid.progress();
            listener.progress(Some(Progress { kernel: &function.name(), finished, total, elapsed }));
        }
        turn
    }

    /// Lets go of the launch's memory, and reports its fault if it had one.
    pub(crate) fn conclude(&self, listener: &dyn Listener) -> Option<Arc<Fault>> {
        let holdings = lock(&self.holdings).take()?;
        if let Some(fault) = holdings.verification.as_ref().and_then(|it| it.fault_of_original.get()) {
            return Some(fault.clone());
        }
        if self.reported.load(Relaxed) > 0 {
            listener.progress(None);
        }
        holdings.running.kernel().take_approximations().into_iter().for_each(|name| listener.approximated(name));
        let scene = holdings.scene(&self.shape);
        let stopped = |waves: &[_]| {
            let (kind, cause) = self.stopped.get().cloned().unwrap_or((FaultKind::Other, String::new()));
            scene.stopped(kind, cause, self.grid.progress(), waves, |position| self.watch.as_ref()?.polled(position))
        };
        let fault = match self.grid.outcome() {
            Some(Outcome::Completed) => holdings.verification.as_ref().and_then(|it| match it.verdict() {
                Verdict::Same => None,
                Verdict::Close => (listener.remark(Verdict::REMARK), None).1,
                Verdict::Differs(first, count) => Some(scene.differed(&it.functions[0], &first, count)),
            }),
            Some(Outcome::Faulted(fault)) => {
                Some(scene.faulted(&fault, self.caller.as_ref().is_some_and(|caller| caller.complained.load(Relaxed))))
            }
            Some(Outcome::Cancelled(waves)) => Some(stopped(&waves)),
            None => Some(stopped(&[])),
        };
        if let Some(note) = &holdings.function.module.probes {
            crate::probes::collect(&holdings.function.module, note, &holdings.memory, listener);
        }
        if let Some(watch) = &self.watch {
            watch.finish(&scene, listener);
        }
        if let (Some((file, saved)), None) = (&self.saved, &fault) {
            let saved = &mut *lock(saved);
            snapshot::add_results(saved, &holdings.memory);
            listener.save(file, saved);
        }
        fault.inspect(|fault| listener.fault(fault)).map(Arc::new)
    }
}
