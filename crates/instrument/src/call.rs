//! One call of the probe, with all that it could change saved in scratch around it.

use wavetank_analysis::wait_instructions;
use wavetank_backend::{
    Result,
    descriptor::sgpr_limit,
    ir::{Anchor, Arg, Class, Expr, Op, Reference, RegisterSet, Span, SymbolId, Unit},
    passes::frame::STACK_POINTER,
};
use wavetank_isa::{Counter, Direction, Opcode, Special, Target, Value, WaveSize};

use crate::{
    address,
    loan::{LOAN_BYTES, Loan},
};

/// The address and the site are in the first vector registers. Built-in probes also find the site in a scalar one.
const ARGUMENTS: u32 = 3;
const SITE: u32 = 6;
const RETURN_ADDRESS: u32 = 30;

pub(crate) fn vgpr(number: u32) -> Arg {
    Arg::value(Value::Vgpr(number as u16), 1)
}

pub(crate) fn sgprs(number: u32, count: u32) -> Arg {
    Arg::value(Value::Sgpr(number as u16), count)
}

/// What gives the high half of an address from `s_getpc_b64` its sign. Where it has that already, a move of the same
/// size stands in.
pub(crate) fn address_extension(target: Target) -> Opcode {
    if target.info().getpc_clears_top { Opcode::SSextI32I16 } else { Opcode::SMovB32 }
}

/// Instructions that come from the same place as `model`.
pub(crate) struct Code<'a> {
    pub target: Target,
    pub wave: WaveSize,
    pub model: &'a Op,
    out: &'a mut Vec<Op>,
}

impl Code<'_> {
    pub fn line(&mut self, opcode: Opcode, operands: &str, args: &[Arg]) -> Result {
        self.out.push(self.model.expand(opcode, operands, args)?);
        Ok(())
    }

    pub fn scratch(&mut self, direction: Direction, registers: Arg, base: Option<Arg>, offset: u32) -> Result {
        self.out.push(self.model.build_scratch_access(direction, registers, base, offset)?);
        Ok(())
    }

    /// Waits until each of `counters` is zero.
    pub fn drain(&mut self, counters: &[Counter]) {
        let waits = wait_instructions(self.target, self.wave, counters.iter().map(|&counter| (counter, 0)));
        self.out.extend(waits.into_iter().map(|wait| self.model.sibling(wait)));
    }

    pub fn mask(&self, low: Special) -> Arg {
        Arg::value(Value::Special(low), self.wave.lanes() / 32)
    }

    pub fn vcc(&self) -> Arg {
        self.mask(Special::VccLo)
    }

    fn move_mask(&mut self, to: Arg, from: Arg) -> Result {
        self.line(self.model.for_masks(Opcode::SMovB32, Opcode::SMovB64), "%0, %1", &[to, from])
    }
}

/// What is the same for every call.
pub(crate) struct Plan {
    pub probe: SymbolId,
    pub clobbers: RegisterSet,
    /// The scratch that saves go to starts here, and the probe's stack at the end of it.
    pub frame: u32,
    /// What the stack pointer counts for each byte.
    pub stack_scale: u32,
}

/// A stretch of scratch, reached through a scalar register.
struct Slots {
    base: Arg,
    used: u32,
}

impl Slots {
    fn transfer(&mut self, code: &mut Code, registers: Arg, direction: Direction) -> Result {
        let offset = self.used;
        self.used += 4 * u32::from(registers.operand.dwords);
        code.scratch(direction, registers, Some(self.base), offset)
    }
}

/// The vector and accumulation registers among `units`, in runs that one access can move.
fn runs(units: &RegisterSet) -> Vec<Arg> {
    let mut found = Vec::<(Class, u32, u32)>::new();
    for (class, number) in units.iter().filter_map(Unit::numbered).filter(|&(class, _)| class != Class::Sgpr) {
        match found.last_mut() {
            Some((own, first, count))
                if (*own, *first + *count) == (class, number) && *count < 4 && *first % 2 == 0 =>
            {
                *count += 1
            }
            _ => found.push((class, number, 1)),
        }
    }
    found.into_iter().map(|(class, first, count)| Arg::value(class.value(first as u16), count)).collect()
}

