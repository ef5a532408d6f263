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
    Sgpr(u16),
    Ttmp(u16),
    Vgpr(u16),
    Agpr(u16),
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

/// One use of a run of registers, or of one piece of state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Touch {
    /// The operand that names the registers, unless they are implicit.
    pub role: Option<Role>,
    /// The first register.
    pub first: Register,
    /// How many there are. Only numbered registers come in runs.
    pub count: u8,
    /// They are read.
    pub reads: bool,
    /// They are written.
    pub writes: bool,
}

impl Register {
    /// The first register of an operand with this value, if it names any.
    pub fn named_by(value: Value) -> Option<Self> {
        Some(match value {
            Value::Sgpr(number) => Self::Sgpr(number),
            Value::Ttmp(number) => Self::Ttmp(number),
            Value::Vgpr(number) => Self::Vgpr(number),
            Value::Agpr(number) => Self::Agpr(number),
            Value::Special(Special::VccLo) => Self::VccLo,
            Value::Special(Special::VccHi) => Self::VccHi,
            Value::Special(Special::ExecLo) => Self::ExecLo,
            Value::Special(Special::ExecHi) => Self::ExecHi,
            Value::Special(Special::M0) => Self::M0,
            Value::Special(Special::FlatScratchLo) => Self::FlatScratchLo,
            Value::Special(Special::FlatScratchHi) => Self::FlatScratchHi,
            Value::Special(Special::XnackMaskLo) => Self::XnackMaskLo,
            Value::Special(Special::XnackMaskHi) => Self::XnackMaskHi,
            _ => return None,
        })
    }

    /// The register so many after this one, if it has a number.
    pub fn plus(self, index: u16) -> Self {
        match self {
            Self::Sgpr(first) => Self::Sgpr(first + index),
            Self::Ttmp(first) => Self::Ttmp(first + index),
            Self::Vgpr(first) => Self::Vgpr(first + index),
            Self::Agpr(first) => Self::Agpr(first + index),
            named => named,
        }
    }
}

impl Inst {
    /// The registers that it reads and writes, implicit ones included.
    pub fn effects(&self) -> Effects {
        let mut effects = Effects::default();
        self.touches(|touch| {
            let registers = (0..touch.count).map(move |index| touch.first.plus(index.into()));
            if touch.reads {
                effects.reads.extend(registers.clone());
            }
            if touch.writes {
                effects.writes.extend(registers);
            }
        });
        for registers in [&mut effects.reads, &mut effects.writes] {
            registers.sort_unstable();
            registers.dedup();
        }
        effects.reads_indexed = self.shape().reads & implicit::INDEXED != 0;
        effects.writes_indexed = self.shape().writes & implicit::INDEXED != 0;
        effects
    }

    /// Reports what [`effects`](Self::effects) lists, operand by operand and without allocating.
    pub fn touches(&self, mut report: impl FnMut(Touch)) {
        match self.dual() {
            Some(halves) => halves.iter().for_each(|half| half.own_touches(&mut report)),
            None => self.own_touches(&mut report),
        }
    }

    fn own_touches(&self, report: &mut impl FnMut(Touch)) {
        let shape = self.shape();
        for spec in shape.operands {
            let (role, Some(operand)) = (spec.role, self.written_operand(spec)) else { continue };
            let is_result = matches!(role, Role::Dst | Role::CarryOut);
            let reads = !is_result || role == Role::Dst && self.keeps_some_of_dst();
            let writes = is_result || role == Role::Src0 && shape.writes & implicit::SRC0 != 0;
            self.operand_registers(operand, |first, count| {
                report(Touch { role: Some(role), first, count, reads, writes });
            });
        }
        // M0 holds the LDS address of a load to LDS, and the window of the global data share.
        let m0 = if self.is_set(Field::Lds) || self.is_set(Field::Gds) { implicit::M0 } else { 0 };
        let mut implicit = |first, writes: bool| report(Touch { role: None, first, count: 1, reads: !writes, writes });
        self.implicit_registers(shape.reads | m0, |register| implicit(register, false));
        self.implicit_registers(shape.writes, |register| implicit(register, true));
        if matches!(self.encoding(), Encoding::Flat | Encoding::Scratch) && !self.target.info().architected_scratch {
            implicit(Register::FlatScratchLo, false);
            implicit(Register::FlatScratchHi, false);
        }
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

    fn implicit_registers(&self, state: u16, mut report: impl FnMut(Register)) {
        use Register::*;
        for (flag, halves) in [(implicit::EXEC, [ExecLo, ExecHi]), (implicit::VCC, [VccLo, VccHi])] {
            if state & flag != 0 {
                // An instruction that saves EXEC takes as much of it as its operands are wide, whatever the wave.
                let saves_exec = self.opcode().arithmetic().is_some_and(|arithmetic| arithmetic.exec.is_some());
                let saved = saves_exec.then(|| self.operand(Role::Dst)).flatten().map(|dst| usize::from(dst.dwords));
                halves[..saved.unwrap_or(self.wave.lanes() as usize / 32)].iter().for_each(|&half| report(half));
            }
        }
        let singles = [(implicit::SCC, Scc), (implicit::M0, M0), (implicit::MODE, Mode)];
        for (flag, register) in singles {
            if state & flag != 0 {
                report(register);
            }
        }
    }

    fn operand_registers(&self, Operand { value, dwords, .. }: Operand, mut report: impl FnMut(Register, u8)) {
        use Register::*;
        let named: &[Register] = match value {
            Value::Sgpr(first) => return report(Sgpr(first), dwords),
            Value::Ttmp(first) => return report(Ttmp(first), dwords),
            Value::Vgpr(first) => return report(Vgpr(first), dwords),
            Value::Agpr(first) => return report(Agpr(first), dwords),
            Value::Special(Special::Vccz) => return self.implicit_registers(implicit::VCC, |half| report(half, 1)),
            Value::Special(Special::Execz) => return self.implicit_registers(implicit::EXEC, |half| report(half, 1)),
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
            Value::Special(_) | Value::Int(_) | Value::Float(_) | Value::Literal(_) | Value::Literal64(_) => &[],
        };
        named.iter().take(dwords.into()).for_each(|&register| report(register, 1));
    }
}
