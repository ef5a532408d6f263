//! RDNA's dense matrix instructions. In every layout, a group of 16 lanes holds one column of A, or one row of B or C.

use wavetank_isa::{Family, Field, Inst, Role};
use wavetank_num::{Format, bf16_from_f32, f16_from_f32, f16_to_f32};

use super::{
    Input,
    tiles::{Layout, Plan, Shape, Tile},
};
use crate::{
    FaultKind, Wave,
    code::{Arg, Body, Detail, Emitter, Flow, Kind, Lowered, Op, handler, lane_handler, required, unsupported},
    schedule::Context,
    simd::Simd,
    vector::small_float::format_named,
    wave::{LANES, RowId},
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
            Self::Float(format) => pairs.for_each(|(value, word)| *value = format.widen_small(word >> shift).to_bits()),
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

    /// For an integer result, turns sums of products, which are few enough to be exact in f32, into the result.
    #[inline(always)]
    pub fn add_integers(self, sums: &mut Line, addends: &Line, saturates: bool) {
        for (sum, &c) in sums.iter_mut().zip(addends).filter(|_| !matches!(self, Self::Float(_))) {
            let (dot, c) = (f32::from_bits(*sum) as i32, c as i32);
            *sum = if saturates { c.saturating_add(dot) } else { c.wrapping_add(dot) } as u32;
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
    rows: Vec<(usize, Place)>,
}

pub(crate) struct WaveProduct {
    factors: [Factor; 2],
    depth: usize,
    bands: Vec<Band>,
    result: Element,
    c: Arg,
    /// What `abs` leaves of C, and what `neg` flips.
    c_signs: [u32; 2],
    dst: RowId,
    saturates: bool,
    /// The same product for the fast path, if it is one of floats without modifiers.
    tiled: Option<([Input; 2], Plan)>,
}

impl WaveProduct {
    fn in_tiles(&self, e: &Emitter, items: usize) -> Option<([Input; 2], Plan)> {
        let is_plain = self.c_signs == [u32::MAX, 0] && self.factors.iter().all(|factor| factor.flips == [0; 2]);
        let is_replicated = !self.bands[1].steps.is_empty();
        if !is_plain
            || self.result != Element::Float(Format::F32)
            || is_replicated && !e.is_wave32()
            || !e.has_fast_paths()
        {
            return None;
        }
        let bits = self.factors[0].element.bits();
        let item = |place: &Place| usize::from(place.register) * 32 / bits as usize + (place.shift / bits) as usize;
        let input = |factor: &Factor| {
            let Element::Float(format) = factor.element else { return None };
            let mut input = Input::new(Some(format), self.bands[0].steps.iter().map(item).max()? + 1);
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
        let plan = Plan::new(Shape { layout, tiles, steps, items }, inputs.each_ref(), self.c, self.dst, e.level);
        Some((inputs, plan))
    }

    /// C's elements as f32, or as they are if they are integers.
    #[inline(always)]
    fn addend(&self, wave: &Wave, place: Place) -> Line {
        let mut line = match self.c {
            Arg::Row(first) => self.result.read(wave.row(first + place.register).chunk(place.chunk), place.shift),
            Arg::Scalar(value) => self.result.read(&[wave.read(value); SIZE], 0),
        };
        line.iter_mut().for_each(|c| *c = *c & self.c_signs[0] ^ self.c_signs[1]);
        line
    }
}

struct MultiplyTiles;

impl Body for MultiplyTiles {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        let Some(Detail::WaveProduct(product)) = op.detail.as_deref() else { unreachable!() };
        let Some(([a, b], plan)) = &product.tiled else { unreachable!() };
        if !plan.run_in_pairs::<V>(wave, cx.matrix) {
            a.widen::<V>(wave, &mut cx.matrix.a);
            b.widen::<V>(wave, &mut cx.matrix.b);
            plan.run::<V>(wave, cx.matrix);
        }
        Flow::Next
    }
}

struct Multiply;

impl Body for Multiply {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        let Some(Detail::WaveProduct(product)) = op.detail.as_deref() else { unreachable!() };
        let is_float = matches!(product.result, Element::Float(_));
        let workspace = &mut *cx.matrix;
        for band in &product.bands {
            for (factor, lines) in product.factors.iter().zip([&mut workspace.a, &mut workspace.b]) {
                for (k, (place, line)) in band.steps.iter().zip(lines).enumerate() {
                    let (words, line) = (wave.row(factor.rows + place.register).chunk(place.chunk), line.chunk_mut(0));
                    factor.element.widen::<V>(words, place.shift, line);
                    V::load(line).xor(V::splat(factor.flips[(k + 1) % 2])).store(line);
                }
            }
            for rows in band.rows.as_chunks::<4>().0 {
                let mut sums = [V::splat(0); 4];
                for (sum, &(_, place)) in sums.iter_mut().zip(rows).filter(|_| is_float) {
                    *sum = V::load(&product.addend(wave, place));
                }
                for (a, b) in workspace.a.iter().zip(&workspace.b).take(product.depth) {
                    let across = V::load(b.chunk(0));
                    for (sum, &(row, _)) in sums.iter_mut().zip(rows) {
                        *sum = V::splat(a[row % SIZE]).fma(across, *sum);
                    }
                }
                for (sum, &(row, place)) in sums.into_iter().zip(rows) {
                    let line = workspace.c[row].chunk_mut(0);
                    sum.canonical().store(line);
                    if !is_float {
                        product.result.add_integers(line, &product.addend(wave, place), product.saturates);
                    }
                }
            }
        }
        for &(row, place) in product.bands.iter().flat_map(|band| &band.rows) {
            let words = wave.row_mut(product.dst + place.register).chunk_mut(place.chunk);
            product.result.write(words, place.shift, workspace.c[row].chunk(0));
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
    let (items, height) = ((depth / chunks).max(32 / bits as usize), SIZE / chunks);
    let band = |chunk: usize| Band {
        steps: steps(if chunk == 0 { depth } else { 0 }, bits)
            .map(|k| Place::new(k / items, k % items, bits))
            .collect(),
        rows: (0..height)
            .map(|item| (chunk % 2 * 8 + chunk / 2 * 4 + item, Place::new(chunk, item, result_bits)))
            .collect(),
    };
    (0..chunks).map(band).collect()
}

/// What a dense or a sparse instruction's name and modifiers say.
pub(super) struct Signature {
    pub depth: usize,
    pub factors: [Element; 2],
    /// For each factor, the sign bits to flip at even and at odd items.
    pub flips: [[u32; 2]; 2],
    pub result: Element,
    c_signs: [u32; 2],
}

impl Signature {
    pub fn of(e: &Emitter, inst: &Inst, name: &str) -> Lowered<Self> {
        let [result, shape, inputs @ ..] = &name.split('_').collect::<Vec<_>>()[..] else {
            return Err(unsupported(inst));
        };
        let depth = shape.strip_prefix("16x16x").and_then(|depth| depth.parse().ok());
        let (Some(depth), Some(first), Some(second)) = (depth, inputs.first(), inputs.last()) else {
            return Err(unsupported(inst));
        };
        let [neg_lo, neg_hi, op_sel] =
            [Field::NegLo, Field::NegHi, Field::OpSel].map(|f| inst.field(f).unwrap_or(0) as u32);
        let element = |name: &str, index: usize| match name {
            "i32" => Ok(Element::Integer { bits: 32, signed: true }),
            "iu8" | "iu4" => {
                Ok(Element::Integer { bits: if name == "iu8" { 8 } else { 4 }, signed: neg_lo >> index & 1 != 0 })
            }
            _ => format_named(name, e.info).map(Element::Float).ok_or_else(|| unsupported(inst)),
        };
        let (elements, result) = ([element(first, 0)?, element(second, 1)?], element(result, 2)?);
        let bits = elements[0].bits();
        // Only 16-bit factors and a float C can be negated. For integers, two of the bits give the signs. The
        // manuals reserve the third, but rocBLAS's int8 GEMMs set it while they accumulate, so it has no effect.
        let [known_lo, known_hi] = match elements[0] {
            Element::Integer { .. } => [7, 0],
            _ if bits == 16 => [7, 7],
            _ => [4, 4],
        };
        if neg_lo & !known_lo != 0
            || neg_hi & !known_hi != 0
            || op_sel & 3 != 0 && inst.field(Field::IndexKey).is_none()
        {
            return Err(FaultKind::IllegalInstruction(format!("a reserved modifier in `{inst}`")));
        }
        let flips = [0, 1]
            .map(|index| [neg_lo, neg_hi].map(|negated| u32::from(bits == 16 && negated >> index & 1 != 0) << 31));
        let negates_c = neg_lo & 4 != 0 && matches!(result, Element::Float(_));
        let c_signs = [!(neg_hi >> 2 << 31), u32::from(negates_c) << 31];
        Ok(Self { depth, factors: elements, flips, result, c_signs })
    }
}

/// `name` lacks its `v_wmma_`.
pub(crate) fn lower(e: &mut Emitter, inst: &Inst, name: &str) -> Lowered {
    let Signature { depth, factors, flips, result, c_signs } = Signature::of(e, inst, name)?;
    let (bits, op_sel) = (factors[0].bits(), inst.field(Field::OpSel).unwrap_or(0) as u32);
    let chunks = if e.is_wave32() { 2 } else { 4 };
    let bands = match e.info.family {
        Family::Gfx11 => replicated_layout(chunks, depth, bits, if result.bits() == 16 { 4 * op_sel } else { 0 }),
        _ => divided_layout(chunks, depth, bits, result.bits()),
    };
    let count =
        |places: &mut dyn Iterator<Item = Place>| places.map(|place| place.register as u8 + 1).max().unwrap_or(1);
    let input_dwords = count(&mut bands[0].steps.iter().copied());
    let result_dwords = count(&mut bands[0].rows.iter().map(|row| row.1));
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
        depth,
        bands,
        result,
        c,
        c_signs,
        dst: e.rows_of(inst, Role::Dst, result_dwords)?,
        saturates: inst.field(Field::Clamp) == Some(1),
        tiled: None,
    };
    product.tiled = product.in_tiles(e, result_dwords.into());
    let run = if product.tiled.is_some() { lane_handler::<MultiplyTiles> } else { handler::<Multiply> };
    e.charge(4 * depth as u32);
    e.push(Op::new(run(e.level)).with_detail(Detail::WaveProduct(Box::new(product))));
    Ok(())
}
