//! With several GPUs, the search for races follows the flags of each launch that may use some.

use std::sync::{Arc, Mutex};

use wavetank_check::peers::{Actor, Area, Watcher};
use wavetank_engine::SliceEnd;
use wavetank_system::lock;

use crate::{
    Allocation, Dependency, Listener, Task,
    launches::{Attachment, Preparation, Stop, TimeSlice},
    reports::Scene,
    tasks::Tracer,
};

struct Watching {
    tracer: Arc<Tracer>,
    /// There unless the launch is only traced.
    watcher: Option<Arc<Mutex<Watcher>>>,
    actor: Mutex<Option<Actor>>,
}

pub(super) fn prepare(launch: &mut Preparation) {
    let memory = launch.device.memory.clone();
    let Some(tracer) = launch.device.tracer().filter(|_| memory.gpus() > 1).cloned() else { return };
    let kernel = &launch.dispatch.kernel;
    let plans = launch.scene.running.plans();
    // Where an atomic store looks like any other, every kernel may be setting a flag.
    let may_hide_flags = !kernel.target().system_caches().marks_accesses && memory.has_neighbours();
    let watcher = tracer.peers().filter(|_| plans.may_meet_peers() || may_hide_flags).map(|peers| {
        let find_area = move |address| {
            let region = memory.space.find(address)?;
            // A launch's own block is no allocation.
            let allocation = Allocation::of(&region).filter(|found| !found.is_internal());
            let is_uncached = allocation.as_ref().is_some_and(|found| found.is_uncached());
            Some(Area { range: region.start()..region.end(), is_uncached, is_internal: allocation.is_none() })
        };
        Arc::new(Mutex::new(Watcher::new(peers.clone(), kernel, plans.clone(), Box::new(find_area))))
    });
    if let Some(watcher) = &watcher {
        launch.observe(vec![watcher.clone()]);
    } else if !plans.may_meet_peers() {
        return;
    }
    launch.attach(Watching { tracer, watcher, actor: Mutex::default() });
}

impl Attachment for Watching {
    /// This comes after the tracer has heard of the task.
    fn submitted(&self, task: Task, _dependencies: &[Dependency]) {
        self.tracer.may_wait_for_flag(task.stream);
        if let Some(peers) = self.tracer.peers().filter(|_| self.watcher.is_some()) {
            *lock(&self.actor) = peers.take_actor(task.number);
        }
    }

    fn begin(&self, scene: &Scene, _listener: &dyn Listener) {
        if let Some((watcher, actor)) = self.watcher.as_ref().zip(lock(&self.actor).take()) {
            let function = scene.function.clone();
            lock(watcher).begin(Actor { locate: Some(Box::new(move |address| function.locate(address))), ..actor });
        }
    }

    fn after_slice(&self, _scene: &Scene, _slice: &TimeSlice, _slice_end: SliceEnd) -> Option<Stop> {
        self.tracer.report_on_peers();
        None
    }

    fn conclude(&self, _scene: &Scene, _has_failed: bool, _listener: &dyn Listener) {
        self.watcher.iter().for_each(|watcher| lock(watcher).end());
    }
}
