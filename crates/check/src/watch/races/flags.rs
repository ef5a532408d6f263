//! What atomics carry from the waves that write them to those that read them.

use rustc_hash::FxHashMap;
use wavetank_engine::{Access, lanes_of};

use super::clock::{Foreign, View};

/// An access to more places than this shares one release with all such accesses. That may hide a race, but keeps a
/// scatter of atomics from costing a join for each lane.
const MOST_PLACES: usize = 8;

#[derive(Clone, Default)]
pub struct Release {
    /// For the workgroup that wrote last.
    pub near: Option<(u32, View)>,
    /// For the others.
    pub far: Foreign,
}

impl Release {
    fn join(&mut self, other: &Self) {
        self.far.join(&other.far);
        match (&mut self.near, &other.near) {
            (Some((ours, view)), Some((theirs, other))) if ours == theirs => view.join(other),
            (near, other) => near.clone_from(other),
        }
    }
}

/// The distinct dwords that an access starts at, or none if there are many.
pub fn places(access: &Access) -> Option<Vec<u64>> {
    let mut places = Vec::new();
    for place in lanes_of(access.lanes).map(|lane| access.address(lane) / 4) {
        if places.len() == MOST_PLACES && !places.contains(&place) {
            return None;
        } else if !places.contains(&place) {
            places.push(place);
        }
    }
    Some(places)
}

#[derive(Default)]
pub struct Flags {
    at: FxHashMap<u64, Release>,
    scattered: Release,
    everything: Release,
}

impl Flags {
    pub fn is_empty(&self) -> bool {
        self.everything.near.is_none()
    }

    /// An update continues the releases before it, and a store does not. A store that only may be atomic does not
    /// count among the scattered ones, or all data would.
    pub fn publish(&mut self, places: Option<&[u64]>, release: &Release, updates: bool, is_atomic: bool) {
        self.everything.join(release);
        if places.is_none() && is_atomic {
            self.scattered.join(release);
        }
        for &place in places.unwrap_or_default() {
            let entry = self.at.entry(place).or_default();
            if updates { entry.join(release) } else { entry.clone_from(release) }
        }
    }

    pub fn read<'a>(&'a self, places: Option<&'a [u64]>) -> impl Iterator<Item = &'a Release> {
        let shared = if places.is_some() { &self.scattered } else { &self.everything };
        places.unwrap_or_default().iter().filter_map(|place| self.at.get(place)).chain([shared])
    }
}
