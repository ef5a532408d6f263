//! Changing what a kernel starts with, without changing what its code finds.

use wavetank_isa::{Opcode, Special, Target, Value};
use wavetank_object::{KernelDescriptor, UserSgpr};

use crate::{
    Error, Result, descriptor,
    ir::{Arg, Class, Function, Kind},
};

/// Something that a kernel can find in its first scalar registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Input {
    User(UserSgpr),
    WorkgroupId(usize),
    WorkgroupInfo,
    ScratchOffset,
}

/// Each input of a kernel, with its registers. Preloaded arguments are not listed.
pub fn inputs(descriptor: &KernelDescriptor, target: Target) -> Vec<(Input, Arg)> {
    let mut next = 0;
    let mut take = |input, first: u32, dwords: u32| {
        next = first.max(next) + dwords;
        (input, Arg::value(Value::Sgpr((next - dwords) as u16), dwords))
    };
    let mut found: Vec<_> = descriptor.user_sgprs().map(|user| take(Input::User(user), 0, user.dwords())).collect();
    let ids = (0..3)
        .filter(|&axis| descriptor.workgroup_id_enabled(axis) && !target.info().architected_ids)
        .map(Input::WorkgroupId);
    let info = descriptor.workgroup_info_enabled().then_some(Input::WorkgroupInfo);
    let offset =
        (descriptor.private_segment_enabled() && !target.info().architected_scratch).then_some(Input::ScratchOffset);
    found.extend(ids.chain(info).chain(offset).map(|input| take(input, descriptor.user_sgpr_count(), 1)));
    found
}

/// Turns on the descriptor's `fields`, named as their directives are without `.amdhsa_`, and returns each input as a
/// virtual register. The kernel's code still finds its inputs where they were. Preloaded arguments are loaded instead.
pub fn enable_inputs(function: &mut Function, fields: &[&str]) -> Result<Vec<(Input, Arg)>> {
    let target = function.target;
    let origin = function.origin;
    let model = function.first_op()?;
    let kernel = function.kernel.as_mut().ok_or_else(|| Error::at(origin, "only a kernel has inputs"))?;
    let old = inputs(&kernel.descriptor, target);
    let descriptor = &mut kernel.descriptor;
    descriptor.preload = 0;
    let set = |descriptor: &mut _, name, value| {
        descriptor::set(descriptor, target, name, value).map_err(|error| Error::at(origin, error))
    };
    fields.iter().try_for_each(|name| set(descriptor, name, 1))?;
    set(descriptor, "user_sgpr_count", descriptor::implied_user_sgprs(descriptor).into())?;
    let mut saves = Vec::new();
    let mut restores = Vec::new();
    let mut copies = Vec::new();
    for (input, new) in inputs(descriptor, target) {
        let copy = function.virtuals.temporary(Class::Sgpr, new.operand.dwords.into());
        for index in 0..new.operand.dwords.into() {
            saves.push(model.build_move(copy.part(index, 1), new.part(index, 1))?);
            if let Some((_, old)) = old.iter().find(|&&(known, _)| known == input) {
                restores.push(model.build_move(old.part(index, 1), copy.part(index, 1))?);
            }
        }
        copies.push((input, copy));
    }
    let prologue = std::mem::take(&mut kernel.preload_prologue);
    function.blocks[0].labels.extend(prologue.iter().flat_map(|block| &block.labels));
    let loads = prologue
        .into_iter()
        .flat_map(|block| block.ops)
        .filter(|op| !matches!(op.kind(), Kind::Jump | Kind::Wait | Kind::Padding));
    function.blocks[0].ops.splice(0..0, saves.into_iter().chain(restores).chain(loads));
    Ok(copies)
}

/// Lets a kernel use `scratch_` instructions, and returns the offset in scratch that is free for them.
///
/// The caller raises the descriptor's `private_segment_size` by what it takes.
pub fn enable_scratch(function: &mut Function) -> Result<u32> {
    let descriptor = function.kernel.as_ref().map(|kernel| &kernel.descriptor);
    if descriptor.is_some_and(|descriptor| descriptor.uses_dynamic_stack()) {
        return Err(Error::at(function.origin, "this kernel needs more scratch, but its stack has no known end"));
    }
    let free = descriptor.map_or(0, |descriptor| descriptor.private_segment_size.min(1 << 30).next_multiple_of(4));
    enable_scratch_instructions(function).map(|()| free)
}

/// The same, for a caller that has found room by itself.
pub fn enable_scratch_instructions(function: &mut Function) -> Result {
    // Registers must not be given back while a store to scratch may be unfinished.
    function.blocks.iter_mut().for_each(|block| block.ops.retain(|op| !op.inst().releases_vgprs()));
    let target = function.target;
    let origin = function.origin;
    let model = function.first_op()?;
    let kernel =
        function.kernel.as_mut().ok_or_else(|| Error::at(origin, "a device function cannot be given scratch"))?;
    if target.info().architected_scratch {
        descriptor::set(&mut kernel.descriptor, target, "enable_private_segment", 1).map_err(Error::new)?;
        return Ok(());
    }
    let inputs =
        enable_inputs(function, &["user_sgpr_flat_scratch_init", "system_sgpr_private_segment_wavefront_offset"])?;
    let find = |input| {
        inputs
            .iter()
            .find(|&&(known, _)| known == input)
            .map(|&(_, register)| register)
            .ok_or_else(|| Error::at(origin, "scratch has no base"))
    };
    let base = find(Input::User(UserSgpr::FlatScratchInit))?;
    let offset = find(Input::ScratchOffset)?;
    let [low, high] = [Special::FlatScratchLo, Special::FlatScratchHi].map(|half| Arg::value(Value::Special(half), 1));
    let set_up = [
        model.expand(Opcode::SAddU32, "%0, %1, %2", &[low, base.part(0, 1), offset])?,
        model.expand(Opcode::SAddcU32, "%0, %1, 0", &[high, base.part(1, 1)])?,
    ];
    let saved = inputs.iter().map(|(_, register)| usize::from(register.operand.dwords)).sum::<usize>();
    function.blocks[0].ops.splice(saved..saved, set_up);
    Ok(())
}
