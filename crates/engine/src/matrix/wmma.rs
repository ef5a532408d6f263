//! RDNA's dense matrix instructions. In every layout, a group of 16 lanes holds one column of A, or one row of B or C.

use wavetank_isa::{Field, Inst, MatrixShape, Role, WmmaLayout};
use wavetank_num::{Format, Widening, bf16_from_f32, f16_from_f32, f16_to_f32};

use super::{
    Input, add_integers, copy_addends,
    stepwise::Stepwise,
    tiles::{Layout, Plan, Shape, Tile},
};
use crate::{
    fault::FaultKind,
    ops::{Arg, Body, Context, Emitter, Flow, Kind, Lowered, Op, handler, hot_handler, required, unsupported},
    simd::{Portable, Simd},
    vector::small_float::format_of,
    wave::{LANES, RowId, Wave},
};

pub(super) const SIZE: usize = 16;

pub(super) type Line = [u32; SIZE];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Element {
    Float(Format),
    Integer { bits: u32, signed: bool },
}

impl Element {
    pub fn bits(self) -> u32 {
        match self {
            Self::Float(format) => format.bits(),
            Self::Integer { bits, .. } => bits,
        }
    }

    /// The elements at bit `shift` of `words`, as f32.
    #[inline(always)]
    pub fn widen<V: Simd>(self, words: &Line, shift: u32, line: &mut Line) {
        let pairs = line.iter_mut().zip(words);
        match self {
            Self::Float(Format::F16) => V::load(words).widen_f16()[shift as usize / 16 % 2].store(line),
            Self::Float(Format::BF16) => pairs.for_each(|(value, word)| *value = word >> shift << 16),
            Self::Float(format) => {
                let widening = Widening::from(format);
                for (value, word) in pairs {
                    *value = widening.apply(word >> shift);
                }
            }
            Self::Integer { bits, signed } => {
                let sign = i32::from(signed) << (bits - 1);
                for (value, word) in pairs {
                    *value = ((((word >> shift & ((1 << bits) - 1)) as i32 ^ sign) - sign) as f32).to_bits();
                }
            }
        }
    }

    /// Elements of a result as f32, or as they are if they are integers.
    #[inline(always)]
    pub fn read(self, words: &Line, shift: u32) -> Line {
        let mut line = *words;
        match self {
            Self::Float(Format::F16) => line.iter_mut().for_each(|c| *c = f16_to_f32(*c >> shift).to_bits()),
            Self::Float(Format::BF16) => line.iter_mut().for_each(|c| *c = *c >> shift << 16),
            _ => {}
        }
        line
    }

    #[inline(always)]
    pub fn write(self, words: &mut Line, shift: u32, line: &Line) {
        let Self::Float(format @ (Format::F16 | Format::BF16)) = self else { return *words = *line };
        for (word, &sum) in words.iter_mut().zip(line) {
            let sum = f32::from_bits(sum);
            let half = if format == Format::F16 { f16_from_f32(sum) } else { bf16_from_f32(sum) };
            *word = *word & !(0xffff << shift) | half << shift;
        }
    }

    /// Writes elements that already have the result's format.
    pub fn write_bits(self, words: &mut Line, shift: u32, line: &Line) {
        let mask = u32::MAX >> (32 - self.bits()) << shift;
        words.iter_mut().zip(line).for_each(|(word, bits)| *word = *word & !mask | bits << shift);
    }

    /// For an integer result, turns sums of products, which are few enough to be exact in f32, into the result.
    #[inline(always)]
    pub fn add_integers(self, sums: &mut Line, addends: &Line) {
        for (sum, &c) in sums.iter_mut().zip(addends).filter(|_| !matches!(self, Self::Float(_))) {
            *sum = c.wrapping_add_signed(f32::from_bits(*sum) as i32);
        }
    }
}

/// Where 16 elements lie within an operand.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub register: RowId,
    pub chunk: usize,
    pub shift: u32,
}

