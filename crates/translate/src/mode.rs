//! What is known of the MODE register at each instruction.

use wavetank_backend::{
    Result,
    ir::{Function, Kind, Op, Span, Unit},
};
use wavetank_isa::{Field, Opcode, Role};

pub(crate) const F32_DENORMAL_INPUTS: u32 = 4;
pub(crate) const F32_DENORMAL_RESULTS: u32 = 5;
pub(crate) const OTHER_DENORMAL_RESULTS: u32 = 7;
pub(crate) const DX10_CLAMP: u32 = 8;
pub(crate) const IEEE: u32 = 9;
pub(crate) const SATURATES: u32 = 23;
pub(crate) const INDEXES: u32 = 27;
pub(crate) const SKIPS: u32 = 28;
/// Four bits beyond the register stand for those of M0 that say which operands are indexed.
pub(crate) const INDEXED_OPERANDS: u32 = 32;

/// The number of MODE among the hardware registers.
pub(crate) const REGISTER: u32 = 1;
/// What compilers assume of a function that no kernel here calls.
const USUAL: u32 = 0x3f0;

/// The hardware register, the first bit and the width that `s_getreg` or `s_setreg` names.
pub(crate) fn register_field(op: &Op) -> (u32, u32, u32) {
    let bits = op.inst().field(Field::Simm16).unwrap_or(0) as u32;
    (bits & 63, bits >> 6 & 31, (bits >> 11) + 1)
}

/// The immediate of those instructions for some bits of MODE.
pub(crate) fn field_immediate(first: u32, width: u32) -> (Field, i32) {
    (Field::Simm16, (REGISTER | first << 6 | (width - 1) << 11) as i32)
}

/// Some bits of MODE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mode {
    known: u64,
    bits: u64,
}

impl Mode {
    pub fn exactly(bits: u32) -> Self {
        Self { known: u32::MAX.into(), bits: bits.into() }
    }

    pub fn field(self, first: u32, width: u32) -> Option<u32> {
        let mask = (1 << width) - 1;
        (self.known >> first & mask == mask).then_some((self.bits >> first & mask) as u32)
    }

    pub fn bit(self, index: u32) -> Option<bool> {
        self.field(index, 1).map(|bit| bit == 1)
    }

    pub fn may_have(self, index: u32) -> bool {
        self.bit(index) != Some(false)
    }

    pub fn set(&mut self, first: u32, width: u32, value: Option<u32>) {
        let mask = ((1u64 << width) - 1) << first;
        self.known = self.known & !mask | value.map_or(0, |_| mask);
        self.bits = self.bits & !mask | u64::from(value.unwrap_or(0)) << first & mask;
    }

    fn meet(self, other: Self) -> Self {
        let known = self.known & other.known & !(self.bits ^ other.bits);
        Self { known, bits: self.bits & known }
    }

    /// Goes past `op`. A call may return with `after_calls`.
    pub fn pass(&mut self, op: &Op, after_calls: Option<Self>) {
        let number = |role| op.arg(role).and_then(|arg| arg.integer()).map(|number| number as u32);
        let operands = || op.inst().field(Field::Simm16).map(|bits| bits as u32);
        match (op.kind(), op.opcode()) {
            (Kind::Call, _) => *self = after_calls.map_or(*self, |other| self.meet(other)),
            (Kind::Effect, Opcode::SSetregB32 | Opcode::SSetregImm32B32) => {
                if let (REGISTER, first, width) = register_field(op) {
                    self.set(first, width.min(32 - first), number(Role::Src0));
                }
            }
            (Kind::Effect, Opcode::SSetvskip) => {
                let chosen = number(Role::Src0).zip(number(Role::Src1)).map(|(bits, index)| bits.wrapping_shr(index));
                self.set(SKIPS, 1, chosen);
            }
            (Kind::Effect, Opcode::SSetGprIdxOn) => {
                self.set(INDEXES, 1, Some(1));
                self.set(INDEXED_OPERANDS, 4, operands());
            }
            (Kind::Effect, Opcode::SSetGprIdxMode) => self.set(INDEXED_OPERANDS, 4, operands()),
            (Kind::Effect, Opcode::SSetGprIdxOff) => {
                self.set(INDEXES, 1, Some(0));
                self.set(INDEXED_OPERANDS, 4, None);
            }
            (Kind::Effect, Opcode::SSetGprIdxIdx) => {}
            _ if self.known >> INDEXED_OPERANDS != 0 && op.writes(Span::new(Unit::M0, 1)) => {
                self.set(INDEXED_OPERANDS, 4, None);
            }
            _ => {}
        }
    }
}

fn changes_mode(function: &Function) -> bool {
    function.ops().any(|op| op.kind() == Kind::Effect && op.writes(Span::new(Unit::MODE, 1))) || function.is_modal()
}

fn join(known: &mut Option<Mode>, more: Mode) -> bool {
    let joined = Some(known.map_or(more, |known| known.meet(more)));
    std::mem::replace(known, joined) != joined
}

/// The mode at the start of each block of each function.
pub(crate) struct Modes {
    pub starts: Vec<Vec<Mode>>,
    /// What a call may return with, if any device function changes the mode.
    pub after_calls: Option<Mode>,
}

impl Modes {
    pub fn of(functions: &[Function]) -> Result<Self> {
        let mut at_calls = None;
        let mut modes = Self { starts: Vec::new(), after_calls: None };
        let mut order: Vec<usize> = (0..functions.len()).collect();
        order.sort_by_key(|&index| functions[index].kernel.is_none());
        modes.starts.resize(functions.len(), Vec::new());
        let mut repeats = true;
        while std::mem::take(&mut repeats) {
            for &index in &order {
                let function = &functions[index];
                let entry = match &function.kernel {
                    Some(kernel) => Mode::exactly(kernel.descriptor.mode(function.target)),
                    None => at_calls.unwrap_or(Mode::exactly(USUAL)),
                };
                let is_changed = changes_mode(function);
                modes.starts[index] = match is_changed || modes.after_calls.is_some() {
                    true => solve(function, entry, modes.after_calls)?,
                    false => vec![entry; function.blocks.len()],
                };
                let leaves = |op: &Op| matches!(op.kind(), Kind::Call | Kind::SetPc);
                for (block, &start) in function.blocks.iter().zip(&modes.starts[index]) {
                    let mut mode = start;
                    for op in block.ops.iter().filter(|op| is_changed || leaves(op)) {
                        // A return may be a tail call.
                        if leaves(op) && (op.kind() == Kind::Call || function.kernel.is_none()) {
                            repeats |= join(&mut at_calls, mode);
                        }
                        if op.kind() == Kind::SetPc && function.kernel.is_none() && is_changed {
                            repeats |= join(&mut modes.after_calls, mode);
                        }
                        mode.pass(op, modes.after_calls);
                    }
                }
            }
        }
        Ok(modes)
    }
}

fn solve(function: &Function, entry: Mode, after_calls: Option<Mode>) -> Result<Vec<Mode>> {
    let cfg = function.cfg()?;
    let mut starts = vec![None; function.blocks.len()];
    starts[0] = Some(entry);
    let mut repeats = true;
    while std::mem::take(&mut repeats) {
        for &block in &cfg.order {
            let Some(mut mode) = starts[block] else { continue };
            function.blocks[block].ops.iter().for_each(|op| mode.pass(op, after_calls));
            for &next in &cfg.successors[block] {
                repeats |= join(&mut starts[next], mode) && cfg.ranks[next] <= cfg.ranks[block];
            }
        }
    }
    Ok(starts.into_iter().map(|start| start.unwrap_or(entry)).collect())
}
