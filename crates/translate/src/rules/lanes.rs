//! Moving data between lanes. A *row* is 16 lanes.

use wavetank_backend::ir::{Arg, Op};
use wavetank_isa::{Field, Opcode, Role};

use super::modifiers::dpp_move;
use crate::{
    emitter::{Emitter, Known},
    operands::*,
    rdna,
};

const EVERY_ROW: u8 = 15;
/// The DPP control that leaves each lane where it is.
const IN_PLACE: i32 = 0xe4;
/// The swizzle that exchanges neighbouring rows.
const SWAP_16: i32 = 0x401f;

pub(crate) fn lane_number(e: &mut Emitter) -> Arg {
    e.remembered(Known::LaneNumber, |e| {
        let low = e.value(Opcode::VMbcntLoU32B32, &[imm(u32::MAX), imm(0)]);
        e.value(Opcode::VMbcntHiU32B32, &[imm(u32::MAX), low])
    })
}

/// Four times the sum of `weights`, over the set bits of the lane's number.
fn lane_address(e: &mut Emitter, weights: [u8; 6]) -> Arg {
    e.remembered(Known::LaneSum(weights), |e| {
        let lane = lane_number(e);
        let mut sum = imm(0);
        let mut first = 0;
        for run in weights.chunk_by(|&a, &b| 2 * a % 64 == b) {
            if run[0] != 0 {
                let bits = e.value(Opcode::VBfeU32, &[lane, imm(first), imm(run.len() as u32)]);
                sum = e.value(Opcode::VMadU32U24, &[bits, imm(4 * u32::from(run[0])), sum]);
            }
            first += run.len() as u32;
        }
        e.in_vgprs(sum)
    })
}

/// What `value` holds in the lane that `source` gives for each lane, or zero if that one is inactive. Each bit of a
/// lane's number must add its own amount to the source's.
pub(crate) fn pull(e: &mut Emitter, value: Arg, source: impl Fn(usize) -> usize) -> Arg {
    let first = source(0) % 64;
    let weights: [u8; 6] = std::array::from_fn(|bit| ((source(1 << bit) + 64 - first) % 64) as u8);
    let sum = |lane: usize| (0..6).map(|bit| (lane >> bit & 1) * usize::from(weights[bit])).sum::<usize>();
    if (0..64).any(|lane| (first + sum(lane)) % 64 != source(lane) % 64) {
        e.refuse("its lanes cannot be gathered");
    }
    let address = lane_address(e, weights);
    let value = e.in_vgprs(value);
    let result = e.vgprs(1);
    let args = [(Role::Dst, result), (Role::Addr, address), (Role::Data0, value)];
    e.emit(Opcode::DsBpermuteB32, None, &args, &[(Field::Offset, 4 * first as i32)]);
    result
}

/// `value` with each row's number changed by an exclusive or with `distance`. All lanes must be active.
fn exchanged_rows(e: &mut Emitter, value: Arg, distance: u8) -> Arg {
    let value = e.in_vgprs(value);
    match distance {
        0 => value,
        _ if e.host.has(Opcode::VPermlane64B32) => rdna::lanes::exchanged_rows(e, value, distance),
        1 => {
            let result = e.vgprs(1);
            e.emit(
                Opcode::DsSwizzleB32,
                None,
                &[(Role::Dst, result), (Role::Addr, value)],
                &[(Field::Offset, SWAP_16)],
            );
            result
        }
        _ => pull(e, value, |lane| lane ^ (16 * usize::from(distance))),
    }
}

/// Copies the active lanes of the rows that are set in `rows`.
fn copy_rows(e: &mut Emitter, dst: Arg, source: Arg, rows: u8) {
    if rows == EVERY_ROW {
        return e.copy(dst, source);
    }
    dpp_move(e, dst, source, &[(Field::DppCtrl, IN_PLACE), (Field::RowMask, rows.into()), (Field::BankMask, 15)]);
}

/// For each row of a register, the register and the row that it comes from. `None` is zeros.
pub(crate) type Rows = [Option<(Arg, u8)>; 4];

/// Fills each dword of `dst`, which overlaps no source, with the rows that are wanted there. All lanes must be active.
pub(crate) fn gather_into(e: &mut Emitter, dst: Arg, wanted: &[Rows]) {
    let motion = |rows: &Rows, row: u8| rows[usize::from(row)].map(|(source, from)| (source, from ^ row));
    let mut motions = Vec::new();
    for (to, rows) in dwords(dst).zip(wanted) {
        if rows.contains(&None) {
            e.copy(to, imm(0));
        }
        for found in (0..4).filter_map(|row| motion(rows, row)) {
            motions.extend((!motions.contains(&found)).then_some(found));
        }
    }
    for (source, distance) in motions {
        let moved = exchanged_rows(e, source, distance);
        for (to, rows) in dwords(dst).zip(wanted) {
            let served: u8 =
                (0..4).filter(|&row| motion(rows, row) == Some((source, distance))).map(|row| 1 << row).sum();
            if served != 0 {
                copy_rows(e, to, moved, served);
            }
        }
    }
}

/// Consecutive registers with the rows that are wanted: the sources themselves, if they are that already.
pub(crate) fn gathered(e: &mut Emitter, wanted: &[Rows]) -> Arg {
    if let Some((first, _)) = wanted[0][0] {
        let whole = first.part(0, wanted.len() as u32);
        let is_aligned = wanted.len() == 1
            || whole.span().is_some_and(|(_, span)| match span.first.is_virtual() {
                true => {
                    e.virtuals.column(span.first).is_multiple_of(2)
                        && e.virtuals.column(span.first) + span.count <= e.virtuals.of(span.first).width
                }
                false => span.first.0 % 2 == 0,
            });
        if is_aligned
            && dwords(whole).zip(wanted).all(|(register, rows)| *rows == [0, 1, 2, 3].map(|row| Some((register, row))))
        {
            return whole;
        }
    }
    let dst = e.vgprs(wanted.len() as u32);
    gather_into(e, dst, wanted);
    dst
}

/// Exchanges the destination's odd rows, or odd halves, with the source's even ones. Inactive lanes are read, but not
/// written.
pub(super) fn swap_rows(e: &mut Emitter, op: &Op) {
    let (distance, odd) = if op.opcode() == Opcode::VPermlane16SwapB32 { (1, 0b1010) } else { (2, 0b1100) };
    let first = arg(op, Role::Dst);
    let second = arg(op, Role::Src0);
    if !has_lanes(second) {
        return e.refuse("its second operand is no vector register");
    }
    let [for_first, for_second] = e.whole_wave(|e| [second, first].map(|value| exchanged_rows(e, value, distance)));
    copy_rows(e, first, for_first, odd);
    copy_rows(e, second, for_second, EVERY_ROW ^ odd);
}
