//! One line of LLVM's syntax to an instruction.

use super::{arguments, at_most, constant, integer};
use crate::{
    encode::{BuildError, rows_named},
    inst::Inst,
    layout::{Coding, Immediate, NULL, Syntax},
    operand::{Encoding, Field, Operand, Role, Special, Value},
    table::{ModifierSpec, OperandSpec, Row, allow},
    target::{Target, WaveSize},
};

/// Why a line is not an instruction.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ParseError {
    /// The byte of the line at which the trouble starts.
    pub offset: usize,
    /// What is wrong.
    pub message: String,
    /// How far reading got. Of several encodings' errors, the one that got furthest is the most telling.
    progress: u8,
}

const SUFFIXES: [(&str, &[Encoding]); 5] = [
    ("_e64_dpp", &[Encoding::E64Dpp16, Encoding::E64Dpp8, Encoding::PackedDpp16, Encoding::PackedDpp8]),
    ("_e32", &[Encoding::E32]),
    ("_e64", &[Encoding::E64, Encoding::Packed]),
    ("_sdwa", &[Encoding::Sdwa]),
    ("_dpp", &[Encoding::Dpp16, Encoding::Dpp8]),
];

/// Assembles one instruction, written as it is printed. Branches take numbers; there are no labels or expressions.
///
/// A mnemonic without a suffix gets the plainest encoding that can hold its operands and modifiers.
pub fn assemble_line(target: Target, wave: WaveSize, text: &str) -> Result<Inst, ParseError> {
    let parser = Parser { target, wave, line: text };
    let code = text.split(';').next().and_then(|code| code.split("//").next()).unwrap_or(text).trim();
    match code.split_once("::") {
        None => parser.instruction(code, None),
        Some((first, second)) => {
            let pair = |dwords| {
                let first = parser.instruction(first.trim(), Some(Half { encoding: Encoding::DualX, dwords }))?;
                let second = parser.instruction(second.trim(), Some(Half { encoding: Encoding::DualY, dwords }))?;
                Inst::pair(first, second).map_err(|error| parser.error(code, 5, error))
            };
            // The longer encoding, where there is one, takes three sources and any two destinations.
            pair(2).or_else(|short| pair(3).map_err(|long| if long.progress > short.progress { long } else { short }))
        }
    }
}

/// The format that half of a pair is to have.
#[derive(Clone, Copy, PartialEq)]
struct Half {
    encoding: Encoding,
    dwords: u8,
}

/// Splits at commas and spaces that are not inside brackets.
fn tokens(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let mut in_bars = false;
    let parts = text.split(|letter: char| {
        match letter {
            '(' | '[' => depth += 1,
            ')' | ']' => depth -= 1,
            '|' => in_bars = !in_bars,
            _ => {}
        }
        depth == 0 && !in_bars && (letter == ',' || letter.is_whitespace())
    });
    parts.filter(|token| !token.is_empty()).collect()
}

/// Reads `v3`, `s[4:7]`, `v1.h` or `vcc`: the register, its width if the name fixes one, and its half if it names one.
fn register(text: &str) -> Option<(Value, Option<u8>, Option<bool>)> {
    if let Some((special, dwords)) = Special::from_name(text) {
        return Some((Value::Special(special), dwords, None));
    }
    let (text, half) = match text.rsplit_once('.') {
        Some((text, half @ ("l" | "h"))) if text.starts_with('v') => (text, Some(half == "h")),
        _ => (text, None),
    };
    let (file, numbers) = text.split_at(text.find(|letter: char| !letter.is_ascii_lowercase())?);
    let (first, last) = match numbers.strip_prefix('[') {
        Some(range) => {
            let range = range.strip_suffix(']')?;
            let (first, last) = range.split_once(':').unwrap_or((range, range));
            (at_most(first, 255)? as u16, at_most(last, 255 + 31)? as u16)
        }
        None => {
            let number = numbers.parse().ok().filter(|&number| number <= 255 && !numbers.starts_with('+'))?;
            (number, number)
        }
    };
    let value = match file {
        "v" => Value::Vgpr(first),
        "a" | "acc" => Value::Agpr(first),
        "s" => Value::Sgpr(first),
        "ttmp" => Value::Ttmp(first),
        _ => return None,
    };
    Some((value, Some(last.checked_sub(first).filter(|&extra| extra < 32)? as u8 + 1), half))
}

