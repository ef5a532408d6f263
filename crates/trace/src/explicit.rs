//! Explicit edges between tasks. The runtime's waits go through marks, such as events, which are taken out here.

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
pub type Crossing = (Index, Index);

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
    /// The latest tasks that the host has waited for, each with the number of nodes at that time.
    awaited: VecDeque<(Index, Index)>,
    last_task: Vec<Option<Index>>,
}

impl<'a> Contractor<'a> {
    pub fn new(capture: &'a Capture) -> Self {
        Self { capture, marks: HashMap::new(), awaited: VecDeque::new(), last_task: vec![None; capture.streams.len()] }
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
        let (capture, node) = (self.capture, &self.capture.nodes[index as usize]);
        sources.clear();
        for &(earlier, wait) in capture.after(node) {
            if self.lane(earlier) != node.lane {
                let means = |source: &Source| if wait == Wait::Stream { source.means } else { Means::Wait(wait) };
                let outside = self.seen_from_outside(earlier).into_iter();
                sources.extend(outside.map(|it| Source {
                    node: it.node,
                    means: means(&it),
                    via: Some((index, earlier)),
                }));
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
            if sources.len() > MOST_SOURCES + 2 * capture.streams.len() {
                Self::keep_last_of_each_lane(capture, sources);
            }
            self.marks.insert(index, std::mem::take(sources));
            return;
        }
        let previous = self.last_task[node.lane as usize].replace(index);
        let lately = self.awaited.iter().rev().take_while(|&&(_, then)| previous < Some(then));
        let synced = lately.filter(|entry| self.lane(entry.0) != node.lane);
        sources.extend(synced.map(|&(node, _)| Source { node, means: Means::Sync, via: None }));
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

    /// The host has waited for `node`, which `order` does not know yet, when there were `then` nodes.
    pub fn await_node(&mut self, node: Index, then: Index, order: &Order) {
        for Source { node, .. } in self.seen_from_outside(node) {
            let is_superseded = |&(old, _): &(Index, Index)| old >= node && order.lane(old) == order.lane(node);
            if !order.host_has_seen(node) && !self.awaited.iter().any(is_superseded) {
                // A task that was submitted after an earlier wait stands for what that wait was for.
                self.awaited.retain(|&(old, then)| then > node && order.lane(old) != order.lane(node));
                self.awaited.push_back((node, then));
            }
        }
    }

    pub fn release(&mut self, node: Index) {
        if self.capture.nodes[node as usize].task.is_none() {
            self.marks.remove(&node);
        }
    }
}
