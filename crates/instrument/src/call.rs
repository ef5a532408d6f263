//! One call of the probe, with all that it could change saved in scratch around it.

use wavetank_analysis::wait_instructions;
use wavetank_backend::{
    Result,
    codegen::Encoder,
    descriptor::sgpr_limit,
    ir::{Anchor, Arg, Class, Expr, Op, Reference, RegisterSet, Span, SymbolId, Unit},
    passes::frame::STACK_POINTER,
};
use wavetank_isa::{Counter, Family, Special, Target, Value, WaveSize};

use crate::{
    address,
    loan::{LOAN_BYTES, Loan},
};

/// The address and the site are in the first vector registers. Built-in probes also find the site in a scalar one.
const ARGUMENTS: u32 = 3;
const SITE: u32 = 6;
const RETURN_ADDRESS: u32 = 30;

pub(crate) fn vgpr(number: u32) -> Arg {
    Arg::value(Value::Vgpr(number as u8), 1)
}

pub(crate) fn sgprs(number: u32, count: u32) -> Arg {
    Arg::value(Value::Sgpr(number as u8), count)
}

/// The two additions after `s_getpc_b64`, and what goes before them to give the high half its sign.
pub(crate) fn address_arithmetic(target: Target) -> (&'static str, &'static str, &'static str) {
    match target.info().family {
        Family::Gfx12 => ("s_add_co_u32", "s_add_co_ci_u32", "s_sext_i32_i16"),
        _ => ("s_add_u32", "s_addc_u32", "s_mov_b32"),
    }
}

/// Instructions that come from the same place as `model`.
pub(crate) struct Code<'a> {
    pub target: Target,
    pub wave: WaveSize,
    pub model: &'a Op,
    out: &'a mut Vec<Op>,
}

impl Code<'_> {
    pub fn line(&mut self, text: &str, args: &[Arg]) -> Result {
        self.out.push(self.model.expand(text, args)?);
        Ok(())
    }

    pub fn mask(&self, low: Special) -> Arg {
        Arg::value(Value::Special(low), self.wave.lanes() / 32)
    }

    pub fn vcc(&self) -> Arg {
        self.mask(Special::VccLo)
    }

    fn move_mask(&mut self, to: Arg, from: Arg) -> Result {
        self.line(&format!("s_mov_b{} %0, %1", self.wave.lanes()), &[to, from])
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
    fn transfer(&mut self, code: &mut Code, registers: Arg, is_load: bool) -> Result {
        let (count, offset) = (u32::from(registers.operand.dwords), self.used);
        let size = Encoder::of(code.target).widths[count as usize - 1];
        self.used += 4 * count;
        let text = if is_load {
            format!("scratch_load_{size} %0, off, %1")
        } else {
            format!("scratch_store_{size} off, %0, %1")
        };
        code.line(&format!("{text} offset:{offset}"), &[registers, self.base])
    }
}

