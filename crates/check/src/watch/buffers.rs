//! The allocations that a launch touches, and the history of their bytes, which all of its threads share.

use std::{
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, OnceLock, atomic::AtomicBool},
};

use rustc_hash::FxHashMap;
use wavetank_system::lock;

use super::{
    footprint::{LINE, Piece},
    races::{History, Line, Lines, Postponed},
    views::View,
    written::Written,
};

const PAGE_LINES: usize = 64;
/// The table of pages has two levels, so that a huge buffer costs little where it is not touched.
const CHAPTER_PAGES: usize = 64;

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
pub type Finder = Box<dyn Fn(u64) -> Option<Buffer> + Send + Sync>;

pub struct PageLines([Line; PAGE_LINES]);

impl Lines for PageLines {
    #[inline(always)]
    fn line(&mut self, line: u64) -> &mut Line {
        &mut self.0[line as usize % PAGE_LINES]
    }
}

/// The accesses that some lines have had.
pub struct Page {
    pub lines: PageLines,
    pub history: History,
}

type Chapter = [OnceLock<Box<Mutex<Page>>>; CHAPTER_PAGES];

pub struct Shadowed {
    pub buffer: Buffer,
    /// Some workgroup of the launch has written to it.
    pub has_writer: AtomicBool,
    chapters: Box<[OnceLock<Box<Chapter>>]>,
}

fn page_of(line: u64) -> usize {
    line as usize / PAGE_LINES
}

/// Splits pieces where they move to another page.
pub fn by_page(pieces: &[Piece]) -> impl Iterator<Item = &[Piece]> {
    pieces.chunk_by(|a, b| page_of(a.line) == page_of(b.line))
}

impl Shadowed {
    fn new(buffer: Buffer) -> Self {
        let pages = page_of(buffer.range.end.div_ceil(LINE)) - page_of(buffer.range.start / LINE) + 1;
        let chapters = (0..pages.div_ceil(CHAPTER_PAGES)).map(|_| OnceLock::new()).collect();
        Self { buffer, has_writer: AtomicBool::new(false), chapters }
    }

    /// Locks the page that has `line`.
    #[inline]
    pub fn page(&self, line: u64) -> MutexGuard<'_, Page> {
        let index = page_of(line) - page_of(self.buffer.range.start / LINE);
        let chapter = self.chapters[index / CHAPTER_PAGES].get_or_init(|| Box::new([const { OnceLock::new() }; _]));
        let blank = || Box::new(Mutex::new(Page { lines: PageLines([Line::EMPTY; _]), history: History::default() }));
        lock(chapter[index % CHAPTER_PAGES].get_or_init(blank))
    }

    /// The pages that have been used, each with its number.
    fn pages(&self) -> impl Iterator<Item = (usize, MutexGuard<'_, Page>)> {
        let firsts = (page_of(self.buffer.range.start / LINE)..).step_by(CHAPTER_PAGES);
        let chapters = firsts.zip(&self.chapters).filter_map(|(first, chapter)| Some((first, chapter.get()?)));
        let slots = chapters.flat_map(|(first, chapter)| (first..).zip(chapter.iter()));
        slots.filter_map(|(number, page)| Some((number, lock(page.get()?))))
    }

    /// The memory that its tables take, with a bit for each byte of its pages.
    fn shadow_bytes(&self) -> u64 {
        let chapters = self.chapters.iter().filter_map(OnceLock::get).count() * size_of::<Chapter>();
        let page_bytes = (size_of::<Page>() + PAGE_LINES * size_of::<u64>()) as u64;
        let pages: u64 = self.pages().map(|(_, page)| page_bytes + page.history.bytes()).sum();
        (size_of_val(&*self.chapters) + chapters) as u64 + pages
    }
}

/// The buffers that any thread of a launch has met.
pub struct LaunchBuffers {
    finder: Finder,
    by_address: Mutex<FxHashMap<u64, Arc<Shadowed>>>,
}

impl LaunchBuffers {
    pub fn new(finder: Finder) -> Arc<Self> {
        Arc::new(Self { finder, by_address: Mutex::default() })
    }

    fn find(&self, address: u64) -> Option<Arc<Shadowed>> {
        let buffer = (self.finder)(address)?;
        let mut known = lock(&self.by_address);
        let shadowed = known.get(&buffer.range.start).filter(|known| known.buffer.range == buffer.range).cloned();
        shadowed.or_else(|| {
            let new = Arc::new(Shadowed::new(buffer));
            known.insert(new.buffer.range.start, new.clone());
            Some(new)
        })
    }

