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
//!
//! Most kernels have no flag in global memory at all. Their workgroups are `independent`, and checked on several threads.

mod clock;
mod doubt;
mod flags;
mod history;
mod independent;
mod lanes;
mod order;
mod own;
mod pending;
mod postponed;
mod verdict;

use std::sync::Arc;

pub use doubt::{Doubt, Evidence, Stores};
pub use history::{History, Line, Lines};
pub use independent::Claim;
pub use order::{GroupOrder, WaveOrder};
pub use pending::PendingStores;
pub use postponed::Postponed;
use wavetank_engine::{Access, AccessKind, Dispatch, Space, lanes_of};
use wavetank_isa::{Caches, Counter, Opcode, Reach};

use self::{
    clock::{Class, Foreign, Stamp, View},
    flags::Flags,
    history::{Fate, List, Mark, Record, Who},
    order::Carrier,
    verdict::Jury,
};
use super::{
    Seen, WaveState,
    buffers::{Buffers, Page, by_page},
    footprint::{LINE, Piece},
    intent::Habits,
    log::Log,
    plan::{Plan, Plans},
};
use crate::{Check, Checks};

/// The order among the workgroups that one thread checks.
pub struct Races {
    is_on: bool,
    /// LDS is also followed for the sake of loads into it.
    follows_lds: bool,
    caches: Caches,
    store_counter: Counter,
    /// The GPU has asynchronous copies.
    has_copies: bool,
    habits: Habits,
    workgroups: [u64; 3],
    levels: u32,
    /// Those of other threads count as running.
    fates: Vec<Fate>,
    is_independent: bool,
    pending: Arc<PendingStores>,
    thread: usize,
    /// How many global accesses it has seen.
    accesses: u64,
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
    races: &'a Races,
}

fn is_uniform(access: &Access) -> bool {
    lanes_of(access.lanes).all(|lane| access.offsets[lane] == access.offsets[access.first_lane()])
}

/// The habits that matter under these checks.
fn habits(plans: &Plans, checks: Checks) -> Habits {
    if checks.has(Check::Races) { plans.habits() } else { Habits::default() }
}

/// Whether a kernel's workgroups have no means to order each other.
pub fn are_independent(plans: &Plans, checks: Checks) -> bool {
    !habits(plans, checks).global_flags
}

impl Races {
    pub fn new(plans: &Plans, dispatch: &Dispatch, checks: Checks, pending: Arc<PendingStores>, thread: usize) -> Self {
        let target = plans.kernel.target();
        let workgroups = dispatch.workgroups();
        let is_on = checks.has(Check::Races);
        let mut caches = target.caches(plans.kernel.descriptor().splits_workgroups(target));
        // The workgroups of a cluster share the cache that a write-back is for.
        caches.write_back = caches.write_back.filter(|_| dispatch.cluster.is_none());
        let total = workgroups.into_iter().fold(1, u64::saturating_mul).min(Who::MOST_WORKGROUPS);
        Self {
            is_on,
            follows_lds: is_on || checks.has(Check::Waits),
            caches,
            store_counter: Counter::Store.shared_as(target),
            has_copies: target.has(Opcode::SWaitAsynccnt),
            habits: habits(plans, checks),
            workgroups,
            levels: Foreign::levels(total),
            fates: Vec::new(),
            is_independent: are_independent(plans, checks) && total > 1,
            pending,
            thread,
            accesses: 0,
            flags: Flags::default(),
            has_local_atomics: false,
        }
    }

    pub fn index_of(&self, [x, y, z]: [u32; 3]) -> u64 {
        u64::from(x) + self.workgroups[0] * (u64::from(y) + self.workgroups[1] * u64::from(z))
    }

    pub fn shadow_bytes(&self) -> u64 {
        self.fates.len() as u64
    }

    pub fn clear(&mut self) {
        self.fates = Vec::new();
        self.flags = Flags::default();
    }

