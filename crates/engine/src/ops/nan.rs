//! Which NaN an operation gives. Hosts differ in that, so it is settled here, after the arithmetic.

use wavetank_num::{Format, Overflow, Rounding};

use super::Kind;

/// Which NaN wins. Without a NaN source, it is the negative default one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum NanOrder {
    /// That of the first source which is one.
    #[default]
    Sources,
    /// The same, but zero times infinity comes before the addend.
    ProductFirst,
    /// The third source does not count.
    TwoSources,
    /// A zero in the second or third source comes before everything.
    ZeroFirst,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct NanRule {
    pub order: NanOrder,
    /// A signalling NaN passes through as it is, unless it is narrowed.
    pub keeps_signalling: bool,
}

impl NanRule {
    /// The bits of the result, given those of the sources.
    pub fn result(self, kinds: [Kind; 3], sources: [u64; 3], output: Format) -> u64 {
        let formats = kinds.map(Kind::format);
        let values = [0, 1, 2].map(|index| formats[index].map_or(1.0, |format| format.decode(sources[index])));
        let [a, b, c] = values;
        let candidates = match self.order {
            NanOrder::ProductFirst if (a * b).is_nan() => 2,
            NanOrder::TwoSources => 2,
            NanOrder::ZeroFirst if b == 0.0 || c == 0.0 => 0,
            _ => 3,
        };
        let Some(winner) = (0..candidates).find(|&index| values[index].is_nan()) else {
            return output.sign() | output.exponent_mask() | output.quiet_bit();
        };
        let quiet = output.encode(values[winner], Rounding::NearestEven, Overflow::Escape);
        let can_signal = |format: Format| format.bits() <= output.bits() && sources[winner] & format.quiet_bit() == 0;
        if self.keeps_signalling && formats[winner].is_some_and(can_signal) {
            quiet ^ output.quiet_bit()
        } else {
            quiet
        }
    }
}
