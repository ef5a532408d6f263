//! What both faces of the debugger have in common: the program, its breakpoints, and the launch that is stopped.

use std::{
    collections::VecDeque,
    process::ExitStatus,
    sync::{Arc, mpsc::Sender},
};

use anyhow::{Context, Result, bail};
use wavetank_debuggee::protocol::{
    Answer, Cause, Focus, Frame, Group, Listed, Motion, Query, Request, Setup, Shown, Stop, Thread, Trigger, Watched,
};
use wavetank_system::lock;

use crate::{
    Program,
    breakpoints::Breakpoints,
    inferior::{Event, Inferior},
    signals::CurrentRun,
};

/// An event, and the number of the run that it is from.
pub(crate) struct RunEvent {
    run: u64,
    event: Event,
}

/// What a face has to tell the user.
pub(crate) enum News {
    /// [`Session::stop`] says where.
    Stopped,
    /// A breakpoint has matched code for the first time.
    Bound {
        id: u32,
        line: Option<u32>,
    },
    /// The process that was stopped has ended.
    Lost,
    Output {
        is_error: bool,
        text: String,
    },
    Exited(ExitStatus),
}

/// A process that is stopped.
struct Stopped {
    process: usize,
    stop: Stop,
}

pub(crate) struct Session {
    pub program: Program,
    pub breakpoints: Breakpoints,
    /// Patterns for the kernels to record.
    pub recorded: Vec<String>,
    pub focus: Focus,
    pub current_run: CurrentRun,
    captures_output: bool,
    send: Arc<dyn Fn(RunEvent) + Send + Sync>,
    runs: u64,
    inferior: Option<Inferior>,
    /// The user looks at the first. Other processes wait their turn.
    stopped: VecDeque<Stopped>,
    /// The first has been resumed, or there is none.
    is_running: bool,
}

