//! The vector ALU formats.

use super::{
    modifier::{decimal, flag, join, modifier},
    *,
};
use crate::operand::Field;

const SDWA_CODE: u32 = 0xf9;
const DPP_CODE: u32 = 0xfa;

// The one-dword formats. SDWA and DPP add a dword to them, which takes over the first source.
pub(super) const DST: Slot = vgpr("vdst", Role::Dst, 17);
const SCALAR_DST: Slot = slot("sdst", Role::Dst, DST.bits, Coding::Code);
pub(super) const SRC0: Slot = source("src0", bits(0, 8));
pub(super) const SRC1: Slot = vgpr("vsrc1", Role::Src0, 9);
pub(super) const MASK: Slot = slot("vcc", Role::Src0, Bits::NONE, Coding::Vcc);

const SHORT1: Format = Format {
    literal: true,
    slots: &[DST, SCALAR_DST, SRC0],
    ..format("vop1", Encoding::E32, 1, prefix(25, 0x3f), bits(9, 16))
};
const SHORT2: Format = Format {
    literal: true,
    slots: &[DST, SRC0, SRC1, MASK, CONSTANT],
    ..format("vop2", Encoding::E32, 1, prefix(31, 0), bits(25, 30))
};
const SHORTC: Format = Format {
    literal: true,
    slots: &[SRC0, SRC1, MASK],
    ..format("vopc", Encoding::E32, 1, prefix(25, 0x3e), bits(17, 24))
};

/// `base` with one more dword, which `code` announces in `marker`.
const fn extend(name: &'static str, encoding: Encoding, base: &Format, marker: Bits, code: u32) -> Format {
    format(name, encoding, base.dwords + 1, base.pattern.and(marker, code), base.opcode)
}

/// The controls of a DPP16 dword that starts at bit `at`.
pub(super) const fn dpp16(at: u8) -> [Modifier; 5] {
    [
        modifier("dpp_ctrl", Field::DppCtrl, bits(at + 8, at + 16), Syntax::DppCtrl),
        modifier("row_mask", Field::RowMask, bits(at + 28, at + 31), Syntax::Mask),
        modifier("bank_mask", Field::BankMask, bits(at + 24, at + 27), Syntax::Mask),
        decimal("bound_ctrl", Field::BoundCtrl, bit(at + 19)),
        decimal("fi", Field::FetchInactive, bit(at + 18)),
    ]
}

const DPP_SRC0: Slot = vgpr("vsrc0", Role::Src0, 32).signs(52, 53).sext(52);
const DPP_SRC1: Slot = SRC1.signs(54, 55).sext(54);

const fn short_dpp(name: &'static str, base: &Format, slots: &'static [Slot]) -> Format {
    Format { slots, modifiers: &const { dpp16(32) }, ..extend(name, Encoding::Dpp16, base, SRC0.bits, DPP_CODE) }
}

const SHORT1_DPP: Format = short_dpp("vop1_dpp", &SHORT1, &[DST, DPP_SRC0]);
const SHORT2_DPP: Format = short_dpp("vop2_dpp", &SHORT2, &[DST, DPP_SRC0, DPP_SRC1, MASK]);
const SHORTC_DPP: Format = short_dpp("vopc_dpp", &SHORTC, &[DPP_SRC0, DPP_SRC1, MASK]);

// The two-dword formats.
pub(super) const fn long_source(index: u8) -> Slot {
    let low = 32 + 9 * index;
    source(["src0", "src1", "src2"][index as usize], bits(low, low + 8)).signs(61 + index, 8 + index)
}

const fn vop3_source(index: u8) -> Slot {
    long_source(index).sext(61 + index).high(11 + index)
}

const LONG_DST: Slot = vgpr("vdst", Role::Dst, 0).high(14);
const LONG_SCALAR_DST: Slot = slot("sdst", Role::Dst, LONG_DST.bits, Coding::Code);
const CARRY: Slot = slot("carry", Role::CarryOut, bits(8, 14), Coding::Code);
const VOP3_SLOTS: [Slot; 6] = [vop3_source(0), vop3_source(1), vop3_source(2), LONG_DST, LONG_SCALAR_DST, CARRY];
pub(super) const VOP3P_SLOTS: [Slot; 4] = [long_source(0), long_source(1), long_source(2), LONG_DST];

