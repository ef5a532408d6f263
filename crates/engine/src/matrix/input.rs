//! Widens the A and B operands of a matrix instruction to f32, which holds every narrower element exactly.

use wavetank_num::{Format, Widening, power_of_two};

use super::{Product, wmma::Element};
use crate::{
    bits::EACH_BYTE,
    ops::{Arg, MOST_MATRIX_ITEMS, Workspace},
    simd::{Simd, row_to_mask},
    wave::{LANES, Row, RowId, Wave, lanes_of},
};

/// A block scale covers this many steps.
pub(super) const SCALE_BLOCK: usize = 32;
const HALF_ITEMS: usize = MOST_MATRIX_ITEMS / 2;
/// Scales within this many powers of two of 1 can be folded into the elements without overflow or underflow.
const MODEST_SCALE: u32 = 100;

pub(super) struct Input {
    pub element: Element,
    pub items: usize,
    pub rows: RowId,
    pub flushes: bool,
    /// Keeps ten bits of the fraction.
    pub truncates: bool,
    /// The lane that each lane reads instead of its own.
    lanes: Option<Box<Row>>,
    /// The scales, and the bit at which they start.
    pub scale: Option<(Arg, u32)>,
    as_halves: Option<AsHalves>,
}

/// How floats of 8 bits are widened by way of f16, which the host converts.
#[derive(Clone, Copy)]
pub(super) struct AsHalves {
    /// How many bits shorter its exponent is.
    shift: u32,
    /// Makes up for the other bias.
    factor: f32,
    /// The codes for which that goes wrong: those whose bits in one of the masks have the value beside it.
    unusual: [[u32; 2]; 2],
}

impl AsHalves {
    pub fn of(element: Element) -> Option<Self> {
        const ALL_ONES: [u32; 2] = [0x7f, 0x7f];
        const NEGATIVE_ZERO: [u32; 2] = [0xff, 0x80];
        const TOP_EXPONENT: [u32; 2] = [0x7c, 0x7c];
        let Element::Float(format) = element else { return None };
        let unusual = match format {
            Format::E4M3 => [ALL_ONES; 2],
            Format::E4M3_FNUZ => [NEGATIVE_ZERO; 2],
            Format::E5M2 => [TOP_EXPONENT; 2],
            Format::E5M2_FNUZ => [TOP_EXPONENT, NEGATIVE_ZERO],
            _ => return None,
        };
        let factor = power_of_two(Format::F16.bias() - format.bias()) as f32;
        Some(Self {
            shift: format.fraction_bits() - 2,
            factor,
            unusual: unusual.map(|test| test.map(|byte| byte * EACH_BYTE)),
        })
    }

    /// The four codes of each lane, widened. A byte of `least` becomes zero if its code does not allow that.
    #[inline(always)]
    pub fn widen_codes<V: Simd>(self, codes: V, least: &mut V) -> [V; 4] {
        for [mask, value] in self.unusual {
            *least = least.min_bytes(codes.and(V::splat(mask)).xor(V::splat(value)));
        }
        let mut values = codes.widen_bytes(self.shift);
        for value in &mut values {
            *value = value.mul(V::splat(self.factor.to_bits()));
        }
        values
    }

    /// Says whether every code allowed it.
    #[inline(always)]
    fn widen<V: Simd>(self, wave: &Wave, first: RowId, items: &mut [Row]) -> bool {
        let ones = V::splat(EACH_BYTE);
        let mut least = ones;
        for (four, register) in items.as_chunks_mut::<4>().0.iter_mut().zip(first..) {
            for chunk in 0..V::CHUNKS {
                let codes = V::load(wave.row(register).chunk(chunk));
                for (item, widened) in four.iter_mut().zip(self.widen_codes(codes, &mut least)) {
                    widened.store(item.chunk_mut(chunk));
                }
            }
        }
        least.equal(ones) == u16::MAX
    }
}

impl Input {
    pub fn new(element: Element, items: usize) -> Self {
        let as_halves = AsHalves::of(element);
        Self { element, items, rows: 0, flushes: false, truncates: false, lanes: None, scale: None, as_halves }
    }

