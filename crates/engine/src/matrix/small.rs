//! The products of sixteen blocks of 4 by 4. Four lanes hold a block's rows of A, columns of B and columns of the result.

use super::{Product, copy_addends};
use crate::{
    ops::Workspace,
    simd::{Simd, table},
    wave::{CHUNKS, RowId, Wave},
};

const SIZE: usize = 4;

#[inline(always)]
pub(super) fn run<V: Simd>(product: &Product, wave: &mut Wave, workspace: &mut Workspace) {
    copy_addends(&mut workspace.c, wave, product.start(), SIZE);
    let first_of_block = table::<V>(|lane| lane & !3);
    for row in 0..SIZE {
        let picks = first_of_block.add(V::splat(row as u32));
        for chunk in 0..CHUNKS {
            let mut sum = V::load(workspace.c[row].chunk(chunk));
            for k in product.steps() {
                let column = V::load(workspace.a[k].chunk(chunk));
                sum = picks.pick_from_pair(column, column).fma(V::load(workspace.b[k].chunk(chunk)), sum);
            }
            sum.canonical().store(wave.row_mut(product.dst + row as RowId).chunk_mut(chunk));
        }
    }
}
