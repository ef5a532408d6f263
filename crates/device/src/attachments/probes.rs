//! `--instrument`: collects what a module's probes have found, after each launch.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use wavetank_instrument::{COUNTS, TRACE, TRACE_HEADER_BYTES};
use wavetank_system::lock;

use crate::{
    Listener,
    launches::{Attachment, Preparation},
    reports::Scene,
};

const LOST: &str = "launches made more accesses than their trace has room for; --instrument trace:N keeps N of them";

#[derive(Default)]
struct Probes {
    has_begun: AtomicBool,
}

pub(super) fn prepare(launch: &mut Preparation) {
    if launch.scene.function.module.probes.is_some() {
        launch.attach(Probes::default());
    }
}

impl Attachment for Probes {
    fn begin(&self, scene: &Scene, _listener: &dyn Listener) {
        let Some(probes) = &scene.function.module.probes else { return };
        *lock(&probes.running) += 1;
        self.has_begun.store(true, Relaxed);
    }

    /// Tells what is in the probes' variables, and empties them. Of launches that overlap, the last takes the trace.
    fn conclude(&self, scene: &Scene, _has_failed: bool, listener: &dyn Listener) {
        let module = &scene.function.module;
        let Some(probes) = &module.probes else { return };
        let note = &probes.note;
        if let Some(counts) = module.data.words(COUNTS) {
            listener.probed(&note.counted(counts.iter().map(|count| count.swap(0, Relaxed))));
        }
        // No launch begins while this is held.
        let mut running = lock(&probes.running);
        *running -= usize::from(self.has_begun.load(Relaxed));
        if *running > 0 {
            return;
        }
        let trace = module.data.words(TRACE).and_then(|words| words.split_at_checked(TRACE_HEADER_BYTES as usize / 8));
        if let Some(([count, ..], words)) = trace {
            let made = count.swap(0, Relaxed) as usize;
            let (records, _) = words.as_chunks::<2>();
            let kept = records.iter().take(made).map(|record| record.each_ref().map(|word| word.load(Relaxed)));
            listener.probed(&note.traced(kept));
            if made > records.len() {
                listener.remark(LOST);
            }
        }
    }
}
