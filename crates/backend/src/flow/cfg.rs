//! The edges between a function's blocks, and its loops.

use rustc_hash::FxHashMap;

use crate::{
    Error, Result,
    ir::{Function, Kind, SymbolId},
};

/// A function's control flow. Blocks that the entry does not lead to have no edges.
#[derive(Clone, Debug)]
pub struct Cfg {
    /// By block.
    pub successors: Vec<Vec<usize>>,
    /// By block.
    pub predecessors: Vec<Vec<usize>>,
    /// The blocks that can run, each before its successors except along the back edges of loops.
    pub order: Vec<usize>,
    /// Each block's position in `order`, or `usize::MAX`.
    pub ranks: Vec<usize>,
}

impl Cfg {
    /// The control flow of `function`, or why it cannot be known.
    pub fn of(function: &Function) -> Result<Self> {
        let labels = function
            .blocks
            .iter()
            .enumerate()
            .flat_map(|(index, block)| block.labels.iter().map(move |&label| (label, index)));
        let labels: FxHashMap<SymbolId, usize> = labels.collect();
        let count = function.blocks.len();
        let mut cfg = Self {
            successors: vec![Vec::new(); count],
            predecessors: vec![Vec::new(); count],
            order: Vec::new(),
            ranks: vec![usize::MAX; count],
        };
        let (mut is_seen, mut path) = (vec![false; count], vec![(0, 0)]);
        is_seen[0] = true;
        cfg.successors[0] = successors(function, &labels, 0)?;
        // The furthest successor is visited first, which keeps the order near the layout's.
        while let Some((block, visited)) = path.last_mut() {
            let Some(&next) = cfg.successors[*block].iter().rev().nth(*visited) else {
                cfg.order.push(*block);
                path.pop();
                continue;
            };
            *visited += 1;
            cfg.predecessors[next].push(*block);
            if !std::mem::replace(&mut is_seen[next], true) {
                cfg.successors[next] = successors(function, &labels, next)?;
                path.push((next, 0));
            }
        }
        cfg.order.reverse();
        cfg.order.iter().enumerate().for_each(|(rank, &block)| cfg.ranks[block] = rank);
        let mut taken = function.taken_labels.iter().filter_map(|label| labels.get(label));
        if let Some(&block) = taken.find(|&&block| !cfg.reaches(block) || function.kernel.is_none()) {
            let origin = function.blocks[block].ops.first().map_or(function.origin, |op| op.origin);
            return Err(Error::at(
                origin,
                "the address of this code is taken, but it is neither a function nor in a kernel's jump table",
            ));
        }
        Ok(cfg)
    }

    /// Whether the entry leads to `block`.
    pub fn reaches(&self, block: usize) -> bool {
        self.ranks[block] != usize::MAX
    }

    /// For each rank, the last rank that has a back edge to it, or `None`.
    fn loop_ends(&self) -> impl Iterator<Item = Option<usize>> {
        self.order.iter().enumerate().map(|(rank, &block)| {
            self.predecessors[block].iter().map(|&it| self.ranks[it]).filter(|&it| it >= rank).max()
        })
    }

    /// For each block, how many loops it lies in.
    pub fn loop_depths(&self) -> Vec<u32> {
        let (mut depths, mut open) = (vec![0; self.ranks.len()], Vec::new());
        for (rank, end) in self.loop_ends().enumerate() {
            open.retain(|&end| end >= rank);
            open.extend(end);
            depths[self.order[rank]] = open.len() as u32;
        }
        depths
    }

    /// For each rank, the last rank of the loops around it. No later block leads back to it.
    pub fn horizons(&self) -> Vec<usize> {
        let mut furthest = 0;
        let mut horizons: Vec<usize> = self
            .loop_ends()
            .enumerate()
            .map(|(rank, end)| {
                furthest = end.unwrap_or(rank).max(furthest);
                furthest
            })
            .collect();
        for rank in (0..horizons.len()).rev() {
            horizons[rank] = horizons[horizons[rank]];
        }
        horizons
    }
}

fn successors(function: &Function, labels: &FxHashMap<SymbolId, usize>, index: usize) -> Result<Vec<usize>> {
    let block = &function.blocks[index];
    let mut found = Vec::new();
    if let Some(op) = block.ops.last().filter(|op| op.kind().ends_block() && op.kind() != Kind::End) {
        match op.target().map(|label| labels.get(&label)) {
            Some(Some(&target)) => found.push(target),
            Some(None) => return Err(Error::at(op.origin, "this branch does not go to a label of its own function")),
            None if op.kind() == Kind::SetPc => {
                found.extend(function.taken_labels.iter().filter_map(|label| labels.get(label)))
            }
            None => {
                return Err(Error::at(op.origin, "a branch in code that passes change needs a label, not a distance"));
            }
        }
        if found.is_empty() && function.kernel.is_some() {
            return Err(Error::at(op.origin, "where this jump goes is known only at run time"));
        }
    }
    if block.falls_through() {
        let last = function.blocks[..=index].iter().rev().find_map(|block| block.ops.last());
        let may_not_return = || last.is_some_and(|op| op.kind() == Kind::Call || op.name() == "s_trap");
        let origin = || last.map_or(function.origin, |op| op.origin);
        if !block.tail.iter().all(|piece| piece.alignment().is_some()) && !may_not_return() {
            return Err(Error::at(origin(), "execution runs on into data after this, which passes cannot follow"));
        } else if index + 1 < function.blocks.len() {
            found.push(index + 1);
        } else if !may_not_return() {
            return Err(Error::at(origin(), "execution runs off the end of the function; is s_endpgm missing?"));
        }
    }
    found.sort_unstable();
    found.dedup();
    Ok(found)
}
