//! The bytes of global memory that a launch touches, at a fraction of what an observer costs.
//!
//! Each time slice marks the pages that it touches, and adds them to the launch's when it ends. Compiled code only
//! appends its accesses to a journal, from which the interpreter marks them later.

use std::{
    collections::BTreeMap,
    mem::MaybeUninit,
    ops::Range,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use rustc_hash::FxHashMap;

use super::{
    Region,
    touched::{PAGE, Touched},
};
use crate::{
    fault::AccessKind,
    wave::{LANES, Row, lanes_of},
};

const REMEMBERED: usize = 256;
const KINDS: [AccessKind; 3] = [AccessKind::Load, AccessKind::Store, AccessKind::Atomic];

const JOURNAL_ENTRIES: usize = 4000;
/// Compiled code writes a whole vector for each entry, which runs into this many more.
const OVERRUN: usize = 3;

/// A page's bits for one kind of access. Keys sort by kind, then by address.
fn key(kind: AccessKind, address: u64) -> u64 {
    (kind as u64) << 60 | (address / PAGE)
}

/// What a launch has touched so far, and how much it has done.
#[derive(Default)]
pub struct Footprint {
    pages: Mutex<Pages>,
    work: AtomicU64,
}

#[derive(Default)]
struct Pages {
    bits: FxHashMap<u64, Touched>,
    regions: BTreeMap<u64, Arc<Region>>,
}

impl Footprint {
    /// The scheduler's count of what the waves have done. A plain instruction of one wave counts about 1.
    pub fn work(&self) -> u64 {
        self.work.load(Relaxed)
    }

    pub(crate) fn add_work(&self, work: u64) {
        self.work.fetch_add(work, Relaxed);
    }

    /// Shows each region that was touched to `visit`, once for each kind of access, with the ranges in order. Then
    /// forgets everything.
    pub fn drain(&self, mut visit: impl FnMut(&Region, AccessKind, &mut dyn Iterator<Item = Range<u64>>)) {
        let Pages { bits, regions } = std::mem::take(&mut *self.pages.lock().unwrap_or_else(PoisonError::into_inner));
        let mut runs: Vec<_> =
            bits.into_iter().map(|(key, page)| (key, page.into_runs(key.wrapping_mul(PAGE)))).collect();
        runs.sort_unstable_by_key(|&(key, _)| key);
        let place = |key| runs.partition_point(|&(own, _)| own < key);
        for (region, kind) in regions.values().flat_map(|region| KINDS.map(|kind| (region, kind))) {
            let pages = &runs[place(key(kind, region.start()))..place(key(kind, region.end() - 1) + 1)];
            let mut pieces = pages
                .iter()
                .flat_map(|(_, runs)| runs)
                .map(|run| run.start.max(region.start())..run.end.min(region.end()))
                .filter(|run| !run.is_empty())
                .peekable();
            if pieces.peek().is_some() {
                let mut joined = std::iter::from_fn(|| {
                    let mut run = pieces.next()?;
                    while let Some(next) = pieces.next_if(|next| next.start == run.end) {
                        run.end = next.end;
                    }
                    Some(run)
                });
                visit(region, kind, &mut joined);
            }
        }
    }
}

/// An access by compiled code.
#[repr(C)]
pub(crate) struct Entry {
    start: u64,
    size: u32,
    /// Zero for a load, or else a store.
    stores: u32,
}

/// Where compiled code writes its next [`Entry`], and the end of the room for them. Both are host addresses.
#[derive(Default)]
pub(crate) struct JournalCursor {
    pub next: usize,
    pub end: usize,
}

/// A page's key, and its place among a time slice's pages.
#[derive(Clone, Copy)]
struct Known {
    key: u64,
    place: usize,
}

/// What one time slice has touched.
pub(crate) struct Marks {
    /// The page that was marked last, and others by a hash of their keys.
    latest: Known,
    recent: [Known; REMEMBERED],
    places: FxHashMap<u64, usize>,
    pages: Vec<Touched>,
    journal: Box<[MaybeUninit<Entry>]>,
}

impl Marks {
    pub fn new() -> Box<Self> {
        let journal = Box::new_uninit_slice(JOURNAL_ENTRIES + OVERRUN);
        let none = Known { key: u64::MAX, place: 0 };
        Box::new(Self {
            latest: none,
            recent: [none; REMEMBERED],
            places: FxHashMap::default(),
            pages: Vec::new(),
            journal,
        })
    }

    /// The cursor of an empty journal.
    pub fn rewind(&mut self) -> JournalCursor {
        let next = self.journal.as_mut_ptr().expose_provenance();
        JournalCursor { next, end: next + JOURNAL_ENTRIES * size_of::<Entry>() }
    }

    /// Marks what the journal has, and empties it.
    #[inline(never)]
    pub fn catch_up(&mut self, cursor: &mut JournalCursor) {
        let written = std::mem::replace(cursor, self.rewind()).next - cursor.next;
        for index in 0..written / size_of::<Entry>() {
            // SAFETY: compiled code has written every entry before the cursor.
            let Entry { start, size, stores } = unsafe { self.journal[index].assume_init_read() };
            self.run(if stores == 0 { AccessKind::Load } else { AccessKind::Store }, start, size);
        }
    }

    #[inline(always)]
    fn page(&mut self, key: u64) -> &mut Touched {
        if self.latest.key != key {
            let slot = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize % REMEMBERED;
            if self.recent[slot].key != key {
                self.recent[slot] = Known { key, place: self.place(key) };
            }
            self.latest = self.recent[slot];
        }
        &mut self.pages[self.latest.place]
    }

    #[inline(never)]
    fn place(&mut self, key: u64) -> usize {
        *self.places.entry(key).or_insert_with(|| {
            self.pages.push(Touched::default());
            self.pages.len() - 1
        })
    }

    #[inline(never)]
    pub fn bytes(&mut self, kind: AccessKind, mut start: u64, size: u32) {
        let end = start + u64::from(size);
        while start < end {
            let count = (end - start).min(PAGE - start % PAGE);
            self.page(key(kind, start)).add(start % PAGE, count);
            start += count;
        }
    }

    /// The same, for the many that keep to one page.
    #[inline(always)]
    fn run(&mut self, kind: AccessKind, start: u64, size: u32) {
        if start % PAGE + u64::from(size) <= PAGE {
            self.page(key(kind, start)).add(start % PAGE, size.into());
        } else {
            self.bytes(kind, start, size);
        }
    }

    /// `size` bytes at `base` plus the offset of each of `lanes`. Those in `following` leave no gap after the lane before.
    #[inline(never)]
    pub fn lanes(&mut self, kind: AccessKind, base: u64, offsets: &Row, [lanes, following]: [u64; 2], size: u32) {
        let joined = following & lanes & lanes << 1;
        for (first, last) in lanes_of(lanes & !joined).zip(lanes_of(lanes & !(joined >> 1))) {
            let first = offsets[first % LANES];
            let last = offsets[last % LANES];
            self.run(kind, base + u64::from(first), last - first + size);
        }
    }

    pub fn add_to(mut self: Box<Self>, footprint: &Footprint, regions: &[Arc<Region>]) {
        let mut all = footprint.pages.lock().unwrap_or_else(PoisonError::into_inner);
        all.regions.extend(regions.iter().map(|region| (region.start(), region.clone())));
        for (key, place) in self.places {
            all.bits.entry(key).or_default().join(std::mem::take(&mut self.pages[place]));
        }
    }
}
