//! What global memory held before a launch wrote to it.
//!
//! A page is copied at its first write, and a mask says which of its bytes have been written since. Only those are put
//! back, so that going back does not undo what the host or another launch has done to their neighbours.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetank_engine::{AddressSpace, Region, lanes_of};

pub(super) const PAGE_BYTES: u64 = 1024;

struct Page {
    region: Arc<Region>,
    old: [u8; PAGE_BYTES as usize],
    written: [u64; PAGE_BYTES as usize / 64],
}

/// The writes of one stretch of time.
#[derive(Default)]
pub(super) struct Undo {
    /// By the first address of each. A page ends where its region does, and the first of a region starts with that.
    pages: FxHashMap<u64, Box<Page>>,
    /// That of the latest write.
    region: Option<Arc<Region>>,
}

fn page_start(region: &Region, address: u64) -> u64 {
    address - (address - region.start()) % PAGE_BYTES
}

impl Page {
    fn copy(region: &Arc<Region>, start: u64) -> Box<Self> {
        let mut page = Box::new(Self { region: region.clone(), old: [0; _], written: [0; _] });
        region.read(start, &mut page.old);
        page
    }

    /// The offsets of its written bytes.
    fn written_offsets(&self) -> impl Iterator<Item = usize> {
        self.written.iter().enumerate().flat_map(|(word, &bits)| lanes_of(bits).map(move |bit| 64 * word + bit))
    }
}

impl Undo {
    pub fn bytes(&self) -> usize {
        self.pages.len() * size_of::<Page>()
    }

    /// Comes before `size` bytes at `address` are written.
    pub fn save(&mut self, memory: &AddressSpace, mut address: u64, size: u64) {
        let end = address.saturating_add(size);
        while address < end {
            if !self.region.as_ref().is_some_and(|region| (region.start()..region.end()).contains(&address)) {
                self.region = memory.find(address);
            }
            // Anywhere else the write is going to fault.
            let Some(region) = &self.region else { return };
            let start = page_start(region, address);
            let page = self.pages.entry(start).or_insert_with(|| Page::copy(region, start));
            let offset = address - start;
            let count = (end.min(region.end()) - address).min(64 - offset % 64);
            page.written[offset as usize / 64] |= u64::MAX >> (64 - count) << (offset % 64);
            address += count;
        }
    }

    /// Puts back what was there.
    pub fn apply(self) {
        for (start, page) in self.pages {
            if page.written == [u64::MAX; _] {
                page.region.write(start, &page.old);
                continue;
            }
            for offset in page.written_offsets() {
                page.region.write(start + offset as u64, &page.old[offset..=offset]);
            }
        }
    }

    /// Takes in the stretch that follows this one. Of a byte that both have written, the older value counts.
    pub fn join(&mut self, later: Self) {
        for (start, mut page) in later.pages {
            if let Some(earlier) = self.pages.get(&start) {
                for offset in earlier.written_offsets() {
                    page.old[offset] = earlier.old[offset];
                }
                page.written.iter_mut().zip(earlier.written).for_each(|(bits, more)| *bits |= more);
            }
            self.pages.insert(start, page);
        }
    }
}
