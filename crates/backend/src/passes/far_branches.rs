//! Branches that cannot reach their labels.
//!
//! They hop there, through islands of `s_branch` at regular distances. Unlike a computed jump, that needs no register
//! and keeps SCC.

use rustc_hash::FxHashMap;

use wavetank_isa::Opcode;

use crate::{
    Result,
    driver::Job,
    ir::{Block, Function, Kind, Module, Piece, SymbolId},
};

/// The furthest that a branch goes, less a little for what is in between.
const REACH: u64 = (1 << 17) - 16;
/// The distance between islands. The rest of the reach is room for the islands themselves.
const SPACING: u64 = 1 << 16;

/// No less than the bytes of the block.
fn size_of(block: &Block) -> u64 {
    let piece = |piece: &Piece| match piece {
        Piece::Label(_) => 0,
        Piece::Bytes(bytes) => bytes.len() as u64,
        Piece::Fill { count, pattern } => count * pattern.len() as u64,
        Piece::Align { to, .. } => *to,
        _ => 64,
    };
    block.ops.iter().map(|op| op.inst().size() as u64).chain(block.tail.iter().map(piece)).sum()
}

/// Each branch that goes further than `reach`: its block, its label, and the label's block.
fn far_ones(blocks: &[Block], reach: u64) -> Vec<(usize, SymbolId, usize)> {
    let mut starts = vec![0];
    for (index, block) in blocks.iter().enumerate() {
        starts.push(starts[index] + size_of(block));
    }
    if starts[blocks.len()] <= reach {
        return Vec::new();
    }
    let labels: FxHashMap<SymbolId, usize> = blocks
        .iter()
        .enumerate()
        .flat_map(|(index, block)| block.labels.iter().map(move |&label| (label, index)))
        .collect();
    let far = |(index, block): (usize, &Block)| {
        let label = block.ops.last().filter(|op| matches!(op.kind(), Kind::Jump | Kind::Branch))?.target()?;
        let target = *labels.get(&label)?;
        let distance = if target > index {
            starts[target] - starts[index + 1] + size_of(&Block { tail: block.tail.clone(), ..Block::default() })
        } else {
            starts[index + 1] - starts[target]
        };
        (distance > reach).then_some((index, label, target))
    };
    blocks.iter().enumerate().filter_map(far).collect()
}

pub(super) fn run(job: &mut Job<'_>) -> Result {
    job.each_with_labels(|function, module| {
        if far_ones(&function.blocks, REACH).is_empty() { Ok(()) } else { add_islands(function, module) }
    })
}

fn add_islands(function: &mut Function, module: &mut Module) -> Result {
    let jump = function.first_op()?.expand(Opcode::SBranch, "0", &[])?;
    // Each island will stand before the block with one of these indices.
    let mut blocks = Vec::new();
    let mut sites = Vec::new();
    let mut since = 0;
    for Block { labels, ops, tail } in std::mem::take(&mut function.blocks) {
        let mut block = Block { labels, ..Block::default() };
        for op in ops {
            if since >= SPACING {
                blocks.push(std::mem::take(&mut block));
                sites.push(blocks.len());
                since = 0;
            }
            since += op.inst().size() as u64;
            block.ops.push(op);
        }
        since += size_of(&Block { tail: tail.clone(), ..Block::default() });
        blocks.push(Block { tail, ..block });
    }
    let mut islands = vec![Vec::new(); sites.len()];
    let mut hops = FxHashMap::default();
    for (from, label, to) in far_ones(&blocks, REACH - SPACING / 2) {
        let mut between: Vec<usize> = (sites.partition_point(|&site| site <= from.min(to))
            ..sites.partition_point(|&site| site <= from.max(to)))
            .collect();
        if to > from {
            between.reverse();
        }
        let first = between.into_iter().fold(label, |next, site| {
            *hops.entry((site, label)).or_insert_with(|| {
                let hop = module.new_label();
                islands[site].push(Block {
                    labels: vec![hop],
                    ops: vec![jump.clone().with_target(next)],
                    tail: Vec::new(),
                });
                hop
            })
        });
        let branch = blocks[from].ops.pop().map(|op| op.with_target(first));
        blocks[from].ops.extend(branch);
    }
    let mut islands = sites.into_iter().zip(islands).filter(|(_, island)| !island.is_empty()).peekable();
    for (index, mut block) in blocks.into_iter().enumerate() {
        if let Some((_, hops)) = islands.next_if(|island| island.0 == index) {
            block.labels.push(module.new_label());
            function.blocks.push(Block { ops: vec![jump.clone().with_target(block.labels[0])], ..Block::default() });
            function.blocks.extend(hops);
        }
        function.blocks.push(block);
    }
    Ok(())
}
