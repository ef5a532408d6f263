//! Loads into LDS, and transposing reads from it.

use wavetank_backend::ir::{Arg, Op};
use wavetank_isa::{Access, Class, Counter, Direction, Field, Form, Opcode, Role, Space, Unit};

use super::lanes::{lane_number, pull};
use crate::{emitter::Emitter, operands::*, virtual_lds::Reach};

/// The bits of M0 that say where a load into LDS goes.
const DESTINATION: u32 = 0x3_fffc;

fn loaded_dwords(op: &Op) -> u32 {
    access_of(op).bytes().div_ceil(4)
}

/// Whether the host can make this load into LDS itself.
pub(super) fn is_native(e: &Emitter, op: &Op) -> bool {
    !e.reencodes() && e.lds == Reach::Real && loaded_dwords(op) == 1
}

/// Loads into registers and stores from there. That ends before the next instruction, and so before any wait for it.
pub(super) fn through_registers(e: &mut Emitter, op: &Op) {
    let count = loaded_dwords(op);
    let data = e.vgprs(count);
    let offset = field(op, Field::Offset);
    let args: Vec<_> = op.args().chain([(Role::Dst, data)]).collect();
    let fields: Vec<_> = op.inst().fields().filter(|&(field, _)| field != Field::Lds).collect();
    let plain = Class::Access(Access { form: Form::Plain, ..access_of(op) });
    let Some(load) = Opcode::find(Unit::VectorMemory, plain) else {
        return e.refuse("no load into registers is like it");
    };
    e.emit(load, None, &args, &fields);
    let mut start = e.scalar(Opcode::SAndB32, &[M0, imm(DESTINATION)]);
    if offset != 0 {
        start = e.scalar(Opcode::SAddU32, &[start, imm(offset)]);
    }
    let lane = lane_number(e);
    let address = e.value(Opcode::VLshlAddU32, &[lane, imm(if count == 1 { 2 } else { 4 }), start]);
    e.emit(
        moving(Unit::Lds, Direction::Store, Space::Lds, data),
        None,
        &[(Role::Addr, address), (Role::Data0, data)],
        &[],
    );
    let in_memory = [(Counter::Store, 0)].into_iter().filter(|_| e.lds != Reach::Real);
    e.wait(in_memory.chain((e.lds != Reach::Virtual).then_some((Counter::Lds, 0))).collect::<Vec<_>>());
}

/// The 16 lanes of a row read a matrix of 16 columns, row after row, and each then gets one column. The manual requires
/// that all lanes be active.
pub(super) fn transposed(e: &mut Emitter, op: &Op) {
    let dst = arg(op, Role::Dst);
    let bits = u32::from(access_of(op).item_bits);
    let count = 32 * width(dst) / bits;
    let loaded = e.vgprs(width(dst));
    let args = [(Role::Dst, loaded), (Role::Addr, arg(op, Role::Addr))];
    e.emit(moving(Unit::Lds, Direction::Load, Space::Lds, dst), None, &args, &set_fields(op, &[Field::Offset]));
    e.knowing_whole_wave(|e| {
        // A lane's column is at the same bit in every lane that it reads.
        let lane = lane_number(e);
        let item = e.value(Opcode::VAndB32, &[imm(count - 1), lane]);
        let start = e.value(Opcode::VMulU32U24, &[imm(bits), item]);
        let is_from: Vec<Arg> =
            (1..width(dst)).map(|index| e.mask(Opcode::VCmpLeU32, &[imm(32 * index), start])).collect();
        let choose = |e: &mut Emitter, words: &[Arg]| {
            words[1..].iter().zip(&is_from).fold(words[0], |earlier, (&word, &mask)| e.select(mask, word, earlier))
        };
        let mut result: Vec<Option<Arg>> = vec![None; width(dst) as usize];
        for index in 0..count {
            let source = |lane: usize| lane / 16 * 16 + (16 * index as usize + lane % 16) / count as usize;
            let words: Vec<Arg> = dwords(loaded).map(|word| pull(e, word, source)).collect();
            let word = choose(e, &words);
            let value = if 32 % bits == 0 {
                e.value(Opcode::VBfeU32, &[word, start, imm(bits)])
            } else {
                let next = choose(e, &words[1..]);
                let aligned = e.value(Opcode::VAlignbitB32, &[next, word, start]);
                e.value(Opcode::VAndB32, &[imm((1 << bits) - 1), aligned])
            };
            super::small_floats::append(e, &mut result, value, index * bits, bits);
        }
        dwords(dst).zip(result.into_iter().flatten()).for_each(|(to, word)| e.copy(to, word));
    });
}
