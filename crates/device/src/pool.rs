//! The threads that run a device's tasks.
//!
//! Waking a thread takes longer than a small launch does, so a program thread that waits for work also runs it. For
//! N threads there are N - 1 *workers*, which are woken at once, and one *deputy*, which stands in when no program
//! thread is waiting. Nothing wakes the deputy in a hurry: it looks in every millisecond while the device is in use.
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

use wavetank_engine::Turn;
use wavetank_system::lock;

use crate::{
    Config, Dependency, Error, FaultKind, GraphNode, Listener, Reason, StreamId, Task, Work, branches,
    memory::Memory,
    schedule::{Job, Schedule},
    tracing::Tracer,
};

/// The most unfinished tasks in a stream; whoever submits more waits.
const BACKLOG: usize = 4096;
/// The same for the nodes of graphs, of which a stream can always hold a few.
const NODE_BACKLOG: usize = 1 << 16;
const FEWEST_GRAPHS: usize = 8;
/// How long a thread looks out for more work before it sleeps: longer than a Python program takes between launches.
const SPIN: Duration = Duration::from_micros(200);
const MOST_SPINNING: usize = 4;
const TICK: Duration = Duration::from_millis(1);
const TICKS_BEFORE_SLEEP: u32 = 200;
/// How long launches may go on after an interrupt. A program that handles the signal itself may want them.
const GRACE_AFTER_INTERRUPT: Duration = Duration::from_secs(1);

/// The places where threads sleep.
#[derive(Clone, Copy)]
enum Bed {
    Workers,
    Deputy,
    Waiters,
    HostCalls,
}

pub(crate) struct State {
    pub schedule: Schedule,
    /// The task that each waiting program thread is waiting for.
    awaited: Vec<Task>,
    /// By [`Bed`]. A ticking deputy does not count.
    asleep: [usize; 4],
    spinning: usize,
    threads: Vec<JoinHandle<()>>,
    has_host_thread: bool,
    interrupts: u64,
    /// When to end the launches that the last interrupt found, and the number of the last of them.
    doom: Option<(Instant, u64)>,
    /// Counts the jobs that did more than poll, or that ran while the program was free to do something else.
    activity: u64,
    closed: bool,
}

pub(crate) type Guard<'a> = MutexGuard<'a, State>;

pub(crate) struct Pool {
    state: Mutex<State>,
    beds: [Condvar; 4],
    /// Changes whenever a spinning thread should take another look.
    news: AtomicU64,
    pub has_threads: AtomicBool,
    pub config: Config,
    pub listener: Arc<dyn Listener>,
    pub tracer: Option<Tracer>,
    memory: Arc<Memory>,
}

impl Pool {
    pub fn new(config: Config, memory: Arc<Memory>, listener: Arc<dyn Listener>) -> Arc<Self> {
        let tracer = Tracer::new(&config, &listener);
        let mut schedule = Schedule::new(config.threads.get());
        schedule.graph.keeps_every_edge = tracer.is_some();
        let state = Mutex::new(State {
            schedule,
            awaited: Vec::new(),
            asleep: [0; 4],
            spinning: 0,
            threads: Vec::new(),
            has_host_thread: false,
            interrupts: listener.interrupts(),
            doom: None,
            activity: 0,
            closed: false,
        });
        let (beds, news, has_threads) = Default::default();
        Arc::new(Self { state, beds, news, has_threads, config, listener, tracer, memory })
    }

