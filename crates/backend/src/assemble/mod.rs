//! From LLVM's assembly syntax, with virtual registers, to a module.

mod aliases;
mod data;
mod directive;
mod distances;
mod expression;
mod finish;
mod instruction;
mod lines;
mod macros;

use std::{io, path::Path, sync::Arc};

use rustc_hash::FxHashMap;
use wavetank_isa::{LineReader, Target, WaveSize};

pub use macros::{MAX_EXPANDED_BYTES, MAX_EXPANDED_LINES, MAX_NESTING};

use crate::{
    Error, Problem, Result,
    descriptor::GivenField,
    ir::{Block, Expr, Location, Module, Piece, Section, Source, Span, Symbol, SymbolId, Virtuals},
};

/// Past this many, most problems follow from the earlier ones.
const MOST_PROBLEMS: usize = 100;

/// Gives the path and the text of what `.include` names, for the file that includes it.
pub type Includer<'a> = &'a (dyn Fn(&Path, &str) -> io::Result<(String, String)> + Sync);

/// What the text need not say itself.
#[derive(Clone, Copy, Default)]
pub struct AssembleOptions<'a> {
    /// The GPU, unless `.amdgcn_target` names it.
    pub target: Option<Target>,
    /// The wave size of code that no `.amdhsa_wavefront_size32` speaks for.
    pub wave: Option<WaveSize>,
    /// Symbols that are set before the first line.
    pub defines: &'a [(String, i64)],
    /// Without it, `.include` is an error.
    pub include: Option<Includer<'a>>,
}

/// Something wrong in the line at hand.
struct Fault {
    /// The address of the text that is to blame.
    address: usize,
    message: String,
}

type Step<T = ()> = std::result::Result<T, Fault>;

fn fault(part: &str, message: impl ToString) -> Fault {
    Fault { address: part.as_ptr().addr(), message: message.to_string() }
}

/// What is known of a symbol while the text is read.
#[derive(Clone, Copy, Default)]
struct Mentions {
    defined_at: Option<Location>,
    /// The first expression that has kept it as a symbol.
    used_at: Option<Location>,
}

/// A section as the text fills it.
enum Filling {
    /// Blocks that are not yet cut into functions.
    Code(Vec<Block>),
    Data(Section),
}

/// An `.amdhsa_kernel` block.
struct KernelText {
    symbol: SymbolId,
    origin: Location,
    fields: Vec<GivenField>,
}

/// A section, as far as it has been read.
struct SectionText {
    name: String,
    filling: Filling,
}

/// What a `.pin` names, and where it stands.
struct Pin {
    section: usize,
    block: usize,
    span: Span,
}

struct Assembler<'a> {
    options: AssembleOptions<'a>,
    module: Module,
    has_target: bool,
    /// The target was spelt as LLVMs after 22 do, so unused bits are filled as they do.
    is_newer_llvm: bool,
    problems: Vec<Problem>,
    /// The start of the statement at hand.
    at: Location,
    expander: macros::Expander,
    names: FxHashMap<String, SymbolId>,
    mentions: Vec<Mentions>,
    /// How often each numeric label has been defined.
    numeric_labels: FxHashMap<u32, u32>,
    sections: Vec<SectionText>,
    section: usize,
    previous_section: usize,
    section_stack: Vec<usize>,
    kernels: Vec<KernelText>,
    is_in_kernel: bool,
    wave: WaveSize,
    /// The wave sizes that descriptors give, which the text does only after the code.
    waves: Vec<(String, WaveSize)>,
    /// The virtual registers of all functions.
    virtuals: Virtuals,
    virtual_names: FxHashMap<String, Span>,
    pins: Vec<Pin>,
    reader: LineReader,
    /// What the last `.loc` said.
    line: Option<Location>,
}

