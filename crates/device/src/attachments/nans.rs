//! `--check=nans`.

use std::sync::{Arc, Mutex};

use wavetank_check::{Check, NanChecker};
use wavetank_engine::{SharedObserver, SliceEnd};
use wavetank_system::lock;

use crate::{
    Listener,
    launches::{Attachment, Preparation, Stop, TimeSlice},
    reports::Scene,
};

/// One for each thread that may run the launch.
struct Following(Vec<Arc<Mutex<NanChecker>>>);

pub(super) fn prepare(launch: &mut Preparation) {
    let config = launch.device.config();
    if !config.checks.has(Check::Nans) {
        return;
    }
    let threads = launch.scene.shape.workgroups().min(config.threads.get() as u64).max(1);
    let checkers: Vec<_> =
        (0..threads).map(|_| Arc::new(Mutex::new(NanChecker::new(&launch.dispatch.kernel)))).collect();
    launch.observe(checkers.iter().map(|checker| checker.clone() as SharedObserver).collect());
    launch.attach(Following(checkers));
}

impl Attachment for Following {
    fn after_slice(&self, scene: &Scene, slice: &TimeSlice, _slice_end: SliceEnd) -> Option<Stop> {
        // One that is busy is asked after its own time slice.
        for mut checker in self.0.iter().filter_map(|checker| checker.try_lock().ok()) {
            checker.take_findings(scene, false).into_iter().for_each(|finding| slice.listener.finding(finding));
        }
        None
    }

    fn conclude(&self, scene: &Scene, _has_failed: bool, listener: &dyn Listener) {
        for checker in &self.0 {
            lock(checker).take_findings(scene, true).into_iter().for_each(|finding| listener.finding(finding));
        }
    }
}
