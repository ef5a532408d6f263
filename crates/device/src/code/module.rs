//! A loaded code object.
//!
//! With a host, the module that the program holds has the guest's code, which never runs, and the data. Each kernel
//! that the program asks for is translated then, into a module of its own that shares the data: a *piece*.

use std::{collections::HashMap, sync::Arc};

use wavetank_engine::{Bounds, Builtin, Kernel};
use wavetank_isa::Target;
use wavetank_object::{CodeObject, KernelDescriptor, KernelInfo, KernelKind};
use wavetank_translate::{Cache, Lazy, Note};

use super::{
    choice::{Chosen, Probes, choose},
    function::Loaded,
    image::{Image, Variable},
    variables::Roots,
};
use crate::{
    Config, Error, Function,
    memory::{self, Memory},
};

const NAMES_LISTED: usize = 8;
/// What messages call a code object that is being translated.
const NAME: &str = "the module";

/// What translates a guest's kernels.
struct Pieces {
    lazy: Lazy<Arc<Module>>,
    /// The device's, with the host as its GPU.
    config: Config,
}

/// A loaded code object. It leaves the device's memory when the last reference goes, which may be a launch's.
pub struct Module {
    target: Target,
    pub(crate) code: Arc<Image>,
    /// The same, except in a piece.
    pub(crate) data: Arc<Image>,
    pub(super) kernels: Vec<Loaded>,
    /// What it says of itself, if it is a translation.
    pub(super) note: Option<Note>,
    /// What it was translated from, if launches are verified.
    pub(super) original: Option<Arc<Self>>,
    /// Its sites, if it was instrumented as it loaded.
    pub(crate) probes: Option<Arc<Probes>>,
    pieces: Option<Pieces>,
}

impl Module {
    /// `base` is its guest address, if that is not to be the host's.
    pub(crate) fn load(
        file: &[u8],
        base: Option<u64>,
        memory: &Arc<Memory>,
        config: &Config,
    ) -> Result<Arc<Self>, Error> {
        let on_host = Config { target: config.host.unwrap_or(config.target), ..config.clone() };
        let (code, probes) = match choose(file, config)? {
            Chosen::Own { code, probes } => (code, probes),
            Chosen::Translated(_) if config.verifies => {
                return Err(Error::Unsupported("verifying a translation without its original".to_owned()));
            }
            Chosen::Translated(code) => return Self::of_code(code, base, memory, &on_host).map(Arc::new),
        };
        let Some(host) = config.translates_for() else {
            return Ok(Arc::new(Self { probes, ..Self::of_code(code, base, memory, config)? }));
        };
        let untranslated = Config { f16_dots_of: Some(host), ..config.clone() };
        let load_original = || Self::of_code(code.clone(), None, memory, &untranslated).map(Arc::new);
        let original = config.verifies.then(load_original).transpose()?;
        let module = match Lazy::open(NAME, &code, host, Cache::from_env())? {
            Some(lazy) => {
                Self { pieces: Some(Pieces { lazy, config: on_host }), ..Self::of_code(code, base, memory, config)? }
            }
            None => Self::of_code(Cache::from_env().translate(NAME, &code, host)?, base, memory, &on_host)?,
        };
        Ok(Arc::new(Self { original, probes, ..module }))
    }

    /// Loads a code object as it is.
    fn of_code(code: Vec<u8>, base: Option<u64>, memory: &Arc<Memory>, config: &Config) -> Result<Self, Error> {
        let object = CodeObject::parse(&code)?;
        let note = Note::read(&object)?;
        let kernels = object.kernels()?;
        let image = Arc::new(Image::load(code, base, memory)?);
        // A translation has a calling convention of its own, and probes are to count the library's code too.
        let is_as_built = note.is_none() && config.probes.is_none();
        let builtins = if is_as_built { memory::builtins(&image)? } else { Vec::new() };
        Ok(Self { note, ..Self::new(image, kernels, &builtins, config)? })
    }

