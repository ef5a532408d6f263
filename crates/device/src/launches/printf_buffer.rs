//! Buffered `printf`: a launch appends records to a buffer of its own, which is printed when the launch ends.
//!
//! The buffer starts with two dwords: how many bytes of records there are, and its size. A record starts with a dword
//! that has its length in bytes above two flags. Then come the format, or the hash by which the code object lists a
//! constant one, and the arguments. Kernels can write all of this, so nothing in it is trusted.

use std::{collections::HashMap, sync::Arc};

use wavetank_object::CodeObject;

use super::printf;
use crate::{Allocation, Error, Function, Listener, MemoryKind, Output, Request, memory::Memory};

/// Only the part that is written takes memory.
const SIZE: u32 = 64 << 20;
const HEADER_SIZE: usize = 8;
/// With less room than this left, a record has probably been dropped.
const NEARLY_FULL: usize = 4 << 10;
const FOR_STDERR: u32 = 1;
const HAS_CONSTANT_FORMAT: u32 = 2;

/// The constant formats of a code object by their hashes, each with the padding that it would have in a message.
pub(crate) type Formats = HashMap<u64, Vec<u8>>;

/// An entry is `0:0:HASH,FORMAT`. OpenCL's have another number first, and another kind of record.
pub(crate) fn formats_in(file: &[u8]) -> Result<Formats, Error> {
    let parse = |entry: &[u8]| {
        let entry = entry.strip_prefix(b"0:0:")?;
        let comma = entry.iter().position(|&byte| byte == b',')?;
        let hash = u64::from_str_radix(str::from_utf8(&entry[..comma]).ok()?, 16).ok()?;
        let mut format = entry[comma + 1..].to_vec();
        format.resize((format.len() + 1).next_multiple_of(8), 0);
        Some((hash, format))
    };
    let entries = CodeObject::parse(file)?.printf_entries()?;
    let formats: Option<Formats> = entries.iter().map(|entry| parse(entry)).collect();
    formats.ok_or_else(|| Error::Unsupported("OpenCL's printf".to_owned()))
}

pub(super) struct PrintfBuffer {
    memory: Arc<Memory>,
    pub allocation: Arc<Allocation>,
    formats: Arc<Formats>,
}

impl PrintfBuffer {
    pub fn new(function: &Function, memory: &Arc<Memory>) -> Result<Self, Error> {
        let formats = function.module.data.printf_formats()?;
        let allocation = memory.allocate(Request::new(SIZE.into(), MemoryKind::Runtime))?;
        let header = allocation.host(0, HEADER_SIZE as u64).expect("it is larger than its header");
        // SAFETY: the header lies in the allocation, which starts on a page, and which nothing else has seen.
        unsafe { header.cast::<[u32; 2]>().write([0, SIZE]) };
        Ok(Self { memory: memory.clone(), allocation, formats })
    }

    fn records(&self) -> Vec<u8> {
        let Some(region) = self.memory.space.find(self.allocation.address) else { return Vec::new() };
        let mut length = [0; 4];
        region.read(region.start(), &mut length);
        let mut records = vec![0; (u32::from_le_bytes(length) as usize).min(SIZE as usize - HEADER_SIZE)];
        region.read(region.start() + HEADER_SIZE as u64, &mut records);
        records
    }

    /// What [`printf::format`] takes, from what follows a record's first dword.
    fn message(&self, control: u32, body: &[u8]) -> Option<Vec<u8>> {
        if control & HAS_CONSTANT_FORMAT == 0 {
            return Some(body.to_vec());
        }
        let (hash, arguments) = body.split_first_chunk()?;
        Some([self.formats.get(&u64::from_le_bytes(*hash))?, arguments].concat())
    }

    /// Prints the records, and says whether any went to stderr. A launch that was stopped can leave one unfinished.
    pub fn print(&self, listener: &dyn Listener) -> bool {
        let records = self.records();
        let mut rest = &records[..];
        let mut wrote_to_stderr = false;
        while let Some(&control) = rest.first_chunk()
            && let control = u32::from_le_bytes(control)
            && let Some(body) = rest.get(4..control as usize >> 2)
        {
            let output = if control & FOR_STDERR == 0 { Output::Stdout } else { Output::Stderr };
            wrote_to_stderr |= output == Output::Stderr;
            if let Some(message) = self.message(control, body) {
                listener.print(output, &printf::format(&message));
            }
            rest = &rest[4 + body.len()..];
        }
        if records.len() + NEARLY_FULL > SIZE as usize {
            listener.remark(&format!("a launch filled its printf buffer of {} MiB, and lost the rest", SIZE >> 20));
        }
        wrote_to_stderr
    }
}

impl Drop for PrintfBuffer {
    fn drop(&mut self) {
        self.memory.free(&self.allocation);
    }
}
