//! Getting an instruction's operands into the form that a rule needs, and its result back.

use wavetank_backend::ir::{Arg, Class, Op};
use wavetank_isa::{Element, Field, Opcode, Part, Rest, Role, Value};

use super::{Emitter, Known};
use crate::operands::*;

impl Emitter<'_> {
    /// What `compute` gives, which it is asked for only once in a stretch of code under one EXEC.
    pub fn remembered(&mut self, key: Known, compute: impl FnOnce(&mut Self) -> Arg) -> Arg {
        self.known.iter().find(|(known, _)| *known == key).map(|&(_, value)| value).unwrap_or_else(|| {
            let value = compute(self);
            // A long replacement must not hold many registers for values that are cheap to make again.
            if self.known.len() == 8 {
                self.known.remove(0);
            }
            self.known.push((key, value));
            value
        })
    }

    /// A scalar operand that is no literal.
    pub fn in_sgpr(&mut self, arg: Arg) -> Arg {
        let Value::Literal(bits) = arg.operand.value else { return arg };
        self.remembered(Known::Scalar(bits), |e| e.scalar(Opcode::SMovB32, &[arg]))
    }

    /// The value of a register operand, or of a 32-bit constant, in vector registers.
    pub fn in_vgprs(&mut self, arg: Arg) -> Arg {
        match arg.operand.value {
            Value::Vgpr(_) => plain(arg),
            Value::Literal(bits) if width(arg) == 1 => {
                self.remembered(Known::Vector(bits), |e| e.value(Opcode::VMovB32, &[plain(arg)]))
            }
            _ => self.copy_of(arg),
        }
    }

    pub fn copy_of(&mut self, arg: Arg) -> Arg {
        let copy = self.vgprs(width(arg));
        self.copy(copy, arg);
        copy
    }

    /// Copies registers of any class and width, which may overlap. A constant fills each dword.
    pub fn copy(&mut self, dst: Arg, source: Arg) {
        let is_upward = dst.span().zip(source.span()).is_some_and(|((_, to), (_, from))| to.first > from.first);
        for step in 0..width(dst) {
            let index = if is_upward { width(dst) - 1 - step } else { step };
            let to = dword(dst, index);
            let mut from = dword(source, index);
            let opcode = match (class(to), class(from)) {
                _ if to == from => continue,
                (Some(Class::Agpr), Some(Class::Agpr)) => Opcode::VAccvgprMovB32,
                (Some(Class::Agpr), _) => Opcode::VAccvgprWriteB32,
                (Some(Class::Vgpr), Some(Class::Agpr)) => Opcode::VAccvgprReadB32,
                (Some(Class::Vgpr), _) => Opcode::VMovB32,
                _ => Opcode::SMovB32,
            };
            if opcode == Opcode::VAccvgprWriteB32 {
                from = self.in_sgpr(from);
            }
            self.set(to, opcode, &[from]);
        }
    }

    /// The bits of a one-dword source, with a constant widened as its type asks.
    pub fn bits_of(&mut self, op: &Op, role: Role) -> Arg {
        let source = plain(arg(op, role));
        constant_bits(source, element(op, role)).map_or(source, |bits| imm(bits as u32))
    }

    /// The same with `abs` and `neg` applied, after a 16-bit source has been taken from the half that it names.
    pub fn source(&mut self, op: &Op, role: Role) -> Arg {
        let operand = arg(op, role).operand;
        let mut value = self.bits_of(op, role);
        let is_packed = op.inst().operand_type(role).is_some_and(|holds| holds.packed);
        let is_half = !is_packed && matches!(element(op, role), Element::F16 | Element::Bf16 | Element::B16);
        let source = SOURCES.iter().position(|&source| source == role).and_then(|index| op.inst().source(index));
        if is_half && source.is_some_and(|source| source.part == Part::HIGH) {
            value = self.value(Opcode::VLshrrevB32, &[imm(16), value]);
        }
        if is_packed && (operand.abs || operand.neg) {
            self.refuse("the manual does not say what neg and abs do to this packed source");
        }
        let sign = if is_half { 1 << 15 } else { 1 << 31 };
        if operand.abs {
            value = self.value(Opcode::VAndB32, &[imm(!sign), value]);
        }
        if operand.neg { self.value(Opcode::VXorB32, &[imm(sign), value]) } else { value }
    }

    /// The two dwords of a 64-bit source.
    pub fn halves_of(&mut self, source: Arg, element: Element) -> [Arg; 2] {
        match (constant_bits(source, element), source.operand.value) {
            (Some(bits), _) => [imm(bits as u32), imm((bits >> 32) as u32)],
            (_, Value::Special(_)) if dword(source, 1) == dword(source, 0) => {
                let copy = self.mask(Opcode::SMovB64, &[plain(source)]);
                [0, 1].map(|index| dword(copy, index))
            }
            _ => [0, 1].map(|index| dword(source, index)),
        }
    }

    /// Replaces `bits` bits of `dst`, from `offset` on, with the low ones of `value`.
    pub fn insert(&mut self, dst: Arg, value: Arg, offset: u32, bits: u32) {
        let shifted = if offset == 0 { value } else { self.value(Opcode::VLshlrevB32, &[imm(offset), value]) };
        self.set(dst, Opcode::VBfiB32, &[imm(u32::MAX >> (32 - bits) << offset), shifted, dst]);
    }

    /// Writes a 16-bit result as `op` would: into the half that it names, or else with zeros above.
    pub fn write_half(&mut self, op: &Op, value: Arg) {
        let dst = arg(op, Role::Dst);
        match op.inst().destination().filter(|dst| dst.rest == Rest::Kept) {
            Some(kept) => self.insert(dst, value, kept.part.offset.into(), 16),
            None => self.set(dst, Opcode::VAndB32, &[imm(0xffff), value]),
        }
    }

    pub fn refuse_output_modifiers(&mut self, op: &Op) {
        if field(op, Field::Clamp) | field(op, Field::Omod) != 0 {
            self.refuse("the manual does not say what clamp and output scaling do here");
        }
    }
}
