//! Conversions to and from the 8-, 6- and 4-bit floats, scaled or stochastic.
//!
//! One routine defines them all, lane by lane in f64. Another does whole rows in f32, as long as every value is finite.

use wavetank_isa::{Element, Field, Fp8, Inst, Role, SmallFloat, TargetInfo};
use wavetank_num::{Format, Narrowing, Overflow, Rounding, Widening, f16_to_f32, power_of_two};

use super::{cross_lane, steps};
use crate::{
    bits::{flushed_f32, next_random},
    fault::FaultKind,
    ops::{Arg, Body, Context, Emitter, Flow, Kind, Lowered, Op, hot_handler, required, unsupported},
    simd::{Simd, row_to_mask, store_row},
    wave::{LANES, Row, RowId, Wave, lanes_of},
};

/// The format of a float element, which for the 8-bit ones depends on the GPU.
pub fn format_of(element: Element, info: &TargetInfo) -> Option<Format> {
    Some(match (element, info.fp8) {
        (Element::F64, _) => Format::F64,
        (Element::F32 | Element::Xf32, _) => Format::F32,
        (Element::F16, _) => Format::F16,
        (Element::Bf16, _) => Format::BF16,
        (Element::Fp8, Some(Fp8::Ocp)) => Format::E4M3,
        (Element::Bf8, Some(Fp8::Ocp)) => Format::E5M2,
        (Element::Fp8, Some(Fp8::Fnuz)) => Format::E4M3_FNUZ,
        (Element::Bf8, Some(Fp8::Fnuz)) => Format::E5M2_FNUZ,
        (Element::Fp6, _) => Format::E2M3,
        (Element::Bf6, _) => Format::E3M2,
        (Element::Fp4, _) => Format::E2M1,
        _ => return None,
    })
}

/// The value of an E8M0 scale.
pub(crate) fn scale_value(exponent: u8) -> f64 {
    if exponent == u8::MAX { f64::NAN } else { power_of_two(i32::from(exponent) - 127) }
}

/// The row and the shift of bit `offset` in a lane's registers, and how many dwords `width` bits from there touch.
fn locate(first: RowId, offset: u32, width: u32) -> (RowId, u32, u8) {
    (first + (offset / 32) as RowId, offset % 32, (offset % 32 + width).div_ceil(32) as u8)
}

struct Conversion {
    from: Format,
    to: Format,
    count: u32,
    /// With two sources, the elements come from each in turn.
    sources: Vec<RowId>,
    source_offset: u32,
    dst: RowId,
    dst_offset: u32,
    random: Option<Arg>,
    scale: Option<Arg>,
    overflow: Overflow,
    flushes_input: bool,
    flushes_output: bool,
    /// See [`TargetInfo::fp8_has_one_nan`].
    has_one_nan: bool,
    /// None if the result is f32.
    narrowing: Option<Narrowing>,
}

impl Conversion {
    fn encode(&self, value: f64, random: Option<u32>) -> u64 {
        if !self.has_one_nan {
            return self.to.encode(value, random.map_or(Rounding::NearestEven, Rounding::Stochastic), self.overflow);
        }
        if !value.is_finite() {
            let value = if value.is_nan() { -f64::NAN.abs() } else { value };
            return self.to.encode(value, Rounding::NearestEven, Overflow::Escape);
        }
        let stochastic = |random: u32| Rounding::Stochastic(random & self.random_bits());
        self.to.encode(value, random.map_or(Rounding::NearestEven, stochastic), self.overflow)
    }

    /// The bits of the random operand that count. On RDNA those are as many as a normal result drops, even for a denormal.
    fn random_bits(&self) -> u32 {
        let dropped = self.from.fraction_bits().saturating_sub(self.to.fraction_bits());
        if self.has_one_nan { !(u32::MAX >> dropped) } else { u32::MAX }
    }

    #[inline(never)]
    fn run_by_lane(&self, wave: &mut Wave) {
        lanes_of(wave.exec()).for_each(|lane| self.run_lane(wave, lane));
    }

    fn run_lane(&self, wave: &mut Wave, lane: usize) {
        let scale = self.scale.map_or(1.0, |scale| scale_value((scale.lane(wave, lane, 1) >> 23) as u8));
        // Scaling undoes itself: what is divided on the way into a small format is multiplied on the way out.
        let factor = if self.to.bits() < self.from.bits() { 1.0 / scale } else { scale };
        let mut random = self.random.map(|random| random.lane(wave, lane, 1) as u32);
        let from_bits = self.from.bits();
        let to_bits = self.to.bits();
        let sources = self.sources.len() as u32;
        let mut results = [0; 32];
        for index in 0..self.count {
            let offset = self.source_offset + index / sources * from_bits;
            let (row, shift, dwords) = locate(self.sources[(index % sources) as usize], offset, from_bits);
            let bits = wave.lane(row, lane, dwords) >> shift;
            let value = self.from.decode(if self.flushes_input { self.from.flush(bits) } else { bits });
            let value = if value.is_nan() {
                value
            } else if factor.is_nan() {
                f64::NAN.abs()
            } else {
                value * factor
            };
            let bits = self.encode(value, random);
            results[index as usize] = if self.flushes_output { self.to.flush(bits) } else { bits };
            random = random.map(next_random);
        }
        for index in 0..self.count {
            let (row, shift, dwords) = locate(self.dst, self.dst_offset + index * to_bits, to_bits);
            let rest = wave.lane(row, lane, dwords) & !(u64::MAX >> (64 - to_bits) << shift);
            wave.set_lane(row, lane, dwords, rest | results[index as usize] << shift);
        }
    }
}

