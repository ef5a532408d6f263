//! `--check` and `--stats`. They share one observer, since both need what it works out about each instruction.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use wavetank_check::{Buffer, Check, Checks, Finding, Kind, LaunchChecker, Request, View};
use wavetank_engine::{Position, SliceEnd, Space};
use wavetank_system::lock;

use crate::{
    Allocation, FaultKind, Function, Listener,
    launches::{Attachment, Preparation, Stop, TimeSlice},
    memory::Memory,
    reports::Scene,
    tasks::HostChecks,
};

/// How long the whole device may do nothing but poll, while the program waits for it.
const HANG_THRESHOLD: Duration = Duration::from_secs(5);

/// A stretch of time in which the device's count of activity has not changed.
struct Quiet {
    activity: u64,
    since: Instant,
}

struct Checking {
    checks: Checks,
    checker: LaunchChecker,
    guide: Arc<Guide>,
    quiet: Mutex<Option<Quiet>>,
}

/// Tells the checker about the memory that its launch touches.
struct Guide {
    memory: Arc<Memory>,
    views: Vec<View>,
    host_checks: Option<Arc<HostChecks>>,
    /// The launch has touched memory that the host can see.
    has_met_host: AtomicBool,
}

impl Guide {
    fn buffer_at(&self, address: u64) -> Option<Buffer> {
        let region = self.memory.space.find(address)?;
        let range = region.start()..region.end();
        // A launch's own block is no allocation.
        let allocation = Allocation::of(&region).filter(|found| !found.is_internal());
        if allocation.as_ref().is_some_and(|found| !found.kind.is_on_device()) {
            self.has_met_host.store(true, Relaxed);
            self.warn_host_checks();
        }
        Some(Buffer {
            views: self.views.iter().filter(|view| range.contains(&view.address)).cloned().collect(),
            range,
            is_private: allocation.is_none(),
            written: allocation.and_then(|found| found.written.clone()),
        })
    }

    fn warn_host_checks(&self) {
        if let Some(checks) = self.host_checks.as_ref().filter(|_| self.has_met_host.load(Relaxed)) {
            checks.forget_sources();
        }
    }
}

/// The views of each storage that the kernel can reach through nothing else.
fn binding_views(scene: &Scene) -> Vec<View> {
    let views = &scene.origin.views;
    if views.is_empty() {
        return Vec::new();
    }
    let is_bare = |&pointer: &u64| views.iter().all(|view| view.address != pointer);
    let bare: Vec<_> = scene.pointers().filter(is_bare).filter_map(|pointer| scene.memory.find(pointer)).collect();
    let is_bound = |view: &&View| bare.iter().all(|storage| view.address.wrapping_sub(storage.address) >= storage.size);
    views.iter().filter(is_bound).cloned().collect()
}

pub(super) fn prepare(launch: &mut Preparation) {
    let config = launch.device.config();
    let function = launch.scene.running;
    let is_wanted = config.stats || !config.checks.without(Check::Nans).is_empty();
    if !is_wanted || function.info().name == Function::RUNTIME_COPY {
        return;
    }
    let guide = Arc::new(Guide {
        memory: launch.device.memory.clone(),
        views: binding_views(&launch.scene),
        host_checks: launch.device.host_checks().cloned(),
        has_met_host: AtomicBool::new(false),
    });
    let checkers_guide = guide.clone();
    let finder = Box::new(move |address| checkers_guide.buffer_at(address));
    let request = Request { checks: config.checks, counts: config.stats, threads: config.threads.get() };
    let checker = LaunchChecker::new(launch.dispatch, function.plans(), request, finder);
    launch.observe(checker.observers());
    launch.attach(Checking { checks: config.checks, checker, guide, quiet: Mutex::default() });
}

impl Checking {
    /// Whether the launch has long been polling memory that only the device's own work could change.
    fn is_hung(&self, activity: u64, memory: &Memory) -> bool {
        let mut quiet = lock(&self.quiet);
        quiet.take_if(|quiet| quiet.activity != activity);
        if quiet.get_or_insert_with(|| Quiet { activity, since: Instant::now() }).since.elapsed() < HANG_THRESHOLD {
            return false;
        }
        *quiet = None;
        let places = self.checker.polled_places();
        let is_hidden_from_host = |&(space, address): &_| {
            space != Space::Global
                || memory.find(address).is_none_or(|found| found.kind.is_on_device() && !found.is_shared())
        };
        !places.is_empty() && places.iter().all(is_hidden_from_host)
    }
}

impl Attachment for Checking {
    fn begin(&self, scene: &Scene, listener: &dyn Listener) {
        scene.running.static_findings(self.checks).for_each(|finding| listener.finding(finding));
    }

    fn after_slice(&self, scene: &Scene, slice: &TimeSlice, slice_end: SliceEnd) -> Option<Stop> {
        let news = self.checker.news(scene);
        news.into_iter().for_each(|finding| slice.listener.finding(finding));
        let may_hang = self.checks.has(Check::Hangs) && slice_end == SliceEnd::Waiting && slice.timeout.is_none();
        (may_hang && self.is_hung(slice.activity, scene.memory)).then(|| {
            Stop::new(FaultKind::Hang, format!("every wave has been waiting for {} s", HANG_THRESHOLD.as_secs()))
        })
    }

    fn polled_by(&self, wave: &Position) -> Option<(Space, u64)> {
        self.checker.polled(wave)
    }

    fn conclude(&self, scene: &Scene, _has_failed: bool, listener: &dyn Listener) {
        self.guide.warn_host_checks();
        let (findings, stats) = self.checker.finish(scene);
        findings.into_iter().for_each(|finding| listener.finding(finding));
        if let Some(stats) = stats {
            listener.stats(stats);
        }
    }
}

/// A note on what the program has allocated and not freed, if there is any.
pub(crate) fn leaks(memory: &Memory) -> Option<Finding> {
    let sizes: Vec<_> = memory.allocations().filter(|found| found.is_owned()).map(|found| found.size).collect();
    let largest = sizes.iter().max()?;
    let total: u64 = sizes.iter().sum();
    let message = match sizes.len() {
        1 => format!("a buffer of {total} bytes was never freed"),
        count => format!("{count} buffers were never freed: {total} bytes, of which the largest has {largest}"),
    };
    Some(Finding::new(
        Kind::Leak,
        "",
        message,
        "call hipFree or hipHostFree, unless an allocator keeps them on purpose",
    ))
}
