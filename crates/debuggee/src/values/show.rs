//! Values in words.

use wavetank_num::Format;

use super::{Expression, Number, Scope, Type, Value, bits_at};
use crate::{Result, protocol::Shown};

const MOST_ELEMENTS: u64 = 200;
/// How many elements an editor shows behind a pointer.
const POINTED_ELEMENTS: u64 = 16;
const MOST_NESTING: u32 = 4;

/// How numbers are shown.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    Natural,
    Hexadecimal,
    Binary,
    Signed,
    Unsigned,
    Float,
    /// Their bytes, as so many of this type.
    As(Number),
}

impl Style {
    /// By one of gdb's letters, or the name of a type.
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "" => Self::Natural,
            "x" => Self::Hexadecimal,
            "t" => Self::Binary,
            "d" => Self::Signed,
            "u" => Self::Unsigned,
            "f" => Self::Float,
            _ => Self::As(Number::named(name).ok_or_else(|| {
                format!("there is no format `{name}`; there are x, t, d, u, f, and types such as i8, bf16 and e4m3")
            })?),
        })
    }

    /// The text of `bytes`, which hold one number of the type `own`.
    pub fn show(self, own: Number, bytes: &[u8]) -> String {
        let width = own.bits();
        let shown_as = match (self, own, width) {
            (Self::Binary, ..) => {
                return format!("{:#0digits$b}", bits_at(bytes, 0, width), digits = 2 + width as usize);
            }
            (Self::Hexadecimal, ..) => Number::Bits(width),
            (Self::Signed, ..) => Number::Signed(width),
            (Self::Unsigned, ..) => Number::Unsigned(width),
            (Self::As(number), ..) if number.bits() <= width => number,
            (Self::Float, Number::Bits(_), 16) => Number::Float(Format::F16),
            (Self::Float, Number::Bits(_), 32) => Number::Float(Format::F32),
            (Self::Float, Number::Bits(_), 64) => Number::Float(Format::F64),
            _ => own,
        };
        shown_as.show_all(bytes)
    }
}

fn in_braces(texts: impl Iterator<Item = String>) -> String {
    format!("{{{}}}", texts.collect::<Vec<_>>().join(", "))
}

/// What is shown in place of a value that cannot be read.
fn unreadable(problem: &str) -> String {
    format!("<{problem}>")
}

impl Scope<'_> {
    /// `expression`, whose text is `text`, with its parts. With `in_all_lanes`, those are its values in each lane.
    pub fn shown(&self, text: &str, expression: &Expression, style: Style, in_all_lanes: bool) -> Result<Shown> {
        let is_register = self.has_lanes(expression);
        if !in_all_lanes && !is_register {
            return self.shown_value(text.to_owned(), Some(text.to_owned()), &self.evaluate(expression)?, style, 0);
        }
        let exec = self.wave()?.exec();
        let mut parts = Vec::new();
        for lane in 0..self.subject.lanes() {
            let own = self.in_lane(lane);
            let is_active = exec >> lane & 1 != 0;
            let name = format!("{lane}{}", if is_active { "" } else { " (off)" });
            let path = (is_register && matches!(expression, Expression::Name(_))).then(|| format!("{text}[{lane}]"));
            let shown =
                own.evaluate(expression).and_then(|value| own.shown_value(name.clone(), path, &value, style, 1));
            parts.push(match shown {
                Err(problem) if lane == self.lane() => return Err(problem),
                Err(problem) => Shown { name, value: unreadable(&problem), ..Shown::default() },
                Ok(shown) => shown,
            });
        }
        // The value of a lane that is switched off stands in parentheses.
        let marked = |(lane, part): (usize, &Shown)| {
            if exec >> lane & 1 != 0 { part.value.clone() } else { format!("({})", part.value) }
        };
        let value = in_braces(parts.iter().enumerate().map(marked));
        let type_name = parts[self.lane()].type_name.clone();
        Ok(Shown { name: text.to_owned(), value, type_name, expression: Some(text.to_owned()), parts })
    }

    /// The value of `name` for a list, where a problem takes its place.
    pub fn listed(&self, name: &str, style: Style) -> Shown {
        let shown = self.shown(name, &Expression::Name(name.to_owned()), style, false);
        let name = name.trim_start_matches('$').to_owned();
        match shown {
            Ok(shown) => Shown { name, ..shown },
            Err(problem) => Shown {
                value: unreadable(problem.trim_start_matches(&format!("{name} is "))),
                name,
                ..Shown::default()
            },
        }
    }

    fn shown_value(
        &self,
        name: String,
        path: Option<String>,
        value: &Value,
        style: Style,
        nesting: u32,
    ) -> Result<Shown> {
        let part = |name: String, suffix: &str, value: Result<Value>| {
            let is_simple =
                |path: &&String| path.chars().all(|letter| letter.is_alphanumeric() || "_$.[]:".contains(letter));
            let owner =
                path.as_ref().map(|path| Some(path).filter(is_simple).cloned().unwrap_or_else(|| format!("({path})")));
            self.shown_value(name, owner.map(|owner| owner + suffix), &value?, style, nesting + 1)
        };
        let element = |index: u64| {
            let suffix = format!("[{index}]");
            part(suffix.clone(), &suffix, self.pointed_to(value, index.into()))
        };
        let mut parts = Vec::new();
        let text = match (&value.ty, style) {
            (Type::Number(number), _) => style.show(*number, &self.read(&value.place, number.bytes())?),
            (Type::Pointer(target), _) => {
                if nesting == 0 && !matches!(**target, Type::Void) {
                    parts = (0..POINTED_ELEMENTS).map_while(|index| element(index).ok()).collect();
                }
                format!("{:#x}", self.scalar(value)?.as_integer())
            }
            (Type::Void, _) => return Err("that has no type".to_owned()),
            _ if nesting >= MOST_NESTING => "{...}".to_owned(),
            // Numbers can straddle the registers of a range.
            (Type::Array(..), Style::As(number)) if value.ty.size() <= 4 * MOST_ELEMENTS => {
                number.show_all(&self.read(&value.place, value.ty.size())?)
            }
            (Type::Array(_, length), _) => {
                // Nested arrays get fewer elements, so that their product stays small.
                let shown = (*length).min(MOST_ELEMENTS >> (2 * nesting));
                parts = (0..shown).map(element).collect::<Result<_>>()?;
                let more = (shown < *length).then(|| "...".to_owned());
                in_braces(parts.iter().map(|part| part.value.clone()).chain(more))
            }
            (Type::Record(record), _) => {
                for member in record.named_members() {
                    let name = member.name.unwrap_or_default();
                    parts.push(part(name.clone(), &format!(".{name}"), Ok(value.part(member.ty, member.offset)))?);
                }
                in_braces(parts.iter().map(|part| format!("{} = {}", part.name, part.value)))
            }
        };
        Ok(Shown { name, value: text, type_name: value.ty.to_string(), expression: path, parts })
    }
}
