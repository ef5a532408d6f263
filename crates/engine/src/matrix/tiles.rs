//! The fast product. Sixteen columns of a result row lie side by side in a register, as do sixteen of a row of B, so
//! a step is one load of B and a broadcast and multiply-add for each row.

use super::{MOST_ITEMS, Product, Sum, Workspace};
use crate::{
    Wave,
    code::Arg,
    simd::Simd,
    wave::{LANES, Row, RowId},
};

/// Sixteen rows by sixteen columns of the result.
struct Tile {
    /// The lane of the first row in A, and of the first column in B, at step 0.
    a_lane: usize,
    b_lane: usize,
    /// For each four rows, the first of their four items, and the chunk.
    quads: [(RowId, usize); 4],
}

pub(super) struct Plan {
    tiles: Vec<Tile>,
    /// For each step, how far into the widened A and B it lies.
    steps: Vec<[u16; 2]>,
    /// C is not in registers that can be read while the result is written.
    copies_c: bool,
}

impl Plan {
    pub fn new(product: &Product) -> Option<Self> {
        let shape = &product.shape;
        if shape.size < 16 || shape.is_sparse || product.sum == Sum::F64 {
            return None;
        }
        let mut tiles = Vec::new();
        for block in 0..shape.blocks {
            for (row, column) in
                (0..shape.size).step_by(16).flat_map(|row| (0..shape.size).step_by(16).map(move |column| (row, column)))
            {
                let quads = [0, 4, 8, 12].map(|below| shape.result(block, row + below, column));
                tiles.push(Tile {
                    a_lane: shape.input(block, row, 0, product.a.bits()).lane,
                    b_lane: shape.input(block, column, 0, product.b.bits()).lane,
                    quads: quads.map(|place| (place.item as RowId, place.lane / 16)),
                });
            }
        }
        let step = |k| {
            [&product.a, &product.b]
                .map(|input| shape.input(0, 0, k, input.bits()))
                .map(|at| (at.item * LANES + at.lane) as u16)
        };
        let steps: Vec<_> = product.steps().map(step).collect();
        let fits = |tile: &Tile| {
            steps.iter().flatten().all(|&at| usize::from(at) + tile.a_lane.max(tile.b_lane) + 16 <= MOST_ITEMS * LANES)
        };
        assert!(tiles.iter().all(fits), "a matrix shape reaches outside the workspace");
        let overlaps = |c: RowId| c != product.dst && usize::from(c.abs_diff(product.dst)) < shape.result_items();
        let copies_c = !matches!(product.c, Arg::Row(c) if !overlaps(c)) || product.sum == Sum::I32;
        Some(Self { tiles, steps, copies_c })
    }

    #[inline(always)]
    pub fn run<V: Simd>(&self, product: &Product, wave: &mut Wave, workspace: &mut Workspace) {
        let items = product.shape.result_items();
        if self.copies_c {
            for (item, row) in (0..).zip(&mut workspace.c[..items]) {
                *row = match product.c {
                    Arg::Row(first) => *wave.row(first + item),
                    Arg::Scalar(value) => Row([wave.read(value); LANES]),
                };
            }
        }
        for tile in &self.tiles {
            if V::QUADS == 4 {
                self.rows::<V, 16>(product, wave, workspace, tile, 0);
            } else {
                for quad in 0..4 {
                    self.rows::<V, 4>(product, wave, workspace, tile, quad);
                }
            }
        }
        if product.sum == Sum::I32 || product.flushes_result {
            for (item, c) in (0..).zip(&workspace.c[..items]) {
                let row = wave.row_mut(product.dst + item);
                for lane in 0..LANES {
                    // A sum of 64 products of bytes is below 2^22, so adding this puts it in the low bits, exactly.
                    const ROUNDER: f32 = (3 << 22) as f32;
                    let sum = f32::from_bits(row[lane]);
                    let integer = (sum + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()).wrapping_add(c[lane]);
                    let flushed = if sum.abs() < f32::MIN_POSITIVE { row[lane] & 1 << 31 } else { row[lane] };
                    row[lane] = if product.sum == Sum::I32 { integer } else { flushed };
                }
            }
        }
    }

    /// Computes `ROWS` rows of a tile, from `first_quad` on.
    #[inline(always)]
    fn rows<V: Simd, const ROWS: usize>(
        &self,
        product: &Product,
        wave: &mut Wave,
        workspace: &Workspace,
        tile: &Tile,
        first_quad: usize,
    ) {
        let place = |row: usize| {
            let (item, chunk) = tile.quads[(first_quad + row / 4) % 4];
            (item + (row % 4) as RowId, chunk % 4)
        };
        let mut sums = [V::splat(0); ROWS];
        if product.sum != Sum::I32 {
            for (row, sum) in sums.iter_mut().enumerate() {
                let (item, chunk) = place(row);
                let c = match product.c {
                    Arg::Row(first) if !self.copies_c => wave.row(first + item),
                    _ => &workspace.c[usize::from(item) % MOST_ITEMS],
                };
                *sum = V::load(c.chunk(chunk));
            }
        }
        let a = workspace.a.as_ptr().cast::<u32>().wrapping_add(tile.a_lane + 4 * first_quad);
        let b = workspace.b.as_ptr().cast::<u32>().wrapping_add(tile.b_lane);
        for &[a_step, b_step] in &self.steps {
            // SAFETY: `new` checked that sixteen dwords from each of these places lie in the workspace.
            let (column, row) =
                unsafe { (&*a.add(a_step.into()).cast::<[u32; ROWS]>(), V::load(&*b.add(b_step.into()).cast())) };
            for index in 0..ROWS {
                sums[index] = V::splat(column[index]).fma(row, sums[index]);
            }
        }
        for (row, sum) in sums.into_iter().enumerate() {
            let (item, chunk) = place(row);
            sum.canonical().store(wave.row_mut(product.dst + item).chunk_mut(chunk));
        }
    }
}
