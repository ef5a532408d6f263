//! Decodes a linked object with our own tables, because LLVM links some instructions that the target lacks.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use wavetank_isa::{Invalid, Target, decode};
use wavetank_object::{CodeObject, SymbolKind};

#[derive(Default)]
pub struct Decoded {
    /// Mnemonics. A graphics format, which the tables do not describe, is listed in brackets and ends its function.
    pub instructions: BTreeSet<String>,
    /// One of them is refused by the emulator.
    pub has_refused: bool,
    /// The first words that are no instruction of the target.
    pub illegal: Option<String>,
}

pub fn decode_object(target: Target, bytes: &[u8]) -> Result<Decoded> {
    let object = CodeObject::parse(bytes)?;
    let sections = object.code_sections()?;
    let kernels = object.kernels().unwrap_or_default();
    let mut decoded = Decoded::default();
    for function in object.symbols()?.iter().filter(|symbol| symbol.kind == SymbolKind::Function) {
        let Some(section) = sections.iter().find(|section| section.index == function.section) else { continue };
        let kernel = kernels.iter().find(|kernel| kernel.name == function.name).or(kernels.first());
        let wave = kernel.map_or(target.info().default_wave, |kernel| kernel.descriptor.wave_size(target));
        let start = function.address.wrapping_sub(section.address) as usize;
        let code = section.bytes.get(start..).and_then(|rest| rest.get(..function.size as usize));
        let mut code = code.context("a function lies outside its section")?;
        while !code.is_empty() {
            match decode(target, wave, code) {
                Ok(inst) => {
                    decoded.instructions.insert(inst.name().into());
                    decoded.has_refused |= target.fidelity(inst.opcode(), false).0.is_refused();
                    code = &code[inst.size()..];
                }
                Err(error) => {
                    if let Invalid::Unsupported(format) = error.cause {
                        decoded.instructions.insert(format!("({format})"));
                        decoded.has_refused = true;
                    } else {
                        decoded.illegal.get_or_insert(error.to_string());
                    }
                    break;
                }
            }
        }
    }
    Ok(decoded)
}
