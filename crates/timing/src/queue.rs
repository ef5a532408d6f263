//! Something that serves one request at a time.

/// Requests are served in the order of their arrival.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Queue {
    free_at: f64,
    /// The cycles that it has worked.
    pub busy: f64,
    /// Those that a better pattern of addresses would have saved.
    wasted: f64,
    /// The last site that has wasted any.
    pub waster: u32,
}

impl Queue {
    /// Returns the time at which it starts on the request.
    pub fn serve(&mut self, now: f64, cycles: f64) -> f64 {
        let start = self.free_at.max(now);
        self.free_at = start + cycles;
        self.busy += cycles;
        start
    }

    /// So many of the cycles just served, for `site`, were needless.
    pub fn waste(&mut self, site: u32, cycles: f64) {
        if cycles > 0.0 {
            self.wasted += cycles;
            self.waster = site;
        }
    }

    /// The fraction of its work so far that was needless.
    pub fn wastefulness(&self) -> f64 {
        (self.wasted / self.busy.max(1.0)).min(1.0)
    }
}
