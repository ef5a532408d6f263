//! Which bytes of a device buffer hold a value.

use std::{
    ops::Range,
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use super::footprint::LINE;

/// The lines in each part of a [`Written`].
const BLOCK_LINES: usize = 4096;

/// A bit for each byte of a buffer. It lasts as long as the buffer.
#[derive(Debug)]
pub struct Written {
    first_line: u64,
    blocks: Box<[OnceLock<Box<[AtomicU64]>>]>,
    lines: usize,
    size: u64,
    /// One copy from the host has filled it, so the blocks mean nothing.
    is_full: AtomicBool,
}

impl Written {
    /// For a buffer at these guest addresses, none of which has been written.
    pub fn new(range: Range<u64>) -> Self {
        let lines = (range.end.div_ceil(LINE) - range.start / LINE) as usize;
        let blocks = (0..lines.div_ceil(BLOCK_LINES)).map(|_| OnceLock::new()).collect();
        Self { first_line: range.start / LINE, blocks, lines, size: range.end - range.start, is_full: false.into() }
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.is_full.load(Relaxed)
    }

    #[inline]
    pub(super) fn line(&self, line: u64) -> u64 {
        if self.is_full() {
            return u64::MAX;
        }
        let index = line.wrapping_sub(self.first_line) as usize;
        let block = self.blocks.get(index / BLOCK_LINES).and_then(OnceLock::get);
        block.and_then(|block| block.get(index % BLOCK_LINES)).map_or(0, |word| word.load(Relaxed))
    }

    /// Sets the `bytes` of a line to those of `written`.
    #[inline]
    pub(super) fn update(&self, line: u64, bytes: u64, written: u64) {
        let index = line.wrapping_sub(self.first_line) as usize;
        if index < self.lines && (self.line(line) ^ written) & bytes != 0 {
            let new = || (0..BLOCK_LINES.min(self.lines)).map(|_| AtomicU64::new(0)).collect();
            let word = &self.blocks[index / BLOCK_LINES].get_or_init(new)[index % BLOCK_LINES];
            // A locked instruction is only needed to keep the rest of the line.
            if bytes == u64::MAX {
                word.store(written, Relaxed);
            } else {
                word.update(Relaxed, Relaxed, |old| old & !bytes | written & bytes);
            }
        }
    }

    /// The first byte in `range` that holds no value.
    pub fn first_unwritten(&self, range: Range<u64>) -> Option<u64> {
        let lines = if self.is_full() { 0..0 } else { range.start / LINE..range.end.div_ceil(LINE) };
        let first_in = |line: u64| {
            let unwritten = !self.line(line) & u64::MAX << range.start.saturating_sub(line * LINE);
            (unwritten != 0).then(|| line * LINE + u64::from(unwritten.trailing_zeros()))
        };
        lines.filter_map(first_in).next().filter(|address| range.contains(address))
    }

    /// Records a copy of `size` bytes to `to`: from the host if `from` is none, or from that address of a buffer.
    pub fn copy(&self, to: u64, size: u64, from: Option<(&Self, u64)>) {
        let from = from.filter(|from| !from.0.is_full());
        if from.is_none() && (size == self.size || self.is_full()) {
            return self.is_full.store(true, Relaxed);
        } else if self.is_full.swap(false, Relaxed) {
            (0..self.lines as u64).for_each(|index| self.update(self.first_line + index, u64::MAX, u64::MAX));
        }
        let mut done = 0;
        while done < size {
            let line = (to + done) / LINE;
            let skipped = (to + done) % LINE;
            let count = (LINE - skipped).min(size - done);
            let written = from.map_or(u64::MAX, |(source, address)| {
                let line = (address + done) / LINE;
                let shift = (address + done) % LINE;
                ((u128::from(source.line(line + 1)) << 64 | u128::from(source.line(line))) >> shift) as u64
            });
            self.update(line, u64::MAX >> (LINE - count) << skipped, written << skipped);
            done += count;
        }
    }
}
