//! The registers that an instruction reads and writes.

use crate::{
    inst::Inst,
    operand::{Encoding, Field, Operand, Role, Special, Value},
    table::{allow, implicit},
};

/// One 32-bit register, or one piece of a wave's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Register {
    Sgpr(u8),
    Ttmp(u8),
    Vgpr(u8),
    Agpr(u8),
    VccLo,
    VccHi,
    ExecLo,
    ExecHi,
    M0,
    FlatScratchLo,
    FlatScratchHi,
    XnackMaskLo,
    XnackMaskHi,
    Scc,
    /// The rounding, denormal and indexing modes.
    Mode,
}

/// What an instruction does to registers.
///
/// A destination that is accumulated into, written in part, or written in only some active lanes is also read. That
/// EXEC leaves inactive lanes as they were is not counted as a read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Effects {
    /// Sorted, each once.
    pub reads: Vec<Register>,
    /// Sorted, each once.
    pub writes: Vec<Register>,
    /// It reads registers that are chosen at run time, as `v_movrels_b32` does. Only the base is in `reads`.
    pub reads_indexed: bool,
    /// It writes registers that are chosen at run time. Only the base is in `writes`.
    pub writes_indexed: bool,
}

const SDWA_DWORD: i32 = 6;
const SDWA_PRESERVE: i32 = 2;

impl Inst {
    /// The registers that it reads and writes, implicit ones included.
    pub fn effects(&self) -> Effects {
        let mut effects = Effects::default();
        match self.dual() {
            Some(halves) => halves.iter().for_each(|half| half.add_effects(&mut effects)),
            None => self.add_effects(&mut effects),
        }
        for registers in [&mut effects.reads, &mut effects.writes] {
            registers.sort_unstable();
            registers.dedup();
        }
        effects
    }

    fn add_effects(&self, effects: &mut Effects) {
        let shape = self.shape();
        for (role, operand) in self.operands() {
            let is_result = matches!(role, Role::Dst | Role::CarryOut);
            if !is_result || role == Role::Dst && self.keeps_some_of_dst() {
                self.add_operand(&mut effects.reads, operand);
            }
            if is_result || role == Role::Src0 && shape.writes & implicit::SRC0 != 0 {
                self.add_operand(&mut effects.writes, operand);
            }
        }
        // M0 holds the LDS address of a load to LDS, and the window of the global data share.
        let m0 = if self.is_set(Field::Lds) || self.is_set(Field::Gds) { implicit::M0 } else { 0 };
        self.add_implicit(&mut effects.reads, shape.reads | m0);
        self.add_implicit(&mut effects.writes, shape.writes);
        if matches!(self.encoding(), Encoding::Flat | Encoding::Scratch) && !self.target.info().architected_scratch {
            effects.reads.extend([Register::FlatScratchLo, Register::FlatScratchHi]);
        }
        effects.reads_indexed |= shape.reads & implicit::INDEXED != 0;
        effects.writes_indexed |= shape.writes & implicit::INDEXED != 0;
    }

    /// Whether the destination's old value can matter in an active lane.
    fn keeps_some_of_dst(&self) -> bool {
        let Some(spec) = self.spec(Role::Dst) else { return false };
        let field = |field| self.field(field);
        let skips_lanes = field(Field::DppCtrl).is_some_and(|control| {
            let is_masked = (field(Field::RowMask), field(Field::BankMask)) != (Some(15), Some(15));
            // Row broadcasts leave some rows without a source whatever `bound_ctrl` says.
            is_masked || !self.is_set(Field::BoundCtrl) || matches!(control, 0x142 | 0x143)
        });
        let keeps_bytes = field(Field::DstSel) != Some(SDWA_DWORD) && field(Field::DstUnused) == Some(SDWA_PRESERVE);
        let writes_high_half =
            self.encoding() == Encoding::E64 && field(Field::OpSel).is_some_and(|bits| bits & 8 != 0);
        self.shape().reads & implicit::DST != 0
            || spec.allows(allow::V) && (spec.allows(allow::HALF) || skips_lanes || keeps_bytes || writes_high_half)
    }

    fn add_implicit(&self, registers: &mut Vec<Register>, state: u16) {
        use Register::*;
        // An instruction that saves EXEC takes as much of it as its operands are wide, whatever the wave.
        let saves_exec = self.encoding() == Encoding::Scalar && self.name().contains("exec_b");
        let saved = self.operand(Role::Dst).filter(|_| saves_exec).map(|dst| usize::from(dst.dwords));
        for (flag, halves) in [(implicit::EXEC, [ExecLo, ExecHi]), (implicit::VCC, [VccLo, VccHi])] {
            if state & flag != 0 {
                registers.extend(&halves[..saved.unwrap_or(self.wave.lanes() as usize / 32)]);
            }
        }
        let singles = [(implicit::SCC, Scc), (implicit::M0, M0), (implicit::MODE, Mode)];
        registers.extend(singles.into_iter().filter(|it| state & it.0 != 0).map(|it| it.1));
    }

    fn add_operand(&self, registers: &mut Vec<Register>, Operand { value, dwords, .. }: Operand) {
        use Register::*;
        let range = |file: fn(u8) -> Register, first: u8| (0..dwords).map(move |index| file(first + index));
        let named: &[Register] = match value {
            Value::Sgpr(first) => return registers.extend(range(Sgpr, first)),
            Value::Ttmp(first) => return registers.extend(range(Ttmp, first)),
            Value::Vgpr(first) => return registers.extend(range(Vgpr, first)),
            Value::Agpr(first) => return registers.extend(range(Agpr, first)),
            Value::Special(Special::Vccz) => return self.add_implicit(registers, implicit::VCC),
            Value::Special(Special::Execz) => return self.add_implicit(registers, implicit::EXEC),
            Value::Special(Special::VccLo) => &[VccLo, VccHi],
            Value::Special(Special::VccHi) => &[VccHi],
            Value::Special(Special::ExecLo) => &[ExecLo, ExecHi],
            Value::Special(Special::ExecHi) => &[ExecHi],
            Value::Special(Special::FlatScratchLo) => &[FlatScratchLo, FlatScratchHi],
            Value::Special(Special::FlatScratchHi) => &[FlatScratchHi],
            Value::Special(Special::XnackMaskLo) => &[XnackMaskLo, XnackMaskHi],
            Value::Special(Special::XnackMaskHi) => &[XnackMaskHi],
            Value::Special(Special::M0) => &[M0],
            Value::Special(Special::Scc) => &[Scc],
            Value::Special(_) | Value::Int(_) | Value::Float(_) | Value::Literal(_) => &[],
        };
        registers.extend(named.iter().take(dwords.into()));
    }
}
