//! What a launch has found so far, by site, in terms of addresses.

use rustc_hash::FxHashMap;
use wavetank_engine::{Space, Wave};

use super::{plan::Plan, races::Doubt};
use crate::{Checks, Finding, Kind, Located, Source, Witness};

/// Turns a launch's addresses into words.
pub trait Scene {
    /// The kernel's name as it was written.
    fn kernel(&self) -> String;

    /// The instruction at a guest address, with no role or witness.
    fn locate(&self, address: u64) -> Located;

    /// A place in global memory, by its buffer and the argument that points to that.
    fn describe(&self, address: u64) -> String;

    /// The host's calls that made the launch.
    fn launched_at(&self) -> Vec<Source> {
        Vec::new()
    }

    /// Those that allocated the buffer at `address`.
    fn allocated_at(&self, _address: u64) -> Vec<Source> {
        Vec::new()
    }

    /// A place in any memory.
    fn place(&self, space: Space, address: u64) -> String {
        match space {
            Space::Global => self.describe(address),
            Space::Lds => format!("byte {address} of LDS"),
            Space::Scratch => format!("byte {address} of the lane's scratch"),
        }
    }
}

/// The first occurrence of a finding.
#[derive(Clone)]
pub struct Sighting {
    message: String,
    fix: String,
    parts: Vec<Party>,
    place: Option<(Space, u64)>,
}

/// An instruction that has a part in a finding.
#[derive(Clone)]
struct Party {
    role: String,
    address: u64,
    witness: Option<Witness>,
    /// The addresses of the calls that its wave was in.
    calls: Vec<u64>,
}

impl Sighting {
    pub fn new(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { message: message.into(), fix: fix.into(), parts: Vec::new(), place: None }
    }

    /// Adds an instruction that the running wave is at.
    pub fn by(mut self, role: impl Into<String>, plan: &Plan, wave: &Wave, lane: Option<usize>) -> Self {
        let lane = lane.filter(|_| !plan.is_scalar).map(|lane| lane as u32);
        let witness = Some(Witness::new(wave.position(), lane));
        self.parts.push(Party { role: role.into(), address: plan.address, witness, calls: wave.calls() });
        self
    }

    pub fn and(mut self, role: impl Into<String>, plan: &Plan, witness: Option<Witness>) -> Self {
        self.parts.push(Party { role: role.into(), address: plan.address, witness, calls: Vec::new() });
        self
    }

    pub fn at(self, space: Space, address: u64) -> Self {
        Self { place: Some((space, address)), ..self }
    }

    fn finding(&self, kind: Kind, count: u64, scene: &dyn Scene) -> Finding {
        let located = |Party { role, address, witness, calls }: &Party| Located {
            role: role.clone(),
            witness: *witness,
            calls: calls.iter().map(|&call| scene.locate(call)).collect(),
            ..scene.locate(*address)
        };
        let in_global_memory = self.place.filter(|&(space, _)| space == Space::Global);
        Finding {
            instructions: self.parts.iter().map(located).collect(),
            buffer: self.place.map(|(space, address)| scene.place(space, address)),
            count,
            launched_at: scene.launched_at(),
            allocated_at: in_global_memory.map(|(_, address)| scene.allocated_at(address)).unwrap_or_default(),
            ..Finding::new(kind, scene.kernel(), &self.message, &self.fix)
        }
    }
}

struct Entry {
    kind: Kind,
    sites: [u32; 2],
    sighting: Sighting,
    /// Its occurrences, and those of them that have not been passed on.
    count: u64,
    untold: u64,
    has_been_told: bool,
    /// What could yet make a note of it.
    doubt: Option<Doubt>,
}

impl Entry {
    fn occur(&mut self, times: u64) {
        self.count += times;
        self.untold += times;
    }
}

/// Why something that looked like an error is only a note.
pub struct Acquittal {
    pub kind: Kind,
    /// Ends the message.
    pub reason: &'static str,
    pub fix: &'static str,
}

/// How often each entry of a log occurred over some time, if at all.
pub struct Occurrences(Vec<Gain>);

struct Gain {
    /// The entry's place in the log.
    index: usize,
    times: u64,
}

