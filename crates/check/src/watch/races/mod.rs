//! Races, by happens-before: each access is compared with the history of its lines.
//!
//! Each wave counts its memory operations, and holds a vector clock (`clock`): for every other wave, the count up to
//! which that wave's operations come before its own. Barriers join the clocks of a workgroup. An atomic write leaves
//! the writer's clock at its address (`flags`), and a read of that address joins it (`order`). Each 64 bytes of memory
//! keep the accesses that can still race (`history`), and an access races with one of another wave that overlaps it,
//! if either writes and its clock does not cover the other.
//!
//! The invariant is that a clock covers only operations that hardware must have made visible, and not all that were
//! issued. So a wave hands on only what it has waited for, or written back, and a load through a cache needs an
//! invalidation after its acquire. That is how a missing fence is found although the engine runs every access at
//! once. The limits all hide races rather than invent them: a line forgets reads by many workgroups, and a scatter of
//! atomics shares one clock. Which loads are atomic is a guess, made in [`super::intent`].

mod clock;
mod doubt;
mod flags;
mod history;
mod lanes;
mod order;
mod verdict;

pub use doubt::{Doubt, Evidence, Stores};
pub use history::{Line, Lines};
pub use order::{GroupOrder, WaveOrder};
use wavetank_engine::{AccessKind, Space, lanes_of};
use wavetank_isa::{Caches, Counter, Reach};

use self::{
    clock::{Class, Foreign, Stamp, View},
    flags::Flags,
    history::{Fate, History, List, Record, Who},
};
use super::{Seen, WaveState, buffers::Buffers, footprint::Piece, intent::Habits, log::Log, plan::Plans};
use crate::{Check, Checks};

/// The order among a launch's workgroups, and the history of global memory.
pub struct Races {
    is_on: bool,
    /// LDS is also followed for the sake of loads into it.
    follows_lds: bool,
    caches: Caches,
    is_split: bool,
    store_counter: Counter,
    habits: Habits,
    workgroups: [u64; 3],
    levels: u32,
    fates: Vec<Fate>,
    history: History,
    flags: Flags,
    /// Some atomic so far was one for its workgroup alone, so atomics can race with each other.
    has_local_atomics: bool,
}

/// The bytes that an access shares with earlier ones, by whether those are ordered before it.
struct Overlap {
    unordered: u64,
    ordered: u64,
}

/// One access, on its way through the lines that it touches.
struct Visit<'a> {
    seen: &'a Seen<'a>,
    record: Record,
    list: List,
    view: &'a View,
    /// The stamps of the other workgroups that count for a write of theirs.
    visible: &'a Foreign,
    state: &'a WaveState,
    caches: Caches,
    workgroups: [u64; 3],
    levels: u32,
    fates: &'a [Fate],
    has_local_atomics: bool,
}

impl Races {
    pub fn new(plans: &Plans, workgroups: [u64; 3], checks: Checks) -> Self {
        let target = plans.kernel.target();
        let is_on = checks.has(Check::Races);
        let is_split = plans.kernel.descriptor().splits_workgroups(target);
        let total = workgroups.into_iter().fold(1, u64::saturating_mul).min(Who::MOST_WORKGROUPS);
        Self {
            is_on,
            follows_lds: is_on || checks.has(Check::Waits),
            caches: target.caches(is_split),
            is_split,
            store_counter: Counter::Store.shared_as(target),
            habits: if is_on { plans.habits() } else { Habits::default() },
            workgroups,
            levels: Foreign::levels(total),
            fates: Vec::new(),
            history: History::default(),
            flags: Flags::default(),
            has_local_atomics: false,
        }
    }

    pub fn index_of(&self, [x, y, z]: [u32; 3]) -> u64 {
        u64::from(x) + self.workgroups[0] * (u64::from(y) + self.workgroups[1] * u64::from(z))
    }

    pub fn shadow_bytes(&self) -> u64 {
        self.history.bytes() + self.fates.len() as u64
    }

    pub fn clear(&mut self) {
        self.fates = Vec::new();
        self.history = History::default();
        self.flags = Flags::default();
    }

    fn retire(&mut self, group: u32, fate: Fate) {
        if u64::from(group) < Who::MOST_WORKGROUPS {
            self.fates.resize(self.fates.len().max(group as usize + 1), Fate::Running);
            self.fates[group as usize] = fate;
        }
    }

