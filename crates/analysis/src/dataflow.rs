//! Forward dataflow over a graph.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use wavetank_isa::{
    Inst, Opcode, Target, WaveSize,
    hazard::{Profile, kind},
};

use crate::{
    cfg::Cfg,
    graph::{Boundary, Graph, Place},
};

/// What is known at a point, over all the paths that lead there.
pub(crate) trait State: Clone {
    /// Adds the paths of `other`, and says whether that changed anything.
    fn join(&mut self, other: &Self) -> bool;
}

/// A graph that is ready to be checked.
pub struct Analysis<'a> {
    pub(crate) graph: &'a Graph,
    pub(crate) cfg: Cfg,
    pub(crate) target: Target,
    pub(crate) wave: WaveSize,
    /// Generated code repeats itself, so instructions with the same bits share a profile.
    profiles: Vec<Profile>,
    /// For each block and instruction, which profile it has.
    shares: Vec<Vec<u32>>,
}

impl<'a> Analysis<'a> {
    /// Prepares to look for certain faults: a register that is indexed at run time is taken to be its base.
    pub fn new(graph: &'a Graph) -> Self {
        // A graph with no instruction needs nothing on any target.
        let machine = graph.insts().next().map(|(_, inst)| (inst.target(), inst.wave()));
        let (target, wave) = machine.unwrap_or((Target::ALL[0], WaveSize::Wave64));
        let mut profiles = Vec::new();
        let mut known = FxHashMap::default();
        let mut share = |inst: &Inst| {
            *known.entry(inst.key()).or_insert_with(|| {
                profiles.push(Profile::of(inst));
                profiles.len() as u32 - 1
            })
        };
        let shares = graph.blocks.iter().map(|block| block.insts.iter().map(&mut share).collect()).collect();
        Self { graph, cfg: graph.cfg(), target, wave, profiles, shares }
    }

    /// Prepares to repair: an indexed register may be any from its base up.
    pub(crate) fn cautious(graph: &'a Graph) -> Self {
        let mut analysis = Self::new(graph);
        analysis.profiles.iter_mut().for_each(|profile| profile.widen_indexed(false));
        if analysis.profiles.iter().all(|profile| profile.opcode != Opcode::SSetGprIdxOn) {
            return analysis;
        }
        let indexing = analysis.run(false, |is_on, place, found| {
            *is_on = match graph[place].opcode() {
                Opcode::SSetGprIdxOn => true,
                Opcode::SSetGprIdxOff => false,
                _ => *is_on,
            };
            found.extend(is_on.then_some(place));
        });
        for place in indexing {
            let mut own = analysis.profile(place).clone();
            own.widen_indexed(true);
            analysis.shares[place.block][place.index] = analysis.profiles.len() as u32;
            analysis.profiles.push(own);
        }
        analysis
    }

    pub(crate) fn profile(&self, place: Place) -> &Profile {
        &self.profiles[self.shares[place.block][place.index] as usize]
    }

    /// How the instruction at `place` leaves its function, if it does.
    #[inline]
    pub(crate) fn boundary(&self, place: Place) -> Option<Boundary> {
        let may_leave = place.index + 1 == self.shares[place.block].len() || self.profile(place).is(kind::CALL);
        if may_leave { self.graph.boundary(place) } else { None }
    }

    pub(crate) fn places(&self, block: usize) -> impl Iterator<Item = Place> + use<> {
        (0..self.shares[block].len()).map(move |index| Place { block, index })
    }

    /// Takes `step` over the instructions until the states settle. Returns what it found on its last visit to each, in
    /// the order of their places.
    ///
    /// A step may act as if it had made a repair, and so need not be monotonic. The result is still sound: states
    /// only grow, and a block's last visit starts from its final state.
    pub(crate) fn run<S: State, T>(&self, entry: S, step: impl Fn(&mut S, Place, &mut Vec<T>)) -> Vec<T> {
        let Cfg { order, ranks, .. } = &self.cfg;
        let mut states: Vec<Option<S>> = vec![None; ranks.len()];
        let Some(first) = states.first_mut() else { return Vec::new() };
        *first = Some(entry);
        let mut found: Vec<Vec<T>> = ranks.iter().map(|_| Vec::new()).collect();

        let mut waiting = BTreeSet::from([0]);
        while let Some(rank) = waiting.pop_first() {
            let block = order[rank];
            let successors = &self.graph.blocks[order[rank]].successors;
            let Some(mut state) = states[block].clone() else { continue };
            found[block].clear();
            self.places(block).for_each(|place| step(&mut state, place, &mut found[block]));
            for &next in successors {
                let is_new = states[next].is_none();
                if states[next].get_or_insert_with(|| state.clone()).join(&state) || is_new {
                    waiting.insert(ranks[next]);
                }
            }
        }
        found.into_iter().flatten().collect()
    }
}

impl State for bool {
    fn join(&mut self, other: &Self) -> bool {
        let grows = *other && !*self;
        *self |= other;
        grows
    }
}

/// Adds `theirs` to `ours`. Of two items with one key the one of greater `urgency` stays. Says whether `ours` changed.
pub(crate) fn join_by_key<T: Copy, K: Ord, U: Ord>(
    ours: &mut Vec<T>,
    theirs: &[T],
    key: impl Fn(&T) -> K,
    urgency: impl Fn(&T) -> U,
) -> bool {
    ours.sort_by(|a, b| key(a).cmp(&key(b)).then_with(|| urgency(b).cmp(&urgency(a))));
    ours.dedup_by(|a, b| key(a) == key(b));
    let known = ours.len();
    let mut is_changed = false;
    for item in theirs {
        match ours[..known].binary_search_by_key(&key(item), &key) {
            Ok(index) if urgency(item) <= urgency(&ours[index]) => continue,
            Ok(index) => ours[index] = *item,
            Err(_) => ours.push(*item),
        }
        is_changed = true;
    }
    is_changed
}
