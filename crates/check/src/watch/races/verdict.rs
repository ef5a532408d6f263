//! What to say about two accesses that nothing ordered.

use wavetank_engine::{AccessKind, Position, Space, lanes_of};
use wavetank_isa::{Counter, Reach};

use super::{
    Doubt, Visit,
    clock::{Class, Stamp},
    doubt::MaybeAtomic,
    history::{History, Line, List, Record},
};
use crate::{
    Kind, Witness,
    watch::{
        footprint::Piece,
        intent::{self, Intent},
        log::{Log, Sighting},
        plan::Plan,
    },
};

/// One of the two accesses.
struct Side<'a> {
    plan: &'a Plan,
    kind: AccessKind,
}

impl Side<'_> {
    fn noun(&self) -> &'static str {
        match self.kind {
            AccessKind::Load => "read",
            AccessKind::Store => "write",
            AccessKind::Atomic => "atomic",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Atomicity {
    No,
    /// It could be a flag and its payload, moved at once.
    Wide,
    /// An atomic would compile to the same.
    Perhaps,
    Yes,
}

impl Visit<'_> {
    fn sides(&self, earlier: &Record, list: List) -> [Side<'_>; 2] {
        let plan = &self.seen.table[earlier.site()];
        let kind = match list {
            List::Reads => AccessKind::Load,
            List::Atomics if !plan.inst.opcode().is_store() => AccessKind::Atomic,
            _ => AccessKind::Store,
        };
        [Side { plan: self.seen.plan, kind: self.seen.access.kind }, Side { plan, kind }]
    }

    fn atomicity(&self, Side { plan, kind }: &Side, distance: Reach) -> Atomicity {
        let plain = if *kind == AccessKind::Load { self.caches.plain_loads } else { self.caches.plain_stores };
        let is_lds = self.seen.access.space == Space::Lds;
        let passes_caches = !is_lds && (plan.reach >= distance || *kind == AccessKind::Store && plain >= distance);
        if !plan.is_narrow {
            // No atomic is this wide, but GPUs move an aligned 16 bytes at once, and rocPRIM's scans poll with that.
            let is_flag = passes_caches && (*kind == AccessKind::Store || plan.polls(self.seen.plans));
            if is_flag { Atomicity::Wide } else { Atomicity::No }
        } else if *kind == AccessKind::Atomic && plan.has_scope && !is_lds && plan.reach < Reach::Device {
            if distance == Reach::Device { Atomicity::No } else { Atomicity::Yes }
        } else if *kind == AccessKind::Atomic
            || !is_lds && plan.reach >= distance
            || plan.intent(self.seen.plans) == Intent::Seeds
        {
            Atomicity::Yes
        } else if is_lds || plain >= distance {
            Atomicity::Perhaps
        } else {
            Atomicity::No
        }
    }

    /// Whether it is the sort of access that a flag gets, rather than data or a counter.
    fn is_flag_style(&self, Side { plan, kind }: &Side) -> bool {
        match kind {
            AccessKind::Atomic => {
                intent::is_compare_swap(&plan.inst) || intent::is_swap(&plan.inst) || plan.polls(self.seen.plans)
            }
            _ => self.seen.access.space == Space::Global && plan.reach > Reach::Wave || plan.polls(self.seen.plans),
        }
    }

    /// Whether one only looks at a flag that the other exchanges. It sees the old value or the new, as an atomic would.
    fn is_peek(sides: &[Side; 2], is_near: bool) -> bool {
        let exchanges =
            |Side { plan, .. }: &Side| intent::is_compare_swap(&plan.inst) || is_near && intent::is_swap(&plan.inst);
        sides.iter().any(|side| side.kind == AccessKind::Load && side.plan.is_narrow) && sides.iter().any(exchanges)
    }

    #[cold]
    pub(super) fn report(&self, piece: Piece, line: &Line, history: &History, list: List, log: &mut Log) {
        let is_lds = self.seen.access.space == Space::Lds;
        for earlier in
            history.iter(line, list).filter(|record| record.bytes & piece.bytes != 0 && !self.is_after(record, list))
        {
            let sides = self.sides(earlier, list);
            let piece = Piece { bytes: piece.bytes & earlier.bytes, ..piece };
            let sites = sides.each_ref().map(|side| side.plan.id);
            if earlier.who == self.record.who {
                log.add(Kind::MissingWait, sites, || self.early_use(piece, earlier, &sides));
                continue;
            }
            let is_near = earlier.who.group() == self.record.who.group();
            let distance = if is_near { Reach::Workgroup } else { Reach::Device };
            let [ours, theirs] = sides.each_ref().map(|side| self.atomicity(side, distance));
            let now = sides[0].noun();
            let before = sides[1].noun();
            let whose = if is_near { "another wave's" } else { "another workgroup's" };
            let least = if Self::is_peek(&sides, is_near) { Atomicity::Perhaps } else { Atomicity::No };
            let is_flag = |atomicity| match atomicity {
                Atomicity::Wide => sides.iter().any(|side| side.kind == AccessKind::Load && !side.plan.is_narrow),
                _ => atomicity == Atomicity::Perhaps && sides.iter().any(|side| self.is_flag_style(side)),
            };
            match ours.min(theirs).max(least) {
                Atomicity::Yes => {}
                _ if !is_near && earlier.is_atomic() && self.record.is_atomic() => {
                    log.add(Kind::GlobalRace, sites, || {
                        let message = "workgroups share an atomic whose scope is one workgroup";
                        self.with_both(Sighting::new(message, "give it the device's scope"), piece, earlier, &sides)
                    })
                }
                atomicity if is_flag(atomicity) => log.add(Kind::FlagAccess, sites, || {
                    let message = format!("a flag's {now} is not ordered with {whose} {before}");
                    let fix =
                        "none if both are atomic in the source, or if the old value and the new are both acceptable";
                    self.with_both(Sighting::new(message, fix), piece, earlier, &sides)
                }),
                _ => {
                    let doubt = self.doubt(earlier, &sides, [ours, theirs]);
                    log.suspect(if is_lds { Kind::LdsRace } else { Kind::GlobalRace }, sites, doubt, || {
                        let memory = if is_lds { "LDS" } else { "global" };
                        let message = format!("{memory} {now} races with {whose} {before}");
                        self.with_both(Sighting::new(message, self.fix(earlier, before)), piece, earlier, &sides)
                    })
                }
            }
        }
    }

    /// What could make the race harmless.
    fn doubt(&self, earlier: &Record, sides: &[Side; 2], atomicities: [Atomicity; 2]) -> Doubt {
        let access = self.seen.access;
        let reader = sides.iter().zip([self.record.who, earlier.who]).find(|(side, _)| side.kind == AccessKind::Load);
        let kinds = sides.each_ref().map(|side| side.kind);
        let is_global = access.space == Space::Global;
        let is_uniform = lanes_of(access.lanes).all(|lane| access.offsets[lane] == access.offsets[access.first_lane()]);
        // Programs look at what atomics update, and let any workgroup set one result. The rest is seldom meant, and so
        // is a look at a whole table in LDS, such as a histogram.
        let is_look =
            kinds.contains(&AccessKind::Load) && kinds.contains(&AccessKind::Atomic) && (is_global || is_uniform);
        let sets_one_result = kinds == [AccessKind::Store; 2] && is_global && is_uniform;
        let unmarked = [0, 1].map(|side| (atomicities[side] == Atomicity::Perhaps).then_some(sides[side].plan.id));
        let is_likely = !self.seen.plans.makers.triton && (is_look || sets_one_result);
        Doubt {
            load: reader.map(|(side, _)| side.plan.id),
            readers: reader.map_or(0, |(_, who)| 1 << who.wave()),
            atomics: atomicities
                .iter()
                .all(|&it| it >= Atomicity::Perhaps)
                .then_some(MaybeAtomic { unmarked, is_likely }),
        }
    }

    #[cold]
    pub(super) fn note_twins(&self, piece: Piece, line: &Line, history: &History, log: &mut Log) {
        let is_twin = |record: &&Record| record.bytes & piece.bytes != 0 && !self.is_after(record, List::Writes);
        let Some(earlier) = history.iter(line, List::Writes).find(is_twin) else { return };
        let sides = self.sides(earlier, List::Writes);
        let piece = Piece { bytes: piece.bytes & earlier.bytes, ..piece };
        let sites = sides.each_ref().map(|side| side.plan.id);
        if earlier.who == self.record.who {
            return log.add(Kind::MissingWait, sites, || self.early_use(piece, earlier, &sides));
        }
        log.add(Kind::SameValue, sites, || {
            let sighting = Sighting::new(
                "two waves write the same value to one place, in no order",
                "none if the values are always equal",
            );
            self.with_both(sighting, piece, earlier, &sides)
        });
    }

    fn with_both(&self, sighting: Sighting, piece: Piece, earlier: &Record, [now, before]: &[Side; 2]) -> Sighting {
        let [columns, rows, _] = self.workgroups;
        let index = u64::from(earlier.who.group());
        let workgroup = [index % columns, index / columns % rows, index / columns / rows].map(|id| id as u32);
        let witness = Witness::new(Position { workgroup, wave: earlier.who.wave() as u32, address: 0 }, None);
        sighting
            .by(now.noun(), now.plan, self.seen.wave, piece.lane(self.seen.access))
            .and(format!("other {}", before.noun()), before.plan, Some(witness))
            .at(self.seen.access.space, piece.address())
    }

    fn early_use(&self, piece: Piece, earlier: &Record, [now, before]: &[Side; 2]) -> Sighting {
        let count = self.state.in_flight.count_after(Counter::Load, earlier.time);
        let wait = Counter::Load.wait_text(now.plan.inst.target(), count);
        let verb = if now.kind == AccessKind::Load { "read" } else { "overwritten" };
        Sighting::new(
            format!("LDS is {verb} before the load into it has finished"),
            format!("put `{wait}` before the {}", now.noun()),
        )
        .by(now.noun(), now.plan, self.seen.wave, piece.lane(self.seen.access))
        .and("load", before.plan, None)
        .at(Space::Lds, piece.address())
    }

    /// The likely fix, from how much of the order there is.
    fn fix(&self, earlier: &Record, noun: &str) -> String {
        let is_near = earlier.who.group() == self.record.who.group();
        let stamps = if is_near { &self.view.peers } else { self.view.ordered.group(self.levels, earlier.who.group()) };
        let has_passed = |stamp: &Stamp, class| stamp.get(class) >= earlier.time;
        let Some(stamp) = stamps.get(earlier.who.wave()).filter(|stamp| has_passed(stamp, Class::Scalar)) else {
            return if is_near {
                "put a barrier between them, or make both atomic"
            } else {
                "order them with a release and an acquire at device scope, make both atomic, or use two launches"
            }
            .to_owned();
        };
        let counter = match earlier.class() {
            Class::Lds => Counter::Lds,
            Class::Store | Class::Cached => Counter::Store,
            _ => Counter::Load,
        };
        let wait = counter.wait_text(self.seen.plan.inst.target(), 0);
        match self.caches.write_back {
            _ if is_near => {
                format!("the other {noun} may be unfinished at the barrier or flag: put `{wait}` before that")
            }
            _ if self.is_known(earlier, &self.view.ordered) => {
                format!(
                    "the read may be served from a stale cache: acquire at device scope, which adds {}",
                    self.caches.invalidate
                )
            }
            Some(write_back) if earlier.class() == Class::Cached && !has_passed(stamp, Class::Flushed) => {
                format!(
                    "the write may still be in a cache: release at device scope, which adds `{write_back}` and `{wait}`"
                )
            }
            _ => format!("the other {noun} may be unfinished at the release: put `{wait}` before that"),
        }
    }
}
