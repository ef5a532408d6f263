//! Random instructions on a few registers, and short sequences of them.

use std::collections::BTreeMap;

use anyhow::Result;
use fastrand::Rng;
use wavetank_analysis::{Analysis, Block, Graph, illegalities, is_padding, is_wait};
use wavetank_isa::{
    Encoding, Field, Inst, Operand, Role, Special, Value, decode,
    hazard::{self, Link, Profile, Rule, Side, kind},
    layout,
};

use super::mir::Line;
use crate::{llvm::Machine, tables};

/// One instruction for each opcode of each format.
pub fn specimens(machine: Machine) -> Result<Vec<Inst>> {
    let mut insts = Vec::new();
    for format in layout::formats(layout::family(machine.target)) {
        let words = tables::specimens(machine, format)?;
        insts.extend(words.iter().filter_map(|word| decode(machine.target, machine.wave, &word.to_le_bytes()).ok()));
    }
    Ok(insts)
}

/// Whether `inst` can stand in the middle of a block, and is not padding itself.
fn is_straight(inst: &Inst) -> bool {
    const CONTROL: [&str; 12] = [
        "branch",
        "pc_b64",
        "pc_i64",
        "vgpr_msb",
        "call",
        "endpgm",
        "code_end",
        "s_trap",
        "gpr_idx",
        "subvector",
        "illegal",
        "wait_idle",
    ];
    !CONTROL.iter().any(|word| inst.name().contains(word)) && !is_padding(inst) && !is_wait(inst)
}

/// Whether LLVM's code generation has a form for `inst`. It has fewer than the assembler.
fn can_be_generated(inst: &Inst) -> bool {
    let has_constant = inst.operands().any(|(_, operand)| matches!(operand.value, Value::Int(_)));
    let scales_a_source = [Role::Src1, Role::Src2].into_iter().any(|it| inst.operand(it) == inst.operand(Role::Src0));
    match inst.encoding() {
        Encoding::Dpp8 | Encoding::E64Dpp8 => false,
        Encoding::Sdwa => !has_constant,
        _ => !inst.name().starts_with("v_div_scale") || scales_a_source,
    }
}

fn random_value(rng: &mut Rng, dwords: u8) -> Value {
    let alignment = if dwords == 1 { 1 } else { 2 };
    let vector = [0, 0, rng.u8(..4), rng.u8(..4), rng.u8(..8), dwords, 40][rng.usize(..7)] / alignment * alignment;
    match rng.u8(..16) {
        0..6 => Value::Vgpr(vector.into()),
        6 | 7 => Value::Agpr(vector.into()),
        8..12 => {
            let alignment = dwords.next_power_of_two().min(4);
            Value::Sgpr((rng.u8(..5) / alignment * alignment).into())
        }
        12 => Value::Special(Special::VccLo),
        13 => Value::Special(Special::ExecLo),
        14 => Value::Special(Special::M0),
        _ => Value::Int(1),
    }
}

fn random_field(rng: &mut Rng, inst: &Inst, field: Field) -> Option<i32> {
    match field {
        Field::OpSel | Field::OpSelHi => Some(rng.i32(0..16) >> rng.u8(..2)),
        Field::DstSel => Some(rng.i32(4..7)),
        Field::Lds => Some(rng.i32(0..2)),
        // MODE or TRAPSTS, below the VSKIP bit.
        Field::Simm16 if inst.name().contains("etreg") => Some([1, 3][rng.usize(..2)] | 3 << 11),
        _ => None,
    }
}

/// `inst` with random registers and a few random modifiers, which need not be legal together.
pub fn vary(rng: &mut Rng, inst: &Inst) -> Inst {
    if let Some(halves) = inst.dual() {
        let [first, second] = halves.map(|half| vary(rng, &half));
        return Inst::pair(first, second).unwrap_or(*inst);
    }
    let build = |operands: &[(Role, Operand)], fields: &[(Field, i32)]| {
        Inst::build(inst.target(), inst.wave(), inst.opcode(), inst.encoding(), operands, fields).ok()
    };
    let mut varied = *inst;
    for (index, (field, _)) in inst.fields().enumerate() {
        let (operands, mut fields): (Vec<_>, Vec<_>) = (varied.operands().collect(), varied.fields().collect());
        let Some(new) = random_field(rng, inst, field) else { continue };
        fields[index].1 = new;
        let kept = operands.iter().copied().filter(|it| field != Field::Lds || new == 0 || it.0 != Role::Dst);
        varied = build(&kept.collect::<Vec<_>>(), &fields).unwrap_or(varied);
    }
    let fields: Vec<_> = varied.fields().collect();
    for index in 0..varied.operands().count() {
        let mut operands: Vec<_> = varied.operands().collect();
        let attempt = |_| {
            let dwords = operands[index].1.dwords;
            let new = random_value(rng, dwords);
            // A matrix result and its addend are in one register file, so they change together.
            let is_accumulator = |role| inst.name().contains("mfma") && matches!(role, Role::Dst | Role::Src2);
            if operands[index].0 == Role::Dst {
                let is_addend = |it: &&mut (Role, Operand)| is_accumulator(it.0) && it.1.dwords == dwords;
                operands.iter_mut().filter(is_addend).for_each(|it| it.1.value = new);
            }
            operands[index].1 = Operand::new(new, dwords);
            build(&operands, &fields)
        };
        varied = (0..12).find_map(attempt).unwrap_or(varied);
    }
    varied
}

