//! `--trace`, and the search for races between launches: tells the device's tracer what a launch has touched.
//!
//! It needs no observer. The engine keeps a footprint, which costs much less.

use std::{
    sync::{Arc, OnceLock},
    time::Instant,
};

use wavetank_check::{Scene as _, Source};
use wavetank_engine::Footprint;
use wavetank_trace::{Label, Status, Work};

use super::profile::SharedEstimate;
use crate::{
    Allocation, CallSite, Dependency, Listener, Task,
    launches::{Attachment, Preparation},
    reports::Scene,
    tasks::{Accesses, Effort, Tracer},
};

struct Traced {
    tracer: Arc<Tracer>,
    footprint: Arc<Footprint>,
    work: Work,
    call: Option<Arc<dyn CallSite>>,
    estimate: Option<SharedEstimate>,
    task: OnceLock<Task>,
    began: OnceLock<Instant>,
}

pub(super) fn prepare(launch: &mut Preparation, estimate: Option<SharedEstimate>) {
    let Some(tracer) = launch.device.tracer().cloned() else { return };
    let Scene { function, shape, block, origin, .. } = launch.scene;
    let segment = block.segment(function.info().kernarg_size as usize);
    let arguments = function.info().explicit_arguments().map(|argument| argument.range());
    let work = Work::kernel(function.name(), shape.groups(), shape.group, &segment, arguments);
    let footprint = Arc::<Footprint>::default();
    launch.dispatch.footprint = Some(footprint.clone());
    let call = origin.call.clone();
    launch.attach(Traced { tracer, footprint, work, call, estimate, task: OnceLock::new(), began: OnceLock::new() });
}

fn label(scene: &Scene) -> Label {
    let function = scene.function;
    let name = |index| function.argument_name(index).cloned().unwrap_or_default();
    let mut arguments: Vec<_> = (0..function.info().explicit_arguments().count()).map(name).collect();
    while arguments.pop_if(|name| name.is_empty()).is_some() {}
    Label { arguments, launched_at: Source::own(&scene.launched_at()).map(Source::to_string) }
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

    fn conclude(&self, scene: &Scene, has_failed: bool, _listener: &dyn Listener) {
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
        let estimated_ns = self.estimate.as_ref().and_then(|estimate| estimate.get().copied());
        let effort =
            Effort::Launch { work: self.footprint.work(), estimated_ns, label: self.tracer.label(|| label(scene)) };
        self.tracer.finished(task, began..ended, status, accesses.finish(&self.work), effort);
    }
}
