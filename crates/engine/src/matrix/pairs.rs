//! Products by `vdpbf16ps`, which does two steps at once. It takes bf16 from the registers as they are. Elements of
//! 8 bits or fewer are exact in bf16 too, so they are packed into pairs after they have been widened and scaled.
//!
//! It flushes denormals, so it is used only where none can arise. If every factor is zero or at least 2^-56, and every
//! addend zero or at least 2^-103, then all terms and sums are multiples of 2^-126, and it gives the usual chain's bits.

use wavetank_num::Format;

use super::{
    Input,
    tiles::{Pointers, Shape, Steps},
};
use crate::{
    simd::{Level, Simd, VectorLevel},
    wave::{LANES, Row, RowId},
};

pub(super) struct Operands {
    /// The first registers of A and B, unless they have to be packed.
    pub rows: Option<[RowId; 2]>,
    /// The rows of pairs that each has.
    dwords: usize,
    /// For each two steps, how far into those they lie.
    steps: Steps,
}

impl Operands {
    pub fn new(shape: &Shape, inputs: [&Input; 2], dst: RowId, level: Level) -> Option<Self> {
        let dst = usize::from(dst);
        let dwords = inputs[0].items / 2;
        let is_apart = |first: usize| first + dwords <= dst || dst + shape.items <= first;
        let suits =
            |input: &Input| input.format() == Some(Format::BF16) && input.is_plain() && is_apart(input.rows.into());
        let packed = |at: u16| at / (2 * LANES as u16) * LANES as u16 + at % LANES as u16;
        let is_in_registers = inputs.into_iter().all(suits);
        let is_narrow = inputs.iter().all(|input| input.bits() <= 8);
        ((is_in_registers || is_narrow) && level.vector == VectorLevel::Avx512 && host::gains()).then(|| Self {
            rows: is_in_registers.then(|| inputs.map(|input| input.rows)),
            dwords,
            steps: Steps::new(&shape.steps.iter().step_by(2).map(|step| step.map(packed)).collect::<Vec<_>>()),
        })
    }

    /// Packs widened items. The earlier of two goes in the high half, which is summed first.
    #[inline(always)]
    pub fn pack<V: Simd>(&self, items: &[Row], pairs: &mut [Row]) {
        for ([earlier, later], pair) in items.as_chunks().0.iter().zip(&mut pairs[..self.dwords]) {
            for lane in 0..V::LANES {
                pair[lane] = earlier[lane] & 0xffff_0000 | later[lane] >> 16;
            }
        }
    }

    /// Says whether the values allowed it. If not, nothing has changed.
    ///
    /// # Safety
    /// `pointers` has the pairs of A and B, and the C and the result of the wave that this was decoded for.
    #[inline(always)]
    pub unsafe fn run<V: Simd>(&self, shape: &Shape, pointers: Pointers) -> bool {
        // SAFETY: the caller's promise, and `new` asked for the CPU's features.
        unsafe {
            match (V::QUADS, V::CHUNKS) {
                (4, 2) => host::run::<2>(self, shape, pointers),
                (4, _) => host::run::<4>(self, shape, pointers),
                _ => false,
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod host {
    use std::{arch::x86_64::*, sync::LazyLock};

    use super::{Operands, Pointers, Row, Shape};
    use crate::{matrix::tiles::Step, simd::Avx512};

    /// Intel's CPUs take longer over it than over two multiply-adds.
    pub fn gains() -> bool {
        static ANSWER: LazyLock<bool> =
            LazyLock::new(|| is_x86_feature_detected!("avx512bf16") && __cpuid(0).ebx.to_le_bytes() == *b"Auth");
        *ANSWER
    }

    struct Dot;

    impl<const CHUNKS: usize> Step<Avx512<CHUNKS>> for Dot {
        #[inline(always)]
        fn add(a: Avx512<CHUNKS>, b: Avx512<CHUNKS>, sum: Avx512<CHUNKS>) -> Avx512<CHUNKS> {
            // SAFETY: only `run` names this type, and the casts are between vectors of one size.
            unsafe {
                let [a, b] = std::mem::transmute::<[__m512i; 2], [__m512bh; 2]>([a.0, b.0]);
                Avx512(_mm512_castps_si512(_mm512_dpbf16_ps(_mm512_castsi512_ps(sum.0), a, b)))
            }
        }
    }

    /// # Safety
    /// As for [`Operands::run`].
    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512bf16")]
    pub unsafe fn run<const CHUNKS: usize>(operands: &Operands, shape: &Shape, pointers: Pointers) -> bool {
        // SAFETY: the caller's promise.
        let chunk = |rows: *const Row, row: usize, chunk| unsafe { rows.add(row).cast::<__m512i>().add(chunk).read() };
        // Doubling drops the sign, and taking one off makes a zero the greatest.
        let ones = _mm512_set1_epi32(-1);
        let mut factors = [ones; CHUNKS];
        let mut addends = [ones; CHUNKS];
        for rows in [pointers.a, pointers.b] {
            for row in 0..operands.dwords {
                for (index, least) in factors.iter_mut().enumerate() {
                    let pairs = chunk(rows, row, index);
                    *least = _mm512_min_epu16(*least, _mm512_add_epi16(_mm512_add_epi16(pairs, pairs), ones));
                }
            }
        }
        for row in 0..shape.items {
            for (index, least) in addends.iter_mut().enumerate() {
                let sums = chunk(pointers.c, row, index);
                *least = _mm512_min_epu32(*least, _mm512_add_epi32(_mm512_add_epi32(sums, sums), ones));
            }
        }
        let is_safe = factors.into_iter().zip(addends).all(|(factors, addends)| {
            _mm512_cmplt_epu16_mask(factors, _mm512_set1_epi16(((127 - 56) << 8) - 1)) == 0
                && _mm512_cmplt_epu32_mask(addends, _mm512_set1_epi32(((127 - 103) << 24) - 1)) == 0
        });
        if is_safe {
            // SAFETY: the caller's promise.
            unsafe { shape.multiply::<Avx512<CHUNKS>, Dot>(&operands.steps, pointers) };
        }
        is_safe
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod host {
    pub fn gains() -> bool {
        false
    }

    pub unsafe fn run<const CHUNKS: usize>(_: &super::Operands, _: &super::Shape, _: super::Pointers) -> bool {
        false
    }
}
