//! Where a code object's kernels and functions are, and what its header promises.

use std::collections::{BTreeMap, HashMap, HashSet};

use wavetank_isa::{Opcode, Target, WaveSize};
use wavetank_object::{CodeObject, CodeSection, Error, Frame, KernelInfo, Symbol, SymbolKind, demangle};

use crate::{Code, Padding, Program};

/// Offsets in the ELF header, which [`CodeObject::parse`] has found whole.
const TYPE_BYTE: usize = 16;
const FEATURES_BYTE: usize = 49;
const RELOCATABLE: u8 = 1;
const XNACK_BITS: u8 = 3;
const XNACK_ANY: u8 = 1;
const XNACK_OFF: u8 = 2;
const XNACK_ON: u8 = 3;

/// The code of one code object.
///
/// In an object that is not linked yet every section starts at 0, so an address goes with its section's index.
pub struct Layout<'a> {
    object: CodeObject<'a>,
    target: Target,
    kernels: Vec<KernelInfo>,
    sections: BTreeMap<usize, CodeSection<'a>>,
    /// Kernels' entries and functions, by section and address.
    symbols: Vec<Symbol<'a>>,
    /// Indices into `symbols`.
    by_name: HashMap<String, usize>,
    /// The addresses of the functions that are not kernels, by section.
    functions: HashMap<usize, Vec<u64>>,
    /// Where the symbols that have a size start and end, sorted, by section.
    ends: HashMap<usize, Vec<u64>>,
}

impl<'a> Layout<'a> {
    /// Reads the symbols and descriptors of `object`.
    pub fn of(object: CodeObject<'a>) -> Result<Self, Error> {
        let target = object.target()?;
        let kernels = object.kernels()?;
        let sections: BTreeMap<_, _> =
            object.code_sections()?.into_iter().map(|section| (section.index, section)).collect();
        let kernel_names: HashSet<&str> = kernels.iter().map(|kernel| &*kernel.name).collect();
        let mut symbols = object.symbols()?;
        symbols.retain(|symbol| {
            let is_entry = symbol.kind == SymbolKind::Function || kernel_names.contains(&*symbol.name);
            is_entry && sections.contains_key(&symbol.section)
        });
        symbols.sort_by_key(|symbol| (symbol.section, symbol.address));
        let by_name = symbols.iter().enumerate().map(|(index, symbol)| (symbol.name.to_string(), index)).collect();
        let mut ends = HashMap::<_, Vec<_>>::new();
        for symbol in symbols.iter().filter(|symbol| symbol.size > 0) {
            ends.entry(symbol.section).or_default().extend([symbol.address, symbol.address.wrapping_add(symbol.size)]);
        }
        ends.values_mut().for_each(|ends| ends.sort_unstable());
        let mut layout = Self { object, target, kernels, sections, symbols, by_name, functions: HashMap::new(), ends };
        let entries: HashSet<_> = layout
            .kernels
            .iter()
            .filter(|kernel| !layout.is_empty(kernel))
            .filter_map(|kernel| layout.entry(kernel))
            .collect();
        for symbol in layout.symbols.iter().filter(|symbol| !entries.contains(&(symbol.section, symbol.address))) {
            layout.functions.entry(symbol.section).or_default().push(symbol.address);
        }
        Ok(layout)
    }

    /// The target whose rules apply.
    pub fn target(&self) -> Target {
        self.target
    }

    /// Every kernel.
    pub fn kernels(&self) -> &[KernelInfo] {
        &self.kernels
    }

    /// The hazard rules that the code must keep.
    pub fn required_padding(&self) -> Padding {
        // Where replay has a counter, the rule holds only in code that has asked for it. Newer LLVMs set no flag there.
        let is_asked_for = self.target.has(Opcode::SWaitXcnt) && self.xnack() != XNACK_OFF;
        Padding { xnack: is_asked_for || self.xnack() == XNACK_ON, precautions: false }
    }

    /// The hazard rules that LLVM keeps in such an object, and the manuals' others.
    pub fn cautious_padding(&self) -> Padding {
        Padding { xnack: self.required_padding().xnack || self.xnack() == XNACK_ANY, precautions: true }
    }

