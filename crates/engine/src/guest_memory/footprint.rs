//! The bytes of global memory that a launch touches, at a fraction of what an observer costs.
//!
//! Each time slice keeps a bit for each byte of the pages that it touches, and adds them to the launch's when it ends.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

use super::Region;
use crate::{
    fault::AccessKind,
    wave::{LANES, Row, lanes_of},
};

/// Larger than the host's, since allocating and finding pages is most of the cost for a kernel that streams a buffer.
const PAGE: u64 = 32 << 10;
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
        let mut index = (from / 64) as usize;
        let mut word = (bits.get(index)? ^ flip) & u64::MAX << (from % 64);
        if word == 0 {
            index += 1 + bits[index + 1..].iter().position(|&word| word != flip)?;
            word = bits[index] ^ flip;
        }
        Some(64 * index as u64 + u64::from(word.trailing_zeros()))
    };
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = next(at, 0)?;
        at = next(start, u64::MAX).unwrap_or(PAGE);
        Some(base + start..base + at)
    })
}

/// Sets `count` bits from `first` on, which is at least one. Runs are mostly too short for `fill` to pay.
#[inline(always)]
fn set(bits: &mut Bits, first: u64, count: u64) {
    let last = first + count - 1;
    let words = bits.len();
    let mut mask = u64::MAX << (first % 64);
    for word in first / 64..last / 64 {
        bits[word as usize % words] |= std::mem::replace(&mut mask, u64::MAX);
    }
    bits[(last / 64) as usize % words] |= mask & u64::MAX >> (63 - last % 64);
}

/// What one time slice has touched.
pub(crate) struct Marks {
    /// Keys, with their places in `pages`.
    recent: [(u64, usize); REMEMBERED],
    places: BTreeMap<u64, usize>,
    pages: Vec<Box<Bits>>,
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
            self.pages.push(Box::new([0; _]));
            self.pages.len() - 1
        })
    }

    #[inline(never)]
    pub fn bytes(&mut self, kind: AccessKind, mut start: u64, size: u32) {
        let end = start + u64::from(size);
        while start < end {
            let count = (end - start).min(PAGE - start % PAGE);
            set(self.page(key(kind, start)), start % PAGE, count);
            start += count;
        }
    }

    /// `size` bytes at `base` plus the offset of each of `lanes`. Those in `following` leave no gap after the lane before.
    #[inline(never)]
    pub fn lanes(&mut self, kind: AccessKind, base: u64, offsets: &Row, [lanes, following]: [u64; 2], size: u32) {
        let joined = following & lanes & lanes << 1;
        for (first, last) in lanes_of(lanes & !joined).zip(lanes_of(lanes & !(joined >> 1))) {
            let first = offsets[first % LANES];
            let last = offsets[last % LANES];
            let start = base + u64::from(first);
            let bytes = last - first + size;
            if start % PAGE + u64::from(bytes) <= PAGE {
                set(self.page(key(kind, start)), start % PAGE, bytes.into());
            } else {
                self.bytes(kind, start, bytes);
            }
        }
    }

    pub fn add_to(self: Box<Self>, footprint: &Footprint, regions: &[Arc<Region>]) {
        let mut pages: Vec<_> = self.pages.into_iter().map(Some).collect();
        let pages = self.places.into_iter().filter_map(|(key, place)| Some((key, pages[place].take()?)));
        let mut all = footprint.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.regions.extend(regions.iter().map(|region| (region.start(), region.clone())));
        if all.bits.is_empty() {
            all.bits = pages.collect();
            return;
        }
        for (key, page) in pages {
            match all.bits.entry(key) {
                Entry::Vacant(entry) => _ = entry.insert(page),
                Entry::Occupied(entry) => entry.into_mut().iter_mut().zip(&*page).for_each(|(all, new)| *all |= new),
            }
        }
    }
}
