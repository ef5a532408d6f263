//! Copies and fills of three-dimensional boxes. An extent counts bytes, rows and slices.

use std::{ops::Range, ptr, sync::Arc};

use wavetank_check::Written;

use super::Memory;
use crate::{Allocation, Error, MemoryKind};

/// Where a box starts, and how far apart its rows and slices are.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The first byte.
    pub address: u64,
    /// From one row to the next.
    pub pitch: u64,
    /// From one slice to the next.
    pub slice: u64,
}

impl Layout {
    /// One row.
    pub fn linear(address: u64) -> Self {
        Self::rows(address, 0)
    }

    /// One slice.
    pub fn rows(address: u64, pitch: u64) -> Self {
        Self { address, pitch, slice: 0 }
    }

    /// How far a position is from the first byte.
    pub fn offset(&self, [x, y, z]: [u64; 3]) -> Option<u64> {
        x.checked_add(y.checked_mul(self.pitch)?)?.checked_add(z.checked_mul(self.slice)?)
    }

    /// From the first byte of a box to just past its last.
    pub fn span(&self, [width, height, depth]: [u64; 3]) -> Result<u64, Error> {
        let span = self.offset([width, height.saturating_sub(1), depth.saturating_sub(1)]);
        span.ok_or_else(|| Error::Range("the size overflows".to_owned()))
    }
}

/// A box that is known to be memory.
#[derive(Clone, Debug)]
pub struct Place {
    host: *mut u8,
    layout: Layout,
    extent: [u64; 3],
    allocation: Option<Arc<Allocation>>,
    /// The mapped ranges that it runs on into, in order.
    further: Vec<Arc<Allocation>>,
}

// SAFETY: the memory belongs to `allocation`, or its owner has promised that it stays valid.
unsafe impl Send for Place {}
// SAFETY: as above, and only raw pointers reach it.
unsafe impl Sync for Place {}

impl Place {
    /// A box that starts in `allocation`, if it ends there too, or in the mapped ranges that follow it with no gap.
    pub(crate) fn within(
        memory: &Memory,
        allocation: Arc<Allocation>,
        layout: Layout,
        extent: [u64; 3],
    ) -> Result<Self, Error> {
        let Allocation { address, size, kind, .. } = *allocation;
        let offset = layout.address - address;
        let span = layout.span(extent)?;
        let start = allocation.host(0, 0).expect("it holds its start");
        let mut reach = size;
        let mut further = Vec::new();
        while reach - offset < span {
            let continues = |next: &Arc<Allocation>| {
                kind == MemoryKind::Mapped && next.host(0, 0) == Some(start.wrapping_add(reach as usize))
            };
            let Some(next) = memory.find(address + reach).filter(continues) else {
                let what = format!("the {reach}-byte allocation at {address:#x}");
                return Err(Error::Range(format!("{span} bytes at offset {offset} overrun {what}")));
            };
            reach += next.size;
            further.push(next);
        }
        Ok(Self { host: start.wrapping_add(offset as usize), layout, extent, allocation: Some(allocation), further })
    }

    /// A box in the program's own memory.
    ///
    /// # Safety
    /// It must stay valid, and writable if it is a destination, until the transfer has finished.
    pub unsafe fn pageable(layout: Layout, extent: [u64; 3]) -> Self {
        Self { host: layout.address as *mut u8, layout, extent, allocation: None, further: Vec::new() }
    }

    /// Where it lies.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// Its bytes, rows and slices.
    pub fn extent(&self) -> [u64; 3] {
        self.extent
    }

    /// `None` in the program's own memory.
    pub fn allocation(&self) -> Option<&Allocation> {
        self.allocation.as_deref()
    }

    /// Every allocation that it lies in.
    pub fn allocations(&self) -> impl Iterator<Item = &Arc<Allocation>> {
        self.allocation.iter().chain(&self.further)
    }

    /// The addresses of its rows, as far as they lie in `allocation`.
    pub(crate) fn ranges_in(&self, allocation: &Allocation) -> impl Iterator<Item = Range<u64>> {
        let Allocation { address: first, size, .. } = *allocation;
        let starts = self.row_offsets().map(|offset| self.layout.address + offset);
        let clipped = starts.map(move |start| start.max(first)..(start + self.extent[0]).min(first + size));
        clipped.filter(|range| !range.is_empty())
    }

