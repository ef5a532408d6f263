//! One unit's way to memory: its caches, and its share of each level's bandwidth.
//!
//! The vector cache and the unit's part of L2 are simulated line by line. What other units bring into L2 is a probability
//! for each buffer. A request passes through a queue for each level, and takes from it the expected time of its lines, so
//! no random numbers are needed.

use crate::{Cause, Line, Parameters, Recording, Step, queue::Queue, sharing::Sharing, stalls::Blame};

const WAYS: usize = 8;
const SCALAR_CACHE_LINES: f64 = 128.0;
/// The address unit takes 16 lanes in a cycle at best.
const LEAST_ADDRESS_CYCLES: f64 = 4.0;

#[derive(Clone, Copy, Default)]
struct Set {
    /// Zero is none.
    tags: [u64; WAYS],
    arrivals: [f64; WAYS],
    oldest: usize,
}

struct Cache(Vec<Set>);

impl Cache {
    fn new(lines: f64) -> Self {
        Self(vec![Set::default(); (lines as usize / WAYS).max(1)])
    }

    /// Whether it held the line, which it now does; and when that arrives.
    fn touch(&mut self, tag: u64) -> (bool, &mut f64) {
        let hash = tag.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let index = (hash * self.0.len() as u64) >> 32;
        let set = &mut self.0[index as usize];
        let found = set.tags.iter().position(|&held| held == tag);
        let way = found.unwrap_or(set.oldest);
        if found.is_none() {
            set.tags[way] = tag;
            set.arrivals[way] = 0.0;
            set.oldest = (way + 1) % WAYS;
        }
        (found.is_some(), &mut set.arrivals[way])
    }
}

/// What an instruction does to its lines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    ScalarLoad,
    Load,
    Store,
    Atomic,
}

pub(crate) struct Request<'a> {
    pub action: Action,
    pub step: &'a Step,
    pub lines: &'a [Line],
    /// The workgroup's number on the unit. One trace stands for many workgroups, each with lines of its own.
    pub workgroup: u64,
    /// The wave's place on the unit, which decides its scratch.
    pub slot: u64,
}

pub(crate) struct Reply {
    /// When the vector cache has taken the request.
    pub accepted: f64,
    pub done: f64,
    /// The latency, the time in queues, and the needless part of that.
    pub parts: [Blame; 3],
}

/// The expected lines of a request that come from each level.
#[derive(Default)]
struct Demand {
    l2: f64,
    far: f64,
    memory: f64,
    /// How likely it is that none misses L2.
    all_hit: f64,
    /// When the lines arrive that an earlier request has asked for.
    earlier_arrival: f64,
}

/// The bytes of one buffer that have been asked for, and those that were fetched for them.
#[derive(Clone, Copy, Default)]
struct Yield {
    used: f64,
    fetched: f64,
}

/// A queue, and the cycles that it takes for a line.
struct Level {
    queue: Queue,
    line_cycles: f64,
    cause: Cause,
}

/// The queue in which a request has spent longest.
struct Bottleneck {
    cycles: f64,
    cause: Cause,
    queue: Queue,
}

pub(crate) struct Memory<'a> {
    parameters: &'a Parameters,
    buffers: &'a [Sharing],
    yields: Vec<Yield>,
    line_bytes: f64,
    active_units: f64,
    scalar_cache: Cache,
    l1: Cache,
    l2: Cache,
    addresses: Queue,
    /// L2, the fabric and memory.
    levels: [Level; 3],
    atomics: Queue,
    missed: Vec<u64>,
}

impl<'a> Memory<'a> {
    pub fn new(recording: &Recording, parameters: &'a Parameters, buffers: &'a [Sharing]) -> Self {
        let line_bytes = recording.target.cache_line_bytes() as f64;
        let active_units = recording.active_units();
        let own_part = |gb_per_s: f64| gb_per_s / parameters.clock_ghz / active_units;
        let level = |bytes_per_cycle: f64, cause| Level {
            queue: Queue::default(),
            line_cycles: line_bytes / bytes_per_cycle,
            cause,
        };
        Self {
            parameters,
            buffers,
            yields: vec![Yield::default(); buffers.len()],
            line_bytes,
            active_units,
            scalar_cache: Cache::new(SCALAR_CACHE_LINES),
            l1: Cache::new(parameters.l1_bytes / line_bytes),
            l2: Cache::new(parameters.l2_bytes / line_bytes / (active_units / parameters.dies).max(1.0)),
            addresses: Queue::default(),
            levels: [
                level(parameters.l2_bytes_per_cycle, Cause::CacheBandwidth),
                level(own_part(parameters.fabric_gb_per_s).min(parameters.far_bytes_per_cycle), Cause::CacheBandwidth),
                level(own_part(parameters.memory_gb_per_s), Cause::MemoryBandwidth),
            ],
            atomics: Queue::default(),
            missed: Vec::new(),
        }
    }

    /// The cycles that each of its parts has worked, under the name of its limit.
    pub fn loads(&self) -> impl Iterator<Item = (Cause, f64)> {
        let own = [(Cause::CacheBandwidth, self.addresses.busy), (Cause::Atomics, self.atomics.busy)];
        own.into_iter().chain(self.levels.iter().map(|level| (level.cause, level.queue.busy)))
    }