pub(super) const CLAMP: Modifier = flag("clamp", Field::Clamp, 15);
const OP_SEL: Modifier = modifier("op_sel", Field::OpSel, bits(11, 14), Syntax::ListWithResult);

pub(super) const VOP3_MODIFIERS: [Modifier; 12] = [
    modifier("bitop3", Field::BitOp3, bits(61, 63).then(bits(8, 10)).then(bits(59, 60)), Syntax::TruthTable),
    OP_SEL,
    modifier("op_sel", Field::OpSel, OP_SEL.bits, Syntax::List).named("op_sel_sources"),
    decimal("byte_sel", Field::ByteSel, bit(12).then(bit(11))).named("source_byte"),
    decimal("byte_sel", Field::ByteSel, bits(13, 14)).named("result_byte"),
    decimal("bound_ctrl", Field::BoundCtrl, bit(12)).named("swap_bound_ctrl"),
    decimal("fi", Field::FetchInactive, bit(11)).named("swap_fi"),
    CLAMP,
    modifier("omod", Field::Omod, bits(59, 60), Syntax::Omod),
    modifier("permlane_fi", Field::FetchInactive, bit(11), Syntax::Hidden),
    modifier("permlane_bound_ctrl", Field::BoundCtrl, bit(12), Syntax::Hidden),
    modifier("halves", Field::OpSel, OP_SEL.bits, Syntax::Hidden),
];

const PACKED_OP_SEL: Modifier = modifier("op_sel", Field::OpSel, bits(11, 13), Syntax::List);
const OP_SEL_HI: Modifier = modifier("op_sel_hi", Field::OpSelHi, bits(59, 60).then(bit(14)), Syntax::ListOfOnes);
pub(super) const NEG_LO: Modifier = modifier("neg_lo", Field::NegLo, bits(61, 63), Syntax::List);
pub(super) const NEG_HI: Modifier = modifier("neg_hi", Field::NegHi, bits(8, 10), Syntax::List);

pub(super) const VOP3P_MODIFIERS: [Modifier; 9] = [
    PACKED_OP_SEL,
    OP_SEL_HI,
    Modifier { syntax: Syntax::List, ..OP_SEL_HI }.named("mix_op_sel_hi"),
    decimal("index_key", Field::IndexKey, bits(11, 12)),
    NEG_LO,
    NEG_HI,
    CLAMP,
    Modifier { syntax: Syntax::Hidden, ..NEG_LO }.named("mix_neg"),
    Modifier { syntax: Syntax::Hidden, ..NEG_HI }.named("mix_abs"),
];

pub mod gfx9 {
    use super::*;

    pub static VOP1: Format = SHORT1;
    pub static VOP2: Format = SHORT2;
    pub static VOPC: Format = SHORTC;
    pub static VOP1_DPP: Format = SHORT1_DPP;
    pub static VOP2_DPP: Format = SHORT2_DPP;
    pub static VOPC_DPP: Format = SHORTC_DPP;

    const SDWA_SRC0: Slot = slot("src0", Role::Src0, bits(32, 39).then(bit(55)), Coding::Vector).signs(52, 53).sext(51);
    const SDWA_SRC1: Slot = slot("src1", Role::Src0, SRC1.bits.then(bit(63)), Coding::Vector).signs(60, 61).sext(59);
    const SDWA_MASK: Slot = slot("sdst", Role::Dst, bits(40, 47), Coding::SdwaMask);
    const SDWA_MODIFIERS: &[Modifier] = &[
        flag("clamp", Field::Clamp, 45),
        modifier("omod", Field::Omod, bits(46, 47), Syntax::Omod),
        modifier("dst_sel", Field::DstSel, bits(40, 42), Syntax::Select),
        modifier("dst_unused", Field::DstUnused, bits(43, 44), Syntax::Unused),
        modifier("src0_sel", Field::Src0Sel, bits(48, 50), Syntax::Select),
        modifier("src1_sel", Field::Src1Sel, bits(56, 58), Syntax::Select),
    ];