/// The vector and accumulation registers among `units`, in runs that one access can move.
fn runs(units: &RegisterSet) -> Vec<Arg> {
    let mut found = Vec::<(Class, u32, u32)>::new();
    for (class, number) in units.iter().filter_map(Unit::numbered).filter(|it| it.0 != Class::Sgpr) {
        match found.last_mut() {
            Some((own, first, count))
                if (*own, *first + *count) == (class, number) && *count < 4 && *first % 2 == 0 =>
            {
                *count += 1
            }
            _ => found.push((class, number, 1)),
        }
    }
    found.into_iter().map(|(class, first, count)| Arg::value(class.value(first as u8), count)).collect()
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
        let mut unread = pairs.filter(|&first| !access.is_some_and(|it| it.reads(units(first))));
        let spare = [0; 2].map(|_| unread.next().expect("an instruction names few registers"));
        let loan = Loan::new(code, spare, self.frame, is_live)?;
        let is_still_live =
            |unit| is_live(unit) && !spare.iter().any(|&first| units(first).units().any(|it| it == unit));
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
        let (target, wave, op) = (code.target, code.wave, code.model);
        let (held_exec, held_scc, base) = (sgprs(first, wave.lanes() / 32), sgprs(second, 1), sgprs(second + 1, 1));
        let (exec, all) = (code.mask(Special::ExecLo), Arg::value(Value::Int(-1), wave.lanes() / 32));

        let is_named = |number| access.is_some_and(|it| it.reads(Span::new(Class::Vgpr.unit(number), 1)));
        let mut unnamed = (ARGUMENTS..).filter(|&number| !is_named(number));
        let temporaries = [0; 3].map(|_| unnamed.next().expect("an instruction names few registers"));
        let mut changed = self.clobbers;
        changed.extend((0..ARGUMENTS).chain(temporaries).map(|number| Class::Vgpr.unit(number)));
        changed.extend([SITE, RETURN_ADDRESS, RETURN_ADDRESS + 1].map(|number| Class::Sgpr.unit(number)));
        changed.extend(STACK_POINTER.units());
        let saved: RegisterSet = changed.iter().filter(|&unit| is_live(unit)).collect();
        let [m0, vcc @ ..] = [Special::M0, Special::VccLo, Special::VccHi].map(|it| Arg::value(Value::Special(it), 1));
        let numbered =
            saved.iter().filter_map(Unit::numbered).filter(|it| it.0 == Class::Sgpr).map(|it| sgprs(it.1, 1));
        let held = (0..wave.lanes() / 32).map(|index| held_exec.part(index, 1)).chain([held_scc]);
        let scalars: Vec<Arg> = [m0].into_iter().chain(held).chain(vcc).chain(numbered).collect();
        let (vectors, holder) = (runs(&saved), vgpr(temporaries[0]));

        code.line("s_cselect_b32 %0, 1, 0", &[held_scc])?;
        code.move_mask(held_exec, exec)?;
        code.move_mask(exec, all)?;
        code.line("s_mov_b32 %0, %1", &[base, Arg::number(self.frame as i32)])?;
        let mut slots = Slots { base, used: 0 };
        vectors.iter().try_for_each(|&run| slots.transfer(code, run, false))?;
        let vector_bytes = slots.used;
        for chunk in scalars.chunks(wave.lanes() as usize) {
            (0..).zip(chunk).try_for_each(|(lane, &it)| {
                code.line("v_writelane_b32 %0, %1, %2", &[holder, it, Arg::number(lane)])
            })?;
            slots.transfer(code, holder, false)?;
        }
        let used = slots.used.next_multiple_of(16);

        code.move_mask(exec, held_exec)?;
        access.map_or(Ok(()), |access| address::compute(code, access, temporaries, held_scc))?;
        for index in 0..2 {
            code.line(
                "v_mov_b32 %0, %1",
                &[vgpr(index), access.map_or(Arg::number(0), |_| vgpr(temporaries[index as usize]))],
            )?;
        }
        code.line("s_mov_b32 %0, %1", &[sgprs(SITE, 1), Arg::number(site as i32)])?;
        code.line("v_mov_b32 %0, %1", &[vgpr(2), sgprs(SITE, 1)])?;
        code.line("s_mov_b32 s32, %0", &[Arg::number(((self.frame + used) * self.stack_scale) as i32)])?;
        self.call(code)?;

        code.move_mask(exec, all)?;
        code.line("s_mov_b32 %0, %1", &[base, Arg::number(self.frame as i32)])?;
        slots.used = vector_bytes;
        for chunk in scalars.chunks(wave.lanes() as usize) {
            slots.transfer(code, holder, true)?;
            for (lane, &scalar) in (0..).zip(chunk) {
                // No lane can be read into M0. It comes first, and passes through a register that is restored later.
                let through = if scalar == m0 { held_scc } else { scalar };
                code.line("v_readlane_b32 %0, %1, %2", &[through, holder, Arg::number(lane)])?;
                if scalar == m0 {
                    code.line("s_mov_b32 %0, %1", &[m0, through])?;
                }
            }
        }
        slots.used = 0;
        vectors.iter().try_for_each(|&run| slots.transfer(code, run, true))?;
        // The code that follows may reach its registers by an index.
        code.out.extend(wait_instructions(target, wave, [(Counter::Load, 0)]).into_iter().map(|inst| op.sibling(inst)));
        code.move_mask(exec, held_exec)?;
        code.line("s_cmp_lg_u32 %0, 0", &[held_scc])?;
        Ok(used)
    }

    fn call(&self, code: &mut Code) -> Result {
        let ((low, high, extension), link) = (address_arithmetic(code.target), sgprs(RETURN_ADDRESS, 2));
        // No load may be on its way to a register that the probe uses.
        let waits =
            wait_instructions(code.target, code.wave, [Counter::Load, Counter::Lds, Counter::Scalar].map(|it| (it, 0)));
        code.out.extend(waits.into_iter().map(|inst| code.model.sibling(inst)));
        code.line("s_getpc_b64 %0", &[link])?;
        code.line(&format!("{extension} %0, %0"), &[link.part(1, 1)])?;
        for (index, name) in (0..).zip([low, high]) {
            let mut add = code.model.expand(&format!("{name} %0, %0, 0x1234"), &[link.part(index, 1)])?;
            add.reference = Some(Box::new(Reference::Distance {
                target: Expr::Symbol(self.probe),
                high: index == 1,
                from: Anchor::Pc,
            }));
            code.out.push(add);
        }
        code.line("s_swappc_b64 %0, %0", &[link])
    }
}
