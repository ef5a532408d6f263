//! What an RDNA host would get wrong if the guest's instruction were only encoded anew.

use wavetank_backend::ir::{Arg, Kind, Op};
use wavetank_isa::{Counter, Encoding, Field, Form, Opcode, Role, Space};

use super::vector;
use crate::{emitter::Emitter, operands::*};

/// A 64-bit multiply-add, whose result is kept apart from its sources.
pub(crate) fn wide_mad(e: &mut Emitter, op: &Op) {
    let dst = arg(op, Role::Dst);
    if !SOURCES.into_iter().any(|role| overlap(arg(op, role), dst)) {
        return vector::reencode(e, op, op.opcode());
    }
    let result = e.vgprs(2);
    let apart = |(role, own)| (role, if role == Role::Dst { result } else { own });
    let args: Vec<_> = op.args().map(apart).collect();
    e.native(op.opcode(), Some(Encoding::E64), &args, &set_fields(op, &[Field::Clamp]));
    e.copy(dst, result);
}

/// Whether `op` can be the access by which a workgroup-scope release becomes visible.
fn may_release(op: &Op) -> bool {
    let Some(access) = op.opcode().access() else { return false };
    match (op.kind(), access.space) {
        (_, Space::Scratch) => false,
        (Kind::Atomic, _) => true,
        // No atomic store is wider than this.
        (Kind::Store, Space::Lds | Space::Flat) => access.bytes() <= 8 && access.form == Form::Plain,
        (Kind::Store, _) => op.is_coherent(),
        _ => false,
    }
}

/// A CDNA compute unit keeps its stores in order, so the guest has no wait before a release within its workgroup. RDNA
/// needs one. Those that have nothing to wait for are dropped later.
pub(super) fn wait_before_release(e: &mut Emitter, op: &Op) {
    if may_release(op) {
        e.wait([(Counter::Store, 0)]);
    }
}

/// The sum of a scratch access's two addresses and its offset, in one vector register.
pub(super) fn scratch_address(e: &mut Emitter, op: &Op) -> Arg {
    let sum = e.value(Opcode::VAddU32, &[arg(op, Role::Base), arg(op, Role::Addr)]);
    match field(op, Field::Offset) {
        0 => sum,
        offset => e.value(Opcode::VAddU32, &[imm(offset), sum]),
    }
}
