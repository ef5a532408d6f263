//! The product, element by element. It is the definition, and it serves extreme block scales and exact sums.

use wavetank_isa::{MatrixPlace, MatrixSums};
use wavetank_num::{Format, aligned_sum, pairwise_sum};

use super::{Input, Product, Sum, input::SCALE_BLOCK};
use crate::{
    ops::{Arg, Workspace},
    vector::small_float::scale_value,
    wave::{Row, RowId, Wave},
};

const MOST_SIZE: usize = 32;
const MOST_DEPTH: usize = 128;

#[inline(never)]
pub(super) fn run(product: &Product, wave: &mut Wave, workspace: &mut Workspace) {
    let shape = &product.shape;
    let dwords = product.result_dwords();
    let element = |input: &Input, widened: &[Row], negated: bool, at: MatrixPlace, index: usize, k: usize| {
        let value = match product.sum {
            Sum::F64 => f64::from_bits(wave.wide(input.rows + 2 * at.item as RowId, at.lane)),
            _ => f32::from_bits(widened[at.item][at.lane]).into(),
        };
        (if negated { -value } else { value }) * scale_value(input.scale_exponent(wave, shape.size, index, k))
    };
    let mut b = vec![[0.0; MOST_SIZE]; shape.depth];
    let mut terms = Vec::with_capacity(MOST_DEPTH);
    for block in 0..shape.blocks {
        for (k, row) in b.iter_mut().enumerate() {
            let first = shape.input(block, 0, k, product.b.bits());
            for (column, value) in row[..shape.size].iter_mut().enumerate() {
                let at = MatrixPlace { lane: first.lane + column, ..first };
                *value = element(&product.b, &workspace.b, product.negated[1], at, column, k);
            }
        }
        for row in 0..shape.size {
            let a = |at, k| (k, element(&product.a, &workspace.a, product.negated[0], at, row, k));
            terms.clear();
            match product.indices {
                None => terms.extend(product.steps().map(|k| a(shape.input(block, row, k, product.a.bits()), k))),
                Some((indices, first_bit)) => terms.extend((0..shape.depth / 2).map(|stored| {
                    let pair = shape.sparse_input(row, stored / 2 * 4);
                    let at = MatrixPlace { item: pair.item + stored % 2, ..pair };
                    a(
                        at,
                        stored / 2 * 4
                            + (wave.row(indices)[at.lane] >> (first_bit as usize + 2 * at.item) & 3) as usize,
                    )
                })),
            }
            let first = shape.result(block, row, 0);
            let register = first.item * usize::from(dwords);
            for (column, lane) in (first.lane..first.lane + shape.size).enumerate() {
                let c = match product.c {
                    Arg::Row(c) => wave.lane(c + register as RowId, lane, dwords),
                    constant => constant.lane(wave, lane, dwords),
                };
                let bits = sum(product, c, terms.iter().map(|&(k, a)| (a, b[k][column])));
                for dword in 0..usize::from(dwords) {
                    workspace.c[register + dword][lane] = (bits >> (32 * dword)) as u32;
                }
            }
        }
    }
    for (register, row) in (0..).zip(&workspace.c[..shape.result_items() * usize::from(dwords)]) {
        *wave.row_mut(product.dst + register) = *row;
    }
}

fn sum(product: &Product, c: u64, terms: impl Iterator<Item = (f64, f64)>) -> u64 {
    let canonical =
        |format: Format, bits| if format.is_nan(bits) { format.exponent_mask() | format.quiet_bit() } else { bits };
    match product.sum {
        Sum::I32 => c.wrapping_add(terms.map(|(a, b)| a * b).sum::<f64>() as i64 as u64),
        Sum::F64 => {
            let c = f64::from_bits(c ^ u64::from(product.negated[2]) << 63);
            canonical(Format::F64, terms.fold(c, |sum, (a, b)| a.mul_add(b, sum)).to_bits())
        }
        Sum::F32 => {
            let c = f32::from_bits(c as u32);
            if let (Some((sums, group)), Some(a), Some(b)) = (product.model, product.a.format(), product.b.format()) {
                let mut factors = [[0.0; 2]; 32];
                let count = factors.iter_mut().zip(terms).map(|(to, (a, b))| *to = [a, b]).count();
                return match sums {
                    MatrixSums::Pairwise => {
                        canonical(Format::F32, pairwise_sum(c, &factors[..count], group).to_bits().into())
                    }
                    MatrixSums::Aligned => aligned_sum(c, &factors[..count], [a, b], group).to_bits().into(),
                };
            }
            // A product of narrow elements has so few bits that rounding the sum through f64 does no harm.
            let sum = match product.a.bits() {
                32 => terms.fold(c, |sum, (a, b)| (a as f32).mul_add(b as f32, sum)),
                _ if product.sums_by_blocks() => {
                    let mut blocks = [0.0; MOST_DEPTH / SCALE_BLOCK];
                    terms.enumerate().for_each(|(k, (a, b))| blocks[k / SCALE_BLOCK] += a * b);
                    let blocks = &blocks[..product.shape.depth / SCALE_BLOCK];
                    blocks.iter().fold(c, |sum, block| (block + f64::from(sum)) as f32)
                }
                _ => terms.fold(c, |sum, (a, b)| (a * b + f64::from(sum)) as f32),
            };
            let bits = canonical(Format::F32, sum.to_bits().into());
            if product.flushes_result { Format::F32.flush(bits) } else { bits }
        }
    }
}
