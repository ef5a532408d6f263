//! Atomics that a host lacks, or has only for its own memory. Most become loops of compare-and-swap.

use wavetank_backend::ir::{Arg, Op};
use wavetank_isa::{
    Access, Atomic, Class, Counter, Direction, Element, Encoding, Field, Opcode, Predicate, Role, Space, Unit, Verb,
};

use super::floats::{HIGH_HALVES, bf16_halves, rounded_to_bf16};
use crate::{emitter::Emitter, operands::*, rdna};

/// What an access needs besides its data.
pub(crate) struct Address {
    space: Space,
    args: Vec<(Role, Arg)>,
    fields: Vec<(Field, i32)>,
}

/// A swap, or a compare-and-swap, of one or two dwords.
pub(crate) fn exchange(atomic: Atomic, dwords: u32) -> Access {
    let element = if dwords == 2 { Element::B64 } else { Element::B32 };
    Access { direction: Direction::Atomic(atomic), element, ..Access::PLAIN }
}

impl Address {
    fn of(op: &Op) -> Self {
        let args =
            op.args().filter(|&(role, _)| matches!(role, Role::Addr | Role::Base | Role::ScalarOffset)).collect();
        let fields = op.inst().fields().filter(|&(field, _)| field != Field::Sc0).collect();
        Self { space: access_of(op).space, args, fields }
    }

    /// An offset in a buffer whose resource has the host's format already.
    pub fn in_host_buffer(resource: Arg, offset: Arg) -> Self {
        let args = vec![(Role::Addr, offset), (Role::Base, resource), (Role::ScalarOffset, imm(0))];
        Self { space: Space::Buffer, args, fields: vec![(Field::Offen, 1)] }
    }

    /// Writes the vector access that is `like` that one, but at this address.
    pub fn access(&self, e: &mut Emitter, like: Access, dst: Option<Arg>, mut data: Option<Arg>) {
        let Some(opcode) = Opcode::find(Unit::VectorMemory, Class::Access(Access { space: self.space, ..like })) else {
            return e.refuse("global memory has no such access");
        };
        let returns = dst.is_some() && data.is_some();
        // A buffer atomic's result replaces its data.
        let is_in_place = returns && self.space == Space::Buffer;
        if is_in_place {
            data = data.map(|data| e.copy_of(data));
        }
        let own = [(Role::Dst, dst.filter(|_| !is_in_place)), (Role::Data0, data)];
        let args: Vec<_> =
            self.args.iter().copied().chain(own.into_iter().filter_map(|(role, arg)| Some((role, arg?)))).collect();
        let fields: Vec<_> = self.fields.iter().copied().chain(returns.then_some((Field::Sc0, 1))).collect();
        e.emit(opcode, None, &args, &fields);
        if let Some((dst, data)) = dst.zip(data).filter(|_| is_in_place) {
            e.copy(dst, data.part(0, width(dst)));
        }
    }

    /// Stores `new` where memory equals `expected`, and returns what was there.
    fn compare_and_swap(&self, e: &mut Emitter, expected: Arg, new: Arg) -> Arg {
        let count = width(new);
        let found = e.vgprs(count);
        if self.space == Space::Lds {
            let own = [(Role::Dst, found), (Role::Data0, expected), (Role::Data1, new)];
            e.emit(
                if count == 2 { Opcode::DsCmpstRtnB64 } else { Opcode::DsCmpstRtnB32 },
                None,
                &[&self.args[..], &own].concat(),
                &self.fields,
            );
        } else {
            let both = e.vgprs(2 * count);
            e.copy(both.part(0, count), new);
            e.copy(both.part(count, count), expected);
            self.access(e, exchange(Atomic::CompareSwap, count), Some(found), Some(both));
        }
        found
    }
}

/// Sets `dst`, of one or two dwords, to `chosen` in the lanes of `mask` and to `other` in the rest.
fn choose(e: &mut Emitter, dst: Arg, mask: Arg, chosen: Arg, other: Arg) {
    for at in 0..width(dst) {
        e.set(dword(dst, at), Opcode::VCndmaskB32, &[dword(other, at), dword(chosen, at), mask]);
    }
}

/// Sets `dst`, of one or two dwords, to `from` less `amount`.
fn subtract(e: &mut Emitter, dst: Arg, from: Arg, amount: Arg) {
    let borrow = e.sgprs(2);
    let results = |at| [(Role::Dst, dword(dst, at)), (Role::CarryOut, borrow)];
    e.set_with(&results(0), Opcode::VSubCoU32, &[dword(from, 0), dword(amount, 0)], &[]);
    if width(dst) == 2 {
        e.set_with(&results(1), Opcode::VSubbCoU32, &[dword(from, 1), dword(amount, 1), borrow], &[]);
    }
}

