//! Deliberate errors, to show that the checkers find them. Each pass makes one, or fails if it finds no place for it.

use wavetank_isa::{Opcode, Role, Value};

use super::waits::faults;
use crate::{
    Error, Result,
    driver::Job,
    flow::{LiveSet, Liveness},
    ir::{Function, Kind},
};

fn once(job: &mut Job<'_>, lack: &str, mut inject: impl FnMut(&mut Function) -> Result<bool>) -> Result {
    for function in job.module.functions.iter_mut().filter(|function| !function.frozen) {
        if inject(function)? {
            return Ok(());
        }
    }
    Err(Error::new(format_args!("no error can be injected: the code that passes work on has no {lack}")))
}

pub(super) fn wrong_result(job: &mut Job<'_>) -> Result {
    once(job, "store of a vector register", |function| {
        for block in function.blocks.iter_mut().rev() {
            let data = |index: usize| {
                block.ops[index].arg(Role::Data0).filter(|data| {
                    block.ops[index].kind() == Kind::Store && matches!(data.operand.value, Value::Vgpr(_))
                })
            };
            if let Some((index, data)) = (0..block.ops.len()).rev().find_map(|index| Some((index, data(index)?))) {
                block.ops.insert(index, block.ops[index].expand(Opcode::VNotB32, "%0, %0", &[data.part(0, 1)])?);
                return Ok(true);
            }
        }
        Ok(false)
    })
}

pub(super) fn clobber(job: &mut Job<'_>) -> Result {
    once(job, "two virtual registers that are live at once", |function| {
        let cfg = function.cfg()?;
        let liveness = Liveness::of(function, &cfg);
        let mut live = LiveSet::new(function);
        for &block in &cfg.order {
            live.reset(liveness.live_in(block).iter().copied());
            for index in 0..function.blocks[block].ops.len() {
                live.pass(liveness.accesses(block, index));
                let virtuals = &function.virtuals;
                let single =
                    live.units().iter().copied().find(|&unit| unit.is_virtual() && virtuals.of(unit).width == 1);
                let rival = live.units().iter().copied().find(|&unit| {
                    unit.is_virtual()
                        && single.is_some_and(|single| single != unit && virtuals.class(single) == virtuals.class(unit))
                });
                if let (Some(single), Some(home)) = (single, rival.and_then(|unit| virtuals.home(unit)?.numbered())) {
                    let index = virtuals.owner(single);
                    function.virtuals.list[index].home = Some(home.1);
                    return Ok(true);
                }
            }
        }
        Ok(false)
    })
}

/// Removes the first instruction of this kind that something is wrong without.
fn remove_needed(function: &mut Function, kind: Kind) -> Result<bool> {
    let known = faults(function)?.len();
    for block in 0..function.blocks.len() {
        for index in 0..function.blocks[block].ops.len() {
            if function.blocks[block].ops[index].kind() == kind {
                let op = function.blocks[block].ops.remove(index);
                if faults(function)?.len() > known {
                    return Ok(true);
                }
                function.blocks[block].ops.insert(index, op);
            }
        }
    }
    Ok(false)
}

pub(super) fn missing_wait(job: &mut Job<'_>) -> Result {
    once(job, "wait that a register needs", |function| remove_needed(function, Kind::Wait))
}

pub(super) fn hazard(job: &mut Job<'_>) -> Result {
    once(job, "padding that is required", |function| remove_needed(function, Kind::Padding))
}

pub(super) fn illegal(job: &mut Job<'_>) -> Result {
    once(job, "function", |function| {
        let overloaded = function.first_op()?.expand(Opcode::VFmaF32, "v0, s0, s1, s2", &[])?;
        function.blocks[0].ops.insert(0, overloaded);
        Ok(true)
    })
}
