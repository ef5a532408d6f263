//! Joins a launch to its checkers.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use wavetank_check::{Buffer, Check, Checker, Checks, Finding, Kind, Located};
use wavetank_engine::{Dispatch, Position, Space};
use wavetank_system::lock;

use crate::{Config, Function, Listener, fault::Scene, memory::Memory};

/// How long the whole device may do nothing but poll, while the program waits for it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Watch {
    checks: Checks,
    checker: Arc<Mutex<Checker>>,
    /// The device's count of activity, and since when it has stood there.
    quiet: Mutex<Option<(u64, Instant)>>,
}

impl Watch {
    /// Makes itself the observer of `dispatch`, if the settings ask for anything.
    pub fn attach(dispatch: &mut Dispatch, function: &Function, memory: &Arc<Memory>, config: &Config) -> Option<Self> {
        if config.checks.is_empty() && !config.stats || function.info().name == Function::RUNTIME_COPY {
            return None;
        }
        let (memory, checks) = (memory.clone(), config.checks);
        let finder = Box::new(move |address| {
            // A launch's own block is no allocation.
            let region = memory.space.find(address)?;
            let allocation = crate::Allocation::of(&region).filter(|found| !found.is_internal());
            let (range, is_private) = (region.start()..region.end(), allocation.is_none());
            Some(Buffer { range, is_private, written: allocation.and_then(|found| found.written.clone()) })
        });
        let checker = Arc::new(Mutex::new(Checker::new(dispatch, function.plans(), checks, config.stats, finder)));
        dispatch.observer = Some(checker.clone());
        Some(Self { checks, checker, quiet: Mutex::default() })
    }

    /// Tells what has been found at new sites.
    pub fn tell_news(&self, scene: &Scene, listener: &dyn Listener) {
        let news = lock(&self.checker).news(scene);
        news.into_iter().for_each(|finding| listener.finding(finding));
    }

    pub fn tell_static_findings(&self, function: &Function, listener: &dyn Listener) {
        function.static_findings(self.checks).for_each(|finding| listener.finding(finding));
    }

    /// Whether the launch has long been polling memory that only the device's own work could change.
    pub fn is_hung(&self, activity: u64, memory: &Memory) -> bool {
        let mut quiet = lock(&self.quiet);
        quiet.take_if(|quiet| quiet.0 != activity);
        if !self.checks.has(Check::Hangs) || quiet.get_or_insert((activity, Instant::now())).1.elapsed() < PATIENCE {
            return false;
        }
        *quiet = None;
        let places = lock(&self.checker).polled_places();
        let is_hidden = |&(space, address): &_| {
            space != Space::Global || memory.find(address).is_none_or(|found| found.kind.is_on_device())
        };
        !places.is_empty() && places.iter().all(is_hidden)
    }

    pub fn polled(&self, position: &Position) -> Option<(Space, u64)> {
        lock(&self.checker).polled(position)
    }

    pub fn finish(&self, scene: &Scene, listener: &dyn Listener) {
        let (findings, stats) = lock(&self.checker).finish(scene);
        findings.into_iter().for_each(|finding| listener.finding(finding));
        if let Some(stats) = stats {
            listener.stats(stats);
        }
    }
}

impl wavetank_check::Scene for Scene<'_> {
    fn kernel(&self) -> String {
        self.function.name()
    }

    fn locate(&self, address: u64) -> Located {
        self.function.locate(address)
    }

    fn describe(&self, address: u64) -> String {
        let Some(found) = self.memory.find(address) else { return format!("{address:#x}") };
        let variable = self.function.module.symbolise(address);
        variable.unwrap_or_else(|| {
            format!("byte {} of {}", address - found.address, self.buffer(found.kind, found.address, found.size))
        })
    }
}

/// A note on what the program has allocated and not freed, if there is any.
pub(crate) fn leaks(memory: &Memory) -> Option<Finding> {
    let sizes: Vec<_> = memory.allocations().filter(|found| found.is_owned()).map(|found| found.size).collect();
    let (largest, total) = (sizes.iter().max()?, sizes.iter().sum::<u64>());
    let message = match sizes.len() {
        1 => format!("a buffer of {total} bytes was never freed"),
        count => format!("{count} buffers were never freed: {total} bytes, of which the largest has {largest}"),
    };
    Some(Finding::new(
        Kind::Leak,
        "",
        message,
        "call hipFree or hipHostFree, unless an allocator keeps them on purpose",
    ))
}
