//! What a graph says about speed: the waits that no data needs, and the longest paths.

use std::collections::{HashMap, HashSet};

use crate::{
    Wait,
    capture::{Capture, Index},
    explicit::{Crossing, Means},
    graph::{Explicit, Graph},
    order::Reached,
};

/// Beyond this, which takes hundreds of streams that all wait for each other, waits are not judged.
const MOST_GAINS: usize = 1 << 24;

/// A wait took a lane's knowledge of another as far as the node `reached`.
struct Gain {
    reached: Index,
    by: Crossing,
}

/// The host learnt that `node` had finished, by waiting for `awaited`.
struct Sighting {
    node: Index,
    awaited: Index,
}

/// Finds the waits that some data edge relies on.
///
/// A wait counts as needed if it is the first to order the two ends of a data edge. As the vector clocks are built, each
/// rise in what one lane knows of another is recorded with the wait that caused it. An edge is then followed back from
/// its later end: the first rise that covers the earlier end names a wait, and the search goes on from the node that was
/// waited for, until it reaches the earlier end's lane. The waits and the stretches of lanes on the way are needed. This
/// marks one path for each edge, so it does not find the smallest set of waits that would do.
pub struct Needs<'a> {
    capture: &'a Capture,
    /// For a lane and another, what the first has learnt of the second, in order.
    gains: HashMap<(Index, Index), Vec<Gain>>,
    gain_count: usize,
    /// By lane, in order.
    sightings: Vec<Vec<Sighting>>,
    crossings: HashSet<Crossing>,
    /// For each node, the furthest one of its lane up to which the lane's order is needed.
    needed_until: Vec<Index>,
}

impl<'a> Needs<'a> {
    pub fn new(capture: &'a Capture) -> Self {
        let needed_until = vec![0; capture.nodes.len()];
        let sightings = capture.lanes.iter().map(|_| Vec::new()).collect();
        Self { capture, gains: HashMap::new(), gain_count: 0, sightings, crossings: HashSet::new(), needed_until }
    }

    fn lane(&self, node: Index) -> Index {
        self.capture.nodes[node as usize].lane
    }

    pub fn gain(&mut self, crossing: Crossing, reached: Reached) {
        self.gain_count += 1;
        if self.gain_count <= MOST_GAINS {
            let gains = self.gains.entry((self.lane(crossing.waiter), reached.lane)).or_default();
            gains.push(Gain { reached: reached.node, by: crossing });
        }
    }

    /// The host knows that `node` has finished, from a wait for `awaited`.
    pub fn see(&mut self, node: Index, awaited: Index) {
        let sightings = &mut self.sightings[self.capture.nodes[node as usize].lane as usize];
        if sightings.last().is_none_or(|last| last.node < node) {
            sightings.push(Sighting { node, awaited });
        }
    }

    /// Data flows from node `earlier` to one that was submitted after the host had seen it finish.
    pub fn follow_to_host(&mut self, earlier: Index) {
        let sightings = &self.sightings[self.lane(earlier) as usize];
        if let Some(&Sighting { awaited, .. }) =
            sightings.get(sightings.partition_point(|sighting| sighting.node < earlier))
        {
            self.follow(earlier, awaited);
        }
    }

    fn need_lane(&mut self, from: Index, until: Index) {
        self.needed_until[from as usize] = self.needed_until[from as usize].max(until);
    }

    /// Data flows from node `earlier` to `later`, which waits of the device put after it.
    pub fn follow(&mut self, earlier: Index, mut later: Index) {
        while self.lane(later) != self.lane(earlier) {
            let Some(gains) = self.gains.get(&(self.lane(later), self.lane(earlier))) else { return };
            let Some(&Gain { by: crossing, .. }) = gains.get(gains.partition_point(|gain| gain.reached < earlier))
            else {
                return;
            };
            self.crossings.insert(crossing);
            self.need_lane(crossing.waiter, later);
            later = crossing.awaited;
        }
        self.need_lane(earlier, later);
    }

