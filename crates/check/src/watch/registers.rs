//! One numbering for all of a wave's registers, and sets of them.

use std::ops::Range;

use wavetank_engine::{Kernel, Wave};
use wavetank_isa::{Operand, Register, Target, Value};

/// Scalars have their gfx9 operand codes. Vector registers follow, and then accumulation registers.
pub type Id = u16;

pub const FLAT_SCRATCH: Id = 102;
const XNACK_MASK: Id = 104;
pub const VCC: Id = 106;
pub const TTMP: Id = 108;
pub const M0: Id = 124;
pub const SCC: Id = 125;
pub const EXEC: Id = 126;
pub const V0: Id = 128;
pub const COUNT: usize = V0 as usize + Target::MOST_VGPRS as usize;

/// Numbers the registers of one kernel.
#[derive(Clone, Copy)]
pub struct Numbering {
    pub first_agpr: Id,
}

impl Numbering {
    pub fn of(kernel: &Kernel) -> Self {
        let target = kernel.target();
        Self { first_agpr: V0 + kernel.descriptor().accum_offset(target).unwrap_or(target.info().vgprs_per_wave) as Id }
    }

    pub fn id(self, register: Register) -> Option<Id> {
        Some(match register {
            Register::Sgpr(index) => index,
            Register::Ttmp(index) => TTMP + index,
            Register::Vgpr(index) => V0 + index,
            Register::Agpr(index) => self.first_agpr + index,
            Register::VccLo => VCC,
            Register::VccHi => VCC + 1,
            Register::ExecLo => EXEC,
            Register::ExecHi => EXEC + 1,
            Register::M0 => M0,
            Register::FlatScratchLo => FLAT_SCRATCH,
            Register::FlatScratchHi => FLAT_SCRATCH + 1,
            Register::XnackMaskLo => XNACK_MASK,
            Register::XnackMaskHi => XNACK_MASK + 1,
            Register::Scc => SCC,
            Register::Mode => return None,
        })
    }

    /// The registers of an operand: none for a constant.
    pub fn range(self, operand: Operand) -> Range<Id> {
        let first = self.first(operand.value);
        first.map_or(0..0, |first| {
            first..(first + Id::from(operand.dwords)).min(if first < V0 { V0 } else { COUNT as Id })
        })
    }

    pub fn first(self, value: Value) -> Option<Id> {
        self.id(Register::named_by(value)?)
    }

    pub fn name(self, id: Id) -> String {
        match id {
            VCC | 107 => "vcc".to_owned(),
            M0 => "m0".to_owned(),
            SCC => "scc".to_owned(),
            EXEC | 127 => "exec".to_owned(),
            ..VCC => format!("s{id}"),
            TTMP..M0 => format!("ttmp{}", id - TTMP),
            _ if id >= self.first_agpr => format!("a{}", id - self.first_agpr),
            _ => format!("v{}", id - V0),
        }
    }
}

/// What one lane sees in a register.
#[inline]
pub fn value(wave: &Wave, id: Id, lane: usize) -> u32 {
    match id {
        SCC => wave.scc().into(),
        ..V0 => wave.sgpr(id as u8).unwrap_or(0),
        _ => wave.vgpr(id - V0).map_or(0, |row| row[lane % 64]),
    }
}

/// A set of registers. It has a power of two of words, so that masking an index stands for a bounds check.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Set([u64; Set::WORDS as usize]);

impl Set {
    pub const WORDS: u8 = COUNT.div_ceil(64).next_power_of_two() as u8;

    #[inline(always)]
    pub fn word(&self, index: u8) -> u64 {
        self.0[usize::from(index % Self::WORDS)]
    }

    #[inline(always)]
    pub fn word_mut(&mut self, index: u8) -> &mut u64 {
        &mut self.0[usize::from(index % Self::WORDS)]
    }

    #[inline(always)]
    pub fn has(&self, id: Id) -> bool {
        self.word((id / 64) as u8) >> (id % 64) & 1 != 0
    }

    #[inline(always)]
    pub fn set(&mut self, id: Id, is_in: bool) {
        let word = self.word_mut((id / 64) as u8);
        *word = *word & !(1 << (id % 64)) | u64::from(is_in) << (id % 64);
    }
}

impl Set {
    pub fn among(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }

    pub fn without(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & !other.0[word]))
    }

    pub fn meets(&self, other: &Self) -> bool {
        self.among(other) != Self::default()
    }

    /// Its vector and accumulation registers.
    pub fn vectors(mut self) -> Self {
        self.0[..usize::from(V0 / 64)].fill(0);
        self
    }
}

impl std::ops::BitOr for Set {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }
}

impl FromIterator<Id> for Set {
    fn from_iter<T: IntoIterator<Item = Id>>(ids: T) -> Self {
        let mut set = Self::default();
        ids.into_iter().for_each(|id| set.set(id, true));
        set
    }
}

/// The members of one word of a set.
#[inline(always)]
pub fn members(word: u8, bits: u64) -> impl Iterator<Item = Id> {
    wavetank_engine::lanes_of(bits).map(move |bit| 64 * Id::from(word) + bit as Id)
}
