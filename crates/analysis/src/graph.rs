//! Blocks of instructions, and changes to them.

use std::{convert::Infallible, ops::Index};

use wavetank_isa::{Flow, Inst};

use crate::cfg::Cfg;

/// Instructions that run one after another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Block {
    /// In order, a closing branch included. Branch offsets are not looked at.
    pub insts: Vec<Inst>,
    /// The indices of the blocks that can run next.
    pub successors: Vec<usize>,
    /// It ends with a call or a return, and its successors are in the other function.
    pub crosses_call: bool,
    /// If that is a call, the block that it returns to.
    pub after_call: Option<usize>,
}

impl Block {
    /// A block whose successors are in its own function.
    pub fn new(insts: Vec<Inst>, successors: Vec<usize>) -> Self {
        Self { insts, successors, crosses_call: false, after_call: None }
    }
}

/// Code for one target and wave size. It starts at block 0; blocks that cannot be reached from there are ignored.
///
/// Where the other side of a call is not in the graph, LLVM's convention holds. A function may be entered with loads
/// in flight, and returns with nothing in flight but RDNA's stores. It returns by an `s_setpc_b64` with no successor.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Graph {
    /// The blocks, in any order after the first.
    pub blocks: Vec<Block>,
    /// It is entered by a call, not by a launch.
    pub is_function: bool,
}

/// Where an instruction is in a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct Place {
    pub block: usize,
    pub index: usize,
}

/// A change at one instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    /// The instruction.
    pub at: Place,
    /// What goes before it.
    pub inserts: Vec<Inst>,
    /// Whether the instruction itself goes.
    pub removes: bool,
}

impl Graph {
    /// Code that a launch enters.
    pub fn kernel(blocks: Vec<Block>) -> Self {
        Self { blocks, is_function: false }
    }

    /// Code that a call enters.
    pub fn function(blocks: Vec<Block>) -> Self {
        Self { blocks, is_function: true }
    }

    /// Every instruction, block by block.
    pub fn insts(&self) -> impl Iterator<Item = (Place, &Inst)> {
        let blocks = self.blocks.iter().enumerate();
        blocks.flat_map(|(block, contents)| {
            contents.insts.iter().enumerate().map(move |(index, inst)| (Place { block, index }, inst))
        })
    }

    /// Makes `edits`, which are in the order of their places, as this crate gives them.
    pub fn apply(&mut self, edits: Vec<Edit>) {
        for edits in edits.chunk_by(|a, b| a.at.block == b.at.block) {
            let old = std::mem::take(&mut self.blocks[edits[0].at.block].insts);
            let mut new = Vec::with_capacity(old.len() + edits.len());
            let mut copied = 0;
            for edit in edits {
                new.extend(&old[copied..edit.at.index]);
                new.extend(&edit.inserts);
                copied = edit.at.index + usize::from(edit.removes);
            }
            new.extend(&old[copied..]);
            self.blocks[edits[0].at.block].insts = new;
        }
    }

    /// How the instruction at `place` leaves its function, if it does.
    pub(crate) fn boundary(&self, place: Place) -> Option<Boundary> {
        let block = &self.blocks[place.block];
        let is_last = place.index + 1 == block.insts.len();
        match self[place].opcode().flow() {
            _ if is_last && block.crosses_call => Some(Boundary::Followed),
            Some(Flow::Call | Flow::CallIndirect) => Some(Boundary::Call),
            Some(Flow::JumpIndirect) if self.is_function && is_last && block.successors.is_empty() => {
                Some(Boundary::Return)
            }
            _ => None,
        }
    }

    /// The edges between the blocks that can be reached.
    pub(crate) fn cfg(&self) -> Cfg {
        let Ok(cfg) = Cfg::new(self.blocks.len(), |block| Ok::<_, Infallible>(self.blocks[block].successors.clone()));
        cfg
    }
}

impl Index<Place> for Graph {
    type Output = Inst;

    fn index(&self, place: Place) -> &Inst {
        &self.blocks[place.block].insts[place.index]
    }
}

/// A passage between functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Boundary {
    /// A call of code that is not in the graph.
    Call,
    /// A return to code that is not in the graph.
    Return,
    /// A call or a return that the graph's edges follow.
    Followed,
}
