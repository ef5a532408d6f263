//! Encodes instructions, and lays out the constants that they name before them.

use iced_x86::{Code as Opcode, Encoder, Instruction, OpKind, Register};
use rustc_hash::FxHashMap;

use crate::Function;

/// The address that the first instruction is given. The code does not depend on where it ends up.
const ORIGIN: u64 = 1 << 30;
/// The room before that for the prologue, which is only known at the end.
const PROLOGUE_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Address {
    pub base: Register,
    pub offset: i64,
    /// It holds one dword for all lanes.
    pub is_broadcast: bool,
}

impl Address {
    pub fn new(base: Register, offset: i32) -> Self {
        Self { base, offset: offset.into(), is_broadcast: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operand {
    Register(Register),
    Memory(Address),
    Immediate(OpKind, u64),
    /// Not an operand of its own: the lanes that the instruction writes.
    WriteMask(Register),
}

impl Operand {
    pub fn byte(value: u8) -> Self {
        Self::Immediate(OpKind::Immediate8, value.into())
    }

    /// A constant for an instruction of 32 or 64 bits, if it fits in one.
    pub fn constant(value: u64, is_wide: bool) -> Option<Self> {
        let kind = if is_wide { OpKind::Immediate32to64 } else { OpKind::Immediate32 };
        (!is_wide || value == value as i32 as u64).then_some(Self::Immediate(kind, value))
    }
}

impl From<Register> for Operand {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

impl From<Address> for Operand {
    fn from(address: Address) -> Self {
        Self::Memory(address)
    }
}

pub(crate) struct Assembler {
    encoder: Encoder,
    len: usize,
    /// The end of each forward jump, and where it goes.
    patches: Vec<(usize, usize)>,
    /// Lines of constants. The first lies last.
    lines: Vec<[u32; 16]>,
    dwords: FxHashMap<u32, Address>,
    /// The line that single dwords go to.
    open_line: usize,
    ones: Option<Address>,
}

impl Assembler {
    pub fn new() -> Self {
        Self {
            encoder: Encoder::new(64),
            len: 0,
            patches: Default::default(),
            lines: Default::default(),
            dwords: Default::default(),
            open_line: 0,
            ones: None,
        }
    }

    pub fn emit(&mut self, opcode: Opcode, operands: &[Operand]) {
        let mut instruction = Instruction::default();
        instruction.set_code(opcode);
        for (index, &operand) in (0..).zip(operands) {
            match operand {
                Operand::Register(register) => instruction.set_op_register(index, register),
                Operand::Memory(address) => {
                    instruction.set_op_kind(index, OpKind::Memory);
                    instruction.set_memory_base(address.base);
                    instruction.set_memory_displacement64(address.offset as u64);
                    instruction.set_memory_displ_size(if address.base == Register::RIP { 8 } else { 1 });
                    instruction.set_is_broadcast(address.is_broadcast);
                }
                Operand::Immediate(OpKind::NearBranch64, target) => {
                    instruction.set_op_kind(index, OpKind::NearBranch64);
                    instruction.set_near_branch64(target);
                }
                Operand::Immediate(kind, value) => {
                    instruction.set_op_kind(index, kind);
                    instruction.set_immediate_u64(index, value);
                }
                Operand::WriteMask(register) => instruction.set_op_mask(register),
            }
        }
        let encoded = self.encoder.encode(&instruction, ORIGIN + self.len as u64);
        self.len += encoded.unwrap_or_else(|error| panic!("{opcode:?} {operands:?}: {error}"));
    }

    /// A jump to the first instruction, unless it is given to [`Self::land`].
    pub fn jump(&mut self, opcode: Opcode) -> usize {
        self.emit(opcode, &[Operand::Immediate(OpKind::NearBranch64, ORIGIN)]);
        self.len
    }

    pub fn land(&mut self, jump: usize) {
        self.patches.push((jump, self.len));
    }

    fn line(index: usize) -> Address {
        let offset = (ORIGIN as usize - PROLOGUE_BYTES - 64 * (index + 1)) as i64;
        Address { base: Register::RIP, offset, is_broadcast: false }
    }

    pub fn table(&mut self, table: [u32; 16]) -> Address {
        self.lines.push(table);
        Self::line(self.lines.len() - 1)
    }

    /// A line with every bit set.
    pub fn ones(&mut self) -> Address {
        let line = self.ones.unwrap_or_else(|| self.table([u32::MAX; 16]));
        *self.ones.insert(line)
    }

    pub fn dword(&mut self, value: u32) -> Address {
        let place = self.dwords.len() % 16;
        *self.dwords.entry(value).or_insert_with(|| {
            if place == 0 {
                self.open_line = self.lines.len();
                self.lines.push([0; 16]);
            }
            self.lines[self.open_line][place] = value;
            let line = Self::line(self.open_line);
            Address { offset: line.offset + 4 * place as i64, is_broadcast: true, ..line }
        })
    }

    pub fn finish(mut self, write_prologue: impl FnOnce(&mut Self)) -> Function {
        let mut body = self.encoder.take_buffer();
        for &(end, target) in &self.patches {
            body[end - 4..end].copy_from_slice(&((target - end) as u32).to_le_bytes());
        }
        write_prologue(&mut self);
        let prologue = self.encoder.take_buffer();
        let mut bytes: Vec<u8> = self.lines.iter().rev().flatten().flat_map(|dword| dword.to_le_bytes()).collect();
        let entry = bytes.len() + PROLOGUE_BYTES - prologue.len();
        bytes.resize(entry, 0);
        bytes.extend([prologue, body].concat());
        Function { bytes, entry }
    }
}
