//! A code object's header, sections and symbols.

use std::{borrow::Cow, fmt};

use object::{
    LittleEndian as Le, elf,
    read::elf::{FileHeader, SectionHeader, SectionTable, Sym},
};
use wavetank_isa::Target;

use crate::Error;

pub(crate) type Header = elf::FileHeader64<Le>;

pub(crate) const OS_ABI_HSA: u8 = 64;

/// The GPU, or family of GPUs, that code is built for: the low byte of `e_flags`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Machine(pub u8);

/// Widespread GPUs that are not emulated, so that an error can name them.
const OTHERS: [(u8, &str); 8] = [
    (0x2a, "gfx803"),
    (0x2c, "gfx900"),
    (0x2f, "gfx906"),
    (0x30, "gfx908"),
    (0x33, "gfx1010"),
    (0x36, "gfx1030"),
    (0x46, "gfx1101"),
    (0x47, "gfx1102"),
];

impl Machine {
    /// Code object version 6 can name a family. Such code runs unchanged on each member.
    fn is_family_of(self, target: Target) -> bool {
        target.info().generic.is_some_and(|generic| generic.elf_machine == self.0)
    }

    fn name(self) -> Option<&'static str> {
        let Some(target) = self.target() else {
            return OTHERS.into_iter().find(|&(number, _)| number == self.0).map(|(_, name)| name);
        };
        let family = target.info().generic.filter(|_| self.is_family_of(target));
        Some(family.map_or(target.info().name, |family| family.name))
    }

    /// The target itself, or for a family its first member.
    pub fn target(self) -> Option<Target> {
        Target::from_elf_machine(self.0).or_else(|| Target::ALL.into_iter().find(|&target| self.is_family_of(target)))
    }

    /// Whether `target` runs this code as it is.
    pub fn runs_on(self, target: Target) -> bool {
        self.0 == target.info().elf_machine || self.is_family_of(target)
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.pad(name),
            None => write!(f, "GPU type {:#04x}", self.0),
        }
    }
}

/// LLVM's name for the GPU and the features in a code object's `e_flags`, such as `gfx942:xnack-`.
pub fn target_id(flags: u32) -> String {
    let feature = |name, first: u32| match flags >> first & 3 {
        2 => format!(":{name}-"),
        3 => format!(":{name}+"),
        _ => String::new(),
    };
    format!("{}{}{}", Machine(flags as u8), feature("sramecc", 10), feature("xnack", 8))
}

/// A section of instructions.
#[derive(Clone, Debug)]
pub struct CodeSection<'a> {
    /// Its index, as in [`Symbol::section`].
    pub index: usize,
    /// Usually `.text`.
    pub name: Cow<'a, str>,
    /// Where it lies in the loaded image.
    pub address: u64,
    /// Its contents.
    pub bytes: &'a [u8],
}

/// What a symbol names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    /// A kernel's entry, or a device function.
    Function,
    /// A variable, or a kernel descriptor.
    Object,
    /// A label with no type.
    Label,
}

/// A name for an address in a section.
#[derive(Clone, Debug)]
pub struct Symbol<'a> {
    /// The name, still mangled.
    pub name: Cow<'a, str>,
    /// What it names.
    pub kind: SymbolKind,
    /// Whether the host can look it up.
    pub global: bool,
    /// The index of its section.
    pub section: usize,
    /// Where it lies in the loaded image.
    pub address: u64,
    /// Its size, or 0 if that is unknown.
    pub size: u64,
}

/// A view of one ELF code object. Parsing reads only the headers; each method reads what it needs.
#[derive(Clone, Copy, Debug)]
pub struct CodeObject<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) header: &'a Header,
    pub(crate) sections: SectionTable<'a, Header>,
}

