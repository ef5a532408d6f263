//! The hazard table against `llc`'s hazard passes, on generated sequences, in both directions.
//!
//! - What `llc` has padded breaks no rule.
//! - With any one wait state or wait of its padding taken away, it breaks one.

pub(super) mod generate;
mod mir;
mod settled;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use fastrand::Rng;
use wavetank_analysis::{Analysis, Block, Graph, Hazard};
use wavetank_isa::{
    Field, Inst, Target,
    hazard::{self, AluCounter, Cure},
};

use self::{generate::Sequences, mir::Padded};
use super::Session;
use crate::{llvm::Machine, tools};

fn straight(insts: Vec<Inst>) -> Graph {
    Graph::kernel(vec![Block::new(insts, vec![])])
}

fn hazards(insts: Vec<Inst>) -> Vec<Hazard> {
    Analysis::new(&straight(insts)).hazards(|rule| rule.is_in_llvm)
}

/// How the table and `llc` differ on one sequence.
enum Difference {
    /// `llc`'s padding leaves this.
    OnlyTable(Hazard),
    /// Some of the padding at this index cures nothing.
    OnlyLlc(usize),
}

/// Each way to make one piece of padding a little weaker.
fn weakenings(padding: &Inst) -> Vec<Vec<Inst>> {
    let drained: Vec<_> = AluCounter::ALL.into_iter().filter(|counter| counter.is_drained_by(padding)).collect();
    let without = |&dropped: &AluCounter| {
        let cures: Vec<_> = drained.iter().filter(|&&it| it != dropped).map(|&it| (Cure::Drain(it), 1)).collect();
        Cure::instructions(&cures, padding)
    };
    match padding.field(Field::Simm16) {
        Some(_) if !drained.is_empty() => drained.iter().map(without).collect(),
        Some(count) => vec![Cure::instructions(&[(Cure::WaitStates, count as u8)], padding)],
        None => vec![Vec::new()],
    }
}

/// Compares one padded sequence, and adds the rules that its padding bears out.
fn compare(padded: &[Padded], confirmed: &mut BTreeSet<&'static str>) -> Result<(), Difference> {
    let insts: Vec<Inst> = padded.iter().map(|it| it.inst).collect();
    if let Some(&hazard) = hazards(insts.clone()).first() {
        return Err(Difference::OnlyTable(hazard));
    }
    for (index, padding) in padded.iter().enumerate().filter(|(_, it)| it.is_added) {
        for weaker in weakenings(&padding.inst) {
            let found = hazards([&insts[..index], &weaker, &insts[index + 1..]].concat());
            if found.is_empty() {
                return Err(Difference::OnlyLlc(index));
            }
            confirmed.extend(found.iter().map(|hazard| hazard.rule.name));
        }
    }
    Ok(())
}

fn listing(padded: &[Padded]) -> String {
    padded.iter().map(|it| format!("    {} {}\n", if it.is_added { '+' } else { ' ' }, it.inst)).collect()
}

fn check(machine: Machine, seed: u64, full: bool) -> Result<String> {
    let (per_rule, random_pairs) = if full { (60, 12_000) } else { (6, 800) };
    let mut rng = Rng::with_seed(seed);
    let pool = generate::pool(&mut rng, &generate::specimens(machine)?, 12, !full);
    let lines = mir::lines(machine, &pool)?;
    ensure!(lines.len() * 10 >= pool.len() * 8, "llc takes only {} of {} instructions", lines.len(), pool.len());

    let rules: Vec<_> = hazard::rules(machine.target, machine.wave).iter().filter(|rule| rule.is_in_llvm).collect();
    let mut draw = Sequences::new(&lines, rng);
    let mut sequences: Vec<_> = rules.iter().flat_map(|rule| draw.breaking(rule, per_rule)).collect();
    sequences.extend((0..random_pairs).map(|_| vec![draw.any(), draw.any()]));
    // Real code would have a wait in such a sequence, which ends most hazards.
    let lacks_wait = |insts| !Analysis::new(&straight(insts)).missing_waits().is_empty();
    sequences.retain(|sequence| !lacks_wait(sequence.iter().map(|line| line.inst).collect()));

    let mut confirmed = BTreeSet::new();
    let mut differences = BTreeMap::<_, Vec<_>>::new();
    let padded = mir::pad(machine, &sequences)?;
    let mut settled = BTreeMap::<_, usize>::new();
    for padded in &padded {
        let Err(difference) = compare(padded, &mut confirmed) else { continue };
        let title = match (settled::cause(&difference, padded), difference) {
            (Some(cause), _) => {
                *settled.entry(cause).or_default() += 1;
                continue;
            }
            (None, Difference::OnlyTable(hazard)) => format!("only the table has {}", hazard.rule.name),
            (None, Difference::OnlyLlc(index)) => format!("only llc needs all of `{}`", padded[index].inst),
        };
        differences.entry(title).or_default().push(padded);
    }
    let describe = |(difference, cases): (&String, &mut Vec<&Vec<Padded>>)| {
        cases.sort_by_key(|case| case.len());
        let examples: Vec<_> = cases.iter().take(3).map(|case| listing(case)).collect();
        format!("\n  {} times, {difference}:\n{}", cases.len(), examples.join("    --\n"))
    };
    let unmet: Vec<_> = rules.iter().map(|rule| rule.name).filter(|name| !confirmed.contains(name)).collect();
    ensure!(differences.is_empty(), "{}", differences.iter_mut().map(describe).collect::<String>());
    ensure!(!full || unmet.is_empty(), "no sequence bears out {}", unmet.join(", "));
    let mnemonics: BTreeSet<_> = sequences.iter().flatten().map(|line| line.inst.name()).collect();
    Ok(format!(
        "{} sequences of {} mnemonics, of which llc pads {}; they bear out {} of {} rules; known differences: {settled:?}",
        sequences.len(),
        mnemonics.len(),
        padded.iter().filter(|padded| padded.iter().any(|it| it.is_added)).count(),
        confirmed.len(),
        rules.len()
    ))
}

pub fn run(session: &mut Session) -> Result<()> {
    tools::require_llvm()?;
    let machines = session.sample(Target::ALL.into_iter().flat_map(Machine::of).collect(), 5);
    let seed = session.seed;
    let full = session.full;
    for (machine, result) in machines.iter().zip(tools::parallel(&machines, |&machine| check(machine, seed, full))) {
        session.record(format!("{} wave{}", machine.target, machine.wave.lanes()), result);
    }
    Ok(())
}
