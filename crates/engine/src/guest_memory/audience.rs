//! Which of a machine's GPUs can reach a region.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

/// Some of a machine's GPUs, by ordinal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GpuSet(u8);

impl GpuSet {
    /// How many GPUs a machine can have.
    pub const MOST: usize = u8::BITS as usize;
    /// Every GPU.
    pub const ALL: Self = Self(u8::MAX);

    /// Just one.
    pub fn only(ordinal: usize) -> Self {
        Self(1 << ordinal)
    }

    /// Whether that GPU is among them.
    pub fn has(self, ordinal: usize) -> bool {
        self.0 >> ordinal & 1 != 0
    }

    /// These, with or without that GPU.
    pub fn with(self, ordinal: usize, is_in: bool) -> Self {
        Self(self.0 & !(1 << ordinal) | u8::from(is_in) << ordinal)
    }
}

/// Who uses a region. A running launch sees a change in its next time slice.
#[derive(Debug)]
pub struct Audience {
    readers: AtomicU8,
    writers: AtomicU8,
    is_exclusive: AtomicBool,
}

impl Audience {
    /// `is_exclusive` says that only one thread at a time uses the bytes, so that an atomic needs no locked instruction.
    pub fn new(gpus: GpuSet, is_exclusive: bool) -> Self {
        Self { readers: gpus.0.into(), writers: gpus.0.into(), is_exclusive: is_exclusive.into() }
    }

    /// The GPUs that can reach it at all.
    pub fn readers(&self) -> GpuSet {
        GpuSet(self.readers.load(Relaxed))
    }

    /// Those that can also write it, if its permission allows that.
    pub fn writers(&self) -> GpuSet {
        GpuSet(self.writers.load(Relaxed))
    }

    /// Changes both.
    pub fn set(&self, readers: GpuSet, writers: GpuSet) {
        self.writers.store(writers.0, Relaxed);
        self.readers.store(readers.0, Relaxed);
    }

    pub(super) fn is_exclusive(&self) -> bool {
        self.is_exclusive.load(Relaxed)
    }

    /// Says that another process may use the bytes too.
    pub fn end_exclusion(&self) {
        self.is_exclusive.store(false, Relaxed);
    }
}
