//! Which bits of its operands an instruction takes and writes.
//!
//! Six things choose a part of a register: SDWA, `op_sel`, `byte_sel`, a register named by halves (`v0.h`), the
//! operand's type, and the operation itself (`v_cvt_f32_ubyte2`). They are all resolved here.

use crate::{
    inst::Inst,
    operand::{Element, Encoding, Field, Operand, OperandType, Role},
    operation::{Class, Half, SmallFloat, Verb},
    table::implicit,
};

/// The bit of `op_sel` that belongs to the destination.
const DST_BIT: usize = 3;
const SDWA_SIGN_EXTEND: i32 = 1;
const SDWA_PRESERVE: i32 = 2;

/// A run of an operand's bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Part {
    /// The lowest.
    pub offset: u16,
    /// How many there are.
    pub bits: u16,
}

#[allow(missing_docs)]
impl Part {
    pub const BYTE0: Self = Self::nth(0, 8);
    pub const BYTE1: Self = Self::nth(1, 8);
    pub const BYTE2: Self = Self::nth(2, 8);
    pub const BYTE3: Self = Self::nth(3, 8);
    pub const LOW: Self = Self::nth(0, 16);
    pub const HIGH: Self = Self::nth(1, 16);

    /// One of the equal parts into which an operand falls.
    const fn nth(index: u16, bits: u16) -> Self {
        Self { offset: index * bits, bits }
    }

    fn half(is_high: bool) -> Self {
        Self::nth(is_high.into(), 16)
    }

    fn whole(operand: Operand) -> Self {
        Self::nth(0, 32 * u16::from(operand.dwords))
    }
}

/// A source, as the operation sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    /// Where it is.
    pub operand: Operand,
    /// What it holds. For a `mix` instruction, that depends on `op_sel_hi`.
    pub ty: OperandType,
    /// The bits that count; in packed arithmetic, those for the low result.
    pub part: Part,
    /// In packed arithmetic and 16-bit dot products, the bits for the high result or the second product.
    pub upper: Option<Part>,
    /// Where the operation needs more bits than the part has, they are copies of its top bit rather than zeros.
    pub is_signed: bool,
}

/// What becomes of the bits of a register that lie outside the written part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rest {
    /// They are cleared, or there are none.
    Zeroed,
    /// Those above copy the part's top bit, and those below are cleared.
    SignExtended,
    /// They stay as they were.
    Kept,
}

/// Where an instruction puts its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    /// The registers.
    pub operand: Operand,
    /// What they will hold.
    pub ty: OperandType,
    /// The bits that take the result.
    pub part: Part,
    /// What becomes of the others.
    pub rest: Rest,
}

impl Inst {
    /// Source 0, 1 or 2, in printed order. If arithmetic [accumulates](crate::Arithmetic::accumulates), the third is
    /// the old value of the destination.
    pub fn source(&self, index: usize) -> Option<Source> {
        let role = *Role::SOURCES.get(index)?;
        let arithmetic = self.opcode().arithmetic();
        if role == Role::Src2 && arithmetic.is_some_and(|arithmetic| arithmetic.accumulates) {
            return self.accumulator();
        }
        let operand = self.operand(role)?;
        let ty = self.operand_type(role)?;
        let mut source = Source { operand, ty, part: Part::whole(operand), upper: None, is_signed: false };
        let by_sdwa = match role {
            Role::Src0 => self.sdwa_part(Field::Src0Sel),
            Role::Src1 => self.sdwa_part(Field::Src1Sel),
            _ => None,
        };
        let by_operation = arithmetic.and_then(|arithmetic| [arithmetic.src0, arithmetic.src1, None][index]);
        let takes_high = operand.high || self.has_bit(Field::OpSel, index);
        let is_mix = self.opcode().verb() == Some(Verb::FmaMix);

        if let Some(conversion) = self.opcode().small_float() {
            if index < conversion.data_sources() {
                source.part = self.small_float_source(conversion, operand, by_sdwa);
            }
        } else if let Some(part) = by_operation {
            // The operation picks from what SDWA has moved down. If that is too short, it finds only the extension.
            let outer = by_sdwa.unwrap_or(source.part);
            let bits = part.bits.min(outer.bits.saturating_sub(part.offset));
            source.part = Part { offset: outer.offset + part.offset.min(outer.bits), bits };
            source.is_signed = self.opcode().verb() == Some(Verb::Sext);
        } else if let Some(part) = by_sdwa {
            source.part = part;
            source.is_signed = operand.sext;
        } else if is_mix && !self.has_bit(Field::OpSelHi, index) {
            source.ty.element = Element::F32;
        } else if ty.packed {
            if let Some(bits) = self.paired_bits() {
                let upper_takes_high = self.field(Field::OpSelHi).is_none_or(|field| field >> index & 1 != 0);
                source.part = Part::nth(takes_high.into(), bits);
                source.upper = Some(Part::nth(upper_takes_high.into(), bits));
            }
        } else if ty.element.bits() == 16 || takes_high && self.counts_by_halves(role) {
            source.part = Part::half(takes_high);
        } else if ty.element.bits() == 24 {
            source.part = Part::nth(0, 24);
            source.is_signed = ty.element.is_signed();
        }
        Some(source)
    }

