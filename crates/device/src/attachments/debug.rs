//! `wavetank debug`: lets the debugger run a launch's time slices.

use std::sync::{
    Mutex, OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use wavetank_debuggee::{Agent, Argument, Session, Subject};
use wavetank_engine::{Dispatch, Grid, SliceEnd};
use wavetank_object::{ArgumentKind, Hidden};
use wavetank_system::lock;

use crate::{
    Arguments, Fault, FaultKind, Function,
    launches::{Attachment, Preparation, TimeSlice},
    reports::Scene,
    without_signals,
};

struct Debugging {
    agent: &'static Agent,
    dispatch: Dispatch,
    is_checked: bool,
    /// The device itself answers the kernel's calls of the host.
    is_served_here: bool,
    session: OnceLock<Mutex<Session>>,
    is_recorded: AtomicBool,
}

/// The debugger of this process, if it has one.
pub(crate) fn agent() -> Option<&'static Agent> {
    static AGENT: OnceLock<Option<&'static Agent>> = OnceLock::new();
    *AGENT.get_or_init(|| without_signals(Agent::get))
}

pub(super) fn prepare(launch: &mut Preparation) {
    let Some(agent) = agent().filter(|_| launch.scene.running.info().name != Function::RUNTIME_COPY) else { return };
    launch.attach(Debugging {
        agent,
        dispatch: launch.dispatch.clone(),
        is_checked: !launch.device.config().checks.is_empty(),
        is_served_here: !matches!(launch.arguments, Arguments::Dispatched(_)),
        session: OnceLock::new(),
        is_recorded: AtomicBool::new(false),
    });
}

impl Debugging {
    fn subject(&self, scene: &Scene) -> Subject {
        let function = scene.function;
        let start = self.dispatch.kernarg_address;
        let argument = |(index, argument): (usize, &wavetank_object::Argument)| Argument {
            name: function.argument_name(index).cloned(),
            type_name: function.argument_type(index).cloned(),
            bytes: start + argument.range().start as u64..start + argument.range().end as u64,
            is_pointer: argument.kind == ArgumentKind::Buffer,
        };
        let mut arguments: Vec<_> = function.info().explicit_arguments().enumerate().map(argument).collect();
        // Triton adds two of its own to those that it names.
        if function.argument_type(0).is_some() {
            arguments.retain(|argument| argument.name.is_some());
        }
        let mut all = function.info().arguments.iter().flatten();
        let hostcalls = all.find(|argument| argument.kind == ArgumentKind::Hidden(Hidden::HostcallBuffer));
        let mailbox = hostcalls.filter(|_| self.is_served_here).and_then(|argument| {
            let segment = scene.block.segment(argument.range().end);
            let found = scene.memory.find(u64::from_le_bytes(segment[argument.range()].try_into().ok()?))?;
            Some(found.address..found.address + found.size)
        });
        Subject::new(scene.running.program(), scene.shape.items, scene.shape.group, arguments, mailbox)
    }
}

impl Attachment for Debugging {
    /// A breakpoint can be set while the launch waits in its queue, so only now is it known whether one can hit.
    fn replace_grid(&self, scene: &Scene) -> Option<Grid> {
        let (session, grid) = Session::begin(self.agent, self.subject(scene), self.dispatch.clone(), self.is_checked);
        self.session.get_or_init(|| Mutex::new(session));
        self.is_recorded.store(grid.is_some(), Relaxed);
        grid
    }

    fn run_slice(&self, grid: &Grid, slice: &mut TimeSlice) -> Option<SliceEnd> {
        let session = self.session.get()?;
        if self.is_recorded.load(Relaxed) {
            // A second thread can have come before the launch was known to be recorded.
            return Some(session.try_lock().map_or(SliceEnd::Idle, |mut session| session.run_slice(grid)));
        }
        let slice_end = Session::run_freely(self.agent, grid, slice.worker);
        if let Ok(mut session) = session.try_lock() {
            session.pause_if_asked(grid);
        }
        Some(slice_end)
    }

    fn review(&self, grid: &Grid, fault: Option<&Fault>) {
        if let Some(session) = self.session.get() {
            lock(session)
                .review(grid, fault.filter(|fault| fault.kind != FaultKind::Abandoned).map(Fault::headline).as_deref());
        }
    }
}
