//! Joining the inputs.

use rustc_hash::FxHashMap;

use crate::{
    Error, Problem, Result,
    driver::Job,
    ir::{Expr, Linkage, Location, Module, Piece, Reference, SymbolId},
    metadata,
};

pub(super) fn run(job: &mut Job<'_>) -> Result {
    let others = std::mem::take(&mut job.unlinked);
    if !others.is_empty() {
        // Each input's debugging information speaks of its own line table.
        job.module.drop_debug_sections();
        others.into_iter().try_for_each(|other| absorb(&mut job.module, other))?;
        job.module.derive_conventions();
    }
    check_references(&job.module)
}

/// The setting of XNACK or ECC that suits both inputs.
fn common_flags(a: u32, b: u32) -> Option<u32> {
    let setting = |shift: u32| match (a >> shift & 3, b >> shift & 3) {
        (a, b) if a == b || a.min(b) <= 1 => Some(a.max(b) << shift),
        _ => None,
    };
    Some(if a >> 24 == 0 { a } else { b } & !0xf00 | setting(8)? | setting(10)?)
}

fn absorb(module: &mut Module, mut other: Module) -> Result {
    let name = other.sources.first().map_or_else(String::new, |source| source.name.clone());
    let refuse = |problem: String| Err(Error::new(format_args!("cannot link {name}: {problem}")));
    match common_flags(module.flags, other.flags) {
        _ if other.target != module.target => {
            return refuse(format!("it is for {}, and the first input for {}", other.target, module.target));
        }
        _ if (other.version < 5) != (module.version < 5) => {
            return refuse("code object version 4 has other hidden arguments than later ones".to_owned());
        }
        _ if module.sources.len().max(module.line_files.len()) + other.sources.len().max(other.line_files.len())
            > u16::MAX.into() =>
        {
            return refuse("there are too many files".to_owned());
        }
        None => return refuse("its XNACK or ECC setting differs".to_owned()),
        Some(flags) => (module.flags, module.version) = (flags, module.version.max(other.version)),
    }
    other.drop_debug_sections();
    let ours = module.defined();
    let theirs = other.defined();
    let globals = module.symbols.iter().enumerate().filter(|(_, symbol)| symbol.linkage != Linkage::Local);
    let globals: FxHashMap<String, usize> = globals.map(|(index, symbol)| (symbol.name.clone(), index)).collect();
    // What each symbol of `other` becomes where it is used, and where it is defined.
    let mut ids = Vec::new();
    for (index, symbol) in other.symbols.iter().enumerate() {
        let known =
            globals.get(&symbol.name).filter(|_| symbol.linkage != Linkage::Local).map(|&index| SymbolId(index as u32));
        ids.push(match known {
            None => [module.add_symbol(symbol.clone()); 2].map(Some),
            Some(known) if !theirs[index] => [Some(known), None],
            Some(known) if !ours[known.index()] => [Some(known); 2],
            Some(known) if symbol.linkage == Linkage::Weak => [Some(known), Some(module.new_label())],
            Some(known) if module.symbols[known.index()].linkage == Linkage::Weak => {
                let loser = module.new_label();
                module.visit_symbols(|symbol, defines| {
                    *symbol = if defines && *symbol == known { loser } else { *symbol }
                });
                [Some(known); 2]
            }
            Some(_) => return refuse(format!("`{}` is defined twice", symbol.name)),
        });
    }
    if let Some(function) = other.functions.iter().find(|function| {
        function.kernel.is_some() && ids[function.symbol.index()][0] != ids[function.symbol.index()][1]
    }) {
        return refuse(format!("the kernel `{}` is defined twice", other.name(function.symbol)));
    }
    other.visit_symbols(|symbol, defines| *symbol = ids[symbol.index()][usize::from(defines)].unwrap_or(*symbol));
    for (symbol, [used, defined]) in std::mem::take(&mut other.symbols).into_iter().zip(ids) {
        if let Some(id) = used.filter(|_| used == defined) {
            module.symbols[id.index()] = symbol;
        }
    }
    shift_files(&mut other, module.sources.len() as u16, module.line_files.len() as u16);
    module.sources.append(&mut other.sources);
    module.line_files.append(&mut other.line_files);
    module.functions.append(&mut other.functions);
    module.lds.append(&mut other.lds);
    module.notes.append(&mut other.notes);
    module.pads_end |= other.pads_end;
    other.sections.into_iter().for_each(|section| module.add_section(section));
    other.metadata.into_iter().for_each(|more| metadata::merge(&mut module.metadata, more));
    let values: Vec<Option<Expr>> = module.symbols.iter().map(|symbol| symbol.value.clone()).collect();
    module.visit_exprs(|expr, _| {
        let Ok(known) = expr.substituted::<std::convert::Infallible>(&mut |id| {
            Ok(values[id.index()].clone().unwrap_or(Expr::Symbol(id)))
        });
        *expr = known;
    });
    Ok(())
}

fn shift_files(module: &mut Module, sources: u16, line_files: u16) {
    let shift = |at: &mut Location| at.file = at.file.saturating_add(sources);
    let in_pieces = |pieces: &mut [Piece]| {
        for piece in pieces {
            if let Piece::Value { origin, .. } | Piece::Leb128 { origin, .. } = piece {
                shift(origin);
            }
        }
    };
    module.sections.iter_mut().for_each(|section| in_pieces(&mut section.pieces));
    for function in &mut module.functions {
        shift(&mut function.origin);
        for block in function.all_blocks_mut() {
            in_pieces(&mut block.tail);
            for op in &mut block.ops {
                shift(&mut op.origin);
                op.line.file += if op.line.line == 0 { 0 } else { line_files };
            }
        }
    }
}

/// Only the loader can supply a symbol that is still undefined, and only to data.
fn check_references(module: &Module) -> Result {
    let defined = module.defined();
    let mut problems = Vec::new();
    for op in module.functions.iter().flat_map(|function| function.all_blocks()).flat_map(|block| &block.ops) {
        let mut missing = op.target().filter(|label| !defined[label.index()]);
        op.reference.as_deref().and_then(Reference::expr).into_iter().for_each(|expr| {
            expr.walk(&mut |part| {
                missing =
                    missing.or(if let Expr::Symbol(id) = *part { (!defined[id.index()]).then_some(id) } else { None })
            });
        });
        problems.extend(missing.map(|symbol| {
            let known = module
                .symbols
                .iter()
                .zip(&defined)
                .filter(|&(_, is_defined)| *is_defined)
                .map(|(symbol, _)| symbol.name.as_str());
            let near =
                if problems.len() < 20 { crate::error::suggestion(module.name(symbol), known) } else { String::new() };
            Problem { at: Some(op.origin), message: format!("`{}` is not defined{near}", module.name(symbol)) }
        }));
    }
    let described = module
        .metadata
        .iter()
        .flat_map(|metadata| metadata["amdhsa.kernels"].as_array())
        .flatten()
        .filter_map(|kernel| kernel[".symbol"].as_str());
    let kernels: Vec<&str> = module
        .symbols
        .iter()
        .zip(&defined)
        .filter(|&(symbol, is_defined)| *is_defined && symbol.name.ends_with(".kd"))
        .map(|(symbol, _)| symbol.name.as_str())
        .collect();
    let strays = described.filter(|name| !kernels.contains(name));
    problems.extend(strays.map(|name| Problem {
        at: None,
        message: format!("the metadata describes `{name}`, but no .amdhsa_kernel makes it"),
    }));
    Error::unless_empty(problems)
}
