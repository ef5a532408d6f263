//! The instruction formats: where each operand and modifier can be.
//!
//! A format lists everything that any of its instructions has, so entries may share bits. The measured tables pick
//! each instruction's entries by name, and the build script, which includes this module, checks that every bit is then
//! an operand's, a modifier's, fixed or ignored.

mod bits;
mod gfx125;
mod memory;
mod modifier;
mod scalar;
mod vector;

use bits::prefix;
pub use bits::{Bits, Pattern, bit, bits};
pub use modifier::{Access, Immediate, Modifier, Syntax};

pub use crate::target::Family;
use crate::{
    operand::{Encoding, Role},
    target::Target,
};

/// The operand code of the first vector register. Scalar registers and constants lie below it.
pub const VECTOR: u16 = 256;
/// The operand code of the dword that follows the instruction.
pub const LITERAL: u16 = 255;
/// The operand code of the two dwords that follow the instruction.
pub const LITERAL64: u16 = 254;
/// The operand code of `vcc_lo`.
pub const VCC: u16 = 106;
/// The operand code of `null` on RDNA.
pub const NULL: u16 = 124;

/// One arrangement of bits.
#[derive(Debug)]
pub struct Format {
    /// Its name in the tables.
    pub name: &'static str,
    /// What callers know it as.
    pub encoding: Encoding,
    /// Its length without a literal.
    pub dwords: u8,
    /// The bits that select it.
    pub pattern: Pattern,
    /// The bits that select an instruction.
    pub opcode: Bits,
    /// A literal may follow.
    pub literal: bool,
    /// The bit that makes an atomic return the old value.
    pub returns: Bits,
    /// Where operands can be.
    pub slots: &'static [Slot],
    /// Modifiers, in printed order.
    pub modifiers: &'static [Modifier],
}

const fn format(name: &'static str, encoding: Encoding, dwords: u8, pattern: Pattern, opcode: Bits) -> Format {
    Format { name, encoding, dwords, pattern, opcode, literal: false, returns: Bits::NONE, slots: &[], modifiers: &[] }
}

impl Format {
    /// Whether an instruction of this format can start with `word`. A pair starts with its first half.
    #[inline]
    pub fn starts(&self, word: u128) -> bool {
        // DPP8's pattern covers four source codes, of which only two announce it.
        let is_other_code = |last: &Modifier| last.syntax == Syntax::Dpp8Fetch && !matches!(last.get(word), 0 | 1);
        self.pattern.matches(word)
            && self.encoding != Encoding::DualY
            && !self.modifiers.last().is_some_and(is_other_code)
    }

    /// Every bit of the format.
    pub const fn mask(&self) -> u128 {
        u128::MAX >> (128 - 32 * self.dwords as u32)
    }
}

/// How a slot's bits become an operand code, and when there is no operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coding {
    /// The code itself.
    Code,
    /// A vector register; SDWA's ninth bit makes it scalar.
    Vector,
    /// The code without this many low bits.
    Aligned(u8),
    /// The code, or no operand if it is this one.
    Optional(u16),
    /// VCC, which takes no bits.
    Vcc,
    /// The literal, which is always there.
    Literal,
    /// The 64-bit literal, likewise.
    Literal64,
    /// A scalar register if the eighth bit is set, or else VCC.
    SdwaMask,
    /// The second destination of a pair: its lowest bit is the opposite of this one.
    OppositeOf(Bits),
    /// One vector register for each of these bits that is set.
    Counted(Bits),
    /// A 32-bit offset if the instruction has a scalar base, or else a 64-bit address.
    GlobalAddress,
    /// A vector register, only if there is no scalar base.
    UnlessBase,
    /// The offset register of a gfx9 scalar access: here if `separate` is set, or else in `shared` unless the
    /// `immediate` offset is there.
    #[allow(missing_docs)]
    Gfx9ScalarOffset { separate: Bits, immediate: Bits, shared: Bits },
}

/// A place for an operand, with the bits that can modify it.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    /// Its name in the tables.
    pub name: &'static str,
    /// Its usual role. Sources are `Src0` here, and numbered in the tables.
    pub role: Role,
    /// Where it is.
    pub bits: Bits,
    /// What the bits mean.
    pub coding: Coding,
    /// Negates it.
    pub neg: Bits,
    /// Takes its magnitude.
    pub abs: Bits,
    /// Sign-extends it.
    pub sext: Bits,
    /// Selects the high half of a 16-bit register. Without it, the top bit of the register number does.
    pub high: Bits,
    /// Makes it an accumulation register.
    pub acc: Bits,
}

const fn slot(name: &'static str, role: Role, bits: Bits, coding: Coding) -> Slot {
    let none = Bits::NONE;
    Slot { name, role, bits, coding, neg: none, abs: none, sext: none, high: none, acc: none }
}

const fn source(name: &'static str, bits: Bits) -> Slot {
    slot(name, Role::Src0, bits, Coding::Code)
}

const fn vgpr(name: &'static str, role: Role, low: u8) -> Slot {
    slot(name, role, bits(low, low + 7), Coding::Vector)
}

const CONSTANT: Slot = slot("literal", Role::Src0, Bits::NONE, Coding::Literal);

impl Slot {
    /// Whether its operand is a constant that always follows the instruction.
    pub const fn is_constant(&self) -> bool {
        matches!(self.coding, Coding::Literal | Coding::Literal64)
    }

    const fn signs(self, neg: u8, abs: u8) -> Self {
        Self { neg: bit(neg), abs: bit(abs), ..self }
    }