impl Place {
    pub fn new(chunk: usize, item: usize, bits: u32) -> Self {
        let offset = item as u32 * bits;
        Self { register: (offset / 32) as RowId, chunk, shift: offset % 32 }
    }
}

struct Factor {
    rows: RowId,
    element: Element,
    /// The sign bits to flip, at even and at odd steps.
    flips: [u32; 2],
}

/// Eight or four rows of the result that share a group of lanes.
struct Band {
    /// The steps of A and B, if they differ from those of the band before.
    steps: Vec<Place>,
    /// Its steps in the order of K.
    ordered: Vec<Place>,
    rows: Vec<(usize, Place)>,
}

pub(super) struct WaveProduct {
    factors: [Factor; 2],
    signature: Signature,
    bands: Vec<Band>,
    c: Arg,
    dst: RowId,
    stepwise: Option<Stepwise>,
    /// The same product for the fast path, if it has no negation and a result of 32 bits.
    tiled: Option<([Input; 2], Plan)>,
}

impl WaveProduct {
    fn in_tiles(&self, e: &Emitter, items: usize) -> Option<([Input; 2], Plan)> {
        let is_plain = self.signature.c_signs == [0; 2] && self.factors.iter().all(|factor| factor.flips == [0; 2]);
        let is_replicated = !self.bands[1].steps.is_empty();
        if !is_plain
            || matches!(self.stepwise, Some(Stepwise::Floats(..)))
            || self.signature.result.bits() != 32
            || is_replicated && !e.is_wave32()
            || !e.has_fast_paths()
        {
            return None;
        }
        let bits = self.factors[0].element.bits();
        let item = |place: &Place| usize::from(place.register) * 32 / bits as usize + (place.shift / bits) as usize;
        let input = |factor: &Factor| {
            let mut input = Input::new(factor.element, self.bands[0].steps.iter().map(item).max()? + 1);
            input.rows = factor.rows;
            Some(input)
        };
        let inputs = [input(&self.factors[0])?, input(&self.factors[1])?];
        let dword = |&(_, place): &(usize, Place)| usize::from(place.register) * LANES + SIZE * place.chunk;
        let (layout, tiles) = if is_replicated {
            let tile = |(chunk, band): (usize, &Band)| Tile {
                a_lane: SIZE * chunk + band.rows[0].0,
                b_lane: SIZE * chunk,
                quads: [0, 4, 0, 4].map(|row| dword(&band.rows[row])),
            };
            (Layout::Alternate, self.bands.iter().enumerate().map(tile).collect())
        } else {
            let mut rows: Vec<_> = self.bands.iter().flat_map(|band| &band.rows).collect();
            rows.sort_by_key(|row| row.0);
            (Layout::Single, vec![Tile { a_lane: 0, b_lane: 0, quads: [0, 4, 8, 12].map(|row| dword(rows[row])) }])
        };
        let steps =
            self.bands[0].steps.iter().map(|place| [(item(place) * LANES + SIZE * place.chunk) as u16; 2]).collect();
        let start = if self.is_integer() { Arg::constant(0) } else { self.c };
        let plan = Plan::new(Shape { layout, tiles, steps, items }, inputs.each_ref(), start, self.dst, e.level);
        Some((inputs, plan))
    }

    fn is_integer(&self) -> bool {
        matches!(self.signature.result, Element::Integer { .. })
    }

    /// The hardware's steps, if they can make a difference to this run.
    #[inline(always)]
    fn needed_steps(&self, wave: &Wave) -> Option<Stepwise> {
        let stepwise = self.stepwise?;
        for (_, place) in self.rows() {
            if stepwise.matters(&self.addends(wave, place)) {
                return Some(stepwise);
            }
        }
        None
    }

