//! A loaded code object.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use wavetank_engine::{Bounds, Kernel, Permission};
use wavetank_isa::Target;
use wavetank_object::{CodeObject, Frame, KernelDescriptor, KernelInfo, KernelKind, SymbolKind};
use wavetank_translate::Note;

use super::{
    choice::{Chosen, choose},
    function::Loaded,
    variables::Variables,
};
use crate::{
    Allocation, Config, Error, Function, MemoryKind,
    memory::{Mapping, Memory, Pages},
};

/// Compilers widen an aligned scalar load by up to this much, even past the last variable of a segment.
const WIDEST_LOAD: u64 = 64;
const NAMES_LISTED: usize = 8;

/// A `__device__` or `__constant__` variable.
#[derive(Clone, Copy, Debug)]
pub struct Variable {
    /// Its guest address.
    pub address: u64,
    /// Its size in bytes.
    pub size: u64,
}

/// A loaded code object. It leaves the device's memory when the last reference goes, which may be a launch's.
pub struct Module {
    memory: Arc<Memory>,
    target: Target,
    file: Vec<u8>,
    base: u64,
    segments: Vec<Arc<Allocation>>,
    pub(super) kernels: Vec<Loaded>,
    variables: HashMap<String, Variable>,
    /// The same by address, unless no kernel could index one.
    layout: OnceLock<Option<Arc<Variables>>>,
    /// What it says of itself, if it is a translation.
    pub(super) note: Option<Note>,
    /// What it was translated from, if launches are verified.
    pub(super) original: Option<Arc<Self>>,
    /// Its sites, if it was instrumented as it loaded.
    probes: Option<wavetank_instrument::Note>,
}

impl Module {
    /// `base` is its guest address, if that is not to be the host's.
    pub(crate) fn load(
        file: &[u8],
        base: Option<u64>,
        memory: &Arc<Memory>,
        config: &Config,
    ) -> Result<Arc<Self>, Error> {
        let Chosen { code, note, original } = choose(file, config)?;
        let original = if config.verifies && note.is_some() {
            let missing = || Error::Unsupported("verifying a translation without its original".to_owned());
            let untranslated = Config { host: None, verifies: false, f16_dots_of: config.host, ..config.clone() };
            Some(Self::load(&original.ok_or_else(missing)?, None, memory, &untranslated)?)
        } else {
            None
        };
        let config = &Config { target: config.host.unwrap_or(config.target), ..config.clone() };
        let object = CodeObject::parse(&code)?;
        let size = object.image_size()?.checked_next_multiple_of(WIDEST_LOAD).unwrap_or(u64::MAX);
        let pages = memory.pages(size, MemoryKind::Module)?;
        let base = base.unwrap_or(pages.start() as u64);
        // SAFETY: the pages are `size` bytes long, and nothing else refers to them yet.
        object.load(unsafe { std::slice::from_raw_parts_mut(pages.start(), size as usize) }, base)?;

        // From here on, an error drops the module, which unmaps what it has.
        let mut module = Self::empty(base, memory, config);
        // SAFETY: the pages hold the object's image, which is `size` bytes long.
        unsafe { module.map_segments(&object, &pages, size)? };
        for info in object.kernels()? {
            if info.kind != KernelKind::Normal {
                return Err(Error::Unsupported(format!("constructing or destroying globals with `{}`", info.name)));
            }
            module.add_kernel(info, config)?;
        }
        module.add_variables(&object)?;
        if config.probes.is_some() {
            let unreadable = |error| Error::Unsupported(format!("instrumenting this code ({error})"));
            module.probes = wavetank_instrument::Note::read(&object).map_err(unreadable)?;
        }
        module.file = code;
        module.note = note;
        module.original = original;
        Ok(Arc::new(module))
    }

    fn empty(base: u64, memory: &Arc<Memory>, config: &Config) -> Self {
        Self {
            memory: memory.clone(),
            target: config.target,
            file: Vec::new(),
            base,
            segments: Vec::new(),
            kernels: Vec::new(),
            variables: HashMap::new(),
            layout: OnceLock::new(),
            note: None,
            original: None,
            probes: None,
        }
    }

