//! The named operands and modifier fields through which everything else sees an instruction.

/// What an operand is for. A role means the same in every encoding and on every target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// The result: of an ALU operation (a compare's lane mask and `v_readlane`'s scalar too), of a load, or the old
    /// value of a returning atomic. The register of a SOPK compare or `s_setreg` is `Src0`, not this.
    Dst,
    /// The second, lane-mask result: a carry out, or the flag of `v_div_scale`. VCC in the short encodings.
    CarryOut,
    /// The first source.
    Src0,
    /// The second source. Sources are numbered as printed, so `v_fmamk`'s constant is this and `v_fmaak`'s is `Src2`.
    Src1,
    /// The third source; also a carry in or `v_cndmask`'s selector (VCC in the short encodings). Absent where the
    /// destination is the accumulator, as in `v_fmac`.
    Src2,
    /// The block scale of a scaled matrix instruction's A.
    ScaleA,
    /// The block scale of a scaled matrix instruction's B.
    ScaleB,
    /// The vector address, or a buffer's index and offset. Absent when `off`.
    Addr,
    /// The scalar base address or buffer resource. Absent when `off`. A tensor's descriptor is this and then the sources.
    Base,
    /// The scalar offset of a buffer or scalar memory access.
    ScalarOffset,
    /// What a store or an atomic sends to memory, or the LDS address of an asynchronous copy.
    Data0,
    /// The second datum of an LDS instruction.
    Data1,
}

impl Role {
    /// The numbered sources, in order.
    pub const SOURCES: [Self; 3] = [Self::Src0, Self::Src1, Self::Src2];
}

/// A register that has a name. A pair such as `vcc` is its low half with a width of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Special {
    VccLo,
    VccHi,
    ExecLo,
    ExecHi,
    M0,
    Null,
    FlatScratchLo,
    FlatScratchHi,
    XnackMaskLo,
    XnackMaskHi,
    SharedBase,
    SharedLimit,
    PrivateBase,
    PrivateLimit,
    PopsExitingWaveId,
    Vccz,
    Execz,
    Scc,
    LdsDirect,
    ScratchBaseLo,
    ScratchBaseHi,
}

/// A float that an operand field can name; its bits depend on the operand's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum InlineFloat {
    Half,
    MinusHalf,
    One,
    MinusOne,
    Two,
    MinusTwo,
    Four,
    MinusFour,
    InvTwoPi,
}

impl InlineFloat {
    /// What it stands for in an operand that holds `element`. An integer's operand takes the float of its own width.
    pub const fn bits(self, element: Element) -> u64 {
        let (exponent_bits, fraction_bits, inverse_of_two_pi) = match element {
            Element::F16 => (5, 10, 0x3118),
            Element::Bf16 => (8, 7, 0x3e22),
            Element::F64 | Element::B64 | Element::U64 | Element::I64 => (11, 52, 0x3fc4_5f30_6dc9_c882),
            _ => (8, 23, 0x3e22_f983),
        };
        if matches!(self, Self::InvTwoPi) {
            return inverse_of_two_pi;
        }
        // The others are 0.5, 1, 2 and 4, each followed by its negative.
        let sign = self as u64 % 2;
        let exponent = (1 << (exponent_bits - 1)) - 2 + self as u64 / 2;
        (sign << exponent_bits | exponent) << fraction_bits
    }
}

/// Where an operand's value is. A register range is named by its first register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// A scalar register.
    Sgpr(u16),
    /// A trap temporary.
    Ttmp(u16),
    /// A vector register.
    Vgpr(u16),
    /// An accumulation register.
    Agpr(u16),
    /// A named register.
    Special(Special),
    /// An inline integer, from -16 to 64.
    Int(i8),
    /// An inline float.
    Float(InlineFloat),
    /// The dword that follows the instruction.
    Literal(u32),
    /// The two dwords that follow it, low one first.
    Literal64([u32; 2]),
}

