//! gfx950's new instructions on floats of 16 bits or more.

use wavetank_backend::ir::{Arg, Op};
use wavetank_isa::{Element, Field, Opcode, Operand, Part, Predicate, Role, Verb};

use crate::{emitter::Emitter, mode, operands::*};

/// For `v_perm_b32`: the high half of the second source, and above it that of the first.
pub(super) const HIGH_HALVES: u32 = 0x0706_0302;

/// An f32 whose high half is `value` rounded to the nearest bf16. A NaN stays one, whichever bits it has.
pub(super) fn rounded_to_bf16(e: &mut Emitter, value: Arg) -> Arg {
    let value = e.in_vgprs(value);
    let is_nan = e.mask(Opcode::VCmpUF32, &[value, value]);
    let odd = e.value(Opcode::VBfeU32, &[value, imm(16), imm(1)]);
    let rounded = e.value(Opcode::VAdd3U32, &[value, odd, imm(0x7fff)]);
    let quiet = e.value(Opcode::VOrB32, &[imm(1 << 22), value]);
    e.select(is_nan, quiet, rounded)
}

/// The two bf16 of a dword, as f32.
pub(super) fn bf16_halves(e: &mut Emitter, pair: Arg) -> [Arg; 2] {
    let pair = e.in_vgprs(pair);
    [e.value(Opcode::VLshlrevB32, &[imm(16), pair]), e.value(Opcode::VAndB32, &[imm(0xffff_0000), pair])]
}

pub(super) fn pack_bf16(e: &mut Emitter, op: &Op) {
    e.refuse_output_modifiers(op);
    let keeps_denormals = e.mode_bit(mode::F32_DENORMAL_INPUTS);
    let [low, high] = [Role::Src0, Role::Src1].map(|role| {
        let source = e.source(op, role);
        let source = e.flushed_unless(keeps_denormals, source);
        rounded_to_bf16(e, source)
    });
    e.set(arg(op, Role::Dst), Opcode::VPermB32, &[high, low, imm(HIGH_HALVES)]);
}

pub(super) fn pack_f16(e: &mut Emitter, op: &Op) {
    e.refuse_output_modifiers(op);
    let [low, high] =
        e.rounding_to_nearest(|e| [Role::Src0, Role::Src1].map(|role| e.value(Opcode::VCvtF16F32, &[arg(op, role)])));
    e.set(arg(op, Role::Dst), Opcode::VLshlOrB32, &[high, imm(16), low]);
}

pub(super) fn widen_bf16(e: &mut Emitter, op: &Op) {
    e.refuse_output_modifiers(op);
    let source = e.source(op, Role::Src0);
    e.set(arg(op, Role::Dst), Opcode::VLshlrevB32, &[imm(16), source]);
}

fn negated_if(is_negated: bool, value: Arg) -> Arg {
    Arg { operand: Operand { neg: is_negated, ..value.operand }, ..value }
}

/// The products are exact in f64, so that in effect only the sum is rounded.
pub(super) fn dot_bf16(e: &mut Emitter, op: &Op) {
    e.refuse_output_modifiers(op);
    let dst = arg(op, Role::Dst);
    let addend = op.arg(Role::Src2).map_or(dst, |_| e.bits_of(op, Role::Src2));
    if op.arg(Role::Src2).is_some() && (field(op, Field::OpSel), field(op, Field::OpSelHi)) != (0, 7) {
        e.refuse("its dot product cannot select halves");
    }
    e.with_denormals(|e| {
        let [a, b] = [0, 1].map(|index| {
            let operand = arg(op, SOURCES[index]).operand;
            let pair = e.bits_of(op, SOURCES[index]);
            if operand.abs || operand.neg {
                e.refuse("the manual does not say what neg and abs do to this packed source");
            }
            let [low, high] = bf16_halves(e, pair);
            [(low, Field::NegLo), (high, Field::NegHi)].map(|(half, sign)| {
                e.wide_value(2, Opcode::VCvtF64F32, &[negated_if(field_bit(op, sign, index), half)])
            })
        });
        let sum = e.wide_value(2, Opcode::VMulF64, &[a[0], b[0]]);
        let addend = e.wide_value(2, Opcode::VCvtF64F32, &[addend]);
        e.set(sum, Opcode::VFmaF64, &[a[1], b[1], sum]);
        e.set(sum, Opcode::VAddF64, &[sum, addend]);
        e.set(dst, Opcode::VCvtF32F64, &[sum]);
    });
}

/// The half of a packed source that feeds the low or the high result, with its sign.
pub(crate) fn packed_half(e: &mut Emitter, op: &Op, index: usize, is_high: bool) -> Arg {
    let sign = if is_high { Field::NegHi } else { Field::NegLo };
    let part = op.inst().source(index).and_then(|source| if is_high { source.upper } else { Some(source.part) });
    let pair = e.bits_of(op, SOURCES[index]);
    let half = if part == Some(Part::HIGH) { e.value(Opcode::VLshrrevB32, &[imm(16), pair]) } else { e.in_vgprs(pair) };
    negated_if(field_bit(op, sign, index), half)
}

/// The minimum or maximum of three, in which any NaN wins.
pub(super) fn extreme(e: &mut Emitter, op: &Op) {
    let way = if op.opcode().verb() == Some(Verb::Minimum3) { Verb::Min } else { Verb::Max };
    let is_packed = op.opcode().arithmetic().is_some_and(|arithmetic| arithmetic.is_packed);
    if field(op, Field::Omod) != 0 {
        e.refuse("the manual does not say what output scaling does here");
    }
    let of_three = |e: &mut Emitter, [a, b, c]: [Arg; 3], element: Element, dst: Arg| {
        let mut result = a;
        for next in [b, c] {
            result = e.value(float_arithmetic(way, element), &[result, next]);
        }
        // The first NaN is the one that stays, and arithmetic makes it quiet.
        for source in [c, b, a] {
            let is_nan = e.mask(vector_compare(Predicate::Unordered, element), &[source, source]);
            let quiet = e.value(float_arithmetic(Verb::Add, element), &[source, source]);
            result = e.select(is_nan, quiet, result);
        }
        match &set_fields(op, &[Field::Clamp])[..] {
            [] => e.copy(dst, result),
            clamp => e.set_with(&[(Role::Dst, dst)], float_arithmetic(Verb::Max, element), &[result, result], clamp),
        }
    };
    if !is_packed {
        return of_three(e, SOURCES.map(|role| arg(op, role)), Element::F32, arg(op, Role::Dst));
    }
    let [low, high] = [false, true].map(|is_high| {
        let sources = [0, 1, 2].map(|index| packed_half(e, op, index, is_high));
        let half = e.vgprs(1);
        of_three(e, sources, Element::F16, half);
        half
    });
    e.set(arg(op, Role::Dst), Opcode::VLshlOrB32, &[high, imm(16), low]);
}
