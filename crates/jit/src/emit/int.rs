//! The instructions for integers.

use iced_x86::{Code as Opcode, Register};

use crate::{
    assembler::{Address, Operand},
    graph::{Class, Id, Node, Operation},
    int::IntOperation,
    registers::{Registers, loading, named},
};

/// In the order of [`Condition`](crate::Condition).
const SETS: [Opcode; 10] = [
    Opcode::Sete_rm8,
    Opcode::Setne_rm8,
    Opcode::Setb_rm8,
    Opcode::Setae_rm8,
    Opcode::Seta_rm8,
    Opcode::Setbe_rm8,
    Opcode::Setl_rm8,
    Opcode::Setge_rm8,
    Opcode::Setg_rm8,
    Opcode::Setle_rm8,
];

/// For 32 and then 64 bits, with a register and with a constant as the second source.
#[rustfmt::skip]
fn opcodes(operation: IntOperation) -> [[Opcode; 2]; 2] {
    use Opcode::*;
    match operation {
        IntOperation::Add => [[Add_r32_rm32, Add_rm32_imm32], [Add_r64_rm64, Add_rm64_imm32]],
        IntOperation::Subtract => [[Sub_r32_rm32, Sub_rm32_imm32], [Sub_r64_rm64, Sub_rm64_imm32]],
        IntOperation::And => [[And_r32_rm32, And_rm32_imm32], [And_r64_rm64, And_rm64_imm32]],
        IntOperation::Or => [[Or_r32_rm32, Or_rm32_imm32], [Or_r64_rm64, Or_rm64_imm32]],
        IntOperation::Xor => [[Xor_r32_rm32, Xor_rm32_imm32], [Xor_r64_rm64, Xor_rm64_imm32]],
        IntOperation::Multiply => [[Imul_r32_rm32, INVALID], [Imul_r64_rm64, INVALID]],
        IntOperation::ShiftLeft => [[VEX_Shlx_r32_rm32_r32, Shl_rm32_imm8], [VEX_Shlx_r64_rm64_r64, Shl_rm64_imm8]],
        IntOperation::ShiftRight => [[VEX_Shrx_r32_rm32_r32, Shr_rm32_imm8], [VEX_Shrx_r64_rm64_r64, Shr_rm64_imm8]],
        IntOperation::ShiftRightSigned => [[VEX_Sarx_r32_rm32_r32, Sar_rm32_imm8], [VEX_Sarx_r64_rm64_r64, Sar_rm64_imm8]],
        IntOperation::Deposit => [[VEX_Pdep_r32_r32_rm32, INVALID], [VEX_Pdep_r64_r64_rm64, INVALID]],
    }
}

/// Sets the flags.
pub(super) fn compare(r: &mut Registers, a: Id, b: Id, is_wide: bool) {
    let (class, opcodes) = if is_wide {
        (Class::Wide, [Opcode::Cmp_r64_rm64, Opcode::Cmp_rm64_imm32])
    } else {
        (Class::Word, [Opcode::Cmp_r32_rm32, Opcode::Cmp_rm32_imm32])
    };
    let (opcode, operands) = match r.constant(b).and_then(|value| Operand::constant(value, is_wide)) {
        Some(constant) => (opcodes[1], [r.source(a, class, false), constant]),
        None => (opcodes[0], [named(class, r.number(a)).into(), r.source(b, class, false)]),
    };
    r.assembler.emit(opcode, &operands);
}

fn arithmetic(r: &mut Registers, id: Id, operation: IntOperation, class: Class, [a, b, _]: [Id; 3]) {
    let is_wide = class == Class::Wide;
    let [with_register, with_constant] = opcodes(operation)[usize::from(is_wide)];
    let constant = r.constant(b).filter(|_| with_constant != Opcode::INVALID).and_then(|value| {
        if operation.is_shift() { Some(Operand::byte(value as u8)) } else { Operand::constant(value, is_wide) }
    });
    if constant.is_none() && (operation.is_shift() || operation == IntOperation::Deposit) {
        let sources = [a, b].map(|source| named(class, r.number(source)).into());
        let result = named(class, r.result(id, &[a, b])).into();
        return r.assembler.emit(with_register, &[result, sources[0], sources[1]]);
    }
    let second = constant.unwrap_or_else(|| r.source(b, class, false));
    let result = named(class, r.result_from(id, a)).into();
    r.assembler.emit(if constant.is_some() { with_constant } else { with_register }, &[result, second]);
}

/// Says whether the node is one of this module's.
pub(super) fn emit(r: &mut Registers, id: Id, node: &Node) -> bool {
    let class = node.class;
    let [a, b, c] = node.sources;
    let word = |number| named(Class::Word, number).into();
    let wide = |number| named(Class::Wide, number).into();
    match node.operation {
        Operation::Int(operation) => arithmetic(r, id, operation, class, node.sources),
        Operation::Compare(condition, is_wide) => {
            compare(r, a, b, is_wide);
            let number = r.result(id, &[a, b]);
            // The four high-byte registers come between.
            let byte = (Register::AL + u32::from(if number < 4 { number } else { number + 4 })).into();
            r.assembler.emit(SETS[condition as usize], &[byte]);
            r.assembler.emit(Opcode::Movzx_r32_rm8, &[word(number), byte]);
        }
        Operation::Select => {
            let tested = word(r.number(a));
            let set = r.source(b, class, false);
            r.assembler.emit(Opcode::Test_rm32_r32, &[tested, tested]);
            let result = named(class, r.result_from(id, c)).into();
            let opcode = if class == Class::Wide { Opcode::Cmovne_r64_rm64 } else { Opcode::Cmovne_r32_rm32 };
            r.assembler.emit(opcode, &[result, set]);
        }
        Operation::Low | Operation::High => {
            let is_high = node.operation == Operation::High;
            if let Some(at) = r.only_in_memory(a) {
                let half = Address { offset: at.offset + 4 * i64::from(is_high), ..at };
                let result = r.result(id, &[]);
                r.assembler.emit(loading(Class::Word), &[word(result), half.into()]);
            } else if is_high {
                let result = r.result_from(id, a);
                r.assembler.emit(Opcode::Shr_rm64_imm8, &[wide(result), Operand::byte(32)]);
            } else {
                let source = r.number(a);
                let result = r.result(id, &[a]);
                r.assembler.emit(loading(Class::Word), &[word(result), word(source)]);
            }
        }
        Operation::Join if b == Id::NONE => drop(r.result_from(id, a)),
        Operation::Join => {
            let low = r.number(a);
            let high = r.number(b);
            let result = r.result(id, if a == b { &[] } else { &node.sources[1..2] });
            // The upper half of a word's register is clear, so this rotation is a shift.
            r.assembler.emit(Opcode::VEX_Rorx_r64_rm64_imm8, &[wide(result), wide(high), Operand::byte(32)]);
            r.assembler.emit(Opcode::Or_r64_rm64, &[wide(result), wide(low)]);
        }
        Operation::SignExtend => {
            let source = r.source(a, Class::Word, false);
            let result = r.result(id, &[a]);
            r.assembler.emit(Opcode::Movsxd_r64_rm32, &[wide(result), source]);
        }
        Operation::Load(_, offset) if class == Class::Word => {
            let from = Address::new(named(Class::Wide, r.number(a)), offset);
            let result = r.result(id, &[a]);
            r.assembler.emit(loading(class), &[word(result), from.into()]);
        }
        _ => return false,
    }
    true
}
