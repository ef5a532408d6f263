//! RDNA's `v_permlane` gathers, within a row of 16 lanes or from its neighbour.

use wavetank_isa::{Field, Inst, Role, Shuffle};

use super::cross_lane::pick;
use crate::{
    ops::{Body, Context, Emitter, Flow, Kind, Lowered, Op, handler, unsupported},
    simd::{Simd, store_row},
    wave::{Row, Wave},
};

/// Each lane reads source 0 from the lane that source 1 names. Constant 0 lets it read an inactive one; failing that,
/// constant 1 gives it zero rather than leaving it alone.
struct Gather;

impl Body for Gather {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, _: &mut Context) -> Flow {
        let exec = wave.exec();
        let readable = if op.imm[0] != 0 { u64::MAX } else { exec };
        let (result, found) = pick::<V>(wave.row(op.src[0]), wave.row(op.src[1]), readable);
        store_row::<V>(wave.row_mut(op.dst), &result, if op.imm[1] != 0 { exec } else { exec & found });
        Flow::Next
    }
}

pub(super) fn lower(e: &mut Emitter, inst: &Inst, shuffle: Shuffle) -> Lowered {
    let other_row = if matches!(shuffle, Shuffle::OtherRow | Shuffle::OtherRowByLane) { 16 } else { 0 };
    let in_row = move |lane: usize, column: u32| (lane as u32 & 48 ^ other_row) | column & 15;
    let [mut reads_inactive, reads_zero] =
        [Field::FetchInactive, Field::BoundCtrl].map(|field| inst.field(field).unwrap_or(0) as u32);
    let picks = match shuffle {
        Shuffle::OtherHalf if e.is_wave32() => return Ok(()),
        Shuffle::OtherHalf => {
            let picks = e.temporary(1)?;
            reads_inactive = 1;
            e.effect(move |wave| *wave.row_mut(picks) = Row::from_fn(|lane| lane as u32 ^ 32));
            picks
        }
        Shuffle::InRow | Shuffle::OtherRow => {
            let low = e.scalar_of(inst, Role::Src1, Kind::Int32)?;
            let high = e.scalar_of(inst, Role::Src2, Kind::Int32)?;
            let picks = e.temporary(1)?;
            e.effect(move |wave| {
                let columns = u64::from(wave.read(low)) | u64::from(wave.read(high)) << 32;
                *wave.row_mut(picks) = Row::from_fn(|lane| in_row(lane, (columns >> (lane % 16 * 4)) as u32));
            });
            picks
        }
        Shuffle::InRowByLane | Shuffle::OtherRowByLane => {
            let columns = e.rows_of(inst, Role::Src1, 1)?;
            let picks = e.temporary(1)?;
            e.effect(move |wave| *wave.row_mut(picks) = Row::from_fn(|lane| in_row(lane, wave.row(columns)[lane])));
            picks
        }
        _ => return Err(unsupported(inst)),
    };
    let dst = e.rows_of(inst, Role::Dst, 1)?;
    let data = e.rows_of(inst, Role::Src0, 1)?;
    e.push(Op {
        dst,
        src: [data, picks, 0],
        imm: [reads_inactive, reads_zero, 0],
        ..Op::new(handler::<Gather>(e.level))
    });
    Ok(())
}
