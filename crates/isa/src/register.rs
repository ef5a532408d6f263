//! Operand codes, and the names of registers.

use crate::{
    layout::{LITERAL, LITERAL64, VECTOR},
    operand::{InlineFloat, Special, Value},
    target::Family,
};

const FIRST_TTMP: u16 = 108;
const FIRST_FLOAT: u16 = 240;
const ZERO: u16 = 128;
const MINUS_ONE: u16 = 193;
pub(crate) const TTMPS: u16 = 16;
/// How many vector registers an operand field can name.
pub(crate) const NAMED_VECTORS: u16 = 256;

/// In the order of their codes.
pub(crate) const FLOATS: [InlineFloat; 9] = {
    use InlineFloat::*;
    [Half, MinusHalf, One, MinusOne, Two, MinusTwo, Four, MinusFour, InvTwoPi]
};

/// A register that has a name rather than a number.
struct Named {
    special: Special,
    single: &'static str,
    /// Its name as the start of a pair.
    pair: Option<&'static str>,
    /// In each [`Family`].
    codes: [Option<u16>; 4],
}

const fn named(special: Special, single: &'static str, pair: Option<&'static str>, codes: [Option<u16>; 4]) -> Named {
    Named { special, single, pair, codes }
}

const fn everywhere(special: Special, name: &'static str, pair: Option<&'static str>, code: u16) -> Named {
    named(special, name, pair, [Some(code); 4])
}

const fn provided(special: Special, name: &'static str, code: u16) -> Named {
    everywhere(special, name, Some(name), code)
}

const POPS: &str = "src_pops_exiting_wave_id";
const SCRATCH_BASE: &str = "src_flat_scratch_base_lo";

/// In the order of [`Special`].
const NAMED: [Named; 21] = [
    everywhere(Special::VccLo, "vcc_lo", Some("vcc"), 106),
    everywhere(Special::VccHi, "vcc_hi", None, 107),
    everywhere(Special::ExecLo, "exec_lo", Some("exec"), 126),
    everywhere(Special::ExecHi, "exec_hi", None, 127),
    named(Special::M0, "m0", None, [Some(124), Some(125), Some(125), Some(125)]),
    named(Special::Null, "null", Some("null"), [None, Some(124), Some(124), Some(124)]),
    named(Special::FlatScratchLo, "flat_scratch_lo", Some("flat_scratch"), [Some(102), None, None, None]),
    named(Special::FlatScratchHi, "flat_scratch_hi", None, [Some(103), None, None, None]),
    named(Special::XnackMaskLo, "xnack_mask_lo", Some("xnack_mask"), [Some(104), None, None, None]),
    named(Special::XnackMaskHi, "xnack_mask_hi", None, [Some(105), None, None, None]),
    provided(Special::SharedBase, "src_shared_base", 235),
    provided(Special::SharedLimit, "src_shared_limit", 236),
    provided(Special::PrivateBase, "src_private_base", 237),
    provided(Special::PrivateLimit, "src_private_limit", 238),
    named(Special::PopsExitingWaveId, POPS, Some(POPS), [Some(239), None, None, None]),
    named(Special::Vccz, "src_vccz", Some("src_vccz"), [Some(251), None, None, None]),
    named(Special::Execz, "src_execz", Some("src_execz"), [Some(252), None, None, None]),
    provided(Special::Scc, "src_scc", 253),
    named(Special::LdsDirect, "src_lds_direct", None, [None; 4]),
    named(Special::ScratchBaseLo, SCRATCH_BASE, Some(SCRATCH_BASE), [None, None, None, Some(230)]),
    named(Special::ScratchBaseHi, "src_flat_scratch_base_hi", None, [None, None, None, Some(231)]),
];

impl Special {
    /// LLVM's name for `dwords` registers that start with this one, if there is such a range.
    pub fn name(self, dwords: u8) -> Option<&'static str> {
        let Named { single, pair, .. } = NAMED[self as usize];
        match dwords {
            1 => Some(single),
            2 => pair,
            _ => (self == Self::Null).then_some(single),
        }
    }

    /// The register called `name`, and its width unless that is whatever the instruction needs.
    pub(crate) fn from_name(name: &str) -> Option<(Self, Option<u8>)> {
        NAMED.iter().find_map(|&Named { special, single, pair, .. }| {
            if pair == Some(single) {
                (name == single || Some(name) == single.strip_prefix("src_")).then_some((special, None))
            } else if name == single {
                Some((special, Some(1)))
            } else {
                (Some(name) == pair).then_some((special, Some(2)))
            }
        })
    }
}

/// The number of scalar registers that can be named.
pub(crate) const fn sgprs(family: Family) -> u16 {
    match family {
        Family::Gfx9 => 102,
        Family::Gfx11 | Family::Gfx12 | Family::Gfx125 => 106,
    }
}

/// The number of vector registers that operands can have, with the high bits that MODE supplies.
pub(crate) const fn vgprs(family: Family) -> u16 {
    match family {
        Family::Gfx9 | Family::Gfx11 | Family::Gfx12 => NAMED_VECTORS,
        Family::Gfx125 => 4 * NAMED_VECTORS,
    }
}

/// What `code` means, unless it is reserved. Accumulation registers share the vector registers' codes.
#[inline]
pub(crate) fn value(family: Family, code: u16, literal: u64) -> Option<Value> {
    Some(match code {
        VECTOR.. => Value::Vgpr(code - VECTOR),
        _ if code < sgprs(family) => Value::Sgpr(code),
        FIRST_TTMP..124 => Value::Ttmp(code - FIRST_TTMP),
        ZERO..MINUS_ONE => Value::Int((code - ZERO) as i8),
        MINUS_ONE..209 => Value::Int(-1 - (code - MINUS_ONE) as i8),
        FIRST_FLOAT..249 => Value::Float(FLOATS[usize::from(code - FIRST_FLOAT)]),
        LITERAL => Value::Literal(literal as u32),
        LITERAL64 if family == Family::Gfx125 => Value::Literal64([literal as u32, (literal >> 32) as u32]),
        _ => Value::Special(NAMED.iter().find(|named| named.codes[family as usize] == Some(code))?.special),
    })
}

/// The code of `value`, if the family has it.
pub(crate) fn code(family: Family, value: Value) -> Option<u16> {
    match value {
        Value::Vgpr(number) | Value::Agpr(number) => (number < vgprs(family)).then(|| VECTOR + number % NAMED_VECTORS),
        Value::Sgpr(number) => (number < sgprs(family)).then_some(number),
        Value::Ttmp(number) => (number < TTMPS).then(|| FIRST_TTMP + number),
        Value::Special(special) => NAMED[special as usize].codes[family as usize],
        Value::Int(number @ 0..=64) => Some(ZERO + number as u16),
        Value::Int(number @ -16..0) => Some(MINUS_ONE + (-1 - number) as u16),
        Value::Int(_) => None,
        Value::Literal64(_) => (family == Family::Gfx125).then_some(LITERAL64),
        Value::Float(float) => Some(FIRST_FLOAT + float as u16),
        Value::Literal(_) => Some(LITERAL),
    }
}