    /// The bits of C's elements.
    #[inline(always)]
    fn addends(&self, wave: &Wave, place: Place) -> Line {
        match self.c {
            Arg::Row(first) => self.signature.addends(wave.row(first + place.register).chunk(place.chunk), place.shift),
            Arg::Scalar(value) => self.signature.addends(&[wave.read(value); SIZE], 0),
        }
    }

    #[inline(always)]
    fn rows(&self) -> impl Iterator<Item = (usize, Place)> {
        self.bands.iter().flat_map(|band| &band.rows).copied()
    }

    #[inline(never)]
    fn run_stepwise(&self, stepwise: Stepwise, wave: &mut Wave) {
        let mut sums = [Line::default(); SIZE];
        for band in &self.bands {
            let [a, b] = self.factors.each_ref().map(|factor| {
                let widened = |(k, place): (usize, &Place)| {
                    let words = wave.row(factor.rows + place.register).chunk(place.chunk);
                    let mut line = Line::default();
                    factor.element.widen::<Portable>(words, place.shift, &mut line);
                    line.map(|bits| f32::from_bits(bits ^ factor.flips[k % 2]))
                };
                band.ordered.iter().enumerate().map(widened).collect::<Vec<_>>()
            });
            let mut terms = Vec::new();
            for &(row, place) in &band.rows {
                for (column, c) in self.addends(wave, place).into_iter().enumerate() {
                    terms.clear();
                    terms.extend(a.iter().zip(&b).map(|(a, b)| [a[row], b[column]]));
                    sums[row][column] = stepwise.sum(c, &terms);
                }
            }
        }
        for (row, place) in self.rows() {
            let words = wave.row_mut(self.dst + place.register).chunk_mut(place.chunk);
            self.signature.result.write_bits(words, place.shift, &sums[row]);
        }
    }
}

struct MultiplyTiles;

impl Body for MultiplyTiles {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        let product: &WaveProduct = op.detail();
        let Some(([a, b], plan)) = &product.tiled else { unreachable!() };
        if let Some(stepwise) = product.needed_steps(wave) {
            product.run_stepwise(stepwise, wave);
        } else if !plan.run_in_pairs::<V>(wave, cx.matrix) {
            let integers = if product.is_integer() { plan.items() } else { 0 };
            copy_addends(&mut cx.matrix.integers, wave, product.c, integers);
            a.widen::<V>(wave, &mut cx.matrix.a);
            b.widen::<V>(wave, &mut cx.matrix.b);
            plan.run::<V>(wave, cx.matrix);
            add_integers::<V>(wave, product.dst, &cx.matrix.integers[..integers]);
        }
        Flow::Next
    }
}

struct Multiply;

impl Body for Multiply {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        let product: &WaveProduct = op.detail();
        if let Some(stepwise) = product.needed_steps(wave) {
            product.run_stepwise(stepwise, wave);
            return Flow::Next;
        }
        let Signature { depth, result, .. } = product.signature;
        let is_float = matches!(result, Element::Float(_));
        let workspace = &mut *cx.matrix;
        for band in &product.bands {
            for (factor, lines) in product.factors.iter().zip([&mut workspace.a, &mut workspace.b]) {
                for (k, (place, line)) in band.steps.iter().zip(lines).enumerate() {
                    let words = wave.row(factor.rows + place.register).chunk(place.chunk);
                    let line = line.chunk_mut(0);
                    factor.element.widen::<V>(words, place.shift, line);
                    V::load(line).xor(V::splat(factor.flips[(k + 1) % 2])).store(line);
                }
            }
            for rows in band.rows.as_chunks::<4>().0 {
                let mut sums = [V::splat(0); 4];
                for (sum, &(_, place)) in sums.iter_mut().zip(rows).filter(|_| is_float) {
                    *sum = V::load(&result.read(&product.addends(wave, place), 0));
                }
                for (a, b) in workspace.a.iter().zip(&workspace.b).take(depth) {
                    let across = V::load(b.chunk(0));
                    for (sum, &(row, _)) in sums.iter_mut().zip(rows) {
                        *sum = V::splat(a[row % SIZE]).fma(across, *sum);
                    }
                }
                for (sum, &(row, place)) in sums.into_iter().zip(rows) {
                    let line = workspace.c[row].chunk_mut(0);
                    sum.canonical().store(line);
                    if !is_float {
                        result.add_integers(line, &product.addends(wave, place));
                    }
                }
            }
        }
        for (row, place) in product.rows() {
            let words = wave.row_mut(product.dst + place.register).chunk_mut(place.chunk);
            result.write(words, place.shift, workspace.c[row].chunk(0));
        }
        Flow::Next
    }
}

