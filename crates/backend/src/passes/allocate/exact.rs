//! The exact allocator.
//!
//! It starts from what colouring finds, and asks a solver for a solution with fewer registers until there is none. The
//! invariant is that it always holds a valid solution that is no worse than colouring's, so it can stop at any time.
//! Its answer is about the code as it is: it splits no range and moves no instruction. Where no solution fits without a
//! spill, colouring chooses what to spill, and the answer is about the code with those spills.

use std::{fmt::Write, sync::Mutex};

use wavetank_isa::{Target, WaveSize};
use wavetank_system::lock;

use super::{
    allocate, coloring,
    request::{Puzzle, Solution},
    sat::{Answer, Formula},
};
use crate::{
    Result,
    driver::{Goal, Job},
    ir::Class,
};

/// What came of one class.
#[derive(Clone, Copy, Default)]
struct Outcome {
    /// What colouring needs, unless it would spill.
    by_coloring: Option<u32>,
    count: u32,
    /// No solution has fewer registers than this.
    proved_least: u32,
}

/// The search in one function.
struct Search {
    goal: Goal,
    target: Target,
    wave: WaveSize,
    budget: u64,
    /// By class, from the last round.
    outcomes: [Outcome; 3],
}

impl Search {
    /// The waves on each SIMD, with so many vector and accumulation registers.
    fn waves(&self, vgprs: u32, agprs: u32) -> u32 {
        let total = if agprs == 0 { vgprs } else { vgprs.max(1).next_multiple_of(4) + agprs };
        self.target.waves_with_vgprs(self.wave, total)
    }

    /// The count to try next, given that `count` can be done. `None` if the goal asks for no fewer.
    fn next_bound(&self, class: Class, count: u32) -> Option<u32> {
        // Accumulation registers are allocated first, and the fewer they are, the more room there is for the others.
        let agprs = self.outcomes[Class::Agpr as usize].count;
        match (self.goal, class) {
            (Goal::Fewest, _) | (Goal::Occupancy, Class::Agpr) => count.checked_sub(1),
            (Goal::Occupancy, Class::Sgpr) => None,
            (Goal::Occupancy, Class::Vgpr) => {
                (0..count).rev().find(|&fewer| self.waves(fewer, agprs) > self.waves(count, agprs))
            }
        }
    }

    fn solve(&mut self, puzzle: &Puzzle<'_>) -> Solution {
        let mut best = coloring::solve(puzzle);
        if !best.spills.is_empty() {
            best = puzzle.former_solution().unwrap_or(best);
        }
        let by_coloring = best.spills.is_empty().then(|| puzzle.extent(&best));
        let mut proved_least = puzzle.least;
        let mut bound = by_coloring.map_or(Some(puzzle.limit), |count| self.next_bound(puzzle.class, count));
        let first_bound = bound.filter(|&bound| bound >= proved_least);
        if let Some(mut formula) = first_bound.and_then(|bound| Formula::new(puzzle, bound, &best, self.budget)) {
            while let Some(most) = bound.filter(|&bound| bound >= proved_least) {
                match formula.solve_within(most) {
                    Answer::Found(better) => best = better,
                    Answer::Impossible => proved_least = most + 1,
                    Answer::Unknown => break,
                }
                bound = self.next_bound(puzzle.class, puzzle.extent(&best)).filter(|_| best.spills.is_empty());
            }
            self.budget = formula.budget_left();
        }
        self.outcomes[puzzle.class as usize] = Outcome { by_coloring, count: puzzle.extent(&best), proved_least };
        best
    }

    fn describe_count(&self, class: Class) -> String {
        let Outcome { by_coloring, count, proved_least } = self.outcomes[class as usize];
        let before = by_coloring.map_or("colouring spills".to_owned(), |before| format!("colouring: {before}"));
        let standing = if proved_least >= count {
            "proved the fewest".to_owned()
        } else {
            format!("the best found within the budget, and at least {proved_least} are needed")
        };
        format!("{count} {}s ({before}), {standing}", class.name())
    }

    fn describe_occupancy(&self) -> String {
        let [_, vectors, accumulators] = self.outcomes;
        let waves = self.waves(vectors.count, accumulators.count);
        let before = vectors.by_coloring.zip(accumulators.by_coloring).map(|(vgprs, agprs)| self.waves(vgprs, agprs));
        let before = before.map_or("colouring spills".to_owned(), |before| format!("colouring: {before}"));
        let standing = if waves == self.target.info().waves_per_simd {
            "the most that the GPU holds"
        } else if self.waves(vectors.proved_least, accumulators.proved_least) == waves {
            "and it is proved that more would need a spill"
        } else {
            "the best found within the budget"
        };
        format!("{waves} waves on each SIMD ({before}), {standing}")
    }

    fn describe(&self) -> String {
        let is_used = |class: &Class| self.goal == Goal::Fewest && self.outcomes[*class as usize].count > 0;
        let counts = Class::ALL.into_iter().filter(is_used).map(|class| self.describe_count(class));
        counts.chain([self.describe_occupancy()]).collect::<Vec<_>>().join("; ")
    }
}

pub(in crate::passes) fn exactly(job: &mut Job<'_>) -> Result {
    let goal = job.settings.smt_allocation.unwrap_or(Goal::Fewest);
    let budget = job.settings.smt_budget;
    let remarks = Mutex::new(Vec::new());
    job.each_function(|function, context| {
        let mut search =
            Search { goal, target: function.target, wave: function.wave, budget, outcomes: Default::default() };
        let mut has_run = false;
        allocate(function, context.limits, |puzzle| {
            has_run = true;
            search.solve(puzzle)
        })?;
        let spills: u32 = function.kernel.iter().flat_map(|kernel| &kernel.spills).map(|spill| spill.width).sum();
        let spilled = if spills == 0 { String::new() } else { format!("with {spills} registers spilled, ") };
        lock(&remarks).extend(has_run.then(|| (function.symbol, spilled + &search.describe())));
        Ok(())
    })?;
    let mut remarks = std::mem::take(&mut *lock(&remarks));
    remarks.sort();
    for (symbol, remark) in remarks {
        let _ = writeln!(job.remarks, "{}: {remark}", job.module.name(symbol));
    }
    Ok(())
}

#[cfg(test)]
mod tests;
