//! The bytes that an access touches, as masks over lines of 64.

use wavetank_engine::{Access, lanes_of};
use wide::u32x4;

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
        (0..size).map(bit).filter(|&(_, bytes)| bytes != 0)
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

/// Whether each offset is `step` above the one before.
#[inline(always)]
fn is_even(offsets: &[u32; 16], step: u32) -> bool {
    let four =
        |first: usize| u32x4::from_array([offsets[first], offsets[first + 1], offsets[first + 2], offsets[first + 3]]);
    let wrong = |first: usize| (four(first + 1) - four(first)) ^ u32x4::splat(step);
    (wrong(0) | wrong(4) | wrong(8) | wrong(11)) == u32x4::splat(0)
}

impl Footprint {
    /// Adds a run of bytes. `open` is the last piece, which is kept out of memory while it grows.
    #[inline(always)]
    fn add_run(&mut self, open: &mut Piece, address: u64, size: u64) {
        let line = address / LINE;
        let skipped = address % LINE;
        if open.line != line && open.bytes != 0 {
            self.pieces.push(std::mem::replace(open, Piece { line, bytes: 0 }));
        }
        *open = Piece { line, bytes: open.bytes | low_bits(size) << skipped };
        let mut left = size + skipped;
        while left > LINE {
            left -= LINE;
            self.pieces.push(std::mem::replace(open, Piece { line: open.line + 1, bytes: low_bits(left) }));
        }
    }

    /// Takes runs of bytes that count from `start`.
    #[inline]
    pub fn cover(&mut self, start: u64, runs: &[std::ops::Range<u64>]) {
        self.pieces.clear();
        let mut open = Piece { line: 0, bytes: 0 };
        for run in runs {
            self.add_run(&mut open, start + run.start, run.end - run.start);
        }
        self.pieces.push(open);
    }

    #[inline]
    pub fn measure(&mut self, access: &Access) {
        self.pieces.clear();
        let size = u64::from(access.size);
        let mut open = Piece { line: 0, bytes: 0 };
        let mut lanes = access.lanes;
        // The first offset and the step of the last sixteen lanes that made one run.
        let mut last_run = None;
        for offsets in access.offsets.as_chunks::<16>().0 {
            let address = |lane: usize| access.base.wrapping_add(offsets[lane % 16].into());
            let step = offsets[1].wrapping_sub(offsets[0]);
            if lanes as u16 == u16::MAX && step <= access.size && offsets[0] <= offsets[15] && is_even(offsets, step) {
                if last_run.replace((offsets[0], step)) != Some((offsets[0], step)) {
                    self.add_run(&mut open, address(0), 15 * u64::from(step) + size);
                }
            } else {
                lanes_of(lanes & 0xffff).for_each(|lane| self.add_run(&mut open, address(lane), size));
            }
            lanes >>= 16;
            if lanes == 0 {
                break;
            }
        }
        self.pieces.push(open);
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
