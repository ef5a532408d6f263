//! The address of everything, and the bytes of all that is not an instruction.

use wavetank_object::{Image, ImageSection, ImageSymbol, Location as Place, Note, Relocation, SectionKind, SymbolKind};

use super::padding::{EndPadding, FILLING};
use crate::{
    Error, Result, descriptor,
    ir::{Expr, Linkage, Module, Piece, Section, SymbolId, Terms, stored},
    metadata,
};

/// A LEB128 whose value depends on the layout is padded to this size, so that the layout does not depend on it.
const LEB128_BYTES: u64 = 5;
/// The most that the sections can take in the file.
const MOST_BYTES: u64 = 1 << 31;
/// An expression that changes by this much when the object is loaded here is an address.
const TRIAL_BASE: i64 = 0x1357_9bdf_2000;

type Outcome<T> = std::result::Result<T, String>;

pub(super) struct Layout<'m> {
    module: &'m Module,
    image: Image,
    /// The pieces that follow the last function.
    ending: Vec<Piece>,
    got: AddressTable,
    /// Each symbol's section and offset.
    places: Vec<Option<(usize, u64)>>,
    /// The offset of each block of each function.
    blocks: Vec<Vec<u64>>,
    sizes: Vec<Vec<u64>>,
    /// Each symbol's index in the image.
    listed: Vec<Option<usize>>,
}

fn size_of(piece: &Piece, offset: u64) -> u64 {
    match piece {
        Piece::Label(_) => 0,
        Piece::Bytes(bytes) => bytes.len() as u64,
        Piece::Fill { count, pattern } => count * pattern.len() as u64,
        Piece::Align { to, most, .. } => {
            Some(offset.next_multiple_of(*to) - offset).filter(|gap| most.is_none_or(|most| *gap <= most)).unwrap_or(0)
        }
        Piece::Value { size, .. } => (*size).into(),
        Piece::Leb128 { .. } => LEB128_BYTES,
        Piece::Descriptor(_) => 64,
    }
}

impl<'m> Layout<'m> {
    /// `sizes` has the bytes of instructions in each block of each function.
    pub fn new(module: &'m Module, sizes: &[Vec<u64>]) -> Result<Self> {
        let EndPadding { alignment, count, word } = EndPadding::of(module.target);
        let pattern = word.to_le_bytes().to_vec();
        let ending =
            vec![Piece::Align { to: alignment, pattern: pattern.clone(), most: None }, Piece::Fill { count, pattern }];
        let mut layout = Self {
            module,
            image: Image { flags: module.flags, version: module.version, linked: true, ..Image::default() },
            ending: if module.pads_end { ending } else { Vec::new() },
            got: address_table(module),
            places: vec![None; module.symbols.len()],
            blocks: Vec::new(),
            sizes: sizes.to_vec(),
            listed: Vec::new(),
        };
        layout.place_code();
        let got = layout.got.section.clone();
        for section in module.sections.iter().chain([&got].into_iter().filter(|got| got.pieces.len() > 1)) {
            let size = layout.place_pieces(&section.pieces, layout.image.sections.len(), 0);
            layout.add_section(&section.name, section.kind, section.alignment(), size);
        }
        let stored = layout
            .image
            .sections
            .iter()
            .filter(|section| section.kind != SectionKind::Zeroed)
            .map(|section| section.size);
        if stored.fold(0, u64::saturating_add) > MOST_BYTES {
            return Err(Error::new(format_args!("the code object would be larger than {} GiB", MOST_BYTES >> 30)));
        }
        layout.image.notes.extend(module.metadata.iter().map(|value| Note::metadata(metadata::to_message_pack(value))));
        layout.image.notes.extend(module.notes.iter().cloned());
        layout.list_symbols();
        // Only the number of relocations matters to the addresses.
        let loaded =
            layout.data().filter(|section| section.kind != SectionKind::Unloaded).flat_map(|section| &section.pieces);
        let count =
            loaded.filter(|piece| matches!(piece, Piece::Value { expr, .. } if address_terms(expr).is_some())).count();
        layout.image.relocations =
            vec![Relocation { section: 0, offset: 0, kind: Relocation::ABS64, symbol: None, addend: 0 }; count];
        if let Some(first) = layout.image.relocations.first_mut() {
            first.kind = Relocation::RELATIVE64;
        }
        let has_relative = layout.data().flat_map(|section| &section.pieces).any(|piece| {
            matches!(piece, Piece::Value { expr, .. } if address_terms(expr).is_some_and(|(term, _)| !layout.is_bound_at_load(term)))
        });
        layout
            .image
            .relocations
            .iter_mut()
            .filter(|_| !has_relative)
            .for_each(|relocation| relocation.kind = Relocation::ABS64);
        layout.image.assign_addresses();
        Ok(layout)
    }

