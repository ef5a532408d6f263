//! LDS instructions, and flat ones that point into LDS, as accesses to the workgroup's slice.

use wavetank_backend::ir::{Arg, Kind, Op};
use wavetank_isa::{Access, Atomic, Direction, Element, Encoding, Field, Form, Lanes, Opcode, Role, Special, Value};

use super::{Reach, is_lds_access, resource};
use crate::{
    emitter::Emitter,
    operands::*,
    rules::{
        self,
        atomic::{Address, exchange},
        lanes,
    },
};

/// Says whether `op` is one of this module's.
pub(crate) fn lower(e: &mut Emitter, op: &Op) -> bool {
    let is_flat = op.inst().encoding() == Encoding::Flat;
    // Other rules make plain accesses of these.
    let is_compound = || op.kind() == Kind::LoadToLds || op.opcode().lanes() == Lanes::Transposed;
    if e.lds == Reach::Real || !is_flat && (!is_lds_access(op) || is_compound()) {
        return false;
    }
    let reach = std::mem::replace(&mut e.lds, Reach::Real);
    let slice = Slice(resource(e));
    let in_memory = |e: &mut Emitter| if is_flat { slice.flat(e, op) } else { slice.lds(e, op) };
    if reach == Reach::Either {
        let end = e.label();
        e.compare(Opcode::SCmpEqU32, dword(slice.0, 2), imm(0));
        e.unless(Opcode::SCbranchScc1, |e| {
            in_memory(e);
            e.branch(Opcode::SBranch, end);
        });
        rules::lower(e, op);
        e.place(end);
    } else {
        in_memory(e);
    }
    e.lds = reach;
    true
}

/// The slice's resource.
#[derive(Clone, Copy)]
struct Slice(Arg);

impl Slice {
    /// The sum wraps in LDS, but need not in a buffer's own adder.
    fn at(self, e: &mut Emitter, address: Arg, offset: u32) -> Address {
        let address = if offset == 0 { address } else { e.value(Opcode::VAddU32, &[imm(offset), address]) };
        Address::in_host_buffer(self.0, address)
    }

    fn flat(self, e: &mut Emitter, op: &Op) {
        let address = arg(op, Role::Addr);
        let aperture = e.mask(Opcode::SMovB64, &[Arg::value(Value::Special(Special::SharedBase), 2)]);
        let is_lds = e.mask(Opcode::VCmpEqU32, &[dword(aperture, 1), dword(address, 1)]);
        e.keeping_exec(|e, active| {
            e.set_exec(is_lds);
            e.unless(Opcode::SCbranchExecz, |e| {
                let at = self.at(e, dword(address, 0), field(op, Field::Offset));
                at.access(e, access_of(op), op.arg(Role::Dst), op.arg(Role::Data0));
            });
            let others = e.mask(Opcode::SAndn2B64, &[active, is_lds]);
            e.set_exec(others);
            rules::lower(e, op);
        });
    }

    fn lds(self, e: &mut Emitter, op: &Op) {
        let dst = op.arg(Role::Dst);
        let data = op.arg(Role::Data0);
        let offset = field(op, Field::Offset);
        let access = access_of(op);
        if field(op, Field::Gds) != 0 {
            return e.refuse("it addresses the global data share");
        }
        let from_m0 = |e: &mut Emitter| e.scalar(Opcode::SAndB32, &[M0, imm(0xffff)]);
        let address = match op.arg(Role::Addr) {
            _ if access.form == Form::ByLane => {
                let lane = lanes::lane_number(e);
                let base = from_m0(e);
                e.value(Opcode::VLshlAddU32, &[lane, imm(2), base])
            }
            Some(address) => address,
            None => {
                let base = from_m0(e);
                e.in_vgprs(base)
            }
        };
        if let Some(stride) = access.pair_stride() {
            return self.pair(e, op, stride, address);
        }
        let at = self.at(e, address, offset);
        match access.direction {
            Direction::Load | Direction::Store => at.access(e, Access { form: Form::Plain, ..access }, dst, data),
            Direction::Atomic(Atomic::Append) => count_lanes(e, &at, arg(op, Role::Dst), Atomic::Add),
            Direction::Atomic(Atomic::Consume) => count_lanes(e, &at, arg(op, Role::Dst), Atomic::Sub),
            Direction::Atomic(Atomic::SwapIfMarked) => {
                let sum = e.value(Opcode::VAddU32, &[imm(offset), address]);
                let aligned = e.value(Opcode::VAndB32, &[imm(0xfff8), sum]);
                rules::atomic::by_exchange(e, op, &Address::in_host_buffer(self.0, aligned));
            }
            Direction::Atomic(_) => atomic(e, op, &at),
        }
    }

