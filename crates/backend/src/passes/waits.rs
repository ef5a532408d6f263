//! Waits and padding, by the dataflow that `wavetank check` uses.

use wavetank_analysis::{
    Analysis, Block, Edit, Graph, Padding, Place, interlock_edits, padding_edits, redundant_wait_edits, wait_edits,
    wait_instructions,
};
use wavetank_isa::{Opcode, hazard::Scheduling};

use crate::{
    Error, Problem, Result,
    driver::{Context, Job},
    ir::{Function, Kind, Op},
};

pub(super) fn graph(function: &Function) -> Result<Graph> {
    let blocks = function.blocks.iter().zip(function.cfg()?.successors);
    let blocks = blocks
        .map(|(block, successors)| Block::new(block.ops.iter().map(|op| *op.inst()).collect(), successors))
        .collect();
    Ok(if function.kernel.is_some() { Graph::kernel(blocks) } else { Graph::function(blocks) })
}

fn apply(function: &mut Function, edits: Vec<Edit>) -> Result {
    for edits in edits.chunk_by(|a, b| a.at.block == b.at.block) {
        let ops = &mut function.blocks[edits[0].at.block].ops;
        let room = Vec::with_capacity(ops.len() + edits.iter().map(|edit| edit.inserts.len()).sum::<usize>());
        let mut edits = edits.iter().peekable();
        for (index, op) in std::mem::replace(ops, room).into_iter().enumerate() {
            let mut stays = true;
            while let Some(edit) = edits.next_if(|edit| edit.at.index == index) {
                ops.extend(edit.inserts.iter().map(|&inst| op.sibling(inst)));
                stays &= !edit.removes;
            }
            ops.extend(stays.then_some(op));
        }
    }
    Ok(())
}

pub(super) fn strip_padding(function: &mut Function, _: &Context) -> Result {
    function.blocks.iter_mut().for_each(|block| block.ops.retain(|op| op.kind() != Kind::Padding));
    Ok(())
}

pub(super) fn insert(function: &mut Function, _: &Context) -> Result {
    apply(function, wait_edits(&graph(function)?))
}

pub(super) fn drop_redundant(function: &mut Function, _: &Context) -> Result {
    apply(function, redundant_wait_edits(&graph(function)?))?;
    let target = function.target;
    let wave = function.wave;
    let is_plain = |op: &Op| {
        op.kind() == Kind::Wait && op.inst().waits().next().is_some() && op.args().all(|(_, arg)| arg.span().is_none())
    };
    function.rewrite(|_, _, op, _, out| {
        let earlier = if is_plain(&op) { out.iter().rev().take_while(|earlier| is_plain(earlier)).count() } else { 0 };
        out.push(op);
        if earlier > 0 {
            let run = out.split_off(out.len() - 1 - earlier);
            let waits = wait_instructions(target, wave, run.iter().flat_map(|wait| wait.inst().waits()));
            out.extend(waits.into_iter().map(|inst| run[earlier].sibling(inst)));
        }
        Ok(())
    })
}

/// Lets nothing overtake across a call or a return, since each function is padded alone.
fn drain_before_leaving(function: &mut Function) -> Result {
    function.rewrite(|_, _, op, _, out| {
        if op.kind() == Kind::Call || op.kind() == Kind::SetPc && op.target().is_none() {
            out.push(op.expand(Opcode::SWaitAlu, "depctr_va_vdst(0) depctr_vm_vsrc(0)", &[])?);
        }
        out.push(op);
        Ok(())
    })
}

fn guard_interlocks(function: &mut Function, in_module: Scheduling) -> Result {
    if in_module == Scheduling::default() {
        return Ok(());
    }
    // A device function runs in the modes that its caller has set.
    let at_entry = if function.kernel.is_some() { Scheduling::default() } else { in_module };
    apply(function, interlock_edits(&graph(function)?, at_entry))
}

pub(super) fn pad(job: &mut Job<'_>) -> Result {
    let has_modes = job.module.target.info().has_expert_scheduling;
    let functions = job.module.functions.iter().filter(|_| has_modes);
    let in_module = Scheduling::ever(functions.flat_map(Function::ops).map(Op::inst));
    job.each_function(|function, context| {
        if in_module.is_expert {
            drain_before_leaving(function)?;
        }
        guard_interlocks(function, in_module)?;
        // There the only precautions are those that newer LLVMs take too.
        let precautions = function.target.info().has_unguarded_co_execution;
        apply(function, padding_edits(&graph(function)?, Padding { xnack: context.xnack, precautions }))?;
        // Padding can be a move, which writes a register too.
        guard_interlocks(function, in_module)
    })
}

/// The waits that `function` lacks, and the hazards that it has.
pub(super) fn faults(function: &Function) -> Result<Vec<Problem>> {
    let graph = graph(function)?;
    let analysis = Analysis::new(&graph);
    let op = |at: Place| &function.blocks[at.block].ops[at.index];
    let waits = analysis.missing_waits().into_iter().map(|wait| {
        (
            wait.at,
            format!(
                "{} is used while a load may still own it; `{}` is missing",
                wait.registers,
                wait.counter.wait_text(function.target, wait.count)
            ),
        )
    });
    let hazards = analysis.hazards(|rule| Padding { xnack: false, precautions: false }.includes(rule));
    let hazards = hazards.into_iter().map(|hazard| {
        (hazard.second, format!("this comes too soon after `{}` ({})", op(hazard.first).inst(), hazard.rule.name))
    });
    let overtakings = analysis.overtakings(Padding { xnack: true, precautions: false }).into_iter().map(|overtaking| {
        let wait = overtaking.interlock.wait_text(overtaking.count);
        (overtaking.second, format!("this can overtake `{}`; `{wait}` is missing", op(overtaking.first).inst()))
    });
    Ok(waits
        .chain(hazards)
        .chain(overtakings)
        .map(|(at, message)| Problem { at: Some(op(at).origin), message })
        .collect())
}

pub(super) fn check(job: &mut Job<'_>) -> Result {
    Error::unless_empty(job.module.functions.iter().map(faults).collect::<Result<Vec<_>>>()?.concat())
}
