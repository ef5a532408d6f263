//! The length of an image that HIP hands over as a bare pointer.

use crate::{
    Error,
    bundle::{COMPRESSED_MAGIC, Compressed, PLAIN_MAGIC, Table},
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

fn elf_length(source: &impl Source) -> Result<u64, Error> {
    const HEADER_SIZE: u64 = 64;
    const NO_BITS: u64 = 8;
    let mut length = HEADER_SIZE;
    // Offsets of the table's position and count in the file header; an entry's size; its offset and size fields.
    for (position, count, entry_size, offset, size) in [(32, 56, 56, 8, 32), (40, 60, 64, 24, 32)] {
        let is_section = entry_size == 64;
        let table = source.number(position, 8)?.min(u64::MAX / 2);
        for entry in (0..source.number(count, 2)?).map(|index| table + index * entry_size) {
            length = length.max(entry + entry_size);
            if !is_section || source.number(entry + 4, 4)? != NO_BITS {
                length = length.max(source.number(entry + offset, 8)?.saturating_add(source.number(entry + size, 8)?));
            }
        }
    }
    Ok(length)
}
