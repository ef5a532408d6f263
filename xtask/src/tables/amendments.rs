//! Where a table departs from LLVM 22, which refuses words that AMD's own tools emit.

use wavetank_isa::layout::{Format, bits};

/// Bits that LLVM 22 takes as fixed, and that mean nothing.
pub struct Amendment {
    formats: &'static [&'static str],
    pub ignored: u128,
    /// What shows that. It goes into the table.
    pub source: &'static str,
}

const AMENDMENTS: &[Amendment] = &[
    Amendment {
        formats: &["scaled_wmma", "scaled16_wmma"],
        ignored: bits(50, 58).mask(),
        source: "the unused third source of the scales' instruction is 0x100 in LLVM 22, and 0x80 in Triton's LLVM",
    },
    Amendment {
        formats: &["tensor"],
        ignored: bits(0, 6).mask() | bits(22, 25).mask() | bits(32, 49).mask() | bits(56, 63).mask(),
        source: "table 61 of the manual has these fields of an image instruction unused, and aiter leaves them zero",
    },
];

pub fn of(format: &Format) -> Option<&'static Amendment> {
    AMENDMENTS.iter().find(|amendment| amendment.formats.contains(&format.name))
}