    /// # Safety
    /// `pages` must have `size` bytes, which must be no less than the object's image.
    unsafe fn map_segments(&mut self, object: &CodeObject, pages: &Arc<Pages>, size: u64) -> Result<(), Error> {
        let segments = object.segments()?;
        for (index, segment) in segments.iter().enumerate() {
            let next_start = segments.get(index + 1).map_or(size, |next| next.range.start);
            let start = segment.range.start;
            let end = segment.range.end.next_multiple_of(WIDEST_LOAD).min(next_start);
            let permission = match (segment.executable, segment.writable) {
                (true, true) => return Err(Error::Unsupported("code in a writable segment".to_owned())),
                (true, false) => Permission::Execute,
                (false, true) => Permission::Write,
                (false, false) => Permission::Read,
            };
            let mapping = Mapping {
                address: self.base.wrapping_add(start),
                permission,
                pages: Some(pages.clone()),
                ..Mapping::new(pages.start().wrapping_add(start as usize), end - start, MemoryKind::Module)
            };
            // SAFETY: the segment lies within the pages.
            self.segments.push(unsafe { self.memory.map(mapping)? });
        }
        Ok(())
    }

    fn add_kernel(&mut self, info: KernelInfo, config: &Config) -> Result<(), Error> {
        let address = self.base.wrapping_add(info.descriptor_address);
        let space = self.memory.space.clone();
        let kernel = Kernel::new(config.target, config.vector, space, info.descriptor.clone(), address)
            .map_err(|error| Error::Config(error.to_string()))?
            .with_f16_dots_of(config.f16_dots_of.unwrap_or(config.target))
            .with_exact_sums(config.has_exact_sums)
            .compiling_after(config.compile_after);
        self.kernels.push(Loaded::new(info, kernel));
        Ok(())
    }

    fn add_variables(&mut self, object: &CodeObject) -> Result<(), Error> {
        for symbol in object.symbols()?.into_iter().filter(|symbol| symbol.kind == SymbolKind::Object) {
            let variable = Variable { address: self.base.wrapping_add(symbol.address), size: symbol.size };
            let holds = |segment: &Arc<Allocation>| {
                segment.host(variable.address.wrapping_sub(segment.address), variable.size).is_some()
            };
            if self.segments.iter().any(holds) {
                self.variables.insert(symbol.name.into_owned(), variable);
            }
        }
        Ok(())
    }

    /// A code object that something else has loaded at `base`, and will unload.
    pub(crate) fn resident(
        file: Vec<u8>,
        base: u64,
        memory: &Arc<Memory>,
        config: &Config,
    ) -> Result<Arc<Self>, Error> {
        let mut module = Self::empty(base, memory, config);
        CodeObject::parse(&file)?.kernels()?.into_iter().try_for_each(|info| module.add_kernel(info, config))?;
        module.file = file;
        Ok(Arc::new(module))
    }

    /// One kernel with no file, whose descriptor lies at `address`.
    pub(crate) fn bare(
        name: &str,
        descriptor: KernelDescriptor,
        address: u64,
        memory: &Arc<Memory>,
        config: &Config,
    ) -> Result<Arc<Self>, Error> {
        let mut module = Self::empty(address, memory, config);
        module.add_kernel(KernelInfo { name: name.to_owned(), descriptor, ..KernelInfo::default() }, config)?;
        Ok(Arc::new(module))
    }

    /// The kernel whose descriptor lies at a guest address.
    pub fn function_at(self: &Arc<Self>, address: u64) -> Option<Function> {
        let is_there = |kernel: &Loaded| self.base.wrapping_add(kernel.info.descriptor_address) == address;
        Some(Function { module: self.clone(), index: self.kernels.iter().position(is_there)? })
    }

    pub(crate) fn memory(&self) -> &Memory {
        &self.memory
    }

    pub(crate) fn probes(&self) -> Option<&wavetank_instrument::Note> {
        self.probes.as_ref()
    }

    pub(crate) fn file(&self) -> &[u8] {
        &self.file
    }

    pub(crate) fn base(&self) -> u64 {
        self.base
    }

