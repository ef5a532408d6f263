//! RDNA's `v_permlane` gathers, within a row of 16 lanes or from its neighbour.

use wavetank_isa::{Field, Inst, Role, Shuffle};

use super::{
    cross_lane::{Permutation, pick},
    steps,
    word::words,
};
use crate::{
    ops::{Arg, Body, Context, Emitter, Flow, Kind, Lowered, Op, compile::Segment, handler, unsupported},
    simd::{Simd, store_row},
    wave::{LANES, Row, Wave},
};

/// The constants of a [`Gather`].
const READS_INACTIVE: usize = 0;
/// A lane that may not read its source gets zero, rather than being left alone.
const READS_ZERO: usize = 1;
/// 16 to read from the neighbouring row of lanes, or else 0.
const OTHER_ROW: usize = 2;

/// Each lane reads source 0 from the place in a row of lanes that the low four bits of source 1 name.
struct Gather;

impl Body for Gather {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, _: &mut Context) -> Flow {
        let exec = wave.exec();
        let readable = if op.imm[READS_INACTIVE] != 0 { u64::MAX } else { exec };
        let mut picks = *wave.row(op.src[1]);
        for lane in 0..LANES {
            picks[lane] = (lane as u32 & 48 ^ op.imm[OTHER_ROW]) | picks[lane] & 15;
        }
        let (result, found) = pick::<V>(wave.row(op.src[0]), &picks, readable);
        store_row::<V>(wave.row_mut(op.dst), &result, if op.imm[READS_ZERO] != 0 { exec } else { exec & found });
        Flow::Next
    }
}

/// How that is compiled, where every lane can be read.
fn compile(segment: &mut Segment, op: &Op) -> Option<()> {
    let exec = segment.exec();
    if op.imm[READS_INACTIVE] == 0 && (!exec).constant() != Some(0) {
        return None;
    }
    let results = segment.builder.in_groups(segment.chunks, |chunk| {
        let data = segment.all_lanes(op.src[0], chunk ^ (op.imm[OTHER_ROW] / 16) as usize);
        data.pick_by(data, segment.lanes(op.src[1], exec, chunk))
    });
    segment.set_lanes(op.dst, |chunk| results[chunk]);
    Some(())
}

/// Each lane's own four bits of two scalars.
fn columns_in_scalars(e: &mut Emitter, inst: &Inst) -> Lowered<Arg> {
    let low = Arg::Scalar(e.scalar_of(inst, Role::Src1, Kind::Int32)?);
    let high = Arg::Scalar(e.scalar_of(inst, Role::Src2, Kind::Int32)?);
    let shifts = steps::table(e, Row::from_fn(|lane| lane as u32 % 16 * 4))?;
    let choose = words!(e.level, |low, high, shift| (low ^ (low ^ high) & (!(shift >> 5) + 1)) >> shift);
    choose.value(e, &[low, high, Arg::Row(shifts)])
}

pub(super) fn lower(e: &mut Emitter, inst: &Inst, shuffle: Shuffle) -> Lowered {
    if shuffle == Shuffle::OtherHalf && e.is_wave32() {
        return Ok(());
    }
    let dst = e.rows_of(inst, Role::Dst, 1)?;
    let data = e.rows_of(inst, Role::Src0, 1)?;
    let columns = match shuffle {
        Shuffle::OtherHalf => {
            Permutation { reads_inactive: true, ..Permutation::new(|lane| lane ^ 32) }.emit(e, dst, data);
            return Ok(());
        }
        Shuffle::InRow | Shuffle::OtherRow => columns_in_scalars(e, inst)?,
        Shuffle::InRowByLane | Shuffle::OtherRowByLane => Arg::Row(e.rows_of(inst, Role::Src1, 1)?),
        _ => return Err(unsupported(inst)),
    };
    let columns = steps::in_rows(e, columns, 1)?;
    let mut imm = [0; 3];
    imm[READS_INACTIVE] = inst.field(Field::FetchInactive).unwrap_or(0) as u32;
    imm[READS_ZERO] = inst.field(Field::BoundCtrl).unwrap_or(0) as u32;
    imm[OTHER_ROW] = if matches!(shuffle, Shuffle::OtherRow | Shuffle::OtherRowByLane) { 16 } else { 0 };
    e.push(Op { dst, src: [data, columns, 0], imm, ..Op::new(handler::<Gather>(e.level)) });
    e.compile_as(compile);
    Ok(())
}
