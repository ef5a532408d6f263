//! Conversions to and from floats of 8, 6 and 4 bits, scaled or stochastic.

use wavetank_backend::ir::{Arg, Op};
use wavetank_isa::{Element, Fp8, Opcode, Role, SmallFloat};

use super::{bits::next_random, floats::rounded_to_bf16};
use crate::{emitter::Emitter, mode, operands::*};

const SIGN: u32 = 1 << 31;
const INFINITY: u32 = 0x7f80_0000;
const NAN: u32 = 0x7fc0_0000;
const SCALE_BIAS: u32 = 127;
pub(super) const NAN_SCALE: u32 = 255;

/// What a format has besides numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Extras {
    InfinityAndNans,
    /// The greatest magnitude is NaN.
    TopNan,
    /// What would be negative zero is NaN.
    SignNan,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Format {
    pub bits: u32,
    fraction: u32,
    bias: u32,
    extras: Extras,
}

impl Format {
    const F32: Self = Self::new(32, 23, 127, Extras::InfinityAndNans);
    const F16: Self = Self::new(16, 10, 15, Extras::InfinityAndNans);
    const BF16: Self = Self::new(16, 7, 127, Extras::InfinityAndNans);
    const E4M3: Self = Self::new(8, 3, 7, Extras::TopNan);
    const E5M2: Self = Self::new(8, 2, 15, Extras::InfinityAndNans);
    const E2M1: Self = Self::new(4, 1, 1, Extras::None);

    const fn new(bits: u32, fraction: u32, bias: u32, extras: Extras) -> Self {
        Self { bits, fraction, bias, extras }
    }

    pub fn of(element: Element, fp8: Fp8) -> Option<Self> {
        Some(match (element, fp8) {
            (Element::F32, _) => Self::F32,
            (Element::F16, _) => Self::F16,
            (Element::Bf16, _) => Self::BF16,
            (Element::Fp8, Fp8::Ocp) => Self::E4M3,
            (Element::Bf8, Fp8::Ocp) => Self::E5M2,
            (Element::Fp8, Fp8::Fnuz) => Self::new(8, 3, 8, Extras::SignNan),
            (Element::Bf8, Fp8::Fnuz) => Self::new(8, 2, 16, Extras::SignNan),
            (Element::Fp6, _) => Self::new(6, 3, 1, Extras::None),
            (Element::Bf6, _) => Self::new(6, 2, 3, Extras::None),
            (Element::Fp4, _) => Self::E2M1,
            _ => return None,
        })
    }

    fn sign(self) -> u32 {
        1 << (self.bits - 1)
    }

    /// The magnitude of the greatest number.
    fn largest(self) -> u32 {
        match self.extras {
            Extras::InfinityAndNans => self.sign() - (1 << self.fraction) - 1,
            Extras::TopNan => self.sign() - 2,
            _ => self.sign() - 1,
        }
    }
}

/// A register, and the offset in it, of `bits` bits from bit `first` of `registers`.
pub(super) fn bits_at(e: &mut Emitter, registers: Arg, first: u32, bits: u32) -> (Arg, u32) {
    let low = dword(registers, first / 32);
    let offset = first % 32;
    if offset + bits <= 32 {
        return (low, offset);
    }
    let low = e.in_vgprs(low);
    let high = e.in_vgprs(dword(registers, first / 32 + 1));
    (e.value(Opcode::VAlignbitB32, &[high, low, imm(offset)]), 0)
}

/// Puts `value`, which has only `bits` bits, at bit `first` of `words`, above all that they hold.
pub(super) fn append(e: &mut Emitter, words: &mut [Option<Arg>], value: Arg, first: u32, bits: u32) {
    let index = first as usize / 32;
    let offset = first % 32;
    words[index] = Some(words[index].map_or(value, |word| e.value(Opcode::VLshlOrB32, &[value, imm(offset), word])));
    if offset + bits > 32 {
        words[index + 1] = Some(e.value(Opcode::VLshrrevB32, &[imm(32 - offset), value]));
    }
}

