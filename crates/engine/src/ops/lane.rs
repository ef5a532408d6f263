//! The types that one lane computes with. An operation's signature tells the pre-decoder how to widen constants,
//! which bit a negation flips and which denormal mode applies.

use wavetank_num::{Format, f16_from_f32, f16_to_f32};

/// The type of an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    None,
    /// One bit per lane, held in scalar registers; for a scalar operation, SCC.
    Mask,
    Int16,
    Int32,
    Uint64,
    Int64,
    F16,
    Bf16,
    F32,
    F64,
    F16Pair,
    Bf16Pair,
}

impl Kind {
    pub const fn dwords(self) -> u8 {
        match self {
            Self::None => 0,
            Self::Uint64 | Self::Int64 | Self::F64 => 2,
            _ => 1,
        }
    }

    pub const fn is_16_bit(self) -> bool {
        matches!(self, Self::Int16 | Self::F16 | Self::Bf16)
    }

    /// The format of a single float that MODE governs.
    pub const fn format(self) -> Option<Format> {
        match self {
            Self::F16 => Some(Format::F16),
            Self::F32 => Some(Format::F32),
            Self::F64 => Some(Format::F64),
            _ => None,
        }
    }
}

/// A value in one or two registers.
pub(crate) trait Lane: Copy {
    const KIND: Kind;

    fn from_words(low: u32, high: u32) -> Self;
    fn words(self) -> [u32; 2];

    #[inline(always)]
    fn is_nan(self) -> bool {
        false
    }

    #[inline(always)]
    fn from_raw(bits: u64) -> Self {
        Self::from_words(bits as u32, (bits >> 32) as u32)
    }

    #[inline(always)]
    fn raw(self) -> u64 {
        let [low, high] = self.words();
        u64::from(low) | u64::from(high) << 32
    }
}

/// An f16, held widened. Storing it rounds to nearest even.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct F16(pub f32);

/// The bits of an f16, for an operation that chooses its own NaNs.
#[derive(Clone, Copy)]
pub(crate) struct F16Bits(pub u16);

/// The bits of an f32, for an operation that chooses its own NaNs.
#[derive(Clone, Copy)]
pub(crate) struct F32Bits(pub u32);

/// The bits of a bf16.
#[derive(Clone, Copy)]
pub(crate) struct Bf16(pub u16);

/// The bits of two f16.
#[derive(Clone, Copy)]
pub(crate) struct F16Pair(pub u32);

/// The bits of two bf16.
#[derive(Clone, Copy)]
pub(crate) struct Bf16Pair(pub u32);

/// A 64-bit integer left in halves, which vectorises twice as wide as a `u64`.
#[derive(Clone, Copy)]
pub(crate) struct Wide {
    pub low: u32,
    pub high: u32,
}

macro_rules! lane {
    ($type:ty, $kind:ident, |$low:pat_param, $high:pat_param| $from:expr, |$value:pat_param| $words:expr $(, $nan:expr)?) => {
        impl Lane for $type {
            const KIND: Kind = Kind::$kind;

            #[inline(always)]
            #[allow(clippy::unused_unit)]
            fn from_words($low: u32, $high: u32) -> Self {
                $from
            }

            #[inline(always)]
            fn words(self) -> [u32; 2] {
                let $value = self;
                $words
            }

            $(#[inline(always)]
            fn is_nan(self) -> bool {
                let $value = self;
                $nan
            })?
        }
    };
}

