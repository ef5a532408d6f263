//! Works out a [`Formula`] in the lanes where a source is undefined.

use wavetank_engine::{Wave, dpp_source, lanes_of};
use wavetank_isa::{Field, Indexed, Inst};

use super::{
    Undefined,
    bits::{Bits, low},
    cell::Origin,
    rule::{Flag, Formula, Holder, Part, Values},
};
use crate::watch::{
    plan::Plan,
    registers::{self, COUNT, Id, M0, V0},
};

/// A formula's result, in the lanes that have undefined bits.
pub struct Outcome {
    formula: Formula,
    lanes: u64,
    results: [u64; 64],
    flags: u64,
    origin: Origin,
}

/// The lane that DPP makes each lane read, if any, and the lanes that are written.
fn dpp(inst: &Inst, exec: u64) -> Option<([Option<u8>; 64], u64)> {
    let readable = if inst.field(Field::FetchInactive) == Some(1) { u64::MAX } else { exec };
    let picks = |source: &dyn Fn(u32) -> Option<u32>| {
        std::array::from_fn(|lane| {
            source(lane as u32).filter(|&from| readable.unbounded_shr(from) & 1 != 0).map(|from| from as u8)
        })
    };
    if let Some(lanes) = inst.field(Field::Dpp8) {
        return Some((picks(&|lane| Some(lane & !7 | lanes as u32 >> (lane % 8 * 3) & 7)), exec));
    }
    let control = inst.field(Field::DppCtrl)? as u32;
    let picks: [_; 64] = picks(&|lane| dpp_source(control, lane));
    let [rows, banks, reads_zero] =
        [Field::RowMask, Field::BankMask, Field::BoundCtrl].map(|field| inst.field(field).unwrap_or(0));
    let is_written = |&lane: &usize| {
        rows >> (lane / 16) & banks >> (lane / 4 % 4) & 1 != 0 && (reads_zero != 0 || picks[lane].is_some())
    };
    Some((picks, lanes_of(exec).filter(is_written).map(|lane| 1 << lane).sum()))
}

/// The formula with the registers that M0 selects.
fn indexed(mut formula: Formula, plan: &Plan, wave: &Wave) -> Formula {
    let m0 = registers::value(wave, M0, 0);
    let opcode = plan.inst.opcode();
    // What is added to each source, and then to the destination.
    let mut offsets = match opcode.arithmetic().and_then(|arithmetic| arithmetic.indexed) {
        _ if plan.indexes_gprs && !plan.is_scalar => {
            [0, 1, 2, 3].map(|operand| (m0 >> (12 + operand) & 1) * (m0 & 0xff))
        }
        Some(Indexed::Source) => [m0, 0, 0, 0],
        Some(Indexed::Destination) => [0, 0, 0, m0],
        Some(Indexed::Both) => [m0, 0, 0, m0],
        Some(Indexed::Each) => [m0 & 0x3ff, 0, 0, m0 >> 16 & 0x3ff],
        None => [0; 4],
    };
    if opcode.accumulates() {
        offsets[2] = offsets[3];
    }
    for (part, offset) in formula.sources.iter_mut().chain([&mut formula.dst]).zip(offsets) {
        if let Holder::Register(id) = &mut part.holder
            && (*id >= V0 || plan.is_scalar)
        {
            *id = u32::from(*id).saturating_add(offset).min(COUNT as u32 - 2) as Id;
        }
    }
    formula
}

impl Formula {
    /// Whether the undefined bits of its result follow from those of `sources`, whatever their other bits are.
    fn is_settled_by_shadows(&self, sources: [Bits; 3]) -> bool {
        if matches!(self.flag, Some((Flag::NotZero, _))) {
            return false;
        }
        let has_no_data = |(part, bits): (&Part, &Bits)| {
            matches!(part.holder, Holder::Constant(_)) || !bits.undefined & low(part.width) == 0
        };
        let undefined = sources.map(|source| source.undefined);
        // Carries only go up, so they change nothing where every bit from some place on is undefined already.
        let is_all_from_somewhere =
            |bits: u64| bits == low(self.dst.width) & u64::MAX.unbounded_shl(bits.trailing_zeros());
        match self.values {
            _ if self.sources.iter().zip(&sources).all(has_no_data) => true,
            Values::Ignored => true,
            Values::Summed => is_all_from_somewhere((undefined[0] | undefined[1] | undefined[2]) & low(self.dst.width)),
            Values::MultipliedAndSummed => undefined[0] | undefined[1] == 0 && is_all_from_somewhere(undefined[2]),
            Values::Heeded => false,
        }
    }
}

impl Undefined {
    /// The lanes in which `part` has an undefined bit, and where that came from.
    pub(super) fn taint(&self, part: Part) -> (u64, Origin) {
        let (Holder::Register(id) | Holder::Mask(id)) = part.holder else { return (0, Origin::Register(0)) };
        let [first, second] = [id, id + 1].map(|id| self.cell(id));
        let lanes = if part.holder == Holder::Mask(id) {
            [first.get(0).into(), u64::from(second.get(0)) << 32]
        } else {
            let bits = low(part.width) << part.shift;
            [first.lanes_with(bits as u32), second.lanes_with((bits >> 32) as u32)]
        };
        (lanes[0] | lanes[1], self.origin(if lanes[0] != 0 { id } else { id + 1 }))
    }

