//! How a wave's accesses fall into LDS banks and cache lines.
//!
//! LDS serves a wave in groups of lanes. A bank gives one dword in each pass, so a group takes as many passes as its
//! busiest bank has different dwords. The groups of CDNA4 were measured with the conflict counter by HipKittens, and those
//! of CDNA3 are from AMD's blog on bank conflicts. Where none was measured, neighbouring lanes are taken to go together.

use crate::target::{Generation, Target};

/// What an access does to LDS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LdsUse {
    /// Lanes that name one address share a pass.
    Load,
    /// Likewise.
    Store,
    /// Each lane needs its own turn.
    Atomic,
}

/// The time that one access takes in LDS.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LdsPasses {
    /// All of its passes.
    pub passes: u32,
    /// Those that a spread over all banks would save.
    pub conflicts: u32,
}

/// Lanes 0-3, 12-15 and 20-27; and the rest of the first 32.
const SIXTEEN_APART: [u32; 2] = [0x0ff0_f00f, 0xf00f_0ff0];
/// Lanes 0-3 with 20-23, 4-7 with 16-19, 8-11 with 28-31, and 12-15 with 24-27.
const EIGHT_APART: [u32; 4] = [0x00f0_000f, 0x000f_00f0, 0xf000_0f00, 0x0f00_f000];

/// The banks that an access uses, and the groups of each half of a wave if they are not neighbours.
struct Service {
    banks: u32,
    scattered: Option<&'static [u32]>,
}

impl Service {
    fn of(target: Target, usage: LdsUse, bytes: u32) -> Self {
        let banks = target.info().lds_banks;
        match (target.info().generation, usage, bytes) {
            (Generation::Cdna4, LdsUse::Load, 16) => Self { banks, scattered: Some(&SIXTEEN_APART) },
            (Generation::Cdna4, LdsUse::Load, 12) | (Generation::Cdna3, LdsUse::Load, 16) => {
                Self { banks: 32, scattered: Some(&EIGHT_APART) }
            }
            (Generation::Cdna4, LdsUse::Store, 8..) => Self { banks: 32, scattered: None },
            _ => Self { banks, scattered: None },
        }
    }

    /// The mask of each group.
    fn groups(&self, dwords: u32) -> impl Iterator<Item = u64> {
        let width = (self.banks / dwords.next_power_of_two()).max(1);
        (0..64 / width).map(move |index| match self.scattered {
            Some(halves) => u64::from(halves[index as usize % halves.len()]) << (32 * (index as usize / halves.len())),
            None => u64::MAX >> (64 - width) << (index * width),
        })
    }
}

impl Target {
    /// The passes that `lanes` take to access `bytes` each, at the `address` of each lane.
    pub fn lds_passes(self, usage: LdsUse, bytes: u32, lanes: u64, address: impl Fn(usize) -> u64) -> LdsPasses {
        let service = Service::of(self, usage, bytes);
        let dwords = bytes.div_ceil(4);
        let mut total = LdsPasses::default();
        for group in service.groups(dwords) {
            let mut wanted = [0; 64];
            let mut count = 0;
            let mut depths = [0u32; 64];
            let mut left = group & lanes;
            while left != 0 {
                let dword = (address(left.trailing_zeros() as usize) / 4) as u32;
                left &= left - 1;
                // Banks are a power of two.
                let bank = |part: u32| (dword.wrapping_add(part) & (service.banks - 1)) as usize;
                if usage != LdsUse::Atomic && depths[bank(0)] > 0 && wanted[..count].contains(&dword) {
                    continue;
                }
                wanted[count] = dword;
                count += 1;
                (0..dwords).for_each(|part| depths[bank(part)] += 1);
            }
            let passes = depths.into_iter().max().unwrap_or(0);
            total.passes += passes;
            total.conflicts += passes.saturating_sub(1);
        }
        total
    }

    /// The bytes in a line of its vector caches.
    pub fn cache_line_bytes(self) -> u64 {
        if self.info().generation == Generation::Cdna2 { 64 } else { 128 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lanes that conflict with `lane` when both use the same banks.
    fn companions(target: Target, usage: LdsUse, bytes: u32, lane: usize) -> Vec<usize> {
        let conflicts = |&other: &usize| {
            let address = |which| if which == lane { 0 } else { 256 };
            other == lane || target.lds_passes(usage, bytes, 1 << lane | 1 << other, address).conflicts == 1
        };
        (0..64).filter(conflicts).collect()
    }

    #[test]
    fn lanes_go_together_as_was_measured() {
        let eights: &[&[usize]] = &[&[0, 20], &[4, 16], &[8, 28], &[12, 24]];
        let sixteens: &[&[usize]] = &[&[0, 12, 20, 24], &[4, 8, 16, 28]];
        // Each group is given by the first lanes of its runs of four.
        let cases = [
            (Target::Gfx950, LdsUse::Load, 16, sixteens),
            (Target::Gfx950, LdsUse::Load, 12, eights),
            (Target::Gfx950, LdsUse::Load, 8, &[&[0, 4, 8, 12, 16, 20, 24, 28]]),
            (Target::Gfx950, LdsUse::Store, 8, &[&[0, 4, 8, 12], &[16, 20, 24, 28]]),
            (Target::Gfx942, LdsUse::Load, 16, eights),
            (Target::Gfx942, LdsUse::Store, 16, &[&[0, 4], &[8, 12], &[16, 20], &[24, 28]]),
        ];
        for (target, usage, bytes, groups) in cases {
            for (runs, half) in groups.iter().flat_map(|runs| [(runs, 0), (runs, 32)]) {
                let group: Vec<_> = runs.iter().flat_map(|first| half + first..half + first + 4).collect();
                for &lane in &group {
                    assert_eq!(companions(target, usage, bytes, lane), group, "{target} {usage:?} {bytes}");
                }
            }
        }
    }

    #[test]
    fn cdna4_has_half_its_banks_for_some_accesses() {
        let conflicts = |usage, bytes| Target::Gfx950.lds_passes(usage, bytes, 3, |lane| 128 * lane as u64).conflicts;
        assert_eq!([conflicts(LdsUse::Load, 8), conflicts(LdsUse::Load, 16)], [0, 0]);
        assert_eq!([conflicts(LdsUse::Store, 8), conflicts(LdsUse::Load, 12)], [1, 1]);
    }
}
