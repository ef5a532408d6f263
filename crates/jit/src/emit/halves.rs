//! The instructions for eight lanes.

use iced_x86::{Code as Opcode, OpKind, Register};

use super::lanes::{self, first_lane, plain, pointed_at};
use crate::{
    Shape,
    assembler::{Address, Assembler, Operand},
    graph::{Class, Id, Node, Operation},
    registers::{Registers, named},
};

const SPLAT: Opcode = Opcode::VEX_Vpbroadcastd_ymm_xmmm32;
const REGISTER_ONLY: [Opcode; 3] =
    [Opcode::VEX_Vpslld_ymm_ymm_imm8, Opcode::VEX_Vpsrld_ymm_ymm_imm8, Opcode::VEX_Vpsrad_ymm_ymm_imm8];

fn load(shape: Shape) -> Opcode {
    match shape {
        Shape::Dwords => Opcode::VEX_Vmovdqu_ymm_ymmm256,
        Shape::U16 => Opcode::VEX_Vpmovzxwd_ymm_xmmm128,
        Shape::I16 => Opcode::VEX_Vpmovsxwd_ymm_xmmm128,
        Shape::U8 => Opcode::VEX_Vpmovzxbd_ymm_xmmm64,
        Shape::I8 => Opcode::VEX_Vpmovsxbd_ymm_xmmm64,
    }
}

fn low_part(number: u8) -> Operand {
    (Register::XMM0 + u32::from(number)).into()
}

/// Writes `some`, which the jump `if_all` passes over on its way to the one instruction that is given.
fn all_or_some(
    assembler: &mut Assembler,
    if_all: Opcode,
    (opcode, operands): (Opcode, [Operand; 2]),
    some: impl FnOnce(&mut Assembler),
) {
    let to_all = assembler.jump(if_all);
    some(assembler);
    let to_end = assembler.jump(Opcode::Jmp_rel32_64);
    assembler.land(to_all);
    assembler.emit(opcode, &operands);
    assembler.land(to_end);
}

/// A masked store is very slow on AMD's CPUs, so it is kept for masks that are neither full nor empty.
fn store_dwords(r: &mut Registers, to: Address, value: Id, mask: Id) {
    const STORE: Opcode = Opcode::VEX_Vmovdqu_ymmm256_ymm;
    let value = r.register(value);
    if mask == Id::NONE {
        return r.assembler.emit(STORE, &[to.into(), value]);
    }
    let mask = r.register(mask);
    let ones = r.assembler.ones();
    r.assembler.emit(Opcode::VEX_Vtestps_ymm_ymmm256, &[mask, ones.into()]);
    let if_none = r.assembler.jump(Opcode::Je_rel32_64);
    all_or_some(&mut r.assembler, Opcode::Jb_rel32_64, (STORE, [to.into(), value]), |assembler| {
        assembler.emit(Opcode::VEX_Vmaskmovps_m256_ymm_ymm, &[to.into(), mask, value]);
    });
    r.assembler.land(if_none);
}

/// The value is packed already, and the mask is a word. AVX2 has no masked store of less than a dword.
fn store_packed(r: &mut Registers, to: Address, shape: Shape, value: Id, mask: Id) {
    let (bytes, whole, one_lane) = match shape {
        Shape::U8 | Shape::I8 => (1, Opcode::VEX_Vmovq_xmmm64_xmm, Opcode::VEX_Vpextrb_r32m8_xmm_imm8),
        _ => (2, Opcode::VEX_Vmovdqu_xmmm128_xmm, Opcode::VEX_Vpextrw_r32m16_xmm_imm8),
    };
    let value = low_part(r.number(value));
    if mask == Id::NONE {
        return r.assembler.emit(whole, &[to.into(), value]);
    }
    let mask = r.register(mask);
    let bits = |bits| Operand::Immediate(OpKind::Immediate32, bits);
    r.assembler.emit(Opcode::Cmp_rm32_imm32, &[mask, bits(0xff)]);
    all_or_some(&mut r.assembler, Opcode::Je_rel32_64, (whole, [to.into(), value]), |assembler| {
        for lane in 0..8 {
            assembler.emit(Opcode::Test_rm32_imm32, &[mask, bits(1 << lane)]);
            let if_inactive = assembler.jump(Opcode::Je_rel32_64);
            let at = Address { offset: to.offset + bytes * i64::from(lane), ..to };
            assembler.emit(one_lane, &[at.into(), value, Operand::byte(lane)]);
            assembler.land(if_inactive);
        }
    });
}

pub(super) fn emit(r: &mut Registers, id: Id, node: &Node) {
    let [a, b, c] = node.sources;
    match node.operation {
        Operation::Load(shape, offset) => {
            let from = pointed_at(r, a, offset).into();
            plain(r, id, node, shape.map_or(SPLAT, load), &[from]);
        }
        Operation::Store(shape, offset) => match (pointed_at(r, a, offset), shape) {
            (to, Shape::Dwords) => store_dwords(r, to, b, c),
            (to, _) => store_packed(r, to, shape, b, c),
        },
        Operation::Splat => match r.source(a, Class::Word, false) {
            source @ Operand::Memory(_) => plain(r, id, node, SPLAT, &[source]),
            source => {
                let number = r.result(id, &[]);
                r.assembler.emit(Opcode::VEX_Vmovd_xmm_rm32, &[low_part(number), source]);
                r.assembler.emit(SPLAT, &[named(Class::Half, number).into(), low_part(number)]);
            }
        },
        Operation::SplatFirst => {
            let source = first_lane(r, a);
            plain(r, id, node, SPLAT, &[source]);
        }
        Operation::FirstLane => match first_lane(r, a) {
            source @ Operand::Memory(_) => plain(r, id, node, Opcode::Mov_r32_rm32, &[source]),
            source => plain(r, id, node, Opcode::VEX_Vmovd_rm32_xmm, &[source]),
        },
        Operation::Vector(instruction) if REGISTER_ONLY.contains(&instruction.opcode) => {
            let sources = [r.register(a), Operand::byte(instruction.immediate.unwrap_or_default())];
            plain(r, id, node, instruction.opcode, &sources);
        }
        Operation::Blend => {
            let sources = [r.register(c), r.source(b, Class::Half, false), r.register(a)];
            plain(r, id, node, Opcode::VEX_Vblendvps_ymm_ymm_ymmm256_ymm, &sources);
        }
        Operation::ToHalves => {
            let source = r.register(a);
            let number = r.result(id, &[a]);
            r.assembler.emit(Opcode::VEX_Vcvtps2ph_xmmm128_ymm_imm8, &[low_part(number), source, Operand::byte(0)]);
            r.assembler.emit(load(Shape::U16), &[named(Class::Half, number).into(), low_part(number)]);
        }
        Operation::FromHalves => {
            let packed = first_lane(r, a);
            plain(r, id, node, Opcode::VEX_Vcvtph2ps_ymm_xmmm128, &[packed]);
        }
        _ => lanes::emit(r, id, node),
    }
}