    fn data(&self) -> impl Iterator<Item = &Section> {
        self.module.sections.iter().chain([&self.got.section].into_iter().filter(|got| got.pieces.len() > 1))
    }

    fn add_section(&mut self, name: &str, kind: SectionKind, alignment: u64, size: u64) {
        self.image.sections.push(ImageSection {
            name: name.to_owned(),
            kind,
            alignment,
            address: 0,
            size,
            bytes: Vec::new(),
        });
    }

    /// Returns the offset after `pieces`.
    fn place_pieces(&mut self, pieces: &[Piece], section: usize, mut offset: u64) -> u64 {
        for piece in pieces {
            if let Piece::Label(label) = piece {
                self.places[label.index()] = Some((section, offset));
            }
            offset = (offset + size_of(piece, offset)).min(1 << 48);
        }
        offset
    }

    fn place_code(&mut self) {
        let mut offset = 0u64;
        let mut alignment = 4;
        for (index, function) in self.module.functions.iter().enumerate() {
            offset = offset.next_multiple_of(function.alignment);
            alignment = function.alignment.max(alignment);
            self.places[function.symbol.index()] = Some((0, offset));
            let mut starts = Vec::new();
            for (position, block) in function.all_blocks().enumerate() {
                starts.push(offset);
                block.labels.iter().for_each(|label| self.places[label.index()] = Some((0, offset)));
                offset = self.place_pieces(&block.tail, 0, offset + self.sizes[index][position]);
                alignment = block.tail.iter().filter_map(Piece::alignment).fold(alignment, u64::max);
            }
            self.blocks.push(starts);
        }
        let size = self.place_pieces(&self.ending.clone(), 0, offset);
        self.add_section(
            ".text",
            SectionKind::Code,
            self.ending.iter().filter_map(Piece::alignment).fold(alignment, u64::max),
            size,
        );
    }

    fn list_symbols(&mut self) {
        let mut wanted = vec![false; self.places.len()];
        for piece in self.data().flat_map(|section| &section.pieces) {
            if let Piece::Value { expr, .. } = piece {
                expr.symbols().into_iter().for_each(|symbol| wanted[symbol.index()] = true);
            }
        }
        for (index, symbol) in self.module.symbols.iter().enumerate() {
            let alias = || {
                let (target, addend) = address_terms(symbol.value.as_ref()?)?;
                self.places[target.index()]
                    .map(|(section, offset)| Place::At(section, offset.wrapping_add_signed(addend)))
            };
            let location = match self.places[index] {
                _ if symbol.name.starts_with(".L") => None,
                Some((section, offset)) => Some(Place::At(section, offset)),
                None if let Some(Expr::Number(value)) = symbol.value => Some(Place::Absolute(value as u64)),
                None => alias().or((wanted[index] && symbol.linkage != Linkage::Local).then_some(Place::Undefined)),
            };
            self.listed.push(location.map(|_| self.image.symbols.len()));
            self.image.symbols.extend(location.map(|location| ImageSymbol {
                name: symbol.name.clone(),
                kind: symbol.kind,
                global: symbol.linkage != Linkage::Local,
                weak: symbol.linkage == Linkage::Weak,
                visibility: symbol.visibility as u8,
                location,
                size: 0,
            }));
        }
    }

    /// Whether the loader, and not the linker, says what the symbol is.
    fn is_bound_at_load(&self, symbol: SymbolId) -> bool {
        let symbol = &self.module.symbols[symbol.index()];
        symbol.linkage != Linkage::Local && symbol.visibility == crate::ir::Visibility::Default
    }

    pub fn block_offset(&self, function: usize, block: usize) -> u64 {
        self.blocks[function][block]
    }

    pub fn block_address(&self, function: usize, block: usize) -> u64 {
        self.image.sections[0].address + self.blocks[function][block]
    }

