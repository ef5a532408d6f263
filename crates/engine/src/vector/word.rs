//! Operations on dwords that are written once, for the interpreter and the compiler alike.
//!
//! [`words!`] evaluates one expression twice: on [`Word`]s, which compute, and on the compiler's [`Lanes`], which record.

use std::ops;

use wavetank_jit::Lanes;

/// What both kinds of value can do. Sums and products wrap, and shifts count modulo 32, as on a GPU.
pub(super) trait Dword:
    Copy
    + ops::Not<Output = Self>
    + ops::Shl<Output = Self>
    + ops::Shl<u32, Output = Self>
    + ops::BitAnd<u32, Output = Self>
{
    /// A constant of the same kind.
    fn like(self, value: u32) -> Self;

    /// Shifts right, filling with the sign.
    fn shift_signed(self, count: Self) -> Self;

    /// A mask of this many low bits.
    #[inline(always)]
    fn low_bits(self) -> Self {
        !(self.like(u32::MAX) << self)
    }

    #[inline(always)]
    fn u24(self) -> Self {
        self & 0xff_ffff
    }

    #[inline(always)]
    fn i24(self) -> Self {
        (self << 8).shift_signed(self.like(8))
    }
}

impl Dword for Lanes<'_> {
    fn like(self, value: u32) -> Self {
        Lanes::like(self, value)
    }

    fn shift_signed(self, count: Self) -> Self {
        Lanes::shift_signed(self, count)
    }
}

/// One lane's dword.
#[derive(Clone, Copy)]
pub(super) struct Word(pub u32);

impl Dword for Word {
    #[inline(always)]
    fn like(self, value: u32) -> Self {
        Self(value)
    }

    #[inline(always)]
    fn shift_signed(self, count: Self) -> Self {
        Self((self.0 as i32).wrapping_shr(count.0) as u32)
    }
}

impl Word {
    /// As [`Lanes::multiply_high`].
    #[inline(always)]
    pub fn multiply_high(self, other: Self, is_signed: bool) -> Self {
        let unsigned = u64::from(self.0) * u64::from(other.0);
        let signed = i64::from(self.0 as i32) * i64::from(other.0 as i32);
        Self((if is_signed { signed as u64 } else { unsigned } >> 32) as u32)
    }

    /// As [`Lanes::extreme`].
    #[inline(always)]
    pub fn extreme(self, other: Self, is_greater: bool, is_signed: bool) -> Self {
        Self(match (is_greater, is_signed) {
            (false, false) => self.0.min(other.0),
            (true, false) => self.0.max(other.0),
            (false, true) => (self.0 as i32).min(other.0 as i32) as u32,
            (true, true) => (self.0 as i32).max(other.0 as i32) as u32,
        })
    }
}

impl ops::Not for Word {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Self(!self.0)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $on_u32:path),*) => {$(
        impl ops::$trait for Word {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self($on_u32(self.0, other.0))
            }
        }

        impl ops::$trait<u32> for Word {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: u32) -> Self {
                Self($on_u32(self.0, other))
            }
        }
    )*};
}

operators!(
    Add add u32::wrapping_add, Sub sub u32::wrapping_sub, Mul mul u32::wrapping_mul,
    Shl shl u32::wrapping_shl, Shr shr u32::wrapping_shr,
    BitAnd bitand ops::BitAnd::bitand, BitOr bitor ops::BitOr::bitor, BitXor bitxor ops::BitXor::bitxor
);

/// A vectorised recipe, as from `rows!`, together with its rule for the compiler.
macro_rules! words {
    ($level:expr, [$($form:expr),*] |$($source:ident),+| $value:expr) => {
        $crate::vector::recipe::rows!($level, [$($form),*] |$($source: u32),+| -> u32 {
            $(let $source = $crate::vector::word::Word($source);)+
            $value.0
        })
        .compiled_as(|a, b, c| {
            let [$($source),+, ..] = [a, b, c];
            $value
        })
    };
    ($level:expr, |$($source:ident),+| $value:expr) => {
        $crate::vector::word::words!($level, [] |$($source),+| $value)
    };
}

/// The same for 16-bit sources and results. The expression may find anything in the upper half of a source.
macro_rules! halves {
    ($level:expr, [$($form:expr),*] |$($source:ident),+| $value:expr) => {
        $crate::vector::recipe::rows!($level, [$($form),*] |$($source: u16),+| -> u16 {
            $(let $source = $crate::vector::word::Word($source.into());)+
            $value.0 as u16
        })
        .compiled_as(|a, b, c| {
            let [$($source),+, ..] = [a, b, c];
            $value & 0xffff
        })
    };
    ($level:expr, |$($source:ident),+| $value:expr) => {
        $crate::vector::word::halves!($level, [] |$($source),+| $value)
    };
}

pub(super) use {halves, words};
