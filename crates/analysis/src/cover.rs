//! Why taking out one wait, barrier or piece of padding leads to no finding.

use std::collections::{BTreeSet, HashMap, HashSet};

use wavetank_isa::{
    Barrier, Cache, Class, Counter, Inst, Unit,
    hazard::{Cure, Profile, Rule, UNBOUNDED, kind},
};

use crate::{
    dataflow::Analysis,
    graph::{Boundary, Place},
    hazards::is_padding,
    in_flight::{InFlight, Pending},
    open_hazards::{Open, OpenHazards, Rules},
    waits::is_wait,
};

/// What stands in for a wait, a barrier or a piece of padding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cover {
    /// Nothing does: an instruction needs it.
    Needed {
        /// The instruction.
        by: Place,
    },
    /// No register depends on it, but it may order memory, which only a run can judge.
    OrdersMemory {
        /// An operation that it waits for, or `None` for a caller's.
        operation: Option<Place>,
        /// The barrier, cache control or access that could then overtake that operation.
        before: Place,
    },
    /// On every path, its counters are already low enough.
    NothingInFlight {
        /// The nearest earlier waits for them. There are none on a path that has not used them.
        since: Vec<Place>,
    },
    /// All that it waits for ends before it matters.
    LaterWaits {
        /// The waits, the operations that fill a counter, and the ends of the program that end it.
        at: Vec<Place>,
    },
    /// Between the barriers on either side, no access before it could conflict with one after it.
    Barriers {
        /// Those barriers. The start and the end of the program count too, and are not listed.
        at: Vec<Place>,
    },
    /// No hazard that it could cure is open.
    NoHazard,
    /// Every hazard that it could cure ends before an instruction that it applies to.
    Spacing {
        /// The rule that stays open longest.
        rule: &'static Rule,
        /// The instruction that opened it.
        first: Place,
        /// The instructions that complete its distance, or end it otherwise.
        ended_at: Vec<Place>,
    },
}

