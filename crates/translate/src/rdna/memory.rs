//! Memory instructions on RDNA: their cache policies, and buffer resources in its format.

use wavetank_backend::ir::{Arg, Kind, Op};
use wavetank_isa::{
    Access, CachePolicy, Class, Counter, Element, Encoding, Erratum, Field, Half, Opcode, Role, Special, Value,
    buffer::{RangeCheck, bits},
};

use super::errata;
use crate::{emitter::Emitter, operands::*, virtual_lds::raw_resource_flags};

const DEVICE_SCOPE: i32 = 2;
const SYSTEM_SCOPE: i32 = 3;

/// The scopes of a wave, a workgroup, the device and the system are 0 to 3 in the guest. Those of RDNA4 are no narrower.
fn guest_scope(op: &Op) -> i32 {
    (field(op, Field::Sc0) | field(op, Field::Sc1) << 1) as i32
}

fn cache_policy(e: &Emitter, op: &Op) -> Vec<(Field, i32)> {
    let is_streamed = field(op, Field::Nt) as i32;
    let returns = field(op, Field::Sc0) as i32;
    match (e.host.info().cache_policy, op.inst().encoding(), op.kind()) {
        (_, Encoding::Lds, _) => vec![],
        (CachePolicy::Scope, Encoding::ScalarMemory, _) => {
            vec![(Field::Scope, SYSTEM_SCOPE * field(op, Field::Glc) as i32)]
        }
        (_, Encoding::ScalarMemory, _) => vec![(Field::Glc, field(op, Field::Glc) as i32)],
        (CachePolicy::Scope, _, Kind::Atomic) => {
            vec![(Field::Th, returns | is_streamed << 1), (Field::Scope, DEVICE_SCOPE + field(op, Field::Sc1) as i32)]
        }
        (CachePolicy::Scope, ..) => vec![(Field::Th, is_streamed), (Field::Scope, guest_scope(op))],
        (_, _, Kind::Atomic) => vec![(Field::Glc, returns), (Field::Slc, is_streamed)],
        (_, _, Kind::Load) => vec![(Field::Glc, (guest_scope(op) != 0).into()), (Field::Slc, is_streamed)],
        _ => vec![(Field::Slc, is_streamed)],
    }
}

/// The guest's resource in the host's format. One that adds the lane's number ends the launch.
fn host_resource(e: &mut Emitter, op: &Op, guest: Arg) -> Arg {
    let host = e.sgprs(4);
    let is_fine = e.label();
    e.compare(Opcode::SBitcmp0B32, dword(guest, 3), imm(bits::ADD_TID.trailing_zeros()));
    e.branch(Opcode::SCbranchScc1, is_fine);
    e.branch(Opcode::SCbranchExecz, is_fine);
    e.fail_visibly();
    e.place(is_fine);

    let flags = dword(host, 3);
    // Each test leaves its answer in SCC, and its result in a dword that is filled in afterwards.
    let discarded = dword(host, 0);
    let by_bytes = raw_resource_flags(e.host);
    e.copy(flags, imm(by_bytes));
    if field(op, Field::Idxen) != 0 {
        e.set(discarded, Opcode::SAndB32, &[dword(guest, 1), imm(bits::STRIDE)]);
        e.set(flags, Opcode::SCselectB32, &[imm(RangeCheck::Index.in_flags(by_bytes)), flags]);
    }
    // A resource with no format stays unbound.
    e.set(discarded, Opcode::SAndB32, &[dword(guest, 3), imm(bits::CDNA_DATA_FORMAT)]);
    e.set(flags, Opcode::SCselectB32, &[flags, imm(0)]);

    e.copy(dword(host, 0), dword(guest, 0));
    // Without ADD_TID the guest ignores its swizzle bits, but the host would heed them for an indexed access.
    e.set(dword(host, 1), Opcode::SAndB32, &[dword(guest, 1), imm(bits::BASE_HIGH | bits::STRIDE)]);
    e.copy(dword(host, 2), dword(guest, 2));
    host
}

pub(super) fn reencode(e: &mut Emitter, op: &Op, opcode: Opcode) {
    let encoding = op.inst().encoding();
    let mut args = op.args().collect::<Vec<_>>();
    let compares_first = op.opcode().access().is_some_and(|access| access.compares_first);
    if field(op, Field::Gds) != 0 {
        e.refuse("it addresses the global data share");
    }
    for (role, arg) in &mut args {
        match (*role, encoding) {
            // A resource that a rule has made is the host's already.
            (Role::Base, Encoding::Buffer) if arg.unit.is_none() => *arg = host_resource(e, op, *arg),
            (Role::ScalarOffset, Encoding::Buffer) if *arg == imm(0) => {
                *arg = Arg::value(Value::Special(Special::Null), 1)
            }
            (Role::ScalarOffset, Encoding::Buffer) if is_constant(*arg) => *arg = e.scalar(Opcode::SMovB32, &[*arg]),
            // The guest takes the value to compare with first.
            (Role::Data0, _) if compares_first => *role = Role::Data1,
            (Role::Data1, _) if compares_first => *role = Role::Data0,
            _ => {}
        }
    }
    let mut fields = set_fields(op, &[Field::Offset, Field::Offset0, Field::Offset1, Field::Offen, Field::Idxen]);
    let has_two_addresses =
        encoding == Encoding::Scratch && op.arg(Role::Addr).is_some() && op.arg(Role::Base).is_some();
    if has_two_addresses && e.host.suffers(Erratum::ScratchCarry) {
        args.retain(|(role, _)| !matches!(role, Role::Addr | Role::Base));
        args.push((Role::Addr, errata::scratch_address(e, op)));
        fields.clear();
    }
    fields.extend(cache_policy(e, op).into_iter().filter(|&(_, value)| value != 0));
    e.native(opcode, Some(encoding), &args, &fields);
}

/// The guest's registers have ECC, so its loads into half of one clear the other half.
pub(crate) fn load_half(e: &mut Emitter, op: &Op) {
    let load = access_of(op);
    let Some(whole) = Opcode::find(op.opcode().unit(), Class::Access(Access { half: None, ..load })) else {
        return e.refuse("no load into a whole register is like it");
    };
    let args: Vec<_> = op.args().collect();
    let fields: Vec<_> = op.inst().fields().collect();
    e.emit(whole, None, &args, &fields);
    let dst = arg(op, Role::Dst);
    if load.half == Some(Half::High) {
        e.set(dst, Opcode::VLshlrevB32, &[imm(16), dst]);
    } else if load.element == Element::I8 {
        e.set(dst, Opcode::VAndB32, &[imm(0xffff), dst]);
    }
}

pub(crate) fn cache(e: &mut Emitter, op: &Op) {
    let scope = [(Field::Scope, guest_scope(op))];
    e.wait([(Counter::Load, 0), (Counter::Store, 0)]);
    let is_write_back = op.opcode() == Opcode::BufferWbl2;
    let scoped = if is_write_back { Opcode::GlobalWb } else { Opcode::GlobalInv };
    if e.host.has(scoped) {
        e.native(scoped, None, &[], &scope);
    } else if !is_write_back {
        // Caches that have no write-back write through.
        e.native(Opcode::BufferGl1Inv, None, &[], &[]);
        e.native(Opcode::BufferGl0Inv, None, &[], &[]);
    }
}