impl Session {
    /// Its events go to `events`, from where the face hands them to [`handle`](Self::handle).
    pub fn new<T: From<RunEvent> + Send + 'static>(program: Program, captures_output: bool, events: Sender<T>) -> Self {
        Self {
            program,
            breakpoints: Breakpoints::default(),
            recorded: Vec::new(),
            focus: Focus::default(),
            current_run: CurrentRun::default(),
            captures_output,
            send: Arc::new(move |event| _ = events.send(event.into())),
            runs: 0,
            inferior: None,
            stopped: VecDeque::new(),
            is_running: true,
        }
    }

    fn setup(&self) -> Setup {
        Setup { breakpoints: self.breakpoints.enabled(), recorded: self.recorded.clone(), is_pausing: false }
    }

    /// Tells the program of a change to the breakpoints.
    pub fn configure(&self) {
        self.inferior.iter().for_each(|inferior| inferior.configure(self.setup()));
    }

    /// Starts the program afresh.
    pub fn start(&mut self, stops_at_once: bool) -> Result<()> {
        self.kill();
        // The LDS and the scratch that these watch are gone.
        let outlasts_run = |trigger: &Trigger| !matches!(trigger, Trigger::Watch(Watched { owner: Some(_), .. }, _));
        self.breakpoints.entries.retain(|entry| outlasts_run(&entry.breakpoint.trigger));
        let run = self.runs;
        let send = self.send.clone();
        let sink = Arc::new(move |event| send(RunEvent { run, event }));
        let setup = Setup { is_pausing: stops_at_once, ..self.setup() };
        let inferior = Inferior::start(&self.program, setup, self.captures_output, sink)?;
        *lock(&self.current_run) = Some(inferior.handle.clone());
        self.inferior = Some(inferior);
        Ok(())
    }

    /// Ends the program, and says whether it was running. No more of its events are handled.
    pub fn kill(&mut self) -> bool {
        self.runs += 1;
        self.stopped.clear();
        self.is_running = true;
        *lock(&self.current_run) = None;
        self.inferior.take().is_some()
    }

    pub fn has_program(&self) -> bool {
        self.inferior.is_some()
    }

    pub fn pause(&self) {
        self.inferior.iter().for_each(|inferior| _ = lock(&inferior.handle.processes).pause());
    }

    /// The launch that the user is looking at.
    pub fn stop(&self) -> Option<&Stop> {
        self.stopped.front().filter(|_| !self.is_running).map(|stopped| &stopped.stop)
    }

    pub fn handle(&mut self, RunEvent { run, event }: RunEvent) -> Option<News> {
        if run != self.runs {
            return None;
        }
        match event {
            Event::Stopped { process, stop } => self.stopped.push_back(Stopped { process, stop }),
            Event::Bound { id, line } => {
                let was_bound = std::mem::replace(&mut self.breakpoints.get(id).ok()?.is_bound, true);
                return (!was_bound).then_some(News::Bound { id, line });
            }
            Event::Left { process } => {
                let is_looked_at =
                    !self.is_running && self.stopped.front().is_some_and(|first| first.process == process);
                self.stopped.retain(|stopped| stopped.process != process);
                if is_looked_at {
                    self.is_running = true;
                    return Some(News::Lost);
                }
            }
            Event::Output { is_error, text } => return Some(News::Output { is_error, text }),
            Event::Exited(status) => {
                self.kill();
                return Some(News::Exited(status));
            }
        }
        self.next_stop()
    }

    /// Turns to a process that has stopped, unless the user is looking at one.
    pub fn next_stop(&mut self) -> Option<News> {
        let Stopped { stop, .. } = self.stopped.front().filter(|_| self.is_running)?;
        self.is_running = false;
        self.focus = stop.focus;
        if stop.time.is_none() && !self.recorded.contains(&stop.kernel) {
            self.recorded.push(stop.kernel.clone());
        }
        if let Cause::Breakpoint(id) | Cause::Watchpoint(id) = stop.cause {
            self.breakpoints.get(id).into_iter().for_each(|entry| entry.hits += 1);
            self.breakpoints.entries.retain(|entry| !(entry.is_temporary && entry.breakpoint.id == id));
            self.configure();
        }
        self.inferior.as_ref()?.stop_pausing();
        Some(News::Stopped)
    }

    fn request(&self, request: &Request) -> Result<Answer> {
        let inferior = self.inferior.as_ref().context("the program is not running")?;
        let stopped = self.stopped.front().filter(|_| !self.is_running).context("no kernel is stopped")?;
        inferior.request(stopped.process, request)
    }

    pub fn resume(&mut self, motion: Motion) -> Result<()> {
        self.request(&Request::Resume(self.focus, motion))?;
        self.stopped.pop_front();
        self.is_running = true;
        Ok(())
    }

    fn ask(&self, focus: Focus, query: Query) -> Result<Answer> {
        self.request(&Request::Ask(focus, query))
    }

    pub fn threads(&self) -> Result<Vec<Thread>> {
        let Answer::Threads(threads) = self.ask(self.focus, Query::Threads)? else { bail!(ODD_ANSWER) };
        Ok(threads)
    }

    pub fn frames(&self, focus: Focus) -> Result<Vec<Frame>> {
        let Answer::Frames(frames) = self.ask(focus, Query::Frames)? else { bail!(ODD_ANSWER) };
        Ok(frames)
    }

    /// The chosen one.
    pub fn frame(&self) -> Result<Frame> {
        let frame = self.frames(self.focus)?.into_iter().nth(self.focus.frame);
        frame.with_context(|| format!("there is no frame {}", self.focus.frame))
    }

    pub fn values(&self, focus: Focus, group: Group, format: &str) -> Result<Vec<Shown>> {
        let Answer::Values(values) = self.ask(focus, Query::Values { group, format: format.to_owned() })? else {
            bail!(ODD_ANSWER)
        };
        Ok(values)
    }

    pub fn evaluate(&self, focus: Focus, expression: &str, format: &str, in_all_lanes: bool) -> Result<Shown> {
        let query = Query::Evaluate { expression: expression.to_owned(), format: format.to_owned(), in_all_lanes };
        let Answer::Values(mut values) = self.ask(focus, query)? else { bail!(ODD_ANSWER) };
        values.pop().context(ODD_ANSWER)
    }

    pub fn disassemble(&self, address: u64, skip: i64, count: u64) -> Result<Vec<Listed>> {
        let Answer::Instructions(listed) = self.ask(self.focus, Query::Disassemble { address, skip, count })? else {
            bail!(ODD_ANSWER)
        };
        Ok(listed)
    }

    pub fn watchable(&self, focus: Focus, expression: &str) -> Result<Watched> {
        let Answer::Watched(watched) = self.ask(focus, Query::Watchable(expression.to_owned()))? else {
            bail!(ODD_ANSWER)
        };
        Ok(watched)
    }

    /// For the queries that are answered in prose.
    pub fn lines(&self, focus: Focus, query: Query) -> Result<Vec<String>> {
        let Answer::Lines(lines) = self.ask(focus, query)? else { bail!(ODD_ANSWER) };
        Ok(lines)
    }
}

const ODD_ANSWER: &str = "the program has given the wrong kind of answer";
