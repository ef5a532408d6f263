//! Spreading independent work over the cores.

use std::{num::NonZero, sync::Mutex, thread};

/// Deep enough for the assembler's nesting limit, in a build without optimisation.
const STACK_BYTES: usize = 16 << 20;

/// Maps `items` on all cores, keeping their order.
pub fn map<T: Send, R: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    let items: Vec<T> = items.into_iter().collect();
    if items.len() < 2 {
        return items.into_iter().map(work).collect();
    }
    let helpers = thread::available_parallelism().map_or(1, NonZero::get).min(items.len()) - 1;
    let queue = Mutex::new(items.into_iter().enumerate());
    let drain = || {
        let next = || queue.lock().ok()?.next();
        std::iter::from_fn(next).map(|(index, item)| (index, work(item))).collect::<Vec<_>>()
    };
    let mut results = thread::scope(|scope| {
        // Where no thread can be started, this one does it all.
        let spawn = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, drain).ok();
        let helpers: Vec<_> = (0..helpers).filter_map(spawn).collect();
        let mut results = drain();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|result| result.0);
    results.into_iter().map(|result| result.1).collect()
}
