//! CDNA's sparse products. A stores two of every four steps, and each stored element chooses its own row of B.

use super::{Product, copy_addends};
use crate::{
    ops::Workspace,
    simd::Simd,
    wave::{LANES, Row, RowId, Wave},
};

/// Rows of the result that are summed side by side, so that their chains overlap. They lie in consecutive items.
const HEIGHT: usize = 4;

/// One stored column of A.
struct Step {
    /// Where it is in the widened A, for row 0.
    item: usize,
    lane: usize,
    /// The bit of the index register at which its choice starts.
    index_bit: u32,
    /// How many lines of 16 lanes into the widened B each of its choices lies.
    b_lines: [usize; 4],
}

pub(super) struct Steps {
    indices: RowId,
    steps: Vec<Step>,
}

impl Steps {
    pub fn of(product: &Product) -> Self {
        let shape = &product.shape;
        let (indices, first_bit) = product.indices.expect("a sparse product has indices");
        let step = |stored: usize| {
            let first_choice = stored / 2 * 4;
            let pair = shape.sparse_input(0, first_choice);
            let item = pair.item + stored % 2;
            let choices = [0, 1, 2, 3].map(|choice| shape.input(0, 0, first_choice + choice, product.b.bits()));
            Step {
                item,
                lane: pair.lane,
                index_bit: first_bit + 2 * item as u32,
                b_lines: choices.map(|place| (place.item * LANES + place.lane) / 16),
            }
        };
        Self { indices, steps: (0..shape.depth / 2).map(step).collect() }
    }
}

#[inline(always)]
fn line(rows: &[Row], number: usize) -> &[u32; 16] {
    rows[number / (LANES / 16)].chunk(number % (LANES / 16))
}

#[inline(always)]
pub(super) fn run<V: Simd>(product: &Product, steps: &Steps, wave: &mut Wave, workspace: &mut Workspace) {
    let shape = &product.shape;
    let indices = *wave.row(steps.indices);
    copy_addends(&mut workspace.c, wave, product.start(), shape.result_items());
    for first_row in (0..shape.size).step_by(HEIGHT) {
        for columns in 0..shape.size / 16 {
            let first = shape.result(0, first_row, 16 * columns);
            let mut sums = [V::splat(0); HEIGHT];
            for (row, sum) in sums.iter_mut().enumerate() {
                *sum = V::load(workspace.c[first.item + row].chunk(first.lane / 16));
            }
            for step in &steps.steps {
                for (row, sum) in sums.iter_mut().enumerate() {
                    let lane = (step.lane + first_row + row) % LANES;
                    let choice = indices[lane] >> step.index_bit & 3;
                    let across = V::load(line(&workspace.b, step.b_lines[choice as usize] + columns));
                    *sum = V::splat(workspace.a[step.item][lane]).fma(across, *sum);
                }
            }
            for (row, sum) in sums.into_iter().enumerate() {
                let register = wave.row_mut(product.dst + (first.item + row) as RowId);
                sum.canonical().store(register.chunk_mut(first.lane / 16));
            }
        }
    }
}
