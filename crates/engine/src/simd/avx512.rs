//! The primitives in AVX-512.

// Every block is an intrinsic, sound for the reason given on `Simd`, on memory that is borrowed or promised.
#![allow(clippy::undocumented_unsafe_blocks)]

use std::arch::x86_64::*;

use super::{DEFAULT_NAN, Simd, gather_by_lane, scatter_by_lane};
use crate::wave::Row;

#[derive(Clone, Copy)]
pub(crate) struct Avx512<const CHUNKS: usize>(pub __m512i);

/// Transposes four vectors within each 128 bits.
#[inline(always)]
fn transpose([a, b, c, d]: [__m512i; 4]) -> [__m512i; 4] {
    unsafe {
        let ab_low = _mm512_unpacklo_epi32(a, b);
        let ab_high = _mm512_unpackhi_epi32(a, b);
        let cd_low = _mm512_unpacklo_epi32(c, d);
        let cd_high = _mm512_unpackhi_epi32(c, d);
        [
            _mm512_unpacklo_epi64(ab_low, cd_low),
            _mm512_unpackhi_epi64(ab_low, cd_low),
            _mm512_unpacklo_epi64(ab_high, cd_high),
            _mm512_unpackhi_epi64(ab_high, cd_high),
        ]
    }
}

impl<const CHUNKS: usize> Simd for Avx512<CHUNKS> {
    const CHUNKS: usize = CHUNKS;
    const QUADS: usize = 4;

    #[inline(always)]
    fn splat(value: u32) -> Self {
        Self(unsafe { _mm512_set1_epi32(value as i32) })
    }

    #[inline(always)]
    fn load(lanes: &[u32; 16]) -> Self {
        Self(unsafe { _mm512_loadu_si512(lanes.as_ptr().cast()) })
    }

    #[inline(always)]
    fn store(self, lanes: &mut [u32; 16]) {
        unsafe { _mm512_storeu_si512(lanes.as_mut_ptr().cast(), self.0) }
    }

    #[inline(always)]
    fn select(self, mask: u16, other: Self) -> Self {
        Self(unsafe { _mm512_mask_blend_epi32(mask, other.0, self.0) })
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(unsafe { _mm512_add_epi32(self.0, other.0) })
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(unsafe { _mm512_sub_epi32(self.0, other.0) })
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        Self(unsafe { _mm512_xor_si512(self.0, other.0) })
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        Self(unsafe { _mm512_and_si512(self.0, other.0) })
    }

    #[inline(always)]
    fn min_bytes(self, other: Self) -> Self {
        Self(unsafe { _mm512_min_epu8(self.0, other.0) })
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        Self(unsafe { _mm512_max_epu32(self.0, other.0) })
    }

    #[inline(always)]
    fn equal(self, other: Self) -> u16 {
        unsafe { _mm512_cmpeq_epi32_mask(self.0, other.0) }
    }

    #[inline(always)]
    fn at_most(self, other: Self) -> u16 {
        unsafe { _mm512_cmple_epu32_mask(self.0, other.0) }
    }

    #[inline(always)]
    fn signs(self) -> u16 {
        unsafe { _mm512_movepi32_mask(self.0) }
    }

    #[inline(always)]
    fn mul(self, factor: Self) -> Self {
        Self(unsafe { _mm512_castps_si512(_mm512_mul_ps(_mm512_castsi512_ps(self.0), _mm512_castsi512_ps(factor.0))) })
    }

    #[inline(always)]
    fn fma(self, factor: Self, addend: Self) -> Self {
        unsafe {
            let a = _mm512_castsi512_ps(self.0);
            let b = _mm512_castsi512_ps(factor.0);
            let c = _mm512_castsi512_ps(addend.0);
            Self(_mm512_castps_si512(_mm512_fmadd_ps(a, b, c)))
        }
    }

    #[inline(always)]
    fn unordered(self, other: Self) -> u16 {
        unsafe { _mm512_cmpunord_ps_mask(_mm512_castsi512_ps(self.0), _mm512_castsi512_ps(other.0)) }
    }

    #[inline(always)]
    fn canonical(self) -> Self {
        Self::splat(DEFAULT_NAN).select(self.unordered(self), self)
    }

    #[inline(always)]
    fn widen_f16(self) -> [Self; 2] {
        unsafe {
            const EVENS_THEN_ODDS: [u16; 32] = {
                let mut picks = [0; 32];
                let mut index = 0;
                while index < 32 {
                    picks[index] = (index % 16 * 2 + index / 16) as u16;
                    index += 1;
                }
                picks
            };
            let sorted = _mm512_permutexvar_epi16(_mm512_loadu_si512(EVENS_THEN_ODDS.as_ptr().cast()), self.0);
            let low = _mm512_castsi512_si256(sorted);
            let high = _mm512_extracti64x4_epi64::<1>(sorted);
            [Self(_mm512_castps_si512(_mm512_cvtph_ps(low))), Self(_mm512_castps_si512(_mm512_cvtph_ps(high)))]
        }
    }

    #[inline(always)]
    fn add_halves(self, other: Self) -> Self {
        Self(unsafe { _mm512_add_epi16(self.0, other.0) })
    }

