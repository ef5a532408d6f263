//! Eight lanes, and masks over them.

use std::{array, ops};

use iced_x86::Code as Opcode;

use super::LANES;
use crate::{
    Builder, FloatTest, Int,
    graph::{Class, Id, Instruction, Operation},
};

#[derive(Clone, Copy)]
pub(super) struct Half<'a> {
    pub builder: &'a Builder,
    pub id: Id,
}

/// A mask: the lanes whose sign is set, or if it is inverted, the others. Inverting thus takes no instruction.
#[derive(Clone, Copy)]
pub(super) struct Signs<'a> {
    pub half: Half<'a>,
    pub is_inverted: bool,
}

impl<'a> Half<'a> {
    fn new(builder: &'a Builder, operation: Operation, sources: &[Id]) -> Self {
        Self { builder, id: builder.add(operation, Class::Half, sources) }
    }

    /// AVX2 cannot broadcast an operand, so every constant is a table.
    pub fn table(builder: &'a Builder, lane: impl Fn(usize) -> u32) -> Self {
        Self::new(builder, builder.table_of(array::from_fn(|index| lane(index % LANES))), &[])
    }

    pub fn like(self, value: u32) -> Self {
        Self::table(self.builder, |_| value)
    }

    pub fn constant(self) -> Option<[u32; LANES]> {
        let Operation::Table(index) = self.builder.node(self.id).operation else { return None };
        self.builder.0.borrow().tables[index as usize].first_chunk().copied()
    }

    pub fn opcode(self) -> Option<Opcode> {
        match self.builder.node(self.id).operation {
            Operation::Vector(instruction) | Operation::Accumulate(instruction) => Some(instruction.opcode),
            _ => None,
        }
    }

    pub fn apply(self, opcode: Opcode, other: Option<Self>, immediate: Option<u8>) -> Self {
        let instruction = Instruction { opcode, immediate, broadcasts: false };
        Self::new(self.builder, Operation::Vector(instruction), &[self.id, other.map_or(Id::NONE, |other| other.id)])
    }

    pub fn binary(self, opcode: Opcode, other: Self) -> Self {
        self.apply(opcode, Some(other), None)
    }

    pub fn with_immediate(self, opcode: Opcode, immediate: u8) -> Self {
        self.apply(opcode, None, Some(immediate))
    }

    pub fn multiply_add(self, factor: Self, addend: Self) -> Self {
        let instruction =
            Instruction { opcode: Opcode::VEX_Vfmadd231ps_ymm_ymm_ymmm256, immediate: None, broadcasts: false };
        Self::new(self.builder, Operation::Accumulate(instruction), &[addend.id, self.id, factor.id])
    }

    /// All ones in the lanes that pass, like the other comparisons.
    pub fn float_is(self, test: FloatTest, other: Self) -> Self {
        self.apply(Opcode::VEX_Vcmpps_ymm_ymm_ymmm256_imm8, Some(other), Some(test as u8))
    }

    pub fn equals(self, other: Self) -> Self {
        self.binary(Opcode::VEX_Vpcmpeqd_ymm_ymm_ymmm256, other)
    }

    pub fn exceeds(self, other: Self) -> Self {
        self.binary(Opcode::VEX_Vpcmpgtd_ymm_ymm_ymmm256, other)
    }

    /// The bits that `other` does not have.
    pub fn without(self, other: Self) -> Self {
        other.binary(Opcode::VEX_Vpandn_ymm_ymm_ymmm256, self)
    }

    /// `set` in the lanes whose sign is set.
    pub fn choose(self, set: Self, clear: Self) -> Self {
        match self.constant() {
            _ if set.id == clear.id => set,
            Some(signs) => clear.blended(set, (0..LANES).map(|lane| (signs[lane] >> 31 << lane) as u8).sum()),
            None => Self::new(self.builder, Operation::Blend, &[self.id, set.id, clear.id]),
        }
    }

    /// With the lanes of `other` that have their bit in `lanes`.
    pub fn blended(self, other: Self, lanes: u8) -> Self {
        match lanes {
            0 => self,
            u8::MAX => other,
            _ => self.apply(Opcode::VEX_Vpblendd_ymm_ymm_ymmm256_imm8, Some(other), Some(lanes)),
        }
    }

    /// For each lane, the one of these that the low three bits of `sources` name.
    pub fn permuted(self, sources: Self) -> Self {
        sources.binary(Opcode::VEX_Vpermd_ymm_ymm_ymmm256, self)
    }

    /// The low one or two bytes of each lane, side by side from the start of the register.
    pub fn packed(self, bytes: usize) -> Self {
        let byte = |place: usize| (place / bytes * 4 + place % bytes) as u8 % 16;
        let shuffle =
            Self::table(self.builder, |lane| u32::from_le_bytes(array::from_fn(|at| byte(lane % 4 * 4 + at))));
        let dwords = Self::table(self.builder, |lane| (lane / bytes % 2 * 4 + lane % bytes) as u32);
        self.binary(Opcode::VEX_Vpshufb_ymm_ymm_ymmm256, shuffle).permuted(dwords)
    }

    /// The signs, as a word.
    pub fn bits(self) -> Int<'a> {
        Int::new(self.builder, Operation::MaskToInt(Opcode::VEX_Vmovmskps_r32_ymm), false, &[self.id])
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $opcode:ident),*) => {$(
        impl ops::$trait for Half<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.binary(Opcode::$opcode, other)
            }
        }
    )*};
}

operators!(
    Add add VEX_Vpaddd_ymm_ymm_ymmm256,
    Sub sub VEX_Vpsubd_ymm_ymm_ymmm256,
    BitAnd bitand VEX_Vpand_ymm_ymm_ymmm256,
    BitOr bitor VEX_Vpor_ymm_ymm_ymmm256,
    BitXor bitxor VEX_Vpxor_ymm_ymm_ymmm256
);

impl<'a> From<Half<'a>> for Signs<'a> {
    fn from(half: Half<'a>) -> Self {
        Self { half, is_inverted: false }
    }
}

impl<'a> Signs<'a> {
    /// Lanes whose signs are the mask.
    pub fn plain(self) -> Half<'a> {
        if self.is_inverted { self.half ^ self.half.like(u32::MAX) } else { self.half }
    }

    pub fn choose(self, set: Half<'a>, clear: Half<'a>) -> Half<'a> {
        if self.is_inverted { self.half.choose(clear, set) } else { self.half.choose(set, clear) }
    }
}

impl ops::Not for Signs<'_> {
    type Output = Self;

    fn not(self) -> Self {
        Self { is_inverted: !self.is_inverted, ..self }
    }
}

impl ops::BitAnd for Signs<'_> {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        match (self.is_inverted, other.is_inverted) {
            (false, false) => (self.half & other.half).into(),
            (false, true) => self.half.without(other.half).into(),
            (true, false) => other.half.without(self.half).into(),
            (true, true) => !Self::from(self.half | other.half),
        }
    }
}
