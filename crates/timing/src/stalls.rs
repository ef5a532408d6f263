//! The accounts of where the waves' time has gone.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

use crate::Cause;

/// A timeline ends after so many.
const MOST_SPANS: usize = 200_000;

/// Cycles of waves, for each cause.
#[derive(Clone, Copy, Debug, Default)]
pub struct ByCause([f64; Cause::ALL.len()]);

impl Index<Cause> for ByCause {
    type Output = f64;

    fn index(&self, cause: Cause) -> &f64 {
        &self.0[cause as usize]
    }
}

impl IndexMut<Cause> for ByCause {
    fn index_mut(&mut self, cause: Cause) -> &mut f64 {
        &mut self.0[cause as usize]
    }
}

impl ByCause {
    /// Those that are not zero.
    pub fn iter(&self) -> impl Iterator<Item = (Cause, f64)> {
        Cause::ALL.iter().copied().zip(self.0).filter(|&(_, cycles)| cycles > 0.0)
    }

    /// Adds another's.
    pub fn add(&mut self, other: &Self) {
        other.iter().for_each(|(cause, cycles)| self[cause] += cycles);
    }

    /// Over all causes.
    pub fn total(&self) -> f64 {
        self.0.iter().sum()
    }

    /// The cause with the most.
    pub fn worst(&self) -> Option<Cause> {
        self.iter().max_by(|(_, one), (_, other)| one.total_cmp(other)).map(|(cause, _)| cause)
    }
}

/// A part of a delay.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Blame {
    /// The instruction that it is put down to.
    pub site: u32,
    pub cause: Cause,
    /// Its weight among the parts.
    pub cycles: f64,
}

/// A stretch of one wave's time.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// The wave's place on the unit.
    pub slot: usize,
    /// In cycles.
    pub start: f64,
    /// Likewise.
    pub end: f64,
    /// The instruction that it is at.
    pub site: u32,
    /// What it mostly does.
    pub cause: Cause,
}

/// Where the time of one unit's waves has gone.
#[derive(Clone, Debug, Default)]
pub struct Stalls {
    /// For each site, the time that waves have spent at it.
    pub spent: Vec<ByCause>,
    /// For each site, the time that it has cost, there or at a wait.
    pub caused: Vec<ByCause>,
    /// For a wait and an access, the time that the first has waited for the second.
    pub awaited: FxHashMap<(u32, u32), f64>,
    /// The first workgroups' time.
    pub timeline: Vec<Span>,
    pub(crate) keeps_timeline: bool,
}

/// A wave at an instruction.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub slot: usize,
    pub site: u32,
    pub now: f64,
}

impl Stalls {
    pub(crate) fn new(sites: usize) -> Self {
        let nothing = vec![ByCause::default(); sites];
        Self { spent: nothing.clone(), caused: nothing, keeps_timeline: true, ..Self::default() }
    }

    /// Moves a wave on to `until`, for a cause of its own instruction's.
    #[inline]
    pub(crate) fn pass(&mut self, moment: &mut Moment, until: f64, cause: Cause) {
        self.share(moment, until, &[Blame { site: moment.site, cause, cycles: 1.0 }]);
    }

    /// Moves a wave on to `until`, and divides the time as `parts` are divided.
    #[inline]
    pub(crate) fn share(&mut self, moment: &mut Moment, until: f64, parts: &[Blame]) {
        let Moment { slot, site, now } = *moment;
        if until <= now {
            return;
        }
        let scale = (until - now) / parts.iter().map(|part| part.cycles).sum::<f64>();
        for part in parts {
            self.spent[site as usize][part.cause] += part.cycles * scale;
            self.caused[part.site as usize][part.cause] += part.cycles * scale;
        }
        if self.keeps_timeline {
            let main = parts.iter().max_by(|one, other| one.cycles.total_cmp(&other.cycles));
            self.timeline.extend(main.map(|main| Span { slot, start: now, end: until, site, cause: main.cause }));
            self.keeps_timeline = self.timeline.len() < MOST_SPANS;
        }
        moment.now = until;
    }

    /// Over all sites.
    pub fn total(&self) -> ByCause {
        let mut total = ByCause::default();
        self.spent.iter().for_each(|site| total.add(site));
        total
    }
}