    /// None for integers.
    pub fn format(&self) -> Option<Format> {
        if let Element::Float(format) = self.element { Some(format) } else { None }
    }

    pub fn bits(&self) -> usize {
        self.element.bits() as usize
    }

    pub fn dwords(&self) -> usize {
        (self.items * self.bits()).div_ceil(32)
    }

    /// Whether its elements are used as and where they are.
    pub fn is_plain(&self) -> bool {
        !self.flushes && self.lanes.is_none() && self.scale.is_none()
    }

    fn read_lanes(&mut self, source: impl Fn(usize) -> usize) {
        let lanes = Row::from_fn(|lane| source(lane) as u32);
        self.lanes = (0..LANES).any(|lane| source(lane) != lane).then(|| Box::new(lanes));
    }

    /// Within each group of `2^size` blocks, all use the A of block `chosen`.
    pub fn broadcast_block(&mut self, block_lanes: usize, size: usize, chosen: usize) {
        let group = block_lanes << size;
        self.read_lanes(|lane| {
            if size == 0 { lane } else { lane / group * group + chosen * block_lanes + lane % block_lanes }
        });
    }

    /// B's lane-group patterns.
    pub fn permute_groups(&mut self, pattern: usize) {
        self.read_lanes(|lane| match pattern {
            0 => lane,
            1 | 2 => lane % 32 + 32 * (pattern - 1),
            3 => (lane + 16) % LANES,
            _ => lane % 16 + 16 * (pattern % 4),
        });
    }

    /// The exponent of the scale for `lane`'s row or column, in the block that holds step `k`.
    pub fn scale_exponent(&self, wave: &Wave, size: usize, index: usize, k: usize) -> u8 {
        self.scale
            .map_or(127, |(source, shift)| (source.lane(wave, index + size * (k / SCALE_BLOCK), 1) >> shift) as u8)
    }

    #[inline(always)]
    pub fn widen<V: Simd>(&self, wave: &Wave, items: &mut [Row; MOST_MATRIX_ITEMS]) {
        let register = |index: usize| wave.row(self.rows + index as RowId);
        let is_done = match self.as_halves {
            Some(as_halves) => as_halves.widen::<V>(wave, self.rows, &mut items[..self.items]),
            None => false,
        };
        match self.element {
            _ if is_done => {}
            Element::Float(Format::F16) => {
                for (index, pair) in items[..self.items].chunks_exact_mut(2).enumerate() {
                    for chunk in 0..V::CHUNKS {
                        let [low, high] = V::load(register(index).chunk(chunk)).widen_f16();
                        low.store(pair[0].chunk_mut(chunk));
                        high.store(pair[1].chunk_mut(chunk));
                    }
                }
            }
            Element::Float(Format::BF16) => {
                for (index, [low, high]) in items[..self.items].as_chunks_mut().0.iter_mut().enumerate() {
                    let pairs = *register(index);
                    for lane in 0..V::LANES {
                        low[lane] = pairs[lane] << 16;
                        high[lane] = pairs[lane] & 0xffff_0000;
                    }
                }
            }
            Element::Float(Format::F32) => {
                let kept = if self.truncates { u32::MAX << 13 } else { u32::MAX };
                for (index, item) in items[..self.items].iter_mut().enumerate() {
                    for lane in 0..V::LANES {
                        let bits = register(index)[lane];
                        item[lane] = if f32::from_bits(bits).is_nan() { bits } else { bits & kept };
                    }
                }
            }
            Element::Float(format) => {
                let widening = Widening::from(format);
                let bits = format.bits() as usize;
                for (index, item) in items[..self.items].iter_mut().enumerate() {
                    let shift = (index * bits % 32) as u32;
                    // Only a 6-bit element can lie in two registers. For the others, what comes from above is ignored.
                    let low = register(index * bits / 32);
                    let high = register((index * bits + bits - 1) / 32);
                    for chunk in 0..V::CHUNKS {
                        let mut codes = *low.chunk(chunk);
                        let above = *high.chunk(chunk);
                        for lane in 0..16 {
                            codes[lane] = widening.apply(codes[lane] >> shift | above[lane] << 1 << (31 - shift));
                        }
                        *item.chunk_mut(chunk) = codes;
                    }
                }
            }
            Element::Integer { bits, signed } => {
                let sign = i32::from(signed) << (bits - 1);
                let field = (1 << bits) - 1;
                for (offset, item) in (0..).step_by(bits as usize).zip(&mut items[..self.items]) {
                    let words = *register(offset / 32);
                    for lane in 0..V::LANES {
                        let value = ((words[lane] >> (offset % 32) & field) as i32 ^ sign) - sign;
                        item[lane] = (value as f32).to_bits();
                    }
                }
            }
        }
        if self.flushes {
            let smallest =
                if self.format() == Some(Format::F16) { power_of_two(-14) as f32 } else { f32::MIN_POSITIVE };
            for item in &mut items[..self.items] {
                for bits in &mut item.0 {
                    *bits = if f32::from_bits(*bits).abs() < smallest { *bits & 1 << 31 } else { *bits };
                }
            }
        }
        if let Some(lanes) = &self.lanes {
            permute(&mut items[..self.items], lanes);
        }
    }
}

