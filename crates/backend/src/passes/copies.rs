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
fn reading(op: &Op, to: (Class, Span), from: Arg) -> Option<Op> {
    let (mut changes, mut is_possible) = (Vec::new(), !op.crosses_lanes() || to.0 == Class::Sgpr);
    op.uses(|it| {
        if it.reads && it.span.overlaps(to.1) {
            is_possible &= it.span == to.1 && !it.writes && it.role.is_some();
            changes.extend(it.role.map(|role| (role, from)));
        }
    });
    let is_same_kind = from.span().is_some_and(|it| it.0 == to.0);
    let takes_any = |role| {
        matches!(op.kind(), Kind::Scalar | Kind::Vector)
            && op.is_plain()
            && op.takes_dword(role)
            && op.opcode().shuffle().is_none()
    };
    let is_tied = op.inst().encoding() == Encoding::Dual
        || !matches!(op.kind(), Kind::Scalar | Kind::Vector | Kind::Load) && op.writes(to.1);
    let adds_literal = matches!(from.operand.value, Value::Literal(_)) && op.reference.is_some();
    (is_possible && !is_tied && !adds_literal && changes.iter().all(|it| is_same_kind || takes_any(it.0)))
        .then(|| op.with_args(&changes))?
}

/// The users of the copy at `index`, rewritten, if those are all that need its result.
fn users(function: &Function, liveness: &Liveness, block: usize, index: usize) -> Option<Vec<(usize, Op)>> {
    let ops = &function.blocks[block].ops;
    let (to, from) = ops[index].as_move()?;
    let (to, source) = (to.span()?, from.span().map(|it| it.1));
    let is_constant =
        matches!(from.operand.value, Value::Int(_) | Value::Float(_) | Value::Literal(_)) && to.1.count == 1;
    if !is_constant && source.is_none_or(|source| source.overlaps(to.1))
        || to.1.units().any(|unit| function.pinned.contains(unit))
    {
        return None;
    }
    let (mut rewritten, mut is_source_intact) = (Vec::new(), true);
    for (later, op) in ops.iter().enumerate().skip(index + 1).take(REACH) {
        if matches!(op.kind(), Kind::Call | Kind::SetPc) {
            return None;
        }
        let accesses: Vec<_> = liveness.accesses(block, later).iter().filter(|it| to.1.contains(it.unit)).collect();
        if op.reads(to.1) {
            rewritten.push((later, reading(op, to, from).filter(|_| is_source_intact)?));
        }
        if accesses.len() == to.1.count as usize && accesses.iter().all(|it| !it.live_after || it.covers) {
            return Some(rewritten);
        } else if accesses.iter().any(|it| it.writes) || to.0 != Class::Sgpr && op.writes(Span::new(Unit::EXEC, 2)) {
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
