//! `--instrument`: collects what a module's probes have found, after each launch.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use wavetank_instrument::{COUNTS, TRACE, TRACE_HEADER_BYTES};

use crate::{
    Listener, Module,
    launches::{Attachment, Preparation},
    reports::Scene,
};

const LOST: &str = "a launch made more accesses than its trace has room for; --instrument trace:N keeps N of them";

struct Probes;

pub(super) fn prepare(launch: &mut Preparation) {
    if launch.scene.function.module.probes().is_some() {
        launch.attach(Probes);
    }
}

/// The words of the variable `name`, if the module has it.
fn words<'a>(module: &'a Module, name: &str) -> Option<&'a [AtomicU64]> {
    let variable = module.variable(name).ok()?;
    let mut segments = module.segments().iter();
    let start =
        segments.find_map(|segment| segment.host(variable.address.wrapping_sub(segment.address), variable.size))?;
    let start = start.cast::<AtomicU64>();
    // SAFETY: the words are aligned, the module keeps its segments alive, and any bits are valid.
    start.is_aligned().then(|| unsafe { std::slice::from_raw_parts(start, variable.size as usize / 8) })
}

impl Attachment for Probes {
    /// Tells what is in the probes' variables, and empties them.
    fn conclude(&self, scene: &Scene, _has_failed: bool, listener: &dyn Listener) {
        let module = &scene.function.module;
        let Some(note) = module.probes() else { return };
        if let Some(counts) = words(module, COUNTS) {
            listener.probed(&note.counted(counts.iter().map(|count| count.swap(0, Relaxed))));
        }
        let trace = words(module, TRACE).and_then(|words| words.split_at_checked(TRACE_HEADER_BYTES as usize / 8));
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