/// Reads an operand of `inst`, whose fields are set.
fn operand(inst: &Inst, spec: &OperandSpec, text: &str) -> Result<Operand, &'static str> {
    let strip = |text, inner: Option<_>| (inner.unwrap_or(text), inner.is_some());
    let (text, sext) = strip(text, arguments(text, "sext"));
    let negated = text
        .strip_prefix('-')
        .filter(|rest| !rest.starts_with(|letter: char| letter.is_ascii_digit() || letter == '.'));
    let (text, neg) = strip(text, negated.or_else(|| arguments(text, "neg")));
    let between_bars = text.strip_prefix('|').and_then(|text| text.strip_suffix('|')).map(str::trim);
    let (text, abs) = strip(text, between_bars.or_else(|| arguments(text, "abs")));
    let (value, width, half) = match register(text) {
        Some(register) => register,
        None => (constant::read(spec, text).ok_or("expected a register or a number")??, None, None),
    };
    let has_halves = matches!(value, Value::Vgpr(_)) && spec.allows(allow::HALF);
    if half.is_some() && !has_halves {
        return Err("expected a whole register");
    }
    // Without its half, a register is written as LLVM's older syntax has it: `op_sel` chooses.
    let high = half.unwrap_or(has_halves && spec.slot.high.get(inst.word) != 0);
    Ok(Operand { value, dwords: width.unwrap_or(inst.dwords(spec)), neg, abs, sext, high })
}

struct Parser<'a> {
    target: Target,
    wave: WaveSize,
    line: &'a str,
}

