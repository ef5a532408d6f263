//! How a vector operation's rule is applied, and the longer rules for integers. Tests hold each rule to its recipe.

use wavetank_jit::{Condition, FloatTest, Lanes, Mask};

use super::{
    float_rules,
    shortcuts::{IS_WITHIN, Shortcut},
};
use crate::{
    ops::{
        Arg, Kind, Op,
        compile::{Profile, Segment},
    },
    wave::Slot,
};

/// Sixteen lanes of 64 bits. Of a narrower operand, only `low` counts.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub low: Lanes<'a>,
    pub high: Lanes<'a>,
}

/// What a rule makes of sixteen lanes.
#[derive(Clone, Copy)]
pub(super) struct Computed<'a> {
    value: Pair<'a>,
    flags: Option<Mask<'a>>,
}

/// `None` leaves the op to the interpreter.
type Outcome<'a> = Option<Computed<'a>>;

pub(super) type Words = for<'a> fn(Lanes<'a>, Lanes<'a>, Lanes<'a>) -> Lanes<'a>;
/// It may also read a lane mask and write one, or give up.
pub(super) type General = for<'a> fn([Pair<'a>; 3], Mask<'a>) -> Outcome<'a>;

#[derive(Clone, Copy)]
pub(super) enum Rule {
    Words(Words),
    General(General),
    Integers(Condition),
    Floats(FloatTest),
    Table(u8),
}

impl Rule {
    /// Compiles an op by `rule`, or by `shortcut` if its samples allow that.
    pub fn apply(
        rule: Option<Self>,
        shortcut: Option<Shortcut>,
        segment: &mut Segment,
        op: &Op,
        inputs: [Kind; 3],
        output: Kind,
    ) -> Option<()> {
        // The host's conversion of an f16 makes it quiet.
        if op.nans.keeps_signalling && inputs.contains(&Kind::F16) {
            return None;
        }
        let exec = segment.exec();
        let shortcut = shortcut.filter(|_| Profile::of(op).shows(IS_WITHIN) && (!exec).constant() == Some(0));
        let rule = shortcut.map(|shortcut| Self::General(shortcut.rule)).or(rule)?;
        let keeps_to_numbers = shortcut.is_some_and(Shortcut::keeps_to_numbers);
        let keeps_signalling = op.nans.keeps_signalling && output == Kind::F32 && !keeps_to_numbers;
        let given_flags = if inputs[2] == Kind::Mask { segment.mask(op.scalar(2)) } else { exec.like(0) };
        let is_scalar = |index: usize| op.form >> index & 1 != 0 || matches!(inputs[index], Kind::None | Kind::Mask);
        let args = [0, 1, 2].map(|index| match inputs[index] {
            Kind::None | Kind::Mask => Arg::constant(0),
            _ if is_scalar(index) => Arg::Scalar(op.scalar(index)),
            _ => Arg::Row(op.src[index]),
        });
        let halves = [0, 1, 2].map(|index| {
            let high = if inputs[index].dwords() == 2 { args[index].high() } else { Arg::constant(0) };
            [args[index], high].map(|arg| match arg {
                Arg::Scalar(scalar) => Ok(segment.word(scalar).splat()),
                Arg::Row(row) => Err(row),
            })
        });
        let sources = segment.builder.in_groups(segment.chunks, |chunk| {
            halves.map(|halves| {
                let [low, high] = halves.map(|half| half.unwrap_or_else(|row| segment.lanes(row, exec, chunk)));
                Pair { low, high }
            })
        });
        if let Some(shortcut) = shortcut {
            shortcut.guard(segment, &Vec::from_iter(sources.iter().map(|sources| sources.map(|source| source.low))));
        }
        let results = segment.builder.in_groups(segment.chunks, |chunk| {
            let sources = sources[chunk];
            let flags = segment.flags(given_flags, exec, chunk);
            let mut computed = rule.compute(sources, flags, inputs[0].dwords() == 2)?;
            if keeps_signalling {
                let floats = (0..3).filter(|&index| inputs[index] == Kind::F32).map(|index| sources[index].low);
                computed.value.low = float_rules::still_signalling(computed.value.low, floats);
            }
            Some(computed)
        });
        let results: Vec<_> = results.into_iter().collect::<Option<_>>()?;
        segment.numbers.extend(results.iter().filter(|_| keeps_to_numbers).map(|result| result.value.low));
        if output.dwords() >= 1 {
            segment.set_lanes(op.dst, |chunk| results[chunk].value.low);
        }
        if output.dwords() == 2 {
            segment.set_lanes(op.dst + 1, |chunk| results[chunk].value.high);
        }
        if let Some(flags) = results.iter().map(|result| result.flags).collect() {
            segment.set_flags(op.aux as Slot, flags);
        }
        Some(())
    }