    const fn sext(self, at: u8) -> Self {
        Self { sext: bit(at), ..self }
    }

    const fn high(self, at: u8) -> Self {
        Self { high: bit(at), ..self }
    }

    const fn acc(self, at: u8) -> Self {
        Self { acc: bit(at), ..self }
    }

    /// The bits that say which operand it is.
    pub const fn mask(&self) -> u128 {
        self.bits.mask()
            | match self.coding {
                Coding::Counted(count) => count.mask(),
                Coding::Gfx9ScalarOffset { separate, immediate, .. } => separate.mask() | immediate.mask(),
                _ => 0,
            }
    }

    /// The operand code in `word`, unless the slot's own bits say that there is none.
    #[inline]
    pub fn get(&self, word: u128) -> Option<u16> {
        let raw = self.bits.get(word) as u16;
        match self.coding {
            Coding::Code => Some(raw),
            Coding::Vector | Coding::GlobalAddress | Coding::UnlessBase => Some(raw ^ VECTOR),
            Coding::Aligned(shift) => Some(raw << shift),
            Coding::Optional(off) => (raw != off).then_some(raw),
            Coding::Vcc => Some(VCC),
            Coding::Literal => Some(LITERAL),
            Coding::Literal64 => Some(LITERAL64),
            Coding::SdwaMask => Some(if raw < 128 { VCC } else { raw - 128 }),
            Coding::OppositeOf(other) => Some(VECTOR | raw << 1 | (other.get(word) as u16 ^ 1)),
            Coding::Counted(count) => (count.get(word) != 0).then_some(VECTOR | raw),
            Coding::Gfx9ScalarOffset { separate, .. } if separate.get(word) != 0 => Some(raw),
            Coding::Gfx9ScalarOffset { immediate, shared, .. } => {
                (immediate.get(word) == 0).then(|| shared.get(word) as u16)
            }
        }
    }

    /// `word` with `code` in the slot, cut to fit: read it back to see whether it did.
    pub fn put(&self, word: u128, code: u16) -> u128 {
        let raw = match self.coding {
            Coding::Vector | Coding::GlobalAddress | Coding::UnlessBase | Coding::Counted(_) => code ^ VECTOR,
            Coding::Aligned(shift) => code >> shift,
            Coding::SdwaMask if code == VCC => 0,
            Coding::SdwaMask => code | 128,
            Coding::OppositeOf(_) => code >> 1,
            _ => code,
        };
        self.bits.put(word, raw.into())
    }
}

static GFX9: [&Format; 25] = {
    use {memory::gfx9::*, scalar::*, vector::gfx9::*};
    [
        &VOP2_SDWA,
        &VOP2_DPP,
        &VOP2,
        &VOP1_SDWA,
        &VOP1_DPP,
        &VOP1,
        &VOPC_SDWA,
        &VOPC_DPP,
        &VOPC,
        &SCALED_MFMA,
        &VOP3P,
        &MFMA,
        &VOP3,
        &SOPP,
        &SOP1,
        &SOPC,
        &SOPK,
        &SOP2,
        &SMEM,
        &DS,
        &MUBUF,
        &MTBUF,
        &GLOBAL,
        &FLAT,
        &SCRATCH,
    ]
};

macro_rules! rdna {
    ($memory:ident) => {{
        use {memory::$memory::*, scalar::*, vector::rdna::*};
        [
            &VOP2_DPP,
            &VOP2_DPP8,
            &VOP2,
            &VOP1_DPP,
            &VOP1_DPP8,
            &VOP1,
            &VOPC_DPP,
            &VOPC_DPP8,
            &VOPC,
            &VOP3_DPP,
            &VOP3_DPP8,
            &VOP3,
            &VOP3P_DPP,
            &VOP3P_DPP8,
            &VOP3P,
            &SOPP,
            &SOP1,
            &SOPC,
            &SOPK,
            &SOP2,
            &VOPD_X,
            &VOPD_Y,
            &SMEM,
            &DS,
            &MUBUF,
            &MTBUF,
            &GLOBAL,
            &FLAT,
            &SCRATCH,
        ]
    }};
}

static GFX11: [&Format; 29] = rdna!(gfx11);
static GFX12: [&Format; 29] = rdna!(gfx12);

/// Whose formats `target` has. This is for tools that make or measure raw words; all else asks for a feature.
pub const fn family(target: Target) -> Family {
    target.info().family
}

/// A family's formats. Where patterns overlap, the first that has the instruction wins.
pub const fn formats(family: Family) -> &'static [&'static Format] {
    match family {
        Family::Gfx9 => &GFX9,
        Family::Gfx11 => &GFX11,
        Family::Gfx12 => &GFX12,
        Family::Gfx125 => &gfx125::FORMATS,
    }
}

/// The formats that only graphics needs. They are refused under these names.
pub const fn refused(family: Family) -> &'static [(&'static str, Pattern)] {
    const GFX9: &[(&str, Pattern)] =
        &[("image", prefix(26, 0x3c)), ("export", prefix(26, 0x31)), ("interpolation", prefix(26, 0x35))];
    const RDNA: &[(&str, Pattern)] = &[
        ("export", prefix(26, 0x3e)),
        ("interpolation", prefix(24, 0xcd)),
        ("parameter load", prefix(24, 0xce)),
        ("image", prefix(26, 0x3c)),
        ("image", prefix(26, 0x34)),
        ("image", prefix(26, 0x39)),
    ];
    match family {
        Family::Gfx9 => GFX9,
        Family::Gfx11 | Family::Gfx12 => RDNA,
        Family::Gfx125 => &[],
    }
}
