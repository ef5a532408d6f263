//! What a pass is, and what it works on.

use super::Settings;
use crate::{
    Error, Result,
    codegen::Emitted,
    ir::{Function, Module, Op},
    passes::Limits,
};

/// A group of passes, for listing them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Group {
    Linking,
    Optimisation,
    Loops,
    Scheduling,
    Allocation,
    Lowering,
    Analysis,
    Debugging,
    CodeGeneration,
    Packaging,
}

/// What must hold before a pass can run. Each need includes the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// It can come first.
    Nothing,
    /// There is one module.
    Linked,
    /// Every virtual register has been given a physical one.
    Homes,
    /// No virtual register is left.
    Physical,
    /// The code has been emitted since it last changed.
    Emitted,
}

/// One compilation on its way through the passes.
#[derive(Clone)]
pub struct Job<'a> {
    /// The flags.
    pub settings: &'a Settings,
    /// The first input, and after linking all of them.
    pub module: Module,
    /// The other inputs, until they are linked.
    pub unlinked: Vec<Module>,
    /// What code generation gave.
    pub emitted: Option<Emitted>,
    /// What packaging gave.
    pub object: Option<Vec<u8>>,
    /// What passes have printed, and the driver has not yet passed on.
    pub log: String,
    /// What passes have to tell the user unasked.
    pub remarks: String,
    /// The plot of the last memory analysis, as SVG.
    pub plot: Option<String>,
}

/// What a pass over one function knows of the rest.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    /// The registers that the function can have.
    pub limits: Limits,
    /// It may run with XNACK on.
    pub xnack: bool,
}

impl<'a> Job<'a> {
    /// A job for one or more inputs. Assembly whose registers are numbered is frozen, unless the flags say otherwise.
    pub fn new(settings: &'a Settings, mut inputs: Vec<Module>) -> Result<Self> {
        let keeps_finished = !settings.rework && settings.pass.is_empty();
        inputs
            .iter_mut()
            .flat_map(|module| &mut module.functions)
            .for_each(|function| function.frozen = function.finished && keeps_finished);
        let functions =
            inputs.iter().flat_map(|module| module.functions.iter().map(move |function| (module, function)));
        for (module, function) in functions.filter(|(_, function)| !function.frozen) {
            function.check_high_bits().map_err(|error| error.explained(&module.sources))?;
        }
        let mut inputs = inputs.into_iter();
        let module = inputs.next().ok_or_else(|| Error::new("there is no input"))?;
        Ok(Self {
            settings,
            module,
            unlinked: inputs.collect(),
            emitted: None,
            object: None,
            log: String::new(),
            remarks: String::new(),
            plot: None,
        })
    }

    /// The context of `function`, which is one of the module's.
    pub fn context(&self, function: &Function) -> Context {
        Context {
            limits: Limits::of(function, &self.module, self.settings),
            xnack: matches!(self.module.flags >> 8 & 3, 1 | 3),
        }
    }

    /// Does `work` on each function that is not frozen, in parallel. Their problems come in order.
    pub fn each_function(&mut self, work: impl Fn(&mut Function, &Context) -> Result + Sync) -> Result {
        let contexts: Vec<_> =
            self.module.functions.iter().map(|function| (!function.frozen).then(|| self.context(function))).collect();
        let functions =
            self.module.functions.iter_mut().zip(contexts).filter_map(|(function, context)| Some((function, context?)));
        let results = wavetank_system::parallel_map(functions, |(function, context)| work(function, &context));
        Error::unless_empty(results.into_iter().filter_map(Result::err).flat_map(|error| error.0).collect())
    }

    /// Does `work` on each function that is not frozen, in turn, with the module at hand for new labels.
    pub(crate) fn each_with_labels(&mut self, work: impl Fn(&mut Function, &mut Module) -> Result) -> Result {
        let mut functions = std::mem::take(&mut self.module.functions);
        let mut thawed = functions.iter_mut().filter(|function| !function.frozen);
        let result = thawed.try_for_each(|function| work(function, &mut self.module));
        self.module.functions = functions;
        result
    }

    /// Why the job does not meet `need`, if it does not.
    pub(super) fn lack(&self, need: Need) -> Option<&'static str> {
        let functions = || self.module.functions.iter().filter(|function| !function.virtuals.list.is_empty());
        let is_homeless = |function: &Function| {
            function.ops().flat_map(Op::virtual_units).any(|unit| function.virtuals.of(unit).home.is_none())
        };
        if need >= Need::Linked && !self.unlinked.is_empty() {
            Some("one module; run link before it")
        } else if need >= Need::Homes && functions().any(is_homeless) {
            Some("allocated registers; run allocate-coloring or allocate-lsa before it")
        } else if need >= Need::Physical && functions().flat_map(Function::ops).any(Op::has_virtuals) {
            Some("physical registers; run assign-registers before it")
        } else {
            (need == Need::Emitted && self.emitted.is_none()).then_some("emitted code; run codegen before it")
        }
    }
}

type Body = Box<dyn Fn(&mut Job<'_>) -> Result + Send + Sync>;

/// A named step.
pub struct Pass {
    /// What flags call it.
    pub name: &'static str,
    /// Its group.
    pub group: Group,
    /// What it does, in a line.
    pub summary: &'static str,
    pub(super) need: Need,
    /// `--add-pass` puts it before this pass.
    pub(super) place: &'static str,
    pub(super) changes_code: bool,
    pub(super) body: Body,
}

impl Pass {
    /// A pass that may change the module.
    pub fn changing(
        name: &'static str,
        group: Group,
        summary: &'static str,
        body: impl Fn(&mut Job<'_>) -> Result + Send + Sync + 'static,
    ) -> Self {
        Self { name, group, summary, need: Need::Linked, place: "codegen", changes_code: true, body: Box::new(body) }
    }

    /// A pass that leaves the module as it is.
    pub fn checking(
        name: &'static str,
        group: Group,
        summary: &'static str,
        body: impl Fn(&mut Job<'_>) -> Result + Send + Sync + 'static,
    ) -> Self {
        Self { changes_code: false, ..Self::changing(name, group, summary, body) }
    }

    /// A pass that changes each function by itself.
    pub fn on_functions(
        name: &'static str,
        group: Group,
        summary: &'static str,
        work: fn(&mut Function, &Context) -> Result,
    ) -> Self {
        Self::changing(name, group, summary, move |job| job.each_function(work))
    }

    /// Sets what it needs, which by default is one module.
    pub fn needing(self, need: Need) -> Self {
        Self { need, ..self }
    }

    /// Sets the pass that `--add-pass` puts it before, which by default is `codegen`.
    pub fn before(self, place: &'static str) -> Self {
        Self { place, ..self }
    }
}
