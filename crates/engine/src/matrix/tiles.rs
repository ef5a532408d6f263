//! The fast product. Sixteen columns of a result row lie side by side in a register, as do sixteen of a row of B, so
//! a step is one load of B and a broadcast and multiply-add for each row.

use super::{Input, copy_addends, pairs};
use crate::{
    ops::{Arg, MOST_MATRIX_ITEMS, Workspace},
    simd::{Level, Simd},
    wave::{LANES, Row, RowId, Wave},
};

/// Sixteen columns of the result, by eight or sixteen rows.
pub(super) struct Tile {
    /// The lane of the first row in A, and of the first column in B, at step 0.
    pub a_lane: usize,
    pub b_lane: usize,
    /// For each four rows, how many dwords into the result the first lies. The others are in the next items.
    pub quads: [usize; 4],
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    /// Sixteen rows.
    Single,
    /// The same, where each two tiles share their A.
    Paired,
    /// Eight rows, which are every other one of A's.
    Alternate,
}

/// What a product's place in the registers comes to.
pub(super) struct Shape {
    pub layout: Layout,
    pub tiles: Vec<Tile>,
    /// For each step, how far into the widened A and B it lies. Of two 16-bit elements, the odd one comes first.
    pub steps: Vec<[u16; 2]>,
    /// The registers of the result.
    pub items: usize,
}

pub(super) struct Plan {
    shape: Shape,
    c: Arg,
    dst: RowId,
    /// C is not in registers that can be read while the result is written.
    copies_c: bool,
    pairs: Option<pairs::Operands>,
    steps: Steps,
}

/// A product's steps, in a form that leaves its inner loop little to look up.
pub(super) struct Steps {
    /// The first two of four steps. The other two lie two items further on.
    fours: Vec<[[usize; 2]; 2]>,
    /// The steps after those.
    rest: Vec<[u16; 2]>,
}

impl Steps {
    pub fn new(steps: &[[u16; 2]]) -> Self {
        let is_regular =
            |four: &&[[u16; 2]; 4]| (0..2).all(|at| four[at + 2] == four[at].map(|it| it + 2 * LANES as u16));
        let regular = steps.as_chunks().0.iter().take_while(is_regular);
        let fours: Vec<_> = regular.map(|four| [four[0], four[1]].map(|step| step.map(usize::from))).collect();
        Self { rest: steps[4 * fours.len()..].to_vec(), fours }
    }
}

/// Where a product's operands are. `c` and `result` may be the same.
#[derive(Clone, Copy)]
pub(super) struct Pointers {
    pub a: *const Row,
    pub b: *const Row,
    pub c: *const Row,
    pub result: *mut Row,
}

impl Plan {
    pub fn new(shape: Shape, inputs: [&Input; 2], c: Arg, dst: RowId, level: Level) -> Self {
        let fits = |tile: &Tile| {
            let reach = |&at: &u16| usize::from(at) + (tile.a_lane / 16 * 16).max(tile.b_lane) + 16;
            let quad_fits = |&at: &usize| at + 3 * LANES + 16 <= shape.items.min(MOST_MATRIX_ITEMS) * LANES;
            shape.steps.iter().flatten().all(|at| reach(at) <= MOST_MATRIX_ITEMS * LANES)
                && tile.quads.iter().all(quad_fits)
        };
        assert!(shape.tiles.iter().all(fits), "a tile reaches outside its operands");
        let overlaps = |c: RowId| c != dst && usize::from(c.abs_diff(dst)) < shape.items;
        let copies_c = !matches!(c, Arg::Row(c) if !overlaps(c));
        let pairs = pairs::Operands::new(&shape, inputs, dst, level);
        Self { pairs, steps: Steps::new(&shape.steps), shape, c, dst, copies_c }
    }

    /// The registers of the result.
    pub fn items(&self) -> usize {
        self.shape.items
    }

    pub fn tiles(&self) -> &[Tile] {
        &self.shape.tiles
    }

    /// Computes the product straight from pairs of bf16, and says whether that could be done.
    #[inline(always)]
    pub fn run_in_pairs<V: Simd>(&self, wave: &mut Wave, workspace: &mut Workspace) -> bool {
        let Some(pairs @ pairs::Operands { rows: Some(rows), .. }) = &self.pairs else { return false };
        let pointers = self.pointers(wave, workspace);
        let [a, b] = rows.map(|first| wave.rows_pointer().wrapping_add(first.into()).cast_const());
        // SAFETY: as in `run`.
        unsafe { pairs.run::<V>(&self.shape, Pointers { a, b, ..pointers }) }
    }

    /// Computes the product of the widened operands.
    #[inline(always)]
    pub fn run<V: Simd>(&self, wave: &mut Wave, workspace: &mut Workspace) {
        let pointers = self.pointers(wave, workspace);
        if let Some(pairs @ pairs::Operands { rows: None, .. }) = &self.pairs {
            let [a, b] = &mut workspace.pairs;
            pairs.pack::<V>(&workspace.a, a);
            pairs.pack::<V>(&workspace.b, b);
            // SAFETY: as below.
            if unsafe { pairs.run::<V>(&self.shape, Pointers { a: a.as_ptr(), b: b.as_ptr(), ..pointers }) } {
                return;
            }
        }
        // SAFETY: the registers were checked when the instruction was decoded, and `new` checked the steps.
        unsafe { self.shape.multiply::<V, Fused>(&self.steps, pointers) }
    }

