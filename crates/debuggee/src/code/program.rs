//! The code that a kernel can run. All of it is read when it is first needed.

use std::{
    collections::HashSet,
    ops::Range,
    sync::{Arc, Mutex, OnceLock},
};

use rustc_hash::FxHashMap;
use wavetank_check::Source;
use wavetank_engine::Kernel;
use wavetank_isa::{Flow, Inst};
use wavetank_object::{CodeObject, KernelInfo, SymbolKind, demangle};
use wavetank_system::lock;

use super::{
    dwarf::{self, Level, Variable},
    places::Places,
    visits::visit_starts,
};
use crate::protocol::{Listed, Trigger};

/// One instruction, or a word that is none.
pub(crate) struct Instruction {
    pub address: u64,
    pub inst: Option<Inst>,
    /// Its line and those of the calls that it was inlined through, less those in HIP's and the compiler's headers.
    pub lines: Vec<Source>,
    /// For each of those, how many inlined calls lie within it, counting the ones that are left out.
    pub levels: Vec<usize>,
    /// It comes before the function's variables are in place.
    pub is_prologue: bool,
    /// Of how many of its lines, from the first on, it starts a visit.
    started: usize,
}

impl Instruction {
    /// The lines of which it starts a visit.
    pub fn new_lines(&self) -> &[Source] {
        &self.lines[..self.started]
    }

    /// For each line, outermost first: it and the lines that it is inlined through.
    fn line_keys(&self) -> Vec<Vec<(&str, u32)>> {
        let key = |index: usize| self.lines[index..].iter().map(|source| (&*source.file, source.line)).collect();
        (0..self.lines.len()).rev().map(key).collect()
    }
}

/// A kernel or a device function.
pub(crate) struct Routine {
    pub name: String,
    pub symbol: String,
    /// By guest address.
    pub range: Range<u64>,
    instructions: OnceLock<Vec<Instruction>>,
}

/// A kernel and the device functions of its code object.
pub struct Program {
    file: Arc<dyn AsRef<[u8]> + Send + Sync>,
    /// Where the code object is loaded.
    pub(crate) base: u64,
    pub(crate) kernel: Arc<Kernel>,
    pub(crate) name: String,
    symbol: String,
    /// The kernel is the first.
    routines: OnceLock<Vec<Routine>>,
    pub(super) places: Mutex<FxHashMap<Trigger, Places>>,
    variables: Mutex<FxHashMap<u64, Arc<Vec<Level>>>>,
}

impl Program {
    /// `kernel`, which `info` describes, and which is in `file`.
    pub fn new(file: Arc<dyn AsRef<[u8]> + Send + Sync>, base: u64, kernel: Arc<Kernel>, info: &KernelInfo) -> Self {
        let name = demangle(&info.name).into_owned();
        Self {
            file,
            base,
            kernel,
            name,
            symbol: info.name.clone(),
            routines: OnceLock::new(),
            places: Mutex::default(),
            variables: Mutex::default(),
        }
    }

