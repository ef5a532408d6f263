//! The bytes of global memory that a launch touches, at a fraction of what an observer costs.
//!
//! Each turn keeps a bit for each byte of the pages that it touches, and adds them to the launch's when it ends.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

use crate::{
    AccessKind, Region,
    wave::{Row, lanes_of},
};

const PAGE: u64 = 4096;
const REMEMBERED: usize = 256;
const KINDS: [AccessKind; 3] = [AccessKind::Load, AccessKind::Store, AccessKind::Atomic];

type Bits = [u64; PAGE as usize / 64];

/// A page's bits for one kind of access. Keys sort by kind, then by address.
fn key(kind: AccessKind, address: u64) -> u64 {
    (kind as u64) << 60 | (address / PAGE)
}

/// What a launch has touched so far.
#[derive(Default)]
pub struct Footprint(Mutex<Pages>);

#[derive(Default)]
struct Pages {
    bits: BTreeMap<u64, Box<Bits>>,
    regions: BTreeMap<u64, Arc<Region>>,
}

impl Footprint {
    /// Shows each region that was touched to `visit`, once for each kind of access, with the ranges in order. Then
    /// forgets everything.
    pub fn drain(&self, mut visit: impl FnMut(&Region, AccessKind, &mut dyn Iterator<Item = Range<u64>>)) {
        let Pages { bits, regions } = std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        for (region, kind) in regions.values().flat_map(|region| KINDS.map(|kind| (region, kind))) {
            let pages = bits.range(key(kind, region.start())..=key(kind, region.end() - 1));
            let mut pieces = pages
                .flat_map(|(key, bits)| runs(key.wrapping_mul(PAGE), bits))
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

/// The runs of set bits in a page that starts at `base`.
fn runs(base: u64, bits: &Bits) -> impl Iterator<Item = Range<u64>> {
    let next = move |from: u64, flip: u64| {
        let first = (from / 64) as usize;
        (first..bits.len()).find_map(|index| {
            let word = (bits[index] ^ flip) & if index == first { u64::MAX << (from % 64) } else { u64::MAX };
            (word != 0).then(|| 64 * index as u64 + u64::from(word.trailing_zeros()))
        })
    };
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = next(at, 0)?;
        at = next(start, u64::MAX).unwrap_or(PAGE);
        Some(base + start..base + at)
    })
}

/// What one turn has touched.
pub(super) struct Marks {
    /// Keys, with their places in `pages`.
    recent: [(u64, usize); REMEMBERED],
    places: BTreeMap<u64, usize>,
    pages: Vec<Bits>,
}

impl Marks {
    pub fn new() -> Box<Self> {
        Box::new(Self { recent: [(u64::MAX, 0); REMEMBERED], places: BTreeMap::new(), pages: Vec::new() })
    }

    #[inline(always)]
    fn page(&mut self, key: u64) -> &mut Bits {
        let slot = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize % REMEMBERED;
        if self.recent[slot].0 != key {
            self.recent[slot] = (key, self.place(key));
        }
        &mut self.pages[self.recent[slot].1]
    }

    #[inline(never)]
    fn place(&mut self, key: u64) -> usize {
        *self.places.entry(key).or_insert_with(|| {
            self.pages.push([0; _]);
            self.pages.len() - 1
        })
    }

    #[inline(always)]
    fn mark(&mut self, kind: AccessKind, mut start: u64, end: u64) {
        while start < end {
            let (first, bits) = ((start % PAGE) as usize, self.page(key(kind, start)));
            let last = (first as u64 + (end - start)).min(PAGE) as usize - 1;
            let (head, tail) = (u64::MAX << (first % 64), u64::MAX >> (63 - last % 64));
            if first / 64 == last / 64 {
                bits[first / 64] |= head & tail;
            } else {
                bits[first / 64] |= head;
                bits[first / 64 + 1..last / 64].fill(u64::MAX);
                bits[last / 64] |= tail;
            }
            start += (last + 1 - first) as u64;
        }
    }

    #[inline(never)]
    pub fn bytes(&mut self, kind: AccessKind, address: u64, size: u32) {
        self.mark(kind, address, address + u64::from(size));
    }

    /// `size` bytes at `base` plus the offset of each of `lanes`, which is not empty.
    #[inline(never)]
    pub fn lanes(&mut self, kind: AccessKind, base: u64, offsets: &Row, lanes: u64, size: u32) {
        let mut joined = [0u8; 64];
        for lane in 1..64 {
            joined[lane] = u8::from(offsets[lane].wrapping_sub(offsets[lane - 1]) <= size);
        }
        let pack = |bytes: [u8; 8]| u64::from_le_bytes(bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        let joined = joined.as_chunks().0.iter().rev().fold(0, |mask, &bytes| mask << 8 | pack(bytes));
        let joined = joined & lanes & lanes << 1;
        for (first, last) in lanes_of(lanes & !joined).zip(lanes_of(lanes & !(joined >> 1))) {
            let (start, bytes) = (base + u64::from(offsets[first]), offsets[last].wrapping_sub(offsets[first]) + size);
            // A row of a tile mostly lies within one word of bits.
            if start % 64 + u64::from(bytes) <= 64 {
                self.page(key(kind, start))[(start % PAGE / 64) as usize] |= u64::MAX >> (64 - bytes) << (start % 64);
            } else {
                self.mark(kind, start, base + u64::from(offsets[last]) + u64::from(size));
            }
        }
    }

    pub fn add_to(&self, footprint: &Footprint, regions: &[Arc<Region>]) {
        let mut all = footprint.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.regions.extend(regions.iter().map(|region| (region.start(), region.clone())));
        for (&key, &place) in &self.places {
            match all.bits.entry(key) {
                Entry::Vacant(entry) => _ = entry.insert(Box::new(self.pages[place])),
                Entry::Occupied(entry) => {
                    entry.into_mut().iter_mut().zip(&self.pages[place]).for_each(|(all, new)| *all |= new)
                }
            }
        }
    }
}
