//! The scalar arithmetic that builds a jump's address from `s_getpc_b64`.

use wavetank_isa::{Condition, Flow, Inst, Opcode, Operand, Register, Role, Special, Unit, Value};

/// A known value, with the address of the earliest instruction that it depends on.
#[derive(Clone, Copy, Debug)]
pub struct Known {
    /// The bits.
    pub value: u64,
    /// That address.
    pub since: u64,
}

/// The scalar registers whose values are known along one straight run of code.
#[derive(Clone, Default)]
pub struct Constants {
    registers: Vec<(Register, Known)>,
    /// The address of the last `s_getpc_b64`.
    getpc: Option<u64>,
}

/// The registers of a scalar operand, from the lowest.
fn registers_of(operand: Operand) -> impl Iterator<Item = Option<Register>> {
    (0..operand.dwords).map(move |index| match operand.value {
        Value::Sgpr(first) => Some(Register::Sgpr(first + u16::from(index))),
        Value::Special(Special::VccLo) => Some([Register::VccLo, Register::VccHi][usize::from(index & 1)]),
        Value::Special(Special::VccHi) => Some(Register::VccHi),
        _ => None,
    })
}

impl Constants {
    fn get(&self, register: Register) -> Option<Known> {
        self.registers.iter().find(|&&(known, _)| known == register).map(|&(_, value)| value)
    }

    /// The value of the operand that plays `role` in the instruction at `address`.
    pub fn operand(&self, inst: &Inst, role: Role, address: u64) -> Option<Known> {
        let operand = inst.operand(role)?;
        let mask = if operand.dwords == 1 { u32::MAX.into() } else { u64::MAX };
        match operand.value {
            Value::Int(number) => Some(Known { value: number as u64 & mask, since: address }),
            Value::Literal(bits) => Some(Known { value: bits.into(), since: address }),
            Value::Literal64([low, high]) => {
                Some(Known { value: (u64::from(high) << 32 | u64::from(low)) & mask, since: address })
            }
            _ => registers_of(operand).take(2).zip([0, 32]).try_fold(
                Known { value: 0, since: address },
                |low, (register, shift)| {
                    let part = self.get(register?)?;
                    Some(Known { value: low.value | part.value << shift, since: low.since.min(part.since) })
                },
            ),
        }
    }

    /// The result of `inst`. For a 32-bit sum or difference, bit 32 is the carry.
    fn result(&self, inst: &Inst, address: u64) -> Option<Known> {
        let source = |role| self.operand(inst, role, address);
        let combine = |a: Known, b: Known, with: fn(u64, u64) -> u64| Known {
            value: with(a.value, b.value),
            since: a.since.min(b.since),
        };
        let both = |with| Some(combine(source(Role::Src0)?, source(Role::Src1)?, with));
        let with_carry = |with| Some(combine(both(with)?, self.get(Register::Scc)?, with));
        match inst.opcode() {
            Opcode::SGetpcB64 => Some(Known { value: address.wrapping_add(inst.size() as u64), since: address }),
            Opcode::SMovB32 | Opcode::SMovB64 => source(Role::Src0),
            Opcode::SSextI32I16 => source(Role::Src0).map(|half| Known { value: half.value as i16 as u64, ..half }),
            Opcode::SAbsI32 => {
                source(Role::Src0).map(|it| Known { value: (it.value as i32).unsigned_abs().into(), ..it })
            }
            Opcode::SCmpGeI32 => both(|a, b| (a as i32 >= b as i32).into()),
            Opcode::SCmpLtI32 => both(|a, b| ((a as i32) < b as i32).into()),
            Opcode::SAddU32 | Opcode::SAddI32 | Opcode::SAddU64 => both(u64::wrapping_add),
            Opcode::SSubU32 | Opcode::SSubI32 | Opcode::SSubU64 => both(u64::wrapping_sub),
            Opcode::SAddcU32 => with_carry(u64::wrapping_add),
            Opcode::SSubbU32 => with_carry(u64::wrapping_sub),
            _ => None,
        }
    }

    /// Whether `inst` is a branch that is known to be taken, or known not to be.
    pub fn takes(&self, inst: &Inst) -> Option<bool> {
        let wanted = match inst.opcode().flow()? {
            Flow::Branch(Condition::Scc0) => 0,
            Flow::Branch(Condition::Scc1) => 1,
            _ => return None,
        };
        Some(self.get(Register::Scc)?.value == wanted)
    }

    /// Where the work on SCC and on an address began, if SCC is known and a register still holds the program counter.
    pub(crate) fn building_address_since(&self) -> Option<u64> {
        let getpc = self.getpc.filter(|&getpc| self.registers.iter().any(|(_, known)| known.since == getpc))?;
        Some(getpc.min(self.get(Register::Scc)?.since))
    }

    /// Goes past `inst`, which is at `address`.
    pub fn pass(&mut self, inst: &Inst, address: u64) {
        if inst.opcode() == Opcode::SGetpcB64 {
            self.getpc = Some(address);
        }
        let is_scalar = inst.opcode().unit() == Unit::Scalar;
        let result = is_scalar.then(|| self.result(inst, address)).flatten();
        let writes_scalars = is_scalar
            || [Role::Dst, Role::CarryOut]
                .into_iter()
                .filter_map(|role| inst.operand(role))
                .any(|operand| !matches!(operand.value, Value::Vgpr(_) | Value::Agpr(_)));
        if writes_scalars && !self.registers.is_empty() {
            let effects = inst.effects();
            self.registers.retain(|&(known, _)| !effects.writes_indexed && !effects.writes.contains(&known));
        }
        if matches!(inst.opcode(), Opcode::SCmpGeI32 | Opcode::SCmpLtI32) {
            self.registers.extend(result.map(|result| (Register::Scc, result)));
        }
        let (Some(result), Some(destination)) = (result, inst.operand(Role::Dst)) else { return };
        for (register, shift) in registers_of(destination).zip([0, 32]) {
            let part = Known { value: result.value >> shift & u64::from(u32::MAX), ..result };
            self.registers.extend(register.map(|register| (register, part)));
        }
        if matches!(inst.opcode(), Opcode::SAddU32 | Opcode::SSubU32 | Opcode::SAddcU32 | Opcode::SSubbU32) {
            self.registers.push((Register::Scc, Known { value: result.value >> 32 & 1, ..result }));
        }
    }
}
