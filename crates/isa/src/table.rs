//! The measured tables, which the build script turns from `tables/*.txt` into static data.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use crate::{
    layout::{self, Format, Modifier, Slot},
    operand::{Element, OperandType, Role},
    operation::Opcode,
    target::{Family, Target, WaveSize},
};

include!(concat!(env!("OUT_DIR"), "/tables.rs"));

/// What an operand may be, and which of its slot's bits apply. The tables' letters and words are these names.
pub(crate) mod allow {
    /// A vector register.
    pub const V: u32 = 1;
    /// An accumulation register.
    pub const A: u32 = 1 << 1;
    /// A scalar register, trap temporary, VCC, or other register pair below M0.
    pub const S: u32 = 1 << 2;
    /// M0.
    pub const M: u32 = 1 << 3;
    /// `exec` or `exec_lo`.
    pub const E: u32 = 1 << 4;
    /// `exec_hi`.
    pub const H: u32 = 1 << 16;
    /// `null`.
    pub const N: u32 = 1 << 5;
    /// A value that hardware provides, such as `src_scc`.
    pub const X: u32 = 1 << 6;
    /// An inline constant.
    pub const I: u32 = 1 << 7;
    /// A literal.
    pub const L: u32 = 1 << 8;
    /// A 64-bit literal.
    pub const W: u32 = 1 << 24;
    pub const NEG: u32 = 1 << 9;
    pub const ABS: u32 = 1 << 10;
    pub const SEXT: u32 = 1 << 11;
    /// Vector registers are named by halves.
    pub const HALF: u32 = 1 << 12;
    /// A range of vector registers starts at an even one.
    pub const EVEN: u32 = 1 << 13;
    /// It is there only when an atomic returns.
    pub const RETURNED: u32 = 1 << 14;
    /// It is not written, since it is another operand's register or can only be VCC.
    pub const ALIAS: u32 = 1 << 15;
    /// Its inline floats are written as the bits of a half.
    pub const BITS: u32 = 1 << 17;
    /// Its constants are written as 64-bit ones.
    pub const LONG: u32 = 1 << 18;
    /// Only the low half of its literal is written.
    pub const SHORT: u32 = 1 << 19;
    /// Its inline floats have the bits of a half.
    pub const F16: u32 = 1 << 20;
    /// Its inline floats have the bits of a bfloat16.
    pub const BF16: u32 = 1 << 21;
    /// Likewise, and the upper half of its literal does not count.
    pub const LOW_BF16: u32 = 1 << 23;
    /// Its inline constants have the bits of a half, in both halves.
    pub const TWICE: u32 = 1 << 22;
}

/// State that an instruction reads or writes without naming it.
pub(crate) mod implicit {
    pub const EXEC: u16 = 1;
    pub const VCC: u16 = 1 << 1;
    pub const SCC: u16 = 1 << 2;
    pub const M0: u16 = 1 << 3;
    pub const MODE: u16 = 1 << 4;
    /// The destination is read too.
    pub const DST: u16 = 1 << 5;
    /// The first source is written too.
    pub const SRC0: u16 = 1 << 6;
    /// Registers that are chosen at run time.
    pub const INDEXED: u16 = 1 << 7;
}

#[derive(Debug)]
pub(crate) struct OperandSpec {
    pub slot: &'static Slot,
    pub role: Role,
    pub allow: u32,
    /// Zero for a lane mask, whose width is the wave's.
    pub dwords: u8,
    pub ty: OperandType,
}

impl OperandSpec {
    #[inline]
    pub fn allows(&self, any: u32) -> bool {
        self.allow & any != 0
    }
}

#[derive(Debug)]
pub(crate) struct ModifierSpec {
    pub modifier: &'static Modifier,
    /// The number of entries, if it is written as a list.
    pub entries: u8,
    /// How many operands are written before it, if it stands among them.
    pub position: u8,
}

