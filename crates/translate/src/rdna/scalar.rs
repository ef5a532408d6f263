//! Scalar instructions on RDNA.

use wavetank_backend::{codegen::Encoder, ir::Op};
use wavetank_isa::{Counter, Encoding, Field, Role};

use crate::{emitter::Emitter, mode, operands::*, scope::SKIP_FLAG};

pub(super) fn reencode(e: &mut Emitter, op: &Op, name: &str) {
    let (args, fields): (Vec<_>, Vec<_>) = (op.args().collect(), op.inst().fields().collect());
    e.native(name, Some(Encoding::Scalar), &args, &fields);
}

pub(crate) fn compare_with_immediate(e: &mut Emitter, op: &Op) {
    let bits = field(op, Field::Simm16);
    let number = if op.name().ends_with("i32") { bits as i16 as u32 } else { bits };
    e.compare(&op.name().replace("cmpk", "cmp"), arg(op, Role::Src0), imm(number));
}

pub(crate) fn first_zero(e: &mut Emitter, op: &Op) {
    let source = arg(op, Role::Src0);
    let (inverted, bits) = (e.sgprs(width(source)), 32 * width(source));
    e.set(inverted, &format!("s_not_b{bits}"), &[source]);
    e.set(arg(op, Role::Dst), &format!("s_ff1_i32_b{bits}"), &[inverted]);
}

/// A CDNA workgroup's accesses to memory stay in order across a barrier without a wait. RDNA's need not.
pub(crate) fn barrier(e: &mut Emitter, _: &Op) {
    e.wait([(Counter::Load, 0), (Counter::Store, 0)]);
    Encoder::of(e.host).barrier.iter().for_each(|text| e.native_text(text));
}

pub(crate) fn with_checked_immediate(e: &mut Emitter, op: &Op) {
    const INTERRUPT: u32 = 1;
    let bits = field(op, Field::Simm16);
    if op.name() == "s_sendmsg" && bits != INTERRUPT {
        e.refuse("RDNA numbers its other messages otherwise");
    }
    e.native(op.name(), None, &[], &[(Field::Simm16, bits as i32 & 0x7f)]);
}

/// RDNA has one clock that is 64 bits wide on both generations: the constant one.
pub(crate) fn clock(e: &mut Emitter, op: &Op) {
    const GET_REALTIME: i32 = 0x83;
    e.native("s_sendmsg_rtn_b64", None, &[(Role::Dst, arg(op, Role::Dst))], &[(Field::Simm16, GET_REALTIME)]);
}

pub(crate) fn hardware_register(e: &mut Emitter, op: &Op) {
    const ALLOCATIONS: [u32; 2] = [5, 6];
    let (register, first, bits) = mode::register_field(op);
    let shared: u64 = if e.host.info().has_ieee_mode { 0x3ff } else { 0xff } | 1 << mode::SATURATES;
    if ALLOCATIONS.contains(&register) {
        e.refuse("translation changes the allocation that it reads");
    } else if !e.is_rdna() {
        e.keep(op);
    } else if register != mode::REGISTER || ((1 << bits) - 1) << first & !shared != 0 {
        e.refuse("RDNA does not have these bits of a hardware register");
    } else {
        reencode(e, op, op.name());
    }
}

pub(crate) fn set_skip_flag(e: &mut Emitter, op: &Op) {
    let flag = e.fixed_sgprs(SKIP_FLAG, 1);
    e.set(flag, "s_lshr_b32", &[arg(op, Role::Src0), arg(op, Role::Src1)]);
    e.set(flag, "s_and_b32", &[flag, imm(1)]);
}

/// Leaves M0 as the guest would. Each indexed instruction then takes the index from there.
pub(crate) fn set_index(e: &mut Emitter, op: &Op) {
    let index = op.arg(Role::Src0).map(|index| (0xff, e.scalar("s_and_b32", &[index, imm(0xff)])));
    let operands = op.inst().field(Field::Simm16).filter(|_| !op.name().ends_with("off"));
    for (mask, value) in index.into_iter().chain(operands.map(|bits| (0xf000, imm((bits as u32 & 15) << 12)))) {
        e.set(M0, "s_andn2_b32", &[M0, imm(mask)]);
        e.set(M0, "s_or_b32", &[M0, value]);
    }
}
