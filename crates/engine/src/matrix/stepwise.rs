//! RDNA's matrix sums in the hardware's own steps, element by element.
//!
//! The matrix unit repeats a dot product along K, and rounds or saturates after each step. The steps' lengths are those
//! that fit the captures of gfx1100 and gfx1201 which were published with AMD's rocjitsu.

use wavetank_isa::{DotSums, Field, Inst};
use wavetank_num::{Dot, Format};

use super::wmma::{Element, Line, Signature};
use crate::ops::Emitter;

/// How one instruction sums.
#[derive(Clone, Copy)]
pub(super) enum Stepwise {
    Floats(DotSums, Dot),
    /// Integers under `clamp`, with this many products to a step.
    Saturating(usize),
}

impl Stepwise {
    /// `None` where one long sum will do: for integers that wrap, and for floats unless exact sums are asked for.
    pub fn of(e: &Emitter, inst: &Inst, signature: &Signature) -> Option<Self> {
        let sums = e.info.dot_sums?;
        match (signature.factors, signature.result) {
            ([Element::Float(a), Element::Float(b)], Element::Float(result)) => {
                let dot = Dot { factors: [a, b], result, overflow: e.mode.overflow(result) };
                e.has_exact_sums().then_some(Self::Floats(sums, dot))
            }
            ([factor, _], _) => {
                let step_bits = if sums == DotSums::Rdna3 { 16 } else { 64 };
                (inst.field(Field::Clamp) == Some(1)).then_some(Self::Saturating((step_bits / factor.bits()) as usize))
            }
        }
    }

    /// Whether the steps can matter for these addends. Integers saturate only if they start near a limit.
    #[inline(always)]
    pub fn matters(self, addends: &Line) -> bool {
        // More than 64 products of bytes can add.
        const REACH: u32 = 1 << 22;
        let mut greatest = 0;
        for &c in addends {
            greatest = greatest.max((c as i32).unsigned_abs());
        }
        matches!(self, Self::Floats(..)) || greatest > (1 << 31) - REACH
    }

    /// The bits of one element of the result, from those of C and the factors in the order of K.
    pub fn sum(self, c: u32, terms: &[[f32; 2]]) -> u32 {
        match self {
            Self::Floats(DotSums::Rdna3, dot) => terms.as_chunks().0.iter().fold(c, |c, &step| dot.rdna3(step, c)),
            Self::Floats(DotSums::Rdna4, dot) if matches!(dot.factors[0], Format::F16 | Format::BF16) => {
                terms.as_chunks::<4>().0.iter().fold(c, |c, &step| dot.rdna4(step, c))
            }
            Self::Floats(DotSums::Rdna4, dot) => terms.as_chunks::<8>().0.iter().fold(c, |c, &step| dot.rdna4(step, c)),
            Self::Saturating(length) => {
                let products = terms.chunks(length).map(|step| step.iter().map(|[a, b]| (a * b) as i32).sum());
                products.fold(c as i32, i32::saturating_add) as u32
            }
        }
    }
}
