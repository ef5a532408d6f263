//! What went wrong, and where.

use std::fmt::{self, Write};

use crate::ir::{Location, Source};

/// The most problems that are shown. Past the first few, most follow from those.
const MOST_SHOWN: usize = 1000;

/// One thing that is wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Its place in one of the module's sources, if it has one.
    pub at: Option<Location>,
    /// What is wrong.
    pub message: String,
}

/// One or more problems, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(pub Vec<Problem>);

/// The result of most things here.
pub type Result<T = ()> = std::result::Result<T, Error>;

impl Error {
    /// A problem with no place of its own.
    pub fn new(message: impl ToString) -> Self {
        Self(vec![Problem { at: None, message: message.to_string() }])
    }

    /// A problem at a place in the sources.
    pub fn at(at: Location, message: impl ToString) -> Self {
        Self(vec![Problem { at: Some(at), message: message.to_string() }])
    }

    /// Fails if there are any `problems`.
    pub fn unless_empty(problems: Vec<Problem>) -> Result {
        if problems.is_empty() { Ok(()) } else { Err(Self(problems)) }
    }

    /// Puts `context` before each message.
    pub fn within(mut self, context: impl fmt::Display) -> Self {
        self.0.iter_mut().for_each(|problem| problem.message = format!("{context}: {}", problem.message));
        self
    }

    /// Turns places into text, which can outlive `sources`.
    pub fn explained(mut self, sources: &[Source]) -> Self {
        let lines: Vec<Vec<&str>> = sources.iter().map(|source| source.text.lines().collect()).collect();
        for problem in self.0.iter_mut().take(MOST_SHOWN) {
            let Some(at) = problem.at.take() else { continue };
            let Some(source) = sources.get(usize::from(at.file)) else { continue };
            let line = lines[usize::from(at.file)].get((at.line as usize).wrapping_sub(1));
            problem.message = match line {
                Some(line) => quote(&source.name, at, line, &problem.message),
                None => format!("{}: {}", source.describe(at), problem.message),
            };
        }
        self
    }
}

/// `file:line:column: message`, then the line with a mark under the column.
pub fn quote(file: &str, at: Location, line: &str, message: &str) -> String {
    let mut text = format!("{file}:{}:{}: {message}", at.line, at.column);
    if line.len() < 1000 {
        let before = line.char_indices().take_while(|&(offset, _)| offset + 1 < usize::from(at.column));
        let indent: String = before.map(|(_, letter)| if letter == '\t' { '\t' } else { ' ' }).collect();
        let _ = write!(text, "\n{}\n{indent}^", line.trim_end());
    }
    text
}

/// A clause that names the `known` words that are near `word`, or nothing if none is.
pub fn suggestion<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> String {
    let mut near: Vec<(usize, &str)> = known
        .map(|name| (strsim::damerau_levenshtein(word, name), name))
        .filter(|&(distance, name)| distance <= (word.len() / 4).max(2) || word.len() > 3 && name.contains(word))
        .collect();
    near.sort_unstable();
    let names: Vec<String> = near.iter().take(3).map(|(_, name)| format!("`{name}`")).collect();
    if names.is_empty() { String::new() } else { format!("; did you mean {}?", names.join(" or ")) }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, problem) in self.0.iter().take(MOST_SHOWN).enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { "\n" }, problem.message)?;
        }
        match self.0.len().saturating_sub(MOST_SHOWN) {
            0 => Ok(()),
            more => write!(f, "\nand {more} more"),
        }
    }
}

impl std::error::Error for Error {}

impl From<wavetank_object::Error> for Error {
    fn from(error: wavetank_object::Error) -> Self {
        Self::new(error)
    }
}
