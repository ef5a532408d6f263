//! Matrix instructions.
//!
//! Each result is C plus a chain of fused multiply-adds in a fixed order, the same on every host. Hardware sums in
//! wider groups, so its last bits differ for inputs narrower than f32, unless exact sums are asked for.
//! EXEC is ignored, as in hardware.

mod general;
mod input;
mod pairs;
mod stepwise;
mod swmmac;
mod tiles;
mod wmma;

use input::Input;
use tiles::{Layout, Plan, Tile};
use wavetank_isa::{Element, Field, Inst, MatrixShape, MatrixSums, Role, Value};
use wavetank_num::Format;

use crate::{
    fault::FaultKind,
    ops::{Arg, Body, Context, Emitter, Flow, Kind, Lowered, MOST_MATRIX_ITEMS, Op, handler, required, unsupported},
    simd::Simd,
    vector::small_float::format_of,
    wave::{LANES, Row, RowId, Wave},
};

#[inline(always)]
fn copy_addends(to: &mut [Row; MOST_MATRIX_ITEMS], wave: &Wave, c: Arg, items: usize) {
    for (item, row) in (0..).zip(&mut to[..items]) {
        *row = match c {
            Arg::Row(first) => *wave.row(first + item),
            Arg::Scalar(value) => Row([wave.read(value); LANES]),
        };
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sum {
    I32,
    F32,
    F64,
}

/// One matrix instruction.
struct Product {
    shape: MatrixShape,
    sum: Sum,
    a: Input,
    b: Input,
    c: Arg,
    dst: RowId,
    /// The register that says which elements of a sparse A are stored, and the first bit that counts.
    indices: Option<(RowId, u32)>,
    /// For the f64 forms: A, B and C.
    negated: [bool; 3],
    flushes_result: bool,
    /// The hardware's way of summing, if that is wanted, and how many products it takes at a time.
    model: Option<(MatrixSums, usize)>,
    plan: Option<Plan>,
}

impl Product {
    fn result_dwords(&self) -> u8 {
        if self.sum == Sum::F64 { 2 } else { 1 }
    }

    /// The steps in the order in which they are summed. Pairs of 16-bit elements go odd first, as `vdpbf16ps` takes them.
    fn steps(&self) -> impl Iterator<Item = usize> {
        let flip = usize::from(self.a.bits() == 16 && self.model.is_none());
        (0..self.shape.depth).map(move |k| k ^ flip)
    }

    /// The product in tiles, unless it is one of those that go element by element.
    fn tiled(&self) -> Option<tiles::Shape> {
        let shape = &self.shape;
        if shape.size < 16 || shape.is_sparse || self.sum == Sum::F64 || self.model.is_some() {
            return None;
        }
        let starts = || (0..shape.size).step_by(16);
        let tile = |block, row, column| Tile {
            a_lane: shape.input(block, row, 0, self.a.bits()).lane,
            b_lane: shape.input(block, column, 0, self.b.bits()).lane,
            quads: [0, 4, 8, 12]
                .map(|below| shape.result(block, row + below, column))
                .map(|at| at.item * LANES + at.lane),
        };
        let bands = (0..shape.blocks).flat_map(|block| starts().map(move |row| (block, row)));
        let step = |k| {
            [&self.a, &self.b]
                .map(|input| shape.input(0, 0, k, input.bits()))
                .map(|at| (at.item * LANES + at.lane) as u16)
        };
        Some(tiles::Shape {
            layout: if shape.size == 32 { Layout::Paired } else { Layout::Single },
            tiles: bands.flat_map(|(block, row)| starts().map(move |column| tile(block, row, column))).collect(),
            steps: self.steps().map(step).collect(),
            items: shape.result_items(),
        })
    }

    /// Flushes the sums, or turns them into integers and adds C.
    #[inline(always)]
    fn finish(&self, wave: &mut Wave, addends: &[Row]) {
        for (item, c) in (0..).zip(addends) {
            let row = wave.row_mut(self.dst + item);
            for lane in 0..LANES {
                // A sum of 64 products of bytes is below 2^22, so adding this puts it in the low bits, exactly.
                const ROUNDER: f32 = (3 << 22) as f32;
                let sum = f32::from_bits(row[lane]);
                let integer = (sum + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()).wrapping_add(c[lane]);
                let flushed = if sum.abs() < f32::MIN_POSITIVE { row[lane] & 1 << 31 } else { row[lane] };
                row[lane] = if self.sum == Sum::I32 { integer } else { flushed };
            }
        }
    }
}

struct Multiply;

impl Body for Multiply {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        let product: &Product = op.detail();
        if let Some(plan) = &product.plan
            && plan.run_in_pairs::<V>(wave, cx.matrix)
        {
            return Flow::Next;
        }
        if product.sum != Sum::F64 {
            product.a.widen::<V>(wave, &mut cx.matrix.a);
            product.b.widen::<V>(wave, &mut cx.matrix.b);
        }
        match &product.plan {
            Some(plan) if input::scale(product, wave, cx.matrix) => {
                if product.sum == Sum::I32 {
                    copy_addends(&mut cx.matrix.integers, wave, product.c, product.shape.result_items());
                }
                plan.run::<V>(wave, cx.matrix);
                if product.sum == Sum::I32 || product.flushes_result {
                    product.finish(wave, &cx.matrix.integers[..product.shape.result_items()]);
                }
            }
            _ => general::run(product, wave, cx.matrix),
        }
        Flow::Next
    }
}

pub(crate) fn lower(e: &mut Emitter, inst: &Inst, shape: MatrixShape) -> Lowered {
    match shape {
        MatrixShape { is_wmma: false, .. } => lower_mfma(e, inst, shape),
        MatrixShape { is_sparse: false, .. } => wmma::lower(e, inst, shape),
        _ => swmmac::lower(e, inst, shape),
    }
}

fn lower_mfma(e: &mut Emitter, inst: &Inst, shape: MatrixShape) -> Lowered {
    let [cbsz, abid, blgp] =
        [Field::Cbsz, Field::Abid, Field::Blgp].map(|field| inst.field(field).unwrap_or(0) as usize);
    let illegal = |what: &str| FaultKind::IllegalInstruction(format!("{what} in `{inst}`"));
    let sum = match shape.result {
        Element::I32 => Sum::I32,
        Element::F64 => Sum::F64,
        _ => Sum::F32,
    };
    let picks_formats = shape.inputs[0] == Element::F8f6f4;
    let input = |e: &Emitter, index: usize, role: Role, code: usize| {
        let element = if picks_formats {
            *Element::F8F6F4.get(code).ok_or_else(|| illegal("an unknown format"))?
        } else {
            shape.inputs[index]
        };
        let format = match element {
            Element::I8 => None,
            _ => Some(format_of(element, e.info).ok_or_else(|| unsupported(inst))?),
        };
        let items = shape.input_items() / if shape.is_sparse && index == 0 { 2 } else { 1 };
        let mut input = Input::new(format, items);
        input.rows = e.rows_of(inst, role, input.dwords() as u8)?;
        input.truncates = element == Element::Xf32;
        input.flushes = match format {
            Some(Format::F32) => e.mode.flushes_inputs(Format::F32) && !input.truncates,
            _ => input.bits() == 16 && e.info.dot_flushes_denormals,
        };
        Ok::<_, FaultKind>(input)
    };
    let mut a = input(e, 0, Role::Src0, cbsz)?;
    let mut b = input(e, 1, Role::Src1, blgp)?;
    if !picks_formats && !shape.is_sparse && sum != Sum::F64 {
        if 1 << cbsz > shape.blocks || cbsz > 0 && abid >= 1 << cbsz {
            return Err(illegal("a broadcast of a block that does not exist"));
        }
        a.broadcast_block(shape.size, cbsz, abid);
        b.permute_groups(blgp);
    }
    for (index, (input, role)) in [(&mut a, Role::ScaleA), (&mut b, Role::ScaleB)].into_iter().enumerate() {
        let Some(operand) = inst.operand(role) else { continue };
        let bit = |field| inst.field(field).unwrap_or(0) as u32 >> index & 1;
        let source = e.source(operand, Kind::F32)?;
        let byte = bit(Field::OpSel) + 2 * bit(Field::OpSelHi);
        // Of an inline float, the exponent counts.
        let is_float = matches!(operand.value, Value::Float(_));
        input.scale = Some((source, if is_float { 23 } else { 8 * byte }));
    }

    let result_dwords = if sum == Sum::F64 { 2 } else { 1 };
    let registers = (shape.result_items() * result_dwords) as u8;
    let dst = e.rows_of(inst, Role::Dst, registers)?;
    let third = required(inst, Role::Src2)?;
    let c = match e.source(third, if sum == Sum::F64 { Kind::F64 } else { Kind::F32 }) {
        _ if shape.is_sparse => Arg::Row(dst),
        Ok(Arg::Row(_)) => Arg::Row(e.rows(third, registers)?),
        other => other?,
    };
    let index_bits = 2 * a.items;
    let set = if cbsz & 3 == 0 { abid % (32 / index_bits).max(1) } else { 0 };
    let is_modelled = e.has_exact_sums() && !shape.is_sparse && sum == Sum::F32 && (a.bits() < 32 || a.truncates);
    let model = e.info.matrix_sums.filter(|_| is_modelled).map(|sums| match sums {
        MatrixSums::Pairwise => (sums, a.items),
        MatrixSums::Aligned => (sums, 128 / a.bits()),
    });
    let mut product = Product {
        model,
        shape,
        sum,
        c,
        dst,
        indices: shape.is_sparse.then(|| e.rows(third, 1).map(|row| (row, (set * index_bits) as u32))).transpose()?,
        negated: [0, 1, 2].map(|bit| sum == Sum::F64 && blgp >> bit & 1 != 0),
        flushes_result: a.flushes && a.bits() == 16,
        plan: None,
        a,
        b,
    };
    let addend = if sum == Sum::I32 { Arg::constant(0) } else { c };
    product.plan = product.tiled().map(|shape| Plan::new(shape, [&product.a, &product.b], addend, dst, e.level));
    let work = shape.size * shape.size * shape.depth * shape.blocks;
    e.charge((work / if product.plan.is_some() { 128 } else { 2 }) as u32);
    e.push(Op::new(handler::<Multiply>(e.level)).with_detail(product));
    Ok(())
}
