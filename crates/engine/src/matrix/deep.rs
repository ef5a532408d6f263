//! CDNA5's matrix instructions: 16 by 16 results, over as many as 128 steps, which can be sparse or have block scales.
//!
//! A and B are widened to f32 with their scales folded in, and each result is then C plus a chain of multiply-adds in
//! the order of the steps. FP4 by FP4 is summed exactly for each block, as in `nibbles`. Scales that are too extreme to
//! be folded in send the product to a slow path in f64.

use wavetank_isa::{Field, Inst, MatrixShape, Role, Value};
use wavetank_num::{Format, Overflow, Rounding, bf16_from_f32, f16_from_f32};

use super::{
    deep_operand::{Factor, MOST_STEPS, Scales, Steps},
    input::AsHalves,
    nibbles::{DOUBLED, RAISE},
    wmma::{Element, Line, Place, SIZE},
};
use crate::{
    bits::EACH_BYTE,
    fault::FaultKind,
    ops::{Arg, Body, Context, Emitter, Flow, Kind, Lowered, MOST_MATRIX_ITEMS, Op, handler, required, unsupported},
    simd::Simd,
    vector::small_float::format_of,
    wave::{Row, RowId, Wave},
};

/// A line for each row of a result.
type Tile = [Line; SIZE];

const MOST_BLOCKS: usize = 8;

fn as_steps(rows: &mut [Row; MOST_MATRIX_ITEMS]) -> &mut Steps {
    // SAFETY: both are the same number of dwords and nothing else, and rows are aligned more strictly.
    unsafe { &mut *std::ptr::from_mut(rows).cast() }
}

const _: () = assert!(size_of::<Steps>() == size_of::<[Row; MOST_MATRIX_ITEMS]>());

/// Where a row of C or D lies.
#[inline(always)]
fn place_of(row: usize, bits: u32) -> Place {
    Place::new(row / 8, row % 8, bits)
}

/// One tile of 16 rows.
struct Product {
    a: Factor,
    b: Factor,
    /// For a sparse A, two bits for each stored step, which place it among four.
    indices: Option<RowId>,
    c: Arg,
    addend: Element,
    /// The sign bit of an f32 that `abs` clears, and that `neg` flips.
    c_signs: [u32; 2],
    dst: RowId,
    result: Element,
    saturates: bool,
}

impl Product {
    /// C, as f32 or as integers.
    #[inline(always)]
    fn read_addends<V: Simd>(&self, wave: &Wave, tile: &mut Tile) {
        match self.c {
            Arg::Row(first) if self.addend.bits() == 32 => {
                for (row, line) in tile.iter_mut().enumerate() {
                    V::load(wave.row(first + row as RowId % 8).chunk(row / 8)).store(line);
                }
            }
            Arg::Row(first) => {
                for (row, line) in tile.iter_mut().enumerate() {
                    let place = place_of(row, 16);
                    *line = self.addend.read(wave.row(first + place.register).chunk(place.chunk), place.shift);
                }
            }
            Arg::Scalar(value) => tile.fill(self.addend.read(&[wave.read(value); SIZE], 0)),
        }
        if self.c_signs != [0; 2] {
            tile.as_flattened_mut().iter_mut().for_each(|c| *c = *c & !self.c_signs[0] ^ self.c_signs[1]);
        }
    }

    #[inline(always)]
    fn write<V: Simd>(&self, wave: &mut Wave, tile: &Tile) {
        let format = match self.result {
            Element::Float(format @ (Format::F16 | Format::BF16)) => format,
            result => {
                for (row, line) in tile.iter().enumerate() {
                    let line =
                        if matches!(result, Element::Float(_)) { V::load(line).canonical() } else { V::load(line) };
                    line.store(wave.row_mut(self.dst + row as RowId % 8).chunk_mut(row / 8));
                }
                return;
            }
        };
        for (row, line) in tile.iter().enumerate() {
            let mut halves = Line::default();
            V::load(line).canonical().store(&mut halves);
            for half in &mut halves {
                let sum = f32::from_bits(*half);
                *half = match format {
                    _ if self.saturates => format.encode(sum.into(), Rounding::NearestEven, Overflow::Saturate) as u32,
                    Format::F16 => f16_from_f32(sum),
                    _ => bf16_from_f32(sum),
                };
            }
            let place = place_of(row, 16);
            self.result.write_bits(
                wave.row_mut(self.dst + place.register).chunk_mut(place.chunk),
                place.shift,
                &halves,
            );
        }
    }

