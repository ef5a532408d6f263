//! Where each of a function's blocks can go on.

use rustc_hash::FxHashMap;
use wavetank_analysis::Cfg;
use wavetank_isa::Opcode;

use crate::{
    Error, Result,
    ir::{Function, Kind, SymbolId},
};

impl Function {
    /// Its control flow, or why that cannot be known.
    pub fn cfg(&self) -> Result<Cfg> {
        let mut labels = FxHashMap::default();
        for (index, block) in self.blocks.iter().enumerate() {
            labels.extend(block.labels.iter().map(|&label| (label, index)));
        }
        let cfg = Cfg::new(self.blocks.len(), |block| successors(self, &labels, block))?;
        let mut taken = self.taken_labels.iter().filter_map(|label| labels.get(label));
        if let Some(&block) = taken.find(|&&block| !cfg.reaches(block) || self.kernel.is_none()) {
            let origin = self.blocks[block].ops.first().map_or(self.origin, |op| op.origin);
            return Err(Error::at(
                origin,
                "the address of this code is taken, but it is neither a function nor in a kernel's jump table",
            ));
        }
        Ok(cfg)
    }
}

fn successors(function: &Function, labels: &FxHashMap<SymbolId, usize>, index: usize) -> Result<Vec<usize>> {
    let block = &function.blocks[index];
    let mut found = Vec::new();
    if let Some(op) = block.ops.last().filter(|op| op.kind().ends_block() && op.kind() != Kind::End) {
        match op.target().map(|label| labels.get(&label)) {
            Some(Some(&target)) => found.push(target),
            Some(None) => return Err(Error::at(op.origin, "this branch does not go to a label of its own function")),
            None if op.kind() == Kind::SetPc && op.opcode() != Opcode::SAddPcI64 => {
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
        let may_not_return = || last.is_some_and(|op| op.kind() == Kind::Call || op.opcode() == Opcode::STrap);
        let origin = || last.map_or(function.origin, |op| op.origin);
        if !block.tail.iter().all(|piece| piece.alignment().is_some()) && !may_not_return() {
            return Err(Error::at(origin(), "execution runs on into data after this, which passes cannot follow"));
        } else if index + 1 < function.blocks.len() {
            found.push(index + 1);
        } else if !may_not_return() {
            return Err(Error::at(origin(), "execution runs off the end of the function; is s_endpgm missing?"));
        }
    }
    Ok(found)
}
