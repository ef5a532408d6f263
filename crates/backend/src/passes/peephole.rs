//! Rules for single instructions and for neighbours.

use wavetank_isa::{Encoding, Role};

use crate::{
    Result,
    driver::Context,
    flow::{Cfg, Liveness},
    ir::{Arg, Function, Kind, Op, Unit},
};

const EITHER: &[Role] = &[Role::Src0, Role::Src1];

/// Operations that give their other source back when one of these sources is this constant.
const IDENTITIES: [(&[&str], &[Role], i32); 6] = [
    (&["v_add_u32", "v_add_nc_u32", "v_or_b32", "v_xor_b32"], EITHER, 0),
    (&["s_add_u32", "s_add_i32", "s_add_co_u32", "s_add_co_i32", "s_or_b32", "s_xor_b32"], EITHER, 0),
    (&["v_and_b32", "s_and_b32"], EITHER, -1),
    (&["v_mul_lo_u32", "s_mul_i32"], EITHER, 1),
    (&["v_lshlrev_b32", "v_lshrrev_b32", "v_ashrrev_i32"], &[Role::Src0], 0),
    (&["s_lshl_b32", "s_lshr_b32", "s_ashr_i32", "v_sub_u32", "v_sub_nc_u32"], &[Role::Src1], 0),
];

/// What a shift to the left and then one of these become together.
const AFTER_SHIFT: [(&str, &str); 3] =
    [("v_add_u32", "v_lshl_add_u32"), ("v_add_nc_u32", "v_lshl_add_u32"), ("v_or_b32", "v_lshl_or_b32")];

fn other_source(op: &Op, role: Role) -> Option<Arg> {
    op.arg(if role == Role::Src0 { Role::Src1 } else { Role::Src0 })
}

fn legal(op: Result<Op>) -> Option<Op> {
    op.ok()?.with_args(&[])
}

fn identity(op: &Op) -> Option<Op> {
    let (_, roles, constant) = IDENTITIES.iter().find(|it| it.0.contains(&op.name()))?;
    let role = *roles.iter().find(|&&role| op.arg(role).and_then(|arg| arg.integer()) == Some(*constant))?;
    legal(op.build_move(op.arg(Role::Dst)?, other_source(op, role)?))
}

/// A multiplication, which runs at a quarter of the rate, by a power of two.
fn shift(op: &Op) -> Option<Op> {
    let factor = |&role: &Role| Some((role, op.arg(role)?.integer().filter(|it| it.count_ones() == 1)?));
    let (role, factor) = EITHER.iter().filter(|_| op.name() == "v_mul_lo_u32").find_map(factor)?;
    let args = [
        (Role::Dst, op.arg(Role::Dst)?),
        (Role::Src0, Arg::number(factor.trailing_zeros() as i32)),
        (Role::Src1, other_source(op, role)?),
    ];
    legal(op.build("v_lshlrev_b32", &args, &[]))
}

fn shorter(op: &Op) -> Option<Op> {
    let is_long = op.inst().encoding() == Encoding::E64 && !op.name().contains("16");
    is_long.then(|| legal(op.build_as(op.name(), Encoding::E32, &op.args().collect::<Vec<_>>(), &[])))?
}

/// `first` and `second` as one instruction, if `second` is the last to need the result of `first`.
fn fused(first: &Op, second: &Op, is_dead: impl Fn(Unit) -> bool) -> Option<Op> {
    let name = AFTER_SHIFT.iter().find(|it| first.name() == "v_lshlrev_b32" && it.0 == second.name())?.1;
    let shifted = first.arg(Role::Dst).filter(|_| first.is_plain() && first.reference.is_none())?;
    let role = *EITHER.iter().find(|&&role| second.arg(role) == Some(shifted))?;
    let addend = other_source(second, role)
        .filter(|&it| it != shifted && shifted.span().is_some_and(|it| is_dead(it.1.first)))?;
    let args = [
        (Role::Dst, second.arg(Role::Dst)?),
        (Role::Src0, first.arg(Role::Src1)?),
        (Role::Src1, first.arg(Role::Src0)?),
        (Role::Src2, addend),
    ];
    legal(second.build(name, &args, &[]))
}

pub(super) fn run(function: &mut Function, _: &Context) -> Result {
    if !function.can_rearrange() {
        return Ok(());
    }
    let cfg = Cfg::of(function)?;
    let (liveness, pinned) = (Liveness::of(function, &cfg), function.pinned);
    function.rewrite(|block, index, op, _, out| {
        let accesses = liveness.accesses(block, index);
        let sets_scc = accesses.iter().any(|it| it.unit == Unit::SCC && it.writes && it.live_after);
        if !cfg.reaches(block)
            || !matches!(op.kind(), Kind::Scalar | Kind::Vector)
            || sets_scc
            || op.reference.is_some()
            || !op.is_plain()
        {
            out.push(op);
            return Ok(());
        }
        let is_dead =
            |unit| !pinned.contains(unit) && accesses.iter().any(|it| it.unit == unit && (!it.live_after || it.covers));
        let op = identity(&op).or_else(|| shift(&op)).or_else(|| shorter(&op)).unwrap_or(op);
        match out.last_mut().and_then(|last| Some((fused(last, &op, is_dead)?, last))) {
            Some((both, last)) => *last = both,
            None => out.push(op),
        }
        Ok(())
    })
}