/// One operand, with the source modifiers that its encoding gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    /// The register or constant.
    pub value: Value,
    /// Its width in 32-bit registers.
    pub dwords: u8,
    /// Negate, after `abs`. Packed instructions use [`Field::NegLo`] and [`Field::NegHi`] instead.
    pub neg: bool,
    /// Take the magnitude.
    pub abs: bool,
    /// Sign-extend an SDWA selection.
    pub sext: bool,
    /// The high half of a 16-bit register (`v0.h`).
    pub high: bool,
}

/// A modifier or immediate of an instruction. Values are as encoded unless said otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    /// The 16 bits of a SOPK or SOPP instruction, zero-extended; also the mode of `s_set_gpr_idx_on`.
    Simm16,
    /// Clamp or saturate the result.
    Clamp,
    /// Scale the result: none, times 2, times 4, halved.
    Omod,
    /// Bit N selects the high half of source N; outside packed instructions, bit 3 that of the result.
    OpSel,
    /// Bit N selects the half of source N that feeds the high result.
    OpSelHi,
    /// Bit N negates source N for the low result.
    NegLo,
    /// Bit N negates source N for the high result; in the `mix` instructions it takes the magnitude.
    NegHi,
    /// The eight-bit truth table of `v_bitop3`.
    BitOp3,
    /// SDWA: the part of the destination that is written.
    DstSel,
    /// SDWA: what becomes of the rest of the destination.
    DstUnused,
    /// SDWA: the part of the first source that is read.
    Src0Sel,
    /// SDWA: the part of the second source that is read.
    Src1Sel,
    /// DPP16: the permutation.
    DppCtrl,
    /// DPP16: the rows that are written.
    RowMask,
    /// DPP16: the banks that are written.
    BankMask,
    /// DPP16 and `v_permlane*`: read zero from a missing lane rather than skip the write.
    BoundCtrl,
    /// DPP and `v_permlane*`: read inactive lanes too.
    FetchInactive,
    /// DPP8: eight three-bit lane numbers.
    Dpp8,
    /// MFMA: the broadcast size. In any product of [`Element::F8f6f4`], A's format.
    Cbsz,
    /// MFMA: the block of A that is broadcast.
    Abid,
    /// MFMA: B's lane pattern, or the negations of the f64 forms. In any product of [`Element::F8f6f4`], B's format.
    Blgp,
    /// A memory instruction's immediate offset, sign-extended where it is signed. All 16 bits for one-address LDS forms.
    Offset,
    /// The first offset of a two-address LDS instruction, in elements.
    Offset0,
    /// The second offset of a two-address LDS instruction, in elements.
    Offset1,
    /// The instruction addresses the global data share.
    Gds,
    /// A buffer address has a per-lane offset.
    Offen,
    /// A buffer address has a per-lane index.
    Idxen,
    /// A buffer load's result goes to LDS.
    Lds,
    /// A typed buffer instruction's data and number format.
    Format,
    /// Report a fetch from an unmapped texture.
    Tfe,
    /// Cache policy, before gfx942 and on gfx11.
    Glc,
    /// Cache policy, before gfx942 and on gfx11.
    Slc,
    /// Cache policy on gfx11.
    Dlc,
    /// Cache policy on gfx90a.
    Scc,
    /// Cache scope, low bit, on gfx942 and gfx950.
    Sc0,
    /// Cache scope, high bit, on gfx942 and gfx950.
    Sc1,
    /// Non-temporal, on gfx942 and gfx950.
    Nt,
    /// Temporal hint on gfx12.
    Th,
    /// Cache scope on gfx12.
    Scope,
    /// gfx12's 8-bit float conversions: the byte that is read or written.
    ByteSel,
    /// SWMMAC: the part of the index register that is used.
    IndexKey,
    /// The length of a scalar prefetch, or the kind of an address probe.
    Count,
    /// The offset register counts elements, not bytes.
    ScaleOffset,
    /// The data do not change while the kernel runs.
    NonVolatile,
    /// Which lanes and bytes of its scale a conversion takes.
    ScaleSel,
    /// WMMA: the upper 16 lanes hold the scales of A.
    ScaleRowA,
    /// WMMA: likewise for B.
    ScaleRowB,
    /// WMMA: A's scales are E8M0, E5M3 or E4M3.
    ScaleFormatA,
    /// WMMA: likewise for B.
    ScaleFormatB,
    /// WMMA: a hint that the next product has the same A.
    ReuseA,
    /// WMMA: likewise for B.
    ReuseB,
}

