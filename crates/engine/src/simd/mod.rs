//! The few operations that the auto-vectoriser does badly, written once per instruction set.
//!
//! Everything else is plain Rust, which [`Body`](crate::code::Body) compiles for each level.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod portable;

use std::{fmt, str::FromStr};

pub(crate) use portable::Portable;
#[cfg(target_arch = "x86_64")]
pub(crate) use {avx2::Avx2, avx512::Avx512};

use crate::wave::{CHUNKS, Row};

/// The host instructions that the engine uses. Every level gives the same bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum VectorLevel {
    /// Whatever the compiler's baseline has.
    Portable,
    /// AVX2 with FMA, F16C and BMI.
    Avx2,
    /// AVX-512 F, BW, CD, DQ and VL.
    Avx512,
}

impl VectorLevel {
    /// Every level, slowest first.
    pub const ALL: [Self; 3] = [Self::Portable, Self::Avx2, Self::Avx512];

    /// The fastest level that this CPU has.
    pub fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            macro_rules! has {
                ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
            }
            if has!("avx2" "fma" "f16c" "bmi1" "bmi2" "lzcnt" "popcnt") {
                let wide = has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl");
                return if wide { Self::Avx512 } else { Self::Avx2 };
            }
        }
        Self::Portable
    }

    /// Whether this CPU has the level.
    pub fn is_available(self) -> bool {
        self <= Self::detect()
    }

    /// `portable`, `avx2` or `avx512`.
    pub fn name(self) -> &'static str {
        ["portable", "avx2", "avx512"][self as usize]
    }
}

impl fmt::Display for VectorLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for VectorLevel {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|level| level.name() == name);
        found.ok_or_else(|| format!("unknown vector level {name:?}; the known ones are avx512, avx2, portable"))
    }
}

/// What handlers are compiled for.
#[derive(Clone, Copy)]
pub(crate) struct Level {
    pub vector: VectorLevel,
    pub is_wave32: bool,
}

/// Sixteen lanes of 32 bits. The types other than [`Portable`] are named only by handlers that are chosen after
/// detecting their features, which is what makes their safe methods sound.
pub(crate) trait Simd: Copy {
    /// How many groups of four accumulators fit in registers.
    const QUADS: usize;
    /// The chunks of a row that count. With fewer than all, the rest of a row is neither read nor written.
    const CHUNKS: usize = CHUNKS;
    const LANES: usize = 16 * Self::CHUNKS;
    const ALL_LANES: u64 = u64::MAX >> (64 - Self::LANES);

    fn splat(value: u32) -> Self;
    fn load(lanes: &[u32; 16]) -> Self;
    fn store(self, lanes: &mut [u32; 16]);
    /// `self` in the lanes of `mask`, and `other` elsewhere.
    fn select(self, mask: u16, other: Self) -> Self;
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    fn and(self, other: Self) -> Self;
    /// Of each unsigned byte.
    fn min_bytes(self, other: Self) -> Self;
    /// Unsigned.
    fn max(self, other: Self) -> Self;
    fn equal(self, other: Self) -> u16;
    /// Unsigned.
    fn at_most(self, other: Self) -> u16;
    /// The lanes whose top bit is set.
    fn signs(self) -> u16;
    /// `self * factor` in f32.
    fn mul(self, factor: Self) -> Self;
    /// `self * factor + addend` in f32.
    fn fma(self, factor: Self, addend: Self) -> Self;
    /// The lanes in which either is an f32 NaN.
    fn unordered(self, other: Self) -> u16;
    /// Replaces every f32 NaN by the positive default one, since hosts disagree on which they propagate.
    fn canonical(self) -> Self;
    /// The low and the high f16 of each lane, as f32.
    fn widen_f16(self) -> [Self; 2];
    /// The sums of each half of a lane.
    fn add_halves(self, other: Self) -> Self;
    /// In each half of a lane, the sum of the products of its two unsigned bytes with those of `signed`.
    fn dot_bytes(self, signed: Self) -> Self;
    /// The sum of the two signed halves of each lane, as f32.
    fn halves_summed(self) -> Self;
    /// The entries of `table` that the low, and then the high, four bits of each byte name.
    fn look_up_nibbles(self, table: [u8; 16]) -> [Self; 2];
    /// The lanes of `row` that the low six bits of `self` name.
    fn pick_from(self, row: &Row) -> Self;
    /// The lanes of `low` and then `high` that the low five bits of `self` name.
    fn pick_from_pair(self, low: Self, high: Self) -> Self;

