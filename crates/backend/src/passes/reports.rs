//! Passes that only look, and print.

use std::fmt::Write;

use super::{cost, resources::extents};
use crate::{
    Error, Printer, Result, codegen,
    driver::Job,
    from_json,
    ir::{Engine, Kind, Op},
    to_json,
};

/// A loop is taken to run this often.
const TRIPS: u64 = 8;

pub(super) fn dump(job: &mut Job<'_>) -> Result {
    job.log += &Printer::new(&job.module).code();
    Ok(())
}

pub(super) fn json_round_trip(job: &mut Job<'_>) -> Result {
    let mut back = from_json("the JSON", &to_json(&job.module))?;
    back.sources.clone_from(&job.module.sources);
    for (new, old) in back.functions.iter_mut().zip(&job.module.functions) {
        new.frozen = old.frozen;
        if let Some((op, _)) = old.ops().zip(new.ops()).find(|(old, new)| old != new) {
            return Err(Error::at(op.origin, "this instruction comes back from JSON as another"));
        }
    }
    if back == job.module { Ok(()) } else { Err(Error::new("the module comes back from JSON as another")) }
}

pub(super) fn estimate(job: &mut Job<'_>) -> Result {
    for function in &job.module.functions {
        let cfg = function.cfg()?;
        let depths = cfg.loop_depths();
        let cycles = cfg
            .order
            .iter()
            .map(|&block| cost::cycles(&function.blocks[block].ops) * TRIPS.pow(depths[block].min(6)))
            .sum::<u64>();
        let name = job.module.name(function.symbol);
        let _ = writeln!(
            job.log,
            "{name}: about {cycles} cycles (a static estimate: one wave, every block, {TRIPS} trips of each loop, and loads that hit in L2)"
        );
    }
    Ok(())
}

pub(super) fn statistics(job: &mut Job<'_>) -> Result {
    for function in &job.module.functions {
        let count = |kind| function.ops().filter(|op| op.kind() == kind).count();
        let [sgprs, vgprs, agprs] = extents(function);
        let name = job.module.name(function.symbol);
        let ops = function.op_count();
        let blocks = function.blocks.iter().filter(|block| !block.ops.is_empty()).count();
        let waits = count(Kind::Wait);
        let padding = count(Kind::Padding);
        let virtuals: rustc_hash::FxHashSet<usize> =
            function.ops().flat_map(Op::virtual_units).map(|unit| function.virtuals.owner(unit)).collect();
        let _ = writeln!(
            job.log,
            "{name}: {ops} instructions, {blocks} blocks, {waits} waits, {padding} padding; {sgprs} sgprs, {vgprs} vgprs, {agprs} agprs, {} virtual",
            virtuals.len()
        );
    }
    codegen::census(&job.module)?
        .iter()
        .for_each(|(name, tally)| _ = writeln!(job.log, "{:8} {name}, {} bytes", tally.count, tally.bytes));
    Ok(())
}

/// FNV-1a of the printed code, so that it does not depend on file names or on the build.
pub(super) fn hash(job: &mut Job<'_>) -> Result {
    let printer = Printer::new(&job.module);
    for function in &job.module.functions {
        let hash = printer
            .function(function)
            .bytes()
            .fold(0xcbf2_9ce4_8422_2325u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        let _ = writeln!(job.log, "{hash:016x}  {}", job.module.name(function.symbol));
    }
    Ok(())
}

pub(super) fn engines(job: &mut Job<'_>) -> Result {
    let Some(emitted) = &job.emitted else { return Ok(()) };
    for engine in Engine::ALL {
        let own = emitted.map.iter().filter(|placement| placement.engine == engine);
        let _ = writeln!(
            job.log,
            "{}: {} instructions, {} bytes",
            engine.name(),
            own.clone().count(),
            own.clone().map(|placement| u64::from(placement.size)).sum::<u64>()
        );
        for placement in own.filter(|_| job.settings.engine_stream.iter().any(|name| name == engine.name())) {
            let (address, inst) = emitted.instruction(&job.module, placement);
            let source = job
                .module
                .sources
                .get(usize::from(placement.origin.file))
                .map(|source| source.describe(placement.origin));
            let _ = writeln!(
                job.log,
                "  {address:#x}  {} ; {}",
                inst.map_or_else(|| "?".to_owned(), |inst| inst.to_string()),
                source.unwrap_or_default()
            );
        }
    }
    Ok(())
}
