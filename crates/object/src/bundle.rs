//! Fat binaries: clang's offload bundles, plain or compressed, alone or inside a host program.

use std::{borrow::Cow, io::Read, ops::Range};

use object::{
    LittleEndian as Le, elf,
    read::elf::{FileHeader, SectionHeader},
};
use wavetank_isa::Target;

use crate::{CodeObject, Error, Machine, elf::Header, error::damaged, extent::Source};

pub(crate) const PLAIN_MAGIC: &[u8; 24] = b"__CLANG_OFFLOAD_BUNDLE__";
pub(crate) const COMPRESSED_MAGIC: &[u8; 4] = b"CCOB";
/// An entry is its offset, its size and the length of its name, in 8 bytes each, and then the name.
const ENTRY_HEAD_BYTES: u64 = 24;
const MAX_ENTRIES: u64 = 4096;
const MAX_PLAIN_BYTES: u64 = 4 << 30;

/// Every code object in `file`, which is a code object, a fat binary, or a host program or library with HIP code.
pub fn code_objects(file: &[u8]) -> Result<Vec<Cow<'_, [u8]>>, Error> {
    let mut found = Vec::new();
    if !file.starts_with(&elf::ELFMAG) {
        unpack(file, &mut found)?;
        return Ok(found);
    }
    let header = Header::parse(file)?;
    if header.e_machine(header.endian()?) == elf::EM_AMDGPU {
        return Ok(vec![Cow::Borrowed(file)]);
    }
    let (_, section) = header.sections(Le, file)?.section_by_name(Le, b".hip_fatbin").ok_or(Error::Unrecognised)?;
    // The linker puts one bundle from each source file in the section, with zeros between them.
    let mut rest = section.data(Le, file)?;
    while let Some(start) = rest.iter().position(|&byte| byte != 0) {
        let length = unpack(&rest[start..], &mut found)?;
        rest = &rest[start + length..];
    }
    Ok(found)
}

/// The code object in `file` that suits `target` best: one for [its modes](CodeObject::check_modes) before any other,
/// and then its own before its family's.
pub fn select(file: &[u8], target: Target) -> Result<Cow<'_, [u8]>, Error> {
    let mut objects = code_objects(file)?;
    let mut found: Vec<Machine> = Vec::new();
    let mut suitable = Vec::new();
    for (index, bytes) in objects.iter().enumerate() {
        let object = CodeObject::parse(bytes)?;
        let machine = object.machine();
        if machine.runs_on(target) {
            let is_generic = machine.0 != target.info().elf_machine;
            suitable.push((object.check_modes().is_err(), is_generic, index));
        } else if !found.contains(&machine) {
            found.push(machine);
        }
    }
    let (.., best) = suitable.into_iter().min().ok_or(Error::WrongGpu { wanted: target, found })?;
    Ok(objects.swap_remove(best))
}

/// Whether `file` is a fat binary by itself.
pub fn is_bundle(file: &[u8]) -> bool {
    file.starts_with(PLAIN_MAGIC) || file.starts_with(COMPRESSED_MAGIC)
}

/// A plain fat binary with these code objects.
pub fn bundle(objects: &[CodeObject<'_>]) -> Vec<u8> {
    const ALIGNMENT: usize = 4096;
    let named =
        |object: &CodeObject<'_>| format!("hipv4-amdgcn-amd-amdhsa--{}", crate::target_id(object.header.e_flags(Le).0));
    let host = ("host-x86_64-unknown-linux-gnu-".to_owned(), &[][..]);
    let entries: Vec<_> =
        [host].into_iter().chain(objects.iter().map(|object| (named(object), object.bytes()))).collect();
    let mut file = [&PLAIN_MAGIC[..], &(entries.len() as u64).to_le_bytes()].concat();
    let mut end = file.len() + entries.iter().map(|(name, _)| ENTRY_HEAD_BYTES as usize + name.len()).sum::<usize>();
    for (name, bytes) in &entries {
        end = end.next_multiple_of(ALIGNMENT);
        file.extend([end, bytes.len(), name.len()].into_iter().flat_map(|number| (number as u64).to_le_bytes()));
        file.extend(name.bytes());
        end += bytes.len();
    }
    for (_, bytes) in entries {
        file.resize(file.len().next_multiple_of(ALIGNMENT), 0);
        file.extend(bytes);
    }
    file
}

/// Adds the code objects of the bundle that starts `bytes`, and returns the bundle's length.
fn unpack<'a>(bytes: &'a [u8], found: &mut Vec<Cow<'a, [u8]>>) -> Result<usize, Error> {
    if !bytes.starts_with(COMPRESSED_MAGIC) {
        return unpack_plain(bytes, |object| found.push(Cow::Borrowed(object)));
    }
    let header = Compressed::parse(&bytes)?;
    let plain = header.decompress(part(bytes, header.payload.clone())?)?;
    unpack_plain(&plain, |object| found.push(Cow::Owned(object.to_vec())))?;
    Ok(header.payload.end as usize)
}

