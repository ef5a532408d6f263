//! The shapes of the matrix instructions, and where their matrices lie in registers.
//!
//! An *item* is one element of a lane: items are packed little-endian into the operand's registers.

use crate::{
    operand::Element,
    target::{WaveSize, WmmaLayout},
};

/// What a matrix instruction computes: for each block, D (`size` by `size`) = A (`size` by `depth`) times B, plus C.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatrixShape {
    /// The rows of A, and the columns of B.
    pub size: usize,
    /// The columns of A, zeros of a sparse one included.
    pub depth: usize,
    /// How many independent products there are. Those of a WMMA share their B.
    pub blocks: usize,
    /// Only two of every four elements of A are stored.
    pub is_sparse: bool,
    /// It is a WMMA or SWMMAC. The methods that find elements are for the others: MFMA and SMFMAC.
    pub is_wmma: bool,
    /// Each 32 steps of A and of B have a scale.
    pub is_scaled: bool,
    /// Each 16 steps have one instead.
    pub has_short_blocks: bool,
    /// D is bf16, although C is f32.
    pub narrows_result: bool,
    /// The type of C and D.
    pub result: Element,
    /// The types of A and B.
    pub inputs: [Element; 2],
}

/// An element's place in an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct MatrixPlace {
    pub item: usize,
    pub lane: usize,
}

impl MatrixShape {
    /// What a row of the table leaves unsaid.
    pub(crate) const PLAIN: Self = Self {
        size: 0,
        depth: 0,
        blocks: 1,
        is_sparse: false,
        is_wmma: false,
        is_scaled: false,
        has_short_blocks: false,
        narrows_result: false,
        result: Element::F32,
        inputs: [Element::F32; 2],
    };

    /// Its multiplications and additions.
    pub fn flops(&self) -> u64 {
        (2 * self.size * self.size * self.depth * self.blocks) as u64
    }

    /// The items that each lane holds of B, or of a dense A.
    pub fn input_items(&self) -> usize {
        self.size * self.depth * self.blocks / 64
    }

    /// The items that each lane holds of C and D.
    pub fn result_items(&self) -> usize {
        self.size * self.size * self.blocks / 64
    }

    /// Where step `k` of row `index` of A, or of column `index` of B, lies. `bits` is the width of an element.
    pub fn input(&self, block: usize, index: usize, k: usize, bits: usize) -> MatrixPlace {
        // An operand of eight registers is laid out as two of four, each with half the depth.
        let halves = if self.input_items() * bits == 256 { 2 } else { 1 };
        let run = self.input_items() / halves;
        let half_depth = self.depth / halves;
        let group = k % half_depth / run;
        MatrixPlace { item: k / half_depth * run + k % run, lane: index + self.size * (block + self.blocks * group) }
    }

    /// Where the first of the two stored elements lies for the four steps from `k` on, in a sparse A.
    pub fn sparse_input(&self, row: usize, k: usize) -> MatrixPlace {
        MatrixPlace { item: k % self.input_items() / 2, lane: row + self.size * (k / self.input_items()) }
    }

    /// Under [`WmmaLayout::Runs`], how many consecutive steps of A or B one half of the wave holds before it is the
    /// other's turn. `bits` is the width of an element. Of a sparse A, this counts the stored ones.
    pub fn run_length(&self, bits: usize, is_b: bool) -> usize {
        match bits {
            32 => 2,
            4 | 6 => 32,
            _ if self.inputs[0] == Element::F8f6f4 || self.is_sparse && is_b => 16,
            _ => 8,
        }
    }

    /// Where an element of C or D lies.
    pub fn result(&self, block: usize, row: usize, column: usize) -> MatrixPlace {
        if self.result == Element::F64 && self.blocks > 1 {
            return MatrixPlace { item: 0, lane: column + 4 * block + 16 * row };
        }
        // Rows come in runs of consecutive items; the runs of all blocks fill the lanes, and then further items.
        let height = if self.result == Element::F64 { 1 } else { 4 };
        let position = (block * self.size + row) / height * self.size + column;
        MatrixPlace { item: position / 64 * height + row % height, lane: position % 64 }
    }
}

impl MatrixPlace {
    /// Where step `k` of the first row of a dense WMMA's A lies, or of the first column of its B. The other rows or
    /// columns take the next lanes. `bits` is the width of an element.
    pub fn in_wmma_input(layout: WmmaLayout, wave: WaveSize, shape: &MatrixShape, k: usize, bits: usize) -> Self {
        let groups = wave.lanes() as usize / 16;
        let run = match layout {
            WmmaLayout::Replicated => return Self { item: k, lane: 0 },
            WmmaLayout::Runs => shape.run_length(bits, false),
            WmmaLayout::Spread if bits == 16 => 4,
            WmmaLayout::Spread => (shape.depth / groups).max(32 / bits),
        };
        let turn = k / run;
        // Where four groups have one run each, the middle two change places.
        if layout == WmmaLayout::Spread && bits != 16 && shape.depth / run == 4 {
            return Self { item: k % run, lane: 16 * [0, 2, 1, 3][turn] };
        }
        Self { item: turn / groups * run + k % run, lane: 16 * (turn % groups) }
    }

    /// Where the first column of a row lies in the 16 by 16 result of a WMMA. The other columns take the next lanes.
    pub fn in_wmma_result(layout: WmmaLayout, wave: WaveSize, row: usize) -> Self {
        let groups = wave.lanes() as usize / 16;
        let (group, item) = match layout {
            WmmaLayout::Replicated => (row % groups, row / groups),
            WmmaLayout::Spread | WmmaLayout::Runs => (row / 8 + row % 8 / (16 / groups) * 2, row % (16 / groups)),
        };
        Self { item, lane: 16 * group }
    }
}
