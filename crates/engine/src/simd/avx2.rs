//! The primitives in AVX2, on two registers at a time.

// Every block is an intrinsic, sound for the reason given on `Simd`, on memory that is borrowed or promised.
#![allow(clippy::undocumented_unsafe_blocks)]

use std::arch::x86_64::*;

use super::{DEFAULT_NAN, Simd, gather_by_lane, scatter_by_lane};
use crate::wave::Row;

#[derive(Clone, Copy)]
pub(crate) struct Avx2<const CHUNKS: usize>([__m256i; 2]);

/// Evaluates an expression for each half. A closure would not inherit the handler's target features.
macro_rules! halves {
    ($half:ident => $value:expr) => {
        unsafe {
            Self([
                {
                    let $half = 0;
                    $value
                },
                {
                    let $half = 1;
                    $value
                },
            ])
        }
    };
}

#[inline(always)]
fn float(vector: __m256i) -> __m256 {
    unsafe { _mm256_castsi256_ps(vector) }
}

/// Transposes four vectors within each 128 bits.
#[inline(always)]
fn transpose([a, b, c, d]: [__m256i; 4]) -> [__m256i; 4] {
    unsafe {
        let ab_low = _mm256_unpacklo_epi32(a, b);
        let ab_high = _mm256_unpackhi_epi32(a, b);
        let cd_low = _mm256_unpacklo_epi32(c, d);
        let cd_high = _mm256_unpackhi_epi32(c, d);
        [
            _mm256_unpacklo_epi64(ab_low, cd_low),
            _mm256_unpackhi_epi64(ab_low, cd_low),
            _mm256_unpacklo_epi64(ab_high, cd_high),
            _mm256_unpackhi_epi64(ab_high, cd_high),
        ]
    }
}

impl<const CHUNKS: usize> Avx2<CHUNKS> {
    /// Moves each lane's bit of `mask` to the top of the lane.
    #[inline(always)]
    fn spread(mask: u16) -> Self {
        halves!(half => _mm256_sllv_epi32(
            _mm256_set1_epi32(i32::from(mask) >> (8 * half)),
            _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24),
        ))
    }

    #[inline(always)]
    fn either_nan(self, other: Self) -> Self {
        halves!(half => _mm256_castps_si256(_mm256_cmp_ps::<_CMP_UNORD_Q>(float(self.0[half]), float(other.0[half]))))
    }

    #[inline(always)]
    fn pick_from_one(self, from: Self) -> Self {
        let low = halves!(half => _mm256_permutevar8x32_epi32(from.0[0], self.0[half]));
        let high = halves!(half => _mm256_permutevar8x32_epi32(from.0[1], self.0[half]));
        high.where_sign(halves!(half => _mm256_slli_epi32::<28>(self.0[half])), low)
    }

    #[inline(always)]
    fn where_sign(self, signs: Self, other: Self) -> Self {
        halves!(half => _mm256_castps_si256(
            _mm256_blendv_ps(float(other.0[half]), float(self.0[half]), float(signs.0[half])),
        ))
    }
}

impl<const CHUNKS: usize> Simd for Avx2<CHUNKS> {
    const CHUNKS: usize = CHUNKS;
    const QUADS: usize = 1;

    #[inline(always)]
    fn splat(value: u32) -> Self {
        Self([unsafe { _mm256_set1_epi32(value as i32) }; 2])
    }

    #[inline(always)]
    fn load(lanes: &[u32; 16]) -> Self {
        halves!(half => _mm256_loadu_si256(lanes.as_ptr().add(8 * half).cast()))
    }

    #[inline(always)]
    fn store(self, lanes: &mut [u32; 16]) {
        for half in 0..2 {
            unsafe { _mm256_storeu_si256(lanes.as_mut_ptr().add(8 * half).cast(), self.0[half]) }
        }
    }

    #[inline(always)]
    fn select(self, mask: u16, other: Self) -> Self {
        self.where_sign(Self::spread(mask), other)
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        halves!(half => _mm256_add_epi32(self.0[half], other.0[half]))
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        halves!(half => _mm256_sub_epi32(self.0[half], other.0[half]))
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        halves!(half => _mm256_xor_si256(self.0[half], other.0[half]))
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        halves!(half => _mm256_and_si256(self.0[half], other.0[half]))
    }

    #[inline(always)]
    fn min_bytes(self, other: Self) -> Self {
        halves!(half => _mm256_min_epu8(self.0[half], other.0[half]))
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        halves!(half => _mm256_max_epu32(self.0[half], other.0[half]))
    }

    #[inline(always)]
    fn equal(self, other: Self) -> u16 {
        halves!(half => _mm256_cmpeq_epi32(self.0[half], other.0[half])).signs()
    }

    #[inline(always)]
    fn at_most(self, other: Self) -> u16 {
        halves!(half => _mm256_min_epu32(self.0[half], other.0[half])).equal(self)
    }

    #[inline(always)]
    fn signs(self) -> u16 {
        unsafe { (_mm256_movemask_ps(float(self.0[0])) | _mm256_movemask_ps(float(self.0[1])) << 8) as u16 }
    }

