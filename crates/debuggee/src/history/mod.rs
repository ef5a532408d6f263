//! Running a launch forwards, and going back by running it again from a checkpoint.
//!
//! *Time* is the number of instructions that the launch's waves have run. On one thread the engine's order of waves
//! follows from the work done, so from a checkpoint the same instruction always comes at the same time. To be at a time
//! is to be halted just before its instruction.
//!
//! A halt ends its time slice early, which would change the order from there on. So a launch never goes on from a halt:
//! it goes back to the last checkpoint, and runs through. That way looking at a launch does not change it. The exceptions
//! are halts that every later run makes too, at an edit, and those before which no run will ever start again.
//!
//! What comes from outside has to repeat as well. Clocks count instructions, the host's answers to `printf` are kept,
//! and the history begins anew after a call of `malloc` or `free`. Memory that another stream or the host changes is not
//! kept. If that sends a wave another way, a digest of the path shows it, and the new path becomes the launch's.

mod checkpoints;
mod mailbox;
mod recorder;
mod undo;

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use wavetank_engine::{Access, Dispatch, Grid, Position, SharedObserver, Site, SliceEnd, Space, Wave, Worker};
use wavetank_system::lock;

use self::{
    checkpoints::Checkpoints,
    mailbox::Mailbox,
    recorder::{Halt, Recorder},
};
use crate::{
    Result, Subject,
    protocol::Owner,
    subject::resolve,
    values::{Place, write_in_wave},
};

/// The instructions between two checkpoints, unless those are large.
const INTERVAL: u64 = 1 << 20;
/// Copying this many bytes takes about as long as an instruction.
const BYTES_PER_INSTRUCTION: u64 = 64;
/// No time slice has more instructions, so a time this near can be in the next one.
const NEAR: u64 = 100_000;

/// The clock of recorded launches goes on from where the last one has left it.
static CLOCK: AtomicU64 = AtomicU64::new(0);

/// A wave that is about to run an instruction.
pub(crate) struct Moment<'a> {
    pub time: u64,
    pub thread: u64,
    pub wave: &'a Wave,
    pub site: &'a Site,
    pub lds: &'a [u8],
}

/// Watches some stretch of a launch's time.
pub(crate) trait Probe: Send {
    /// A workgroup is admitted.
    fn start(&mut self, _workgroup: u64) {}

    /// Comes once before each instruction, and can halt there.
    fn halts(&mut self, _moment: &Moment) -> bool {
        false
    }

    /// The instruction of `time` is about to access memory.
    fn access(&mut self, _time: u64, _wave: &Wave, _access: &Access) {}
}

impl Probe for () {}

/// How far a launch has come.
#[derive(Clone, Copy, Default)]
struct Counters {
    time: u64,
    /// The calls that an observer has had.
    events: u64,
    /// Of each instruction so far, and its EXEC.
    digest: u64,
    /// The wave and the instruction that ran last.
    latest: Position,
    /// The calls of the host.
    calls: usize,
    /// The edits that have been made.
    edits: usize,
}

impl Counters {
    fn count(&mut self, wave: &Wave, site: &Site) {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        self.time += 1;
        self.digest = (self.digest.rotate_left(7) ^ site.address ^ wave.exec().rotate_left(23)).wrapping_mul(ODD);
        self.latest = Position { address: site.address, ..wave.position() };
    }
}

/// An instruction at which the checks saw something new.
pub(crate) struct Suspect {
    pub time: u64,
    pub position: Position,
}

/// A change that the user has made.
struct Edit {
    time: u64,
    owner: Option<Owner>,
    place: Place,
    bytes: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// It can go on from here.
    BetweenSlices,
    Halted,
    /// It has completed, faulted or been cancelled.
    Ended,
}

/// What a time slice has come to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    Going(SliceEnd),
    Halted,
    Ended,
}

/// A recorded launch.
pub(crate) struct History {
    subject: Arc<Subject>,
    worker: Worker,
    state: State,
    next_thread: u64,
    now: Counters,
    /// The furthest that it has been.
    frontier: Counters,
    checkpoints: Checkpoints,
    /// Digests by time, from when the launch first came there.
    digests: BTreeMap<u64, u64>,
    /// In the order of time.
    edits: Vec<Edit>,
    mailbox: Mailbox,
    clock_start: u64,
    /// Probes have seen what comes before this time, or are not meant to.
    probed_from: u64,
    /// It is only looking ahead, so nothing must leave the launch.
    is_peeking: bool,
    /// The observer that the launch would have had.
    checks: Option<SharedObserver>,
    pub suspects: Vec<Suspect>,
    /// What the user has yet to be told.
    pub notes: Vec<String>,
}

impl Drop for History {
    fn drop(&mut self) {
        CLOCK.fetch_max(self.clock_start + self.frontier.time, Relaxed);
    }
}

