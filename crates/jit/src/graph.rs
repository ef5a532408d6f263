//! The dataflow graph. Equal computations are one node.

use std::cell::RefCell;

use iced_x86::Code as Opcode;
use rustc_hash::FxHashMap;

use crate::{Condition, Function, Int, Lanes, Mask, Vectors, emit, halve, int::IntOperation};

/// The size of the area that [`Frame::spills`] names.
pub const SPILL_BYTES: usize = 16 << 10;

/// What a [`Place`] counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    /// The first argument.
    Wave,
    /// The third argument.
    Context,
    /// The address at [`Frame::rows`].
    Rows,
}

/// State: memory that only this code touches while it runs, and that no load or store reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    /// What it is counted from.
    pub base: Base,
    /// How many bytes past that it lies.
    pub offset: i32,
}

impl Place {
    /// The place `distance` bytes further on.
    pub(crate) fn plus(self, distance: i32) -> Self {
        Self { offset: self.offset + distance, ..self }
    }
}

/// The places that the generated code itself needs.
#[derive(Clone, Copy)]
pub struct Frame {
    /// Holds the address that [`Base::Rows`] stands for.
    pub rows: Place,
    /// Scratch space, aligned to 64 bytes.
    pub spills: Place,
    /// A signed 64-bit count of the work that is left.
    pub budget: Place,
    /// With a budget below this, a charged exit returns.
    pub floor: Place,
}

/// How the code leaves. The addresses are those of steps, and the numbers are taken from the budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Jumps to the step's function.
    Continue(usize),
    /// Returns the step, which may be null.
    Return(usize, u32),
    /// Continues while the budget lasts, and otherwise returns.
    Chain(usize, u32),
    /// The same, where the step is this code's own.
    Repeat(usize, u32),
}

/// How sixteen lanes lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Shape {
    Dwords,
    U16,
    I16,
    U8,
    I8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Id(pub u32);

impl std::hash::Hash for Id {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write_u32(self.0);
    }
}

impl Id {
    pub const NONE: Self = Self(u32::MAX);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Class {
    /// 32 bits. In a register, the upper half is clear.
    Word,
    Wide,
    Lanes,
    Mask,
    /// Eight lanes. For AVX2, these take the place of lanes and masks.
    Half,
    Nothing,
}

impl Class {
    pub fn is_vector(self) -> bool {
        matches!(self, Self::Lanes | Self::Half)
    }
}

/// An instruction whose last source may be in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Instruction {
    pub opcode: Opcode,
    pub immediate: Option<u8>,
    /// That source may be one dword for all lanes.
    pub broadcasts: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    /// As lanes, it is the same in each.
    Constant(u64),
    Table(u32),
    /// What the place held when the code started.
    Get(Place),
    Put(Place),
    /// With no shape, one dword for all lanes, or an integer.
    Load(Option<Shape>, i32),
    Store(Shape, i32),
    Int(IntOperation),
    /// Whether it compares 64 bits.
    Compare(Condition, bool),
    Select,
    Low,
    High,
    Join,
    SignExtend,
    Splat,
    FirstLane,
    SplatFirst,
    Vector(Instruction),
    /// The first source is also the destination.
    Accumulate(Instruction),
    Blend,
    ToHalves,
    FromHalves,
    Masks(Opcode),
    /// Sixteen bits of an integer.
    MaskOf(u8),
    MaskToInt(Opcode),
    /// Takes an exit if its two sources compare so.
    Leave {
        condition: Condition,
        is_wide: bool,
        is_guard: bool,
        exit: u32,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct Node {
    pub operation: Operation,
    pub class: Class,
    pub sources: [Id; 3],
    pub group: u8,
    /// Which half of its group's lanes it is for.
    pub side: u8,
}

impl Node {
    pub fn sources(&self) -> impl Iterator<Item = Id> {
        self.sources.into_iter().filter(|&id| id != Id::NONE)
    }

    /// It needs no code until it is used.
    pub fn is_lazy(&self) -> bool {
        matches!(self.operation, Operation::Constant(_) | Operation::Table(_) | Operation::Get(_))
    }
}

#[derive(Default)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    /// The first node after each block.
    pub block_ends: Vec<usize>,
    pub tables: Vec<[u32; 16]>,
    pub exits: Vec<Exit>,
    known: FxHashMap<(Operation, Class, [Id; 3]), Id>,
    group: u8,
    side: u8,
}

/// Collects the code of one function.
#[derive(Default)]
pub struct Builder(pub(crate) RefCell<Graph>);

impl Builder {
    pub(crate) fn node(&self, id: Id) -> Node {
        self.0.borrow().nodes[id.index()]
    }

    pub(crate) fn add(&self, operation: Operation, class: Class, given: &[Id]) -> Id {
        let graph = &mut *self.0.borrow_mut();
        let mut sources = [Id::NONE; 3];
        sources[..given.len()].copy_from_slice(given);
        let new = Id(graph.nodes.len() as u32);
        let is_pure = class != Class::Nothing && !matches!(operation, Operation::Load(..));
        let id = if is_pure { *graph.known.entry((operation, class, sources)).or_insert(new) } else { new };
        if id == new {
            graph.nodes.push(Node { operation, class, sources, group: graph.group, side: graph.side });
        }
        id
    }