    const fn sdwa(name: &'static str, base: &Format, slots: &'static [Slot]) -> Format {
        Format { slots, modifiers: SDWA_MODIFIERS, ..extend(name, Encoding::Sdwa, base, SRC0.bits, SDWA_CODE) }
    }

    pub static VOP1_SDWA: Format = sdwa("vop1_sdwa", &SHORT1, &[DST, SDWA_SRC0]);
    pub static VOP2_SDWA: Format = sdwa("vop2_sdwa", &SHORT2, &[DST, SDWA_SRC0, SDWA_SRC1, MASK]);
    pub static VOPC_SDWA: Format = sdwa("vopc_sdwa", &SHORTC, &[SDWA_MASK, SDWA_SRC0, SDWA_SRC1]);

    pub static VOP3: Format = Format {
        slots: &VOP3_SLOTS,
        modifiers: &VOP3_MODIFIERS,
        ..format("vop3", Encoding::E64, 2, prefix(26, 0x34), bits(16, 25))
    };

    const PACKED_PREFIX: u32 = 0x1a7;

    pub static VOP3P: Format = Format {
        slots: &VOP3P_SLOTS,
        modifiers: &VOP3P_MODIFIERS,
        ..format("vop3p", Encoding::Packed, 2, prefix(23, PACKED_PREFIX), bits(16, 22))
    };

    /// The operands of a matrix instruction that starts at bit `at`.
    const fn matrix_slots(at: u8) -> [Slot; 4] {
        [
            vgpr("vdst", Role::Dst, at).acc(at + 15),
            source("src0", bits(at + 32, at + 40)).acc(at + 59),
            source("src1", bits(at + 41, at + 49)).acc(at + 60),
            source("src2", bits(at + 50, at + 58)).acc(at + 15),
        ]
    }

    const fn matrix_modifiers(at: u8) -> [Modifier; 4] {
        [
            decimal("cbsz", Field::Cbsz, bits(at + 8, at + 10)),
            decimal("abid", Field::Abid, bits(at + 11, at + 14)),
            decimal("blgp", Field::Blgp, bits(at + 61, at + 63)),
            modifier("neg", Field::Blgp, bits(at + 61, at + 63), Syntax::List),
        ]
    }

    pub static MFMA: Format = Format {
        slots: &matrix_slots(0),
        modifiers: &matrix_modifiers(0),
        ..format("mfma", Encoding::Packed, 2, prefix(23, PACKED_PREFIX), bits(16, 22))
    };

    /// A `v_mfma_ld_scale_b32` and the matrix instruction that it feeds.
    pub static SCALED_MFMA: Format = {
        const MATRIX: [Slot; 4] = matrix_slots(64);
        const FORMATS: [Modifier; 4] = matrix_modifiers(64);
        let pattern = prefix(23, PACKED_PREFIX).and(bits(16, 22), 0x2c).and(bits(87, 95), PACKED_PREFIX);
        Format {
            slots: &const {
                let scale_a = slot("scale_a", Role::ScaleA, long_source(0).bits, Coding::Code);
                let scale_b = slot("scale_b", Role::ScaleB, long_source(1).bits, Coding::Code);
                [MATRIX[0], MATRIX[1], MATRIX[2], MATRIX[3], scale_a, scale_b]
            },
            modifiers: &[PACKED_OP_SEL, OP_SEL_HI, FORMATS[0], FORMATS[2]],
            ..format("scaled_mfma", Encoding::Packed, 4, pattern, bits(80, 86))
        }
    };
}

pub mod rdna {
    use super::*;

    pub static VOP1: Format = SHORT1;
    pub static VOP2: Format = SHORT2;
    pub static VOPC: Format = SHORTC;
    pub static VOP1_DPP: Format = SHORT1_DPP;
    pub static VOP2_DPP: Format = SHORT2_DPP;
    pub static VOPC_DPP: Format = SHORTC_DPP;

    /// The upper seven bits of the source codes 0xe9 and 0xea, whose lower two say whether to fetch inactive lanes.
    const DPP8_CODE: u32 = 0xe8 >> 2;

