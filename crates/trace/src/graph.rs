//! One process's dependency graph.

use crate::{
    Race, Wait,
    capture::{Capture, Index},
    explicit::{Contractor, Crossing, Means},
    insight::Needs,
    order::Order,
    plain,
    race::Party,
    shadow::{Conflict, Shadow, Touch},
};

/// An edge that the runtime enforces. Its ends are tasks.
pub struct Explicit {
    pub pred: Index,
    pub succ: Index,
    pub means: Means,
    pub via: Option<Crossing>,
    /// Whether some data edge relies on it, where that can be said.
    pub is_needed: Option<bool>,
}

/// An edge that the bytes of a buffer call for.
pub struct Data {
    pub conflict: Conflict,
    pub later: Touch,
    pub buffer: Index,
    pub is_ordered: bool,
}

impl Data {
    pub fn ends(&self) -> (Index, Index) {
        (self.conflict.earlier.task, self.later.task)
    }

    pub fn is_conservative(&self) -> bool {
        self.conflict.earlier.is_conservative || self.later.is_conservative
    }
}

/// Both lists of edges are in the order of their successors.
pub struct Graph {
    pub capture: Capture,
    pub explicit: Vec<Explicit>,
    pub data: Vec<Data>,
}

/// When something last waits for a node, after which it can be forgotten.
#[derive(Clone, Copy, PartialEq, Eq)]
struct LastUse {
    /// How many nodes there were before then.
    at: Index,
    is_by_host: bool,
}

fn last_uses(capture: &Capture) -> Vec<LastUse> {
    let mut last: Vec<_> = (0..capture.nodes.len() as Index).map(|at| LastUse { at, is_by_host: false }).collect();
    for (node, at) in capture.nodes.iter().zip(0..) {
        for &(earlier, _) in capture.after(node) {
            last[earlier as usize] = LastUse { at, is_by_host: false };
        }
    }
    for wait in &capture.waits {
        for &node in capture.awaited(wait) {
            if wait.nodes_by_then > last[node as usize].at {
                last[node as usize] = LastUse { at: wait.nodes_by_then, is_by_host: true };
            }
        }
    }
    last
}

impl Graph {
    pub fn build(capture: Capture) -> Self {
        let (explicit, data) = edges(&capture);
        Self { capture, explicit, data }
    }

    /// Fails if the two routines for data edges disagree.
    pub fn verify(&self) -> Result<(), String> {
        let mut rest = &self.data[..];
        for (expected, task) in plain::edges(&self.capture).zip(0..) {
            let count = rest.iter().take_while(|edge| edge.later.task == task).count();
            let found = rest.split_off(..count).unwrap_or_default().iter();
            let found = found.map(|&Data { buffer, conflict, .. }| {
                ((buffer, conflict.earlier.task, conflict.hazard), conflict.overlap)
            });
            if !found.clone().eq(expected.iter().map(|(key, overlap)| (*key, *overlap))) {
                return Err(format!(
                    "the two routines for data edges disagree on task {task}, which is a bug in wavetank: \
                     one finds {:?}, and the other {expected:?}",
                    found.collect::<Vec<_>>()
                ));
            }
        }
        Ok(())
    }

    pub fn races(&self) -> impl Iterator<Item = Race> {
        let party = |touch: Touch| {
            let task = &self.capture.tasks[touch.task as usize];
            let signature = self.capture.signature(task);
            Party { kind: signature.kind, name: &signature.name, stream: self.capture.stream(task), touch }
        };
        self.data.iter().filter(|edge| !edge.is_ordered).map(move |edge| {
            let buffer = &self.capture.buffers[edge.buffer as usize];
            Race::new(
                [party(edge.conflict.earlier), party(edge.later)],
                &edge.conflict,
                buffer,
                self.capture.process.has_queues,
            )
        })
    }
}

/// Finds both kinds of edge in one pass over the nodes, with the host's waits in their places between them.
fn edges(capture: &Capture) -> (Vec<Explicit>, Vec<Data>) {
    let last_uses = last_uses(capture);
    let mut order = Order::default();
    let mut contractor = Contractor::new(capture);
    let mut needs = Needs::new(capture);
    let mut shadows: Vec<_> = capture.buffers.iter().map(|_| Shadow::default()).collect();
    let mut explicit = Vec::new();
    let mut data = Vec::new();
    let mut sources = Vec::new();
    let mut conflicts = Vec::new();
    let mut waits = capture.waits.iter().peekable();
    for (node, index) in capture.nodes.iter().zip(0..) {
        let now = std::iter::from_fn(|| waits.next_if(|wait| wait.nodes_by_then == index));
        let mut awaited: Vec<_> = now.flat_map(|wait| capture.awaited(wait)).copied().collect();
        awaited.sort_unstable();
        for &node in awaited.iter().filter(|&&node| !order.host_has_seen(node)) {
            needs.see(node, node);
            contractor.await_node(node, index, &order);
        }
        for node in awaited.into_iter().rev() {
            order.await_node(node, |implied| needs.see(implied, node));
            if last_uses[node as usize] == (LastUse { at: index, is_by_host: true }) {
                order.release(node);
                contractor.release(node);
            }
        }
        let after = capture.after(node).iter().map(|&(earlier, _)| earlier);
        let is_last_use = |earlier: Index| last_uses[earlier as usize] == LastUse { at: index, is_by_host: false };
        order
            .add(node.lane, after.clone(), |awaited, reached| needs.gain(Crossing { waiter: index, awaited }, reached));
        contractor.add(index, is_last_use, &mut sources);
        if let Some(succ) = node.task {
            explicit.extend(sources.iter().filter_map(|source| {
                let pred = capture.nodes[source.node as usize].task?;
                Some(Explicit { pred, succ, means: source.means, via: source.via, is_needed: None })
            }));
            for each in capture.uses(&capture.tasks[succ as usize]) {
                let ranges = [capture.reads(each), capture.writes(each)];
                shadows[each.buffer as usize].apply(each.touch, ranges, &mut conflicts, |_| {});
                for &conflict in &conflicts {
                    let earlier = capture.tasks[conflict.earlier.task as usize].node;
                    let is_ordered = order.precedes_latest(earlier);
                    if order.lane(earlier) != node.lane && order.host_has_seen(earlier) {
                        needs.follow_to_host(earlier);
                    } else if is_ordered {
                        needs.follow(earlier, index);
                    }
                    data.push(Data { conflict, later: each.touch, buffer: each.buffer, is_ordered });
                }
            }
        }
        for done in after.chain([index]).filter(|&earlier| is_last_use(earlier)) {
            order.release(done);
            contractor.release(done);
        }
    }
    needs.judge(&mut explicit);
    explicit.dedup_by(|next, kept| {
        // An event is kept beside the host's wait, which makes it needless.
        let is_beside = (kept.means, next.means) == (Means::Wait(Wait::Event), Means::Sync);
        let is_same = (next.pred, next.succ) == (kept.pred, kept.succ) && !is_beside;
        if is_same {
            kept.is_needed = kept.is_needed.max(next.is_needed);
        }
        is_same
    });
    (explicit, data)
}
