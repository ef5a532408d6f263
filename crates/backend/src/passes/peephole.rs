//! Rules for single instructions and for neighbours.

use wavetank_isa::{Encoding, Opcode, Role};

use crate::{
    Result,
    driver::Context,
    flow::Liveness,
    ir::{Arg, Function, Kind, Op, Unit},
};

const EITHER: &[Role] = &[Role::Src0, Role::Src1];

/// An operation gives its other source back when one of `roles` is `constant`.
struct Identity {
    roles: &'static [Role],
    constant: i32,
}

impl Identity {
    fn of(opcode: Opcode) -> Option<Self> {
        use Opcode::*;
        Some(match opcode {
            VAddU32 | VOrB32 | VXorB32 | SAddU32 | SAddI32 | SOrB32 | SXorB32 => Self { roles: EITHER, constant: 0 },
            VAndB32 | SAndB32 => Self { roles: EITHER, constant: -1 },
            VMulLoU32 | SMulI32 => Self { roles: EITHER, constant: 1 },
            VLshlrevB32 | VLshrrevB32 | VAshrrevI32 => Self { roles: &[Role::Src0], constant: 0 },
            SLshlB32 | SLshrB32 | SAshrI32 | VSubU32 => Self { roles: &[Role::Src1], constant: 0 },
            _ => return None,
        })
    }
}

fn other_source(op: &Op, role: Role) -> Option<Arg> {
    op.arg(if role == Role::Src0 { Role::Src1 } else { Role::Src0 })
}

fn legal(op: Result<Op>) -> Option<Op> {
    op.ok()?.with_args(&[])
}

fn identity(op: &Op) -> Option<Op> {
    let Identity { roles, constant } = Identity::of(op.opcode())?;
    let role = *roles.iter().find(|&&role| op.arg(role).and_then(|arg| arg.integer()) == Some(constant))?;
    legal(op.build_move(op.arg(Role::Dst)?, other_source(op, role)?))
}

/// A multiplication, which runs at a quarter of the rate, by a power of two.
fn shift(op: &Op) -> Option<Op> {
    let factor = |&role: &Role| Some((role, op.arg(role)?.integer().filter(|factor| factor.count_ones() == 1)?));
    let (role, factor) = EITHER.iter().filter(|_| op.opcode() == Opcode::VMulLoU32).find_map(factor)?;
    let args = [
        (Role::Dst, op.arg(Role::Dst)?),
        (Role::Src0, Arg::number(factor.trailing_zeros() as i32)),
        (Role::Src1, other_source(op, role)?),
    ];
    legal(op.build(Opcode::VLshlrevB32, &args, &[]))
}

fn shorter(op: &Op) -> Option<Op> {
    // The two encodings of an operation on halves can differ in the registers that they reach, and in the other half.
    let is_half = |role| op.inst().operand_type(role).is_some_and(|ty| ty.element.bits() == 16);
    if op.inst().encoding() != Encoding::E64 || op.inst().names_halves() || op.args().any(|(role, _)| is_half(role)) {
        return None;
    }
    legal(op.build_as(op.opcode(), Encoding::E32, &op.args().collect::<Vec<_>>(), &[]))
}

/// `first` and `second` as one instruction, if `second` is the last to need the result of `first`.
fn fused(first: &Op, second: &Op, is_dead: impl Fn(Unit) -> bool) -> Option<Op> {
    let opcode = match (first.opcode(), second.opcode()) {
        (Opcode::VLshlrevB32, Opcode::VAddU32) => Opcode::VLshlAddU32,
        (Opcode::VLshlrevB32, Opcode::VOrB32) => Opcode::VLshlOrB32,
        _ => return None,
    };
    let shifted = first.arg(Role::Dst).filter(|_| first.is_plain() && first.reference.is_none())?;
    let role = *EITHER.iter().find(|&&role| second.arg(role) == Some(shifted))?;
    let addend = other_source(second, role)
        .filter(|&addend| addend != shifted && shifted.span().is_some_and(|(_, span)| is_dead(span.first)))?;
    let args = [
        (Role::Dst, second.arg(Role::Dst)?),
        (Role::Src0, first.arg(Role::Src1)?),
        (Role::Src1, first.arg(Role::Src0)?),
        (Role::Src2, addend),
    ];
    legal(second.build(opcode, &args, &[]))
}

pub(super) fn run(function: &mut Function, _: &Context) -> Result {
    if !function.can_rearrange() {
        return Ok(());
    }
    let cfg = function.cfg()?;
    let liveness = Liveness::of(function, &cfg);
    let pinned = function.pinned;
    function.rewrite(|block, index, op, _, out| {
        let accesses = liveness.accesses(block, index);
        let sets_scc = accesses.iter().any(|access| access.unit == Unit::SCC && access.writes && access.live_after);
        if !cfg.reaches(block)
            || !matches!(op.kind(), Kind::Scalar | Kind::Vector)
            || sets_scc
            || op.reference.is_some()
            || !op.is_plain()
        {
            out.push(op);
            return Ok(());
        }
        let is_dead = |unit| {
            !pinned.contains(unit)
                && accesses.iter().any(|access| access.unit == unit && (!access.live_after || access.covers))
        };
        let op = identity(&op).or_else(|| shift(&op)).or_else(|| shorter(&op)).unwrap_or(op);
        match out.last_mut().and_then(|last| Some((fused(last, &op, is_dead)?, last))) {
            Some((both, last)) => *last = both,
            None => out.push(op),
        }
        Ok(())
    })
}
