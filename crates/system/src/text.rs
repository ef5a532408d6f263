//! Text from inputs, made harmless to a terminal.

use std::borrow::Cow;

fn escaped(text: &str, is_harmful: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&is_harmful) {
        return text.into();
    }
    let mut escaped = String::new();
    text.chars().for_each(|c| if is_harmful(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) });
    escaped.into()
}

/// A name, with its control characters escaped.
pub fn printable(text: &str) -> Cow<'_, str> {
    escaped(text, char::is_control)
}

/// The same for a message or a listing, whose lines and tabs stay.
pub fn printable_lines(text: &str) -> Cow<'_, str> {
    escaped(text, |c| c.is_control() && !matches!(c, '\n' | '\t'))
}