impl<'a> CodeObject<'a> {
    /// Reads the headers of a code object for any GPU, linked or not.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        if !bytes.starts_with(&elf::ELFMAG) {
            return Err(Error::Unrecognised);
        }
        let header = Header::parse(bytes)?;
        if header.e_machine(header.endian()?) != elf::EM_AMDGPU {
            return Err(Error::Unrecognised);
        }
        Ok(Self { bytes, header, sections: header.sections(Le, bytes)? })
    }

    /// The whole file.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// What the code is built for.
    pub fn machine(&self) -> Machine {
        Machine(self.header.e_flags(Le).0 as u8)
    }

    /// The target whose instructions the code uses.
    pub fn target(&self) -> Result<Target, Error> {
        self.machine().target().ok_or(Error::UnknownGpu(self.machine()))
    }

    /// Fails if the code needs XNACK on or SRAM ECC off. The emulated GPUs are in the other modes, which are the usual ones.
    pub fn check_modes(&self) -> Result<(), Error> {
        const XNACK: u32 = 0x300;
        const XNACK_ON: u32 = 0x300;
        const SRAM_ECC: u32 = 0xc00;
        const SRAM_ECC_OFF: u32 = 0x800;
        let flags = self.header.e_flags(Le).0;
        let actual = if flags & XNACK == XNACK_ON {
            "xnack-"
        } else if flags & SRAM_ECC == SRAM_ECC_OFF {
            "sramecc+"
        } else {
            return Ok(());
        };
        Err(Error::WrongMode { actual, built_for: target_id(flags) })
    }

    /// The code object version, from 4 to 6.
    pub fn version(&self) -> Result<u32, Error> {
        let ident = &self.header.e_ident;
        match (ident.os_abi.0, u32::from(ident.abi_version) + 2) {
            (OS_ABI_HSA, version @ 4..=6) => Ok(version),
            (OS_ABI_HSA, version) => Err(Error::Unsupported(format!("code object version {version} (use 4 to 6)"))),
            (other, _) => Err(Error::Unsupported(format!("code for OS ABI {other} (build it for amdhsa)"))),
        }
    }

    /// The sections that hold instructions, in file order.
    pub fn code_sections(&self) -> Result<Vec<CodeSection<'a>>, Error> {
        self.sections
            .enumerate()
            .filter(|(_, section)| section.sh_flags(Le).contains(elf::SHF_EXECINSTR))
            .map(|(index, section)| {
                Ok(CodeSection {
                    index: index.0,
                    name: String::from_utf8_lossy(self.sections.section_name(Le, section)?),
                    address: section.sh_addr(Le),
                    bytes: section.data(Le, self.bytes)?,
                })
            })
            .collect()
    }

    /// The symbols that lie in sections, in file order. A stripped object gives its dynamic ones.
    pub fn symbols(&self) -> Result<Vec<Symbol<'a>>, Error> {
        let mut table = self.sections.symbols(Le, self.bytes, elf::SHT_SYMTAB)?;
        if table.is_empty() {
            table = self.sections.symbols(Le, self.bytes, elf::SHT_DYNSYM)?;
        }
        let mut symbols = Vec::new();
        for (index, symbol) in table.enumerate() {
            let kind = match symbol.st_type() {
                elf::STT_FUNC => SymbolKind::Function,
                elf::STT_OBJECT => SymbolKind::Object,
                elf::STT_NOTYPE => SymbolKind::Label,
                _ => continue,
            };
            let Some(section) = table.symbol_section(Le, symbol, index)? else { continue };
            symbols.push(Symbol {
                name: String::from_utf8_lossy(table.symbol_name(Le, symbol)?),
                kind,
                global: !symbol.is_local(),
                section: section.0,
                address: symbol.st_value(Le),
                size: symbol.st_size(Le),
            });
        }
        Ok(symbols)
    }

    /// An address of the loaded image as `name+offset`, if it is in a function or a variable.
    ///
    /// Assembly, such as Tensile's, often gives a kernel no size or type, and is full of labels. So code that no symbol
    /// with a size covers belongs to the last kernel or function that starts before it in its section, never to a label.
    pub fn symbolise(&self, address: u64) -> Option<String> {
        let place = |name: &str, start: u64| format!("{}+{:#x}", demangle(name), address.wrapping_sub(start));
        let symbols = self.symbols().ok()?;
        if let Some(symbol) = symbols.iter().find(|symbol| address.wrapping_sub(symbol.address) < symbol.size) {
            return Some(place(&symbol.name, symbol.address));
        }
        let holds_address = |section: &CodeSection| address.wrapping_sub(section.address) < section.bytes.len() as u64;
        let section = self.code_sections().ok()?.into_iter().find(holds_address)?;
        let kernels = self.kernels().ok()?;
        let functions = symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Function);
        let (name, start) = functions
            .map(|function| (&*function.name, function.address))
            .chain(kernels.iter().map(|kernel| (&*kernel.name, kernel.entry_address())))
            .filter(|(_, start)| (section.address..=address).contains(start))
            .max_by_key(|&(_, start)| start)?;
        Some(place(name, start))
    }

    /// The bytes of the file from `symbol` to the end of its section.
    pub(crate) fn contents_from(&self, symbol: &Symbol<'_>) -> Option<&'a [u8]> {
        let section = self.sections.section(object::SectionIndex(symbol.section)).ok()?;
        let offset = usize::try_from(symbol.address.checked_sub(section.sh_addr(Le))?).ok()?;
        section.data(Le, self.bytes).ok()?.get(offset..)
    }
}

/// A C++ name as it was written; any other name is returned as it is.
pub fn demangle(name: &str) -> Cow<'_, str> {
    let readable = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()?.demangle().ok());
    readable.flatten().map_or(Cow::Borrowed(name), Cow::Owned)
}
