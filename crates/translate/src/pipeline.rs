//! The passes of a translation: one that applies the rules, and then the back end's own.

use std::sync::{Arc, Mutex, PoisonError};

use wavetank_backend::{
    Error, Result,
    driver::{self, Group, Job, Pass, Registry, Settings},
    ir::{Class, Function, Kind, Module, Op, Reference, Span, SymbolId},
    passes::frame,
};
use wavetank_isa::{Opcode, Target};

use crate::{
    KernelNote, Note, Overflow, Translation,
    mode::{self, Modes},
    rewrite::{FIRST_LABEL, Rewritten, Task},
    scope::Scope,
    virtual_lds::{self, Reach, Usage, second},
};

const ORDER: [&str; 10] = [
    "translate",
    "mend-errata",
    "insert-waits",
    "drop-redundant-waits",
    "pad-hazards",
    "far-branches",
    "set-resources",
    "check-resources",
    "codegen",
    "package",
];

/// The note's reason for a second version that was not asked for.
const NOT_MADE: &str = "it was translated only for launches whose LDS fits";

/// What is wanted of a translation.
#[derive(Clone, Copy)]
pub(crate) struct Goal {
    pub host: Target,
    pub explains: bool,
    /// Whether kernels get the second version, for launches with more LDS than the host has.
    pub has_seconds: bool,
}

pub(crate) fn run(module: Module, goal: Goal) -> Result<Translation> {
    let explanation = Arc::new(Mutex::new(String::new()));
    let mut registry = Registry::default();
    let text = explanation.clone();
    registry.add(Pass::changing("translate", Group::Lowering, "Apply the rules for the host", move |job| {
        *text.lock().unwrap_or_else(PoisonError::into_inner) = apply_rules(&mut job.module, goal)?;
        Ok(())
    }));
    // A host with the guest's encodings keeps its waits as they are.
    let keeps_waits = goal.host.shares_encodings_with(module.target);
    let names = ORDER.into_iter().filter(|&name| name != "drop-redundant-waits" || !keeps_waits);
    let order = names.map(|name| registry.find(name)).collect::<Result<Vec<_>>>()?;
    let settings = Settings::default();
    let mut job = Job::new(&settings, vec![module])?;
    driver::run(&mut job, &order, None, &mut std::io::sink())?;
    let explanation = std::mem::take(&mut *explanation.lock().unwrap_or_else(PoisonError::into_inner));
    Ok(Translation { object: job.object.unwrap_or_default(), explanation })
}

fn calls(function: &Function) -> bool {
    function.ops().any(|op| op.kind() == Kind::Call)
}

/// The lifter pins every register of a function that has `s_setvskip`. That is needless if no instruction that may be
/// skipped writes one. It pins too few where an index can reach accumulation registers that no instruction names.
fn adjust_pins(function: &mut Function, starts: &[mode::Mode], after_calls: Option<mode::Mode>) {
    if function.pinned.is_empty() {
        return;
    }
    let mut indexes = false;
    let mut skips_a_write = false;
    for (block, &start) in function.blocks.iter().zip(starts) {
        let mut mode = start;
        for op in &block.ops {
            indexes |= op.opcode() == Opcode::SSetGprIdxOn
                || op.opcode().arithmetic().is_some_and(|arithmetic| arithmetic.indexed.is_some());
            if mode.may_have(mode::SKIPS) && !op.opcode().unit().is_scalar() {
                op.uses(|used| skips_a_write |= used.writes);
            }
            mode.pass(op, after_calls);
        }
    }
    if !indexes && !skips_a_write {
        function.pinned = Default::default();
    } else if let Some(kernel) = function.kernel.as_ref().filter(|_| indexes && function.pinned.extent(Class::Agpr) > 0)
    {
        let first = kernel.descriptor.accum_offset(function.target).unwrap_or(0);
        let count = kernel.descriptor.vgpr_count(function.target).saturating_sub(first).min(256);
        function.pinned.extend(Span::new(Class::Agpr.unit(0), count).units());
    }
}

/// One function of the output.
struct Part {
    /// The index of the function that it is made of.
    source: usize,
    scope: usize,
    lds: Reach,
    is_stub: bool,
}

/// The output's functions, and their scopes. Those that call or are called share the first.
fn divide(module: &Module, Goal { host, has_seconds, .. }: Goal) -> (Vec<Part>, Vec<Scope>) {
    let functions = &module.functions;
    let usage = Usage::of(module, host);
    let is_shared: Vec<bool> = functions.iter().map(|function| function.kernel.is_none() || calls(function)).collect();
    let shared: Vec<_> =
        functions.iter().zip(&is_shared).filter(|&(_, is_shared)| *is_shared).map(|(function, _)| function).collect();
    let has_second = |index: usize| has_seconds && usage.needs_second(&functions[index], is_shared[index]);
    let is_any_virtual = (0..functions.len()).any(|index| is_shared[index] && has_second(index));
    let mut parts = Vec::new();
    let mut scopes = vec![Scope::new(module, &shared, host, is_any_virtual)];
    for (source, function) in functions.iter().enumerate() {
        let Some(kernel) = &function.kernel else {
            let lds = if is_any_virtual && usage.in_callees { Reach::Either } else { Reach::Real };
            parts.push(Part { source, scope: 0, lds, is_stub: false });
            continue;
        };
        let is_stub = has_second(source) && kernel.descriptor.group_segment_size > host.info().lds_bytes;
        for lds in [Reach::Real].into_iter().chain(has_second(source).then_some(Reach::Virtual)) {
            if !is_shared[source] {
                scopes.push(Scope::new(module, &[function], host, lds == Reach::Virtual));
            }
            let scope = if is_shared[source] { 0 } else { scopes.len() - 1 };
            parts.push(Part { source, scope, lds, is_stub: is_stub && lds == Reach::Real });
        }
    }
    (parts, scopes)
}