/// Assembles `text`, the contents of the file `name`. An error has its places as text already.
pub fn assemble(name: &str, text: &str, options: AssembleOptions<'_>) -> Result<Module> {
    let target = options.target.unwrap_or(Target::Gfx950);
    let mut assembler = Assembler {
        options,
        module: Module::new(target),
        has_target: options.target.is_some(),
        is_newer_llvm: false,
        problems: Vec::new(),
        at: Location { file: 0, line: 1, column: 1 },
        expander: macros::Expander::default(),
        names: FxHashMap::default(),
        mentions: Vec::new(),
        numeric_labels: FxHashMap::default(),
        sections: vec![SectionText { name: ".text".to_owned(), filling: Filling::Code(vec![Block::default()]) }],
        section: 0,
        previous_section: 0,
        section_stack: Vec::new(),
        kernels: Vec::new(),
        is_in_kernel: false,
        wave: target.info().default_wave,
        waves: lines::declared_waves(text),
        virtuals: Virtuals::default(),
        virtual_names: FxHashMap::default(),
        pins: Vec::new(),
        reader: LineReader::default(),
        line: None,
    };
    assembler.choose_wave();
    for (name, value) in options.defines {
        let symbol = assembler.symbol(name);
        assembler.module.symbols[symbol.index()].value = Some(Expr::Number(*value));
    }
    assembler.read_file(name.to_owned(), text);
    let result = assembler.finish();
    result.map_err(|error| error.explained(&assembler.module.sources))?;
    Ok(assembler.module)
}

impl Assembler<'_> {
    fn read_file(&mut self, name: String, text: &str) {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        // A carriage return can end a line by itself too.
        let text: Arc<str> =
            if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text.into() };
        let known = self.module.sources.iter().position(|source| source.name == name);
        let file = known.unwrap_or_else(|| {
            self.module.sources.push(Source { name, text: Arc::clone(&text) });
            self.module.sources.len() - 1
        });
        self.read_lines(file as u16, &text);
    }

    fn choose_wave(&mut self) {
        let default = self.module.target.info().default_wave;
        let chosen = self.options.wave.or(self.waves.first().map(|&(_, wave)| wave));
        self.wave = chosen.filter(|_| default == WaveSize::Wave32).unwrap_or(default);
    }

    fn is_stopped(&self) -> bool {
        self.problems.len() >= MOST_PROBLEMS || self.expander.is_stopped
    }

    fn report(&mut self, at: Location, message: impl ToString) {
        self.problems.push(Problem { at: Some(at), message: message.to_string() });
    }

    fn take_problems(&mut self) -> Result {
        Error::unless_empty(std::mem::take(&mut self.problems))
    }

    fn add_symbol(&mut self, name: &str) -> SymbolId {
        self.mentions.push(Mentions::default());
        self.module.add_symbol(Symbol::new(name))
    }

    /// The symbol that `name` stands for at this point.
    fn symbol(&mut self, name: &str) -> SymbolId {
        self.names.get(name).copied().unwrap_or_else(|| {
            let symbol = self.add_symbol(name);
            self.names.insert(name.to_owned(), symbol);
            symbol
        })
    }

    fn new_label(&mut self) -> SymbolId {
        self.add_symbol(&format!(".L{}", self.module.symbols.len()))
    }

    /// Notes that the statement at hand defines `symbol`, whose name is `part`.
    fn claim(&mut self, symbol: SymbolId, part: &str) -> Step {
        if let Some(first) = self.mentions[symbol.index()].defined_at.replace(self.at) {
            let first = self.module.sources[usize::from(first.file)].describe(first);
            return Err(fault(part, format_args!("`{part}` is already defined, at {first}")));
        }
        Ok(())
    }

    /// Makes `symbol` the name of the present place.
    fn place_label(&mut self, symbol: SymbolId) {
        match &mut self.sections[self.section].filling {
            Filling::Data(section) => section.pieces.push(Piece::Label(symbol)),
            Filling::Code(blocks) => {
                if blocks.last().is_none_or(|block| !block.ops.is_empty() || !block.tail.is_empty()) {
                    blocks.push(Block::default());
                }
                blocks.last_mut().into_iter().for_each(|block| block.labels.push(symbol));
            }
        }
    }

    fn push_piece(&mut self, piece: Piece) {
        let pieces = match &mut self.sections[self.section].filling {
            Filling::Data(section) => &mut section.pieces,
            Filling::Code(blocks) => &mut blocks.last_mut().expect("a section starts with a block").tail,
        };
        match (pieces.last_mut(), piece) {
            (Some(Piece::Bytes(earlier)), Piece::Bytes(more)) => earlier.extend(more),
            (_, piece) => pieces.push(piece),
        }
    }
}
