//! Where tensors lie in the device's address space.
//!
//! The host's allocator packs tensors closely and reuses their memory at once, which would hide overruns and stale
//! pointers. So kernels see each at an address of its own. A cursor moves through a large unused range and wraps at its
//! end, which keeps a freed address unused for as long as possible. The gap around a tensor shrinks only when so many
//! are alive that wide gaps would fill the range.

use std::ops::Range;

use wavetank_engine::AddressSpace;

/// Linux gives programs nothing here unless they ask.
const ADDRESSES: Range<u64> = 0x2000 << 32..0x5000 << 32;
const WIDEST_GAP: u64 = 256 << 20;
const NARROWEST_GAP: u64 = 4 << 10;

#[derive(Default)]
pub(super) struct TensorAddresses {
    /// No tensor is placed below this until the range has been used up.
    cursor: u64,
    pub live: u64,
}

impl TensorAddresses {
    /// A small tensor takes two gaps, its own slot and the one after it. Together they get half of the range.
    fn gap(&self) -> u64 {
        let share = (ADDRESSES.end - ADDRESSES.start) / 4 / self.live.max(1);
        1 << share.clamp(NARROWEST_GAP, WIDEST_GAP).ilog2()
    }

    /// An address with a gap below it, and `size` bytes and another gap above it.
    pub fn choose(&mut self, space: &AddressSpace, size: u64) -> Option<u64> {
        let gap = self.gap();
        let mut has_wrapped = false;
        loop {
            let address = self.cursor.max(ADDRESSES.start).next_multiple_of(gap);
            let end = address.checked_add(size)?.checked_add(gap)?;
            if end > ADDRESSES.end {
                if has_wrapped {
                    return None;
                }
                has_wrapped = true;
                self.cursor = ADDRESSES.start;
                continue;
            }
            let [below, _] = space.neighbours(end - 1);
            match below.filter(|below| below.end() + gap > address) {
                Some(obstacle) => self.cursor = obstacle.end() + gap,
                None => {
                    self.cursor = end;
                    return Some(address);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use wavetank_engine::{Permission, Region};

    use super::*;

    #[test]
    fn gaps_shrink_only_when_many_tensors_are_alive() {
        let space = AddressSpace::default();
        let mut addresses = TensorAddresses::default();
        let mut chosen = Vec::new();
        for _ in 0..300_000 {
            let address = addresses.choose(&space, 4).unwrap();
            space.map(Region::from_bytes(address, &[0; 4], Permission::Write)).unwrap();
            addresses.live += 1;
            chosen.push(address);
        }
        let least_gap = |some: &mut [u64]| {
            some.sort_unstable();
            some.windows(2).map(|pair| pair[1] - pair[0] - 4).min().unwrap()
        };
        assert!(least_gap(&mut chosen[..40_000]) >= 256 << 20);
        assert!(least_gap(&mut chosen) >= 16 << 20);
    }
}
