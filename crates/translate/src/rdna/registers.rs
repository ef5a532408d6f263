//! The guest's vector and accumulation registers, folded into the host's one file or kept in scratch, and indexed.

use wavetank_backend::ir::{Arg, Class, Kind, Op};
use wavetank_isa::{
    Opcode, Role, Value, WaveSize,
    hazard::{self, AluCounter, Cure},
};

use crate::{emitter::Emitter, mode, operands::*, rules, scope::Place};

/// An operand that stands in temporaries while its instruction runs.
struct StandIn {
    role: Role,
    guest: Arg,
    temporaries: Arg,
    reads: bool,
    writes: bool,
}

fn place(e: &Emitter, register: Arg) -> Option<Place> {
    let (class, number) = register.span()?.1.first.numbered().filter(|&(class, _)| class != Class::Sgpr)?;
    Some(e.scope.place(class, number))
}

/// Moves a guest's registers to or from `temporaries`.
fn transfer(e: &mut Emitter, guest: Arg, temporaries: Arg, is_read: bool) {
    for (index, register) in (0..).zip(dwords(guest)) {
        let temporary = dword(temporaries, index);
        match place(e, register) {
            Some(Place::Vgpr(number)) => {
                let own = Arg::value(Value::Vgpr(number as u16), 1);
                if is_read { e.copy(temporary, own) } else { e.copy(own, temporary) }
            }
            Some(Place::Scratch(offset)) if index % 2 == 0 => {
                return e.scratch(is_read, temporaries.part(index, width(guest) - index), offset);
            }
            Some(Place::Scratch(offset)) => e.scratch(is_read, temporary, offset),
            None => {}
        }
    }
}

/// The same for registers that M0 is added to. M0 must hold nothing but the index.
fn transfer_indexed(e: &mut Emitter, guest: Arg, temporaries: Arg, is_read: bool) {
    for (register, temporary) in dwords(guest).zip(dwords(temporaries)) {
        let Some(Place::Vgpr(number)) = place(e, register) else { continue };
        let own = Arg::value(Value::Vgpr(number as u16), 1);
        if hazard::rules(e.host, WaveSize::Wave64).iter().any(|rule| rule.cure == Cure::Drain(AluCounter::VaVdst)) {
            // Padding cannot know which register this is.
            e.native_text(Opcode::SWaitAlu, "depctr_va_vdst(0)");
        }
        let (opcode, dst, source) =
            if is_read { (Opcode::VMovrelsB32, temporary, own) } else { (Opcode::VMovreldB32, own, temporary) };
        e.native(opcode, None, &[(Role::Dst, dst), (Role::Src0, source)], &[]);
    }
}

/// The operands of `op` that are indexed: a bit for each source, and then one for the destination.
fn indexed_operands(e: &mut Emitter, op: &Op) -> u32 {
    if !e.mode.may_have(mode::INDEXES) || !op.opcode().unit().is_vector_alu() {
        return 0;
    }
    let known = e.mode.field(mode::INDEXED_OPERANDS, 4).filter(|_| e.mode.bit(mode::INDEXES).is_some());
    let uses_m0 = op.args().any(|(_, arg)| plain(arg) == M0);
    if known.is_none() || op.crosses_lanes() || uses_m0 || op.kind() != Kind::Vector {
        e.refuse("its registers may be indexed, in a way that RDNA cannot follow");
    } else if e.scope.homeless_count() > 0 {
        e.refuse("its registers are indexed, and some of the kernel's have to live in scratch");
    }
    e.forbids_spills = true;
    known.unwrap_or(0)
}

pub(super) fn lower(e: &mut Emitter, op: &Op) {
    let indexed = indexed_operands(e, op);
    let is_indexed = |role| {
        SOURCES.iter().chain(&[Role::Dst]).position(|&other| other == role).is_some_and(|at| indexed >> at & 1 != 0)
    };
    let mut changes = Vec::new();
    let mut stand_ins = Vec::<StandIn>::new();
    op.uses(|used| {
        let Some((role, guest)) = used.role.and_then(|role| Some((role, plain(op.arg(role)?)))) else { return };
        let Some((first, last)) = place(e, guest).zip(place(e, dword(guest, width(guest) - 1))) else { return };
        let folded = match (first, last) {
            (Place::Vgpr(number), Place::Vgpr(_)) if !is_indexed(role) => {
                Arg::value(Value::Vgpr(number as u16), width(guest))
            }
            _ => {
                // Operands that were the same registers must stay so.
                let is_twin = |other: &&StandIn| {
                    place(e, other.guest) == Some(first) && width(other.guest) >= width(guest) && indexed == 0
                };
                let twin = stand_ins.iter().find(is_twin).map(|other| other.temporaries.part(0, width(guest)));
                let temporaries = twin.unwrap_or_else(|| e.vgprs(width(guest)));
                stand_ins.push(StandIn { role, guest, temporaries, reads: used.reads, writes: used.writes });
                temporaries
            }
        };
        changes.extend((folded != guest).then_some((role, folded)));
    });
    if changes.is_empty() {
        return rules::lower(e, op);
    }
    if indexed != 0 {
        e.set(M0, Opcode::SAndB32, &[M0, imm(0xff)]);
    }
    let transfer_all = |e: &mut Emitter, is_read: bool| {
        let each = |e: &mut Emitter| {
            for stand_in in stand_ins.iter().filter(|stand_in| if is_read { stand_in.reads } else { stand_in.writes }) {
                let transfer = if is_indexed(stand_in.role) { transfer_indexed } else { transfer };
                transfer(e, stand_in.guest, stand_in.temporaries, is_read);
            }
        };
        if op.crosses_lanes() && !stand_ins.is_empty() { e.whole_wave(each) } else { each(e) }
    };
    transfer_all(e, true);
    let folded = |role| {
        changes
            .iter()
            .find(|&&(changed, _)| changed == role)
            .map_or_else(|| arg(op, role), |&(_, replacement)| replacement)
    };
    let mut new = op.clone();
    if matches!(op.opcode(), Opcode::VAccvgprReadB32 | Opcode::VAccvgprWriteB32 | Opcode::VAccvgprMovB32) {
        e.set(folded(Role::Dst), Opcode::VMovB32, &[folded(Role::Src0)]);
    } else if let Err(error) = new.set_args(&changes) {
        e.refuse(error);
    } else {
        rules::lower(e, &new);
    }
    transfer_all(e, false);
}
