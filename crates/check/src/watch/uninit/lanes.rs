//! Instructions that move values between lanes.

use wavetank_engine::{Wave, group_source, lanes_of, swizzle_source};
use wavetank_isa::{Field, Role, Shuffle, Value};

use super::{Undefined, cell::Cell};
use crate::watch::{
    plan::Plan,
    registers::{self, Id},
};

/// The value of the operand that plays `role`, in one lane.
fn value(plan: &Plan, wave: &Wave, role: Role, lane: usize) -> u32 {
    match plan.inst.operand(role).map(|operand| operand.value) {
        Some(Value::Int(value)) => value as u32,
        Some(Value::Literal(value)) => value,
        other => other.and_then(|it| plan.numbering.first(it)).map_or(0, |id| registers::value(wave, id, lane)),
    }
}

/// The lane that `lane` names in a permute or a swizzle.
pub(super) fn named_lane(plan: &Plan, wave: &Wave, lane: usize) -> usize {
    let inst = &plan.inst;
    let offset = inst.field(Field::Offset).unwrap_or(0) as u32;
    if inst.opcode().shuffle() == Some(Shuffle::Swizzle) {
        return swizzle_source(offset, lane as u32) as usize;
    }
    let reach = inst.wave().lanes().min(inst.target().info().permute_lanes) as usize;
    (value(plan, wave, Role::Addr, lane).wrapping_add(offset) / 4) as usize % reach + lane / reach * reach
}

/// Whether the instruction alone says which lane each lane reads.
pub(super) fn are_known(shuffle: Shuffle, plan: &Plan) -> bool {
    match shuffle {
        Shuffle::ReadFirst | Shuffle::Swizzle | Shuffle::OtherHalf | Shuffle::SwapRows | Shuffle::SwapHalves => true,
        Shuffle::Read | Shuffle::Write => {
            plan.inst.operand(Role::Src1).is_some_and(|lane| matches!(lane.value, Value::Int(_) | Value::Literal(_)))
        }
        _ => false,
    }
}

impl Undefined {
    pub(super) fn shuffle(&mut self, shuffle: Shuffle, plan: &Plan, wave: &Wave) {
        let inst = &plan.inst;
        let exec = wave.exec();
        let dst = plan.dst.start;
        let id = |role| inst.operand(role).and_then(|operand| plan.numbering.first(operand.value));
        let held = |role| id(role).map_or(Cell::DEFINED, |id: Id| self.snapshot(id));
        let value = |role, lane| value(plan, wave, role, lane);
        let lanes = inst.wave().lanes() as usize;
        let addressed = |lane| named_lane(plan, wave, lane);
        let reads_inactive = plan.crosses_lanes;
        let data = held(
            [Role::Data0, Role::Addr, Role::Src0]
                .into_iter()
                .find(|&role| inst.operand(role).is_some())
                .unwrap_or(Role::Src0),
        );
        let from = |lane: usize| (reads_inactive || exec >> lane & 1 != 0).then(|| data.get(lane));
        let mut write =
            |id, lanes, new: &dyn Fn(usize, u32) -> u32| self.edit(id, |cell| cell.change(lanes, data.origin, new));
        match shuffle {
            _ if plan.dst.is_empty() => {}
            Shuffle::ReadFirst => self.set_scalar(dst, data.get(exec.trailing_zeros() as usize), data.origin),
            Shuffle::Read => self.set_scalar(dst, data.get(value(Role::Src1, 0) as usize % lanes), data.origin),
            Shuffle::Write if data.lanes == 0 => {
                self.edit(dst, |cell| cell.define(1 << (value(Role::Src1, 0) as usize % lanes), u32::MAX))
            }
            Shuffle::Write => write(dst, 1 << (value(Role::Src1, 0) as usize % lanes), &|_, _| data.get(0)),
            Shuffle::Swizzle | Shuffle::Pull | Shuffle::PullInactive => {
                write(dst, exec, &|lane, _| from(addressed(lane)).unwrap_or(0))
            }
            Shuffle::Push => {
                let mut pushed = [0; 64];
                lanes_of(exec).for_each(|lane| pushed[addressed(lane)] = data.get(lane));
                write(dst, exec, &|lane, _| pushed[lane]);
            }
            Shuffle::InRow | Shuffle::OtherRow | Shuffle::InRowByLane | Shuffle::OtherRowByLane => {
                let distance = if matches!(shuffle, Shuffle::OtherRow | Shuffle::OtherRowByLane) { 16 } else { 0 };
                let by_lane = matches!(shuffle, Shuffle::InRowByLane | Shuffle::OtherRowByLane);
                let reads_zero = inst.field(Field::BoundCtrl) == Some(1);
                write(dst, exec, &|lane, old| {
                    let table = if lane % 16 < 8 { Role::Src1 } else { Role::Src2 };
                    let column = if by_lane { value(Role::Src1, lane) } else { value(table, 0) >> (lane % 8 * 4) };
                    from((lane & 48 ^ distance) + column as usize % 16).unwrap_or(if reads_zero { 0 } else { old })
                })
            }
            Shuffle::GroupBroadcast | Shuffle::GroupUp | Shuffle::GroupDown | Shuffle::GroupXor => {
                let amount = value(Role::Src1, 0);
                let group = value(Role::Src2, 0);
                write(dst, exec, &|lane, _| data.get(group_source(shuffle, lane as u32, amount, group)))
            }
            // A wave32 has no other half, and keeps its destination.
            Shuffle::OtherHalf if lanes == 32 => {}
            Shuffle::OtherHalf => write(dst, exec, &|lane, _| data.get(lane ^ 32)),
            Shuffle::SwapRows | Shuffle::SwapHalves => {
                let group = if shuffle == Shuffle::SwapRows { 16 } else { 32 };
                let first = self.snapshot(dst);
                let odd = (0..64).filter(|lane| lane & group != 0).map(|lane| 1 << lane).sum::<u64>();
                self.edit(dst, |cell| cell.change(exec & odd, data.origin, |lane, _| data.get(lane ^ group)));
                if let Some(second) = id(Role::Src0) {
                    self.edit(second, |cell| cell.change(exec & !odd, first.origin, |lane, _| first.get(lane ^ group)));
                }
            }
        }
    }
}