    /// Each byte of a lane, as the f32 of an f16 that has the byte's sign, and its other bits `shift` places below that.
    #[inline(always)]
    fn widen_bytes(self, shift: u32) -> [Self; 4] {
        let mut halves = [[0; 16]; 2];
        for (lanes, up) in halves.iter_mut().zip([8, 0]) {
            self.store(lanes);
            for bits in lanes {
                *bits = *bits << up & 0x8000_8000 | (*bits << up & 0x7f00_7f00) >> shift;
            }
        }
        let [first, third] = Self::load(&halves[0]).widen_f16();
        let [second, fourth] = Self::load(&halves[1]).widen_f16();
        [first, second, third, fourth]
    }

    /// [`pick_from_pair`](Self::pick_from_pair) for each half of a lane, with six bits, where the host has that.
    #[inline(always)]
    fn pick_halves(self, _low: Self, _high: Self) -> Option<Self> {
        None
    }

    /// Reads eight consecutive dwords from each place.
    ///
    /// # Safety
    /// 32 bytes must be readable at each.
    #[inline(always)]
    unsafe fn read_two(low: *const u8, high: *const u8) -> Self {
        // SAFETY: the caller's promise.
        let halves = unsafe { [low.cast::<[u32; 8]>().read_unaligned(), high.cast::<[u32; 8]>().read_unaligned()] };
        Self::load(&halves.as_flattened().as_chunks().0[0])
    }

    /// Reads consecutive dwords.
    ///
    /// # Safety
    /// 64 bytes must be readable. They need no alignment.
    #[inline(always)]
    unsafe fn read(from: *const u8) -> Self {
        // SAFETY: the caller's promise.
        Self::load(&unsafe { from.cast::<[u32; 16]>().read_unaligned() })
    }

    /// Writes the lanes of `mask` to consecutive dwords, and does not touch the rest.
    ///
    /// # Safety
    /// The dwords of the lanes of `mask` must be writable.
    unsafe fn write(self, to: *mut u8, mask: u16);

    /// Reads `N` consecutive dwords per lane.
    ///
    /// # Safety
    /// `4 * N` bytes must be readable at every offset.
    unsafe fn gather<const N: usize>(base: *const u8, offsets: &[u32; 16]) -> [Self; N];

    /// Writes `N` consecutive dwords for each lane of `mask`, lowest lane first.
    ///
    /// # Safety
    /// `4 * N` bytes must be writable at those lanes' offsets.
    unsafe fn scatter<const N: usize>(data: [Self; N], base: *mut u8, offsets: &[u32; 16], mask: u16);
}

/// # Safety
/// As for [`Simd::gather`].
#[inline(always)]
unsafe fn gather_by_lane<V: Simd, const N: usize>(base: *const u8, offsets: &[u32; 16]) -> [V; N] {
    let mut result = [V::splat(0); N];
    for (index, vector) in result.iter_mut().enumerate() {
        let mut lanes = [0; 16];
        for lane in 0..16 {
            // SAFETY: the caller's promise.
            lanes[lane] =
                unsafe { base.wrapping_add(offsets[lane] as usize + 4 * index).cast::<u32>().read_unaligned() };
        }
        *vector = V::load(&lanes);
    }
    result
}