    #[inline(always)]
    fn add_dense<V: Simd>(&self, a: &Steps, b: &Steps, tile: &mut Tile) {
        let height = 4 * V::QUADS;
        for first in (0..SIZE).step_by(height) {
            let mut sums = [V::splat(0); SIZE];
            for row in 0..height {
                sums[row] = V::load(&tile[first + row]);
            }
            for (a, b) in a.iter().zip(b).take(self.a.steps) {
                let across = V::load(b);
                for row in 0..height {
                    sums[row] = V::splat(a[first + row]).fma(across, sums[row]);
                }
            }
            for row in 0..height {
                sums[row].store(&mut tile[first + row]);
            }
        }
    }

    /// Each two items of A stand for the four of B that are at the same place in the same half of the wave.
    #[inline(always)]
    fn add_sparse<V: Simd>(&self, wave: &Wave, indices: RowId, a: &Steps, b: &Steps, tile: &mut Tile) {
        for (row, line) in tile.iter_mut().enumerate() {
            let mut sum = V::load(line);
            for item in 0..self.a.steps / 2 {
                for chunk in 0..2 {
                    let index = wave.row(indices + item as RowId / 16)[SIZE * chunk + row] >> (item % 16 * 2) & 3;
                    let across = &b[self.b.step(chunk, item / 2 * 4 + index as usize) % MOST_STEPS];
                    sum = V::splat(a[self.a.step(chunk, item) % MOST_STEPS][row]).fma(V::load(across), sum);
                }
            }
            sum.store(line);
        }
    }

    /// For scales of any size. `a` and `b` are without them.
    #[cold]
    fn add_in_doubles(&self, wave: &Wave, a: &Steps, b: &Steps, tile: &mut Tile) {
        let Some((a_scales, b_scales)) = self.a.scales.zip(self.b.scales) else { return };
        let value = |bits: u32| f64::from(f32::from_bits(bits));
        for (row, line) in tile.iter_mut().enumerate() {
            for (column, c) in line.iter_mut().enumerate() {
                let mut sum = value(*c);
                for block in 0..self.a.steps / a_scales.block {
                    let steps = block * a_scales.block..(block + 1) * a_scales.block;
                    let products: f64 = steps.map(|step| value(a[step][row]) * value(b[step][column])).sum();
                    sum += products * a_scales.exact(wave, block, row) * b_scales.exact(wave, block, column);
                }
                *c = (sum as f32).to_bits();
            }
        }
    }

    /// FP4 by FP4, where `a` and `b` hold bytes. Says whether the scales allowed it. If not, `tile` is as it was.
    #[inline(always)]
    fn add_nibbles<V: Simd>(&self, wave: &Wave, a: &mut Steps, b: &mut Steps, tile: &mut Tile) -> bool {
        let block_steps = self.a.scales.map_or(32, |scales| scales.block);
        let blocks = MOST_STEPS / block_steps;
        let lines_per_block = block_steps / 4;
        // Each is half of a scale, since the elements are doubled.
        let mut factors = [[[0.5f32.to_bits(); SIZE]; MOST_BLOCKS]; 2];
        let tables = [DOUBLED.map(|value| (value + RAISE) as u8), bytemuck::cast(DOUBLED)];
        for (((factor, lines), factors), table) in
            [&self.a, &self.b].into_iter().zip([&mut *a, &mut *b]).zip(&mut factors).zip(tables)
        {
            let mut used = [0; MOST_BLOCKS];
            for register in 0..8 {
                for chunk in 0..2 {
                    let codes = V::load(wave.row(factor.rows + register as RowId).chunk(chunk));
                    let step = factor.step(chunk, 8 * register);
                    let [low, high] = codes.look_up_nibbles(table);
                    low.store(&mut lines[step / 4]);
                    high.store(&mut lines[step / 4 + 1]);
                    used[step >> block_steps.ilog2()] |= !codes.equal(V::splat(0));
                }
            }
            let Some(scales) = factor.scales else { continue };
            for (block, halves) in factors[..blocks].iter_mut().enumerate() {
                let (whole, extreme) = scales.factors::<V>(wave, block);
                if extreme & used[block] != 0 {
                    return false;
                }
                V::load(&whole).mul(V::load(halves)).store(halves);
            }
        }
        let [row_factors, column_factors] = &factors;
        for (block, (row_factors, column_factors)) in row_factors.iter().zip(column_factors).enumerate().take(blocks) {
            let lines = block * lines_per_block..(block + 1) * lines_per_block;
            let mut excess = V::splat(0);
            for line in &b[lines.clone()] {
                excess = excess.add_halves(V::splat(EACH_BYTE * RAISE as u32).dot_bytes(V::load(line)));
            }
            let start = excess.xor(V::splat(u32::MAX)).add_halves(V::splat(0x0001_0001));
            for first in (0..SIZE).step_by(4) {
                let mut dots = [start; 4];
                for (a, b) in a[lines.clone()].iter().zip(&b[lines.clone()]) {
                    let across = V::load(b);
                    for (row, dot) in dots.iter_mut().enumerate() {
                        *dot = dot.add_halves(V::splat(a[first + row]).dot_bytes(across));
                    }
                }
                for (row, dot) in (first..).zip(dots) {
                    let scaled = dot.halves_summed().mul(V::splat(row_factors[row]));
                    scaled.fma(V::load(column_factors), V::load(&tile[row])).store(&mut tile[row]);
                }
            }
        }
        true
    }

