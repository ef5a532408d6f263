//! The checks, and the kinds of thing that each finds.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A check that can be turned on by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Check {
    Waits,
    Races,
    Uninit,
    Memory,
    Barriers,
    Hangs,
    Hazards,
    /// Instructions that the target forbids or gets wrong, and descriptors that do not fit their code.
    Legality,
    /// Where stored NaNs and infinities come from. Right programs can make them, so it is not among [`Checks::ALL`].
    Nans,
}

const CHECKS: [(Check, &str); 9] = [
    (Check::Waits, "waits"),
    (Check::Races, "races"),
    (Check::Uninit, "uninit"),
    (Check::Memory, "memory"),
    (Check::Barriers, "barriers"),
    (Check::Hangs, "hangs"),
    (Check::Hazards, "hazards"),
    (Check::Legality, "legality"),
    (Check::Nans, "nans"),
];

/// A set of checks. Its text is `all`, or names joined by commas.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checks(u16);

impl Checks {
    /// Every check for bugs.
    pub const ALL: Self = Self((1 << Check::Nans as u8) - 1);

    /// Whether `check` is on.
    pub fn has(self, check: Check) -> bool {
        self.0 >> check as u8 & 1 != 0
    }

    /// These, less `check`.
    pub fn without(self, check: Check) -> Self {
        Self(self.0 & !(1 << check as u8))
    }

    /// Whether none is on.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl FromStr for Checks {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.split(',').map(str::trim).try_fold(Self(0), |checks, name| {
            match CHECKS.iter().find(|&&(_, known)| known == name) {
                Some(&(check, _)) => Ok(Self(checks.0 | 1 << check as u8)),
                None if name == "all" => Ok(Self(checks.0 | Self::ALL.0)),
                None => {
                    Err(format!("there is no check {name:?}; there are {}", CHECKS.map(|(_, name)| name).join(", ")))
                }
            }
        })
    }
}

/// What was found. Reports and suppressions use these names, in kebab case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum Kind {
    MissingWait,
    LdsRace,
    GlobalRace,
    Uninitialised,
    OutOfRange,
    UseAfterFree,
    Barrier,
    Hang,
    Hazard,
    IllegalInstruction,
    Descriptor,
    Fault,
    FlagAccess,
    SameValue,
    Leak,
    LaunchRace,
    PossibleRace,
    UnusedRace,
    LaneRace,
    LaneConflict,
    InactiveLane,
    BeyondView,
    CutOff,
    HostAccess,
    HostRace,
    UnwrittenRead,
    InvalidFree,
    Unfinished,
    Erratum,
    NonFinite,
    PeerRace,
    NarrowScope,
}

struct Facts {
    kind: Kind,
    name: &'static str,
    /// The check that looks for it, unless it is always found.
    check: Option<Check>,
    summary: &'static str,
}

const fn facts(kind: Kind, name: &'static str, check: Option<Check>, summary: &'static str) -> Facts {
    Facts { kind, name, check, summary }
}