    /// The host's waits are left alone: it may have wanted the data itself. So are a queue's, which are the runtime's.
    pub fn judge(mut self, edges: &mut [Explicit]) {
        let mut furthest = vec![0; self.capture.lanes.len()];
        for (node, until) in self.capture.nodes.iter().zip(&mut self.needed_until) {
            *until = furthest[node.lane as usize].max(*until);
            furthest[node.lane as usize] = *until;
        }
        let node = |task: Index| self.capture.tasks[task as usize].node;
        let can_judge = self.gain_count <= MOST_GAINS && !self.capture.process.has_queues;
        for edge in edges.iter_mut().filter(|edge| edge.means != Means::Sync && can_judge) {
            let is_needed = match edge.via {
                Some(crossing) => self.crossings.contains(&crossing),
                None => self.needed_until[node(edge.pred) as usize] >= node(edge.succ),
            };
            // What needs it may be in the part of a capture that is missing.
            edge.is_needed = (is_needed || !self.capture.is_partial).then_some(is_needed);
        }
    }
}

impl Explicit {
    /// Whether the program asked for it, and no data needs it.
    pub fn is_needless_wait(&self) -> bool {
        matches!(self.means, Means::Wait(Wait::Event | Wait::Graph)) && self.is_needed == Some(false)
    }
}

/// The chain of tasks that costs most.
#[derive(Default)]
pub struct Path {
    pub tasks: Vec<Index>,
    pub cost: u64,
    /// The time that its tasks took.
    pub nanoseconds: u64,
}

/// The longest chain that ends in one task.
struct Chain {
    cost: u64,
    pred: Option<Index>,
}

/// `edges` are pairs of a predecessor and a successor, in the order of the successors.
fn longest(capture: &Capture, edges: impl Iterator<Item = (Index, Index)>) -> Path {
    let mut edges = edges.peekable();
    let mut best = Vec::<Chain>::with_capacity(capture.tasks.len());
    for (task, index) in capture.tasks.iter().zip(0..) {
        let preds = std::iter::from_fn(|| edges.next_if(|&(_, succ)| succ == index)).map(|(pred, _)| pred);
        let pred = preds.max_by_key(|&pred| best[pred as usize].cost);
        let before = pred.map_or(0, |pred| best[pred as usize].cost);
        best.push(Chain { cost: before.saturating_add(task.cost), pred });
    }
    let last = (0..best.len() as Index).max_by_key(|&task| best[task as usize].cost);
    let mut tasks: Vec<_> = std::iter::successors(last, |&task| best[task as usize].pred).collect();
    tasks.reverse();
    let times = tasks.iter().map(|&task| &capture.tasks[task as usize]).map(|task| task.end - task.start);
    let nanoseconds = times.fold(0, u64::saturating_add);
    Path { tasks, cost: last.map_or(0, |last| best[last as usize].cost), nanoseconds }
}

/// How long one process's tasks took, and how long they had to.
pub struct Timing {
    /// The sum of all durations.
    pub work: u64,
    /// That of all costs.
    pub cost: u64,
    /// Along the explicit edges.
    pub critical: Path,
    /// Along the data edges.
    pub needed: Path,
}

impl Timing {
    pub fn of(Graph { capture, explicit, data }: &Graph) -> Self {
        Self {
            work: capture.tasks.iter().fold(0, |sum, task| sum.saturating_add(task.end - task.start)),
            cost: capture.tasks.iter().map(|task| task.cost).fold(0, u64::saturating_add),
            critical: longest(capture, explicit.iter().map(|edge| (edge.pred, edge.succ))),
            needed: longest(capture, data.iter().map(|edge| edge.ends())),
        }
    }

    /// How many tasks could run at once on average, as submitted and by the data alone.
    pub fn parallelism(&self) -> [f64; 2] {
        [&self.critical, &self.needed].map(|path| self.cost as f64 / path.cost.max(1) as f64)
    }
}
