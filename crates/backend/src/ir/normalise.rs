//! Bringing code that was just read into the form that passes expect. No byte of it changes.

use wavetank_object::SectionKind;

use super::{Anchor, Block, Expr, Function, Kind, Module, Operator, Piece, Reference, Symbol, SymbolId};

fn new_label(symbols: &mut Vec<Symbol>) -> SymbolId {
    symbols.push(Symbol::new(format!(".L{}", symbols.len())));
    SymbolId(symbols.len() as u32 - 1)
}

impl Module {
    /// Gives each function its own entry block, its preload prologue and its addresses relative to `s_getpc_b64`.
    pub(crate) fn normalise(&mut self) {
        let mut is_function = vec![false; self.symbols.len()];
        self.functions.iter().for_each(|function| is_function[function.symbol.index()] = true);
        for function in &mut self.functions {
            function.anchor_addresses(&is_function);
            function.split_off_prologue();
            function.separate_entry(&mut self.symbols);
        }
        self.find_taken_labels();
        for function in &mut self.functions {
            function.resolve_high_registers();
            function.pin_modal_registers();
        }
        self.derive_conventions();
    }

    fn find_taken_labels(&mut self) {
        let loaded = self
            .sections
            .iter()
            .filter(|section| section.kind != SectionKind::Unloaded)
            .flat_map(|section| &section.pieces);
        let tails = self.functions.iter().flat_map(Function::all_blocks).flat_map(|block| &block.tail);
        let values = loaded
            .chain(tails)
            .filter_map(|piece| if let Piece::Value { expr, .. } = piece { Some(expr) } else { None });
        let literals = self.functions.iter().flat_map(Function::ops).filter_map(|op| op.reference.as_ref()?.expr());
        let mut is_taken = vec![false; self.symbols.len()];
        values.chain(literals).flat_map(Expr::symbols).for_each(|symbol| is_taken[symbol.index()] = true);
        let far_branches = self.functions.iter().flat_map(Function::ops).filter(|op| op.kind() == Kind::SetPc);
        far_branches.filter_map(|op| op.target()).for_each(|label| is_taken[label.index()] = false);
        for function in &mut self.functions {
            // The labels of a device function's first instructions are other names for it.
            let with_code =
                function.blocks.iter().filter(|block| !block.ops.is_empty()).skip(function.kernel.is_none().into());
            function.taken_labels =
                with_code.flat_map(|block| &block.labels).copied().filter(|label| is_taken[label.index()]).collect();
        }
    }
}

/// The label and the half, if `expr` is a half of the distance from `base` to a label.
fn half_of_distance(expr: &Expr, base: &[SymbolId]) -> Option<(Expr, bool)> {
    let Expr::Binary(operator, parts) = expr else { return None };
    let high = match (operator, parts[1].number()?) {
        (Operator::And, 0xffff_ffff) => false,
        (Operator::ShiftRight, 32) => true,
        _ => return None,
    };
    let terms = parts[0].terms().filter(|terms| terms.minus.is_some_and(|label| base.contains(&label)))?;
    Some((Expr::Symbol(terms.plus?).plus(terms.addend), high))
}

impl Function {
    fn anchor_addresses(&mut self, is_function: &[bool]) {
        // The bytes since the last `s_getpc_b64`, the labels of its result, and the label that was then reached.
        let mut since = None;
        let mut base = Vec::new();
        let mut reached = None;
        for block in &mut self.blocks {
            if since == Some(0) {
                base.extend(&block.labels);
            }
            for op in &mut block.ops {
                let size = op.inst().size() as i64;
                let literal_bytes = i64::from(op.literal_bytes());
                match (op.reference.as_deref_mut(), since) {
                    (Some(Reference::Distance { target, from: from @ Anchor::Literal, .. }), Some(since)) => {
                        *target = target.clone().plus(-(since + size - literal_bytes));
                        *from = Anchor::Pc;
                    }
                    (Some(reference @ Reference::Literal(_)), Some(_)) => {
                        if let Some((target, high)) = reference.expr().and_then(|expr| half_of_distance(expr, &base)) {
                            *reference = Reference::Distance { target, high, from: Anchor::Pc };
                        }
                    }
                    _ => {}
                }
                match (op.completed_address(), op.kind()) {
                    (Some(Expr::Symbol(label)), _) => {
                        reached = op
                            .span(wavetank_isa::Role::Dst)
                            .map(|result| (*label, result.first.plus(result.count - 1)));
                    }
                    (None, Kind::SetPc) if op.reference.is_none() => {
                        let high = op.span(wavetank_isa::Role::Src0).map(|pair| pair.first.plus(1));
                        let label =
                            reached.filter(|&(label, is_high)| Some(is_high) == high && !is_function[label.index()]);
                        op.reference = label.map(|(label, _)| Box::new(Reference::Target(label)));
                    }
                    (_, Kind::Padding) => {}
                    _ => reached = None,
                }
                since = if op.kind() == Kind::GetPc { Some(0) } else { since.map(|since| since + size) };
                if op.kind() == Kind::GetPc {
                    base.clear();
                }
            }
            if !block.tail.is_empty() || !block.falls_through() {
                since = None;
            }
        }
    }

    fn split_off_prologue(&mut self) {
        let Some(kernel) = self.kernel.as_mut().filter(|kernel| kernel.descriptor.skipped_bytes(self.target) != 0)
        else {
            return;
        };
        let mut size = 0;
        for (index, block) in self.blocks.iter().enumerate() {
            size += block.ops.iter().map(|op| op.inst().size() as u64).sum::<u64>();
            for piece in &block.tail {
                size = match piece {
                    Piece::Align { to, most: None, .. } => size.next_multiple_of(*to),
                    Piece::Fill { count, pattern } => size + count * pattern.len() as u64,
                    Piece::Bytes(bytes) => size + bytes.len() as u64,
                    _ => return,
                };
            }
            let is_fixed = |block: &Block| block.ops.iter().all(|op| !op.has_virtuals());
            if size == 256 && index + 1 < self.blocks.len() && self.blocks[..=index].iter().all(is_fixed) {
                kernel.preload_prologue = self.blocks.drain(..=index).collect();
                return;
            }
        }
    }

    /// Puts an empty block first, where code can go that runs once.
    fn separate_entry(&mut self, symbols: &mut Vec<Symbol>) {
        let symbol = self.symbol;
        let is_restart = |op: &super::Op| op.target() == Some(symbol) && op.kind() != Kind::Call;
        if self.ops().any(is_restart) {
            let again = new_label(symbols);
            self.blocks[0].labels.push(again);
            self.ops_mut()
                .filter(|op| is_restart(op))
                .for_each(|op| op.reference = Some(Box::new(Reference::Target(again))));
        }
        let mut entry = Block::default();
        for op in
            self.kernel.iter_mut().flat_map(|kernel| &mut kernel.preload_prologue).flat_map(|block| &mut block.ops)
        {
            if op.target().is_some_and(|label| self.blocks[0].labels.contains(&label)) {
                entry.labels.push(new_label(symbols));
                op.reference = entry.labels.last().map(|&label| Box::new(Reference::Target(label)));
            }
        }
        self.blocks.insert(0, entry);
    }
}
