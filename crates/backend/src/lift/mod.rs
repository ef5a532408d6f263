//! From a code object to a module whose code can move.
//!
//! Every address that the code or the data holds becomes a label. What cannot be shown to be one is refused.

mod address;
mod code;
mod data;
mod library;

use std::collections::BTreeMap;

pub use library::{Excerpt, Library};
use wavetank_isa::{Target, WaveSize};
use wavetank_object::{CodeObject, Image, KernelDescriptor, Location as Place, SectionKind, SymbolKind};

use crate::{
    Error, Result,
    ir::{Expr, Linkage, Location, Module, Source, Symbol, SymbolId, Visibility},
    metadata,
};

/// A kernel descriptor in the image.
struct Descriptor {
    section: usize,
    offset: u64,
    name: String,
    contents: KernelDescriptor,
    entry: u64,
}

struct Lifter<'a> {
    image: &'a Image,
    module: Module,
    /// The module's symbol for each of the image's, unless that stands for a section.
    symbols: Vec<Option<SymbolId>>,
    /// The names of each place, by section and offset.
    labels: BTreeMap<(usize, u64), Vec<SymbolId>>,
    descriptors: Vec<Descriptor>,
    /// The size of wave if there is no descriptor.
    library_wave: WaveSize,
    /// The addresses in the code that something holds.
    taken: Vec<u64>,
    /// Where the object is loaded, if its data stays there and only code is lifted.
    data_base: Option<u64>,
    /// Whether an address of that data has been put in the code.
    has_data_address: bool,
}

/// An instruction's place in a code object.
fn at(address: u64) -> Location {
    Location { file: 0, line: address as u32, column: 0 }
}

/// Lifts `object`, which is called `name`. `target` picks among the GPUs that generic code runs on.
///
/// An error has its places as text already.
pub fn lift(name: &str, object: &CodeObject<'_>, target: Option<Target>) -> Result<Module> {
    lift_library(name, object, target, None)
}

/// Like [`lift`], for an object that may have no kernel. Only a kernel records its size of wave, so `wave` gives it.
pub fn lift_library(
    name: &str,
    object: &CodeObject<'_>,
    target: Option<Target>,
    wave: Option<WaveSize>,
) -> Result<Module> {
    let read = || -> Result<(Target, Image)> {
        let target = target.filter(|&target| object.machine().runs_on(target)).map_or_else(|| object.target(), Ok)?;
        Ok((target, object.image()?))
    };
    let (target, mut image) = read().map_err(|error| error.within(name))?;
    if !image.linked {
        image.assign_addresses();
    }
    let mut lifter = Lifter::new(name, &image, target, wave);
    lifter.explaining(|lifter| lifter.read(object))?;
    Ok(lifter.module)
}

/// All that the metadata notes of `image` say.
fn read_metadata(image: &Image) -> Result<Option<serde_json::Value>> {
    let mut merged = None;
    for note in image.notes.iter().filter(|note| note.is_metadata()) {
        let value = metadata::from_message_pack(&note.contents);
        metadata::merge(&mut merged, value.map_err(|error| Error::new(format_args!("bad metadata: {error}")))?);
    }
    Ok(merged)
}

impl<'a> Lifter<'a> {
    fn new(name: &str, image: &'a Image, target: Target, wave: Option<WaveSize>) -> Self {
        let module = Module {
            flags: image.flags,
            version: image.version,
            pads_end: true,
            sources: vec![Source { name: name.to_owned(), text: "".into() }],
            ..Module::new(target)
        };
        Self {
            image,
            module,
            symbols: Vec::new(),
            labels: BTreeMap::new(),
            descriptors: Vec::new(),
            library_wave: wave.unwrap_or(target.info().default_wave),
            taken: Vec::new(),
            data_base: None,
            has_data_address: false,
        }
    }

    /// Runs `step`, and gives its error the file's name and its places as text.
    fn explaining(&mut self, step: impl FnOnce(&mut Self) -> Result) -> Result {
        step(self).map_err(|mut error| {
            for problem in error.0.iter_mut().filter(|problem| problem.at.is_none()) {
                problem.message.insert_str(0, &format!("{}: ", self.module.sources[0].name));
            }
            error.explained(&self.module.sources)
        })
    }

    fn read(&mut self, object: &CodeObject<'_>) -> Result {
        self.module.metadata = read_metadata(self.image)?;
        self.module.notes.extend(self.image.notes.iter().filter(|note| !note.is_metadata()).cloned());
        self.read_symbols();
        self.read_descriptors()?;
        let addresses = self.read_addresses()?;
        self.read_code(object)?;
        self.read_data(addresses)?;
        self.module.normalise();
        Ok(())
    }

