//! One launch under the debugger: it runs the launch's time slices, and answers the debugger where it stops.

use std::sync::Arc;

use wavetank_check::{Finding, Witness};
use wavetank_engine::{Dispatch, Grid, Outcome, Position, SliceEnd, WaveState, Worker, lanes_of};

use crate::{
    Agent, Result, Subject,
    control::{Arrival, Destination, Forward, Goal, Reason, Triggers, go_back},
    history::{History, Progress},
    protocol::{Answer, Cause, Distance, Focus, Group, Motion, Notice, Owner, Query, Request, Stop},
    queries,
    reports::{self, Lead},
    values::{Scope, Style, parse},
};

const NOT_RECORDED: &str =
    "this launch ran at full speed, since it had no breakpoint. Run the program again to record it";

/// The debugger's part in one launch.
pub struct Session {
    agent: &'static Agent,
    subject: Arc<Subject>,
    number: u64,
    triggers: Triggers,
    /// There if the launch is recorded.
    history: Option<History>,
    goal: Goal,
    /// How often the process had stopped when the goal was set. A stop in another launch ends a step.
    stops: u64,
    /// The launch has been reported as over, so it can no longer be changed.
    is_concluded: bool,
    /// The inputs that `origin` has numbered.
    leads: Vec<Lead>,
    /// The lane that the user has looked at last.
    lane: usize,
}

impl Session {
    /// For a launch that is about to start. If it is to be recorded, this gives a grid to run in place of its own.
    pub fn begin(
        agent: &'static Agent,
        subject: Subject,
        dispatch: Dispatch,
        is_checked: bool,
    ) -> (Self, Option<Grid>) {
        let subject = Arc::new(subject);
        let number = agent.number_launch();
        let triggers = Triggers::new(agent, &subject, number);
        let is_named = triggers.setup.recorded.iter().any(|pattern| subject.program.is_kernel_named(pattern));
        let can_stop = is_checked || is_named || agent.is_pausing() || !triggers.is_empty();
        let (grid, history) = can_stop.then(|| History::begin(subject.clone(), dispatch)).flatten().unzip();
        let goal = Goal::new(Destination::Breakpoint, None);
        let stops = agent.stops();
        (
            Self {
                agent,
                subject,
                number,
                triggers,
                history,
                goal,
                stops,
                is_concluded: false,
                leads: Vec::new(),
                lane: 0,
            },
            grid,
        )
    }

    /// Runs a time slice of a launch that is not recorded. Any number of threads can do so.
    pub fn run_freely(agent: &Agent, grid: &Grid, worker: &mut Worker) -> SliceEnd {
        let _running = agent.running();
        grid.run_slice(worker)
    }

    /// Stops such a launch between two time slices, if the user has asked for that and it has waves to show.
    pub fn pause_if_asked(&mut self, grid: &Grid) {
        if self.agent.is_pausing() && grid.with_residents(|residents| !residents.is_empty()) {
            self.stop(grid, Reason::new(Cause::Pause));
        }
    }

    /// Runs a time slice of a recorded launch, and stops it if it is to stop.
    pub fn run_slice(&mut self, grid: &Grid) -> SliceEnd {
        let progress = self.advance(grid, u64::MAX);
        match (&self.history, progress) {
            (Some(history), _) if history.has_ended() => SliceEnd::Finished,
            (_, Progress::Going(slice_end)) => slice_end,
            _ => SliceEnd::Worked,
        }
    }

