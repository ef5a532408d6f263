//! Scalar instructions on RDNA.

use wavetank_backend::ir::Op;
use wavetank_isa::{Counter, Encoding, Field, Opcode, Role, Unit};

use crate::{emitter::Emitter, mode, operands::*, scope::SKIP_FLAG};

pub(super) fn reencode(e: &mut Emitter, op: &Op, opcode: Opcode) {
    let args: Vec<_> = op.args().collect();
    let fields: Vec<_> = op.inst().fields().collect();
    e.native(opcode, Some(Encoding::Scalar), &args, &fields);
}

pub(crate) fn compare_with_immediate(e: &mut Emitter, op: &Op) {
    let plain = op.opcode().compare().and_then(|facts| Opcode::comparing(Unit::Scalar, facts.predicate, facts.element));
    let Some(plain) = plain else { return e.refuse("no compare of two operands is like it") };
    let bits = field(op, Field::Simm16);
    let number = if element(op, Role::Src0).is_signed() { bits as i16 as u32 } else { bits };
    e.compare(plain, arg(op, Role::Src0), imm(number));
}

pub(crate) fn first_zero(e: &mut Emitter, op: &Op) {
    let source = arg(op, Role::Src0);
    let inverted = e.sgprs(width(source));
    let [invert, first_one] =
        if width(source) == 2 { [Opcode::SNotB64, Opcode::SFf1I32B64] } else { [Opcode::SNotB32, Opcode::SFf1I32B32] };
    e.set(inverted, invert, &[source]);
    e.set(arg(op, Role::Dst), first_one, &[inverted]);
}

/// A CDNA workgroup's accesses to memory stay in order across a barrier without a wait. RDNA's need not.
pub(crate) fn barrier(e: &mut Emitter, _: &Op) {
    e.wait([(Counter::Load, 0), (Counter::Store, 0)]);
    e.barrier();
}

pub(crate) fn with_checked_immediate(e: &mut Emitter, op: &Op) {
    const INTERRUPT: u32 = 1;
    let bits = field(op, Field::Simm16);
    if op.opcode() == Opcode::SSendmsg && bits != INTERRUPT {
        e.refuse("RDNA numbers its other messages otherwise");
    }
    e.native(op.opcode(), None, &[], &[(Field::Simm16, bits as i32 & 0x7f)]);
}

/// RDNA has one clock that is 64 bits wide on both generations: the constant one.
pub(crate) fn clock(e: &mut Emitter, op: &Op) {
    const GET_REALTIME: i32 = 0x83;
    e.native(Opcode::SSendmsgRtnB64, None, &[(Role::Dst, arg(op, Role::Dst))], &[(Field::Simm16, GET_REALTIME)]);
}

pub(crate) fn hardware_register(e: &mut Emitter, op: &Op) {
    const ALLOCATIONS: [u32; 2] = [5, 6];
    let (register, first, bits) = mode::register_field(op);
    let shared: u64 = if e.host.info().has_ieee_mode { 0x3ff } else { 0xff } | 1 << mode::SATURATES;
    if ALLOCATIONS.contains(&register) {
        e.refuse("translation changes the allocation that it reads");
    } else if !e.reencodes() {
        e.keep(op);
    } else if register != mode::REGISTER || ((1 << bits) - 1) << first & !shared != 0 {
        e.refuse("RDNA does not have these bits of a hardware register");
    } else {
        reencode(e, op, op.opcode());
    }
}

pub(crate) fn set_skip_flag(e: &mut Emitter, op: &Op) {
    let flag = e.fixed_sgprs(SKIP_FLAG, 1);
    e.set(flag, Opcode::SLshrB32, &[arg(op, Role::Src0), arg(op, Role::Src1)]);
    e.set(flag, Opcode::SAndB32, &[flag, imm(1)]);
}

/// Leaves M0 as the guest would. Each indexed instruction then takes the index from there.
pub(crate) fn set_index(e: &mut Emitter, op: &Op) {
    let index = op.arg(Role::Src0).map(|index| (0xff, e.scalar(Opcode::SAndB32, &[index, imm(0xff)])));
    let operands = op.inst().field(Field::Simm16).filter(|_| op.opcode() != Opcode::SSetGprIdxOff);
    for (mask, value) in index.into_iter().chain(operands.map(|bits| (0xf000, imm((bits as u32 & 15) << 12)))) {
        e.set(M0, Opcode::SAndn2B32, &[M0, imm(mask)]);
        e.set(M0, Opcode::SOrB32, &[M0, value]);
    }
}
