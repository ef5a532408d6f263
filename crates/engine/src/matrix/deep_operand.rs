//! A or B of one of CDNA5's products. Each half of the wave holds all 16 rows or columns, for half of the steps.

use wavetank_num::{Format, Widening};

use super::{
    input::{AsHalves, extreme_mark},
    wmma::{Element, Line, SIZE},
};
use crate::{
    bits::EACH_BYTE,
    ops::Arg,
    simd::Simd,
    vector::small_float::scale_value,
    wave::{RowId, Wave},
};

pub(super) const MOST_STEPS: usize = 128;

/// An operand as f32: a line of its 16 rows or columns for each step.
pub(super) type Steps = [Line; MOST_STEPS];

/// A byte for each row or column and each block of steps.
#[derive(Clone, Copy)]
pub(super) struct Scales {
    pub source: Arg,
    /// The half of the wave that holds them.
    pub chunk: usize,
    /// None for E8M0.
    pub format: Option<Format>,
    /// The steps that share one.
    pub block: usize,
}

impl Scales {
    #[inline(always)]
    fn codes(&self, wave: &Wave, block: usize) -> Line {
        match self.source {
            Arg::Row(first) => {
                let mut codes = *wave.row(first + (block / 4) as RowId).chunk(self.chunk);
                for code in &mut codes {
                    *code = *code >> (block % 4 * 8) & 0xff;
                }
                codes
            }
            Arg::Scalar(scalar) => [wave.read(scalar) & 0xff; SIZE],
        }
    }

    /// The scale of one row or column.
    pub fn exact(&self, wave: &Wave, block: usize, index: usize) -> f64 {
        let code = self.codes(wave, block)[index];
        self.format.map_or_else(|| scale_value(code as u8), |format| format.decode(code.into()))
    }

    /// A block's scales as f32, and the rows or columns whose elements would overflow or underflow if so scaled.
    #[inline(always)]
    pub fn factors<V: Simd>(&self, wave: &Wave, block: usize) -> (Line, u16) {
        let mut factors = self.codes(wave, block);
        if let Some(format) = self.format {
            let widening = Widening::from(format);
            for factor in &mut factors {
                *factor = widening.apply(*factor);
            }
            return (factors, 0);
        }
        let mut extreme = Line::default();
        for (factor, mark) in factors.iter_mut().zip(&mut extreme) {
            *mark = extreme_mark(*factor);
            *factor = (*factor).max(1) << 23;
        }
        (factors, V::load(&extreme).signs())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Factor {
    pub rows: RowId,
    pub element: Element,
    /// How many steps it stores, and how many of those lie together in a lane.
    pub steps: usize,
    pub run: usize,
    pub scales: Option<Scales>,
    pub as_halves: Option<AsHalves>,
}

impl Factor {
    pub fn dwords(&self) -> u8 {
        (self.steps / 2 * self.element.bits() as usize / 32) as u8
    }

    /// The step that an item of the lanes in this half of the wave is.
    #[inline(always)]
    pub fn step(&self, chunk: usize, item: usize) -> usize {
        let within = item & (self.run - 1);
        2 * (item - within) + chunk * self.run + within
    }

    /// Has `widen` make the `N` items of each register.
    #[inline(always)]
    fn by_registers<V: Simd, const N: usize>(
        &self,
        wave: &Wave,
        steps: &mut Steps,
        mut widen: impl FnMut(V) -> [V; N],
    ) {
        for register in 0..self.steps / 2 / N {
            for chunk in 0..2 {
                let items = widen(V::load(wave.row(self.rows + register as RowId).chunk(chunk)));
                for (line, item) in steps[self.step(chunk, N * register)..][..N].iter_mut().zip(items) {
                    item.store(line);
                }
            }
        }
    }

    #[inline(always)]
    fn by_items<V: Simd>(&self, wave: &Wave, steps: &mut Steps) {
        let bits = self.element.bits() as usize;
        for item in 0..self.steps / 2 {
            let shift = (item * bits % 32) as u32;
            // Only a 6-bit element can lie in two registers. For the others, what comes from above is ignored.
            let low = wave.row(self.rows + (item * bits / 32) as RowId);
            let high = wave.row(self.rows + ((item * bits + bits - 1) / 32) as RowId);
            for chunk in 0..2 {
                let mut codes = *low.chunk(chunk);
                for (code, above) in codes.iter_mut().zip(high.chunk(chunk)) {
                    *code = *code >> shift | above << 1 << (31 - shift);
                }
                self.element.widen::<V>(&codes, 0, &mut steps[self.step(chunk, item)]);
            }
        }
    }

    /// Widens its elements, without their scales.
    #[inline(always)]
    pub fn widen<V: Simd>(&self, wave: &Wave, steps: &mut Steps) {
        match (self.element, self.as_halves) {
            (Element::Float(Format::F32), _) => self.by_registers(
                wave,
                steps,
                #[inline(always)]
                |words: V| [words],
            ),
            (Element::Float(Format::F16), _) => self.by_registers(wave, steps, V::widen_f16),
            (Element::Float(Format::BF16), _) => self.by_registers(
                wave,
                steps,
                #[inline(always)]
                |words: V| {
                    let mut low = Line::default();
                    words.store(&mut low);
                    for word in &mut low {
                        *word <<= 16;
                    }
                    [V::load(&low), words.and(V::splat(0xffff_0000))]
                },
            ),
            (_, Some(as_halves)) => {
                let ones = V::splat(EACH_BYTE);
                let mut least = ones;
                self.by_registers(
                    wave,
                    steps,
                    #[inline(always)]
                    |codes| as_halves.widen_codes(codes, &mut least),
                );
                if least.equal(ones) != u16::MAX {
                    self.by_items::<V>(wave, steps);
                }
            }
            (_, None) => self.by_items::<V>(wave, steps),
        }
    }

    /// Folds any scales into the widened elements. Says whether that was exact. If not, they are spoilt.
    #[inline(always)]
    pub fn scale<V: Simd>(&self, wave: &Wave, steps: &mut Steps) -> bool {
        let Some(scales) = self.scales else { return true };
        for (block, lines) in steps[..self.steps].chunks_exact_mut(scales.block).enumerate() {
            let (factors, extreme) = scales.factors::<V>(wave, block);
            // The padding of a tile is all zeros, with any scale.
            if extreme != 0 && lines.iter().any(|line| !V::load(line).equal(V::splat(0)) & extreme != 0) {
                return false;
            }
            for line in lines {
                V::load(line).mul(V::load(&factors)).store(line);
            }
        }
        true
    }
}