/// The small float at `offset` in `word` as an f32, times two to the power `scale`. Denormals must be on.
fn decode(e: &mut Emitter, format: Format, (word, offset): (Arg, u32), scale: Option<Arg>) -> Arg {
    let magnitude = e.value(Opcode::VBfeU32, &[word, imm(offset), imm(format.bits - 1)]);
    // With its fraction where an f32 has it, the number is right but for its bias, whether it is denormal or not.
    let mut value = e.value(Opcode::VLshlrevB32, &[imm(23 - format.fraction), magnitude]);
    if format.extras == Extras::SignNan {
        let whole = e.value(Opcode::VBfeU32, &[word, imm(offset), imm(format.bits)]);
        let is_nan = e.mask(Opcode::VCmpEqU32, &[imm(format.sign()), whole]);
        value = e.select(is_nan, imm(NAN), value);
    } else if format.extras != Extras::None {
        let is_beyond = e.mask(Opcode::VCmpLtU32, &[imm(format.largest()), magnitude]);
        let beyond =
            if format.extras == Extras::TopNan { imm(NAN) } else { e.value(Opcode::VOrB32, &[imm(INFINITY), value]) };
        value = e.select(is_beyond, beyond, value);
    }
    let rebias = imm(127 - format.bias);
    let exponent = scale.map_or(rebias, |scale| e.value(Opcode::VAddU32, &[rebias, scale]));
    let value = e.value(Opcode::VLdexpF32, &[value, exponent]);
    let at_top = e.value(Opcode::VLshlrevB32, &[imm(32 - offset - format.bits), word]);
    e.value(Opcode::VAndOrB32, &[at_top, imm(SIGN), value])
}

/// The first `count` elements of `raw` as f16, which holds each small float exactly. Denormals must be on.
pub(super) fn as_f16(e: &mut Emitter, format: Format, raw: Arg, count: u32) -> Arg {
    let raw = e.in_vgprs(raw);
    let result = e.vgprs(count / 2);
    // An FP4's f16 has only a high byte, which a permute looks up.
    let high_bytes = (format == Format::E2M1).then(|| {
        let odd = e.value(Opcode::VLshrrevB32, &[imm(4), raw]);
        let even_signs = e.value(Opcode::VLshlrevB32, &[imm(4), raw]);
        [(raw, even_signs), (odd, raw)].map(|(low_bits, signs)| {
            let magnitudes = e.value(Opcode::VAndB32, &[imm(0x0707_0707), low_bits]);
            let bytes = e.value(Opcode::VPermB32, &[imm(0x4644_4240), imm(0x3e3c_3800), magnitudes]);
            e.value(Opcode::VAndOrB32, &[signs, imm(0x8080_8080), bytes])
        })
    });
    for (pair, to) in (0..).zip(dwords(result)) {
        let in_high_bytes = || [imm(0), dword(raw, pair / 2), imm(0x010c_000c + pair % 2 * 0x0200_0200)];
        match (format, high_bytes) {
            (_, Some([even, odd])) => e.set(to, Opcode::VPermB32, &[odd, even, imm(0x040c_000c + pair * 0x0100_0100)]),
            (Format::E5M2, _) => e.set(to, Opcode::VPermB32, &in_high_bytes()),
            (Format::E4M3, _) => {
                // One bit further down it is an f16 of 1/256 the value. Only a NaN carries into the exponent's top bit.
                e.set(to, Opcode::VPermB32, &in_high_bytes());
                e.set(to, Opcode::VPkAshrrevI16, &[imm(0x0001_0001), to]);
                e.set(to, Opcode::VAndB32, &[imm(0xbf80_bf80), to]);
                let carried = e.value(Opcode::VAddU32, &[imm(0x0080_0080), to]);
                e.set(to, Opcode::VAndOrB32, &[carried, imm(0x4000_4000), to]);
                e.set(to, Opcode::VPkMulF16, &[imm(0x5c00_5c00), to]);
            }
            _ => {
                let both = [0, 1].map(|half| {
                    let place = bits_at(e, raw, (2 * pair + half) * format.bits, format.bits);
                    decode(e, format, place, None)
                });
                e.set(to, Opcode::VCvtPkrtzF16F32, &both);
            }
        }
    }
    result
}

/// How an f32 becomes a narrower float.
struct Narrowing {
    format: Format,
    /// The power of two that the value is multiplied by.
    scale: Option<Arg>,
    saturates: bool,
}

impl Narrowing {
    /// The magnitude of a number, rounded, and perhaps beyond the format. Denormals must be on.
    fn rounded(&self, e: &mut Emitter, magnitude: Arg, random: Option<Arg>) -> Arg {
        let Format { fraction, bias, .. } = self.format;
        let scaled = self.scale.map_or(magnitude, |scale| e.value(Opcode::VLdexpF32, &[magnitude, scale]));
        let exponent = e.value(Opcode::VLshrrevB32, &[imm(23), scaled]);
        let least = imm(128 - bias);
        e.set(exponent, Opcode::VMaxU32, &[least, exponent]);
        let shift = e.value(Opcode::VSubU32, &[imm(127 + fraction), exponent]);
        // In units of the last place. A carry out of the fraction then goes into the exponent by itself.
        let units = e.value(Opcode::VLdexpF32, &[scaled, shift]);
        let whole = if random.is_some() { units } else { e.value(Opcode::VRndneF32, &[units]) };
        let count = e.value(Opcode::VCvtU32F32, &[whole]);
        e.set(count, Opcode::VMinU32, &[imm(2 << fraction), count]);
        if let Some(random) = random {
            let rest = e.value(Opcode::VFractF32, &[units]);
            e.set(rest, Opcode::VLdexpF32, &[rest, imm(32)]);
            e.set(rest, Opcode::VCvtU32F32, &[rest]);
            let carry = e.sgprs(2);
            e.set_with(&[(Role::Dst, rest), (Role::CarryOut, carry)], Opcode::VAddCoU32, &[random, rest], &[]);
            e.set_with(
                &[(Role::Dst, count), (Role::CarryOut, carry)],
                Opcode::VAddcCoU32,
                &[imm(0), count, carry],
                &[],
            );
        }
        e.set(exponent, Opcode::VSubrevU32, &[least, exponent]);
        e.value(Opcode::VLshlAddU32, &[exponent, imm(fraction), count])
    }