/// What the atomic `op` makes of `old`.
fn updated(e: &mut Emitter, op: &Op, old: Arg, data: Arg, second: Option<Arg>) -> Arg {
    let Access { element, space, .. } = access_of(op);
    let atomic = op.opcode().atomic();
    let count = width(old);
    let new = e.vgprs(count);
    // Only LDS heeds the mode's denormals, and not for bf16 or an f64 sum.
    let is_f64_sum = atomic == Some(Atomic::Add) && element == Element::F64;
    let heeds_mode = space == Space::Lds && !is_f64_sum;
    let each_dword = |e: &mut Emitter, write: &dyn Fn(&mut Emitter, u32)| (0..count).for_each(|index| write(e, index));
    let bitwise = |e: &mut Emitter, opcode| {
        each_dword(e, &|e, at| e.set(dword(new, at), opcode, &[dword(old, at), dword(data, at)]))
    };
    let unsigned = if count == 2 { Element::U64 } else { Element::U32 };
    match (atomic, second) {
        (Some(Atomic::Add), _) if element == Element::Bf16 => e.with_denormals(|e| {
            let a = bf16_halves(e, old);
            let b = bf16_halves(e, data);
            let [low, high] = [0, 1].map(|index| {
                let sum = e.value(Opcode::VAddF32, &[a[index], b[index]]);
                rounded_to_bf16(e, sum)
            });
            e.set(new, Opcode::VPermB32, &[high, low, imm(HIGH_HALVES)]);
        }),
        (Some(Atomic::Add), _) => {
            let opcode = if element == Element::F16 { Opcode::VPkAddF16 } else { float_arithmetic(Verb::Add, element) };
            let add = |e: &mut Emitter| e.set(new, opcode, &[old, data]);
            if heeds_mode { e.rounding_to_nearest(add) } else { e.with_denormals(add) }
        }
        (Some(Atomic::Min | Atomic::Max), _) if !element.is_float() => {
            let predicate = if atomic == Some(Atomic::Min) { Predicate::Lt } else { Predicate::Gt };
            let is_replaced = e.mask(vector_compare(predicate, element), &[data, old]);
            choose(e, new, is_replaced, data, old);
        }
        (Some(Atomic::Min | Atomic::Max), _) => {
            let verb = if atomic == Some(Atomic::Min) { Verb::Min } else { Verb::Max };
            let extreme = |e: &mut Emitter| {
                e.set(new, float_arithmetic(verb, element), &[old, data]);
                rdna::vector::let_signalling_nans_win(e, new, &[old, data], element);
            };
            if heeds_mode { extreme(e) } else { e.with_denormals(extreme) }
        }
        (Some(Atomic::CompareSwap), Some(second)) => {
            let is_equal = e.mask(vector_compare(Predicate::Eq, element), &[old, data]);
            choose(e, new, is_equal, second, old);
        }
        (Some(Atomic::MaskOr), Some(second)) => each_dword(e, &|e, at| {
            let kept = e.value(Opcode::VBfiB32, &[dword(data, at), imm(0), dword(old, at)]);
            e.set(dword(new, at), Opcode::VOrB32, &[kept, dword(second, at)]);
        }),
        (Some(Atomic::SwapIfMarked), _) => each_dword(e, &|e, at| {
            let is_marked = e.mask(Opcode::VCmpGtI32, &[imm(0), dword(data, at)]);
            let unmarked = e.value(Opcode::VAndB32, &[imm(u32::MAX >> 1), dword(data, at)]);
            e.set(dword(new, at), Opcode::VCndmaskB32, &[dword(old, at), unmarked, is_marked]);
        }),
        (Some(Atomic::Wrap), Some(second)) => {
            let less = e.value(Opcode::VSubU32, &[old, data]);
            let more = e.value(Opcode::VAddU32, &[old, second]);
            let is_enough = e.mask(Opcode::VCmpGeU32, &[old, data]);
            e.set(new, Opcode::VCndmaskB32, &[more, less, is_enough]);
        }
        (Some(Atomic::SubFrom), _) => subtract(e, new, data, old),
        (Some(Atomic::Sub), _) => subtract(e, new, old, data),
        (Some(Atomic::And), _) => bitwise(e, Opcode::VAndB32),
        (Some(Atomic::Or), _) => bitwise(e, Opcode::VOrB32),
        (Some(Atomic::Xor), _) => bitwise(e, Opcode::VXorB32),
        (Some(Atomic::Inc), _) => {
            let wraps = e.mask(vector_compare(Predicate::Ge, unsigned), &[old, data]);
            subtract(e, new, old, wide(-1, count));
            choose(e, new, wraps, wide(0, count), new);
        }
        (Some(Atomic::Dec), _) => {
            // Zero becomes the greatest number, so one test finds both it and a value above the bound.
            let less = e.vgprs(count);
            let one = e.vgprs(count);
            dwords(one).zip([1, 0]).for_each(|(half, bits)| e.copy(half, imm(bits)));
            subtract(e, less, old, one);
            let wraps = e.mask(vector_compare(Predicate::Ge, unsigned), &[less, data]);
            choose(e, new, wraps, data, less);
        }
        _ => e.refuse("there is no loop for this atomic"),
    }
    new
}