    /// The forms with two offsets.
    fn pair(self, e: &mut Emitter, op: &Op, stride: u32, address: Arg) {
        let single = Access { form: Form::Plain, ..access_of(op) };
        let count = single.bytes() / 4;
        let offsets = [Field::Offset0, Field::Offset1].map(|name| stride * field(op, name));
        let dst = op.arg(Role::Dst);
        let address = if dst.is_some_and(|dst| overlap(dst, address)) { e.copy_of(address) } else { address };
        let places = offsets.map(|offset| self.at(e, address, offset));
        // With equal offsets, only the first datum is written.
        let distinct = if offsets[0] == offsets[1] { 1 } else { 2 };
        let data = [Role::Data0, Role::Data1].map(|role| op.arg(role));
        match dst {
            None => (0..distinct).for_each(|index| places[index].access(e, single, None, data[index])),
            Some(dst) if data[0].is_none() => {
                for (index, place) in (0..).zip(&places) {
                    place.access(e, single, Some(dst.part(index * count, count)), None);
                }
            }
            Some(dst) => {
                let old = e.vgprs(2 * count);
                for index in 0..distinct {
                    places[index].access(e, single, Some(old.part(index as u32 * count, count)), data[index]);
                }
                if distinct == 1 {
                    e.copy(old.part(count, count), old.part(0, count));
                }
                e.copy(dst, old);
            }
        }
    }
}

/// Adds or subtracts the number of active lanes, once, and gives them all the old count.
fn count_lanes(e: &mut Emitter, at: &Address, dst: Arg, atomic: Atomic) {
    let count = e.scalar(Opcode::SBcnt1I32B64, &[EXEC]);
    let old = e.vgprs(1);
    let amount = e.in_vgprs(count);
    e.keeping_exec(|e, active| {
        let first = e.scalar(Opcode::SFf1I32B64, &[active]);
        let only = e.mask(Opcode::SLshlB64, &[wide(1, 2), first]);
        e.set(only, Opcode::SAndB64, &[only, active]);
        e.set_exec(only);
        at.access(
            e,
            Access { direction: Direction::Atomic(atomic), element: Element::U32, ..Access::PLAIN },
            Some(old),
            Some(amount),
        );
    });
    let old = e.scalar(Opcode::VReadfirstlaneB32, &[old]);
    e.copy(dst, old);
}

fn atomic(e: &mut Emitter, op: &Op, at: &Address) {
    let access = access_of(op);
    let dst = op.arg(Role::Dst);
    let data = arg(op, Role::Data0);
    let count = width(data);
    match op.opcode().atomic() {
        // A buffer has no such atomic, or not one that heeds the mode as LDS does.
        _ if access.element.is_float() => rules::atomic::by_exchange(e, op, at),
        Some(Atomic::SubFrom | Atomic::MaskOr | Atomic::Wrap) => rules::atomic::by_exchange(e, op, at),
        Some(Atomic::CompareSwap) => {
            let both = e.vgprs(2 * count);
            e.copy(both.part(0, count), arg(op, Role::Data1));
            e.copy(both.part(count, count), data);
            at.access(e, exchange(Atomic::CompareSwap, count), dst, Some(both));
        }
        _ => at.access(e, access, dst, Some(data)),
    }
}