    /// Says which group, and which half of it, the next nodes are for.
    pub(crate) fn set_turn(&self, group: u8, side: u8) {
        let graph = &mut *self.0.borrow_mut();
        graph.group = group;
        graph.side = side;
    }

    pub(crate) fn table_of(&self, table: [u32; 16]) -> Operation {
        let tables = &mut self.0.borrow_mut().tables;
        let index = tables.iter().position(|known| *known == table).unwrap_or_else(|| {
            tables.push(table);
            tables.len() - 1
        });
        Operation::Table(index as u32)
    }

    /// Runs `body` for each of `count` groups. A block does all that it can of one group before the next, so that
    /// only one group's values need registers at a time.
    pub fn in_groups<T>(&self, count: usize, mut body: impl FnMut(usize) -> T) -> Vec<T> {
        let results = (0..count).map(|index| {
            self.0.borrow_mut().group = index as u8 + 1;
            body(index)
        });
        let results = results.collect();
        self.0.borrow_mut().group = 0;
        results
    }

    /// The 32 bits that `place` held when the code started.
    pub fn get_word(&self, place: Place) -> Int<'_> {
        Int::new(self, Operation::Get(place), false, &[])
    }

    /// The same for 64 bits.
    pub fn get_wide(&self, place: Place) -> Int<'_> {
        Int::new(self, Operation::Get(place), true, &[])
    }

    /// The same for sixteen lanes.
    pub fn get_lanes(&self, place: Place) -> Lanes<'_> {
        Lanes::new(self, Operation::Get(place), &[])
    }

    /// Writes state. A block may write each byte only once.
    pub fn put(&self, place: Place, value: Int) {
        // A wide handle may stand for a node that is one word.
        let is_short = value.is_wide && self.node(value.id).class == Class::Word;
        let id = if is_short { self.add(Operation::Join, Class::Wide, &[value.id]) } else { value.id };
        self.add(Operation::Put(place), Class::Nothing, &[id]);
    }

    /// The same for sixteen lanes.
    pub fn put_lanes(&self, place: Place, value: Lanes) {
        self.add(Operation::Put(place), Class::Nothing, &[value.id]);
    }

    /// Reads a dword. All of a block's loads come before all of its stores.
    pub fn load_word(&self, address: Int, offset: i32) -> Int<'_> {
        Int::new(self, Operation::Load(None, offset), false, &[address.id])
    }

    /// Reads sixteen lanes, or with no shape one dword for all.
    pub fn load(&self, address: Int, offset: i32, shape: Option<Shape>) -> Lanes<'_> {
        Lanes::new(self, Operation::Load(shape, offset), &[address.id])
    }

    /// Writes the lanes of `mask`, and does not touch the rest.
    pub fn store(&self, address: Int, offset: i32, shape: Shape, value: Lanes, mask: Mask) {
        if mask.constant() != Some(0) {
            let mask = if mask.constant() == Some(u16::MAX) { Id::NONE } else { mask.id };
            self.add(Operation::Store(shape, offset), Class::Nothing, &[address.id, value.id, mask]);
        }
    }

    /// Leaves, with nothing of this block done, unless `holds` is other than zero.
    pub fn guard(&self, holds: Int, otherwise: Exit) {
        self.leave(holds, true, otherwise);
    }

    /// Ends the block, and then leaves if `holds` is other than zero.
    pub fn leave_if(&self, holds: Int, exit: Exit) {
        self.leave(holds, false, exit);
        self.end_block();
    }

    fn leave(&self, holds: Int, is_guard: bool, exit: Exit) {
        if holds.constant().is_some_and(|value| (value != 0) == is_guard) {
            return;
        }
        let node = self.node(holds.id);
        let (condition, is_wide, sources) = match node.operation {
            Operation::Compare(condition, is_wide) => (condition, is_wide, [node.sources[0], node.sources[1]]),
            _ => (Condition::NotEqual, holds.is_wide, [holds.id, self.word(0).id]),
        };
        let exit = {
            let exits = &mut self.0.borrow_mut().exits;
            if exits.last() != Some(&exit) {
                exits.push(exit);
            }
            exits.len() as u32 - 1
        };
        let condition = if is_guard { condition.opposite() } else { condition };
        self.add(Operation::Leave { condition, is_wide, is_guard, exit }, Class::Nothing, &sources);
    }

    /// Starts another block.
    pub fn end_block(&self) {
        let graph = &mut *self.0.borrow_mut();
        graph.block_ends.push(graph.nodes.len());
    }

    /// Ends the code with `exit`. There is none if it needs too many spills.
    pub fn finish(&self, exit: Exit, frame: Frame, vectors: Vectors) -> Option<Function> {
        self.end_block();
        match vectors {
            Vectors::Avx512 => emit::function(&self.0.borrow(), exit, frame, vectors),
            Vectors::Avx2 => emit::function(&halve::halved(&self.0.borrow()), exit, frame, vectors),
        }
    }
}
