//! Where a variable is, as LLVM writes that for these GPUs.
//!
//! Its expressions are not quite DWARF's. Each has `lit N, swap, xderef` appended, which only tags an address space.
//! That makes it count as a computation, so a value in a register is written as the memory that the register points to.
//! The tag is dropped here, and a lone register with no offset is taken for the register itself.

use wavetank_engine::Space;
use wavetank_isa::Register;
use wavetank_object::{
    DebugBytes,
    gimli::{self, Operation, UnitRef},
};

use crate::{
    Result,
    code::StackFrame,
    subject::flat,
    values::{Place, Scope},
};

const UNAVAILABLE: &str = "optimised out";

#[derive(Clone, Copy)]
enum Step {
    Constant(u64),
    /// An address in the code object.
    Static(u64),
    /// The value of a register.
    Register(Register),
    /// The stack pointer or the frame pointer: the first or the second of a call's stack registers.
    StackRegister(usize),
    Combine(fn(u64, u64) -> u64),
    Swap,
}

/// A part of a variable.
#[derive(Clone, Default)]
struct Piece {
    steps: Vec<Step>,
    /// The steps compute its value, not its address.
    is_value: bool,
    /// Unless it is the whole variable.
    bytes: Option<u64>,
}

#[derive(Clone)]
pub(crate) struct Location {
    pieces: Vec<Piece>,
    /// They hold the variable's address.
    is_reference: bool,
}

/// By the numbers in LLVM's guide to the AMDGPU back end, which differ between the wave sizes.
fn register(gimli::Register(number): gimli::Register) -> Option<Register> {
    Some(match number {
        32..96 => Register::Sgpr(number - 32),
        1088..1130 => Register::Sgpr(number - 1088 + 64),
        1536..1792 => Register::Vgpr(number - 1536),
        2048..2304 => Register::Agpr(number - 2048),
        2560..2816 => Register::Vgpr(number - 2560),
        3072..3328 => Register::Agpr(number - 3072),
        3584..4352 => Register::Vgpr(number - 3584 + 256),
        _ => return None,
    })
}

impl Piece {
    fn push_sum(&mut self, offset: u64) {
        if offset != 0 {
            self.steps.extend([Step::Constant(offset), Step::Combine(u64::wrapping_add)]);
        }
    }

    fn push_based(&mut self, base: gimli::Register, offset: i64) -> Option<()> {
        self.steps.push(match register(base)? {
            Register::Sgpr(number @ (32 | 33)) => Step::StackRegister(usize::from(number) - 32),
            other => Step::Register(other),
        });
        self.push_sum(offset as u64);
        Some(())
    }

    fn place(&self, scope: &Scope, frame: Option<&StackFrame>, size: u64) -> Option<Place> {
        // A callee has overwritten its caller's registers.
        let is_innermost = frame.is_some_and(|frame| frame.call.is_none());
        if let ([Step::Register(register)], 1..=4) = (&self.steps[..], size) {
            return is_innermost.then(|| Place::registers(vec![*register], scope.lane()));
        }
        let mut stack = Vec::new();
        for step in &self.steps {
            let value = match *step {
                Step::Constant(value) => value,
                Step::Static(address) => scope.subject.program.base.wrapping_add(address),
                Step::Register(register) if is_innermost && size <= 4 => {
                    scope.register(register, scope.lane()).ok()?.into()
                }
                Step::Register(_) => return None,
                Step::StackRegister(index) => {
                    let own = scope.register(Register::Sgpr(32 + index as u16), 0).ok()?;
                    let value = frame?.call.map_or(own, |call| call.stack_registers[index]);
                    // Without architected scratch, the register counts the bytes of all lanes together.
                    let is_scaled = !scope.subject.program.kernel.target().info().architected_scratch;
                    flat(Space::Scratch, u64::from(value) / if is_scaled { scope.subject.lanes() as u64 } else { 1 })
                }
                Step::Combine(combine) => {
                    let right = stack.pop()?;
                    combine(stack.pop()?, right)
                }
                Step::Swap => return None,
            };
            stack.push(value);
        }
        let result = stack.pop()?;
        if self.is_value {
            return Some(Place::Bytes(result.to_le_bytes().get(..size as usize)?.to_vec()));
        }
        // A register's 32 bits do not say which memory they point to.
        let has_space = self.steps.iter().any(|step| matches!(step, Step::Static(_) | Step::StackRegister(_)));
        has_space.then_some(Place::Memory(result))
    }
}

