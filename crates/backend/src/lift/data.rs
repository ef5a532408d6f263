//! Sections of data, with their relocations as expressions.

use std::collections::BTreeMap;

use wavetank_object::{Relocation, SectionKind};

use super::{Lifter, at};
use crate::{
    Error, Result,
    ir::{Piece, Section},
};

/// What replaces the bytes at a section and offset, and how many it replaces.
pub(super) type Replacements = BTreeMap<(usize, u64), (Piece, u64)>;

impl Lifter<'_> {
    pub(super) fn read_addresses(&mut self) -> Result<Replacements> {
        let mut found = Replacements::new();
        for &Relocation { section, offset, kind, symbol, addend } in &self.image.relocations {
            let holder = &self.image.sections[section];
            let is_entry = self
                .descriptors
                .iter()
                .any(|descriptor| (descriptor.section, descriptor.offset + 16) == (section, offset));
            if is_entry || kind == 0 || holder.kind == SectionKind::Code {
                continue;
            }
            let origin = at(holder.address.wrapping_add(offset));
            if ![Relocation::ABS64, Relocation::RELATIVE64].contains(&kind) {
                return Err(Error::at(origin, format_args!("relocation type {kind} in data is not supported")));
            }
            let expr = self.symbol_plus(symbol.filter(|_| kind == Relocation::ABS64), addend);
            let expr = expr.ok_or_else(|| Error::at(origin, "this relocation points outside the object"))?;
            found.insert((section, offset), (Piece::Value { size: 8, expr, origin }, 8));
        }
        Ok(found)
    }

    pub(super) fn read_data(&mut self, mut replacements: Replacements) -> Result {
        for descriptor in &self.descriptors {
            let function = self.module.functions.iter().find(|function| function.origin == at(descriptor.entry));
            let piece = function.map(|function| (Piece::Descriptor(function.symbol), 64));
            replacements.extend(piece.map(|piece| ((descriptor.section, descriptor.offset), piece)));
        }
        for (index, section) in
            self.image.sections.iter().enumerate().filter(|(_, section)| section.kind != SectionKind::Code)
        {
            let range = (index, 0)..=(index, u64::MAX);
            let labels = self
                .labels
                .range(range.clone())
                .flat_map(|(&(_, offset), names)| names.iter().map(move |&name| (offset, Piece::Label(name), 0)));
            let mut marks: Vec<_> = labels
                .chain(replacements.range(range).map(|(&(_, offset), (piece, size))| (offset, piece.clone(), *size)))
                .collect();
            marks.sort_by_key(|mark| mark.0);
            marks.push((section.size, Piece::align(1), 0));
            let mut pieces = vec![Piece::align(section.alignment)];
            let mut done = 0;
            for (offset, piece, size) in marks {
                let bytes = section.bytes.get(done as usize..offset as usize);
                match bytes {
                    _ if offset == done => {}
                    _ if offset > done && section.kind == SectionKind::Zeroed => {
                        pieces.push(Piece::Fill { count: offset - done, pattern: vec![0] })
                    }
                    Some(bytes) => pieces.push(Piece::Bytes(bytes.to_vec())),
                    None => {
                        return Err(Error::new(format_args!(
                            "symbols, descriptors or relocations overlap in {}",
                            section.name
                        )));
                    }
                }
                pieces.push(piece);
                done = offset + size;
            }
            pieces.pop();
            self.module.add_section(Section { name: section.name.clone(), kind: section.kind, pieces });
        }
        Ok(())
    }
}
