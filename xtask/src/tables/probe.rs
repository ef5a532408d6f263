//! The questions that the sweep asks of LLVM, and its answers taken apart.

use std::{cell::RefCell, collections::HashMap};

use anyhow::Result;
use wavetank_isa::{
    Encoding,
    layout::{self, Family, Format},
};

use crate::llvm::{Answer, Machine};

/// Follows every probe that has no literal of its own. It is an `s_nop` if the instruction does not take it as its literal.
pub const LITERAL: u32 = 0xbf80_1234;

/// An instruction as LLVM prints it.
#[derive(PartialEq)]
pub struct Listing {
    pub mnemonic: String,
    pub operands: Vec<String>,
    pub modifiers: Vec<String>,
}

/// The question has been noted, and will have its answer after [`Oracle::flush`].
pub struct Pending;

/// Answers questions about one format, in batches.
pub struct Oracle {
    pub machine: Machine,
    pub format: &'static Format,
    answers: HashMap<u128, Option<Listing>>,
    questions: RefCell<Vec<u128>>,
}

/// Splits at each `separator` that is not inside brackets.
fn split_outside(text: &str, separator: char) -> Vec<String> {
    let mut depth = 0;
    let parts = text.split(|letter| {
        depth += i32::from(matches!(letter, '(' | '[')) - i32::from(matches!(letter, ')' | ']'));
        depth == 0 && letter == separator
    });
    parts.map(str::trim).filter(|part| !part.is_empty()).map(str::to_owned).collect()
}

impl Oracle {
    pub fn new(machine: Machine, format: &'static Format) -> Self {
        Self { machine, format, answers: HashMap::new(), questions: RefCell::default() }
    }

    /// The listing of each word, where it is valid.
    pub fn ask(&self, words: impl IntoIterator<Item = u128>) -> Result<Vec<Option<&Listing>>, Pending> {
        let answers: Vec<_> = words.into_iter().map(|word| self.answers.get(&word).ok_or(word)).collect();
        self.questions.borrow_mut().extend(answers.iter().filter_map(|answer| answer.err()));
        answers.into_iter().map(|answer| answer.map(Option::as_ref).map_err(|_| Pending)).collect()
    }

    /// Puts the questions that have been noted to LLVM.
    pub fn flush(&mut self) -> Result<()> {
        let mut words = self.questions.take();
        words.sort_unstable();
        words.dedup();
        for (&word, answer) in words.iter().zip(self.disassemble(&words, false)?) {
            self.answers.insert(word, answer.and_then(|answer| self.listing(&answer.text)));
        }
        Ok(())
    }

    pub fn disassemble(&self, words: &[u128], encode: bool) -> Result<Vec<Option<Answer>>> {
        let length = 4 * usize::from(self.format.dwords);
        let upper_bytes = if layout::family(self.machine.target) == Family::Gfx125 { 4 } else { 0 };
        let bytes = |word: &u128| {
            let literal = word.checked_shr(8 * length as u32).filter(|&own| own != 0).map_or(LITERAL, |own| own as u32);
            [&word.to_le_bytes()[..length], &literal.to_le_bytes(), &LITERAL.to_le_bytes()[..upper_bytes]].concat()
        };
        self.machine.disassemble(&words.iter().map(bytes).collect::<Vec<_>>(), encode)
    }

    pub fn listing(&self, text: &str) -> Option<Listing> {
        let text = match self.format.encoding {
            Encoding::DualX => text.split_once(" :: ")?.0,
            Encoding::DualY => text.split_once(" :: ")?.1,
            _ => text,
        };
        let (mnemonic, rest) = text.split_once(' ').unwrap_or((text, ""));
        let (mut operands, mut modifiers) = (split_outside(rest, ','), Vec::new());
        if self.format.encoding != Encoding::Scalar
            && let Some(last) = operands.pop()
        {
            modifiers = split_outside(&last, ' ');
            if !self.format.modifiers.iter().any(|modifier| modifier.answers_to(self.machine.target, &modifiers[0])) {
                operands.push(modifiers.remove(0));
            }
        }
        Some(Listing { mnemonic: mnemonic.to_owned(), operands, modifiers })
    }
}

/// A register operand as it is printed: its file's letter, its first register and its width.
pub fn register(text: &str) -> Option<(char, u16, u16)> {
    let file = text.chars().next().filter(|file| "vas".contains(*file))?;
    let numbers = text[1..].trim_matches(['[', ']', '.', 'l', 'h']);
    let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
    let (first, last): (u16, u16) = (first.parse().ok()?, last.parse().ok()?);
    Some((file, first, last - first + 1))
}
