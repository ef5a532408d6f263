//! What a wave remembers while it waits for others: at a split barrier, or by reading memory again and again.

/// How far a wave is between signalling a barrier and waiting for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Arrival {
    None,
    Signalled,
    /// Every wave has signalled, so this one need not stop.
    Complete,
}

/// What a wave needs in order to learn how far the others are.
#[derive(Clone, Copy, Default)]
pub(crate) struct Signals {
    /// How often the wave has signalled.
    pub made: u32,
    /// It has stopped to ask, and whether it signals at that same moment.
    pub question: Option<bool>,
    pub answer: BarrierState,
}

/// The workgroup's barrier, at the moment when a wave asked about it.
#[derive(Clone, Copy, Default)]
pub(crate) struct BarrierState {
    pub signalled: u8,
    /// The waves that have not ended.
    pub members: u8,
}

/// How many repeats in a row make a spin.
const SPIN_THRESHOLD: u8 = 4;

/// What a wave has lately read from shared memory.
#[derive(Clone, Default)]
pub(crate) struct Polls {
    /// Digests of address and value.
    recent: [u64; 4],
    repeats: u8,
    /// The generation of the grid's barrier that the wave has arrived at.
    pub awaited: Option<u32>,
}

impl Polls {
    #[inline(always)]
    pub fn reset(&mut self) {
        self.repeats = 0;
        self.awaited = None;
    }

    /// Notes one more read, and says whether the wave keeps reading the same.
    pub fn is_spinning_on(&mut self, digest: u64) -> bool {
        if self.recent.contains(&digest) {
            self.repeats = self.repeats.saturating_add(1);
        } else {
            self.recent.rotate_right(1);
            self.recent[0] = digest;
            self.repeats = 0;
        }
        self.repeats >= SPIN_THRESHOLD
    }
}
