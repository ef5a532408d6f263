//! How far the emulator's version of each instruction can be trusted.

use crate::{
    matrix::MatrixShape,
    operand::Element,
    operation::{Class, Opcode},
    target::{MatrixSums, Target},
};

/// The evidence for an instruction's semantics, or why it has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fidelity {
    /// The manual, or a published model, fixes every bit.
    Exact,
    /// It follows a model that published results from hardware confirm.
    Captured,
    /// It follows published results from another GPU, where they differ from the manual or go beyond it.
    Inferred,
    /// Its last bits can differ from a GPU's.
    Approximate,
    /// Refused: it needs the graphics pipeline.
    Graphics,
    /// Refused: it is for a trap handler or a debugger.
    Privileged,
    /// Refused: LLVM encodes it, but the GPU's manual has no such instruction.
    Absent,
}

impl Fidelity {
    /// Every level, best first.
    pub const ALL: [Self; 7] = [
        Self::Exact,
        Self::Captured,
        Self::Inferred,
        Self::Approximate,
        Self::Graphics,
        Self::Privileged,
        Self::Absent,
    ];

    /// Its name in listings.
    pub fn name(self) -> &'static str {
        ["exact", "captured", "inferred", "approximate", "graphics", "privileged", "absent"][self as usize]
    }

    /// Whether reaching such an instruction stops the launch.
    pub fn is_refused(self) -> bool {
        self > Self::Approximate
    }
}

/// What an operation's semantics rest on, as the table of operations says it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Evidence {
    Manual,
    RayTracing,
    PixelOrder,
    TrapHandler,
    OtherGeneration,
    Transcendental,
    FloatDot,
    Division,
    SaturatedNan,
    RoundedByMode,
    RoundedOnce,
    SpecialValues,
    RandomBits,
    FormatRounding,
    Clock,
}

const FITTED: (Fidelity, &str) = (Fidelity::Captured, "by the model that rocjitsu fitted to captures");

impl Evidence {
    fn fidelity(self) -> (Fidelity, &'static str) {
        use Fidelity::*;
        match self {
            Self::Manual => (Exact, ""),
            Self::RayTracing => (Graphics, "images and ray tracing"),
            Self::PixelOrder => (Graphics, "stream-out and pixel ordering"),
            Self::TrapHandler => (Privileged, "there is no trap handler or debugger"),
            Self::OtherGeneration => (Absent, "it belongs to another generation"),
            Self::Transcendental => (Approximate, "a transcendental, which can be a place or two from the captures"),
            Self::FloatDot => (Approximate, "the sum is rounded once"),
            Self::Division => (Captured, "by RDNA's captures, where the manuals' formulas fail"),
            Self::SaturatedNan => (Captured, "a NaN saturates, as in RDNA's captures"),
            Self::RoundedByMode => (Captured, "it rounds by MODE, as in RDNA's captures"),
            Self::RoundedOnce => (Captured, "it rounds once, as in RDNA's captures"),
            Self::SpecialValues => (Captured, "zeros, denormals and NaNs follow RDNA's captures"),
            Self::RandomBits => (Approximate, "the use of the random bits is assumed"),
            Self::FormatRounding => (Approximate, "the rounding of conversions is assumed"),
            Self::Clock => (Approximate, "clocks follow the host's"),
        }
    }
}

impl Target {
    /// The level of an operation, and the reason for it unless that is the manual.
    pub fn fidelity(self, opcode: Opcode, has_exact_sums: bool) -> (Fidelity, &'static str) {
        let info = self.info();
        let evidence = opcode.info().evidence;
        let is_8_bit = |element| matches!(element, Element::Fp8 | Element::Bf8);
        let (level, reason) = match opcode.class() {
            Class::Matrix(shape) => self.matrix_fidelity(shape, has_exact_sums),
            Class::SmallFloat(conversion)
                if info.fp8_has_one_nan && (is_8_bit(conversion.to) || is_8_bit(conversion.from)) =>
            {
                (Fidelity::Captured, "NaNs and infinities follow the captures")
            }
            Class::Barrier(_) if info.named_barriers > 0 => Evidence::Manual.fidelity(),
            _ if evidence == Evidence::FloatDot && info.dot_sums.is_some() => FITTED,
            _ => evidence.fidelity(),
        };
        // A GPU with no captures of its own is taken to share the vector unit of one that has them.
        let is_own = info.has_vector_captures || opcode.mfma().is_some();
        if level == Fidelity::Captured && !is_own { (Fidelity::Inferred, reason) } else { (level, reason) }
    }

    fn matrix_fidelity(self, shape: &MatrixShape, has_exact_sums: bool) -> (Fidelity, &'static str) {
        match shape.inputs[0] {
            Element::F32 | Element::F64 | Element::I8 => return (Fidelity::Exact, ""),
            Element::Iu8 | Element::Iu4 => {
                return (Fidelity::Captured, "`clamp` saturates after each step, as in the captures");
            }
            _ => {}
        }
        match self.info().matrix_sums.filter(|_| !shape.is_sparse) {
            None if !shape.is_wmma || self.info().dot_sums.is_none() => {
                (Fidelity::Approximate, "no model of its sums is known")
            }
            _ if !has_exact_sums => {
                (Fidelity::Approximate, "summed by multiply-adds, unless `--matrix exact` is given")
            }
            None => FITTED,
            Some(MatrixSums::Pairwise) => (Fidelity::Exact, "by MMA-Sim's model"),
            Some(MatrixSums::Aligned) => (Fidelity::Captured, "by MMA-Sim's model, which MI300X captures confirm"),
        }
    }
}
