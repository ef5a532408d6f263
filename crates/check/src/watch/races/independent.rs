//! Global memory, in a launch whose workgroups have no means to order each other. Those can be checked on any thread.
//!
//! Any two of their accesses that conflict are a race. So that the findings do not depend on which comes first, a
//! line's history forgets nothing that could name another pair of instructions: it keeps each wave's latest access at
//! each site. A pair is then reported whichever is the later, and `verdict` words it the same either way.
//! Values are not kept, so two writes count as equal if the later changes nothing. Where a third write with another value
//! races with both, the order decides whether those two are an error as well, or only a note.
//!
//! One case needs care. Workgroups may all write the same value to one place, and each read it back. Such a read is
//! *covered* by its own workgroup's write, and conflicts with no other workgroup: if their values differ, the writes race.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use wavetank_engine::{AccessKind, Space};

use super::{
    Races, Visit,
    history::{Fate, History, Line, Lines, List, Mark, Record},
    verdict::Side,
};
use crate::{
    Kind,
    watch::{
        buffers::{Buffers, Known, Page, by_page},
        footprint::Piece,
        log::Log,
        plan::Plans,
        shapes::Shape,
    },
};

/// An earlier access, and the bytes that it has in common with the present one.
struct Conflict {
    earlier: Record,
    list: List,
    piece: Piece,
}

/// An access, without regard to its wave's registers.
#[derive(Clone, Copy)]
pub struct Claim {
    pub(super) record: Record,
    pub(super) list: List,
}

impl Claim {
    #[inline(always)]
    fn is_near(&self, earlier: &Record) -> bool {
        earlier.who.group() == self.record.who.group()
    }

    /// Compares one piece with its line, and shows each conflict to `found`. `is_after` says whether an access by another
    /// wave of the workgroup comes before this. Returns the bytes that the workgroup's own writes cover, for a read.
    #[inline(always)]
    fn compare(
        &self,
        piece: Piece,
        line: &Line,
        history: &History,
        is_after: impl Fn(&Record) -> bool,
        mut found: impl FnMut(&Record, List, u64),
    ) -> u64 {
        let is_in_order =
            |earlier: &Record| earlier.who == self.record.who && !earlier.is_copy() && !self.record.is_copy();
        let is_ordered = |earlier: &Record| is_in_order(earlier) || self.is_near(earlier) && is_after(earlier);
        let overlapping = |list| history.iter(line, list).filter(|earlier| earlier.bytes & piece.bytes != 0);
        let mut covered = 0;
        if self.list == List::Reads {
            covered =
                overlapping(List::Writes).filter(|write| is_ordered(write)).fold(0, |all, write| all | write.bytes);
        }
        // The list starts with the newest. An ordered write hides an older one, or a twin, but not one that replaced it.
        let mut covered_later = 0;
        for write in overlapping(List::Writes) {
            if is_ordered(write) {
                covered_later |= write.bytes & covered;
            } else {
                let hidden = if self.is_near(write) && !write.is(Mark::Twin) { covered_later } else { covered };
                found(write, List::Writes, write.bytes & piece.bytes & !hidden);
            }
        }
        if self.list != List::Reads {
            for read in overlapping(List::Reads).filter(|read| !is_ordered(read)) {
                if self.is_near(read) || !read.is(Mark::Covered) {
                    found(read, List::Reads, read.bytes & piece.bytes);
                }
            }
        }
        for update in
            overlapping(List::Atomics).filter(|update| !update.is_atomic_with(&self.record) && !is_ordered(update))
        {
            let hidden = if self.is_near(update) { 0 } else { covered };
            found(update, List::Atomics, update.bytes & piece.bytes & !hidden);
        }
        covered & piece.bytes
    }

    #[inline(always)]
    fn keep(&self, piece: Piece, covered: u64, line: &mut Line, history: &mut History, fates: &[Fate]) {
        let fate = |group: u32| Fate::of(group, fates);
        if covered != 0 {
            history.keep(line, self.list, self.record.of(covered).marked(Mark::Covered, true), fate);
        }
        if covered != piece.bytes {
            history.keep(line, self.list, self.record.of(piece.bytes & !covered), fate);
        }
    }

    /// Adds itself to the history, and its conflicts to `conflicts`.
    fn enter(
        &self,
        pieces: &[Piece],
        known: &Known,
        fates: &[Fate],
        is_after: impl Fn(&Record) -> bool,
        conflicts: &mut Vec<Conflict>,
    ) {
        for pieces in by_page(pieces) {
            let Page { lines, history } = &mut *known.shadowed.page(pieces[0].line);
            for &piece in pieces {
                let line = lines.line(piece.line);
                let mut is_twin = false;
                let covered = self.compare(piece, line, history, &is_after, |&earlier, list, bytes| {
                    is_twin |= self.list == List::Writes && list == List::Writes && self.is_near(&earlier);
                    conflicts.extend((bytes != 0).then_some(Conflict {
                        earlier,
                        list,
                        piece: Piece { bytes, ..piece },
                    }));
                });
                Self { record: self.record.marked(Mark::Twin, is_twin), ..*self }
                    .keep(piece, covered, line, history, fates);
            }
        }
    }
}

