//! Directives that emit data or padding.

use wavetank_object::write_leb128;

use super::{Assembler, Step, fault, lines::split_list};
use crate::ir::Piece;

/// The most that one directive can emit.
pub(super) const MOST_BYTES: i64 = 1 << 32;
const MOST_ALIGNMENT: i64 = 1 << 21;

/// The bytes of the string that `text` starts with, and the rest.
pub(super) fn string(text: &str) -> Step<(Vec<u8>, &str)> {
    let inner = text.strip_prefix('"').ok_or_else(|| fault(text, "expected a string"))?;
    let bytes = inner.as_bytes();
    let mut out = Vec::new();
    let mut index = 0;
    loop {
        let digits = |start: usize, radix: u32, most: usize| {
            let values = bytes[start..].iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
            values.fold((0u8, start), |(sum, end), digit| {
                (sum.wrapping_mul(radix as u8).wrapping_add(digit as u8), end + 1)
            })
        };
        let (byte, next) = match bytes[index..] {
            [] | [b'\\'] => return Err(fault(text, "this string has no end")),
            [b'"', ..] => return Ok((out, &inner[index + 1..])),
            [b'\\', b'0'..=b'7', ..] => digits(index + 1, 8, 3),
            [b'\\', b'x' | b'X', ..] => digits(index + 2, 16, usize::MAX),
            [b'\\', letter, ..] => {
                let known = b"bfnrt\"\\".iter().position(|&escape| escape == letter);
                (b"\x08\x0c\n\r\t\"\\"[known.ok_or_else(|| fault(&inner[index..], "unknown escape"))?], index + 2)
            }
            [byte, ..] => (byte, index + 1),
        };
        out.push(byte);
        index = next;
    }
}

impl Assembler<'_> {
    /// Carries out `name` if it is one of the directives of this file, and says whether it is.
    pub(super) fn data_directive(&mut self, name: &str, rest: &str) -> Step<bool> {
        let items = split_list(rest);
        let first = items.first().copied().unwrap_or(rest);
        let given = |index: usize| items.get(index).copied().filter(|item| !item.is_empty());
        match name {
            ".byte" => self.values(1, &items)?,
            ".short" | ".hword" | ".2byte" | ".value" => self.values(2, &items)?,
            ".long" | ".int" | ".4byte" => self.values(4, &items)?,
            ".quad" | ".8byte" => self.values(8, &items)?,
            ".float" | ".single" | ".double" => {
                for item in items {
                    let bytes = match name {
                        ".double" => item.parse::<f64>().map(|number| number.to_le_bytes().to_vec()),
                        _ => item.parse::<f32>().map(|number| number.to_le_bytes().to_vec()),
                    };
                    self.push_piece(Piece::Bytes(bytes.map_err(|_| fault(item, "expected a float"))?));
                }
            }
            ".ascii" | ".asciz" | ".string" => {
                for item in items {
                    let (mut bytes, "") = string(item)? else { return Err(fault(item, "expected a string alone")) };
                    bytes.extend((name != ".ascii").then_some(0));
                    self.push_piece(Piece::Bytes(bytes));
                }
            }
            ".uleb128" | ".sleb128" => {
                for item in items {
                    let expr = self.expr(item)?;
                    let signed = name == ".sleb128";
                    let mut bytes = Vec::new();
                    expr.number().into_iter().for_each(|number| write_leb128(&mut bytes, number, signed));
                    self.push_piece(if bytes.is_empty() {
                        Piece::Leb128 { signed, expr, origin: self.at }
                    } else {
                        Piece::Bytes(bytes)
                    });
                }
            }
            ".zero" | ".space" | ".skip" => {
                let count = self.number_within(first, 0..=MOST_BYTES)? as u64;
                let pattern = self.pattern(given(1), 1)?;
                self.push_piece(Piece::Fill { count, pattern });
            }
            ".fill" => {
                let size = given(1).map_or(Ok(1), |size| self.number_within(size, 1..=8))?;
                let count = self.number_within(first, 0..=MOST_BYTES / size)? as u64;
                let mut pattern = self.pattern(given(2), size as usize)?;
                pattern.iter_mut().skip(4).for_each(|byte| *byte = 0);
                self.push_piece(Piece::Fill { count, pattern });
            }
            ".p2align" | ".p2alignw" | ".p2alignl" | ".align" | ".balign" | ".balignw" | ".balignl" => {
                let to = match name.starts_with(".p2") {
                    true => 1 << self.number_within(first, 0..=MOST_ALIGNMENT.ilog2().into())?,
                    false => self.alignment(first)?,
                };
                let size = [('w', 2), ('l', 4)]
                    .iter()
                    .find(|&&(suffix, _)| name.ends_with(suffix))
                    .map_or(1, |&(_, size)| size);
                let pattern = given(1).map(|value| self.pattern(Some(value), size)).transpose()?.unwrap_or_default();
                let most = given(2).map(|most| self.number_within(most, 0..=MOST_BYTES)).transpose()?;
                self.push_piece(Piece::Align { to: to as u64, pattern, most: most.map(|most| most as u64) });
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn alignment(&mut self, text: &str) -> Step<i64> {
        let alignment = self.number_within(text, 0..=MOST_ALIGNMENT)?.max(1);
        if alignment.count_ones() == 1 {
            Ok(alignment)
        } else {
            Err(fault(text, "an alignment must be a power of two"))
        }
    }

    fn pattern(&mut self, value: Option<&str>, size: usize) -> Step<Vec<u8>> {
        Ok(value.map_or(Ok(0), |value| self.number(value))?.to_le_bytes()[..size].to_vec())
    }

    fn values(&mut self, size: u8, items: &[&str]) -> Step {
        for item in items {
            let expr = self.expr(item)?;
            let piece = match expr.number() {
                Some(number) => Piece::Bytes(crate::ir::stored(number, size).map_err(|message| fault(item, message))?),
                None => Piece::Value { size, expr, origin: self.at },
            };
            self.push_piece(piece);
        }
        Ok(())
    }
}
