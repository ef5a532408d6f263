//! What the pool's lock protects: the graph, the work that is ready, and the right to run it.

use std::{
    collections::VecDeque,
    ops::Range,
    sync::{Arc, OnceLock},
    time::Instant,
};

use wavetank_engine::Worker;

use super::graph::Graph;
use crate::{Allocation, FaultKind, Launch, Operator, Task, Transfer, ValueWait, launches::Stop};

/// A function that the program wants called.
pub type HostCall = Box<dyn FnOnce() + Send>;

/// The ends of an allocation's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// Later tasks may use it.
    Begins,
    /// No later task may.
    Ends,
}

/// What a task does.
pub enum Work {
    /// Runs a kernel.
    Launch(Arc<Launch>),
    /// Copies or fills.
    Transfer(Transfer),
    /// Allocates or frees memory.
    Lifetime(Lifetime, Arc<Allocation>),
    /// Waits for a value in memory.
    Wait(ValueWait),
    /// Calls the program, on a thread that runs no kernels.
    Host(HostCall),
    /// Has the host compute one of a framework's operators.
    Operator(Arc<Operator>, OperatorRun),
    /// Only keeps its place in the order, and notes when it is reached.
    Marker(Option<Arc<OnceLock<Instant>>>),
}

impl Work {
    /// Whether it ends as soon as it is ready, with no thread to run it.
    pub(super) fn takes_no_time(&self) -> bool {
        matches!(self, Self::Marker(_) | Self::Lifetime(..) | Self::Operator(_, OperatorRun::Done(_)))
    }

    pub(super) fn calls_the_program(&self) -> bool {
        matches!(self, Self::Host(_) | Self::Operator(_, OperatorRun::Call(_)))
    }
}

/// When an operator is computed.
pub enum OperatorRun {
    /// The program has done it, during this time, once the stream's earlier tasks had ended.
    Done(Range<Instant>),
    /// This does it, on the thread for host functions.
    Call(HostCall),
}

/// A call into the program that is ready to be made.
pub(crate) struct HostJob {
    pub task: Task,
    pub call: HostCall,
    /// What it computes, unless it is a host function.
    pub operator: Option<Arc<Operator>>,
}

/// What a thread does at one time.
pub(super) enum Step {
    TimeSlice(Arc<Launch>),
    Transfer(Transfer),
    Look(ValueWait),
}

/// A step of a task, and the permit to run it, which goes back through [`Schedule::put_back`].
pub(super) struct Job {
    pub task: Task,
    pub step: Step,
    pub worker: Worker,
}

struct Running {
    task: Task,
    launch: Arc<Launch>,
    /// The threads that are in a time slice of it.
    threads: usize,
}

impl Running {
    fn wants_thread(&self) -> bool {
        self.launch.wants_thread(self.threads)
    }
}

pub(crate) struct Schedule {
    pub graph: Graph<Work>,
    pub host_calls: VecDeque<HostJob>,
    transfers: VecDeque<(Task, Transfer)>,
    /// The one that has gone longest without a look is first.
    pub(super) value_waits: VecDeque<(Task, ValueWait)>,
    /// The last job was such a look, so a launch comes next.
    has_looked: bool,
    /// The launch that has gone longest without a time slice is first.
    running: VecDeque<Running>,
    /// How many more threads may run jobs now.
    permits: usize,
    threads: usize,
    /// How many threads want no job to run.
    pub pauses: usize,
    spare_workers: Vec<Worker>,
}

impl Schedule {
    pub fn new(gpus: usize, threads: usize) -> Self {
        Self {
            graph: Graph::new(gpus),
            host_calls: VecDeque::new(),
            transfers: VecDeque::new(),
            value_waits: VecDeque::new(),
            has_looked: false,
            running: VecDeque::new(),
            permits: threads,
            threads,
            pauses: 0,
            spare_workers: Vec::new(),
        }
    }

