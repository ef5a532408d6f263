//! How the frequent vector operations are compiled. The recipes define them, and tests hold these to the recipes.

use wavetank_jit::{Condition, FloatTest, Lanes, Mask};

use super::float_rules;
use crate::{
    code::{Arg, Kind, Op},
    compile::Segment,
    wave::Slot,
};

/// Sixteen lanes of 64 bits. Of a narrower operand, only `low` counts.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    low: Lanes<'a>,
    high: Lanes<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Rule {
    Words(Words),
    /// It may also read a lane mask and write one, or give up.
    Any(for<'a> fn([Pair<'a>; 3], Mask<'a>) -> Outcome<'a>),
    Integers(Condition),
    Floats(FloatTest),
    Table(u8),
}

impl Rule {
    pub fn apply(self, segment: &mut Segment, op: &Op, inputs: [Kind; 3], output: Kind) -> Option<()> {
        let keeps_signalling = op.nans.keeps_signalling && output == Kind::F32;
        if keeps_signalling && inputs.contains(&Kind::F16) {
            return None;
        }
        let exec = segment.exec();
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
        let results = segment.builder.in_groups(segment.chunks, |chunk| {
            let sources = halves.map(|halves| {
                let [low, high] = halves.map(|half| half.unwrap_or_else(|row| segment.lanes(row, exec, chunk)));
                Pair { low, high }
            });
            let (mut value, flags) =
                self.compute(sources, segment.flags(given_flags, exec, chunk), inputs[0].dwords() == 2)?;
            if keeps_signalling {
                let floats = (0..3).filter(|&index| inputs[index] == Kind::F32).map(|index| sources[index].low);
                value.low = float_rules::still_signalling(value.low, floats);
            }
            Some((value, flags))
        });
        let results: Vec<_> = results.into_iter().collect::<Option<_>>()?;
        if output.dwords() >= 1 {
            segment.set_lanes(op.dst, |chunk| results[chunk].0.low);
        }
        if output.dwords() == 2 {
            segment.set_lanes(op.dst + 1, |chunk| results[chunk].0.high);
        }
        if let Some(flags) = results.iter().map(|result| result.1).collect() {
            segment.set_flags(op.aux as Slot, flags);
        }
        Some(())
    }

    fn compute<'a>(self, [a, b, c]: [Pair<'a>; 3], flags: Mask<'a>, is_wide: bool) -> Outcome<'a> {
        match self {
            Self::Words(rule) => word(rule(a.low, b.low, c.low)),
            Self::Any(rule) => rule([a, b, c], flags),
            Self::Integers(condition) if is_wide => Some((a, Some(compare(a, condition, b)))),
            Self::Integers(condition) => Some((a, Some(a.low.is(condition, b.low)))),
            Self::Floats(test) => Some((a, Some(a.low.float_is(test, b.low)))),
            Self::Table(table) => word(a.low.logic(b.low, c.low, table)),
        }
    }
}

type Outcome<'a> = Option<(Pair<'a>, Option<Mask<'a>>)>;

fn word(value: Lanes<'_>) -> Outcome<'_> {
    wide(value, value)
}

fn wide<'a>(low: Lanes<'a>, high: Lanes<'a>) -> Outcome<'a> {
    Some((Pair { low, high }, None))
}

fn flagged<'a>(value: Lanes<'a>, flags: Mask<'a>) -> Outcome<'a> {
    Some((Pair { low: value, high: value }, Some(flags)))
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

fn add<'a>(a: Pair<'a>, b: Pair<'a>) -> Pair<'a> {
    let (low, high) = (a.low + b.low, a.high + b.high);
    Pair { low, high: low.is(Condition::Below, a.low).choose(high + 1, high) }
}

fn product<'a>(a: Lanes<'a>, b: Lanes<'a>, is_signed: bool) -> Pair<'a> {
    Pair { low: a * b, high: a.multiply_high(b, is_signed) }
}

/// The low word of `high` and `low` shifted right by `count` modulo 32.
fn funnel<'a>(high: Lanes<'a>, low: Lanes<'a>, count: Lanes<'a>) -> Lanes<'a> {
    match count.constant().map(|count| count % 32) {
        Some(0) => low,
        Some(count) => low >> count | high << (32 - count),
        None => low >> count | high << 1 << !count,
    }
}

fn shift_left<'a>(value: Pair<'a>, count: Lanes<'a>) -> Pair<'a> {
    let spilled = match count.constant().map(|count| count % 32) {
        Some(0) => count.like(0),
        Some(count) => value.low >> (32 - count),
        None => value.low >> 1 >> !count,
    };
    let (low, is_short) = (value.low << count, count.lacks(32));
    Pair { low: is_short.choose(low, low.like(0)), high: is_short.choose(value.high << count | spilled, low) }
}