    /// Stops a launch that has been reported as over, for its fault and for what the checks have found at its end.
    pub fn review(&mut self, grid: &Grid, fault: Option<&str>) {
        self.is_concluded = true;
        let end = self.history.as_ref().map_or(0, History::time);
        let faulted = match grid.outcome() {
            Some(Outcome::Faulted(fault)) => Some(fault),
            _ => None,
        };
        // The faulting instruction counts as run, unless there is none.
        let has_run = |history: &History| faulted.as_ref().is_some_and(|fault| fault.position == history.latest());
        let last = end - u64::from(self.history.as_ref().is_some_and(has_run));
        let last_reason = fault.map(|text| Reason {
            thread: faulted.as_ref().map(|fault| self.subject.thread_of(fault.position)),
            lane: faulted.as_ref().and_then(|fault| fault.lane).map(|lane| lane as usize),
            ..Reason::new(Cause::Fault).noting(text)
        });
        self.goal = Goal::new(Destination::Breakpoint, None);
        while let Some(finding) = self.agent.take_finding(&self.subject.program.name) {
            let reason = self.go_to_finding(grid, &finding);
            self.stop(grid, reason);
            self.run_up_to(grid, last);
        }
        if let Some(reason) = last_reason {
            // The user can go back, and comes to the fault again. Going on from there lets the launch fail.
            loop {
                self.history.iter_mut().for_each(|history| history.seek(grid, last));
                self.stop(grid, reason.clone());
                if self.history.as_ref().is_none_or(|history| history.time() >= last) {
                    break;
                }
                self.run_up_to(grid, last);
                if self.goal.start >= Some(last) {
                    break;
                }
            }
        }
        self.history.iter_mut().for_each(|history| history.seek(grid, end));
    }

    fn run_up_to(&mut self, grid: &Grid, last: u64) {
        while self.history.as_ref().is_some_and(|history| history.time() < last && !history.has_ended()) {
            self.advance(grid, last);
        }
    }

    /// Goes on towards the goal for one time slice, and stops there if it is reached.
    fn advance(&mut self, grid: &Grid, until: u64) -> Progress {
        if let Some(finding) = self.agent.take_finding(&self.subject.program.name) {
            let reason = self.go_to_finding(grid, &finding);
            self.stop(grid, reason);
            return Progress::Halted;
        }
        self.refresh_triggers();
        if self.agent.is_pausing() {
            self.goal.destination = Destination::Anywhere(Reason::new(Cause::Pause));
        } else if std::mem::replace(&mut self.stops, self.agent.stops()) != self.stops {
            self.goal.destination = Destination::Breakpoint;
        }
        let Some(history) = &mut self.history else { return Progress::Ended };
        let mut probe = Forward { goal: &mut self.goal, triggers: &self.triggers, program: &self.subject.program };
        let running = self.agent.running();
        let progress = history.advance(grid, &mut probe, until);
        drop(running);
        let has_completed = progress == Progress::Ended && grid.outcome() == Some(Outcome::Completed);
        let waits_for_end = !matches!(self.goal.destination, Destination::Breakpoint);
        let at_end = (has_completed && waits_for_end).then(|| Reason::new(Cause::EndOfLaunch));
        if let Some(reason) = self.goal.reached.take().or(at_end) {
            self.stop(grid, reason);
        }
        progress
    }

    fn refresh_triggers(&mut self) {
        if !Arc::ptr_eq(&self.triggers.setup, &self.agent.setup()) {
            self.triggers = Triggers::new(self.agent, &self.subject, self.number);
            self.goal.forget_hits();
        }
    }

    /// Goes to the instruction at which the checks saw `finding`. A finding in the code alone has none, and stops at once.
    fn go_to_finding(&mut self, grid: &Grid, finding: &Finding) -> Reason {
        let first = &finding.instructions[0];
        let program = &self.subject.program;
        let thread_of =
            |Witness { workgroup, wave, .. }| self.subject.thread_of(Position { workgroup, wave, address: 0 });
        let thread = first.witness.map(thread_of);
        if let Some(history) = &mut self.history {
            let own =
                || history.suspects.iter().filter(|suspect| Some(self.subject.thread_of(suspect.position)) == thread);
            let exact =
                own().find(|suspect| program.symbolise(suspect.position.address).as_ref() == Some(&first.symbol));
            let time = exact.or(own().next_back()).map_or(history.time(), |suspect| suspect.time);
            history.seek(grid, time.max(history.first_time()));
        }
        let lane = first.witness.and_then(|witness| witness.lane).map(|lane| lane as usize);
        Reason { thread, lane, ..Reason::new(Cause::Finding).noting(finding.headline()) }
    }