impl Plan {
    /// Appends the call for `site`, at `op`. `access` is the instruction whose address the probe gets, and `is_live` says
    /// which registers hold something. Returns how much of the frame the saves take.
    pub fn insert(
        &self,
        out: &mut Vec<Op>,
        op: &Op,
        site: u32,
        access: Option<&Op>,
        is_live: &dyn Fn(Unit) -> bool,
    ) -> Result<u32> {
        let code = &mut Code { target: op.inst().target(), wave: op.inst().wave(), model: op, out };
        let is_usable = |number: u32| number != SITE && !(RETURN_ADDRESS..=32).contains(&number);
        let pairs = (0..sgpr_limit(code.target)).step_by(2).filter(|&first| is_usable(first) && is_usable(first + 1));
        let units = |first: u32| Span::new(Class::Sgpr.unit(first), 2);
        let mut dead = pairs.clone().filter(|&first| !units(first).units().any(is_live));
        if let (Some(first), Some(second)) = (dead.next(), dead.next()) {
            return self.saving_around(code, site, access, is_live, [first, second]);
        }
        let mut unread = pairs.filter(|&first| !access.is_some_and(|access| access.reads(units(first))));
        let spare = [0; 2].map(|_| unread.next().expect("an instruction names few registers"));
        let loan = Loan::new(code, spare, self.frame, is_live)?;
        let is_still_live =
            |unit| is_live(unit) && !spare.iter().any(|&first| units(first).units().any(|held| held == unit));
        loan.take(code)?;
        let after_loan = Self { frame: self.frame + LOAN_BYTES, ..*self };
        let used = after_loan.saving_around(code, site, access, &is_still_live, spare)?;
        loan.give_back(code)?;
        Ok(LOAN_BYTES + used)
    }

