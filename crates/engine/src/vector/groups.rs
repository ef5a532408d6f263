//! CDNA5's `v_permlane` operations, which work in groups of lanes whose size is a power of two.

use wavetank_isa::{Inst, Role, Shuffle};

use super::{steps, word::words};
use crate::{
    ops::{Arg, Emitter, Kind, Lowered},
    wave::{LANES, Row, lanes_of},
};

/// The lane that `lane` reads, active or not. One that would lie beyond its group reads itself.
pub fn group_source(shuffle: Shuffle, lane: u32, amount: u32, group: u32) -> usize {
    const WAVE: u32 = 32;
    let last = group.wrapping_sub(1) % WAVE;
    let start = lane & !last;
    let source = match shuffle {
        Shuffle::GroupBroadcast => Some(start + (amount & last)),
        Shuffle::GroupUp => lane.checked_sub(amount).filter(|&source| source >= start),
        Shuffle::GroupDown => lane.checked_add(amount),
        _ => Some(lane ^ amount),
    };
    source.filter(|&source| source <= start + last).unwrap_or(lane) as usize % LANES
}

pub(super) fn lower(e: &mut Emitter, inst: &Inst, shuffle: Shuffle) -> Lowered {
    let dst = e.rows_of(inst, Role::Dst, 1)?;
    let data = e.rows_of(inst, Role::Src0, 1)?;
    let amount = e.scalar_of(inst, Role::Src1, Kind::Int32)?;
    let group = e.scalar_of(inst, Role::Src2, Kind::Int32)?;
    e.effect(move |wave| {
        let values = *wave.row(data);
        let amount = wave.read(amount);
        let group = wave.read(group);
        for lane in lanes_of(wave.exec()) {
            wave.row_mut(dst)[lane] = values[group_source(shuffle, lane as u32, amount, group)];
        }
    });
    Ok(())
}

pub(super) fn index(e: &mut Emitter, inst: &Inst) -> Lowered {
    let [member, group, _] = super::sources(e, inst, [Kind::Int32, Kind::Int32, Kind::None])?;
    let lanes = Arg::Row(steps::table(e, Row::from_fn(|lane| lane as u32))?);
    let dst = e.rows_of(inst, Role::Dst, 1)?;
    let address = words!(e.level, |member, group, lane| ((member & 63 & (group - 1)) + (lane & !(group - 1))) << 2);
    address.emit(e, dst, &[member, group, lanes])
}
