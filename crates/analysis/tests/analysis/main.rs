//! Short programs whose answers come from the manuals, and from what LLVM pads, waits for and refuses.

mod cdna5;
mod cover;
mod errata;
mod hazards;
mod legality;
mod paths;
mod repair;
mod waits;

use std::collections::HashMap;

use wavetank_analysis::{Code, Place, Program};
use wavetank_isa::{Inst, Target, WaveSize, assemble_line};

fn inst(target: Target, text: &str) -> Inst {
    assemble_line(target, target.info().default_wave, text).unwrap_or_else(|error| panic!("{text}: {error}"))
}

/// Assembles statements that `;` separates. `NAME:` is a label, and `@NAME` a branch's target.
fn assemble(target: Target, wave: WaveSize, text: &str) -> Vec<u8> {
    let (mut labels, mut bytes) = (HashMap::new(), Vec::new());
    for _pass in 0..2 {
        bytes.clear();
        for statement in text.split(';').map(str::trim) {
            let here = bytes.len() as i64;
            let line = match (statement.strip_suffix(':'), statement.split_once('@')) {
                (Some(label), _) => {
                    labels.insert(label, here);
                    continue;
                }
                (_, Some((branch, label))) => {
                    format!("{branch}{}", labels.get(label).map_or(0, |to| (to - here - 4) / 4))
                }
                _ => statement.to_owned(),
            };
            bytes.extend(assemble_line(target, wave, &line).unwrap_or_else(|error| panic!("{line}: {error}")).encode());
        }
    }
    bytes
}

fn recover(target: Target, wave: WaveSize, bytes: &[u8]) -> Program {
    Program::recover(Code { target, wave, sections: &[(0, bytes)], functions: &[] }, 0)
}

fn kernel_in(target: Target, wave: WaveSize, text: &str) -> Program {
    let program = recover(target, wave, &assemble(target, wave, &format!("{text}; s_endpgm")));
    assert_eq!(program.gaps, []);
    program
}

fn kernel(target: Target, text: &str) -> Program {
    kernel_in(target, target.info().default_wave, text)
}

/// The places of the instructions that have this mnemonic.
fn places(program: &Program, name: &str) -> Vec<Place> {
    program.graph.insts().filter(|(_, inst)| inst.name() == name).map(|(place, _)| place).collect()
}
