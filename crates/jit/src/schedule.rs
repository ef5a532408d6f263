//! Drops the nodes that nothing needs, and puts the rest in order.

use crate::graph::{Class, Graph, Id, Operation};

/// The parts of a block, in order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    /// The guards and all that they need, in the order in which they were made: a load follows the guard that makes it safe.
    #[default]
    Guards,
    State,
    Stores,
    Exit,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    phase: Phase,
    /// Each round goes over the groups once. A node that needs a later group than its own waits for the next.
    round: u32,
    group: u8,
    /// Within a group, each pass goes over its two halves in the same way.
    pass: u32,
    side: u8,
    /// The node that it follows: itself, or for a put its value, whose register is then free at once.
    after: u32,
}

pub(crate) fn order(graph: &Graph) -> Vec<Id> {
    let nodes = &graph.nodes;
    let mut is_needed = vec![false; nodes.len()];
    let mut is_early = vec![false; nodes.len()];
    let mut turns = vec![Turn::default(); nodes.len()];
    let starts = [0].into_iter().chain(graph.block_ends.iter().copied());
    let blocks: Vec<_> = starts.zip(&graph.block_ends).map(|(start, &end)| start..end).collect();
    for block in blocks.iter().rev() {
        for index in block.clone().rev() {
            is_needed[index] |= nodes[index].class == Class::Nothing;
            is_early[index] |= matches!(nodes[index].operation, Operation::Leave { is_guard: true, .. });
            if !is_needed[index] {
                continue;
            }
            for source in nodes[index].sources() {
                is_needed[source.index()] = true;
                is_early[source.index()] |= is_early[index] && block.contains(&source.index());
            }
        }
    }

    let mut order = Vec::new();
    for block in blocks {
        let first = order.len();
        for index in block.clone().filter(|&index| is_needed[index] && !nodes[index].is_lazy()) {
            let node = &nodes[index];
            let after = index as u32;
            let in_sequence = |phase| Turn { phase, after, ..Turn::default() };
            turns[index] = match node.operation {
                _ if is_early[index] => in_sequence(Phase::Guards),
                Operation::Store(..) => in_sequence(Phase::Stores),
                Operation::Leave { .. } => in_sequence(Phase::Exit),
                operation => {
                    let sources = node.sources.iter().filter(|source| block.contains(&source.index()));
                    let before = sources.map(|source| turns[source.index()]);
                    let round =
                        before.clone().map(|turn| turn.round + u32::from(turn.group > node.group)).max().unwrap_or(0);
                    let in_group = before.filter(|turn| (turn.round, turn.group) == (round, node.group));
                    let pass = in_group.map(|turn| turn.pass + u32::from(turn.side > node.side)).max().unwrap_or(0);
                    let after = if matches!(operation, Operation::Put(_)) { node.sources[0].0 } else { after };
                    Turn { phase: Phase::State, round, group: node.group, pass, side: node.side, after }
                }
            };
            order.push(Id(after));
        }
        order[first..].sort_by_key(|id| turns[id.index()]);
    }
    order
}
