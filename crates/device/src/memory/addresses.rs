//! Where allocations lie in the device's address space.
//!
//! The host's allocator packs memory closely and reuses it at once, which would hide overruns and stale pointers. So a
//! cursor moves through a large unused range and wraps at its end, which keeps a freed address unused for as long as
//! possible. The spacing shrinks only when so many allocations are alive that it would fill the range.
//!
//! An index that has wrapped in 32 bits is off by 2^32 elements, which is a power of two of bytes. Small allocations
//! therefore start at multiples of three times a power of two, and fill at most the first third of that distance: such
//! an error leads to the second or the last third. Large ones have a range of their own, and lie further apart than
//! any 32-bit index of 16-byte elements can reach.

use std::{
    ops::Range,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use wavetank_engine::AddressSpace;
use wavetank_system::lock;

const NARROWEST_GAP: u64 = 4 << 10;

struct Zone {
    /// Linux gives programs nothing here unless they ask.
    addresses: Range<u64>,
    widest_gap: u64,
    /// Nothing is placed below this until the range has been used up.
    cursor: Mutex<u64>,
    live: AtomicU64,
}

impl Zone {
    fn new(addresses: Range<u64>, widest_gap: u64) -> Self {
        Self { addresses, widest_gap, cursor: Mutex::new(0), live: AtomicU64::new(0) }
    }

    /// Slots of three gaps each get at most half of the range.
    fn gap(&self) -> u64 {
        let share = (self.addresses.end - self.addresses.start) / 6 / self.live.load(Relaxed).max(1);
        1 << share.clamp(NARROWEST_GAP, self.widest_gap).ilog2()
    }

    /// The start of a slot, with a gap below it, and `size` bytes and another gap above it.
    fn choose(&self, space: &AddressSpace, size: u64) -> Option<u64> {
        let gap = self.gap();
        let mut cursor = lock(&self.cursor);
        let mut has_wrapped = false;
        loop {
            let address = (*cursor).max(self.addresses.start).next_multiple_of(3 * gap);
            let end = address.checked_add(size)?.checked_add(gap)?;
            if end > self.addresses.end {
                if has_wrapped {
                    return None;
                }
                has_wrapped = true;
                *cursor = self.addresses.start;
                continue;
            }
            let [below, _] = space.neighbours(end - 1);
            match below.filter(|below| below.end() + gap > address) {
                Some(obstacle) => *cursor = obstacle.end() + gap,
                None => {
                    *cursor = end;
                    return Some(address);
                }
            }
        }
    }
}

pub(super) struct Addresses {
    small: Zone,
    large: Zone,
}

impl Default for Addresses {
    fn default() -> Self {
        Self {
            small: Zone::new(0x3000 << 32..0x5000 << 32, 64 << 20),
            large: Zone::new(0x1100 << 32..0x3000 << 32, 64 << 30),
        }
    }
}

impl Addresses {
    pub fn choose(&self, space: &AddressSpace, size: u64) -> Option<u64> {
        let zone = if size <= self.small.widest_gap { &self.small } else { &self.large };
        zone.choose(space, size)
    }

    /// Counts an allocation that has come, with 1, or gone, with -1.
    pub fn count(&self, address: u64, change: i64) {
        for zone in [&self.small, &self.large].into_iter().filter(|zone| zone.addresses.contains(&address)) {
            zone.live.fetch_add(change as u64, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use wavetank_engine::{Permission, Region};

    use super::*;

    /// Places allocations of these sizes, none of which may be touched.
    fn place(sizes: impl Iterator<Item = u64>) -> (AddressSpace, Vec<Range<u64>>) {
        let space = AddressSpace::default();
        let addresses = Addresses::default();
        let mut placed = Vec::new();
        for size in sizes {
            let address = addresses.choose(&space, size).unwrap();
            // SAFETY: no kernel runs in this space.
            space.map(unsafe { Region::new(address, std::ptr::null_mut(), size, Permission::Write, ()) }).unwrap();
            addresses.count(address, 1);
            placed.push(address..address + size);
        }
        (space, placed)
    }

    #[test]
    fn gaps_shrink_only_when_many_allocations_are_alive() {
        let (_, mut placed) = place(std::iter::repeat_n(4, 300_000));
        let least_gap = |some: &mut [Range<u64>]| {
            some.sort_unstable_by_key(|range| range.start);
            some.windows(2).map(|pair| pair[1].start - pair[0].end).min().unwrap()
        };
        assert!(least_gap(&mut placed[..80_000]) >= 128 << 20);
        assert!(least_gap(&mut placed) >= 16 << 20);
    }

    #[test]
    fn an_index_that_wraps_in_32_bits_reaches_no_other_allocation() {
        let mut random = fastrand::Rng::with_seed(1);
        let sizes: Vec<_> = (0..2000).map(|index| random.u64(1..1 << if index % 40 == 0 { 35 } else { 26 })).collect();
        let (space, placed) = place(sizes.into_iter());
        for range in placed {
            for element_size in [1, 2, 4, 8, 16] {
                let meant = random.u64(range.clone());
                for wrong in [meant - (element_size << 32), meant + (element_size << 32)] {
                    assert!(space.find(wrong).is_none() || range.contains(&wrong), "{wrong:#x} from {range:x?}");
                }
            }
        }
    }
}
