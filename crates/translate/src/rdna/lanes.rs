//! Moving data between the rows and the halves of a wave64, which RDNA's DPP cannot do.

use wavetank_backend::ir::{Arg, Op};
use wavetank_isa::{Field, Opcode, Role};

use crate::{
    emitter::Emitter,
    operands::*,
    rules::lanes::{lane_number, pull},
};

/// In each row, lane `n` reads the lane that `source` gives: of its own row, or with `crosses` of the neighbouring one.
pub(super) fn permuted(e: &mut Emitter, value: Arg, crosses: bool, source: impl Fn(u32) -> u32) -> Arg {
    let [low, high] = [0, 8].map(|first| imm((0..8).map(|lane| source(first + lane) << (4 * lane)).sum()));
    let low = e.in_sgpr(low);
    let result = e.vgprs(1);
    let args = [(Role::Dst, result), (Role::Src0, value), (Role::Src1, low), (Role::Src2, high)];
    e.native(if crosses { Opcode::VPermlanex16B32 } else { Opcode::VPermlane16B32 }, None, &args, &[]);
    result
}

fn other_half(e: &mut Emitter, value: Arg) -> Arg {
    let result = e.vgprs(1);
    e.native(Opcode::VPermlane64B32, None, &[(Role::Dst, result), (Role::Src0, value)], &[]);
    result
}

pub(crate) fn exchanged_rows(e: &mut Emitter, value: Arg, distance: u8) -> Arg {
    let value = if distance & 1 != 0 { permuted(e, value, true, |lane| lane) } else { value };
    if distance & 2 != 0 { other_half(e, value) } else { value }
}

/// Whether a DPP control is one of those that reach beyond a row.
pub(super) fn is_wide(control: u32) -> bool {
    matches!(control, 0x130..=0x13f | 0x142 | 0x143)
}

/// A move with such a control.
pub(super) fn wide_move(e: &mut Emitter, op: &Op) {
    let (source, having): (fn(usize) -> usize, u64) = match field(op, Field::DppCtrl) {
        0x130 => (|lane| lane + 1, u64::MAX >> 1),
        0x134 => (|lane| lane + 1, u64::MAX),
        0x138 => (|lane| lane + 63, u64::MAX << 1),
        0x13c => (|lane| lane + 63, u64::MAX),
        0x142 => (|lane| lane / 16 * 16 + 63, u64::MAX << 16),
        0x143 => (|_| 31, u64::MAX << 32),
        _ => return e.refuse("its lane permutation is reserved"),
    };
    let lanes = |e: &mut Emitter, bits: u64| {
        let mask = e.sgprs(2);
        dwords(mask).zip([bits, bits >> 32]).for_each(|(half, bits)| e.copy(half, imm(bits as u32)));
        mask
    };
    let is_enabled =
        |&lane: &usize| field_bit(op, Field::RowMask, lane / 16) && field_bit(op, Field::BankMask, lane / 4 % 4);
    let enabled: u64 = (0..64).filter(is_enabled).map(|lane| 1 << lane).sum();
    let dst = arg(op, Role::Dst);
    let mut value = pull(e, arg(op, Role::Src0), source);
    let written = if field(op, Field::BoundCtrl) != 0 {
        let having = lanes(e, having);
        value = e.select(having, value, imm(0));
        lanes(e, enabled)
    } else {
        // An inactive lane gives zero.
        let is_active = pull(e, imm(1), source);
        let is_active = e.mask(Opcode::VCmpNeU32, &[imm(0), is_active]);
        let possible = lanes(e, enabled & having);
        e.mask(Opcode::SAndB64, &[is_active, possible])
    };
    e.set(dst, Opcode::VCndmaskB32, &[dst, value, written]);
}

/// RDNA3 permutes each half of a wave64 by itself.
pub(crate) fn pull_across_halves(e: &mut Emitter, op: &Op) {
    let address = arg(op, Role::Addr);
    let data = arg(op, Role::Data0);
    let offset = field(op, Field::Offset);
    let active = (!e.is_whole_wave()).then(|| e.mask(Opcode::SMovB64, &[EXEC]));
    let address = if offset == 0 { address } else { e.value(Opcode::VAddU32, &[imm(offset), address]) };
    let [near, far] = e.whole_wave(|e| {
        let [data, address] =
            [data, address].map(|value| active.map_or(value, |active| e.select(active, value, imm(0))));
        [data, other_half(e, data)].map(|data| {
            let result = e.vgprs(1);
            e.native(
                Opcode::DsBpermuteB32,
                None,
                &[(Role::Dst, result), (Role::Addr, address), (Role::Data0, data)],
                &[],
            );
            result
        })
    });
    let lane = lane_number(e);
    let source = e.value(Opcode::VBfeU32, &[address, imm(2), imm(6)]);
    let distance = e.value(Opcode::VXorB32, &[source, lane]);
    let is_far = e.mask(Opcode::VCmpLeU32, &[imm(32), distance]);
    e.set(arg(op, Role::Dst), Opcode::VCndmaskB32, &[near, far, is_far]);
}

/// No lane can push nowhere, so the lanes push one at a time. The highest comes last, and wins.
pub(crate) fn push_across_halves(e: &mut Emitter, op: &Op) {
    let address = e.value(Opcode::VAddU32, &[imm(field(op, Field::Offset)), arg(op, Role::Addr)]);
    let targets = e.value(Opcode::VBfeU32, &[address, imm(2), imm(6)]);
    let result = e.value(Opcode::VMovB32, &[imm(0)]);
    let waiting = e.mask(Opcode::SMovB64, &[EXEC]);
    let again = e.label();
    e.unless(Opcode::SCbranchExecz, |e| {
        e.place(again);
        let lane = e.scalar(Opcode::SFf1I32B64, &[waiting]);
        let [target, value] =
            [targets, arg(op, Role::Data0)].map(|register| e.scalar(Opcode::VReadlaneB32, &[register, lane]));
        e.native(Opcode::VWritelaneB32, None, &[(Role::Dst, result), (Role::Src0, value), (Role::Src1, target)], &[]);
        e.set(waiting, Opcode::SBitset0B64, &[lane]);
        e.compare(Opcode::SCmpLgU64, waiting, wide(0, 2));
        e.branch(Opcode::SCbranchScc1, again);
    });
    e.copy(arg(op, Role::Dst), result);
}
