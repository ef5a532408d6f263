//! The instructions for lanes and masks.

use iced_x86::{Code as Opcode, Register};

use crate::{
    Shape,
    assembler::{Address, Operand},
    graph::{Class, Id, Node, Operation},
    registers::{Registers, named},
};

const SPLAT: Opcode = Opcode::EVEX_Vpbroadcastd_zmm_k1z_xmmm32;

/// The load and the store.
fn moves(shape: Shape) -> [Opcode; 2] {
    use Opcode::*;
    match shape {
        Shape::Dwords => [EVEX_Vmovdqu32_zmm_k1z_zmmm512, EVEX_Vmovdqu32_zmmm512_k1z_zmm],
        Shape::U16 => [EVEX_Vpmovzxwd_zmm_k1z_ymmm256, EVEX_Vpmovdw_ymmm256_k1z_zmm],
        Shape::I16 => [EVEX_Vpmovsxwd_zmm_k1z_ymmm256, EVEX_Vpmovdw_ymmm256_k1z_zmm],
        Shape::U8 => [EVEX_Vpmovzxbd_zmm_k1z_xmmm128, EVEX_Vpmovdb_xmmm128_k1z_zmm],
        Shape::I8 => [EVEX_Vpmovsxbd_zmm_k1z_xmmm128, EVEX_Vpmovdb_xmmm128_k1z_zmm],
    }
}

/// The first dword of lanes.
pub(super) fn first_lane(r: &mut Registers, id: Id) -> Operand {
    match r.only_in_memory(id) {
        Some(at) => Address { is_broadcast: false, ..at }.into(),
        None => (Register::XMM0 + u32::from(r.number(id))).into(),
    }
}

pub(super) fn pointed_at(r: &mut Registers, pointer: Id, offset: i32) -> Address {
    Address::new(named(Class::Wide, r.number(pointer)), offset)
}

/// Emits an instruction whose result needs a register that no source had to keep.
pub(super) fn plain(r: &mut Registers, id: Id, node: &Node, opcode: Opcode, sources: &[Operand]) {
    let mut operands = [named(node.class, r.result(id, &node.sources)).into(); 4];
    operands[1..=sources.len()].copy_from_slice(sources);
    r.assembler.emit(opcode, &operands[..=sources.len()]);
}

pub(super) fn emit(r: &mut Registers, id: Id, node: &Node) {
    let [a, b, c] = node.sources;
    let plain = |r: &mut Registers, opcode, sources: &[Operand]| plain(r, id, node, opcode, sources);
    let mask = |r: &mut Registers, id| Operand::WriteMask(named(Class::Mask, r.number(id)));
    let pointed_at = |r: &mut Registers, offset| pointed_at(r, a, offset).into();
    match node.operation {
        Operation::Load(shape, offset) => {
            let from = pointed_at(r, offset);
            plain(r, shape.map_or(SPLAT, |shape| moves(shape)[0]), &[from]);
        }
        Operation::Store(shape, offset) => {
            let mut operands = vec![pointed_at(r, offset), r.register(b)];
            operands.extend((c != Id::NONE).then(|| mask(r, c)));
            r.assembler.emit(moves(shape)[1], &operands);
        }
        Operation::Splat => match r.source(a, Class::Word, false) {
            source @ Operand::Memory(_) => plain(r, SPLAT, &[source]),
            source => plain(r, Opcode::EVEX_Vpbroadcastd_zmm_k1z_r32, &[source]),
        },
        Operation::SplatFirst => {
            let source = first_lane(r, a);
            plain(r, SPLAT, &[source]);
        }
        Operation::FirstLane => match first_lane(r, a) {
            source @ Operand::Memory(_) => plain(r, Opcode::Mov_r32_rm32, &[source]),
            source => plain(r, Opcode::EVEX_Vmovd_rm32_xmm, &[source]),
        },
        Operation::Vector(instruction) => {
            let mut sources = Vec::from_iter((b != Id::NONE).then(|| r.register(a)));
            sources.push(r.source(if b == Id::NONE { a } else { b }, r.class(a), instruction.broadcasts));
            sources.extend(instruction.immediate.map(Operand::byte));
            plain(r, instruction.opcode, &sources);
        }
        Operation::Accumulate(instruction) => {
            let second = r.register(b);
            let third = r.source(c, node.class, instruction.broadcasts);
            let mut operands = vec![named(node.class, r.result_from(id, a)).into(), second, third];
            operands.extend(instruction.immediate.map(Operand::byte));
            r.assembler.emit(instruction.opcode, &operands);
        }
        Operation::Blend => {
            let sources = [r.register(c), r.source(b, Class::Lanes, true), mask(r, a)];
            plain(r, Opcode::EVEX_Vpblendmd_zmm_k1z_zmm_zmmm512b32, &sources);
        }
        Operation::ToHalves | Operation::FromHalves => {
            let source = r.register(a);
            let number = r.result(id, &[a]);
            let halves = (Register::YMM0 + u32::from(number)).into();
            let result = named(Class::Lanes, number).into();
            if node.operation == Operation::ToHalves {
                r.assembler.emit(Opcode::EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae, &[halves, source, Operand::byte(0)]);
                r.assembler.emit(moves(Shape::U16)[0], &[result, halves]);
            } else {
                r.assembler.emit(moves(Shape::U16)[1], &[halves, source]);
                r.assembler.emit(Opcode::EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae, &[result, halves]);
            }
        }
        Operation::Masks(opcode) => {
            let sources = [r.register(a), r.register(b)];
            plain(r, opcode, &sources);
        }
        Operation::MaskToInt(opcode) => {
            let source = r.register(a);
            plain(r, opcode, &[source]);
        }
        // No instruction on one group's mask looks above its sixteen bits.
        Operation::MaskOf(index) => match r.only_in_memory(a).filter(|_| index < 2 || r.class(a) == Class::Wide) {
            Some(at) => {
                plain(
                    r,
                    Opcode::VEX_Kmovw_kr_km16,
                    &[Address { offset: at.offset + 2 * i64::from(index), ..at }.into()],
                );
            }
            None => {
                let source = named(Class::Wide, r.number(a));
                let result = named(Class::Mask, r.result(id, &[])).into();
                r.assembler.emit(Opcode::VEX_Kmovq_kr_r64, &[result, source.into()]);
                if index > 0 {
                    r.assembler.emit(Opcode::VEX_Kshiftrq_kr_kr_imm8, &[result, result, Operand::byte(16 * index)]);
                }
            }
        },
        operation => unreachable!("{operation:?} is emitted elsewhere"),
    }
}