    #[inline(always)]
    pub fn pointers(&self, wave: &mut Wave, workspace: &mut Workspace) -> Pointers {
        if self.copies_c {
            copy_addends(&mut workspace.c, wave, self.c, self.shape.items);
        }
        let rows = wave.rows_pointer();
        let c = match self.c {
            Arg::Row(first) if !self.copies_c => rows.wrapping_add(first.into()),
            _ => workspace.c.as_ptr(),
        };
        Pointers { a: workspace.a.as_ptr(), b: workspace.b.as_ptr(), c, result: rows.wrapping_add(self.dst.into()) }
    }
}

/// What a step adds to a sum.
pub(super) trait Step<V> {
    fn add(a: V, b: V, sum: V) -> V;
}

struct Fused;

impl<V: Simd> Step<V> for Fused {
    #[inline(always)]
    fn add(a: V, b: V, sum: V) -> V {
        a.fma(b, sum)
    }
}

impl Shape {
    /// # Safety
    /// A and B must hold every step of every tile, and C and the result as many rows as there are items.
    #[inline(always)]
    pub unsafe fn multiply<V: Simd, S: Step<V>>(&self, steps: &Steps, pointers: Pointers) {
        // No closures: they would not be compiled for the vector level.
        macro_rules! parts {
            ($QUADS:literal of $quads:literal, $COLUMNS:literal, $STRIDE:literal) => {
                for tiles in self.tiles.as_chunks::<$COLUMNS>().0 {
                    for part in 0..$quads / $QUADS {
                        // SAFETY: the caller's promise.
                        unsafe { multiply::<V, S, $QUADS, $COLUMNS, $STRIDE>(steps, tiles, part * $QUADS, pointers) }
                    }
                }
            };
        }
        match (V::QUADS, self.layout) {
            // Sharing each broadcast between two columns leaves the load ports time to spare.
            (4, Layout::Paired) => parts!(2 of 4, 2, 1),
            (4, Layout::Single) => parts!(4 of 4, 1, 1),
            (4, Layout::Alternate) => parts!(2 of 2, 1, 2),
            (_, Layout::Alternate) => parts!(1 of 2, 1, 2),
            _ => parts!(1 of 4, 1, 1),
        }
    }
}

/// Computes `QUADS` times four rows of tiles that share their A, from `first_quad` on.
///
/// # Safety
/// As for [`Shape::multiply`].
#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn multiply<V: Simd, S: Step<V>, const QUADS: usize, const COLUMNS: usize, const STRIDE: usize>(
    steps: &Steps,
    tiles: &[Tile; COLUMNS],
    first_quad: usize,
    Pointers { a, b, c, result }: Pointers,
) {
    let at = |tile: usize, quad: usize, row: usize| tiles[tile].quads[(first_quad + quad) % 4] + row * LANES;
    let a = a.cast::<u32>().wrapping_add(tiles[0].a_lane + 4 * STRIDE * first_quad);
    macro_rules! each {
        (|$tile:ident, $quad:ident, $row:ident| $body:expr) => {
            for $quad in 0..QUADS {
                for $row in 0..4 {
                    for $tile in 0..COLUMNS {
                        $body;
                    }
                }
            }
        };
    }
    // SAFETY: the caller's promise.
    unsafe {
        let mut sums = [[[V::splat(0); 4]; QUADS]; COLUMNS];
        each!(|tile, quad, row| sums[tile][quad][row] = V::read(c.cast::<u32>().add(at(tile, quad, row)).cast()));
        macro_rules! step {
            ($a_step:expr, $b_step:expr) => {
                let column = a.add($a_step);
                let mut across = [V::splat(0); COLUMNS];
                for tile in 0..COLUMNS {
                    across[tile] = V::read(b.cast::<u32>().add(tiles[tile].b_lane).add($b_step).cast());
                }
                each!(|tile, quad, row| {
                    let factor = V::splat(*column.add(STRIDE * (4 * quad + row)));
                    sums[tile][quad][row] = S::add(factor, across[tile], sums[tile][quad][row]);
                });
            };
        }
        for &[[first_a, first_b], [second_a, second_b]] in &steps.fours {
            step!(first_a, first_b);
            step!(second_a, second_b);
            step!(first_a + 2 * LANES, first_b + 2 * LANES);
            step!(second_a + 2 * LANES, second_b + 2 * LANES);
        }
        for &[a_step, b_step] in &steps.rest {
            step!(a_step.into(), b_step.into());
        }
        let mut nans = 0;
        each!(|tile, quad, row| if row % 2 == 0 {
            nans |= sums[tile][quad][row].unordered(sums[tile][quad][row + 1]);
        });
        if nans != 0 {
            std::hint::cold_path();
            each!(|tile, quad, row| sums[tile][quad][row] = sums[tile][quad][row].canonical());
        }
        each!(|tile, quad, row| sums[tile][quad][row].store(&mut *result.cast::<u32>().add(at(tile, quad, row)).cast()));
    }
}
