//! Executable memory. Its pages are writable first and executable afterwards, and never both.

use std::sync::{
    OnceLock,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use memmap2::{Mmap, MmapMut};

const PAGE: usize = 4096;

/// Machine code that cannot run yet.
pub struct Function {
    /// They need an alignment of 64.
    pub(crate) bytes: Vec<u8>,
    pub(crate) entry: usize,
}

/// Functions that can run, for as long as this lasts.
pub struct Code {
    pages: Mmap,
    entries: Vec<usize>,
}

impl Code {
    /// There is none if the system allows no new code.
    pub fn new(functions: &[Function]) -> Option<Self> {
        // Functions that all began their pages would compete for the same few cache sets.
        static BYTES_SO_FAR: AtomicUsize = AtomicUsize::new(0);
        let room = |function: &Function| function.bytes.len().next_multiple_of(64);
        let needed: usize = functions.iter().map(room).sum();
        let mut pages = MmapMut::map_anon(needed.next_multiple_of(PAGE)).ok()?;
        let mut start = (BYTES_SO_FAR.fetch_add(needed, Relaxed) % PAGE).min(pages.len() - needed);
        let entries = functions.iter().map(|function| {
            pages[start..][..function.bytes.len()].copy_from_slice(&function.bytes);
            start += room(function);
            start - room(function) + function.entry
        });
        Some(Self { entries: entries.collect(), pages: pages.make_exec().ok()? })
    }

    /// The address of each function.
    pub fn entries(&self) -> impl Iterator<Item = *const u8> {
        self.entries.iter().map(|&entry| &raw const self.pages[entry])
    }
}

/// The vector instructions that code is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Vectors {
    Avx2,
    Avx512,
}

impl Vectors {
    /// Whether this CPU runs such code as [`Lanes`](crate::Lanes) describes it.
    pub fn is_usable(self) -> bool {
        static ANSWERS: [OnceLock<bool>; 2] = [const { OnceLock::new() }; 2];
        *ANSWERS[self as usize].get_or_init(|| has_what_it_takes(self))
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn has_what_it_takes(_: Vectors) -> bool {
    false
}

#[cfg(target_arch = "x86_64")]
fn has_what_it_takes(vectors: Vectors) -> bool {
    macro_rules! has {
        ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
    }
    // Makers need not agree on which of several NaNs a multiply-add passes on.
    let passes_first_nan = |nans: u32| {
        let source = |index: u32| f32::from_bits(if nans >> index & 1 != 0 { 0x7fc0_0001 + index } else { 0 });
        let mut sum = source(2);
        // SAFETY: the CPU has FMA, and only registers are touched.
        unsafe {
            std::arch::asm!("vfmadd231ps {}, {}, {}", inout(xmm_reg) sum, in(xmm_reg) source(0), in(xmm_reg) source(1));
        }
        sum.to_bits() == source(nans.trailing_zeros()).to_bits()
    };
    let is_wide_enough = vectors == Vectors::Avx2 || has!("avx512f" "avx512bw" "avx512dq" "avx512vl");
    is_wide_enough && has!("avx2" "bmi2" "f16c" "fma") && (1..8).all(passes_first_nan)
}
