//! `--profile`: shows a sample of the workgroups to the profiler, and the result to the listener.

use std::sync::{Arc, OnceLock};

use wavetank_profile::{Coverage, Entry, Profiler};
use wavetank_trace::TaskKind;

use crate::{
    Dependency, Listener, Task,
    launches::{Attachment, Preparation},
    reports::Scene,
};

/// A launch's estimated nanoseconds, once it has concluded.
pub(super) type SharedEstimate = Arc<OnceLock<u64>>;

struct Profiling {
    profiler: Profiler,
    submitted: OnceLock<u64>,
    estimate: SharedEstimate,
}

pub(super) fn prepare(launch: &mut Preparation) -> Option<SharedEstimate> {
    let coverage = launch.device.listener().profiling()?;
    if TaskKind::of_kernel(&launch.scene.function.info().name) != TaskKind::Kernel {
        return None;
    }
    // What such a workgroup does depends on the others, so it repeats only on one thread.
    let reads_flags = launch.scene.running.plans().may_read_flags();
    let is_watched = !launch.dispatch.observers.is_empty();
    let threads = if reads_flags || is_watched { 1 } else { launch.device.config().threads.get() };
    let profiler = Profiler::new(launch.dispatch, threads);
    launch.observe(profiler.observers());
    if !is_watched {
        launch.dispatch.sample = Some(profiler.sample(if reads_flags { Coverage::Whole } else { coverage }));
    }
    let estimate = SharedEstimate::default();
    launch.attach(Profiling { profiler, submitted: OnceLock::new(), estimate: estimate.clone() });
    Some(estimate)
}

impl Attachment for Profiling {
    fn submitted(&self, _task: Task, _dependencies: &[Dependency]) {
        self.submitted.get_or_init(wavetank_trace::now);
    }

    fn conclude(&self, scene: &Scene, has_failed: bool, listener: &dyn Listener) {
        let Some(&submitted) = self.submitted.get() else { return };
        let measured = (!has_failed).then(|| self.profiler.finish());
        if let Some(estimate) = measured.as_ref().and_then(|measured| measured.estimate.as_ref()) {
            self.estimate.get_or_init(|| estimate.nanoseconds.round() as u64);
        }
        let target = scene.running.kernel().target();
        let entry = Entry::new(scene.function.name(), target, scene.shape.groups(), scene.shape.group, submitted);
        // The sites are those of the code that has run, which a translation or a probe changes.
        listener.profiled(entry, measured, &Scene { function: scene.running, ..*scene });
    }
}
