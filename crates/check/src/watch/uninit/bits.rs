//! How undefined bits pass through each operation.

use std::ops::{BitAnd, BitOr, BitXor, Not};

use wavetank_isa::Verb;

/// A value, and which of its bits mean nothing.
#[derive(Clone, Copy, Default)]
pub struct Bits {
    pub value: u64,
    pub undefined: u64,
}

const ALL: Bits = Bits { value: 0, undefined: u64::MAX };

pub fn low(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}

impl Bits {
    pub fn known(value: u64) -> Self {
        Self { value, undefined: 0 }
    }

    pub fn ones(self) -> u64 {
        self.value & !self.undefined
    }

    fn most(self) -> u64 {
        self.value | self.undefined
    }

    fn map(self, change: impl Fn(u64) -> u64) -> Self {
        Self { value: change(self.value), undefined: change(self.undefined) }
    }

    /// `width` bits from `shift` on.
    #[inline]
    pub fn field(self, shift: u32, width: u32, is_signed: bool) -> Self {
        let spare = 64u32.saturating_sub(width);
        self.map(|bits| match bits.unbounded_shr(shift).unbounded_shl(spare) {
            top if is_signed => (top as i64).unbounded_shr(spare) as u64,
            top => top.unbounded_shr(spare),
        })
    }

    fn left(self, count: u32) -> Self {
        self.map(|bits| bits.unbounded_shl(count))
    }

    /// `then` of the low bits that count up to `limit`, unless one of them is undefined.
    fn selects(self, limit: u32, then: impl FnOnce(u32) -> Self) -> Self {
        let used = u64::from(limit - 1);
        if self.undefined & used != 0 { ALL } else { then((self.value & used) as u32) }
    }

    /// A carry is undefined where the least and the greatest possible sums differ.
    fn plus(self, other: Self) -> Self {
        let carries = self.ones().wrapping_add(other.ones()) ^ self.most().wrapping_add(other.most());
        Self { value: self.value.wrapping_add(other.value), undefined: self.undefined | other.undefined | carries }
    }

    fn minus(self, other: Self) -> Self {
        !(!self).plus(other)
    }

    fn times(self, other: Self) -> Self {
        let from = |a: Self, b: Self| u64::MAX.unbounded_shl(a.undefined.trailing_zeros() + b.most().trailing_zeros());
        Self { value: self.value.wrapping_mul(other.value), undefined: from(self, other) | from(other, self) }
    }

    /// `a` where this has ones, and `b` elsewhere.
    fn mixes(self, a: Self, b: Self) -> Self {
        self & a | !self & b | a & b
    }

    /// All bits alike, by the lowest.
    fn spread(self) -> Self {
        self.field(0, 1, true)
    }

    /// Whether it is not zero.
    pub fn is_any(self) -> Self {
        Self { value: u64::from(self.value != 0), undefined: u64::from(self.undefined != 0 && self.ones() == 0) }
    }
}

impl Not for Bits {
    type Output = Self;

    fn not(self) -> Self {
        Self { value: !self.value, ..self }
    }
}

impl BitAnd for Bits {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        let undefined = (self.undefined | other.undefined) & self.most() & other.most();
        Self { value: self.value & other.value, undefined }
    }
}

impl BitOr for Bits {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        !(!self & !other)
    }
}

impl BitXor for Bits {
    type Output = Self;

    fn bitxor(self, other: Self) -> Self {
        Self { value: self.value ^ other.value, undefined: self.undefined | other.undefined }
    }
}

/// What an operation knows besides its sources.
#[derive(Clone, Copy)]
pub struct Details {
    /// The bits in its result.
    pub width: u32,
    pub is_signed: bool,
    /// A truth table, a shift or a byte's number.
    pub constant: u32,
}

pub type Operation = fn([Bits; 3], Details) -> Bits;

/// Any undefined bit spoils the whole result.
pub const STRICT: Operation =
    |[a, b, c], _| if a.undefined | b.undefined | c.undefined != 0 { ALL } else { Bits::known(0) };

/// For operations whose use of their sources is irregular: only a first source with no value at all counts.
pub const LENIENT: Operation = |[a, ..], _| if a.undefined as u32 == u32::MAX { ALL } else { Bits::known(0) };

pub const MOVE: Operation = |[a, ..], _| a;

