//! How the lanes of global accesses lie, relative to each other.
//!
//! An instruction's accesses mostly keep one shape while they move about. Knowing the shape, an access is a single
//! address, and its runs of bytes need not be worked out lane by lane again.

use std::{ops::Range, sync::Arc};

use rustc_hash::FxHashMap;
use wavetank_engine::{Access, lanes_of};

/// Once a thread knows this many, an access of any other shape is taken to be irregular.
const MOST_SHAPES: usize = 512;

type Offsets = [u32; 64];

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    lanes: u64,
    size: u32,
    /// From the least active lane's, and zero in the inactive lanes.
    offsets: Offsets,
}

pub struct Shape {
    key: Key,
    /// All ones in the active lanes.
    active: Offsets,
    /// A lane with the least offset, and how far above that the greatest is.
    least_lane: usize,
    spread: u32,
    /// The bytes that it covers, from its first, in order and with gaps between them.
    pub runs: Vec<Range<u64>>,
    /// Two lanes have the same address.
    pub has_collisions: bool,
}

impl Shape {
    fn new(key: Key) -> Self {
        let mut offsets: Vec<_> = lanes_of(key.lanes).map(|lane| key.offsets[lane]).collect();
        offsets.sort_unstable();
        let mut runs = Vec::<Range<u64>>::new();
        for start in offsets.iter().map(|&offset| u64::from(offset)) {
            let end = start + u64::from(key.size);
            match runs.last_mut() {
                Some(last) if last.end >= start => last.end = end,
                _ => runs.push(start..end),
            }
        }
        Self {
            active: std::array::from_fn(|lane| if key.lanes >> lane & 1 != 0 { u32::MAX } else { 0 }),
            least_lane: lanes_of(key.lanes).find(|&lane| key.offsets[lane] == 0).unwrap_or(0),
            spread: offsets[offsets.len() - 1],
            has_collisions: offsets.windows(2).any(|pair| pair[0] == pair[1]),
            runs,
            key,
        }
    }

    #[inline]
    fn fits(&self, access: &Access) -> bool {
        let least = access.offsets[self.least_lane % 64];
        let mut differences = 0;
        for lane in 0..64 {
            differences |= access.offsets[lane].wrapping_sub(least) & self.active[lane] ^ self.key.offsets[lane];
        }
        let wraps = least.checked_add(self.spread).is_none();
        differences == 0 && !wraps && access.lanes == self.key.lanes && access.size == self.key.size
    }

    /// The bytes from the first to the last of an access that has this shape.
    #[inline]
    pub fn span(&self, access: &Access) -> Range<u64> {
        let start = access.address(self.least_lane % 64);
        start..start.wrapping_add(u64::from(self.spread) + u64::from(self.key.size))
    }

    /// Whether all lanes have one address.
    pub fn is_uniform(&self) -> bool {
        self.spread == 0
    }
}

/// What one wave of a workgroup last did at one site.
#[derive(Default)]
pub struct Recent {
    pub shape: Option<Arc<Shape>>,
    /// Its place among a buffer's postponed reads. That is only a hint.
    pub series: usize,
}

#[derive(Default)]
pub struct Shapes {
    known: FxHashMap<Key, Arc<Shape>>,
    /// By site, and then by wave.
    recent: Vec<Vec<Recent>>,
}

impl Shapes {
    /// What is known of this access. It has a shape unless it is irregular.
    #[inline]
    pub fn of(&mut self, access: &Access, site: u32, wave: usize) -> &mut Recent {
        let site = site as usize;
        if self.recent.get(site).is_none_or(|waves| waves.len() <= wave) {
            self.make_room(site, wave);
        }
        if !self.recent[site][wave].shape.as_ref().is_some_and(|shape| shape.fits(access)) {
            self.recent[site][wave].shape = self.look_up(access);
        }
        &mut self.recent[site][wave]
    }

    #[cold]
    fn make_room(&mut self, site: usize, wave: usize) {
        self.recent.resize_with(self.recent.len().max(site + 1), Vec::new);
        self.recent[site].resize_with(wave + 1, Recent::default);
    }

    #[inline(never)]
    fn look_up(&mut self, access: &Access) -> Option<Arc<Shape>> {
        let least = lanes_of(access.lanes).map(|lane| access.offsets[lane]).min()?;
        let mut key = Key { lanes: access.lanes, size: access.size, offsets: [0; _] };
        lanes_of(access.lanes).for_each(|lane| key.offsets[lane] = access.offsets[lane] - least);
        if self.known.len() >= MOST_SHAPES {
            return self.known.get(&key).cloned();
        }
        Some(self.known.entry(key).or_insert_with_key(|key| Arc::new(Shape::new(key.clone()))).clone())
    }
}
