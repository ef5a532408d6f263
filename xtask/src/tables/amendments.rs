//! Where a table departs from LLVM 22, which refuses words that AMD's own tools emit.

use wavetank_isa::layout::{Format, bit, bits};

/// Bits that LLVM 22 takes as fixed, and that mean nothing.
pub struct Amendment {
    formats: &'static [&'static str],
    /// What the mnemonics end in.
    pub suffix: &'static str,
    pub ignored: u128,
    /// What shows that. It goes into the table.
    pub source: &'static str,
}

const WIDE_FP4: &str = "32x16x128_f4";
const UNUSED_FORMAT: &str = "B has only one format there, and aiter clears a bit of its field that LLVM 22 sets";

const AMENDMENTS: &[Amendment] = &[
    Amendment {
        formats: &["scaled_wmma", "scaled16_wmma"],
        suffix: "",
        ignored: bits(50, 58).mask(),
        source: "the unused third source of the scales' instruction is 0x100 in LLVM 22, and 0x80 in Triton's LLVM",
    },
    Amendment {
        formats: &["tensor"],
        suffix: "",
        ignored: bits(0, 6).mask() | bits(22, 25).mask() | bits(32, 49).mask() | bits(56, 63).mask(),
        source: "table 61 of the manual has these fields of an image instruction unused, and aiter leaves them zero",
    },
    Amendment { formats: &["wmma"], suffix: WIDE_FP4, ignored: bit(14).mask(), source: UNUSED_FORMAT },
    Amendment {
        formats: &["scaled_wmma", "scaled16_wmma"],
        suffix: WIDE_FP4,
        ignored: bit(64 + 14).mask(),
        source: UNUSED_FORMAT,
    },
];

/// Those that are about some instruction of `format`.
pub fn of(format: &Format) -> impl Iterator<Item = &'static Amendment> {
    AMENDMENTS.iter().filter(|amendment| amendment.formats.contains(&format.name))
}
