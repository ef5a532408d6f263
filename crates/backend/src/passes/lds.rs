//! Placing named LDS buffers.
//!
//! A barrier that every wave passes exactly once divides a kernel into phases. Buffers whose accesses lie in different
//! phases can share their bytes. An access is taken to reach each buffer whose name its operands derive from.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use wavetank_isa::{Encoding, Field, Opcode, Role};

use crate::{
    Error, Result,
    driver::Job,
    ir::{Expr, Function, Kind, LdsBuffer, Op, Reference, SymbolId, Unit},
};

const ALWAYS: RangeInclusive<u32> = 0..=u32::MAX;

fn names(op: &Op, symbol: SymbolId) -> bool {
    op.reference.as_deref().and_then(Reference::expr).is_some_and(|expr| expr.symbols().contains(&symbol))
}

pub(super) fn run(job: &mut Job<'_>) -> Result {
    let module = &mut job.module;
    let buffers = std::mem::take(&mut module.lds);
    if buffers.is_empty() {
        return Ok(());
    }
    // What a device function names must be at one offset in all kernels.
    let in_function = |buffer: &&LdsBuffer| {
        module
            .functions
            .iter()
            .any(|function| function.kernel.is_none() && function.ops().any(|op| names(op, buffer.symbol)))
    };
    let (common, own): (Vec<&LdsBuffer>, Vec<_>) = buffers.iter().partition(in_function);
    let calls = |function: &Function| {
        function.ops().any(|op| op.kind() == Kind::Call || common.iter().any(|buffer| names(op, buffer.symbol)))
    };
    let fixed = module
        .functions
        .iter()
        .filter(|function| calls(function))
        .filter_map(|function| function.kernel.as_ref())
        .map(|kernel| u64::from(kernel.descriptor.group_segment_size));
    let mut offsets = FxHashMap::default();
    let common_end =
        place(common.iter().map(|&buffer| (buffer, ALWAYS)).collect(), fixed.max().unwrap_or(0), &mut offsets);
    let mut sizes = Vec::new();
    for function in &mut module.functions {
        let used = own.iter().filter(|buffer| function.ops().any(|op| names(op, buffer.symbol)));
        let phases = phases(function);
        let used: Vec<_> = used
            .map(|&buffer| (buffer, phases.as_ref().map_or(ALWAYS, |phases| lifetime(function, phases, buffer.symbol))))
            .collect();
        let has_common = !common.is_empty() && calls(function);
        if let Some(kernel) = function.kernel.as_mut().filter(|_| has_common || !used.is_empty()) {
            let end = place(
                used,
                if has_common { common_end } else { kernel.descriptor.group_segment_size.into() },
                &mut offsets,
            );
            let limit = function.target.info().lds_bytes;
            if end > limit.into() {
                return Err(Error::at(
                    function.origin,
                    format_args!("this kernel needs {end} bytes of LDS, and {} has {limit}", function.target),
                ));
            }
            kernel.descriptor.group_segment_size = end as u32;
            sizes.push((function.symbol, end));
        }
        function.ops_mut().try_for_each(|op| fill_in(op, &offsets))?;
    }
    for (symbol, size) in sizes {
        module
            .kernel_metadata_mut(symbol)
            .into_iter()
            .for_each(|entry| entry[".group_segment_fixed_size"] = size.into());
    }
    Ok(())
}

/// Gives the buffers offsets from `start` on, the largest first, and returns the end of the last.
fn place(
    mut buffers: Vec<(&LdsBuffer, RangeInclusive<u32>)>,
    start: u64,
    offsets: &mut FxHashMap<SymbolId, u64>,
) -> u64 {
    // One of size zero stands for the LDS that the launch adds, which follows all the rest.
    buffers.sort_by_key(|(buffer, _)| std::cmp::Reverse(buffer.size));
    let mut placed: Vec<(u64, u64, RangeInclusive<u32>)> = Vec::new();
    let mut end = start;
    for (buffer, phases) in buffers {
        let size = u64::from(buffer.size);
        let alignment = u64::from(buffer.alignment);
        let mut offset = if size == 0 { end } else { start }.next_multiple_of(alignment);
        for (from, to, _) in
            placed.iter().filter(|(_, _, other)| other.start() <= phases.end() && phases.start() <= other.end())
        {
            offset = if offset + size > *from { offset.max(to.next_multiple_of(alignment)) } else { offset };
        }
        offsets.insert(buffer.symbol, offset);
        end = end.max(offset + size);
        placed.insert(placed.partition_point(|&(start, _, _)| start < offset), (offset, offset + size, phases));
    }
    end
}

