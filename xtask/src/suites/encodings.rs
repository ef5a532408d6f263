//! Every instruction that LLVM has, with random operands and modifiers, against `llvm-mc` in both directions.
//!
//! - What we decode, LLVM prints with the same text.
//! - What LLVM disassembles and then assembles to the same bytes, we decode.
//! - What LLVM assembles from our text, we assemble to the same bytes.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use fastrand::Rng;
use wavetank_isa::{
    Encoding, Field, Inst, Invalid, Opcode, Operand, Role, Target, Value, assemble_line, decode,
    layout::{self, Family, Format},
};

use super::Session;
use crate::{
    llvm::{Answer, Machine},
    tables, tools,
};

/// Operand codes at the edges of their kinds.
const CODES: &[u16] = &[
    0, 2, 4, 100, 101, 102, 104, 105, 106, 107, 108, 112, 123, 124, 125, 126, 127, 128, 192, 193, 208, 209, 235, 238,
    239, 240, 242, 247, 248, 251, 252, 253, 254, 255, 255, 255, 256, 257, 383, 384, 480, 508, 510, 511,
];

/// Literals that some operand types can write inline and others cannot.
const LITERALS: &[u32] = &[
    0,
    1,
    64,
    65,
    0x3118,
    0x3c00,
    0x3e22,
    0x3f80,
    0x8000,
    0xfff0,
    0xffff,
    0x3c00_3c00,
    0x3e22_f983,
    0x3f80_0000,
    0x3ff0_0000,
    0x8000_0000,
    0xffff_ffef,
    0xffff_ffff,
];

/// LLVM accepts these, but AMD's manuals do not have them on our targets.
fn is_not_in_hardware(target: Target, text: &str) -> bool {
    let has = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let is_newest = layout::family(target) == Family::Gfx125;
    has(if is_newest { &["v_dual_dot2acc"] } else { &[" nv", " scale_offset"] })
        || has(&["src_lds_direct"])
        || has(&["_e64_dpp"]) && has(&["0x1234", "0xbf801234"])
        || has(&["f8f6f4"]) && has(&["cbsz:5", "cbsz:6", "cbsz:7", "blgp:5", "blgp:6", "blgp:7"])
}

/// LLVM crashes on a reserved SDWA selection and on a literal where gfx9 has none, and finding which is slow.
fn crashes_llvm(machine: Machine, format: &Format, word: u128, cause: Invalid) -> bool {
    let has_literal = format.slots.iter().any(|slot| slot.get(word) == Some(layout::LITERAL));
    format.encoding == Encoding::Sdwa && matches!(cause, Invalid::Field { .. })
        || layout::family(machine.target) == Family::Gfx9 && !format.literal && has_literal
}

/// LLVM prints these valid instructions wrongly, or marks them invalid.
fn is_misprinted(inst: &Inst) -> bool {
    let name = inst.name();
    // In some instructions it takes a permutation or a mandatory literal for the code of an inline constant.
    let looks_inline = |field| inst.field(field).is_some_and(|value| (128..256).contains(&value));
    let has_constant = name.contains("ak_f") || name.contains("mk_f");
    let is_misread = |(role, Operand { value, dwords, .. })| match value {
        Value::Literal(128..256) => has_constant,
        // Where a literal can have 64 bits, its text for one of 32 is read back as that.
        Value::Literal(bits) if dwords > 1 && inst.target().has(Opcode::SAddPcI64) => bits as i32 <= 64,
        // It reads the literal of an integer accumulator as the upper half of a double.
        Value::Literal(_) => name.starts_with("v_wmma_i32"),
        // It lacks these ranges of registers.
        Value::Ttmp(_) => dwords == 3,
        Value::Vgpr(249..) | Value::Agpr(249..) if name.ends_with("f8f6f4") => matches!(role, Role::Src0 | Role::Src1),
        Value::Agpr(_) => name.contains("_atomic_") && name.ends_with("_f64") && inst.field(Field::Sc1) == Some(1),
        _ => false,
    };
    looks_inline(Field::Dpp8)
        || looks_inline(Field::DppCtrl) && (name.starts_with("v_fma_mix") || name.ends_with("8_f32"))
        || inst.operands().any(is_misread)
        || inst.dual().is_some_and(|halves| halves.iter().any(is_misprinted))
}

