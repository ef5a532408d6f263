//! The symbols, descriptor and metadata of a kernel's second version.

use rustc_hash::FxHashMap;
use serde_json::json;
use wavetank_backend::ir::{Expr, Function, Linkage, Module, Piece, Reference, Symbol, SymbolId};
use wavetank_object::SymbolKind;

use crate::WRAPPER_BYTES;

const SUFFIX: &str = ".virtual_lds";

/// Gives a copy of a function labels of its own.
fn relabel(module: &mut Module, function: &mut Function) {
    let mut names = FxHashMap::default();
    for label in function.blocks.iter_mut().flat_map(|block| &mut block.labels) {
        *label = *names.entry(*label).or_insert_with(|| module.new_label());
    }
    let mut rename = |label: &mut SymbolId| *label = names.get(label).copied().unwrap_or(*label);
    for reference in function.ops_mut().filter_map(|op| op.reference.as_deref_mut()) {
        match reference {
            Reference::Target(label) => rename(label),
            other => other.expr_mut().into_iter().for_each(|expr| expr.visit_symbols(&mut rename)),
        }
    }
}

/// Makes `second` a kernel of the module, beside `first`. If that is only a stub, `second` takes over its labels.
pub(crate) fn adopt(module: &mut Module, second: &mut Function, first: &mut Function, is_stub: bool) {
    if is_stub {
        first.blocks[0].labels.clear();
    } else {
        relabel(module, second);
    }
    let name = format!("{}{SUFFIX}", module.name(first.symbol));
    let model = Symbol { name: name.clone(), size: None, ..module.symbols[first.symbol.index()].clone() };
    second.symbol = module.add_symbol(model);
    let descriptor = module.add_symbol(Symbol {
        kind: SymbolKind::Object,
        linkage: Linkage::Global,
        size: Some(Expr::Number(64)),
        ..Symbol::new(format!("{name}.kd"))
    });
    let holder = module.sections.iter_mut().find(|section| section.pieces.contains(&Piece::Descriptor(first.symbol)));
    if let Some(section) = holder {
        section.pieces.extend([Piece::align(64), Piece::Label(descriptor), Piece::Descriptor(second.symbol)]);
    }
    let Some(mut entry) = module.kernel_metadata(first.symbol).cloned() else { return };
    let changes = [
        (".name", json!(name)),
        (".symbol", json!(format!("{name}.kd"))),
        (".args", json!([{".offset": 0, ".size": WRAPPER_BYTES, ".value_kind": "by_value"}])),
        (".kernarg_segment_size", json!(WRAPPER_BYTES)),
        (".kernarg_segment_align", json!(16)),
    ];
    changes.into_iter().for_each(|(key, value)| entry[key] = value);
    // Only the kernel itself constructs or destroys globals.
    entry.as_object_mut().and_then(|entry| entry.remove(".kind"));
    module
        .metadata
        .iter_mut()
        .filter_map(|root| root["amdhsa.kernels"].as_array_mut())
        .for_each(|all| all.push(entry.clone()));
}
