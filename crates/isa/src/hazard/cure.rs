//! What ends a hazard, and the instructions that do it.

use std::sync::LazyLock;

use crate::{
    inst::Inst,
    operand::{Encoding, Field, Operand, Role, Value},
    operation::Opcode,
    syntax::assemble_line,
    target::{Target, WaveSize},
};

/// The most wait states that one `s_nop` gives on every target.
pub(super) const LONGEST_NOP: u8 = 16;

/// One of RDNA's counts of unfinished ALU work, which `s_wait_alu` waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AluCounter {
    /// Scalar instructions that write a scalar register.
    SaSdst,
    /// Vector instructions that write a vector register.
    VaVdst,
    /// Vector instructions that write a numbered scalar register.
    VaSdst,
    /// Vector instructions that write VCC.
    VaVcc,
}

impl AluCounter {
    /// Every counter that a hazard needs.
    pub const ALL: [Self; 4] = [Self::SaSdst, Self::VaVdst, Self::VaSdst, Self::VaVcc];

    /// LLVM's name.
    pub fn name(self) -> &'static str {
        ["depctr_sa_sdst", "depctr_va_vdst", "depctr_va_sdst", "depctr_va_vcc"][self as usize]
    }

    /// The immediate that waits for this counter alone. The syntax knows where the fields lie.
    fn immediate(self) -> i32 {
        static IMMEDIATES: LazyLock<[i32; 4]> = LazyLock::new(|| {
            AluCounter::ALL.map(|counter| {
                let wait =
                    assemble_line(Target::Gfx1201, WaveSize::Wave32, &format!("s_wait_alu {}(0)", counter.name()));
                wait.ok().and_then(|wait| wait.field(Field::Simm16)).expect("the syntax knows every counter")
            })
        });
        IMMEDIATES[self as usize]
    }

    /// Whether `inst` waits until this counter is zero.
    pub fn is_drained_by(self, inst: &Inst) -> bool {
        let field = || Self::ALL.into_iter().fold(0, |all, counter| all | counter.immediate()) & !self.immediate();
        match inst.opcode() {
            Opcode::SWaitAlu => inst.field(Field::Simm16).is_some_and(|bits| bits & field() == 0),
            opcode => opcode == Opcode::SWaitIdle,
        }
    }
}

/// What to put before the second instruction of a hazard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cure {
    /// Enough `s_nop`, or other instructions, to make up the distance.
    WaitStates,
    /// Enough `v_nop`, or other vector instructions.
    VectorNop,
    /// A vector instruction that is really issued, which `v_nop` is not.
    VectorMove,
    /// An `s_wait_alu`, which RDNA3 calls `s_waitcnt_depctr`, that drains this counter.
    Drain(AluCounter),
}

impl Cure {
    /// The fewest instructions to put before `second` that give each cure. The numbers are the missing distances.
    pub fn instructions(cures: &[(Self, u8)], second: &Inst) -> Vec<Inst> {
        let build = |opcode, encoding, operands: &[_], fields: &[_]| {
            Inst::build(second.target(), second.wave(), opcode, encoding, operands, fields)
                .expect("a target has the cures of its hazards")
        };
        let scalar = |opcode, immediate| build(opcode, Encoding::Scalar, &[], &[(Field::Simm16, immediate)]);
        let missing = |wanted| cures.iter().filter(|&&(cure, _)| cure == wanted).map(|&(_, count)| count).max();
        let mut insts = Vec::new();
        if missing(Self::VectorMove).is_some() {
            // Every wave has v0, and moving it onto itself changes nothing; but a load may own it.
            let source = second.operand(Role::Src0).filter(|source| matches!(source.value, Value::Vgpr(_)));
            let register = Operand::new(source.map_or(Value::Vgpr(0), |source| source.value), 1);
            insts.push(build(Opcode::VMovB32, Encoding::E32, &[(Role::Dst, register), (Role::Src0, register)], &[]));
        }
        while insts.len() < missing(Self::VectorNop).unwrap_or(0).into() {
            insts.push(build(Opcode::VNop, Encoding::E32, &[], &[]));
        }
        let drained = AluCounter::ALL.into_iter().filter(|&counter| missing(Self::Drain(counter)).is_some());
        if let Some(immediate) = drained.map(AluCounter::immediate).reduce(|a, b| a & b) {
            insts.push(scalar(Opcode::SWaitAlu, immediate));
        }
        let mut states = missing(Self::WaitStates).unwrap_or(0);
        while states > 0 {
            let now = states.min(LONGEST_NOP);
            insts.push(scalar(Opcode::SNop, i32::from(now) - 1));
            states -= now;
        }
        insts
    }
}
