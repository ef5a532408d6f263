//! The products of f64: one of 16 by 16, or four blocks of 4 by 4. Both have four steps, each in 16 lanes of A and of B.

use super::Product;
use crate::{
    ops::Arg,
    wave::{CHUNKS, LANES, RowId, Wave},
};

const DEPTH: usize = 4;
const MOST_ITEMS: usize = 4;
const DEFAULT_NAN: u64 = 0x7ff8 << 48;

type Doubles = [f64; LANES];

#[inline(always)]
fn read(wave: &Wave, source: Arg, is_negated: bool) -> Doubles {
    let low = source.row(wave);
    let high = source.high().row(wave);
    let mut values = [0.0; LANES];
    for lane in 0..LANES {
        let high = high[lane] ^ u32::from(is_negated) << 31;
        values[lane] = f64::from_bits(u64::from(high) << 32 | u64::from(low[lane]));
    }
    values
}

#[inline(always)]
pub(super) fn run(product: &Product, wave: &mut Wave) {
    let [negates_a, negates_b, negates_c] = product.negated;
    let a = read(wave, Arg::Row(product.a.rows), negates_a);
    let b = read(wave, Arg::Row(product.b.rows), negates_b);
    let mut sums = [[0.0; LANES]; MOST_ITEMS];
    let sums = &mut sums[..product.shape.result_items()];
    for (item, sums) in sums.iter_mut().enumerate() {
        let c = if let Arg::Row(first) = product.c { Arg::Row(first + 2 * item as RowId) } else { product.c };
        *sums = read(wave, c, negates_c);
        // Each 16 lanes hold a row of the result, of every block.
        for (chunk, line) in sums.as_chunks_mut::<16>().0.iter_mut().enumerate() {
            let row = CHUNKS * item + chunk;
            for k in 0..DEPTH {
                let mut factors = [a[16 * k + row]; 16];
                if product.shape.blocks > 1 {
                    for lane in 0..16 {
                        factors[lane] = a[16 * k + (lane & !3) + chunk];
                    }
                }
                for lane in 0..16 {
                    line[lane] = factors[lane].mul_add(b[16 * k + lane], line[lane]);
                }
            }
        }
    }
    for (sums, first) in sums.iter().zip((product.dst..).step_by(2)) {
        for dword in 0..2 {
            for (word, sum) in wave.row_mut(first + dword).0.iter_mut().zip(sums) {
                let bits = if sum.is_nan() { DEFAULT_NAN } else { sum.to_bits() };
                *word = (bits >> (32 * dword)) as u32;
            }
        }
    }
}