pub struct Log {
    /// A check has looked at data, or at global memory's past. What it concluded may not hold for another workgroup.
    pub depends_on_data: bool,
    checks: Checks,
    sites: FxHashMap<(Kind, [u32; 2]), usize>,
    entries: Vec<Entry>,
    /// The entries that there were at the last look, and the looks so far.
    known: usize,
    looks: u64,
}

impl Log {
    pub fn new(checks: Checks) -> Self {
        Self { depends_on_data: false, checks, sites: FxHashMap::default(), entries: Vec::new(), known: 0, looks: 0 }
    }

    /// Counts an occurrence between two sites, and describes it if it is the first.
    pub fn add(&mut self, kind: Kind, sites: [u32; 2], describe: impl FnOnce() -> Sighting) {
        self.count(kind, sites, describe);
    }

    /// The same for a race that may turn out to be harmless.
    pub fn suspect(&mut self, kind: Kind, sites: [u32; 2], doubt: Doubt, describe: impl FnOnce() -> Sighting) {
        if let Some(entry) = self.count(kind, sites, describe) {
            entry.doubt.get_or_insert(doubt).join(doubt);
        }
    }

    fn count(&mut self, kind: Kind, sites: [u32; 2], describe: impl FnOnce() -> Sighting) -> Option<&mut Entry> {
        if !kind.is_among(self.checks) {
            return None;
        }
        let index = *self.sites.entry((kind, sites)).or_insert(self.entries.len());
        if index == self.entries.len() {
            let sighting = describe();
            self.entries.push(Entry { kind, sites, sighting, count: 0, untold: 0, has_been_told: false, doubt: None });
        }
        self.entries[index].occur(1);
        Some(&mut self.entries[index])
    }

    /// How many different things it has.
    pub fn sightings(&self) -> usize {
        self.entries.len()
    }

    pub fn has(&self, kind: Kind, sites: [u32; 2]) -> bool {
        self.sites.contains_key(&(kind, sites))
    }

    /// The count of each entry so far.
    pub fn counts(&self) -> Vec<u64> {
        self.entries.iter().map(|entry| entry.count).collect()
    }

    /// What has occurred since the log had `counts`.
    pub fn since(&self, counts: &[u64]) -> Occurrences {
        let gain =
            |(index, entry): (usize, &Entry)| Gain { index, times: entry.count - counts.get(index).unwrap_or(&0) };
        Occurrences(self.entries.iter().enumerate().map(gain).filter(|gain| gain.times > 0).collect())
    }

    pub fn repeat(&mut self, occurrences: &Occurrences) {
        occurrences.0.iter().for_each(|gain| self.entries[gain.index].occur(gain.times));
    }

    /// Passes what is new on to the log of the whole launch.
    pub fn hand_over(&mut self, to: &mut Self) {
        for own in self.entries.iter_mut().filter(|entry| entry.untold > 0) {
            let Some(entry) = to.count(own.kind, own.sites, || own.sighting.clone()) else { continue };
            entry.occur(std::mem::take(&mut own.untold) - 1);
            if let Some(doubt) = own.doubt {
                entry.doubt.get_or_insert(doubt).join(doubt);
            }
        }
    }

    /// What has not been told. An acquittal holds only once the launch is over, and repeats are kept until then too.
    pub fn drain(
        &mut self,
        scene: &dyn Scene,
        is_over: bool,
        acquit: impl Fn(&Doubt) -> Option<Acquittal>,
    ) -> Vec<Finding> {
        self.looks += 1;
        // Old doubts are weighed ever more rarely, since a long launch has many looks.
        let first = if is_over || self.looks.is_power_of_two() { 0 } else { self.known };
        self.known = self.entries.len();
        let mut findings = Vec::new();
        for entry in self.entries[first..].iter_mut().filter(|it| it.untold > 0 && (is_over || !it.has_been_told)) {
            let acquittal = entry.doubt.as_ref().filter(|_| !entry.has_been_told).and_then(&acquit);
            if acquittal.is_some() && !is_over {
                continue;
            }
            entry.has_been_told = true;
            let mut finding = entry.sighting.finding(entry.kind, std::mem::take(&mut entry.untold), scene);
            if let Some(Acquittal { kind, reason, fix }) = acquittal {
                finding.kind = kind;
                finding.message += reason;
                fix.clone_into(&mut finding.fix);
            }
            findings.push(finding);
        }
        findings
    }
}
