//! Linear scan, in which a register is free during the holes of its holder's range.

use std::{cmp::Reverse, ops::Range};

use super::request::{Item, Puzzle, Solution};

/// For each register, the slots that have been given out and are not yet past, each with its holder.
struct Holdings(Vec<Vec<(Range<u32>, usize)>>);

impl Holdings {
    /// The positions in the scan of those that are in the way of `item` at `home`.
    fn rivals<'a>(&'a self, puzzle: &'a Puzzle<'_>, item: &'a Item, home: u32) -> impl Iterator<Item = usize> {
        puzzle.segments(item).flat_map(move |(dword, range)| {
            let held = &self.0[(home + dword) as usize];
            let first = held.partition_point(|(held, _)| held.start >= range.end);
            held[first..].iter().take_while(move |(held, _)| held.end > range.start).map(|&(_, holder)| holder)
        })
    }

    /// The latest come first, so that the past can be dropped from the end.
    fn give(&mut self, puzzle: &Puzzle<'_>, item: &Item, home: u32, holder: usize) {
        for (dword, range) in puzzle.segments(item).collect::<Vec<_>>().into_iter().rev() {
            let held = &mut self.0[(home + dword) as usize];
            while held.pop_if(|(held, _)| held.end <= item.start).is_some() {}
            held.insert(held.partition_point(|(held, _)| held.start > range.start), (range, holder));
        }
    }
}

pub(super) fn solve(puzzle: &Puzzle<'_>) -> Solution {
    let mut order = puzzle.items.clone();
    order.sort_unstable_by_key(|item| (item.start, Reverse(item.span.count), item.index));
    let fixed = puzzle.occupancy();
    let mut holdings = Holdings(vec![Vec::new(); 256]);
    let mut homes = vec![None; puzzle.requests.len()];
    let mut spills = Vec::new();
    let mut top = 0;
    for (position, item) in order.iter().enumerate() {
        let candidates = puzzle.candidates(item, &fixed);
        let hints = puzzle.hints(item, &homes, top).filter(|&hint| candidates.contains(hint));
        let free = hints.chain(candidates.iter()).find(|&home| holdings.rivals(puzzle, item, home).next().is_none());
        // The place whose holders go on longest, if they all outlast this one.
        let soonest_end = |home| {
            holdings
                .rivals(puzzle, item, home)
                .map(|rival| if order[rival].resident { 0 } else { order[rival].end })
                .min()
        };
        let contested = || {
            candidates
                .iter()
                .filter_map(|home| Some((soonest_end(home)?, home)))
                .max()
                .filter(|&(end, _)| end > if item.resident { 0 } else { item.end })
        };
        let Some(home) = free.or_else(|| Some(contested()?.1)) else {
            spills.push(item.index);
            continue;
        };
        for rival in holdings.rivals(puzzle, item, home).collect::<Vec<_>>() {
            let Some(lost) = homes[order[rival].index].take() else { continue };
            holdings.0[lost as usize..][..order[rival].span.count as usize]
                .iter_mut()
                .for_each(|held| held.retain(|&(_, holder)| holder != rival));
            spills.push(order[rival].index);
        }
        holdings.give(puzzle, item, home, position);
        homes[item.index] = Some(home);
        top = top.max(home + item.span.count);
    }
    Solution { homes: homes.into_iter().enumerate().filter_map(|(index, home)| Some((index, home?))).collect(), spills }
}
