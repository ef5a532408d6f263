//! `wavetank disasm`: a file's machine code, laid out as `llvm-objdump -d` does it.

use std::{
    fmt::Write as _,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use wavetank_isa::{Msbs, Target, WaveSize, decode};
use wavetank_object::{CodeObject, CodeSection, Symbol, SymbolKind, code_objects};
use wavetank_system::printable;

use crate::summary::complain;

/// An instruction's text is padded to this width, before the comment with its address and words.
const PADDING: &str = "                                                           ";
const CHUNK_BYTES: usize = 1 << 16;

#[derive(clap::Args)]
pub struct Args {
    /// A code object, a fat binary, or a program or library with HIP code in it
    file: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let name = args.file.display();
    let file = wavetank_system::read_whole(&args.file).with_context(|| name.to_string())?;
    let images = code_objects(&file).with_context(|| name.to_string())?;
    let objects = images.iter().map(|image| CodeObject::parse(image)).collect::<Result<Vec<_>, _>>();
    let objects = objects.with_context(|| name.to_string())?;
    ensure!(!objects.is_empty(), "{name}: the fat binary holds no machine code for an AMD GPU");
    let any_known = objects.iter().any(|object| object.target().is_ok());
    let mut out = io::stdout().lock();
    for object in &objects {
        let title = if objects.len() > 1 { format!("{name}({})", object.machine()) } else { name.to_string() };
        match object.target() {
            Err(error) if any_known => complain(format_args!("{title} is left out: {error}")),
            _ => list_object(object, &title, &mut out).with_context(|| title)?,
        }
    }
    Ok(out.flush()?)
}

fn list_object(object: &CodeObject<'_>, title: &str, out: &mut impl Write) -> Result<()> {
    let target = object.target()?;
    let sections = object.code_sections()?;
    let symbols = object.symbols()?;
    let waves = kernel_waves(object, target, title);
    writeln!(out, "\n{}:\tfile format elf64-amdgpu", printable(title))?;
    for section in sections.iter().filter(|section| !section.bytes.is_empty()) {
        writeln!(out, "\nDisassembly of section {}:", printable(&section.name))?;
        let mut listing = Listing::new(target, section, &symbols);
        let starts: Vec<_> = listing
            .symbols
            .chunk_by(|a, b| a.offset == b.offset)
            .filter_map(|same_place| same_place.last().copied())
            .collect();
        // A function that is not a kernel has the wave size of the kernels that call it.
        let mut wave = waves.first().map_or(target.info().default_wave, |&(_, wave)| wave);
        for (index, start) in starts.iter().enumerate() {
            wave = waves.iter().find(|(name, _)| *name == start.name).map_or(wave, |&(_, wave)| wave);
            listing.range(start, starts.get(index + 1).map_or(section.bytes.len(), |next| next.offset), wave, out)?;
        }
        out.write_all(listing.text.as_bytes())?;
    }
    Ok(())
}

/// Each kernel's wave size, where there is a choice. It decides how wide lane masks are.
fn kernel_waves(object: &CodeObject<'_>, target: Target, title: &str) -> Vec<(String, WaveSize)> {
    if target.info().default_wave == WaveSize::Wave64 {
        return Vec::new();
    }
    let kernels =
        object.kernels().inspect_err(|error| complain(format_args!("{title} is taken to be wave32: {error}")));
    kernels.into_iter().flatten().map(|kernel| (kernel.name, kernel.descriptor.wave_size(target))).collect()
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place<'a> {
    /// From the start of the section.
    offset: usize,
    name: &'a str,
    is_label: bool,
}

struct Listing<'a> {
    target: Target,
    section: &'a CodeSection<'a>,
    /// Sorted. The first is at the start of the section.
    symbols: Vec<Place<'a>>,
    /// The high bits of register numbers, as the code since the last branch has set them.
    msbs: Msbs,
    text: String,
}

fn push_hex(text: &mut String, value: u64, least_digits: u32) {
    let digits = least_digits.max(value.checked_ilog2().unwrap_or(0) / 4 + 1);
    text.extend((0..digits).rev().map(|digit| char::from(b"0123456789ABCDEF"[(value >> (4 * digit)) as usize & 15])));
}