impl Races {
    /// Puts off a read of a buffer that nobody has written, and says whether it could.
    #[inline]
    pub fn postpone(&self, claim: Claim, shape: &Arc<Shape>, start: u64, hint: &mut usize, known: &mut Known) -> bool {
        let buffer_bytes = known.buffer().range.end - known.buffer().range.start;
        claim.list == List::Reads
            && !known.shadowed.has_writer.load(Relaxed)
            && known.postponed.add(claim.record, shape, start, hint, buffer_bytes)
    }

    /// Comes before an access goes into a buffer's history. A write makes the reads that were put off matter.
    #[inline]
    pub(super) fn prepare(&self, list: List, known: &mut Known, plans: &Plans, log: &mut Log) {
        if list != List::Reads && !known.postponed.is_over() {
            known.shadowed.has_writer.store(true, Relaxed);
            self.catch_up(known, plans, log);
        }
    }

    /// Checks the reads that this thread has put off. None of its own workgroups has written to the buffer yet.
    #[cold]
    fn catch_up(&self, known: &mut Known, plans: &Plans, log: &mut Log) {
        let jury = self.jury(plans, Space::Global);
        let mut conflicts = Vec::new();
        known.postponed.end().for_each(|record, pieces| {
            Claim { record, list: List::Reads }.enter(pieces, known, &self.fates, |_| false, &mut conflicts);
            for Conflict { earlier, list, piece } in conflicts.drain(..) {
                let sides = [Side::past(record, List::Reads, plans), Side::past(earlier, list, plans)];
                jury.judge(piece, sides, None, log);
            }
        });
    }

    /// Ends the launch for one thread: other threads may have written what it has only read.
    pub fn conclude(&self, buffers: &mut Buffers, plans: &Plans, log: &mut Log) {
        for known in buffers.all_known().iter_mut().filter(|known| known.shadowed.has_writer.load(Relaxed)) {
            self.catch_up(known, plans, log);
        }
    }

    /// Records an access as long as no other wave has a conflicting one, in any order, and says whether none had.
    ///
    /// If one has, the lines before it have been recorded. That does no harm, since the access stands for itself.
    #[inline]
    pub fn enter_alone(&self, claim: Claim, pieces: &[Piece], known: &mut Known, plans: &Plans, log: &mut Log) -> bool {
        self.prepare(claim.list, known, plans, log);
        for pieces in by_page(pieces) {
            let Page { lines, history } = &mut *known.shadowed.page(pieces[0].line);
            for &piece in pieces {
                let line = lines.line(piece.line);
                if !line.is_touched() {
                    history.push(line, claim.list, claim.record.of(piece.bytes));
                    continue;
                }
                let mut is_alone = true;
                let covered = claim.compare(piece, line, history, |_| false, |_, _, _| is_alone = false);
                if !is_alone {
                    return false;
                }
                claim.keep(piece, covered, line, history, &self.fates);
            }
        }
        true
    }
}

impl Visit<'_> {
    /// Records an access, and reports what is not ordered before it.
    pub(super) fn independent_lines(&self, pieces: &[Piece], known: &Known, log: &mut Log) {
        let access = self.seen.access;
        let is_uniform = access.kind == AccessKind::Store && super::is_uniform(access);
        let claim = Claim { record: self.record, list: self.list }.uniform(is_uniform);
        let mut conflicts = Vec::new();
        claim.enter(pieces, known, &self.races.fates, |earlier| self.is_after(earlier, List::Writes), &mut conflicts);

        let mut twins = Vec::<Conflict>::new();
        for Conflict { earlier, list, piece } in conflicts {
            if earlier.who == self.record.who {
                self.report_early_use(piece, &self.sides(&earlier, list), log);
                continue;
            }
            let mut harmless = 0;
            if self.list == List::Writes && list == List::Writes {
                harmless = self.twin_bytes(piece, &earlier, log);
                let piece = Piece { bytes: harmless, ..piece };
                let is_alike = |twin: &Conflict| twin.piece.line == piece.line && twin.earlier.site() == earlier.site();
                if harmless != 0 {
                    if !twins.iter().any(is_alike) {
                        self.jury().note_twins(piece, self.sides(&earlier, list), log);
                    }
                    twins.push(Conflict { earlier, list, piece });
                }
            } else if claim.is_near(&earlier) {
                // A line's writes come first among its conflicts.
                let in_line = twins.iter().filter(|twin| twin.piece.line == piece.line);
                harmless = in_line.fold(0, |all, twin| all | twin.piece.bytes);
            }
            if piece.bytes != piece.bytes & harmless {
                let piece = Piece { bytes: piece.bytes & !harmless, ..piece };
                self.jury().judge(piece, self.sides(&earlier, list), Some(self), log);
            }
        }
    }

    /// The bytes of `piece` in which this store has the same value as an earlier one.
    fn twin_bytes(&self, piece: Piece, earlier: &Record, log: &Log) -> u64 {
        let same = self.unchanged(piece, |_, _| false);
        let group = earlier.who.group();
        let is_surely_made = group == self.record.who.group() || self.fate(group) != Fate::Running;
        // Where the two are known to race, only a count is at stake.
        let sites = self.jury().in_order(self.sides(earlier, List::Writes)).map(|side| side.plan.id);
        if same == piece.bytes || is_surely_made || log.has(Kind::GlobalRace, sites) {
            return same;
        }
        let Races { pending, thread, .. } = self.races;
        pending.await_others(*thread, self.seen.access);
        self.unchanged(piece, |address, bytes| pending.is_shown_by_other(*thread, address, bytes))
    }
}