/// `word` with one operand, modifier or bit changed.
fn mutate(rng: &mut Rng, format: &Format, word: u128) -> u128 {
    match (rng.u8(0..8), rng.choice(format.slots), rng.choice(format.modifiers)) {
        (0 | 1, Some(slot), _) => slot.put(word, CODES[rng.usize(..CODES.len())]),
        (2 | 3, Some(slot), _) => slot.put(word, rng.u16(..512) & !rng.u16(..4)),
        (4, Some(slot), _) => word ^ [slot.neg, slot.abs, slot.sext, slot.high, slot.acc][rng.usize(..5)].mask(),
        (..7, _, Some(modifier)) => modifier.put(word, rng.i32(..) >> [0, rng.u32(16..32)][rng.usize(..2)]),
        _ => word ^ 1 << rng.u8(..32 * format.dwords) & !format.pattern.mask & !format.opcode.mask(),
    }
}

/// Random walks that start at each instruction of `format`, and move on from each word that we accept.
fn candidates(
    machine: Machine,
    format: &'static Format,
    rng: &mut Rng,
    steps: usize,
) -> Result<Vec<(Vec<u8>, Option<Inst>)>> {
    let mut candidates = Vec::new();
    for mut accepted in tables::specimens(machine, format)? {
        for step in 0..steps {
            let word = (0..step.min(rng.usize(1..3))).fold(accepted, |word, _| mutate(rng, format, word));
            let literal =
                if rng.bool() { LITERALS[rng.usize(..LITERALS.len())] } else { rng.u32(..) >> (16 * rng.u8(..2)) };
            let bytes =
                |literal: u32| [&word.to_le_bytes()[..4 * usize::from(format.dwords)], &literal.to_le_bytes()].concat();
            let inst = match decode(machine.target, machine.wave, &bytes(literal)) {
                Err(error) if crashes_llvm(machine, format, word, error.cause) => continue,
                result => result.ok(),
            };
            if (word ^ accepted) & tables::amended_bits(format) != 0 {
                continue;
            }
            accepted = if inst.is_some() { word } else { accepted };
            // After a word that we refuse comes an `s_nop`, in case LLVM does not take it as a literal.
            candidates.push((inst.map_or_else(|| bytes(0xbf80_1234), |inst| inst.encode()), inst));
        }
    }
    Ok(candidates)
}

/// The walks start from the sweep's own findings. To catch a row that it missed, asks for each vector instruction in
/// every other encoding, and returns those that LLVM assembles but we do not decode.
fn missing_variants(machine: Machine, candidates: &[(Vec<u8>, Option<Inst>)]) -> Result<Vec<String>> {
    const VARIANTS: [(&str, &str); 7] = [
        ("_e64", ""),
        ("_sdwa", ""),
        ("_dpp", "row_newbcast:1"),
        ("_dpp", "row_share:1"),
        ("_dpp", "dpp8:[0,0,0,0,0,0,0,0]"),
        ("_e64_dpp", "row_share:1"),
        ("_e64_dpp", "dpp8:[0,0,0,0,0,0,0,0]"),
    ];
    let is_plain = |inst: &Inst| matches!(inst.encoding(), Encoding::E32 | Encoding::E64 | Encoding::Packed);
    let mut specimens: Vec<Inst> = candidates.iter().filter_map(|candidate| candidate.1).filter(is_plain).collect();
    specimens.dedup_by_key(|inst| inst.name());
    let variants = |inst: &Inst| {
        let name = inst.name();
        let text = inst.to_string();
        let operands = text.split_once(' ').map_or("", |parts| parts.1);
        VARIANTS.map(|(suffix, control)| format!("{name}{suffix} {operands} {control}"))
    };
    let answers = machine.assemble(&specimens.iter().flat_map(variants).collect::<Vec<_>>())?.into_iter().flatten();
    let problem = |answer: Answer| {
        Some(format!("{} | {}", answer.text, decode(machine.target, machine.wave, &answer.bytes).err()?))
    };
    Ok(answers.filter_map(problem).collect())
}