/// Does the atomic `op` at `at`. The first guess at the old value is zero, since a plain load would race.
pub(crate) fn by_exchange(e: &mut Emitter, op: &Op, at: &Address) {
    let data = e.in_vgprs(arg(op, Role::Data0));
    let second = op.arg(Role::Data1).map(|second| e.in_vgprs(second));
    let old = e.vgprs(width(data));
    let again = e.label();
    e.copy(old, imm(0));
    e.keeping_exec(|e, _| {
        e.place(again);
        let new = updated(e, op, old, data, second);
        let found = at.compare_and_swap(e, old, new);
        let has_failed = e.mask(if width(old) == 2 { Opcode::VCmpNeU64 } else { Opcode::VCmpNeU32 }, &[found, old]);
        e.copy(old, found);
        e.set_exec(has_failed);
        e.branch(Opcode::SCbranchExecnz, again);
    });
    op.arg(Role::Dst).into_iter().for_each(|dst| e.copy(dst, old));
}

pub(super) fn in_a_loop(e: &mut Emitter, op: &Op) {
    by_exchange(e, op, &Address::of(op));
}

/// For an atomic that the host has, but that does nothing on fine-grained memory across PCIe.
pub(super) fn on_any_memory(e: &mut Emitter, op: &Op) {
    // A resource that a rule has made is for the memory that stands in for LDS, which is the GPU's own.
    let is_local = op.inst().encoding() == Encoding::Buffer && op.virtual_unit(Role::Base).is_some();
    if is_local { rdna::reencode(e, op, op.opcode()) } else { in_a_loop(e, op) }
}

/// A scalar atomic, as the vector one of lane 0. It has finished when the next instruction starts.
pub(super) fn scalar_in_one_lane(e: &mut Emitter, op: &Op) {
    let base = e.sgprs(2);
    e.copy(base, arg(op, Role::Base));
    let offset = field(op, Field::Offset) as i32;
    let immediate = [imm(offset as u32), imm((offset >> 31) as u32)];
    for [low, high] in op.arg(Role::ScalarOffset).map(|register| [register, imm(0)]).into_iter().chain([immediate]) {
        // The scalar unit ignores the lowest two bits of each part.
        let aligned = e.scalar(Opcode::SAndB32, &[low, imm(!3)]);
        e.set(dword(base, 0), Opcode::SAddU32, &[dword(base, 0), aligned]);
        e.set(dword(base, 1), Opcode::SAddcU32, &[dword(base, 1), high]);
    }
    e.set(dword(base, 0), Opcode::SAndB32, &[dword(base, 0), imm(!3)]);
    e.keeping_exec(|e, _| {
        e.set_exec(wide(1, 2));
        let data = e.copy_of(arg(op, Role::Data0));
        let zero = e.copy_of(imm(0));
        let at = Address { space: Space::Global, args: vec![(Role::Addr, zero), (Role::Base, base)], fields: vec![] };
        // It returns a value even where the guest's does not, so that one counter says when it is done.
        let old = e.vgprs(access_of(op).element.bits() / 32);
        at.access(e, access_of(op), Some(old), Some(data));
        e.wait([(Counter::Load, 0)]);
        for (dst, old) in op.arg(Role::Dst).into_iter().flat_map(dwords).zip(dwords(old)) {
            e.set(dst, Opcode::VReadfirstlaneB32, &[old]);
        }
    });
}