/// Gives symbols to the labels that a rewrite made.
fn name_labels(module: &mut Module, Rewritten { function, labels, .. }: &mut Rewritten) {
    let first = module.symbols.len() as u32;
    (0..*labels).for_each(|_| _ = module.new_label());
    let name = |label: &mut SymbolId| label.0 = label.0.checked_sub(FIRST_LABEL).map_or(label.0, |own| first + own);
    for block in function.blocks.iter_mut().filter(|_| *labels > 0) {
        block.labels.iter_mut().for_each(name);
        if let Some(Reference::Target(label)) = block.ops.last_mut().and_then(|op: &mut Op| op.reference.as_deref_mut())
        {
            name(label);
        }
    }
}

/// The ELF flags of the translation of an object with `flags`.
pub(crate) fn host_flags(flags: u32, host: Target) -> u32 {
    const FEATURES: u32 = 0xf00;
    let features = if host.info().has_agprs { flags & FEATURES } else { 0 };
    u32::from(host.info().elf_machine) | features
}

fn retarget(module: &mut Module, host: Target) {
    module.target = host;
    module.flags = host_flags(module.flags, host);
    let Some(root) = &mut module.metadata else { return };
    root["amdhsa.target"] = format!("amdgcn-amd-amdhsa--{}", wavetank_object::target_id(module.flags)).into();
    let kernels =
        root["amdhsa.kernels"].as_array_mut().into_iter().flatten().filter_map(|kernel| kernel.as_object_mut());
    for kernel in kernels.filter(|_| !host.info().has_agprs) {
        kernel.remove(".agpr_count");
        kernel.insert(".workgroup_processor_mode".to_owned(), 0.into());
    }
}

/// Turns `module` into the host's, and returns the explanation.
fn apply_rules(module: &mut Module, goal: Goal) -> Result<String> {
    let Goal { host, explains, has_seconds } = goal;
    let modes = Modes::of(&module.functions)?;
    for (function, starts) in module.functions.iter_mut().zip(&modes.starts) {
        adjust_pins(function, starts, modes.after_calls);
    }
    let (parts, scopes) = divide(module, goal);
    let originals = std::mem::take(&mut module.functions);
    let mut outcomes = wavetank_system::parallel_map(&parts, |&Part { source, scope, lds, is_stub }| {
        let function = &originals[source];
        let scope = &scopes[scope];
        let mode_after_calls = modes.after_calls;
        let modes = &modes.starts[source];
        virtual_lds::check_movable(function, lds, host)?;
        Task { function, scope, lds, modes, mode_after_calls, explains, is_stub }.run()
    });

    // A kernel that fits the host is still good for the launches that do.
    let is_optional = |index: usize| parts[index].lds == Reach::Virtual && !parts[index - 1].is_stub;
    let failures = outcomes
        .iter()
        .enumerate()
        .filter(|&(index, _)| !is_optional(index))
        .filter_map(|(_, outcome)| outcome.as_ref().err());
    Error::unless_empty(failures.flat_map(|error| error.0.clone()).collect())?;
    let mut spills = vec![0; scopes.len()];
    let mut regroups = vec![false; scopes.len()];
    for (part, rewritten) in
        parts.iter().zip(&mut outcomes).filter_map(|(part, outcome)| Some((part, outcome.as_mut().ok()?)))
    {
        name_labels(module, rewritten);
        spills[part.scope] = rewritten.spills.max(spills[part.scope]);
        regroups[part.scope] |= rewritten.regroups;
    }

    let mut note = Note { guest: module.target, host, kernels: Vec::new() };
    let mut explanation = String::new();
    let mut rest = parts.iter().zip(outcomes).peekable();
    while let Some((part, outcome)) = rest.next() {
        let original = &originals[part.source];
        let mut own = vec![outcome?];
        let mut used = vec![part.scope];
        let overflow = match rest.next_if(|next| next.0.source == part.source) {
            None if has_seconds => Overflow::Unused,
            None => Overflow::Refused(NOT_MADE.to_owned()),
            Some((_, Err(error))) => Overflow::Refused(error.0[0].message.clone()),
            Some((other, Ok(mut rewritten))) => {
                second::adopt(module, &mut rewritten.function, &mut own[0].function, part.is_stub);
                used.push(other.scope);
                let symbol = module.name(rewritten.function.symbol).to_owned();
                own.push(rewritten);
                Overflow::Virtual(symbol)
            }
        };
        if let Some(kernel) = &original.kernel {
            let ends = used.iter().map(|&scope| (scopes[scope].frame_end(spills[scope]), scopes[scope].frame.start));
            if let Some((end, _)) = ends.filter(|(end, start)| end > start).max() {
                for (index, rewritten) in own.iter_mut().enumerate() {
                    frame::claim(&mut rewritten.function, end, !(part.is_stub && index == 0))?;
                }
            }
            let scratch = own[0].function.kernel.as_ref().map_or(0, |kernel| kernel.descriptor.private_segment_size);
            note.kernels.push(KernelNote {
                symbol: module.name(original.symbol).to_owned(),
                static_lds: kernel.descriptor.group_segment_size,
                added_scratch: scratch - kernel.descriptor.private_segment_size,
                most_items: scopes[part.scope].most_items,
                overflow,
                regroups: used.iter().any(|&scope| regroups[scope]),
            });
        }
        for Rewritten { function, explanation: lines, .. } in own {
            if !lines.is_empty() {
                explanation += &format!("{}:\n{lines}", module.name(function.symbol));
            }
            module.functions.push(function);
        }
    }
    retarget(module, host);
    module.notes.push(note.to_elf());
    Ok(explanation)
}