    #[inline(always)]
    fn mul(self, factor: Self) -> Self {
        halves!(half => _mm256_castps_si256(_mm256_mul_ps(float(self.0[half]), float(factor.0[half]))))
    }

    #[inline(always)]
    fn fma(self, factor: Self, addend: Self) -> Self {
        halves!(half => _mm256_castps_si256(
            _mm256_fmadd_ps(float(self.0[half]), float(factor.0[half]), float(addend.0[half])),
        ))
    }

    #[inline(always)]
    fn unordered(self, other: Self) -> u16 {
        self.either_nan(other).signs()
    }

    #[inline(always)]
    fn canonical(self) -> Self {
        Self::splat(DEFAULT_NAN).where_sign(self.either_nan(self), self)
    }

    #[inline(always)]
    fn widen_f16(self) -> [Self; 2] {
        let sorted = halves!(half => _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_shuffle_epi8(
            self.0[half],
            _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15)),
        )));
        [
            halves!(half => _mm256_castps_si256(_mm256_cvtph_ps(_mm256_castsi256_si128(sorted.0[half])))),
            halves!(half => _mm256_castps_si256(_mm256_cvtph_ps(_mm256_extracti128_si256::<1>(sorted.0[half])))),
        ]
    }

    #[inline(always)]
    fn widen_bytes(self, shift: u32) -> [Self; 4] {
        let mut items = [self; 4];
        for half in 0..2 {
            unsafe {
                let order = _mm_setr_epi8(0, 4, 8, 12, 2, 6, 10, 14, 1, 5, 9, 13, 3, 7, 11, 15);
                let grouped = _mm256_shuffle_epi8(self.0[half], _mm256_broadcastsi128_si256(order));
                // Eight bytes each of items 0, 2, 1 and 3.
                let sorted = _mm256_permutevar8x32_epi32(grouped, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
                let zero = _mm256_setzero_si256();
                let kept = _mm256_set1_epi16((0x8000u16 | 0x7f00 >> shift) as i16);
                let pairs = [_mm256_unpacklo_epi8(zero, sorted), _mm256_unpackhi_epi8(zero, sorted)];
                for (two, pair) in items.as_chunks_mut::<2>().0.iter_mut().zip(pairs) {
                    let pair = _mm256_and_si256(_mm256_sra_epi16(pair, _mm_cvtsi32_si128(shift as i32)), kept);
                    two[0].0[half] = _mm256_castps_si256(_mm256_cvtph_ps(_mm256_castsi256_si128(pair)));
                    two[1].0[half] = _mm256_castps_si256(_mm256_cvtph_ps(_mm256_extracti128_si256::<1>(pair)));
                }
            }
        }
        items
    }

    #[inline(always)]
    fn add_halves(self, other: Self) -> Self {
        halves!(half => _mm256_add_epi16(self.0[half], other.0[half]))
    }

    #[inline(always)]
    fn dot_bytes(self, signed: Self) -> Self {
        halves!(half => _mm256_maddubs_epi16(self.0[half], signed.0[half]))
    }

    #[inline(always)]
    fn halves_summed(self) -> Self {
        halves!(half => _mm256_castps_si256(_mm256_cvtepi32_ps(_mm256_madd_epi16(self.0[half], _mm256_set1_epi16(1)))))
    }

    #[inline(always)]
    fn look_up_nibbles(self, table: [u8; 16]) -> [Self; 2] {
        let table = unsafe { _mm256_broadcastsi128_si256(_mm_loadu_si128(table.as_ptr().cast())) };
        let nibble = Self::splat(0x0f0f_0f0f).0[0];
        [
            halves!(half => _mm256_shuffle_epi8(table, _mm256_and_si256(self.0[half], nibble))),
            halves!(half => _mm256_shuffle_epi8(table, _mm256_and_si256(_mm256_srli_epi32::<4>(self.0[half]), nibble))),
        ]
    }

    #[inline(always)]
    fn pick_from(self, row: &Row) -> Self {
        // Loads and blends, because a gather is microcoded on AMD's CPUs and on patched Intel ones.
        let mut picks = [0; 16];
        self.store(&mut picks);
        let picks = std::hint::black_box(&picks);
        macro_rules! blend {
            ($lanes:literal, $a:expr, $b:expr) => {
                _mm256_blend_epi32::<$lanes>($a, $b)
            };
        }
        macro_rules! two {
            ($first:expr) => {
                blend!(
                    0xaa,
                    _mm256_set1_epi32(row[picks[$first] as usize % 64] as i32),
                    _mm256_set1_epi32(row[picks[$first + 1] as usize % 64] as i32)
                )
            };
        }
        halves!(half => blend!(
            0xf0,
            blend!(0xcc, two!(8 * half), two!(8 * half + 2)),
            blend!(0xcc, two!(8 * half + 4), two!(8 * half + 6))
        ))
    }

    #[inline(always)]
    fn pick_from_pair(self, low: Self, high: Self) -> Self {
        let upper = halves!(half => _mm256_slli_epi32::<27>(self.0[half]));
        self.pick_from_one(high).where_sign(upper, self.pick_from_one(low))
    }

    #[inline(always)]
    unsafe fn read(from: *const u8) -> Self {
        halves!(half => _mm256_loadu_si256(from.add(32 * half).cast()))
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut u8, mask: u16) {
        for half in 0..2 {
            let to = to.wrapping_add(32 * half);
            // A masked store is microcoded on AMD CPUs.
            match mask.to_le_bytes()[half] {
                0 => {}
                u8::MAX => unsafe { _mm256_storeu_si256(to.cast(), self.0[half]) },
                _ => unsafe { _mm256_maskstore_epi32(to.cast(), Self::spread(mask).0[half], self.0[half]) },
            }
        }
    }

    #[inline(always)]
    unsafe fn gather<const N: usize>(base: *const u8, offsets: &[u32; 16]) -> [Self; N] {
        if N == 1 {
            // Broadcasts and blends leave the shuffle ports free.
            macro_rules! two {
                ($first:expr) => {{
                    let [even, odd] = [offsets[$first], offsets[$first + 1]];
                    _mm256_blend_epi32::<0xaa>(
                        _mm256_set1_epi32(base.wrapping_add(even as usize).cast::<i32>().read_unaligned()),
                        _mm256_set1_epi32(base.wrapping_add(odd as usize).cast::<i32>().read_unaligned()),
                    )
                }};
            }
            return [halves!(half => _mm256_blend_epi32::<0xf0>(
                _mm256_blend_epi32::<0xcc>(two!(8 * half), two!(8 * half + 2)),
                _mm256_blend_epi32::<0xcc>(two!(8 * half + 4), two!(8 * half + 6)),
            )); N];
        }
        if N == 3 {
            return unsafe { gather_by_lane(base, offsets) };
        }
        let at = |lane: usize| base.wrapping_add(offsets[lane] as usize).cast::<__m128i>();
        let mut result = [Self::splat(0); N];
        for half in 0..2 {
            if N == 2 {
                // Lanes 0, 1, 4 and 5, and then the others. Broadcasts and blends leave the shuffle ports free.
                let mut pairs = [result[0].0[half]; 2];
                for (index, pair) in pairs.iter_mut().enumerate() {
                    let mut each = [*pair; 4];
                    for (one, lane) in each.iter_mut().zip([0, 1, 4, 5]) {
                        *one = unsafe {
                            _mm256_set1_epi64x(at(8 * half + 2 * index + lane).cast::<i64>().read_unaligned())
                        };
                    }
                    *pair = unsafe {
                        let low = _mm256_blend_epi32::<0x0c>(each[0], each[1]);
                        _mm256_blend_epi32::<0xf0>(low, _mm256_blend_epi32::<0xc0>(each[2], each[3]))
                    };
                }
                let [a, b] = [float(pairs[0]), float(pairs[1])];
                result[0].0[half] = unsafe { _mm256_castps_si256(_mm256_shuffle_ps::<0x88>(a, b)) };
                result[N - 1].0[half] = unsafe { _mm256_castps_si256(_mm256_shuffle_ps::<0xdd>(a, b)) };
                continue;
            }
            let mut quads = [result[0].0[half]; 4];
            for (lane, quad) in quads.iter_mut().enumerate() {
                *quad = unsafe { _mm256_loadu2_m128i(at(8 * half + lane + 4), at(8 * half + lane)) };
            }
            for (vector, transposed) in result.iter_mut().zip(transpose(quads)) {
                vector.0[half] = transposed;
            }
        }
        result
    }

    #[inline(always)]
    unsafe fn scatter<const N: usize>(data: [Self; N], base: *mut u8, offsets: &[u32; 16], mask: u16) {
        unsafe {
            if let (&[low, high], u16::MAX) = (&data[..], mask) {
                for half in 0..2 {
                    let pairs = [
                        _mm256_unpacklo_epi32(low.0[half], high.0[half]),
                        _mm256_unpackhi_epi32(low.0[half], high.0[half]),
                    ];
                    let pairs = std::mem::transmute::<[__m256i; 2], [f64; 8]>(pairs);
                    for (lane, place) in [0, 1, 4, 5, 2, 3, 6, 7].into_iter().enumerate() {
                        base.wrapping_add(offsets[8 * half + lane] as usize)
                            .cast::<f64>()
                            .write_unaligned(pairs[place]);
                    }
                }
                return;
            }
            let (&[a, b, c, d], u16::MAX) = (&data[..], mask) else {
                return scatter_by_lane(data, base, offsets, mask);
            };
            for half in 0..2 {
                let quads = transpose([a.0[half], b.0[half], c.0[half], d.0[half]]);
                for lane in 0..8 {
                    let quad = quads[lane % 4];
                    let part =
                        if lane < 4 { _mm256_castsi256_si128(quad) } else { _mm256_extracti128_si256::<1>(quad) };
                    _mm_storeu_si128(base.wrapping_add(offsets[8 * half + lane] as usize).cast(), part);
                }
            }
        }
    }
}