    fn encode(&self, e: &mut Emitter, value: Arg, random: Option<Arg>) -> Arg {
        let format = self.format;
        let value = e.in_vgprs(value);
        let largest = format.largest();
        let magnitude = e.value(Opcode::VAndB32, &[imm(!SIGN), value]);
        let mut code = self.rounded(e, magnitude, random);
        let escapes = !self.saturates && format.extras != Extras::None;
        e.set(code, Opcode::VMinU32, &[imm(largest + u32::from(escapes)), code]);
        if self.saturates && format.bits == 16 {
            let is_infinite = e.mask(Opcode::VCmpEqU32, &[imm(INFINITY), magnitude]);
            code = e.select(is_infinite, imm(largest + 1), code);
        }
        // A NaN has the greatest exponent, and so has come out as an infinity does.
        if format.extras == Extras::InfinityAndNans || !escapes && format.extras != Extras::None {
            let nan = if format.extras == Extras::InfinityAndNans {
                let payload = e.value(Opcode::VBfeU32, &[value, imm(23 - format.fraction), imm(format.fraction)]);
                e.value(Opcode::VOrB32, &[imm((largest + 1) | 1 << (format.fraction - 1)), payload])
            } else {
                imm(largest + 1)
            };
            let is_nan = e.mask(Opcode::VCmpLtU32, &[imm(INFINITY), magnitude]);
            code = e.select(is_nan, nan, code);
        }
        let sign = e.value(Opcode::VLshrrevB32, &[imm(32 - format.bits), value]);
        let signed = e.value(Opcode::VAndOrB32, &[sign, imm(format.sign()), code]);
        if format.extras != Extras::SignNan {
            return signed;
        }
        let is_zero = e.mask(Opcode::VCmpEqU32, &[imm(0), code]);
        e.select(is_zero, imm(0), signed)
    }
}

/// An E8M0 scale.
#[derive(Clone, Copy)]
struct Scale {
    exponent: Arg,
    is_nan: Arg,
}

impl Scale {
    /// `value`, or a NaN if the scale is one and `value` is not.
    fn poison(self, e: &mut Emitter, value: Arg) -> Arg {
        let is_number = e.mask(Opcode::VCmpOF32, &[value, value]);
        let poisoned = e.select(is_number, imm(NAN), value);
        e.select(self.is_nan, poisoned, value)
    }
}

/// A [`SmallFloat`], with the guest's meaning of each format.
struct Conversion {
    from: Format,
    to: Format,
    count: u32,
    /// With two, the elements come from each in turn.
    sources: u32,
    is_stochastic: bool,
    is_scaled: bool,
}

impl Conversion {
    fn of(facts: &SmallFloat, fp8: Fp8) -> Option<Self> {
        Some(Self {
            from: Format::of(facts.from, fp8)?,
            to: Format::of(facts.to, fp8)?,
            count: facts.count.into(),
            sources: facts.data_sources() as u32,
            is_stochastic: facts.is_stochastic,
            is_scaled: facts.is_scaled,
        })
    }

    fn scale(&self, e: &mut Emitter, op: &Op) -> Option<Scale> {
        let role = *SOURCES.get((self.sources + u32::from(self.is_stochastic)) as usize).filter(|_| self.is_scaled)?;
        let bits = e.bits_of(op, role);
        let stored = e.value(Opcode::VBfeU32, &[bits, imm(23), imm(8)]);
        let is_nan = e.mask(Opcode::VCmpEqU32, &[imm(NAN_SCALE), stored]);
        // What is divided on the way into a small format is multiplied on the way out.
        let opcode = if self.to.bits < self.from.bits { Opcode::VSubU32 } else { Opcode::VSubrevU32 };
        let exponent = e.value(opcode, &[imm(SCALE_BIAS), stored]);
        if self.to == Format::F16 {
            // An f16 overflows long before this, and an f32 must not.
            e.set(exponent, Opcode::VMinI32, &[imm(64), exponent]);
        }
        Some(Scale { exponent, is_nan })
    }

