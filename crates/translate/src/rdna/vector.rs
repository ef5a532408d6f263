//! Vector instructions on RDNA.

use wavetank_backend::ir::{Arg, Op};
use wavetank_isa::{
    Arithmetic, Element, Encoding, Field, Opcode, Operand, Predicate, Role, Value, Verb, WaveSize, encodings,
};

use super::lanes;
use crate::{
    emitter::Emitter,
    mode,
    operands::*,
    rules::{floats::packed_half, modifiers},
};

fn is_half(op: &Op, role: Role) -> bool {
    use Element::*;
    let is_narrow = |holds: wavetank_isa::OperandType| !holds.packed && matches!(holds.element, F16 | I16 | U16 | B16);
    op.inst().encoding() != Encoding::Packed && op.inst().operand_type(role).is_some_and(is_narrow)
        || role == Role::Dst && op.opcode() == Opcode::VSatPkU8I16
}

/// The output modifiers that give on the host what those of `op` give in the guest's mode.
fn output_modifiers(e: &mut Emitter, op: &Op) -> Vec<(Field, i32)> {
    let mut fields = set_fields(op, &[Field::Clamp, Field::Omod]);
    let result = element(op, Role::Dst);
    if fields.is_empty() || e.host.info().has_ieee_mode {
        return fields;
    }
    if field(op, Field::Clamp) != 0
        && matches!(result, Element::F16 | Element::F32 | Element::F64)
        && !e.mode_bit(mode::DX10_CLAMP)
    {
        e.refuse("RDNA4 always clamps a NaN to zero, and this kernel's mode does not");
    }
    let denormals = if result == Element::F32 { mode::F32_DENORMAL_RESULTS } else { mode::OTHER_DENORMAL_RESULTS };
    // The units for these apply the modifier whatever the denormal mode.
    let ignores_denormal_mode = op.opcode().verb().is_some_and(|verb| {
        matches!(verb, Verb::Cubeid | Verb::Cubema | Verb::Cubesc | Verb::Cubetc)
            || result == Element::F32 && verb.is_transcendental()
    });
    if field(op, Field::Omod) != 0 && (e.mode_bit(mode::IEEE) || !ignores_denormal_mode && e.mode_bit(denormals)) {
        fields.retain(|&(field, _)| field != Field::Omod);
    }
    fields
}

/// `arg` as the half of a vector register that RDNA's 16-bit operands name.
fn half(e: &mut Emitter, op: &Op, role: Role, arg: Arg) -> Arg {
    let bit = SOURCES.iter().position(|&other| other == role).unwrap_or(3);
    if !field_bit(op, Field::OpSel, bit) {
        return arg;
    }
    let whole = e.bits_of(op, role);
    let register = arg.holding(e.in_vgprs(whole));
    Arg { operand: Operand { high: true, ..register.operand }, ..register }
}

pub(super) fn reencode(e: &mut Emitter, op: &Op, opcode: Opcode) {
    let has = |e: &Emitter, wanted| encodings(e.host, WaveSize::Wave64, opcode).any(|encoding| encoding == wanted);
    let mut encoding = op.inst().encoding();
    let has_halves = op.args().any(|(role, _)| is_half(op, role));
    if encoding == Encoding::Dpp16 {
        let is_wide = lanes::is_wide(field(op, Field::DppCtrl));
        if is_wide && opcode == Opcode::VMovB32 {
            return lanes::wide_move(e, op);
        } else if is_wide || has_halves || !has(e, Encoding::Dpp16) {
            return modifiers::without_dpp(e, op);
        }
    } else if encoding == Encoding::E32 && (has_halves || !has(e, Encoding::E32)) {
        // The short forms name halves of only the first 128 registers.
        encoding = Encoding::E64;
    }
    let mut args: Vec<_> = op.args().collect();
    for (role, arg) in &mut args {
        let is_source = SOURCES.contains(role);
        // RDNA can repeat an inline constant in the high half of these, and takes a 64-bit literal only in short forms.
        let is_repeated = (opcode.verb() == Some(Verb::Dot2) || opcode == Opcode::VPkFmacF16) && *role != Role::Src2;
        if is_half(op, *role) {
            *arg = half(e, op, *role, *arg);
        } else if is_source && is_repeated && is_constant(*arg) {
            let bits = e.bits_of(op, *role);
            *arg = e.in_vgprs(bits);
        }
    }
    // Each RDNA has its own way to round these.
    e.regroups |= opcode == Opcode::VDot2F32F16;
    let mut fields = output_modifiers(e, op);
    if matches!(encoding, Encoding::Packed | Encoding::Dpp16) {
        fields.extend(op.inst().fields().filter(|&(field, _)| !matches!(field, Field::Clamp | Field::Omod)));
    }
    e.native(opcode, Some(encoding), &args, &fields);
    // The guest's older 16-bit instructions clear the high half, which RDNA's keep.
    if is_half(op, Role::Dst) && !reads_dst(op) {
        e.set(arg(op, Role::Dst), Opcode::VAndB32, &[imm(0xffff), arg(op, Role::Dst)]);
    }
}

