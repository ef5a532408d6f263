//! The facts about operations on registers.

use crate::{operand::Element, selection::Part};

/// A computation within each lane. Operations that share a [`Verb`] differ in their types, or in where their sources are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Arithmetic {
    /// What it computes.
    pub verb: Verb,
    /// The type of the result's elements.
    pub result: Element,
    /// The type of its main sources' elements. [`Inst::source`](crate::Inst::source) has each operand's own.
    pub source: Element,
    /// It computes the verb twice, for the low and the high half of the result.
    pub is_packed: bool,
    /// The verb takes its first two sources the other way round.
    pub is_reversed: bool,
    /// The destination is the third source too.
    pub accumulates: bool,
    /// The 16-bit immediate is a source: the only one of a move, and otherwise the second, after the destination.
    pub has_immediate: bool,
    /// The vector unit computes it once for the wave, from and to scalar registers.
    pub is_uniform: bool,
    /// Zero times anything is zero, even times a NaN.
    pub zero_annuls: bool,
    /// EXEC is its second source and takes its result. This says what the destination gets.
    pub exec: Option<SavedExec>,
    /// The register numbers to which M0 is added.
    pub indexed: Option<Indexed>,
    /// How far [`Verb::ScaleAdd`] shifts.
    pub shift: u8,
    // The parts of operands that the operation picks by itself.
    pub(crate) src0: Option<Part>,
    pub(crate) src1: Option<Part>,
    pub(crate) dst: Option<Part>,
}

impl Arithmetic {
    /// What a row of the table leaves unsaid.
    pub(super) const PLAIN: Self = Self {
        verb: Verb::Mov,
        result: Element::B32,
        source: Element::B32,
        is_packed: false,
        is_reversed: false,
        accumulates: false,
        has_immediate: false,
        is_uniform: false,
        zero_annuls: false,
        exec: None,
        indexed: None,
        shift: 0,
        src0: None,
        src1: None,
        dst: None,
    };
}

/// What arithmetic computes, in the words of gfx9's mnemonics. The sources are `a`, `b` and `c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
#[rustfmt::skip]
pub enum Verb {
    // Moves and choices.
    Mov, Swap, Sext,
    /// Two halves side by side.
    Pack,
    /// `a` if SCC is set, and otherwise the old destination.
    Cmov,
    /// `a` if SCC is set, and otherwise `b`.
    Cselect,
    /// `b` in the lanes of the mask `c`, and otherwise `a`.
    Cndmask,

    // Logic. A 1 inverts `a`, and a 2 inverts `b`.
    Not, And, Or, Xor, Nand, Nor, Xnor, Andn1, Andn2, Orn1, Orn2, Or3, Xor3, AndOr, Bitop3,

    // Shifts and bit fields.
    Lshl, Lshr, Ashr, LshlOr, Alignbit, Alignbyte, Perm, Bfe, Bfi, Bfm, Brev,
    Bitset0, Bitset1, Bitcmp0, Bitcmp1, Bitreplicate, Quadmask, Wqm,

    // Counts and searches.
    Bcnt, Bcnt0, Bcnt1, MbcntLo, MbcntHi, Ff0,
    /// The place of the lowest one.
    Ffbl,
    /// The number of leading zeros, or of copies of the sign.
    Ffbh,

    // Sums and products. Whether a carry comes out shows in the operands.
    Add, Addc, Add3, Sub, Subb, Abs, Absdiff, Xad, AddLshl, LshlAdd,
    /// `(a << shift) + b`.
    ScaleAdd,
    Mul, MulHi, Mullit, Mad, Fma, FmaMix, Dot2, Dot4, Dot8,

    // Extremes. In the "-imum" forms any NaN wins.
    Min, Max, Min3, Max3, Med3, Minmax, Maxmin,
    Minimum, Maximum, Minimum3, Maximum3, MinimumMaximum, MaximumMinimum,
    /// The lesser of `c` and the saturated sum of the others.
    AddMin,
    /// The greater of those.
    AddMax,

    // Floats.
    Ceil, Floor, Trunc, Rndne, Fract, FrexpExp, FrexpMant, Ldexp, DivScale, DivFmas, DivFixup, TrigPreop,
    Exp, Log, Rcp, Rsq, Sqrt, Sin, Cos, Tanh,
    Cubeid, Cubema, Cubesc, Cubetc,

    // Conversions. The "Pk" forms convert `a` and `b` into the halves of one register.
    Cvt, CvtFlr, CvtRpi, CvtNorm, CvtOff, CvtUbyte, CvtPk, CvtPknorm, CvtPkrtz,
    /// Converts `a`, and puts it in byte `b` of `c`.
    CvtInsertByte,
    /// Converts `a` and `b`, each rounded by half of the random bits in `c`.
    CvtPkRandom,
    SatPk, AshrPk,

    // Pixels, and the rest.
    Lerp, Sad, SadHi, Msad, QsadPk, Mqsad, MqsadPk, Prng, ScreenPartition,
    /// The entries of the table `a` and `b` that the sixteen nibbles of `c` name.
    LookUp,
    /// The address by which `ds_bpermute_b32` reads lane `a` of a lane's own group of `b`.
    GroupIndex,
}

