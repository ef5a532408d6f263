//! Constant propagation through scalar registers and SCC.

use rustc_hash::FxHashMap;
use wavetank_isa::{Compare, Element, Field, Opcode, Predicate, Role, Value, Verb};

use crate::{
    Result,
    driver::Context,
    flow::{Cfg, Liveness},
    ir::{Arg, Class, Function, Kind, Op, Unit},
};

/// The scalar units whose values are known at a point.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Known(FxHashMap<Unit, u32>);

/// What an instruction leaves in its destination and in SCC, if it writes them.
#[derive(Default)]
struct Outcome {
    result: Option<u32>,
    scc: Option<bool>,
}

impl Known {
    fn source(&self, op: &Op, role: Role) -> Option<u32> {
        let arg = op.arg(role).filter(|arg| arg.operand.dwords == 1)?;
        arg.integer().map(|number| number as u32).or_else(|| self.0.get(&arg.span()?.1.first).copied())
    }

    /// What `op` gives, if that is known.
    fn evaluate(&self, op: &Op) -> Option<Outcome> {
        if op.kind() != Kind::Scalar || op.reference.is_some() {
            return None;
        }
        let opcode = op.opcode();
        if let Some(compare) = opcode.compare() {
            return Some(Outcome { result: None, scc: Some(self.compare(op, compare)?) });
        }
        let plain = |value: u32| Outcome { result: Some(value), scc: None };
        let flagged = |value: u32| Outcome { result: Some(value), scc: Some(value != 0) };
        let unsigned = |(value, carry): (u32, bool)| Outcome { result: Some(value), scc: Some(carry) };
        let signed = |(value, overflow): (i32, bool)| unsigned((value as u32, overflow));
        let a = self.source(op, if opcode.arithmetic()?.has_immediate { Role::Dst } else { Role::Src0 });
        let b = self.second_source(op, Element::I32);
        Some(match opcode {
            Opcode::SMovB32 => plain(a?),
            Opcode::SMovkI32 => plain(b?),
            Opcode::SAddU32 => unsigned(a?.overflowing_add(b?)),
            Opcode::SSubU32 => unsigned(a?.overflowing_sub(b?)),
            Opcode::SAddI32 | Opcode::SAddkI32 => signed((a? as i32).overflowing_add(b? as i32)),
            Opcode::SSubI32 => signed((a? as i32).overflowing_sub(b? as i32)),
            Opcode::SMulI32 | Opcode::SMulkI32 => plain(a?.wrapping_mul(b?)),
            Opcode::SAndB32 => flagged(a? & b?),
            Opcode::SOrB32 => flagged(a? | b?),
            Opcode::SXorB32 => flagged(a? ^ b?),
            Opcode::SNotB32 => flagged(!a?),
            Opcode::SLshlB32 => flagged(a?.wrapping_shl(b?)),
            Opcode::SLshrB32 => flagged(a?.wrapping_shr(b?)),
            Opcode::SAshrI32 => flagged((a? as i32).wrapping_shr(b?) as u32),
            Opcode::SCselectB32 => plain(if *self.0.get(&Unit::SCC)? != 0 { a? } else { b? }),
            _ => return None,
        })
    }

    /// The second source, or else the immediate, extended as `element` asks.
    fn second_source(&self, op: &Op, element: Element) -> Option<u32> {
        match op.inst().field(Field::Simm16) {
            Some(bits) if element.is_signed() => Some(bits as i16 as u32),
            Some(bits) => Some(bits as u32),
            None => self.source(op, Role::Src1),
        }
    }

    fn compare(&self, op: &Op, compare: &Compare) -> Option<bool> {
        let a = self.source(op, Role::Src0)?;
        let b = self.second_source(op, compare.element)?;
        let order = match compare.element {
            Element::U32 => a.cmp(&b),
            Element::I32 => (a as i32).cmp(&(b as i32)),
            _ => return None,
        };
        Some(match compare.predicate {
            Predicate::Eq => order.is_eq(),
            Predicate::Ne => order.is_ne(),
            Predicate::Lt => order.is_lt(),
            Predicate::Le => order.is_le(),
            Predicate::Gt => order.is_gt(),
            Predicate::Ge => order.is_ge(),
            _ => return None,
        })
    }