/// What instructions that differ only in name and opcode have in common.
#[derive(Debug)]
pub(crate) struct Shape {
    pub format: &'static Format,
    /// In printed order.
    pub operands: &'static [OperandSpec],
    /// In printed order.
    pub modifiers: &'static [ModifierSpec],
    /// Bits that must be as they are in `template`.
    pub fixed: u128,
    /// Bits that mean nothing.
    pub ignored: u128,
    /// The pattern, the fixed bits, and the ignored bits as LLVM writes them.
    pub template: u128,
    pub reads: u16,
    pub writes: u16,
}

/// One instruction in one format. It holds no pointers, so loading the program has nothing to fix up in it.
#[derive(Debug)]
pub(crate) struct Row {
    name_start: u32,
    name_len: u8,
    /// With the encoding's suffix, where LLVM prints one.
    printed_len: u8,
    /// The value of the format's opcode field.
    pub code: u16,
    pub opcode: Opcode,
    shape: u16,
}

impl Row {
    #[inline]
    pub fn name(&self) -> &'static str {
        &NAMES[self.name_start as usize..][..self.name_len.into()]
    }

    #[inline]
    pub fn printed_name(&self) -> &'static str {
        &NAMES[self.name_start as usize..][..self.printed_len.into()]
    }

    #[inline]
    pub fn shape(&self) -> &'static Shape {
        &SHAPES[usize::from(self.shape)]
    }
}

/// The instructions of one target at one wave size.
pub(crate) struct Table {
    /// Sorted by operation, and then by encoding.
    pub rows: &'static [Row],
    /// For each format of the family and each value of its opcode field, an index into `rows`, or a number past its end.
    pub by_code: &'static [&'static [u16]],
    pub by_name: OnceLock<FxHashMap<&'static str, &'static [Row]>>,
}

impl Table {
    #[inline]
    pub fn row(&self, format_index: usize, code: u32) -> Option<&'static Row> {
        self.rows.get(usize::from(*self.by_code[format_index].get(code as usize)?))
    }

    /// The encodings of `opcode`, plainest first.
    pub fn rows_of(&self, opcode: Opcode) -> &'static [Row] {
        let from = &self.rows[self.rows.partition_point(|row| row.opcode < opcode)..];
        &from[..from.iter().take_while(|row| row.opcode == opcode).count()]
    }

    pub fn rows_named(&self, name: &str) -> &'static [Row] {
        let index = || self.rows.chunk_by(|a, b| a.name() == b.name()).map(|rows| (rows[0].name(), rows)).collect();
        self.by_name.get_or_init(index).get(name).copied().unwrap_or_default()
    }
}

/// The numbers that have names in LLVM's syntax.
pub(crate) struct Symbols {
    pub hwreg: &'static [(u16, &'static str)],
    pub sendmsg: &'static [(u16, &'static str)],
    pub format: &'static [(u16, &'static str)],
}

/// Every mnemonic of `target`, in order, without encoding suffixes.
pub fn mnemonics(target: Target) -> impl Iterator<Item = &'static str> {
    let mut names: Vec<_> = target.table().rows.iter().map(Row::name).collect();
    names.sort_unstable();
    names.dedup();
    names.into_iter()
}

impl Target {
    fn table(self) -> &'static Table {
        table(self, self.info().default_wave).expect("a target has a table for its default wave size")
    }

    /// Every operation that it has.
    pub fn opcodes(self) -> impl Iterator<Item = Opcode> {
        self.table().rows.chunk_by(|a, b| a.opcode == b.opcode).map(|rows| rows[0].opcode)
    }

    /// Whether it has the operation, in any encoding.
    pub fn has(self, opcode: Opcode) -> bool {
        self.spell(opcode).is_some()
    }

    /// Its mnemonic for the operation, if it has that.
    pub fn spell(self, opcode: Opcode) -> Option<&'static str> {
        self.table().rows_of(opcode).first().map(Row::name)
    }

    /// The operation that it means by `mnemonic`. This is for text that users wrote.
    pub fn opcode_named(self, mnemonic: &str) -> Option<Opcode> {
        self.table().rows_named(mnemonic).first().map(|row| row.opcode)
    }
}