/// In the order of [`Kind`].
const KINDS: [Facts; 32] = [
    facts(
        Kind::MissingWait,
        "missing-wait",
        Some(Check::Waits),
        "A register or LDS byte is used while a memory operation owns it",
    ),
    facts(Kind::LdsRace, "lds-race", Some(Check::Races), "Nothing orders two waves' accesses to LDS"),
    facts(Kind::GlobalRace, "global-race", Some(Check::Races), "Nothing orders two waves' accesses to global memory"),
    facts(
        Kind::Uninitialised,
        "uninitialised",
        Some(Check::Uninit),
        "A value that was never set reaches a store, an address or a branch",
    ),
    facts(Kind::OutOfRange, "out-of-range", Some(Check::Memory), "An access is outside its buffer, LDS or scratch"),
    facts(Kind::UseAfterFree, "use-after-free", Some(Check::Memory), "An access is to a buffer that has been freed"),
    facts(Kind::Barrier, "barrier", Some(Check::Barriers), "Not every wave of a workgroup reaches a barrier"),
    facts(Kind::Hang, "hang", Some(Check::Hangs), "A launch does not end"),
    facts(Kind::Hazard, "hazard", Some(Check::Hazards), "Two instructions are closer than the hardware allows"),
    facts(Kind::IllegalInstruction, "illegal-instruction", Some(Check::Legality), "The target forbids an instruction"),
    facts(Kind::Descriptor, "descriptor", Some(Check::Legality), "A kernel's descriptor does not fit its code"),
    facts(Kind::Fault, "fault", None, "A launch was stopped by a trap or by something unsupported"),
    facts(Kind::FlagAccess, "flag-access", Some(Check::Races), "An unordered access that may be an atomic one"),
    facts(Kind::SameValue, "same-value", Some(Check::Races), "Unordered writes of one value to one place"),
    facts(Kind::Leak, "leak", Some(Check::Memory), "A buffer was never freed"),
    facts(
        Kind::LaunchRace,
        "launch-race",
        Some(Check::Races),
        "Nothing orders two launches, copies or fills that share bytes",
    ),
    facts(Kind::PossibleRace, "possible-race", Some(Check::Races), "Nothing orders two tasks that may share bytes"),
    facts(Kind::UnusedRace, "unused-race", Some(Check::Races), "A read races with a write, and its value is not used"),
    facts(Kind::LaneRace, "lane-race", Some(Check::Races), "Lanes of one wave each load, change and store one place"),
    facts(Kind::LaneConflict, "lane-conflict", Some(Check::Races), "Lanes store different values to one place"),
    facts(Kind::InactiveLane, "inactive-lane", Some(Check::Uninit), "A value comes from a lane that is switched off"),
    facts(Kind::BeyondView, "beyond-view", Some(Check::Memory), "A store is outside the view that was passed"),
    facts(Kind::CutOff, "cut-off", Some(Check::Memory), "A range check drops an access that is within its buffer"),
    facts(Kind::HostAccess, "host-access", Some(Check::Memory), "The host reads or writes device memory directly"),
    facts(Kind::HostRace, "host-race", Some(Check::Races), "The host changes pinned memory that a copy may still read"),
    facts(Kind::UnwrittenRead, "unwritten-read", Some(Check::Uninit), "The host gets bytes that were never written"),
    facts(Kind::InvalidFree, "invalid-free", Some(Check::Memory), "A buffer is freed twice, or was never allocated"),
    facts(Kind::Unfinished, "unfinished", None, "A process ended with launches that could not run to their end"),
    facts(Kind::Erratum, "erratum", Some(Check::Legality), "The code has a form that the GPU is known to get wrong"),
    facts(Kind::NonFinite, "non-finite", Some(Check::Nans), "A NaN or an infinity that the kernel has made is stored"),
    facts(Kind::PeerRace, "peer-race", Some(Check::Races), "Two GPUs access the same bytes, and nothing orders them"),
    facts(Kind::NarrowScope, "narrow-scope", Some(Check::Races), "An atomic or a fence does not reach another GPU"),
];

impl Kind {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        KINDS.iter().map(|facts| facts.kind)
    }

    /// Its name in reports.
    pub fn name(self) -> &'static str {
        KINDS[self as usize].name
    }

    /// Whether one of `checks` looks for it.
    pub fn is_among(self, checks: Checks) -> bool {
        KINDS[self as usize].check.is_none_or(|check| checks.has(check))
    }

    pub(super) fn summary(self) -> &'static str {
        KINDS[self as usize].summary
    }

    /// A note does not fail a run.
    pub fn is_note(self) -> bool {
        use Kind::*;
        matches!(
            self,
            FlagAccess
                | SameValue
                | Leak
                | PossibleRace
                | UnusedRace
                | LaneConflict
                | InactiveLane
                | CutOff
                | UnwrittenRead
        )
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_has_one_name_in_text_and_json() {
        for (index, kind) in Kind::all().enumerate() {
            assert_eq!((kind as usize, serde_json::json!(kind)), (index, kind.name().into()));
        }
    }

    #[test]
    fn checks_are_chosen_by_name() {
        let checks: Checks = "waits, races".parse().unwrap();
        assert!(checks.has(Check::Races) && !checks.has(Check::Uninit));
        assert!("wait".parse::<Checks>().unwrap_err().contains("\"wait\"; there are waits"));
    }
}
