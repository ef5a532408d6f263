//! The address that each lane of an access is about to use.

use wavetank_backend::{
    Result,
    ir::{Arg, Op},
};
use wavetank_isa::{
    Encoding, Field, Opcode, Role, Special, Value,
    buffer::{ResourceLayout, bits},
};

use crate::{
    call::{Code, vgpr},
    selector::is_access,
};

/// Whether `op` is an access whose address [`compute`] can give. A tensor copy has a descriptor instead.
pub(crate) fn has_lane_addresses(op: &Op) -> bool {
    is_access(op) && op.inst().encoding() != Encoding::Tensor
}

/// Adds up terms in two vector registers. VCC and a third register are changed too.
struct Sum<'a, 'b> {
    code: &'a mut Code<'b>,
    low: Arg,
    high: Arg,
    term: Arg,
}

impl Sum<'_, '_> {
    fn add(&mut self, low: Arg, high: Arg) -> Result {
        let carry = self.code.vcc();
        self.code.line(Opcode::VMovB32, "%0, %1", &[self.term, low])?;
        self.code.line(Opcode::VAddCoU32, "%0, %1, %0, %2", &[self.low, carry, self.term])?;
        self.code.line(Opcode::VMovB32, "%0, %1", &[self.term, high])?;
        self.code.line(Opcode::VAddcCoU32, "%0, %1, %0, %2, %1", &[self.high, carry, self.term])
    }
}

/// Computes it into the first two of `registers`, none of which `op` names. It is an offset for LDS and scratch, and
/// takes a buffer to be unswizzled. `spare` is a scalar register that can be changed.
pub(crate) fn compute(code: &mut Code, op: &Op, registers: [u32; 3], spare: Arg) -> Result {
    let [low, high, term] = registers.map(vgpr);
    let zero = Arg::number(0);
    let inst = op.inst();
    let operand = |role| op.arg(role).filter(|arg| arg.operand.value != Value::Special(Special::Null));
    let address = operand(Role::Addr);
    let base = operand(Role::Base);
    let is_set = |field| inst.field(field) == Some(1);
    let half = |pair: Arg, index| match (pair.operand.value, index) {
        (Value::Special(Special::VccLo), 1) => Arg::value(Value::Special(Special::VccHi), 1),
        _ => pair.part(index, 1),
    };
    // These come first, since the sum changes VCC, which they may be in.
    let is_resource = base.is_some_and(|base| base.operand.dwords == 4);
    code.line(Opcode::VMovB32, "%0, %1", &[low, base.map_or(zero, |base| half(base, 0))])?;
    code.line(
        Opcode::VMovB32,
        "%0, %1",
        &[high, base.filter(|base| base.operand.dwords > 1).map_or(zero, |base| half(base, 1))],
    )?;
    let has_signed_offsets = code.target.info().has_signed_vector_offsets;
    let is_wide_resource = code.target.info().resource_layout == ResourceLayout::Cdna5;
    if is_resource {
        let address_bits = Arg::number(if is_wide_resource { bits::CDNA5_BASE_HIGH as i32 } else { 0xffff });
        code.line(Opcode::VAndB32, "%0, %1, %0", &[high, address_bits])?;
    }
    let mut sum = Sum { code: &mut *code, low, high, term };
    if let Some(offset) = operand(Role::ScalarOffset) {
        let element = op.opcode().access().filter(|_| is_set(Field::ScaleOffset));
        let scale = element.map_or(1, |access| access.bytes());
        if scale == 1 {
            sum.add(offset, zero)?;
        } else {
            sum.code.line(Opcode::VMulLoU32, "%0, %1, %2", &[term, Arg::number(scale as i32), offset])?;
            sum.add(term, zero)?;
        }
    }
    let stride = op.opcode().access().and_then(|access| access.pair_stride()).unwrap_or(0) as i32;
    let mut offset = inst.field(Field::Offset0).map(|first| stride * first).or(inst.field(Field::Offset)).unwrap_or(0);
    match (address, base) {
        (Some(address), Some(resource)) if inst.encoding() == Encoding::Buffer => {
            if is_set(Field::Idxen) {
                let (dword, first_bit) = if is_wide_resource { (3, 12) } else { (1, 16) };
                let stride_field = Arg::number(14 << 16 | first_bit);
                sum.code.line(Opcode::SBfeU32, "%0, %1, %2", &[spare, resource.part(dword, 1), stride_field])?;
                sum.code.line(Opcode::VMulLoU32, "%0, %1, %2", &[term, spare, address.part(0, 1)])?;
                sum.add(term, zero)?;
            }
            if is_set(Field::Offen) {
                // A buffer sums these two offsets modulo 2^32.
                let own_offset = address.part(is_set(Field::Idxen).into(), 1);
                let carry = sum.code.vcc();
                sum.code.line(Opcode::VMovB32, "%0, %1", &[term, Arg::number(std::mem::take(&mut offset))])?;
                sum.code.line(Opcode::VAddCoU32, "%0, %1, %0, %2", &[term, carry, own_offset])?;
                sum.add(term, zero)?;
            }
        }

        (Some(index), _)
            if inst.encoding() == Encoding::Global && index.operand.dwords == 1 && has_signed_offsets
                || is_set(Field::ScaleOffset) =>
        {
            let element = op.opcode().access().filter(|_| is_set(Field::ScaleOffset));
            let scale = Arg::number(element.map_or(1, |access| access.bytes() as i32));
            sum.code.line(Opcode::VMulLoU32, "%0, %1, %2", &[term, scale, index])?;
            sum.add(term, zero)?;
            sum.code.line(Opcode::VMulHiI32, "%0, %1, %2", &[term, scale, index])?;
            sum.code.line(Opcode::VAddU32, "%0, %0, %1", &[high, term])?;
        }
        (Some(address), _) => {
            sum.add(address.part(0, 1), if address.operand.dwords == 2 { address.part(1, 1) } else { zero })?
        }
        (None, _) => {}
    }
    sum.add(Arg::number(offset), Arg::number(offset >> 31))?;
    if matches!(inst.encoding(), Encoding::Lds | Encoding::Scratch) {
        code.line(Opcode::VMovB32, "%0, 0", &[high])?;
    }
    Ok(())
}
