//! Laying a code object out in memory, and relocating it.

use std::ops::Range;

use object::{
    LittleEndian as Le, SymbolIndex, elf,
    read::elf::{FileHeader, ProgramHeader, Rela, SectionHeader, Sym},
};

use crate::{CodeObject, Error, error::damaged};

/// A part of the loaded image.
#[derive(Clone, Debug)]
pub struct Segment<'a> {
    /// Where it lies in the image.
    pub range: Range<u64>,
    /// Its first bytes; the rest are zero.
    pub contents: &'a [u8],
    /// Whether kernels may store to it.
    pub writable: bool,
    /// Whether it holds instructions.
    pub executable: bool,
}

impl<'a> CodeObject<'a> {
    /// The parts of the loaded image, in rising order. There is at least one, and none overlap.
    pub fn segments(&self) -> Result<Vec<Segment<'a>>, Error> {
        self.version()?;
        if self.header.e_type(Le) != elf::ET_DYN {
            return Err(Error::Unsupported("loading an unlinked object (link it with `ld.lld -shared`)".to_owned()));
        }
        let mut segments: Vec<Segment<'a>> = Vec::new();
        for header in self.header.program_headers(Le, self.bytes)? {
            if header.p_type(Le) != elf::PT_LOAD || header.p_memsz(Le) == 0 {
                continue;
            }
            let contents = header.data(Le, self.bytes).map_err(|_| damaged("a segment lies outside the file"))?;
            let start = header.p_vaddr(Le);
            let size = header.p_memsz(Le);
            let end = start.checked_add(size).filter(|_| contents.len() as u64 <= size);
            let end = end.ok_or_else(|| damaged("a segment has an impossible size"))?;
            if segments.last().is_some_and(|last| last.range.end > start) {
                return Err(damaged("segments overlap"));
            }
            let flags = header.p_flags(Le);
            let writable = flags.contains(elf::PF_W);
            let executable = flags.contains(elf::PF_X);
            segments.push(Segment { range: start..end, contents, writable, executable });
        }
        if segments.is_empty() { Err(damaged("it has nothing to load")) } else { Ok(segments) }
    }

    /// The size of the loaded image.
    pub fn image_size(&self) -> Result<u64, Error> {
        Ok(self.segments()?.last().map_or(0, |last| last.range.end))
    }

    /// Fills `image`, which is zero and at least [`image_size`](Self::image_size) long, for use at address `base`.
    pub fn load(&self, image: &mut [u8], base: u64) -> Result<(), Error> {
        for segment in self.segments()? {
            write(image, segment.range.start, segment.contents)?;
        }
        // Other relocation sections are the linker's input, kept by `--emit-relocs`.
        for section in self.sections.iter().filter(|section| section.sh_flags(Le).contains(elf::SHF_ALLOC)) {
            if [elf::SHT_REL, elf::SHT_RELR].contains(&section.sh_type(Le)) {
                return Err(Error::Unsupported("a relocation section without addends".to_owned()));
            }
            let Some((relocations, link)) = section.rela(Le, self.bytes)? else { continue };
            let symbols = self.sections.symbol_table_by_index(Le, self.bytes, link)?;
            for relocation in relocations {
                let symbol = match relocation.r_sym(Le, false) {
                    0 => 0,
                    index => match symbols.symbol(SymbolIndex(index as usize))? {
                        symbol if symbol.is_absolute(Le) => symbol.st_value(Le),
                        symbol if !symbol.is_undefined(Le) => base.wrapping_add(symbol.st_value(Le)),
                        symbol if symbol.is_weak() => 0,
                        symbol => {
                            let name = String::from_utf8_lossy(symbols.symbol_name(Le, symbol)?);
                            return Err(Error::UndefinedSymbol(name.into_owned()));
                        }
                    },
                };
                relocate(image, base, relocation, symbol)?;
            }
        }
        Ok(())
    }
}

const NONE: u32 = 0;
const ABS32_LO: u32 = 1;
const ABS32_HI: u32 = 2;
const ABS64: u32 = 3;
const REL32: u32 = 4;
const REL64: u32 = 5;
const ABS32: u32 = 6;
const RELATIVE64: u32 = 13;

fn relocate(image: &mut [u8], base: u64, relocation: &elf::Rela64<Le>, symbol: u64) -> Result<(), Error> {
    let at = relocation.r_offset(Le);
    let addend = relocation.r_addend(Le);
    let absolute = symbol.wrapping_add_signed(addend);
    let relative = absolute.wrapping_sub(base.wrapping_add(at));
    let overflow = || damaged(format!("the relocation at {at:#x} does not fit in 32 bits"));
    match relocation.r_info.get(Le) as u32 {
        NONE => Ok(()),
        ABS32_LO => write(image, at, &(absolute as u32).to_le_bytes()),
        ABS32_HI => write(image, at, &((absolute >> 32) as u32).to_le_bytes()),
        ABS32 => write(image, at, &u32::try_from(absolute).map_err(|_| overflow())?.to_le_bytes()),
        REL32 => write(image, at, &i32::try_from(relative as i64).map_err(|_| overflow())?.to_le_bytes()),
        ABS64 => write(image, at, &absolute.to_le_bytes()),
        REL64 => write(image, at, &relative.to_le_bytes()),
        RELATIVE64 => write(image, at, &base.wrapping_add_signed(addend).to_le_bytes()),
        other => Err(Error::Unsupported(format!("relocation type {other}"))),
    }
}

fn write(image: &mut [u8], at: u64, bytes: &[u8]) -> Result<(), Error> {
    let place = usize::try_from(at).ok().and_then(|at| image.get_mut(at..)?.get_mut(..bytes.len()));
    place.ok_or_else(|| damaged(format!("address {at:#x} lies outside the image")))?.copy_from_slice(bytes);
    Ok(())
}
