//! LLVM's syntax. Each notation is written and read in the same file.

mod constant;
mod immediate;
mod modifier;
mod parse;
mod permute;
mod print;
mod reader;

use std::fmt::{self, Write};

pub(crate) use immediate::dependency_count;
pub use immediate::wait_counts;
pub use parse::{ParseError, assemble_line};
pub use reader::LineReader;

/// Writes a number without the formatting machinery, which would be most of a disassembler's time.
fn write_digits<const RADIX: u64>(out: &mut impl Write, mut value: u64) -> fmt::Result {
    let mut digits = [0; 20];
    let mut start = 20;
    while start == 20 || value != 0 {
        start -= 1;
        digits[start] = b"0123456789abcdef"[(value % RADIX) as usize];
        value /= RADIX;
    }
    digits[start..].iter().try_for_each(|&digit| out.write_char(char::from(digit & 0x7f)))
}

fn write_decimal(out: &mut impl Write, value: impl Into<i64>) -> fmt::Result {
    let value = value.into();
    out.write_str(if value < 0 { "-" } else { "" })?;
    write_digits::<10>(out, value.unsigned_abs())
}

fn write_hex(out: &mut impl Write, value: impl Into<i64>) -> fmt::Result {
    let value = value.into();
    out.write_str(if value < 0 { "-0x" } else { "0x" })?;
    write_digits::<16>(out, value.unsigned_abs())
}

/// Reads a decimal, `0x` or `0b` integer. One above `i64::MAX` wraps, as a 64-bit pattern does.
fn integer(text: &str) -> Option<i64> {
    let text = text.trim();
    let (negative, digits) = text.strip_prefix('-').map_or((false, text), |digits| (true, digits));
    let (radix, digits) = match digits.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0b", digits)) => (2, digits),
        Some((start, _)) if start.starts_with('0') => (8, digits),
        _ => (10, digits),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))? as i64;
    Some(if negative { magnitude.wrapping_neg() } else { magnitude })
}

/// Reads an integer from zero to `most`.
fn at_most(text: &str, most: i32) -> Option<i32> {
    integer(text).filter(|value| (0..=most.into()).contains(value)).map(|value| value as i32)
}

/// What is between the parentheses of `name(...)`.
fn arguments<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    Some(text.strip_prefix(name)?.trim_start().strip_prefix('(')?.strip_suffix(')')?.trim())
}

/// Reads `[a,b,...]`, with `width` bits for each entry and the first lowest. Returns the bits and the entries' count.
fn packed_list(text: &str, width: u32) -> Option<(i32, u32)> {
    text.strip_prefix('[')?.strip_suffix(']')?.split(',').try_fold((0, 0), |(bits, count), entry| {
        (count < 8).then_some((bits | at_most(entry, (1 << width) - 1)? << (count * width), count + 1))
    })
}

fn write_list(out: &mut impl Write, entries: impl Iterator<Item = i32>) -> fmt::Result {
    for (index, entry) in entries.enumerate() {
        out.write_char(if index == 0 { '[' } else { ',' })?;
        write_decimal(out, entry)?;
    }
    out.write_char(']')
}

fn symbol_name(symbols: &[(u16, &'static str)], number: i32) -> Option<&'static str> {
    symbols.iter().find(|&&(known, _)| i32::from(known) == number).map(|&(_, name)| name)
}

/// The number of the symbol that is `name`, spaces aside.
fn symbol_number(symbols: &[(u16, &str)], name: &str) -> Option<i32> {
    let letters = |text| str::chars(text).filter(|letter| !letter.is_whitespace());
    symbols.iter().find(|&&(_, known)| letters(known).eq(letters(name))).map(|&(number, _)| number.into())
}

fn position(names: &[&str], name: &str) -> Option<i32> {
    names.iter().position(|&known| known == name.trim()).map(|index| index as i32)
}