    /// The two pairs of scalar registers that start at `spare` hold EXEC and SCC while the others are saved.
    fn saving_around(
        &self,
        code: &mut Code,
        site: u32,
        access: Option<&Op>,
        is_live: &dyn Fn(Unit) -> bool,
        [first, second]: [u32; 2],
    ) -> Result<u32> {
        let wave = code.wave;
        let held_exec = sgprs(first, wave.lanes() / 32);
        let held_scc = sgprs(second, 1);
        let base = sgprs(second + 1, 1);
        let exec = code.mask(Special::ExecLo);
        let all = Arg::value(Value::Int(-1), wave.lanes() / 32);

        let is_named = |number| access.is_some_and(|access| access.reads(Span::new(Class::Vgpr.unit(number), 1)));
        let mut unnamed = (ARGUMENTS..).filter(|&number| !is_named(number));
        let temporaries = [0; 3].map(|_| unnamed.next().expect("an instruction names few registers"));
        let mut changed = self.clobbers;
        changed.extend((0..ARGUMENTS).chain(temporaries).map(|number| Class::Vgpr.unit(number)));
        changed.extend([SITE, RETURN_ADDRESS, RETURN_ADDRESS + 1].map(|number| Class::Sgpr.unit(number)));
        changed.extend(STACK_POINTER.units());
        let saved: RegisterSet = changed.iter().filter(|&unit| is_live(unit)).collect();
        let [m0, vcc @ ..] =
            [Special::M0, Special::VccLo, Special::VccHi].map(|special| Arg::value(Value::Special(special), 1));
        let numbered = saved
            .iter()
            .filter_map(Unit::numbered)
            .filter(|&(class, _)| class == Class::Sgpr)
            .map(|(_, number)| sgprs(number, 1));
        let held = (0..wave.lanes() / 32).map(|index| held_exec.part(index, 1)).chain([held_scc]);
        let scalars: Vec<Arg> = [m0].into_iter().chain(held).chain(vcc).chain(numbered).collect();
        let vectors = runs(&saved);
        let holder = vgpr(temporaries[0]);

        code.line(Opcode::SCselectB32, "%0, 1, 0", &[held_scc])?;
        code.move_mask(held_exec, exec)?;
        code.move_mask(exec, all)?;
        code.line(Opcode::SMovB32, "%0, %1", &[base, Arg::number(self.frame as i32)])?;
        let mut slots = Slots { base, used: 0 };
        vectors.iter().try_for_each(|&run| slots.transfer(code, run, Direction::Store))?;
        let vector_bytes = slots.used;
        for chunk in scalars.chunks(wave.lanes() as usize) {
            (0..).zip(chunk).try_for_each(|(lane, &register)| {
                code.line(Opcode::VWritelaneB32, "%0, %1, %2", &[holder, register, Arg::number(lane)])
            })?;
            slots.transfer(code, holder, Direction::Store)?;
        }
        let used = slots.used.next_multiple_of(16);

        code.move_mask(exec, held_exec)?;
        access.map_or(Ok(()), |access| address::compute(code, access, temporaries, held_scc))?;
        for index in 0..2 {
            code.line(
                Opcode::VMovB32,
                "%0, %1",
                &[vgpr(index), access.map_or(Arg::number(0), |_| vgpr(temporaries[index as usize]))],
            )?;
        }
        code.line(Opcode::SMovB32, "%0, %1", &[sgprs(SITE, 1), Arg::number(site as i32)])?;
        code.line(Opcode::VMovB32, "%0, %1", &[vgpr(2), sgprs(SITE, 1)])?;
        code.line(Opcode::SMovB32, "s32, %0", &[Arg::number(((self.frame + used) * self.stack_scale) as i32)])?;
        self.call(code)?;

        code.move_mask(exec, all)?;
        code.line(Opcode::SMovB32, "%0, %1", &[base, Arg::number(self.frame as i32)])?;
        slots.used = vector_bytes;
        for chunk in scalars.chunks(wave.lanes() as usize) {
            slots.transfer(code, holder, Direction::Load)?;
            for (lane, &scalar) in (0..).zip(chunk) {
                // No lane can be read into M0. It comes first, and passes through a register that is restored later.
                let through = if scalar == m0 { held_scc } else { scalar };
                code.line(Opcode::VReadlaneB32, "%0, %1, %2", &[through, holder, Arg::number(lane)])?;
                if scalar == m0 {
                    code.line(Opcode::SMovB32, "%0, %1", &[m0, through])?;
                }
            }
        }
        slots.used = 0;
        vectors.iter().try_for_each(|&run| slots.transfer(code, run, Direction::Load))?;
        // The code that follows may reach its registers by an index.
        code.drain(&[Counter::Load]);
        code.move_mask(exec, held_exec)?;
        code.line(Opcode::SCmpLgU32, "%0, 0", &[held_scc])?;
        Ok(used)
    }

    fn call(&self, code: &mut Code) -> Result {
        let link = sgprs(RETURN_ADDRESS, 2);
        // No load may be on its way to a register that the probe uses.
        code.drain(&[Counter::Load, Counter::Lds, Counter::Scalar]);
        code.line(Opcode::SGetpcB64, "%0", &[link])?;
        code.line(address_extension(code.target), "%0, %0", &[link.part(1, 1)])?;
        for (index, addition) in (0..).zip([Opcode::SAddU32, Opcode::SAddcU32]) {
            let mut add = code.model.expand(addition, "%0, %0, 0x1234", &[link.part(index, 1)])?;
            add.reference = Some(Box::new(Reference::Distance {
                target: Expr::Symbol(self.probe),
                high: index == 1,
                from: Anchor::Pc,
            }));
            code.out.push(add);
        }
        code.line(Opcode::SSwappcB64, "%0, %0", &[link])
    }
}
