//! Scratch for code that is added to finished kernels and to the functions that they call.
//!
//! It lies at one offset for all of them: after each kernel's static scratch, and before a stack that has no known end.

use wavetank_isa::{Opcode, Role};

use crate::{
    Error, Result, descriptor,
    ir::{Arg, Class, Function, Span},
};

/// The stack pointer of the calling convention.
pub const STACK_POINTER: Span = Span::new(Class::Sgpr.unit(32), 1);

/// The bytes that HIP gives each work-item's stack, unless the program raises the limit.
const USUAL_STACK: u32 = 1024;

/// The first offset that is free in all of `kernels`.
pub fn start<'a>(kernels: impl Iterator<Item = &'a Function>) -> u32 {
    let sizes = kernels.filter_map(|function| Some(function.kernel.as_ref()?.descriptor.private_segment_size));
    sizes.max().unwrap_or(0).min(1 << 30).next_multiple_of(16)
}

/// What the stack pointer counts for each byte of a lane.
pub fn stack_scale(function: &Function) -> u32 {
    if function.target.info().architected_scratch { 1 } else { function.wave.lanes() }
}

/// Gives a kernel scratch up to `end`. If its stack has no known end, and it `has_code` that sets the stack up, that
/// starts at `end` from now on.
pub fn claim(function: &mut Function, end: u32, has_code: bool) -> Result {
    let target = function.target;
    let origin = function.origin;
    let scale = stack_scale(function);
    let Some(kernel) = &mut function.kernel else { return Ok(()) };
    let descriptor = &mut kernel.descriptor;
    let end = end.next_multiple_of(16);
    if target.info().architected_scratch {
        descriptor::set(descriptor, target, "enable_private_segment", 1).map_err(Error::new)?;
    }
    if !descriptor.uses_dynamic_stack() {
        descriptor.private_segment_size = end;
        return Ok(());
    }
    // A runtime gives the larger of this size and its stack limit, so the stack that the kernel had is asked for too.
    descriptor.private_segment_size = descriptor.private_segment_size.max(USUAL_STACK).saturating_add(end);
    let is_set_up = |op: &&mut crate::ir::Op| {
        op.span(Role::Dst) == Some(STACK_POINTER)
            && (op.opcode() == Opcode::SMovkI32
                || op.opcode() == Opcode::SMovB32
                    && op.arg(Role::Src0).is_some_and(|source| source.integer().is_some()))
    };
    let mut found: Vec<_> = function.ops_mut().filter(is_set_up).collect();
    match &mut found[..] {
        [op] => {
            **op = op.build_move(op.arg(Role::Dst).expect("it was just read"), Arg::number((end * scale) as i32))?
        }
        _ if has_code => {
            return Err(Error::at(origin, "this kernel needs more scratch, but where its stack starts is not known"));
        }
        _ => {}
    }
    Ok(())
}
