//! Long C++ names, cut down for people to read. Files keep the whole name.
//!
//! A kernel from a template library can have a name of thousands of characters, nearly all of them inside brackets. The
//! contents of the most deeply nested brackets become `...`, a level at a time, until the name fits. What lies outside
//! all brackets always stays, so a name with none is never changed, and neither is an offset such as `+0x40` after it.

use std::borrow::Cow;

/// The longest name that is shown whole, in bytes.
const LONGEST: usize = 120;
const ELLIPSIS: &str = "...";
/// Pieces of names whose brackets enclose no arguments. Longer ones come before their prefixes.
const NOT_BRACKETS: [&str; 11] = [
    "(anonymous namespace)",
    "operator()",
    "operator<=>",
    "operator<<",
    "operator<=",
    "operator<",
    "operator>>",
    "operator>=",
    "operator>",
    "operator->",
    "->",
];

/// A part of a name, with the number of brackets around it. A bracket does not count itself.
struct Piece<'a> {
    text: &'a str,
    depth: usize,
}

fn pieces(name: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let mut awaited: Vec<&str> = Vec::new();
    let mut rest = name;
    while let Some(first) = rest.chars().next() {
        let word = NOT_BRACKETS.into_iter().find(|word| rest.starts_with(word));
        let text = word.unwrap_or(&rest[..first.len_utf8()]);
        rest = &rest[text.len()..];
        // Within parentheses, `<` and `>` can also be comparisons.
        let closed = match text {
            ">" => awaited.len().checked_sub(1).filter(|&last| awaited[last] == text),
            ")" | "}" => awaited.iter().rposition(|&closer| closer == text),
            _ => None,
        };
        if let Some(level) = closed {
            awaited.truncate(level);
        }
        pieces.push(Piece { text, depth: awaited.len() });
        match text {
            "<" => awaited.push(">"),
            "(" => awaited.push(")"),
            "{" => awaited.push("}"),
            _ => {}
        }
    }
    pieces
}

/// The name, with an ellipsis for each stretch that lies within more than `depth` brackets.
fn cut_at(pieces: &[Piece<'_>], depth: usize) -> String {
    let mut name = String::new();
    for stretch in pieces.chunk_by(|left, right| left.depth > depth && right.depth > depth) {
        name += if stretch[0].depth > depth { ELLIPSIS } else { stretch[0].text };
    }
    name
}

/// A kernel's or a symbol's name, as a terminal shows it.
pub fn short_name(name: &str) -> Cow<'_, str> {
    if name.len() <= LONGEST {
        return name.into();
    }
    let pieces = pieces(name);
    let deepest = pieces.iter().map(|piece| piece.depth).max().unwrap_or(0);
    let fitting = (1..deepest).map(|depth| cut_at(&pieces, depth)).take_while(|cut| cut.len() <= LONGEST);
    fitting.last().unwrap_or_else(|| cut_at(&pieces, 0)).into()
}

/// A message, with each name that it quotes in backticks shortened.
pub fn with_short_names(message: &str) -> String {
    let shorten = |(index, part)| if index % 2 == 1 { short_name(part) } else { Cow::Borrowed(part) };
    message.split('`').enumerate().map(shorten).collect::<Vec<_>>().join("`")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn long(pattern: &str) -> String {
        pattern.replace('#', &"argument, ".repeat(20))
    }

    #[test]
    fn the_deepest_arguments_go_first() {
        let cases = [
            ("void lib::scan<config<#>, float>(float*, int)", "void lib::scan<config<...>, float>(float*, int)"),
            ("void scan<a<b<#>>, c<int>>()+0x40", "void scan<a<b<...>>, c<int>>()+0x40"),
            ("void (anonymous namespace)::scan<#>(float*)", "void (anonymous namespace)::scan<...>(...)"),
            ("bool operator<(pair<#>)", "bool operator<(pair<...>)"),
            ("k<(1 < 2), (é > 4), t<#>>(int)", "k<(...), (...), t<...>>(int)"),
            ("unclosed<#", "unclosed<..."),
        ];
        for (name, expected) in cases {
            assert_eq!(short_name(&long(name)), expected);
        }
    }

    #[test]
    fn short_names_and_names_without_brackets_stay() {
        for name in ["void scan<config<256, 4>, float>(float*)".to_owned(), "Cijk_Ailk_".repeat(40)] {
            assert_eq!(short_name(&name), name);
        }
    }

    #[test]
    fn only_the_quoted_parts_of_a_message_change() {
        assert_eq!(with_short_names(&long("`a<#>` reads (#) `b`")), long("`a<...>` reads (#) `b`"));
    }
}
