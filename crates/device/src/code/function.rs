//! A loaded kernel.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
};

use wavetank_check::{Check, Checks, Finding, Kind, Located, Makers, Plans, statics};
use wavetank_debuggee::Program;
use wavetank_engine::{Excuses, Kernel};
use wavetank_object::{ArgumentKind, CodeObject, Hidden, KernelInfo, demangle};
use wavetank_system::lock;
use wavetank_translate::{KernelNote, Note};

use wavetank_system::short_name;

use super::variables::TooLarge;
use crate::Listener;
use crate::{Error, MAX_GROUP_SIZE, Module};

/// What a module keeps for each of its kernels.
pub(super) struct Loaded {
    pub info: KernelInfo,
    kernel: Arc<Kernel>,
    argument_names: OnceLock<Vec<String>>,
    argument_types: OnceLock<Vec<String>>,
    program: OnceLock<Arc<Program>>,
    plans: OnceLock<Arc<Plans>>,
    static_findings: OnceLock<Vec<Finding>>,
    located: Mutex<HashMap<u64, Located>>,
    excuses: OnceLock<Excuses>,
}

impl Loaded {
    pub fn new(info: KernelInfo, kernel: Kernel) -> Self {
        Self {
            info,
            kernel: Arc::new(kernel),
            argument_names: OnceLock::new(),
            argument_types: OnceLock::new(),
            program: OnceLock::new(),
            plans: OnceLock::new(),
            static_findings: OnceLock::new(),
            located: Mutex::default(),
            excuses: OnceLock::new(),
        }
    }
}

/// What the note of a translation says, of its module and of one kernel.
#[derive(Clone, Copy)]
pub(crate) struct Translation<'a> {
    pub module: &'a Note,
    pub kernel: &'a KernelNote,
}

/// A kernel, which keeps its module loaded.
#[derive(Clone)]
pub struct Function {
    pub(crate) module: Arc<Module>,
    pub(super) index: usize,
    /// The module that it was translated from, if its own is a piece.
    pub(super) guest: Option<Arc<Module>>,
}

impl Function {
    /// The GPU that it is loaded on.
    pub fn ordinal(&self) -> usize {
        self.module.code.memory.ordinal
    }

    fn loaded(&self) -> &Loaded {
        &self.module.kernels[self.index]
    }

    /// What the code object says about it.
    pub fn info(&self) -> &KernelInfo {
        &self.loaded().info
    }

    pub(crate) fn kernel(&self) -> &Arc<Kernel> {
        &self.loaded().kernel
    }

    pub(crate) fn plans(&self) -> Arc<Plans> {
        let makers = || Makers { triton: self.is_triton(), translator: self.module.note.is_some() };
        self.loaded().plans.get_or_init(|| Arc::new(Plans::new(self.kernel().clone(), makers()))).clone()
    }

    /// Its code, as the debugger reads it.
    pub(crate) fn program(&self) -> Arc<Program> {
        let image = &self.module.code;
        let new = || Arc::new(Program::new(image.clone(), image.base, self.kernel().clone(), self.info()));
        self.loaded().program.get_or_init(new).clone()
    }

    /// Whether Triton compiled it. Without DWARF, only its launcher tells, by naming the arguments.
    pub(crate) fn is_triton(&self) -> bool {
        let producer = || CodeObject::parse(&self.module.code.file).ok()?.producer(self.info().entry_address());
        self.loaded().argument_names.get().is_some() || producer().is_some_and(|name| name.starts_with("triton"))
    }

    /// What judges its stray accesses. `make` is given a way back to it that does not keep its module loaded.
    pub(crate) fn excuses(&self, make: impl FnOnce(Box<dyn Fn() -> Option<Self> + Send + Sync>) -> Excuses) -> Excuses {
        let first = || {
            let module = Arc::downgrade(&self.module);
            let index = self.index;
            make(Box::new(move || Some(Self { module: module.upgrade()?, index, guest: None })))
        };
        self.loaded().excuses.get_or_init(first).clone()
    }

    /// Has the engine hold its accesses to their variables. The first launch pays for finding them.
    pub(crate) fn bound_variables(&self, listener: &dyn Listener) {
        self.kernel().bound_accesses(|| {
            self.module.variable_bounds(self.info()).unwrap_or(Ok(HashMap::new())).unwrap_or_else(|TooLarge| {
                listener.remark(&format!(
                    "`{}` has over a million instructions, so an overrun from one of its variables into another is not seen",
                    short_name(&self.name())
                ));
                HashMap::new()
            })
        });
    }

    pub(crate) fn has_hidden(&self, hidden: Hidden) -> bool {
        self.info().arguments.iter().flatten().any(|argument| argument.kind == ArgumentKind::Hidden(hidden))
    }

    fn check_code(&self, checks: Checks) -> Vec<Finding> {
        let is_wanted = checks.has(Check::Hazards) || checks.has(Check::Legality);
        if !is_wanted || self.module.code.file.is_empty() {
            return Vec::new();
        }
        let check = |object| statics::Checker::new(object, checks)?.kernel(self.info());
        match CodeObject::parse(&self.module.code.file).and_then(check) {
            Ok(checked) => checked.findings,
            Err(error) => {
                let message = format!("the kernel's code cannot be checked: {error}");
                vec![Finding::new(Kind::Descriptor, self.name(), message, "build the code object again")]
            }
        }
    }