    /// The value of `expr` if the object is loaded at `base`.
    fn value(&self, expr: &Expr, base: i64) -> Outcome<i64> {
        let at = |(section, offset): (usize, u64)| {
            let section = &self.image.sections[section];
            (section.address + offset) as i64 + if section.kind == SectionKind::Unloaded { 0 } else { base }
        };
        let undefined = |symbol: SymbolId| match self.module.lds.iter().any(|buffer| buffer.symbol == symbol) {
            true => {
                format!("the LDS buffer `{}` has no offset; the pass place-lds gives it one", self.module.name(symbol))
            }
            false => format!("`{}` is not defined", self.module.name(symbol)),
        };
        match expr {
            Expr::Number(number) => Ok(*number),
            Expr::Symbol(symbol) => self.places[symbol.index()].map(at).ok_or_else(|| undefined(*symbol)),
            Expr::Got(symbol) => {
                let slot = self.got.slots.iter().position(|held| held == symbol).ok_or_else(|| undefined(*symbol))?;
                Ok(at((self.image.sections.len() - 1, 8 * slot as u64)))
            }
            Expr::Binary(operator, parts) => operator
                .apply(self.value(&parts[0], base)?, self.value(&parts[1], base)?)
                .ok_or_else(|| "division by zero".to_owned()),
            Expr::Call(builtin, arguments) => {
                let values =
                    arguments.iter().map(|argument| self.value(argument, base)).collect::<Outcome<Vec<_>>>()?;
                builtin.apply(&values).ok_or_else(|| "a function's arguments do not suit it".to_owned())
            }
        }
    }

    /// The value of an expression that does not depend on where the object is loaded.
    pub fn constant(&self, expr: &Expr) -> Outcome<i64> {
        let value = self.value(expr, 0)?;
        let is_fixed = self.value(expr, TRIAL_BASE)? == value;
        is_fixed
            .then_some(value)
            .ok_or_else(|| "an address is known only at load time; use @rel32, or .quad in data".to_owned())
    }

    /// The value of an expression that is an address in the object.
    pub fn address_of(&self, expr: &Expr) -> Outcome<i64> {
        let value = self.value(expr, 0)?;
        let moves = self.value(expr, TRIAL_BASE)?.wrapping_sub(value) == TRIAL_BASE;
        moves.then_some(value).ok_or_else(|| "this needs an address, and not a number".to_owned())
    }

    /// The image, given the bytes of each function's instructions.
    pub fn fill(&self, code: &[Vec<u8>]) -> Result<Image> {
        let mut image = Image { relocations: Vec::new(), ..self.image.clone() };
        image.sections[0].bytes.reserve(self.image.sections[0].size as usize);
        for ((function, sizes), code) in self.module.functions.iter().zip(&self.sizes).zip(code) {
            self.write_pieces(&[Piece::align(function.alignment)], 0, &mut image)?;
            let start = image.sections[0].bytes.len();
            let mut rest = &code[..];
            let mut end = start;
            for (block, &size) in function.all_blocks().zip(sizes) {
                let own = rest.split_off(..size as usize).unwrap_or_default();
                let text = &mut image.sections[0].bytes;
                if let Some(op) = block.ops.first().filter(|_| !text.len().is_multiple_of(4)) {
                    return Err(Error::at(op.origin, "this instruction is not at a multiple of 4 bytes"));
                }
                text.extend(own);
                end = if own.is_empty() { end } else { text.len() };
                self.write_pieces(&block.tail, 0, &mut image)?;
            }
            let listed = self.listed[function.symbol.index()].map(|index| &mut image.symbols[index]);
            listed
                .into_iter()
                .filter(|symbol| symbol.kind == SymbolKind::Function)
                .for_each(|symbol| symbol.size = (end - start) as u64);
        }
        self.write_pieces(&self.ending, 0, &mut image)?;
        for (section, index) in self.data().zip(1..) {
            if section.kind != SectionKind::Zeroed {
                self.write_pieces(&section.pieces, index, &mut image)?;
            } else if !section.pieces.iter().all(Piece::is_zero) {
                return Err(Error::new(format_args!("{} can hold only zeros", section.name)));
            }
        }
        for (symbol, index) in self.module.symbols.iter().zip(&self.listed) {
            if let (Some(size), Some(index)) = (&symbol.size, index) {
                let size = self
                    .constant(size)
                    .map_err(|error| Error::new(format_args!("the size of `{}`: {error}", symbol.name)))?;
                image.symbols[*index].size = size as u64;
            }
        }
        Ok(image)
    }

