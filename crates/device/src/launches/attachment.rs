//! The one interface for whatever is attached to a launch.
//!
//! An attachment *prepares*: it is shown a [`Preparation`], and if the device's settings ask for it, it adds itself. It
//! *observes*: it can add an [`Observer`], which hears the events that it asks for, and it is called between the launch's
//! time slices. And it *concludes*. A launch with no attachment pays only for an empty list.

use std::sync::{Arc, Mutex};

use wavetank_engine::{
    Access, Dispatch, Dropped, Events, Grid, Observer, Phase, Position, SharedObserver, Site, SliceEnd, Space, Step,
    Wave,
};
use wavetank_system::lock;

use super::{Stop, TimeSlice};
use crate::{Arguments, Dependency, Device, Fault, Listener, Task, reports::Scene};

/// What a launch calls as it goes, in this order. Calls to several attachments come in the order of their preparation.
pub(crate) trait Attachment: Send + Sync {
    /// The launch has been queued. The device's tasks are locked.
    fn submitted(&self, _task: Task, _dependencies: &[Dependency]) {}

    /// Spends time slices on work that must be done before the launch can start. It has to honour `stop`.
    fn run_first(&self, _slice: &mut TimeSlice, _stop: Option<&Stop>) -> Prelude {
        Prelude::Done
    }

    /// The first wave is about to run. Other threads wait for this, so the launch has touched no memory.
    fn begin(&self, _scene: &Scene, _listener: &dyn Listener) {}

    /// Comes just after that. It can give a grid of the same launch, to be run in place of the launch's own.
    fn replace_grid(&self, _scene: &Scene) -> Option<Grid> {
        None
    }

    /// Runs a time slice of `grid` in the launch's place, if it wants to.
    fn run_slice(&self, _grid: &Grid, _slice: &mut TimeSlice) -> Option<SliceEnd> {
        None
    }

    /// A time slice has ended with `slice_end`, and the launch has not. This can stop it.
    fn after_slice(&self, _scene: &Scene, _slice: &TimeSlice, _slice_end: SliceEnd) -> Option<Stop> {
        None
    }

    /// What a wave of a stopped launch was waiting to see change, if this knows.
    fn polled_by(&self, _wave: &Position) -> Option<(Space, u64)> {
        None
    }

    /// Every wave has run to its end. This can still fail the launch.
    fn judge(&self, _scene: &Scene, _listener: &dyn Listener) -> Option<Fault> {
        None
    }

    /// The launch is over, whether or not it ever began. Its memory is still there.
    fn conclude(&self, _scene: &Scene, _has_failed: bool, _listener: &dyn Listener) {}

    /// All that it has found has been reported, and its memory is still there.
    fn review(&self, _grid: &Grid, _fault: Option<&Fault>) {}
}

/// How far the work before a launch has come.
pub(crate) enum Prelude {
    /// There is no more, and the time slice is unused.
    Done,
    /// It has used the time slice.
    Running(SliceEnd),
    /// It has failed and has told the listener, and the launch fails with it.
    Failed(Arc<Fault>),
}

/// A launch that has passed its checks, and whose arguments are in memory.
pub(crate) struct Preparation<'a> {
    pub device: &'a Device,
    pub scene: Scene<'a>,
    pub arguments: Arguments<'a>,
    /// What the engine will be given. Observers go through [`observe`](Self::observe).
    pub dispatch: &'a mut Dispatch,
    pub(super) attachments: Vec<Box<dyn Attachment>>,
}

impl Preparation<'_> {
    pub fn attach(&mut self, attachment: impl Attachment + 'static) {
        self.attachments.push(Box::new(attachment));
    }

    /// Has the engine show each workgroup to one of `observers`, of which there is one for each thread that may run.
    /// If the launch has observers already, it runs on one thread, and those are called first.
    pub fn observe(&mut self, observers: Vec<SharedObserver>) {
        self.dispatch.sample = None;
        self.dispatch.observers = match (self.dispatch.observers.first(), observers.first()) {
            (Some(earlier), Some(later)) => {
                vec![Arc::new(Mutex::new(Pair([earlier.clone(), later.clone()].map(Member::new))))]
            }
            _ => observers,
        };
    }
}

struct Member {
    events: Events,
    observer: SharedObserver,
}

impl Member {
    fn new(observer: SharedObserver) -> Self {
        let events = lock(&observer).events();
        Self { events, observer }
    }
}

/// Two observers as one. Each hears only what it has asked for.
struct Pair([Member; 2]);

impl Observer for Pair {
    fn events(&self) -> Events {
        let [first, second] = &self.0;
        first.events.union(second.events)
    }

    fn start(&mut self, workgroup: u64, waves: usize) {
        for member in &self.0 {
            lock(&member.observer).start(workgroup, waves);
        }
    }

    fn resume(&mut self, workgroup: u64, wave: usize) {
        for member in &self.0 {
            lock(&member.observer).resume(workgroup, wave);
        }
    }

    fn pause(&mut self) {
        for member in &self.0 {
            lock(&member.observer).pause();
        }
    }

    fn sightings(&self) -> usize {
        self.0.iter().map(|member| lock(&member.observer).sightings()).sum()
    }

    /// The first that wants the wave to give way decides how.
    fn instruction(&mut self, wave: &Wave, site: &Site) -> Step {
        let mut step = Step::Continue;
        for member in self.0.iter().filter(|member| member.events.instructions) {
            let wanted = lock(&member.observer).instruction(wave, site);
            if step == Step::Continue {
                step = wanted;
            }
        }
        step
    }

    fn access(&mut self, wave: &Wave, access: &Access) {
        for member in self.0.iter().filter(|member| member.events.include(access.kind)) {
            lock(&member.observer).access(wave, access);
        }
    }

    fn dropped(&mut self, wave: &Wave, dropped: &Dropped) {
        for member in self.0.iter().filter(|member| member.events.include(dropped.kind)) {
            lock(&member.observer).dropped(wave, dropped);
        }
    }

    fn signalled(&mut self, wave: &Wave, phase: Phase) {
        for member in &self.0 {
            lock(&member.observer).signalled(wave, phase);
        }
    }

    fn passed(&mut self, wave: &Wave, phase: Phase, is_late: bool) {
        for member in &self.0 {
            lock(&member.observer).passed(wave, phase, is_late);
        }
    }
}
