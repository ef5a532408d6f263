//! Inline constants and literals, whose notation depends on the operand's type.

use std::fmt::{self, Write};

use super::{arguments, integer, write_decimal, write_hex};
use crate::{
    operand::{Element, InlineFloat, OperandType, Value},
    register::FLOATS,
    table::{OperandSpec, allow},
};

const FLOAT_NAMES: [&str; 9] = ["0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0", "0.15915494"];
const INV_TWO_PI_F64: u64 = 0x3fc4_5f30_6dc9_c882;

/// How LLVM reads and writes an operand's constants. It is not always what the operand's type suggests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Int16,
    /// A 16-bit float with this many exponent bits.
    Float16(u32),
    /// Two of them.
    Packed16(u32),
    /// The same half in both halves.
    Twice16,
    Bits32,
    Int64,
    Float64,
}

impl Class {
    pub fn of(spec: &OperandSpec) -> Self {
        let OperandType { element, packed } = spec.ty;
        // The tables tell float formats apart by how literals are printed, so without a choice of literal the type decides.
        let by_type = spec.slot.is_constant() || !spec.allows(allow::L);
        let float16 = |exponent| if packed { Self::Packed16(exponent) } else { Self::Float16(exponent) };
        match element {
            _ if spec.allows(allow::BITS) => Self::Int16,
            Element::F64 => Self::Float64,
            _ if spec.allows(allow::LONG) => Self::Int64,
            _ if spec.allows(allow::SHORT) => Self::Float16(5),
            _ if spec.allows(allow::F16) => Self::Packed16(5),
            _ if spec.allows(allow::LOW_BF16) => Self::Float16(8),
            _ if spec.allows(allow::BF16) => Self::Packed16(8),
            _ if spec.allows(allow::TWICE) => Self::Twice16,
            Element::F16 if by_type => float16(5),
            Element::Bf16 if by_type => float16(8),
            _ => Self::Bits32,
        }
    }

    /// The bits of `value` as a float of this class, unless it is too large or too small for one.
    fn float_bits(self, value: f64) -> Option<u64> {
        match self {
            Self::Int64 | Self::Float64 => Some(value.to_bits()),
            Self::Float16(exponent) | Self::Packed16(exponent) => narrow(value, exponent, 15 - exponent),
            Self::Twice16 => narrow(value, 5, 10).map(|half| half << 16 | half),
            Self::Int16 | Self::Bits32 => narrow(value, 8, 23),
        }
    }

    fn inline_bits(self, float: InlineFloat) -> u64 {
        let values = [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, f64::from_bits(INV_TWO_PI_F64)];
        match (self, float) {
            // This one is cut short, where rounding would go up.
            (Self::Float16(8) | Self::Packed16(8), InlineFloat::InvTwoPi) => 0x3e22,
            _ => self.float_bits(values[float as usize]).unwrap_or(0),
        }
    }

    /// The inline constant that has these bits.
    fn inline(self, bits: u64) -> Option<Value> {
        let (bits, signed) = match self {
            Self::Twice16 if bits as u32 >> 16 == bits as u32 & 0xffff => return Self::Float16(5).inline(bits),
            Self::Float16(_) => (bits & 0xffff, i64::from(bits as i16)),
            Self::Int64 | Self::Float64 => (bits, bits as i64),
            _ => (bits & 0xffff_ffff, i64::from(bits as i32)),
        };
        if (-16..=64).contains(&signed) {
            return Some(Value::Int(signed as i8));
        }
        FLOATS.into_iter().find(|&float| self.inline_bits(float) == bits).map(Value::Float)
    }
}

/// Rounds `value` to a binary format, to nearest even. `None` if it overflows, or underflows and is inexact.
fn narrow(value: f64, exponent_bits: u32, fraction_bits: u32) -> Option<u64> {
    let least_exponent = 2 - (1 << (exponent_bits - 1));
    let exponent = ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023).max(least_exponent);
    let scaled = value.abs() * f64::from_bits(((1023 + fraction_bits as i32 - exponent).max(1) as u64) << 52);
    let significand = scaled.round_ties_even();
    let magnitude = (((exponent - least_exponent) as u64) << fraction_bits).saturating_add(significand as u64);
    let underflows = magnitude >> fraction_bits == 0 && significand != scaled;
    let sign = u64::from(value.is_sign_negative()) << (exponent_bits + fraction_bits);
    (magnitude >> fraction_bits < (1 << exponent_bits) - 1 && !underflows).then_some(sign | magnitude)
}

/// Whether `value` is written as `lit(...)`, because the bare number would be read as an inline constant.
pub(super) fn needs_lit(spec: &OperandSpec, value: Value) -> bool {
    let class = Class::of(spec);
    let Value::Literal(bits) = value else { return false };
    let would_be_wide = class == Class::Int64 && spec.allows(allow::W) && i32::try_from(bits).is_err();
    (class != Class::Float64 && class.inline(bits.into()).is_some() || would_be_wide) && !spec.slot.is_constant()
}

fn wide(bits: u64) -> Value {
    Value::Literal64([bits as u32, (bits >> 32) as u32])
}

