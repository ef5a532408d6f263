//! Finds how the result of `s_getpc_b64` becomes an address, so that the code can move.
//!
//! Scalar constants are propagated from there on, and through the branches that they decide, until a constant has been
//! added to or taken from both halves. The instructions that do it are then given the distance to a label instead.

use rustc_hash::FxHashSet;
use wavetank_analysis::Constants;
use wavetank_isa::{Inst, Opcode, Register, Role, Value, WaveSize};

use super::{Lifter, at};
use crate::{
    Error, Result,
    ir::{Kind, Op},
};

/// How many instructions after `s_getpc_b64` are looked at.
const REACH: usize = 16;

/// The addition of a constant to an address, or to one half of it.
#[derive(Clone, Copy)]
pub(super) struct Addition {
    pub address: u64,
    /// The operand that has the constant.
    pub role: Role,
    pub value: u64,
    pub subtracts: bool,
    pub is_literal: bool,
}

/// A conditional branch on the way, whose outcome is known.
#[derive(Clone, Copy)]
pub(super) struct Decided {
    pub address: u64,
    pub is_taken: bool,
}

pub(super) struct Computation {
    pub low: Addition,
    /// There is none where the first has a 64-bit literal.
    pub high: Option<Addition>,
    pub decided: Vec<Decided>,
    /// The instructions up to the last addition.
    pub path: Vec<u64>,
    /// The address after that.
    pub end: u64,
}

impl Computation {
    /// What is added to the program counter.
    pub fn distance(&self) -> u64 {
        let constant = self.high.map_or(0, |high| high.value) << 32 | self.low.value;
        if self.low.subtracts { constant.wrapping_neg() } else { constant }
    }

    /// Whether it is written as compilers write it. They do no more arithmetic on an address of code.
    pub fn is_compilers(&self) -> bool {
        self.low.is_literal && self.high.is_none_or(|high| high.is_literal) && !self.low.subtracts
    }
}

pub(super) fn refusal(getpc: &Op, why: &str) -> Error {
    Error::at(getpc.origin, format_args!("this s_getpc_b64 {why}, so the code cannot be moved"))
}

/// What `inst` adds to `half`, where `low` has been added to the half below.
fn addition(
    inst: &Inst,
    address: u64,
    half: Register,
    low: Option<Addition>,
    constants: &Constants,
) -> Option<Addition> {
    let subtracts = match (inst.opcode(), low.map(|low| low.subtracts)) {
        (Opcode::SAddU32, None) | (Opcode::SAddcU32, Some(false)) => false,
        (Opcode::SSubU32, None) | (Opcode::SSubbU32, Some(true)) => true,
        _ => return None,
    };
    let is_half = |role| inst.operand(role).and_then(|operand| Register::named_by(operand.value)) == Some(half);
    let role = match () {
        () if !is_half(Role::Dst) => return None,
        () if is_half(Role::Src0) => Role::Src1,
        () if is_half(Role::Src1) && !subtracts => Role::Src0,
        () => return None,
    };
    let value = u64::from(constants.operand(inst, role, address)?.value as u32);
    let is_literal = matches!(inst.operand(role)?.value, Value::Literal(_));
    Some(Addition { address, role, value, subtracts, is_literal })
}

/// What `inst` adds to the whole pair that starts at `first`, if that is a 64-bit literal.
fn whole_addition(inst: &Inst, address: u64, first: Register) -> Option<Addition> {
    let is_pair = |role| inst.operand(role).and_then(|operand| Register::named_by(operand.value)) == Some(first);
    let role = if is_pair(Role::Src0) { Role::Src1 } else { Role::Src0 };
    let is_in_place = is_pair(Role::Dst) && (is_pair(Role::Src0) || is_pair(Role::Src1));
    let Value::Literal64([low, high]) = inst.operand(role)?.value else { return None };
    let value = u64::from(high) << 32 | u64::from(low);
    let addition = Addition { address, role, value, subtracts: false, is_literal: true };
    (inst.opcode() == Opcode::SAddU64 && is_in_place).then_some(addition)
}

