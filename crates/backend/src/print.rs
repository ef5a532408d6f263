//! From a module to assembly. Once its registers are physical, LLVM can assemble it too.

use std::fmt::{self, Write};

use rustc_hash::FxHashSet;
use wavetank_isa::{Role, Value};
use wavetank_object::{Machine, SectionKind, SymbolKind};

use crate::{
    codegen::EndPadding,
    descriptor,
    ir::{
        Anchor, Builtin, Class, Expr, Function, Kind, Linkage, Location, Module, Op, Operator, Piece, Reference,
        SymbolId, Unit, Visibility,
    },
    metadata,
};

/// Writes a module's parts, with a name of its own for each symbol.
pub struct Printer<'m> {
    module: &'m Module,
    names: Vec<String>,
}

/// `names`, with a number after each one that an earlier one has taken.
fn distinct(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut taken = FxHashSet::default();
    let unique = |(index, mut name): (usize, String)| {
        while !taken.insert(name.clone()) {
            name = format!("{name}_{index}");
        }
        name
    };
    names.enumerate().map(unique).collect()
}

fn escaped(text: &str) -> String {
    text.bytes()
        .map(|byte| {
            if byte.is_ascii_graphic() && !b"\"\\".contains(&byte) || byte == b' ' {
                char::from(byte).to_string()
            } else {
                format!("\\{byte:03o}")
            }
        })
        .collect()
}

fn text_of(write: impl FnOnce(&mut String) -> fmt::Result) -> String {
    let mut text = String::new();
    write(&mut text).expect("a string takes any text");
    text
}

