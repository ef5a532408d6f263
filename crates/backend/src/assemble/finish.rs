//! What can be done only once all the text is read: resolving symbols, and cutting code into functions.

use rustc_hash::FxHashMap;
use wavetank_object::SymbolKind;

use super::{Assembler, Filling, KernelText, expression::MAX_DEPTH};
use crate::{
    Error, Result, descriptor,
    ir::{Block, Expr, Function, Kernel, Kind, Linkage, Location, Piece, Reference, SymbolId, Virtuals, Visibility},
};

/// The most parts that a symbol's value can have, once the symbols in it are replaced.
const MOST_PARTS: usize = 200;

/// The values of symbols, with no symbol in them that has a value itself.
struct Values<'a> {
    symbols: &'a [crate::ir::Symbol],
    known: FxHashMap<SymbolId, Expr>,
}

impl Values<'_> {
    fn resolve(&mut self, expr: &Expr, depth: usize) -> std::result::Result<Expr, String> {
        expr.substituted(&mut |symbol| {
            let entry = &self.symbols[symbol.index()];
            let Some(value) = &entry.value else { return Ok(Expr::Symbol(symbol)) };
            if let Some(known) = self.known.get(&symbol) {
                return Ok(known.clone());
            } else if depth > MAX_DEPTH {
                return Err(format!("`{}` depends on itself, or on a chain of over {MAX_DEPTH} symbols", entry.name));
            }
            let value = self.resolve(value, depth + 1)?;
            let mut parts = 0;
            value.walk(&mut |_| parts += 1);
            if parts > MOST_PARTS {
                return Err(format!("the value of `{}` has over {MOST_PARTS} parts that are not known", entry.name));
            }
            self.known.insert(symbol, value.clone());
            Ok(value)
        })
    }
}

