//! The types of single numbers.

use std::fmt;

use wavetank_engine::format_of;
use wavetank_isa::{Element, Target};
use wavetank_num::{Format, Overflow, Rounding};

/// A number's type. The integers have their widths in bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    Bool,
    /// Of no known type. They are shown in hexadecimal, and count as unsigned.
    Bits(u32),
    Signed(u32),
    Unsigned(u32),
    Float(Format),
}

/// A number's value. Arithmetic on integers is exact, and that on floats is in f64.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scalar {
    Integer(i128),
    Float(f64),
}

/// Each has the name that is shown first, and then those of C, Triton and torch.
const NAMES: [(Number, &[&str]); 24] = [
    (Number::Bool, &["bool", "i1", "u1"]),
    (Number::Bits(8), &["b8"]),
    (Number::Bits(16), &["b16"]),
    (Number::Bits(32), &["b32"]),
    (Number::Bits(64), &["b64"]),
    (Number::Signed(4), &["i4"]),
    (Number::Signed(8), &["i8", "char", "int8_t", "int8"]),
    (Number::Signed(16), &["i16", "short", "int16_t", "int16"]),
    (Number::Signed(32), &["i32", "int", "int32_t", "int32"]),
    (Number::Signed(64), &["i64", "long", "int64_t", "int64"]),
    (Number::Unsigned(4), &["u4"]),
    (Number::Unsigned(8), &["u8", "uint8_t", "uint8"]),
    (Number::Unsigned(16), &["u16", "uint16_t", "uint16"]),
    (Number::Unsigned(32), &["u32", "unsigned", "uint32_t", "uint32"]),
    (Number::Unsigned(64), &["u64", "size_t", "uint64_t", "uint64"]),
    (Number::Float(Format::F16), &["f16", "half", "fp16", "float16"]),
    (Number::Float(Format::BF16), &["bf16", "bfloat16"]),
    (Number::Float(Format::F32), &["f32", "float", "fp32", "float32"]),
    (Number::Float(Format::F64), &["f64", "double", "fp64", "float64"]),
    (Number::Float(Format::E4M3), &["e4m3", "fp8e4nv", "float8_e4m3fn"]),
    (Number::Float(Format::E5M2), &["e5m2", "fp8e5", "float8_e5m2"]),
    (Number::Float(Format::E4M3_FNUZ), &["e4m3fnuz", "fp8e4b8", "float8_e4m3fnuz"]),
    (Number::Float(Format::E5M2_FNUZ), &["e5m2fnuz", "fp8e5b16", "float8_e5m2fnuz"]),
    (Number::Float(Format::E2M1), &["e2m1", "fp4"]),
];
const SIX_BIT_NAMES: [(Number, &[&str]); 2] =
    [(Number::Float(Format::E2M3), &["e2m3"]), (Number::Float(Format::E3M2), &["e3m2"])];

/// `count` bits of little-endian `bytes`, from bit `first` on. Those past the end are zero.
pub(crate) fn bits_at(bytes: &[u8], first: usize, count: u32) -> u64 {
    let window = bytes.iter().skip(first / 8).take(9).rev().fold(0u128, |window, &byte| window << 8 | u128::from(byte));
    (window >> (first % 8) & ((1 << count) - 1)) as u64
}

impl Scalar {
    pub fn as_float(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    pub fn as_integer(self) -> i128 {
        match self {
            Self::Integer(value) => value,
            Self::Float(value) => value as i128,
        }
    }
}

impl Number {
    pub fn named(name: &str) -> Option<Self> {
        NAMES.iter().chain(&SIX_BIT_NAMES).find(|(_, names)| names.contains(&name)).map(|&(number, _)| number)
    }

    /// That of an operand, if its instruction cares.
    pub fn of_element(element: Element, target: Target) -> Option<Self> {
        Some(match element {
            Element::I4 | Element::I8 | Element::I16 | Element::I32 | Element::I64 => Self::Signed(element.bits()),
            Element::U4 | Element::U8 | Element::U16 | Element::U32 | Element::U64 => Self::Unsigned(element.bits()),
            _ => Self::Float(format_of(element, target.info())?),
        })
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Bool => 8,
            Self::Bits(bits) | Self::Signed(bits) | Self::Unsigned(bits) => bits,
            Self::Float(format) => format.bits(),
        }
    }

    pub fn bytes(self) -> u64 {
        self.bits().div_ceil(8).into()
    }

    pub fn decode(self, bytes: &[u8]) -> Scalar {
        self.decode_bits(bits_at(bytes, 0, self.bits()))
    }

    fn decode_bits(self, bits: u64) -> Scalar {
        match self {
            Self::Float(format) => Scalar::Float(format.decode(bits)),
            Self::Signed(width) => Scalar::Integer(((bits << (64 - width)) as i64 >> (64 - width)).into()),
            _ => Scalar::Integer(bits.into()),
        }
    }

    pub fn encode(self, value: Scalar) -> Vec<u8> {
        let bits = match self {
            Self::Float(format) => format.encode(value.as_float(), Rounding::NearestEven, Overflow::Escape),
            Self::Bool => (value.as_float() != 0.0).into(),
            _ => value.as_integer() as u64,
        };
        bits.to_le_bytes()[..self.bytes() as usize].to_vec()
    }

    /// The text of the number with these bits.
    pub fn show(self, bits: u64) -> String {
        match (self, self.decode_bits(bits)) {
            (Self::Bool, _) => (bits != 0).to_string(),
            (Self::Bits(width), _) => format!("{bits:#0digits$x}", digits = 2 + width as usize / 4),
            (Self::Float(Format::F64), Scalar::Float(value)) => format!("{value:?}"),
            (_, Scalar::Float(value)) => format!("{:?}", value as f32),
            (_, Scalar::Integer(value)) => value.to_string(),
        }
    }

    /// The text of as many numbers as `bytes` hold, in braces unless that is one.
    pub fn show_all(self, bytes: &[u8]) -> String {
        let width = self.bits();
        let shown = |index| self.show(bits_at(bytes, index * width as usize, width));
        let numbers: Vec<_> = (0..8 * bytes.len() / width as usize).map(shown).collect();
        if numbers.len() == 1 { numbers.concat() } else { format!("{{{}}}", numbers.join(", ")) }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let found = NAMES.iter().chain(&SIX_BIT_NAMES).find(|(number, _)| number == self);
        f.write_str(found.map_or("number", |(_, names)| names[0]))
    }
}