    fn object(&self) -> Option<CodeObject<'_>> {
        CodeObject::parse((*self.file).as_ref()).ok()
    }

    pub(super) fn symbol(&self) -> &str {
        &self.symbol
    }

    pub(crate) fn lanes(&self) -> usize {
        self.kernel.descriptor().wave_size(self.kernel.target()).lanes() as usize
    }

    /// The first instruction that runs. Firmware can skip some.
    fn start(&self) -> u64 {
        self.kernel.entry().wrapping_add(self.kernel.descriptor().skipped_bytes(self.kernel.target()))
    }

    fn find_routines(&self) -> Vec<Routine> {
        let object = self.object();
        let symbols = object.and_then(|object| object.symbols().ok()).unwrap_or_default();
        let kernels: HashSet<_> = symbols.iter().filter_map(|symbol| symbol.name.strip_suffix(".kd")).collect();
        let code =
            symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Function || kernels.contains(&*symbol.name));
        let routine = |symbol: &str, start: u64, size: u64| {
            // Hand-written code often has no sizes.
            let later = code.clone().map(|other| self.base.wrapping_add(other.address)).filter(|&other| other > start);
            let limit = self.kernel.memory().find(start).map_or(start, |region| region.end());
            let end = if size > 0 { start.saturating_add(size) } else { later.min().unwrap_or(limit) };
            let name = demangle(symbol).into_owned();
            Routine { name, symbol: symbol.to_owned(), range: start..end.min(limit), instructions: OnceLock::new() }
        };
        let own = code.clone().find(|symbol| self.base.wrapping_add(symbol.address) == self.kernel.entry());
        let mut routines = vec![routine(&self.symbol, self.kernel.entry(), own.map_or(0, |symbol| symbol.size))];
        for function in code.clone().filter(|symbol| !kernels.contains(&*symbol.name)) {
            routines.push(routine(&function.name, self.base.wrapping_add(function.address), function.size));
        }
        routines
    }

    fn routines(&self) -> &[Routine] {
        self.routines.get_or_init(|| self.find_routines())
    }

    /// The kernel, and if it makes any call, every function.
    pub(crate) fn reachable(&self) -> &[Routine] {
        let routines = self.routines();
        let is_call =
            |inst: Inst| matches!(inst.opcode().flow(), Some(Flow::Call | Flow::CallIndirect | Flow::JumpIndirect));
        let has_calls = || self.instructions(&routines[0]).iter().filter_map(|own| own.inst).any(is_call);
        if routines.len() > 1 && has_calls() { routines } else { &routines[..1] }
    }

    pub(crate) fn routine_at(&self, address: u64) -> Option<&Routine> {
        self.routines().iter().find(|routine| routine.range.contains(&address))
    }

    pub(crate) fn instructions<'a>(&self, routine: &'a Routine) -> &'a [Instruction] {
        routine.instructions.get_or_init(|| self.read_instructions(routine))
    }

    fn read_instructions(&self, routine: &Routine) -> Vec<Instruction> {
        let start = if routine.range.start == self.kernel.entry() { self.start() } else { routine.range.start };
        let in_file = |address: u64| address.wrapping_sub(self.base);
        let object = self.object();
        let body = object.and_then(|object| dwarf::prologue_end(&object, in_file(start)..in_file(routine.range.end)));
        let mut instructions = Vec::new();
        let mut address = start;
        while address < routine.range.end {
            let inst = self.kernel.instruction_at(address).ok();
            let is_prologue = body.is_some_and(|body| in_file(address) < body);
            instructions.push(Instruction {
                address,
                inst,
                lines: Vec::new(),
                levels: Vec::new(),
                is_prologue,
                started: 0,
            });
            address += inst.map_or(4, |inst| inst.size() as u64);
        }
        let addresses = instructions.iter().map(|instruction| in_file(instruction.address));
        let all_frames = object.map(|object| object.frames_of_each(addresses)).unwrap_or_default();
        for (instruction, frames) in instructions.iter_mut().zip(all_frames) {
            let own = frames.into_iter().map(Source::from).enumerate().filter(|(_, source)| !source.is_in_library());
            (instruction.levels, instruction.lines) = own.unzip();
        }
        let starts = visit_starts(&instructions, Instruction::line_keys);
        for (instruction, outermost) in instructions.iter_mut().zip(starts) {
            instruction.started = outermost.map_or(0, |outermost| instruction.lines.len() - outermost);
        }
        instructions
    }

    /// The instructions of the routine that holds `address`, and the index of the one there.
    pub(crate) fn around(&self, address: u64) -> Option<(&[Instruction], usize)> {
        let instructions = self.instructions(self.routine_at(address)?);
        Some((instructions, instructions.binary_search_by_key(&address, |own| own.address).ok()?))
    }

    pub(crate) fn instruction_at(&self, address: u64) -> Option<&Instruction> {
        self.around(address).map(|(instructions, index)| &instructions[index])
    }

    /// The instruction at `address` if it has a line, or else the last before it that has.
    pub(crate) fn nearest_with_line(&self, address: u64) -> Option<&Instruction> {
        let (instructions, index) = self.around(address)?;
        instructions[..=index].iter().rev().find(|instruction| !instruction.lines.is_empty())
    }

    pub(crate) fn has_lines(&self) -> bool {
        self.instructions(&self.routines()[0]).iter().any(|instruction| !instruction.lines.is_empty())
    }

    /// A guest address as `symbol+offset`, if it is in one of the object's functions or variables.
    pub(crate) fn symbolise(&self, address: u64) -> Option<String> {
        self.object()?.symbolise(address.wrapping_sub(self.base))
    }

    pub(crate) fn listed(&self, address: u64) -> Listed {
        let routine = self.routine_at(address);
        Listed {
            address,
            function: routine.map(|routine| routine.name.clone()).unwrap_or_default(),
            offset: routine.map_or(address, |routine| address - routine.range.start),
            text: self.kernel.text_at(address).unwrap_or_else(|| "(not an instruction)".to_owned()),
            source: self.instruction_at(address).and_then(|instruction| instruction.lines.first().cloned()),
        }
    }

    /// The variables of each function that is inlined at `address`, innermost first, and then of the one that holds them.
    pub(crate) fn variables_at(&self, address: u64) -> Arc<Vec<Level>> {
        let read = || self.object().and_then(|object| dwarf::levels_at(&object, address.wrapping_sub(self.base)));
        lock(&self.variables).entry(address).or_insert_with(|| Arc::new(read().unwrap_or_default())).clone()
    }

    pub(crate) fn kernel_parameters(&self) -> Vec<Variable> {
        let levels = self.variables_at(self.start());
        levels.last().iter().flat_map(|level| &level.variables).filter(|own| own.is_parameter).cloned().collect()
    }

    /// A `__device__` or `__constant__` variable.
    pub(crate) fn global(&self, name: &str) -> Option<Variable> {
        let object = self.object()?;
        dwarf::global(&object, name).or_else(|| {
            let symbols = object.symbols().ok()?;
            let symbol = symbols.iter().find(|symbol| symbol.kind == SymbolKind::Object && symbol.name == name)?;
            Some(Variable::untyped(name, symbol.address, symbol.size))
        })
    }
}
