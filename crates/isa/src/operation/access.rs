//! The facts about operations on memory.

use crate::{matrix::MatrixPlace, operand::Element};

/// A load, a store or an atomic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// Which way the data go.
    pub direction: Direction,
    /// What its address means.
    pub space: Space,
    /// The type of what is moved. A load extends a narrow one by its sign or with zeros, as the type says. Anything of
    /// a dword or more is `B32`, except in an atomic; a formatted access has `B32` or `B16` in its registers.
    pub element: Element,
    /// How many of those each address has.
    pub count: u8,
    /// How it differs from one address in each lane, and data in that lane's registers.
    pub form: Form,
    /// The half of a register that a `d16` form fills or sends.
    pub half: Option<Half>,
    /// The width of the elements that it transposes, or 0.
    pub item_bits: u8,
    /// It transposes for CDNA5's WMMA, in an arrangement that depends on that width.
    pub feeds_wmma: bool,
    /// Its first datum is the value to compare with, and its second the one to store. Other compare-and-swaps take
    /// them the other way round.
    pub compares_first: bool,
}

impl Access {
    /// The load of one dword of global memory. It gives what a row of the table leaves unsaid.
    pub const PLAIN: Self = Self {
        direction: Direction::Load,
        space: Space::Global,
        element: Element::B32,
        count: 1,
        form: Form::Plain,
        half: None,
        item_bits: 0,
        feeds_wmma: false,
        compares_first: false,
    };

    /// The bytes at each address. For a formatted access, those in the registers.
    pub fn bytes(&self) -> u32 {
        self.element.bits() * u32::from(self.count) / 8
    }

    /// For a transposing load, the lane that addressed the element which `place` receives, and the element's number
    /// among those at that lane's address.
    ///
    /// From LDS, each 16 lanes address a matrix of 16 columns, row after row, and each then gets one column. From
    /// global memory, each 8 of the first 32 lanes address a matrix of 8 by 8, and the upper lanes of a wave64 get its
    /// last four rows. CDNA5's loads also give each lane one element from each of 8 or 16 others, as Triton and
    /// rocjitsu have them.
    pub fn transposed_from(&self, place: MatrixPlace) -> MatrixPlace {
        let MatrixPlace { item, lane } = place;
        if self.feeds_wmma {
            let (source, columns) = match self.item_bits {
                16 => (lane / 8 * 8 + item, 8),
                8 => (lane / 16 * 16 + lane / 8 % 2 * 4 + item / 4 * 8 + item % 4, 8),
                6 => (lane / 16 * 4 + item / 4 * 8 + item % 4, 16),
                _ => (lane / 16 * 8 + item / 8 * 16 + item % 8, 16),
            };
            return MatrixPlace { lane: source, item: lane % columns };
        }
        if self.space != Space::Lds {
            return MatrixPlace { lane: lane % 32 / 8 * 8 + lane / 32 * 4 + item, item: lane % 8 };
        }
        let per_lane = 8 * self.bytes() as usize / usize::from(self.item_bits);
        let element = 16 * item + lane % 16;
        MatrixPlace { lane: lane / 16 * 16 + element / per_lane, item: element % per_lane }
    }

    /// For the forms with two offsets, the bytes that one step of an offset stands for.
    pub fn pair_stride(&self) -> Option<u32> {
        match self.form {
            Form::Pair => Some(self.bytes()),
            Form::FarPair => Some(64 * self.bytes()),
            _ => None,
        }
    }
}

/// Which way an access moves data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// From memory.
    Load,
    /// To memory.
    Store,
    /// Both, as one step. It returns the old value if the instruction has a destination.
    Atomic(Atomic),
}

/// What an address means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// A place in global memory.
    Global,
    /// An offset into a [buffer resource](crate::buffer).
    Buffer,
    /// A place in global memory, LDS or scratch, by the aperture that it lies in.
    Flat,
    /// An offset into the lane's scratch.
    Scratch,
    /// An offset into the workgroup's LDS.
    Lds,
}

/// How an access finds its addresses and arranges its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// One address in each lane.
    Plain,
    /// Two addresses, by two offsets that count elements.
    Pair,
    /// Likewise, with offsets that count 64 elements.
    FarPair,
    /// The lane's number takes the place of an address register.
    ByLane,
    /// Up to 32 registers, which M0 picks.
    Block,
    /// It converts by the resource's format.
    Formatted,
    /// It converts by a format of its own.
    Typed,
    /// It hands each lane elements that other lanes addressed.
    Transposed,
    /// LDS takes the place of the data registers. A buffer load can ask for that with a modifier instead: see
    /// [`Inst::goes_through_lds`](crate::Inst::goes_through_lds).
    ThroughLds,
    /// Likewise, and a register gives each lane's address in LDS.
    AsyncCopy,
    /// The wave as a whole copies a tile between LDS and a [tensor](crate::tensor). EXEC does not matter.
    Tensor,
}

/// Sixteen bits of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Half {
    Low,
    High,
}

/// What an atomic makes of the old value. The access's element says whether it is signed, or a float.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Atomic {
    Swap,
    CompareSwap,
    /// Swaps each dword whose new value has its top bit set.
    SwapIfMarked,
    Add,
    Sub,
    /// Subtracts the old value from the datum.
    SubFrom,
    /// Stops at zero.
    SubClamp,
    /// Subtracts only if the result is not negative.
    CondSub,
    Min,
    Max,
    And,
    Or,
    Xor,
    /// Clears the bits of the first datum, and sets those of the second.
    MaskOr,
    /// Counts up to the datum, and then starts from zero.
    Inc,
    /// Counts down to zero, and then starts from the datum.
    Dec,
    /// Subtracts the first datum if it can, and otherwise adds the second.
    Wrap,
    /// Adds the number of active lanes, once.
    Append,
    /// Subtracts that number, once.
    Consume,
    /// Counts arrivals at a [barrier in LDS](crate::tensor::arrive). With no datum, each lane is one.
    Arrive,
    /// It serves ray tracing, stream-out or pixel ordering.
    Graphics,
}

/// What is asked of a cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Cache {
    Invalidate,
    WriteBack,
    WriteBackInvalidate,
    /// Drops dirty lines without writing them.
    Discard,
    Prefetch,
    /// Warms the address translation.
    Probe,
}
