//! Removing a copy whose users, all nearby, can read its source instead. Pressure never grows.

use wavetank_isa::{Encoding, Value};

use crate::{
    Result,
    driver::Context,
    flow::Liveness,
    ir::{Arg, Class, Function, Kind, Op, Span, Unit},
};

/// How far after a copy its last user can be.
const REACH: usize = 48;

/// `op` with `from` in place of each read of `to`, if it can take that.
fn reading(op: &Op, class: Class, to: Span, from: Arg) -> Option<Op> {
    let mut changes = Vec::new();
    let mut is_possible = !op.crosses_lanes() || class == Class::Sgpr;
    op.uses(|used| {
        if used.reads && used.span.overlaps(to) {
            is_possible &= used.span == to && !used.writes && used.role.is_some();
            changes.extend(used.role.map(|role| (role, from)));
        }
    });
    let is_same_kind = from.span().is_some_and(|(source, _)| source == class);
    let takes_any = |role| {
        matches!(op.kind(), Kind::Scalar | Kind::Vector)
            && op.is_plain()
            && op.takes_dword(role)
            && op.opcode().shuffle().is_none()
    };
    let is_tied = op.inst().encoding() == Encoding::Dual
        || !matches!(op.kind(), Kind::Scalar | Kind::Vector | Kind::Load) && op.writes(to);
    let adds_literal = matches!(from.operand.value, Value::Literal(_)) && op.reference.is_some();
    (is_possible && !is_tied && !adds_literal && changes.iter().all(|&(role, _)| is_same_kind || takes_any(role)))
        .then(|| op.with_args(&changes))?
}

/// The users of the copy at `index`, rewritten, if those are all that need its result.
fn users(function: &Function, liveness: &Liveness, block: usize, index: usize) -> Option<Vec<(usize, Op)>> {
    let ops = &function.blocks[block].ops;
    let (to, from) = ops[index].as_move()?;
    let (class, to) = to.span()?;
    let source = from.span().map(|(_, span)| span);
    let is_constant =
        matches!(from.operand.value, Value::Int(_) | Value::Float(_) | Value::Literal(_)) && to.count == 1;
    if !is_constant && source.is_none_or(|source| source.overlaps(to))
        || to.units().any(|unit| function.pinned.contains(unit))
    {
        return None;
    }
    let mut rewritten = Vec::new();
    let mut is_source_intact = true;
    for (later, op) in ops.iter().enumerate().skip(index + 1).take(REACH) {
        if matches!(op.kind(), Kind::Call | Kind::SetPc) {
            return None;
        }
        let accesses: Vec<_> =
            liveness.accesses(block, later).iter().filter(|access| to.contains(access.unit)).collect();
        if op.reads(to) {
            rewritten.push((later, reading(op, class, to, from).filter(|_| is_source_intact)?));
        }
        if accesses.len() == to.count as usize && accesses.iter().all(|access| !access.live_after || access.covers) {
            return Some(rewritten);
        } else if accesses.iter().any(|access| access.writes)
            || class != Class::Sgpr && op.writes(Span::new(Unit::EXEC, 2))
        {
            return None;
        }
        is_source_intact &= source.is_none_or(|source| !op.writes(source));
    }
    None
}

pub(super) fn run(function: &mut Function, _: &Context) -> Result {
    if !function.can_rearrange() {
        return Ok(());
    }
    let cfg = function.cfg()?;
    let liveness = Liveness::of(function, &cfg);
    for &block in &cfg.order {
        let mut is_removed = vec![false; function.blocks[block].ops.len()];
        for (index, is_removed) in is_removed.iter_mut().enumerate() {
            let users = users(function, &liveness, block, index);
            *is_removed = users.is_some();
            users.into_iter().flatten().for_each(|(user, op)| function.blocks[block].ops[user] = op);
        }
        let mut is_removed = is_removed.into_iter();
        function.blocks[block].ops.retain(|_| is_removed.next() != Some(true));
    }
    Ok(())
}