    #[inline(always)]
    fn compute<V: Simd>(&self, wave: &Wave, a: &mut Steps, b: &mut Steps, tile: &mut Tile) {
        const FP4: Element = Element::Float(Format::E2M1);
        self.read_addends::<V>(wave, tile);
        let is_nibbles = self.a.element == FP4 && self.b.element == FP4;
        if is_nibbles && self.add_nibbles::<V>(wave, a, b, tile) {
            return;
        }
        let mut is_folded = !is_nibbles;
        for (factor, steps) in [(&self.a, &mut *a), (&self.b, &mut *b)] {
            factor.widen::<V>(wave, steps);
            is_folded = is_folded && factor.scale::<V>(wave, steps);
        }
        if !is_folded {
            return self.compute_slowly(wave, a, b, tile);
        }
        // Sums of products of bytes are few enough to be exact in f32.
        let integers = matches!(self.result, Element::Integer { .. }).then(|| std::mem::take(tile));
        match self.indices {
            Some(indices) => self.add_sparse::<V>(wave, indices, a, b, tile),
            None => self.add_dense::<V>(a, b, tile),
        }
        if let Some(addends) = &integers {
            for (sum, &c) in tile.as_flattened_mut().iter_mut().zip(addends.as_flattened()) {
                let products = f32::from_bits(*sum) as i32;
                *sum = if self.saturates { products.saturating_add(c as i32) } else { products.wrapping_add(c as i32) }
                    as u32;
            }
        }
    }

    #[inline(never)]
    fn compute_slowly(&self, wave: &Wave, a: &mut Steps, b: &mut Steps, tile: &mut Tile) {
        self.a.widen::<crate::simd::Portable>(wave, a);
        self.b.widen::<crate::simd::Portable>(wave, b);
        self.add_in_doubles(wave, a, b, tile);
    }
}

struct Multiply;

impl Body for Multiply {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        let products: &Vec<Product> = op.detail();
        let workspace = &mut *cx.matrix;
        let tiles = as_steps(&mut workspace.c).as_chunks_mut().0;
        // The result can overlap the operands, so nothing is written until all is computed.
        for (product, tile) in products.iter().zip(&mut *tiles) {
            product.compute::<V>(wave, as_steps(&mut workspace.a), as_steps(&mut workspace.b), tile);
        }
        for (product, tile) in products.iter().zip(tiles) {
            product.write::<V>(wave, tile);
        }
        Flow::Next
    }
}

/// The roles and fields of A, and of B.
struct Side {
    data: Role,
    format: Field,
    scales: Role,
    scale_row: Field,
    scale_format: Field,
}

const SIDES: [Side; 2] = [
    Side {
        data: Role::Src0,
        format: Field::Cbsz,
        scales: Role::ScaleA,
        scale_row: Field::ScaleRowA,
        scale_format: Field::ScaleFormatA,
    },
    Side {
        data: Role::Src1,
        format: Field::Blgp,
        scales: Role::ScaleB,
        scale_row: Field::ScaleRowB,
        scale_format: Field::ScaleFormatB,
    },
];

fn field(inst: &Inst, field: Field) -> usize {
    inst.field(field).unwrap_or(0) as usize
}

fn scales(e: &mut Emitter, inst: &Inst, shape: &MatrixShape, side: &Side) -> Lowered<Option<Scales>> {
    const ONE: u32 = 127;
    let Some(operand) = inst.operand(side.scales) else { return Ok(None) };
    let format = [None, Some(Format::E5M3), Some(Format::E4M3)][field(inst, side.scale_format) % 3];
    let is_absent = operand.value == Value::Int(0);
    Ok(Some(Scales {
        source: match operand.dwords {
            _ if is_absent => Arg::constant(ONE),
            2 => e.source(operand, Kind::Uint64)?,
            _ => e.source(operand, Kind::Int32)?,
        },
        chunk: field(inst, side.scale_row),
        format: format.filter(|_| !is_absent),
        block: if shape.has_short_blocks { 16 } else { 32 },
    }))
}

