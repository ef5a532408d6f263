//! The vector unit.
//!
//! An instruction becomes a few steps over whole rows: its sources are selected, permuted and signed into temporaries,
//! one handler computes, and the result is modified and merged. Most instructions need only the middle step.

mod arithmetic;
pub(crate) mod bits;
mod compare;
mod convert;
mod cross_lane;
mod cube;
mod division;
mod dot;
mod exact;
mod extremes;
mod float;
mod float_rules;
mod indexing;
mod integer;
mod lane_rules;
mod packed;
mod permlane;
mod recipe;
mod rules;
pub(crate) mod small_float;
pub(crate) mod steps;
mod truth_table;
mod uniform;

use arithmetic::Arithmetic;
pub(crate) use cross_lane::lower_lds_permute;
pub use cross_lane::{dpp_source, swizzle_source};
pub(crate) use uniform::lower as lower_uniform;
use wavetank_isa::{Family, Field, Inst, Role};

use crate::{
    FaultKind,
    code::{Arg, Emitter, Kind, Lowered, canonical_name, required},
    scalar::copy_pair,
    wave::{RowId, Scalar, slot},
};

const SOURCES: [Role; 3] = [Role::Src0, Role::Src1, Role::Src2];
const UNUSED: Arg = Arg::constant(0);

/// Bit `index` of a field that has one per operand.
fn bit(inst: &Inst, field: Field, index: usize) -> bool {
    inst.field(field).is_some_and(|bits| bits >> index & 1 != 0)
}

/// The offset and width of an SDWA selection.
fn selection(inst: &Inst, field: Field) -> Lowered<(u32, u32)> {
    match inst.field(field).unwrap_or(6) as u32 {
        byte @ 0..4 => Ok((8 * byte, 8)),
        word @ 4..6 => Ok((16 * (word - 4), 16)),
        6 => Ok((0, 32)),
        _ => Err(FaultKind::IllegalInstruction(format!("a reserved {field:?} in `{inst}`"))),
    }
}

pub(crate) fn lower(e: &mut Emitter, inst: &Inst, name: &str) -> Lowered {
    if matches!(name, "v_nop" | "v_clrexcp" | "v_pipeflush") {
        return Ok(());
    }
    for lower in [
        cross_lane::lower,
        permlane::lower,
        indexing::lower,
        packed::lower,
        dot::lower,
        small_float::lower,
        truth_table::lower,
    ] {
        if lower(e, inst, name)? {
            return indexing::refuse(e, inst);
        }
    }
    lower_plain(e, inst, name, None)
}

/// Both halves of a dual instruction read before either writes.
pub(crate) fn lower_dual(e: &mut Emitter, [first, second]: &[Inst; 2]) -> Lowered {
    let dst = required(first, Role::Dst)?;
    let is_read = second.operands().any(|(_, operand)| operand.value == dst.value);
    let held = is_read.then(|| e.temporary(1)).transpose()?;
    lower_plain(e, first, &canonical_name(first), held)?;
    lower_plain(e, second, &canonical_name(second), None)?;
    let dst = e.rows(dst, 1)?;
    held.map_or(Ok(()), |held| steps::copy(e, dst, Arg::Row(held), 1))
}

/// The sources with every modifier applied. Under DPP, EXEC is narrowed to the lanes that get a result.
fn sources(e: &mut Emitter, inst: &Inst, kinds: [Kind; 3]) -> Lowered<[Arg; 3]> {
    let mut args = [UNUSED; 3];
    for (index, kind) in kinds.into_iter().enumerate().filter(|&(_, kind)| kind != Kind::None) {
        let Some(operand) = inst.operand(SOURCES[index]) else {
            // The destination is the accumulator; a missing carry is zero.
            if kind != Kind::Mask {
                let accumulator = e.source(required(inst, Role::Dst)?, kind)?;
                let accumulator = indexing::source(e, accumulator, kind, indexing::DESTINATION)?;
                args[index] = steps::half(e, accumulator, required(inst, Role::Dst)?.high)?;
            }
            continue;
        };
        let mut arg = e.source(operand, kind)?;
        if kind != Kind::Mask {
            arg = indexing::source(e, arg, kind, index)?;
            if index == 0 {
                arg = cross_lane::dpp(e, inst, arg, kind.dwords())?;
            }
            if let Some(&field) = [Field::Src0Sel, Field::Src1Sel].get(index) {
                let (offset, width) = selection(inst, field)?;
                arg = steps::extract(e, arg, offset, width, operand.sext)?;
            }
            arg = steps::half(e, arg, operand.high || kind.is_16_bit() && bit(inst, Field::OpSel, index))?;
            arg = steps::with_sign(e, arg, kind, operand.abs, operand.neg)?;
        }
        args[index] = arg;
    }
    Ok(args)
}

