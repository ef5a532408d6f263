//! A code object taken apart into what a rewriter can change, without the tables that a linker derives.

use object::{
    LittleEndian as Le, SymbolIndex, elf,
    read::elf::{FileHeader, Rela, SectionHeader, Sym},
};

use crate::{CodeObject, Error, SymbolKind, error::damaged};

/// What a section is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SectionKind {
    /// Constants.
    ReadOnly,
    /// Instructions.
    Code,
    /// Constants that the loader fills in, such as tables of addresses.
    Relocated,
    /// Variables.
    Writable,
    /// Variables that start as zero, and take no room in the file.
    Zeroed,
    /// Something that is not loaded, such as debugging information.
    Unloaded,
}

impl SectionKind {
    /// The kind of a loaded section that can be written and has contents.
    pub fn writable(name: &str) -> Self {
        if name == ".got" || name.starts_with(".data.rel.ro") { Self::Relocated } else { Self::Writable }
    }
}

/// A section of an [`Image`].
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct ImageSection {
    pub name: String,
    pub kind: SectionKind,
    pub alignment: u64,
    pub address: u64,
    pub size: u64,
    /// Empty if it is zeroed.
    pub bytes: Vec<u8>,
}

/// Where a symbol is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// In another object.
    Undefined,
    /// Nowhere: it is a number.
    Absolute(u64),
    /// In the section with this index, at this offset.
    At(usize, u64),
}

/// A symbol of an [`Image`]. One that stands for a section has no name.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct ImageSymbol {
    pub name: String,
    pub kind: SymbolKind,
    pub global: bool,
    pub weak: bool,
    /// As in `st_other`.
    pub visibility: u8,
    pub location: Location,
    pub size: u64,
}

/// A place that gets an address at link or load time.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Relocation {
    pub section: usize,
    pub offset: u64,
    /// One of the constants here, or any other `R_AMDGPU` number.
    pub kind: u32,
    pub symbol: Option<usize>,
    pub addend: i64,
}

#[allow(missing_docs)]
impl Relocation {
    pub const ABS32_LO: u32 = 1;
    pub const ABS32_HI: u32 = 2;
    pub const ABS64: u32 = 3;
    pub const REL32: u32 = 4;
    pub const REL64: u32 = 5;
    pub const GOTPCREL: u32 = 7;
    pub const GOTPCREL32_LO: u32 = 8;
    pub const GOTPCREL32_HI: u32 = 9;
    pub const REL32_LO: u32 = 10;
    pub const REL32_HI: u32 = 11;
    pub const RELATIVE64: u32 = 13;
}

/// An ELF note.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Note {
    pub owner: String,
    pub kind: u32,
    pub contents: Vec<u8>,
}

impl Note {
    /// The note that holds `contents`, the MessagePack description of the kernels.
    pub fn metadata(contents: Vec<u8>) -> Self {
        Self { owner: "AMDGPU".to_owned(), kind: 32, contents }
    }

    /// Whether it describes the kernels.
    pub fn is_metadata(&self) -> bool {
        self.owner == "AMDGPU" && self.kind == 32
    }
}

/// The contents of a code object.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Image {
    /// `e_flags`: the GPU and its features.
    pub flags: u32,
    /// The code object version.
    pub version: u32,
    /// Its sections have addresses, and only its dynamic relocations remain.
    pub linked: bool,
    pub sections: Vec<ImageSection>,
    pub symbols: Vec<ImageSymbol>,
    pub relocations: Vec<Relocation>,
    pub notes: Vec<Note>,
}

impl Image {
    /// The section that holds `address`, or failing that the one that ends there, and the offset in it.
    pub fn locate(&self, address: u64) -> Option<(usize, u64)> {
        let offsets = self.sections.iter().enumerate().filter(|(_, section)| section.kind != SectionKind::Unloaded);
        let offsets = offsets.filter_map(|(index, section)| Some((index, address.checked_sub(section.address)?)));
        let within = offsets.clone().find(|&(index, offset)| offset < self.sections[index].size);
        within.or_else(|| offsets.clone().find(|&(index, offset)| offset == self.sections[index].size))
    }
}

