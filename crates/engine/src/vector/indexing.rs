//! Vector registers that M0 selects: under CDNA's GPR indexing mode, and in RDNA's relative moves.

use wavetank_isa::{Indexed, Inst, Role, Verb};

use super::{sources, steps};
use crate::{
    fault::FaultKind,
    ops::{Arg, Emitter, Flow, Kind, Lowered},
    wave::{RowId, Wave, row, slot},
};

/// The destination's place among the operands that M0 can enable.
pub(super) const DESTINATION: usize = 3;

/// Which bits of M0 add to a register's number.
#[derive(Clone, Copy)]
enum Index {
    /// The low byte, if M0 enables this operand.
    Operand(usize),
    Whole,
    TenBitsFrom(u32),
}

fn indexed(wave: &Wave, first: RowId, dwords: u8, index: Index) -> Result<RowId, FaultKind> {
    let m0 = wave.scalar(slot::M0);
    let offset = match index {
        Index::Operand(operand) => (m0 >> (12 + operand) & 1) * (m0 & 0xff),
        Index::Whole => m0,
        Index::TenBitsFrom(bit) => m0 >> bit & 0x3ff,
    };
    let last = u64::from(first - row::V0) + u64::from(offset) + u64::from(dwords) - 1;
    if last < wave.vgpr_count().into() {
        Ok(first + offset as RowId)
    } else {
        Err(FaultKind::RegisterOutOfRange { register: format!("v{last}"), allotted: wave.vgpr_count() })
    }
}

/// Copies whole rows between `held` and the indexed registers.
fn transfer(e: &mut Emitter, first: RowId, held: RowId, dwords: u8, index: Index, is_write: bool) {
    e.action(move |wave, cx| {
        let register = match indexed(wave, first, dwords, index) {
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
    transfer(e, first, held, kind.dwords(), Index::Operand(operand), false);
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
    transfer(e, first, held, kind.dwords(), Index::Operand(DESTINATION), false);
    write(e, held)?;
    transfer(e, first, held, kind.dwords(), Index::Operand(DESTINATION), true);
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

pub(super) fn move_relative(e: &mut Emitter, inst: &Inst, indexed: Indexed) -> Lowered {
    let (from, to) = match indexed {
        Indexed::Source => (Some(Index::Whole), None),
        Indexed::Destination => (None, Some(Index::Whole)),
        Indexed::Both => (Some(Index::Whole), Some(Index::Whole)),
        Indexed::Each => (Some(Index::TenBitsFrom(0)), Some(Index::TenBitsFrom(16))),
    };
    let is_modified = inst.operands().any(|(_, operand)| operand.neg || operand.abs);
    if is_modified || inst.has_dpp() {
        return Err(FaultKind::Unsupported(format!("the modifiers in `{inst}`")));
    }
    let [mut source, ..] = sources(e, inst, [Kind::Int32, Kind::None, Kind::None])?;
    let dst = e.rows_of(inst, Role::Dst, 1)?;
    let read = e.temporary(1)?;
    let written = e.temporary(1)?;
    let old = e.temporary(1)?;
    if let Some(from) = from {
        let first = e.rows_of(inst, Role::Src0, 1)?;
        transfer(e, first, read, 1, from, false);
        source = Arg::Row(read);
    }
    let Some(to) = to else { return steps::copy(e, dst, source, 1) };
    transfer(e, dst, written, 1, to, false);
    let swapped = from.filter(|_| inst.opcode().verb() == Some(Verb::Swap));
    if swapped.is_some() {
        steps::copy(e, old, Arg::Row(written), 1)?;
    }
    steps::copy(e, written, source, 1)?;
    transfer(e, dst, written, 1, to, true);
    if let Some(from) = swapped {
        let first = e.rows_of(inst, Role::Src0, 1)?;
        steps::copy(e, read, Arg::Row(old), 1)?;
        transfer(e, first, read, 1, from, true);
    }
    Ok(())
}
