//! Values: the writes and reads of a unit that belong together.

use super::{Cfg, LiveSet, Liveness};
use crate::ir::{Function, Unit};

/// A partition of a function's accesses. Two are in one web if a read can see both, or one sees the other.
pub struct Webs {
    parents: Vec<u32>,
    /// For each access, the web that it reads and the web that it writes.
    sides: Vec<[u32; 2]>,
    /// The webs of the values that the function starts with.
    pub at_entry: Vec<u32>,
}

impl Webs {
    /// The webs of `function`.
    pub fn of(function: &Function, cfg: &Cfg, liveness: &Liveness) -> Self {
        let mut webs = Self { parents: Vec::new(), sides: vec![[0; 2]; liveness.access_count()], at_entry: Vec::new() };
        let mut firsts = vec![0; function.blocks.len()];
        for &block in &cfg.order {
            firsts[block] = webs.parents.len() as u32;
            webs.parents.extend(firsts[block]..firsts[block] + liveness.live_in(block).len() as u32);
        }
        webs.at_entry = (0..liveness.live_in(0).len() as u32).collect();
        let mut live = LiveSet::new(function);
        let mut current = vec![0; function.virtuals.unit_count()];
        for &block in &cfg.order {
            live.reset(liveness.live_in(block).iter().copied());
            liveness.live_in(block).iter().zip(firsts[block]..).for_each(|(unit, web)| current[unit.index()] = web);
            for index in 0..function.blocks[block].ops.len() {
                for (access, number) in
                    liveness.accesses(block, index).iter().zip(liveness.access_number(block, index)..)
                {
                    let before = if access.live_before { current[access.unit.index()] } else { webs.add() };
                    let after = if access.covers && (access.live_before || access.reads) { webs.add() } else { before };
                    current[access.unit.index()] = after;
                    webs.sides[number] = [before, after];
                }
                live.pass(liveness.accesses(block, index));
            }
            for &next in &cfg.successors[block] {
                for (unit, web) in
                    liveness.live_in(next).iter().zip(firsts[next]..).filter(|&(unit, _)| live.contains(*unit))
                {
                    webs.join(current[unit.index()], web);
                }
            }
        }
        webs
    }

    fn add(&mut self) -> u32 {
        self.parents.push(self.parents.len() as u32);
        self.parents.len() as u32 - 1
    }

    /// Every web's number is below this.
    pub fn count(&self) -> usize {
        self.parents.len()
    }

    /// The number that stands for all the webs that have been joined with `web`.
    pub fn root(&mut self, mut web: u32) -> u32 {
        while self.parents[web as usize] != web {
            self.parents[web as usize] = self.parents[self.parents[web as usize] as usize];
            web = self.parents[web as usize];
        }
        web
    }

    /// Makes two webs one.
    pub fn join(&mut self, a: u32, b: u32) {
        let a = self.root(a);
        let b = self.root(b);
        self.parents[a.max(b) as usize] = a.min(b);
    }

    /// The webs that an instruction reads and writes of `unit`, unless liveness does not list that.
    pub fn sides(&self, liveness: &Liveness, block: usize, index: usize, unit: Unit) -> Option<[u32; 2]> {
        let position = liveness.accesses(block, index).iter().position(|access| access.unit == unit)?;
        Some(self.sides[liveness.access_number(block, index) + position])
    }
}
