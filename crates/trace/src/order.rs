//! Which nodes the runtime's waits put before which, by vector clocks over the lanes.
//!
//! A lane is a stream, a queue or a branch of a graph, and its nodes run in order. So all that comes before a node can
//! be said by giving, for each other lane, the last node that does: the node's clock. A node's clock is the latest of
//! those of the nodes that it waits for. Programs can have thousands of lanes, so clocks are sparse, a node that learns
//! nothing shares its predecessor's, and what the host has seen finish, which comes before everything later, is kept
//! once and left out of them. Only the latest node can be asked about.

use std::{cmp::Reverse, sync::Arc};

use crate::capture::Index;

/// How far one lane is known to have come.
#[derive(Clone, Copy)]
pub struct Reached {
    pub lane: Index,
    pub node: Index,
}

/// Sorted by lane.
type Clock = Arc<[Reached]>;

struct Node {
    lane: Index,
    clock: Option<Clock>,
}

/// What a wait for the node `awaited` has taught.
struct Gain {
    reached: Reached,
    awaited: Index,
}

#[derive(Default)]
pub struct Order {
    nodes: Vec<Node>,
    /// For each lane, the last node that the host has seen finish.
    seen: Vec<Option<Index>>,
}

impl Order {
    pub fn lane(&self, node: Index) -> Index {
        self.nodes[node as usize].lane
    }

    fn clock(&self, node: Index) -> &[Reached] {
        self.nodes[node as usize].clock.as_deref().unwrap_or_default()
    }

    pub fn host_has_seen(&self, node: Index) -> bool {
        self.seen[self.lane(node) as usize] >= Some(node)
    }

    /// Adds the next node. `gained` hears of each wait, by the node that it is for, that is the first to put a node of
    /// another lane before this lane.
    pub fn add(
        &mut self,
        lane: Index,
        after: impl Iterator<Item = Index> + Clone,
        mut gained: impl FnMut(Index, Reached),
    ) {
        self.seen.resize(self.seen.len().max(lane as usize + 1), None);
        let previous = after.clone().filter(|&earlier| self.lane(earlier) == lane).max();
        let mut clock = previous.and_then(|previous| self.nodes[previous as usize].clock.clone());
        let own = clock.as_deref().unwrap_or_default();
        let mut gains = Vec::new();
        for awaited in after.filter(|&earlier| self.lane(earlier) != lane) {
            let itself = Reached { lane: self.lane(awaited), node: awaited };
            for reached in self.clock(awaited).iter().copied().chain([itself]) {
                let is_new = !self.host_has_seen(reached.node) && last_of(own, reached.lane) < Some(reached.node);
                if reached.lane != lane && is_new {
                    gains.push(Gain { reached, awaited });
                }
            }
        }
        if !gains.is_empty() {
            // A wait for the node itself beats one that only implies it.
            gains.sort_unstable_by_key(|gain| (gain.reached.lane, Reverse(gain.reached.node), gain.awaited));
            gains.dedup_by_key(|gain| gain.reached.lane);
            gains.iter().for_each(|gain| gained(gain.awaited, gain.reached));
            let kept = own.iter().copied().filter(|reached| !self.host_has_seen(reached.node));
            let mut all: Vec<_> = gains.iter().map(|gain| gain.reached).chain(kept).collect();
            all.sort_by_key(|reached| reached.lane);
            all.dedup_by_key(|reached| reached.lane);
            clock = Some(all.into());
        }
        self.nodes.push(Node { lane, clock });
    }

    /// The host has seen `node` finish. `implied` hears of it, and of the last node before it in other lanes.
    pub fn await_node(&mut self, node: Index, mut implied: impl FnMut(Index)) {
        let Node { lane, ref clock } = self.nodes[node as usize];
        for Reached { lane, node } in
            clock.as_deref().unwrap_or_default().iter().copied().chain([Reached { lane, node }])
        {
            self.seen[lane as usize] = self.seen[lane as usize].max(Some(node));
            implied(node);
        }
    }

    /// Whether `earlier` comes before the node that was added last.
    pub fn precedes_latest(&self, earlier: Index) -> bool {
        let lane = self.lane(earlier);
        let latest = self.nodes.len() as Index - 1;
        lane == self.lane(latest) || self.host_has_seen(earlier) || last_of(self.clock(latest), lane) >= Some(earlier)
    }

    /// Nothing will wait for `node` again.
    pub fn release(&mut self, node: Index) {
        self.nodes[node as usize].clock = None;
    }
}

fn last_of(clock: &[Reached], lane: Index) -> Option<Index> {
    clock.binary_search_by_key(&lane, |reached| reached.lane).ok().map(|index| clock[index].node)
}
