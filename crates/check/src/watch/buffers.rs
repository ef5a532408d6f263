//! The allocations that a launch touches, and what is known of their bytes.

use std::{
    ops::Range,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use super::{
    footprint::{LINE, Piece},
    races::{Line, Lines},
    views::View,
};

const PAGE_LINES: usize = 64;
/// The lines in each part of a [`Written`].
const BLOCK_LINES: usize = 4096;

/// Which bytes of a device buffer hold a value. It lasts as long as the buffer.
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
            word.update(Relaxed, Relaxed, |old| old & !bytes | written & bytes);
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

/// An allocation, as the checkers see it.
pub struct Buffer {
    /// Its guest addresses.
    pub range: Range<u64>,
    /// It belongs to the runtime, whose protocols are not checked.
    pub is_private: bool,
    /// None if the host can write it, which makes all of it count as written.
    pub written: Option<Arc<Written>>,
    /// If there are any, the launch was given only these parts of it.
    pub views: Vec<View>,
}

/// Finds the allocation that holds an address.
pub type Finder = Box<dyn Fn(u64) -> Option<Buffer> + Send>;

pub struct Shadowed {
    pub buffer: Buffer,
    pages: Vec<Option<Box<[Line; PAGE_LINES]>>>,
}

impl Lines for Shadowed {
    #[inline(always)]
    fn line(&mut self, line: u64) -> &mut Line {
        let index = (line - self.buffer.range.start / LINE) as usize;
        &mut self.pages[index / PAGE_LINES].get_or_insert_with(|| Box::new([Line::EMPTY; _]))[index % PAGE_LINES]
    }
}

pub struct Buffers {
    finder: Finder,
    /// By address.
    known: Vec<Shadowed>,
    recent: usize,
    aimed: Option<usize>,
}

impl Buffers {
    pub fn new(finder: Finder) -> Self {
        Self { finder, known: Vec::new(), recent: 0, aimed: None }
    }

    /// None if the access is going to fault, or is the runtime's.
    #[inline]
    pub fn at(&mut self, address: u64) -> Option<&mut Shadowed> {
        if !self.known.get(self.recent).is_some_and(|recent| recent.buffer.range.contains(&address)) {
            self.recent = self.search(address)?;
        }
        Some(&mut self.known[self.recent]).filter(|found| !found.buffer.is_private)
    }

    /// Finds the one buffer that holds all the pieces. There nearly always is one.
    #[inline]
    pub fn aim(&mut self, pieces: &[Piece]) {
        let first = pieces.first().and_then(|first| self.search(first.address()));
        self.aimed = first.filter(|&index| {
            let Buffer { range, .. } = &self.known[index].buffer;
            let inside = range.start.div_ceil(LINE)..range.end.div_ceil(LINE);
            pieces[1..].iter().all(|piece| inside.contains(&piece.line))
        });
        self.recent = first.unwrap_or(self.recent);
    }

    /// The buffer that [`aim`](Self::aim) found.
    #[inline]
    pub fn aimed(&mut self) -> Option<&mut Shadowed> {
        self.known.get_mut(self.aimed?).filter(|found| !found.buffer.is_private)
    }

    pub fn is_aimed_at_runtime(&self) -> bool {
        self.aimed.is_some_and(|index| self.known[index].buffer.is_private)
    }

    #[inline]
    fn search(&mut self, address: u64) -> Option<usize> {
        let index = self.known.partition_point(|known| known.buffer.range.end <= address);
        let is_known = self.known.get(index).is_some_and(|next| next.buffer.range.contains(&address));
        if is_known { Some(index) } else { self.meet(index, address) }
    }

    #[cold]
    fn meet(&mut self, index: usize, address: u64) -> Option<usize> {
        let buffer = (self.finder)(address)?;
        let lines = (buffer.range.end.div_ceil(LINE) - buffer.range.start / LINE) as usize;
        self.known.insert(index, Shadowed { buffer, pages: vec![None; lines.div_ceil(PAGE_LINES)] });
        Some(index)
    }

    fn pages(&self) -> impl Iterator<Item = &[Line; PAGE_LINES]> {
        self.known.iter().flat_map(|known| known.pages.iter().flatten()).map(|page| &**page)
    }

    /// The memory that the tables of lines take, with a bit for each of their bytes.
    pub fn shadow_bytes(&self) -> u64 {
        let tables: usize = self.known.iter().map(|known| size_of_val(&known.pages[..])).sum();
        (tables + self.pages().count() * PAGE_LINES * (size_of::<Line>() + size_of::<u64>())) as u64
    }

    /// The bytes in the lines that the launch has touched.
    pub fn touched_bytes(&self) -> u64 {
        self.pages().flatten().filter(|line| line.is_touched()).count() as u64 * LINE
    }

    pub fn release(&mut self) {
        self.known = Vec::new();
    }
}