impl<'m> Printer<'m> {
    /// Prepares to print `module`.
    pub fn new(module: &'m Module) -> Self {
        // Names that others can see are taken first, so that those never change.
        let mut order: Vec<usize> = (0..module.symbols.len()).collect();
        order.sort_by_key(|&index| module.symbols[index].linkage == Linkage::Local);
        let mut names = vec![String::new(); order.len()];
        for (&index, name) in order.iter().zip(distinct(order.iter().map(|&index| module.symbols[index].name.clone())))
        {
            let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte))
                && !name.starts_with(|letter: char| letter.is_ascii_digit());
            names[index] = if is_plain { name } else { format!("\"{name}\"") };
        }
        Self { module, names }
    }

    /// The whole module.
    pub fn module(&self) -> String {
        text_of(|out| self.write_module(out))
    }

    /// The labels, declarations and instructions of the functions, and nothing else.
    pub fn code(&self) -> String {
        text_of(|out| self.module.functions.iter().try_for_each(|function| self.write_function(out, function, false)))
    }

    /// The same, for one function.
    pub fn function(&self, function: &Function) -> String {
        text_of(|out| self.write_function(out, function, false))
    }

    fn name(&self, symbol: SymbolId) -> &str {
        &self.names[symbol.index()]
    }

    fn write_module(&self, out: &mut String) -> fmt::Result {
        let module = self.module;
        let setting = |name: &str, shift: u32| {
            ["-", "+"]
                .get((module.flags >> shift & 3).wrapping_sub(2) as usize)
                .map_or_else(String::new, |sign| format!(":{name}{sign}"))
        };
        writeln!(
            out,
            "\t.amdgcn_target \"amdgcn-amd-amdhsa--{}{}{}\"",
            Machine(module.flags as u8),
            setting("sramecc", 10),
            setting("xnack", 8)
        )?;
        writeln!(out, "\t.amdhsa_code_object_version {}", module.version)?;
        let has_own_lines = module.line_files.iter().skip(1).ne(module.sources.iter().map(|source| &source.name));
        for (number, file) in module.line_files.iter().enumerate().filter(|(_, file)| has_own_lines && !file.is_empty())
        {
            writeln!(out, "\t.file {number} \"{}\"", escaped(file))?;
        }
        self.write_symbols(out)?;
        out.push_str("\t.text\n");
        for function in &module.functions {
            writeln!(out, "\t.p2align {}", function.alignment.ilog2())?;
            self.write_function(out, function, has_own_lines)?;
            if module.symbols[function.symbol.index()].size.is_none() && !module.name(function.symbol).starts_with(".L")
            {
                writeln!(out, "\t.size {0}, .-{0}", self.name(function.symbol))?;
            }
        }
        if module.pads_end {
            let EndPadding { alignment, count, word } = EndPadding::of(module.target);
            writeln!(out, "\t.balignl {alignment}, {word:#x}\n\t.fill {count}, 4, {word:#x}")?;
        }
        for section in &module.sections {
            let flags = match section.kind {
                SectionKind::Unloaded => "\"\",@progbits",
                SectionKind::ReadOnly | SectionKind::Code => "\"a\",@progbits",
                SectionKind::Zeroed => "\"aw\",@nobits",
                SectionKind::Relocated | SectionKind::Writable => "\"aw\",@progbits",
            };
            writeln!(out, "\t.section \"{}\",{flags}", section.name)?;
            self.write_pieces(out, &section.pieces)?;
        }
        if let Some(value) = &module.metadata {
            out.push_str("\t.amdgpu_metadata\n---");
            metadata::write_yaml(out, value, 0, false);
            out.push_str("\n...\n\t.end_amdgpu_metadata\n");
        }
        Ok(())
    }

    fn write_symbols(&self, out: &mut String) -> fmt::Result {
        let kernels = self.module.functions.iter().filter(|function| function.kernel.is_some());
        let descriptors: FxHashSet<String> =
            kernels.map(|kernel| format!("{}.kd", self.module.name(kernel.symbol))).collect();
        for (symbol, name) in
            self.module.symbols.iter().zip(&self.names).filter(|(symbol, _)| !descriptors.contains(&symbol.name))
        {
            match symbol.linkage {
                Linkage::Local => {}
                Linkage::Weak => writeln!(out, "\t.weak {name}")?,
                Linkage::Global => writeln!(out, "\t.globl {name}")?,
            }
            if symbol.visibility != Visibility::Default {
                writeln!(out, "\t.{} {name}", ["", "internal", "hidden", "protected"][symbol.visibility as usize])?;
            }
            if symbol.kind != SymbolKind::Label {
                writeln!(
                    out,
                    "\t.type {name},@{}",
                    if symbol.kind == SymbolKind::Function { "function" } else { "object" }
                )?;
            }
            for (directive, value) in [("size", &symbol.size), ("set", &symbol.value)] {
                value.iter().try_for_each(|value| writeln!(out, "\t.{directive} {name}, {}", self.expr(value)))?;
            }
        }
        let mut buffers = self.module.lds.iter();
        buffers.try_for_each(|buffer| {
            writeln!(out, "\t.amdgpu_lds {}, {}, {}", self.name(buffer.symbol), buffer.size, buffer.alignment)
        })
    }

    fn write_function(&self, out: &mut String, function: &Function, with_lines: bool) -> fmt::Result {
        writeln!(out, "{}:", self.name(function.symbol))?;
        let names = virtual_names(function);
        let mut is_used = vec![false; function.virtuals.list.len()];
        for unit in function.ops().flat_map(Op::virtual_units) {
            is_used[function.virtuals.owner(unit)] = true;
        }
        for ((register, name), _) in
            function.virtuals.list.iter().zip(&names).zip(is_used).filter(|&(_, is_used)| is_used)
        {
            let file = &register.class.name()[..1];
            write!(out, "\t.{file}reg {name}")?;
            (register.width > 1).then(|| write!(out, "[{}]", register.width)).transpose()?;
            register.home.iter().try_for_each(|home| write!(out, " ; in {file}{home}"))?;
            out.push('\n');
        }
        let pinned: Vec<Unit> = function.pinned.iter().filter(|_| !names.is_empty()).collect();
        for run in pinned.chunk_by(|a, b| a.plus(1) == *b && b.0 % 256 != 0) {
            if let Some((class, first)) = run[0].numbered() {
                writeln!(out, "\t.pin {}[{first}:{}]", &Class::name(class)[..1], first as usize + run.len() - 1)?;
            }
        }
        let mut line = Location::default();
        let mut since_pc = 0;
        for block in function.all_blocks() {
            block.labels.iter().try_for_each(|&label| writeln!(out, "{}:", self.name(label)))?;
            for op in &block.ops {
                if with_lines && op.line != line && op.line.line != 0 {
                    line = op.line;
                    writeln!(out, "\t.loc {} {} {}", line.file, line.line, line.column)?;
                }
                since_pc = if op.kind() == Kind::GetPc { 0 } else { since_pc + op.inst().size() as i64 };
                out.push('\t');
                self.write_op(out, function, &names, op, since_pc - i64::from(op.literal_bytes()))?;
                out.push('\n');
            }
            self.write_pieces(out, &block.tail)?;
        }
        Ok(())
    }

    /// `literal_after_pc` is how far its literal is from the result of the last `s_getpc_b64`.
    fn write_op(
        &self,
        out: &mut String,
        function: &Function,
        names: &[String],
        op: &Op,
        literal_after_pc: i64,
    ) -> fmt::Result {
        if !op.has_virtuals() && op.reference.is_none() {
            return write!(out, "{}", op.inst());
        }
        let literal = match op.reference.as_deref() {
            Some(Reference::Literal(expr)) => Some(self.expr(expr)),
            Some(Reference::Distance { target, high, from }) => {
                let (base, addend) = match target.clone().plus(if *from == Anchor::Pc { literal_after_pc } else { 0 }) {
                    Expr::Binary(Operator::Add, parts) if let Some(addend) = parts[1].number() => {
                        (parts[0].clone(), addend)
                    }
                    base => (base, 0),
                };
                let half = if *high { "hi" } else { "lo" };
                let variant = match (&base, op.literal_bytes()) {
                    (Expr::Got(_), 8) => "gotpcrel".to_owned(),
                    (_, 8) => "rel64".to_owned(),
                    (Expr::Got(_), _) => format!("gotpcrel32@{half}"),
                    _ => format!("rel32@{half}"),
                };
                Some(format!("{}@{variant}{addend:+}", self.expr(&base)))
            }
            _ => None,
        };
        let rename = |(role, arg): (Role, crate::ir::Arg)| {
            let Some(unit) = arg.unit else {
                return Some((
                    role,
                    literal.clone().filter(|_| matches!(arg.operand.value, Value::Literal(_) | Value::Literal64(_)))?,
                ));
            };
            let name = &names[function.virtuals.owner(unit)];
            let first = function.virtuals.column(unit);
            let count = u32::from(arg.operand.dwords);
            Some((
                role,
                match count {
                    _ if count == function.virtuals.of(unit).width => format!("%{name}"),
                    1 => format!("%{name}[{first}]"),
                    _ => format!("%{name}[{first}:{}]", first + count - 1),
                },
            ))
        };
        let renamed: Vec<(Role, String)> = op.args().filter_map(rename).collect();
        let mut text = match op.inst().dual() {
            Some(_) => op.inst().to_string().replace("0x1234", literal.as_deref().unwrap_or("0x1234")),
            None => text_of(|text| {
                op.inst().write_renamed(text, |role| {
                    renamed.iter().find(|&&(known, _)| known == role).map(|(_, name)| name.as_str())
                })
            }),
        };
        match op.reference.as_deref() {
            Some(&Reference::Target(label)) if op.kind() != Kind::SetPc => {
                text.replace_range(text.rfind(' ').map_or(text.len(), |space| space + 1).., self.name(label));
            }
            Some(Reference::Offset(expr)) if op.inst().encoding() == wavetank_isa::Encoding::ScalarMemory => {
                text = text.replace("0x1234", &self.expr(expr));
            }
            Some(Reference::Offset(expr)) => write!(text, " offset:{}", self.expr(expr))?,
            _ => {}
        }
        out.write_str(&text)
    }

    fn expr(&self, expr: &Expr) -> String {
        match expr {
            Expr::Number(number) => number.to_string(),
            Expr::Symbol(symbol) | Expr::Got(symbol) => self.name(*symbol).to_owned(),
            Expr::Binary(operator, parts) => {
                let sign =
                    Operator::SIGNS.iter().find(|&&(known, _, _)| known == *operator).map_or("", |&(_, sign, _)| sign);
                format!("({}{sign}{})", self.expr(&parts[0]), self.expr(&parts[1]))
            }
            // LLVM 22 has `max`, but no `min`.
            Expr::Call(Builtin::Min, arguments) => {
                format!(
                    "(-max({}))",
                    arguments.iter().map(|argument| format!("-{}", self.expr(argument))).collect::<Vec<_>>().join(", ")
                )
            }
            Expr::Call(builtin, arguments) => {
                let name = Builtin::NAMES.iter().find(|&&(known, _)| known == *builtin).map_or("", |&(_, name)| name);
                format!(
                    "{name}({})",
                    arguments.iter().map(|argument| self.expr(argument)).collect::<Vec<_>>().join(", ")
                )
            }
        }
    }

    fn write_pieces(&self, out: &mut String, pieces: &[Piece]) -> fmt::Result {
        let number = |pattern: &[u8]| pattern.iter().rfold(0u64, |sum, &byte| sum << 8 | u64::from(byte));
        for (index, piece) in pieces.iter().enumerate() {
            match piece {
                // `.amdhsa_kernel` defines the descriptor's label itself.
                Piece::Label(label)
                    if self.module.name(*label).ends_with(".kd")
                        && pieces[index..]
                            .iter()
                            .find(|piece| !matches!(piece, Piece::Label(_)))
                            .is_some_and(|piece| matches!(piece, Piece::Descriptor(_))) => {}
                Piece::Label(label) => writeln!(out, "{}:", self.name(*label))?,
                Piece::Bytes(bytes) => {
                    for row in bytes.chunks(16) {
                        writeln!(out, "\t.byte {}", row.iter().map(u8::to_string).collect::<Vec<_>>().join(", "))?;
                    }
                }
                Piece::Fill { count, pattern } => {
                    writeln!(out, "\t.fill {count}, {}, {:#x}", pattern.len(), number(pattern))?
                }
                Piece::Align { to, pattern, most } => {
                    write!(out, "\t.balign{} {to}", ["", "", "w", "", "l"].get(pattern.len()).unwrap_or(&""))?;
                    let value = if pattern.is_empty() { String::new() } else { format!("{:#x}", number(pattern)) };
                    match most {
                        Some(most) => writeln!(out, ", {value}, {most}")?,
                        None => writeln!(out, "{}{value}", if value.is_empty() { "" } else { ", " })?,
                    }
                }
                Piece::Value { size, expr, .. } => writeln!(
                    out,
                    "\t.{} {}",
                    ["byte", "short", "long", "quad"][size.ilog2() as usize],
                    self.expr(expr)
                )?,
                Piece::Leb128 { signed, expr, .. } => {
                    writeln!(out, "\t.{}leb128 {}", if *signed { 's' } else { 'u' }, self.expr(expr))?
                }
                Piece::Descriptor(symbol) => self.write_descriptor(out, *symbol)?,
            }
        }
        Ok(())
    }

    fn write_descriptor(&self, out: &mut String, symbol: SymbolId) -> fmt::Result {
        let function = self.module.functions.iter().find(|function| function.symbol == symbol);
        let Some(kernel) = function.and_then(|function| function.kernel.as_ref()) else { return Ok(()) };
        writeln!(out, "\t.amdhsa_kernel {}", self.name(symbol))?;
        for (name, value) in descriptor::to_directives(&kernel.descriptor, self.module.target) {
            let late = kernel.late_fields.iter().find(|field| field.0 == name);
            writeln!(
                out,
                "\t\t.amdhsa_{name} {}",
                late.map_or_else(|| value.to_string(), |(_, late)| self.expr(late))
            )?;
        }
        out.write_str("\t.end_amdhsa_kernel\n")
    }
}

fn virtual_names(function: &Function) -> Vec<String> {
    let registers = function.virtuals.list.iter().enumerate();
    distinct(
        registers.map(|(index, register)| register.name.as_deref().map_or_else(|| index.to_string(), str::to_owned)),
    )
}
