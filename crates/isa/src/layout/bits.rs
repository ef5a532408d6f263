//! Bit fields of an instruction, which is held as one little-endian number.

/// A field of up to three pieces, least significant first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bits([Piece; 3]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Piece {
    low: u8,
    width: u8,
}

const UNUSED: Piece = Piece { low: 0, width: 0 };

/// The bits from `low` to `high`, both included.
pub const fn bits(low: u8, high: u8) -> Bits {
    Bits([Piece { low, width: high - low + 1 }, UNUSED, UNUSED])
}

/// One bit.
pub const fn bit(at: u8) -> Bits {
    bits(at, at)
}

impl Bits {
    /// A field with no bits: it reads as zero, and writing it does nothing.
    pub const NONE: Self = Self([UNUSED; 3]);

    /// This field with `upper` as its next more significant piece.
    pub const fn then(mut self, upper: Self) -> Self {
        self.0[if self.0[1].width == 0 { 1 } else { 2 }] = upper.0[0];
        self
    }

    /// The number of bits.
    pub const fn width(self) -> u32 {
        (self.0[0].width + self.0[1].width + self.0[2].width) as u32
    }

    /// The field's place in an instruction.
    pub const fn mask(self) -> u128 {
        self.put(0, u32::MAX)
    }

    /// The field's value in `word`.
    #[inline]
    pub fn get(self, word: u128) -> u32 {
        let piece = |Piece { low, width }| ((word >> (low & 127)) as u64 & ((1 << width) - 1)) as u32;
        let [first, second, third] = self.0;
        if second.width == 0 {
            return piece(first);
        }
        piece(first) | piece(second) << first.width | piece(third) << (first.width + second.width)
    }

    /// `word` with the low bits of `value` in the field.
    pub const fn put(self, mut word: u128, value: u32) -> u128 {
        let mut value = value as u128;
        let mut index = 0;
        while index < 3 {
            let Piece { low, width } = self.0[index];
            let mask = (1 << width) - 1;
            word = word & !(mask << low) | (value & mask) << low;
            value >>= width;
            index += 1;
        }
        word
    }
}

/// The bits that tell a format from the others.
#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    /// Which bits.
    pub mask: u128,
    /// Their values.
    pub value: u128,
}

/// The pattern of a format whose first dword has `value` from bit `low` up.
pub const fn prefix(low: u8, value: u32) -> Pattern {
    Pattern { mask: 0, value: 0 }.and(bits(low, 31), value)
}

impl Pattern {
    /// This pattern, with `value` required in `field` as well.
    pub const fn and(self, field: Bits, value: u32) -> Self {
        Self { mask: self.mask | field.mask(), value: field.put(self.value, value) }
    }

    /// Whether `word` has the pattern.
    #[inline]
    pub fn matches(&self, word: u128) -> bool {
        word & self.mask == self.value
    }
}
