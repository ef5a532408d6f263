//! Products of FP4 with FP4, in the host's dot products of bytes.
//!
//! Twice an FP4 number is an integer from -12 to 12, so the sum over a block of 32 steps is exact in 16 bits. Each block
//! is then scaled and added with one rounding. The host multiplies unsigned bytes by signed ones, so A is raised by 12,
//! and the sums start from minus 12 times the sum of B.

use super::{
    Input, Product,
    input::{SCALE_BLOCK, extreme_mark},
    tiles::{Plan, Pointers},
};
use crate::{
    bits::EACH_BYTE,
    ops::{Arg, MOST_MATRIX_ITEMS, Workspace},
    simd::{Simd, row_to_mask},
    wave::{CHUNKS, LANES, Row, RowId, Wave, lanes_of},
};

pub(super) const DOUBLED: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];
pub(super) const RAISE: i8 = 12;

/// A lane's block fills this many registers, and twice as many rows of bytes in the workspace.
const DWORDS: usize = SCALE_BLOCK / 8;
/// The rows after those: half of each lane's scale, and for B, what the sums start from.
const FACTORS: usize = 2 * DWORDS;
const STARTS: usize = FACTORS + 1;

/// Fills an operand's rows. Says whether its scales are modest enough for that.
#[inline(always)]
fn unpack<V: Simd>(input: &Input, wave: &Wave, table: [u8; 16], rows: &mut [Row; MOST_MATRIX_ITEMS]) -> bool {
    for (pair, register) in rows[..FACTORS].as_chunks_mut::<2>().0.iter_mut().zip(input.rows..) {
        for chunk in 0..CHUNKS {
            for (row, bytes) in pair.iter_mut().zip(V::load(wave.row(register).chunk(chunk)).look_up_nibbles(table)) {
                bytes.store(row.chunk_mut(chunk));
            }
        }
    }
    let (source, shift) = input.scale.unwrap_or((Arg::constant(127), 0));
    let scales = source.row(wave);
    let mut extreme = Row::ZERO;
    for lane in 0..LANES {
        let exponent = scales[lane] >> shift & 0xff;
        extreme[lane] = extreme_mark(exponent);
        rows[FACTORS][lane] = if exponent == 0xff { f32::NAN.to_bits() } else { (exponent.max(2) - 1) << 23 };
    }
    // The padding of a tile is all zeros, with any scale.
    let is_zero = |lane: usize| (0..DWORDS as RowId).all(|dword| wave.row(input.rows + dword)[lane] == 0);
    lanes_of(row_to_mask::<V>(&extreme)).all(is_zero)
}

/// Says whether the scales allowed it. If not, no register has changed.
#[inline(always)]
pub(super) fn run<V: Simd>(product: &Product, plan: &Plan, wave: &mut Wave, workspace: &mut Workspace) -> bool {
    let raised = DOUBLED.map(|value| (value + RAISE) as u8);
    if !unpack::<V>(&product.a, wave, raised, &mut workspace.a)
        || !unpack::<V>(&product.b, wave, bytemuck::cast(DOUBLED), &mut workspace.b)
    {
        return false;
    }
    for chunk in 0..CHUNKS {
        let mut excess = V::splat(0);
        for row in &workspace.b[..FACTORS] {
            excess = excess.add_halves(V::splat(EACH_BYTE * RAISE as u32).dot_bytes(V::load(row.chunk(chunk))));
        }
        let negated = excess.xor(V::splat(u32::MAX)).add_halves(V::splat(0x0001_0001));
        negated.store(workspace.b[STARTS].chunk_mut(chunk));
    }

    let pointers = plan.pointers(wave, workspace);
    let size = product.shape.size;
    for tile in plan.tiles() {
        for (quad, &place) in tile.quads.iter().enumerate() {
            let mut pointers = pointers;
            for block in (0..LANES).step_by(size) {
                let lanes = [tile.a_lane + 4 * quad + block, tile.b_lane + block];
                // SAFETY: the plan has checked the places of its tiles, and each block has a group of lanes.
                unsafe { add_block::<V>(pointers, lanes, place, block + size == LANES) };
                pointers.c = pointers.result;
            }
        }
    }
    true
}

/// Adds one block's sums to four rows by sixteen columns, which start `place` dwords into C and the result.
///
/// # Safety
/// A must have four lanes from the first of `lanes` on, B sixteen from the second, and C and the result those rows.
#[inline(always)]
unsafe fn add_block<V: Simd>(pointers: Pointers, [a_lane, b_lane]: [usize; 2], place: usize, is_last: bool) {
    // SAFETY: the caller's promise.
    unsafe {
        let a = pointers.a.cast::<u32>().add(a_lane);
        let b = pointers.b.cast::<u32>().add(b_lane);
        let mut dots = [V::read(b.add(STARTS * LANES).cast()); 4];
        for step in 0..FACTORS {
            let across = V::read(b.add(step * LANES).cast());
            for (row, dot) in dots.iter_mut().enumerate() {
                *dot = dot.add_halves(V::splat(*a.add(step * LANES + row)).dot_bytes(across));
            }
        }
        let factors = V::read(b.add(FACTORS * LANES).cast());
        for (row, dot) in dots.into_iter().enumerate() {
            let at = place + row * LANES;
            let scaled = dot.halves_summed().mul(V::splat(*a.add(FACTORS * LANES + row)));
            let sum = scaled.fma(factors, V::read(pointers.c.cast::<u32>().add(at).cast()));
            let sum = if is_last { sum.canonical() } else { sum };
            sum.store(&mut *pointers.result.cast::<u32>().add(at).cast());
        }
    }
}