/// Makes `result` a quiet NaN wherever one of `sources` is a signalling one, as IEEE mode does for minima and maxima.
pub(crate) fn let_signalling_nans_win(e: &mut Emitter, result: Arg, sources: &[Arg], element: Element) {
    const SIGNALLING: u32 = 1;
    for &source in
        sources.iter().rev().filter(|source| !matches!(source.operand.value, Value::Int(_) | Value::Float(_)))
    {
        let is_signalling = e.mask(vector_compare(Predicate::Class, element), &[source, imm(SIGNALLING)]);
        let quiet = e.wide_value(width(result), float_arithmetic(Verb::Add, element), &[source, source]);
        dwords(result)
            .zip(dwords(quiet))
            .for_each(|(to, from)| e.set(to, Opcode::VCndmaskB32, &[to, from, is_signalling]));
    }
}

/// RDNA4 has no IEEE mode, and its minima and maxima pass over every NaN.
pub(crate) fn extreme(e: &mut Emitter, op: &Op) {
    let Some(&Arithmetic { verb, source: element, is_packed, .. }) = op.opcode().arithmetic() else { return };
    let is_canonicalising = op.arg(Role::Src2).is_none() && op.arg(Role::Src0) == op.arg(Role::Src1) && !is_packed;
    if is_canonicalising || !e.mode_bit(mode::IEEE) {
        return reencode(e, op, op.opcode());
    }
    let dst = arg(op, Role::Dst);
    let count = op.args().count() - 1;
    let native = |e: &mut Emitter, verb: Verb, sources: &[Arg]| {
        let result = e.vgprs(width(dst));
        let args: Vec<_> =
            [(Role::Dst, result)].into_iter().chain(SOURCES.into_iter().zip(sources.iter().copied())).collect();
        e.native(float_arithmetic(verb, element), Some(Encoding::E64), &args, &[]);
        result
    };
    let compute = |e: &mut Emitter, sources: &[Arg]| {
        let way = if matches!(verb, Verb::Max | Verb::Max3) { Verb::Max } else { Verb::Min };
        let mut result = sources[0];
        for (index, &next) in sources.iter().enumerate().skip(1) {
            let earlier = result;
            result = native(e, way, &[earlier, next]);
            let_signalling_nans_win(e, result, &[earlier, next][usize::from(index > 1)..], element);
        }
        if let (Verb::Med3, &[a, b, c]) = (verb, sources) {
            // With any NaN, a median is the minimum.
            let mut median = native(e, verb, sources);
            for pair in [[a, b], [c, c]] {
                let has_nan = e.mask(vector_compare(Predicate::Unordered, element), &pair);
                median = e.select(has_nan, result, median);
            }
            result = median;
        }
        if field(op, Field::Clamp) != 0 {
            e.set_with(
                &[(Role::Dst, result)],
                float_arithmetic(Verb::Max, element),
                &[result, result],
                &[(Field::Clamp, 1)],
            );
        }
        result
    };
    if is_packed {
        let [low, high] = [false, true].map(|is_high| {
            let sources = [0, 1].map(|index| packed_half(e, op, index, is_high));
            compute(e, &sources)
        });
        return e.set(dst, Opcode::VPermB32, &[high, low, imm(0x0504_0100)]);
    }
    let whole = |role| if element == Element::F16 { e.source(op, role) } else { arg(op, role) };
    let sources: Vec<Arg> = SOURCES[..count].iter().copied().map(whole).collect();
    let result = compute(e, &sources);
    if element == Element::F16 { e.write_half(op, result) } else { e.copy(dst, result) }
}