#[cold]
fn permute(items: &mut [Row], lanes: &Row) {
    for item in items {
        *item = Row::from_fn(|lane| item[lanes[lane] as usize]);
    }
}

/// Has its top bit set if a scale with this stored exponent is not modest.
#[inline(always)]
pub(super) fn extreme_mark(exponent: u32) -> u32 {
    MODEST_SCALE.wrapping_sub(exponent.abs_diff(127))
}

/// Folds any block scales into the widened elements. Says whether that could be done exactly; if not, changes nothing.
#[inline(always)]
pub(super) fn scale<V: Simd>(product: &Product, wave: &Wave, workspace: &mut Workspace) -> bool {
    if product.a.scale.is_none() {
        return true;
    }
    let shape = &product.shape;
    let mut factors = [[Row::ZERO; 2]; 2];
    for (input, halves) in [&product.a, &product.b].into_iter().zip(&mut factors) {
        let (source, shift) = input.scale.unwrap_or((Arg::constant(127), 0));
        let scales = source.row(wave);
        let mut exponents = [Row::ZERO; 2];
        // Each half of a lane's items lies within one block.
        for k in (0..shape.depth).step_by(HALF_ITEMS) {
            let place = shape.input(0, 0, k, input.bits());
            for chunk in 0..shape.size / 16 {
                let of_block = scales.chunk(shape.size * (k / SCALE_BLOCK) / 16 + chunk);
                *exponents[place.item / HALF_ITEMS].chunk_mut(place.lane / 16 + chunk) = *of_block;
            }
        }
        for (half, (factors, exponents)) in halves.iter_mut().zip(&exponents).enumerate() {
            let mut extreme = Row::ZERO;
            for lane in 0..LANES {
                let exponent = exponents[lane] >> shift & 0xff;
                extreme[lane] = extreme_mark(exponent);
                factors[lane] = exponent.max(1) << 23;
            }
            if !lanes_of(row_to_mask::<V>(&extreme)).all(|lane| is_zero_block(input, wave, half * HALF_ITEMS, lane)) {
                return false;
            }
        }
    }
    for (items, halves) in [&mut workspace.a, &mut workspace.b].into_iter().zip(&factors) {
        for (index, item) in items.iter_mut().enumerate() {
            for lane in 0..LANES {
                item[lane] = (f32::from_bits(item[lane]) * f32::from_bits(halves[index / HALF_ITEMS][lane])).to_bits();
            }
        }
    }
    true
}

/// Whether the half of a lane's items that starts at `item` is all zeros, as the padding of a tile is.
fn is_zero_block(input: &Input, wave: &Wave, item: usize, lane: usize) -> bool {
    let dwords = item * input.bits() / 32..(item + HALF_ITEMS) * input.bits() / 32;
    dwords.into_iter().all(|dword| wave.row(input.rows + dword as RowId)[lane] == 0)
}