/// The steps in the order in which they are summed, which is that of MFMA.
fn steps(depth: usize, bits: u32) -> impl Iterator<Item = usize> {
    (0..depth).map(move |k| k ^ usize::from(bits == 16))
}

/// Every group of lanes has its own copy of A and B, and the rows of the result go to the groups in turn.
fn replicated_layout(chunks: usize, depth: usize, bits: u32, result_shift: u32) -> Vec<Band> {
    let band = |chunk| Band {
        steps: steps(depth, bits).map(|k| Place::new(chunk, k, bits)).collect(),
        ordered: (0..depth).map(|k| Place::new(chunk, k, bits)).collect(),
        rows: (chunk..SIZE)
            .step_by(chunks)
            .map(|row| (row, Place { register: (row / chunks) as RowId, chunk, shift: result_shift }))
            .collect(),
    };
    (0..chunks).map(band).collect()
}

/// The groups of lanes divide the steps and the rows. A and B agree on which step is where, so only the order of the
/// sum depends on that.
fn divided_layout(chunks: usize, depth: usize, bits: u32, result_bits: u32) -> Vec<Band> {
    let items = (depth / chunks).max(32 / bits as usize);
    let height = SIZE / chunks;
    // The groups take turns at runs of steps. Where four groups have one run each, the middle two change places.
    let run = if bits == 16 { 4 } else { items };
    let place_of_step = |k: usize| match k / run {
        turn if bits != 16 && depth / run == 4 => Place::new([0, 2, 1, 3][turn], k % run, bits),
        turn => Place::new(turn % chunks, turn / chunks * run + k % run, bits),
    };
    let band = |chunk: usize| Band {
        ordered: (0..depth).map(place_of_step).collect(),
        steps: steps(if chunk == 0 { depth } else { 0 }, bits)
            .map(|k| Place::new(k / items, k % items, bits))
            .collect(),
        rows: (0..height)
            .map(|item| (chunk % 2 * 8 + chunk / 2 * 4 + item, Place::new(chunk, item, result_bits)))
            .collect(),
    };
    (0..chunks).map(band).collect()
}

/// What a dense or a sparse instruction's shape and modifiers say.
#[derive(Clone, Copy)]
pub(super) struct Signature {
    pub depth: usize,
    pub factors: [Element; 2],
    /// For each factor, the sign bits to flip at even and at odd items.
    pub flips: [[u32; 2]; 2],
    pub result: Element,
    /// The sign bit of C that `abs` clears, and that `neg` flips.
    c_signs: [u32; 2],
}

impl Signature {
    /// The bits of the elements of C at bit `shift` of `words`.
    #[inline(always)]
    pub fn addends(&self, words: &Line, shift: u32) -> Line {
        let [cleared, flipped] = self.c_signs;
        let kept = u32::MAX >> (32 - self.result.bits()) & !cleared;
        let mut line = *words;
        line.iter_mut().for_each(|c| *c = *c >> shift & kept ^ flipped);
        line
    }

