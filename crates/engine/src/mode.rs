//! The MODE register. Code is pre-decoded once for each mode that it runs in, so no handler tests it.

use wavetank_isa::{Msbs, Opcode, Target};
use wavetank_num::{Format, Overflow, Rounding};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Mode(pub u32);

impl Mode {
    const ROUNDING_AND_DENORMALS: u32 = 0xff;
    const DX10_CLAMP: u32 = 1 << 8;
    const IEEE: u32 = 1 << 9;
    const FP16_OVERFLOW: u32 = 1 << 23;
    pub const GPR_INDEXING: u32 = 1 << 27;
    pub const VECTOR_SKIP: u32 = 1 << 28;
    /// Single-stepping and the exception traps.
    const TRAPS: u32 = 0x3ff << 11;

    /// The bits that mean anything here. Dropping the rest bounds how often code is pre-decoded.
    pub fn defined(target: Target) -> u32 {
        let mut bits = Self::ROUNDING_AND_DENORMALS | Self::FP16_OVERFLOW;
        if target.info().has_ieee_mode {
            bits |= Self::DX10_CLAMP | Self::IEEE | Self::TRAPS;
        }
        if target.info().has_vgpr_msbs {
            bits |= Msbs::MODE_MASK;
        }
        if target.has(Opcode::SSetGprIdxOn) {
            bits |= Self::GPR_INDEXING;
        }
        if target.has(Opcode::SSetvskip) {
            bits |= Self::VECTOR_SKIP;
        }
        bits
    }

    /// The bits that are set, and ask for what is not implemented.
    pub fn unsupported(self, target: Target) -> u32 {
        if target.info().has_ieee_mode { self.0 & Self::TRAPS } else { 0 }
    }

    /// The high bits of vector register numbers. They are zero on a GPU that has none, since its traps are refused.
    pub fn msbs(self) -> Msbs {
        Msbs::of_mode(self.0)
    }

    pub fn with_msbs(self, msbs: Msbs) -> Self {
        Self(msbs.in_mode(self.0))
    }

    /// The two-bit field at `first` for f32, or the one after it for f16 and f64.
    fn field(self, first: u32, format: Format) -> u32 {
        self.0 >> (first + if format == Format::F32 { 0 } else { 2 }) & 3
    }

    pub fn rounding(self, format: Format) -> Rounding {
        [Rounding::NearestEven, Rounding::Up, Rounding::Down, Rounding::TowardZero][self.field(0, format) as usize]
    }

    pub fn flushes_inputs(self, format: Format) -> bool {
        self.field(4, format) & 1 == 0
    }

    pub fn flushes_outputs(self, format: Format) -> bool {
        self.field(4, format) & 2 == 0
    }

    pub fn clamps_nan_to_zero(self) -> bool {
        self.0 & Self::DX10_CLAMP != 0
    }

    pub fn is_ieee(self) -> bool {
        self.0 & Self::IEEE != 0
    }

    /// FP16_OVFL, which governs f16 and the 8-bit formats.
    pub fn overflow(self, format: Format) -> Overflow {
        let governed = format == Format::F16 || format.bits() == 8;
        if governed && self.0 & Self::FP16_OVERFLOW != 0 { Overflow::Saturate } else { Overflow::Escape }
    }

    /// FP16_OVFL itself, which on CDNA5 also governs bf16 arithmetic and the results of WMMA.
    pub fn saturates(self) -> bool {
        self.0 & Self::FP16_OVERFLOW != 0
    }

    pub fn indexes_gprs(self) -> bool {
        self.0 & Self::GPR_INDEXING != 0
    }

    pub fn skips_vectors(self) -> bool {
        self.0 & Self::VECTOR_SKIP != 0
    }
}