/// RDNA's own form writes only EXEC.
pub(crate) fn compare_into_exec(e: &mut Emitter, op: &Op) {
    let Some(compare) = op.opcode().compare() else { return };
    modifiers::emit_plain(e, op, vector_compare(compare.predicate, compare.element), &[]);
    e.set_exec(arg(op, Role::Dst));
}

pub(crate) fn constant_compare(e: &mut Emitter, op: &Op) {
    let is_never = op.opcode().compare().is_some_and(|compare| compare.predicate == Predicate::Never);
    e.set(arg(op, Role::Dst), Opcode::SMovB64, &[if is_never { wide(0, 2) } else { EXEC }]);
}

pub(crate) fn copy(e: &mut Emitter, op: &Op) {
    let dst = arg(op, Role::Dst);
    let source = arg(op, Role::Src0);
    if has_lanes(source) || width(dst) == 1 {
        return e.copy(dst, source);
    }
    let halves = e.halves_of(source, Element::B64);
    dwords(dst).zip(halves).for_each(|(to, half)| e.copy(to, half));
}

pub(crate) fn pair_of_dwords(e: &mut Emitter, op: &Op) {
    let dst = arg(op, Role::Dst);
    let clamp = set_fields(op, &[Field::Clamp]);
    let opcode = match op.opcode().verb() {
        Some(Verb::Mov) | None => Opcode::VMovB32,
        Some(verb) => float_arithmetic(verb, Element::F32),
    };
    let mut source = |index: usize, selector, sign| {
        let pair = op.arg(SOURCES[index])?;
        let is_high = field_bit(op, selector, index);
        if is_high && is_constant(pair) && !matches!(pair.operand.value, Value::Int(0 | -1)) {
            e.refuse("the manual does not say what the high half of this constant is");
        }
        let half =
            if is_constant(pair) { pair.part(0, 1) } else { e.halves_of(pair, Element::B64)[usize::from(is_high)] };
        Some(Arg { operand: Operand { neg: field_bit(op, sign, index), ..half.operand }, ..half })
    };
    // A move takes each half from a source of its own.
    let [low, high]: [Vec<Arg>; 2] = match opcode {
        Opcode::VMovB32 => [0, 1].map(|index| source(index, Field::OpSel, Field::NegLo).into_iter().collect()),
        _ => [(Field::OpSel, Field::NegLo), (Field::OpSelHi, Field::NegHi)]
            .map(|(selector, sign)| (0..3).filter_map(|index| source(index, selector, sign)).collect()),
    };
    let first = if high.iter().any(|&source| overlap(source, dword(dst, 0))) { e.vgprs(1) } else { dword(dst, 0) };
    e.set_with(&[(Role::Dst, first)], opcode, &low, &clamp);
    e.set_with(&[(Role::Dst, dword(dst, 1))], opcode, &high, &clamp);
    e.copy(dword(dst, 0), first);
}

/// The shift has three bits, and one above 4 counts as 0.
pub(crate) fn shift_and_add(e: &mut Emitter, op: &Op) {
    let dst = arg(op, Role::Dst);
    let count = e.bits_of(op, Role::Src1);
    let mut first = arg(op, Role::Src0);
    let count =
        count.integer().map(|count| imm(if count & 7 > 4 { 0 } else { count as u32 & 7 })).unwrap_or_else(|| {
            let count = e.value(Opcode::VAndB32, &[imm(7), count]);
            let is_valid = e.mask(Opcode::VCmpGeU32, &[imm(4), count]);
            e.select(is_valid, count, imm(0))
        });
    if count != imm(0) {
        first = e.wide_value(2, Opcode::VLshlrevB64, &[count, first]);
    }
    // Pairs are aligned, so the low result overwrites no high source.
    let [a, b] = [first, arg(op, Role::Src2)].map(|wide| e.halves_of(wide, Element::U64));
    let carry = e.sgprs(2);
    let results = |index| [(Role::Dst, dword(dst, index)), (Role::CarryOut, carry)];
    e.set_with(&results(0), Opcode::VAddCoU32, &[a[0], b[0]], &[]);
    e.set_with(&results(1), Opcode::VAddcCoU32, &[a[1], b[1], carry], &[]);
}

