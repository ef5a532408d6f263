//! The calls that a wave is in, for reports. A jump to where the latest would return is taken for its return.

use std::collections::VecDeque;

/// Hand-written code makes calls that never return, so the oldest are forgotten.
const MOST_CALLS: usize = 64;

struct Call {
    site: u64,
    returns_to: u64,
}

#[derive(Default)]
pub(crate) struct Calls(VecDeque<Call>);

impl Calls {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn enter(&mut self, site: u64, returns_to: u64) {
        self.0.truncate(MOST_CALLS - 1);
        self.0.push_front(Call { site, returns_to });
    }

    pub fn jump(&mut self, destination: u64) {
        self.0.pop_front_if(|call| call.returns_to == destination);
    }

    /// Innermost first.
    pub fn sites(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|call| call.site)
    }
}
