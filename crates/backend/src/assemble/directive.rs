//! Directives for targets, sections, symbols, kernels and lines.

use wavetank_isa::Target;
use wavetank_object::{Machine, SectionKind, SymbolKind};

use super::{
    Assembler, Filling, KernelText, Pin, SectionText, Step, data, fault,
    lines::{split_list, split_name, split_word},
};
use crate::{
    descriptor,
    error::suggestion,
    ir::{Block, Class, LdsBuffer, Linkage, Location, Piece, Section, Span, Symbol, Visibility},
};

/// These say nothing that a loadable object needs.
const IGNORED: [&str; 5] = [".ident", ".addrsig", ".addrsig_sym", ".no_dead_strip", ".warning"];

/// For suggestions.
const COMMON: &str = ".amdgcn_target .amdgpu_lds .amdgpu_metadata .amdhsa_kernel .areg .ascii .byte .endif .endm .endr \
    .fill .globl .include .long .macro .p2align .pin .quad .rept .section .set .short .size .sreg .text .type .vreg .zero";

fn section_kind(name: &str, flags: Option<&str>, is_zeroed: bool) -> SectionKind {
    let is = |stem: &str| name.strip_prefix(stem).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    let has = |flag, word| {
        flags.is_some_and(|flags| if flags.contains('#') { flags.contains(word) } else { flags.contains(flag) })
    };
    match () {
        () if is(".text") || has('x', "#execinstr") => SectionKind::Code,
        () if is(".bss") || is_zeroed => SectionKind::Zeroed,
        () if is(".data") || is(".init_array") || is(".fini_array") || has('w', "#write") => {
            SectionKind::writable(name)
        }
        () if is(".rodata") || has('a', "#alloc") => SectionKind::ReadOnly,
        () => SectionKind::Unloaded,
    }
}

