//! Inlining, at the level of machine code: the callee's registers are already those of the call's convention.

use rustc_hash::FxHashMap;
use wavetank_isa::{Opcode, Role};

use crate::{
    Result,
    driver::Job,
    ir::{Block, Expr, Function, Kind, Module, Op, Reference, Span, SymbolId},
};

/// Larger functions stay out of line.
const MOST_OPS: usize = 100;

/// The registers that a function returns through, if it calls nothing and does nothing else with them.
fn link_of(function: &Function) -> Option<Span> {
    let mut returns = function.ops().filter(|op| op.kind() == Kind::SetPc);
    let link = returns.next()?.span(Role::Src0)?;
    let is_simple = |op: &Op| match op.kind() {
        Kind::SetPc => op.span(Role::Src0) == Some(link) && op.target().is_none(),
        Kind::Call | Kind::GetPc => false,
        _ => !op.reads(link) && !op.writes(link),
    };
    let is_leaf = function.kernel.is_none() && function.op_count() <= MOST_OPS && function.ops().all(is_simple);
    (is_leaf && function.pinned.is_empty() && !link.first.is_virtual() && function.cfg().is_ok()).then_some(link)
}

/// The function that the last of `ops` calls, if they show which it is.
fn callee(ops: &[Op]) -> Option<SymbolId> {
    let (call, earlier) = ops.split_last().filter(|(last, _)| last.kind() == Kind::Call)?;
    if let Some(target) = call.target() {
        return Some(target);
    }
    let pair = call.span(Role::Src0)?;
    let half = |high: bool| {
        let unit = Span::new(pair.first.plus(high.into()), 1);
        let writer = earlier.iter().rev().find(|op| op.writes(unit) || op.kind() == Kind::Call)?;
        match writer.reference.as_deref()? {
            &Reference::Distance { target: Expr::Symbol(symbol), high: is_high, .. }
                if (is_high == high || writer.literal_bytes() == 8) && writer.reads(unit) =>
            {
                Some(symbol)
            }
            _ => None,
        }
    };
    half(false).filter(|&symbol| half(true) == Some(symbol))
}

pub(super) fn run(job: &mut Job<'_>) -> Result {
    let module = &mut job.module;
    let leaves =
        module.functions.iter().filter_map(|function| Some((function.symbol, (link_of(function)?, function.clone()))));
    let leaves: FxHashMap<SymbolId, (Span, Function)> = leaves.collect();
    let mut functions = std::mem::take(&mut module.functions);
    // A device function's callers rely on what it leaves alone, so only kernels take code in.
    let mut callers =
        functions.iter_mut().filter(|function| !function.frozen && function.kernel.is_some() && !leaves.is_empty());
    let result = callers.try_for_each(|caller| inline_into(caller, &leaves, module));
    module.functions = functions;
    result
}

fn inline_into(caller: &mut Function, leaves: &FxHashMap<SymbolId, (Span, Function)>, module: &mut Module) -> Result {
    for Block { labels, ops, tail } in std::mem::take(&mut caller.blocks) {
        let mut block = Block { labels, ..Block::default() };
        for op in ops {
            let link = op.span(Role::Dst);
            block.ops.push(op);
            let suits = |(returns_by, callee): &&(Span, Function)| {
                link == Some(*returns_by) && callee.wave == caller.wave && (callee.ordered || !caller.ordered)
            };
            let Some((_, callee)) = callee(&block.ops).and_then(|symbol| leaves.get(&symbol)).filter(suits) else {
                continue;
            };
            block.ops.pop();
            let after = module.new_label();
            caller.blocks.push(std::mem::replace(&mut block, Block { labels: vec![after], ..Block::default() }));
            let labels: FxHashMap<_, _> = callee
                .blocks
                .iter()
                .flat_map(|block| &block.labels)
                .map(|&label| (label, module.new_label()))
                .collect();
            let firsts: Vec<_> =
                callee.virtuals.list.iter().map(|register| caller.virtuals.add(register.clone()).first).collect();
            for source in callee.blocks.iter().filter(|block| !block.ops.is_empty() || !block.labels.is_empty()) {
                let copy = |op: &Op| -> Result<Op> {
                    let mut op = if op.kind() == Kind::SetPc {
                        op.expand(Opcode::SBranch, "0", &[])?.with_target(after)
                    } else {
                        op.clone()
                    };
                    op.map_virtuals(|unit| firsts[callee.virtuals.owner(unit)].plus(callee.virtuals.column(unit)));
                    Ok(match op.target().and_then(|label| labels.get(&label)) {
                        Some(&label) => op.with_target(label),
                        None => op,
                    })
                };
                let ops = source.ops.iter().map(copy).collect::<Result<_>>()?;
                caller.blocks.push(Block {
                    labels: source.labels.iter().map(|label| labels[label]).collect(),
                    ops,
                    tail: Vec::new(),
                });
            }
        }
        caller.blocks.push(Block { tail, ..block });
    }
    Ok(())
}
