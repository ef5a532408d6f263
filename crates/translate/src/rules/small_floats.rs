//! Conversions to and from floats of 8, 6 and 4 bits, scaled or stochastic. A mnemonic spells out what it does.

use wavetank_backend::ir::{Arg, Op};
use wavetank_isa::{Field, Fp8, Role};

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

    pub fn named(name: &str, fp8: Fp8) -> Option<Self> {
        Some(match (name, fp8) {
            ("f32", _) => Self::F32,
            ("f16", _) => Self::F16,
            ("bf16", _) => Self::BF16,
            ("fp8", Fp8::Ocp) => Self::E4M3,
            ("bf8", Fp8::Ocp) => Self::E5M2,
            ("fp8", Fp8::Fnuz) => Self::new(8, 3, 8, Extras::SignNan),
            ("bf8", Fp8::Fnuz) => Self::new(8, 2, 16, Extras::SignNan),
            ("fp6", _) => Self::new(6, 3, 1, Extras::None),
            ("bf6", _) => Self::new(6, 2, 3, Extras::None),
            ("fp4", _) => Self::E2M1,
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
    let (low, offset) = (dword(registers, first / 32), first % 32);
    if offset + bits <= 32 {
        return (low, offset);
    }
    let (low, high) = (e.in_vgprs(low), e.in_vgprs(dword(registers, first / 32 + 1)));
    (e.value("v_alignbit_b32", &[high, low, imm(offset)]), 0)
}

/// Puts `value`, which has only `bits` bits, at bit `first` of `words`, above all that they hold.
pub(super) fn append(e: &mut Emitter, words: &mut [Option<Arg>], value: Arg, first: u32, bits: u32) {
    let (index, offset) = (first as usize / 32, first % 32);
    words[index] = Some(words[index].map_or(value, |word| e.value("v_lshl_or_b32", &[value, imm(offset), word])));
    if offset + bits > 32 {
        words[index + 1] = Some(e.value("v_lshrrev_b32", &[imm(32 - offset), value]));
    }
}

/// The small float at `offset` in `word` as an f32, times two to the power `scale`. Denormals must be on.
fn decode(e: &mut Emitter, format: Format, (word, offset): (Arg, u32), scale: Option<Arg>) -> Arg {
    let magnitude = e.value("v_bfe_u32", &[word, imm(offset), imm(format.bits - 1)]);
    // With its fraction where an f32 has it, the number is right but for its bias, whether it is denormal or not.
    let mut value = e.value("v_lshlrev_b32", &[imm(23 - format.fraction), magnitude]);
    if format.extras == Extras::SignNan {
        let whole = e.value("v_bfe_u32", &[word, imm(offset), imm(format.bits)]);
        let is_nan = e.mask("v_cmp_eq_u32", &[imm(format.sign()), whole]);
        value = e.select(is_nan, imm(NAN), value);
    } else if format.extras != Extras::None {
        let is_beyond = e.mask("v_cmp_lt_u32", &[imm(format.largest()), magnitude]);
        let beyond =
            if format.extras == Extras::TopNan { imm(NAN) } else { e.value("v_or_b32", &[imm(INFINITY), value]) };
        value = e.select(is_beyond, beyond, value);
    }
    let rebias = imm(127 - format.bias);
    let exponent = scale.map_or(rebias, |scale| e.value("v_add_u32", &[rebias, scale]));
    let value = e.value("v_ldexp_f32", &[value, exponent]);
    let at_top = e.value("v_lshlrev_b32", &[imm(32 - offset - format.bits), word]);
    e.value("v_and_or_b32", &[at_top, imm(SIGN), value])
}

/// The first `count` elements of `raw` as f16, which holds each small float exactly. Denormals must be on.
pub(super) fn as_f16(e: &mut Emitter, format: Format, raw: Arg, count: u32) -> Arg {
    let (raw, result) = (e.in_vgprs(raw), e.vgprs(count / 2));
    // An FP4's f16 has only a high byte, which a permute looks up.
    let high_bytes = (format == Format::E2M1).then(|| {
        let (odd, even_signs) = (e.value("v_lshrrev_b32", &[imm(4), raw]), e.value("v_lshlrev_b32", &[imm(4), raw]));
        [(raw, even_signs), (odd, raw)].map(|(low_bits, signs)| {
            let magnitudes = e.value("v_and_b32", &[imm(0x0707_0707), low_bits]);
            let bytes = e.value("v_perm_b32", &[imm(0x4644_4240), imm(0x3e3c_3800), magnitudes]);
            e.value("v_and_or_b32", &[signs, imm(0x8080_8080), bytes])
        })
    });
    for (pair, to) in (0..).zip(dwords(result)) {
        let in_high_bytes = || [imm(0), dword(raw, pair / 2), imm(0x010c_000c + pair % 2 * 0x0200_0200)];
        match (format, high_bytes) {
            (_, Some([even, odd])) => e.set(to, "v_perm_b32", &[odd, even, imm(0x040c_000c + pair * 0x0100_0100)]),
            (Format::E5M2, _) => e.set(to, "v_perm_b32", &in_high_bytes()),
            (Format::E4M3, _) => {
                // One bit further down it is an f16 of 1/256 the value. Only a NaN carries into the exponent's top bit.
                e.set(to, "v_perm_b32", &in_high_bytes());
                e.set(to, "v_pk_ashrrev_i16", &[imm(0x0001_0001), to]);
                e.set(to, "v_and_b32", &[imm(0xbf80_bf80), to]);
                let carried = e.value("v_add_u32", &[imm(0x0080_0080), to]);
                e.set(to, "v_and_or_b32", &[carried, imm(0x4000_4000), to]);
                e.set(to, "v_pk_mul_f16", &[imm(0x5c00_5c00), to]);
            }
            _ => {
                let both = [0, 1].map(|half| {
                    let place = bits_at(e, raw, (2 * pair + half) * format.bits, format.bits);
                    decode(e, format, place, None)
                });
                e.set(to, "v_cvt_pkrtz_f16_f32", &both);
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
        let scaled = self.scale.map_or(magnitude, |scale| e.value("v_ldexp_f32", &[magnitude, scale]));
        let (exponent, least) = (e.value("v_lshrrev_b32", &[imm(23), scaled]), imm(128 - bias));
        e.set(exponent, "v_max_u32", &[least, exponent]);
        let shift = e.value("v_sub_u32", &[imm(127 + fraction), exponent]);
        // In units of the last place. A carry out of the fraction then goes into the exponent by itself.
        let units = e.value("v_ldexp_f32", &[scaled, shift]);
        let whole = if random.is_some() { units } else { e.value("v_rndne_f32", &[units]) };
        let count = e.value("v_cvt_u32_f32", &[whole]);
        e.set(count, "v_min_u32", &[imm(2 << fraction), count]);
        if let Some(random) = random {
            let rest = e.value("v_fract_f32", &[units]);
            e.set(rest, "v_ldexp_f32", &[rest, imm(32)]);
            e.set(rest, "v_cvt_u32_f32", &[rest]);
            let carry = e.sgprs(2);
            e.set_with(&[(Role::Dst, rest), (Role::CarryOut, carry)], "v_add_co_u32", &[random, rest], &[]);
            e.set_with(&[(Role::Dst, count), (Role::CarryOut, carry)], "v_addc_co_u32", &[imm(0), count, carry], &[]);
        }
        e.set(exponent, "v_subrev_u32", &[least, exponent]);
        e.value("v_lshl_add_u32", &[exponent, imm(fraction), count])
    }

    fn encode(&self, e: &mut Emitter, value: Arg, random: Option<Arg>) -> Arg {
        let (format, value) = (self.format, e.in_vgprs(value));
        let (largest, magnitude) = (format.largest(), e.value("v_and_b32", &[imm(!SIGN), value]));
        let mut code = self.rounded(e, magnitude, random);
        let escapes = !self.saturates && format.extras != Extras::None;
        e.set(code, "v_min_u32", &[imm(largest + u32::from(escapes)), code]);
        if self.saturates && format.bits == 16 {
            let is_infinite = e.mask("v_cmp_eq_u32", &[imm(INFINITY), magnitude]);
            code = e.select(is_infinite, imm(largest + 1), code);
        }
        // A NaN has the greatest exponent, and so has come out as an infinity does.
        if format.extras == Extras::InfinityAndNans || !escapes && format.extras != Extras::None {
            let nan = if format.extras == Extras::InfinityAndNans {
                let payload = e.value("v_bfe_u32", &[value, imm(23 - format.fraction), imm(format.fraction)]);
                e.value("v_or_b32", &[imm((largest + 1) | 1 << (format.fraction - 1)), payload])
            } else {
                imm(largest + 1)
            };
            let is_nan = e.mask("v_cmp_lt_u32", &[imm(INFINITY), magnitude]);
            code = e.select(is_nan, nan, code);
        }
        let sign = e.value("v_lshrrev_b32", &[imm(32 - format.bits), value]);
        let signed = e.value("v_and_or_b32", &[sign, imm(format.sign()), code]);
        if format.extras != Extras::SignNan {
            return signed;
        }
        let is_zero = e.mask("v_cmp_eq_u32", &[imm(0), code]);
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
        let is_number = e.mask("v_cmp_o_f32", &[value, value]);
        let poisoned = e.select(is_number, imm(NAN), value);
        e.select(self.is_nan, poisoned, value)
    }
}

/// What a mnemonic spells out.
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
    fn of(name: &str, fp8: Fp8) -> Option<Self> {
        let words: Vec<&str> = name.split('_').collect();
        let [prefixes @ .., to, from] = &words[..] else { return None };
        let (to, from, has) = (Format::named(to, fp8)?, Format::named(from, fp8)?, |word| prefixes.contains(&word));
        let count = if has("pk32") || has("2xpk16") { 32 } else { 1 + u32::from(has("pk")) };
        let sources = 1 + u32::from(has("2xpk16") || has("pk") && from == Format::F32 && !has("sr"));
        Some(Self { from, to, count, sources, is_stochastic: has("sr"), is_scaled: has("scalef32") })
    }

    fn scale(&self, e: &mut Emitter, op: &Op) -> Option<Scale> {
        let role = *SOURCES.get((self.sources + u32::from(self.is_stochastic)) as usize).filter(|_| self.is_scaled)?;
        let bits = e.bits_of(op, role);
        let stored = e.value("v_bfe_u32", &[bits, imm(23), imm(8)]);
        let is_nan = e.mask("v_cmp_eq_u32", &[imm(NAN_SCALE), stored]);
        // What is divided on the way into a small format is multiplied on the way out.
        let name = if self.to.bits < self.from.bits { "v_sub_u32" } else { "v_subrev_u32" };
        let exponent = e.value(name, &[imm(SCALE_BIAS), stored]);
        if self.to == Format::F16 {
            // An f16 overflows long before this, and an f32 must not.
            e.set(exponent, "v_min_i32", &[imm(64), exponent]);
        }
        Some(Scale { exponent, is_nan })
    }

    fn widen(&self, e: &mut Emitter, place: (Arg, u32), scale: Option<Scale>, keeps_denormals: bool) -> Arg {
        let mut value = decode(e, self.from, place, scale.map(|it| it.exponent));
        value = scale.map_or(value, |scale| scale.poison(e, value));
        match self.to {
            Format::F16 => e.value("v_cvt_f16_f32", &[value]),
            Format::BF16 => {
                let rounded = rounded_to_bf16(e, value);
                e.value("v_lshrrev_b32", &[imm(16), rounded])
            }
            _ => e.flushed_unless(keeps_denormals || scale.is_none(), value),
        }
    }

    fn as_f32(&self, e: &mut Emitter, (word, offset): (Arg, u32), keeps_denormals: bool) -> Arg {
        let half = if offset == 0 { word } else { e.value("v_lshrrev_b32", &[imm(offset), word]) };
        match self.from {
            Format::F16 => e.value("v_cvt_f32_f16", &[half]),
            Format::BF16 => e.value("v_lshlrev_b32", &[imm(16), half]),
            _ => e.flushed_unless(keeps_denormals, half),
        }
    }
}

pub(super) fn convert(e: &mut Emitter, op: &Op) {
    let Some(it) = Conversion::of(op.name(), e.scope.guest_fp8) else { return e.refuse("its formats are not known") };
    let (dst, op_sel, is_narrowing) = (arg(op, Role::Dst), field(op, Field::OpSel), it.to.bits < it.from.bits);
    let (source_bits, result_bits) = (it.count / it.sources * it.from.bits, it.count * it.to.bits);
    let source_offset = match source_bits {
        8 => 8 * (op_sel & 3),
        16 if !is_narrowing => 16 * (op_sel & 1),
        _ => 0,
    };
    let sources: Vec<Arg> = (SOURCES[..it.sources as usize].iter())
        .map(|&role| match arg(op, role) {
            source if width(source) == 1 => e.source(op, role),
            source if has_lanes(source) && source.is_plain() => source,
            source => (e.refuse("this wide source has a modifier, or is no vector register"), e.vgprs(width(source))).1,
        })
        .collect();
    let keeps_denormals = match (it.from, it.to) {
        (Format::F32, _) => e.mode_bit(mode::F32_DENORMAL_INPUTS),
        (_, Format::F32) if it.is_scaled => e.mode_bit(mode::F32_DENORMAL_RESULTS),
        _ => true,
    };
    let saturates = is_narrowing && (it.to.bits == 8 || it.to == Format::F16) && e.mode_bit(mode::SATURATES);
    // Results wait in temporaries only if they could overwrite a source.
    let is_in_place = it.count == 32 && !op.args().any(|(role, source)| role != Role::Dst && overlap(source, dst));
    let mut words = vec![None; width(dst) as usize];
    e.with_denormals(|e| {
        let mut random = it.is_stochastic.then(|| e.bits_of(op, SOURCES[it.sources as usize]));
        let scale = it.scale(e, op);
        let narrowing = Narrowing { format: it.to, scale: scale.map(|it| it.exponent), saturates };
        for index in 0..it.count {
            let first = source_offset + index / it.sources * it.from.bits;
            let place = bits_at(e, sources[(index % it.sources) as usize], first, it.from.bits);
            let value = if is_narrowing {
                let value = it.as_f32(e, place, keeps_denormals);
                let value = scale.map_or(value, |scale| scale.poison(e, value));
                narrowing.encode(e, value, random)
            } else {
                it.widen(e, place, scale, keeps_denormals)
            };
            append(e, &mut words, value, index * it.to.bits, it.to.bits);
            let finished = (0..(index + 1) * it.to.bits / 32).filter(|_| is_in_place);
            finished.for_each(|at| words[at as usize].take().into_iter().for_each(|word| e.copy(dword(dst, at), word)));
            if let Some(state) = random.as_mut().filter(|_| index + 1 < it.count) {
                let next = e.vgprs(1);
                next_random(e, next, std::mem::replace(state, next));
            }
        }
    });
    match (result_bits, words[0]) {
        (8, Some(byte)) => e.insert(dst, byte, 8 * (op_sel >> 2 & 3), 8),
        (16, Some(half)) => e.insert(dst, half, 16 * (op_sel >> 3 & 1), 16),
        _ => dwords(dst).zip(words).for_each(|(to, word)| word.into_iter().for_each(|word| e.copy(to, word))),
    }
}
