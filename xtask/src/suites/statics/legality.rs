//! The rules of legality against `llvm-mc`, on instructions with random operands.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use fastrand::Rng;
use wavetank_analysis::{Illegal, illegalities};
use wavetank_isa::{
    Inst, Opcode, Operand, Role, Value,
    layout::{self, Family},
};

use crate::{llvm::Machine, suites::hazards::generate};

/// The RDNA4 manual lets both halves of a pair read one register through one port. LLVM 22 does not.
fn shares_a_source(inst: &Inst) -> bool {
    let is_same =
        |[first, second]: [Inst; 2], role| first.operand(role).is_some() && first.operand(role) == second.operand(role);
    matches!(layout::family(inst.target()), Family::Gfx12 | Family::Gfx125)
        && inst
            .dual()
            .is_some_and(|halves| [Role::Src0, Role::Src1, Role::Src2].into_iter().any(|role| is_same(halves, role)))
}

/// LLVM counts `vcc_lo` twice in a pair that selects by it and also names it.
fn names_its_mask(inst: &Inst) -> bool {
    let text = inst.to_string();
    text.contains("v_dual_cndmask") && text.contains("vcc_lo")
}

/// gfx1250 reads only the first register of a scalar source of packed f32 arithmetic. LLVM 22 refuses to name the second.
fn names_second_scalar(inst: &Inst) -> bool {
    let is_scalar_pair = |operand: Operand| operand.dwords == 2 && !matches!(operand.value, Value::Vgpr(_));
    inst.target().info().repeats_packed_scalars
        && inst.opcode().arithmetic().is_some_and(|facts| facts.is_packed)
        && Role::SOURCES.into_iter().filter_map(|role| inst.operand(role)).any(is_scalar_pair)
}

/// LLVM 22's machine verifier gives gfx1250's 64-bit right shifts one scalar source. Its assembler allows them two.
fn is_unchecked_shift(inst: &Inst) -> bool {
    layout::family(inst.target()) == Family::Gfx125
        && matches!(inst.opcode(), Opcode::VLshrrevB64 | Opcode::VAshrrevI64)
}

pub fn compare(machine: Machine, seed: u64, full: bool) -> Result<String> {
    let mut rng = Rng::with_seed(seed);
    let mut insts = Vec::new();
    for specimen in generate::specimens(machine)?.iter().filter(|inst| inst.name().starts_with("v_")) {
        insts.extend((0..if full { 10 } else { 1 }).map(|_| generate::vary(&mut rng, specimen)));
    }
    let answers = machine.assemble(&insts.iter().map(Inst::to_string).collect::<Vec<_>>())?;
    let mut differences = BTreeMap::new();
    for (inst, answer) in insts.iter().zip(&answers) {
        match (illegalities(inst).first(), answer) {
            // Code generation keeps these operands apart, though the assembler does not insist.
            (Some(Illegal::ResultOverlapsSource(_)), _) => None,
            (Some(Illegal::AddendOverlapsResult(_)), _) if inst.name().ends_with("f8f6f4") => None,
            (Some(Illegal::ConstantBus { .. }), _) if is_unchecked_shift(inst) => None,
            (None, None) if shares_a_source(inst) || names_its_mask(inst) || names_second_scalar(inst) => None,
            (None, None) => differences.insert(inst.name(), format!("only llvm-mc refuses {inst}")),
            (Some(illegal), Some(_)) => differences.insert(inst.name(), format!("llvm-mc takes {inst}: {illegal}")),
            _ => None,
        };
    }
    let examples: Vec<_> = differences.values().take(30).map(String::as_str).collect();
    ensure!(differences.is_empty(), "{} mnemonics differ\n{}", differences.len(), examples.join("\n"));
    let refused = answers.iter().filter(|answer| answer.is_none()).count();
    ensure!(refused > 0, "no instruction was illegal");
    Ok(format!("{} instructions, of which llvm-mc refuses {refused}", insts.len()))
}
