//! What descriptors and metadata say of registers, LDS and scratch.

use serde_json::{Value, json};
use wavetank_analysis::RegisterUse;
use wavetank_object::Machine;

use super::Limits;
use crate::{
    Error, Problem, Result, descriptor,
    driver::Job,
    ir::{Class, Function, Kind, Module},
};

/// One more than the highest register of each class that the function names, or starts with.
pub(super) fn extents(function: &Function) -> [u32; 3] {
    let mut named = function.physical_registers().0;
    named.extend(function.entry_registers().iter().filter(|_| function.kernel.is_some()));
    let [sgprs, vgprs, agprs] = Class::ALL.map(|class| named.extent(class));
    let high = if function.target.info().has_vgpr_msbs { function.vgpr_extent() } else { 0 };
    [sgprs, vgprs.max(high), agprs]
}

fn calls(function: &Function) -> bool {
    function.ops().any(|op| op.kind() == Kind::Call)
}

pub(super) fn set(job: &mut Job<'_>) -> Result {
    let module = &mut job.module;
    if module.functions.iter().all(|function| function.frozen) {
        return Ok(());
    }
    let last_tail = module
        .functions
        .last()
        .and_then(|function| function.blocks.iter().rfind(|block| !block.tail.is_empty() || !block.ops.is_empty()));
    module.pads_end |= last_tail.is_none_or(|block| block.tail.iter().all(|piece| piece.alignment().is_some()));
    let most = |a: [u32; 3], b: [u32; 3]| std::array::from_fn(|class| a[class].max(b[class]));
    let callees = module.functions.iter().filter(|function| function.kernel.is_none());
    let of_callees = callees.clone().map(extents).fold([0; 3], most);
    let callees_changed = callees.clone().any(|callee| !callee.frozen);
    for index in 0..module.functions.len() {
        let function = &mut module.functions[index];
        if function.kernel.is_none() || function.frozen && !(callees_changed && calls(function)) {
            continue;
        }
        let used = most(extents(function), if calls(function) { of_callees } else { [0; 3] });
        let bytes: usize = function.all_blocks().flat_map(|block| &block.ops).map(|op| op.inst().size()).sum();
        let target = function.target;
        let symbol = function.symbol;
        let lanes = function.wave.lanes();
        let Some(kernel) = &mut function.kernel else { continue };
        let [sgprs, vgprs] = descriptor::set_registers(&mut kernel.descriptor, target, used);
        if descriptor::get(&kernel.descriptor, target, "inst_pref_size").is_some_and(|size| size != 0) {
            let size = descriptor::prefetch_size(target, crate::ir::Expr::Number(bytes as i64)).number().unwrap_or(0);
            descriptor::set(&mut kernel.descriptor, target, "inst_pref_size", size).map_err(Error::new)?;
        }
        let spilled = |is_scalar| {
            kernel
                .spills
                .iter()
                .filter(|spill| (spill.class == Class::Sgpr) == is_scalar)
                .map(|spill| u64::from(spill.width))
                .sum::<u64>()
        };
        let spills = [(".sgpr_spill_count", spilled(true)), (".vgpr_spill_count", spilled(false))];
        let descriptor = kernel.descriptor.clone();
        let Some(entry) = module.kernel_metadata_mut(symbol) else { continue };
        let counts = [
            (".sgpr_count", sgprs),
            (".vgpr_count", vgprs),
            (".group_segment_fixed_size", descriptor.group_segment_size),
            (".private_segment_fixed_size", descriptor.private_segment_size),
            (".wavefront_size", lanes),
        ];
        counts
            .into_iter()
            .chain(target.info().has_agprs.then_some((".agpr_count", used[2])))
            .for_each(|(key, count)| entry[key] = count.into());
        spills.into_iter().for_each(|(key, count)| entry[key] = count.max(entry[key].as_u64().unwrap_or(0)).into());
        let ends = entry[".args"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|argument| argument[".offset"].as_u64()?.checked_add(argument[".size"].as_u64()?));
        let argument_bytes = ends.max().unwrap_or(0).max(descriptor.kernarg_size.into());
        fill_in(
            entry,
            json!({".kernarg_segment_size": argument_bytes, ".kernarg_segment_align": 8, ".max_flat_workgroup_size": Limits::USUAL_WORKGROUP}),
        );
    }
    complete_metadata(module);
    Ok(())
}

/// Adds the entries of `defaults` that `map` lacks.
fn fill_in(map: &mut Value, defaults: Value) {
    if let (Some(map), Value::Object(defaults)) = (map.as_object_mut(), defaults) {
        map.retain(|_, value| !value.is_null());
        defaults.into_iter().for_each(|(key, value)| _ = map.entry(key).or_insert(value));
    }
}

fn complete_metadata(module: &mut Module) {
    let defaults = json!({"amdhsa.version": [1, if module.version == 4 { 1 } else { 2 }], "amdhsa.target": format!("amdgcn-amd-amdhsa--{}", Machine(module.flags as u8))});
    module.metadata.iter_mut().for_each(|root| fill_in(root, defaults.clone()));
}

pub(super) fn check(job: &mut Job<'_>) -> Result {
    let module = &job.module;
    let mut problems = Vec::new();
    for (function, kernel) in module.functions.iter().filter_map(|function| Some((function, function.kernel.as_ref()?)))
    {
        let target = function.target;
        let descriptor = &kernel.descriptor;
        let used = RegisterUse::of(function.all_blocks().flat_map(|block| &block.ops).map(|op| (op.origin, op.inst())));
        let mut report = |at: Option<_>, message| problems.push(Problem { at: at.or(Some(function.origin)), message });
        used.mismatches(target, descriptor)
            .into_iter()
            .for_each(|(mismatch, at)| report(at, format!("{mismatch}; {}", mismatch.fix())));
        let most_scratch = target.info().scratch_bytes_per_wave / function.wave.lanes();
        if descriptor.private_segment_size > most_scratch {
            report(
                None,
                format!(
                    "the kernel needs {} bytes of scratch for each lane, and {target} has {most_scratch}",
                    descriptor.private_segment_size
                ),
            );
        }
        if !function.frozen && descriptor.skipped_bytes(target) != 0 && kernel.preload_prologue.is_empty() {
            report(
                None,
                "a kernel with preloaded arguments must start with 256 bytes that load them, ending in .p2align 8"
                    .to_owned(),
            );
        }
    }
    Error::unless_empty(problems)
}
