//! `--trace`, and the search for races between launches: tells the device's tracer what a launch has touched.
//!
//! It needs no observer. The engine keeps a footprint, which costs much less.

use std::{
    sync::{Arc, OnceLock},
    time::Instant,
};

use wavetank_engine::Footprint;
use wavetank_trace::{Status, Work};

use crate::{
    Allocation, CallSite, Dependency, Listener, Task,
    launches::{Attachment, Preparation},
    reports::Scene,
    tasks::{Accesses, Tracer},
};

struct Traced {
    tracer: Arc<Tracer>,
    footprint: Arc<Footprint>,
    work: Work,
    call: Option<Arc<dyn CallSite>>,
    task: OnceLock<Task>,
    began: OnceLock<Instant>,
}

pub(super) fn prepare(launch: &mut Preparation) {
    let Some(tracer) = launch.device.tracer().cloned() else { return };
    let Scene { function, shape, block, origin, .. } = launch.scene;
    let segment = block.segment(function.info().kernarg_size as usize);
    let arguments = function.info().explicit_arguments().map(|argument| argument.range());
    let work = Work::kernel(function.name(), shape.groups(), shape.group, &segment, arguments);
    let footprint = Arc::<Footprint>::default();
    launch.dispatch.footprint = Some(footprint.clone());
    let call = origin.call.clone();
    launch.attach(Traced { tracer, footprint, work, call, task: OnceLock::new(), began: OnceLock::new() });
}

impl Attachment for Traced {
    fn submitted(&self, task: Task, dependencies: &[Dependency]) {
        self.task.get_or_init(|| task);
        if let Some(call) = &self.call {
            self.tracer.launched_by(task, call);
        }
        self.tracer.submitted(task, Some(self.work.clone()), dependencies);
    }

    fn begin(&self, _scene: &Scene, _listener: &dyn Listener) {
        self.began.get_or_init(Instant::now);
    }

    fn conclude(&self, _scene: &Scene, has_failed: bool, _listener: &dyn Listener) {
        let Some(&task) = self.task.get() else { return };
        let ended = Instant::now();
        let began = self.began.get().copied().unwrap_or(ended);
        let mut accesses = Accesses::default();
        self.footprint.drain(|region, kind, ranges| {
            // A launch's own block is no allocation.
            if let Some(allocation) = Allocation::of(region).filter(|found| !found.is_internal()) {
                accesses.add(&allocation, kind, ranges);
            }
        });
        let status = if has_failed { Status::Faulted } else { Status::Completed };
        self.tracer.finished(task, began..ended, status, accesses.finish(&self.work));
    }
}