    fn xnack(&self) -> u8 {
        self.object.bytes()[FEATURES_BYTE] & XNACK_BITS
    }

    /// Whether its calls and its DWARF have their addresses.
    pub fn is_linked(&self) -> bool {
        self.object.bytes()[TYPE_BYTE] != RELOCATABLE
    }

    /// The functions that are not kernels.
    pub fn functions(&self) -> impl Iterator<Item = &Symbol<'a>> {
        let is_function = |symbol: &&Symbol<'a>| {
            self.functions.get(&symbol.section).is_some_and(|all| all.binary_search(&symbol.address).is_ok())
        };
        self.symbols.iter().filter(is_function)
    }

    /// Whether LLVM found that `kernel` cannot be reached, and so left its symbol at the start of something else.
    fn is_empty(&self, kernel: &KernelInfo) -> bool {
        let Some(symbol) = self.by_name.get(&kernel.name).map(|&index| &self.symbols[index]) else { return false };
        symbol.size == 0
            && self.ends.get(&symbol.section).is_some_and(|ends| ends.binary_search(&symbol.address).is_ok())
    }

    fn entry(&self, kernel: &KernelInfo) -> Option<(usize, u64)> {
        if !self.is_linked() {
            return self
                .by_name
                .get(&kernel.name)
                .map(|&index| (self.symbols[index].section, self.symbols[index].address));
        }
        let address = kernel.descriptor_address.wrapping_add_signed(kernel.descriptor.entry_offset);
        let holds = |section: &&CodeSection<'a>| address.wrapping_sub(section.address) < section.bytes.len() as u64;
        self.sections.values().find(holds).map(|section| (section.index, address))
    }

    /// The index of the section that `kernel` starts in, and all the code that it can reach.
    pub fn kernel_program(&self, kernel: &KernelInfo) -> Result<(usize, Program), Error> {
        if self.is_empty(kernel) {
            return Ok((0, Program::default()));
        }
        let lost = || Error::Damaged(format!("the descriptor of `{}` points to no code", kernel.name));
        let (section, entry) = self.entry(kernel).ok_or_else(lost)?;
        let wave = kernel.descriptor.wave_size(self.target);
        Ok((section, self.program(section, wave, entry, false)))
    }

    /// A function has the wave size of its object's kernels.
    pub fn function_program(&self, function: &Symbol<'a>) -> Program {
        let of_kernel = self.kernels.first().map(|kernel| kernel.descriptor.wave_size(self.target));
        let wave = of_kernel.unwrap_or(self.target.info().default_wave);
        self.program(function.section, wave, function.address, true)
    }

    fn program(&self, section: usize, wave: WaveSize, entry: u64, is_function: bool) -> Program {
        let visible = if self.is_linked() { self.sections.range(..) } else { self.sections.range(section..=section) };
        let sections: Vec<_> = visible.map(|(_, section)| (section.address, section.bytes)).collect();
        // Until it is linked, a call may as well leave the object, so the calling convention is all that is known.
        let functions = self.functions.get(&section).filter(|_| self.is_linked()).map_or(&[][..], Vec::as_slice);
        let ends = self.ends.get(&section).map_or(&[][..], Vec::as_slice);
        Program::follow(Code { target: self.target, wave, sections: &sections, functions }, ends, entry, is_function)
    }

    /// `symbol+offset`.
    pub fn name(&self, section: usize, address: u64) -> String {
        let before = &self.symbols
            [..self.symbols.partition_point(|symbol| (symbol.section, symbol.address) <= (section, address))];
        match before.last().filter(|symbol| symbol.section == section) {
            Some(symbol) => format!("{}+{:#x}", demangle(&symbol.name), address - symbol.address),
            None => format!("{address:#x}"),
        }
    }

    /// The source lines of the instruction at `address`, if there is DWARF and the object is linked.
    pub fn source(&self, address: u64) -> Vec<Frame> {
        if self.is_linked() { self.object.frames(address) } else { Vec::new() }
    }
}