    fn widen(&self, e: &mut Emitter, place: (Arg, u32), scale: Option<Scale>, keeps_denormals: bool) -> Arg {
        let mut value = decode(e, self.from, place, scale.map(|scale| scale.exponent));
        value = scale.map_or(value, |scale| scale.poison(e, value));
        match self.to {
            Format::F16 => e.value(Opcode::VCvtF16F32, &[value]),
            Format::BF16 => {
                let rounded = rounded_to_bf16(e, value);
                e.value(Opcode::VLshrrevB32, &[imm(16), rounded])
            }
            _ => e.flushed_unless(keeps_denormals || scale.is_none(), value),
        }
    }

    fn as_f32(&self, e: &mut Emitter, (word, offset): (Arg, u32), keeps_denormals: bool) -> Arg {
        let half = if offset == 0 { word } else { e.value(Opcode::VLshrrevB32, &[imm(offset), word]) };
        match self.from {
            Format::F16 => e.value(Opcode::VCvtF32F16, &[half]),
            Format::BF16 => e.value(Opcode::VLshlrevB32, &[imm(16), half]),
            _ => e.flushed_unless(keeps_denormals, half),
        }
    }
}

pub(super) fn convert(e: &mut Emitter, op: &Op) {
    let conversion = op.opcode().small_float().and_then(|facts| Conversion::of(facts, e.scope.guest_fp8));
    let (Some(conversion), Some(data), Some(result)) = (conversion, op.inst().source(0), op.inst().destination())
    else {
        return e.refuse("its formats are not known");
    };
    let dst = arg(op, Role::Dst);
    let is_narrowing = conversion.to.bits < conversion.from.bits;
    // A 16-bit float has been moved down from its half by the time that it is read.
    let source_offset = if is_narrowing { 0 } else { u32::from(data.part.offset) };
    let sources: Vec<Arg> = (SOURCES[..conversion.sources as usize].iter())
        .map(|&role| match arg(op, role) {
            source if width(source) == 1 => e.source(op, role),
            source if has_lanes(source) && source.is_plain() => source,
            source => {
                e.refuse("this wide source has a modifier, or is no vector register");
                e.vgprs(width(source))
            }
        })
        .collect();
    let keeps_denormals = match (conversion.from, conversion.to) {
        (Format::F32, _) => e.mode_bit(mode::F32_DENORMAL_INPUTS),
        (_, Format::F32) if conversion.is_scaled => e.mode_bit(mode::F32_DENORMAL_RESULTS),
        _ => true,
    };
    let saturates =
        is_narrowing && (conversion.to.bits == 8 || conversion.to == Format::F16) && e.mode_bit(mode::SATURATES);
    // Results wait in temporaries only if they could overwrite a source.
    let is_in_place =
        conversion.count == 32 && !op.args().any(|(role, source)| role != Role::Dst && overlap(source, dst));
    let mut words = vec![None; width(dst) as usize];
    e.with_denormals(|e| {
        let mut random = conversion.is_stochastic.then(|| e.bits_of(op, SOURCES[conversion.sources as usize]));
        let scale = conversion.scale(e, op);
        let narrowing = Narrowing { format: conversion.to, scale: scale.map(|scale| scale.exponent), saturates };
        for index in 0..conversion.count {
            let first = source_offset + index / conversion.sources * conversion.from.bits;
            let place = bits_at(e, sources[(index % conversion.sources) as usize], first, conversion.from.bits);
            let value = if is_narrowing {
                let value = conversion.as_f32(e, place, keeps_denormals);
                let value = scale.map_or(value, |scale| scale.poison(e, value));
                narrowing.encode(e, value, random)
            } else {
                conversion.widen(e, place, scale, keeps_denormals)
            };
            append(e, &mut words, value, index * conversion.to.bits, conversion.to.bits);
            let finished = (0..(index + 1) * conversion.to.bits / 32).filter(|_| is_in_place);
            finished.for_each(|at| words[at as usize].take().into_iter().for_each(|word| e.copy(dword(dst, at), word)));
            if let Some(state) = random.as_mut().filter(|_| index + 1 < conversion.count) {
                let next = e.vgprs(1);
                next_random(e, next, std::mem::replace(state, next));
            }
        }
    });
    match words[0] {
        Some(word) if result.part.bits < 32 => e.insert(dst, word, result.part.offset.into(), result.part.bits.into()),
        _ => dwords(dst).zip(words).for_each(|(to, word)| word.into_iter().for_each(|word| e.copy(to, word))),
    }
}