/// Runs `$body` for each lane. A closure would not be compiled for the vector level.
macro_rules! each_lane {
    ($lane:ident => $body:expr) => {
        for $lane in 0..V::LANES {
            $body;
        }
    };
}

/// The most registers that a result has.
const MOST_DWORDS: usize = 32;

impl Conversion {
    /// What each lane's values are multiplied by.
    #[inline(always)]
    fn factors<V: Simd>(&self, wave: &Wave) -> Row {
        let mut factors = match self.scale {
            None => return Row([1f32.to_bits(); LANES]),
            Some(scale) => scale.row(wave),
        };
        let divides = self.to.bits() < self.from.bits();
        each_lane!(lane => {
            let given = factors[lane] >> 23 & 0xff;
            let exponent = if divides { 254u32.wrapping_sub(given) } else { given };
            // 2^-127 is a denormal.
            let power = (exponent << 23).max(1 << 22);
            factors[lane] = if given == 0xff { f32::NAN.to_bits() } else { power };
        });
        factors
    }

    /// Element `index` of each lane, as f32.
    #[inline(always)]
    fn element<V: Simd>(&self, wave: &Wave, index: u32) -> Row {
        let sources = self.sources.len() as u32;
        let offset = self.source_offset + index / sources * self.from.bits();
        let (first, shift, dwords) = locate(self.sources[(index % sources) as usize], offset, self.from.bits());
        let mut values = *wave.row(first);
        each_lane!(lane => values[lane] >>= shift);
        if dwords == 2 {
            let above = *wave.row(first + 1);
            each_lane!(lane => values[lane] |= above[lane].wrapping_shl(32 - shift));
        }
        match self.from {
            Format::F32 if self.flushes_input => each_lane!(lane => values[lane] = flushed_f32(values[lane])),
            Format::F32 => {}
            Format::F16 => each_lane!(lane => values[lane] = f16_to_f32(values[lane]).to_bits()),
            Format::BF16 => each_lane!(lane => values[lane] <<= 16),
            small => {
                let widening = Widening::from(small);
                each_lane!(lane => values[lane] = widening.apply(values[lane]));
            }
        }
        values
    }

    /// Converts the active lanes, unless one of them meets a NaN or an infinity. Says whether it did.
    #[inline(always)]
    fn run_by_row<V: Simd>(&self, wave: &mut Wave, results: &mut [Row; MOST_DWORDS]) -> bool {
        let to_bits = self.to.bits();
        let dwords = (self.dst_offset + self.count * to_bits).div_ceil(32) as usize;
        for (result, row) in results[..dwords].iter_mut().zip(self.dst..) {
            *result = *wave.row(row);
        }
        let factors = self.factors::<V>(wave);
        let mut random = self.random.map(|random| random.row(wave));
        let random_bits = self.random_bits();
        // The top bit is set in the lanes that are not finite.
        let mut unusual = Row::ZERO;
        for index in 0..self.count {
            let mut values = self.element::<V>(wave, index);
            each_lane!(lane => {
                values[lane] = (f32::from_bits(values[lane]) * f32::from_bits(factors[lane])).to_bits();
                unusual[lane] |= (values[lane] & 0x7f80_0000) + (1 << 23);
            });
            match (self.narrowing, &mut random) {
                (None, _) if self.flushes_output => each_lane!(lane => values[lane] = flushed_f32(values[lane])),
                (None, _) => {}
                (Some(narrowing), None) => each_lane!(lane => values[lane] = narrowing.apply(values[lane], None)),
                (Some(narrowing), Some(random)) => each_lane!(lane => {
                    values[lane] = narrowing.apply(values[lane], Some(random[lane] & random_bits));
                    random[lane] = next_random(random[lane]);
                }),
            }
            let (dword, shift, touched) = locate(0, self.dst_offset + index * to_bits, to_bits);
            let field = u32::MAX >> (32 - to_bits);
            let low = &mut results[usize::from(dword)];
            each_lane!(lane => low[lane] = low[lane] & !(field << shift) | values[lane] << shift);
            if touched == 2 {
                let high = &mut results[usize::from(dword) + 1];
                let placed = (32 - shift) % 32;
                each_lane!(lane => high[lane] = high[lane] & !(field >> placed) | values[lane] >> placed);
            }
        }
        let exec = wave.exec();
        if row_to_mask::<V>(&unusual) & exec != 0 {
            return false;
        }
        for (result, row) in results[..dwords].iter().zip(self.dst..) {
            store_row::<V>(wave.row_mut(row), result, exec);
        }
        true
    }
}

