//! Integers of 32 or 64 bits, with constants folded as they are built.

use std::ops;

use crate::{
    Builder,
    graph::{Class, Id, Operation},
};

/// A comparison. "Below" and "above" are unsigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Condition {
    Equal,
    NotEqual,
    Below,
    NotBelow,
    Above,
    NotAbove,
    Less,
    NotLess,
    Greater,
    NotGreater,
}

impl Condition {
    pub(crate) fn opposite(self) -> Self {
        use Condition::*;
        [NotEqual, Equal, NotBelow, Below, NotAbove, Above, NotLess, Less, NotGreater, Greater][self as usize]
    }

    pub(crate) fn holds(self, a: u64, b: u64, is_wide: bool) -> bool {
        let signed = |value: u64| if is_wide { value as i64 } else { (value as i32).into() };
        let tests = [a == b, a < b, a > b, signed(a) < signed(b), signed(a) > signed(b)];
        tests[self as usize / 2] == (self as usize).is_multiple_of(2)
    }
}

/// Shifts take their count modulo the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum IntOperation {
    Add,
    Subtract,
    Multiply,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
    Deposit,
}

/// What an operation comes to because of one constant.
pub(crate) enum Shortcut {
    First,
    Second,
}

impl IntOperation {
    pub(crate) fn commutes(self) -> bool {
        matches!(self, Self::Add | Self::Multiply | Self::And | Self::Or | Self::Xor)
    }

    pub(crate) fn is_shift(self) -> bool {
        matches!(self, Self::ShiftLeft | Self::ShiftRight | Self::ShiftRightSigned)
    }

    pub(crate) fn apply(self, a: u64, b: u64, bits: u32) -> u64 {
        let count = b as u32 % bits;
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Subtract => a.wrapping_sub(b),
            Self::Multiply => a.wrapping_mul(b),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::ShiftLeft => a << count,
            Self::ShiftRight => a >> count,
            Self::ShiftRightSigned => ((a << (64 - bits)) as i64 >> (64 - bits) >> count) as u64,
            Self::Deposit => {
                let places = (0..bits).filter(|place| b >> place & 1 != 0);
                places.enumerate().map(|(index, place)| (a >> index & 1) << place).sum()
            }
        }
    }

    /// A constant of a commutative operation must be the second source.
    pub(crate) fn shortcut(self, first: Option<u64>, second: Option<u64>, bits: u32) -> Option<Shortcut> {
        let ones = u64::MAX >> (64 - bits);
        match (self, second) {
            _ if self.is_shift() => (first == Some(0)
                || second.is_some_and(|count| (count as u32).is_multiple_of(bits)))
            .then_some(Shortcut::First),
            (Self::Add | Self::Subtract | Self::Or | Self::Xor, Some(0)) | (Self::Multiply, Some(1)) => {
                Some(Shortcut::First)
            }
            (Self::And | Self::Multiply, Some(0)) => Some(Shortcut::Second),
            (Self::And, _) if second == Some(ones) => Some(Shortcut::First),
            (Self::Or, _) if second == Some(ones) => Some(Shortcut::Second),
            _ => None,
        }
    }
}

/// An integer. An operation is as wide as its first source, and a constant takes that width.
#[derive(Clone, Copy)]
pub struct Int<'a> {
    pub(crate) builder: &'a Builder,
    pub(crate) id: Id,
    pub(crate) is_wide: bool,
}

impl PartialEq for Int<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Builder {
    /// A 32-bit constant.
    pub fn word(&self, value: u32) -> Int<'_> {
        Int::new(self, Operation::Constant(value.into()), false, &[])
    }

    /// A 64-bit constant.
    pub fn wide(&self, value: u64) -> Int<'_> {
        Int::new(self, Operation::Constant(value), true, &[])
    }
}

impl<'a> Int<'a> {
    pub(crate) fn new(builder: &'a Builder, operation: Operation, is_wide: bool, sources: &[Id]) -> Self {
        let id = builder.add(operation, if is_wide { Class::Wide } else { Class::Word }, sources);
        Self { builder, id, is_wide }
    }

    pub(crate) fn of(builder: &'a Builder, id: Id) -> Self {
        Self { builder, id, is_wide: builder.node(id).class == Class::Wide }
    }

    /// Its width.
    pub fn bits(self) -> u32 {
        if self.is_wide { 64 } else { 32 }
    }

    /// Its value, if that is known.
    pub fn constant(self) -> Option<u64> {
        if let Operation::Constant(value) = self.builder.node(self.id).operation { Some(value) } else { None }
    }

    /// A constant of the same width.
    pub fn like(self, value: u64) -> Self {
        if self.is_wide { self.builder.wide(value) } else { self.builder.word(value as u32) }
    }

    /// Extended with zeros.
    pub fn widened(self) -> Self {
        self.constant().map_or(Self { is_wide: true, ..self }, |value| self.builder.wide(value))
    }

    /// A word, extended with its sign.
    pub fn sign_extended(self) -> Self {
        match self.constant() {
            Some(value) => self.builder.wide(value as i32 as u64),
            None => Self::new(self.builder, Operation::SignExtend, true, &[self.id]),
        }
    }