impl<'a> Listing<'a> {
    fn new(target: Target, section: &'a CodeSection<'a>, all_symbols: &'a [Symbol<'a>]) -> Self {
        let place = |symbol: &'a Symbol<'a>| {
            let offset = usize::try_from(symbol.address.checked_sub(section.address)?).ok()?;
            let is_here = symbol.section == section.index && offset <= section.bytes.len() && !symbol.name.is_empty();
            is_here.then_some(Place { offset, name: &symbol.name, is_label: symbol.kind == SymbolKind::Label })
        };
        let mut symbols: Vec<Place<'a>> = all_symbols.iter().filter_map(place).collect();
        symbols.sort_unstable();
        if symbols.first().is_none_or(|first| first.offset > 0) {
            symbols.insert(0, Place { offset: 0, name: &section.name, is_label: false });
        }
        Self { target, section, symbols, msbs: Msbs::default(), text: String::with_capacity(2 * CHUNK_BYTES) }
    }

    fn address(&self, offset: usize) -> u64 {
        self.section.address.wrapping_add(offset as u64)
    }

    /// Lists the code from `start` to `end`.
    fn range(&mut self, start: &Place<'_>, end: usize, wave: WaveSize, out: &mut impl Write) -> Result<()> {
        let mut offset = start.offset;
        if offset < end {
            let address = self.address(offset);
            writeln!(self.text, "\n{address:016x} <{}>:", printable(start.name))?;
        }
        while offset < end {
            offset += match self.section.bytes[offset..end].iter().take_while(|&&byte| byte == 0).count() {
                zeros @ 8.. => {
                    self.text += "\t\t...\n";
                    zeros & !3
                }
                _ => self.line(offset, wave)?,
            };
            if self.text.len() >= CHUNK_BYTES {
                out.write_all(self.text.as_bytes())?;
                self.text.clear();
            }
        }
        Ok(())
    }

    /// Lists one instruction, or one word that is not one, and returns its size.
    fn line(&mut self, offset: usize, wave: WaveSize) -> Result<usize> {
        let bytes = &self.section.bytes[offset..];
        let address = self.address(offset);
        self.text.push('\t');
        let start = self.text.len();
        let mut size = 4.min(bytes.len());
        let mut destination = None;
        match (decode(self.target, wave, bytes), bytes.first_chunk()) {
            (Ok(inst), _) => {
                inst.under(self.msbs).write_to(&mut self.text)?;
                let goes_on = inst.opcode().flow().is_none();
                self.msbs = inst.msbs_after(Some(self.msbs)).filter(|_| goes_on).unwrap_or_default();
                size = inst.size();
                destination = inst.branch_target(address).and_then(|to| self.name_branch(to));
            }
            (_, Some(&word)) => write!(self.text, ".long {:#010x}", u32::from_le_bytes(word))?,
            (_, None) => {
                self.text +=
                    &format!(".byte {}", bytes.iter().map(|byte| format!("{byte:#04x}")).collect::<Vec<_>>().join(", "))
            }
        }
        let padding = PADDING.len().saturating_sub(self.text.len() - start);
        self.text += &PADDING[..padding];
        self.text += "// ";
        push_hex(&mut self.text, address, 12);
        self.text.push(':');
        for unit in bytes[..size].chunks(if size < 4 { 1 } else { 4 }) {
            self.text.push(' ');
            let value = unit.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
            push_hex(&mut self.text, value, 2 * unit.len() as u32);
        }
        match destination {
            Some((name, 0)) => write!(self.text, " <{}>", printable(name))?,
            Some((name, distance)) => write!(self.text, " <{}+{distance:#x}>", printable(name))?,
            None => {}
        }
        self.text.push('\n');
        Ok(size)
    }

    /// Puts a label at `address` in place of the branch offset just written. Failing that, returns the nearest symbol
    /// before it and the distance.
    fn name_branch(&mut self, address: u64) -> Option<(&'a str, usize)> {
        let offset = usize::try_from(address.checked_sub(self.section.address)?).ok()?;
        let before = &self.symbols[..self.symbols.partition_point(|symbol| symbol.offset <= offset)];
        let Some(label) =
            before.iter().rev().take_while(|symbol| symbol.offset == offset).filter(|symbol| symbol.is_label).last()
        else {
            return before.last().map(|symbol| (symbol.name, offset - symbol.offset));
        };
        self.text.truncate(self.text.rfind(' ')? + 1);
        self.text += &printable(label.name);
        None
    }
}
