//! A module: functions, data, symbols and metadata.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wavetank_isa::Target;
use wavetank_object::{Note, SectionKind, SymbolKind};

use super::{Class, Convention, Expr, Function, Kind, Reference, RegisterSet, Span, Unit};

/// A place in one of a list of files. In a code object, the line is an address and the column is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "(u16, u32, u16)", into = "(u16, u32, u16)")]
#[allow(missing_docs)]
pub struct Location {
    pub file: u16,
    pub line: u32,
    pub column: u16,
}

impl From<(u16, u32, u16)> for Location {
    fn from((file, line, column): (u16, u32, u16)) -> Self {
        Self { file, line, column }
    }
}

impl From<Location> for (u16, u32, u16) {
    fn from(at: Location) -> Self {
        (at.file, at.line, at.column)
    }
}

/// An input file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// Its path.
    pub name: String,
    /// Its text, if it is assembly and is at hand.
    pub text: Arc<str>,
}

impl Source {
    /// `file:line:column`, or the file and the address.
    pub fn describe(&self, at: Location) -> String {
        match at.column {
            0 => format!("{}+{:#x}", self.name, at.line),
            column => format!("{}:{}:{column}", self.name, at.line),
        }
    }
}

/// An index into a module's symbols.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SymbolId(pub u32);

impl SymbolId {
    /// For indexing tables.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// Which inputs can name a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Linkage {
    Local,
    Weak,
    Global,
}

/// Whether the loader can see a symbol, in ELF's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Visibility {
    Default,
    Internal,
    Hidden,
    Protected,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "SymbolKind", rename_all = "snake_case")]
enum StoredSymbolKind {
    Function,
    Object,
    Label,
}

/// A name. A function, a block, a piece of data, an LDS buffer or its own `value` defines it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Symbol {
    /// One that starts with `.L` stays out of the symbol table.
    pub name: String,
    #[serde(with = "StoredSymbolKind")]
    pub kind: SymbolKind,
    pub linkage: Linkage,
    pub visibility: Visibility,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<Expr>,
    /// It names no symbol that has a value of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Expr>,
}

impl Symbol {
    /// A local label.
    pub fn new(name: impl Into<String>) -> Self {
        let linkage = Linkage::Local;
        let visibility = Visibility::Default;
        Self { name: name.into(), kind: SymbolKind::Label, linkage, visibility, size: None, value: None }
    }

    /// Whether the loader sees it.
    pub fn is_exported(&self) -> bool {
        self.linkage != Linkage::Local && matches!(self.visibility, Visibility::Default | Visibility::Protected)
    }
}

/// A part of a section that is not an instruction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Piece {
    Label(SymbolId),
    Bytes(Vec<u8>),
    /// `count` copies of `pattern`.
    Fill {
        count: u64,
        pattern: Vec<u8>,
    },
    /// Pads to a multiple of `to`, unless that takes over `most` bytes. With no pattern, code gets `s_nop`.
    Align {
        to: u64,
        pattern: Vec<u8>,
        most: Option<u64>,
    },
    Value {
        size: u8,
        expr: Expr,
        origin: Location,
    },
    Leb128 {
        signed: bool,
        expr: Expr,
        origin: Location,
    },
    /// The descriptor of the kernel with this symbol.
    Descriptor(SymbolId),
}

impl Piece {
    /// What it aligns to, if it is an alignment.
    pub fn alignment(&self) -> Option<u64> {
        if let Self::Align { to, .. } = self { Some(*to) } else { None }
    }

    /// Whether all its bytes are zero.
    pub fn is_zero(&self) -> bool {
        match self {
            Self::Label(_) => true,
            Self::Bytes(bytes) | Self::Fill { pattern: bytes, .. } | Self::Align { pattern: bytes, .. } => {
                bytes.iter().all(|&byte| byte == 0)
            }
            _ => false,
        }
    }

    /// Pads to a multiple of `to` with the section's usual filling.
    pub fn align(to: u64) -> Self {
        Self::Align { to, pattern: Vec::new(), most: None }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "SectionKind", rename_all = "snake_case")]
enum StoredSectionKind {
    ReadOnly,
    Code,
    Relocated,
    Writable,
    Zeroed,
    Unloaded,
}

/// A section of data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Section {
    pub name: String,
    #[serde(with = "StoredSectionKind")]
    pub kind: SectionKind,
    pub pieces: Vec<Piece>,
}

impl Section {
    /// Its start must be a multiple of this.
    pub fn alignment(&self) -> u64 {
        self.pieces.iter().filter_map(Piece::alignment).max().unwrap_or(1)
    }
}

/// Named LDS, whose offset is still to be chosen in each kernel that uses it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct LdsBuffer {
    pub symbol: SymbolId,
    pub size: u32,
    pub alignment: u32,
}