impl Assembler<'_> {
    pub(super) fn directive(&mut self, word: &str, rest: &str) -> Step {
        let name = word.to_ascii_lowercase();
        if self.macro_directive(&name, word, rest)? {
            return Ok(());
        } else if self.is_in_kernel {
            return self.kernel_field(&name, word, rest);
        }
        match name.as_str() {
            ".loc" => self.loc(rest)?,
            ".file" => self.file(rest)?,
            ".set" | ".equ" | ".equiv" => {
                let (symbol, value) = split_name(rest);
                let value = value.trim_start().strip_prefix(',').filter(|_| !symbol.is_empty());
                if name == ".equiv"
                    && self.names.get(symbol).is_some_and(|id| self.mentions[id.index()].defined_at.is_some())
                {
                    return Err(fault(symbol, format_args!("`{symbol}` is already defined")));
                }
                self.set(symbol, value.ok_or_else(|| fault(rest, "expected a name, a comma and a value"))?)?;
            }
            ".vreg" => self.declare(Class::Vgpr, rest)?,
            ".sreg" => self.declare(Class::Sgpr, rest)?,
            ".areg" => self.declare(Class::Agpr, rest)?,
            ".pin" => self.pin(rest)?,
            ".amdgcn_target" => self.set_target(rest)?,
            ".amdhsa_code_object_version" => self.module.version = self.number_within(rest, 4..=6)? as u32,
            ".amdhsa_kernel" => self.open_kernel(rest)?,
            ".amdgpu_metadata" => self.expander.metadata = Some((self.at, String::new())),
            ".amdgpu_lds" => self.lds_buffer(rest)?,
            ".text" | ".data" | ".bss" | ".rodata" => self.enter_section(&name, None, false),
            ".section" => self.section_directive(rest)?,
            ".pushsection" => {
                self.section_stack.push(self.section);
                self.section_directive(rest)?;
            }
            ".popsection" => {
                self.section = self.section_stack.pop().ok_or_else(|| fault(word, "no section was pushed"))?
            }
            ".previous" => std::mem::swap(&mut self.section, &mut self.previous_section),
            ".globl" | ".global" => self.mark(rest, |symbol| symbol.linkage = Linkage::Global)?,
            ".weak" => self.mark(rest, |symbol| symbol.linkage = Linkage::Weak)?,
            ".local" => self.mark(rest, |symbol| symbol.linkage = Linkage::Local)?,
            ".hidden" => self.mark(rest, |symbol| symbol.visibility = Visibility::Hidden)?,
            ".protected" => self.mark(rest, |symbol| symbol.visibility = Visibility::Protected)?,
            ".internal" => self.mark(rest, |symbol| symbol.visibility = Visibility::Internal)?,
            ".type" | ".size" => self.describe_symbol(&name, rest)?,
            ".comm" | ".lcomm" => self.common(&name, rest)?,
            ".error" | ".err" => return Err(fault(word, if rest.is_empty() { word } else { rest.trim_matches('"') })),
            ".end" => self.expander.is_stopped = true,
            name if IGNORED.contains(&name) || name.starts_with(".cfi_") => {}
            name if self.data_directive(name, rest)? => {}
            name if descriptor::is_directive(name) => {
                return Err(fault(word, format_args!("{word} must be inside .amdhsa_kernel")));
            }
            name => {
                return Err(fault(
                    word,
                    format_args!("unknown directive {word}{}", suggestion(name, COMMON.split(' '))),
                ));
            }
        }
        Ok(())
    }

    fn set_target(&mut self, text: &str) -> Step {
        let mut parts = text.trim_matches('"').split(':');
        let triple = parts.next().unwrap_or_default();
        let name = triple.find("gfx").map_or(triple, |start| &triple[start..]);
        let generic = (0..=u8::MAX).map(Machine).find(|machine| machine.to_string() == name);
        let target = match generic.and_then(Machine::target) {
            Some(target) => target,
            None => name.parse::<Target>().map_err(|error| fault(name, error))?,
        };
        if self.has_target
            && target != self.module.target
            && !generic.is_some_and(|machine| machine.runs_on(self.module.target))
        {
            self.expander.is_stopped = true;
            return Err(fault(name, format_args!("this is for {name}, but the GPU is {}", self.module.target)));
        }
        let mut flags = crate::ir::Module::new(target).flags;
        if let Some(machine) = generic.filter(|machine| machine.0 != target.info().elf_machine) {
            flags = flags & !0xff | u32::from(machine.0) | 1 << 24;
        }
        let is_newer_llvm = triple.starts_with("amdgpu");
        // There XNACK is no longer a setting of a GPU that counts its translations.
        if is_newer_llvm && target.has(wavetank_isa::Opcode::SWaitXcnt) {
            flags &= !(3 << 8);
        }
        for feature in parts {
            let (shift, setting) = match feature {
                "xnack-" => (8, 2),
                "xnack+" => (8, 3),
                "sramecc-" => (10, 2),
                "sramecc+" => (10, 3),
                _ => return Err(fault(feature, format_args!("unknown target feature `{feature}`"))),
            };
            flags = flags & !(3 << shift) | setting << shift;
        }
        self.module.target = target;
        self.module.flags = flags;
        self.has_target = true;
        self.is_newer_llvm = is_newer_llvm;
        self.choose_wave();
        Ok(())
    }

    fn open_kernel(&mut self, rest: &str) -> Step {
        let name = self.only_name(rest)?;
        let symbol = self.symbol(name);
        let descriptor = self.symbol(&format!("{name}.kd"));
        self.kernels.push(KernelText { symbol, origin: self.at, fields: Vec::new() });
        self.is_in_kernel = true;
        self.claim(descriptor, name)?;
        let section = self.section;
        if matches!(self.sections[section].filling, Filling::Code(_)) {
            self.enter_section(".rodata", None, false);
        }
        [Piece::align(64), Piece::Label(descriptor), Piece::Descriptor(symbol)]
            .into_iter()
            .for_each(|piece| self.push_piece(piece));
        self.section = section;
        Ok(())
    }

    fn kernel_field(&mut self, name: &str, word: &str, rest: &str) -> Step {
        if name == ".end_amdhsa_kernel" {
            self.is_in_kernel = false;
            return Ok(());
        }
        descriptor::check_directive(self.module.target, name).map_err(|message| fault(word, message))?;
        let value = self.expr(rest)?;
        let at = self.at;
        let Some(kernel) = self.kernels.last_mut() else { return Ok(()) };
        if kernel.fields.iter().any(|field| field.name == name) {
            return Err(fault(word, format_args!("{word} is given twice")));
        }
        kernel.fields.push(descriptor::GivenField { name: name.to_owned(), value, at });
        Ok(())
    }

    fn only_name<'t>(&self, text: &'t str) -> Step<&'t str> {
        match split_name(text) {
            (name, "") if !name.is_empty() => Ok(name),
            _ => Err(fault(text, "expected a name")),
        }
    }

    /// Reads `name, size[, alignment]`.
    fn sized_name<'t>(&mut self, rest: &'t str, most: i64, usual_alignment: i64) -> Step<(&'t str, i64, i64)> {
        let parts = split_list(rest);
        let [name, size, ref alignment @ ..] = parts[..] else { return Err(fault(rest, "expected a name and a size")) };
        let alignment = alignment.first().map_or(Ok(usual_alignment), |text| self.alignment(text))?;
        Ok((self.only_name(name)?, self.number_within(size, 0..=most)?, alignment))
    }

    fn lds_buffer(&mut self, rest: &str) -> Step {
        let (name, size, alignment) = self.sized_name(rest, self.module.target.info().lds_bytes.into(), 4)?;
        let symbol = self.symbol(name);
        self.claim(symbol, name)?;
        self.module.lds.push(LdsBuffer { symbol, size: size as u32, alignment: alignment as u32 });
        Ok(())
    }

    fn common(&mut self, directive: &str, rest: &str) -> Step {
        let (name, size, alignment) = self.sized_name(rest, data::MOST_BYTES, 1)?;
        let is_local = directive == ".lcomm" || self.names.contains_key(name);
        let symbol = self.symbol(name);
        let section = self.section;
        self.claim(symbol, name)?;
        let entry = &mut self.module.symbols[symbol.index()];
        entry.kind = SymbolKind::Object;
        entry.size = Some(crate::ir::Expr::Number(size));
        entry.linkage = if is_local { entry.linkage } else { Linkage::Weak };
        self.enter_section(".bss", None, true);
        let pieces = [
            Piece::align(alignment as u64),
            Piece::Label(symbol),
            Piece::Fill { count: size as u64, pattern: vec![0] },
        ];
        pieces.into_iter().for_each(|piece| self.push_piece(piece));
        self.section = section;
        Ok(())
    }

    fn pin(&mut self, list: &str) -> Step {
        for item in split_list(list) {
            let class = Class::ALL.into_iter().find(|class| item.starts_with(&class.name()[..1]));
            let class = class.ok_or_else(|| fault(item, "expected physical registers, such as v[8:15]"))?;
            let (first, last, _) = match item[1..].parse::<u8>() {
                Ok(number) => (number.into(), number.into(), ""),
                Err(_) => self.register_range(&item[1..])?,
            };
            let Filling::Code(blocks) = &self.sections[self.section].filling else {
                return Err(fault(item, ".pin must be inside a function"));
            };
            if class.unit(last).numbered().is_none() {
                return Err(fault(item, "there are not that many scalar registers"));
            }
            self.pins.push(Pin {
                section: self.section,
                block: blocks.len() - 1,
                span: Span::new(class.unit(first), last - first + 1),
            });
        }
        Ok(())
    }

    fn section_directive(&mut self, rest: &str) -> Step {
        let parts = split_list(rest);
        let name = parts.first().map(|name| name.trim_matches('"')).filter(|name| !name.is_empty());
        let flags = parts.get(1).map(|flags| if flags.starts_with('#') { rest } else { flags });
        let is_zeroed = parts.get(2).is_some_and(|kind| kind.ends_with("nobits"));
        self.enter_section(name.ok_or_else(|| fault(rest, "expected a section's name"))?, flags, is_zeroed);
        Ok(())
    }

    fn enter_section(&mut self, name: &str, flags: Option<&str>, is_zeroed: bool) {
        let known = self.sections.iter().position(|section| section.name == name);
        self.previous_section = std::mem::replace(&mut self.section, known.unwrap_or(self.sections.len()));
        if known.is_none() {
            let filling = match section_kind(name, flags, is_zeroed) {
                SectionKind::Code => Filling::Code(vec![Block::default()]),
                kind => Filling::Data(Section { name: name.to_owned(), kind, pieces: Vec::new() }),
            };
            self.sections.push(SectionText { name: name.to_owned(), filling });
        }
    }

    fn mark(&mut self, list: &str, change: impl Fn(&mut Symbol)) -> Step {
        for name in split_list(list) {
            let symbol = self.symbol(self.only_name(name)?);
            change(&mut self.module.symbols[symbol.index()]);
        }
        Ok(())
    }

    fn describe_symbol(&mut self, directive: &str, rest: &str) -> Step {
        let [name, value] = split_list(rest)[..] else {
            return Err(fault(rest, "expected a name, a comma and a value"));
        };
        let symbol = self.symbol(self.only_name(name)?).index();
        if directive == ".size" {
            self.module.symbols[symbol].size = Some(self.expr(value)?);
            return Ok(());
        }
        self.module.symbols[symbol].kind = match value.trim_matches(['@', '%', '"']) {
            "function" | "STT_FUNC" => SymbolKind::Function,
            "object" | "STT_OBJECT" => SymbolKind::Object,
            "notype" | "STT_NOTYPE" => SymbolKind::Label,
            _ => return Err(fault(value, format_args!("unknown symbol type {value}"))),
        };
        Ok(())
    }

    fn file(&mut self, rest: &str) -> Step {
        let (number, mut rest) = split_word(rest);
        if number.is_empty() {
            return Ok(());
        }
        let number = self.number_within(number, 0..=u16::MAX.into())? as usize;
        let mut path = String::new();
        while rest.trim_start().starts_with('"') {
            let (part, after) = data::string(rest.trim_start())?;
            let part = String::from_utf8_lossy(&part);
            path = if path.is_empty() || part.starts_with('/') { part.into_owned() } else { format!("{path}/{part}") };
            rest = after;
        }
        let files = &mut self.module.line_files;
        files.resize(files.len().max(number + 1), String::new());
        files[number] = path;
        Ok(())
    }

    fn loc(&mut self, rest: &str) -> Step {
        let mut numbers = rest.split_ascii_whitespace().map_while(|word| word.parse::<u32>().ok());
        let (Some(file), Some(line)) = (numbers.next(), numbers.next()) else {
            return Err(fault(rest, "expected the numbers of a file and a line"));
        };
        if self.module.line_files.get(file as usize).is_none_or(String::is_empty) {
            return Err(fault(rest, format_args!("no .file has the number {file}")));
        }
        self.line =
            Some(Location { file: file as u16, line, column: numbers.next().unwrap_or(0).min(u16::MAX.into()) as u16 });
        Ok(())
    }
}
