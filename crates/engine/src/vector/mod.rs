//! The vector unit.
//!
//! An instruction becomes a few steps over whole rows: its sources are selected, permuted and signed into temporaries,
//! one handler computes, and the result is modified and merged. Most instructions need only the middle step.

mod arithmetic;
mod brain;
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
mod groups;
mod indexing;
mod integer;
mod lane_rules;
mod look_up;
mod packed;
mod permlane;
mod recipe;
mod rules;
mod shortcuts;
pub(crate) mod small_float;
mod source_lane;
pub(crate) mod steps;
mod truth_table;
mod uniform;
mod word;

use arithmetic::{Arithmetic, Signature};
pub(crate) use cross_lane::lower_lds_permute;
pub use cross_lane::{dpp_source, swizzle_source};
pub use groups::group_source;
pub use source_lane::source_lane;
pub(crate) use uniform::lower as lower_uniform;
use wavetank_isa::{
    Class, Destination, Element, Field, Inst, Opcode, Rest, Role, Source, Value, Verb, hazard::RegisterRange,
};

use crate::{
    fault::FaultKind,
    ops::{Arg, Emitter, Kind, Lowered, required, unsupported},
    scalar::copy_pair,
    wave::{RowId, Scalar, slot},
};

const UNUSED: Arg = Arg::constant(0);

/// Bit `index` of a field that has one per operand.
fn bit(inst: &Inst, field: Field, index: usize) -> bool {
    inst.field(field).is_some_and(|bits| bits >> index & 1 != 0)
}

pub(crate) fn lower(e: &mut Emitter, inst: &Inst) -> Lowered {
    const WHOLE_DWORD: i32 = 6;
    for field in [Field::Src0Sel, Field::Src1Sel, Field::DstSel] {
        if inst.field(field).is_some_and(|selection| selection > WHOLE_DWORD) {
            return Err(FaultKind::IllegalInstruction(format!("a reserved {field:?} in `{inst}`")));
        }
    }
    match *inst.opcode().class() {
        Class::Padding => return Ok(()),
        Class::Other if matches!(inst.opcode(), Opcode::VClrexcp | Opcode::VPipeflush) => return Ok(()),
        Class::Compare(_) => return lower_plain(e, inst, None),
        Class::Shuffle(shuffle) if shuffle.is_in_groups() => groups::lower(e, inst, shuffle)?,
        Class::Shuffle(shuffle) => cross_lane::lower(e, inst, shuffle)?,
        Class::SmallFloat(conversion) => preserving_exec(e, inst, |e| small_float::lower(e, inst, &conversion))?,
        Class::Arithmetic(facts) => match (facts.indexed, special_lowering(&facts)) {
            (Some(indexed), _) => indexing::move_relative(e, inst, indexed)?,
            (None, Some(lower)) if facts.is_packed && facts.result.bits() == 32 => {
                return preserving_exec(e, inst, |e| lower(e, inst));
            }
            (None, Some(lower)) => preserving_exec(e, inst, |e| lower(e, inst))?,
            (None, None) => return lower_plain(e, inst, None),
        },
        _ => return Err(unsupported(inst)),
    }
    indexing::refuse(e, inst)
}

/// How to lower arithmetic that is more than one recipe on the instruction's sources.
fn special_lowering(facts: &wavetank_isa::Arithmetic) -> Option<fn(&mut Emitter, &Inst) -> Lowered> {
    Some(match facts.verb {
        _ if facts.is_packed && facts.result.bits() == 32 => packed::pair_of_dwords,
        _ if facts.is_packed => packed::pair_of_halves,
        Verb::FmaMix => packed::mixed,
        Verb::MbcntLo | Verb::MbcntHi => cross_lane::count_below,
        Verb::Swap if facts.result.bits() == 16 => cross_lane::swap_halves,
        Verb::Swap => cross_lane::swap,
        Verb::LookUp => look_up::lower,
        Verb::GroupIndex => groups::index,
        Verb::Bitop3 => truth_table::lower,
        Verb::Mqsad => dot::four_differences,
        Verb::Dot2 if facts.result.bits() == 16 => dot::into_half,
        Verb::Dot4 | Verb::Dot8 if matches!(facts.source, Element::Iu8 | Element::Iu4) => dot::of_chosen_signs,
        verb if verb.is_dot() && !facts.accumulates => dot::with_packed_modifiers,
        _ => return None,
    })
}

/// Both halves of a dual instruction read before either writes.
pub(crate) fn lower_dual(e: &mut Emitter, [first, second]: &[Inst; 2]) -> Lowered {
    let dst = required(first, Role::Dst)?;
    let written = RegisterRange::of_operand(dst).unwrap_or_default();
    let is_read = second
        .operands()
        .filter_map(|(_, operand)| RegisterRange::of_operand(operand))
        .any(|read| read.overlaps(written));
    let held = is_read.then(|| e.temporary(dst.dwords)).transpose()?;
    lower_plain(e, first, held)?;
    lower(e, second)?;
    let rows = e.rows(dst, dst.dwords)?;
    held.map_or(Ok(()), |held| steps::copy(e, rows, Arg::Row(held), dst.dwords))
}