    fn new(
        image: Arc<Image>,
        kernels: Vec<KernelInfo>,
        builtins: &[(u64, Arc<dyn Builtin>)],
        config: &Config,
    ) -> Result<Self, Error> {
        let load = |info: KernelInfo| {
            let address = image.base.wrapping_add(info.descriptor_address);
            let space = image.memory.space.clone();
            let mut kernel = Kernel::new(config.target, config.vector, space, info.descriptor.clone(), address)
                .map_err(|error| Error::Config(error.to_string()))?
                .with_f16_dots_of(config.f16_dots_of.unwrap_or(config.target))
                .with_exact_sums(config.has_exact_sums)
                .compiling_after(config.compile_after);
            for (entry, builtin) in builtins {
                kernel = kernel.with_builtin(*entry, builtin.clone());
            }
            Ok(Loaded::new(info, kernel))
        };
        let kernels = kernels.into_iter().map(load).collect::<Result<_, Error>>()?;
        let code = image;
        let data = code.clone();
        Ok(Self { target: config.target, code, data, kernels, note: None, original: None, probes: None, pieces: None })
    }

    /// A code object that something else has loaded at `base`, and will unload.
    pub(crate) fn resident(
        file: Vec<u8>,
        base: u64,
        memory: &Arc<Memory>,
        config: &Config,
    ) -> Result<Arc<Self>, Error> {
        let kernels = CodeObject::parse(&file)?.kernels()?;
        Self::new(Arc::new(Image::resident(file, base, memory)), kernels, &[], config).map(Arc::new)
    }

    /// One kernel with no file, whose descriptor lies at `address`.
    pub(crate) fn bare(
        name: &str,
        descriptor: KernelDescriptor,
        address: u64,
        memory: &Arc<Memory>,
        config: &Config,
    ) -> Result<Arc<Self>, Error> {
        let info = KernelInfo { name: name.to_owned(), descriptor, ..KernelInfo::default() };
        Self::new(Arc::new(Image::resident(Vec::new(), address, memory)), vec![info], &[], config).map(Arc::new)
    }

    fn function_by(self: &Arc<Self>, is_wanted: impl Fn(&KernelInfo) -> bool) -> Option<Function> {
        let index = self.kernels.iter().position(|kernel| is_wanted(&kernel.info))?;
        Some(Function { module: self.clone(), index, guest: None })
    }

    /// The kernel whose descriptor lies at a guest address.
    pub fn function_at(self: &Arc<Self>, address: u64) -> Option<Function> {
        self.function_by(|info| self.code.base.wrapping_add(info.descriptor_address) == address)
    }

    /// The kernel whose descriptor has this symbol. It may be a translation's second.
    pub(crate) fn function_with_descriptor(self: &Arc<Self>, symbol: &str) -> Result<Function, Error> {
        let found = self.function_by(|info| info.symbol == symbol);
        found.ok_or_else(|| Error::NotFound(format!("the module has no kernel `{symbol}`")))
    }

    /// The kernel with this symbol name.
    pub fn function(self: &Arc<Self>, name: &str) -> Result<Function, Error> {
        let function =
            self.function_by(|info| info.name == name && self.is_first_descriptor(info)).ok_or_else(|| {
                let listed: Vec<_> = self.kernel_names().take(NAMES_LISTED).collect();
                let others = match self.kernel_names().count() {
                    0 => "no kernel at all".to_owned(),
                    1..=NAMES_LISTED => listed.join(", "),
                    count => format!("{} and {} more", listed.join(", "), count - NAMES_LISTED),
                };
                Error::NotFound(format!("the module has no kernel `{name}`; it has {others}"))
            })?;
        self.ready_to_launch(function)
    }

    /// The kernels that construct its globals, or those that destroy them.
    pub(crate) fn functions_of_kind(self: &Arc<Self>, kind: KernelKind) -> Result<Vec<Function>, Error> {
        let all = (0..self.kernels.len()).map(|index| Function { module: self.clone(), index, guest: None });
        let wanted = all.filter(|function| function.info().kind == kind && self.is_first_descriptor(function.info()));
        wanted.map(|function| self.ready_to_launch(function)).collect()
    }