    pub(crate) fn row_offsets(&self) -> impl Iterator<Item = u64> {
        let Layout { pitch, slice, .. } = self.layout;
        (0..self.extent[2]).flat_map(move |z| (0..self.extent[1]).map(move |y| z * slice + y * pitch))
    }

    /// The allocation that it starts in, and the addresses of its rows there.
    pub(crate) fn ranges(&self) -> Option<(&Arc<Allocation>, impl Iterator<Item = Range<u64>>)> {
        self.allocation.as_ref().map(|allocation| (allocation, self.ranges_in(allocation)))
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = *mut u8> {
        self.row_offsets().map(|offset| self.host.wrapping_add(offset as usize))
    }

    /// What says which of its bytes are written, if anything does, with the address of each row.
    fn tracked_rows(&self) -> Option<impl Iterator<Item = (&Written, u64)>> {
        let written = self.allocation.as_ref()?.written.as_deref()?;
        Some(self.row_offsets().map(move |offset| (written, self.layout.address + offset)))
    }

    /// Records that it has been written, with bytes as defined as those of `source`.
    pub(crate) fn mark_written(&self, source: Option<&Self>) {
        let mut sources = source.and_then(Self::tracked_rows).into_iter().flatten();
        for (written, address) in self.tracked_rows().into_iter().flatten() {
            written.copy(address, self.extent[0], sources.next());
        }
    }
}

#[derive(Clone, Debug)]
enum Source {
    Memory(Place),
    Pattern(Vec<u8>),
}

/// A copy or a fill.
#[derive(Clone, Debug)]
pub struct Transfer {
    to: Place,
    from: Source,
}

impl Transfer {
    /// A copy between boxes of one extent.
    pub fn copy(to: Place, from: Place) -> Self {
        assert_eq!(to.extent, from.extent);
        Self { to, from: Source::Memory(from) }
    }

    /// Repeats `pattern` along each row.
    pub fn fill(to: Place, pattern: &[u8]) -> Self {
        Self { to, from: Source::Pattern(pattern.to_vec()) }
    }

    /// The kind of each memory that it touches; `None` is the program's own.
    pub fn kinds(&self) -> impl Iterator<Item = Option<MemoryKind>> {
        self.source()
            .into_iter()
            .chain([&self.to])
            .map(|place| place.allocation.as_ref().map(|allocation| allocation.kind))
    }

    /// Every allocation that it touches.
    pub fn allocations(&self) -> impl Iterator<Item = &Arc<Allocation>> {
        self.source().into_iter().chain([&self.to]).flat_map(Place::allocations)
    }

    /// What it writes.
    pub fn destination(&self) -> &Place {
        &self.to
    }

    /// What a fill repeats.
    pub fn pattern(&self) -> Option<&[u8]> {
        if let Source::Pattern(pattern) = &self.from { Some(pattern) } else { None }
    }

    /// What a copy reads.
    pub fn source(&self) -> Option<&Place> {
        if let Source::Memory(from) = &self.from { Some(from) } else { None }
    }

    pub(crate) fn run(&self) {
        self.to.mark_written(self.source());
        let width = self.to.extent[0] as usize;
        if let Some(allocation) = &self.to.allocation {
            allocation.will_fill(self.to.host, width);
        }
        // SAFETY: each row of a `Place` is `width` bytes of valid memory.
        unsafe {
            match &self.from {
                Source::Memory(from) => from.rows().zip(self.to.rows()).for_each(|(a, b)| ptr::copy(a, b, width)),
                Source::Pattern(pattern) => self.to.rows().for_each(|row| repeat(pattern, row, width)),
            }
        }
    }
}

/// # Safety
/// `row` is `width` writable bytes.
unsafe fn repeat(pattern: &[u8], row: *mut u8, width: usize) {
    const BLOCK: usize = 1024;
    let block = pattern.repeat(BLOCK.min(width));
    for at in (0..width).step_by(block.len().max(1)) {
        // SAFETY: the caller's promise.
        unsafe { ptr::copy_nonoverlapping(block.as_ptr(), row.add(at), block.len().min(width - at)) }
    }
}
