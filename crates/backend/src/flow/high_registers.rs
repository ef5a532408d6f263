//! Vector registers past v255, whose high bits are in MODE.
//!
//! As code is read, each instruction is given its whole register numbers, by what `s_set_vgpr_msb` has set on the way to
//! it. A function that has such registers is modal: passes leave its vector registers where they are, and only add
//! code. At the end the bits are set afresh for each instruction, and are zero wherever control leaves a block.

use wavetank_analysis::RegisterUse;
use wavetank_isa::{Msbs, NeededMsbs, Opcode};

use crate::{
    Error, Result,
    ir::{Arg, Function, Kind, Op},
};

/// What MODE holds at a point.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Known {
    bits: u8,
    /// The bits that depend on the path, or on a register. They are zero in `bits`.
    unknown: u8,
}

impl Known {
    fn joined(self, other: Self) -> Self {
        let unknown = self.unknown | other.unknown | (self.bits ^ other.bits);
        Self { bits: self.bits & !unknown, unknown }
    }

    fn after(self, op: &Op) -> Self {
        match (op.inst().msbs_after(None), op.inst().msbs_after(Some(Msbs::default()))) {
            (Some(Msbs(bits)), _) => Self { bits, unknown: 0 },
            (None, Some(_)) => self,
            (None, None) => Self { bits: 0, unknown: u8::MAX },
        }
    }
}

const ALL_ZERO: NeededMsbs = NeededMsbs { mask: u8::MAX, bits: 0 };

/// Whether other code takes over after `op`, which expects the bits to be zero.
fn leaves_function(op: &Op) -> bool {
    op.kind() == Kind::Call || op.kind() == Kind::SetPc && op.target().is_none()
}

/// What [`Function::set_high_bits`] gives `op`. An address is built under zero too, so that its steps stay together.
fn wanted(op: &Op) -> NeededMsbs {
    match op.kind() {
        Kind::Jump | Kind::Branch | Kind::SetPc | Kind::Call | Kind::GetPc => ALL_ZERO,
        _ => op.inst().needed_msbs(),
    }
}

/// The bits that serve as many of `ops` as they can, from the first on.
fn serving(ops: &[Op]) -> Msbs {
    let mut needed = NeededMsbs::default();
    for op in ops {
        let Some(both) = needed.with(wanted(op)) else { break };
        needed = both;
    }
    Msbs(needed.bits)
}

/// Sets `new`. The instruction also records the bits that it replaces, for a trap handler.
fn setting(model: &Op, old: Option<Msbs>, new: Msbs) -> Result<Op> {
    let immediate = i32::from(old.unwrap_or_default().0) << 8 | i32::from(new.0);
    model.expand(Opcode::SSetVgprMsb, "%0", &[Arg::number(immediate)])
}

impl Function {
    fn may_have_high_bits(&self) -> bool {
        let has_some = |op: &Op| op.inst().msbs().0 != 0 || Known::default().after(op) != Known::default();
        self.target.info().has_vgpr_msbs && self.ops().any(has_some)
    }

    /// What is known at the start of each block that can be reached.
    fn known_high_bits(&self) -> Result<Vec<Option<Known>>> {
        let cfg = self.cfg()?;
        let mut starts = vec![None; self.blocks.len()];
        starts[0] = Some(Known::default());
        let mut waiting = vec![0];
        while let Some(block) = waiting.pop() {
            let end = self.blocks[block].ops.iter().fold(starts[block].unwrap_or_default(), Known::after);
            for &next in &cfg.successors[block] {
                let joined = Some(starts[next].map_or(end, |known: Known| known.joined(end)));
                if std::mem::replace(&mut starts[next], joined) != joined {
                    waiting.push(next);
                }
            }
        }
        Ok(starts)
    }

    /// Gives instructions their whole register numbers. Their bytes stay as they are.
    pub(crate) fn resolve_high_registers(&mut self) {
        // Passes refuse code that cannot be followed, and the assembler needs no numbers.
        let Some(Ok(starts)) = self.may_have_high_bits().then(|| self.known_high_bits()) else { return };
        for (block, start) in self.blocks.iter_mut().zip(starts) {
            let mut known = start.unwrap_or_default();
            for op in &mut block.ops {
                let msbs = Msbs(known.bits & op.inst().needed_msbs().mask);
                *op = op.with_inst(op.inst().under(msbs));
                known = known.after(op);
            }
        }
    }

    /// Fails unless each instruction has its registers on every path, and calls and returns find the bits zero.
    pub fn check_high_bits(&self) -> Result {
        if !self.may_have_high_bits() {
            return Ok(());
        }
        for (block, start) in self.blocks.iter().zip(self.known_high_bits()?) {
            let Some(mut known) = start else { continue };
            for op in &block.ops {
                let needed = op.inst().needed_msbs();
                let problem = match () {
                    () if leaves_function(op) && known != Known::default() => {
                        "the high bits of register numbers must be zero at a call or a return, in code that passes change"
                    }
                    () if needed.mask & known.unknown != 0 => {
                        "which registers this names depends on the path, by s_set_vgpr_msb, so passes cannot change the code"
                    }
                    () if !needed.is_met_by(Msbs(known.bits)) => "this needs s_set_vgpr_msb; run set-high-bits",
                    () => {
                        known = known.after(op);
                        continue;
                    }
                };
                return Err(Error::at(op.origin, problem));
            }
        }
        Ok(())
    }

    /// Replaces every `s_set_vgpr_msb` by those that the instructions now need.
    pub fn set_high_bits(&mut self) -> Result {
        if !self.may_have_high_bits() {
            return Ok(());
        }
        for block in &mut self.blocks {
            let mut ops = std::mem::take(&mut block.ops);
            ops.retain(|op| op.opcode() != Opcode::SSetVgprMsb);
            let mut current = Some(Msbs::default());
            for (index, op) in ops.iter().enumerate() {
                let needed = wanted(op);
                if needed.mask != 0 && !current.is_some_and(|msbs| needed.is_met_by(msbs)) {
                    let new = serving(&ops[index..]);
                    block.ops.push(setting(op, current.replace(new), new)?);
                }
                current = op.inst().msbs_after(current);
                block.ops.push(op.clone());
            }
            if let Some(last) = ops.last().filter(|_| block.falls_through() && current != Some(Msbs::default())) {
                block.ops.push(setting(last, current, Msbs::default())?);
            }
        }
        Ok(())
    }

    /// One more than the highest physical vector register that it names, by its whole number.
    pub fn vgpr_extent(&self) -> u32 {
        let ops = self.all_blocks().flat_map(|block| &block.ops);
        RegisterUse::of(ops.map(|op| ((), op.inst()))).vgprs.map_or(0, |(count, ())| count)
    }
}
