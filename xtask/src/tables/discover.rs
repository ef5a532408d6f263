//! Finds which opcodes exist, and one valid word for each.

use anyhow::Result;
use wavetank_isa::{
    Encoding, Field,
    layout::{self, Bits, Coding, Format, NULL, Syntax, VECTOR, bit, bits},
};

use super::probe::{Listing, Oracle};

/// The opcode of `v_dual_mov_b32`, which stands in the other half of a pair.
const DUAL_MOV: u32 = 8;

/// The third source of the instruction that gives a WMMA its scales.
const UNUSED_SCALE_SOURCE: Bits = bits(50, 58);

/// One valid word of an instruction, in which as many operands as possible are printed.
pub struct Specimen {
    pub opcode: u32,
    pub word: u128,
    pub listing: Listing,
    /// The same instruction as LLVM encodes it.
    pub canonical: u128,
}

/// The format of the other half of a pair.
pub fn other_half(oracle: &Oracle) -> Option<&'static Format> {
    let wanted = match oracle.format.encoding {
        Encoding::DualX => Encoding::DualY,
        Encoding::DualY => Encoding::DualX,
        _ => return None,
    };
    let mut formats = layout::formats(layout::family(oracle.machine.target)).iter().copied();
    formats.find(|format| format.encoding == wanted && format.dwords == oracle.format.dwords)
}

/// Words to try for each opcode, the most revealing first.
fn templates(oracle: &Oracle) -> Vec<u128> {
    let format = oracle.format;
    let mut word = other_half(oracle).map_or(0, |other| other.opcode.put(0, DUAL_MOV)) | format.pattern.value;
    // Groups of bits that are better set, and groups that are better clear; some instructions insist on the opposite.
    let (mut set, mut clear) = (vec![format.returns.mask()], Vec::new());
    for slot in format.slots {
        match slot.coding {
            Coding::Code if slot.bits.width() == 9 => set.push(slot.put(0, VECTOR)),
            Coding::SdwaMask => word = slot.put(word, 0),
            Coding::Counted(count) => set.push(count.put(0, 1)),
            Coding::Optional(off) => clear.push(slot.put(0, off)),
            Coding::Gfx9ScalarOffset { separate, immediate, .. } => set.push(separate.mask() | immediate.mask()),
            _ => {}
        }
    }
    for modifier in format.modifiers {
        match (modifier.syntax, modifier.field) {
            (Syntax::DppCtrl, _) => word = modifier.put(word, 0x151),
            (Syntax::Dpp8Fetch, _) => word = modifier.put(word, 0),
            (Syntax::Select, _) => clear.push(modifier.put(0, modifier.default())),
            (Syntax::ListOfOnes, _) => set.push(modifier.bits.mask()),
            (Syntax::ScalarOffset, _) => set.push(modifier.put(0, 0x14)),
            (Syntax::Positional(_), Field::Simm16) if modifier.bits.width() == 16 => set.push(modifier.put(0, 1)),
            (_, Field::Gds | Field::Lds) => clear.push(modifier.bits.mask()),
            _ => {}
        }
    }
    if format.encoding == Encoding::Flat {
        // RDNA wants the unused scalar base to be null.
        clear.push(if format.dwords == 3 { bits(0, 6) } else { bits(48, 54) }.put(0, NULL.into()));
    }
    if format.name == "scaled_mfma" {
        // This bit of the matrix instruction's unused `abid` says that it takes the scales.
        word |= bit(75).mask();
    }
    if format.name.ends_with("wmma") {
        // Products that have no use for the bits of B's format want some of them set.
        let at = 32 * (format.dwords - 2);
        clear.extend([bits(at + 59, at + 60).mask(), bit(at + 14).mask()]);
        word |= if at > 0 { UNUSED_SCALE_SOURCE.put(0, VECTOR.into()) } else { 0 };
    }
    if format.encoding == Encoding::Tensor {
        // These fields of an image instruction are unused, and LLVM insists on its own values.
        word = bits(56, 63).put(word, NULL.into()) | bit(0).mask() | bit(22).mask();
    }
    word |= set.iter().fold(0, |all, group| all | group);
    let mut groups = [set, clear].concat();
    groups.retain(|&group| group != 0);
    groups.sort_unstable();
    groups.dedup();
    let mut choices: Vec<u32> = (0..1 << groups.len()).collect();
    choices.sort_by_key(|choice| choice.count_ones());
    let flip =
        |choice: u32| (0..groups.len()).filter(|at| choice >> at & 1 != 0).fold(word, |word, at| word ^ groups[at]);
    choices.into_iter().map(flip).collect()
}

