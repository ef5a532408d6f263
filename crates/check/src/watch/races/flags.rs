//! What atomics carry from the waves that write them to those that read them.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetank_engine::{Access, lanes_of};

use super::clock::{Foreign, View};
use crate::watch::footprint::Piece;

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
    /// All of those two.
    everything: Release,
    /// By line, for stores to many places that only may be atomic. Most are data, which must not order anything else.
    stored: FxHashMap<u64, Arc<Release>>,
}

impl Flags {
    pub fn is_empty(&self) -> bool {
        self.everything.near.is_none() && self.stored.is_empty()
    }

    /// An update continues the releases before it, and a store does not.
    pub fn publish(&mut self, places: Option<&[u64]>, release: &Release, updates: bool) {
        self.everything.join(release);
        if places.is_none() {
            self.scattered.join(release);
        }
        for &place in places.unwrap_or_default() {
            let entry = self.at.entry(place).or_default();
            if updates { entry.join(release) } else { entry.clone_from(release) }
        }
    }

    pub fn publish_in_lines(&mut self, pieces: &[Piece], release: Release) {
        let release = Arc::new(release);
        for piece in pieces {
            match self.stored.get_mut(&piece.line) {
                Some(earlier) if piece.bytes != u64::MAX => Arc::make_mut(earlier).join(&release),
                _ => _ = self.stored.insert(piece.line, release.clone()),
            }
        }
    }

    pub fn at(&self, place: u64) -> Option<&Release> {
        self.at.get(&place)
    }

    pub fn read<'a>(&'a self, places: Option<&'a [u64]>, pieces: &'a [Piece]) -> impl Iterator<Item = &'a Release> {
        let shared = if places.is_some() { &self.scattered } else { &self.everything };
        let stored = pieces.iter().filter_map(|piece| self.stored.get(&piece.line)).map(|release| &**release);
        places.unwrap_or_default().iter().filter_map(|place| self.at.get(place)).chain(stored).chain([shared])
    }
}