    /// Where its result goes, if it has one in a register.
    pub fn destination(&self) -> Option<Destination> {
        let operand = self.operand(Role::Dst)?;
        let ty = self.operand_type(Role::Dst)?;
        let destination = |part, rest| Some(Destination { operand, ty, part, rest });
        if let Some(part) = self.sdwa_part(Field::DstSel) {
            return match self.field(Field::DstUnused) {
                Some(SDWA_PRESERVE) => destination(part, Rest::Kept),
                Some(SDWA_SIGN_EXTEND) => destination(part, Rest::SignExtended),
                _ => destination(part, Rest::Zeroed),
            };
        }
        let takes_high = operand.high || self.has_bit(Field::OpSel, DST_BIT);
        match self.opcode().class() {
            Class::Access(access) => {
                if let Some(half) = access.half {
                    let rest = if self.target.info().register_ecc { Rest::Zeroed } else { Rest::Kept };
                    return destination(Part::half(half == Half::High), rest);
                }
            }
            Class::SmallFloat(conversion) => match conversion.result_bits() {
                8 => return destination(Part::nth(self.selected_byte(2), 8), Rest::Kept),
                16 => return destination(Part::half(takes_high), Rest::Kept),
                _ => {}
            },
            Class::Arithmetic(arithmetic) => {
                if let Some(part) = arithmetic.dst {
                    return destination(part, Rest::Kept);
                }
                if ty.element.bits() == 16 && !ty.packed {
                    // Without halves of its own, a GPU keeps the other half only in the operations that read it.
                    let reads_other_half = self.shape().reads & implicit::DST != 0 && !arithmetic.accumulates;
                    let is_vector = !self.opcode().unit().is_scalar() && !arithmetic.is_uniform;
                    let is_kept = is_vector && (self.target.info().has_true16 || takes_high || reads_other_half);
                    return destination(Part::half(takes_high), if is_kept { Rest::Kept } else { Rest::Zeroed });
                }
            }
            _ => {}
        }
        destination(Part::whole(operand), Rest::Zeroed)
    }

    /// Whether this is the count of a funnel shift, which has the type of its dwords but can be half a register.
    fn counts_by_halves(&self, role: Role) -> bool {
        let is_funnel = matches!(self.opcode().verb(), Some(Verb::Alignbit | Verb::Alignbyte));
        is_funnel && role == Role::Src2 && self.target.info().has_true16
    }

    /// The old value of the destination, as a source.
    fn accumulator(&self) -> Option<Source> {
        let Destination { operand, ty, part, .. } = self.destination()?;
        // The encoding's modifiers are the result's.
        let operand = Operand { neg: false, abs: false, ..operand };
        let mut source = Source { operand, ty, part, upper: None, is_signed: false };
        if let Some(bits) = self.paired_bits().filter(|_| ty.packed) {
            source.part = Part::nth(0, bits);
            source.upper = Some(Part::nth(1, bits));
        }
        Some(source)
    }

    /// The width of each of the two elements that it takes from a packed source, if it works on them separately.
    fn paired_bits(&self) -> Option<u16> {
        let arithmetic = self.opcode().arithmetic()?;
        let is_packed_dot = arithmetic.verb == Verb::Dot2
            && matches!(self.encoding(), Encoding::Packed | Encoding::PackedDpp16 | Encoding::PackedDpp8);
        (arithmetic.is_packed || is_packed_dot).then_some(arithmetic.source.bits() as u16)
    }

    fn small_float_source(&self, conversion: &SmallFloat, operand: Operand, by_sdwa: Option<Part>) -> Part {
        let bits = conversion.source_bits() as u16;
        match bits {
            // A selection of another width than the data's counts for nothing.
            _ if self.encoding() == Encoding::Sdwa => {
                by_sdwa.filter(|part| part.bits == bits).unwrap_or(Part::nth(0, bits))
            }
            8 => Part::nth(self.selected_byte(0), 8),
            16 => Part::half(operand.high || self.has_bit(Field::OpSel, 0)),
            _ => Part::nth(0, bits),
        }
    }

    /// The byte that `byte_sel` names, or else the two bits of `op_sel` from `first_bit` on.
    fn selected_byte(&self, first_bit: u32) -> u16 {
        let by_op_sel = self.field(Field::OpSel).unwrap_or(0) >> first_bit & 3;
        self.field(Field::ByteSel).unwrap_or(by_op_sel) as u16
    }

    /// What an SDWA field selects, unless that is the whole dword.
    fn sdwa_part(&self, field: Field) -> Option<Part> {
        match self.field(field)? {
            byte @ 0..4 => Some(Part::nth(byte as u16, 8)),
            4 => Some(Part::LOW),
            5 => Some(Part::HIGH),
            _ => None,
        }
    }

    fn has_bit(&self, field: Field, bit: usize) -> bool {
        self.field(field).is_some_and(|bits| bits >> bit & 1 != 0)
    }
}
