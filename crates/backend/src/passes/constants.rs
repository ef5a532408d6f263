//! Constant propagation through scalar registers and SCC.

use rustc_hash::FxHashMap;
use wavetank_isa::{Field, Role, Value};

use crate::{
    Result,
    driver::Context,
    flow::{Cfg, Liveness},
    ir::{Arg, Class, Function, Kind, Op, Unit},
};

/// The scalar units whose values are known at a point.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Known(FxHashMap<Unit, u32>);

impl Known {
    fn source(&self, op: &Op, role: Role) -> Option<u32> {
        let arg = op.arg(role).filter(|arg| arg.operand.dwords == 1)?;
        arg.integer().map(|number| number as u32).or_else(|| self.0.get(&arg.span()?.1.first).copied())
    }

    /// The result of `op` and what it leaves in SCC, where those are known.
    fn evaluate(&self, op: &Op) -> Option<(Option<u32>, Option<bool>)> {
        let name = op.name().strip_prefix("s_").filter(|_| op.kind() == Kind::Scalar && op.reference.is_none())?;
        let immediate = || {
            op.inst()
                .field(Field::Simm16)
                .map(|bits| if name.ends_with("_u32") { bits as u32 } else { bits as i16 as u32 })
        };
        let flagged = |value: u32| (Some(value), Some(value != 0));
        let overflowing = |(value, flag): (u32, bool)| (Some(value), Some(flag));
        let signed = |(value, flag): (i32, bool)| (Some(value as u32), Some(flag));
        let a = self
            .source(op, if matches!(name, "addk_i32" | "addk_co_i32" | "mulk_i32") { Role::Dst } else { Role::Src0 });
        let b = self.source(op, Role::Src1).or_else(immediate);
        Some(match name {
            "mov_b32" => (Some(a?), None),
            "movk_i32" => (Some(b?), None),
            "add_u32" | "add_co_u32" => overflowing(a?.overflowing_add(b?)),
            "sub_u32" | "sub_co_u32" => overflowing(a?.overflowing_sub(b?)),
            "add_i32" | "add_co_i32" | "addk_i32" | "addk_co_i32" => signed((a? as i32).overflowing_add(b? as i32)),
            "sub_i32" | "sub_co_i32" => signed((a? as i32).overflowing_sub(b? as i32)),
            "mul_i32" | "mulk_i32" => (Some(a?.wrapping_mul(b?)), None),
            "and_b32" => flagged(a? & b?),
            "or_b32" => flagged(a? | b?),
            "xor_b32" => flagged(a? ^ b?),
            "not_b32" => flagged(!a?),
            "lshl_b32" => flagged(a?.wrapping_shl(b?)),
            "lshr_b32" => flagged(a?.wrapping_shr(b?)),
            "ashr_i32" => flagged((a? as i32).wrapping_shr(b?) as u32),
            "cselect_b32" => (Some(if *self.0.get(&Unit::SCC)? != 0 { a? } else { b? }), None),
            _ => {
                let (relation, kind) = name.strip_prefix("cmp_").or(name.strip_prefix("cmpk_"))?.split_once('_')?;
                let order = match kind {
                    "u32" => a?.cmp(&b?),
                    "i32" => (a? as i32).cmp(&(b? as i32)),
                    _ => return None,
                };
                let relations = [
                    ("eq", order.is_eq()),
                    ("lg", order.is_ne()),
                    ("lt", order.is_lt()),
                    ("le", order.is_le()),
                    ("gt", order.is_gt()),
                    ("ge", order.is_ge()),
                ];
                (None, Some(relations.iter().find(|it| it.0 == relation)?.1))
            }
        })
    }

    pub fn pass(&mut self, function: &Function, op: &Op) {
        let (result, flag) = self.evaluate(op).unwrap_or_default();
        if !self.0.is_empty() {
            function.uses(op, |it| it.span.units().filter(|_| it.writes).for_each(|unit| _ = self.0.remove(&unit)));
        }
        self.0.extend(result.and_then(|value| Some((op.span(Role::Dst)?.first, value))));
        self.0.extend(flag.map(|flag| (Unit::SCC, flag.into())));
    }

    /// Whether `op` is taken, if it is a branch on SCC and that is known.
    pub fn decides(&self, op: &Op) -> Option<bool> {
        let wanted = ["s_cbranch_scc0", "s_cbranch_scc1"].iter().position(|&name| name == op.name())?;
        Some(*self.0.get(&Unit::SCC)? as usize == wanted)
    }
}

/// What is known at the start of each block that can run.
pub(super) fn solve(function: &Function, cfg: &Cfg, liveness: &Liveness) -> Vec<Option<Known>> {
    let (mut states, mut repeats) = (vec![None; function.blocks.len()], true);
    let mut is_dirty = vec![false; states.len()];
    (states[0], is_dirty[0]) = (Some(Known::default()), true);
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
                    (states[next], is_dirty[next]) = (joined, true);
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
    let cfg = Cfg::of(function)?;
    let liveness = Liveness::of(function, &cfg);
    for (block, state) in solve(function, &cfg, &liveness).into_iter().enumerate() {
        let Some(mut known) = state else { continue };
        for index in 0..function.blocks[block].ops.len() {
            let op = &function.blocks[block].ops[index];
            if let Some(is_taken) = known.decides(op) {
                let jump = op.expand("s_branch 0", &[])?;
                let jump = op.target().filter(|_| is_taken).map(|label| jump.with_target(label));
                function.blocks[block].ops.splice(index.., jump);
                break;
            }
            let sets_scc =
                liveness.accesses(block, index).iter().any(|it| it.unit == Unit::SCC && it.writes && it.live_after);
            let better = match (known.evaluate(op), op.arg(Role::Dst)) {
                (Some((Some(value), _)), Some(to)) if !sets_scc && !op.name().starts_with("s_mov") => {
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
            .filter(|it| matches!(it.operand.value, Value::Int(_)));
        if let Some(constant) = constant.filter(|_| op.takes_dword(role) && op.is_plain()) {
            better = better.as_ref().unwrap_or(op).with_args(&[(role, constant)]).or(better);
        }
    }
    better
}
