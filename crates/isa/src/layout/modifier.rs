//! Modifiers and immediates: where they are, and which notation they have.

use super::{Bits, bit};
use crate::operand::Field;

/// A field that is not an operand.
#[derive(Clone, Copy, Debug)]
pub struct Modifier {
    /// Its name in the tables.
    pub name: &'static str,
    /// What callers know it as.
    pub field: Field,
    /// Where it is.
    pub bits: Bits,
    /// How it is written.
    pub syntax: Syntax,
    /// The word before its colon, or all of a flag.
    pub keyword: &'static str,
    /// Its top bit is a sign.
    pub signed: bool,
    /// How many low bits of its value are not encoded, and so are zero.
    pub shift: u8,
}

/// The notation of a modifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// `clamp`.
    Flag,
    /// `offset:16`, left out when zero.
    Decimal,
    /// `row_mask:0xf`.
    Mask,
    /// `neg_lo:[1,0]`, left out when all zeros.
    List,
    /// A list that is left out when all ones.
    ListOfOnes,
    /// A list whose last entry is bit 3, the result's.
    ListWithResult,
    /// `mul:2`, `mul:4` or `div:2`.
    Omod,
    /// `bitop3:0x96`.
    TruthTable,
    /// `src0_sel:WORD_1`.
    Select,
    /// `dst_unused:UNUSED_PAD`.
    Unused,
    /// `row_shl:1` and the other DPP16 permutations.
    DppCtrl,
    /// `dpp8:[0,1,2,3,4,5,6,7]`.
    Dpp8,
    /// `fi:1`, encoded as one more than its value.
    Dpp8Fetch,
    /// `offset:swizzle(SWAP,1)`.
    Swizzle,
    /// `format:[BUF_FMT_32_FLOAT]`.
    BufferFormat,
    /// `th:TH_LOAD_NT`, whose names depend on the scope in these bits.
    Hint(Access, Bits),
    /// `scope:SCOPE_DEV`.
    Scope,
    /// `matrix_a_fmt:MATRIX_FMT_FP4`: one of these names, left out when it is the first.
    Choice(&'static [&'static str]),
    /// `offset:0x10` after an offset register, or `0x10` in its place.
    ScalarOffset,
    /// Another view of bits that are written elsewhere in the instruction.
    Hidden,
    /// Written among the operands.
    Positional(Immediate),
}

/// What a temporal hint is a hint for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Access {
    Load,
    Store,
    Atomic,
}

/// The notation of an immediate that is written among the operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Immediate {
    /// `0x10`.
    Hex,
    /// Decimal up to 64, then hexadecimal.
    Small,
    /// A count of dwords from the next instruction, in unsigned decimal.
    Branch,
    /// Decimal, left out when zero.
    Optional,
    /// `hwreg(HW_REG_MODE, 0, 4)`.
    HardwareRegister,
    /// `sendmsg(MSG_INTERRUPT)`.
    Message,
    /// `vmcnt(0) lgkmcnt(1)`.
    WaitCounts,
    /// `depctr_va_vdst(0)`.
    Dependencies,
    /// `instid0(VALU_DEP_1) | instskip(NEXT)`.
    Delay,
    /// `gpr_idx(SRC0,DST)`.
    IndexMode,
    /// `UC_VERSION_GFX12`.
    Version,
}

pub(super) const fn modifier(keyword: &'static str, field: Field, bits: Bits, syntax: Syntax) -> Modifier {
    Modifier { name: keyword, field, bits, syntax, keyword, signed: false, shift: 0 }
}

pub(super) const fn flag(keyword: &'static str, field: Field, at: u8) -> Modifier {
    modifier(keyword, field, bit(at), Syntax::Flag)
}

pub(super) const fn decimal(keyword: &'static str, field: Field, bits: Bits) -> Modifier {
    modifier(keyword, field, bits, Syntax::Decimal)
}

pub(super) const fn immediate(name: &'static str, field: Field, bits: Bits, notation: Immediate) -> Modifier {
    modifier(name, field, bits, Syntax::Positional(notation))
}

/// The modifiers of `first`, and then those of `second`.
pub(super) const fn join<const N: usize>(first: &[Modifier], second: &[Modifier]) -> [Modifier; N] {
    assert!(N == first.len() + second.len());
    let mut all = [first[0]; N];
    let mut index = 0;
    while index < N {
        all[index] = if index < first.len() { first[index] } else { second[index - first.len()] };
        index += 1;
    }
    all
}

impl Modifier {
    pub(super) const fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    pub(super) const fn signed(self, name: &'static str) -> Self {
        Self { name, signed: true, ..self }
    }

    /// Its value in `word`.
    #[inline]
    pub fn get(&self, word: u128) -> i32 {
        let raw = (self.bits.get(word) << self.shift) as i32;
        let spare = 32 - self.bits.width();
        if self.signed { raw << spare >> spare } else { raw - i32::from(matches!(self.syntax, Syntax::Dpp8Fetch)) }
    }

    /// `word` with `value` in it, cut to fit: read it back to see whether it did.
    pub fn put(&self, word: u128, value: i32) -> u128 {
        self.bits.put(word, value.wrapping_add((self.syntax == Syntax::Dpp8Fetch).into()) as u32 >> self.shift)
    }

    /// The value that it has when it is not written.
    pub const fn default(&self) -> i32 {
        match self.syntax {
            Syntax::ListOfOnes => 7,
            Syntax::Mask => 15,
            Syntax::Select => 6,
            Syntax::Unused => 2,
            Syntax::BufferFormat => 1,
            _ => 0,
        }
    }
}
