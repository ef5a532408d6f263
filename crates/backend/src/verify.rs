//! What must hold of a module between any two passes.

use wavetank_object::{Machine, SectionKind};

use crate::{
    Error, Problem, Result,
    flow::Liveness,
    ir::{Function, Kind, Module, Op, Piece, Reference},
    metadata,
};

fn is_sound(piece: &Piece) -> bool {
    match piece {
        Piece::Fill { count, pattern } => (1..=8).contains(&pattern.len()) && *count <= 1 << 40,
        Piece::Align { to, pattern, .. } => to.is_power_of_two() && *to <= 1 << 21 && pattern.len() <= 4,
        Piece::Value { size, .. } => [1, 2, 4, 8].contains(size),
        _ => true,
    }
}

/// Checks all that other code takes for granted, such as that indices are in range.
pub(crate) fn well_formed(module: &mut Module) -> Result {
    let mut definitions = vec![0; module.symbols.len()];
    let mut is_in_range = true;
    module.visit_symbols(|symbol, defines| match definitions.get_mut(symbol.index()) {
        Some(count) => *count += u32::from(defines),
        None => is_in_range = false,
    });
    let tails = module.functions.iter().flat_map(Function::all_blocks).flat_map(|block| &block.tail);
    let mut pieces = tails.chain(module.sections.iter().flat_map(|section| &section.pieces));
    let problem = if !is_in_range {
        "a symbol's index is out of range".to_owned()
    } else if let Some(symbol) = definitions.iter().position(|&count| count > 1) {
        format!("`{}` is defined twice", module.symbols[symbol].name)
    } else if !pieces.all(is_sound) || module.sections.iter().any(|section| section.kind == SectionKind::Code) {
        "a section has an impossible size, alignment or kind".to_owned()
    } else if module
        .lds
        .iter()
        .any(|buffer| !buffer.alignment.is_power_of_two() || buffer.size.max(buffer.alignment) > 1 << 21)
    {
        "an LDS buffer has an impossible size or alignment".to_owned()
    } else if !(4..=6).contains(&module.version) || !Machine(module.flags as u8).runs_on(module.target) {
        "the code object's version or flags do not suit the target".to_owned()
    } else if let Some(Err(problem)) = module.metadata.as_ref().map(metadata::check) {
        format!("bad metadata: {problem}")
    } else {
        return module.functions.iter().try_for_each(|function| well_formed_function(module, function));
    };
    Err(Error::new(problem))
}

fn well_formed_function(module: &Module, function: &Function) -> Result {
    if function.blocks.is_empty() || !is_sound(&Piece::align(function.alignment)) {
        return Err(Error::at(function.origin, "a function needs a block, and an alignment that is a power of two"));
    }
    for block in function.all_blocks() {
        for (index, op) in block.ops.iter().enumerate() {
            let problem = match op.reference.as_deref() {
                _ if op.kind().ends_block() && index + 1 < block.ops.len() => "must be the last of its block",
                _ if !has_sound_virtuals(function, op) => "does not suit its virtual registers",
                _ if usize::from(op.line.file) >= module.line_files.len().max(1) => "has a line in an unknown file",
                _ if (op.inst().target(), op.inst().wave()) != (function.target, function.wave) => {
                    "is for another GPU or wave size"
                }
                Some(Reference::Target(_)) if op.inst().branch_target(0).is_none() && op.kind() != Kind::SetPc => {
                    "is no branch"
                }
                _ => continue,
            };
            return Err(Error::at(op.origin, format_args!("{} {problem}", op.name())));
        }
    }
    Ok(())
}

fn has_sound_virtuals(function: &Function, op: &Op) -> bool {
    let virtuals = &function.virtuals;
    !op.has_virtuals()
        || op.args().all(|(_, arg)| {
            arg.unit.is_none_or(|unit| {
                unit.index() < virtuals.unit_count()
                    && arg.operand.value == virtuals.of(unit).class.value(0)
                    && virtuals.column(unit) + u32::from(arg.operand.dwords) <= virtuals.of(unit).width
            })
        })
}

/// Checks what no pass may break: the module's form, and that the control flow of what passes work on is known.
pub(crate) fn check_structure(module: &mut Module) -> Result {
    well_formed(module)?;
    module.functions.iter().filter(|function| !function.frozen).try_for_each(|function| function.cfg().map(drop))
}

/// Checks the module's form, its control flow, and that each virtual register of the source is written before it is read.
pub fn verify(module: &mut Module) -> Result {
    well_formed(module)?;
    module.functions.iter().filter(|function| !function.frozen).try_for_each(|function| {
        let cfg = function.cfg()?;
        if function.virtuals.list.iter().all(|register| register.name.is_none() || register.former.is_some()) {
            return Ok(());
        }
        let liveness = Liveness::of(function, &cfg);
        let mut problems = Vec::new();
        for &block in &cfg.order {
            for (index, op) in function.blocks[block].ops.iter().enumerate() {
                // An instruction that keeps part of its result, such as `v_writelane_b32`, can be the first to write it.
                let is_unwritten = |access: &&crate::flow::Access| {
                    access.reads && !access.writes && !access.live_before && access.unit.is_virtual()
                };
                let unwritten = liveness.accesses(block, index).iter().filter(is_unwritten);
                let mut named = unwritten.filter(|access| {
                    function.virtuals.of(access.unit).name.is_some()
                        && function.virtuals.of(access.unit).former.is_none()
                });
                problems.extend(named.next().map(|access| Problem {
                    at: Some(op.origin),
                    message: format!(
                        "{} is read here, but nothing has written it",
                        function.virtuals.describe(access.unit)
                    ),
                }));
            }
        }
        problems.sort_by_key(|problem| problem.at);
        Error::unless_empty(problems)
    })
}