/// # Safety
/// As for [`Simd::scatter`].
#[inline(always)]
unsafe fn scatter_by_lane<V: Simd, const N: usize>(data: [V; N], base: *mut u8, offsets: &[u32; 16], mask: u16) {
    let mut lanes = [[0; 16]; N];
    for index in 0..N {
        data[index].store(&mut lanes[index]);
    }
    let write = |lane: usize| {
        for (index, dwords) in lanes.iter().enumerate() {
            let to = base.wrapping_add(offsets[lane % 16] as usize + 4 * index);
            // SAFETY: the caller's promise.
            unsafe { to.cast::<u32>().write_unaligned(dwords[lane % 16]) };
        }
    };
    if N == 1 && mask == u16::MAX {
        (0..16).for_each(write)
    } else {
        crate::wave::lanes_of(mask.into()).for_each(write)
    }
}

/// Constant lanes, which the optimiser works out.
#[inline(always)]
pub(crate) fn table<V: Simd>(lane: impl Fn(u32) -> u32) -> V {
    let mut lanes = [0; 16];
    for (index, value) in (0..).zip(&mut lanes) {
        *value = lane(index);
    }
    V::load(&lanes)
}

/// Hints that the line at `address`, which need not be valid, will be read before long.
#[inline(always)]
pub(crate) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
}

/// The part of a wave's mask that covers one chunk.
#[inline(always)]
pub(crate) fn chunk_mask(mask: u64, chunk: usize) -> u16 {
    (mask >> (16 * chunk)) as u16
}

/// Writes the lanes of `mask`.
#[inline(always)]
pub(crate) fn store_chunk<V: Simd>(to: &mut [u32; 16], value: V, mask: u16) {
    // Without mask registers the select becomes a masked store, which is slow.
    if V::QUADS < 4 && mask == u16::MAX {
        return value.store(to);
    }
    value.select(mask, V::load(to)).store(to);
}

/// Copies the lanes of `mask`.
#[inline(always)]
pub(crate) fn store_row<V: Simd>(to: &mut Row, from: &Row, mask: u64) {
    if mask == V::ALL_LANES {
        for chunk in 0..V::CHUNKS {
            V::load(from.chunk(chunk)).store(to.chunk_mut(chunk));
        }
    } else {
        for chunk in 0..V::CHUNKS {
            store_chunk(to.chunk_mut(chunk), V::load(from.chunk(chunk)), chunk_mask(mask, chunk));
        }
    }
}

/// The lanes whose top bit is set.
#[inline(always)]
pub(crate) fn row_to_mask<V: Simd>(row: &Row) -> u64 {
    let mut mask = 0;
    for chunk in 0..V::CHUNKS {
        mask |= u64::from(V::load(row.chunk(chunk)).signs()) << (16 * chunk);
    }
    mask
}

/// Whether any lane holds an f32 NaN.
#[inline(always)]
pub(crate) fn has_nan<V: Simd>(row: &Row) -> bool {
    let mut lanes = 0;
    for pair in 0..V::CHUNKS / 2 {
        lanes |= V::load(row.chunk(2 * pair)).unordered(V::load(row.chunk(2 * pair + 1)));
    }
    lanes != 0
}

/// The lanes that hold an f32 NaN.
#[inline(always)]
pub(crate) fn nan_lanes<V: Simd>(row: &Row) -> u64 {
    let mut mask = 0;
    for chunk in 0..V::CHUNKS {
        mask |= u64::from(V::load(row.chunk(chunk)).unordered(V::splat(0))) << (16 * chunk);
    }
    mask
}

/// All ones in the lanes of `mask`.
#[inline(always)]
pub(crate) fn mask_to_row<V: Simd>(mask: u64) -> Row {
    let mut row = Row::ZERO;
    for chunk in 0..V::CHUNKS {
        V::splat(u32::MAX).select(chunk_mask(mask, chunk), V::splat(0)).store(row.chunk_mut(chunk));
    }
    row
}

const DEFAULT_NAN: u32 = 0x7fc0_0000;
