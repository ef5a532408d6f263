//! A graph in which a return leads only to the call that it ends.
//!
//! In a recovered graph, a function returns to after every call of it. That joins the path before one call to the path
//! after another, which matters where loads stay in flight across calls, as in hand-written code. So each call that the
//! outermost code makes gets its own copy of all that it reaches. Calls within a copy still share their functions.

use std::collections::{BTreeSet, HashMap};

use wavetank_isa::Flow;

use crate::{
    graph::{Block, Graph, Place},
    program::reachable,
};

/// Beyond this, the copies would take too long to check.
const MOST_INSTRUCTIONS: usize = 2_000_000;

/// One copy of a block.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Instance {
    block: usize,
    /// Where the outermost call that it is in will return to. `None` outside any call.
    return_site: Option<usize>,
}

impl Instance {
    const ENTRY: Self = Self { block: 0, return_site: None };

    /// The copies that can run next. A return may end the outermost call, or one of those that lead to `nested_sites`.
    fn successors(self, graph: &Graph, nested_sites: &BTreeSet<usize>) -> Vec<Self> {
        let block = &graph.blocks[self.block];
        let is_call = block.insts.last().is_some_and(|inst| inst.opcode().flow() != Some(Flow::JumpIndirect));
        let is_return = block.crosses_call && !is_call;
        let mut onward = Vec::new();
        for &next in &block.successors {
            if is_return && self.return_site == Some(next) {
                onward.push(Self { block: next, return_site: None });
            }
            if !is_return || self.return_site.is_none() || nested_sites.contains(&next) {
                onward.push(Self { block: next, return_site: self.return_site.or(block.after_call) });
            }
        }
        onward
    }
}

pub(crate) struct ByCaller {
    pub graph: Graph,
    instances: Vec<Instance>,
}

impl ByCaller {
    /// `None` if there is no call to follow, or too much to copy.
    pub fn new(shared: &Graph) -> Option<Self> {
        let nested_sites = nested_return_sites(shared)?;
        let mut instances = vec![Instance::ENTRY];
        let mut numbers = HashMap::from([(Instance::ENTRY, 0)]);
        let mut blocks = Vec::new();
        let mut room = MOST_INSTRUCTIONS;
        while let Some(&instance) = instances.get(blocks.len()) {
            let original = &shared.blocks[instance.block];
            room = room.checked_sub(original.insts.len())?;
            let mut number = |next| {
                *numbers.entry(next).or_insert_with(|| {
                    instances.push(next);
                    instances.len() - 1
                })
            };
            let successors = instance.successors(shared, &nested_sites).into_iter().map(&mut number).collect();
            blocks.push(Block { successors, after_call: None, ..original.clone() });
        }
        Some(Self { graph: Graph { blocks, is_function: shared.is_function }, instances })
    }

    /// Where an instruction is in the graph that was copied.
    pub fn original(&self, place: Place) -> Place {
        Place { block: self.instances[place.block].block, ..place }
    }
}

/// The blocks that follow calls which a called function can make. `None` if nothing is called.
fn nested_return_sites(graph: &Graph) -> Option<BTreeSet<usize>> {
    let blocks = &graph.blocks;
    let calls = blocks.iter().filter(|block| block.after_call.is_some());
    let functions: BTreeSet<usize> = calls.flat_map(|block| block.successors.iter().copied()).collect();
    let within = |index: usize| {
        let block = &blocks[index];
        block.after_call.into_iter().chain(block.successors.iter().copied().filter(|_| !block.crosses_call))
    };
    let bodies = functions.iter().flat_map(|&function| reachable(blocks.len(), function, within));
    let sites = bodies.filter_map(|index| blocks[index].after_call).collect();
    (!functions.is_empty()).then_some(sites)
}