/// Whether `word` is another format's, or one that is refused.
fn belongs_elsewhere(oracle: &Oracle, word: u128) -> bool {
    let (family, own) = (layout::family(oracle.machine.target), oracle.format.pattern.mask);
    let narrower =
        layout::formats(family).iter().map(|format| format.pattern).filter(|it| it.mask != own && it.mask & own == own);
    narrower.chain(layout::refused(family).iter().map(|refused| refused.1)).any(|pattern| pattern.matches(word))
}

fn is_wanted(oracle: &Oracle, listing: &Listing) -> bool {
    let format = oracle.format;
    let name = &listing.mnemonic;
    let is_matrix = name.contains("mfma") && !name.contains("ld_scale");
    // On gfx90a, the bit that later says that scratch has a vector address makes a load go to LDS.
    let is_diverted = format.encoding == Encoding::Scratch && listing.modifiers.iter().any(|it| it == "lds");
    let has_wmma_format = layout::formats(layout::family(oracle.machine.target)).iter().any(|it| it.name == "wmma");
    // The disassembler still takes these of RDNA4 for CDNA5's, but neither the assembler nor the manual has them.
    if has_wmma_format && super::matches("*_16x16x16_* v_swmmac_*x32_* *mma*_iu4 v_dual_dot2acc_*", name) {
        return false;
    }
    if has_wmma_format && (name.contains("wmma") || format.name.ends_with("wmma")) {
        // The instruction that names the scales is never alone.
        return name.contains("wmma") && format.name.ends_with("wmma") && !name.contains("ld_scale");
    }
    // These two serve context switches, and are not in the manual.
    let is_for_driver = matches!(name.as_str(), "tensor_save" | "tensor_stop");
    is_matrix == format.name.contains("mfma") && !name.starts_with("v_interp") && !is_diverted && !is_for_driver
}

fn is_same(format: &Format, opcode: u32, word: u128) -> bool {
    format.pattern.matches(word) && format.opcode.get(word) == opcode
}

/// A specimen of every instruction in the oracle's format, by opcode.
pub fn specimens(oracle: &Oracle) -> Result<Vec<Specimen>> {
    let format = oracle.format;
    let mut missing: Vec<u32> = (0..1 << format.opcode.width()).collect();
    let (mut found, mut texts) = (Vec::<Specimen>::new(), Vec::new());
    for template in templates(oracle) {
        missing.retain(|&opcode| !belongs_elsewhere(oracle, format.opcode.put(template, opcode)));
        let words: Vec<u128> = missing.iter().map(|&opcode| format.opcode.put(template, opcode)).collect();
        for (&word, answer) in words.iter().zip(oracle.disassemble(&words, true)?) {
            let Some(answer) = answer.filter(|answer| answer.bytes.len() >= 4 * usize::from(format.dwords)) else {
                continue;
            };
            let canonical = answer.word();
            // LLVM accepts the opcodes that some instructions had on earlier GPUs, but its own encoding is the truth.
            let opcode = format.opcode.get(word);
            if let Some(listing) = oracle.listing(&answer.text).filter(|listing| is_wanted(oracle, listing))
                && is_same(format, opcode, canonical)
            {
                found.push(Specimen { opcode, word, listing, canonical });
                texts.push(answer.text);
            }
        }
        missing.retain(|&opcode| found.iter().all(|specimen| specimen.opcode != opcode));
    }
    // In a few unused bits, LLVM's assembler differs from its disassembler's re-encoding. Compilers write the former's.
    for (specimen, answer) in found.iter_mut().zip(oracle.machine.assemble(&texts)?) {
        let assembled = answer.map(|answer| answer.word()).filter(|&word| is_same(format, specimen.opcode, word));
        specimen.canonical = assembled.unwrap_or(specimen.canonical);
    }
    found.sort_by_key(|specimen| specimen.opcode);
    Ok(found)
}
