//! Packed and mixed-precision instructions, each as the plain operation done once per half.

use wavetank_isa::{Element, Encoding, Field, Inst, Opcode, Operand, Part, Role, Source, Value, Verb};

use super::{Arithmetic, UNUSED, bit, constant_kind, cross_lane, indexing, steps, write_part};
use crate::{
    fault::FaultKind,
    ops::{Arg, Emitter, Kind, Lowered, unsupported},
    wave::{RowId, slot},
};

/// What a source gives to the low or the high result.
#[derive(Clone, Copy)]
pub(super) struct Share {
    /// It is the source's upper element.
    pub is_upper: bool,
    pub is_negated: bool,
}

/// The shares of source `index` in the low result and in the high one.
pub(super) fn shares(inst: &Inst, index: usize) -> Lowered<[Share; 2]> {
    let Source { part, upper, .. } = source(inst, index)?;
    let is_upper = |part: Part| part.offset != 0;
    Ok([
        Share { is_upper: is_upper(part), is_negated: bit(inst, Field::NegLo, index) },
        Share { is_upper: upper.is_none_or(is_upper), is_negated: bit(inst, Field::NegHi, index) },
    ])
}

fn source(inst: &Inst, index: usize) -> Lowered<Source> {
    inst.source(index).ok_or_else(|| unsupported(inst))
}

fn is_constant(operand: Operand) -> bool {
    matches!(operand.value, Value::Int(_) | Value::Float(_) | Value::Literal(_))
}

/// Source `index` after DPP, or the destination where that is the accumulator.
pub(super) fn whole_source(e: &mut Emitter, inst: &Inst, index: usize, kind: Kind) -> Lowered<Arg> {
    let operand = source(inst, index)?.operand;
    let arg = e.source(operand, constant_kind(inst, operand.value, kind))?;
    if index == 0 { cross_lane::dpp(e, inst, arg, kind.dwords()) } else { Ok(arg) }
}

/// Source `index`, for the few instructions that repeat an inline constant in the high half.
pub(super) fn in_both_halves(inst: &Inst, index: usize, arg: Arg) -> Arg {
    match (inst.operand(Role::SOURCES[index]).map(|operand| operand.value), arg) {
        (Some(Value::Int(_) | Value::Float(_)), Arg::Scalar(value)) => {
            Arg::constant((value.constant & 0xffff) * 0x1_0001)
        }
        _ => arg,
    }
}

pub(super) fn pair_of_dwords(e: &mut Emitter, inst: &Inst) -> Lowered {
    let operation = Arithmetic::of(e, inst)?;
    let dst = e.rows_of(inst, Role::Dst, 2)?;
    let mut args = [[UNUSED; 3]; 2];
    for (index, role) in Role::SOURCES.into_iter().enumerate() {
        let Some(operand) = inst.operand(role) else { continue };
        let is_vector = matches!(operand.value, Value::Vgpr(_) | Value::Agpr(_));
        let is_repeated = is_constant(operand) || !is_vector && e.info.repeats_packed_scalars;
        let whole = whole_source(e, inst, index, if is_repeated { Kind::F32 } else { Kind::Uint64 })?;
        let whole = indexing::source(e, whole, Kind::Uint64, index)?;
        let mut take = |share: Share| {
            let arg = if share.is_upper && !is_repeated { whole.high() } else { whole };
            steps::with_sign(e, arg, Kind::F32, false, share.is_negated)
        };
        let [low, high] = shares(inst, index)?;
        if inst.opcode().verb() == Some(Verb::Mov) {
            // A move takes each half from a source of its own.
            args[index][0] = take(low)?;
        } else {
            args[0][index] = take(low)?;
            args[1][index] = take(high)?;
        }
    }
    indexing::destination(e, dst, Kind::Uint64, |e, dst| emit_pair(e, &operation, dst, args))
}

/// Computes both dwords, in an order in which neither overwrites a source of the other.
fn emit_pair(e: &mut Emitter, operation: &Arithmetic, dst: RowId, [low, high]: [[Arg; 3]; 2]) -> Lowered {
    if !high.contains(&Arg::Row(dst)) {
        operation.emit(e, dst, slot::SINK, low)?;
        operation.emit(e, dst + 1, slot::SINK, high)
    } else if !low.contains(&Arg::Row(dst + 1)) {
        operation.emit(e, dst + 1, slot::SINK, high)?;
        operation.emit(e, dst, slot::SINK, low)
    } else {
        let held = e.temporary(1)?;
        operation.emit(e, held, slot::SINK, low)?;
        operation.emit(e, dst + 1, slot::SINK, high)?;
        steps::copy(e, dst, Arg::Row(held), 1)
    }
}

pub(super) fn pair_of_halves(e: &mut Emitter, inst: &Inst) -> Lowered {
    if inst.encoding() == Encoding::Sdwa {
        return Err(FaultKind::Unsupported(format!("SDWA on {}", inst.name())));
    }
    let operation = Arithmetic::of(e, inst)?;
    let mut args = [[UNUSED; 3]; 2];
    for (index, kind) in operation.inputs().into_iter().enumerate().filter(|&(_, kind)| kind != Kind::None) {
        let mut whole = whole_source(e, inst, index, kind)?;
        if inst.field(Field::OpSelHi).is_none() && e.info.spreads_packed_constants {
            whole = in_both_halves(inst, index, whole);
        }
        for (result, share) in shares(inst, index)?.into_iter().enumerate() {
            let half = steps::half(e, whole, share.is_upper)?;
            args[result][index] = steps::with_sign(e, half, kind, false, share.is_negated)?;
        }
    }
    let dst = e.rows_of(inst, Role::Dst, 1)?;
    let results = e.temporary(2)?;
    operation.emit(e, results, slot::SINK, args[0])?;
    operation.emit(e, results + 1, slot::SINK, args[1])?;
    steps::insert(e, dst, Arg::Row(results + 1), 16, 16, Arg::Row(results))
}

/// An f32 multiply-add, each of whose sources may have 16 bits. Such a result is rounded only once.
pub(super) fn mixed(e: &mut Emitter, inst: &Inst) -> Lowered {
    let mut args = [UNUSED; 3];
    for (index, arg) in args.iter_mut().enumerate() {
        let Source { ty, part, .. } = source(inst, index)?;
        let (kind, widening) = match ty.element {
            Element::F16 => (Kind::F16, Some(Opcode::VCvtF32F16)),
            Element::Bf16 => (Kind::Bf16, Some(Opcode::VCvtF32Bf16)),
            _ => (Kind::F32, None),
        };
        *arg = whole_source(e, inst, index, kind)?;
        if let Some(widening) = widening {
            let half = steps::half(e, *arg, part == Part::HIGH)?;
            let widened = e.temporary(1)?;
            let widen = Arithmetic::plain(e, inst, widening)?;
            widen.emit(e, widened, slot::SINK, [half, UNUSED, UNUSED])?;
            *arg = Arg::Row(widened);
        }
        *arg = steps::with_sign(e, *arg, Kind::F32, bit(inst, Field::NegHi, index), bit(inst, Field::NegLo, index))?;
    }
    let is_single = matches!(inst.opcode(), Opcode::VFmaMixF32 | Opcode::VFmaMixF32Bf16);
    let operation = Arithmetic::like(e, inst, if is_single { Opcode::VFmaF32 } else { inst.opcode() })?;
    let dst = e.rows_of(inst, Role::Dst, 1)?;
    write_part(e, inst, dst, operation.recipe.output, |e, dst| operation.emit(e, dst, slot::SINK, args))
}