/// All that becomes one code object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    /// The GPU.
    pub target: Target,
    /// ELF's `e_flags`: the GPU and its features.
    pub flags: u32,
    /// The code object version.
    pub version: u32,
    /// The code, in layout order.
    pub functions: Vec<Function>,
    /// Everything but the code.
    pub sections: Vec<Section>,
    /// Indexed by [`SymbolId`].
    pub symbols: Vec<Symbol>,
    /// LDS that has no offset yet.
    pub lds: Vec<LdsBuffer>,
    /// The note that describes the kernels.
    pub metadata: Option<serde_json::Value>,
    /// Any other notes.
    pub notes: Vec<Note>,
    /// The files that an instruction's `line` refers to. The first is used only by DWARF 5.
    pub line_files: Vec<String>,
    /// The files that an `origin` refers to.
    pub sources: Vec<Source>,
    /// The code must be followed by padding, for the instruction prefetcher to read.
    pub pads_end: bool,
}

/// The registers that the documented ABI lets any function change.
const CALLER_SAVED: [Span; 2] = [Span::new(Class::Sgpr.unit(4), 26), Span::new(Class::Vgpr.unit(0), 40)];

impl Module {
    /// A module with nothing in it, which runs whatever the GPU's XNACK and ECC settings are.
    pub fn new(target: Target) -> Self {
        let any_setting = if target.info().has_object_modes { 0x500 } else { 0 };
        Self {
            target,
            flags: u32::from(target.info().elf_machine) | any_setting,
            version: 6,
            functions: Vec::new(),
            sections: Vec::new(),
            symbols: Vec::new(),
            lds: Vec::new(),
            metadata: None,
            notes: Vec::new(),
            line_files: vec![String::new()],
            sources: Vec::new(),
            pads_end: false,
        }
    }

    /// A symbol's name.
    pub fn name(&self, symbol: SymbolId) -> &str {
        &self.symbols[symbol.index()].name
    }

    /// Adds a symbol.
    pub fn add_symbol(&mut self, symbol: Symbol) -> SymbolId {
        self.symbols.push(symbol);
        SymbolId(self.symbols.len() as u32 - 1)
    }

    /// Adds a section's pieces to the section that a linker would put them in.
    pub fn add_section(&mut self, mut section: Section) {
        let is_within =
            |stem: &&str| section.name.strip_prefix(stem).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        if let Some(stem) = [".rodata", ".data.rel.ro", ".data", ".bss"].into_iter().find(is_within) {
            stem.clone_into(&mut section.name);
        }
        match self.sections.iter_mut().find(|known| known.name == section.name && known.kind == section.kind) {
            Some(known) => known.pieces.extend([Piece::align(section.alignment())].into_iter().chain(section.pieces)),
            None if section.pieces.is_empty() => {}
            None => self.sections.push(section),
        }
    }

    /// Adds a label that the input did not have.
    pub fn new_label(&mut self) -> SymbolId {
        self.add_symbol(Symbol::new(format!(".L{}", self.symbols.len())))
    }

    /// The number of instructions that passes work on.
    pub fn op_count(&self) -> usize {
        self.functions.iter().map(Function::op_count).sum()
    }

    /// The metadata of the kernel whose function has this symbol.
    pub fn kernel_metadata(&self, symbol: SymbolId) -> Option<&serde_json::Value> {
        self.metadata.as_ref()?.get("amdhsa.kernels")?.get(self.metadata_index(symbol)?)
    }

    /// The same, to change it.
    pub fn kernel_metadata_mut(&mut self, symbol: SymbolId) -> Option<&mut serde_json::Value> {
        let index = self.metadata_index(symbol)?;
        self.metadata.as_mut()?.get_mut("amdhsa.kernels")?.get_mut(index)
    }

    fn metadata_index(&self, symbol: SymbolId) -> Option<usize> {
        let kernels = self.metadata.as_ref()?.get("amdhsa.kernels")?.as_array()?;
        let is_its = |kernel: &serde_json::Value| {
            kernel[".symbol"].as_str()?.strip_suffix(".kd").map(|name| name == self.name(symbol))
        };
        kernels.iter().position(|kernel| is_its(kernel) == Some(true))
    }

    /// Whether each symbol is defined.
    pub fn defined(&self) -> Vec<bool> {
        let mut defined: Vec<bool> = self.symbols.iter().map(|symbol| symbol.value.is_some()).collect();
        let blocks = self.functions.iter().flat_map(Function::all_blocks);
        let pieces = blocks
            .clone()
            .flat_map(|block| &block.tail)
            .chain(self.sections.iter().flat_map(|section| &section.pieces));
        let labels = pieces.filter_map(|piece| if let Piece::Label(label) = piece { Some(label) } else { None });
        let others =
            self.functions.iter().map(|function| &function.symbol).chain(self.lds.iter().map(|buffer| &buffer.symbol));
        for label in labels.chain(blocks.flat_map(|block| &block.labels)).chain(others) {
            defined[label.index()] = true;
        }
        defined
    }