    fn focus_for(&self, grid: &Grid, reason: &Reason) -> Focus {
        let is_halted = self.history.as_ref().is_some_and(History::is_halted);
        grid.with_residents(|residents| {
            let waves = || residents.iter().flat_map(|resident| &resident.waves);
            let numbered = |thread| waves().find(|own| self.subject.thread_of(own.wave.position()) == thread);
            let halted = self.history.as_ref().filter(|_| is_halted).map(History::next_thread);
            let Some(own) = reason.thread.and_then(numbered).or(halted.and_then(numbered)).or(waves().next()) else {
                return Focus::default();
            };
            let exec = own.wave.exec();
            let usual = Some(self.lane).filter(|&lane| exec >> lane & 1 != 0).or(lanes_of(exec).next());
            let lane = reason.lane.or(usual).unwrap_or(0) % self.subject.lanes();
            Focus { thread: Some(self.subject.thread_of(own.wave.position())), lane, frame: 0 }
        })
    }

    fn announce(&mut self, grid: &Grid, reason: Reason) {
        let focus = self.focus_for(grid, &reason);
        let mut notes = reason.notes;
        notes.extend(self.history.iter_mut().flat_map(|history| history.notes.drain(..)));
        let kernel = self.subject.program.name.clone();
        let time = self.history.as_ref().map(History::time);
        self.agent.tell(&Notice::Stopped(Stop { cause: reason.cause, notes, kernel, time, focus }));
    }

    /// Answers the debugger until it has the launch go forward.
    fn stop(&mut self, grid: &Grid, reason: Reason) {
        let agent = self.agent;
        agent.with_all_stopped(|| {
            self.announce(grid, reason);
            loop {
                let request = agent.next_request();
                self.refresh_triggers();
                match request {
                    Request::Ask(focus, query) => agent.tell(&Notice::Answer(self.answer(grid, focus, query))),
                    Request::Resume(focus, motion) => {
                        self.lane = focus.lane % self.subject.lanes();
                        let moved = self.start_motion(grid, focus, motion);
                        agent.tell(&Notice::Answer(moved.as_ref().map(|_| Answer::Resumed).map_err(String::clone)));
                        match moved {
                            Ok(None) => break,
                            Ok(Some(reason)) => self.announce(grid, reason),
                            Err(_) => {}
                        }
                    }
                    Request::Setup(_) | Request::Pause => {}
                }
            }
            self.stops = agent.stops();
        });
    }

    fn may_go_on(&self) -> impl Fn() -> Result<()> + use<> {
        let agent = self.agent;
        move || if agent.is_pausing() { Err("interrupted".to_owned()) } else { Ok(()) }
    }

    fn destination(&self, grid: &Grid, focus: Focus, distance: Distance) -> Result<Destination> {
        let has_ended = self.history.as_ref().ok_or(NOT_RECORDED).map(History::has_ended);
        if distance == Distance::Continue || has_ended? {
            return Ok(Destination::Breakpoint);
        }
        let Some(arrival) = self.subject.with_scope(grid, focus, |scope| Arrival::of(scope, distance))? else {
            return Ok(Destination::End);
        };
        let pending = grid.with_residents(|residents| {
            let mut waves = residents.iter().flat_map(|resident| &resident.waves);
            let own = waves.find(|own| Some(self.subject.thread_of(own.wave.position())) == focus.thread)?;
            (own.state == WaveState::Running).then_some(own.address)
        });
        Ok(Destination::Step { focus, arrival, pending })
    }

    /// Makes a motion at once and says why it has stopped, or sets the goal of one that goes forward.
    fn start_motion(&mut self, grid: &Grid, focus: Focus, motion: Motion) -> Result<Option<Reason>> {
        let may_go_on = self.may_go_on();
        match motion {
            Motion::Forward(distance) => {
                self.goal =
                    Goal::new(self.destination(grid, focus, distance)?, self.history.as_ref().map(History::time));
                Ok(None)
            }
            Motion::Backward(distance) => {
                let history = self.history.as_mut().ok_or(NOT_RECORDED)?;
                go_back(history, grid, &self.triggers, focus, distance, &may_go_on).map(Some)
            }
            Motion::To(time) => {
                let history = self.history.as_mut().ok_or(NOT_RECORDED)?;
                let [first, last] = [history.first_time(), history.last_time()];
                if !(first..=last).contains(&time) {
                    return Err(format!("the history goes from instruction {first} to {last}"));
                }
                history.seek(grid, time);
                Ok(Some(Reason::new(if history.has_ended() { Cause::EndOfLaunch } else { Cause::Step })))
            }
        }
    }