    fn write_pieces(&self, pieces: &[Piece], section: usize, image: &mut Image) -> Result {
        let kind = image.sections[section].kind;
        let address = image.sections[section].address;
        let filling = if kind == SectionKind::Code { FILLING.to_le_bytes() } else { [0; 4] };
        let out = &mut image.sections[section].bytes;
        for piece in pieces {
            let offset = out.len() as u64;
            let size = size_of(piece, offset) as usize;
            match piece {
                Piece::Label(_) => {}
                Piece::Bytes(bytes) => out.extend(bytes),
                Piece::Fill { pattern, .. } => out.extend(pattern.iter().cycle().take(size)),
                Piece::Align { pattern, .. } => {
                    let is_usual = pattern.is_empty() || kind == SectionKind::Code && pattern == &[0];
                    let pattern = if is_usual { &filling[..] } else { pattern };
                    out.resize(out.len() + size % pattern.len(), 0);
                    out.extend(pattern.iter().cycle().take(size - size % pattern.len()));
                }
                Piece::Value { size: 8, expr, origin }
                    if kind != SectionKind::Unloaded
                        && let Some((symbol, addend)) = address_terms(expr) =>
                {
                    let (kind, symbol, addend) = match self.is_bound_at_load(symbol) {
                        true => (Relocation::ABS64, self.listed[symbol.index()], addend),
                        false => (
                            Relocation::RELATIVE64,
                            None,
                            self.address_of(expr).map_err(|error| Error::at(*origin, error))?,
                        ),
                    };
                    image.relocations.push(Relocation { section, offset, kind, symbol, addend });
                    out.extend([0; 8]);
                }
                Piece::Value { size, expr, origin } => {
                    let value = if kind == SectionKind::Unloaded { self.value(expr, 0) } else { self.constant(expr) };
                    out.extend(
                        value.and_then(|value| stored(value, *size)).map_err(|error| Error::at(*origin, error))?,
                    );
                }
                Piece::Leb128 { expr, origin, .. } => {
                    let value = self
                        .constant(expr)
                        .and_then(|value| stored(value, 4).map(|_| value))
                        .map_err(|error| Error::at(*origin, error))?;
                    out.extend(
                        (0..LEB128_BYTES)
                            .map(|index| (value >> (7 * index)) as u8 & 0x7f | u8::from(index + 1 < LEB128_BYTES) << 7),
                    );
                }
                Piece::Descriptor(symbol) => out.extend(self.descriptor(*symbol, address + offset)?),
            }
        }
        Ok(())
    }

    fn descriptor(&self, symbol: SymbolId, address: u64) -> Result<[u8; 64]> {
        let function = self.module.functions.iter().find(|function| function.symbol == symbol);
        let found = function.and_then(|function| Some((function.origin, function.kernel.as_ref()?)));
        let (origin, kernel) =
            found.ok_or_else(|| Error::new(format_args!("`{}` is not a kernel", self.module.name(symbol))))?;
        let mut descriptor = kernel.descriptor.clone();
        let mut fill = || {
            for (name, value) in &kernel.late_fields {
                descriptor::set(&mut descriptor, self.module.target, name, self.constant(value)?)?;
            }
            descriptor.entry_offset = self.address_of(&Expr::Symbol(symbol))? - address as i64;
            Ok(descriptor.to_bytes())
        };
        fill().map_err(|message: String| Error::at(origin, message))
    }
}

/// The symbol and the addend, if `expr` is no more than their sum.
fn address_terms(expr: &Expr) -> Option<(SymbolId, i64)> {
    let Terms { plus: Some(symbol), minus: None, addend } = expr.terms()? else { return None };
    Some((symbol, addend))
}

/// The table through which code finds the addresses that the loader fills in.
struct AddressTable {
    section: Section,
    slots: Vec<SymbolId>,
}

fn address_table(module: &Module) -> AddressTable {
    let mut pieces = vec![Piece::align(8)];
    let mut slots = Vec::new();
    for op in module.functions.iter().flat_map(|function| function.ops()) {
        op.reference.iter().filter_map(|reference| reference.expr()).for_each(|expr| {
            expr.walk(&mut |part| {
                if let Expr::Got(symbol) = *part
                    && !slots.contains(&symbol)
                {
                    slots.push(symbol);
                    pieces.push(Piece::Value { size: 8, expr: Expr::Symbol(symbol), origin: op.origin });
                }
            });
        });
    }
    AddressTable { section: Section { name: ".got".to_owned(), kind: SectionKind::Relocated, pieces }, slots }
}