impl Analysis<'_> {
    /// What covers for the wait, barrier or padding at `place`, under the rules that `include` picks. `None` for any other
    /// instruction, or one that cannot be reached.
    pub fn cover(&self, place: Place, include: impl Fn(&Rule) -> bool) -> Option<Cover> {
        match &self.graph[place] {
            inst if is_wait(inst) => self.cover_wait(place),
            inst if is_padding(inst) => self.cover_padding(place, &self.rules(include)),
            inst if is_barrier(inst) => Some(self.cover_barrier(place)),
            _ => None,
        }
    }

    /// The instructions that can run right after the one at `place`.
    fn next_places(&self, place: Place) -> Vec<Place> {
        let mut found = Vec::new();
        let mut seen = HashSet::new();
        let mut waiting = vec![Place { index: place.index + 1, ..place }];
        while let Some(place) = waiting.pop() {
            let block = &self.graph.blocks[place.block];
            if place.index < block.insts.len() {
                found.push(place);
            } else if seen.insert(place.block) {
                waiting.extend(block.successors.iter().map(|&block| Place { block, index: 0 }));
            }
        }
        found
    }

    /// The memory accesses on the paths from `start` to the next barriers, which are added to `barriers`.
    fn accesses_from(
        &self,
        start: Place,
        step: impl Fn(Place) -> Vec<Place>,
        barriers: &mut BTreeSet<Place>,
    ) -> Vec<Place> {
        let mut seen = BTreeSet::new();
        let mut waiting = step(start);
        while let Some(place) = waiting.pop() {
            // Another barrier has other members, and does not do this one's job.
            let is_same = self.graph[place].barrier_id() == self.graph[start].barrier_id();
            if place != start && is_barrier(&self.graph[place]) && is_same {
                barriers.insert(place);
            } else if seen.insert(place) {
                waiting.extend(step(place));
            }
        }
        seen.into_iter().filter(|&place| self.profile(place).is(kind::VMEM | kind::LDS)).collect()
    }

    fn cover_barrier(&self, barrier: Place) -> Cover {
        let mut earlier = HashMap::<_, Vec<_>>::new();
        for (place, _) in self.graph.insts() {
            self.next_places(place).into_iter().for_each(|next| earlier.entry(next).or_default().push(place));
        }
        let mut at = BTreeSet::new();
        let before = self.accesses_from(barrier, |place| earlier.get(&place).cloned().unwrap_or_default(), &mut at);
        let after = self.accesses_from(barrier, |place| self.next_places(place), &mut at);
        let access = |&place: &Place| (place, Access::of(&self.graph[place]));
        let after: Vec<_> = after.iter().map(access).collect();
        for (operation, first) in before.iter().map(access) {
            if let Some(&(before, _)) = after.iter().find(|(_, second)| first.may_conflict_with(*second)) {
                return Cover::OrdersMemory { operation: Some(operation), before };
            }
        }
        Cover::Barriers { at: at.into_iter().collect() }
    }

    fn cover_wait(&self, wait: Place) -> Option<Cover> {
        let before = self.run(InFlight::at_entry(self, true), |state, place, before| {
            before.extend((place == wait).then(|| state.clone()));
            state.pass(self, place);
        });
        let mut before = before.into_iter().next()?;
        let mut ended = std::mem::take(&mut before.pending);
        ended.retain(|pending| self.graph[wait].waits().any(|wait| pending.is_ended_by(wait)));
        if ended.is_empty() {
            return Some(Cover::NothingInFlight { since: self.earlier_waits(wait) });
        }
        let mut ends = BTreeSet::new();
        let mut ordering = None;
        for pending in ended {
            let mut alone = before.clone();
            alone.pending = vec![pending];
            match self.follow_operation(alone, wait, &mut ends) {
                Some(needed @ Cover::Needed { .. }) => return Some(needed),
                other => ordering = ordering.or(other),
            }
        }
        ordering.or(Some(Cover::LaterWaits { at: ends.into_iter().collect() }))
    }

    /// Follows the one operation in `state` from the absent `wait` to its `ends`. Returns what goes wrong before them.
    fn follow_operation(&self, state: InFlight, wait: Place, ends: &mut BTreeSet<Place>) -> Option<Cover> {
        let mut seen = HashSet::new();
        let mut ordering = None;
        let mut waiting: Vec<_> = self.next_places(wait).into_iter().map(|next| (next, state.clone())).collect();
        while let Some((place, mut state)) = waiting.pop() {
            let pending = state.pending[0];
            if place == wait || !seen.insert((place, pending.count())) {
                continue;
            }
            if state.conflicts(self, place).next().is_some() {
                return Some(Cover::Needed { by: place });
            }
            if self.may_overtake(place, &pending) {
                ordering.get_or_insert(Cover::OrdersMemory { operation: pending.operation, before: place });
            }
            state.pass(self, place);
            // What the instruction issued comes after the operation, unless that has ended.
            let issued = self.graph[place].tickets().count();
            state.pending.truncate(state.pending.len() - issued);
            let next = self.next_places(place);
            if state.pending.is_empty() || next.is_empty() {
                ends.insert(place);
            } else {
                waiting.extend(next.into_iter().map(|next| (next, state.clone())));
            }
        }
        ordering
    }

    /// Whether it could matter to memory that the instruction at `place` runs before `pending` is over.
    fn may_overtake(&self, place: Place, pending: &Pending) -> bool {
        let inst = &self.graph[place];
        let profile = self.profile(place);
        let class = inst.opcode().class();
        let is_fence = matches!(
            class,
            Class::Barrier(_) | Class::Cache(Cache::Invalidate | Cache::WriteBack | Cache::WriteBackInvalidate)
        );
        let is_message = *class == Class::Message && !inst.releases_vgprs();
        let Some(operation) = pending.operation else {
            return is_fence || is_message || profile.is(kind::VMEM | kind::LDS | kind::SMEM);
        };
        let earlier = Access::of(&self.graph[operation]);
        let later = Access::of(inst);
        match self.graph[operation].opcode().unit() {
            // The scalar cache is not coherent, so scalar loads are only of what does not change.
            Unit::ScalarMemory if earlier.writes == 0 => false,
            // A permute goes through the LDS unit, but touches no memory.
            Unit::Lds if earlier.touches == 0 => false,
            // One wave's LDS accesses stay in order.
            Unit::Lds if profile.is(kind::LDS) => false,
            // Any access may be the flag that tells another wave about the other.
            _ => is_fence || is_message || later.touches != 0 && (earlier.writes | later.writes != 0),
        }
    }

    /// The last waits before `wait`, on each path, for any of its counters.
    fn earlier_waits(&self, wait: Place) -> Vec<Place> {
        let counters: Vec<Counter> = self.graph[wait].waits().map(|(counter, _)| counter).collect();
        let is_earlier = |place: &Place| {
            self.graph[*place].waits().any(|(counter, _)| counters.contains(&counter))
                || self.graph.boundary(*place) == Some(Boundary::Call)
        };
        let mut found = BTreeSet::new();
        let mut seen = HashSet::new();
        // Each block, with the number of its instructions that come before the wait.
        let mut waiting = vec![(wait.block, wait.index)];
        while let Some((block, end)) = waiting.pop() {
            if let Some(place) = self.places(block).take(end).filter(|&place| place != wait).filter(is_earlier).last() {
                found.insert(place);
                continue;
            }
            for &earlier in &self.cfg.predecessors[block] {
                if seen.insert(earlier) {
                    waiting.push((earlier, usize::MAX));
                }
            }
        }
        found.into_iter().collect()
    }

    fn cover_padding(&self, padding: Place, rules: &Rules) -> Option<Cover> {
        let before = self.run(OpenHazards::at_entry(self, rules), |state, place, before| {
            before.extend((place == padding).then(|| (state.open.clone(), state.enders())));
            self.pass_hazards(state, place);
        });
        let (mut open, enders) = before.into_iter().next()?;
        open.retain(|open| is_helped_by(open.rule, self.profile(padding)));
        open.sort_by_key(|open| open.left);
        let mut cover = Cover::NoHazard;
        for open in open {
            match self.follow_hazard(open, enders, padding) {
                needed @ Cover::Needed { .. } => return Some(needed),
                spacing => cover = spacing,
            }
        }
        Some(cover)
    }

    fn follow_hazard(&self, open: Open, enders: u128, padding: Place) -> Cover {
        let mut seen = HashSet::new();
        let mut ends = BTreeSet::new();
        let mut waiting: Vec<_> = self.next_places(padding).into_iter().map(|next| (next, open)).collect();
        while let Some((place, mut open)) = waiting.pop() {
            if !seen.insert((place, open.left)) {
                continue;
            }
            if open.is_hit_by(self.profile(place), self) {
                return Cover::Needed { by: place };
            }
            let is_outlasted = self.graph.boundary(place).is_some() && open.left != UNBOUNDED;
            let survives = place == padding || open.survives(self.profile(place), enders) && !is_outlasted;
            let next = self.next_places(place);
            if !survives || next.is_empty() {
                ends.insert(place);
            } else {
                waiting.extend(next.into_iter().map(|next| (next, open)));
            }
        }
        Cover::Spacing { rule: open.rule, first: open.first, ended_at: ends.into_iter().collect() }
    }
}