    fn read_symbols(&mut self) {
        for symbol in &self.image.symbols {
            let linkage = if symbol.weak {
                Linkage::Weak
            } else if symbol.global {
                Linkage::Global
            } else {
                Linkage::Local
            };
            let visibility = [Visibility::Default, Visibility::Internal, Visibility::Hidden, Visibility::Protected]
                [usize::from(symbol.visibility & 3)];
            let mut entry = Symbol { kind: symbol.kind, linkage, visibility, ..Symbol::new(&symbol.name) };
            match symbol.location {
                Place::Absolute(value) => entry.value = Some(Expr::Number(value as i64)),
                Place::At(section, _) if self.image.sections[section].kind != SectionKind::Code => {
                    entry.size = Some(Expr::Number(symbol.size as i64));
                }
                _ => {}
            }
            let id = (!symbol.name.is_empty()).then(|| self.module.add_symbol(entry));
            if let (Some(id), Place::At(section, offset)) = (id, symbol.location) {
                self.labels.entry((section, offset)).or_default().push(id);
            }
            self.symbols.push(id);
        }
    }

    fn read_descriptors(&mut self) -> Result {
        for symbol in self.image.symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Object) {
            let (Some(name), Place::At(section, offset)) = (symbol.name.strip_suffix(".kd"), symbol.location) else {
                continue;
            };
            let holder = &self.image.sections[section];
            let bytes = holder
                .bytes
                .get(offset as usize..)
                .and_then(<[u8]>::first_chunk)
                .filter(|_| holder.kind != SectionKind::Code);
            let contents = KernelDescriptor::parse(
                bytes.ok_or_else(|| Error::new(format_args!("the descriptor of `{name}` is not in a data section")))?,
            );
            let relocation = self
                .image
                .relocations
                .iter()
                .find(|relocation| (relocation.section, relocation.offset) == (section, offset + 16));
            let entry = match relocation
                .and_then(|relocation| Some((self.symbol_address(relocation.symbol?)?, relocation.addend)))
            {
                Some((address, addend)) => address.wrapping_add_signed(addend).wrapping_sub(16),
                None => (holder.address + offset).wrapping_add_signed(contents.entry_offset),
            };
            let contents = KernelDescriptor { entry_offset: 0, ..contents };
            self.descriptors.push(Descriptor { section, offset, name: name.to_owned(), contents, entry });
        }
        Ok(())
    }

    fn symbol_address(&self, symbol: usize) -> Option<u64> {
        let Place::At(section, offset) = self.image.symbols[symbol].location else { return None };
        Some(self.image.sections[section].address + offset)
    }

    /// A name for this place.
    fn label(&mut self, section: usize, offset: u64) -> SymbolId {
        let names = self.labels.entry((section, offset)).or_default();
        // One that the loader binds would bring a relocation of another kind.
        let is_ours = |name: &&SymbolId| {
            let symbol = &self.module.symbols[name.index()];
            symbol.linkage == Linkage::Local || symbol.visibility != Visibility::Default
        };
        names.iter().find(is_ours).copied().unwrap_or_else(|| {
            names.push(self.module.new_label());
            names[names.len() - 1]
        })
    }

    /// The expression that goes on meaning `address` when things move. Data moves only as whole sections.
    fn address(&mut self, address: u64) -> Option<Expr> {
        let (section, offset) = self.image.locate(address)?;
        let is_code = self.image.sections[section].kind == SectionKind::Code;
        self.taken.extend(is_code.then_some(address));
        let is_named = is_code || self.labels.contains_key(&(section, offset));
        Some(if is_named {
            Expr::Symbol(self.label(section, offset))
        } else {
            Expr::Symbol(self.label(section, 0)).plus(offset as i64)
        })
    }

    /// The same for a relocation's symbol, which may be in another object.
    fn symbol_plus(&mut self, symbol: Option<usize>, addend: i64) -> Option<Expr> {
        let Some(symbol) = symbol else { return self.address(addend as u64) };
        let id = self.symbols[symbol];
        let place = self.image.symbols[symbol].location;
        match (self.symbol_address(symbol), place) {
            (Some(address), Place::At(section, _))
                if id.is_none() || addend != 0 && self.image.sections[section].kind == SectionKind::Code =>
            {
                self.address(address.wrapping_add_signed(addend))
            }
            (_, Place::Absolute(value)) => Some(Expr::Number((value as i64).wrapping_add(addend))),
            _ => Some(Expr::Symbol(id?).plus(addend)),
        }
    }
}