    /// Calls `visit` on every expression, with its place if it has one.
    pub fn visit_exprs(&mut self, mut visit: impl FnMut(&mut Expr, Option<Location>)) {
        let in_pieces = |pieces: &mut [Piece], visit: &mut dyn FnMut(&mut Expr, Option<Location>)| {
            for piece in pieces {
                if let Piece::Value { expr, origin, .. } | Piece::Leb128 { expr, origin, .. } = piece {
                    visit(expr, Some(*origin));
                }
            }
        };
        for function in &mut self.functions {
            for block in function.all_blocks_mut() {
                for op in &mut block.ops {
                    if let Some(expr) = op.reference.as_deref_mut().and_then(Reference::expr_mut) {
                        visit(expr, Some(op.origin));
                    }
                }
                in_pieces(&mut block.tail, &mut visit);
            }
            let late = function.kernel.iter_mut().flat_map(|kernel| &mut kernel.late_fields);
            late.for_each(|(_, value)| visit(value, Some(function.origin)));
        }
        self.sections.iter_mut().for_each(|section| in_pieces(&mut section.pieces, &mut visit));
        self.symbols
            .iter_mut()
            .flat_map(|symbol| symbol.size.iter_mut().chain(&mut symbol.value))
            .for_each(|expr| visit(expr, None));
    }

    /// Calls `visit` on every mention of a symbol, saying whether the mention defines it.
    pub fn visit_symbols(&mut self, mut visit: impl FnMut(&mut SymbolId, bool)) {
        self.visit_exprs(|expr, _| expr.visit_symbols(&mut |symbol| visit(symbol, false)));
        let in_pieces = |pieces: &mut [Piece], visit: &mut dyn FnMut(&mut SymbolId, bool)| {
            for piece in pieces {
                match piece {
                    Piece::Label(symbol) => visit(symbol, true),
                    Piece::Descriptor(symbol) => visit(symbol, false),
                    _ => {}
                }
            }
        };
        for function in &mut self.functions {
            visit(&mut function.symbol, true);
            function.taken_labels.iter_mut().for_each(|label| visit(label, false));
            for block in function.all_blocks_mut() {
                block.labels.iter_mut().for_each(|label| visit(label, true));
                for op in &mut block.ops {
                    if let Some(Reference::Target(label)) = op.reference.as_deref_mut() {
                        visit(label, false);
                    }
                }
                in_pieces(&mut block.tail, &mut visit);
            }
        }
        self.sections.iter_mut().for_each(|section| in_pieces(&mut section.pieces, &mut visit));
        self.lds.iter_mut().for_each(|buffer| visit(&mut buffer.symbol, true));
    }

    /// Drops the debugging information that describes the code as it was. The line table is always written anew.
    pub fn drop_debug_sections(&mut self) {
        self.sections.retain(|section| section.kind != SectionKind::Unloaded || !section.name.starts_with(".debug"));
    }

    /// Works out each function's [`Convention`], from code whose physical registers are still as they were written.
    pub fn derive_conventions(&mut self) {
        let mut touched: RegisterSet = [Unit::SCC].into_iter().collect();
        let is_called = |op: &super::Op| matches!(op.kind(), Kind::Call | Kind::SetPc);
        if !self.functions.iter().any(|function| !function.virtuals.list.is_empty() || function.ops().any(is_called)) {
            return;
        }
        for function in self.functions.iter_mut().filter(|function| function.kernel.is_none()) {
            let (named, mut available) = function.physical_registers();
            available.extend(function.convention.available.iter());
            if function.virtuals.list.iter().any(|register| register.name.is_some()) {
                available.extend(CALLER_SAVED.into_iter().flat_map(Span::units));
            }
            function.convention = Convention { results: named, available, ..Convention::default() };
            // Every callee restores EXEC.
            touched.extend(
                named.iter().chain(available.iter()).filter(|&unit| unit != Unit::EXEC && unit != Unit::EXEC_HI),
            );
        }
        for function in &mut self.functions {
            function.convention.callee_touches = touched;
            // What a callee leaves may be this function's own result, and a tail call passes arguments on.
            let takes_address = |op: &super::Op| matches!(op.kind(), Kind::Call | Kind::GetPc | Kind::Load);
            if function.kernel.is_some() || function.ops().any(takes_address) {
                function.convention.results.extend(
                    touched
                        .iter()
                        .filter(|&unit| {
                            function.virtuals.list.is_empty() || !function.convention.available.contains(unit)
                        })
                        .collect::<Vec<_>>(),
                );
            }
        }
    }
}
