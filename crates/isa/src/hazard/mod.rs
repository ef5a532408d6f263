//! The one table of hazards: sequences of instructions that hardware does not keep apart by itself.
//!
//! A [`Rule`] speaks of instructions only through their [`Profile`]. This module holds the facts; following them along
//! the paths of a program is the `analysis` crate's job.

mod cdna;
mod cdna5;
mod cure;
mod interlock;
mod profile;
mod range;
mod rdna;

use std::sync::LazyLock;

pub use cure::{AluCounter, Cure};
pub use interlock::{Interlock, Scheduling};
pub use profile::{Profile, Use, kind, usage};
pub use range::{RegisterBits, RegisterRange, file};

use crate::target::{Generation, Target, WaveSize};

/// A class of instructions, and some of their registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Side {
    /// An instruction must have one of these [`kind`]s...
    pub kinds: u64,
    /// ...and none of these.
    pub except: u64,
    /// The registers that have one of these [`usage`]s. If this is not 0, the instruction must have such a register.
    pub usage: u16,
    /// The [`file`]s that they must lie in.
    pub files: u8,
    /// Both of those, as [`profile::summary`] gives them.
    summary: u64,
}

const fn any(kinds: u64) -> Side {
    Side { kinds, except: 0, usage: 0, files: 0, summary: 0 }
}

impl Side {
    const fn except(self, except: u64) -> Self {
        Self { except, ..self }
    }

    const fn using(self, usage: u16, files: u8) -> Self {
        Self { usage, files, summary: profile::summary(usage, files), ..self }
    }

    const fn reading(self, files: u8) -> Self {
        self.using(usage::READ, files)
    }

    const fn writing(self, files: u8) -> Self {
        self.using(usage::WRITE, files)
    }

    /// Whether the instruction is of this class, whatever its registers.
    #[inline]
    pub fn admits(&self, profile: &Profile) -> bool {
        profile.kinds & self.kinds != 0 && profile.kinds & self.except == 0
    }

    /// The instruction's registers that this side is about. There are none if it is of another class.
    #[inline]
    pub fn registers<'a>(&self, profile: &'a Profile) -> impl Iterator<Item = RegisterRange> + use<'a> {
        profile.registers(if self.admits(profile) { self.usage } else { 0 }, self.files)
    }

    /// Whether the instruction is of this class, and has such registers if any are asked for.
    #[inline]
    pub fn matches(&self, profile: &Profile) -> bool {
        self.admits(profile) && (self.usage == 0 || self.summary & profile.summary != 0)
    }
}

/// What must tie the second instruction to the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// Nothing.
    Always,
    /// They have a register in common.
    Overlap,
    /// They name the very same range.
    Same,
    /// They have a register in common, but not the same range.
    Shifted,
    /// They have a register in common, and different operations.
    OtherOperation,
    /// The second reads both the first's result and a later one. That one is written after [`Rule::via`], within
    /// [`Rule::distance`] of the first, and read within this distance of its own.
    WithLaterResult(u8),
}

/// An earlier read without which a write is harmless. It lasts until the wave ends, unless said otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Primer {
    /// The read.
    pub read: Side,
    /// It affects both registers of an aligned pair.
    pub in_pairs: bool,
    /// It affects only the next write.
    pub once: bool,
}

/// How much a rule is to be believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Code that breaks it is wrong.
    Required,
    /// Code that breaks it is wrong if page faults are replayed.
    UnderXnack,
    /// Only one of LLVM and the manual asks for it, or AMD's own code does without.
    Precaution,
}

/// The distance of a hazard that time does not end.
pub const UNBOUNDED: u8 = u8::MAX;

/// One hazard on one target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    /// Its name in reports. It is unique on a target.
    pub name: &'static str,
    /// The instruction that opens the hazard.
    pub first: Side,
    /// What ties the two together.
    pub link: Link,
    /// The instruction that must not come too soon.
    pub second: Side,
    /// How much must stand between them, if the first takes 2, 4, 8 or 16 passes.
    pub distances: [u8; 4],
    /// The instructions that add to the distance.
    pub counted: Side,
    /// Instructions that end the hazard at once. Under a primer, their registers must be primed too.
    pub ended_by: &'static [Side],
    /// Instructions of which the second ends it.
    pub ended_by_two: Option<Side>,
    /// An instruction that must stand between the two for there to be a hazard.
    pub via: Option<Side>,
    /// What must have happened before the first.
    pub primer: Option<Primer>,
    /// What to put before the second.
    pub cure: Cure,
    /// How much it is to be believed.
    pub standing: Standing,
    /// Whether LLVM's hazard passes know it, so that it can be compared with them.
    pub is_in_llvm: bool,
}

const fn rule(name: &'static str, first: Side, link: Link, second: Side) -> Rule {
    Rule {
        name,
        first,
        link,
        second,
        distances: [UNBOUNDED; 4],
        counted: any(kind::ANY),
        ended_by: &[],
        ended_by_two: None,
        via: None,
        primer: None,
        cure: Cure::WaitStates,
        standing: Standing::Required,
        is_in_llvm: true,
    }
}

impl Rule {
    /// How much must stand between `first` and the second instruction.
    #[inline]
    pub fn distance(&self, first: &Profile) -> u8 {
        self.distances[first.passes.max(2).ilog2() as usize - 1]
    }

    const fn precaution(self) -> Self {
        Self { standing: Standing::Precaution, ..self }
    }

    const fn not_in_llvm(self) -> Self {
        Self { is_in_llvm: false, ..self }
    }
}

/// The hazards of `target` for waves of this size. There are at most 64.
pub fn rules(target: Target, wave: WaveSize) -> &'static [Rule] {
    static RULES: LazyLock<[[Vec<Rule>; 2]; Target::ALL.len()]> = LazyLock::new(|| {
        Target::ALL.map(|target| {
            [WaveSize::Wave32, WaveSize::Wave64].map(|wave| match target.info().generation {
                Generation::Cdna2 => cdna::rules(0),
                Generation::Cdna3 => cdna::rules(1),
                Generation::Cdna4 => cdna::rules(2),
                Generation::Cdna5 => cdna5::rules(),
                Generation::Rdna3 => rdna::rdna3_rules(wave),
                Generation::Rdna35 => rdna::rdna35_rules(wave),
                Generation::Rdna4 => rdna::rdna4_rules(),
            })
        })
    });
    &RULES[target as usize][wave as usize]
}
