//! Runs of registers, in one numbering for every register file.

use std::fmt;

use crate::{effects::Register, operand::Operand};

/// The register files, as bits.
pub mod file {
    /// Numbered scalar registers, trap temporaries, and CDNA's scratch base and XNACK mask.
    pub const SGPR: u8 = 1;
    /// VCC.
    pub const VCC: u8 = 1 << 1;
    /// M0.
    pub const M0: u8 = 1 << 2;
    /// EXEC.
    pub const EXEC: u8 = 1 << 3;
    /// Vector and accumulation registers.
    pub const VECTOR: u8 = 1 << 4;
    /// What `s_setreg` and `s_getreg` name.
    pub const HARDWARE: u8 = 1 << 5;
    /// Everything that a scalar operand can name.
    pub const SCALAR: u8 = SGPR | VCC | M0 | EXEC;
}

const FLAT_SCRATCH: u16 = 102;
const XNACK_MASK: u16 = 104;
const VCC: u16 = 106;
const TTMP: u16 = 108;
const M0: u16 = 124;
const EXEC: u16 = 126;
const VGPR: u16 = 128;
/// This leaves room for gfx1250's 1,024 vector registers.
const AGPR: u16 = VGPR + 1024;
const HARDWARE: u16 = AGPR + 256;

/// Consecutive registers of one file. Scalar registers are numbered below 128.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RegisterRange {
    start: u16,
    end: u16,
}

impl RegisterRange {
    /// Every scalar register that memory can be loaded into.
    pub const LOADABLE_SCALARS: Self = Self { start: 0, end: M0 };
    /// Every vector and accumulation register.
    pub const VECTORS: Self = Self { start: VGPR, end: HARDWARE };
    pub(super) const VCC: Self = Self::new(VCC, 2);
    pub(super) const EXEC: Self = Self::new(EXEC, 2);

    const fn new(start: u16, count: u16) -> Self {
        Self { start, end: start + count }
    }

    pub(super) fn hardware(number: u16) -> Self {
        Self::new(HARDWARE + number, 1)
    }

    /// One register. SCC and MODE have no number.
    pub fn of_register(register: Register) -> Option<Self> {
        let start = match register {
            Register::Sgpr(number) => number,
            Register::Ttmp(number) => TTMP + number,
            Register::Vgpr(number) => VGPR + number,
            Register::Agpr(number) => AGPR + number,
            Register::VccLo => VCC,
            Register::VccHi => VCC + 1,
            Register::ExecLo => EXEC,
            Register::ExecHi => EXEC + 1,
            Register::M0 => M0,
            Register::FlatScratchLo => FLAT_SCRATCH,
            Register::FlatScratchHi => FLAT_SCRATCH + 1,
            Register::XnackMaskLo => XNACK_MASK,
            Register::XnackMaskHi => XNACK_MASK + 1,
            Register::Scc | Register::Mode => return None,
        };
        Some(Self::new(start, 1))
    }

    /// The registers that an operand names, if it names any.
    pub fn of_operand(operand: Operand) -> Option<Self> {
        Self::of_run(Register::named_by(operand.value)?, operand.dwords)
    }

    /// Its [`file`](mod@file).
    #[inline]
    pub fn file(self) -> u8 {
        match self.start {
            HARDWARE.. => file::HARDWARE,
            VGPR.. => file::VECTOR,
            EXEC.. => file::EXEC,
            M0.. => file::M0,
            VCC..TTMP => file::VCC,
            _ => file::SGPR,
        }
    }

    /// How many registers it has.
    pub fn len(self) -> usize {
        self.end.saturating_sub(self.start).into()
    }

    /// Whether it has no register, as the default has not.
    pub fn is_empty(self) -> bool {
        self.start >= self.end
    }

    /// What is left when `other` is taken from either end. A hole in the middle takes nothing.
    pub fn trimmed_by(self, other: Self) -> Self {
        if other.start <= self.start {
            Self { start: other.end.clamp(self.start, self.end), ..self }
        } else if other.end >= self.end {
            Self { end: other.start.min(self.end), ..self }
        } else {
            self
        }
    }