    pub fn lock(&self) -> Guard<'_> {
        lock(&self.state)
    }

    pub fn submit(self: &Arc<Self>, stream: StreamId, work: Work, after: &[Task]) -> Result<Task, Error> {
        let mut state = self.admit(stream, [&work], BACKLOG)?;
        let task = state.schedule.graph.add(stream, work, after, self.record())?;
        self.start(&mut state);
        Ok(task)
    }

    /// Adds the nodes between two markers of `stream`, all at once. Returns the nodes' tasks, and then the last marker.
    pub fn submit_graph(self: &Arc<Self>, stream: StreamId, nodes: Vec<GraphNode>) -> Result<Vec<Task>, Error> {
        let (branches, mut is_sink) = (branches::assign(&nodes), vec![true; nodes.len()]);
        if branches.contains(&StreamId::MOST_BRANCHES) {
            return Err(Error::Unsupported(format!("a graph of over {} branches", StreamId::MOST_BRANCHES)));
        }
        let backlog = (2 * FEWEST_GRAPHS.max(NODE_BACKLOG / nodes.len().max(1))).min(BACKLOG);
        let mut state = self.admit(stream, nodes.iter().map(|node| &node.work), backlog)?;
        let (graph, edge) = (&mut state.schedule.graph, |reason| move |on| Dependency { on, reason });
        let (begin, mut tasks) = (graph.add(stream, Work::Marker(None), &[], self.record())?, Vec::<Task>::new());
        for (GraphNode { work, parents, after }, branch) in nodes.into_iter().zip(branches) {
            let mut edges: Vec<_> = parents.is_empty().then_some(begin).map(edge(Reason::Stream)).into_iter().collect();
            edges.extend(parents.iter().map(|&parent| tasks[parent]).map(edge(Reason::Graph)));
            edges.extend(after.into_iter().map(edge(Reason::Explicit)));
            parents.iter().for_each(|&parent| is_sink[parent] = false);
            tasks.push(graph.add_for_graph((stream, Some(branch)), work, edges, self.record()));
        }
        let sinks: Vec<_> =
            tasks.iter().zip(is_sink).filter(|it| it.1).map(|it| edge(Reason::GraphEnd)(*it.0)).collect();
        tasks.push(if sinks.is_empty() {
            begin
        } else {
            graph.add_for_graph((stream, None), Work::Marker(None), sinks, self.record())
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
            self.tracer.as_ref().inspect(|tracer| tracer.submitted(task, work, dependencies));
        }
    }

    fn start(&self, state: &mut State) {
        self.advance(state);
        if state.awaited.is_empty() && !state.schedule.has_work_for_two() {
            // The caller is likely to wait for it next, and to be done before a worker could wake.
            self.wake(state, Bed::Deputy);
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
                (state, may_spin) = match self.run_job(state) {
                    Ok(state) => (state, true),
                    Err(state) if may_spin && state.schedule.has_permit() => self.spin(state),
                    Err(state) => (self.sleep(state, Bed::Waiters, deadline.map(|_| TICK)), false),
                };
            }
            let mine = state.awaited.iter().position(|&awaited| awaited == task);
            mine.map(|index| state.awaited.swap_remove(index));
        }
        self.hurry(&state);
        state
    }

    /// Gets every thread going at once, for a program that will not be waiting.
    pub fn hurry(&self, state: &State) {
        if self.offer_jobs(state) {
            self.beds[Bed::Deputy as usize].notify_one();
        }
    }

    /// Drops what is left, and joins the threads.
    pub fn close(&self) {
        let mut state = self.lock();
        state.closed = true;
        self.news.fetch_add(1, Relaxed);
        self.beds.iter().for_each(Condvar::notify_all);
        let threads = std::mem::take(&mut state.threads);
        drop(state);
        threads.into_iter().for_each(|thread| _ = thread.join());
    }

    fn start_threads(self: &Arc<Self>, state: &mut State, work: &Work) -> Result<(), Error> {
        if let Some(tracer) = self.tracer.as_ref().filter(|tracer| tracer.is_unopened()) {
            self.has_threads.store(true, Relaxed);
            without_signals(|| tracer.open());
        }
        if state.threads.is_empty() && !matches!(work, Work::Marker(_) | Work::Free(_)) {
            self.spawn(state, Self::deputise)?;
            // Fewer workers are slower, but no less right.
            let _ = (1..self.config.threads.get()).try_for_each(|_| self.spawn(state, Self::work));
        }
        if matches!(work, Work::Host(_)) && !state.has_host_thread {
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
        let (mut state, mut may_spin) = (self.lock(), true);
        while !state.closed {
            (state, may_spin) = match self.run_job(state) {
                Ok(state) => (state, true),
                Err(state) if may_spin && state.spinning < MOST_SPINNING => self.spin(state),
                // The job that woke it may have gone to the waiter, but another is likely to follow.
                Err(state) => (self.sleep(state, Bed::Workers, None), true),
            };
        }
    }

    fn deputise(&self) {
        let mut state = self.lock();
        let (mut latest, mut quiet_ticks, mut may_spin) = (0, 0, false);
        while !state.closed {
            let attempt = if state.awaited.is_empty() { self.run_job(state) } else { Err(state) };
            (state, may_spin) = match attempt {
                Ok(state) => (state, true),
                Err(state) if may_spin && state.awaited.is_empty() && !state.schedule.graph.is_idle() => {
                    self.spin(state)
                }
                Err(state) => {
                    // A waiter that has taken over may have found the permit gone, and be asleep.
                    self.offer_jobs(&state);
                    let before = std::mem::replace(&mut latest, state.schedule.graph.latest());
                    quiet_ticks = if before == latest { quiet_ticks + 1 } else { 0 };
                    (self.sleep(state, Bed::Deputy, (quiet_ticks < TICKS_BEFORE_SLEEP).then_some(TICK)), false)
                }
            };
        }
    }

    fn call_host(&self) {
        let mut state = self.lock();
        while !state.closed {
            let Some((task, call)) = state.schedule.host_calls.pop_front() else {
                state = self.sleep(state, Bed::HostCalls, None);
                continue;
            };
            drop(state);
            // The function can tell the program that all before it has finished.
            self.tracer.as_ref().inspect(|tracer| tracer.awaited(&[task], None));
            call();
            state = self.lock();
            state.schedule.graph.finish(task, None);
            self.advance(&mut state);
            self.hurry(&state);
        }
    }

    /// Runs one job with the lock released. `Err` means that there was none. After `Ok`, the caller must look for
    /// another job or offer it to others.
    fn run_job<'a>(&'a self, mut state: Guard<'a>) -> Result<Guard<'a>, Guard<'a>> {
        let Some((task, job, mut worker)) = state.schedule.take_job() else { return Err(state) };
        self.offer_jobs(&state);
        let (activity, mut has_polled) = (state.activity, false);
        drop(state);
        let ending = match job {
            Job::Transfer(transfer) => {
                let traced = self.tracer.as_ref().map(|tracer| (tracer, Instant::now()));
                transfer.run();
                traced.inspect(|(tracer, began)| tracer.transferred(task, &transfer, *began));
                Some(None)
            }
            Job::Turn(launch) => match launch.turn(&mut worker, self.config.timeout, activity, &*self.listener) {
                Turn::Finished => {
                    let fault = launch.conclude(&*self.listener);
                    self.tracer.as_ref().inspect(|tracer| tracer.launched(task, &launch, fault.is_some()));
                    Some(fault)
                }
                Turn::Worked => None,
                Turn::Waiting | Turn::Idle => {
                    has_polled = true;
                    thread::yield_now();
                    None
                }
            },
        };
        let mut state = self.lock();
        state.activity += u64::from(!has_polled || state.awaited.is_empty());
        state.schedule.put_back(task, worker, ending.is_some());
        if let Some(fault) = ending {
            state.schedule.graph.finish(task, fault);
            self.advance(&mut state);
            self.listener.ended();
        }
        self.check_interrupts(&mut state);
        Ok(state)
    }

    /// Follows a change to the graph.
    fn advance(&self, state: &mut State) {
        state.schedule.promote(&self.memory);
        if !state.schedule.host_calls.is_empty() {
            self.wake(state, Bed::HostCalls);
        }
        if state.awaited.iter().any(|&task| state.schedule.graph.is_finished(task)) {
            self.news.fetch_add(1, Relaxed);
            self.wake(state, Bed::Waiters);
        }
    }

    /// If there is a job to take, tells the threads that could, and says so.
    fn offer_jobs(&self, state: &State) -> bool {
        let has_job = state.schedule.has_job();
        if has_job {
            self.news.fetch_add(1, Relaxed);
            self.wake(state, Bed::Waiters);
            // Whoever takes a job offers the next, so two at a time soon wake as many as there is work for.
            for _ in state.spinning..state.asleep[Bed::Workers as usize].min(2) {
                self.beds[Bed::Workers as usize].notify_one();
            }
            if state.awaited.is_empty() {
                self.wake(state, Bed::Deputy);
            }
        }
        has_job
    }

    fn wake(&self, state: &State, bed: Bed) {
        if state.asleep[bed as usize] > 0 {
            self.beds[bed as usize].notify_all();
        }
    }

    fn sleep<'a>(&'a self, mut state: Guard<'a>, bed: Bed, limit: Option<Duration>) -> Guard<'a> {
        let counts = usize::from(limit.is_none() || !matches!(bed, Bed::Deputy));
        let condition = &self.beds[bed as usize];
        state.asleep[bed as usize] += counts;
        state = match limit {
            Some(limit) => condition.wait_timeout(state, limit).unwrap_or_else(PoisonError::into_inner).0,
            None => condition.wait(state).unwrap_or_else(PoisonError::into_inner),
        };
        state.asleep[bed as usize] -= counts;
        state
    }

    /// Watches for news for a moment, and says whether there was any.
    fn spin<'a>(&'a self, mut state: Guard<'a>) -> (Guard<'a>, bool) {
        let (seen, end) = (self.news.load(Relaxed), Instant::now() + SPIN);
        let has_news = || self.news.load(Relaxed) != seen;
        state.spinning += 1;
        drop(state);
        while !(0..50).inspect(|_| hint::spin_loop()).any(|_| has_news()) && Instant::now() < end {
            thread::yield_now();
        }
        let mut state = self.lock();
        state.spinning -= 1;
        (state, has_news())
    }

    fn check_interrupts(&self, state: &mut State) {
        let interrupts = self.listener.interrupts();
        if std::mem::replace(&mut state.interrupts, interrupts) != interrupts {
            let time = state.doom.map_or_else(|| Instant::now() + GRACE_AFTER_INTERRUPT, |doom| doom.0);
            state.doom = Some((time, state.schedule.graph.latest()));
        }
        if let Some((_, last)) = state.doom.take_if(|doom| Instant::now() >= doom.0) {
            state.schedule.stop_launches(last, FaultKind::Interrupted, "still running a second after the signal");
        }
    }
}

/// A thread made in `spawn` takes none of the signals that are meant for the program.
pub fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    let (mut blocked, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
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
