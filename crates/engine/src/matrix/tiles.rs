//! The fast product. Sixteen columns of a result row lie side by side in a register, as do sixteen of a row of B, so
//! a step is one load of B and a broadcast and multiply-add for each row.

use super::{MOST_ITEMS, Product, Sum, Workspace};
use crate::{
    Wave,
    code::Arg,
    simd::Simd,
    wave::{LANES, Row, RowId},
};

/// Integer products are summed from zero, and C is added afterwards.
static ZEROS: [Row; MOST_ITEMS] = [Row::ZERO; _];

/// Sixteen rows by sixteen columns of the result.
struct Tile {
    /// The lane of the first row in A, and of the first column in B, at step 0.
    a_lane: usize,
    b_lane: usize,
    /// For each four rows, how many dwords into the result the first lies. The others are in the next items.
    quads: [usize; 4],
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
                    quads: quads.map(|place| place.item * LANES + place.lane),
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
        let quad_fits = |&at: &usize| at + 3 * LANES + 16 <= shape.result_items().min(MOST_ITEMS) * LANES;
        assert!(
            tiles.iter().all(|tile| fits(tile) && tile.quads.iter().all(quad_fits)),
            "a tile reaches outside its operands"
        );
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
        let rows = wave.rows_pointer();
        let c = match product.c {
            _ if product.sum == Sum::I32 => ZEROS.as_ptr(),
            Arg::Row(first) if !self.copies_c => rows.wrapping_add(first.into()),
            _ => workspace.c.as_ptr(),
        };
        let result = rows.wrapping_add(product.dst.into());
        for tile in &self.tiles {
            // SAFETY: the registers were checked when the instruction was decoded, and the others are long enough.
            unsafe {
                if V::QUADS == 4 {
                    self.quads::<V, 4>(workspace, tile, 0, c, result);
                } else {
                    for quad in 0..4 {
                        self.quads::<V, 1>(workspace, tile, quad, c, result);
                    }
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

    /// Computes `QUADS` times four rows of a tile, from `first_quad` on. `c` and `result` may be the same.
    ///
    /// # Safety
    /// `c` and `result` must each point at as many rows as the result has items.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn quads<V: Simd, const QUADS: usize>(
        &self,
        workspace: &Workspace,
        tile: &Tile,
        first_quad: usize,
        c: *const Row,
        result: *mut Row,
    ) {
        let at = |quad: usize, row: usize| tile.quads[(first_quad + quad) % 4] + row * LANES;
        let a = workspace.a.as_ptr().cast::<u32>().wrapping_add(tile.a_lane + 4 * first_quad);
        let b = workspace.b.as_ptr().cast::<u32>().wrapping_add(tile.b_lane);
        // SAFETY: `new` checked that sixteen dwords from each of these places lie in their operands.
        unsafe {
            let mut sums = [[V::splat(0); 4]; QUADS];
            for quad in 0..QUADS {
                for row in 0..4 {
                    sums[quad][row] = V::read(c.cast::<u32>().add(at(quad, row)).cast());
                }
            }
            for &[a_step, b_step] in &self.steps {
                let (column, across) = (a.add(a_step.into()), V::read(b.add(b_step.into()).cast()));
                for quad in 0..QUADS {
                    for row in 0..4 {
                        sums[quad][row] = V::splat(*column.add(4 * quad + row)).fma(across, sums[quad][row]);
                    }
                }
            }
            for quad in 0..QUADS {
                for row in 0..4 {
                    sums[quad][row].canonical().store(&mut *result.cast::<u32>().add(at(quad, row)).cast());
                }
            }
        }
    }
}
