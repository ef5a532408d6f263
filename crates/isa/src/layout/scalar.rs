//! The scalar ALU formats, which all targets share.

use super::{modifier::immediate, *};
use crate::operand::Field::Simm16;

const DST: Slot = slot("sdst", Role::Dst, bits(16, 22), Coding::Code);
const SRC0: Slot = source("ssrc0", bits(0, 7));
const SRC1: Slot = source("ssrc1", bits(8, 15));

const SIMM16: &[Modifier] = {
    const fn simm16(name: &'static str, notation: Immediate) -> Modifier {
        immediate(name, Simm16, bits(0, 15), notation)
    }
    &[
        simm16("hex", Immediate::Hex),
        simm16("number", Immediate::Small),
        simm16("branch", Immediate::Branch),
        simm16("optional", Immediate::Optional),
        simm16("hwreg", Immediate::HardwareRegister),
        simm16("sendmsg", Immediate::Message),
        simm16("waitcnt", Immediate::WaitCounts),
        simm16("depctr", Immediate::Dependencies),
        simm16("delay", Immediate::Delay),
        simm16("gpr_idx", Immediate::IndexMode),
        simm16("version", Immediate::Version),
    ]
};

pub static SOP1: Format = Format {
    literal: true,
    slots: &[DST, SRC0],
    modifiers: &[immediate("sendmsg", Simm16, SRC0.bits, Immediate::Message)],
    ..format("sop1", Encoding::Scalar, 1, prefix(23, 0x17d), bits(8, 15))
};

pub static SOP2: Format = Format {
    literal: true,
    slots: &[DST, SRC0, SRC1, CONSTANT],
    ..format("sop2", Encoding::Scalar, 1, prefix(30, 2), bits(23, 29))
};

pub static SOPC: Format = Format {
    literal: true,
    slots: &[SRC0, SRC1],
    modifiers: &[immediate("gpr_idx", Simm16, SRC1.bits, Immediate::IndexMode)],
    ..format("sopc", Encoding::Scalar, 1, prefix(23, 0x17e), bits(16, 22))
};

pub static SOPK: Format = Format {
    literal: true,
    slots: &[DST, CONSTANT],
    modifiers: SIMM16,
    ..format("sopk", Encoding::Scalar, 1, prefix(28, 0xb), bits(23, 27))
};

pub static SOPP: Format =
    Format { modifiers: SIMM16, ..format("sopp", Encoding::Scalar, 1, prefix(23, 0x17f), bits(16, 22)) };
