//! Collecting what a module's probes have found.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use wavetank_instrument::{COUNTS, Note, TRACE, TRACE_HEADER_BYTES};

use crate::{Listener, Module, memory::Memory};

const LOST: &str = "a launch made more accesses than its trace has room for; --instrument trace:N keeps N of them";

/// Calls `read` with the words of the variable `name`, if the module has it.
fn with_words(module: &Module, memory: &Memory, name: &str, read: impl FnOnce(&[AtomicU64])) -> Option<()> {
    let variable = module.variables().find(|it| it.0 == name)?.1;
    let allocation = memory.find(variable.address)?;
    let start = allocation.host(variable.address - allocation.address, variable.size)?.cast::<AtomicU64>();
    // SAFETY: the words are aligned, `allocation` keeps them alive, and any bits are valid.
    start.is_aligned().then(|| read(unsafe { std::slice::from_raw_parts(start, variable.size as usize / 8) }))
}

/// Tells `listener` what is in the probes' variables, and empties them.
pub(crate) fn collect(module: &Module, note: &Note, memory: &Memory, listener: &dyn Listener) {
    with_words(module, memory, COUNTS, |words| {
        listener.probed(&note.counted(words.iter().map(|it| it.swap(0, Relaxed))))
    });
    with_words(module, memory, TRACE, |words| {
        let Some((header, records)) = words.split_at_checked(TRACE_HEADER_BYTES as usize / 8) else { return };
        let (made, records) = (header[0].swap(0, Relaxed) as usize, records.as_chunks::<2>().0);
        listener.probed(&note.traced(records.iter().take(made).map(|it| it.each_ref().map(|word| word.load(Relaxed)))));
        if made > records.len() {
            listener.remark(LOST);
        }
    });
}