/// The phase of each instruction, in layout order.
fn phases(function: &Function) -> Option<Vec<u32>> {
    let cfg = function.cfg().ok().filter(|_| !function.finished)?;
    // How many edges go round each block.
    let mut changes = vec![0; function.blocks.len() + 1];
    for (from, to) in cfg.successors.iter().enumerate().flat_map(|(from, all)| all.iter().map(move |&to| (from, to))) {
        let passed = if to > from { from + 1..to } else { to..from + 1 };
        changes[passed.start] += 1;
        changes[passed.end] -= 1;
    }
    let mut phases = Vec::new();
    let mut phase = 0;
    let mut detours = 0;
    for (block, change) in function.blocks.iter().zip(changes) {
        detours += change;
        for (index, op) in block.ops.iter().enumerate() {
            let is_whole = op.opcode() == Opcode::SBarrier
                || op.opcode() == Opcode::SBarrierWait
                    && block.ops[..index].last().is_some_and(|previous| previous.opcode() == Opcode::SBarrierSignal);
            phase += u32::from(is_whole && detours == 0);
            phases.push(phase);
        }
    }
    Some(phases)
}

/// The phases in which the buffer may be accessed.
fn lifetime(function: &Function, phases: &[u32], buffer: SymbolId) -> RangeInclusive<u32> {
    let mut is_derived = vec![false; function.virtuals.unit_count()];
    let mut first = u32::MAX;
    let mut last = 0;
    let mut grows = true;
    while std::mem::take(&mut grows) {
        for (op, &phase) in function.ops().zip(phases) {
            let mut is_address = names(op, buffer);
            let mut escapes = false;
            op.uses(|used| {
                let is_read = used.reads && used.span.units().any(|unit| is_derived[unit.index()]);
                is_address |= is_read;
                escapes |= is_read && matches!(used.role, Some(Role::Data0 | Role::Data1));
            });
            if escapes || op.kind() == Kind::Call {
                return ALWAYS;
            } else if is_address && op.kind().is_memory() {
                first = first.min(phase);
                last = last.max(phase);
            } else if is_address {
                let marks = |unit: &Unit| *unit != Unit::EXEC && *unit != Unit::EXEC_HI;
                op.uses(|used| {
                    used.span
                        .units()
                        .filter(|unit| used.writes && marks(unit))
                        .for_each(|unit| grows |= !std::mem::replace(&mut is_derived[unit.index()], true))
                });
            }
        }
    }
    // An access that names no buffer could be meant for one that is named but never reached.
    if first > last { ALWAYS } else { first..=last }
}

fn fill_in(op: &mut Op, offsets: &FxHashMap<SymbolId, u64>) -> Result {
    let Some(expr) = op.reference.as_deref_mut().and_then(Reference::expr_mut) else { return Ok(()) };
    *expr = expr.substituted::<Error>(&mut |symbol| {
        Ok(offsets.get(&symbol).map_or(Expr::Symbol(symbol), |&offset| Expr::Number(offset as i64)))
    })?;
    match op.reference.as_deref() {
        Some(&Reference::Offset(Expr::Number(offset))) if op.inst().encoding() != Encoding::ScalarMemory => {
            op.set_field(Field::Offset, offset.clamp(i32::MIN.into(), i32::MAX.into()) as i32)
                .map_err(|error| Error::at(op.origin, error))?;
            op.reference = None;
        }
        _ => {}
    }
    Ok(())
}