    fn tag(&self, line: Line, request: &Request) -> u64 {
        let owner = match line.buffer {
            Line::SCRATCH => request.slot,
            buffer if self.buffers[buffer as usize].is_common => 0,
            _ => request.workgroup,
        };
        (owner << 48 ^ u64::from(line.buffer) << 32 | u64::from(line.number)) + 1
    }

    fn first_cache(&mut self, action: Action) -> Option<&mut Cache> {
        match action {
            Action::ScalarLoad => Some(&mut self.scalar_cache),
            Action::Load => Some(&mut self.l1),
            Action::Store | Action::Atomic => None,
        }
    }

    fn look_up(&mut self, request: &Request) -> Demand {
        let mut demand = Demand { all_hit: 1.0, ..Demand::default() };
        self.missed.clear();
        for &line in request.lines {
            let tag = self.tag(line, request);
            if let Some((true, &mut arrival)) = self.first_cache(request.action).map(|cache| cache.touch(tag)) {
                demand.earlier_arrival = demand.earlier_arrival.max(arrival);
                continue;
            }
            self.missed.push(tag);
            demand.l2 += 1.0;
            let (is_in_l2, _) = self.l2.touch(tag);
            if !is_in_l2 {
                let sharing = &self.buffers[line.buffer as usize];
                demand.far += sharing.misses;
                demand.memory += sharing.from_memory;
                demand.all_hit *= 1.0 - sharing.misses;
            }
        }
        demand
    }

    fn latency(&self, action: Action, demand: &Demand) -> f64 {
        let Parameters { scalar_latency, l1_latency, l2_latency, memory_latency, .. } = *self.parameters;
        match action {
            // A store is over once L2 has it.
            Action::Store => l2_latency,
            Action::ScalarLoad if demand.l2 == 0.0 => scalar_latency,
            _ if demand.l2 == 0.0 => l1_latency,
            _ => l2_latency + (1.0 - demand.all_hit) * (memory_latency - l2_latency),
        }
    }

    /// The fraction of a buffer's fetched bytes that nothing has used so far.
    fn note_yield(&mut self, buffer: u32, step: &Step, demand: &Demand) -> f64 {
        let so_far = &mut self.yields[buffer as usize];
        so_far.used += f64::from(step.bytes);
        so_far.fetched += demand.l2 * self.line_bytes;
        (1.0 - so_far.used / so_far.fetched.max(1.0)).max(0.0)
    }

    /// Atomics on one address take turns, and so do those of all the units that use one line.
    fn atomic_cycles(&self, request: &Request, buffer: u32) -> f64 {
        let rivals = (self.active_units / self.buffers[buffer as usize].lines.max(1.0)).max(1.0);
        let turns = request.lines.len() + usize::from(request.step.most_alike.saturating_sub(1));
        turns as f64 * rivals * self.parameters.atomic
    }

    pub fn serve(&mut self, request: &Request, now: f64) -> Reply {
        let site = request.step.site;
        let buffer = request.lines.first().map(|line| line.buffer);
        let demand = self.look_up(request);
        let unused = buffer.map_or(0.0, |buffer| self.note_yield(buffer, request.step, &demand));

        let mut accepted = now;
        let mut time = now;
        if request.action != Action::ScalarLoad {
            // The cache looks up one line in a cycle.
            let ideal = (f64::from(request.step.bytes) / self.parameters.l1_bytes_per_cycle).max(LEAST_ADDRESS_CYCLES);
            let cycles = ideal.max(request.lines.len() as f64);
            accepted = self.addresses.serve(now, cycles);
            self.addresses.waste(site, cycles - ideal);
            time = accepted + cycles;
        }
        let mut slowest = Bottleneck { cycles: time - now, cause: Cause::CacheBandwidth, queue: self.addresses };
        for (level, lines) in self.levels.iter_mut().zip([demand.l2, demand.far, demand.memory]) {
            if lines > 0.0 {
                let cycles = lines * level.line_cycles;
                let start = level.queue.serve(time, cycles);
                level.queue.waste(site, if request.action == Action::ScalarLoad { 0.0 } else { cycles * unused });
                if start + cycles - time > slowest.cycles {
                    slowest = Bottleneck { cycles: start + cycles - time, cause: level.cause, queue: level.queue };
                }
                time = start + cycles;
            }
        }
        if let (Action::Atomic, Some(buffer)) = (request.action, buffer) {
            let cycles = self.atomic_cycles(request, buffer);
            let end = self.atomics.serve(now, cycles) + cycles;
            if end > time {
                time = end;
                slowest = Bottleneck { cycles: end - now, cause: Cause::Atomics, queue: self.atomics };
            }
        }

        let done = (time + self.latency(request.action, &demand)).max(demand.earlier_arrival);
        for index in 0..self.missed.len() {
            let tag = self.missed[index];
            if let Some((_, arrival)) = self.first_cache(request.action).map(|cache| cache.touch(tag)) {
                *arrival = done;
            }
        }
        let needless = (time - now) * slowest.queue.wastefulness();
        let mut parts = [
            Blame { site, cause: Cause::MemoryLatency, cycles: done - time },
            Blame { site, cause: slowest.cause, cycles: time - now - needless },
            Blame { site: slowest.queue.waster, cause: Cause::Uncoalesced, cycles: needless },
        ];
        if buffer == Some(Line::SCRATCH) {
            parts = parts.map(|part| Blame { site, cause: Cause::Spills, ..part });
        }
        Reply { accepted, done, parts }
    }
}