/// Legal variants of `specimens`: `each` of every one, or for a sample `each` of every class that the rules know.
pub fn pool(rng: &mut Rng, specimens: &[Inst], each: usize, is_sample: bool) -> Vec<Inst> {
    let mut classes: BTreeMap<_, Vec<Inst>> = BTreeMap::new();
    for specimen in specimens.iter().filter(|inst| is_straight(inst)) {
        // Rare kinds need more variants, to meet each other in every way.
        let variants = match Profile::of(specimen).kinds & !(kind::ANY | kind::VALU | kind::DPP | kind::COMPARE) {
            0 => 2,
            kinds if kinds & kind::DGEMM != 0 => 40,
            _ => 8,
        };
        for _ in 0..variants {
            let inst = vary(rng, specimen);
            if illegalities(&inst).is_empty() && can_be_generated(&inst) {
                classes.entry(class(&inst)).or_default().push(inst);
            }
        }
    }
    let keep = |mut members: Vec<Inst>| {
        rng.shuffle(&mut members);
        members.truncate(if is_sample { each } else { usize::MAX });
        members
    };
    classes.into_values().flat_map(keep).collect()
}

fn class(inst: &Inst) -> (u64, u8, u8, bool) {
    let profile = Profile::of(inst);
    let written = profile.registers(hazard::usage::WRITE, !0).fold(0, |files, it| files | it.file());
    let has_mask = profile.registers(hazard::usage::MASK, !0).next().is_some() || inst.encoding() == Encoding::Dual;
    (profile.kinds, profile.passes, written, has_mask)
}

/// Draws sequences from a pool.
pub struct Sequences<'a> {
    classes: Vec<Vec<(&'a Line, Profile)>>,
    rng: Rng,
}

impl<'a> Sequences<'a> {
    pub fn new(lines: &'a [Line], rng: Rng) -> Self {
        let mut classes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for line in lines {
            classes.entry(class(&line.inst)).or_default().push((line, Profile::of(&line.inst)));
        }
        Self { classes: classes.into_values().collect(), rng }
    }

    /// Any instruction, with every class as likely as another.
    pub fn any(&mut self) -> &'a Line {
        let class = &self.classes[self.rng.usize(..self.classes.len())];
        class[self.rng.usize(..class.len())].0
    }

    fn matching(&self, side: Side) -> Vec<&'a Line> {
        self.classes.iter().flatten().filter(|it| side.matches(&it.1)).map(|it| it.0).collect()
    }

    /// Up to `count` sequences that break `rule`, each also with something else in the middle.
    pub fn breaking(&mut self, rule: &'static Rule, count: usize) -> Vec<Vec<&'a Line>> {
        let later = matches!(rule.link, Link::WithLaterResult(_)).then_some(rule.first);
        let sides = [rule.primer.map(|primer| primer.read), Some(rule.first), rule.via, later, Some(rule.second)];
        let choices: Vec<_> = sides.into_iter().flatten().map(|side| self.matching(side)).collect();
        let mut found = Vec::new();
        for _ in 0..400 * count {
            let drawn = choices.iter().map(|lines| self.rng.choice(lines).copied()).collect::<Option<Vec<_>>>();
            let Some(mut sequence) = drawn.filter(|_| found.len() < 2 * count) else { break };
            let graph = Graph::kernel(vec![Block::new(sequence.iter().map(|line| line.inst).collect(), vec![])]);
            if !Analysis::new(&graph).hazards(|it| it == rule).is_empty() {
                found.push(sequence.clone());
                for _ in 0..self.rng.usize(1..=if rule.cure == hazard::Cure::WaitStates { 1 } else { 7 }) {
                    sequence.insert(self.rng.usize(1..sequence.len()), self.any());
                }
                found.push(sequence);
            }
        }
        found
    }
}
