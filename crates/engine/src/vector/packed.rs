//! Packed and mixed-precision instructions, each as the plain operation done once per half.

use wavetank_isa::{Family, Field, Inst, Operand, Role, Value};

use super::{Arithmetic, SOURCES, UNUSED, bit, cross_lane, preserving_exec, steps};
use crate::{
    code::{Arg, Emitter, Kind, Lowered, required},
    wave::slot,
};

/// Says whether `name` is one of this module's.
pub(super) fn lower(e: &mut Emitter, inst: &Inst, name: &str) -> Lowered<bool> {
    let lower = match name.strip_prefix("v_pk_") {
        Some(rest) if rest.ends_with("32") => pair_of_dwords,
        Some(_) => pair_of_halves,
        None if name.starts_with("v_fma_mix") => mixed,
        None => return Ok(false),
    };
    preserving_exec(e, inst, |e| lower(e, inst, &name.replace("v_pk_", "v_")))?;
    Ok(true)
}

/// Whether source `index` gives its high half to the low or the high result, and whether it is negated there.
pub(super) fn selectors(inst: &Inst, index: usize, high: bool) -> (bool, bool) {
    if high {
        (inst.field(Field::OpSelHi).is_none() || bit(inst, Field::OpSelHi, index), bit(inst, Field::NegHi, index))
    } else {
        (bit(inst, Field::OpSel, index), bit(inst, Field::NegLo, index))
    }
}

fn is_constant(operand: Operand) -> bool {
    matches!(operand.value, Value::Int(_) | Value::Float(_) | Value::Literal(_))
}

/// Source `index` after DPP, or the destination where that is the accumulator.
pub(super) fn whole_source(e: &mut Emitter, inst: &Inst, index: usize, kind: Kind) -> Lowered<Arg> {
    let operand = inst.operand(SOURCES[index]).map_or_else(|| required(inst, Role::Dst), Ok)?;
    let arg = e.source(operand, kind)?;
    if index == 0 { cross_lane::dpp(e, inst, arg, kind.dwords()) } else { Ok(arg) }
}

/// Source `index`, for the few instructions that repeat an inline constant in the high half.
pub(super) fn in_both_halves(inst: &Inst, index: usize, arg: Arg) -> Arg {
    match (inst.operand(SOURCES[index]).map(|operand| operand.value), arg) {
        (Some(Value::Int(_) | Value::Float(_)), Arg::Scalar(value)) => {
            Arg::constant((value.constant & 0xffff) * 0x1_0001)
        }
        _ => arg,
    }
}

fn pair_of_dwords(e: &mut Emitter, inst: &Inst, name: &str) -> Lowered {
    let operation = Arithmetic::find(e, inst, name)?;
    let dst = e.rows_of(inst, Role::Dst, 2)?;
    // A move takes each half from a source of its own.
    let is_move = name == "v_mov_b32";
    let mut args = [[UNUSED; 3]; 2];
    for (index, role) in SOURCES.into_iter().enumerate() {
        let Some(operand) = inst.operand(role) else { continue };
        let whole = whole_source(e, inst, index, if is_constant(operand) { Kind::F32 } else { Kind::Uint64 })?;
        for high in [false, true].into_iter().filter(|&high| !is_move || index == usize::from(high)) {
            let (takes_high, neg) = selectors(inst, index, high && !is_move);
            let arg = if takes_high && !is_constant(operand) { whole.high() } else { whole };
            args[usize::from(high)][if is_move { 0 } else { index }] = steps::with_sign(e, arg, Kind::F32, false, neg)?;
        }
    }
    let [low, high] = args;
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

fn pair_of_halves(e: &mut Emitter, inst: &Inst, name: &str) -> Lowered {
    let operation = Arithmetic::find(e, inst, name)?;
    let mut args = [[UNUSED; 3]; 2];
    for (index, kind) in operation.inputs().into_iter().enumerate().filter(|&(_, kind)| kind != Kind::None) {
        let mut whole = whole_source(e, inst, index, kind)?;
        if inst.field(Field::OpSelHi).is_none() && e.info.family != Family::Gfx9 {
            whole = in_both_halves(inst, index, whole);
        }
        for high in [false, true] {
            let (takes_high, neg) = selectors(inst, index, high);
            let half = steps::half(e, whole, takes_high)?;
            args[usize::from(high)][index] = steps::with_sign(e, half, kind, false, neg)?;
        }
    }
    let (dst, results) = (e.rows_of(inst, Role::Dst, 1)?, e.temporary(2)?);
    operation.emit(e, results, slot::SINK, args[0])?;
    operation.emit(e, results + 1, slot::SINK, args[1])?;
    steps::insert(e, dst, Arg::Row(results + 1), 16, 16, Arg::Row(results))
}

/// An f32 multiply-add, each of whose sources may be an f16. An f16 result is rounded only once.
fn mixed(e: &mut Emitter, inst: &Inst, name: &str) -> Lowered {
    let mut args = [UNUSED; 3];
    for (index, arg) in args.iter_mut().enumerate() {
        let is_half = bit(inst, Field::OpSelHi, index);
        *arg = whole_source(e, inst, index, if is_half { Kind::F16 } else { Kind::F32 })?;
        if is_half {
            let (half, widened) = (steps::half(e, *arg, bit(inst, Field::OpSel, index))?, e.temporary(1)?);
            Arithmetic::find(e, inst, "v_cvt_f32_f16")?.unmodified().emit(
                e,
                widened,
                slot::SINK,
                [half, UNUSED, UNUSED],
            )?;
            *arg = Arg::Row(widened);
        }
        *arg = steps::with_sign(e, *arg, Kind::F32, bit(inst, Field::NegHi, index), bit(inst, Field::NegLo, index))?;
    }
    let dst = e.rows_of(inst, Role::Dst, 1)?;
    if name == "v_fma_mix_f32" {
        return Arithmetic::find(e, inst, "v_fma_f32")?.emit(e, dst, slot::SINK, args);
    }
    let result = e.temporary(1)?;
    Arithmetic::find(e, inst, "v_fma_mix_f16")?.emit(e, result, slot::SINK, args)?;
    steps::insert(e, dst, Arg::Row(result), if name == "v_fma_mixhi_f16" { 16 } else { 0 }, 16, Arg::Row(dst))
}
