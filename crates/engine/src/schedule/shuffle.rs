//! Another order for a launch's workgroups and waves, chosen by a seed.

/// Workgroups change places only with near ones. Kernels may rely on earlier ones having started, and that still
/// holds as long as a whole window is resident.
const WINDOW: u64 = 32;

#[derive(Clone, Copy)]
pub(super) struct Shuffle(u64);

impl Shuffle {
    pub fn new(seed: u64, stream: u64) -> Self {
        Self(Self(seed).next() ^ stream)
    }

    /// SplitMix64, which unlike a library's generator is sure to give the same order in every release.
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn apply(&mut self, items: &mut [u8]) {
        for last in (1..items.len()).rev() {
            items.swap(last, (self.next() % (last as u64 + 1)) as usize);
        }
    }

    /// The workgroup that is admitted in the place of the one with this index.
    pub fn workgroup(seed: u64, index: u64, total: u64, most_resident: u64) -> u64 {
        let window = WINDOW.min(most_resident / 2).max(1);
        let first = index - index % window;
        let mut order: Vec<u8> = (0..window.min(total - first) as u8).collect();
        Self::new(seed, !first).apply(&mut order);
        first + u64::from(order[(index - first) as usize])
    }
}
