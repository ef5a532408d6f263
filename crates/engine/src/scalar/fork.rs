//! CDNA's branch stack: a divergent branch runs its smaller side first, and keeps the other in scalar registers.

use wavetank_isa::{Inst, Role};

use super::control::jump_to;
use crate::{
    ops::{Emitter, Kind, Lowered},
    wave::{Scalar, Slot, Wave, slot},
};

const DEPTHS: u8 = 8;

/// The lanes that go one way, and where that is.
#[derive(Clone, Copy)]
struct Side {
    lanes: u64,
    address: u64,
}

impl Side {
    /// An entry of the stack takes four scalar registers, counted from s0.
    fn push(self, wave: &mut Wave) {
        wave.set_pair(4 * wave.branch_depth, self.lanes);
        wave.set_pair(4 * wave.branch_depth + 2, self.address);
        wave.branch_depth = (wave.branch_depth + 1) % DEPTHS;
    }

    fn pop(wave: &mut Wave) -> Self {
        wave.branch_depth = (wave.branch_depth + DEPTHS - 1) % DEPTHS;
        Self { lanes: wave.pair(4 * wave.branch_depth), address: wave.pair(4 * wave.branch_depth + 2) }
    }

    fn enter(self, wave: &mut Wave, destination: Slot) {
        wave.set_pair(slot::EXEC, self.lanes);
        wave.set_pair(destination, self.address);
    }
}

pub(super) fn fork(e: &mut Emitter, inst: &Inst) -> Lowered {
    let next = e.next_address();
    let destination = e.temporary_pair();
    let condition = e.scalar_of(inst, Role::Src0, Kind::Uint64)?;
    let target = match inst.branch_target(e.address()) {
        Some(address) => e.wide_constant(address),
        None => e.scalar_of(inst, Role::Src1, Kind::Uint64)?,
    };
    e.effect(move |wave| {
        let holds = wave.read_pair(condition);
        let taken = Side { lanes: wave.exec() & holds, address: wave.read_pair(target) };
        let passed = Side { lanes: wave.exec() & !holds, address: next };
        let is_smaller = passed.lanes.count_ones() < taken.lanes.count_ones();
        let passes_first = passed.lanes != 0 && (taken.lanes == 0 || is_smaller);
        let [first, later] = if passes_first { [passed, taken] } else { [taken, passed] };
        if later.lanes != 0 {
            later.push(wave);
        }
        first.enter(wave, destination);
    });
    jump_to(e, Scalar::register(destination));
    Ok(())
}

pub(super) fn join(e: &mut Emitter, inst: &Inst) -> Lowered {
    let next = e.next_address();
    let destination = e.temporary_pair();
    let saved_depth = e.scalar_of(inst, Role::Src0, Kind::Int32)?;
    e.effect(move |wave| {
        if wave.read(saved_depth) == wave.branch_depth.into() {
            wave.set_pair(destination, next);
        } else {
            Side::pop(wave).enter(wave, destination);
        }
    });
    jump_to(e, Scalar::register(destination));
    Ok(())
}
