//! Matrix instructions.
//!
//! Each result is C plus a chain of fused multiply-adds in a fixed order, the same on every host. For FP4 by FP4,
//! each link is the exact sum of a block of 32 products. Hardware sums in wider groups, so its last bits differ for inputs narrower than f32, unless exact sums are asked for.
//! EXEC is ignored, as in hardware.

mod deep;
mod deep_operand;
mod doubles;
mod general;
mod input;
mod nibbles;
mod pairs;
mod small;
mod sparse;
mod stepwise;
mod swmmac;
mod tiles;
mod wmma;

use input::Input;
use tiles::{Layout, Plan, Tile};
use wavetank_isa::{Element, Field, Inst, MatrixShape, MatrixSums, Role, Value, WmmaLayout};
use wavetank_num::Format;

use crate::{
    bits::flushed_f32,
    fault::FaultKind,
    ops::{Arg, Body, Context, Emitter, Flow, Kind, Lowered, MOST_MATRIX_ITEMS, Op, handler, required, unsupported},
    simd::Simd,
    vector::small_float::format_of,
    wave::{LANES, Row, RowId, Wave},
};

#[inline(always)]
fn copy_addends(to: &mut [Row; MOST_MATRIX_ITEMS], wave: &Wave, c: Arg, items: usize) {
    for (item, row) in (0..).zip(&mut to[..items]) {
        *row = if let Arg::Row(first) = c { *wave.row(first + item) } else { c.row(wave) };
    }
}

/// Turns the sums of products in the rows from `dst` on into integers, and adds C.
#[inline(always)]
fn add_integers<V: Simd>(wave: &mut Wave, dst: RowId, addends: &[Row]) {
    // No sum of products of bytes reaches 2^22, so adding this puts it in the low bits, exactly.
    const ROUNDER: f32 = (3 << 22) as f32;
    for (row, c) in (dst..).zip(addends) {
        let row = wave.row_mut(row);
        for lane in 0..V::LANES {
            let sum = (f32::from_bits(row[lane]) + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits());
            row[lane] = sum.wrapping_add(c[lane]);
        }
    }
}

/// How a product is computed.
enum Method {
    Tiles(Plan),
    /// FP4 by FP4.
    Nibbles(Plan),
    Sparse(sparse::Steps),
    /// Sixteen blocks of 4 by 4.
    Small,
    Doubles,
    /// Element by element.
    General,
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
    method: Method,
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

    /// What the sums start from. Integers are summed as floats from zero, and C is added afterwards.
    fn start(&self) -> Arg {
        if self.sum == Sum::I32 { Arg::constant(0) } else { self.c }
    }

    fn best_method(&self, e: &Emitter) -> Method {
        let plan = || Plan::new(self.tiled(), [&self.a, &self.b], self.start(), self.dst, e.level);
        match self.shape {
            _ if self.model.is_some() || !e.has_fast_paths() => Method::General,
            _ if self.sum == Sum::F64 => Method::Doubles,
            MatrixShape { is_sparse: true, .. } => Method::Sparse(sparse::Steps::of(self)),
            MatrixShape { size: 4, .. } => Method::Small,
            _ if self.sums_by_blocks() => Method::Nibbles(plan()),
            _ => Method::Tiles(plan()),
        }
    }

    fn sums_by_blocks(&self) -> bool {
        self.a.format() == Some(Format::E2M1) && self.b.format() == Some(Format::E2M1)
    }

    fn tiled(&self) -> tiles::Shape {
        let shape = &self.shape;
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
        tiles::Shape {
            layout: if shape.size == 32 { Layout::Paired } else { Layout::Single },
            tiles: bands.flat_map(|(block, row)| starts().map(move |column| tile(block, row, column))).collect(),
            steps: self.steps().map(step).collect(),
            items: shape.result_items(),
        }
    }

    #[inline(always)]
    fn flush_result(&self, wave: &mut Wave) {
        for row in (self.dst..).take(self.shape.result_items()) {
            for bits in &mut wave.row_mut(row).0 {
                *bits = flushed_f32(*bits);
            }
        }
    }
}

struct Multiply;

impl Body for Multiply {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        let product: &Product = op.detail();
        let workspace = &mut *cx.matrix;
        let is_done = match &product.method {
            Method::Tiles(plan) => plan.run_in_pairs::<V>(wave, workspace),
            Method::Nibbles(plan) => nibbles::run::<V>(product, plan, wave, workspace),
            _ => false,
        };
        if is_done {
            return Flow::Next;
        }
        if product.sum != Sum::F64 {
            product.a.widen::<V>(wave, &mut workspace.a);
            product.b.widen::<V>(wave, &mut workspace.b);
        }
        let integers = if product.sum == Sum::I32 { product.shape.result_items() } else { 0 };
        copy_addends(&mut workspace.integers, wave, product.c, integers);
        match &product.method {
            Method::Tiles(plan) if input::scale::<V>(product, wave, workspace) => plan.run::<V>(wave, workspace),
            Method::Sparse(steps) => sparse::run::<V>(product, steps, wave, workspace),
            Method::Small => small::run::<V>(product, wave, workspace),
            Method::Doubles => doubles::run(product, wave),
            Method::Tiles(_) | Method::Nibbles(_) | Method::General => {
                general::run(product, wave, workspace);
                return Flow::Next;
            }
        }
        if product.sum == Sum::I32 {
            add_integers::<V>(wave, product.dst, &workspace.integers[..integers]);
        } else if product.flushes_result {
            product.flush_result(wave);
        }
        Flow::Next
    }
}

pub(crate) fn lower(e: &mut Emitter, inst: &Inst, shape: MatrixShape) -> Lowered {
    match shape {
        MatrixShape { is_wmma: false, .. } => lower_mfma(e, inst, shape),
        _ if e.info.wmma_layout == Some(WmmaLayout::Runs) => deep::lower(e, inst, shape),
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
        let factor = match element {
            Element::I8 => wmma::Element::Integer { bits: 8, signed: true },
            _ => wmma::Element::Float(format_of(element, e.info).ok_or_else(|| unsupported(inst))?),
        };
        let items = shape.input_items() / if shape.is_sparse && index == 0 { 2 } else { 1 };
        let mut input = Input::new(factor, items);
        input.rows = e.rows_of(inst, role, input.dwords() as u8)?;
        input.truncates = element == Element::Xf32;
        input.flushes = match input.format() {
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
        method: Method::General,
        a,
        b,
    };
    product.method = product.best_method(e);
    let work = shape.size * shape.size * shape.depth * shape.blocks;
    e.charge((work / if product.model.is_some() { 2 } else { 128 }) as u32);
    e.push(Op::new(handler::<Multiply>(e.level)).with_detail(product));
    Ok(())
}