impl Verb {
    /// Whether the transcendental unit computes it.
    pub fn is_transcendental(self) -> bool {
        matches!(self, Self::Exp | Self::Log | Self::Rcp | Self::Rsq | Self::Sqrt | Self::Sin | Self::Cos | Self::Tanh)
    }

    /// Whether it is a dot product.
    pub fn is_dot(self) -> bool {
        matches!(self, Self::Dot2 | Self::Dot4 | Self::Dot8)
    }
}

/// What an operation on EXEC leaves in its destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SavedExec {
    /// The old EXEC.
    Saved,
    /// The new one.
    Copied,
}

/// The operands whose register numbers M0 is added to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Indexed {
    /// The source.
    Source,
    /// The destination.
    Destination,
    /// Both.
    Both,
    /// Both, each by a field of its own: bits 0 to 9 for the source, and 16 to 25 for the destination.
    Each,
}

/// A test of two sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Compare {
    /// What is tested.
    pub predicate: Predicate,
    /// The type of the sources.
    pub element: Element,
    /// The result goes to EXEC, and on some GPUs to a destination too.
    pub writes_exec: bool,
    /// The second source is the 16-bit immediate.
    pub has_immediate: bool,
}

impl Compare {
    /// What a row of the table leaves unsaid.
    pub(super) const PLAIN: Self =
        Self { predicate: Predicate::Eq, element: Element::U32, writes_exec: false, has_immediate: false };
}

/// What a compare tests. For floats, the negated ones hold if either source is a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Predicate {
    Never,
    Always,
    Lt,
    Le,
    Eq,
    Ge,
    Gt,
    /// Integers differ.
    Ne,
    /// One float is less or greater than the other.
    Lg,
    Nlt,
    Nle,
    Neq,
    Nge,
    Ngt,
    Nlg,
    /// Neither is a NaN.
    Ordered,
    Unordered,
    /// The first source is of a class that the second has a bit for.
    Class,
}

/// A conversion to or from a small float. Its sources are the data, then any random bits, then any scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SmallFloat {
    /// The type of the results.
    pub to: Element,
    /// The type of the data.
    pub from: Element,
    /// How many elements it converts.
    pub count: u8,
    /// The data come from two sources, half from each.
    pub has_two_sources: bool,
    /// It applies the exponent of an f32.
    pub is_scaled: bool,
    /// Its scale is instead a byte that [`Field::ScaleSel`](crate::Field::ScaleSel) picks, which two lanes share.
    pub has_block_scale: bool,
    /// It rounds by random bits.
    pub is_stochastic: bool,
}

impl SmallFloat {
    /// What a row of the table leaves unsaid.
    pub(super) const PLAIN: Self = Self {
        to: Element::F32,
        from: Element::F32,
        count: 1,
        has_two_sources: false,
        is_scaled: false,
        has_block_scale: false,
        is_stochastic: false,
    };

    /// How many sources hold data.
    pub fn data_sources(&self) -> usize {
        if self.has_two_sources { 2 } else { 1 }
    }

    /// The bits that it takes from each of those.
    pub fn source_bits(&self) -> u32 {
        u32::from(self.count) * self.from.bits() / self.data_sources() as u32
    }

    /// The bits that it writes.
    pub fn result_bits(&self) -> u32 {
        u32::from(self.count) * self.to.bits()
    }
}

/// How values move between lanes. A row is 16 lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shuffle {
    /// From the first active lane to a scalar register.
    ReadFirst,
    /// From a chosen lane to a scalar register.
    Read,
    /// From a scalar to a chosen lane.
    Write,
    /// By a fixed pattern, through the LDS unit.
    Swizzle,
    /// Each lane names the one that it reads.
    Pull,
    /// Likewise, and that one may be inactive.
    PullInactive,
    /// Each lane names the one that it writes.
    Push,
    /// From the same row, by a scalar table.
    InRow,
    /// From the neighbouring row, by a scalar table.
    OtherRow,
    /// From the same row, by each lane's own choice.
    InRowByLane,
    /// From the neighbouring row, by each lane's own choice.
    OtherRowByLane,
    /// From the other half of a wave64.
    OtherHalf,
    /// Exchanges the odd rows of one register with the even rows of another.
    SwapRows,
    /// Exchanges the upper half of one register with the lower half of another.
    SwapHalves,
    /// From one lane of a group. In this and the next three, a scalar gives the size of the groups.
    GroupBroadcast,
    /// From a lower lane of the group.
    GroupUp,
    /// From a higher lane of the group.
    GroupDown,
    /// From the lane whose number differs in some bits.
    GroupXor,
}

impl Shuffle {
    /// Whether it is one of the `v_permlane` operations.
    pub fn is_permlane(self) -> bool {
        use Shuffle::*;
        self.is_in_groups()
            || matches!(self, InRow | OtherRow | InRowByLane | OtherRowByLane | OtherHalf | SwapRows | SwapHalves)
    }

    /// Whether it works in groups of lanes whose size is an operand.
    pub fn is_in_groups(self) -> bool {
        matches!(self, Self::GroupBroadcast | Self::GroupUp | Self::GroupDown | Self::GroupXor)
    }
}
