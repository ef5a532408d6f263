//! Unrolling loops of one block, whose trip count follows from constants.
//!
//! The count is found by running the loop's scalar instructions. A short loop is unrolled whole. A longer one with a
//! small body is unrolled by a factor of its count, so that the branches between the copies can go.

use super::constants;
use crate::{
    Result,
    driver::Context,
    flow::Liveness,
    ir::{Function, Kind},
};

/// The most instructions in a loop that is unrolled whole.
const MOST_WHOLE: usize = 128;
/// The most instructions in the body of a loop that stays one.
const MOST_BODY: usize = 64;
const MOST_TRIPS: usize = 4096;

pub(super) fn run(function: &mut Function, _: &Context) -> Result {
    let cfg = function.cfg()?;
    let is_small_loop =
        |&block: &usize| cfg.successors[block].contains(&block) && function.blocks[block].ops.len() <= MOST_WHOLE;
    let loops: Vec<usize> = cfg.order.iter().copied().filter(is_small_loop).collect();
    if loops.is_empty() || function.is_modal() {
        return Ok(());
    }
    let states = constants::solve(function, &cfg, &Liveness::of(function, &cfg));
    for block in loops {
        let mut entries = cfg.predecessors[block].iter().filter(|&&earlier| earlier != block);
        let (Some(&entry), None) = (entries.next(), entries.next()) else { continue };
        let (Some(mut known), [body @ .., branch]) = (states[entry].clone(), &function.blocks[block].ops[..]) else {
            continue;
        };
        function.blocks[entry].ops.iter().for_each(|op| known.pass(function, op));
        let mut goes_on = std::iter::repeat_with(|| {
            body.iter().for_each(|op| known.pass(function, op));
            known.decides(branch)
        });
        let Some((last, Some(false))) = (0..MOST_TRIPS).zip(&mut goes_on).find(|&(_, goes_on)| goes_on != Some(true))
        else {
            continue;
        };
        let trips = last + 1;
        let size = body.len();
        let partial = [8, 4, 2].into_iter().find(|factor| trips % factor == 0 && factor * size <= MOST_BODY);
        let Some(factor) = (trips * size <= MOST_WHOLE).then_some(trips).or(partial) else { continue };
        if body.iter().all(|op| op.kind() != Kind::Call) {
            let copies = body.iter().cycle().take(factor * size).chain((factor < trips).then_some(branch));
            function.blocks[block].ops = copies.cloned().collect();
        }
    }
    Ok(())
}