    #[inline]
    pub fn access(
        &mut self,
        seen: &Seen,
        group: &mut GroupOrder,
        state: &mut WaveState,
        buffers: &mut Buffers,
        log: &mut Log,
    ) {
        let Seen { access, plan, .. } = *seen;
        let is_lds = access.space == Space::Lds;
        let is_followed = if is_lds { self.follows_lds } else { self.is_on && access.space == Space::Global };
        if !is_followed || u64::from(group.index) >= Who::MOST_WORKGROUPS {
            return;
        }
        let is_coherent = !is_lds && plan.reach == Reach::Device;
        let is_atomic = access.kind == AccessKind::Atomic || is_coherent && plan.is_narrow;
        // Only some GPUs have the scope of an update in its encoding.
        let is_local = access.kind == AccessKind::Atomic && !is_lds && !is_coherent && plan.has_scope;
        self.has_local_atomics |= is_local;
        let atomic_within = match is_atomic {
            false => Reach::Wave,
            true if is_local => Reach::Workgroup,
            true => Reach::Device,
        };
        let class = match access.kind {
            _ if is_lds => {
                if matches!(plan.tickets, [Some((ticket, _)), None] if ticket.counter == Counter::Load) {
                    Class::Arrival
                } else {
                    Class::Lds
                }
            }
            _ if plan.is_scalar => Class::Scalar,
            AccessKind::Load => Class::Load,
            AccessKind::Atomic if !plan.dst.is_empty() => Class::Load,
            _ if is_atomic || is_coherent => Class::Store,
            _ => Class::Cached,
        };
        let view = &state.order.view;
        let visit = Visit {
            seen,
            record: Record::new(
                Who::new(group.index, seen.wave.position().wave as usize),
                state.in_flight.issued,
                plan.id,
                class,
                atomic_within,
            ),
            list: match access.kind {
                AccessKind::Load => List::Reads,
                _ if is_atomic => List::Atomics,
                _ => List::Writes,
            },
            view,
            visible: if access.kind == AccessKind::Load && !is_coherent { &view.fresh } else { &view.ordered },
            state,
            caches: self.caches,
            workgroups: self.workgroups,
            levels: self.levels,
            fates: &self.fates,
            has_local_atomics: self.has_local_atomics,
        };
        let pieces = &seen.footprint.pieces[..];
        if self.is_on && visit.list == List::Writes && !(is_lds && seen.plans.makers.triton) {
            for collision in lanes::collisions(access) {
                if is_lds {
                    visit.judge_lanes(collision, &mut group.lines[..], &group.history, log);
                } else if let Some(buffer) = buffers.at(collision.address) {
                    visit.judge_lanes(collision, buffer, &self.history, log);
                }
            }
        }
        if is_lds {
            visit.lines(pieces, &mut group.lines[..], &mut group.history, log);
        } else if let Some(buffer) = buffers.aimed() {
            visit.lines(pieces, buffer, &mut self.history, log);
        } else {
            for piece in pieces.chunks(1) {
                if let Some(buffer) = buffers.at(piece[0].address()) {
                    visit.lines(piece, buffer, &mut self.history, log);
                }
            }
        }
        if plan.is_narrow && if is_lds { self.habits.lds_flags } else { self.habits.global_flags } {
            self.signal(seen, group, state);
            if !is_lds && buffers.is_aimed_at_runtime() {
                state.order.trust();
            }
        }
    }

    /// Passes order through an access that is, or may be, atomic.
    #[inline(never)]
    fn signal(
        &mut self,
        Seen { access, plan, wave, plans, footprint, .. }: &Seen,
        group: &mut GroupOrder,
        state: &mut WaveState,
    ) {
        let is_lds = access.space == Space::Lds;
        let updates = access.kind == AccessKind::Atomic;
        let is_marked = updates || !is_lds && plan.reach > Reach::Wave;
        let has_releases = !if is_lds { &group.flags } else { &self.flags }.is_empty();
        // An update whose result is dropped cannot tell who came first.
        let acquires = has_releases
            && access.kind != AccessKind::Store
            && !plan.dst.is_empty()
            && (is_marked || plan.polls(plans));
        let releases =
            access.kind != AccessKind::Load && (is_marked || is_lds || self.caches.plain_stores > Reach::Wave);
        if !acquires && !releases {
            return;
        }
        let places = flags::places(access);
        if acquires {
            for release in if is_lds { &group.flags } else { &self.flags }.read(places.as_deref(), &footprint.pieces) {
                state.order.acquire(release, group.index, self.levels, state.in_flight.issued);
            }
        }
        if releases {
            let release = self.release(group, state, wave.position().wave as usize, is_lds);
            let flags = if is_lds { &mut group.flags } else { &mut self.flags };
            match places {
                None if !is_marked => flags.publish_in_lines(&footprint.pieces, release),
                _ => flags.publish(places.as_deref(), &release, updates),
            }
        }
    }
}