impl Lifter<'_> {
    /// Follows the code from `pc`, which is the result of `getpc`.
    pub(super) fn computation(&self, getpc: &Op, pc: u64) -> Result<Computation> {
        let pair = getpc.inst().effects().writes;
        // They are not told of the program counter, so nothing that they know depends on it.
        let mut constants = Constants::default();
        let mut decided = Vec::new();
        let mut path = Vec::new();
        let mut low = None;
        let mut address = pc;
        while path.len() < REACH && pair.len() == 2 {
            let (_, _, inst) = self.decode_at(address, getpc.inst().wave())?;
            let effects = inst.effects();
            let touches = |register: &Register| effects.reads.contains(register) || effects.writes.contains(register);
            // Our own probes have a move where RDNA 4 needs the extension.
            let is_extension = matches!(inst.opcode(), Opcode::SSextI32I16 | Opcode::SMovB32)
                && effects.reads == pair[1..]
                && effects.writes == pair[1..];
            let half = if low.is_some() { pair[1] } else { pair[0] };
            let mut next = address + inst.size() as u64;
            path.push(address);
            if let (None, Some(whole)) = (low, whole_addition(&inst, address, pair[0])) {
                return Ok(Computation { low: whole, high: None, decided, path, end: next });
            }
            match (addition(&inst, address, half, low, &constants), low, constants.takes(&inst)) {
                (Some(high), Some(low), _) => {
                    return Ok(Computation { low, high: Some(high), decided, path, end: next });
                }
                (Some(found), None, _) => low = Some(found),
                (None, None, Some(is_taken)) => {
                    decided.push(Decided { address, is_taken });
                    next = inst.branch_target(address).filter(|_| is_taken).unwrap_or(next);
                }
                _ if !is_extension && pair.iter().any(touches) || low.is_some() && touches(&Register::Scc) => break,
                _ if Kind::of(&inst).ends_block() => break,
                _ => {}
            }
            constants.pass(&inst, address);
            address = next;
        }
        Err(refusal(getpc, "is not followed by the addition of a 64-bit constant"))
    }

    /// The first instruction from `address` on that is not padding.
    pub(super) fn kind_after_padding(&self, address: u64, wave: WaveSize) -> Option<Kind> {
        let mut after = (0..4).filter_map(|skipped| self.decode_at(address + 4 * skipped, wave).ok());
        after.find_map(|(_, _, inst)| Some(Kind::of(&inst)).filter(|&kind| kind != Kind::Padding))
    }

    /// Whether the registers of `getpc` are read only as the target of calls, on every path from `start` until they are
    /// overwritten. Tensile picks an activation function in this way, long before it calls that.
    pub(super) fn is_only_called(&self, getpc: &Op, start: u64) -> bool {
        let wave = getpc.inst().wave();
        let mut waiting = vec![(start, getpc.inst().effects().writes)];
        let mut seen = FxHashSet::default();
        while let Some((address, mut halves)) = waiting.pop() {
            if halves.is_empty() || !seen.insert((address, halves.clone())) {
                continue;
            }
            let Ok((_, _, inst)) = self.decode_at(address, wave) else { return false };
            let effects = inst.effects();
            let kind = Kind::of(&inst);
            if kind != Kind::Call && halves.iter().any(|half| effects.reads.contains(half)) {
                return false;
            }
            halves.retain(|half| !effects.writes.contains(half));
            let next = address + inst.size() as u64;
            let far_jump = (kind == Kind::GetPc).then(|| self.computation(&Op::new(inst, at(address)), next).ok());
            match far_jump.flatten().filter(|jump| self.kind_after_padding(jump.end, wave) == Some(Kind::SetPc)) {
                Some(jump) => waiting.push((next.wrapping_add(jump.distance()), halves)),
                None if kind == Kind::SetPc => return false,
                None => {
                    let target = inst.branch_target(address).filter(|_| kind != Kind::Call);
                    let next = (!matches!(kind, Kind::Jump | Kind::End)).then_some(next);
                    waiting.extend(target.into_iter().chain(next).map(|to| (to, halves.clone())));
                }
            }
        }
        true
    }
}

/// The instruction that takes the place of one that a computation has settled.
pub(super) fn replacement(old: &Inst, address: u64, opcode: Opcode, operands: &str) -> Result<Op> {
    let name = old.target().spell(opcode).expect("every GPU has it");
    let inst = wavetank_isa::assemble_line(old.target(), old.wave(), &format!("{name} {operands}"));
    Ok(Op::new(inst.map_err(|error| Error::at(at(address), error))?, at(address)))
}