    /// What is wrong with its code on any path. Waits are left to the launch, which knows the path. They count once.
    pub(crate) fn static_findings(&self, checks: Checks) -> impl Iterator<Item = Finding> {
        let mut is_first = false;
        let findings = self.loaded().static_findings.get_or_init(|| {
            is_first = true;
            self.check_code(checks.without(Check::Waits))
        });
        findings
            .iter()
            .map(move |finding| Finding { count: if is_first { finding.count } else { 0 }, ..finding.clone() })
    }

    /// The instruction at a guest address, with its symbol and source lines.
    pub(crate) fn locate(&self, address: u64) -> Located {
        let look_up = || Located {
            text: self.kernel().text_at(address).unwrap_or_default(),
            symbol: self.module.symbolise(address).unwrap_or_else(|| format!("{address:#x}")),
            source: self.module.code.frames(address).into_iter().map(Into::into).collect(),
            ..Located::default()
        };
        lock(&self.loaded().located).entry(address).or_insert_with(look_up).clone()
    }

    /// Names its first arguments, for a compiler that leaves names out of the metadata. Only the first call counts.
    pub fn name_arguments(&self, names: Vec<String>) {
        let _ = self.loaded().argument_names.set(names);
    }

    /// Gives the types of those arguments, as Triton writes them. Only the first call counts.
    pub fn type_arguments(&self, types: Vec<String>) {
        let _ = self.loaded().argument_types.set(types);
    }

    pub(crate) fn argument_type(&self, index: usize) -> Option<&String> {
        self.loaded().argument_types.get()?.get(index)
    }

    pub(crate) fn argument_name(&self, index: usize) -> Option<&String> {
        let given = self.loaded().argument_names.get().and_then(|names| names.get(index));
        given.or_else(|| self.info().explicit_arguments().nth(index)?.name.as_ref())
    }

    /// How a report refers to an explicit argument.
    pub(crate) fn describe_argument(&self, index: usize) -> String {
        // A given name comes from a signature whose positions can differ from the kernel's.
        let given = self.loaded().argument_names.get().and_then(|names| names.get(index));
        match (given, self.info().explicit_arguments().nth(index).and_then(|argument| argument.name.as_ref())) {
            (Some(name), _) => format!("argument `{name}`"),
            (None, Some(name)) => format!("argument {index} (`{name}`)"),
            (None, None) => format!("argument {index}"),
        }
    }

    pub(crate) fn descriptor_address(&self) -> u64 {
        self.module.code.base.wrapping_add(self.info().descriptor_address)
    }

    /// The guest address of its first instruction.
    pub(crate) fn entry_address(&self) -> u64 {
        self.module.code.base.wrapping_add(self.info().entry_address())
    }

    /// The part of its static scratch that a translation and probes have added.
    pub(crate) fn added_scratch(&self) -> u32 {
        let by_translation = self.translation().map_or(0, |translation| translation.kernel.added_scratch);
        let by_probes = self.module.probes.as_ref().and_then(|probes| probes.added_scratch.get(&self.info().symbol));
        by_translation + by_probes.unwrap_or(&0)
    }

    /// The scratch of each work-item. As in AMD's runtime, a dynamic stack of `stack_size` includes the static part.
    pub(crate) fn scratch_bytes(&self, stack_size: u32) -> u32 {
        let descriptor = &self.info().descriptor;
        if !descriptor.uses_dynamic_stack() {
            return descriptor.private_segment_size;
        }
        // What we add does not come out of the program's stack.
        let most = self.module.target().info().scratch_bytes_per_wave / self.lanes();
        descriptor.private_segment_size.max(stack_size.saturating_add(self.added_scratch()).min(most))
    }

    /// The number of lanes in each of its waves.
    pub fn lanes(&self) -> u32 {
        self.info().descriptor.wave_size(self.module.target()).lanes()
    }

    /// Its name as it was written.
    pub fn name(&self) -> String {
        demangle(&self.info().name).into_owned()
    }

    /// The largest workgroup that it was compiled for.
    pub fn max_group_size(&self) -> u32 {
        let most = self.translation().map_or(MAX_GROUP_SIZE, |translation| translation.kernel.most_items);
        most.min(self.declared_group_size())
    }

    /// The LDS that it was built with.
    pub fn static_lds(&self) -> u32 {
        self.translation()
            .map_or(self.info().descriptor.group_segment_size, |translation| translation.kernel.static_lds)
    }

    /// `None` unless it has been translated.
    pub(crate) fn translation(&self) -> Option<Translation<'_>> {
        let module = self.module.note.as_ref()?;
        Some(Translation { module, kernel: module.kernel(&self.info().symbol)? })
    }

    /// What to launch with `dynamic_lds`. A piece has no second descriptor until a launch needs one.
    pub(crate) fn for_launch(&self, dynamic_lds: u64) -> Result<Self, Error> {
        let lds_bytes = dynamic_lds.saturating_add(self.static_lds().into());
        let guest = self.guest.as_ref().filter(|_| lds_bytes > self.module.target().info().lds_bytes.into());
        let Some(guest) = guest else { return Ok(self.clone()) };
        let function = guest.translated(&self.info().symbol, lds_bytes)?.unwrap_or_else(|| self.clone());
        if let Some(names) = self.loaded().argument_names.get() {
            function.name_arguments(names.clone());
        }
        Ok(function)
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
        let host = self.module.target();
        let guest = self.translation().map_or(host, |translation| translation.module.guest);
        let fits = items <= self.max_group_size() && lds <= guest.info().lds_bytes.into();
        if fits { self.kernel().occupancy(items, (lds as u32).min(host.info().lds_bytes)) } else { 0 }
    }
}
