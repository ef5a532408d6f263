//! Faults of the hardware that code has to avoid. Those that only need distance or a wait are [hazards](crate::hazard).
//!
//! Each is one of the bug features or workarounds of LLVM 22's AMDGPU back end. Those of graphics instructions are left out.

/// A form that can be encoded, and that some GPUs get wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Erratum {
    /// A 64-bit multiply-add writes some of its result while it still reads its factors.
    MadOverlap,
    /// `s_trap 2` can do nothing.
    TrapFallsThrough,
    /// A scratch access with both a vector and a scalar address is swizzled wrongly if their lowest two bits carry.
    ScratchCarry,
    /// A wave32 that starts with fewer than 16 scalar registers set can get wrong values in them.
    FewInputSgprs,
    /// A 64-bit shift misreads a count that is in a wave's last register.
    ShiftCountLast,
    /// The conversion of one 8-bit float to f32 is unreliable without SDWA.
    PlainFp8Conversion,
    /// A scratch access with a scalar address faults if its offset is negative.
    NegativeScratchOffset,
    /// A store at system scope must not start while earlier accesses are unfinished.
    EarlySystemStore,
    /// A write to half of VCC does not update VCCZ.
    StaleVccz,
    /// The f16 transcendentals of scalar registers do not take inline constants.
    UniformF16Constant,
}

impl Erratum {
    /// The scalar registers that a kernel must start with, under [`Erratum::FewInputSgprs`].
    pub const FEWEST_INPUT_SGPRS: u32 = 16;

    /// Its name in reports.
    pub const fn name(self) -> &'static str {
        match self {
            Self::MadOverlap => "mad-overlap",
            Self::TrapFallsThrough => "trap-falls-through",
            Self::ScratchCarry => "scratch-carry",
            Self::FewInputSgprs => "few-input-sgprs",
            Self::ShiftCountLast => "shift-count-last",
            Self::PlainFp8Conversion => "plain-fp8-conversion",
            Self::NegativeScratchOffset => "negative-scratch-offset",
            Self::EarlySystemStore => "early-system-store",
            Self::StaleVccz => "stale-vccz",
            Self::UniformF16Constant => "uniform-f16-constant",
        }
    }

    /// Whether it bites only in some circumstances, so that older compilers' code and AMD's own are shipped with it.
    pub const fn is_precaution(self) -> bool {
        matches!(
            self,
            Self::TrapFallsThrough
                | Self::ScratchCarry
                | Self::FewInputSgprs
                | Self::PlainFp8Conversion
                | Self::EarlySystemStore
        )
    }
}
