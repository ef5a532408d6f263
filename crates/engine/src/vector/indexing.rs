//! GPR indexing, the mode in which M0 adds to the numbers of chosen vector operands.

use wavetank_isa::Inst;

use crate::{
    FaultKind, Wave,
    code::{Arg, Emitter, Flow, Kind, Lowered},
    wave::{RowId, row, slot},
};

/// The destination's place among the operands that M0 can enable.
pub(super) const DESTINATION: usize = 3;

fn indexed(wave: &Wave, first: RowId, dwords: u8, operand: usize) -> Result<RowId, FaultKind> {
    let m0 = wave.scalar(slot::M0);
    let first = first + RowId::from(if m0 >> (12 + operand) & 1 != 0 { m0 as u8 } else { 0 });
    let last = u32::from(first - row::V0) + u32::from(dwords) - 1;
    if last < wave.vgpr_count() {
        Ok(first)
    } else {
        Err(FaultKind::RegisterOutOfRange { register: format!("v{last}"), allotted: wave.vgpr_count() })
    }
}

/// Copies whole rows between `held` and the indexed registers.
fn transfer(e: &mut Emitter, first: RowId, held: RowId, dwords: u8, operand: usize, is_write: bool) {
    e.action(move |wave, cx| {
        let register = match indexed(wave, first, dwords, operand) {
            Ok(register) => register,
            Err(kind) => return cx.fail(kind, None),
        };
        let (to, from) = if is_write { (register, held) } else { (held, register) };
        for dword in 0..RowId::from(dwords) {
            *wave.row_mut(to + dword) = *wave.row(from + dword);
        }
        Flow::Next
    });
}

pub(super) fn source(e: &mut Emitter, arg: Arg, kind: Kind, operand: usize) -> Lowered<Arg> {
    let (Arg::Row(first), true) = (arg, e.mode.indexes_gprs()) else { return Ok(arg) };
    let held = e.temporary(kind.dwords())?;
    transfer(e, first, held, kind.dwords(), operand, false);
    Ok(Arg::Row(held))
}

pub(super) fn destination(
    e: &mut Emitter,
    first: RowId,
    kind: Kind,
    write: impl FnOnce(&mut Emitter, RowId) -> Lowered,
) -> Lowered {
    if !e.mode.indexes_gprs() || first < row::V0 {
        return write(e, first);
    }
    let held = e.temporary(kind.dwords())?;
    transfer(e, first, held, kind.dwords(), DESTINATION, false);
    write(e, held)?;
    transfer(e, first, held, kind.dwords(), DESTINATION, true);
    Ok(())
}

/// For the instructions that do not go through the two functions above.
pub(super) fn refuse(e: &Emitter, inst: &Inst) -> Lowered {
    if e.mode.indexes_gprs() {
        Err(FaultKind::Unsupported(format!("{} under GPR indexing", inst.name())))
    } else {
        Ok(())
    }
}