/// The operation that `opcode` is with its sources exchanged, or with the destination as the last.
pub(crate) fn explicit_form(opcode: Opcode) -> Option<Opcode> {
    Some(match opcode {
        Opcode::VSubrevU16 => Opcode::VSubU16,
        Opcode::VFmacF64 => Opcode::VFmaF64,
        Opcode::VCvtPkaccumU8F32 => Opcode::VCvtPkU8F32,
        Opcode::VDot2cF32F16 => Opcode::VDot2F32F16,
        Opcode::VDot2cI32I16 => Opcode::VDot2I32I16,
        Opcode::VDot4cI32I8 => Opcode::VDot4I32I8,
        Opcode::VDot8cI32I4 => Opcode::VDot8I32I4,
        _ => return None,
    })
}

/// Writes the [`explicit_form`] of `op`.
pub(crate) fn with_explicit_operands(e: &mut Emitter, op: &Op) {
    let dst = arg(op, Role::Dst);
    let mut fields = set_fields(op, &[Field::Clamp, Field::Omod]);
    let [a, b] = [Role::Src0, Role::Src1].map(|role| match arg(op, role) {
        source if !matches!(source.operand.value, Value::Literal(_)) || width(source) == 1 => source,
        literal => {
            let copy = e.vgprs(2);
            let halves = e.halves_of(literal, Element::F64);
            dwords(copy).zip(halves).for_each(|(to, half)| e.copy(to, half));
            copy
        }
    });
    let Some(opcode) = explicit_form(op.opcode()) else { return };
    let sources = if op.opcode().accumulates() { vec![a, b, dst] } else { vec![b, a] };
    if opcode.verb().is_some_and(Verb::is_dot) && (!a.is_plain() || !b.is_plain() || field(op, Field::Omod) != 0) {
        e.refuse("the manual does not say what these modifiers do to a dot product");
        fields.clear();
    }
    e.set_with(&[(Role::Dst, dst)], opcode, &sources, &fields);
}

pub(crate) fn integer_dot(e: &mut Emitter, op: &Op) {
    const BOTH_SIGNED: i32 = 3;
    let selects_low = op.inst().field(Field::OpSelHi).is_some_and(|halves| halves != 7);
    if selects_low || !set_fields(op, &[Field::NegLo, Field::NegHi, Field::OpSel]).is_empty() {
        e.refuse("its dot product cannot select or negate");
    }
    let mut fields = set_fields(op, &[Field::Clamp]);
    if op.opcode().verb() != Some(Verb::Dot2) {
        let opcode = if op.opcode() == Opcode::VDot4I32I8 { Opcode::VDot4I32Iu8 } else { Opcode::VDot8I32Iu4 };
        fields.push((Field::NegLo, BOTH_SIGNED));
        return e.native(opcode, Some(Encoding::Packed), &op.args().collect::<Vec<_>>(), &fields);
    } else if !fields.is_empty() {
        e.refuse("RDNA has no saturating dot product of 16-bit integers");
    }
    let [a, b, c] = SOURCES.map(|role| e.bits_of(op, role));
    let opcode = if op.opcode() == Opcode::VDot2I32I16 { Opcode::VMadI32I16 } else { Opcode::VMadU32U16 };
    let [a, b] = [a, b].map(|pair| e.in_vgprs(pair));
    let low = e.value(opcode, &[a, b, c]);
    e.set_with(&[(Role::Dst, arg(op, Role::Dst))], opcode, &[a, b, low], &[(Field::OpSel, 3)]);
}
