//! A puzzle as a formula for a SAT solver.
//!
//! There is a variable for each place at which each virtual register could start. Every register must have a place, and
//! no two dwords that are live at once may be in one physical register. Nothing says that a register has only one
//! place: any of those that a model gives it will do. A bound on the count then only rules places out, so the solver
//! keeps what it has learnt as the bound comes down.

use std::collections::BTreeSet;

use batsat::{Callbacks, ClauseKind, Lit, Solver, SolverInterface, SolverOpts, lbool};

use super::request::{Puzzle, Solution};

/// A larger formula is not built. Each clause takes about 50 bytes.
const MOST_CLAUSES: usize = 5_000_000;

/// The conflicts that the solver may still meet. Unlike time, that gives the same answer on every machine.
struct Budget(u64);

impl Callbacks for Budget {
    fn on_new_clause(&mut self, _: &[Lit], kind: ClauseKind) {
        if kind == ClauseKind::Learnt {
            self.0 = self.0.saturating_sub(1);
        }
    }

    fn stop(&self) -> bool {
        self.0 == 0
    }
}

pub(super) enum Answer {
    Found(Solution),
    Impossible,
    /// The budget ran out.
    Unknown,
}

/// The places of one virtual register.
struct Places {
    index: usize,
    width: u32,
    /// By first register.
    literals: Vec<Option<Lit>>,
}

/// Two items that collide if the second starts `distance` registers above the first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Collision {
    first: usize,
    second: usize,
    distance: i32,
}

/// A dword of an item, and the slots for which it is live.
struct Stay {
    item: usize,
    dword: i32,
    start: u32,
    end: u32,
}

/// `None` if there are more than `most`.
fn collisions(puzzle: &Puzzle<'_>, most: usize) -> Option<BTreeSet<Collision>> {
    let mut stays = Vec::new();
    for (item, contents) in puzzle.items.iter().enumerate() {
        let stay = |(dword, range): (u32, std::ops::Range<u32>)| Stay {
            item,
            dword: dword as i32,
            start: range.start,
            end: range.end,
        };
        stays.extend(puzzle.segments(contents).map(stay));
    }
    stays.sort_by_key(|stay| stay.start);
    let mut live: Vec<&Stay> = Vec::new();
    let mut found = BTreeSet::new();
    for stay in &stays {
        live.retain(|earlier| earlier.end > stay.start);
        for &earlier in live.iter().filter(|earlier| earlier.item != stay.item) {
            let [first, second] = if earlier.item < stay.item { [earlier, stay] } else { [stay, earlier] };
            found.insert(Collision { first: first.item, second: second.item, distance: first.dword - second.dword });
        }
        if found.len() > most {
            return None;
        }
        live.push(stay);
    }
    Some(found)
}

pub(super) struct Formula {
    solver: Solver<Budget>,
    items: Vec<Places>,
}

impl Formula {
    /// The solutions within `most` registers, unless that formula is too large. The search starts near `hint`.
    pub fn new(puzzle: &Puzzle<'_>, most: u32, hint: &Solution, budget: u64) -> Option<Self> {
        let collisions = collisions(puzzle, MOST_CLAUSES / most.max(1) as usize)?;
        let mut hinted = vec![None; puzzle.requests.len()];
        hint.homes.iter().for_each(|&(index, home)| hinted[index] = Some(home));

        let mut solver = Solver::new(SolverOpts::default(), Budget(budget));
        let fixed = puzzle.occupancy();
        let mut items = Vec::new();
        for item in &puzzle.items {
            let mut literals = vec![None; most as usize];
            for home in puzzle.candidates(item, &fixed).iter().filter(|home| home + item.span.count <= most) {
                let preference = if hinted[item.index] == Some(home) { lbool::TRUE } else { lbool::UNDEF };
                literals[home as usize] = Some(Lit::new(solver.new_var(preference, true), true));
            }
            solver.add_clause_reuse(&mut literals.iter().flatten().copied().collect());
            items.push(Places { index: item.index, width: item.span.count, literals });
        }
        let mut clause = Vec::new();
        for Collision { first, second, distance } in collisions {
            for (home, &own) in items[first].literals.iter().enumerate() {
                let other =
                    home.checked_add_signed(distance as isize).and_then(|home| *items[second].literals.get(home)?);
                if let Some((own, other)) = own.zip(other) {
                    clause.clear();
                    clause.extend([!own, !other]);
                    solver.add_clause_reuse(&mut clause);
                }
            }
        }
        Some(Self { solver, items })
    }

    /// Looks for a solution within `most` registers, which is no more than any earlier call allowed.
    pub fn solve_within(&mut self, most: u32) -> Answer {
        for places in &self.items {
            let first_beyond = (most + 1).saturating_sub(places.width) as usize;
            for &literal in places.literals.iter().skip(first_beyond).flatten() {
                self.solver.add_clause_reuse(&mut vec![!literal]);
            }
        }
        let verdict = self.solver.solve_limited(&[]);
        if verdict == lbool::FALSE {
            return Answer::Impossible;
        } else if verdict != lbool::TRUE {
            return Answer::Unknown;
        }
        let is_chosen =
            |literal: &Option<Lit>| literal.is_some_and(|literal| self.solver.value_lit(literal) == lbool::TRUE);
        let home = |places: &Places| {
            let home = places.literals.iter().position(is_chosen).expect("a clause gives each register a place");
            (places.index, home as u32)
        };
        Answer::Found(Solution { homes: self.items.iter().map(home).collect(), spills: Vec::new() })
    }

    pub fn budget_left(&self) -> u64 {
        self.solver.cb().0
    }
}