/// The number of words that were tried, and a line for each disagreement under the name of its kind.
fn compare(
    machine: Machine,
    format: &'static Format,
    seed: u64,
    steps: usize,
) -> Result<(usize, Vec<(&'static str, String)>)> {
    let candidates = candidates(machine, format, &mut Rng::with_seed(seed ^ format.pattern.value as u64), steps)?;
    let listings = machine.disassemble(&candidates.iter().map(|it| it.0.clone()).collect::<Vec<_>>(), false)?;
    let texts: Vec<String> =
        listings.into_iter().map(|listing| listing.map_or_else(String::new, |it| it.text)).collect();
    let mut problems: Vec<_> =
        missing_variants(machine, &candidates)?.into_iter().map(|line| ("missing", line)).collect();
    for (((bytes, inst), text), assembled) in candidates.iter().zip(&texts).zip(machine.assemble(&texts)?) {
        // LLVM's assembler misreads a few things that its disassembler prints, such as `|lit(0x1)|`.
        let is_misread = |bytes: &[u8]| match decode(machine.target, machine.wave, bytes) {
            Ok(theirs) => theirs.to_string() != *text,
            // It can turn an inline half into a literal where DPP leaves no room for one.
            Err(error) => {
                inst.is_some() && matches!(error.cause, Invalid::Operand { problem: "cannot be a literal", .. })
            }
        };
        let theirs = assembled.map(|answer| answer.bytes).filter(|bytes| !is_misread(bytes));
        match (inst, theirs) {
            (Some(inst), _) if is_misprinted(inst) => {}
            (Some(inst), _) if inst.to_string() != *text => {
                problems.push(("printed differently", format!("{inst} | {bytes:02x?} | LLVM: {text}")))
            }
            (Some(_), Some(theirs)) => {
                match assemble_line(machine.target, machine.wave, text).map(|inst| inst.encode()) {
                    Ok(ours) if ours == theirs => {}
                    Ok(ours) => {
                        problems.push(("assembled differently", format!("{text} | {ours:02x?} | LLVM: {theirs:02x?}")))
                    }
                    Err(error) => problems.push(("not assembled", format!("{text} | {error}"))),
                }
            }
            (None, Some(theirs))
                if theirs.len() + 4 >= bytes.len()
                    && bytes.starts_with(&theirs)
                    && !is_not_in_hardware(machine.target, text) =>
            {
                if let Err(error) = decode(machine.target, machine.wave, bytes) {
                    problems.push(("not decoded", format!("{text} | {error}")));
                }
            }
            _ => {}
        }
    }
    Ok((candidates.len(), problems))
}

fn check(machine: Machine, seed: u64, steps: usize) -> Result<String> {
    let mut words = 0;
    let mut kinds = BTreeMap::<_, Vec<String>>::new();
    for result in
        tools::parallel(layout::formats(layout::family(machine.target)), |format| compare(machine, format, seed, steps))
    {
        let (count, problems) = result?;
        words += count;
        problems.into_iter().for_each(|(kind, line)| kinds.entry(kind).or_default().push(line));
    }
    let all = kinds.iter().flat_map(|(kind, lines)| lines.iter().map(move |line| format!("{kind}: {line}\n")));
    let log = tools::cache("encodings")?.join(format!("{}-wave{}.txt", machine.target, machine.wave.lanes()));
    std::fs::write(&log, all.collect::<String>())?;
    let summary: String =
        kinds.iter().map(|(kind, lines)| format!("\n  {} {kind}, such as {}", lines.len(), lines[0])).collect();
    ensure!(kinds.is_empty(), "{} lists the disagreements in {words} words{summary}", log.display());
    Ok(format!("{words} words"))
}

pub fn run(session: &mut Session) -> Result<()> {
    tools::require_llvm()?;
    for machine in session.sample(Target::ALL.into_iter().flat_map(Machine::of).collect(), 5) {
        let result = check(machine, session.seed, if session.full { 200 } else { 10 });
        session.record(format_args!("{} wave{}", machine.target, machine.wave.lanes()), result);
    }
    Ok(())
}