/// Something that is written among the operands.
enum Position {
    Operand(&'static OperandSpec),
    Immediate(&'static ModifierSpec, Immediate),
}

/// What must be written among the operands of `inst`, whose fields are set.
fn positions(inst: &Inst) -> Vec<Position> {
    let shape = inst.shape();
    let mut positions = Vec::new();
    for index in 0..=shape.operands.len() {
        positions.extend(shape.modifiers.iter().filter_map(|spec| match spec.modifier.syntax {
            Syntax::Positional(notation) if usize::from(spec.position) == index => {
                Some(Position::Immediate(spec, notation))
            }
            _ => None,
        }));
        let written = shape.operands.get(index).filter(|spec| !spec.allows(allow::ALIAS) && !inst.omits(spec));
        positions.extend(written.map(Position::Operand));
    }
    positions
}

impl Inst {
    /// The role of each thing that is written among its operands, in order. An immediate has none.
    pub fn written_roles(&self) -> impl Iterator<Item = Option<Role>> + use<> {
        positions(self).into_iter().map(|position| match position {
            Position::Operand(spec) => Some(spec.role),
            Position::Immediate(..) => None,
        })
    }
}

impl Parser<'_> {
    /// An error at `part`, which is a slice of the line.
    fn error(&self, part: &str, progress: u8, message: impl ToString) -> ParseError {
        ParseError { offset: part.as_ptr().addr() - self.line.as_ptr().addr(), message: message.to_string(), progress }
    }

    fn instruction(&self, text: &str, half: Option<Half>) -> Result<Inst, ParseError> {
        let (mnemonic, rest) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
        let lower = mnemonic.to_ascii_lowercase();
        let suffixed = SUFFIXES.iter().find_map(|&(suffix, encodings)| Some((lower.strip_suffix(suffix)?, encodings)));
        let name = suffixed.map_or(lower.as_str(), |(name, _)| name);
        let rows = rows_named(self.target, self.wave, name).map_err(|error| self.error(text, 0, error))?;
        let message = match half {
            Some(_) => "cannot be this half of a pair",
            None if name.starts_with("v_dual_") => "must be half of a pair, written with ::",
            None => "has no such encoding",
        };
        let mut best = self.error(text, 0, format_args!("{mnemonic} {message}"));
        for row in rows {
            let encoding = row.shape().format.encoding;
            let is_half = matches!(encoding, Encoding::DualX | Encoding::DualY);
            if is_half.then_some(Half { encoding, dwords: row.shape().format.dwords }) == half
                && suffixed.is_none_or(|(_, encodings)| encodings.contains(&encoding))
            {
                match self.with_row(row, text, rest.trim()) {
                    Ok(inst) => return Ok(inst),
                    Err(error) if error.progress > best.progress => best = error,
                    Err(_) => {}
                }
            }
        }
        Err(best)
    }

    /// Takes the modifiers out of `tokens`.
    fn modifiers(&self, row: &Row, text: &str, tokens: &mut Vec<&str>) -> Result<Vec<(Field, i32)>, ParseError> {
        let name = row.name();
        let specs = row.shape().modifiers;
        let spec_of = |token: &str| specs.iter().find(|spec| spec.modifier.answers_to(self.target, token));
        let has_keyword = |token: &str| token.split_once(':').is_some_and(|(keyword, _)| !keyword.contains('['));
        let first = tokens.iter().position(|token| has_keyword(token) || spec_of(token).is_some());
        let mut fields = Vec::new();
        for token in tokens.split_off(first.unwrap_or(tokens.len())) {
            let spec =
                spec_of(token).ok_or_else(|| self.error(token, 1, format_args!("{name} does not take {token}")))?;
            let value = spec.modifier.read(self.target, token, spec.entries);
            let value = value.ok_or_else(|| self.error(token, 3, format_args!("{token} is not a valid value")))?;
            if fields.iter().any(|&(field, _)| field == spec.modifier.field) {
                return Err(self.error(token, 3, format_args!("{token} repeats an earlier modifier")));
            }
            fields.push((spec.modifier.field, value));
        }
        let permutation = specs.iter().find(|spec| matches!(spec.modifier.syntax, Syntax::DppCtrl | Syntax::Dpp8));
        if permutation.is_some_and(|spec| fields.iter().all(|&(field, _)| field != spec.modifier.field)) {
            return Err(self.error(text, 1, format_args!("{name} needs a DPP permutation in this encoding")));
        }
        Ok(fields)
    }

    fn with_row(&self, row: &'static Row, text: &str, rest: &str) -> Result<Inst, ParseError> {
        let shape = row.shape();
        // Counters are written with spaces between them, but are one immediate.
        let is_one_immediate =
            shape.format.encoding == Encoding::Scalar && shape.operands.is_empty() && !rest.is_empty();
        let mut tokens = if is_one_immediate { vec![rest] } else { tokens(rest) };
        let mut fields = self.modifiers(row, text, &mut tokens)?;
        let blank = |fields: &[_]| {
            Inst::with_fields(self.target, self.wave, row, fields).map_err(|error| self.error(text, 3, error))
        };
        let inst = blank(&fields)?;

        let positions = positions(&inst);
        let is_optional = |position: &&Position| match position {
            Position::Immediate(_, notation) => matches!(notation, Immediate::Optional),
            Position::Operand(spec) => {
                spec.slot.coding == Coding::Optional(NULL)
                    && matches!(shape.format.encoding, Encoding::Flat | Encoding::Tensor)
            }
        };
        let needed = positions.len() - positions.iter().filter(is_optional).count();
        let ends_in_offset =
            matches!(positions.last(), Some(Position::Operand(spec)) if spec.role == Role::ScalarOffset);
        if shape.format.encoding == Encoding::ScalarMemory && ends_in_offset && tokens.len() + 1 == needed {
            // An offset that is left out is zero.
            fields.push((Field::Offset, 0));
        } else if tokens.len() < needed {
            let problem = format_args!("{} needs {needed} operands, not {}", row.name(), tokens.len());
            return Err(self.error(text, 2, problem));
        }
        if let Some(extra) = tokens.get(positions.len()) {
            return Err(self.error(extra, 2, format_args!("{} takes {needed} operands, and not {extra}", row.name())));
        }
        let mut operands = Vec::new();
        let mut places = Vec::new();
        for (position, &token) in positions.iter().zip(&tokens) {
            let invalid = |problem: &str| self.error(token, 3, format_args!("{problem}: {token}"));
            match *position {
                Position::Immediate(spec, notation) => {
                    let value = notation.read(self.target, token).ok_or_else(|| invalid("not a valid immediate"))?;
                    let is_negative_simm16 = spec.modifier.field == Field::Simm16 && (-0x8000..0).contains(&value);
                    fields.push((spec.modifier.field, if is_negative_simm16 { value & 0xffff } else { value }));
                }
                Position::Operand(spec)
                    if token == "off" || token == "null" && spec.slot.coding == Coding::Optional(NULL) => {}
                Position::Operand(spec) => match integer(token) {
                    Some(offset)
                        if spec.role == Role::ScalarOffset && shape.format.encoding == Encoding::ScalarMemory =>
                    {
                        fields
                            .push((Field::Offset, offset.try_into().map_err(|_| invalid("the offset is too large"))?));
                    }
                    _ => {
                        operands.push((spec.role, operand(&inst, spec, token).map_err(invalid)?));
                        places.push((spec.role, token));
                    }
                },
            }
        }
        // `v0.h` sets its bit of `op_sel`, whatever the list says.
        if let Some((_, op_sel)) = fields.iter_mut().find(|(field, _)| *field == Field::OpSel) {
            let halves = operands.iter().filter(|operand| operand.1.high).filter_map(|operand| inst.spec(operand.0));
            let word = halves.fold(inst.word, |word, spec| word | spec.slot.high.mask());
            *op_sel |= Inst { word, ..inst }.field(Field::OpSel).unwrap_or(0);
        }
        blank(&fields)?.with_operands(&operands, &fields).map_err(|error| {
            let place = places.iter().find(|place| Some(place.0) == error.role());
            // A later encoding is more general, so its complaint is the one to act on.
            self.error(place.map_or(text, |place| place.1), 4 + u8::from(shape.format.encoding == Encoding::E64), error)
        })
    }
}

impl BuildError {
    fn role(&self) -> Option<Role> {
        match *self {
            Self::Width { role, .. } | Self::Invalid(crate::decode::Invalid::Operand { role, .. }) => Some(role),
            _ => None,
        }
    }
}
