//! Writing an [`Image`] as a loadable code object.
//!
//! Sections get the addresses that `ld.lld -shared` gives them, so that code which reaches data relative to the
//! program counter has the same bytes as LLVM's.

use object::elf;

use crate::{Image, ImageSymbol, Location, Relocation, SectionKind, SymbolKind};

const PAGE: u64 = 0x1000;
const FILE_HEADER: u64 = 64;
const PROGRAM_HEADER: u64 = 56;
const SECTION_HEADER: u64 = 64;
/// The size of a symbol, and of a relocation.
const ENTRY: u64 = 24;
const BLOOM_SHIFT: u32 = 26;

/// A section of the file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Notes,
    DynamicSymbols,
    GnuHash,
    Hash,
    DynamicNames,
    Relocations,
    Dynamic,
    /// Fills the last page of what becomes read-only after relocation.
    RelroPadding,
    Own(usize),
    Symbols,
    Names,
    SectionNames,
}

#[derive(Clone, Copy)]
struct Placed {
    part: Part,
    /// Sections of one kind share a segment, and zeroed ones join the writable.
    kind: SectionKind,
    alignment: u64,
    address: u64,
    offset: u64,
    size: u64,
}

/// Where a part has gone. Both are 0 for one that the file lacks.
#[derive(Default)]
struct Position {
    /// In the section table.
    index: u64,
    address: u64,
}

/// What a section's header says of its contents.
struct Description<'a> {
    name: &'a str,
    kind: elf::SectionType,
    /// The section that it refers to.
    link: Option<Part>,
    entry_size: u64,
}

/// Where a segment lies.
#[derive(Clone, Copy, Default)]
struct Span {
    offset: u64,
    address: u64,
    file_size: u64,
    memory_size: u64,
    alignment: u64,
}

struct ProgramHeader {
    kind: elf::ProgramType,
    flags: elf::ProgramFlags,
    span: Span,
}

struct StringTable {
    bytes: Vec<u8>,
    /// Of each name.
    offsets: Vec<u64>,
}

/// The order and places of an image's parts.
struct Plan<'a> {
    image: &'a Image,
    /// The symbols that the loader sees, in the order that the GNU hash table needs.
    exported: Vec<usize>,
    placed: Vec<Placed>,
    end: u64,
}

/// Appends numbers of one size.
fn put<const SIZE: usize>(out: &mut Vec<u8>, values: impl IntoIterator<Item = u64>) {
    values.into_iter().for_each(|value| out.extend_from_slice(&value.to_le_bytes()[..SIZE]));
}

fn strings<'a>(names: impl Iterator<Item = &'a str>) -> StringTable {
    let mut table = vec![0];
    let mut offsets = Vec::new();
    for name in names {
        offsets.push(table.len() as u64);
        table.extend(name.bytes().chain([0]));
    }
    StringTable { bytes: table, offsets }
}

fn is_exported(symbol: &ImageSymbol) -> bool {
    symbol.global && [elf::STV_DEFAULT.0, elf::STV_PROTECTED.0].contains(&symbol.visibility)
}

fn segment_of(kind: SectionKind) -> SectionKind {
    if kind == SectionKind::Zeroed { SectionKind::Writable } else { kind }
}

impl Image {
    /// Gives each section its address. Only the sizes of sections and the number of relocations matter to that.
    pub fn assign_addresses(&mut self) {
        for placed in Plan::new(self).placed {
            if let Part::Own(index) = placed.part {
                self.sections[index].address = placed.address;
            }
        }
    }

    /// The file. A relocation's symbol must be one that is exported.
    pub fn write(&self) -> Vec<u8> {
        let plan = Plan::new(self);
        let mut file = Vec::with_capacity(plan.end as usize + SECTION_HEADER as usize * (plan.placed.len() + 2));
        plan.write_headers(&mut file);
        for placed in plan.placed.iter().filter(|placed| !plan.is_zeroed(placed)) {
            file.resize(placed.offset as usize, 0);
            match placed.part {
                Part::Own(index) => file.extend_from_slice(&self.sections[index].bytes),
                part => file.extend(plan.contents(part)),
            }
        }
        file.resize(plan.end as usize, 0);
        plan.write_section_table(&mut file);
        file
    }
}