fn is_helped_by(rule: &Rule, padding: &Profile) -> bool {
    match rule.cure {
        Cure::Drain(counter) if padding.drains(counter) => true,
        _ => rule.distances[0] != UNBOUNDED && rule.counted.admits(padding),
    }
}

/// Whether the waves of a workgroup meet at `inst`. On gfx12 that is where they wait, not where they signal.
pub fn is_barrier(inst: &Inst) -> bool {
    matches!(inst.opcode().class(), Class::Barrier(Barrier::Whole | Barrier::Wait))
}

/// The memories that an instruction may touch and may write, as bits. A lane's own scratch is not among them.
#[derive(Clone, Copy)]
struct Access {
    touches: u8,
    writes: u8,
}

impl Access {
    const LDS: u8 = 1;
    const GLOBAL: u8 = 2;

    fn of(inst: &Inst) -> Self {
        match inst.opcode().class() {
            Class::Cache(Cache::WriteBack | Cache::WriteBackInvalidate) => {
                return Self { touches: Self::GLOBAL, writes: Self::GLOBAL };
            }
            Class::Cache(_) => return Self { touches: Self::GLOBAL, writes: 0 },
            // It tells other workgroups how far this one has come, as a flag in memory would.
            Class::Barrier(Barrier::Grid) => return Self { touches: Self::GLOBAL, writes: Self::GLOBAL },
            _ => {}
        }
        let used = inst.memory_use();
        let mut access = Self { touches: 0, writes: 0 };
        for (memory, traffic) in [(Self::LDS, used.lds), (Self::GLOBAL, used.global)] {
            if traffic.reads || traffic.writes {
                access.touches |= memory;
            }
            if traffic.writes {
                access.writes |= memory;
            }
        }
        access
    }

    fn may_conflict_with(self, other: Self) -> bool {
        self.writes & other.touches | self.touches & other.writes != 0
    }
}