/// One of the ways in which an operation can be encoded. The assembler tries them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    /// SOP1, SOP2, SOPC, SOPK or SOPP.
    Scalar,
    /// SMEM.
    ScalarMemory,
    /// VOP1, VOP2 or VOPC.
    E32,
    /// VOP3.
    E64,
    /// VOP1, VOP2 or VOPC with sub-dword selection.
    Sdwa,
    /// One of those three with DPP16.
    Dpp16,
    /// One of those three with DPP8.
    Dpp8,
    /// VOP3 with DPP16.
    E64Dpp16,
    /// VOP3 with DPP8.
    E64Dpp8,
    /// VOP3P, matrix instructions included.
    Packed,
    /// VOP3P with DPP16.
    PackedDpp16,
    /// VOP3P with DPP8.
    PackedDpp8,
    /// A VOPD pair.
    Dual,
    /// The first half of a VOPD pair.
    DualX,
    /// The second half of a VOPD pair.
    DualY,
    /// DS.
    Lds,
    /// MUBUF or MTBUF.
    Buffer,
    /// A flat address.
    Flat,
    /// A global address.
    Global,
    /// A scratch address.
    Scratch,
    /// The descriptor of a tensor.
    Tensor,
}

/// The type of the elements that an operand holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Element {
    B8,
    B16,
    B32,
    B64,
    I4,
    U4,
    /// Signed or not, as a bit of [`Field::NegLo`] says.
    Iu4,
    I8,
    U8,
    /// Signed or not, likewise.
    Iu8,
    I16,
    U16,
    I24,
    U24,
    I32,
    U32,
    I64,
    U64,
    Fp4,
    Fp6,
    Bf6,
    Fp8,
    Bf8,
    /// The format that [`Field::Cbsz`] or [`Field::Blgp`] names.
    F8f6f4,
    F16,
    Bf16,
    F32,
    /// An f32 of which only ten bits of mantissa count.
    Xf32,
    F64,
    /// One bit for each lane.
    LaneMask,
    /// An address, an index or a buffer resource.
    Address,
}

impl Element {
    /// The formats that [`Field::Cbsz`] and [`Field::Blgp`] name for an [`Element::F8f6f4`], by their codes.
    pub const F8F6F4: [Self; 5] = [Self::Fp8, Self::Bf8, Self::Fp6, Self::Bf6, Self::Fp4];

    /// The width of one element: the widest for [`Element::F8f6f4`], and a dword for an address.
    pub const fn bits(self) -> u32 {
        use Element::*;
        match self {
            LaneMask => 1,
            I4 | U4 | Iu4 | Fp4 => 4,
            Fp6 | Bf6 => 6,
            B8 | I8 | U8 | Iu8 | Fp8 | Bf8 | F8f6f4 => 8,
            B16 | I16 | U16 | F16 | Bf16 => 16,
            I24 | U24 => 24,
            B32 | I32 | U32 | F32 | Xf32 | Address => 32,
            B64 | I64 | U64 | F64 => 64,
        }
    }

    /// Whether it is a floating-point format.
    pub const fn is_float(self) -> bool {
        use Element::*;
        matches!(self, Fp4 | Fp6 | Bf6 | Fp8 | Bf8 | F8f6f4 | F16 | Bf16 | F32 | Xf32 | F64)
    }

    /// Whether it is a signed integer.
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::I4 | Self::I8 | Self::I16 | Self::I24 | Self::I32 | Self::I64)
    }
}

impl std::fmt::Display for Element {
    /// As mnemonics spell it.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// What an operand holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OperandType {
    /// The type of one element.
    pub element: Element,
    /// Several elements lie side by side.
    pub packed: bool,
}

impl Operand {
    /// An operand without modifiers.
    pub const fn new(value: Value, dwords: u8) -> Self {
        Self { value, dwords, neg: false, abs: false, sext: false, high: false }
    }
}
