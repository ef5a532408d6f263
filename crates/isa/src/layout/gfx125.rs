//! CDNA5's formats, where they differ from RDNA4's.

use super::{
    memory::{address, gfx12},
    modifier::{decimal, flag, join, modifier},
    scalar::{SOP1, SOP2, SOPC, SOPK, SOPP},
    vector::{self, CLAMP, MASK, NEG_HI, NEG_LO, VOP3_MODIFIERS, VOP3P_SLOTS, dpp16, long_source, rdna},
    *,
};
use crate::operand::Field;

static VOP2: Format = Format {
    slots: &[
        vector::DST,
        vector::SRC0,
        vector::SRC1,
        MASK,
        CONSTANT,
        slot("literal64", Role::Src0, Bits::NONE, Coding::Literal64),
    ],
    ..rdna::VOP2
};

/// Conversions between f16 and the 8-bit floats choose a half with what `byte_sel` leaves of `op_sel`.
const LONG_MODIFIERS: [Modifier; 15] = {
    let result_half = modifier("op_sel", Field::OpSel, bit(14), Syntax::ListWithResult).named("op_sel_result");
    let source_half = modifier("op_sel", Field::OpSel, bit(11), Syntax::List).named("op_sel_first");
    let (selections, rest) = VOP3_MODIFIERS.split_at(3);
    let scale = decimal("scale_sel", Field::ScaleSel, bits(11, 14));
    join(&join::<6>(selections, &[Modifier { shift: 3, ..result_half }, source_half, scale]), rest)
};

static VOP3: Format = Format { modifiers: &LONG_MODIFIERS, ..rdna::VOP3 };
static VOP3_DPP: Format = Format { modifiers: &join::<20>(&LONG_MODIFIERS, &dpp16(64)), ..rdna::VOP3_DPP };
static VOP3_DPP8: Format = Format { modifiers: &join::<17>(&LONG_MODIFIERS, &rdna::dpp8(64)), ..rdna::VOP3_DPP8 };

const PACKED_PREFIX: u32 = 0xcc;
const PACKED_OPCODE: Bits = bits(16, 23);

static VOP3P: Format = Format { opcode: PACKED_OPCODE, ..rdna::VOP3P };
static VOP3P_DPP: Format = Format { opcode: PACKED_OPCODE, ..rdna::VOP3P_DPP };
static VOP3P_DPP8: Format = Format { opcode: PACKED_OPCODE, ..rdna::VOP3P_DPP8 };

/// The formats of A and B, in a product that starts at bit `at`.
const fn matrix_formats(at: u8) -> [Modifier; 2] {
    const NAMES: Syntax =
        Syntax::Choice(&["MATRIX_FMT_FP8", "MATRIX_FMT_BF8", "MATRIX_FMT_FP6", "MATRIX_FMT_BF6", "MATRIX_FMT_FP4"]);
    [
        modifier("matrix_a_fmt", Field::Cbsz, bits(at + 11, at + 13), NAMES),
        modifier("matrix_b_fmt", Field::Blgp, bits(at + 59, at + 60).then(bit(at + 14)), NAMES),
    ]
}

const REUSE_A: Modifier = flag("matrix_a_reuse", Field::ReuseA, 13);
const REUSE_B: Modifier = flag("matrix_b_reuse", Field::ReuseB, 14);

static WMMA: Format = Format {
    slots: &VOP3P_SLOTS,
    modifiers: &join::<8>(
        &matrix_formats(0),
        &[decimal("index_key", Field::IndexKey, bit(11)), REUSE_A, REUSE_B, NEG_LO, NEG_HI, CLAMP],
    ),
    ..format("wmma", Encoding::Packed, 2, prefix(24, PACKED_PREFIX), PACKED_OPCODE)
};

/// The instruction with the opcode `loader`, which names the scales, and then the product that takes them.
const fn scaled_wmma(name: &'static str, loader: u32) -> Format {
    const ROWS: Syntax = Syntax::Choice(&["MATRIX_SCALE_ROW0", "MATRIX_SCALE_ROW1"]);
    const FORMATS: Syntax = Syntax::Choice(&["MATRIX_SCALE_FMT_E8", "MATRIX_SCALE_FMT_E5M3", "MATRIX_SCALE_FMT_E4M3"]);
    const SLOTS: [Slot; 6] = [
        vgpr("vdst", Role::Dst, 64),
        source("src0", bits(96, 104)),
        source("src1", bits(105, 113)),
        source("src2", bits(114, 122)),
        slot("scale_a", Role::ScaleA, long_source(0).bits, Coding::Code),
        slot("scale_b", Role::ScaleB, long_source(1).bits, Coding::Code),
    ];
    const MODIFIERS: [Modifier; 10] = join(
        &matrix_formats(64),
        &[
            modifier("matrix_a_scale", Field::ScaleRowA, bit(11), ROWS),
            modifier("matrix_b_scale", Field::ScaleRowB, bit(59), ROWS),
            modifier("matrix_a_scale_fmt", Field::ScaleFormatA, bits(61, 62), FORMATS),
            modifier("matrix_b_scale_fmt", Field::ScaleFormatB, bits(8, 9), FORMATS),
            REUSE_A,
            REUSE_B,
            Modifier { bits: bits(125, 127), ..NEG_LO },
            Modifier { bits: bits(72, 74), ..NEG_HI },
        ],
    );
    let pattern = prefix(24, PACKED_PREFIX).and(PACKED_OPCODE, loader).and(bits(88, 95), PACKED_PREFIX);
    Format { slots: &SLOTS, modifiers: &MODIFIERS, ..format(name, Encoding::Packed, 4, pattern, bits(80, 87)) }
}