    /// The low word.
    pub fn low(self) -> Self {
        let node = self.builder.node(self.id);
        match node.operation {
            _ if node.class == Class::Word => Self::of(self.builder, self.id),
            Operation::Constant(value) => self.builder.word(value as u32),
            Operation::Join | Operation::SignExtend => Self::of(self.builder, node.sources[0]),
            _ => Self::new(self.builder, Operation::Low, false, &[self.id]),
        }
    }

    /// The high word.
    pub fn high(self) -> Self {
        let node = self.builder.node(self.id);
        match node.operation {
            _ if node.class == Class::Word => self.builder.word(0),
            Operation::Constant(value) => self.builder.word((value >> 32) as u32),
            Operation::Join => Self::of(self.builder, node.sources[1]),
            _ => Self::new(self.builder, Operation::High, false, &[self.id]),
        }
    }

    /// This word and `high` as one integer, if that takes no work.
    pub fn rejoined(self, high: Self) -> Option<Self> {
        let ours = self.builder.node(self.id);
        let theirs = self.builder.node(high.id);
        match (ours.operation, theirs.operation) {
            (Operation::Constant(low), Operation::Constant(high)) => Some(self.builder.wide(high << 32 | low)),
            (Operation::Low, Operation::High) if ours.sources == theirs.sources => {
                Some(Self::of(self.builder, ours.sources[0]))
            }
            (_, Operation::Constant(0)) => Some(self.widened()),
            _ => None,
        }
    }

    /// This word and `high` as one integer.
    pub fn joined(self, high: Self) -> Self {
        self.rejoined(high).unwrap_or_else(|| Self::new(self.builder, Operation::Join, true, &[self.id, high.id]))
    }

    pub(crate) fn combine(self, operation: IntOperation, other: Self) -> Self {
        let other = if self.is_wide { other.widened() } else { other.low() };
        let (a, b) = if operation.commutes() && self.constant().is_some() { (other, self) } else { (self, other) };
        if let (Some(first), Some(second)) = (a.constant(), b.constant()) {
            return a.like(operation.apply(first, second, a.bits()));
        }
        match operation.shortcut(a.constant(), b.constant(), a.bits()) {
            Some(Shortcut::First) => a,
            Some(Shortcut::Second) => b,
            None => Self::new(a.builder, Operation::Int(operation), a.is_wide, &[a.id, b.id]),
        }
    }

    /// Shifts right, filling with the sign.
    pub fn shift_signed(self, count: Self) -> Self {
        self.combine(IntOperation::ShiftRightSigned, count)
    }

    /// Spreads the low bits over those that are set in `places`.
    pub fn deposit(self, places: u64) -> Self {
        self.combine(IntOperation::Deposit, self.like(places))
    }

    /// One if the two compare so, and otherwise zero.
    pub fn is(self, condition: Condition, other: Self) -> Self {
        match (self.constant(), other.constant()) {
            (Some(a), Some(b)) => self.builder.word(condition.holds(a, b, self.is_wide).into()),
            _ => Self::new(self.builder, Operation::Compare(condition, self.is_wide), false, &[self.id, other.id]),
        }
    }

    /// One unless it is zero.
    pub fn is_set(self) -> Self {
        let is_flag = matches!(self.builder.node(self.id).operation, Operation::Compare(..));
        if is_flag { self.low() } else { self.is(Condition::NotEqual, self.like(0)) }
    }

    /// One if it is zero.
    pub fn is_zero(self) -> Self {
        let node = self.builder.node(self.id);
        match node.operation {
            Operation::Compare(condition, is_wide) => {
                Self::new(self.builder, Operation::Compare(condition.opposite(), is_wide), false, &node.sources[..2])
            }
            _ => self.is(Condition::Equal, self.like(0)),
        }
    }

    /// `set` unless this word is zero.
    pub fn choose(self, set: Self, clear: Self) -> Self {
        match self.constant() {
            Some(0) => clear,
            Some(_) => set,
            None => Self::new(self.builder, Operation::Select, set.is_wide, &[self.id, set.id, clear.id]),
        }
    }
}

/// Gives a type the integer operators, with its own kind or a constant on the right.
macro_rules! operators {
    ($type:ident, $constant:ty) => {
        operators!($type, $constant; Add add Add, Sub sub Subtract, Mul mul Multiply, BitAnd bitand And, BitOr bitor Or,
            BitXor bitxor Xor, Shl shl ShiftLeft, Shr shr ShiftRight);

        impl ops::Not for $type<'_> {
            type Output = Self;

            fn not(self) -> Self {
                self ^ <$constant>::MAX
            }
        }
    };
    ($type:ident, $constant:ty; $($trait:ident $method:ident $operation:ident),*) => {$(
        impl ops::$trait for $type<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.combine(IntOperation::$operation, other)
            }
        }

        impl ops::$trait<$constant> for $type<'_> {
            type Output = Self;

            fn $method(self, other: $constant) -> Self {
                self.combine(IntOperation::$operation, self.like(other))
            }
        }
    )*};
}

pub(crate) use operators;

operators!(Int, u64);
