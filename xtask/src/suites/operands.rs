//! Operand widths, element types and writes to SCC, against the tables in tinygrad's wheel.
//!
//! Those derive from AMD's machine-readable descriptions rather than from LLVM, so they are a second opinion.

use std::{collections::HashMap, fs, path::Path};

use anyhow::{Result, ensure};
use wavetank_isa::{Element, Encoding, Inst, Register, Role, Target, decode, layout};

use super::Session;
use crate::{llvm::Machine, tables, tools};

const ARCHITECTURES: [(Target, &str); 3] =
    [(Target::Gfx950, "cdna"), (Target::Gfx1100, "rdna3"), (Target::Gfx1201, "rdna4")];

/// The lines of a Python table whose keys are opcodes, by mnemonic. Of several encodings, the longest wins.
fn entries(path: &Path) -> Result<HashMap<String, String>> {
    let text = fs::read_to_string(path)?;
    let entry = |line: &str| {
        let (key, value) = line.split_once("Op.")?.1.split_once(": ")?;
        Some((key.trim_end_matches("_E64").to_lowercase(), value.to_owned()))
    };
    let (short, long): (Vec<&str>, Vec<&str>) = text.lines().partition(|line| !line.trim_start().starts_with("VOP3"));
    Ok(short.into_iter().chain(long).filter_map(entry).collect())
}

/// The format and the width in bits that `entry` gives the operand in `role`.
fn described(entry: &str, inst: &Inst, role: Role) -> Option<(String, u32)> {
    let fields: &[&str] = match role {
        Role::Dst => &["vdst", "sdst", "sdata", "vdata"],
        Role::Src0 => &["src0", "ssrc0"],
        Role::Src1 => &["src1", "ssrc1"],
        Role::Src2 => &["src2"],
        Role::Data0 => &["data0", "data", "vsrc", "sdata", "vdata"],
        Role::Data1 => &["data1"],
        _ => &[],
    };
    // It has one width for what a compare-and-swap sends and what it gets back.
    let fields = if role == Role::Dst && inst.name().contains("cmpswap") { &[] } else { fields };
    let mut parts = fields.iter().find_map(|field| entry.split_once(&format!("\"{field}\": (Fmt.FMT_")))?.1.split(", ");
    Some((parts.next()?.rsplit('_').next()?.to_lowercase(), parts.next()?.parse().ok()?))
}

/// Whether two descriptions of an element can both be right.
fn is_compatible(name: &str, ours: Element, theirs: &str) -> bool {
    let ours = format!("{ours:?}").to_lowercase();
    let is_untyped = |ty: &str| matches!(ty, "b8" | "b16" | "b32" | "b64" | "b96" | "b128" | "any" | "set");
    let is_integer = |ty: &str| ty.starts_with(['i', 'u']);
    // AMD's data calls the exponent and the class mask of these halves, against the manuals' own pseudo-code.
    let is_mislabelled = theirs == "f16" && (name == "v_ldexp_f16" || name.ends_with("_class_f16"));
    ours == theirs
        || is_untyped(&ours)
        || is_untyped(theirs)
        || is_integer(&ours) && is_integer(theirs)
        || is_mislabelled
}

fn check(target: Target, folder: &Path) -> Result<String> {
    let machine = Machine { target, wave: target.info().default_wave };
    let operands = entries(&folder.join("operands.py"))?;
    let code = entries(&folder.join("str_pcode.py"))?;
    let mut compared = 0;
    let mut problems = Vec::new();
    for format in layout::formats(layout::family(target)) {
        use Encoding::*;
        if !matches!(format.encoding, Scalar | ScalarMemory | E64 | Packed | Lds | Buffer | Flat | Global | Scratch) {
            continue;
        }
        for word in tables::specimens(machine, format)? {
            let inst = decode(target, machine.wave, &word.to_le_bytes())?;
            let name = inst.name();
            for (role, operand) in inst.operands() {
                let Some(ours) = inst.operand_type(role).filter(|ty| ty.element != Element::LaneMask) else { continue };
                let Some((theirs, bits)) = operands.get(name).and_then(|entry| described(entry, &inst, role)) else {
                    continue;
                };
                compared += 1;
                let is_alu = matches!(format.encoding, Scalar | E64 | Packed);
                if bits.div_ceil(32) != u32::from(operand.dwords)
                    || is_alu && !is_compatible(name, ours.element, &theirs)
                {
                    problems.push(format!(
                        "{role:?} of {inst} is {:?} here, and {bits} bits of {theirs} there",
                        ours.element
                    ));
                }
            }
            let writes_scc = inst.effects().writes.contains(&Register::Scc);
            if code.get(name).is_some_and(|code| code.contains("SCC = ") != writes_scc) {
                problems.push(format!("whether {name} writes SCC: {writes_scc} here"));
            }
        }
    }
    ensure!(problems.is_empty(), "{} disagreements\n  {}", problems.len(), problems.join("\n  "));
    ensure!(compared > 1500, "only {compared} operands were found in {}", folder.display());
    Ok(format!("{compared} operands"))
}

pub fn run(session: &mut Session) -> Result<()> {
    tools::require_llvm()?;
    let tables = tools::unpacked_wheel("tinygrad", "0.14.0")?.join("tinygrad/runtime/autogen/amd");
    for (target, architecture) in ARCHITECTURES {
        session.record(target, check(target, &tables.join(architecture)));
    }
    Ok(())
}