    pub fn of(e: &Emitter, inst: &Inst, shape: MatrixShape) -> Lowered<Self> {
        use wavetank_isa::Element::{I32, Iu4, Iu8};
        let [neg_lo, neg_hi] = [Field::NegLo, Field::NegHi].map(|field| inst.field(field).unwrap_or(0) as u32);
        let element = |given, index: usize| match given {
            I32 => Ok(Element::Integer { bits: 32, signed: true }),
            Iu8 | Iu4 => Ok(Element::Integer { bits: given.bits(), signed: neg_lo >> index & 1 != 0 }),
            _ => format_of(given, e.info).map(Element::Float).ok_or_else(|| unsupported(inst)),
        };
        let elements = [element(shape.inputs[0], 0)?, element(shape.inputs[1], 1)?];
        let result = element(shape.result, 2)?;
        let bits = elements[0].bits();
        // Only 16-bit factors and their C can be negated. For integers, two of the bits give the signs. C's bits have
        // no effect on narrower types: captures show that for floats, and rocBLAS's int8 GEMMs set `neg_lo` regardless.
        let [known_lo, known_hi] = match elements[0] {
            Element::Integer { .. } => [7, 0],
            _ if bits == 16 => [7, 7],
            _ => [4, 4],
        };
        if neg_lo & !known_lo != 0 || neg_hi & !known_hi != 0 {
            return Err(FaultKind::IllegalInstruction(format!("a reserved modifier in `{inst}`")));
        }
        let flips = [0, 1]
            .map(|index| [neg_lo, neg_hi].map(|negated| u32::from(bits == 16 && negated >> index & 1 != 0) << 31));
        let c_signs = [neg_hi, neg_lo].map(|field| u32::from(bits == 16 && field & 4 != 0) << (result.bits() - 1));
        Ok(Self { depth: shape.depth, factors: elements, flips, result, c_signs })
    }
}

pub(super) fn lower(e: &mut Emitter, inst: &Inst, shape: MatrixShape) -> Lowered {
    let signature = Signature::of(e, inst, shape)?;
    let Signature { depth, factors, flips, result, .. } = signature;
    let bits = factors[0].bits();
    let op_sel = inst.field(Field::OpSel).unwrap_or(0) as u32;
    let chunks = if e.is_wave32() { 2 } else { 4 };
    let bands = match e.info.wmma_layout {
        Some(WmmaLayout::Replicated) => {
            replicated_layout(chunks, depth, bits, if result.bits() == 16 { 4 * (op_sel & 4) } else { 0 })
        }
        _ => divided_layout(chunks, depth, bits, result.bits()),
    };
    let count =
        |places: &mut dyn Iterator<Item = Place>| places.map(|place| place.register as u8 + 1).max().unwrap_or(1);
    let input_dwords = count(&mut bands[0].steps.iter().copied());
    let result_dwords = count(&mut bands[0].rows.iter().map(|&(_, place)| place));
    let factor = |index: usize, role| {
        e.rows_of(inst, role, input_dwords).map(|rows| Factor { rows, element: factors[index], flips: flips[index] })
    };
    let factors = [factor(0, Role::Src0)?, factor(1, Role::Src1)?];
    let third = required(inst, Role::Src2)?;
    let kind = match result {
        Element::Float(Format::F16) => Kind::F16,
        Element::Float(Format::BF16) => Kind::Bf16,
        _ => Kind::F32,
    };
    let c = match e.source(third, kind)? {
        Arg::Row(_) => Arg::Row(e.rows(third, result_dwords)?),
        constant => constant,
    };
    let mut product = WaveProduct {
        factors,
        signature,
        bands,
        c,
        dst: e.rows_of(inst, Role::Dst, result_dwords)?,
        stepwise: Stepwise::of(e, inst, &signature),
        tiled: None,
    };
    product.tiled = product.in_tiles(e, result_dwords.into());
    let run = if product.tiled.is_some() { hot_handler::<MultiplyTiles> } else { handler::<Multiply> };
    e.charge(4 * depth as u32);
    e.push(Op::new(run(e.level)).with_detail(product));
    Ok(())
}
