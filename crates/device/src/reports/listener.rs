//! What a device tells whoever owns it.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use wavetank_check::{Finding, KernelStats, Leniency, Located, Scene};
use wavetank_profile::{Coverage, Entry, Measured};
use wavetank_trace::SavedLaunch;

use crate::{Dependency, Fault, Function, Partners, Task, Tracing, Work};

/// How far a long launch has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress<'a> {
    /// The kernel's name.
    pub kernel: &'a str,
    /// Workgroups that have ended.
    pub finished: u64,
    /// Workgroups in the grid.
    pub total: u64,
    /// Time since it began.
    pub elapsed: Duration,
}

/// Where a kernel's `printf` goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// Hears what a device does, on any of its threads. No method may call back into the device.
pub trait Listener: Send + Sync {
    /// A task was accepted. Calls come in the order of the tasks' numbers, before the task can run.
    fn submitted(&self, _task: Task, _work: &Work, _dependencies: &[Dependency]) {}

    /// A launch or a transfer has ended, and so have the markers that waited only for it.
    fn ended(&self) {}

    /// A launch that was [submitted](Self::submitted) has ended, in whatever way, and no wait for it has returned yet.
    fn launch_ended(&self) {}

    /// What a new device is to record.
    fn tracing(&self) -> Tracing {
        Tracing::default()
    }

    /// Something that was to be recorded or saved could not be.
    fn lost(&self, _cause: &str) {}

    /// A launch is being prepared. If it is to be saved, this names its file.
    fn file_for(&self, _function: &Function) -> Option<PathBuf> {
        None
    }

    /// Such a launch is about to start. It comes again with its results, if it runs to its end.
    fn save(&self, _file: &Path, _launch: &SavedLaunch) {}

    /// Whether the user has lifted this kind of fault, for an instruction of `kernel`.
    fn lifts(&self, _leniency: Leniency, _kernel: &str, _instruction: &[Located]) -> bool {
        false
    }

    /// A launch has failed.
    fn fault(&self, _fault: &Fault) {}

    /// A check has found something. The same site comes again with its further count, and in each later launch.
    fn finding(&self, _finding: Finding) {}

    /// A launch has ended, with these counters.
    fn stats(&self, _stats: KernelStats) {}

    /// Whether a launch that is being prepared is to be profiled, and how.
    fn profiling(&self) -> Option<Coverage> {
        None
    }

    /// Such a launch has ended. One that has failed is not measured.
    fn profiled(&self, _entry: Entry, _measured: Option<Measured>, _scene: &dyn Scene) {}

    /// An instruction has run whose last bits can differ from a GPU's. The same one can come again.
    fn approximated(&self, _name: &str) {}

    /// Something is worth a note in the summary. The same text can come again.
    fn remark(&self, _text: &str) {}

    /// A launch has ended, and its probes have found this.
    fn probed(&self, _readings: &[wavetank_instrument::Reading]) {}

    /// A kernel printed something.
    fn print(&self, output: Output, text: &[u8]);

    /// A launch is taking long, or with `None`, such a launch has ended.
    fn progress(&self, _progress: Option<Progress<'_>>) {}

    /// A number that the processes of one run have in common, if this one is in a run.
    fn run_id(&self) -> Option<u64> {
        None
    }

    /// This process has opened memory of another.
    fn shares_with(&self, _process: u32) {}

    /// This process has begun to wait for nothing but its partners, or has gone on.
    fn stalled(&self, _is_stalled: bool) {}

    /// What has become of the processes that it shares memory with.
    fn partners(&self) -> Partners {
        Partners::default()
    }

    /// How often the user has interrupted. Launches that outlast an interrupt by much are ended.
    fn interrupts(&self) -> u64 {
        0
    }
}
