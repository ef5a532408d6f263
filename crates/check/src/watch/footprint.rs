//! The bytes that an access touches, as masks over lines of 64.

use wavetank_engine::{Access, lanes_of};

pub const LINE: u64 = 64;

/// Some bytes of one line.
#[derive(Clone, Copy)]
pub struct Piece {
    pub line: u64,
    pub bytes: u64,
}

impl Piece {
    /// The address of the first byte.
    #[inline]
    pub fn address(self) -> u64 {
        (self.line * LINE).wrapping_add(self.bytes.trailing_zeros().into())
    }

    /// The part of the line that `size` bytes at `address` cover, and where it starts within them.
    pub fn overlap(self, address: u64, size: u32) -> impl Iterator<Item = (u32, u64)> {
        let bit = move |at: u32| {
            let byte = address.wrapping_add(at.into());
            (at, u64::from(byte / LINE == self.line) << (byte % LINE) & self.bytes)
        };
        (0..size).map(bit).filter(|found| found.1 != 0)
    }

    /// The first lane of `access` that touches it.
    pub fn lane(self, access: &Access) -> Option<usize> {
        lanes_of(access.lanes).find(|&lane| self.overlap(access.address(lane), access.size).next().is_some())
    }
}

/// A line comes again only where lanes return to it.
#[derive(Default)]
pub struct Footprint {
    pub pieces: Vec<Piece>,
}

#[inline(always)]
fn low_bits(count: u64) -> u64 {
    !u64::MAX.unbounded_shl(count.min(LINE) as u32)
}

impl Footprint {
    #[inline(always)]
    fn add(&mut self, line: u64, bytes: u64) {
        match self.pieces.last_mut() {
            Some(last) if last.line == line => last.bytes |= bytes,
            _ => self.pieces.push(Piece { line, bytes }),
        }
    }

    #[inline(always)]
    fn add_run(&mut self, address: u64, size: u64) {
        let (mut line, skipped) = (address / LINE, address % LINE);
        self.add(line, low_bits(size) << skipped);
        let mut left = size + skipped;
        while left > LINE {
            (line, left) = (line + 1, left - LINE);
            self.add(line, low_bits(left));
        }
    }

    #[inline]
    pub fn measure(&mut self, access: &Access) {
        self.pieces.clear();
        let size = u64::from(access.size);
        for (chunk, offsets) in access.offsets.as_chunks::<16>().0.iter().enumerate() {
            let lanes = access.lanes >> (16 * chunk) & 0xffff;
            let steps_by = |step: u32| {
                let expected = std::array::from_fn::<_, 16, _>(|lane| offsets[0].wrapping_add(lane as u32 * step));
                offsets.iter().zip(expected).fold(0, |differences, (a, b)| differences | a ^ b) == 0
            };
            let (first, step) = (access.base.wrapping_add(offsets[0].into()), offsets[1].wrapping_sub(offsets[0]));
            if lanes == 0xffff && step <= access.size && offsets[0] <= offsets[15] && steps_by(step) {
                self.add_run(first, 15 * u64::from(step) + size);
            } else {
                lanes_of(lanes)
                    .for_each(|lane| self.add_run(access.base.wrapping_add(offsets[lane % 16].into()), size));
            }
        }
    }

    /// Drops the lines from `limit` on, and says whether any byte lay beyond it.
    #[inline]
    pub fn clip(&mut self, limit: u32) -> bool {
        let limit = u64::from(limit);
        let beyond = |piece: &Piece| piece.bytes & !low_bits(limit.saturating_sub(piece.line * LINE)) != 0;
        if !self.pieces.iter().any(|piece| piece.line >= limit / LINE && beyond(piece)) {
            return false;
        }
        self.pieces.retain(|piece| !beyond(piece));
        true
    }
}
