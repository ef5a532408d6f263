//! Lines, comments and labels.

use std::borrow::Cow;

use wavetank_isa::WaveSize;

use super::{Assembler, Step, fault};
use crate::{ir::Location, metadata};

pub(super) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$') || !byte.is_ascii()
}

/// The run of name characters that `text` starts with, and the rest.
pub(super) fn split_word(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().position(|byte| !is_name_byte(byte)).unwrap_or(text.len()))
}

/// The same, where a name can also be in quotes.
pub(super) fn split_name(text: &str) -> (&str, &str) {
    text.strip_prefix('"').and_then(|quoted| quoted.split_once('"')).unwrap_or_else(|| split_word(text))
}

/// Splits at the commas that are outside brackets and strings, and trims the parts.
pub(super) fn split_list(text: &str) -> Vec<&str> {
    if text.trim().is_empty() {
        return Vec::new();
    }
    let mut depth = 0;
    let mut in_string = false;
    let mut is_escaped = false;
    let is_separator = |letter: char| {
        match letter {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' if in_string => is_escaped = true,
            '"' => in_string = !in_string,
            '(' | '[' if !in_string => depth += 1,
            ')' | ']' if !in_string => depth -= 1,
            _ => {}
        }
        letter == ',' && depth <= 0 && !in_string
    };
    text.split(is_separator).map(str::trim).collect()
}

/// The line without its comments. A block comment becomes spaces, so that columns stay.
fn uncommented<'a>(line: &'a str, in_comment: &mut bool) -> Cow<'a, str> {
    let bytes = line.as_bytes();
    if !*in_comment && !bytes.iter().fold(false, |found, byte| found | matches!(byte, b';' | b'/' | b'#')) {
        return Cow::Borrowed(line);
    }
    let mut blanks = Vec::new();
    let mut in_string = false;
    let mut index = 0;
    let mut end = bytes.len();
    while index < end {
        let start = index;
        let was_in_comment = *in_comment;
        index += 1;
        match (bytes[start], bytes.get(index)) {
            (b'*', Some(b'/')) if *in_comment => (*in_comment, index) = (false, index + 1),
            _ if *in_comment => {}
            (b'\\', _) if in_string => index += 1,
            (b'"', _) => in_string = !in_string,
            _ if in_string => {}
            (b'\'', _) if bytes.get(index + 1) == Some(&b'\'') => index += 2,
            (b';', _) | (b'/', Some(b'/')) => end = start,
            (b'#', _) if bytes[..start].trim_ascii().is_empty() => end = start,
            (b'/', Some(b'*')) => (*in_comment, index) = (true, index + 1),
            _ => {}
        }
        if was_in_comment || *in_comment {
            blanks.push(start..index);
        }
    }
    if blanks.is_empty() {
        return Cow::Borrowed(&line[..end]);
    }
    let mut bytes = bytes[..end].to_vec();
    blanks.into_iter().for_each(|range| bytes[range].fill(b' '));
    Cow::Owned(String::from_utf8_lossy(&bytes).into_owned())
}

/// The wave size that each kernel's descriptor gives as a plain number.
pub(super) fn declared_waves(text: &str) -> Vec<(String, WaveSize)> {
    let declared = |block: &str| {
        let name = split_name(block.strip_prefix([' ', '\t'])?.trim_start()).0;
        let value = block.split(".end_amdhsa_kernel").next()?.split_once(".amdhsa_wavefront_size32")?.1;
        let wave = match split_word(value.trim_start()).0 {
            "0" => WaveSize::Wave64,
            "1" => WaveSize::Wave32,
            _ => return None,
        };
        Some((name.to_owned(), wave))
    };
    let text = if text.contains(".amdhsa_wavefront_size32") { text } else { "" };
    text.split(".amdhsa_kernel").skip(1).filter_map(declared).collect()
}

impl Assembler<'_> {
    pub(super) fn read_lines(&mut self, file: u16, text: &str) {
        let mut in_comment = false;
        let mut comment_start = self.at;
        for (line, number) in text.lines().zip(1..) {
            let at = Location { file, line: number, column: 1 };
            if self.is_stopped() {
                return;
            } else if self.expander.metadata.is_some() {
                self.feed(line, at);
            } else {
                comment_start = if in_comment { comment_start } else { at };
                self.feed(&uncommented(line, &mut in_comment), at);
            }
        }
        if in_comment {
            self.report(comment_start, "this comment has no end");
        }
    }

    /// Takes one line, from a file or from an expansion.
    pub(super) fn feed(&mut self, line: &str, at: Location) {
        let column = |address: usize| {
            let offset = address.checked_sub(line.as_ptr().addr()).filter(|&offset| offset <= line.len());
            (offset.unwrap_or(0) + 1).min(u16::MAX.into()) as u16
        };
        let statement = line.trim_ascii();
        self.at = Location { column: column(statement.as_ptr().addr()), ..at };
        if let Err(fault) = self.statement(line, statement) {
            let message = fault.message + &self.expander.trail(&self.module.sources);
            self.report(Location { column: column(fault.address), ..at }, message);
        }
    }

    fn statement(&mut self, line: &str, mut text: &str) -> Step {
        if self.expander.metadata.is_some() && !self.expander.is_recording() {
            return self.metadata_line(line);
        }
        loop {
            if self.intercept(line, text)? || text.is_empty() {
                return Ok(());
            }
            let (word, rest) = split_name(text);
            let rest = rest.trim_ascii_start();
            match rest.as_bytes().first() {
                _ if word.is_empty() => return Err(fault(text, "expected a label, a directive or an instruction")),
                Some(b':') => self.label(word)?,
                Some(b'=') => return self.set(word, &rest[1..]),
                _ if self.expander.has_macro(word) => return self.expand_macro(word, rest),
                _ if word.starts_with('.') => return self.directive(word, rest),
                _ => return self.instruction(text, word, rest),
            }
            let after = rest[1..].trim_ascii_start();
            self.at.column = self.at.column.saturating_add((text.len() - after.len()) as u16);
            text = after;
        }
    }

    fn label(&mut self, name: &str) -> Step {
        let symbol = match name.parse::<u32>() {
            Ok(number) => {
                let symbol = self.numeric_label(number, true);
                *self.numeric_labels.entry(number).or_default() += 1;
                symbol
            }
            Err(_) => self.symbol(name),
        };
        self.claim(symbol, name)?;
        self.place_label(symbol);
        if self.module.target.info().default_wave == WaveSize::Wave32 && !name.starts_with(".L") {
            self.wave = self.waves.iter().find(|(kernel, _)| kernel == name).map_or(self.wave, |&(_, wave)| wave);
        }
        Ok(())
    }

    /// The next or the last label that is written as `number`.
    pub(super) fn numeric_label(&mut self, number: u32, is_ahead: bool) -> crate::ir::SymbolId {
        let count = self.numeric_labels.get(&number).copied().unwrap_or(0) + u32::from(is_ahead);
        self.symbol(&format!(".L{number}${count}"))
    }

    fn metadata_line(&mut self, line: &str) -> Step {
        if split_word(line.trim_start()).0 != ".end_amdgpu_metadata" {
            self.expander.metadata.iter_mut().for_each(|(_, text)| text.extend([line, "\n"]));
            return Ok(());
        }
        let (start, text) = self.expander.metadata.take().unwrap_or_default();
        match metadata::from_yaml(&text) {
            Ok(value) => metadata::merge(&mut self.module.metadata, value),
            Err((line, column, message)) => self.report(Location { line: start.line + line, column, ..start }, message),
        }
        Ok(())
    }
}
