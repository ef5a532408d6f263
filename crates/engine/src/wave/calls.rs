//! The calls that a wave is in, for reports. A jump to where the latest would return is taken for its return.

use std::collections::VecDeque;

/// Hand-written code makes calls that never return, so the oldest are forgotten.
const MOST_CALLS: usize = 64;

/// A call that has not returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// The guest address of its instruction.
    pub site: u64,
    pub(crate) returns_to: u64,
    /// The caller's `s32` and `s33`, which LLVM's code has for its stack pointer and its frame pointer.
    pub stack_registers: [u32; 2],
}

#[derive(Clone, Default)]
pub(crate) struct Calls(VecDeque<Call>);

impl Calls {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn enter(&mut self, call: Call) {
        self.0.truncate(MOST_CALLS - 1);
        self.0.push_front(call);
    }

    pub fn jump(&mut self, destination: u64) {
        self.0.pop_front_if(|call| call.returns_to == destination);
    }

    /// Innermost first.
    pub fn iter(&self) -> impl Iterator<Item = Call> {
        self.0.iter().copied()
    }
}