    fn ready_to_launch(self: &Arc<Self>, function: Function) -> Result<Function, Error> {
        let translated = self.translated(&function.info().symbol, function.static_lds().into())?;
        Ok(translated.unwrap_or(function))
    }

    /// The translation of a kernel for launches with `lds_bytes` of LDS, if this module is translated in pieces.
    pub(super) fn translated(self: &Arc<Self>, symbol: &str, lds_bytes: u64) -> Result<Option<Function>, Error> {
        let Some(Pieces { lazy, config }) = &self.pieces else { return Ok(None) };
        let load = |code| -> Result<Arc<Self>, Error> {
            Ok(Arc::new(Self {
                data: self.data.clone(),
                original: self.original.clone(),
                probes: self.probes.clone(),
                ..Self::of_code(code, None, &self.data.memory, config)?
            }))
        };
        let piece = lazy.piece(symbol, lds_bytes, self.data.base, &load)?;
        Ok(Some(Function { guest: Some(self.clone()), ..piece.function_with_descriptor(symbol)? }))
    }

    /// The kernels' symbol names.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        let infos = self.kernels.iter().map(|kernel| &kernel.info);
        infos
            .filter(|info| info.kind == KernelKind::Normal && self.is_first_descriptor(info))
            .map(|info| info.name.as_str())
    }

    /// A translation's second descriptors are not the program's to see.
    fn is_first_descriptor(&self, kernel: &KernelInfo) -> bool {
        self.note.as_ref().is_none_or(|note| note.kernel(&kernel.symbol).is_some())
    }

    /// The GPU that runs it.
    pub(crate) fn target(&self) -> Target {
        self.target
    }

    /// The variable with this symbol name.
    pub fn variable(&self, name: &str) -> Result<Variable, Error> {
        let found = self.data.variables.get(name).copied();
        found.ok_or_else(|| Error::NotFound(format!("the module has no variable `{name}`")))
    }

    /// The symbol names of its variables.
    pub fn variable_names(&self) -> impl Iterator<Item = &str> {
        self.data.variables.keys().map(String::as_str)
    }

    /// What each access of `kernel` that indexes a variable is held to.
    pub(super) fn variable_bounds(
        &self,
        kernel: &KernelInfo,
    ) -> Option<Result<HashMap<u64, Bounds>, super::variables::TooLarge>> {
        let roots = if Arc::ptr_eq(&self.code, &self.data) { Roots::Relative } else { Roots::Absolute };
        self.data.layout()?.bounds(&CodeObject::parse(&self.code.file).ok()?, self.code.base, kernel, roots)
    }

    pub(crate) fn holds(&self, address: u64) -> bool {
        self.code.holds(address) || self.data.holds(address)
    }

    /// The place in `other` that a guest address is in this module: in a variable, or at the start of a function.
    pub(crate) fn same_place_in(&self, other: &Self, address: u64) -> Option<u64> {
        if !self.holds(address) {
            return None;
        }
        let holds_address = |variable: &Variable| address.wrapping_sub(variable.address) < variable.size;
        if let Some((name, own)) = self.data.variables.iter().find(|(_, variable)| holds_address(variable)) {
            return Some(other.data.variables.get(name)?.address + (address - own.address));
        }
        let [ours, theirs] = [self, other].map(|module| CodeObject::parse(&module.code.file).ok()?.symbols().ok());
        let name = ours?.into_iter().find(|symbol| self.code.base.wrapping_add(symbol.address) == address)?.name;
        Some(other.code.base.wrapping_add(theirs?.iter().find(|symbol| symbol.name == name)?.address))
    }

    /// A guest address as `symbol+offset`, if it is in a function or a variable of this module.
    pub(crate) fn symbolise(&self, address: u64) -> Option<String> {
        if self.data.holds(address) { self.data.symbolise(address) } else { self.code.symbolise(address) }
    }
}