    pub fn release(&self) {
        *lock(&self.by_address) = FxHashMap::default();
    }
}

/// A buffer, as one thread knows it.
pub struct Known {
    pub shadowed: Arc<Shadowed>,
    pub postponed: Postponed,
}

impl Known {
    #[inline(always)]
    pub fn buffer(&self) -> &Buffer {
        &self.shadowed.buffer
    }
}

/// The buffers that one thread has met.
pub struct Buffers {
    all: Arc<LaunchBuffers>,
    /// By address.
    known: Vec<Known>,
    recent: usize,
    aimed: Option<usize>,
}

impl Buffers {
    pub fn new(all: Arc<LaunchBuffers>) -> Self {
        Self { all, known: Vec::new(), recent: 0, aimed: None }
    }

    /// None if the access is going to fault, or is the runtime's.
    #[inline]
    pub fn at(&mut self, address: u64) -> Option<&mut Known> {
        self.even_private_at(address).filter(|found| !found.buffer().is_private)
    }

    #[inline]
    pub fn even_private_at(&mut self, address: u64) -> Option<&mut Known> {
        if !self.known.get(self.recent).is_some_and(|recent| recent.buffer().range.contains(&address)) {
            self.recent = self.search(address)?;
        }
        Some(&mut self.known[self.recent])
    }

    /// Finds the one buffer that holds all the pieces. There nearly always is one.
    #[inline]
    pub fn aim(&mut self, pieces: &[Piece]) {
        let first = pieces.first().and_then(|first| self.search(first.address()));
        self.aimed = first.filter(|&index| {
            let Buffer { range, .. } = self.known[index].buffer();
            let inside = range.start.div_ceil(LINE)..range.end.div_ceil(LINE);
            pieces[1..].iter().all(|piece| inside.contains(&piece.line))
        });
        self.recent = first.unwrap_or(self.recent);
    }

    /// The buffer that [`aim`](Self::aim) found.
    #[inline]
    pub fn aimed(&mut self) -> Option<&mut Known> {
        self.known.get_mut(self.aimed?).filter(|found| !found.buffer().is_private)
    }

    pub fn is_aimed_at_runtime(&self) -> bool {
        self.aimed.is_some_and(|index| self.known[index].buffer().is_private)
    }

    /// Shows `visit` the pieces that were aimed at, together with their buffers.
    #[inline]
    pub fn visit(&mut self, pieces: &[Piece], mut visit: impl FnMut(&mut Known, &[Piece])) {
        if let Some(known) = self.aimed() {
            return visit(known, pieces);
        }
        for piece in pieces.chunks(1) {
            if let Some(known) = self.at(piece[0].address()) {
                visit(known, piece);
            }
        }
    }

    #[inline]
    fn search(&mut self, address: u64) -> Option<usize> {
        let index = self.known.partition_point(|known| known.buffer().range.end <= address);
        let is_known = self.known.get(index).is_some_and(|next| next.buffer().range.contains(&address));
        if is_known { Some(index) } else { self.meet(index, address) }
    }

    #[cold]
    fn meet(&mut self, index: usize, address: u64) -> Option<usize> {
        self.known.insert(index, Known { shadowed: self.all.find(address)?, postponed: Postponed::default() });
        Some(index)
    }

    pub fn all_known(&mut self) -> &mut [Known] {
        &mut self.known
    }

    /// The memory that their histories take.
    pub fn shadow_bytes(&self) -> u64 {
        self.known.iter().map(|known| known.shadowed.shadow_bytes() + known.postponed.bytes()).sum()
    }

    /// The bytes in the lines that the launch has touched.
    pub fn touched_bytes(&self) -> u64 {
        let mut touched = FxHashMap::<usize, u64>::default();
        for known in &self.known {
            for (number, page) in known.shadowed.pages() {
                let lines = (0..).zip(&page.lines.0).map(|(index, line)| u64::from(line.is_touched()) << index);
                *touched.entry(number).or_default() |= lines.sum::<u64>();
            }
            known.postponed.for_each(|_, pieces| {
                for piece in pieces {
                    *touched.entry(page_of(piece.line)).or_default() |= 1 << (piece.line as usize % PAGE_LINES);
                }
            });
        }
        touched.values().map(|lines| u64::from(lines.count_ones()) * LINE).sum()
    }

    pub fn release(&mut self) {
        self.known = Vec::new();
    }
}
