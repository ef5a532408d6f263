//! A wave's accesses against its own earlier ones. They are in order, except where a copy to or from LDS has a part.

use wavetank_engine::{AccessKind, Space};

use super::{
    Visit,
    clock::Class,
    history::{List, Record},
    verdict::Side,
};
use crate::{
    Kind,
    watch::{
        footprint::Piece,
        log::{Log, Sighting},
    },
};

impl Visit<'_> {
    /// Whether hardware may carry this out ahead of an unfinished access of the class `earlier`.
    fn can_overtake(&self, earlier: Class) -> bool {
        use Class::*;
        let is_global = self.seen.access.space == Space::Global;
        match (earlier, self.record.class()) {
            (Arrival, Arrival) | (Tensor, Tensor) => false,
            (AsyncLoad | AsyncStore, AsyncLoad | AsyncStore) if is_global => false,
            (Arrival | AsyncLoad | AsyncStore | Tensor, _) => true,
            // What a copy writes comes from the other memory first, long after the wave's own accesses.
            (Lds, AsyncStore | Tensor) | (Store | Cached, Tensor) => self.list == List::Reads,
            _ => false,
        }
    }

    /// Whether this comes after an access of its own wave. A barrier in LDS can tell the wave that a copy is over.
    #[inline(never)]
    pub(super) fn follows_own(&self, earlier: &Record) -> bool {
        let class = earlier.class();
        !self.can_overtake(class)
            || earlier.time == self.record.time
            || earlier.time <= self.state.in_flight.finished(class.counter())
            || Self::covers(&self.view.peers[earlier.who.wave()], earlier, class)
    }

    pub(super) fn report_early_use(&self, piece: Piece, [now, before]: &[Side; 2], log: &mut Log) {
        log.add(Kind::MissingWait, [now.plan.id, before.plan.id], || {
            let space = self.seen.access.space;
            let counter = before.record.class().counter();
            let count = self.state.in_flight.count_after(counter, before.record.time);
            let wait = counter.wait_text(now.plan.inst.target(), count);
            let memory = if space == Space::Lds { "LDS" } else { "global memory" };
            let verb = if now.kind == AccessKind::Load { "read" } else { "overwritten" };
            let (role, way) = match before.kind {
                AccessKind::Load => ("copy", "from"),
                _ if !before.plan.inst.goes_through_lds() => ("write", "to"),
                _ if space == Space::Lds => ("load", "into"),
                _ => ("copy", "to"),
            };
            let message = format!("{memory} is {verb} before the {role} {way} it has finished");
            Sighting::new(message, format!("put `{wait}` before the {}", now.noun()))
                .by(now.noun(), now.plan, self.seen.wave, piece.lane(self.seen.access))
                .and(role, before.plan, None)
                .at(space, piece.address())
        });
    }
}