    #[inline]
    pub(super) fn read(&self, part: Part, wave: &Wave, lane: usize) -> Bits {
        let dword =
            |id| Bits { value: registers::value(wave, id, lane).into(), undefined: self.cell(id).get(lane).into() };
        let whole = match part.holder {
            Holder::Constant(value) => Bits::known(value),
            Holder::Mask(id) => return dword(id + lane as Id / 32).field(lane as u32 % 32, 1, false),
            Holder::Register(id) if part.shift + part.width <= 32 => dword(id),
            Holder::Register(id) => {
                let first = dword(id);
                let second = dword(id + 1);
                Bits { value: second.value << 32 | first.value, undefined: second.undefined << 32 | first.undefined }
            }
        };
        whole.field(part.shift, part.width, part.is_signed)
    }

    /// Says whether the values in the registers could have made a difference.
    pub(super) fn apply(&mut self, formulas: &[Formula], plan: &Plan, wave: &Wave) -> bool {
        let mut depends_on_data = plan.is_indexed;
        let is_uniform =
            plan.is_scalar || plan.inst.opcode().arithmetic().is_some_and(|arithmetic| arithmetic.is_uniform);
        let exec = if is_uniform { 1 } else { wave.exec() };
        let permutation = dpp(&plan.inst, exec);
        let written = permutation.as_ref().map_or(exec, |&(_, written)| written);
        let mut outcomes = [None, None];
        for (&formula, outcome) in formulas.iter().zip(&mut outcomes) {
            let formula = if plan.is_indexed { indexed(formula, plan, wave) } else { formula };
            let mut taints = formula.sources.map(|source| self.taint(source));
            taints[0].0 = if permutation.is_some() && taints[0].0 != 0 { u64::MAX } else { taints[0].0 };
            let origin = taints.iter().find(|taint| taint.0 & written != 0).unwrap_or(&taints[0]).1;
            let outcome = outcome.insert(Outcome { formula, lanes: 0, results: [0; _], flags: 0, origin });
            for lane in lanes_of((taints[0].0 | taints[1].0 | taints[2].0) & written) {
                let from = permutation.as_ref().map_or(Some(lane), |permutation| permutation.0[lane].map(usize::from));
                let [a, b, c] = formula.sources;
                let a = from.map_or(Bits::default(), |from| self.read(a, wave, from));
                let sources = [a, self.read(b, wave, lane), self.read(c, wave, lane)];
                depends_on_data |= !formula.is_settled_by_shadows(sources);
                let result = (formula.operation)(sources, formula.details).field(0, formula.dst.width, false);
                let flag = match formula.flag {
                    Some((Flag::NotZero, _)) => result.is_any().undefined != 0,
                    _ => sources.iter().any(|source| source.undefined != 0),
                };
                outcome.results[lane] = result.undefined;
                outcome.lanes |= u64::from(result.undefined != 0) << lane;
                outcome.flags |= u64::from(flag) << lane;
            }
        }
        for Outcome { formula, lanes, results, flags, origin } in outcomes.iter().flatten() {
            self.write(formula.dst, formula.fills, (written, *lanes), plan, *origin, |lane| results[lane]);
            if let Some((_, part)) = formula.flag {
                self.write(part, true, (written, *flags), plan, *origin, |_| 1);
            }
        }
        depends_on_data
    }

    /// Writes the first set of lanes. Those in the second get `bits`, and the others are defined.
    fn write(
        &mut self,
        part: Part,
        fills: bool,
        (written, undefined): (u64, u64),
        plan: &Plan,
        origin: Origin,
        bits: impl Fn(usize) -> u64,
    ) {
        let (id, field) = match part.holder {
            Holder::Constant(_) => return,
            Holder::Mask(id) => {
                let halves = 0..plan.inst.wave().lanes() / 32;
                return halves
                    .for_each(|half| self.set_scalar(id + half as Id, (undefined >> (32 * half)) as u32, origin));
            }
            Holder::Register(id) => (
                id,
                if fills { low((part.shift + part.width).next_multiple_of(32)) } else { low(part.width) << part.shift },
            ),
        };
        for (id, shift) in [(id, 0), (id + 1, 32)] {
            let field = (field >> shift) as u32;
            let new = |lane| (bits(lane) << part.shift >> shift) as u32;
            if field != 0 && id < V0 {
                let old = self.cell(id).get(0) & !field;
                self.set_scalar(id, old | lanes_of(undefined).next().map_or(0, new), origin);
            } else if field != 0 {
                self.edit(id, |cell| {
                    cell.define(written, field);
                    if undefined != 0 {
                        cell.change(undefined, origin, |lane, old| old | new(lane));
                    }
                });
            }
        }
    }
}
