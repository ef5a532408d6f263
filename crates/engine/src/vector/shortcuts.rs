//! Short rules for the operations whose full rules are mostly about NaNs, extreme exponents and other rare cases.
//!
//! Each holds only for sources within some *domain*. It is used if the samples kept to that, under a guard. What is known
//! to be a number is remembered, so a chain of maxima is guarded only where values enter it.

use wavetank_isa::{Element::F32, Verb::*};
use wavetank_jit::{Condition, FloatTest, Lanes, Mask};

use super::{
    Signature,
    rules::{General, flagged, word},
};
use crate::{
    bits::EACH_BYTE,
    ops::{Context, Op, compile::Segment},
    wave::Wave,
};

/// The fact that the sampler tells of.
pub(super) const IS_WITHIN: usize = 0;

const SIGN: u32 = 1 << 31;
const INFINITY: u32 = 0x7f80_0000;
/// The stored exponents of operands that a division never scales.
const LEAST_MODERATE: u32 = 80;
const MODERATE_EXPONENTS: u32 = 95;
/// The stored exponents of normal numbers, which start at 1.
const NORMAL_EXPONENTS: u32 = 254;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Domain {
    Any,
    /// Not a NaN.
    Number,
    /// Of a magnitude from 2^-47 to 2^48.
    Moderate,
    /// An integer, two to the power of which is a normal number.
    Exponent,
    /// Four selectors of `v_perm_b32`, each of a byte or of zero.
    Selectors,
}

impl Domain {
    fn has(self, bits: u32) -> bool {
        match self {
            Self::Any => true,
            Self::Number => !f32::from_bits(bits).is_nan(),
            Self::Moderate => (bits << 1).wrapping_sub(LEAST_MODERATE << 24) < MODERATE_EXPONENTS << 24,
            Self::Exponent => bits.wrapping_add(126) < NORMAL_EXPONENTS,
            Self::Selectors => bits.to_le_bytes().iter().all(|&selector| selector < 8 || selector == 12),
        }
    }

    /// The lanes that are outside it, unless none can be.
    fn outside<'a>(self, segment: &Segment<'a>, value: Lanes<'a>) -> Option<Mask<'a>> {
        let reaches = |value: Lanes<'a>, limit: u32| value.is(Condition::NotBelow, value.like(limit));
        match self {
            _ if value.constant().is_some_and(|bits| self.has(bits)) => None,
            Self::Any => None,
            Self::Number => (!is_number(segment, value)).then(|| value.float_is(FloatTest::Unordered, value)),
            Self::Moderate => Some(reaches((value << 1) - (LEAST_MODERATE << 24), MODERATE_EXPONENTS << 24)),
            Self::Exponent => Some(reaches(value + 126, NORMAL_EXPONENTS)),
            Self::Selectors => {
                let above_seven = value >> 3 & EACH_BYTE;
                let not_twelve = (value ^ above_seven << 2) & ((above_seven << 3) - above_seven);
                Some(!(value & 0xf0f0_f0f0 | not_twelve).lacks(u32::MAX))
            }
        }
    }
}

fn is_number<'a>(segment: &Segment<'a>, value: Lanes<'a>) -> bool {
    const DEEPEST: u32 = 4;
    fn search<'a>(segment: &Segment<'a>, value: Lanes<'a>, depth: u32) -> bool {
        let has_only_numbers = |parts: [Lanes<'a>; 2]| parts.into_iter().all(|part| search(segment, part, depth + 1));
        segment.numbers.contains(&value)
            || value.constant().is_some_and(|bits| Domain::Number.has(bits))
            || depth < DEEPEST && value.chosen_from().is_some_and(has_only_numbers)
    }
    search(segment, value, 0)
}

#[derive(Clone, Copy)]
pub(super) struct Shortcut {
    pub domains: [Domain; 3],
    pub rule: General,
}

impl Shortcut {
    /// Guards the domains. `sources` has each chunk's, with all lanes active.
    pub fn guard<'a>(self, segment: &mut Segment<'a>, sources: &[[Lanes<'a>; 3]]) {
        let mut conditions = Vec::new();
        for (index, domain) in self.domains.into_iter().enumerate() {
            let mut strays = None;
            segment.builder.in_groups(sources.len(), |chunk| {
                if let Some(outside) = domain.outside(segment, sources[chunk][index]) {
                    strays = Some(strays.map_or(outside, |earlier| earlier | outside));
                }
            });
            conditions.extend(strays.map(|strays| Mask::bits(&[strays]).is_zero()));
            if matches!(domain, Domain::Number | Domain::Moderate) {
                segment.numbers.extend(sources.iter().map(|sources| sources[index]));
            }
        }
        segment.guard_results(&conditions);
    }

    /// Whether neither a source nor the result can be a NaN.
    pub fn keeps_to_numbers(self) -> bool {
        self.domains[0] != Domain::Any
    }
}

/// Whether every lane of each source is within the domain that the op's detail gives.
pub(super) fn sample(wave: &Wave, op: &Op, _: &mut Context) -> u8 {
    let lanes = if wave.is_wave32 { 32 } else { 64 };
    let is_within = |(index, domain): (usize, &Domain)| match domain {
        Domain::Any => true,
        _ if op.form >> index & 1 != 0 => domain.has(wave.read(op.scalar(index))),
        _ => wave.row(op.src[index]).0[..lanes].iter().all(|&bits| domain.has(bits)),
    };
    u8::from(op.detail::<[Domain; 3]>().iter().enumerate().all(is_within)) << IS_WITHIN
}

fn least<'a>(a: Lanes<'a>, b: Lanes<'a>) -> Lanes<'a> {
    a.number_extreme(b, false)
}

fn greatest<'a>(a: Lanes<'a>, b: Lanes<'a>) -> Lanes<'a> {
    a.number_extreme(b, true)
}

fn select_bytes<'a>(high: Lanes<'a>, low: Lanes<'a>, selectors: Lanes<'a>) -> Lanes<'a> {
    let places = selectors & 0x0303_0303 | selectors << 4 & 0x8080_8080;
    let is_high = selectors >> 2 & EACH_BYTE;
    let [high, low] = [high, low].map(|value| value.bytes_at(places));
    low ^ (low ^ high) & ((is_high << 8) - is_high)
}

#[rustfmt::skip]
pub(super) fn find(signature: Signature) -> Option<Shortcut> {
    use Domain::*;
    let on = |domains, rule: General| Some(Shortcut { domains, rule });
    match signature.verb {
        Perm => on([Any, Any, Selectors], |[a, b, c], _| word(select_bytes(a.low, b.low, c.low))),
        _ if signature.result != F32 => None,
        Min | Minimum => on([Number, Number, Any], |[a, b, _], _| word(least(a.low, b.low))),
        Max | Maximum => on([Number, Number, Any], |[a, b, _], _| word(greatest(a.low, b.low))),
        Min3 | Minimum3 => on([Number; 3], |[a, b, c], _| word(least(least(a.low, b.low), c.low))),
        Max3 | Maximum3 => on([Number; 3], |[a, b, c], _| word(greatest(greatest(a.low, b.low), c.low))),
        Ldexp => on([Any, Exponent, Any], |[a, b, _], _| word(a.low.float_multiply((b.low + 127) << 23))),
        DivScale => on([Moderate; 3], |[a, _, _], none| flagged(a.low, none)),
        DivFixup => on([Moderate, Moderate, Any], |[a, b, quotient], _| {
            let magnitude = (quotient.low & !SIGN).extreme(a.low.like(INFINITY), false, false);
            word(magnitude | (a.low ^ b.low) & SIGN)
        }),
        _ => None,
    }
}