fn factor(e: &mut Emitter, inst: &Inst, shape: &MatrixShape, index: usize) -> Lowered<Factor> {
    use wavetank_isa::Element::{F8f6f4, Iu8};
    let side = &SIDES[index];
    let float = |element| format_of(element, e.info).map(Element::Float).ok_or_else(|| unsupported(inst));
    let element = match shape.inputs[index] {
        Iu8 => Element::Integer { bits: 8, signed: field(inst, Field::NegLo) >> index & 1 != 0 },
        F8f6f4 => float(wavetank_isa::Element::F8F6F4[field(inst, side.format)])?,
        given => float(given)?,
    };
    let is_a = index == 0;
    let mut factor = Factor {
        rows: 0,
        element,
        steps: if shape.is_sparse && is_a { shape.depth / 2 } else { shape.depth },
        run: shape.run_length(element.bits() as usize, !is_a),
        scales: scales(e, inst, shape, side)?,
        as_halves: AsHalves::of(element),
    };
    let tiles = if is_a { shape.blocks as u8 } else { 1 };
    factor.rows = e.rows_of(inst, side.data, factor.dwords() * tiles)?;
    Ok(factor)
}

pub(super) fn lower(e: &mut Emitter, inst: &Inst, shape: MatrixShape) -> Lowered {
    let a = factor(e, inst, &shape, 0)?;
    let b = factor(e, inst, &shape, 1)?;
    let (addend, kind) = match format_of(shape.result, e.info) {
        None => (Element::Integer { bits: 32, signed: true }, Kind::Int32),
        Some(Format::F16) => (Element::Float(Format::F16), Kind::F16),
        Some(Format::BF16) => (Element::Float(Format::BF16), Kind::Bf16),
        Some(format) => (Element::Float(format), Kind::F32),
    };
    let is_integer = kind == Kind::Int32;
    let [neg_lo, neg_hi] = [Field::NegLo, Field::NegHi].map(|negated| field(inst, negated));
    if !is_integer && (neg_lo | neg_hi) & 3 != 0 {
        return Err(FaultKind::Unsupported(format!("negating A or B, which the manual forbids, in `{inst}`")));
    }
    let result = if shape.narrows_result { Element::Float(Format::BF16) } else { addend };
    let tiles = shape.blocks as u8;
    let addend_dwords = addend.bits() as u8 / 4;
    let result_dwords = result.bits() as u8 / 4;
    let third = required(inst, if shape.is_sparse { Role::Dst } else { Role::Src2 })?;
    let c = match e.source(third, kind)? {
        Arg::Row(_) => Arg::Row(e.rows(third, addend_dwords * tiles)?),
        constant => constant,
    };
    let dst = e.rows_of(inst, Role::Dst, result_dwords * tiles)?;
    if field(inst, Field::IndexKey) != 0 {
        return Err(FaultKind::Unsupported(format!("the index_key, for which the manual has no meaning, in `{inst}`")));
    }
    let indices = shape.is_sparse.then(|| e.rows_of(inst, Role::Src2, a.steps as u8 / 32)).transpose()?;
    let saturates = field(inst, Field::Clamp) != 0 || e.mode.saturates();
    let product = |tile: RowId| Product {
        // The second tile's scales are in the upper half of the wave.
        a: Factor {
            rows: a.rows + tile * RowId::from(a.dwords()),
            scales: a.scales.map(|scales| if tiles > 1 { Scales { chunk: tile.into(), ..scales } } else { scales }),
            ..a
        },
        b,
        indices,
        c: if let Arg::Row(first) = c { Arg::Row(first + tile * RowId::from(addend_dwords)) } else { c },
        addend,
        c_signs: [neg_hi, neg_lo].map(|negated| u32::from(negated & 4 != 0 && !is_integer) << 31),
        dst: dst + tile * RowId::from(result_dwords),
        result,
        saturates,
    };
    let products: Vec<Product> = (0..tiles.into()).map(product).collect();
    e.charge(4 * (shape.depth * shape.blocks) as u32);
    e.push(Op::new(handler::<Multiply>(e.level)).with_detail(products));
    Ok(())
}
