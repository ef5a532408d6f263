//! `v_perm_pk16`: sixteen entries of a table of sixteen, each of 4, 6 or 8 bits.

use wavetank_isa::{Inst, Role};

use crate::{
    ops::{Emitter, Kind, Lowered, required},
    wave::{RowId, lanes_of},
};

pub(super) fn lower(e: &mut Emitter, inst: &Inst) -> Lowered {
    let dst = required(inst, Role::Dst)?;
    let dwords = dst.dwords;
    let dst = e.rows(dst, dwords)?;
    let mut source = |role| {
        let operand = required(inst, role)?;
        let kind = if operand.dwords == 2 { Kind::Uint64 } else { Kind::Int32 };
        e.source(operand, kind).map(|arg| (arg, operand.dwords))
    };
    let (upper, upper_dwords) = source(Role::Src0)?;
    let (lower, lower_dwords) = source(Role::Src1)?;
    let (indices, _) = source(Role::Src2)?;
    let bits = 2 * u32::from(dwords);
    e.charge(100);
    e.effect(move |wave| {
        for lane in lanes_of(wave.exec()) {
            let upper = u128::from(upper.lane(wave, lane, upper_dwords)) << (32 * lower_dwords);
            let table = upper | u128::from(lower.lane(wave, lane, lower_dwords));
            let indices = indices.lane(wave, lane, 2);
            let entry = |place: u32| table >> ((indices >> (4 * place) & 15) as u32 * bits) & ((1 << bits) - 1);
            let result = (0..16).fold(0, |result, place| result | entry(place) << (place * bits));
            for dword in 0..RowId::from(dwords) {
                wave.row_mut(dst + dword)[lane] = (result >> (32 * dword)) as u32;
            }
        }
    });
    Ok(())
}