/// The sources with every modifier applied. Under DPP, EXEC is narrowed to the lanes that get a result.
fn sources(e: &mut Emitter, inst: &Inst, kinds: [Kind; 3]) -> Lowered<[Arg; 3]> {
    let mut args = [UNUSED; 3];
    for (index, kind) in kinds.into_iter().enumerate().filter(|&(_, kind)| kind != Kind::None) {
        // A missing carry is zero.
        let Some(source) = inst.source(index) else { continue };
        let operand = source.operand;
        let mut arg = e.source(operand, constant_kind(inst, operand.value, kind))?;
        if kind != Kind::Mask {
            let is_accumulator = inst.operand(Role::SOURCES[index]).is_none();
            arg = indexing::source(e, arg, kind, if is_accumulator { indexing::DESTINATION } else { index })?;
            if index == 0 {
                arg = cross_lane::dpp(e, inst, arg, kind.dwords())?;
            }
            arg = steps::select(e, arg, source.part, bits_read(&source, kind), source.is_signed)?;
            arg = steps::with_sign(e, arg, kind, operand.abs, operand.neg)?;
        }
        args[index] = arg;
    }
    Ok(args)
}

/// The type that a constant has as a source of this kind.
fn constant_kind(inst: &Inst, value: Value, kind: Kind) -> Kind {
    let can_pick_half = inst.field(Field::OpSel).is_some();
    let is_whole = can_pick_half && inst.target().info().has_f32_constants_for_bf16 && matches!(value, Value::Float(_));
    if kind == Kind::Bf16 && is_whole { Kind::F32 } else { kind }
}

/// How many low bits of a source its recipe looks at.
fn bits_read(source: &Source, kind: Kind) -> u32 {
    match source.ty.element {
        _ if kind.is_16_bit() => 16,
        Element::I24 | Element::U24 => 24,
        _ => 32,
    }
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

/// One recipe on the sources. The result goes to the destination, or to `instead`.
fn lower_plain(e: &mut Emitter, inst: &Inst, instead: Option<RowId>) -> Lowered {
    let operation = Arithmetic::of(e, inst)?;
    let output = operation.recipe.output;
    let writes_exec = inst.opcode().compare().is_some_and(|facts| facts.writes_exec);
    let flag = match inst.operand(if output == Kind::None { Role::Dst } else { Role::CarryOut }) {
        Some(operand) if operation.recipe.has_flag => e.slots(operand, e.mask_dwords())?,
        // RDNA's `v_cmpx` writes EXEC alone.
        None if writes_exec && inst.field(Field::DppCtrl).is_none() => slot::EXEC,
        None if writes_exec => e.temporary_pair(),
        _ => slot::SINK,
    };
    preserving_exec(e, inst, |e| {
        let mut args = sources(e, inst, operation.inputs())?;
        if inst.opcode().verb() == Some(Verb::Dot2) {
            args[0] = dot::with_constant_spread(e, inst, 0, operation.inputs()[0], args[0]);
        }
        if output == Kind::None {
            return operation.emit(e, 0, flag, args);
        }
        let dst = instead.map_or_else(|| e.rows_of(inst, Role::Dst, output.dwords()), Ok)?;
        indexing::destination(e, dst, output, |e, dst| {
            write_part(e, inst, dst, output, |e, dst| operation.emit(e, dst, flag, args))
        })
    })?;
    if writes_exec && flag != slot::EXEC {
        e.effect(move |wave| wave.set_mask(slot::EXEC, wave.pair(flag)));
        e.compile_as(move |segment, _| {
            let mask = segment.mask(Scalar::register(flag));
            segment.set(slot::EXEC, mask);
            Some(())
        });
        e.watch_next();
    }
    Ok(())
}

/// Has `compute` write the part of `dst` that the instruction selects. What it computes is of the kind `output`.
fn write_part(
    e: &mut Emitter,
    inst: &Inst,
    dst: RowId,
    output: Kind,
    compute: impl FnOnce(&mut Emitter, RowId) -> Lowered,
) -> Lowered {
    let Destination { part, rest, .. } = inst.destination().ok_or_else(|| unsupported(inst))?;
    let offset = u32::from(part.offset);
    let width = u32::from(part.bits);
    // A recipe clears the bits above its result.
    let computed_bits = if output.is_16_bit() { 16 } else { 32 };
    if width >= 32 || offset == 0 && width == computed_bits && rest == Rest::Zeroed {
        return compute(e, dst);
    }
    let result = e.temporary(2)?;
    compute(e, result)?;
    let result = Arg::Row(result);
    if rest == Rest::Kept {
        return steps::insert(e, dst, result, offset, width, Arg::Row(dst));
    }
    let extended = steps::extract(e, result, 0, width, rest == Rest::SignExtended)?;
    steps::step(e, Opcode::VLshlrevB32).emit(e, dst, &[extended, Arg::constant(offset)])
}
