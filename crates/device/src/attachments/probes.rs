//! `--instrument`: collects what a module's probes have found, after each launch.

use std::sync::atomic::Ordering::Relaxed;

use wavetank_instrument::{COUNTS, TRACE, TRACE_HEADER_BYTES};

use crate::{
    Listener,
    launches::{Attachment, Preparation},
    reports::Scene,
};

const LOST: &str = "a launch made more accesses than its trace has room for; --instrument trace:N keeps N of them";

struct Probes;

pub(super) fn prepare(launch: &mut Preparation) {
    if launch.scene.function.module.probes.is_some() {
        launch.attach(Probes);
    }
}

impl Attachment for Probes {
    /// Tells what is in the probes' variables, and empties them.
    fn conclude(&self, scene: &Scene, _has_failed: bool, listener: &dyn Listener) {
        let module = &scene.function.module;
        let Some(note) = module.probes.as_ref().map(|probes| &probes.note) else { return };
        if let Some(counts) = module.data.words(COUNTS) {
            listener.probed(&note.counted(counts.iter().map(|count| count.swap(0, Relaxed))));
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
