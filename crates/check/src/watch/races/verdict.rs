//! What to say about two accesses that nothing ordered.

use wavetank_engine::{AccessKind, Position, Space};
use wavetank_isa::{Atomic, Caches, Reach};

use super::{
    Doubt, Visit,
    clock::{Class, Stamp},
    doubt::MaybeAtomic,
    history::{History, Line, List, Mark, Record},
};
use crate::{
    Kind, Witness,
    watch::{
        Seen,
        footprint::Piece,
        intent::{self, Intent},
        log::{Log, Sighting},
        plan::{Plan, Plans},
    },
};

const FIX_BETWEEN_WORKGROUPS: &str =
    "order them with a release and an acquire at device scope, make both atomic, or use two launches";

/// One of the two accesses.
pub(super) struct Side<'a> {
    pub plan: &'a Plan,
    pub kind: AccessKind,
    pub record: Record,
    /// There if its wave is making it now.
    seen: Option<&'a Seen<'a>>,
}

impl<'a> Side<'a> {
    /// An access of which there is only the record.
    pub fn past(record: Record, list: List, plans: &'a Plans) -> Self {
        let plan = &plans.table[record.site()];
        let kind = match list {
            List::Reads => AccessKind::Load,
            List::Atomics if !plan.inst.opcode().is_store() || record.is_copy() => AccessKind::Atomic,
            _ => AccessKind::Store,
        };
        Self { plan, kind, record, seen: None }
    }

    /// Whether it arrives at a barrier in LDS.
    fn arrives(&self) -> bool {
        self.kind == AccessKind::Atomic
            && (self.record.is_copy() || self.plan.inst.opcode().atomic() == Some(Atomic::Arrive))
    }

    /// Whether one does, and the other reads the barrier, which is how a wave waits there.
    fn share_barrier(sides: &[Self; 2]) -> bool {
        sides.iter().any(Self::arrives) && sides.iter().any(|side| side.kind == AccessKind::Load && side.plan.is_narrow)
    }

    pub fn noun(&self) -> &'static str {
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

/// What it takes to judge two accesses of one launch.
#[derive(Clone, Copy)]
pub(super) struct Jury<'a> {
    pub plans: &'a Plans,
    pub space: Space,
    pub caches: Caches,
    pub workgroups: [u64; 3],
    /// Its workgroups run in any order, which must not show in what is said of two of them.
    pub is_independent: bool,
}

fn are_near([now, before]: &[Side; 2]) -> bool {
    now.record.who.group() == before.record.who.group()
}