fn right(a: Bits, count: Bits, Details { width, is_signed, .. }: Details) -> Bits {
    count.selects(width, |count| a.field(count, width - count, is_signed))
}

fn shifted(a: Bits, count: Bits, width: u32) -> Bits {
    count.selects(width, |count| a.left(count))
}

fn extract(a: Bits, offset: Bits, count: Bits, limit: u32, details: Details) -> Bits {
    count.selects(limit, |count| right(a, offset, details).field(0, count, details.is_signed))
}

fn permute([a, b, c]: [Bits; 3], _: Details) -> Bits {
    let both = a.left(32) | b;
    let byte = |at: u32| {
        c.field(at, 8, false).selects(256, |selector| match selector {
            ..8 => both.field(8 * selector, 8, false),
            8..12 => both.field(16 * (selector - 8) + 15, 1, true),
            _ => Bits::known(0),
        })
    };
    [0, 8, 16, 24].into_iter().fold(Bits::known(0), |all, at| all | byte(at).field(0, 8, false).left(at))
}

fn look_up([a, b, c]: [Bits; 3], Details { constant, .. }: Details) -> Bits {
    let entry = |index: u32| Bits::known(u64::from(constant >> index)).spread();
    let by_c = |index| c.mixes(entry(index + 1), entry(index));
    // Both halves of a table that ignores a source are the same, and so is their every bit.
    let by_b = |index| {
        if constant >> index & 3 == constant >> (index + 2) & 3 {
            by_c(index)
        } else {
            b.mixes(by_c(index + 2), by_c(index))
        }
    };
    a.mixes(by_b(4), by_b(0))
}

/// A test for equality is decided by any defined bit that differs.
pub const EQUALITY: Operation = |[a, b, _], _| (a ^ b).is_any();

