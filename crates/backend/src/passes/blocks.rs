//! Tidying the blocks of a function.

use crate::{
    Result,
    driver::Job,
    flow::Cfg,
    ir::{Block, Function, Kind},
};

pub(super) fn run(job: &mut Job<'_>) -> Result {
    job.each_function(|function, _| {
        clear_unreachable(function)?;
        drop_branches_to_next(function);
        Ok(())
    })?;
    let mut is_kept: Vec<bool> = job.module.symbols.iter().map(|symbol| !symbol.name.starts_with(".L")).collect();
    job.module.visit_symbols(|symbol, defines| is_kept[symbol.index()] |= !defines);
    job.each_function(|function, _| {
        for mut block in std::mem::take(&mut function.blocks) {
            block.labels.retain(|label| is_kept[label.index()]);
            let runs_on = |last: &&mut Block| {
                last.tail.is_empty()
                    && (block.ops.is_empty() || !last.ops.last().is_some_and(|op| op.kind().ends_block()))
            };
            match function.blocks.last_mut().filter(|last| block.labels.is_empty() && runs_on(last)) {
                Some(last) if last.ops.is_empty() => (last.ops, last.tail) = (block.ops, block.tail),
                Some(last) => {
                    last.ops.append(&mut block.ops);
                    last.tail = block.tail;
                }
                None => function.blocks.push(block),
            }
        }
        Ok(())
    })
}

/// Empties the blocks that cannot run, and returns the control flow.
pub(super) fn clear_unreachable(function: &mut Function) -> Result<Cfg> {
    let cfg = function.cfg()?;
    function
        .blocks
        .iter_mut()
        .enumerate()
        .filter(|&(block, _)| !cfg.reaches(block))
        .for_each(|(_, block)| block.ops.clear());
    Ok(cfg)
}

fn drop_branches_to_next(function: &mut Function) {
    for index in 0..function.blocks.len() {
        let block = &function.blocks[index];
        let rest = &function.blocks[index + 1..];
        let branch =
            block.ops.last().filter(|op| matches!(op.kind(), Kind::Jump | Kind::Branch) && block.tail.is_empty());
        let Some(label) = branch.and_then(|op| op.target()) else { continue };
        let next =
            rest.iter().find(|block| block.labels.contains(&label) || !block.ops.is_empty() || !block.tail.is_empty());
        if next.is_some_and(|next| next.labels.contains(&label)) {
            function.blocks[index].ops.pop();
        }
    }
}