impl CodeObject<'_> {
    /// The loaded sections, with their symbols and relocations, and the notes.
    pub fn image(&self) -> Result<Image, Error> {
        let linked = self.header.e_type(Le) != elf::ET_REL;
        let mut image =
            Image { flags: self.header.e_flags(Le).0, version: self.version()?, linked, ..Image::default() };
        let kept = self.read_sections(&mut image)?;
        let table = |kind| self.sections.symbols(Le, self.bytes, kind);
        let full = table(elf::SHT_SYMTAB)?;
        let main = if full.is_empty() { table(elf::SHT_DYNSYM)? } else { full };
        let mut numbers = Vec::new();
        for (index, symbol) in main.enumerate() {
            let location = match main.symbol_section(Le, symbol, index)? {
                Some(section) => kept.get(section.0).copied().flatten().map(|section| {
                    Location::At(section, symbol.st_value(Le).wrapping_sub(image.sections[section].address))
                }),
                None if symbol.is_absolute(Le) => Some(Location::Absolute(symbol.st_value(Le))),
                None if symbol.is_undefined(Le) => Some(Location::Undefined),
                None => return Err(Error::Unsupported("a common or LDS symbol".to_owned())),
            };
            let location = location.filter(|_| index.0 != 0 && symbol.st_type() != elf::STT_FILE);
            numbers.push(location.map(|_| image.symbols.len()));
            let Some(location) = location else { continue };
            let name = String::from_utf8_lossy(main.symbol_name(Le, symbol)?).into_owned();
            if matches!(location, Location::At(section, offset) if offset > image.sections[section].size) {
                return Err(damaged(format!("the symbol `{name}` lies outside its section")));
            }
            image.symbols.push(ImageSymbol {
                name,
                kind: match symbol.st_type() {
                    elf::STT_FUNC => SymbolKind::Function,
                    elf::STT_OBJECT => SymbolKind::Object,
                    _ => SymbolKind::Label,
                },
                global: !symbol.is_local(),
                weak: symbol.is_weak(),
                visibility: symbol.st_visibility().0,
                location,
                size: symbol.st_size(Le),
            });
        }
        self.read_relocations(&mut image, &kept, &numbers)?;
        Ok(image)
    }

    /// Returns each section's index in the image, if it has one.
    fn read_sections(&self, image: &mut Image) -> Result<Vec<Option<usize>>, Error> {
        let mut kept = Vec::new();
        for section in self.sections.iter() {
            if let Some(mut notes) = section.notes(Le, self.bytes)? {
                while let Some(note) = notes.next()? {
                    let owner = String::from_utf8_lossy(note.name()).into_owned();
                    image.notes.push(Note { owner, kind: note.n_type(Le).0, contents: note.desc().to_vec() });
                }
            }
            let name = String::from_utf8_lossy(self.sections.section_name(Le, section)?).into_owned();
            let flags = section.sh_flags(Le);
            let kind = section.sh_type(Le);
            let is_contents = [elf::SHT_PROGBITS, elf::SHT_NOBITS, elf::SHT_INIT_ARRAY, elf::SHT_FINI_ARRAY];
            let is_derived = name == ".relro_padding" || name.starts_with(".eh_frame");
            let is_kept = flags.contains(elf::SHF_ALLOC) && is_contents.contains(&kind) && !is_derived;
            kept.push(is_kept.then_some(image.sections.len()));
            if !is_kept {
                continue;
            }
            let kind = match kind {
                elf::SHT_NOBITS => SectionKind::Zeroed,
                _ if flags.contains(elf::SHF_EXECINSTR) => SectionKind::Code,
                _ if flags.contains(elf::SHF_WRITE) => SectionKind::writable(&name),
                _ => SectionKind::ReadOnly,
            };
            let address = section.sh_addr(Le);
            let size = section.sh_size(Le);
            let alignment = section.sh_addralign(Le).max(1);
            if !alignment.is_power_of_two() || alignment > 1 << 21 || size > 1 << 40 || address > 1 << 48 {
                return Err(damaged(format!("{name} has an impossible address, size or alignment")));
            }
            let bytes = section.data(Le, self.bytes)?.to_vec();
            image.sections.push(ImageSection { name, kind, alignment, address, size, bytes });
        }
        Ok(kept)
    }

    fn read_relocations(
        &self,
        image: &mut Image,
        kept: &[Option<usize>],
        numbers: &[Option<usize>],
    ) -> Result<(), Error> {
        // A linked object's other relocation sections have been applied already.
        let linked = image.linked;
        for section in self.sections.iter().filter(|section| !linked || section.sh_flags(Le).contains(elf::SHF_ALLOC)) {
            let patched = kept.get(section.sh_info(Le) as usize).copied().flatten();
            if !linked && patched.is_none() {
                continue;
            }
            if [elf::SHT_REL, elf::SHT_RELR].contains(&section.sh_type(Le)) {
                return Err(Error::Unsupported("a relocation section without addends".to_owned()));
            }
            let Some((relocations, link)) = section.rela(Le, self.bytes)? else { continue };
            let table = self.sections.symbol_table_by_index(Le, self.bytes, link)?;
            for relocation in relocations {
                let at = relocation.r_offset(Le);
                let kind = relocation.r_info.get(Le) as u32;
                let unplaced = || damaged(format!("the relocation at {at:#x} refers to nothing that is loaded"));
                let place = if linked { image.locate(at) } else { patched.map(|section| (section, at)) };
                let (section, offset) = place.ok_or_else(unplaced)?;
                let symbol = match relocation.r_sym(Le, false) as usize {
                    0 => None,
                    index if linked => {
                        let name = table.symbol_name(Le, table.symbol(SymbolIndex(index))?)?;
                        let found =
                            image.symbols.iter().position(|symbol| symbol.global && symbol.name.as_bytes() == name);
                        Some(found.ok_or_else(unplaced)?)
                    }
                    index => Some(numbers.get(index).copied().flatten().ok_or_else(unplaced)?),
                };
                image.relocations.push(Relocation { section, offset, kind, symbol, addend: relocation.r_addend(Le) });
            }
        }
        Ok(())
    }
}