    fn jury<'a>(&self, plans: &'a Plans, space: Space) -> Jury<'a> {
        Jury { plans, space, caches: self.caches, workgroups: self.workgroups, is_independent: self.is_independent }
    }

    /// Whether global accesses can be checked apart from the order of the waves, as long as those keep apart too.
    pub fn is_independent(&self) -> bool {
        self.is_independent
    }

    /// Whether one workgroup's order can stand for another's.
    pub fn can_repeat(&self) -> bool {
        self.is_independent && !self.habits.lds_flags
    }

    /// Whether the global accesses of a workgroup are followed.
    #[inline]
    pub fn follows(&self, workgroup: u64) -> bool {
        self.is_on && workgroup < Who::MOST_WORKGROUPS
    }

    /// Comes before each global access, with its kind, and when the thread leaves off.
    #[inline]
    pub fn advance(&mut self, kind: Option<AccessKind>) {
        self.accesses += 1;
        self.pending.advance(self.thread, (kind == Some(AccessKind::Store)).then_some(self.accesses));
    }

    /// A workgroup has ended that was never started here.
    pub fn retire_repeat(&mut self, workgroup: u64) {
        self.retire(workgroup.min(u32::MAX.into()) as u32, Fate::Sealed);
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
        let wave = seen.wave.position().wave as usize;
        let Claim { record, list } = Claim::new(access, plan, group.index.into(), wave, state.in_flight.issued);
        self.has_local_atomics |= record.is_local();
        let view = &state.order.view;
        let reads_through_caches = access.kind == AccessKind::Load && (is_lds || plan.reach != Reach::Device);
        let visible = if reads_through_caches { &view.fresh } else { &view.ordered };
        let visit = Visit { seen, record, list, view, visible, state, races: self };
        if is_lds {
            visit.lds(group, log);
        } else {
            visit.global(buffers, log);
        }
        let may_be_atomic = plan.is_narrow || access.kind == AccessKind::Atomic;
        if may_be_atomic && if is_lds { self.habits.lds_flags } else { self.habits.global_flags } {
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
            let carrier = if is_lds { Carrier::Lds(plan.copy_counter()) } else { Carrier::Global };
            let release = self.release(group, state, wave.position().wave as usize, carrier);
            let flags = if is_lds { &mut group.flags } else { &mut self.flags };
            match places {
                None if !is_marked => flags.publish_in_lines(&footprint.pieces, release),
                _ => flags.publish(places.as_deref(), &release, updates),
            }
        }
    }
}

impl Claim {
    /// For an access that is the wave's operation number `time`.
    #[inline]
    pub fn new(access: &Access, plan: &Plan, workgroup: u64, wave: usize, time: u32) -> Self {
        let is_lds = access.space == Space::Lds;
        let is_coherent = !is_lds && plan.reach == Reach::Device;
        let is_atomic = access.kind == AccessKind::Atomic || is_coherent && plan.is_narrow;
        // Only some GPUs have the scope of an update in its encoding.
        let is_local = access.kind == AccessKind::Atomic && !is_lds && !is_coherent && plan.has_scope;
        let atomic_within = match is_atomic {
            false => Reach::Wave,
            true if is_local => Reach::Workgroup,
            true => Reach::Device,
        };
        let class = match access.kind {
            _ if let Some(class) = plan.copy_counter().and_then(Class::of_copy) => class,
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
        let list = match access.kind {
            AccessKind::Load => List::Reads,
            _ if is_atomic => List::Atomics,
            _ => List::Writes,
        };
        Self { record: Record::new(Who::new(workgroup as u32, wave), time, plan.id, class, atomic_within), list }
    }

    /// The same for a store whose lanes all have one address, if `is_so`.
    #[inline]
    pub fn uniform(self, is_so: bool) -> Self {
        Self { record: self.record.marked(Mark::Uniform, is_so), ..self }
    }

    /// Whether it is a plain store.
    pub fn is_write(&self) -> bool {
        self.list == List::Writes
    }
}

impl Visit<'_> {
    #[inline]
    fn lds(&self, group: &mut GroupOrder, log: &mut Log) {
        if self.races.is_on && self.list == List::Writes && !self.seen.plans.makers.triton {
            for collision in lanes::collisions(self.seen.access) {
                self.judge_lanes(collision, &mut group.lines[..], &group.history, log);
            }
        }
        self.lines(&self.seen.footprint.pieces, &mut group.lines[..], &mut group.history, log);
    }

