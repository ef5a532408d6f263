//! Reading many lines quickly.
//!
//! Most lines differ from an earlier one only in their registers, literal and offsets. Such a line is made from the
//! earlier one's bits. Any other, and any that does not fit, goes to [`assemble_line`].

use rustc_hash::FxHashMap;

use super::{ParseError, assemble_line, constant, integer};
use crate::{
    inst::Inst,
    layout::Coding,
    operand::{Encoding, Operand, Value},
    register,
    table::{ModifierSpec, OperandSpec, allow},
    target::{Target, WaveSize},
};

const MOST_PATTERNS: usize = 1 << 14;

/// A part of a line that its pattern leaves open.
#[derive(Clone, Copy)]
enum Blank {
    /// With the number of commas before it.
    Registers(usize, Operand),
    /// Likewise, and where it starts and ends.
    Literal(usize, usize, usize),
    /// Where its keyword starts and ends, and its value.
    Offset(usize, usize, i32),
}

/// Where a blank's value goes.
#[derive(Clone, Copy)]
enum Place {
    Operand(&'static OperandSpec),
    Modifier(&'static ModifierSpec),
}

/// Gives what [`assemble_line`] gives, and remembers what it has read.
#[derive(Default)]
pub struct LineReader {
    /// `None` for a pattern whose lines must all be read in full.
    patterns: FxHashMap<Vec<u8>, Option<(Inst, Vec<Place>)>>,
    pattern: Vec<u8>,
    blanks: Vec<Blank>,
}

/// The register number that `text` starts with, and the rest.
fn number(text: &[u8]) -> Option<(u8, &[u8])> {
    let (digits, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let is_plain = matches!(digits, [_] | [b'1'..=b'9', _] | [b'1'..=b'9', _, _]);
    let value = is_plain.then(|| digits.iter().fold(0, |sum, digit| 10 * sum + u32::from(digit - b'0')))?;
    Some((value.try_into().ok()?, rest))
}

fn is_word_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.')
}

/// The registers that `text` starts with, and the rest.
fn registers(text: &[u8]) -> Option<(Operand, &[u8])> {
    let (first, dwords, rest) = match text.get(1..)? {
        [b'[', range @ ..] => {
            let (first, rest) = number(range)?;
            let (last, rest) = number(rest.strip_prefix(b":")?)?;
            (first, last.checked_sub(first).filter(|&extra| extra < 32)? + 1, rest.strip_prefix(b"]")?)
        }
        digits => number(digits).map(|(first, rest)| (first, 1, rest))?,
    };
    let value = match text[0] {
        b'v' => Value::Vgpr(first.into()),
        b's' => Value::Sgpr(first.into()),
        b'a' => Value::Agpr(first.into()),
        _ => return None,
    };
    (!rest.first().is_some_and(is_word_byte)).then_some((Operand::new(value, dwords), rest))
}

impl LineReader {
    /// Assembles one instruction.
    pub fn read(&mut self, target: Target, wave: WaveSize, line: &str) -> Result<Inst, ParseError> {
        if !line.is_ascii() {
            return assemble_line(target, wave, line);
        }
        self.scan(target, wave, line);
        let known = self.patterns.get(&self.pattern);
        if let Some(inst) = known.and_then(Option::as_ref).and_then(|(model, places)| self.fill(*model, places, line)) {
            return Ok(inst);
        }
        let inst = assemble_line(target, wave, line)?;
        if known.is_none() && self.patterns.len() < MOST_PATTERNS {
            let places = self
                .places(&inst, line)
                .filter(|places| self.fill(inst, places, line).is_some_and(|filled| filled.word == inst.word));
            self.patterns.insert(self.pattern.clone(), places.map(|places| (inst, places)));
        }
        Ok(inst)
    }

    /// Sets the pattern and the blanks. Bytes that are not ASCII mark the blanks in the pattern.
    fn scan(&mut self, target: Target, wave: WaveSize, line: &str) {
        let bytes = line.as_bytes();
        let mut at = 0;
        let mut commas = 0;
        let mut keyword = 0..0;
        self.pattern.clear();
        self.blanks.clear();
        self.pattern.extend([target as u8, wave as u8]);
        while let Some(&byte) = bytes.get(at) {
            if !is_word_byte(&byte) {
                commas += usize::from(byte == b',');
                self.pattern.push(byte);
                at += 1;
            } else if let Some((operand, rest)) = registers(&bytes[at..]) {
                self.pattern.extend([byte | 0x80, operand.dwords]);
                self.blanks.push(Blank::Registers(commas, operand));
                at = bytes.len() - rest.len();
            } else {
                let word = at..at + bytes[at..].iter().take_while(|byte| is_word_byte(byte)).count();
                let value = byte.is_ascii_digit().then(|| integer(&line[word.clone()])).flatten();
                let blank = value.and_then(|value| match bytes[..at].last()? {
                    b':' if bytes[keyword.clone()].starts_with(b"offset") => {
                        Some(Blank::Offset(keyword.start, keyword.end, value.try_into().ok()?))
                    }
                    b' ' | b'\t' | b',' => (value > 64).then_some(Blank::Literal(commas, word.start, word.end)),
                    _ => None,
                });
                self.pattern.extend(if blank.is_some() { &[0x80] } else { &bytes[word.clone()] });
                self.blanks.extend(blank);
                at = word.end;
                keyword = word;
            }
        }
    }

    /// Where the blanks of `line` are in `inst`, if each can change without changing anything else.
    fn places(&self, inst: &Inst, line: &str) -> Option<Vec<Place>> {
        let roles: Vec<_> = inst.dual().is_none().then(|| inst.written_roles().collect())?;
        let literals = inst.operands().filter(|(_, operand)| matches!(operand.value, Value::Literal(_))).count();
        let mut last = None;
        let mut places = Vec::new();
        for blank in &self.blanks {
            places.push(match *blank {
                Blank::Registers(position, _) | Blank::Literal(position, ..) => {
                    let spec = inst.spec((*roles.get(position)?)?)?;
                    let value = inst.operand(spec.role)?.value;
                    let is_it = match blank {
                        Blank::Registers(_, operand) => operand.value == value,
                        _ => matches!(value, Value::Literal(_)) && literals == 1,
                    };
                    let is_plain =
                        !spec.allows(allow::HALF) && !matches!(spec.slot.coding, Coding::Gfx9ScalarOffset { .. });
                    (is_it && is_plain && last.replace(position) != Some(position)).then_some(Place::Operand(spec))?
                }
                Blank::Offset(start, end, _) if inst.encoding() != Encoding::ScalarMemory => Place::Modifier(
                    inst.shape().modifiers.iter().find(|placed| placed.modifier.keyword == &line[start..end])?,
                ),
                Blank::Offset(..) => return None,
            });
        }
        Some(places)
    }

    fn fill(&self, mut inst: Inst, places: &[Place], line: &str) -> Option<Inst> {
        for (&blank, &place) in self.blanks.iter().zip(places) {
            match (blank, place) {
                (Blank::Registers(_, operand), Place::Operand(spec)) => {
                    let code = register::code(inst.target.info().family, operand.value)?;
                    inst.word = spec.slot.put(inst.word, code);
                    if spec.slot.get(inst.word) != Some(code) || inst.operand_problem(spec, operand).is_some() {
                        return None;
                    }
                }
                (Blank::Literal(_, start, end), Place::Operand(spec)) => match constant::read(spec, &line[start..end])?
                {
                    Ok(Value::Literal(bits)) => inst = inst.with_literal(bits)?,
                    _ => return None,
                },
                (Blank::Offset(.., value), Place::Modifier(spec)) => {
                    inst.word = spec.modifier.put(inst.word, value);
                    if inst.value(spec) != value || !spec.modifier.accepts(inst.target, value) {
                        return None;
                    }
                }
                _ => return None,
            }
        }
        Some(inst)
    }
}