impl Assembler<'_> {
    pub(super) fn finish(&mut self) -> Result {
        let open_kernel = self.kernels.last().filter(|_| self.is_in_kernel && !self.expander.is_stopped);
        let open_kernel = open_kernel.map(|kernel| (kernel.origin, "this kernel has no .end_amdhsa_kernel"));
        if let Some((at, message)) = self.expander.unfinished().or(open_kernel) {
            self.report(at, message);
        } else if !self.has_target && self.problems.is_empty() {
            self.report(Location { file: 0, line: 1, column: 1 }, "the GPU is not known; give --gpu or .amdgcn_target");
        }
        self.take_problems()?;
        let mut starts: Vec<bool> = self
            .module
            .symbols
            .iter()
            .map(|symbol| symbol.kind == SymbolKind::Function || symbol.linkage != Linkage::Local)
            .collect();
        for section in &self.sections {
            let Filling::Code(blocks) = &section.filling else { continue };
            let calls = blocks.iter().flat_map(|block| &block.ops).filter(|op| op.kind() == Kind::Call);
            calls.filter_map(|op| op.target()).for_each(|label| starts[label.index()] = true);
        }
        self.kernels.iter().for_each(|kernel| starts[kernel.symbol.index()] = true);
        for (index, text) in std::mem::take(&mut self.sections).into_iter().enumerate() {
            match text.filling {
                Filling::Data(mut section) => {
                    // A section's name stands for its start.
                    if let Some(&start) =
                        self.names.get(&section.name).filter(|id| self.mentions[id.index()].defined_at.is_none())
                    {
                        self.mentions[start.index()].defined_at = Some(self.at);
                        self.module.symbols[start.index()].name.insert_str(0, ".L");
                        section.pieces.insert(0, Piece::Label(start));
                    }
                    self.module.add_section(section);
                }
                Filling::Code(blocks) => self.cut_functions(index, blocks, &starts),
            }
        }
        self.resolve_symbols();
        self.take_problems()?;
        let functions: FxHashMap<SymbolId, usize> =
            self.module.functions.iter().enumerate().map(|(index, function)| (function.symbol, index)).collect();
        for kernel in std::mem::take(&mut self.kernels) {
            if let Err(error) = self.attach(functions.get(&kernel.symbol).copied(), kernel) {
                self.problems.extend(error.0);
            }
        }
        self.take_problems()?;
        if self.line.is_none() {
            self.module.line_files = [String::new()]
                .into_iter()
                .chain(self.module.sources.iter().map(|source| source.name.clone()))
                .collect();
            let ops = self.module.functions.iter_mut().flat_map(Function::ops_mut);
            ops.for_each(|op| op.line = Location { file: op.origin.file + 1, ..op.origin });
        }
        self.module.normalise();
        Ok(())
    }

    fn cut_functions(&mut self, section: usize, blocks: Vec<Block>, starts: &[bool]) {
        let first = self.module.functions.len();
        let mut alignment = 4;
        let section_alignment =
            blocks.iter().flat_map(|block| &block.tail).filter_map(Piece::alignment).max().unwrap_or(4);
        for (index, mut block) in blocks.into_iter().enumerate() {
            let start = block.labels.iter().position(|label| starts[label.index()]);
            let is_first = self.module.functions.len() == first;
            if is_first
                && block.labels.is_empty()
                && block.ops.is_empty()
                && block.tail.iter().all(|piece| piece.alignment().is_some())
            {
                continue;
            }
            if start.is_some() || is_first {
                let named = block.labels.iter().position(|&label| !self.module.name(label).starts_with(".L"));
                let symbol = match start.or(named) {
                    Some(position) => {
                        // Labels before it, such as the end of the last function, stay with that function.
                        let earlier: Vec<SymbolId> =
                            block.labels.drain(..if is_first { 0 } else { position }).collect();
                        if let Some(previous) = self.module.functions.last_mut().filter(|_| !earlier.is_empty()) {
                            previous.blocks.push(Block { labels: earlier, ..Block::default() });
                        }
                        block.labels.remove(if is_first { position } else { 0 })
                    }
                    None => self.new_label(),
                };
                let previous_tail = self.module.functions[first..]
                    .last_mut()
                    .and_then(|function| function.blocks.last_mut())
                    .map(|block| &mut block.tail);
                let is_plain =
                    |piece: &mut Piece| matches!(piece, Piece::Align { pattern, most: None, .. } if pattern.is_empty());
                let own = previous_tail.and_then(|tail| tail.pop_if(is_plain)).and_then(|piece| piece.alignment());
                alignment = if is_first { section_alignment } else { own.unwrap_or(1) };
                let origin = self.mentions[symbol.index()].defined_at.or(block.ops.first().map(|op| op.origin));
                let origin = origin.unwrap_or(Location { file: 0, line: 1, column: 1 });
                let mut function = Function::new(symbol, origin, self.module.target, self.wave);
                function.blocks.clear();
                self.module.functions.push(function);
            }
            let Some(function) = self.module.functions.last_mut() else { continue };
            function.alignment = alignment;
            let pins = self.pins.iter().filter(|pin| pin.section == section && pin.block == index);
            function.pinned.extend(pins.flat_map(|pin| pin.span.units()));
            function.blocks.push(block);
        }
        for function in &mut self.module.functions[first..] {
            let wave = function.ops().next().map(|op| op.inst().wave());
            function.wave = wave.unwrap_or(function.wave);
            adopt_virtuals(function, &self.virtuals);
            function.finished = function.virtuals.list.is_empty();
            function.ordered = function.finished && function.ops().any(|op| op.kind() == Kind::Wait);
        }
    }

    fn resolve_symbols(&mut self) {
        let symbols = self.module.symbols.clone();
        let mut values = Values { symbols: &symbols, known: FxHashMap::default() };
        let mut problems = Vec::new();
        let mut resolve = |expr: &mut Expr, at: Option<Location>| match values.resolve(expr, 0) {
            Ok(resolved) => *expr = resolved,
            Err(message) => {
                let defined = expr.symbols().into_iter().find_map(|id| self.mentions[id.index()].defined_at);
                problems.push(crate::Problem { at: at.or(defined), message });
            }
        };
        self.module.visit_exprs(&mut resolve);
        self.kernels
            .iter_mut()
            .flat_map(|kernel| &mut kernel.fields)
            .for_each(|field| resolve(&mut field.value, Some(field.at)));
        problems.truncate(1);
        self.problems.extend(problems);
        for op in self.module.functions.iter_mut().flat_map(Function::ops_mut) {
            let alias = op.target().and_then(|label| self.module.symbols[label.index()].value.as_ref());
            if let Some(&Expr::Symbol(label)) = alias {
                op.reference = Some(Box::new(Reference::Target(label)));
            }
        }
        for (index, mentions) in self.mentions.clone().into_iter().enumerate() {
            let symbol = &mut self.module.symbols[index];
            let Some(at) = mentions.used_at.filter(|_| mentions.defined_at.is_none() && symbol.value.is_none()) else {
                continue;
            };
            if symbol.name.starts_with(".L") {
                let message = format!("the label `{}` is not defined", symbol.name);
                self.report(at, message);
            } else if symbol.linkage == Linkage::Local {
                symbol.linkage = Linkage::Global;
            }
        }
    }

    fn attach(&mut self, function: Option<usize>, text: KernelText) -> Result {
        let name = self.module.name(text.symbol).to_owned();
        let function =
            function.ok_or_else(|| Error::at(text.origin, format_args!("there is no code with the label `{name}`")))?;
        let descriptor_symbol = self.symbol(&format!("{name}.kd"));
        let flags = self.module.flags;
        let function = &mut self.module.functions[function];
        let (descriptor, late_fields) = descriptor::from_directives(function, flags, text.origin, text.fields)?;
        if descriptor.wave_size(function.target) != function.wave {
            let message = format!(
                "`{name}` was read for waves of {} lanes; give .amdhsa_wavefront_size32 as a plain 0 or 1",
                function.wave.lanes()
            );
            return Err(Error::at(text.origin, message));
        }
        function.alignment = function.alignment.max(256);
        function.kernel = Some(Kernel { descriptor, late_fields, ..Kernel::default() });
        // As in LLVM, the descriptor is as visible as the code was, and the code can no longer be replaced.
        let code = &mut self.module.symbols[text.symbol.index()];
        let visibility = code.visibility;
        if code.linkage == Linkage::Local && !function.finished {
            code.linkage = Linkage::Global;
        }
        code.visibility = if visibility == Visibility::Default { Visibility::Protected } else { visibility };
        code.kind = if function.finished { code.kind } else { SymbolKind::Function };
        let linkage = code.linkage;
        let entry = &mut self.module.symbols[descriptor_symbol.index()];
        entry.kind = SymbolKind::Object;
        entry.linkage = linkage;
        entry.visibility = visibility;
        entry.size = Some(Expr::Number(64));
        Ok(())
    }
}

/// Gives `function` its own copies of the virtual registers that it uses.
fn adopt_virtuals(function: &mut Function, all: &Virtuals) {
    let mut own = Virtuals::default();
    let mut firsts = FxHashMap::default();
    for op in function.ops_mut().filter(|op| op.has_virtuals()) {
        op.map_virtuals(|unit| {
            firsts.entry(all.owner(unit)).or_insert_with(|| own.add(all.of(unit).clone()).first).plus(all.column(unit))
        });
    }
    function.virtuals = own;
}