    fn compute<'a>(self, [a, b, c]: [Pair<'a>; 3], flags: Mask<'a>, is_wide: bool) -> Outcome<'a> {
        match self {
            Self::Words(rule) => word(rule(a.low, b.low, c.low)),
            Self::General(rule) => rule([a, b, c], flags),
            Self::Integers(condition) if is_wide => flagged(a.low, compare(a, condition, b)),
            Self::Integers(condition) => flagged(a.low, a.low.is(condition, b.low)),
            Self::Floats(test) => flagged(a.low, a.low.float_is(test, b.low)),
            Self::Table(table) => word(a.low.logic(b.low, c.low, table)),
        }
    }
}

pub(super) fn word(value: Lanes<'_>) -> Outcome<'_> {
    wide(Pair { low: value, high: value })
}

pub(super) fn wide(value: Pair<'_>) -> Outcome<'_> {
    Some(Computed { value, flags: None })
}

pub(super) fn flagged<'a>(value: Lanes<'a>, flags: Mask<'a>) -> Outcome<'a> {
    Some(Computed { value: Pair { low: value, high: value }, flags: Some(flags) })
}

fn compare<'a>(a: Pair<'a>, condition: Condition, b: Pair<'a>) -> Mask<'a> {
    use Condition::*;
    let (high, low) = match condition {
        Equal => return a.low.is(Equal, b.low) & a.high.is(Equal, b.high),
        NotEqual => return a.low.is(NotEqual, b.low) | a.high.is(NotEqual, b.high),
        Below | NotAbove => (Below, condition),
        Less => (Less, Below),
        _ => (Less, NotAbove),
    };
    a.high.is(high, b.high) | a.high.is(Equal, b.high) & a.low.is(low, b.low)
}

pub(super) fn add<'a>(a: Pair<'a>, b: Pair<'a>) -> Pair<'a> {
    let low = a.low + b.low;
    let high = a.high + b.high;
    Pair { low, high: low.is(Condition::Below, a.low).choose(high + 1, high) }
}

fn product<'a>(a: Lanes<'a>, b: Lanes<'a>, is_signed: bool) -> Pair<'a> {
    Pair { low: a * b, high: a.multiply_high(b, is_signed) }
}

pub(super) fn subtract<'a>([a, b, _]: [Pair<'a>; 3], _: Mask<'a>) -> Outcome<'a> {
    let high = a.high - b.high;
    wide(Pair { low: a.low - b.low, high: a.low.is(Condition::Below, b.low).choose(high - 1, high) })
}

pub(super) fn multiply<'a>([a, b, _]: [Pair<'a>; 3], _: Mask<'a>) -> Outcome<'a> {
    let Pair { low, high } = product(a.low, b.low, false);
    wide(Pair { low, high: high + a.low * b.high + a.high * b.low })
}

/// The low word of `high` and `low` shifted right by `count` modulo 32.
pub(super) fn funnel<'a>(high: Lanes<'a>, low: Lanes<'a>, count: Lanes<'a>) -> Lanes<'a> {
    match count.constant().map(|count| count % 32) {
        Some(0) => low,
        Some(count) => low >> count | high << (32 - count),
        None => low >> count | high << 1 << !count,
    }
}

