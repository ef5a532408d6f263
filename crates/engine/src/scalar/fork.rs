//! CDNA's branch stack: a divergent branch runs its smaller side first, and keeps the other in scalar registers.

use wavetank_isa::{Inst, Role};

use super::control::jump_to;
use crate::{
    code::{Emitter, Kind, Lowered},
    wave::{Scalar, slot},
};

const DEPTHS: u8 = 8;

/// Says whether `name` is one of this module's.
pub(super) fn lower(e: &mut Emitter, inst: &Inst, name: &str) -> Lowered<bool> {
    if !matches!(name, "s_cbranch_i_fork" | "s_cbranch_g_fork" | "s_cbranch_join") {
        return Ok(false);
    }
    let (next, destination) = (e.next_address(), e.temporary_pair());
    if name == "s_cbranch_join" {
        let saved = e.scalar_of(inst, Role::Src0, Kind::Int32)?;
        e.effect(move |wave| {
            wave.set_pair(destination, next);
            if wave.read(saved) != wave.branch_depth.into() {
                wave.branch_depth = (wave.branch_depth + DEPTHS - 1) % DEPTHS;
                wave.set_pair(slot::EXEC, wave.pair(4 * wave.branch_depth));
                wave.set_pair(destination, wave.pair(4 * wave.branch_depth + 2));
            }
        });
    } else {
        let condition = e.scalar_of(inst, Role::Src0, Kind::Uint64)?;
        let target = match inst.branch_target(e.address()) {
            Some(address) => e.wide_constant(address),
            None => e.scalar_of(inst, Role::Src1, Kind::Uint64)?,
        };
        e.effect(move |wave| {
            let (exec, taken) = (wave.exec(), wave.read_pair(condition));
            let mut sides = [(exec & taken, wave.read_pair(target)), (exec & !taken, next)];
            if sides[1].0 != 0 && (sides[0].0 == 0 || sides[1].0.count_ones() < sides[0].0.count_ones()) {
                sides.reverse();
            }
            let [(lanes, address), (later_lanes, later_address)] = sides;
            if later_lanes != 0 {
                wave.set_pair(4 * wave.branch_depth, later_lanes);
                wave.set_pair(4 * wave.branch_depth + 2, later_address);
                wave.branch_depth = (wave.branch_depth + 1) % DEPTHS;
            }
            wave.set_pair(slot::EXEC, lanes);
            wave.set_pair(destination, address);
        });
    }
    jump_to(e, Scalar::register(destination));
    Ok(true)
}