/// An operation on integers, if more is known of it than [`STRICT`] says.
#[rustfmt::skip]
pub fn integer(verb: Verb, is_scalar: bool) -> Option<Operation> {
    Some(match verb {
        Verb::Mov | Verb::Sext | Verb::Swap | Verb::Pack => MOVE,
        Verb::Not => |[a, ..], _| !a,
        Verb::And => |[a, b, _], _| a & b,
        Verb::Or => |[a, b, _], _| a | b,
        Verb::Xor => |[a, b, _], _| a ^ b,
        Verb::Nand => |[a, b, _], _| !(a & b),
        Verb::Nor => |[a, b, _], _| !(a | b),
        Verb::Xnor => |[a, b, _], _| !(a ^ b),
        Verb::Andn1 => |[a, b, _], _| !a & b,
        Verb::Andn2 => |[a, b, _], _| a & !b,
        Verb::Orn1 => |[a, b, _], _| !a | b,
        Verb::Orn2 => |[a, b, _], _| a | !b,
        Verb::Or3 => |[a, b, c], _| a | b | c,
        Verb::Xor3 => |[a, b, c], _| a ^ b ^ c,
        Verb::AndOr => |[a, b, c], _| a & b | c,
        Verb::Bfi => |[a, b, c], _| a.mixes(b, c),
        Verb::Bitop3 => look_up,
        Verb::Cndmask => |[a, b, c], _| c.spread().mixes(b, a),
        Verb::Cselect | Verb::Cmov => |[a, b, c], _| c.spread().mixes(a, b),
        Verb::Brev => |[a, ..], details| a.map(|bits| bits.reverse_bits() >> (64 - details.width)),
        // A search ends at the first one.
        Verb::Ffbl => |[a, ..], _| if a.ones().trailing_zeros() <= a.undefined.trailing_zeros() { Bits::known(0) } else { ALL },
        Verb::Ffbh => |[a, ..], details| if a.ones() >= a.undefined && (!details.is_signed || a.undefined == 0) { Bits::known(0) } else { ALL },
        Verb::Lshl => |[a, b, _], details| shifted(a, b, details.width),
        Verb::Lshr | Verb::Ashr => |[a, b, _], details| right(a, b, details),
        Verb::LshlOr => |[a, b, c], _| shifted(a, b, 32) | c,
        Verb::Bfe if is_scalar => |[a, b, _], details| extract(a, b, b.field(16, 7, false), 128, details),
        Verb::Bfe => |[a, b, c], details| extract(a, b, c, 32, details),
        Verb::Alignbit => |[a, b, c], _| c.selects(32, |count| (a.left(32) | b).field(count, 32, false)),
        Verb::Alignbyte => |[a, b, c], _| c.selects(4, |count| (a.left(32) | b).field(8 * count, 32, false)),
        Verb::Perm => permute,
        Verb::Bitset0 => |[a, b, _], details| b & !shifted(Bits::known(1), a, details.width),
        Verb::Bitset1 => |[a, b, _], details| b | shifted(Bits::known(1), a, details.width),
        Verb::Bitcmp0 | Verb::Bitcmp1 => |[a, b, _], details| b.selects(details.constant, |bit| a.field(bit, 1, false)),
        Verb::Add | Verb::Add3 | Verb::Addc => |[a, b, c], _| a.plus(b).plus(c),
        Verb::Sub | Verb::Subb => |[a, b, c], _| a.minus(b).minus(c),
        Verb::Xad => |[a, b, c], _| (a ^ b).plus(c),
        Verb::LshlAdd => |[a, b, c], details| shifted(a, b, if details.width == 64 { 8 } else { 32 }).plus(c),
        Verb::AddLshl => |[a, b, c], _| shifted(a.plus(b), c, 32),
        Verb::ScaleAdd => |[a, b, _], details| a.left(details.constant).plus(b),
        Verb::Mul => |[a, b, _], _| a.times(b),
        Verb::Mad => |[a, b, c], _| a.times(b).plus(c),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Changing undefined bits of the sources never changes a bit of the result that is called defined.
    #[test]
    fn defined_bits_do_not_depend_on_undefined_ones() {
        type Plain = fn(u32, u32, u32) -> u32;
        let plain: [(Verb, Plain); 14] = [
            (Verb::And, |a, b, _| a & b),
            (Verb::Orn2, |a, b, _| a | !b),
            (Verb::Bfi, |a, b, c| a & b | !a & c),
            (Verb::Bitop3, |a, b, c| a & b ^ c),
            (Verb::Cndmask, |a, b, c| if c & 1 != 0 { b } else { a }),
            (Verb::Add3, |a, b, c| a.wrapping_add(b).wrapping_add(c)),
            (Verb::Subb, |a, b, c| a.wrapping_sub(b).wrapping_sub(c)),
            (Verb::Mad, |a, b, c| a.wrapping_mul(b).wrapping_add(c)),
            (Verb::LshlOr, |a, b, c| a.wrapping_shl(b) | c),
            (Verb::Lshr, |a, b, _| a.wrapping_shr(b)),
            (Verb::Bfe, |a, b, c| a.wrapping_shr(b) & !u32::MAX.wrapping_shl(c)),
            (Verb::Alignbit, |a, b, c| ((u64::from(a) << 32 | u64::from(b)) >> (c % 32)) as u32),
            (Verb::Ffbl, |a, _, _| a.trailing_zeros()),
            (Verb::Ffbh, |a, _, _| a.leading_zeros()),
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        let by_verb = plain.map(|(verb, plain)| (format!("{verb:?}"), integer(verb, false).unwrap(), plain));
        let equality: Plain = |a, b, _| (a != b).into();
        for (name, operation, plain) in by_verb.into_iter().chain([("Equality".to_owned(), EQUALITY, equality)]) {
            let mut defined = 0;
            for _ in 0..2000 {
                let values = [(); 3].map(|()| rng.u32(..) >> rng.u32(..32));
                let masks = [(); 3].map(|()| (rng.u32(..) & rng.u32(..)).unbounded_shl(rng.u32(..64)));
                let sources = [0, 1, 2].map(|at| Bits { value: values[at].into(), undefined: masks[at].into() });
                let result = operation(sources, Details { width: 32, is_signed: false, constant: 0x6a });
                let [a, b, c] = [0, 1, 2].map(|at| values[at] ^ masks[at] & rng.u32(..));
                assert_eq!(
                    (plain(a, b, c) ^ plain(values[0], values[1], values[2])) & !result.undefined as u32,
                    0,
                    "{name}"
                );
                defined += (!result.undefined as u32).count_ones();
            }
            assert!(defined > 2000 * 12, "{name} leaves only {defined} bits defined");
        }
    }
}
