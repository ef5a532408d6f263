//! Matrix products: an element of the result needs its row of A, its column of B and its own element of C.

use std::ops::Range;

use wavetank_engine::lanes_of;
use wavetank_isa::{Element, Field, Inst, MatrixPlace, MatrixShape, Role};

use super::{Undefined, cell::Origin};
use crate::watch::registers::{Id, Numbering};

pub struct Product {
    factors: [Range<Id>; 2],
    addend: Range<Id>,
    dst: Range<Id>,
    /// The lanes of a factor hold this many rows or columns, over all blocks, and then repeat.
    period: usize,
    /// The registers of A that hold those rows. A WMMA of several blocks has the next block's in the next ones.
    block_dwords: usize,
    /// For each register of the result and each lane, the row of A and the column of B that feed it.
    feeds: Vec<[[u8; 2]; 64]>,
    lanes: u64,
}

impl Product {
    pub fn new(inst: &Inst, shape: MatrixShape, numbering: Numbering) -> Box<Self> {
        let MatrixShape { size, blocks, is_sparse, .. } = shape;
        let wave = inst.wave();
        let range = |role| inst.operand(role).map_or(0..0, |operand| numbering.range(operand));
        let dst = range(Role::Dst);
        let items = size * size * blocks / wave.lanes() as usize;
        let wmma_layout = inst.target().info().wmma_layout.filter(|_| shape.is_wmma);
        let mut feeds = vec![[[0; 2]; 64]; dst.len()];
        for element in 0..blocks * size * size {
            let block = element / size / size;
            let row = element / size % size;
            let column = element % size;
            let MatrixPlace { item, lane } = match wmma_layout {
                Some(layout) => {
                    let first = MatrixPlace::in_wmma_result(layout, wave, row);
                    MatrixPlace { lane: first.lane + column, item: first.item + block * items / blocks }
                }
                None => shape.result(block, row, column),
            };
            for register in
                feeds.iter_mut().take(((item + 1) * dst.len()).div_ceil(items)).skip(item * dst.len() / items)
            {
                let column_block = if shape.is_wmma { 0 } else { block };
                register[lane] = [block * size + row, column_block * size + column].map(|index| index as u8);
            }
        }
        // Broadcasts make a factor's other lanes unused. Such a factor is taken as defined.
        let can_broadcast = !is_sparse && !matches!(shape.inputs[0], Element::F8f6f4 | Element::F64);
        let factor = |role, field| match inst.field(field) {
            Some(1..) if can_broadcast => 0..0,
            _ => range(role),
        };
        let factors = [factor(Role::Src0, Field::Cbsz), factor(Role::Src1, Field::Blgp)];
        let addend = range(if is_sparse { Role::Dst } else { Role::Src2 });
        let (period, block_dwords) =
            if shape.is_wmma { (size, factors[0].len() / blocks) } else { (size * blocks, usize::MAX) };
        Box::new(Self { factors, addend, dst, period, block_dwords, feeds, lanes: u64::MAX >> (64 - wave.lanes()) })
    }
}

impl Undefined {
    pub(super) fn multiply(&mut self, product: &Product) {
        let mut origin = Origin::Register(0);
        let [a, b] = product.factors.clone();
        let [rows, columns] = [(a, product.block_dwords), (b, usize::MAX)].map(|(factor, block_dwords)| {
            factor.enumerate().fold(0u64, |found, (index, id)| {
                let lanes = self.cell(id).lanes_with(u32::MAX) & product.lanes;
                origin = if lanes != 0 { self.origin(id) } else { origin };
                let first = index / block_dwords * product.period;
                lanes_of(lanes).fold(found, |found, lane| found | 1 << (first + lane % product.period))
            })
        });
        let mut addends = product
            .addend
            .clone()
            .step_by((product.addend.len() / product.dst.len()).max(1))
            .map(|id| (self.cell(id).lanes_without_value(), self.origin(id)))
            .collect::<Vec<_>>();
        addends.resize(product.dst.len(), (0, origin));
        for ((id, feeds), (lanes, own_origin)) in product.dst.clone().zip(&product.feeds).zip(addends) {
            let origin = if lanes != 0 { own_origin } else { origin };
            let is_spoilt = |lane: usize| (rows >> feeds[lane][0] | columns >> feeds[lane][1] | lanes >> lane) & 1 != 0;
            self.edit(id, |cell| {
                cell.change(product.lanes, origin, |lane, _| if is_spoilt(lane) { u32::MAX } else { 0 })
            });
        }
    }
}