impl History {
    /// Makes the grid of a launch that can be stepped, and its history.
    pub fn begin(subject: Arc<Subject>, mut dispatch: Dispatch) -> Option<(Grid, Self)> {
        let checks = std::mem::take(&mut dispatch.observers).into_iter().next();
        let mailbox = Mailbox::new(&mut dispatch, subject.mailbox.clone());
        let grid = Grid::new(Dispatch { is_stepped: true, ..dispatch }).ok()?;
        let worker = Worker::default();
        let history = Self {
            subject,
            checkpoints: Checkpoints::starting_with(Counters::default(), grid.snapshot(&worker)),
            worker,
            state: State::BetweenSlices,
            next_thread: 0,
            now: Counters::default(),
            frontier: Counters::default(),
            digests: BTreeMap::new(),
            edits: Vec::new(),
            mailbox,
            clock_start: CLOCK.load(Relaxed),
            probed_from: 0,
            is_peeking: false,
            checks,
            suspects: Vec::new(),
            notes: Vec::new(),
        };
        Some((grid, history))
    }

    pub fn time(&self) -> u64 {
        self.now.time
    }

    /// The earliest time that it can go back to.
    pub fn first_time(&self) -> u64 {
        self.checkpoints.first_time()
    }

    /// The latest time that it has been at.
    pub fn last_time(&self) -> u64 {
        self.frontier.time
    }

    /// The wave and the instruction that ran last.
    pub fn latest(&self) -> Position {
        self.now.latest
    }

    /// The thread that is about to run, while the launch is halted.
    pub fn next_thread(&self) -> u64 {
        self.next_thread
    }

    pub fn has_ended(&self) -> bool {
        self.state == State::Ended
    }

    pub fn is_halted(&self) -> bool {
        self.state == State::Halted
    }

    /// Goes back to the last checkpoint at or before `time`. Probes are shown what follows.
    fn rewind(&mut self, grid: &Grid, time: u64) {
        let checkpoint = self.checkpoints.go_back(time);
        grid.restore(&checkpoint.grid, &mut self.worker);
        self.now = checkpoint.counters;
        self.probed_from = self.now.time;
        self.state = State::BetweenSlices;
    }

    fn run_slice(&mut self, grid: &Grid, probe: &mut dyn Probe, until: u64) -> (SliceEnd, Option<Halt>) {
        let mut worker = std::mem::take(&mut self.worker);
        let shared = self.checks.clone();
        let mut checks = shared.as_ref().map(|checks| lock(checks));
        let mut recorder = Recorder {
            subject: self.subject.clone(),
            history: self,
            probe,
            until,
            sightings: checks.as_ref().map_or(0, |checks| checks.sightings()),
            checks: checks.as_deref_mut().map(|checks| {
                let events = checks.events();
                (checks as _, events)
            }),
            halt: None,
            thread: 0,
            has_sent: false,
        };
        let slice_end = grid.step_slice(&mut worker, &mut recorder);
        recorder.serve();
        let Recorder { halt, thread, .. } = recorder;
        self.next_thread = thread;
        self.worker = worker;
        (slice_end, halt)
    }

    /// Runs one time slice, or up to the time `until`, or until `probe` halts.
    pub fn advance(&mut self, grid: &Grid, probe: &mut dyn Probe, until: u64) -> Progress {
        match self.state {
            State::Ended => return Progress::Ended,
            State::Halted => {
                let now = self.now.time;
                self.rewind(grid, now);
                self.probed_from = now;
            }
            State::BetweenSlices => {}
        }
        let (slice_end, halt) = self.run_slice(grid, probe, until);
        self.compare_with_first_run();
        match halt {
            _ if slice_end == SliceEnd::Finished => self.state = State::Ended,
            Some(Halt::Asked | Halt::Sighting) => self.state = State::Halted,
            Some(Halt::Edit) => self.apply_edit(grid),
            Some(Halt::Irreversible) => self.forget_past(grid),
            None if self.probed_from > self.now.time => self.keep_checkpoint(grid, self.probed_from),
            None => self.keep_checkpoint(grid, until),
        }
        match self.state {
            State::Ended => Progress::Ended,
            State::Halted if halt == Some(Halt::Asked) => Progress::Halted,
            _ => Progress::Going(slice_end),
        }
    }

    /// Takes one if it is time, or if the next slice can reach `target`, so that steps from there are quick.
    fn keep_checkpoint(&mut self, grid: &Grid, target: u64) {
        let last = self.checkpoints.last();
        let age = self.now.time - last.counters.time;
        let is_due = age >= INTERVAL.max(last.grid.bytes() as u64 / BYTES_PER_INSTRUCTION);
        if is_due || age > 0 && target.saturating_sub(self.now.time) < NEAR {
            self.checkpoints.push(self.now, grid.snapshot(&self.worker));
        }
    }

