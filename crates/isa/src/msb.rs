//! The high bits of vector register numbers.
//!
//! An operand field names one of 256 registers. A GPU that has more takes two further bits from MODE, for each of the
//! destination and three sources. An [`Inst`] that is given those bits reports whole numbers everywhere, so nothing that
//! works on its operands needs to know. One that is built from whole numbers says which bits it needs.

use crate::{
    inst::Inst,
    operand::{Encoding, Field, Operand, Role, Value},
    operation::Opcode,
    table::OperandSpec,
};

/// Two bits each for the first, second and third source and then the destination, as `s_set_vgpr_msb` has them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Msbs(pub u8);

impl Msbs {
    /// Where MODE has them.
    pub const MODE_MASK: u32 = 0xff << Self::MODE_SHIFT;
    const MODE_SHIFT: u32 = 12;

    /// Those of a value of MODE, which has the destination's first.
    pub const fn of_mode(mode: u32) -> Self {
        Self(((mode >> Self::MODE_SHIFT) as u8).rotate_right(2))
    }

    /// `mode` with these in place of its own.
    pub const fn in_mode(self, mode: u32) -> u32 {
        mode & !Self::MODE_MASK | (self.0.rotate_left(2) as u32) << Self::MODE_SHIFT
    }
}

/// The bits that an instruction depends on, and the values that it needs there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NeededMsbs {
    /// Which bits.
    pub mask: u8,
    /// Their values. The others are zero.
    pub bits: u8,
}

impl NeededMsbs {
    /// Whether the instruction has its registers under `msbs`.
    pub fn is_met_by(self, msbs: Msbs) -> bool {
        msbs.0 & self.mask == self.bits
    }

    /// What serves both, if anything does.
    pub fn with(self, other: Self) -> Option<Self> {
        let agree = (self.bits ^ other.bits) & self.mask & other.mask == 0;
        agree.then_some(Self { mask: self.mask | other.mask, bits: self.bits | other.bits })
    }
}

impl Inst {
    /// The instruction that these bits are under `msbs`.
    #[inline]
    pub fn under(self, msbs: Msbs) -> Self {
        Self { msbs, ..self }
    }

    /// The bits that it is under.
    pub fn msbs(&self) -> Msbs {
        self.msbs
    }

    /// What MODE must hold for its bits to name its registers.
    pub fn needed_msbs(&self) -> NeededMsbs {
        let mask = match self.dual() {
            Some([first, second]) => first.needed_msbs().mask | second.needed_msbs().mask,
            None => {
                let is_vector = |spec: &&OperandSpec| {
                    matches!(self.written_operand(spec), Some(Operand { value: Value::Vgpr(_), .. }))
                };
                let shifts = self.shape().operands.iter().filter(is_vector).filter_map(|spec| self.msb_shift(spec));
                shifts.fold(0, |mask, shift| mask | 3 << shift)
            }
        };
        NeededMsbs { mask, bits: self.msbs.0 & mask }
    }

    /// The bits in force after it, given those before. `None` if they depend on a register, or were not known.
    pub fn msbs_after(&self, before: Option<Msbs>) -> Option<Msbs> {
        const MODE: i32 = 1;
        let immediate = || self.field(Field::Simm16).unwrap_or(0);
        match self.opcode() {
            // The upper byte only records the old bits, for a trap handler.
            Opcode::SSetVgprMsb => Some(Msbs(immediate() as u8)),
            _ if !self.target.info().has_vgpr_msbs => before,
            // This takes the bits from their places in its constant, whichever field it names. LLVM relies on that.
            Opcode::SSetregImm32B32 if immediate() & 63 == MODE => Some(Msbs::of_mode(self.literal() as u32)),
            Opcode::SSetregB32 if immediate() & 63 == MODE => {
                let written = (u32::MAX >> (31 - (immediate() >> 11 & 31))) << (immediate() >> 6 & 31);
                before.filter(|_| written & Msbs::MODE_MASK == 0)
            }
            _ => before,
        }
    }

    /// Where [`Msbs`] has the bits for an operand, if it takes any.
    #[inline]
    pub(crate) fn msb_shift(&self, spec: &OperandSpec) -> Option<u8> {
        // A buffer has one field for data, and an asynchronous load has its LDS address where others have a result.
        if spec.slot.role == Role::Dst || spec.slot.role == Role::Data0 && self.encoding() == Encoding::Buffer {
            return Some(6);
        }
        match spec.role {
            Role::Src0 | Role::Addr => Some(0),
            Role::Src1 | Role::Data0 => Some(2),
            Role::Src2 | Role::Data1 => Some(4),
            Role::Dst | Role::CarryOut | Role::ScaleA | Role::ScaleB | Role::Base | Role::ScalarOffset => None,
        }
    }
}
