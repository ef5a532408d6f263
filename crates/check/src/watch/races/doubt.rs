//! Races that look harmless, and the evidence that settles them: the source, and the stores that each wave went on to make.

use crate::{
    Kind, Scene,
    report::Wording,
    watch::{
        dependents::Route,
        log::Acquittal,
        plan::{Plans, Table},
    },
};

/// What could make a race between two sites a note.
#[derive(Clone, Copy)]
pub struct Doubt {
    /// The site that only reads, if one does.
    pub(super) load: Option<u32>,
    /// A bit for each number that a reading wave had in its workgroup.
    pub(super) readers: u32,
    /// `None` if no atomics would compile to these two accesses.
    pub(super) atomics: Option<MaybeAtomic>,
}

#[derive(Clone, Copy)]
pub(super) struct MaybeAtomic {
    /// The sites whose code would be the same if they were plain.
    pub unmarked: [Option<u32>; 2],
    /// The verdict where the source does not tell.
    pub is_likely: bool,
}

impl Doubt {
    /// Takes in another occurrence.
    pub fn join(&mut self, other: Self) {
        self.readers |= other.readers;
        let both = self.atomics.zip(other.atomics);
        self.atomics = both.map(|(ours, theirs)| MaybeAtomic { is_likely: ours.is_likely && theirs.is_likely, ..ours });
    }
}

/// For each site, a bit for each number that a wave had which wrote to shared memory there.
#[derive(Default)]
pub struct Stores(Vec<u32>);

impl Stores {
    #[inline]
    pub fn add(&mut self, site: u32, wave: usize) {
        if self.0.len() <= site as usize {
            self.0.resize(site as usize + 1, 0);
        }
        self.0[site as usize] |= 1 << wave;
    }

    /// Takes in another thread's.
    pub fn join(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(ours, theirs)| *ours |= theirs);
    }

    fn sites_of(&self, waves: u32) -> impl Iterator<Item = u32> {
        (0..).zip(&self.0).filter(move |&(_, writers)| writers & waves != 0).map(|(site, _)| site)
    }
}

pub struct Evidence<'a> {
    pub scene: &'a dyn Scene,
    pub table: &'a Table,
    pub plans: &'a Plans,
    pub stores: &'a Stores,
}

impl Evidence<'_> {
    pub fn acquit(&self, doubt: &Doubt) -> Option<Acquittal> {
        if doubt.atomics.is_some_and(|atomics| self.may_be_atomic(atomics)) {
            return Some(Acquittal {
                kind: Kind::FlagAccess,
                reason: ", unless both are atomic, which would compile to the same",
                fix: "none if both are atomic in the source",
            });
        }
        doubt.load.filter(|&load| !self.is_used(load, doubt.readers)).map(|_| Acquittal {
            kind: Kind::UnusedRace,
            reason: ", but the value that is read is not used",
            fix: "none; a mask on the load would do away with it",
        })
    }

    fn may_be_atomic(&self, MaybeAtomic { unmarked, is_likely }: MaybeAtomic) -> bool {
        // Triton's columns are not those of a call, and its LDS has no source at all.
        let wording =
            |site| if self.plans.makers.triton { Wording::Unknown } else { self.table[site].wording(self.scene) };
        unmarked.into_iter().flatten().all(|site| match wording(site) {
            Wording::Atomic => true,
            Wording::Plain => false,
            Wording::Unknown => is_likely,
        })
    }

    fn is_used(&self, load: u32, readers: u32) -> bool {
        let dependents = self.table[load].dependents(self.plans, Route::Any);
        // Triton's spare waves take the same branches as the others, and store nothing whichever way those go.
        dependents.escapes
            || dependents.steers && !self.plans.makers.triton
            || self.stores.sites_of(readers).any(|site| dependents.stores.contains(&self.table[site].address))
    }
}
