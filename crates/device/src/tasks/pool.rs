//! The threads that run the tasks of a machine's GPUs.
//!
//! Waking a thread takes longer than a small launch does, so a program thread that waits for work also runs it. For
//! N threads there are N - 1 *workers*, which are woken at once, and one *standby* thread, which runs jobs when no
//! program thread is waiting. Nothing wakes that in a hurry: it looks every millisecond while the device is in use.
//! Whichever threads they are, at most N run jobs at once, because each job takes one of the schedule's N permits.
//!
//! The pool's lock comes before a launch's locks, the tracer's and the memory map's. No job runs under it.

use std::{
    hint,
    mem::MaybeUninit,
    sync::{
        Arc, Condvar, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use wavetank_check::Check;
use wavetank_engine::SliceEnd;
use wavetank_system::lock;

use super::{
    HostChecks, branches,
    partners::Watch,
    schedule::{HostJob, Job, Schedule, Step},
    tracer::{self, Tracer},
};
use crate::{
    Config, Dependency, Error, Fault, FaultKind, GraphNode, Lifetime, Listener, OperatorRun, Reason, StreamId, Task,
    ValueWait, Work, launches::TimeSlice, memory::Memory,
};

/// The most unfinished tasks in a stream; whoever submits more waits.
const BACKLOG: usize = 4096;
/// The same for the nodes of graphs, of which a stream can always hold a few.
const NODE_BACKLOG: usize = 1 << 16;
const FEWEST_GRAPHS: usize = 8;
/// How long a thread looks out for more work before it sleeps: longer than a Python program takes between launches.
const SPIN: Duration = Duration::from_micros(200);
const LOOKS_PER_YIELD: u32 = 50;
const MOST_SPINNING: usize = 4;
const TICK: Duration = Duration::from_millis(1);
/// The pause after each look at a value that a stream waits for.
const BETWEEN_LOOKS: Duration = Duration::from_micros(20);
const TICKS_BEFORE_SLEEP: u32 = 200;
/// How long launches may go on after an interrupt. A program that handles the signal itself may want them.
const GRACE_AFTER_INTERRUPT: Duration = Duration::from_secs(1);

/// The kinds of thread. Each kind sleeps on a condition variable of its own.
#[derive(Clone, Copy)]
enum Role {
    Worker,
    Standby,
    Waiter,
    HostCaller,
}

/// Launches that an interrupt found unfinished.
struct Interrupted {
    /// When they are stopped.
    deadline: Instant,
    /// The number of the last of them.
    last_task: u64,
}

/// What became of a job's task.
enum Outcome {
    Finished(Option<Arc<Fault>>),
    Advanced,
    /// Its waves did nothing but wait.
    Polled,
    /// It has to look at its value again.
    StillWaiting(ValueWait),
}

pub(crate) struct State {
    pub schedule: Schedule,
    /// The task that each waiting program thread is waiting for.
    awaited: Vec<Task>,
    /// By [`Role`]. The standby thread does not count while it wakes every [`TICK`].
    asleep: [usize; 4],
    spinning: usize,
    threads: Vec<JoinHandle<()>>,
    has_host_thread: bool,
    interrupts: u64,
    interrupted: Option<Interrupted>,
    /// Counts the jobs that did more than poll, or that ran while the program was free to do something else.
    pub activity: u64,
    /// There once the process shares memory with others.
    partners: Option<Watch>,
    closed: bool,
}

pub(crate) type Guard<'a> = MutexGuard<'a, State>;

pub(crate) struct Pool {
    state: Mutex<State>,
    wakeups: [Condvar; 4],
    /// Changes whenever a spinning thread should take another look.
    news: AtomicU64,
    pub has_threads: AtomicBool,
    pub config: Config,
    pub listener: Arc<dyn Listener>,
    pub tracer: Option<Arc<Tracer>>,
    pub host_checks: Option<Arc<HostChecks>>,
    memory: Arc<Memory>,
}

/// While this lasts, no job runs and no task is submitted.
pub(crate) struct Paused<'a> {
    pool: &'a Pool,
    state: Guard<'a>,
}

impl Drop for Paused<'_> {
    fn drop(&mut self) {
        self.state.schedule.pauses -= 1;
        self.pool.hurry(&self.state);
    }
}

