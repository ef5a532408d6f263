//! SDWA and DPP, as steps before and after the plain instruction.

use wavetank_backend::ir::{Arg, Op};
use wavetank_isa::{Element, Encoding, Field, Opcode, Operand, Role};

use crate::{emitter::Emitter, operands::*};

const WHOLE: u32 = 6;
const SIGN_EXTEND: u32 = 1;
const PRESERVE: u32 = 2;
const ALL_ROWS: i32 = 15;
const DPP_FIELDS: [Field; 4] = [Field::DppCtrl, Field::RowMask, Field::BankMask, Field::BoundCtrl];

/// Writes `op`, or the operation `opcode` in its place, with some operands changed and with no SDWA or DPP.
pub(crate) fn emit_plain(e: &mut Emitter, op: &Op, opcode: Opcode, changes: &[(Role, Arg)]) {
    let changed = |(role, arg): (Role, Arg)| {
        (role, changes.iter().find(|&&(changed, _)| changed == role).map_or(arg, |&(_, replacement)| replacement))
    };
    let fields = set_fields(op, &[Field::Clamp, Field::Omod]);
    e.emit(opcode, None, &op.args().map(changed).collect::<Vec<_>>(), &fields);
}

/// The offset and the width of a selection.
fn selection(e: &mut Emitter, op: &Op, name: Field) -> (u32, u32) {
    match op.inst().field(name).map_or(WHOLE, |code| code as u32) {
        byte @ 0..4 => (8 * byte, 8),
        word @ 4..WHOLE => (16 * (word - 4), 16),
        other => {
            if other != WHOLE {
                e.refuse("it selects a reserved part");
            }
            (0, 32)
        }
    }
}

fn extract(e: &mut Emitter, value: Arg, (offset, bits): (u32, u32), is_signed: bool) -> Arg {
    e.value(if is_signed { Opcode::VBfeI32 } else { Opcode::VBfeU32 }, &[value, imm(offset), imm(bits)])
}

pub(crate) fn without_sdwa(e: &mut Emitter, op: &Op) {
    if matches!(element(op, Role::Src0), Element::Fp8 | Element::Bf8) {
        // These conversions heed only a selection of their own width.
        let (offset, bits) = selection(e, op, Field::Src0Sel);
        let dst = arg(op, Role::Dst);
        let source = e.bits_of(op, Role::Src0);
        let source = extract(e, source, (if bits == 8 * width(dst) { offset } else { 0 }, 16), false);
        return e.set(dst, op.opcode(), &[source]);
    }
    let mut changes = Vec::new();
    for (role, name) in [(Role::Src0, Field::Src0Sel), (Role::Src1, Field::Src1Sel)] {
        let (Some(source), part) = (op.arg(role), selection(e, op, name)) else { continue };
        let unextended = Arg { operand: Operand { sext: false, ..source.operand }, ..source };
        if part.1 == 32 {
            changes.push((role, unextended));
        } else {
            let whole = e.bits_of(op, role);
            changes.push((role, unextended.holding(extract(e, whole, part, source.operand.sext))));
        }
    }
    let (offset, bits) = selection(e, op, Field::DstSel);
    if bits == 32 {
        return emit_plain(e, op, op.opcode(), &changes);
    }
    let dst = arg(op, Role::Dst);
    let result = e.vgprs(1);
    let unused = field(op, Field::DstUnused);
    changes.push((Role::Dst, result));
    emit_plain(e, op, op.opcode(), &changes);
    if unused == PRESERVE {
        e.insert(dst, result, offset, bits);
    } else {
        let extended = extract(e, result, (0, bits), unused == SIGN_EXTEND);
        e.set(dst, Opcode::VLshlrevB32, &[imm(offset), extended]);
    }
}

/// A move with these DPP fields.
pub(crate) fn dpp_move(e: &mut Emitter, dst: Arg, source: Arg, fields: &[(Field, i32)]) {
    e.emit(Opcode::VMovB32, Some(Encoding::Dpp16), &[(Role::Dst, dst), (Role::Src0, source)], fields);
}

pub(crate) fn without_dpp(e: &mut Emitter, op: &Op) {
    let fields: Vec<_> = op.inst().fields().filter(|&(field, _)| DPP_FIELDS.contains(&field)).collect();
    let source = arg(op, Role::Src0);
    let permuted = e.vgprs(width(source));
    dwords(permuted).zip(dwords(source)).for_each(|(to, from)| dpp_move(e, to, from, &fields));
    let changes = [(Role::Src0, source.holding(permuted))];
    let has = |name, value| fields.contains(&(name, value));
    if has(Field::RowMask, ALL_ROWS) && has(Field::BankMask, ALL_ROWS) && has(Field::BoundCtrl, 1) {
        return emit_plain(e, op, op.opcode(), &changes);
    }
    // The same move of zeros shows which lanes are written.
    let zeros = e.value(Opcode::VMovB32, &[imm(0)]);
    let marks = e.value(Opcode::VMovB32, &[imm(1)]);
    dpp_move(e, marks, zeros, &fields);
    let written = e.mask(Opcode::VCmpEqU32, &[imm(0), marks]);
    e.keeping_exec(|e, _| {
        e.set_exec(written);
        emit_plain(e, op, op.opcode(), &changes);
    });
}
