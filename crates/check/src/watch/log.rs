//! What a launch has found so far, by site, in terms of addresses.

use rustc_hash::FxHashMap;
use wavetank_engine::{Space, Wave};

use super::plan::Plan;
use crate::{Checks, Finding, Kind, Located, Witness};

/// Turns a launch's addresses into words.
pub trait Scene {
    /// The kernel's name as it was written.
    fn kernel(&self) -> String;

    /// The instruction at a guest address, with no role or witness.
    fn locate(&self, address: u64) -> Located;

    /// A place in global memory, by its buffer and the argument that points to that.
    fn describe(&self, address: u64) -> String;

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
pub struct Sighting {
    message: String,
    fix: String,
    parts: Vec<Party>,
    place: Option<(Space, u64)>,
}

/// An instruction that has a part in a finding.
struct Party {
    role: String,
    address: u64,
    witness: Option<Witness>,
}

impl Sighting {
    pub fn new(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { message: message.into(), fix: fix.into(), parts: Vec::new(), place: None }
    }

    /// Adds an instruction that the running wave is at.
    pub fn by(self, role: impl Into<String>, plan: &Plan, wave: &Wave, lane: Option<usize>) -> Self {
        let lane = lane.filter(|_| !plan.is_scalar).map(|lane| lane as u32);
        self.and(role, plan, Some(Witness::new(wave.position(), lane)))
    }

    pub fn and(mut self, role: impl Into<String>, plan: &Plan, witness: Option<Witness>) -> Self {
        self.parts.push(Party { role: role.into(), address: plan.address, witness });
        self
    }

    pub fn at(self, space: Space, address: u64) -> Self {
        Self { place: Some((space, address)), ..self }
    }
}

struct Entry {
    kind: Kind,
    sighting: Sighting,
    untold: u64,
}

pub struct Log {
    checks: Checks,
    sites: FxHashMap<(Kind, [u32; 2]), usize>,
    entries: Vec<Entry>,
    told: usize,
}

impl Log {
    pub fn new(checks: Checks) -> Self {
        Self { checks, sites: FxHashMap::default(), entries: Vec::new(), told: 0 }
    }

    /// Counts an occurrence between two sites, and describes it if it is the first.
    pub fn add(&mut self, kind: Kind, sites: [u32; 2], describe: impl FnOnce() -> Sighting) {
        if kind.is_among(self.checks) {
            let index = *self.sites.entry((kind, sites)).or_insert(self.entries.len());
            if index == self.entries.len() {
                self.entries.push(Entry { kind, sighting: describe(), untold: 0 });
            }
            self.entries[index].untold += 1;
        }
    }

    pub fn drain(&mut self, scene: &dyn Scene, with_repeats: bool) -> Vec<Finding> {
        let first = if with_repeats { 0 } else { self.told };
        self.told = self.entries.len();
        let tell = |Entry { kind, sighting, untold }: &mut Entry| {
            let located = |Party { role, address, witness }: &Party| Located {
                role: role.clone(),
                witness: *witness,
                ..scene.locate(*address)
            };
            Finding {
                instructions: sighting.parts.iter().map(located).collect(),
                buffer: sighting.place.map(|(space, address)| scene.place(space, address)),
                count: std::mem::take(untold),
                ..Finding::new(*kind, scene.kernel(), &sighting.message, &sighting.fix)
            }
        };
        self.entries[first..].iter_mut().filter(|entry| entry.untold > 0).map(tell).collect()
    }
}