    pub fn pass(&mut self, function: &Function, op: &Op) {
        let Outcome { result, scc } = self.evaluate(op).unwrap_or_default();
        if !self.0.is_empty() {
            function
                .uses(op, |used| used.span.units().filter(|_| used.writes).for_each(|unit| _ = self.0.remove(&unit)));
        }
        self.0.extend(result.and_then(|value| Some((op.span(Role::Dst)?.first, value))));
        self.0.extend(scc.map(|scc| (Unit::SCC, scc.into())));
    }

    /// Whether `op` is taken, if it is a branch on SCC and that is known.
    pub fn decides(&self, op: &Op) -> Option<bool> {
        let wanted = match op.opcode() {
            Opcode::SCbranchScc0 => 0,
            Opcode::SCbranchScc1 => 1,
            _ => return None,
        };
        Some(*self.0.get(&Unit::SCC)? == wanted)
    }
}

/// What is known at the start of each block that can run.
pub(super) fn solve(function: &Function, cfg: &Cfg, liveness: &Liveness) -> Vec<Option<Known>> {
    let mut states = vec![None; function.blocks.len()];
    let mut repeats = true;
    let mut is_dirty = vec![false; states.len()];
    states[0] = Some(Known::default());
    is_dirty[0] = true;
    while std::mem::take(&mut repeats) {
        for &block in &cfg.order {
            let Some(mut known) = std::mem::take(&mut is_dirty[block]).then(|| states[block].clone()).flatten() else {
                continue;
            };
            function.blocks[block].ops.iter().for_each(|op| known.pass(function, op));
            for &next in &cfg.successors[block] {
                let holds = |(unit, value): &(&Unit, &u32)| match &states[next] {
                    Some(Known(earlier)) => earlier.get(unit) == Some(value),
                    None => liveness.live_in(next).binary_search(unit).is_ok(),
                };
                let joined = Some(Known(known.0.iter().filter(holds).map(|(unit, value)| (*unit, *value)).collect()));
                if joined != states[next] {
                    states[next] = joined;
                    is_dirty[next] = true;
                    repeats |= cfg.ranks[next] <= cfg.ranks[block];
                }
            }
        }
    }
    states
}

pub(super) fn run(function: &mut Function, _: &Context) -> Result {
    if function.is_modal() {
        return Ok(());
    }
    let cfg = function.cfg()?;
    let liveness = Liveness::of(function, &cfg);
    for (block, state) in solve(function, &cfg, &liveness).into_iter().enumerate() {
        let Some(mut known) = state else { continue };
        for index in 0..function.blocks[block].ops.len() {
            let op = &function.blocks[block].ops[index];
            if let Some(is_taken) = known.decides(op) {
                let jump = op.expand(Opcode::SBranch, "0", &[])?;
                let jump = op.target().filter(|_| is_taken).map(|label| jump.with_target(label));
                function.blocks[block].ops.splice(index.., jump);
                break;
            }
            let sets_scc = liveness
                .accesses(block, index)
                .iter()
                .any(|access| access.unit == Unit::SCC && access.writes && access.live_after);
            let better = match (known.evaluate(op), op.arg(Role::Dst)) {
                (Some(Outcome { result: Some(value), .. }), Some(to))
                    if !sets_scc && op.opcode().verb() != Some(Verb::Mov) =>
                {
                    op.build_move(to, Arg::number(value as i32)).ok()
                }
                _ => with_inline_constants(op, &known),
            };
            known.pass(function, op);
            if let Some(better) = better {
                function.blocks[block].ops[index] = better;
            }
        }
    }
    Ok(())
}

fn with_inline_constants(op: &Op, known: &Known) -> Option<Op> {
    let mut better = None::<Op>;
    for role in [Role::Src0, Role::Src1, Role::Src2]
        .into_iter()
        .filter(|_| !known.0.is_empty() && matches!(op.kind(), Kind::Scalar | Kind::Vector))
    {
        let Some((Class::Sgpr, span)) = op.arg(role).and_then(|arg| arg.span()) else { continue };
        let constant = known
            .0
            .get(&span.first)
            .map(|&value| Arg::number(value as i32))
            .filter(|constant| matches!(constant.operand.value, Value::Int(_)));
        if let Some(constant) = constant.filter(|_| op.takes_dword(role) && op.is_plain()) {
            better = better.as_ref().unwrap_or(op).with_args(&[(role, constant)]).or(better);
        }
    }
    better
}
