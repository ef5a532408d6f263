//! From an instruction's address to its place in the source.

use std::fmt;

use addr2line::{
    Context,
    gimli::{self, EndianSlice, SectionId},
};
use object::{LittleEndian as Le, read::elf::SectionHeader};

use crate::CodeObject;

/// A place in a source file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    /// The path that the compiler recorded.
    pub file: String,
    /// Counted from 1.
    pub line: u32,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

impl CodeObject<'_> {
    /// The line that the instruction at `address` comes from, then the line of each call that it was inlined through.
    /// Empty if there is no usable DWARF.
    pub fn source_lines(&self, address: u64) -> Vec<SourceLine> {
        // addr2line adds one to the address.
        self.frames(address.min(u64::MAX - 1)).unwrap_or_default()
    }

    pub(crate) fn dwarf(&self) -> gimli::Result<Context<EndianSlice<'_, gimli::LittleEndian>>> {
        let section = |id: SectionId| -> gimli::Result<_> {
            let header = self.sections.section_by_name(Le, id.name().as_bytes());
            let bytes = header.and_then(|(_, header)| header.data(Le, self.bytes).ok());
            Ok(EndianSlice::new(bytes.unwrap_or_default(), gimli::LittleEndian))
        };
        Context::from_dwarf(gimli::Dwarf::load(section)?)
    }

    fn frames(&self, address: u64) -> gimli::Result<Vec<SourceLine>> {
        let context = self.dwarf()?;
        let mut frames = context.find_frames(address).skip_all_loads()?;
        let mut lines = Vec::new();
        while let Some(frame) = frames.next()? {
            if let Some(addr2line::Location { file: Some(file), line: Some(line), .. }) = frame.location {
                lines.push(SourceLine { file: file.to_owned(), line });
            }
        }
        Ok(lines)
    }
}
