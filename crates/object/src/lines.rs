//! From an instruction's address to its place in the source.

use std::fmt;

use addr2line::{
    Context,
    gimli::{self, EndianSlice, SectionId},
};
use object::{LittleEndian as Le, read::elf::SectionHeader};

use crate::{CodeObject, demangle};

/// A part of a section of DWARF.
pub type DebugBytes<'a> = EndianSlice<'a, gimli::LittleEndian>;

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

/// One function's share in an instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The instruction's line, or that of the call that it was inlined through.
    pub place: SourceLine,
    /// Counted in bytes from 1, or 0 if it is not known.
    pub column: u32,
    /// The function that the line is in. Empty if it is not known.
    pub function: String,
}

impl CodeObject<'_> {
    /// The line that the instruction at `address` comes from, then the line of each call that it was inlined through.
    /// Empty if there is no usable DWARF.
    pub fn source_lines(&self, address: u64) -> Vec<SourceLine> {
        self.frames(address).into_iter().map(|frame| frame.place).collect()
    }

    /// The same, with columns and functions.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        // addr2line adds one to the address.
        self.dwarf().and_then(|context| read_frames(&context, address.min(u64::MAX - 1))).unwrap_or_default()
    }

    /// The frames of many instructions. One that the compiler gives no line has none, wherever it was inlined.
    pub fn frames_of_each(&self, addresses: impl Iterator<Item = u64>) -> Vec<Vec<Frame>> {
        let context = self.dwarf().ok();
        let frames_at = |address: u64| {
            let context = context.as_ref()?;
            let address = address.min(u64::MAX - 1);
            context.find_location(address).ok()??.line?;
            read_frames(context, address).ok()
        };
        addresses.map(|address| frames_at(address).unwrap_or_default()).collect()
    }

    /// The compiler, as DWARF names it for the code at `address`.
    pub fn producer(&self, address: u64) -> Option<String> {
        let context = self.dwarf().ok()?;
        let unit = context.find_dwarf_and_unit(address.min(u64::MAX - 1)).skip_all_loads()?;
        let producer = unit.entries().next_dfs().ok()??.attr_value(gimli::DW_AT_producer)?;
        Some(unit.attr_string(producer).ok()?.to_string_lossy().into_owned())
    }

    /// Its DWARF, whose sections are empty if it has none.
    pub fn debug_sections(&self) -> gimli::Result<gimli::Dwarf<DebugBytes<'_>>> {
        let section = |id: SectionId| -> gimli::Result<_> {
            let header = self.sections.section_by_name(Le, id.name().as_bytes());
            let bytes = header.and_then(|(_, header)| header.data(Le, self.bytes).ok());
            Ok(EndianSlice::new(bytes.unwrap_or_default(), gimli::LittleEndian))
        };
        gimli::Dwarf::load(section)
    }

    pub(crate) fn dwarf(&self) -> gimli::Result<Context<DebugBytes<'_>>> {
        Context::from_dwarf(self.debug_sections()?)
    }
}

fn read_frames(context: &Context<DebugBytes>, address: u64) -> gimli::Result<Vec<Frame>> {
    let mut frames = context.find_frames(address).skip_all_loads()?;
    let mut found = Vec::new();
    while let Some(frame) = frames.next()? {
        if let Some(addr2line::Location { file: Some(file), line: Some(line), column }) = frame.location {
            let name = frame.function.map(|function| demangle(&function.name.to_string_lossy()).into_owned());
            found.push(Frame {
                place: SourceLine { file: file.to_owned(), line },
                column: column.unwrap_or(0),
                function: name.unwrap_or_default(),
            });
        }
    }
    Ok(found)
}