impl Pool {
    pub fn new(config: Config, memory: Arc<Memory>, listener: Arc<dyn Listener>) -> Arc<Self> {
        let tracer = Tracer::new(&config, &memory, &listener).map(Arc::new);
        let mut schedule = Schedule::new(memory.gpus(), config.threads.get());
        schedule.graph.keeps_every_edge = tracer.is_some();
        let state = Mutex::new(State {
            schedule,
            awaited: Vec::new(),
            asleep: [0; 4],
            spinning: 0,
            threads: Vec::new(),
            has_host_thread: false,
            interrupts: listener.interrupts(),
            interrupted: None,
            activity: 0,
            partners: None,
            closed: false,
        });
        Arc::new(Self {
            state,
            wakeups: Default::default(),
            news: AtomicU64::new(0),
            has_threads: AtomicBool::new(false),
            host_checks: HostChecks::new(config.checks, &listener),
            config,
            listener,
            tracer,
            memory,
        })
    }

    pub fn lock(&self) -> Guard<'_> {
        lock(&self.state)
    }

    pub fn pause(&self) -> Paused<'_> {
        let mut state = self.lock();
        state.schedule.pauses += 1;
        while state.schedule.is_any_job_running() {
            state = self.sleep(state, Role::Waiter, Some(TICK));
        }
        Paused { pool: self, state }
    }

    /// Says that another process may now use some of the machine's memory.
    pub fn begin_sharing(&self) {
        self.lock().partners.get_or_insert_default();
    }

    pub fn submit(self: &Arc<Self>, stream: StreamId, work: Work, after: &[Task]) -> Result<Task, Error> {
        let mut state = self.admit(stream, [&work], BACKLOG)?;
        let task = state.schedule.graph.add(stream, work, after, self.record())?;
        self.start(&mut state);
        Ok(task)
    }

    /// Adds the nodes between two markers of `stream`, all at once. Returns the nodes' tasks, and then the last marker.
    pub fn submit_graph(self: &Arc<Self>, stream: StreamId, nodes: Vec<GraphNode>) -> Result<Vec<Task>, Error> {
        let branches = branches::assign(&nodes);
        if branches.contains(&StreamId::MOST_BRANCHES) {
            return Err(Error::Unsupported(format!("a graph of over {} branches", StreamId::MOST_BRANCHES)));
        }
        let backlog = (2 * FEWEST_GRAPHS.max(NODE_BACKLOG / nodes.len().max(1))).min(BACKLOG);
        let mut state = self.admit(stream, nodes.iter().map(|node| &node.work), backlog)?;
        let graph = &mut state.schedule.graph;
        let begin = graph.add(stream, Work::Marker(None), &[], self.record())?;
        let mut tasks: Vec<Task> = Vec::new();
        let mut is_sink = vec![true; nodes.len()];
        for (GraphNode { work, parents, after }, branch) in nodes.into_iter().zip(branches) {
            let mut edges = Vec::new();
            if parents.is_empty() {
                edges.push(Dependency { on: begin, reason: Reason::Stream });
            }
            for parent in parents {
                edges.push(Dependency { on: tasks[parent], reason: Reason::Graph });
                is_sink[parent] = false;
            }
            edges.extend(after.into_iter().map(|on| Dependency { on, reason: Reason::Explicit }));
            tasks.push(graph.add_for_graph(stream, Some(branch), work, edges, self.record()));
        }
        let sinks = tasks.iter().zip(is_sink).filter(|&(_, is_sink)| is_sink);
        let ends: Vec<_> = sinks.map(|(&on, _)| Dependency { on, reason: Reason::GraphEnd }).collect();
        tasks.push(if ends.is_empty() {
            begin
        } else {
            graph.add_for_graph(stream, None, Work::Marker(None), ends, self.record())
        });
        self.start(&mut state);
        Ok(tasks)
    }

    /// Gets ready for `works`, which means waiting if the stream is far behind.
    fn admit<'a>(
        self: &Arc<Self>,
        stream: StreamId,
        works: impl IntoIterator<Item = &'a Work>,
        backlog: usize,
    ) -> Result<Guard<'_>, Error> {
        let mut state = self.lock();
        works.into_iter().try_for_each(|work| self.start_threads(&mut state, work))?;
        while let Some(task) = state.schedule.graph.backlog(stream, backlog) {
            state = self.wait(state, &[task], None);
        }
        self.check_interrupts(&mut state);
        Ok(state)
    }

    fn record(&self) -> impl FnOnce(Task, &Work, &[Dependency]) {
        |task, work, dependencies| {
            self.listener.submitted(task, work, dependencies);
            match (work, &self.host_checks) {
                (Work::Transfer(transfer), Some(checks)) => checks.queued(task, transfer),
                (Work::Operator(operator, OperatorRun::Done(_)), Some(checks)) => checks.computed(task, operator),
                _ => {}
            }
            match (work, &self.tracer) {
                (Work::Launch(launch), _) => launch.submitted(task, dependencies),
                (Work::Transfer(transfer), Some(tracer)) => {
                    tracer.submitted(task, Some(tracer::describe(transfer)), dependencies);
                }
                (Work::Operator(operator, run), Some(tracer)) => {
                    tracer.submitted(task, Some(operator.describe()), dependencies);
                    if let OperatorRun::Done(time) = run {
                        tracer.computed(task, operator, time.clone());
                    }
                }
                (Work::Lifetime(change, allocation), Some(tracer)) => {
                    tracer.submitted(task, Some(tracer::describe_lifetime(*change, allocation)), dependencies);
                }
                (Work::Wait(_), Some(tracer)) => {
                    tracer.waits_for_value(task.stream);
                    tracer.submitted(task, None, dependencies);
                }
                (_, Some(tracer)) => tracer.submitted(task, None, dependencies),
                (_, None) => {}
            }
        }
    }

    fn start(&self, state: &mut State) {
        self.advance(state);
        if state.awaited.is_empty() && !state.schedule.has_work_for_two() {
            // The caller is likely to wait for it next, and to be done before a worker could wake.
            self.wake(state, Role::Standby);
        } else {
            self.offer_jobs(state);
        }
    }

    /// Runs jobs, or sleeps, until `tasks` have finished or the deadline has passed.
    pub fn wait<'a>(&'a self, mut state: Guard<'a>, tasks: &[Task], deadline: Option<Instant>) -> Guard<'a> {
        for &task in tasks {
            state.awaited.push(task);
            let mut may_spin = true;
            while !state.schedule.graph.is_finished(task) && deadline.is_none_or(|end| Instant::now() < end) {
                if let Some(job) = state.schedule.take_job() {
                    state = self.run_job(state, job);
                    may_spin = true;
                } else if may_spin && state.schedule.has_permit() {
                    (state, may_spin) = self.spin(state);
                } else {
                    state = self.sleep(state, Role::Waiter, deadline.map(|_| TICK));
                    may_spin = false;
                }
            }
            if let Some(index) = state.awaited.iter().position(|&awaited| awaited == task) {
                state.awaited.swap_remove(index);
            }
        }
        self.hurry(&state);
        state
    }

    /// Gets every thread going at once, for a program that will not be waiting.
    pub fn hurry(&self, state: &State) {
        if self.offer_jobs(state) {
            self.wakeups[Role::Standby as usize].notify_one();
        }
    }

    /// Drops what is left, and joins the threads.
    pub fn close(&self) {
        let mut state = self.lock();
        state.closed = true;
        self.news.fetch_add(1, Relaxed);
        self.wakeups.iter().for_each(Condvar::notify_all);
        let threads = std::mem::take(&mut state.threads);
        drop(state);
        threads.into_iter().for_each(|thread| _ = thread.join());
    }

    fn start_threads(self: &Arc<Self>, state: &mut State, work: &Work) -> Result<(), Error> {
        if let Some(tracer) = self.tracer.as_ref().filter(|tracer| tracer.is_unopened()) {
            self.has_threads.store(true, Relaxed);
            without_signals(|| tracer.open());
        }
        if state.threads.is_empty() && !work.takes_no_time() {
            self.spawn(state, Self::stand_by)?;
            // Fewer workers are slower, but no less right.
            let _ = (1..self.config.threads.get()).try_for_each(|_| self.spawn(state, Self::work));
        }
        if work.calls_the_program() && !state.has_host_thread {
            self.spawn(state, Self::call_host)?;
            state.has_host_thread = true;
        }
        Ok(())
    }

    fn spawn(self: &Arc<Self>, state: &mut State, body: fn(&Self)) -> Result<(), Error> {
        self.has_threads.store(true, Relaxed);
        let pool = self.clone();
        let thread = without_signals(|| thread::Builder::new().name("wavetank".into()).spawn(move || body(&pool)));
        state.threads.push(thread.map_err(|error| Error::Thread(error.to_string()))?);
        Ok(())
    }

    fn work(&self) {
        let mut state = self.lock();
        let mut may_spin = true;
        while !state.closed {
            if let Some(job) = state.schedule.take_job() {
                state = self.run_job(state, job);
                may_spin = true;
            } else if may_spin && state.spinning < MOST_SPINNING {
                (state, may_spin) = self.spin(state);
            } else {
                state = self.sleep(state, Role::Worker, None);
                // The job that woke it may have gone to the waiter, but another is likely to follow.
                may_spin = true;
            }
        }
    }

    fn stand_by(&self) {
        let mut state = self.lock();
        let mut latest_task = 0;
        let mut quiet_ticks = 0;
        let mut may_spin = false;
        while !state.closed {
            let is_needed = state.awaited.is_empty();
            if is_needed && let Some(job) = state.schedule.take_job() {
                state = self.run_job(state, job);
                may_spin = true;
            } else if is_needed && may_spin && !state.schedule.graph.is_idle() {
                (state, may_spin) = self.spin(state);
            } else {
                // A waiter that has taken over may have found the permit gone, and be asleep.
                self.offer_jobs(&state);
                quiet_ticks = if state.schedule.graph.latest() == latest_task { quiet_ticks + 1 } else { 0 };
                latest_task = state.schedule.graph.latest();
                state = self.sleep(state, Role::Standby, (quiet_ticks < TICKS_BEFORE_SLEEP).then_some(TICK));
                may_spin = false;
            }
        }
    }

    fn call_host(&self) {
        let mut state = self.lock();
        while !state.closed {
            let Some(job) = state.schedule.host_calls.pop_front() else {
                state = self.sleep(state, Role::HostCaller, None);
                continue;
            };
            drop(state);
            let task = job.task;
            self.run_host_job(job);
            state = self.lock();
            state.schedule.graph.finish(task, None);
            self.advance(&mut state);
            self.hurry(&state);
        }
    }

    fn run_host_job(&self, HostJob { task, call, operator }: HostJob) {
        if let Some(checks) = &self.host_checks {
            operator.iter().for_each(|operator| checks.computed(task, operator));
            checks.forget_sources();
        }
        match (&self.tracer, operator) {
            (Some(tracer), Some(operator)) => {
                let began = Instant::now();
                call();
                tracer.computed(task, &operator, began..Instant::now());
            }
            (Some(tracer), None) => {
                // The function can tell the program that all before it has finished.
                tracer.awaited(&[task], None::<fn(_, _) -> _>);
                call();
            }
            (None, _) => call(),
        }
        self.host_checks.iter().for_each(|checks| checks.forget_sources());
    }

    /// Runs a job with the lock released. Afterwards the caller must look for another job, or offer it to others.
    fn run_job<'a>(&'a self, state: Guard<'a>, Job { task, step, mut worker }: Job) -> Guard<'a> {
        self.offer_jobs(&state);
        let activity = state.activity;
        drop(state);
        let mut slice =
            TimeSlice { worker: &mut worker, listener: &*self.listener, timeout: self.config.timeout, activity };
        let outcome = self.run_step(task, step, &mut slice);
        let mut state = self.lock();
        let has_polled = matches!(outcome, Outcome::Polled | Outcome::StillWaiting(_));
        if !has_polled || state.awaited.is_empty() {
            state.activity += 1;
        }
        state.schedule.put_back(task, worker, matches!(outcome, Outcome::Finished(_)));
        match outcome {
            Outcome::Finished(fault) => {
                state.schedule.graph.finish(task, fault);
                self.advance(&mut state);
                self.listener.ended();
            }
            Outcome::StillWaiting(wait) => state.schedule.value_waits.push_back((task, wait)),
            Outcome::Advanced | Outcome::Polled => {}
        }
        self.check_interrupts(&mut state);
        self.check_partners(&mut state, has_polled);
        state
    }

    fn check_partners(&self, state: &mut State, has_polled: bool) {
        let Some(watch) = &mut state.partners else { return };
        let reports_deadlocks = self.config.checks.has(Check::Hangs) && self.config.timeout.is_none();
        if let Some(cause) = watch.after_job(has_polled, state.activity, reports_deadlocks, &*self.listener) {
            state.schedule.stop_launches(u64::MAX, FaultKind::Hang, &cause);
            state.schedule.value_waits.iter_mut().for_each(|(_, wait)| wait.give_up(&cause));
        }
    }

    fn run_step(&self, task: Task, step: Step, slice: &mut TimeSlice) -> Outcome {
        match step {
            Step::Transfer(transfer) => {
                self.host_checks.iter().for_each(|checks| checks.may_write(&transfer));
                if let Some(tracer) = &self.tracer {
                    tracer.will_transfer(task, &transfer);
                    let began = Instant::now();
                    transfer.run();
                    tracer.transferred(task, &transfer, began);
                } else {
                    transfer.run();
                }
                self.host_checks.iter().for_each(|checks| checks.transferred(&transfer));
                Outcome::Finished(None)
            }
            Step::Look(wait) if wait.is_over() => {
                if let Some(peers) = self.tracer.as_ref().and_then(|tracer| tracer.peers()) {
                    let address = wait.place().layout().address;
                    peers.saw_flag(task.number, address..address + wait.place().extent()[0]);
                }
                Outcome::Finished(None)
            }
            Step::Look(wait) => match wait.failure(slice.timeout) {
                Some(fault) => {
                    self.listener.fault(&fault);
                    Outcome::Finished(Some(Arc::new(fault)))
                }
                None => {
                    thread::sleep(BETWEEN_LOOKS);
                    Outcome::StillWaiting(wait)
                }
            },
            Step::TimeSlice(launch) => match launch.run(slice) {
                SliceEnd::Finished => {
                    let fault = launch.conclude(slice.listener);
                    self.listener.launch_ended();
                    Outcome::Finished(fault)
                }
                SliceEnd::Worked => Outcome::Advanced,
                SliceEnd::Waiting | SliceEnd::Idle => {
                    thread::yield_now();
                    Outcome::Polled
                }
            },
        }
    }

    /// Follows a change to the graph.
    fn advance(&self, state: &mut State) {
        state.schedule.promote(|task, change, allocation| {
            match change {
                Lifetime::Begins => self.memory.begin(allocation),
                Lifetime::Ends => self.memory.free(allocation),
            }
            if let Some(tracer) = &self.tracer {
                tracer.changed_lifetime(task, change, allocation);
            }
        });
        if !state.schedule.host_calls.is_empty() {
            self.wake(state, Role::HostCaller);
        }
        if state.awaited.iter().any(|&task| state.schedule.graph.is_finished(task)) {
            self.news.fetch_add(1, Relaxed);
            self.wake(state, Role::Waiter);
        }
    }

    /// If there is a job to take, tells the threads that could, and says so.
    fn offer_jobs(&self, state: &State) -> bool {
        let has_job = state.schedule.has_job();
        if has_job {
            self.news.fetch_add(1, Relaxed);
            self.wake(state, Role::Waiter);
            // Whoever takes a job offers the next, so two at a time soon wake as many as there is work for.
            for _ in state.spinning..state.asleep[Role::Worker as usize].min(2) {
                self.wakeups[Role::Worker as usize].notify_one();
            }
            if state.awaited.is_empty() {
                self.wake(state, Role::Standby);
            }
        }
        has_job
    }

    fn wake(&self, state: &State, role: Role) {
        if state.asleep[role as usize] > 0 {
            self.wakeups[role as usize].notify_all();
        }
    }

    fn sleep<'a>(&'a self, mut state: Guard<'a>, role: Role, limit: Option<Duration>) -> Guard<'a> {
        let counts = usize::from(limit.is_none() || !matches!(role, Role::Standby));
        let condition = &self.wakeups[role as usize];
        state.asleep[role as usize] += counts;
        state = match limit {
            Some(limit) => condition.wait_timeout(state, limit).unwrap_or_else(PoisonError::into_inner).0,
            None => condition.wait(state).unwrap_or_else(PoisonError::into_inner),
        };
        state.asleep[role as usize] -= counts;
        state
    }

    /// Watches for news for a moment, and says whether there was any.
    fn spin<'a>(&'a self, mut state: Guard<'a>) -> (Guard<'a>, bool) {
        let seen = self.news.load(Relaxed);
        let end = Instant::now() + SPIN;
        let has_news = || self.news.load(Relaxed) != seen;
        state.spinning += 1;
        drop(state);
        'watch: loop {
            for _ in 0..LOOKS_PER_YIELD {
                hint::spin_loop();
                if has_news() {
                    break 'watch;
                }
            }
            if Instant::now() >= end {
                break;
            }
            thread::yield_now();
        }
        let mut state = self.lock();
        state.spinning -= 1;
        (state, has_news())
    }

    fn check_interrupts(&self, state: &mut State) {
        let interrupts = self.listener.interrupts();
        if state.interrupts != interrupts {
            state.interrupts = interrupts;
            // A second interrupt does not put the first one's deadline off.
            let earlier = state.interrupted.as_ref().map(|earlier| earlier.deadline);
            let deadline = earlier.unwrap_or_else(|| Instant::now() + GRACE_AFTER_INTERRUPT);
            state.interrupted = Some(Interrupted { deadline, last_task: state.schedule.graph.latest() });
        }
        if let Some(due) = state.interrupted.take_if(|interrupted| Instant::now() >= interrupted.deadline) {
            let cause = "still running a second after the signal";
            state.schedule.stop_launches(due.last_task, FaultKind::Interrupted, cause);
        }
    }
}

/// A thread made in `spawn` takes none of the signals that are meant for the program.
pub fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    let mut blocked = MaybeUninit::uninit();
    let mut before = MaybeUninit::uninit();
    // SAFETY: each set is filled before it is read.
    unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        for crash in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE] {
            libc::sigdelset(blocked.as_mut_ptr(), crash);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), before.as_mut_ptr());
        let thread = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        thread
    }
}
