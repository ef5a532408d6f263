//! Freeing four scalar registers where all are live, by way of the lanes of v0 and two dwords of scratch.

use wavetank_backend::{
    Error, Result,
    descriptor::sgpr_limit,
    ir::{Arg, Class, Unit},
};
use wavetank_isa::{Counter, Direction, Opcode, Special, Value};

use crate::call::{Code, sgprs, vgpr};

/// The scratch that a loan takes, rounded up so that what follows stays aligned.
pub(crate) const LOAN_BYTES: u32 = 16;

pub(crate) struct Loan {
    registers: [Arg; 4],
    /// Where v0 waits, and where the four do.
    slots: [u32; 2],
    /// Holds SCC, if that is live, since inverting EXEC changes it.
    held_scc: Option<Arg>,
}

impl Loan {
    /// Of the two pairs that start at `pairs`.
    pub fn new(code: &Code, pairs: [u32; 2], frame: u32, is_live: &dyn Fn(Unit) -> bool) -> Result<Self> {
        let numbers = [pairs[0], pairs[0] + 1, pairs[1], pairs[1] + 1];
        let others = (0..sgpr_limit(code.target)).filter(|number| !numbers.contains(number));
        let vcc = (0..).zip([Special::VccLo, Special::VccHi]);
        let mut scalars = others
            .map(|number| (Class::Sgpr.unit(number), sgprs(number, 1)))
            .chain(vcc.map(|(index, half)| (Unit::VCC.plus(index), Arg::value(Value::Special(half), 1))));
        let dead = scalars.find(|&(unit, _)| !is_live(unit)).map(|(_, register)| register);
        if is_live(Unit::SCC) && dead.is_none() {
            return Err(Error::at(
                code.model.origin,
                "SCC and every scalar register are live here, so none can be saved",
            ));
        }
        let held_scc = dead.filter(|_| is_live(Unit::SCC));
        Ok(Self { registers: numbers.map(|number| sgprs(number, 1)), slots: [frame, frame + 4], held_scc })
    }

    pub fn take(&self, code: &mut Code) -> Result {
        self.through_v0(code, |code| {
            for (lane, register) in (0..).zip(self.registers) {
                code.line(Opcode::VWritelaneB32, "%0, %1, %2", &[vgpr(0), register, Arg::number(lane)])?;
            }
            move_all_lanes(code, self.slots[1], Direction::Store)
        })
    }

    pub fn give_back(&self, code: &mut Code) -> Result {
        self.through_v0(code, |code| {
            move_all_lanes(code, self.slots[1], Direction::Load)?;
            (0..).zip(self.registers).try_for_each(|(lane, register)| {
                code.line(Opcode::VReadlaneB32, "%0, %1, %2", &[register, vgpr(0), Arg::number(lane)])
            })
        })
    }

    /// Writes `body`, which may change v0 and SCC.
    fn through_v0(&self, code: &mut Code, body: impl FnOnce(&mut Code) -> Result) -> Result {
        self.held_scc.iter().try_for_each(|&held| code.line(Opcode::SCselectB32, "%0, 1, 0", &[held]))?;
        move_all_lanes(code, self.slots[0], Direction::Store)?;
        body(code)?;
        move_all_lanes(code, self.slots[0], Direction::Load)?;
        self.held_scc.iter().try_for_each(|&held| code.line(Opcode::SCmpLgU32, "%0, 0", &[held]))
    }
}

/// Loads or stores v0 under EXEC and then under its inverse, which needs no register.
fn move_all_lanes(code: &mut Code, offset: u32, direction: Direction) -> Result {
    let exec = code.mask(Special::ExecLo);
    for _ in 0..2 {
        code.scratch(direction, vgpr(0), None, offset)?;
        code.line(code.model.for_masks(Opcode::SNotB32, Opcode::SNotB64), "%0, %0", &[exec])?;
    }
    if direction == Direction::Load {
        // The code that follows may reach v0 by an index.
        code.drain(&[Counter::Load]);
    }
    Ok(())
}