/// Runs `body` and then undoes what DPP did to EXEC.
fn preserving_exec(e: &mut Emitter, inst: &Inst, body: impl FnOnce(&mut Emitter) -> Lowered) -> Lowered {
    let saved = inst.field(Field::DppCtrl).map(|_| e.temporary_pair());
    if let Some(saved) = saved {
        copy_pair(e, saved, Scalar::register(slot::EXEC));
    }
    body(e)?;
    if let Some(saved) = saved {
        copy_pair(e, slot::EXEC, Scalar::register(saved));
    }
    Ok(())
}

fn lower_plain(e: &mut Emitter, inst: &Inst, name: &str, instead: Option<RowId>) -> Lowered {
    let operation = Arithmetic::find(e, inst, name)?;
    let (output, writes_exec) = (operation.recipe.output, name.starts_with("v_cmpx"));
    let flag = match inst.operand(if output == Kind::None { Role::Dst } else { Role::CarryOut }) {
        Some(operand) if operation.recipe.has_flag => e.slots(operand, e.mask_dwords())?,
        // RDNA's `v_cmpx` writes EXEC alone.
        None if writes_exec && inst.field(Field::DppCtrl).is_none() => slot::EXEC,
        None if writes_exec => e.temporary_pair(),
        _ => slot::SINK,
    };
    preserving_exec(e, inst, |e| {
        let mut args = sources(e, inst, operation.inputs())?;
        if name.starts_with("v_dot2c") {
            args[0] = dot::with_constant_spread(e, inst, 0, operation.inputs()[0], args[0]);
        }
        if output == Kind::None {
            return operation.emit(e, 0, flag, args);
        }
        let keeps_other_half = operation.recipe.keeps_other_half || e.info.family != Family::Gfx9;
        let dst = instead.map_or_else(|| e.rows_of(inst, Role::Dst, output.dwords()), Ok)?;
        indexing::destination(e, dst, output, |e, dst| {
            write_part(e, inst, dst, output.is_16_bit(), keeps_other_half, |e, dst| operation.emit(e, dst, flag, args))
        })
    })?;
    if writes_exec && flag != slot::EXEC {
        e.effect(move |wave| wave.set_mask(slot::EXEC, wave.pair(flag)));
    }
    Ok(())
}

/// Has `compute` write the part of `dst` that SDWA or a 16-bit selection names.
fn write_part(
    e: &mut Emitter,
    inst: &Inst,
    dst: RowId,
    is_16_bit: bool,
    keeps_other_half: bool,
    compute: impl FnOnce(&mut Emitter, RowId) -> Lowered,
) -> Lowered {
    const SIGN_EXTEND: i32 = 1;
    const PRESERVE: i32 = 2;
    let high = bit(inst, Field::OpSel, 3) || required(inst, Role::Dst)?.high;
    let ((offset, width), unused) = match inst.field(Field::DstUnused) {
        Some(unused) => (selection(inst, Field::DstSel)?, unused),
        None if is_16_bit && (high || keeps_other_half) => ((16 * u32::from(high), 16), PRESERVE),
        None => ((0, 32), 0),
    };
    if width == 32 {
        return compute(e, dst);
    }
    let result = e.temporary(2)?;
    compute(e, result)?;
    let result = Arg::Row(result);
    if unused == PRESERVE {
        return steps::insert(e, dst, result, offset, width, Arg::Row(dst));
    }
    let extended = steps::extract(e, result, 0, width, unused == SIGN_EXTEND)?;
    steps::step(e, "v_lshlrev_b32").emit(e, dst, &[Arg::constant(offset), extended])
}