impl Jury<'_> {
    /// The two in the order in which they are named. That is the later first, where time decides it.
    pub fn in_order<'a>(&self, mut sides: [Side<'a>; 2]) -> [Side<'a>; 2] {
        if self.is_independent && !are_near(&sides) {
            sides.sort_by_key(|side| (side.kind != AccessKind::Load, std::cmp::Reverse(side.plan.address)));
        }
        sides
    }

    fn atomicity(&self, Side { plan, kind, .. }: &Side, distance: Reach) -> Atomicity {
        let plain = if *kind == AccessKind::Load { self.caches.plain_loads } else { self.caches.plain_stores };
        let is_lds = self.space == Space::Lds;
        let passes_caches = !is_lds && (plan.reach >= distance || *kind == AccessKind::Store && plain >= distance);
        if !plan.is_narrow {
            // No atomic is this wide, but GPUs move an aligned 16 bytes at once, and rocPRIM's scans poll with that.
            let is_flag = passes_caches && (*kind == AccessKind::Store || plan.polls(self.plans));
            if is_flag { Atomicity::Wide } else { Atomicity::No }
        } else if *kind == AccessKind::Atomic && plan.has_scope && !is_lds && plan.reach < Reach::Device {
            if distance == Reach::Device { Atomicity::No } else { Atomicity::Yes }
        } else if *kind == AccessKind::Atomic
            || !is_lds && plan.reach >= distance
            || plan.intent(self.plans) == Intent::Seeds
        {
            Atomicity::Yes
        } else if is_lds || plain >= distance {
            Atomicity::Perhaps
        } else {
            Atomicity::No
        }
    }

    /// Whether it is the sort of access that a flag gets, rather than data or a counter.
    fn is_flag_style(&self, Side { plan, kind, .. }: &Side) -> bool {
        match kind {
            AccessKind::Atomic => {
                intent::is_compare_swap(&plan.inst) || intent::is_swap(&plan.inst) || plan.polls(self.plans)
            }
            _ => self.space == Space::Global && plan.reach > Reach::Wave || plan.polls(self.plans),
        }
    }

    /// Whether one only looks at a flag that the other exchanges. It sees the old value or the new, as an atomic would.
    fn is_peek(sides: &[Side; 2], is_near: bool) -> bool {
        let exchanges =
            |Side { plan, .. }: &Side| intent::is_compare_swap(&plan.inst) || is_near && intent::is_swap(&plan.inst);
        sides.iter().any(|side| side.kind == AccessKind::Load && side.plan.is_narrow) && sides.iter().any(exchanges)
    }

    /// Reports two waves' accesses to `piece`, the later first. `visit` is that one's, if it is being made now.
    pub fn judge(&self, piece: Piece, sides: [Side; 2], visit: Option<&Visit>, log: &mut Log) {
        if Side::share_barrier(&sides) {
            return;
        }
        let is_lds = self.space == Space::Lds;
        let is_near = are_near(&sides);
        let sides = self.in_order(sides);
        let sites = sides.each_ref().map(|side| side.plan.id);
        let distance = if is_near { Reach::Workgroup } else { Reach::Device };
        let [ours, theirs] = sides.each_ref().map(|side| self.atomicity(side, distance));
        let [now, before] = sides.each_ref().map(Side::noun);
        let whose = if is_near { "another wave's" } else { "another workgroup's" };
        let least = if Self::is_peek(&sides, is_near) { Atomicity::Perhaps } else { Atomicity::No };
        let is_flag = |atomicity| match atomicity {
            Atomicity::Wide => sides.iter().any(|side| side.kind == AccessKind::Load && !side.plan.is_narrow),
            _ => atomicity == Atomicity::Perhaps && sides.iter().any(|side| self.is_flag_style(side)),
        };
        match ours.min(theirs).max(least) {
            Atomicity::Yes => {}
            _ if !is_near && sides.iter().all(|side| side.record.is_atomic()) => {
                log.add(Kind::GlobalRace, sites, || {
                    let message = "workgroups share an atomic whose scope is one workgroup";
                    self.with_both(Sighting::new(message, "give it the device's scope"), piece, &sides)
                })
            }
            atomicity if is_flag(atomicity) => log.add(Kind::FlagAccess, sites, || {
                let message = format!("a flag's {now} is not ordered with {whose} {before}");
                let fix = "none if both are atomic in the source, or if the old value and the new are both acceptable";
                self.with_both(Sighting::new(message, fix), piece, &sides)
            }),
            _ => {
                let doubt = self.doubt(&sides, [ours, theirs]);
                log.suspect(if is_lds { Kind::LdsRace } else { Kind::GlobalRace }, sites, doubt, || {
                    let memory = if is_lds { "LDS" } else { "global" };
                    let message = format!("{memory} {now} races with {whose} {before}");
                    let visit = visit.filter(|_| is_near || !self.is_independent);
                    let fix = visit.map_or(FIX_BETWEEN_WORKGROUPS.into(), |visit| visit.fix(&sides[1].record, before));
                    self.with_both(Sighting::new(message, fix), piece, &sides)
                })
            }
        }
    }

    /// What could make the race harmless.
    fn doubt(&self, sides: &[Side; 2], atomicities: [Atomicity; 2]) -> Doubt {
        let reader = sides.iter().find(|side| side.kind == AccessKind::Load);
        let kinds = sides.each_ref().map(|side| side.kind);
        let is_global = self.space == Space::Global;
        let asks_both = self.is_independent && !are_near(sides);
        let is_uniform = sides.iter().all(|side| match side.seen {
            Some(seen) => super::is_uniform(seen.access),
            None => !asks_both || side.record.is(Mark::Uniform),
        });
        // Programs look at what atomics update, and let any workgroup set one result. The rest is seldom meant, and so
        // is a look at a whole table in LDS, such as a histogram.
        let is_look =
            kinds.contains(&AccessKind::Load) && kinds.contains(&AccessKind::Atomic) && (is_global || is_uniform);
        let sets_one_result = kinds == [AccessKind::Store; 2] && is_global && is_uniform;
        let unmarked = [0, 1].map(|side| (atomicities[side] == Atomicity::Perhaps).then_some(sides[side].plan.id));
        let is_likely = !self.plans.makers.triton && (is_look || sets_one_result);
        Doubt {
            load: reader.map(|side| side.plan.id),
            readers: reader.map_or(0, |side| 1 << side.record.who.wave()),
            atomics: atomicities
                .iter()
                .all(|&it| it >= Atomicity::Perhaps)
                .then_some(MaybeAtomic { unmarked, is_likely }),
        }
    }

    /// Notes two waves' stores of the same value.
    pub fn note_twins(&self, piece: Piece, sides: [Side; 2], log: &mut Log) {
        let sides = self.in_order(sides);
        log.add(Kind::SameValue, sides.each_ref().map(|side| side.plan.id), || {
            let sighting = Sighting::new(
                "two waves write the same value to one place, in no order",
                "none if the values are always equal",
            );
            self.with_both(sighting, piece, &sides)
        });
    }

    fn with_both(&self, mut sighting: Sighting, piece: Piece, sides: &[Side; 2]) -> Sighting {
        let [columns, rows, _] = self.workgroups;
        for (side, prefix) in sides.iter().zip(["", "other "]) {
            let role = format!("{prefix}{}", side.noun());
            let who = side.record.who;
            let index = u64::from(who.group());
            let workgroup = [index % columns, index / columns % rows, index / columns / rows].map(|id| id as u32);
            let witness = Witness::new(Position { workgroup, wave: who.wave() as u32, address: 0 }, None);
            sighting = match side.seen {
                Some(seen) => sighting.by(role, side.plan, seen.wave, piece.lane(seen.access)),
                None => sighting.and(role, side.plan, Some(witness)),
            };
        }
        sighting.at(self.space, piece.address())
    }
}