#[inline(always)]
fn join(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

#[inline(always)]
fn split(bits: u64) -> [u32; 2] {
    [bits as u32, (bits >> 32) as u32]
}

lane!((), None, |_, _| (), |()| [0, 0]);
lane!(bool, Mask, |low, _| low != 0, |x| [x.into(), 0]);
lane!(u16, Int16, |low, _| low as u16, |x| [x.into(), 0]);
lane!(i16, Int16, |low, _| low as i16, |x| [(x as u16).into(), 0]);
lane!(u32, Int32, |low, _| low, |x| [x, 0]);
lane!(i32, Int32, |low, _| low as i32, |x| [x as u32, 0]);
lane!(u64, Uint64, |low, high| join(low, high), |x| split(x));
lane!(i64, Int64, |low, high| join(low, high) as i64, |x| split(x as u64));
lane!(Wide, Uint64, |low, high| Wide { low, high }, |x| [x.low, x.high]);
lane!(F16, F16, |low, _| F16(f16_to_f32(low)), |x| [f16_from_f32(x.0), 0], x.0.is_nan());
lane!(f32, F32, |low, _| f32::from_bits(low), |x| [x.to_bits(), 0], f32::is_nan(x));
lane!(f64, F64, |low, high| f64::from_bits(join(low, high)), |x| split(x.to_bits()), f64::is_nan(x));
lane!(F16Bits, F16, |low, _| F16Bits(low as u16), |x| [x.0.into(), 0]);
lane!(F32Bits, F32, |low, _| F32Bits(low), |x| [x.0, 0]);
lane!(Bf16, Bf16, |low, _| Bf16(low as u16), |x| [x.0.into(), 0]);
lane!(F16Pair, F16Pair, |low, _| F16Pair(low), |x| [x.0, 0]);
lane!(Bf16Pair, Bf16Pair, |low, _| Bf16Pair(low), |x| [x.0, 0]);

/// What an operation gives: a value, a flag (`bool`), or both.
pub(crate) trait Output {
    type Value: Lane;
    const HAS_FLAG: bool;

    fn split(self) -> (Self::Value, bool);
}

macro_rules! value_output {
    ($($type:ty)*) => {$(
        impl Output for $type {
            type Value = Self;
            const HAS_FLAG: bool = false;

            #[inline(always)]
            fn split(self) -> (Self, bool) {
                (self, false)
            }
        }
    )*};
}

value_output!(u16 i16 u32 i32 u64 i64 Wide Bf16 F16 F16Bits F32Bits F16Pair f32 f64);

impl Output for bool {
    type Value = ();
    const HAS_FLAG: bool = true;

    #[inline(always)]
    fn split(self) -> ((), bool) {
        ((), self)
    }
}

impl<T: Lane> Output for (T, bool) {
    type Value = T;
    const HAS_FLAG: bool = true;

    #[inline(always)]
    fn split(self) -> Self {
        self
    }
}

/// What one lane, or the scalar unit, computes. An unused source is `()`.
pub(crate) trait Operation {
    type A: Lane;
    type B: Lane;
    type C: Lane;
    type Out: Output;

    const INPUTS: [Kind; 3] = [Self::A::KIND, Self::B::KIND, Self::C::KIND];
    const OUTPUT: Kind = <Self::Out as Output>::Value::KIND;

    fn apply(a: Self::A, b: Self::B, c: Self::C) -> Self::Out;
}

/// Declares `$name` as the [`Operation`] that a typed closure describes.
macro_rules! operation {
    ($name:ident = |$a:ident: $A:ty| -> $out:ty $body:block) => {
        $crate::ops::operation!($name = |$a: $A, _b: (), _c: ()| -> $out $body);
    };
    ($name:ident = |$a:ident: $A:ty, $b:ident: $B:ty| -> $out:ty $body:block) => {
        $crate::ops::operation!($name = |$a: $A, $b: $B, _c: ()| -> $out $body);
    };
    ($name:ident = |$a:ident: $A:ty, $b:ident: $B:ty, $c:ident: $C:ty| -> $out:ty $body:block) => {
        struct $name;

        impl $crate::ops::Operation for $name {
            type A = $A;
            type B = $B;
            type C = $C;
            type Out = $out;

            #[inline(always)]
            fn apply($a: $A, $b: $B, $c: $C) -> $out $body
        }
    };
}

pub(crate) use operation;