impl Location {
    fn whole(step: Step, is_value: bool) -> Self {
        Self { pieces: vec![Piece { steps: vec![step], is_value, bytes: None }], is_reference: false }
    }

    pub(super) fn at(address: u64) -> Self {
        Self::whole(Step::Static(address), false)
    }

    pub(super) fn constant(bits: u64) -> Self {
        Self::whole(Step::Constant(bits), true)
    }

    pub(super) fn through_pointer(self) -> Self {
        Self { is_reference: true, ..self }
    }

    pub(super) fn is_static(&self) -> bool {
        matches!(self.pieces[0].steps[..], [Step::Static(_), ..])
    }

    /// `None` if it has an operation that is not followed here.
    pub(super) fn read<'a>(
        unit: UnitRef<DebugBytes<'a>>,
        expression: gimli::Expression<DebugBytes<'a>>,
        frame_base: Option<gimli::Register>,
    ) -> Option<Self> {
        let mut pieces = Vec::new();
        let mut piece = Piece::default();
        let mut operations = expression.operations(unit.encoding());
        while let Some(operation) = operations.next().ok()? {
            match operation {
                Operation::UnsignedConstant { value } => piece.steps.push(Step::Constant(value)),
                Operation::SignedConstant { value } => piece.steps.push(Step::Constant(value as u64)),
                Operation::Address { address } => piece.steps.push(Step::Static(address)),
                Operation::AddressIndex { index } => piece.steps.push(Step::Static(unit.address(index).ok()?)),
                Operation::Register { register: number } => piece.steps.push(Step::Register(register(number)?)),
                Operation::RegisterOffset { register, offset, .. } => piece.push_based(register, offset)?,
                Operation::FrameOffset { offset } => piece.push_based(frame_base?, offset)?,
                Operation::PlusConstant { value } => piece.push_sum(value),
                Operation::Plus => piece.steps.push(Step::Combine(u64::wrapping_add)),
                Operation::Minus => piece.steps.push(Step::Combine(u64::wrapping_sub)),
                Operation::Mul => piece.steps.push(Step::Combine(u64::wrapping_mul)),
                Operation::And => piece.steps.push(Step::Combine(|a, b| a & b)),
                Operation::Or => piece.steps.push(Step::Combine(|a, b| a | b)),
                Operation::Swap => piece.steps.push(Step::Swap),
                Operation::Deref { space: true, .. } => {
                    let [.., Step::Constant(_), Step::Swap] = piece.steps[..] else { return None };
                    piece.steps.truncate(piece.steps.len() - 2);
                }
                Operation::StackValue => piece.is_value = true,
                Operation::Piece { size_in_bits, bit_offset: None } => {
                    pieces.push(Piece { bytes: Some(size_in_bits / 8), ..std::mem::take(&mut piece) });
                }
                _ => return None,
            }
        }
        if pieces.is_empty() {
            pieces.push(piece);
        }
        Some(Self { pieces, is_reference: false })
    }

    /// Where the `size` bytes of a variable of `frame` are.
    pub fn place(location: Option<&Self>, scope: &Scope, frame: Option<&StackFrame>, size: u64) -> Result<Place> {
        let location = location.ok_or(UNAVAILABLE)?;
        if !location.is_reference {
            return location.own_place(scope, frame, size);
        }
        let pointer = scope.read(&location.own_place(scope, frame, 8)?, 8).map_err(|_| UNAVAILABLE)?;
        Ok(Place::Memory(u64::from_le_bytes(pointer.try_into().map_err(|_| UNAVAILABLE)?)))
    }

    fn own_place(&self, scope: &Scope, frame: Option<&StackFrame>, size: u64) -> Result<Place> {
        if let [whole @ Piece { bytes: None, .. }] = &self.pieces[..] {
            return Ok(whole.place(scope, frame, size).ok_or(UNAVAILABLE)?);
        }
        let mut bytes = Vec::new();
        for piece in &self.pieces {
            let size = piece.bytes.unwrap_or(0);
            bytes.extend(
                scope.read(&piece.place(scope, frame, size).ok_or(UNAVAILABLE)?, size).map_err(|_| UNAVAILABLE)?,
            );
        }
        if bytes.len() as u64 == size { Ok(Place::Bytes(bytes)) } else { Err(UNAVAILABLE.into()) }
    }
}
