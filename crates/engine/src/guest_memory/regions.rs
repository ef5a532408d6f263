//! The allocations that a time slice has used. Holding them keeps their memory alive even if they are freed meanwhile.

use std::sync::Arc;

use super::{
    AddressSpace, Audience, Footprint, Region,
    footprint::{JournalCursor, Marks},
};
use crate::fault::{AccessKind, FaultKind};

const REMEMBERED: usize = 256;

/// A region, as far as an access needs to know it.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub start: u64,
    pub len: u64,
    pub host: *mut u8,
    /// Its length, or zero if it cannot be written.
    pub writable_len: u64,
    pub is_exclusive: bool,
}

impl Span {
    const NONE: Self = Self { start: 0, len: 0, host: std::ptr::null_mut(), writable_len: 0, is_exclusive: false };

    fn of(region: &Region, ordinal: usize) -> Self {
        let audience = region.audience.as_deref();
        let len = region.end() - region.start();
        let is_writable = region.is_writable() && audience.is_none_or(|audience| audience.writers().has(ordinal));
        Self {
            start: region.start(),
            len,
            host: region.host(),
            writable_len: if is_writable { len } else { 0 },
            is_exclusive: audience.is_some_and(Audience::is_exclusive),
        }
    }
}

pub(crate) struct RegionCache<'a> {
    /// What each instruction used last, indexed by its hint.
    recent: [Span; REMEMBERED],
    /// In order of address.
    held: Vec<Arc<Region>>,
    memory: &'a AddressSpace,
    /// There if the launch keeps a footprint. Every access to global memory must then be marked.
    marks: Option<Box<Marks>>,
    pub(crate) journal: JournalCursor,
}

impl<'a> RegionCache<'a> {
    pub fn new(memory: &'a AddressSpace, keeps_marks: bool) -> Self {
        let mut marks = keeps_marks.then(Marks::new);
        let journal = marks.as_mut().map(|marks| marks.rewind()).unwrap_or_default();
        Self { recent: [Span::NONE; REMEMBERED], held: Vec::new(), memory, marks, journal }
    }

    /// Hands over what the time slice has touched.
    pub fn add_to(&mut self, footprint: &Footprint) {
        if let Some(mut marks) = self.marks.take() {
            marks.catch_up(&mut self.journal);
            marks.add_to(footprint, &self.held);
        }
    }

    /// There if the launch keeps a footprint. Compiled code retreats when the journal is full, so this makes room there.
    #[inline(always)]
    pub(crate) fn marks(&mut self) -> Option<&mut Marks> {
        const MARGIN: usize = 16 << 10;
        let marks = self.marks.as_deref_mut()?;
        std::hint::cold_path();
        if self.journal.end - self.journal.next < MARGIN {
            marks.catch_up(&mut self.journal);
        }
        Some(marks)
    }

    #[inline(always)]
    pub(crate) fn mark(&mut self, kind: AccessKind, address: u64, size: u32) {
        if let Some(marks) = self.marks() {
            marks.bytes(kind, address, size);
        }
    }

    /// How far into the cache [`Self::recent`] lies.
    pub(crate) fn offset_of(hint: u8) -> usize {
        std::mem::offset_of!(Self, recent) + usize::from(hint) * size_of::<Span>()
    }

    /// The span that this instruction used last, whether or not it is the right one now.
    #[inline(always)]
    pub(crate) fn recent(&self, hint: u8) -> Span {
        self.recent[usize::from(hint) % REMEMBERED]
    }

    /// The span that holds `address`, or an empty one.
    #[inline(always)]
    pub(crate) fn span(&mut self, hint: u8, address: u64) -> Span {
        let recent = self.recent(hint);
        if address.wrapping_sub(recent.start) >= recent.len {
            self.look_up(hint, address);
        }
        self.recent(hint)
    }

    #[cold]
    fn look_up(&mut self, hint: u8, address: u64) {
        let above = self.held.partition_point(|region| region.start() <= address);
        let region = match above.checked_sub(1).filter(|&index| address < self.held[index].end()) {
            Some(index) => Some(&self.held[index]),
            None => self.memory.find_reachable(address).map(|region| {
                let index = self.held.partition_point(|held| held.start() <= region.start());
                self.held.insert(index, region);
                &self.held[index]
            }),
        };
        self.recent[usize::from(hint) % REMEMBERED] =
            region.map_or(Span::NONE, |region| Span::of(region, self.memory.ordinal));
    }

    /// The host address of `size` bytes, valid for this kind of access until the time slice ends.
    #[inline]
    pub(crate) fn host(&mut self, hint: u8, access: AccessKind, address: u64, size: u32) -> Result<*mut u8, FaultKind> {
        let span = self.span(hint, address);
        let offset = address.wrapping_sub(span.start);
        // Compilers build 8- and 16-bit atomics from an atomic of the aligned dword that holds the value.
        let is_widened = size == 4
            && access == AccessKind::Atomic
            && span.host.addr().wrapping_add(offset as usize).is_multiple_of(4);
        if offset >= span.len || span.len - offset < size.into() && !is_widened {
            Err(FaultKind::OutOfBounds { access, address, size })
        } else if access != AccessKind::Load && span.writable_len == 0 {
            Err(FaultKind::ReadOnly { access, address, size })
        } else {
            self.mark(access, address, size.min((span.len - offset).min(16) as u32));
            Ok(span.host.wrapping_add(offset as usize))
        }
    }
}