    /// The controls of a DPP8 dword that starts at bit `at`.
    pub const fn dpp8(at: u8) -> [Modifier; 2] {
        [
            modifier("dpp8", Field::Dpp8, bits(at + 8, at + 31), Syntax::Dpp8),
            modifier("fi", Field::FetchInactive, bits(at - 32, at - 31), Syntax::Dpp8Fetch),
        ]
    }

    const fn short_dpp8(name: &'static str, base: &Format, slots: &'static [Slot]) -> Format {
        Format { slots, modifiers: &const { dpp8(32) }, ..extend(name, Encoding::Dpp8, base, bits(2, 8), DPP8_CODE) }
    }

    const DPP8_SRC0: Slot = vgpr("vsrc0", Role::Src0, 32);
    pub static VOP1_DPP8: Format = short_dpp8("vop1_dpp8", &SHORT1, &[DST, DPP8_SRC0]);
    pub static VOP2_DPP8: Format = short_dpp8("vop2_dpp8", &SHORT2, &[DST, DPP8_SRC0, SRC1, MASK]);
    pub static VOPC_DPP8: Format = short_dpp8("vopc_dpp8", &SHORTC, &[DPP8_SRC0, SRC1, MASK]);

    pub static VOP3: Format = Format {
        literal: true,
        slots: &VOP3_SLOTS,
        modifiers: &VOP3_MODIFIERS,
        ..format("vop3", Encoding::E64, 2, prefix(26, 0x35), bits(16, 25))
    };

    pub static VOP3P: Format = Format {
        literal: true,
        slots: &VOP3P_SLOTS,
        modifiers: &VOP3P_MODIFIERS,
        ..format("vop3p", Encoding::Packed, 2, prefix(24, 0xcc), bits(16, 22))
    };

    /// `slots` with the first source moved to the third dword.
    const fn permuted<const N: usize>(mut slots: [Slot; N]) -> [Slot; N] {
        slots[0] = Slot { name: "vsrc0", bits: bits(64, 71), coding: Coding::Vector, ..slots[0] };
        slots
    }

    pub static VOP3_DPP: Format = Format {
        slots: &permuted(VOP3_SLOTS),
        modifiers: &join::<17>(&VOP3_MODIFIERS, &dpp16(64)),
        ..extend("vop3_dpp", Encoding::E64Dpp16, &VOP3, bits(32, 40), DPP_CODE)
    };

    pub static VOP3_DPP8: Format = Format {
        slots: VOP3_DPP.slots,
        modifiers: &join::<14>(&VOP3_MODIFIERS, &dpp8(64)),
        ..extend("vop3_dpp8", Encoding::E64Dpp8, &VOP3, bits(34, 40), DPP8_CODE)
    };

    pub static VOP3P_DPP: Format = Format {
        slots: &permuted(VOP3P_SLOTS),
        modifiers: &join::<14>(&VOP3P_MODIFIERS, &dpp16(64)),
        ..extend("vop3p_dpp", Encoding::PackedDpp16, &VOP3P, bits(32, 40), DPP_CODE)
    };

    pub static VOP3P_DPP8: Format = Format {
        slots: VOP3P_DPP.slots,
        modifiers: &join::<11>(&VOP3P_MODIFIERS, &dpp8(64)),
        ..extend("vop3p_dpp8", Encoding::PackedDpp8, &VOP3P, bits(34, 40), DPP8_CODE)
    };

    // Each half of a pair is a format that ignores the other's bits.
    pub static VOPD_X: Format = Format {
        literal: true,
        slots: &[vgpr("vdst", Role::Dst, 56), SRC0, SRC1, CONSTANT, MASK],
        ..format("vopd_x", Encoding::DualX, 2, prefix(26, 0x32), bits(22, 25))
    };

    pub static VOPD_Y: Format = Format {
        literal: true,
        slots: &[
            slot("vdst", Role::Dst, bits(49, 55), Coding::OppositeOf(bit(56))),
            source("src0", bits(32, 40)),
            vgpr("vsrc1", Role::Src0, 41),
            CONSTANT,
            MASK,
        ],
        ..format("vopd_y", Encoding::DualY, 2, VOPD_X.pattern, bits(17, 21))
    };
}