    #[inline(always)]
    fn dot_bytes(self, signed: Self) -> Self {
        Self(unsafe { _mm512_maddubs_epi16(self.0, signed.0) })
    }

    #[inline(always)]
    fn halves_summed(self) -> Self {
        Self(unsafe { _mm512_castps_si512(_mm512_cvtepi32_ps(_mm512_madd_epi16(self.0, _mm512_set1_epi16(1)))) })
    }

    #[inline(always)]
    fn look_up_nibbles(self, table: [u8; 16]) -> [Self; 2] {
        unsafe {
            let table = _mm512_broadcast_i32x4(_mm_loadu_si128(table.as_ptr().cast()));
            let nibble = Self::splat(0x0f0f_0f0f).0;
            [
                Self(_mm512_shuffle_epi8(table, _mm512_and_si512(self.0, nibble))),
                Self(_mm512_shuffle_epi8(table, _mm512_and_si512(_mm512_srli_epi32::<4>(self.0), nibble))),
            ]
        }
    }

    #[inline(always)]
    fn pick_from(self, row: &Row) -> Self {
        let low = self.pick_from_pair(Self::load(row.chunk(0)), Self::load(row.chunk(1)));
        let high = self.pick_from_pair(Self::load(row.chunk(2)), Self::load(row.chunk(3)));
        high.select(unsafe { _mm512_test_epi32_mask(self.0, _mm512_set1_epi32(32)) }, low)
    }

    #[inline(always)]
    fn pick_from_pair(self, low: Self, high: Self) -> Self {
        Self(unsafe { _mm512_permutex2var_epi32(low.0, self.0, high.0) })
    }

    #[inline(always)]
    fn pick_halves(self, low: Self, high: Self) -> Option<Self> {
        Some(Self(unsafe { _mm512_permutex2var_epi16(low.0, self.0, high.0) }))
    }

    #[inline(always)]
    unsafe fn read_two(low: *const u8, high: *const u8) -> Self {
        unsafe {
            let low = _mm512_castsi256_si512(_mm256_loadu_si256(low.cast()));
            Self(_mm512_inserti64x4::<1>(low, _mm256_loadu_si256(high.cast())))
        }
    }

    #[inline(always)]
    unsafe fn read(from: *const u8) -> Self {
        Self(unsafe { _mm512_loadu_si512(from.cast()) })
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut u8, mask: u16) {
        unsafe { _mm512_mask_storeu_epi32(to.cast(), mask, self.0) }
    }

    #[inline(always)]
    unsafe fn gather<const N: usize>(base: *const u8, offsets: &[u32; 16]) -> [Self; N] {
        let at = |lane: usize| base.wrapping_add(offsets[lane] as usize);
        let mut result = [Self::splat(0); N];
        unsafe {
            match N {
                2 => {
                    let mut halves = [_mm512_setzero_si512(); 2];
                    for lane in 0..16 {
                        let pair = at(lane).cast::<i64>().read_unaligned();
                        halves[lane / 8] = _mm512_mask_set1_epi64(halves[lane / 8], 1 << (lane % 8), pair);
                    }
                    let evens = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
                    for (index, vector) in result.iter_mut().enumerate() {
                        let picks = _mm512_add_epi32(evens, _mm512_set1_epi32(index as i32));
                        vector.0 = _mm512_permutex2var_epi32(halves[0], picks, halves[1]);
                    }
                }
                4 => {
                    let mut quads = [_mm512_setzero_si512(); 4];
                    for (lane, quad) in quads.iter_mut().enumerate() {
                        *quad = _mm512_castsi128_si512(_mm_loadu_si128(at(lane).cast()));
                        *quad = _mm512_inserti32x4::<1>(*quad, _mm_loadu_si128(at(lane + 4).cast()));
                        *quad = _mm512_inserti32x4::<2>(*quad, _mm_loadu_si128(at(lane + 8).cast()));
                        *quad = _mm512_inserti32x4::<3>(*quad, _mm_loadu_si128(at(lane + 12).cast()));
                    }
                    for (vector, transposed) in result.iter_mut().zip(transpose(quads)) {
                        vector.0 = transposed;
                    }
                }
                _ => result = gather_by_lane(base, offsets),
            }
        }
        result
    }

    #[inline(always)]
    unsafe fn scatter<const N: usize>(data: [Self; N], base: *mut u8, offsets: &[u32; 16], mask: u16) {
        unsafe {
            let (&[a, b, c, d], u16::MAX) = (&data[..], mask) else {
                return scatter_by_lane(data, base, offsets, mask);
            };
            let quads = transpose([a.0, b.0, c.0, d.0]);
            for lane in 0..16 {
                let part = match lane / 4 {
                    0 => _mm512_castsi512_si128(quads[lane % 4]),
                    1 => _mm512_extracti32x4_epi32::<1>(quads[lane % 4]),
                    2 => _mm512_extracti32x4_epi32::<2>(quads[lane % 4]),
                    _ => _mm512_extracti32x4_epi32::<3>(quads[lane % 4]),
                };
                _mm_storeu_si128(base.wrapping_add(offsets[lane] as usize).cast(), part);
            }
        }
    }
}