    #[inline]
    fn global(&self, buffers: &mut Buffers, log: &mut Log) {
        let pieces = &self.seen.footprint.pieces;
        if self.races.is_independent {
            buffers.visit(pieces, |known, _| self.races.prepare(self.list, known, self.seen.plans, log));
        }
        if self.list == List::Writes {
            for collision in lanes::collisions(self.seen.access) {
                let Some(known) = buffers.at(collision.address) else { continue };
                let Page { lines, history } = &mut *known.shadowed.page(collision.address / LINE);
                self.judge_lanes(collision, lines, history, log);
            }
        }
        buffers.visit(pieces, |known, pieces| {
            if self.races.is_independent {
                return self.independent_lines(pieces, known, log);
            }
            for pieces in by_page(pieces) {
                let Page { lines, history } = &mut *known.shadowed.page(pieces[0].line);
                self.lines(pieces, lines, history, log);
            }
        });
    }

    #[inline(always)]
    fn fate(&self, group: u32) -> Fate {
        Fate::of(group, &self.races.fates)
    }

    #[inline(always)]
    fn covers(stamp: &Stamp, earlier: &Record, class: Class) -> bool {
        stamp.get(class) >= earlier.time || stamp.get(Class::Signal) == earlier.time
    }

    #[inline(always)]
    fn is_after(&self, earlier: &Record, list: List) -> bool {
        if earlier.who == self.record.who {
            earlier.class() != Class::Arrival && !earlier.is_copy() && !self.record.is_copy()
                || self.follows_own(earlier)
        } else if earlier.who.group() == self.record.who.group() {
            Self::covers(&self.view.peers[earlier.who.wave()], earlier, earlier.class())
        } else {
            self.is_known(earlier, if list == List::Reads { &self.view.ordered } else { self.visible })
        }
    }

    fn is_known(&self, earlier: &Record, foreign: &Foreign) -> bool {
        let class = if earlier.class() == Class::Cached { Class::Flushed } else { earlier.class() };
        let stamp = foreign.group(self.races.levels, earlier.who.group()).get(earlier.who.wave());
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
        self.list == list && (list == List::Reads || !self.races.has_local_atomics)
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
            twins = unordered & self.replicas(line, history);
            if twins != unordered {
                log.depends_on_data = true;
                twins |= self.unchanged(Piece { bytes: unordered, ..piece }, |_, _| false);
            }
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

    /// The bytes of `piece` that a store leaves as they are, or as `is_coming` says that they are about to be.
    #[cold]
    fn unchanged(&self, piece: Piece, is_coming: impl Fn(u64, &[u8]) -> bool) -> u64 {
        let access = self.seen.access;
        let mut same = piece.bytes;
        let is_near =
            |&lane: &usize| (piece.line * 64 + 63).wrapping_sub(access.address(lane)) < 63 + u64::from(access.size);
        for lane in lanes_of(access.lanes).filter(is_near) {
            let stored = access.stored(lane);
            let present = access.present(lane);
            // A value that differs in one byte is another value. Of several lanes with one address, the last counts.
            let bytes = piece.overlap(access.address(lane), access.size).fold(0, |bytes, (_, bit)| bytes | bit);
            let stored = &stored[..access.size as usize];
            let is_same = *stored == present[..stored.len()] || is_coming(access.address(lane), stored);
            same = if is_same { same | bytes } else { same & !bytes };
        }
        same
    }
}
