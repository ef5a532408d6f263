//! A function's register pressure, with the instruction and the source line of each slot.

use crate::{
    Result,
    flow::Liveness,
    ir::{Function, Module, Op},
    passes::Ranges,
};

pub(super) struct Profile<'a> {
    pub module: &'a Module,
    pub function: &'a Function,
    pub ranges: Ranges,
    /// The instruction that each slot follows. For the start of a block, it is the block's first.
    pub ops: Vec<Option<&'a Op>>,
}

impl<'a> Profile<'a> {
    pub fn of(module: &'a Module, function: &'a Function) -> Result<Self> {
        let cfg = function.cfg()?;
        let ranges = Ranges::of(function, &cfg, &Liveness::of(function, &cfg));
        let mut ops = Vec::new();
        for block in cfg.order.iter().map(|&block| &function.blocks[block]) {
            ops.push(block.ops.first());
            ops.extend(block.ops.iter().map(Some));
        }
        Ok(Self { module, function, ranges, ops })
    }

    /// The line that the slot's instruction was compiled from, or else its place in the input.
    pub fn place(&self, slot: usize) -> String {
        let op = self.ops.get(slot).copied().flatten();
        let origin = op.map_or(self.function.origin, |op| op.origin);
        let Some(input) = self.module.sources.get(usize::from(origin.file)) else { return String::new() };
        let source_line = |op: &Op| {
            let file = self.module.line_files.get(usize::from(op.line.file))?;
            // Assembly with no line table of its own has one for its own lines.
            let is_assembly = self.module.sources.iter().any(|source| source.name == *file);
            (op.line.line != 0 && !is_assembly).then(|| format!("{file}:{}", op.line.line))
        };
        op.and_then(source_line).unwrap_or_else(|| input.describe(origin))
    }
}