struct Convert;

impl Body for Convert {
    #[inline(always)]
    fn run<V: Simd>(wave: &mut Wave, op: &Op, cx: &mut Context) -> Flow {
        let conversion: &Conversion = op.detail();
        if !conversion.run_by_row::<V>(wave, &mut cx.matrix.c) {
            conversion.run_by_lane(wave);
        }
        Flow::Next
    }
}

fn source_rows(e: &mut Emitter, inst: &Inst, role: Role, format: Format, bits: u32) -> Lowered<RowId> {
    let operand = required(inst, role)?;
    let kind = match format {
        _ if bits > 32 => return e.rows(operand, bits.div_ceil(32) as u8),
        Format::F32 => Kind::F32,
        Format::F16 => Kind::F16Pair,
        Format::BF16 => Kind::Bf16Pair,
        _ => Kind::Int32,
    };
    let mut arg = e.source(operand, kind)?;
    if role == Role::Src0 {
        arg = cross_lane::dpp(e, inst, arg, 1)?;
    }
    if kind != Kind::Int32 {
        arg = steps::with_sign(e, arg, kind, operand.abs, operand.neg)?;
    }
    steps::in_rows(e, arg, 1)
}

/// Each lane's scale, as the exponent of an f32. Lanes that are 16 apart take theirs from one lane, and `scale_sel`
/// says whether that is the lower or the upper, and which of its bytes each takes.
fn block_scales(e: &mut Emitter, inst: &Inst, from: Format) -> Lowered<Arg> {
    let choice = inst.field(Field::ScaleSel).unwrap_or(0);
    let (is_upper, bytes) = match (from.bits(), choice) {
        (8, 0..8) => (choice & 1, [[0; 2], [2; 2], [1; 2], [3; 2]][choice as usize / 2]),
        (8, 8..12) => (choice >> 1 & 1, if choice & 1 == 0 { [0, 1] } else { [2, 3] }),
        (8, _) => return Err(FaultKind::IllegalInstruction(format!("a reserved scale_sel in `{inst}`"))),
        _ => (choice & 1, [[0, 1], [2, 3], [0, 2], [1, 3]][choice as usize / 2 % 4]),
    };
    let given = e.source(required(inst, Role::Src1)?, Kind::Int32)?;
    let scales = e.temporary(1)?;
    e.effect(move |wave| {
        let shared = *given.row(wave).chunk(is_upper as usize);
        for (chunk, byte) in bytes.into_iter().enumerate() {
            *wave.row_mut(scales).chunk_mut(chunk) = shared.map(|dword| (dword >> (8 * byte) & 0xff) << 23);
        }
    });
    Ok(Arg::Row(scales))
}

pub(super) fn lower(e: &mut Emitter, inst: &Inst, facts: &SmallFloat) -> Lowered {
    let from = format_of(facts.from, e.info).ok_or_else(|| unsupported(inst))?;
    let to = format_of(facts.to, e.info).ok_or_else(|| unsupported(inst))?;
    let count = u32::from(facts.count);
    let dst_bits = facts.result_bits();
    let source_offset = inst.source(0).map_or(0, |source| source.part.offset.into());
    let dst_offset = inst.destination().map_or(0, |destination| destination.part.offset.into());

    let (data, rest) = Role::SOURCES.split_at(facts.data_sources());
    let rows_of = |&role| source_rows(e, inst, role, from, facts.source_bits());
    let sources = data.iter().map(rows_of).collect::<Lowered<_>>()?;
    let mut rest = rest.iter();
    let mut next_source = |wanted: bool| match wanted.then(|| rest.next()).flatten() {
        Some(&role) => e.source(required(inst, role)?, Kind::F32).map(Some),
        None => Ok(None),
    };
    let random = next_source(facts.is_stochastic)?;
    let mut scale = next_source(facts.is_scaled)?;
    if facts.has_block_scale {
        scale = Some(block_scales(e, inst, from)?);
    }
    if inst.field(Field::Clamp) == Some(1) && e.info.has_vgpr_msbs {
        return Err(FaultKind::Unsupported(format!("the format E5M3, which clamp asks for in {}", inst.name())));
    }
    let conversion = Conversion {
        from,
        to,
        count,
        sources,
        source_offset,
        dst: e.rows_of(inst, Role::Dst, dst_bits.div_ceil(32) as u8)?,
        dst_offset,
        random,
        scale,
        overflow: e.mode.overflow(to),
        flushes_input: from == Format::F32 && e.mode.flushes_inputs(from),
        flushes_output: to == Format::F32 && e.mode.flushes_outputs(to),
        has_one_nan: e.info.fp8_has_one_nan,
        narrowing: (to != Format::F32).then(|| Narrowing::to(to, e.mode.overflow(to))),
    };
    e.charge(8 * count);
    if e.has_fast_paths() {
        e.push(Op::new(hot_handler::<Convert>(e.level)).with_detail(conversion));
    } else {
        e.effect(move |wave| conversion.run_by_lane(wave));
    }
    Ok(())
}
