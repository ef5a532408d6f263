//! Values that a shuffle took from lanes that were switched off.
//!
//! Hardware gives zero for those, which a sum may rely on and a minimum may not, so their use is only a note. They are
//! followed like undefined values, but in a shadow of their own, so that neither kind is ever taken for the other. A
//! wave has that shadow only while it holds such a value.

use wavetank_engine::{Wave, lanes_of};

use super::{Undefined, Use, cell::Origin, lanes::named_lane, rule::Rule};
use crate::watch::{
    Seen,
    log::Log,
    plan::{Plan, Table},
    registers::Set,
};

#[derive(Default)]
pub struct Borrowed(Option<Box<Undefined>>);

impl Borrowed {
    #[inline(always)]
    pub fn is_none(&self) -> bool {
        self.0.is_none()
    }

    /// Goes past an instruction.
    #[inline]
    pub fn pass(&mut self, plan: &Plan, wave: &Wave, table: &Table, log: &mut Log) {
        if let Some(shadow) = &mut self.0 {
            if plan.uses.iter().any(|part| part.reads & shadow.word(part.word) != 0) {
                shadow.propagate(plan, wave, table, log);
            } else {
                shadow.define(plan, wave);
            }
        }
        self.0.take_if(|shadow| shadow.tainted == Set::default());
        if plan.pulls {
            log.depends_on_data |= !wave.has_all_lanes();
            self.pull(plan, wave);
        }
    }

    fn pull(&mut self, plan: &Plan, wave: &Wave) {
        let exec = wave.exec();
        let wave_lanes = u64::MAX >> (64 - plan.inst.wave().lanes());
        if exec == wave_lanes || plan.dst.is_empty() {
            return;
        }
        let borrowers = lanes_of(exec).filter(|&lane| exec >> named_lane(plan, wave, lane) & 1 == 0);
        let lanes: u64 = borrowers.map(|lane| 1 << lane).sum();
        if lanes != 0 {
            let shadow = self.0.get_or_insert_with(|| Box::new(Undefined { wave_lanes, ..Undefined::default() }));
            let origin = Origin::InactiveLane { site: plan.id };
            shadow.edit(plan.dst.start, |cell| cell.change(lanes, origin, |_, _| u32::MAX));
        }
    }

    /// Notes a write of such a value to LDS or global memory.
    #[inline]
    pub fn store(&self, Seen { access, plan, wave, table, .. }: &Seen, log: &mut Log) {
        let Some(shadow) = &self.0 else { return };
        let Rule::Transfer(transfer) = plan.rule() else { return };
        for id in transfer.data.clone() {
            if let Some(lane) = lanes_of(shadow.cell(id).lanes_with(u32::MAX) & access.lanes).next() {
                return Use::Store.report(shadow.origin(id), plan, wave, Some(lane), table, log);
            }
        }
    }
}
