//! The length of an image that HIP hands over as a bare pointer.

use object::{
    LittleEndian as Le,
    elf::{ProgramHeader64, SHT_NOBITS, SectionHeader64},
    read::elf::SectionHeader,
};

use crate::{
    Error,
    bundle::{COMPRESSED_MAGIC, Compressed, PLAIN_MAGIC, Table},
    elf::Header,
    error::damaged,
};

/// Bytes whose end is not known beforehand.
pub(crate) trait Source {
    fn read(&self, at: u64, into: &mut [u8]) -> bool;

    /// The little-endian number in `width` bytes.
    fn number(&self, at: u64, width: usize) -> Result<u64, Error> {
        let mut bytes = [0; 8];
        if self.read(at, &mut bytes[..width]) { Ok(u64::from_le_bytes(bytes)) } else { Err(damaged("it is cut short")) }
    }
}

impl Source for &[u8] {
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        let bytes = self.get(at as usize..).and_then(|rest| rest.get(..into.len()));
        bytes.map(|bytes| into.copy_from_slice(bytes)).is_some()
    }
}

struct Reader<F>(F);

impl<F: Fn(u64, &mut [u8]) -> bool> Source for Reader<F> {
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        self.0(at, into)
    }
}

/// The length of a code object or fat binary, from its headers. `read` fills a slice from an offset, or returns false.
pub fn image_length(read: impl Fn(u64, &mut [u8]) -> bool) -> Result<u64, Error> {
    let source = Reader(read);
    let magic = (source.number(0, 4)? as u32).to_le_bytes();
    if magic == object::elf::ELFMAG {
        elf_length(&source)
    } else if magic == *COMPRESSED_MAGIC {
        Ok(Compressed::parse(&source)?.payload.end)
    } else if PLAIN_MAGIC.starts_with(&magic) {
        Ok(Table::parse(&source)?.length)
    } else {
        Err(Error::Unrecognised)
    }
}

/// Reads a structure of the ELF format.
fn structure<T: object::Pod>(source: &impl Source, at: u64) -> Result<T, Error> {
    let mut bytes = vec![0; size_of::<T>()];
    let is_there = source.read(at, &mut bytes);
    let value = object::from_bytes(&bytes).ok().filter(|_| is_there);
    value.map(|(&value, _)| value).ok_or_else(|| damaged("it is cut short"))
}

/// The entries of one of the file's tables, and where the table ends.
fn table<T: object::Pod>(source: &impl Source, start: u64, count: u16) -> Result<(Vec<T>, u64), Error> {
    let position = |index: u16| start.min(u64::MAX / 2) + u64::from(index) * size_of::<T>() as u64;
    let entries = (0..count).map(|index| structure(source, position(index))).collect::<Result<_, _>>()?;
    Ok((entries, if count == 0 { 0 } else { position(count) }))
}

/// An ELF file does not state its length. It ends where the last of its tables, segments and sections does.
fn elf_length(source: &impl Source) -> Result<u64, Error> {
    let header: Header = structure(source, 0)?;
    let (segments, segments_end) =
        table::<ProgramHeader64<Le>>(source, header.e_phoff.get(Le), header.e_phnum.get(Le))?;
    let (sections, sections_end) =
        table::<SectionHeader64<Le>>(source, header.e_shoff.get(Le), header.e_shnum.get(Le))?;
    let mut length = segments_end.max(sections_end).max(size_of::<Header>() as u64);
    for segment in segments {
        length = length.max(segment.p_offset.get(Le).saturating_add(segment.p_filesz.get(Le)));
    }
    for section in sections.iter().filter(|section| section.sh_type(Le) != SHT_NOBITS) {
        length = length.max(section.sh_offset.get(Le).saturating_add(section.sh_size.get(Le)));
    }
    Ok(length)
}
