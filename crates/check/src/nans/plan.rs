//! What the search for NaNs needs to know of an instruction.

use wavetank_engine::format_of;
use wavetank_isa::{Class, Element, Field, Inst, Lanes, Register, Role, Value};
use wavetank_num::Format;

/// How a value's bits say that it is not finite.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    /// Of each element in a dword. For f64 it is the upper dword's.
    format: Format,
    /// Only one element in the dword counts, which starts at this bit.
    only: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sort {
    Finite,
    Infinity,
    Nan,
}

impl Reading {
    const fn whole(format: Format) -> Self {
        Self { format, only: None }
    }

    /// The worst of the elements in `dword`.
    #[inline]
    pub fn sort_of(self, dword: u32) -> Sort {
        let format = self.format;
        let sort = |bits: u64| match bits & !format.sign() {
            _ if format.is_nan(bits) => Sort::Nan,
            magnitude if magnitude > format.largest() => Sort::Infinity,
            _ => Sort::Finite,
        };
        let element = |shift: u32| sort(u64::from(dword >> shift) & ((1 << format.bits()) - 1));
        match (format.bits(), self.only) {
            (64, _) => sort(u64::from(dword) << 32),
            (32, _) => sort(dword.into()),
            (_, Some(shift)) => element(shift),
            (bits, None) => (0..32).step_by(bits as usize).map(element).max().unwrap_or(Sort::Finite),
        }
    }

    /// The first element that counts.
    pub fn value_of(self, dword: u32) -> f64 {
        let bits = self.format.bits();
        let element = if bits == 64 {
            u64::from(dword) << 32
        } else {
            u64::from(dword >> self.only.unwrap_or(0)) & ((1 << bits) - 1)
        };
        self.format.decode(element)
    }
}

/// Whether bits of no known type could hold a NaN or an infinity of 16 bits or more. Those of bf16, and the upper halves
/// of those of f32 and f64, are among f16's.
#[inline]
pub(super) fn may_be_non_finite(dword: u32) -> bool {
    Reading::whole(Format::F16).sort_of(dword) != Sort::Finite
}

/// One dword that an instruction reads or writes.
#[derive(Clone, Copy)]
pub(super) struct Dword {
    /// `None` for a literal.
    pub register: Option<Register>,
    pub literal: u32,
    /// There if it is known to hold floats.
    pub reading: Option<Reading>,
}

/// An instruction, or one half of a pair.
pub(super) struct Plan {
    pub inst: Inst,
    pub sources: Vec<Dword>,
    pub results: Vec<Dword>,
    /// It computes floats, and so can make one that is not finite.
    pub computes: bool,
    /// A lane's result can come from any lane.
    pub mixes_lanes: bool,
}

fn element_of(inst: &Inst, role: Role) -> Option<Element> {
    let side = [Role::Src0, Role::Src1].iter().position(|&own| own == role);
    match (inst.operand_type(role)?.element, side) {
        (Element::F8f6f4, Some(side)) => {
            Element::F8F6F4.get(inst.field([Field::Cbsz, Field::Blgp][side])? as usize).copied()
        }
        (element, _) => Some(element),
    }
}

/// How to read dword `index` of the operand that plays `role`.
fn reading_of(inst: &Inst, role: Role, index: u8) -> Option<Reading> {
    let format = format_of(element_of(inst, role)?, inst.target().info())?;
    // The narrowest formats have only finite values, and the lower half of an f64 does not say.
    if format.bits() < 8 || format.bits() == 64 && index.is_multiple_of(2) {
        return None;
    }
    if inst.operand_type(role)?.packed || inst.opcode().matrix().is_some() {
        return Some(Reading::whole(format));
    }
    let part = match Role::SOURCES.iter().position(|&own| own == role) {
        Some(source) => inst.source(source).map(|source| source.part),
        None => inst.destination().map(|destination| destination.part),
    };
    Some(Reading { format, only: part.map(|part| u32::from(part.offset)) })
}

impl Plan {
    fn new(inst: Inst) -> Self {
        let computes = matches!(inst.opcode().class(), Class::Arithmetic(_) | Class::SmallFloat(_) | Class::Matrix(_));
        let mut sources = Vec::new();
        let mut results = Vec::new();
        inst.touches(|touch| {
            let Some(role) = touch.role.filter(|role| !matches!(role, Role::CarryOut)) else { return };
            for index in 0..touch.count {
                let reading = reading_of(&inst, role, index).filter(|_| computes);
                let dword = Dword { register: Some(touch.first.plus(index.into())), literal: 0, reading };
                // The rest of a register that is written in part is no input of the arithmetic.
                let is_input = role != Role::Dst || inst.opcode().accumulates();
                sources.extend(touch.reads.then_some(Dword { reading: reading.filter(|_| is_input), ..dword }));
                results.extend(touch.writes.then_some(dword));
            }
        });
        for (role, operand) in inst.operands() {
            if let Value::Literal(literal) = operand.value {
                sources.push(Dword { register: None, literal, reading: reading_of(&inst, role, 1) });
            }
        }
        let computes = results.iter().any(|result| result.reading.is_some());
        let mixes_lanes = matches!(inst.opcode().lanes(), Lanes::Matrix | Lanes::Transposed);
        Self { inst, sources, results, computes, mixes_lanes }
    }

    /// One for each half.
    pub fn all_of(inst: &Inst) -> Vec<Self> {
        inst.dual().map_or_else(|| vec![Self::new(*inst)], |halves| halves.map(Self::new).into())
    }
}