impl<'a> Plan<'a> {
    fn new(image: &'a Image) -> Self {
        let exported = (0..image.symbols.len()).filter(|&index| is_exported(&image.symbols[index])).collect();
        let mut plan = Self { image, exported, placed: Vec::new(), end: 0 };
        let buckets = plan.buckets();
        plan.exported.sort_by_key(|&index| {
            let symbol = &image.symbols[index];
            (symbol.location != Location::Undefined).then(|| elf::gnu_hash(symbol.name.as_bytes()) % buckets)
        });
        plan.order_parts();
        for index in 0..plan.placed.len() {
            plan.placed[index].size = match plan.placed[index].part {
                Part::Own(own) => image.sections[own].size,
                part => plan.contents(part).len() as u64,
            };
        }
        plan.place_parts();
        plan
    }

    fn order_parts(&mut self) {
        use {Part::*, SectionKind::*};
        let image = self.image;
        let own = |kind: SectionKind, is_got: bool| {
            let sections = image.sections.iter().enumerate();
            let sections =
                sections.filter(move |(_, section)| section.kind == kind && (section.name == ".got") == is_got);
            sections.map(move |(index, section)| (Own(index), kind, section.alignment))
        };
        let mut parts = Vec::new();
        parts.extend((!image.notes.is_empty()).then_some((Notes, ReadOnly, 4)));
        parts.extend([
            (DynamicSymbols, ReadOnly, 8),
            (GnuHash, ReadOnly, 8),
            (Hash, ReadOnly, 4),
            (DynamicNames, ReadOnly, 1),
        ]);
        parts.extend((!image.relocations.is_empty()).then_some((Relocations, ReadOnly, 8)));
        parts.extend(own(ReadOnly, false).chain(own(Code, false)).chain(own(Relocated, false)));
        parts.push((Dynamic, Relocated, 8));
        parts.extend(own(Relocated, true));
        parts.push((RelroPadding, Relocated, 1));
        parts.extend([Writable, Zeroed, Unloaded].into_iter().flat_map(|kind| own(kind, false)));
        parts.extend([(Symbols, Unloaded, 8), (SectionNames, Unloaded, 1), (Names, Unloaded, 1)]);
        let unplaced = |(part, kind, alignment)| Placed { part, kind, alignment, address: 0, offset: 0, size: 0 };
        self.placed = parts.into_iter().map(unplaced).collect();
    }

    fn place_parts(&mut self) {
        let headers = FILE_HEADER + PROGRAM_HEADER * self.program_headers().len() as u64;
        let mut address = headers;
        let mut offset = headers;
        let mut segment = SectionKind::ReadOnly;
        for index in 0..self.placed.len() {
            let is_zeroed = self.is_zeroed(&self.placed[index]);
            let placed = &mut self.placed[index];
            if placed.kind == SectionKind::Unloaded {
                placed.offset = offset.next_multiple_of(placed.alignment);
                offset = placed.offset + placed.size;
                continue;
            }
            // A segment starts on a page of its own, but goes on in the file where the last one stopped.
            if segment_of(placed.kind) != segment {
                segment = segment_of(placed.kind);
                address = address.next_multiple_of(PAGE) + offset % PAGE;
            }
            if placed.part == Part::RelroPadding {
                placed.size = address.next_multiple_of(PAGE) - address;
            }
            placed.address = address.next_multiple_of(placed.alignment);
            placed.offset = offset + (placed.address - address);
            address = placed.address + placed.size;
            if !is_zeroed {
                offset = placed.offset + placed.size;
            }
        }
        self.end = offset.next_multiple_of(8);
    }

    fn is_zeroed(&self, placed: &Placed) -> bool {
        placed.kind == SectionKind::Zeroed || placed.part == Part::RelroPadding
    }

    fn find(&self, part: Part) -> Position {
        let index = self.placed.iter().position(|placed| placed.part == part);
        index.map(|index| Position { index: index as u64 + 1, address: self.placed[index].address }).unwrap_or_default()
    }