impl Visit<'_> {
    #[inline(always)]
    fn fate(&self, group: u32) -> Fate {
        self.fates.get(group as usize).copied().unwrap_or(Fate::Running)
    }

    #[inline(always)]
    fn covers(stamp: &Stamp, earlier: &Record, class: Class) -> bool {
        stamp.get(class) >= earlier.time || stamp.get(Class::Signal) == earlier.time
    }

    #[inline(always)]
    fn is_after(&self, earlier: &Record, list: List) -> bool {
        if earlier.who == self.record.who {
            // A wave's own LDS accesses are in order, except with its loads into LDS.
            earlier.class() != Class::Arrival || self.has_arrived(earlier)
        } else if earlier.who.group() == self.record.who.group() {
            Self::covers(&self.view.peers[earlier.who.wave()], earlier, earlier.class())
        } else {
            self.is_known(earlier, if list == List::Reads { &self.view.ordered } else { self.visible })
        }
    }

    fn has_arrived(&self, earlier: &Record) -> bool {
        self.record.class() == Class::Arrival || earlier.time <= self.state.in_flight.finished(Counter::Load)
    }

    fn is_known(&self, earlier: &Record, foreign: &Foreign) -> bool {
        let class = if earlier.class() == Class::Cached { Class::Flushed } else { earlier.class() };
        let stamp = foreign.group(self.levels, earlier.who.group()).get(earlier.who.wave());
        stamp.is_some_and(|stamp| Self::covers(stamp, earlier, class))
    }

    /// The bytes of `piece` that `list` has records of.
    #[inline(always)]
    fn compare(&self, piece: Piece, line: &Line, history: &History, list: List) -> Overlap {
        let mut unordered = 0;
        let mut ordered = 0;
        for earlier in history.iter(line, list) {
            let both = earlier.bytes & piece.bytes;
            if both != 0 && !earlier.is_atomic_with(&self.record) {
                if self.is_after(earlier, list) {
                    ordered |= both;
                } else {
                    unordered |= both;
                }
            }
        }
        Overlap { unordered, ordered }
    }

    /// Whether nothing in `list`, of reads or of atomics, can conflict with this.
    #[inline(always)]
    fn ignores(&self, list: List) -> bool {
        self.list == list && (list == List::Reads || !self.has_local_atomics)
    }

    #[inline(always)]
    fn is_clear(&self, piece: Piece, line: &Line, history: &History, list: List) -> bool {
        self.compare(piece, line, history, list).unordered == 0
    }

    #[inline(never)]
    fn lines(&self, pieces: &[Piece], lines: &mut (impl Lines + ?Sized), history: &mut History, log: &mut Log) {
        let fate = |group| self.fate(group);
        for &piece in pieces {
            let line = lines.line(piece.line);
            let is_clear = self.is_clear(piece, line, history, List::Writes)
                && (self.list == List::Reads || self.is_clear(piece, line, history, List::Reads))
                && (self.ignores(List::Atomics) || self.is_clear(piece, line, history, List::Atomics));
            let twins = if is_clear { 0 } else { self.conflict(piece, line, history, log) };
            let mut record = self.record;
            record.bytes = piece.bytes;
            match self.list {
                List::Writes => history.overwrite(line, record, twins, fate),
                List::Reads if piece.bytes & !line.sealed == 0 => {}
                list => history.share(line, list, record, fate),
            }
        }
    }

    /// Reports what is not ordered before this, and returns the bytes in which it has a twin.
    #[cold]
    fn conflict(&self, piece: Piece, line: &Line, history: &History, log: &mut Log) -> u64 {
        let Overlap { mut unordered, ordered } = self.compare(piece, line, history, List::Writes);
        let mut twins = 0;
        if unordered != 0 && self.list == List::Writes {
            twins = self.unchanged(Piece { bytes: unordered, ..piece }) | unordered & self.replicas(line, history);
            self.note_twins(Piece { bytes: twins, ..piece }, line, history, log);
            unordered &= !twins;
        } else if self.list == List::Reads {
            // One twin is as good as another.
            unordered &= !ordered;
        }
        if unordered != 0 {
            self.report(Piece { bytes: unordered, ..piece }, line, history, List::Writes, log);
        }
        for list in [List::Reads, List::Atomics] {
            if line.has(list) && !self.ignores(list) {
                let bytes = self.compare(piece, line, history, list).unordered & !twins;
                if bytes != 0 {
                    self.report(Piece { bytes, ..piece }, line, history, list, log);
                }
            }
        }
        twins
    }

    /// For a store of Triton's to LDS, the bytes in which it races only with itself in other waves. Its layouts
    /// give one element to several waves, whose copies can differ in their rounding.
    fn replicas(&self, line: &Line, history: &History) -> u64 {
        if !self.seen.plans.makers.triton || self.seen.access.space != Space::Lds {
            return 0;
        }
        let is_copy = |write: &&Record| write.site() == self.record.site() || self.is_after(write, List::Writes);
        !history.iter(line, List::Writes).filter(|write| !is_copy(write)).fold(0, |bytes, write| bytes | write.bytes)
    }

    /// The bytes of `piece` that a store leaves as they are.
    #[cold]
    fn unchanged(&self, piece: Piece) -> u64 {
        let access = self.seen.access;
        let mut same = piece.bytes;
        let is_near =
            |&lane: &usize| (piece.line * 64 + 63).wrapping_sub(access.address(lane)) < 63 + u64::from(access.size);
        for lane in lanes_of(access.lanes).filter(is_near) {
            let stored = access.stored(lane);
            let present = access.present(lane);
            // A value that differs in one byte is another value. Of several lanes with one address, the last counts.
            let bytes = piece.overlap(access.address(lane), access.size).fold(0, |bytes, (_, bit)| bytes | bit);
            let is_same = stored[..access.size as usize] == present[..access.size as usize];
            same = if is_same { same | bytes } else { same & !bytes };
        }
        same
    }
}
