//! Which lane an instruction takes a lane's value from, for those who follow values.

use wavetank_isa::{Field, Inst, Role, Shuffle};

use super::{dpp_source, group_source, swizzle_source};
use crate::wave::lanes_of;

/// The lane whose data `lane` gets under DPP or in a shuffle, and otherwise `lane` itself. `None` if there is none.
///
/// `operand` gives the value that an operand has in a lane. The swaps of rows and halves write two registers, and for
/// them this is the lane that a changed value comes from.
pub fn source_lane(inst: &Inst, lane: usize, exec: u64, operand: impl Fn(Role, usize) -> u32) -> Option<usize> {
    let lanes = inst.wave().lanes() as usize;
    if let Some(picks) = inst.field(Field::Dpp8) {
        return Some(lane & !7 | picks as usize >> (lane % 8 * 3) & 7);
    }
    if let Some(control) = inst.field(Field::DppCtrl) {
        return dpp_source(control as u32, lane as u32).map(|source| source as usize).filter(|&source| source < lanes);
    }
    let Some(shuffle) = inst.opcode().shuffle() else { return Some(lane) };
    let offset = inst.field(Field::Offset).unwrap_or(0) as u32;
    let reach = lanes.min(inst.target().info().permute_lanes as usize);
    let addressed = |lane| (operand(Role::Addr, lane).wrapping_add(offset) / 4) as usize % reach + lane / reach * reach;
    let in_row = |distance: usize, column: u32| (lane & 48 ^ distance) + column as usize % 16;
    let by_table = || operand(if lane % 16 < 8 { Role::Src1 } else { Role::Src2 }, 0) >> (lane % 8 * 4);
    Some(match shuffle {
        Shuffle::ReadFirst => exec.trailing_zeros() as usize % lanes,
        Shuffle::Read => operand(Role::Src1, 0) as usize % lanes,
        Shuffle::Write => lane,
        Shuffle::Swizzle => swizzle_source(offset, lane as u32) as usize,
        Shuffle::Pull | Shuffle::PullInactive => addressed(lane),
        Shuffle::Push => lanes_of(exec).filter(|&other| addressed(other) == lane).last()?,
        Shuffle::InRow => in_row(0, by_table()),
        Shuffle::OtherRow => in_row(16, by_table()),
        Shuffle::InRowByLane => in_row(0, operand(Role::Src1, lane)),
        Shuffle::OtherRowByLane => in_row(16, operand(Role::Src1, lane)),
        Shuffle::OtherHalf | Shuffle::SwapHalves => (lane ^ 32) % lanes,
        Shuffle::SwapRows => lane ^ 16,
        Shuffle::GroupBroadcast | Shuffle::GroupUp | Shuffle::GroupDown | Shuffle::GroupXor => {
            group_source(shuffle, lane as u32, operand(Role::Src1, 0), operand(Role::Src2, 0))
        }
    })
}