    fn hashed(&self) -> impl Iterator<Item = &'a ImageSymbol> + Clone {
        self.exported
            .iter()
            .map(|&index| &self.image.symbols[index])
            .filter(|symbol| symbol.location != Location::Undefined)
    }

    fn buckets(&self) -> u32 {
        (self.hashed().count() as u32 / 4).max(1)
    }

    /// Every symbol, with the local ones first.
    fn listed(&self) -> Vec<usize> {
        let mut listed: Vec<usize> = (0..self.image.symbols.len()).collect();
        listed.sort_by_key(|&index| is_exported(&self.image.symbols[index]));
        listed
    }

    fn names(&self, symbols: &[usize]) -> StringTable {
        strings(symbols.iter().map(|&index| self.image.symbols[index].name.as_str()))
    }

    fn contents(&self, part: Part) -> Vec<u8> {
        match part {
            Part::Notes => self.notes(),
            Part::DynamicSymbols => self.symbol_table(&self.exported),
            Part::GnuHash => self.gnu_hash_table(),
            Part::Hash => self.hash_table(),
            Part::DynamicNames => self.names(&self.exported).bytes,
            Part::Relocations => self.relocation_table(),
            Part::Dynamic => self.dynamic_table(),
            Part::Symbols => self.symbol_table(&self.listed()),
            Part::Names => self.names(&self.listed()).bytes,
            Part::SectionNames => strings(self.placed.iter().map(|placed| self.describe(placed).name)).bytes,
            Part::RelroPadding | Part::Own(_) => Vec::new(),
        }
    }

    fn notes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for note in &self.image.notes {
            put::<4>(&mut out, [note.owner.len() as u64 + 1, note.contents.len() as u64, note.kind.into()]);
            out.extend(note.owner.bytes().chain([0]));
            out.resize(out.len().next_multiple_of(4), 0);
            out.extend(&note.contents);
            out.resize(out.len().next_multiple_of(4), 0);
        }
        out
    }

    fn symbol_table(&self, symbols: &[usize]) -> Vec<u8> {
        let mut out = vec![0; ENTRY as usize];
        for (&index, name) in symbols.iter().zip(self.names(symbols).offsets) {
            let symbol = &self.image.symbols[index];
            let (section, value) = match symbol.location {
                Location::Undefined => (0, 0),
                Location::Absolute(value) => (elf::SHN_ABS.0.into(), value),
                Location::At(section, offset) => {
                    let Position { index, address } = self.find(Part::Own(section));
                    (index, address + offset)
                }
            };
            let binding = match is_exported(symbol) {
                true if symbol.weak => elf::STB_WEAK,
                true => elf::STB_GLOBAL,
                false => elf::STB_LOCAL,
            };
            let kind = match symbol.kind {
                SymbolKind::Function => elf::STT_FUNC,
                SymbolKind::Object => elf::STT_OBJECT,
                SymbolKind::Label => elf::STT_NOTYPE,
            };
            put::<4>(&mut out, [name]);
            out.extend([binding.0 << 4 | kind.0, symbol.visibility]);
            put::<2>(&mut out, [section]);
            put::<8>(&mut out, [value, symbol.size]);
        }
        out
    }

    fn gnu_hash_table(&self) -> Vec<u8> {
        let hashes: Vec<u32> = self.hashed().map(|symbol| elf::gnu_hash(symbol.name.as_bytes())).collect();
        let first = 1 + self.exported.len() - hashes.len();
        let bucket_count = self.buckets();
        let mut bloom = vec![0u64; (hashes.len() * 12 / 64 + 1).next_power_of_two()];
        let mut buckets = vec![0; bucket_count as usize];
        let mut chains = Vec::new();
        for (index, &hash) in hashes.iter().enumerate() {
            let word = hash as usize / 64 % bloom.len();
            bloom[word] |= 1 << (hash % 64) | 1 << ((hash >> BLOOM_SHIFT) % 64);
            let bucket = &mut buckets[(hash % bucket_count) as usize];
            if *bucket == 0 {
                *bucket = (first + index) as u64;
            }
            let is_last = hashes.get(index + 1).is_none_or(|next| next % bucket_count != hash % bucket_count);
            chains.push(u64::from(hash & !1 | u32::from(is_last)));
        }
        let mut out = Vec::new();
        put::<4>(&mut out, [bucket_count.into(), first as u64, bloom.len() as u64, BLOOM_SHIFT.into()]);
        put::<8>(&mut out, bloom);
        put::<4>(&mut out, buckets.into_iter().chain(chains));
        out
    }

    fn hash_table(&self) -> Vec<u8> {
        let count = self.exported.len() + 1;
        let mut buckets = vec![0; count];
        let mut chains = vec![0; count];
        for (&symbol, index) in self.exported.iter().zip(1..) {
            let bucket = elf::hash(self.image.symbols[symbol].name.as_bytes()) as usize % count;
            chains[index] = std::mem::replace(&mut buckets[bucket], index as u64);
        }
        let mut out = Vec::new();
        put::<4>(&mut out, [count as u64; 2].into_iter().chain(buckets).chain(chains));
        out
    }

    fn relocation_table(&self) -> Vec<u8> {
        let mut relocations = self.image.relocations.clone();
        relocations.sort_by_key(|relocation| relocation.kind != Relocation::RELATIVE64);
        let mut out = Vec::new();
        for relocation in relocations {
            let symbol =
                relocation.symbol.and_then(|symbol| self.exported.iter().position(|&exported| exported == symbol));
            let info = symbol.map_or(0, |index| (index as u64 + 1) << 32) | u64::from(relocation.kind);
            let address = self.find(Part::Own(relocation.section)).address + relocation.offset;
            put::<8>(&mut out, [address, info, relocation.addend as u64]);
        }
        out
    }

    fn dynamic_table(&self) -> Vec<u8> {
        let address = |part| self.find(part).address;
        let relocations = &self.image.relocations;
        let mut entries = Vec::new();
        if !relocations.is_empty() {
            let size = ENTRY * relocations.len() as u64;
            entries.extend([
                (elf::DT_RELA, address(Part::Relocations)),
                (elf::DT_RELASZ, size),
                (elf::DT_RELAENT, ENTRY),
            ]);
            let relative =
                relocations.iter().filter(|relocation| relocation.kind == Relocation::RELATIVE64).count() as u64;
            entries.extend((relative > 0).then_some((elf::DT_RELACOUNT, relative)));
        }
        entries.extend([
            (elf::DT_SYMTAB, address(Part::DynamicSymbols)),
            (elf::DT_SYMENT, ENTRY),
            (elf::DT_STRTAB, address(Part::DynamicNames)),
            (elf::DT_STRSZ, self.names(&self.exported).bytes.len() as u64),
            (elf::DT_GNU_HASH, address(Part::GnuHash)),
            (elf::DT_HASH, address(Part::Hash)),
            (elf::DT_NULL, 0),
        ]);
        let mut out = Vec::new();
        put::<8>(&mut out, entries.into_iter().flat_map(|(tag, value)| [tag.0 as u64, value]));
        out
    }

    fn program_headers(&self) -> Vec<ProgramHeader> {
        let span = |is_inside: &dyn Fn(&Placed) -> bool, alignment| {
            let inside = self.placed.iter().filter(|placed| is_inside(placed));
            let first = inside.clone().next()?;
            let last = inside.clone().next_back()?;
            let last_stored = inside.clone().rfind(|placed| !self.is_zeroed(placed));
            Some(Span {
                offset: first.offset,
                address: first.address,
                file_size: last_stored.map_or(0, |last| (last.offset + last.size).saturating_sub(first.offset)),
                memory_size: (last.address + last.size).saturating_sub(first.address),
                alignment,
            })
        };
        let segment = |kind, alignment| span(&|placed| segment_of(placed.kind) == kind, alignment);
        let with_headers = |span: Span| {
            let size = span.offset + span.file_size;
            Span { offset: 0, address: 0, file_size: size, memory_size: size, alignment: PAGE }
        };
        let read = elf::PF_R;
        let write = elf::PF_R | elf::PF_W;
        let headers = [
            (elf::PT_PHDR, read, Some(Span::default())),
            (elf::PT_LOAD, read, segment(SectionKind::ReadOnly, PAGE).map(with_headers)),
            (elf::PT_LOAD, read | elf::PF_X, segment(SectionKind::Code, PAGE)),
            (elf::PT_LOAD, write, segment(SectionKind::Relocated, PAGE)),
            (elf::PT_LOAD, write, segment(SectionKind::Writable, PAGE)),
            (elf::PT_DYNAMIC, write, span(&|placed| placed.part == Part::Dynamic, 8)),
            (elf::PT_GNU_RELRO, read, segment(SectionKind::Relocated, 1)),
            (elf::PT_GNU_STACK, write, Some(Span::default())),
            (elf::PT_NOTE, read, span(&|placed| placed.part == Part::Notes, 4)),
        ];
        let mut headers: Vec<_> = headers
            .into_iter()
            .filter_map(|(kind, flags, span)| Some(ProgramHeader { kind, flags, span: span? }))
            .collect();
        let size = PROGRAM_HEADER * headers.len() as u64;
        headers[0].span =
            Span { offset: FILE_HEADER, address: FILE_HEADER, file_size: size, memory_size: size, alignment: 8 };
        headers
    }

    fn write_headers(&self, out: &mut Vec<u8>) {
        let headers = self.program_headers();
        let sections = self.placed.len() as u64 + 1;
        out.extend(elf::ELFMAG);
        out.extend([elf::ELFCLASS64.0, elf::ELFDATA2LSB.0, 1, crate::elf::OS_ABI_HSA, self.image.version as u8 - 2]);
        out.resize(16, 0);
        put::<2>(out, [elf::ET_DYN.0.into(), elf::EM_AMDGPU.0.into()]);
        put::<4>(out, [1]);
        put::<8>(out, [0, FILE_HEADER, self.end]);
        put::<4>(out, [self.image.flags.into()]);
        put::<2>(out, [FILE_HEADER, PROGRAM_HEADER, headers.len() as u64]);
        put::<2>(out, [SECTION_HEADER, sections, self.find(Part::SectionNames).index]);
        for ProgramHeader { kind, flags, span } in headers {
            put::<4>(out, [kind.0.into(), flags.0.into()]);
            put::<8>(out, [span.offset, span.address, span.address, span.file_size, span.memory_size, span.alignment]);
        }
    }

    fn describe(&self, placed: &Placed) -> Description<'a> {
        let (name, kind, link, entry_size) = match placed.part {
            Part::Notes => (".note", elf::SHT_NOTE, None, 0),
            Part::DynamicSymbols => (".dynsym", elf::SHT_DYNSYM, Some(Part::DynamicNames), ENTRY),
            Part::GnuHash => (".gnu.hash", elf::SHT_GNU_HASH, Some(Part::DynamicSymbols), 0),
            Part::Hash => (".hash", elf::SHT_HASH, Some(Part::DynamicSymbols), 4),
            Part::DynamicNames => (".dynstr", elf::SHT_STRTAB, None, 0),
            Part::Relocations => (".rela.dyn", elf::SHT_RELA, Some(Part::DynamicSymbols), ENTRY),
            Part::Dynamic => (".dynamic", elf::SHT_DYNAMIC, Some(Part::DynamicNames), 16),
            Part::RelroPadding => (".relro_padding", elf::SHT_NOBITS, None, 0),
            Part::Symbols => (".symtab", elf::SHT_SYMTAB, Some(Part::Names), ENTRY),
            Part::Names => (".strtab", elf::SHT_STRTAB, None, 0),
            Part::SectionNames => (".shstrtab", elf::SHT_STRTAB, None, 0),
            Part::Own(index) => {
                let name = self.image.sections[index].name.as_str();
                let kind = match name {
                    _ if placed.kind == SectionKind::Zeroed => elf::SHT_NOBITS,
                    ".init_array" => elf::SHT_INIT_ARRAY,
                    ".fini_array" => elf::SHT_FINI_ARRAY,
                    _ => elf::SHT_PROGBITS,
                };
                (name, kind, None, 0)
            }
        };
        Description { name, kind, link, entry_size }
    }

    fn write_section_table(&self, out: &mut Vec<u8>) {
        out.extend([0; SECTION_HEADER as usize]);
        let names = strings(self.placed.iter().map(|placed| self.describe(placed).name)).offsets;
        for (placed, name) in self.placed.iter().zip(names) {
            let Description { kind, link, entry_size, .. } = self.describe(placed);
            let flags = match placed.kind {
                SectionKind::Unloaded => 0,
                SectionKind::ReadOnly => elf::SHF_ALLOC.0,
                SectionKind::Code => elf::SHF_ALLOC.0 | elf::SHF_EXECINSTR.0,
                _ => elf::SHF_ALLOC.0 | elf::SHF_WRITE.0,
            };
            let first_global = match placed.part {
                Part::DynamicSymbols => 1,
                Part::Symbols => 1 + self.image.symbols.len() - self.exported.len(),
                _ => 0,
            };
            put::<4>(out, [name, kind.0.into()]);
            put::<8>(out, [flags, placed.address, placed.offset, placed.size]);
            put::<4>(out, [link.map_or(0, |part| self.find(part).index), first_global as u64]);
            put::<8>(out, [placed.alignment, entry_size]);
        }
    }
}