    pub(crate) fn segments(&self) -> &[Arc<Allocation>] {
        &self.segments
    }

    /// The kernels' symbol names.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.kernels.iter().filter(|kernel| self.is_shown(kernel)).map(|kernel| kernel.info.name.as_str())
    }

    /// A translation's second descriptors are not the program's to see.
    fn is_shown(&self, kernel: &Loaded) -> bool {
        self.note.as_ref().is_none_or(|note| note.kernel(&kernel.info.symbol).is_some())
    }

    pub(crate) fn second_descriptor(self: &Arc<Self>, symbol: &str) -> Result<Function, Error> {
        let index = self.kernels.iter().position(|kernel| kernel.info.symbol == symbol);
        let index = index.ok_or_else(|| Error::NotFound(format!("the module has no kernel `{symbol}`")))?;
        Ok(Function { module: self.clone(), index })
    }

    /// The GPU that runs it.
    pub(crate) fn target(&self) -> Target {
        self.target
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = (&String, &Variable)> {
        self.variables.iter()
    }

    /// What each access of `kernel` that indexes a variable is held to.
    pub(super) fn variable_bounds(&self, kernel: &KernelInfo) -> Option<HashMap<u64, Bounds>> {
        let object = CodeObject::parse(&self.file).ok()?;
        self.layout.get_or_init(|| Variables::of(&object, self.base).map(Arc::new)).as_ref()?.bounds(&object, kernel)
    }

    pub(crate) fn holds(&self, address: u64) -> bool {
        self.segments.iter().any(|segment| address.wrapping_sub(segment.address) < segment.size)
    }

    /// The place in `other` that a guest address is in this module: in a variable, or at the start of a function.
    pub(crate) fn same_place_in(&self, other: &Self, address: u64) -> Option<u64> {
        if !self.holds(address) {
            return None;
        }
        let holds_address = |variable: &Variable| address.wrapping_sub(variable.address) < variable.size;
        if let Some((name, own)) = self.variables().find(|(_, variable)| holds_address(variable)) {
            return Some(other.variables.get(name)?.address + (address - own.address));
        }
        let [ours, theirs] = [self, other].map(|module| CodeObject::parse(&module.file).ok()?.symbols().ok());
        let name = ours?.into_iter().find(|symbol| self.base.wrapping_add(symbol.address) == address)?.name;
        Some(other.base.wrapping_add(theirs?.iter().find(|symbol| symbol.name == name)?.address))
    }

    /// The kernel with this symbol name.
    pub fn function(self: &Arc<Self>, name: &str) -> Result<Function, Error> {
        let is_wanted = |kernel: &Loaded| kernel.info.name == name && self.is_shown(kernel);
        let index = self.kernels.iter().position(is_wanted).ok_or_else(|| {
            let listed: Vec<_> = self.kernel_names().take(NAMES_LISTED).collect();
            let others = match self.kernel_names().count() {
                0 => "no kernel at all".to_owned(),
                1..=NAMES_LISTED => listed.join(", "),
                count => format!("{} and {} more", listed.join(", "), count - NAMES_LISTED),
            };
            Error::NotFound(format!("the module has no kernel `{name}`; it has {others}"))
        })?;
        Ok(Function { module: self.clone(), index })
    }

    /// The variable with this symbol name.
    pub fn variable(&self, name: &str) -> Result<Variable, Error> {
        self.variables.get(name).copied().ok_or_else(|| Error::NotFound(format!("the module has no variable `{name}`")))
    }

    /// The source lines of a guest address, innermost first.
    pub(crate) fn frames(&self, address: u64) -> Vec<Frame> {
        CodeObject::parse(&self.file).map(|object| object.frames(address.wrapping_sub(self.base))).unwrap_or_default()
    }

    /// A guest address as `symbol+offset`, if it is in a function or a variable of this module.
    pub(crate) fn symbolise(&self, address: u64) -> Option<String> {
        CodeObject::parse(&self.file).ok()?.symbolise(address.wrapping_sub(self.base))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        self.segments.iter().for_each(|segment| self.memory.free(segment));
    }
}