    fn forget_past(&mut self, grid: &Grid) {
        self.mailbox.truncate(0);
        self.edits.clear();
        self.digests.clear();
        self.now = Counters { calls: 0, edits: 0, ..self.now };
        self.frontier = self.now;
        self.checkpoints = Checkpoints::starting_with(self.now, grid.snapshot(&self.worker));
    }

    /// What has happened after the present no longer has.
    fn forget_future(&mut self) {
        if self.now.events < self.frontier.events && self.checks.take().is_some() {
            self.notes
                .push("The rest of this launch is not checked, since the checks have seen it go another way.".into());
        }
        self.frontier = self.now;
        self.digests.split_off(&self.now.time);
        self.edits.truncate(self.now.edits);
        self.mailbox.truncate(self.now.calls);
        self.suspects.retain(|suspect| suspect.time < self.now.time);
    }

    /// Moves the frontier on, or notices that the launch has not repeated itself.
    fn compare_with_first_run(&mut self) {
        let Counters { time, digest, .. } = self.now;
        let known = if time == self.frontier.time { Some(&self.frontier.digest) } else { self.digests.get(&time) };
        if known.is_some_and(|&known| known != digest) {
            self.notes.push(
                "The launch has gone another way than before: something else changes memory that it reads.".into(),
            );
            self.forget_future();
        } else if self.now.events > self.frontier.events && !self.is_peeking {
            self.frontier = self.now;
            let last_kept = self.digests.last_key_value().map_or(0, |(&time, _)| time);
            // Each time slice of the recent past has one, and each stretch of the rest.
            if time.saturating_sub(last_kept) >= time / INTERVAL {
                self.digests.insert(time, digest);
            }
        }
    }

    fn apply_edit(&mut self, grid: &Grid) {
        let Edit { owner, place, bytes, .. } = &self.edits[self.now.edits];
        self.now.edits += 1;
        let subject = &self.subject;
        if let Place::Memory(address) = *place
            && resolve(address).0 == Space::Global
        {
            self.checkpoints.last().undo.save(subject.memory(), address, bytes.len() as u64);
            subject.memory().find(address).map(|region| region.write(address, bytes));
        } else if let Some(Owner { thread, lane, .. }) = *owner {
            grid.with_residents(|residents| {
                for resident in residents {
                    for own in resident.waves.iter_mut().filter(|own| subject.thread_of(own.wave.position()) == thread)
                    {
                        write_in_wave(&subject.program.kernel, own.wave, resident.lds, lane, place, bytes);
                    }
                }
            });
        }
    }

    /// Changes bytes that `owner` has just read. A later run of the launch changes them at the same time.
    pub fn edit(&mut self, grid: &Grid, owner: Option<Owner>, place: Place, bytes: Vec<u8>) {
        let time = self.now.time;
        self.forget_future();
        self.edits.push(Edit { time, owner, place, bytes });
        self.rewind(grid, time);
        self.seek(grid, time);
    }

    /// Runs until `probe` halts, or up to `until`, or to the end.
    pub fn run(&mut self, grid: &Grid, probe: &mut dyn Probe, until: u64) -> Progress {
        loop {
            if let progress @ (Progress::Halted | Progress::Ended) = self.advance(grid, probe, until) {
                return progress;
            }
        }
    }

    /// Goes to a time that it has been at.
    pub fn seek(&mut self, grid: &Grid, time: u64) {
        if self.state != State::BetweenSlices && self.now.time == time {
            return;
        }
        if time < self.now.time {
            self.rewind(grid, time);
        }
        self.run(grid, &mut (), time);
    }

    /// Shows `probe` the stretches before `end`, the latest first, until `is_done` says so after one. The launch is then
    /// at some earlier time. `is_done` can give the search up with an error. Each stretch runs on for `overlap` more
    /// instructions, of which nothing leaves the launch.
    pub fn search_back<P: Probe>(
        &mut self,
        grid: &Grid,
        mut end: u64,
        overlap: u64,
        probe: &mut P,
        is_done: impl Fn(&P) -> Result<bool>,
    ) -> Result<()> {
        while end > self.first_time() {
            self.rewind(grid, end - 1);
            let start = self.now.time;
            self.is_peeking = overlap > 0;
            self.run(grid, probe, end + overlap);
            self.is_peeking = false;
            if is_done(probe)? {
                break;
            }
            end = start;
        }
        Ok(())
    }

    /// Shows `probe` the time from `start` up to `end`, which can lie ahead, and comes back. Nothing is printed or checked.
    pub fn peek(&mut self, grid: &Grid, start: u64, end: u64, probe: &mut dyn Probe) {
        let now = self.now.time;
        self.rewind(grid, start);
        self.is_peeking = true;
        self.run(grid, probe, end);
        self.is_peeking = false;
        self.rewind(grid, now);
        self.seek(grid, now);
    }
}