impl Visit<'_> {
    pub(super) fn jury(&self) -> Jury<'_> {
        self.races.jury(self.seen.plans, self.seen.access.space)
    }

    pub(super) fn sides(&self, earlier: &Record, list: List) -> [Side<'_>; 2] {
        let now =
            Side { plan: self.seen.plan, kind: self.seen.access.kind, record: self.record, seen: Some(self.seen) };
        [now, Side::past(*earlier, list, self.seen.plans)]
    }

    #[cold]
    pub(super) fn report(&self, piece: Piece, line: &Line, history: &History, list: List, log: &mut Log) {
        for earlier in
            history.iter(line, list).filter(|record| record.bytes & piece.bytes != 0 && !self.is_after(record, list))
        {
            let sides = self.sides(earlier, list);
            let piece = Piece { bytes: piece.bytes & earlier.bytes, ..piece };
            if earlier.who == self.record.who && !Side::share_barrier(&sides) {
                self.report_early_use(piece, &sides, log);
            } else {
                self.jury().judge(piece, sides, Some(self), log);
            }
        }
    }

    #[cold]
    pub(super) fn note_twins(&self, piece: Piece, line: &Line, history: &History, log: &mut Log) {
        let is_twin = |record: &&Record| record.bytes & piece.bytes != 0 && !self.is_after(record, List::Writes);
        let Some(earlier) = history.iter(line, List::Writes).find(is_twin) else { return };
        let sides = self.sides(earlier, List::Writes);
        let piece = Piece { bytes: piece.bytes & earlier.bytes, ..piece };
        if earlier.who != self.record.who {
            self.jury().note_twins(piece, sides, log);
        } else if earlier.class() != self.record.class() {
            self.report_early_use(piece, &sides, log);
        }
    }

    /// The likely fix, from how much of the order there is.
    fn fix(&self, earlier: &Record, noun: &str) -> String {
        let is_near = earlier.who.group() == self.record.who.group();
        let stamps =
            if is_near { &self.view.peers } else { self.view.ordered.group(self.races.levels, earlier.who.group()) };
        let has_passed = |stamp: &Stamp, class| stamp.get(class) >= earlier.time;
        let Some(stamp) = stamps.get(earlier.who.wave()).filter(|stamp| has_passed(stamp, Class::Scalar)) else {
            return if is_near { "put a barrier between them, or make both atomic" } else { FIX_BETWEEN_WORKGROUPS }
                .into();
        };
        let counter = earlier.class().counter();
        let wait = counter.wait_text(self.seen.plan.inst.target(), 0);
        match self.races.caches.write_back {
            _ if is_near => {
                format!("the other {noun} may be unfinished at the barrier or flag: put `{wait}` before that")
            }
            _ if self.is_known(earlier, &self.view.ordered) => {
                format!(
                    "the read may be served from a stale cache: acquire at device scope, which adds {}",
                    self.races.caches.invalidate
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
