//! Takes one wait, barrier, `s_nop` or `s_wait_alu` at a time out of the corpus, and sees whether a check notices.
//!
//! Each mutant's verdict, with what covers it if it is harmless, is written to `target/xtask/mutation/verdicts.txt`.

mod launch;
mod mutant;

use std::fs;

use anyhow::{Result, ensure};
use wavetank_isa::Target;

use self::{
    launch::Runner,
    mutant::{Case, Kind, Mutant, Outcome, Verdict},
};
use super::Session;
use crate::{corpus, tools};

/// Of each kind.
const SAMPLE: usize = 150;
const LEAST: f64 = 95.0;
/// Lower, since a few barriers separate no conflict, and a sample of one kind is small.
const LEAST_OF_A_KIND: f64 = 88.0;

fn percent(part: usize, whole: usize) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

/// Fails if less than `least` percent of the mutants that are not harmless are caught.
fn score(verdicts: &[Verdict], least: f64) -> Result<String> {
    use Verdict::*;
    let [check, strict, run, covered, idle, missed] =
        [CaughtByCheck, CaughtByStrictCheck, CaughtByRun, Covered, NeverExecuted, Missed]
            .map(|verdict| verdicts.iter().filter(|&&given| given == verdict).count());
    let all = verdicts.len();
    let caught = check + strict + run;
    let share = percent(caught, caught + missed);
    let text = format!(
        "{all} mutants; caught {check} by check, {strict} by --strict, {run} by a run; {covered} covered, {idle} never \
         executed, {missed} missed; {:.1}% raw, {share:.1}% without the harmless",
        percent(caught, all)
    );
    ensure!(share >= least, "{text}");
    Ok(text)
}

/// The waits that only gfx1250 has, and its barriers, in the cases that are written for them. All are always tried.
const GFX1250S_OWN: [&str; 4] = ["s_wait_asynccnt", "s_wait_tensorcnt", "s_wait_xcnt", "s_barrier_wait"];

fn is_of_gfx1250s_own(mutant: &Mutant) -> bool {
    let case = mutant.case.folder.file_name().unwrap_or_default().to_string_lossy();
    case.starts_with("cdna5_") && GFX1250S_OWN.contains(&mutant.inst().name())
}

pub fn run(session: &mut Session) -> Result<()> {
    let corpus = corpus::cases()?;
    let mut cases = Vec::new();
    for manifest in tools::files(&corpus, "json")? {
        for target in Target::ALL {
            cases.extend(Case::read(&manifest.with_file_name(""), target)?);
        }
    }
    let mut mutants: Vec<Mutant> = Vec::new();
    for kind in Kind::ALL {
        let all = cases.iter().flat_map(Case::mutants).filter(|mutant| mutant.kind == kind);
        let (always, others): (Vec<_>, Vec<_>) = all.partition(is_of_gfx1250s_own);
        mutants.extend(always);
        mutants.extend(session.sample(others, SAMPLE));
    }
    let mut outcomes: Vec<Outcome> = tools::parallel(&mutants, Mutant::judge).into_iter().collect::<Result<_>>()?;
    let runner = Runner::new()?;
    for target in Target::ALL {
        let is_open = |(mutant, outcome): &(&Mutant, &mut Outcome)| {
            let can_order_memory = matches!(mutant.kind, Kind::Wait | Kind::Barrier);
            mutant.case.target == target && can_order_memory && matches!(outcome.0, Verdict::Covered | Verdict::Missed)
        };
        runner.judge(target, mutants.iter().zip(&mut outcomes).filter(is_open).collect())?;
    }

    let line =
        |(mutant, (verdict, grounds)): (&Mutant, &Outcome)| format!("{verdict:?}\t{}\t{grounds}\n", mutant.title());
    fs::write(
        tools::cache("mutation")?.join("verdicts.txt"),
        mutants.iter().zip(&outcomes).map(line).collect::<String>(),
    )?;
    // Those that are always tried would bias the sample.
    let drawn = || mutants.iter().zip(&outcomes).filter(|(mutant, _)| !is_of_gfx1250s_own(mutant));
    for kind in Kind::ALL {
        let of_kind = drawn().filter(|(mutant, _)| mutant.kind == kind);
        session.record(kind.name(), score(&of_kind.map(|(_, outcome)| outcome.0).collect::<Vec<_>>(), LEAST_OF_A_KIND));
    }
    for name in GFX1250S_OWN {
        let own = mutants
            .iter()
            .zip(&outcomes)
            .filter(|(mutant, _)| is_of_gfx1250s_own(mutant) && mutant.inst().name() == name);
        let verdicts: Vec<_> = own.map(|(_, outcome)| outcome.0).collect();
        session.record(format!("{name} in gfx1250's cases"), score(&verdicts, LEAST_OF_A_KIND));
    }
    session.record("every kind", score(&drawn().map(|(_, outcome)| outcome.0).collect::<Vec<_>>(), LEAST));
    Ok(())
}
