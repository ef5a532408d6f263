//! Explicit edges between tasks. The runtime's waits go through marks, such as events, which are taken out here.
//!
//! Nodes come in the order of submission. A mark stands for the tasks that it waits for, directly or through other
//! marks, and a task that waits for a mark gets an edge from each of those. Seen from another lane, only the last task
//! of each lane counts, since it implies the rest. The host's waits become `sync` edges into the next task of each other
//! lane. A mark is forgotten after its last use, so memory goes with the marks that are in use, not with the capture.

use std::{
    cmp::Reverse,
    collections::{HashMap, VecDeque},
};

use crate::{
    Wait,
    capture::{Capture, Index},
    order::Order,
};

/// A mark that stands for more tasks than this keeps only the last of each lane.
const MOST_SOURCES: usize = 1 << 14;

/// How an explicit edge is enforced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Means {
    Wait(Wait),
    Sync,
}

impl Means {
    pub fn name(self) -> &'static str {
        match self {
            Self::Wait(Wait::Stream) => "stream",
            Self::Wait(Wait::Event) => "event",
            Self::Wait(Wait::Graph) => "graph",
            Self::Sync => "sync",
        }
    }
}

/// A wait of one node for one of another lane.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Crossing {
    pub waiter: Index,
    pub awaited: Index,
}

/// A task that the host has waited for.
#[derive(Clone, Copy)]
struct Synced {
    node: Index,
    /// How many nodes there were at that time.
    nodes_by_then: Index,
}

/// A task that something waits for.
#[derive(Clone, Copy)]
pub struct Source {
    pub node: Index,
    pub means: Means,
    /// The last change of lane on the way from it.
    pub via: Option<Crossing>,
}

pub struct Contractor<'a> {
    capture: &'a Capture,
    /// The tasks that each mark stands for.
    marks: HashMap<Index, Vec<Source>>,
    /// The latest tasks that the host has waited for.
    awaited: VecDeque<Synced>,
    last_task: Vec<Option<Index>>,
}

impl<'a> Contractor<'a> {
    pub fn new(capture: &'a Capture) -> Self {
        Self { capture, marks: HashMap::new(), awaited: VecDeque::new(), last_task: vec![None; capture.lanes.len()] }
    }

    fn lane(&self, node: Index) -> Index {
        self.capture.nodes[node as usize].lane
    }

    fn keep_last_of_each_lane(capture: &Capture, sources: &mut Vec<Source>) {
        let lane = |source: &Source| capture.nodes[source.node as usize].lane;
        sources.sort_by_key(|source| (lane(source), Reverse(source.node)));
        sources.dedup_by_key(|source| lane(source));
    }

    /// The tasks that a wait from outside the lane of `node` is for.
    fn seen_from_outside(&mut self, node: Index) -> Vec<Source> {
        let Some(sources) = self.marks.get_mut(&node) else {
            return vec![Source { node, means: Means::Wait(Wait::Stream), via: None }];
        };
        let mut last = sources.clone();
        Self::keep_last_of_each_lane(self.capture, &mut last);
        if sources.len() > 2 * last.len() + 64 {
            sources.clone_from(&last);
        }
        last
    }

    /// Takes the next node. For a task, `sources` becomes the tasks that it waits for, in order.
    /// One that is waited for in several ways comes first with the most telling.
    pub fn add(&mut self, index: Index, is_last_use: impl Fn(Index) -> bool, sources: &mut Vec<Source>) {
        let capture = self.capture;
        let node = &self.capture.nodes[index as usize];
        sources.clear();
        for &(earlier, wait) in capture.after(node) {
            if self.lane(earlier) != node.lane {
                let means = |source: &Source| if wait == Wait::Stream { source.means } else { Means::Wait(wait) };
                let outside = self.seen_from_outside(earlier).into_iter();
                let via = Some(Crossing { waiter: index, awaited: earlier });
                sources.extend(outside.map(|source| Source { node: source.node, means: means(&source), via }));
            } else if capture.nodes[earlier as usize].task.is_some() {
                sources.push(Source { node: earlier, means: Means::Wait(wait), via: None });
            } else if let Some(inherited) = self.marks.get_mut(&earlier) {
                if sources.is_empty() && is_last_use(earlier) {
                    std::mem::swap(sources, inherited);
                } else {
                    sources.extend(&*inherited);
                }
            }
        }
        if node.task.is_none() {
            if sources.len() > MOST_SOURCES + 2 * capture.lanes.len() {
                Self::keep_last_of_each_lane(capture, sources);
            }
            self.marks.insert(index, std::mem::take(sources));
            return;
        }
        let previous = self.last_task[node.lane as usize].replace(index);
        let lately = self.awaited.iter().rev().take_while(|synced| previous < Some(synced.nodes_by_then));
        let synced = lately.filter(|synced| self.lane(synced.node) != node.lane);
        sources.extend(synced.map(|&Synced { node, .. }| Source { node, means: Means::Sync, via: None }));
        sources.sort_by_key(|source| {
            let rank = match source.means {
                Means::Wait(Wait::Graph) => 0,
                Means::Wait(Wait::Stream) if source.via.is_none() => 1,
                Means::Wait(Wait::Event) => 2,
                Means::Wait(Wait::Stream) => 3,
                Means::Sync => 4,
            };
            (source.node, rank)
        });
    }

    /// The host has waited for `node`, which `order` does not know yet, when there were so many nodes.
    pub fn await_node(&mut self, node: Index, nodes_by_then: Index, order: &Order) {
        for Source { node, .. } in self.seen_from_outside(node) {
            let is_superseded = |old: &Synced| old.node >= node && order.lane(old.node) == order.lane(node);
            if !order.host_has_seen(node) && !self.awaited.iter().any(is_superseded) {
                // A task that was submitted after an earlier wait stands for what that wait was for.
                self.awaited.retain(|old| old.nodes_by_then > node && order.lane(old.node) != order.lane(node));
                self.awaited.push_back(Synced { node, nodes_by_then });
            }
        }
    }

    pub fn release(&mut self, node: Index) {
        if self.capture.nodes[node as usize].task.is_none() {
            self.marks.remove(&node);
        }
    }
}
