//! The checks of one launch: a [`Checker`] for each thread that may run it, and what they have found together.

use std::sync::{Arc, Mutex};

use wavetank_engine::{Dispatch, Position, SharedObserver, Space};
use wavetank_system::lock;

use super::{
    Checker, Finder, KernelStats, Plans, Scene,
    buffers::LaunchBuffers,
    log::Log,
    races::{self, Evidence, PendingStores, Stores},
};
use crate::{Checks, Finding};

/// What the threads have handed over.
pub(super) struct Gathered {
    pub log: Log,
    pub stores: Stores,
}

/// What the checkers of one launch are made from.
pub(super) struct Common {
    pub plans: Arc<Plans>,
    pub checks: Checks,
    pub counts: bool,
    /// Every wave reads these, and there is nothing to check about it.
    pub arguments: std::ops::Range<u64>,
    pub buffers: Arc<LaunchBuffers>,
    pub pending: Arc<PendingStores>,
    pub gathered: Arc<Mutex<Gathered>>,
}

/// What to do with a launch.
#[derive(Clone, Copy)]
pub struct Request {
    /// The checks to make.
    pub checks: Checks,
    /// Whether to count what it does. That keeps it on one thread.
    pub counts: bool,
    /// The most threads that could run it.
    pub threads: usize,
}

/// Checks one launch, and counts what it does.
pub struct LaunchChecker {
    common: Common,
    checkers: Vec<Arc<Mutex<Checker>>>,
}

impl LaunchChecker {
    /// For `dispatch`, whose kernel `plans` belongs to.
    pub fn new(dispatch: &Dispatch, plans: Arc<Plans>, request: Request, finder: Finder) -> Self {
        let Request { checks, counts, threads } = request;
        let workgroups = dispatch.workgroups().into_iter().fold(1, u64::saturating_mul);
        let is_parallel = !counts && dispatch.schedule_seed.is_none() && races::are_independent(&plans, checks);
        let threads = if is_parallel { workgroups.min(threads as u64).max(1) as usize } else { 1 };
        let common = Common {
            plans,
            checks,
            counts,
            arguments: finder(dispatch.kernarg_address)
                .filter(|block| block.is_private)
                .map_or(0..0, |block| block.range),
            buffers: LaunchBuffers::new(finder),
            pending: Arc::new(PendingStores::new(threads)),
            gathered: Arc::new(Mutex::new(Gathered { log: Log::new(checks), stores: Stores::default() })),
        };
        let checkers = (0..threads).map(|thread| Arc::new(Mutex::new(Checker::new(dispatch, &common, thread))));
        Self { checkers: checkers.collect(), common }
    }

    /// What the launch is to be shown to. It need not use them all.
    pub fn observers(&self) -> Vec<SharedObserver> {
        self.checkers.iter().map(|checker| checker.clone() as SharedObserver).collect()
    }

    /// What has been found at new sites since the last call, in the time slices that have ended.
    pub fn news(&self, scene: &dyn Scene) -> Vec<Finding> {
        self.drain(scene, false)
    }

    fn drain(&self, scene: &dyn Scene, is_over: bool) -> Vec<Finding> {
        let Gathered { log, stores } = &mut *lock(&self.common.gathered);
        let plans = &*self.common.plans;
        let evidence = Evidence { scene, table: &plans.table, plans, stores };
        log.drain(scene, is_over, |doubt| evidence.acquit(doubt))
    }

    /// The places that waves are reading again and again.
    pub fn polled_places(&self) -> Vec<(Space, u64)> {
        self.checkers.iter().flat_map(|checker| lock(checker).polled_places()).collect()
    }

    /// The first place that one wave is reading again and again.
    pub fn polled(&self, position: &Position) -> Option<(Space, u64)> {
        self.checkers.iter().find_map(|checker| lock(checker).polled(position))
    }

    /// Ends the launch. Returns the findings and the repeats that have not been told, and the counters.
    pub fn finish(&self, scene: &dyn Scene) -> (Vec<Finding>, Option<KernelStats>) {
        let stats: Vec<_> = self.checkers.iter().map(|checker| lock(checker).finish(scene)).collect();
        self.common.buffers.release();
        (self.drain(scene, true), stats.into_iter().flatten().next())
    }
}