    /// Whether the two have a register in common.
    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    /// Whether all of `other` lies within this.
    #[inline]
    pub fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    /// The registers that the two have in common.
    pub fn intersection(self, other: Self) -> Self {
        Self { start: self.start.max(other.start), end: self.end.min(other.end) }
    }

    /// A bit for each of its scalar registers.
    #[inline]
    pub fn scalar_bits(self) -> u128 {
        if self.is_empty() || self.end > 128 { 0 } else { u128::MAX >> (128 - (self.end - self.start)) << self.start }
    }

    /// A bit for each of its registers that one operand could span together with some of `other`.
    pub fn bits_near(self, other: Self) -> u64 {
        const WIDEST: u16 = 16;
        let first = other.start.saturating_sub(WIDEST);
        (self.start.max(first)..self.end.min(other.end + WIDEST).min(first + 64))
            .fold(0, |bits, number| bits | 1 << (number - first))
    }

    /// It and all that an index could reach from it.
    pub(super) fn and_above(self) -> Self {
        let end = match self.start {
            0..VCC => VCC,
            VGPR..AGPR => AGPR,
            AGPR..HARDWARE => HARDWARE,
            _ => self.end,
        };
        Self { end, ..self }
    }

    /// The `count` registers from `first` on.
    pub(super) fn of_run(first: Register, count: u8) -> Option<Self> {
        Some(Self::new(Self::of_register(first)?.start, count.into()))
    }

    /// Adds `next`, if it starts inside this or follows directly in the same file.
    pub(super) fn extend(&mut self, next: Self) -> bool {
        let follows = self.end == next.start && self.file() == next.file() && ![TTMP, AGPR].contains(&next.start);
        let joins = follows || (self.start..self.end).contains(&next.start);
        if joins {
            self.end = self.end.max(next.end);
        }
        joins
    }
}

/// A set of registers.
#[derive(Clone, Copy, Debug, Default)]
pub struct RegisterBits([u64; HARDWARE as usize / 64 + 1]);

impl RegisterBits {
    /// Each word that `range` lies in, with its bits there.
    #[inline]
    fn words(RegisterRange { start, end }: RegisterRange) -> impl Iterator<Item = (usize, u64)> {
        let below = |limit: u16, word: u16| ((1u128 << limit.saturating_sub(64 * word).min(64)) - 1) as u64;
        (start / 64..end.div_ceil(64)).map(move |word| (word.into(), below(end, word) & !below(start, word)))
    }

    /// Adds `range`.
    #[inline]
    pub fn add(&mut self, range: RegisterRange) {
        Self::words(range).for_each(|(word, bits)| self.0[word] |= bits);
    }

    /// Whether it holds any register of `range`.
    #[inline]
    pub fn overlaps(&self, range: RegisterRange) -> bool {
        Self::words(range).any(|(word, bits)| self.0[word] & bits != 0)
    }
}

impl fmt::Display for RegisterRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.end.saturating_sub(self.start);
        let half = match (count, self.start % 2) {
            (1, 0) => "_lo",
            (1, _) => "_hi",
            _ => "",
        };
        let (prefix, first) = match self.start {
            HARDWARE.. => return write!(f, "hardware register {}", self.start - HARDWARE),
            AGPR.. => ("a", self.start - AGPR),
            VGPR.. => ("v", self.start - VGPR),
            EXEC.. => return write!(f, "exec{half}"),
            M0.. => return f.write_str("m0"),
            TTMP.. => ("ttmp", self.start - TTMP),
            VCC.. => return write!(f, "vcc{half}"),
            _ => ("s", self.start),
        };
        if count > 1 { write!(f, "{prefix}[{first}:{}]", first + count - 1) } else { write!(f, "{prefix}{first}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_overlaps_what_one_of_its_ranges_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut range = |longest| {
            let start = random.u16(..HARDWARE + 64);
            RegisterRange::new(start, random.u16(1..=longest).min(HARDWARE + 64 - start))
        };
        for _ in 0..2000 {
            let held = [range(4), range(200)];
            let asked = range(70);
            let mut set = RegisterBits::default();
            held.into_iter().for_each(|range| set.add(range));
            assert_eq!(set.overlaps(asked), held.iter().any(|range| range.overlaps(asked)), "{held:?} and {asked:?}");
        }
    }
}
