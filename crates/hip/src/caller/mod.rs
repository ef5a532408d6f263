//! Where the program called from: its Python lines, or else its native frames.

mod native;
mod python;

use std::sync::Arc;

pub use native::Stack;
use wavetank_device::CallSite;

/// A report shows at most this many of the program's frames.
const MOST_FRAMES: usize = 3;

/// Ask before taking any lock, since this may wait for Python's.
pub fn call_site() -> Option<Arc<dyn CallSite>> {
    if python::holds_lock() {
        return python::frames(MOST_FRAMES);
    }
    let stack = Stack::current();
    // Waiting for Python's lock is safe only if the caller holds no other, and `ctypes` holds none.
    if stack.comes_from_ctypes { python::frames(MOST_FRAMES).or(Some(stack)) } else { Some(stack) }
}

/// For a caller that may hold a lock, and so cannot wait for Python's.
pub fn native() -> Option<Arc<dyn CallSite>> {
    Some(Stack::current())
}

/// For torch's allocator, which may wait for Python's lock, and whose native frames would say nothing.
/// It gives one line, since every operator pays for it.
pub fn python_call_site() -> Option<Arc<dyn CallSite>> {
    python::frames(1)
}