static SCALED_WMMA: Format = scaled_wmma("scaled_wmma", 0x35);
static SCALED16_WMMA: Format = scaled_wmma("scaled16_wmma", 0x3a);

/// The operands of half of a pair with three sources: where its fields start, and then its first negation.
const fn triple([dst, src0, src1, src2]: [u8; 4], negations: u8) -> [Slot; 5] {
    [
        vgpr("vdst", Role::Dst, dst),
        Slot { neg: bit(negations), ..source("src0", bits(src0, src0 + 8)) },
        Slot { neg: bit(negations + 1), ..vgpr("vsrc1", Role::Src0, src1) },
        Slot { neg: bit(negations + 2), ..vgpr("vsrc2", Role::Src0, src2) },
        source("ssrc2", bits(src2, src2 + 7)),
    ]
}

static VOPD3_X: Format = Format {
    slots: &triple([64, 0, 48, 56], 41),
    ..format("vopd3_x", Encoding::DualX, 3, prefix(24, 0xcf), bits(18, 23))
};

static VOPD3_Y: Format = Format {
    slots: &triple([88, 32, 72, 80], 44),
    modifiers: &[modifier("bitop3", Field::BitOp3, bits(80, 87), Syntax::TruthTable)],
    ..format("vopd3_y", Encoding::DualY, 3, VOPD3_X.pattern, bits(12, 17))
};

const NON_VOLATILE: Modifier = flag("nv", Field::NonVolatile, 7);
const SCALE_OFFSET: Modifier = flag("scale_offset", Field::ScaleOffset, 48);

static SMEM: Format = Format {
    modifiers: &const {
        let (offsets, policy) = gfx12::SMEM.modifiers.split_at(4);
        let addressing = join::<5>(offsets, &[Modifier { bits: bit(56), ..SCALE_OFFSET }]);
        join::<8>(&join::<7>(&addressing, policy), &[Modifier { bits: bit(20), ..NON_VOLATILE }])
    },
    ..gfx12::SMEM
};

static MUBUF: Format = Format { modifiers: &join::<9>(gfx12::MUBUF.modifiers, &[NON_VOLATILE]), ..gfx12::MUBUF };

const POLICY: [Modifier; 5] = join(&gfx12::POLICY, &[NON_VOLATILE]);
const ACCESS_MODIFIERS: [Modifier; 7] = join(&[gfx12::OFFSET, SCALE_OFFSET], &POLICY);

static GLOBAL: Format = Format { modifiers: &ACCESS_MODIFIERS, ..gfx12::GLOBAL };
static SCRATCH: Format = Format { modifiers: &ACCESS_MODIFIERS, ..gfx12::SCRATCH };
static FLAT: Format = Format {
    slots: &[gfx12::LOADED, address(64, Coding::GlobalAddress), gfx12::STORED, gfx12::SADDR],
    modifiers: &ACCESS_MODIFIERS,
    ..gfx12::FLAT
};

static TENSOR: Format = Format {
    slots: &[
        slot("group0", Role::Base, bits(64, 71), Coding::Code),
        source("group1", bits(72, 79)),
        slot("group2", Role::Src0, bits(80, 87), Coding::Optional(NULL)),
        slot("group3", Role::Src0, bits(88, 95), Coding::Optional(NULL)),
    ],
    modifiers: &POLICY,
    ..format("tensor", Encoding::Tensor, 3, prefix(26, 0x34), bits(14, 21))
};

pub(super) static FORMATS: [&Format; 34] = [
    &rdna::VOP2_DPP,
    &rdna::VOP2_DPP8,
    &VOP2,
    &rdna::VOP1_DPP,
    &rdna::VOP1_DPP8,
    &rdna::VOP1,
    &rdna::VOPC_DPP,
    &rdna::VOPC_DPP8,
    &rdna::VOPC,
    &VOP3_DPP,
    &VOP3_DPP8,
    &VOP3,
    &SCALED_WMMA,
    &SCALED16_WMMA,
    &WMMA,
    &VOP3P_DPP,
    &VOP3P_DPP8,
    &VOP3P,
    &SOPP,
    &SOP1,
    &SOPC,
    &SOPK,
    &SOP2,
    &rdna::VOPD_X,
    &rdna::VOPD_Y,
    &VOPD3_X,
    &VOPD3_Y,
    &SMEM,
    &gfx12::DS,
    &MUBUF,
    &GLOBAL,
    &FLAT,
    &SCRATCH,
    &TENSOR,
];