    fn assign(&mut self, grid: &Grid, focus: Focus, target: &str, value: &str) -> Result<Answer> {
        let (place, bytes) = self.subject.with_scope(grid, focus, |scope| queries::assignment(scope, target, value))?;
        let history = self.history.as_mut().ok_or(NOT_RECORDED)?;
        if self.is_concluded || history.has_ended() {
            return Err("the launch is over, and can only be looked at".to_owned());
        }
        let owner = focus.thread.map(|thread| Owner { launch: self.number, thread, lane: focus.lane });
        self.leads.clear();
        history.edit(grid, owner, place, bytes);
        Ok(Answer::Lines(std::mem::take(&mut history.notes)))
    }

    fn origin(&mut self, grid: &Grid, focus: Focus, text: &str) -> Result<Answer> {
        let may_go_on = self.may_go_on();
        let history = self.history.as_mut().ok_or(NOT_RECORDED)?;
        let now = history.time();
        let lead = if let Some(number) = text.strip_prefix('#') {
            let lead = number.parse::<usize>().ok().and_then(|number| self.leads.get(number.checked_sub(1)?));
            lead.filter(|lead| lead.time <= history.last_time())
                .cloned()
                .ok_or_else(|| format!("no origin of this launch has shown an input {text}"))?
        } else {
            self.subject.with_scope(grid, focus, |scope| {
                let value = scope.evaluate(&parse(text)?)?;
                let number = value.ty.element().ok_or("choose one of its members")?;
                Lead::of(scope, now, text, &value.place, number)
            })?
        };
        let found = reports::origin(history, grid, &self.subject, lead, &mut self.leads, &may_go_on);
        history.seek(grid, now);
        let mut lines = found?;
        lines.append(&mut history.notes);
        Ok(Answer::Lines(lines))
    }

    fn answer(&mut self, grid: &Grid, focus: Focus, query: Query) -> Result<Answer> {
        let subject = self.subject.clone();
        let look = |look: &dyn Fn(&Scope) -> Result<Answer>| subject.with_scope(grid, focus, look);
        match query {
            Query::Threads => Ok(Answer::Threads(queries::threads(&subject, grid))),
            Query::Frames => {
                look(&|scope| Ok(Answer::Frames(scope.frames()?.iter().map(|frame| frame.shown()).collect())))
            }
            Query::Values { group: Group::Accesses, format } => {
                let history = self.history.as_mut().ok_or(NOT_RECORDED)?;
                reports::accesses(history, grid, &subject, focus, Style::named(&format)?).map(Answer::Values)
            }
            Query::Values { group, format } => {
                look(&|scope| queries::group(scope, group, Style::named(&format)?).map(Answer::Values))
            }
            Query::Evaluate { expression, format, in_all_lanes } => look(&|scope| {
                let shown = scope.shown(&expression, &parse(&expression)?, Style::named(&format)?, in_all_lanes)?;
                Ok(Answer::Values(vec![shown]))
            }),
            Query::Assign { target, value } => self.assign(grid, focus, &target, &value),
            Query::Examine { expression, count, format } => {
                look(&|scope| queries::examine(scope, &expression, count, Style::named(&format)?).map(Answer::Lines))
            }
            Query::Disassemble { address, skip, count } => {
                queries::disassemble(&subject, address, skip, count).map(Answer::Instructions)
            }
            Query::Watchable(expression) => {
                look(&|scope| queries::watchable(scope, &expression, self.number).map(Answer::Watched))
            }
            Query::Origin(expression) => self.origin(grid, focus, expression.trim()),
            Query::Matrix(register) => look(&|scope| reports::matrices(scope, register.trim()).map(Answer::Lines)),
        }
    }
}
