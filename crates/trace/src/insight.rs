//! What a graph says about speed: the waits that no data needs, and the longest paths.

use std::collections::{HashMap, HashSet};

use crate::{
    Wait,
    capture::{Capture, Index},
    explicit::{Crossing, Means},
    graph::{Explicit, Graph},
};

/// Beyond this, which takes hundreds of streams that all wait for each other, waits are not judged.
const MOST_GAINS: usize = 1 << 24;

/// Follows each data edge back along the waits that first ordered it, and marks them.
pub struct Needs<'a> {
    capture: &'a Capture,
    /// For a lane and another, how far each wait took the first's knowledge of the second.
    gains: HashMap<(Index, Index), Vec<(Index, Crossing)>>,
    gain_count: usize,
    /// For each lane, how far the host has seen it, with the node that it waited for.
    sightings: Vec<Vec<(Index, Index)>>,
    crossings: HashSet<Crossing>,
    /// For each node, the furthest one of its lane up to which the lane's order is needed.
    needed_until: Vec<Index>,
}

impl<'a> Needs<'a> {
    pub fn new(capture: &'a Capture) -> Self {
        let (needed_until, sightings) = (vec![0; capture.nodes.len()], vec![Vec::new(); capture.streams.len()]);
        Self { capture, gains: HashMap::new(), gain_count: 0, sightings, crossings: HashSet::new(), needed_until }
    }

    fn lane(&self, node: Index) -> Index {
        self.capture.nodes[node as usize].lane
    }

    pub fn gain(&mut self, crossing: Crossing, lane: Index, reached: Index) {
        self.gain_count += 1;
        if self.gain_count <= MOST_GAINS {
            self.gains.entry((self.lane(crossing.0), lane)).or_default().push((reached, crossing));
        }
    }

    /// The host knows that `node` has finished, from a wait for `awaited`.
    pub fn see(&mut self, node: Index, awaited: Index) {
        let sightings = &mut self.sightings[self.capture.nodes[node as usize].lane as usize];
        if sightings.last().is_none_or(|last| last.0 < node) {
            sightings.push((node, awaited));
        }
    }

    /// Data flows from node `earlier` to one that was submitted after the host had seen it finish.
    pub fn follow_to_host(&mut self, earlier: Index) {
        let sightings = &self.sightings[self.lane(earlier) as usize];
        if let Some(&(_, awaited)) = sightings.get(sightings.partition_point(|sighting| sighting.0 < earlier)) {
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
            let Some(&(_, crossing)) = gains.get(gains.partition_point(|gain| gain.0 < earlier)) else { return };
            self.crossings.insert(crossing);
            self.need_lane(crossing.0, later);
            later = crossing.1;
        }
        self.need_lane(earlier, later);
    }

    /// The host's waits are left alone: it may have wanted the data itself. So are a queue's, which are the runtime's.
    pub fn judge(mut self, edges: &mut [Explicit]) {
        let mut furthest = vec![0; self.capture.streams.len()];
        for (node, until) in self.capture.nodes.iter().zip(&mut self.needed_until) {
            *until = furthest[node.lane as usize].max(*until);
            furthest[node.lane as usize] = *until;
        }
        let node = |task: Index| self.capture.tasks[task as usize].node;
        let can_judge = self.gain_count <= MOST_GAINS && !self.capture.process.has_queues;
        for edge in edges.iter_mut().filter(|edge| edge.means != Means::Sync && can_judge) {
            edge.is_needed = Some(match edge.via {
                Some(crossing) => self.crossings.contains(&crossing),
                None => self.needed_until[node(edge.pred) as usize] >= node(edge.succ),
            });
        }
    }
}

impl Explicit {
    /// Whether the program asked for it, and no data needs it.
    pub fn is_needless_wait(&self) -> bool {
        matches!(self.means, Means::Wait(Wait::Event | Wait::Graph)) && self.is_needed == Some(false)
    }
}

/// The chain of tasks that takes longest.
#[derive(Default)]
pub struct Path {
    pub tasks: Vec<Index>,
    pub nanoseconds: u64,
}

/// `edges` are in the order of their successors.
fn longest(capture: &Capture, edges: impl Iterator<Item = (Index, Index)>) -> Path {
    let (mut edges, mut best) = (edges.peekable(), Vec::<(u64, Option<Index>)>::with_capacity(capture.tasks.len()));
    for (task, index) in capture.tasks.iter().zip(0..) {
        let preds = std::iter::from_fn(|| edges.next_if(|edge| edge.1 == index)).map(|edge| edge.0);
        let pred = preds.max_by_key(|&pred| best[pred as usize].0);
        best.push((pred.map_or(0, |pred| best[pred as usize].0).saturating_add(task.end - task.start), pred));
    }
    let last = (0..best.len() as Index).max_by_key(|&task| best[task as usize].0);
    let mut tasks: Vec<_> = std::iter::successors(last, |&task| best[task as usize].1).collect();
    tasks.reverse();
    Path { tasks, nanoseconds: last.map_or(0, |last| best[last as usize].0) }
}

/// How long one process's tasks took, and how long they had to.
pub struct Timing {
    /// The sum of all durations.
    pub work: u64,
    /// Along the explicit edges.
    pub critical: Path,
    /// Along the data edges.
    pub needed: Path,
}

impl Timing {
    pub fn of(Graph { capture, explicit, data }: &Graph) -> Self {
        Self {
            work: capture.tasks.iter().fold(0, |sum, task| sum.saturating_add(task.end - task.start)),
            critical: longest(capture, explicit.iter().map(|edge| (edge.pred, edge.succ))),
            needed: longest(capture, data.iter().map(|edge| edge.ends())),
        }
    }

    /// How many tasks could run at once on average, as submitted and by the data alone.
    pub fn parallelism(&self) -> [f64; 2] {
        [&self.critical, &self.needed].map(|path| self.work as f64 / path.nanoseconds.max(1) as f64)
    }
}
