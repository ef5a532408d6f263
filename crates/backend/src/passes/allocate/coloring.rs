//! Colouring the interference graph in order of priority.
//!
//! Ranges of several registers, each with its own life, defeat the usual test for an easy node. So a few orders are
//! tried, and the one that needs the fewest registers wins. If none fits, the order is by weight for each slot held,
//! and what then finds no colour is spilled.

use std::cmp::Reverse;

use super::request::{Item, Puzzle, Solution};

type Priority = fn(&Item) -> (u64, u64);

fn colour(puzzle: &Puzzle<'_>, order: &[Item]) -> Solution {
    let mut occupancy = puzzle.occupancy();
    let mut homes = vec![None; puzzle.requests.len()];
    let mut solution = Solution::default();
    let mut top = 0;
    for item in order {
        let candidates = puzzle.candidates(item, &occupancy);
        let Some(home) = puzzle.hints(item, &homes, top).find(|&hint| candidates.contains(hint)).or(candidates.first())
        else {
            solution.spills.push(item.index);
            continue;
        };
        puzzle.segments(item).for_each(|(dword, range)| occupancy.take(range, home + dword));
        homes[item.index] = Some(home);
        top = top.max(home + item.span.count);
        solution.homes.push((item.index, home));
    }
    solution
}

pub(super) fn solve(puzzle: &Puzzle<'_>) -> Solution {
    let priorities: [Priority; 3] = [
        |item| (item.span.count.into(), (u32::MAX - item.start).into()),
        |item| (item.area, 0),
        |item| (item.span.count.into(), item.area),
    ];
    let mut order = puzzle.items.clone();
    let mut best: Option<Solution> = None;
    for priority in priorities {
        order.sort_unstable_by_key(|item| (Reverse(priority(item)), item.index));
        let solution = colour(puzzle, &order);
        if solution.spills.is_empty() && best.as_ref().is_none_or(|best| puzzle.extent(&solution) < puzzle.extent(best))
        {
            best = Some(solution);
        }
        if best.as_ref().is_some_and(|best| puzzle.extent(best) <= puzzle.least) {
            break;
        }
    }
    best.unwrap_or_else(|| {
        let worth = |item: &Item| {
            if item.resident { f32::INFINITY } else { puzzle.requests[item.index].weight / item.area.max(1) as f32 }
        };
        order.sort_by(|a, b| worth(b).total_cmp(&worth(a)));
        colour(puzzle, &order)
    })
}
