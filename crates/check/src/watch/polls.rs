//! The places that a wave reads again and again.

use wavetank_engine::Space;

/// As many as the engine recognises in one spin loop.
const MOST_PLACES: usize = 4;

#[derive(Default)]
pub struct Polled {
    /// Those of its latest narrow reads, the newest first.
    recent: [Option<(Space, u64)>; MOST_PLACES],
    /// A bit for each that has come again since the newest came first.
    repeated: u8,
    /// How many reads in a row have been repeats.
    pub repeats: u32,
}

impl Polled {
    /// Takes an access that may be a poll, or with `None`, any other.
    #[inline]
    pub fn follow(&mut self, read: Option<(Space, u64)>) {
        if let Some(index) = self.recent.iter().position(|&place| place == read).filter(|_| read.is_some()) {
            self.repeated |= 1 << index;
            self.repeats = self.repeats.saturating_add(1);
            return;
        }
        self.recent = std::array::from_fn(|index| if index == 0 { read } else { read.and(self.recent[index - 1]) });
        self.repeated = 0;
        self.repeats = 0;
    }

    /// In the order in which they were first read.
    pub fn places(&self) -> impl Iterator<Item = (Space, u64)> {
        (0..MOST_PLACES).rev().filter(|index| self.repeated >> index & 1 != 0).filter_map(|index| self.recent[index])
    }
}
