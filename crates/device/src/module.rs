//! Loaded code objects, and the kernels in them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
};

use wavetank_check::{Check, Checks, Finding, Located, Plans, statics};
use wavetank_engine::{Kernel, Permission};
use wavetank_isa::Target;
use wavetank_object::{CodeObject, KernelDescriptor, KernelInfo, KernelKind, SourceLine, SymbolKind, demangle};
use wavetank_system::lock;
use wavetank_translate::{KernelNote, Note};

use crate::{
    Allocation, Config, Error, MAX_GROUP_SIZE, MemoryKind,
    memory::Memory,
    translated::{self, Chosen},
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

struct Loaded {
    info: KernelInfo,
    kernel: Arc<Kernel>,
    argument_names: OnceLock<Vec<String>>,
    plans: OnceLock<Arc<Plans>>,
    static_findings: OnceLock<Vec<Finding>>,
    located: Mutex<HashMap<u64, Located>>,
}

/// A loaded code object. It leaves the device's memory when the last reference goes, which may be a launch's.
pub struct Module {
    memory: Arc<Memory>,
    target: Target,
    file: Vec<u8>,
    base: u64,
    segments: Vec<Arc<Allocation>>,
    kernels: Vec<Loaded>,
    variables: HashMap<String, Variable>,
    /// What it says of itself, if it is a translation.
    note: Option<Note>,
    /// What it was translated from, if launches are verified.
    original: Option<Arc<Self>>,
    /// Its sites, if it was instrumented as it loaded.
    pub(crate) probes: Option<wavetank_instrument::Note>,
}

impl Module {
    /// `base` is its guest address, if that is not to be the host's.
    pub(crate) fn load(
        file: &[u8],
        base: Option<u64>,
        memory: &Arc<Memory>,
        config: &Config,
    ) -> Result<Arc<Self>, Error> {
        let Chosen { code: file, note, original } = translated::choose(file, config)?;
        let untranslated = &Config { host: None, verifies: false, f16_dots_of: config.host, ..config.clone() };
        let original = match original.filter(|_| config.verifies && note.is_some()) {
            None if config.verifies && note.is_some() => {
                return Err(Error::Unsupported("verifying a translation without its original".to_owned()));
            }
            code => code.map(|code| Self::load(&code, None, memory, untranslated)).transpose()?,
        };
        let config = &Config { target: config.host.unwrap_or(config.target), ..config.clone() };
        let object = CodeObject::parse(&file)?;
        let size = object.image_size()?.checked_next_multiple_of(WIDEST_LOAD).unwrap_or(u64::MAX);
        let pages = memory.pages(size, MemoryKind::Module)?;
        let base = base.unwrap_or(pages.start() as u64);
        // SAFETY: the pages are `size` bytes long, and nothing else refers to them yet.
        object.load(unsafe { std::slice::from_raw_parts_mut(pages.start(), size as usize) }, base)?;

        // From here on, an error drops the module, which unmaps what it has.
        let mut module = Self::empty(base, memory, config);
        let segments = object.segments()?;
        for (index, segment) in segments.iter().enumerate() {
            let next = segments.get(index + 1).map_or(size, |next| next.range.start);
            let (start, end) = (segment.range.start, segment.range.end.next_multiple_of(WIDEST_LOAD).min(next));
            let permission = match (segment.executable, segment.writable) {
                (true, true) => return Err(Error::Unsupported("code in a writable segment".to_owned())),
                (true, false) => Permission::Execute,
                (false, true) => Permission::Write,
                (false, false) => Permission::Read,
            };
            // SAFETY: the segment lies within the pages.
            let mapped = unsafe {
                let host = pages.start().add(start as usize);
                memory.map(
                    (base.wrapping_add(start), host),
                    end - start,
                    MemoryKind::Module,
                    0,
                    permission,
                    Some(pages.clone()),
                )
            };
            module.segments.push(mapped?);
        }
        for info in object.kernels()? {
            if info.kind != KernelKind::Normal {
                return Err(Error::Unsupported(format!("constructing or destroying globals with `{}`", info.name)));
            }
            module.add_kernel(info, config)?;
        }
        for symbol in object.symbols()?.into_iter().filter(|symbol| symbol.kind == SymbolKind::Object) {
            let variable = Variable { address: base.wrapping_add(symbol.address), size: symbol.size };
            let holds = |segment: &Arc<Allocation>| {
                segment.host(variable.address.wrapping_sub(segment.address), variable.size).is_some()
            };
            if module.segments.iter().any(holds) {
                module.variables.insert(symbol.name.into_owned(), variable);
            }
        }
        module.probes = config.probes.as_ref().and_then(|_| wavetank_instrument::Note::read(&object).ok()?);
        (module.file, module.note, module.original) = (file, note, original);
        Ok(Arc::new(module))
    }

    fn empty(base: u64, memory: &Arc<Memory>, config: &Config) -> Self {
        let (file, segments, kernels, variables, note, original, probes) = Default::default();
        Self {
            memory: memory.clone(),
            target: config.target,
            file,
            base,
            segments,
            kernels,
            variables,
            note,
            original,
            probes,
        }
    }

    fn add_kernel(&mut self, info: KernelInfo, config: &Config) -> Result<(), Error> {
        let (descriptor, address) = (info.descriptor.clone(), self.base.wrapping_add(info.descriptor_address));
        let kernel = Kernel::new(config.target, config.vector, self.memory.space.clone(), descriptor, address);
        let kernel = kernel.map_err(|error| Error::Config(error.to_string()))?;
        let kernel = kernel.with_f16_dots_of(config.f16_dots_of.unwrap_or(config.target));
        let kernel = Arc::new(kernel.with_exact_sums(config.has_exact_sums).compiling_after(config.compile_after));
        let (argument_names, plans, static_findings, located) = Default::default();
        self.kernels.push(Loaded { info, kernel, argument_names, plans, static_findings, located });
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

    pub(crate) fn holds(&self, address: u64) -> bool {
        self.segments.iter().any(|segment| address.wrapping_sub(segment.address) < segment.size)
    }

    /// The place in `other` that a guest address is in this module: in a variable, or at the start of a function.
    pub(crate) fn same_place_in(&self, other: &Self, address: u64) -> Option<u64> {
        if !self.holds(address) {
            return None;
        } else if let Some((name, own)) = self.variables().find(|(_, it)| address.wrapping_sub(it.address) < it.size) {
            return Some(other.variables.get(name)?.address + (address - own.address));
        }
        let [ours, theirs] = [self, other].map(|module| CodeObject::parse(&module.file).ok()?.symbols().ok());
        let name = ours?.into_iter().find(|it| self.base.wrapping_add(it.address) == address)?.name;
        Some(other.base.wrapping_add(theirs?.iter().find(|it| it.name == name)?.address))
    }

    /// The kernel with this symbol name.
    pub fn function(self: &Arc<Self>, name: &str) -> Result<Function, Error> {
        let index = self.kernels.iter().position(|it| it.info.name == name && self.is_shown(it)).ok_or_else(|| {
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
    pub(crate) fn source_lines(&self, address: u64) -> Vec<SourceLine> {
        let lines = CodeObject::parse(&self.file).map(|object| object.source_lines(address.wrapping_sub(self.base)));
        lines.unwrap_or_default()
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

/// A kernel, which keeps its module loaded.
#[derive(Clone)]
pub struct Function {
    pub(crate) module: Arc<Module>,
    index: usize,
}

impl Function {
    /// What the code object says about it.
    pub fn info(&self) -> &KernelInfo {
        &self.module.kernels[self.index].info
    }

    pub(crate) fn kernel(&self) -> &Arc<Kernel> {
        &self.module.kernels[self.index].kernel
    }

    pub(crate) fn plans(&self) -> Arc<Plans> {
        self.module.kernels[self.index].plans.get_or_init(|| Arc::new(Plans::new(self.kernel().clone()))).clone()
    }

    /// What is wrong with its code on any path. Waits are left to the launch, which knows the path. They count once.
    pub(crate) fn static_findings(&self, checks: Checks) -> impl Iterator<Item = Finding> {
        let (mut is_first, checks) = (false, checks.without(Check::Waits));
        let findings = self.module.kernels[self.index].static_findings.get_or_init(|| {
            is_first = true;
            let check = |object| statics::Checker::new(object, checks)?.kernel(self.info());
            let is_wanted = (checks.has(Check::Hazards) || checks.has(Check::Legality)) && !self.module.file.is_empty();
            let checked = is_wanted.then(|| CodeObject::parse(&self.module.file).and_then(check));
            match checked.unwrap_or_else(|| Ok(Default::default())) {
                Ok(checked) => checked.findings,
                Err(error) => {
                    let message = format!("the kernel's code cannot be checked: {error}");
                    vec![Finding::new(
                        wavetank_check::Kind::Descriptor,
                        self.name(),
                        message,
                        "build the code object again",
                    )]
                }
            }
        });
        findings
            .iter()
            .map(move |finding| Finding { count: if is_first { finding.count } else { 0 }, ..finding.clone() })
    }

    /// The instruction at a guest address, with its symbol and source lines.
    pub(crate) fn locate(&self, address: u64) -> Located {
        let look_up = || Located {
            text: self.kernel().instruction_at(address).map(|inst| inst.to_string()).unwrap_or_default(),
            symbol: self.module.symbolise(address).unwrap_or_else(|| format!("{address:#x}")),
            source: self.module.source_lines(address).into_iter().map(Into::into).collect(),
            ..Located::default()
        };
        lock(&self.module.kernels[self.index].located).entry(address).or_insert_with(look_up).clone()
    }

    /// Names its first arguments, for a compiler that leaves names out of the metadata. Only the first call counts.
    pub fn name_arguments(&self, names: Vec<String>) {
        let _ = self.module.kernels[self.index].argument_names.set(names);
    }

    pub(crate) fn argument_name(&self, index: usize) -> Option<&String> {
        let given = self.module.kernels[self.index].argument_names.get().and_then(|names| names.get(index));
        given.or_else(|| self.info().explicit_arguments().nth(index)?.name.as_ref())
    }

    /// How a report refers to an explicit argument.
    pub(crate) fn describe_argument(&self, index: usize) -> String {
        // A given name comes from a signature whose positions can differ from the kernel's.
        let given = self.module.kernels[self.index].argument_names.get().and_then(|names| names.get(index));
        match (given, self.info().explicit_arguments().nth(index).and_then(|argument| argument.name.as_ref())) {
            (Some(name), _) => format!("argument `{name}`"),
            (None, Some(name)) => format!("argument {index} (`{name}`)"),
            (None, None) => format!("argument {index}"),
        }
    }

    pub(crate) fn descriptor_address(&self) -> u64 {
        self.module.base.wrapping_add(self.info().descriptor_address)
    }

    /// The guest address of its first instruction.
    pub(crate) fn entry_address(&self) -> u64 {
        self.descriptor_address().wrapping_add_signed(self.info().descriptor.entry_offset)
    }

    /// The part of its static scratch that a translation has added.
    pub(crate) fn added_scratch(&self) -> u32 {
        self.note().map_or(0, |note| note.1.added_scratch)
    }

    /// The scratch of each work-item. As in AMD's runtime, a dynamic stack of `stack_size` includes the static part.
    pub(crate) fn scratch_bytes(&self, stack_size: u32) -> u32 {
        let descriptor = &self.info().descriptor;
        if !descriptor.uses_dynamic_stack() {
            return descriptor.private_segment_size;
        }
        // What a translation adds does not come out of the program's stack.
        let most = self.module.target.info().scratch_bytes_per_wave / self.lanes();
        descriptor.private_segment_size.max(stack_size.saturating_add(self.added_scratch()).min(most))
    }

    /// The number of lanes in each of its waves.
    pub fn lanes(&self) -> u32 {
        self.info().descriptor.wave_size(self.module.target).lanes()
    }

    /// Its name as it was written.
    pub fn name(&self) -> String {
        demangle(&self.info().name).into_owned()
    }

    /// The largest workgroup that it was compiled for.
    pub fn max_group_size(&self) -> u32 {
        self.note().map_or(MAX_GROUP_SIZE, |note| note.1.most_items).min(self.declared_group_size())
    }

    /// The LDS that it was built with.
    pub fn static_lds(&self) -> u32 {
        self.note().map_or(self.info().descriptor.group_segment_size, |note| note.1.static_lds)
    }

    /// What the note of a translation says, of the module and of this kernel.
    pub(crate) fn note(&self) -> Option<(&Note, &KernelNote)> {
        let note = self.module.note.as_ref()?;
        Some((note, note.kernel(&self.info().symbol)?))
    }

    /// The kernel that it was translated from, if launches are verified.
    pub(crate) fn original(&self) -> Option<Self> {
        self.module.original.as_ref()?.function(&self.info().name).ok()
    }

    pub(crate) fn declared_group_size(&self) -> u32 {
        self.info().max_workgroup_size.filter(|&most| most > 0).unwrap_or(MAX_GROUP_SIZE).min(MAX_GROUP_SIZE)
    }

    /// How many workgroups of `items` work-items one multiprocessor of the hardware holds at once.
    pub(crate) fn resident_groups_per_unit(&self, items: u32, dynamic_lds: u64) -> u32 {
        let lds = dynamic_lds.saturating_add(self.static_lds().into());
        let (host, guest) = (self.module.target, self.note().map_or(self.module.target, |note| note.0.guest));
        let fits = items <= self.max_group_size() && lds <= guest.info().lds_bytes.into();
        if fits { self.kernel().occupancy(items, (lds as u32).min(host.info().lds_bytes)) } else { 0 }
    }
}