    /// Starts the tasks that have become ready, and finishes those that take no time.
    pub fn promote(&mut self, change_lifetime: impl Fn(Task, Lifetime, &Arc<Allocation>)) {
        while let Some((task, work)) = self.graph.ready.pop_front() {
            match work {
                Work::Launch(launch) => self.running.push_back(Running { task, launch, threads: 0 }),
                Work::Transfer(transfer) => self.transfers.push_back((task, transfer)),
                Work::Host(call) => self.host_calls.push_back(HostJob { task, call, operator: None }),
                Work::Operator(operator, OperatorRun::Call(call)) => {
                    self.host_calls.push_back(HostJob { task, call, operator: Some(operator) });
                }
                Work::Operator(_, OperatorRun::Done(_)) => self.graph.finish(task, None),
                Work::Wait(wait) => self.value_waits.push_back((task, wait)),
                Work::Lifetime(change, allocation) => {
                    change_lifetime(task, change, &allocation);
                    self.graph.finish(task, None);
                }
                Work::Marker(time) => {
                    if let Some(time) = time {
                        time.get_or_init(Instant::now);
                    }
                    self.graph.finish(task, None);
                }
            }
        }
    }

    pub fn has_permit(&self) -> bool {
        self.permits > 0 && self.pauses == 0
    }

    pub fn is_any_job_running(&self) -> bool {
        self.permits < self.threads
    }

    pub fn has_job(&self) -> bool {
        let has_small_job = !self.transfers.is_empty() || !self.value_waits.is_empty();
        self.has_permit() && (has_small_job || self.running.iter().any(Running::wants_thread))
    }

    pub fn has_work_for_two(&self) -> bool {
        let is_wide = |running: &Running| running.launch.workgroups() > 1;
        self.transfers.len() + self.running.len() > 1 || self.running.iter().any(is_wide)
    }

    pub(super) fn take_job(&mut self) -> Option<Job> {
        if !self.has_permit() {
            return None;
        }
        let transfer = self.transfers.pop_front().map(|(task, transfer)| (task, Step::Transfer(transfer)));
        let (task, step) = match transfer {
            Some(transfer) => transfer,
            None if self.has_looked => self.take_time_slice().or_else(|| self.take_look())?,
            None => self.take_look().or_else(|| self.take_time_slice())?,
        };
        self.has_looked = matches!(step, Step::Look(_));
        self.permits -= 1;
        Some(Job { task, step, worker: self.spare_workers.pop().unwrap_or_default() })
    }

    fn take_look(&mut self) -> Option<(Task, Step)> {
        self.value_waits.pop_front().map(|(task, wait)| (task, Step::Look(wait)))
    }

    fn take_time_slice(&mut self) -> Option<(Task, Step)> {
        let mut running = self.running.remove(self.running.iter().position(Running::wants_thread)?)?;
        let task = running.task;
        let launch = running.launch.clone();
        running.threads += 1;
        self.running.push_back(running);
        Some((task, Step::TimeSlice(launch)))
    }

    pub fn put_back(&mut self, task: Task, worker: Worker, is_finished: bool) {
        self.permits += 1;
        self.spare_workers.push(worker);
        match self.running.iter().position(|running| running.task == task) {
            Some(index) if is_finished => drop(self.running.remove(index)),
            Some(index) => self.running[index].threads -= 1,
            None => {}
        }
    }

    /// How many launches are under way.
    pub fn running_launches(&self) -> u64 {
        self.running.len() as u64
    }

    /// Ends the launches up to task `number`, and says how many there were. Only those under way get a report.
    pub fn stop_launches(&self, number: u64, kind: FaultKind, cause: &str) -> u64 {
        let running = self.running.iter().map(|running| (running.task, &running.launch, kind));
        let blocked = self.graph.blocked().filter_map(|(task, work)| match work {
            Work::Launch(launch) => Some((task, launch, FaultKind::Abandoned)),
            _ => None,
        });
        let mut count = 0;
        for (_, launch, kind) in running.chain(blocked).filter(|(task, ..)| task.number <= number) {
            launch.stop(Stop::new(kind, cause));
            count += 1;
        }
        count
    }
}
