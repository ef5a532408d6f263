//! Which nodes the runtime's waits put before which, by vector clocks over the lanes.

use std::sync::Arc;

use crate::capture::Index;

/// For some other lanes, in order, the last node that comes before. What the host had seen is left out.
type Clock = Arc<[(Index, Index)]>;

#[derive(Default)]
pub struct Order {
    /// Each node's lane and clock.
    nodes: Vec<(Index, Option<Clock>)>,
    /// For each lane, the last node that the host has seen finish.
    seen: Vec<Option<Index>>,
}

impl Order {
    pub fn lane(&self, node: Index) -> Index {
        self.nodes[node as usize].0
    }

    fn clock(&self, node: Index) -> &[(Index, Index)] {
        self.nodes[node as usize].1.as_deref().unwrap_or_default()
    }

    pub fn host_has_seen(&self, node: Index) -> bool {
        self.seen[self.lane(node) as usize] >= Some(node)
    }

    /// Adds the next node. `gained` hears `(earlier, lane, node)` when the wait for `earlier` is the first to put
    /// that node of that lane before this lane.
    pub fn add(
        &mut self,
        lane: Index,
        after: impl Iterator<Item = Index> + Clone,
        mut gained: impl FnMut(Index, Index, Index),
    ) {
        self.seen.resize(self.seen.len().max(lane as usize + 1), None);
        let previous = after.clone().filter(|&earlier| self.lane(earlier) == lane).max();
        let mut clock = previous.and_then(|previous| self.nodes[previous as usize].1.clone());
        let own = clock.as_deref().unwrap_or_default();
        let mut news = Vec::new();
        for earlier in after.filter(|&earlier| self.lane(earlier) != lane) {
            for (other, node) in self.clock(earlier).iter().copied().chain([(self.lane(earlier), earlier)]) {
                if other != lane && !self.host_has_seen(node) && reached(own, other) < Some(node) {
                    news.push((other, node, earlier));
                }
            }
        }
        if !news.is_empty() {
            // A wait for the node itself beats one that only implies it.
            news.sort_unstable_by_key(|&(other, node, earlier)| (other, std::cmp::Reverse(node), earlier));
            news.dedup_by_key(|new| new.0);
            news.iter().for_each(|&(other, node, earlier)| gained(earlier, other, node));
            let kept = own.iter().copied().filter(|&(_, node)| !self.host_has_seen(node));
            let mut all: Vec<_> = news.iter().map(|&(other, node, _)| (other, node)).chain(kept).collect();
            all.sort_by_key(|entry| entry.0);
            all.dedup_by_key(|entry| entry.0);
            clock = Some(all.into());
        }
        self.nodes.push((lane, clock));
    }

    /// The host has seen `node` finish. `implied` hears of it, and of the last node before it in other lanes.
    pub fn await_node(&mut self, node: Index, mut implied: impl FnMut(Index)) {
        let (lane, clock) = self.nodes[node as usize].clone();
        for (lane, node) in clock.as_deref().unwrap_or_default().iter().copied().chain([(lane, node)]) {
            self.seen[lane as usize] = self.seen[lane as usize].max(Some(node));
            implied(node);
        }
    }

    /// Whether `earlier` comes before the node that was added last.
    pub fn precedes_latest(&self, earlier: Index) -> bool {
        let (lane, latest) = (self.lane(earlier), self.nodes.len() as Index - 1);
        lane == self.lane(latest) || self.host_has_seen(earlier) || reached(self.clock(latest), lane) >= Some(earlier)
    }

    /// Nothing will wait for `node` again.
    pub fn release(&mut self, node: Index) {
        self.nodes[node as usize].1 = None;
    }
}

fn reached(clock: &[(Index, Index)], lane: Index) -> Option<Index> {
    clock.binary_search_by_key(&lane, |entry| entry.0).ok().map(|index| clock[index].1)
}