pub(super) fn shift_left<'a>(value: Pair<'a>, count: Lanes<'a>) -> Pair<'a> {
    let spilled = match count.constant().map(|count| count % 32) {
        Some(0) => count.like(0),
        Some(count) => value.low >> (32 - count),
        None => value.low >> 1 >> !count,
    };
    let low = value.low << count;
    let is_short = count.lacks(32);
    Pair { low: is_short.choose(low, low.like(0)), high: is_short.choose(value.high << count | spilled, low) }
}

/// `high` is the high word shifted, and `fill` what comes in from above.
pub(super) fn shift_right<'a>(value: Pair<'a>, count: Lanes<'a>, high: Lanes<'a>, fill: Lanes<'a>) -> Outcome<'a> {
    let is_short = count.lacks(32);
    wide(Pair { low: is_short.choose(funnel(value.high, value.low, count), high), high: is_short.choose(high, fill) })
}

/// Sums neighbouring bits, then pairs, then nibbles, and then bytes.
pub(super) fn count_ones(value: Lanes<'_>) -> Lanes<'_> {
    let pairs = value - (value >> 1 & 0x5555_5555);
    let nibbles = (pairs & 0x3333_3333) + (pairs >> 2 & 0x3333_3333);
    let bytes = (nibbles + (nibbles >> 4)) & 0x0f0f_0f0f;
    (bytes * 0x0101_0101) >> 24
}

/// `v_perm_b32`, where the selectors are known and only name bytes or zero.
pub(super) fn permute<'a>(high: Lanes<'a>, low: Lanes<'a>, selectors: u32) -> Option<Lanes<'a>> {
    (0..4).try_fold(low.like(0), |result, place| match selectors >> (8 * place) & 0xff {
        byte @ 0..8 => Some(result | ((if byte < 4 { low } else { high }) >> (8 * byte) & 0xff) << (8 * place)),
        12 => Some(result),
        _ => None,
    })
}

/// `v_lshl_add_u64`, where the count is known.
pub(super) fn shift_and_add<'a>([a, count, c]: [Pair<'a>; 3], _: Mask<'a>) -> Outcome<'a> {
    let count = Some(count.low.constant()? & 7).filter(|&count| count <= 4).unwrap_or(0);
    wide(add(shift_left(a, a.low.like(count)), c))
}

pub(super) fn add_with_carry<'a>([a, b, _]: [Pair<'a>; 3], carry: Mask<'a>) -> Outcome<'a> {
    let partial = a.low + b.low;
    let sum = carry.choose(partial + 1, partial);
    flagged(sum, partial.is(Condition::Below, a.low) | sum.is(Condition::Below, partial))
}

pub(super) fn subtract_with_borrow<'a>([a, b, _]: [Pair<'a>; 3], borrow: Mask<'a>) -> Outcome<'a> {
    let partial = a.low - b.low;
    let difference = borrow.choose(partial - 1, partial);
    flagged(difference, a.low.is(Condition::Below, b.low) | a.low.is(Condition::Equal, b.low) & borrow)
}

pub(super) fn multiply_add_unsigned<'a>([a, b, c]: [Pair<'a>; 3], _: Mask<'a>) -> Outcome<'a> {
    let sum = add(product(a.low, b.low, false), c);
    Some(Computed { value: sum, flags: Some(compare(sum, Condition::Below, c)) })
}

/// The flag is the sign of the 65-bit sum: that of the terms if they agree, and otherwise the result's.
pub(super) fn multiply_add_signed<'a>([a, b, c]: [Pair<'a>; 3], _: Mask<'a>) -> Outcome<'a> {
    const MAJORITY: u8 = 0xe8;
    let product = product(a.low, b.low, true);
    let sum = add(product, c);
    let is_negative = product.high.logic(c.high, sum.high, MAJORITY).is(Condition::Less, a.low.like(0));
    Some(Computed { value: sum, flags: Some(is_negative) })
}
