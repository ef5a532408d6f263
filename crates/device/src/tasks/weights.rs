//! What a capture says that each task has cost: the timing model's estimate in a profiled run, and otherwise a count of work.

use wavetank_isa::Target;
use wavetank_timing::{Calibration, Parameters};
use wavetank_trace::{Access, Measure, Weight};

/// What one plain instruction of a wave moves.
const BYTES_PER_WORK: u64 = 256;

/// What a task has done.
pub(crate) enum Effort {
    Launch {
        work: u64,
        estimated_ns: Option<u64>,
        label: Option<u32>,
    },
    /// It has moved so many bytes to or from the host.
    HostCopy(u64),
    /// It has only read and written its bytes on the device.
    Accesses,
    /// It takes no time.
    Nothing,
}

/// The parameters are there if costs are estimates.
pub(super) struct Scale(Option<&'static Parameters>);

impl Scale {
    pub fn new(target: Target, is_profiled: bool) -> Self {
        Self(Calibration::of(target).filter(|_| is_profiled).map(|calibration| &calibration.parameters))
    }

    pub fn weigh(&self, effort: Effort, accesses: &[Access]) -> Weight {
        let touched = || accesses.iter().map(|access| access.reads.bytes() + access.writes.bytes()).sum::<u64>();
        let moving = |bytes: u64, gb_per_s: fn(&Parameters) -> f64| match self.0 {
            Some(parameters) => (parameters.launch_ns + bytes as f64 / gb_per_s(parameters)) as u64,
            None => bytes.div_ceil(BYTES_PER_WORK),
        };
        let on_device = || moving(touched(), |parameters| parameters.memory_gb_per_s);
        let (cost, label) = match effort {
            Effort::Launch { work, label, .. } if self.0.is_none() => (work, label),
            Effort::Launch { estimated_ns, label, .. } => (estimated_ns.unwrap_or_else(on_device), label),
            Effort::HostCopy(bytes) => (moving(bytes, |parameters| parameters.host_gb_per_s), None),
            Effort::Accesses => (on_device(), None),
            Effort::Nothing => (0, None),
        };
        Weight { cost, measure: if self.0.is_some() { Measure::Estimate } else { Measure::Work }, label }
    }
}
