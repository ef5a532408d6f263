//! Distances between labels that are known before the layout, for directives such as `.rept` and `.if`.
//!
//! A section falls into *stretches*, each ended by something whose size is not yet known, such as an alignment. Labels in
//! one stretch keep their distances. So an expression is worked out with the stretches at two sets of arbitrary places,
//! and has a value if the two agree.

use rustc_hash::FxHashMap;

use super::{Assembler, Filling};
use crate::ir::{Expr, Piece, SymbolId};

/// How far apart the stretches are put. Neither is a multiple of a power of two, which an expression might mask out.
const TRIAL_SPACINGS: [i64; 2] = [0x1000_0001, 0x3579_bdf3];

#[derive(Clone, Copy, Default)]
struct Place {
    stretch: i64,
    offset: i64,
}

#[derive(Default)]
struct Places {
    labels: FxHashMap<SymbolId, Place>,
    here: Place,
}

impl Places {
    fn advance(&mut self, size: Option<u64>) {
        match size {
            Some(size) => self.here.offset += size as i64,
            None => self.here.stretch += 1,
        }
    }

    fn pass(&mut self, piece: &Piece) {
        match piece {
            Piece::Label(label) => _ = self.labels.insert(*label, self.here),
            Piece::Bytes(bytes) => self.advance(Some(bytes.len() as u64)),
            Piece::Fill { count, pattern } => self.advance(Some(count * pattern.len() as u64)),
            Piece::Value { size, .. } => self.advance(Some((*size).into())),
            Piece::Descriptor(_) | Piece::Align { .. } | Piece::Leb128 { .. } => self.advance(None),
        }
    }
}

impl Assembler<'_> {
    /// The value of `expr`, if that depends only on distances between labels of the present section.
    pub(super) fn by_distances(&self, expr: &Expr) -> Option<i64> {
        let mut places = Places::default();
        match &self.sections[self.section].filling {
            Filling::Data(section) => section.pieces.iter().for_each(|piece| places.pass(piece)),
            // Passes will change code that has virtual registers.
            Filling::Code(_) if !self.virtuals.list.is_empty() => return None,
            Filling::Code(blocks) => {
                for block in blocks {
                    block.labels.iter().for_each(|&label| places.pass(&Piece::Label(label)));
                    places.advance(Some(block.ops.iter().map(|op| op.inst().size() as u64).sum()));
                    block.tail.iter().for_each(|piece| places.pass(piece));
                }
            }
        }
        let [first, second] = TRIAL_SPACINGS.map(|spacing| {
            let address = |place: &Place| Expr::Number((place.stretch + 1) * spacing + place.offset);
            expr.substituted(&mut |label| places.labels.get(&label).map(address).ok_or(())).ok()?.number()
        });
        first.filter(|_| first == second)
    }
}