/// `high` is the high word shifted, and `fill` what comes in from above.
fn shift_right<'a>(value: Pair<'a>, count: Lanes<'a>, high: Lanes<'a>, fill: Lanes<'a>) -> Outcome<'a> {
    let is_short = count.lacks(32);
    wide(is_short.choose(funnel(value.high, value.low, count), high), is_short.choose(high, fill))
}

fn low_bits(count: Lanes<'_>) -> Lanes<'_> {
    !(count.like(u32::MAX) << count)
}

fn signed(value: Lanes<'_>, bits: u32) -> Lanes<'_> {
    (value << (32 - bits)).shift_signed(value.like(32 - bits))
}

fn u24(value: Lanes<'_>) -> Lanes<'_> {
    value & 0xff_ffff
}

/// `v_perm_b32`, where the selectors are known and only name bytes or zero.
fn permute<'a>(high: Lanes<'a>, low: Lanes<'a>, selectors: u32) -> Option<Lanes<'a>> {
    (0..4).try_fold(low.like(0), |result, place| match selectors >> (8 * place) & 0xff {
        byte @ 0..8 => Some(result | ((if byte < 4 { low } else { high }) >> (8 * byte) & 0xff) << (8 * place)),
        12 => Some(result),
        _ => None,
    })
}

pub(super) fn comparison(test: &str, type_name: &str) -> Option<Rule> {
    Some(match (test, type_name) {
        (_, "f32") => Rule::Floats(match test {
            "eq" => FloatTest::Equal,
            "neq" => FloatTest::NotEqual,
            "lt" => FloatTest::Less,
            "le" => FloatTest::AtMost,
            "nlt" => FloatTest::NotLess,
            "nle" => FloatTest::NotAtMost,
            "lg" => FloatTest::LessOrGreater,
            "nlg" => FloatTest::EqualOrUnordered,
            "o" => FloatTest::Ordered,
            "u" => FloatTest::Unordered,
            _ => return None,
        }),
        (_, "u32" | "i32" | "u64" | "i64") => Rule::Integers(match (test, type_name.starts_with('i')) {
            ("eq", _) => Condition::Equal,
            ("ne", _) => Condition::NotEqual,
            ("lt", false) => Condition::Below,
            ("le", false) => Condition::NotAbove,
            ("lt", true) => Condition::Less,
            ("le", true) => Condition::NotGreater,
            _ => return None,
        }),
        _ => return None,
    })
}

pub(super) fn find(name: &str) -> Option<Rule> {
    integer(name).or_else(|| float_rules::find(name)).map(Rule::Words).or_else(|| other(name))
}

pub(super) type Words = for<'a> fn(Lanes<'a>, Lanes<'a>, Lanes<'a>) -> Lanes<'a>;

#[rustfmt::skip]
fn integer(name: &str) -> Option<Words> {
    Some(match name {
        "v_mov_b32" | "v_accvgpr_read_b32" | "v_accvgpr_write_b32" | "v_accvgpr_mov_b32" => |a, _, _| a,
        "v_not_b32" => |a, _, _| !a,
        "v_and_b32" => |a, b, _| a & b,
        "v_or_b32" => |a, b, _| a | b,
        "v_xor_b32" => |a, b, _| a ^ b,
        "v_xnor_b32" => |a, b, _| !(a ^ b),
        "v_or3_b32" => |a, b, c| a | b | c,
        "v_xor3_b32" => |a, b, c| a ^ b ^ c,
        "v_and_or_b32" => |a, b, c| a & b | c,
        "v_lshl_or_b32" => |a, b, c| a << b | c,
        "v_bfi_b32" => |a, b, c| b.logic(a, c, 0xe2),
        "v_bfe_u32" => |a, b, c| a >> b & low_bits(c),
        "v_bfe_i32" => |a, b, c| {
            let sign = c.like(1) << c >> 1;
            (a.shift_signed(b) & low_bits(c) ^ sign) - sign
        },
        "v_lshlrev_b32" => |count, b, _| b << count,
        "v_lshrrev_b32" => |count, b, _| b >> count,
        "v_ashrrev_i32" => |count, b, _| b.shift_signed(count),
        "v_alignbit_b32" => |a, b, c| funnel(a, b, c),
        "v_add_u32" | "v_add_i32" => |a, b, _| a + b,
        "v_sub_u32" | "v_sub_i32" => |a, b, _| a - b,
        "v_add3_u32" => |a, b, c| a + b + c,
        "v_xad_u32" => |a, b, c| (a ^ b) + c,
        "v_lshl_add_u32" => |a, b, c| (a << b) + c,
        "v_add_lshl_u32" => |a, b, c| (a + b) << c,
        "v_mul_lo_u32" => |a, b, _| a * b,
        "v_mul_hi_u32" => |a, b, _| a.multiply_high(b, false),
        "v_mul_hi_i32" => |a, b, _| a.multiply_high(b, true),
        "v_mul_u32_u24" | "v_mad_u32_u24" => |a, b, c| u24(a) * u24(b) + c,
        "v_mul_i32_i24" | "v_mad_i32_i24" => |a, b, c| signed(a, 24) * signed(b, 24) + c,
        "v_min_u32" => |a, b, _| a.extreme(b, false, false),
        "v_max_u32" => |a, b, _| a.extreme(b, true, false),
        "v_min_i32" => |a, b, _| a.extreme(b, false, true),
        "v_max_i32" => |a, b, _| a.extreme(b, true, true),
        "v_mov_b16" | "v_cvt_u32_u16" => |a, _, _| a & 0xffff,
        "v_and_b16" => |a, b, _| a & b & 0xffff,
        "v_or_b16" => |a, b, _| (a | b) & 0xffff,
        "v_xor_b16" => |a, b, _| (a ^ b) & 0xffff,
        "v_add_u16" => |a, b, _| (a + b) & 0xffff,
        "v_sub_u16" => |a, b, _| (a - b) & 0xffff,
        "v_lshlrev_b16" => |count, b, _| b << (count & 15) & 0xffff,
        "v_lshrrev_b16" => |count, b, _| (b & 0xffff) >> (count & 15),
        "clear and flip" => |value, kept, flipped| value & kept ^ flipped,
        _ => return None,
    })
}

#[rustfmt::skip]
fn other(name: &str) -> Option<Rule> {
    use Condition::{Below, Equal};
    Some(Rule::Any(match name {
        "v_mov_b64" => |[a, ..], _| wide(a.low, a.high),
        "v_cndmask_b32" => |[a, b, _], flags| word(flags.choose(b.low, a.low)),
        "v_cndmask_b16" => |[a, b, _], flags| word(flags.choose(b.low, a.low) & 0xffff),
        "v_bfrev_b32" => |[a, ..], _| word(a.low.like(a.low.constant()?.reverse_bits())),
        "v_perm_b32" => |[a, b, c], _| word(permute(a.low, b.low, c.low.constant()?)?),
        "v_lshlrev_b64" => |[count, b, _], _| Some((shift_left(b, count.low), None)),
        "v_lshrrev_b64" => |[count, b, _], _| shift_right(b, count.low, b.high >> count.low, b.low.like(0)),
        "v_ashrrev_i64" => |[count, b, _], _| {
            shift_right(b, count.low, b.high.shift_signed(count.low), b.high.shift_signed(b.low.like(31)))
        },
        "v_lshl_add_u64" => |[a, count, c], _| {
            let count = Some(count.low.constant()? & 7).filter(|&count| count <= 4).unwrap_or(0);
            Some((add(shift_left(a, a.low.like(count)), c), None))
        },
        "v_add_co_u32" => |[a, b, _], _| flagged(a.low + b.low, (a.low + b.low).is(Below, a.low)),
        "v_sub_co_u32" => |[a, b, _], _| flagged(a.low - b.low, a.low.is(Below, b.low)),
        "v_addc_co_u32" => |[a, b, _], carry| {
            let partial = a.low + b.low;
            let sum = carry.choose(partial + 1, partial);
            flagged(sum, partial.is(Below, a.low) | sum.is(Below, partial))
        },
        "v_subb_co_u32" => |[a, b, _], borrow| {
            let partial = a.low - b.low;
            flagged(borrow.choose(partial - 1, partial), a.low.is(Below, b.low) | a.low.is(Equal, b.low) & borrow)
        },
        "v_mad_u64_u32" => |[a, b, c], _| {
            let sum = add(product(a.low, b.low, false), c);
            Some((sum, Some(compare(sum, Below, c))))
        },
        // The flag is the sign of the 65-bit sum: that of the sources if they agree, and otherwise the result's.
        "v_mad_i64_i32" => |[a, b, c], _| {
            let product = product(a.low, b.low, true);
            let sum = add(product, c);
            Some((sum, Some(product.high.logic(c.high, sum.high, 0xe8).is(Condition::Less, a.low.like(0)))))
        },
        "v_div_scale_f32" => |[a, b, c], _| {
            let (scaled, flags) = float_rules::divide_scale(a.low, b.low, c.low);
            flagged(scaled, flags)
        },
        "insert" => |[value, rest, mask], _| {
            let mask = mask.low.constant()?;
            word(value.low << mask.trailing_zeros() & mask | rest.low & !mask)
        },
        _ => return None,
    }))
}