/// The literal that a bare 64-bit number is read as, where the operand can have a 64-bit one.
fn shortest_literal(spec: &OperandSpec, class: Class, bits: u64) -> Value {
    match class {
        Class::Float64 if bits as u32 == 0 && !spec.slot.is_constant() => Value::Literal((bits >> 32) as u32),
        Class::Int64 if i32::try_from(bits).is_ok() => Value::Literal(bits as u32),
        _ => wide(bits),
    }
}

fn write_wide(out: &mut impl Write, spec: &OperandSpec, bits: u64) -> fmt::Result {
    let is_read_back = |text: &String| read(spec, text) == Some(Ok(wide(bits)));
    let upper_half = (bits as u32 == 0).then(|| format!("{:#x}", bits >> 32));
    let whole = (bits >> 32 != 0).then(|| format!("{bits:#x}"));
    let bare = upper_half.into_iter().chain(whole).find(is_read_back);
    out.write_str(&bare.unwrap_or_else(|| format!("lit64({bits:#x})")))
}

/// Writes `value`, which is not a register.
pub(super) fn write(out: &mut impl Write, spec: &OperandSpec, value: Value) -> fmt::Result {
    let class = Class::of(spec);
    match value {
        Value::Int(number) => write_decimal(out, number),
        Value::Float(float) => match class {
            Class::Int16 => write_hex(out, Class::Float16(5).inline_bits(float) as u32),
            Class::Int64 | Class::Float64 if float == InlineFloat::InvTwoPi => out.write_str("0.15915494309189532"),
            _ => out.write_str(FLOAT_NAMES[float as usize]),
        },
        Value::Literal(bits) if needs_lit(spec, value) => write!(out, "lit({bits:#x})"),
        Value::Literal(bits) => {
            let inline = match class {
                Class::Float64 => class.inline(u64::from(bits) << 32),
                // Only `s_setreg_imm32_b32` has a constant that is not a float.
                Class::Bits32 if spec.ty.element == Element::B32 => class.inline(bits.into()),
                _ => None,
            };
            match (inline, class) {
                (Some(inline), _) => write(out, spec, inline),
                (None, Class::Int16 | Class::Float16(5)) if !spec.slot.is_constant() => write_hex(out, bits & 0xffff),
                (None, _) => write_hex(out, bits),
            }
        }
        Value::Literal64([low, high]) => write_wide(out, spec, u64::from(high) << 32 | u64::from(low)),
        _ => Ok(()),
    }
}

/// Reads a number: as an inline constant if there is one for it, and otherwise as a literal.
pub(super) fn read(spec: &OperandSpec, text: &str) -> Option<Result<Value, &'static str>> {
    let class = Class::of(spec);
    if let Some(number) = arguments(text, "lit64") {
        let bits = integer(number).map(|bits| bits as u64).or_else(|| class.float_bits(number.parse().ok()?))?;
        return Some(Ok(wide(bits)));
    }
    let forced = arguments(text, "lit");
    let may_be_wide = forced.is_none() && spec.allows(allow::W) && matches!(class, Class::Int64 | Class::Float64);
    let text = forced.unwrap_or(text);
    let may_inline = forced.is_none() && !spec.slot.is_constant();
    let inline = |bits| class.inline(bits).filter(|_| may_inline);
    let value = if let Some(number) = integer(text) {
        let width = if matches!(class, Class::Int16 | Class::Float16(_)) && may_inline { 16 } else { 32 };
        let fits = (-1 << (width - 1)..1 << width).contains(&number);
        let inline = inline(number as u64).filter(|_| fits || matches!(class, Class::Int64 | Class::Float64));
        // Where there can be no literal, the bits of a half can only be the inline float that is printed so.
        let is_half = class == Class::Int16 && fits && !spec.allows(allow::L);
        let inline = inline.or_else(|| Class::Float16(5).inline(number as u64).filter(|_| is_half));
        // A double that is written with 32 bits is its upper half.
        let whole = if class == Class::Float64 && fits { (number as u64) << 32 } else { number as u64 };
        let inline = inline.or_else(|| may_be_wide.then(|| shortest_literal(spec, class, whole)));
        inline.or(fits.then_some(Value::Literal(number as u32 & u32::MAX >> (32 - width))))
    } else {
        let is_number =
            text.trim_start_matches('-').starts_with(|letter: char| letter.is_ascii_digit() || letter == '.');
        let number = text.parse::<f64>().ok().filter(|_| is_number)?;
        let named = FLOAT_NAMES.iter().position(|&name| name == text).filter(|_| may_inline);
        let bits = class.float_bits(number);
        named.map(|index| Value::Float(FLOATS[index])).or_else(|| inline(bits?)).or_else(|| match class {
            Class::Float64 if may_be_wide => bits.map(|bits| shortest_literal(spec, class, bits)),
            Class::Float64 => bits.filter(|&bits| bits as u32 == 0).map(|bits| Value::Literal((bits >> 32) as u32)),
            Class::Int64 | Class::Int16 => None,
            _ => bits.map(|bits| Value::Literal(bits as u32)),
        })
    };
    Some(value.ok_or("the number does not fit the operand"))
}