fn unpack_plain<'a>(bytes: &'a [u8], mut add: impl FnMut(&'a [u8])) -> Result<usize, Error> {
    if !bytes.starts_with(PLAIN_MAGIC) {
        return Err(Error::Unrecognised);
    }
    let table = Table::parse(&bytes)?;
    part(bytes, 0..table.length)?;
    // Entries are copied, so ones that overlap could take far more memory than the file.
    if table.entries.iter().map(|entry| entry.end - entry.start).sum::<u64>() > table.length {
        return Err(damaged("the fat binary's entries overlap"));
    }
    for entry in table.entries {
        // The host's entry is empty, and SPIR-V or bitcode is not machine code.
        let contents = part(bytes, entry)?;
        if contents.starts_with(&elf::ELFMAG) && CodeObject::parse(contents).err() != Some(Error::Unrecognised) {
            add(contents);
        }
    }
    Ok(table.length as usize)
}

fn part(bytes: &[u8], range: Range<u64>) -> Result<&[u8], Error> {
    bytes.get(range.start as usize..range.end as usize).ok_or_else(|| damaged("the fat binary is cut short"))
}

/// The head of a plain bundle.
pub(crate) struct Table {
    entries: Vec<Range<u64>>,
    pub length: u64,
}

impl Table {
    pub fn parse(source: &impl Source) -> Result<Self, Error> {
        let mut at = PLAIN_MAGIC.len() as u64;
        let count = source.number(at, 8)?;
        if count > MAX_ENTRIES {
            return Err(damaged(format!("the fat binary claims {count} entries")));
        }
        at += 8;
        let mut entries = Vec::new();
        for _ in 0..count {
            let [offset, size, name_length] = [0, 1, 2].map(|field| source.number(at + 8 * field, 8));
            let offset = offset?;
            entries.push(offset..offset.saturating_add(size?));
            at += ENTRY_HEAD_BYTES + name_length?.min(u32::MAX.into());
        }
        let length = entries.iter().map(|entry| entry.end).fold(at, u64::max);
        Ok(Self { entries, length })
    }
}

/// The head of a compressed bundle.
pub(crate) struct Compressed {
    method: u64,
    plain_size: u64,
    pub payload: Range<u64>,
}

impl Compressed {
    pub fn parse(source: &impl Source) -> Result<Self, Error> {
        const HASH_BYTES: u64 = 8;
        let mut at = COMPRESSED_MAGIC.len() as u64;
        let mut next = |width: usize| {
            at += width as u64;
            source.number(at - width as u64, width)
        };
        let size_width = match next(2)? {
            2 => 4,
            3 => 8,
            other => return Err(Error::Unsupported(format!("version {other} of the compressed fat binary"))),
        };
        let method = next(2)?;
        let whole_size = next(size_width)?;
        let plain_size = next(size_width)?;
        Ok(Self { method, plain_size, payload: at + HASH_BYTES..whole_size })
    }

    fn decompress(&self, payload: &[u8]) -> Result<Vec<u8>, Error> {
        if self.plain_size > MAX_PLAIN_BYTES {
            return Err(damaged(format!(
                "the fat binary claims to hold {} bytes, and the most is 4 GiB",
                self.plain_size
            )));
        }
        let plain = match self.method {
            0 => miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(payload, self.plain_size as usize).ok(),
            1 => unzstd(payload, self.plain_size),
            other => return Err(Error::Unsupported(format!("compression method {other}"))),
        };
        let whole = plain.filter(|plain| plain.len() as u64 == self.plain_size);
        whole.ok_or_else(|| damaged("the fat binary does not decompress"))
    }
}

fn unzstd(payload: &[u8], limit: u64) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    // LLVM makes the window as large as the bundle, to match code across GPUs.
    let mut decoder = ruzstd::decoding::FrameDecoder::new();
    decoder.set_max_window_size(1 << 31);
    ruzstd::decoding::StreamingDecoder::new_with_decoder(payload, decoder)
        .ok()?
        .take(limit)
        .read_to_end(&mut plain)
        .ok()?;
    Some(plain)
}
