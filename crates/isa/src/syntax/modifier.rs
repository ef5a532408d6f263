//! The notations of modifiers.

use std::fmt::{self, Write};

use super::{
    at_most, integer, packed_list, permute, position, symbol_name, symbol_number, write_decimal, write_hex, write_list,
};
use crate::{
    layout::{Access, Modifier, Syntax},
    table::symbols,
    target::Target,
};

const OMODS: [&str; 4] = ["mul:1", "mul:2", "mul:4", "div:2"];
const SELECTS: [&str; 7] = ["BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD"];
const UNUSED: [&str; 3] = ["UNUSED_PAD", "UNUSED_SEXT", "UNUSED_PRESERVE"];
const SCOPES: [&str; 4] = ["SCOPE_CU", "SCOPE_SE", "SCOPE_DEV", "SCOPE_SYS"];

/// The name of each temporal hint at `scope`.
fn hints(access: Access, scope: u32) -> [&'static str; 8] {
    macro_rules! names {
        ($prefix:literal: $($name:literal)*; $last:literal) => { [$(concat!($prefix, $name),)* $last] };
    }
    match (access, scope) {
        (Access::Load, 3) => names!("TH_LOAD_": "RT" "NT" "HT" "BYPASS" "NT_RT" "RT_NT" "NT_HT"; "0x7"),
        (Access::Load, _) => names!("TH_LOAD_": "RT" "NT" "HT" "LU" "NT_RT" "RT_NT" "NT_HT"; "0x7"),
        (Access::Store, 3) => names!("TH_STORE_": "RT" "NT" "HT" "BYPASS" "NT_RT" "RT_NT" "NT_HT"; "TH_STORE_NT_WB"),
        (Access::Store, _) => names!("TH_STORE_": "RT" "NT" "HT" "WB" "NT_RT" "RT_NT" "NT_HT"; "TH_STORE_NT_WB"),
        (Access::Atomic, 0 | 1) => {
            names!("TH_ATOMIC_": "RT" "RETURN" "NT" "NT_RETURN" "0x4" "0x5" "0x6"; "TH_ATOMIC_0x7")
        }
        (Access::Atomic, _) => {
            names!("TH_ATOMIC_": "RT" "RETURN" "NT" "NT_RETURN"
                "CASCADE_RT" "CASCADE_RT" "CASCADE_NT"; "TH_ATOMIC_CASCADE_NT")
        }
    }
}

impl Modifier {
    /// Whether `value` has a meaning.
    #[inline]
    pub(crate) fn accepts(&self, target: Target, value: i32) -> bool {
        match self.syntax {
            Syntax::Select => (value as usize) < SELECTS.len(),
            Syntax::Unused => (value as usize) < UNUSED.len(),
            Syntax::Choice(names) => (value as usize) < names.len(),
            Syntax::DppCtrl => permute::is_control(target.info().family, value),
            Syntax::Dpp8Fetch => matches!(value, 0 | 1),
            Syntax::Positional(immediate) => immediate.accepts(value),
            _ => true,
        }
    }

    /// The bit that entry `index` of a list stands for.
    fn list_bit(&self, index: u8, entries: u8) -> u8 {
        if self.syntax == Syntax::ListWithResult && index + 1 == entries { 3 } else { index }
    }

    /// Whether it is written at all when it is `value`.
    #[inline]
    pub(super) fn is_written(&self, value: i32, entries: u8) -> bool {
        match self.syntax {
            Syntax::Hidden => false,
            Syntax::Mask | Syntax::Select | Syntax::Unused | Syntax::DppCtrl | Syntax::Dpp8 | Syntax::ScalarOffset => {
                true
            }
            Syntax::Positional(immediate) => value != 0 || immediate != crate::layout::Immediate::Optional,
            Syntax::List | Syntax::ListOfOnes | Syntax::ListWithResult => {
                (0..entries).any(|index| (value ^ self.default()) >> self.list_bit(index, entries) & 1 != 0)
            }
            _ => value != self.default(),
        }
    }

    /// Writes its value in `word`, which must be one that it accepts.
    pub(super) fn write(&self, out: &mut impl Write, target: Target, word: u128, entries: u8) -> fmt::Result {
        let value = self.get(word);
        let name = |names: &[&'static str]| names.get(value as usize).copied().unwrap_or("?");
        match self.syntax {
            Syntax::Flag => return out.write_str(self.keyword),
            Syntax::Omod => return out.write_str(name(&OMODS)),
            Syntax::DppCtrl => return permute::write_control(out, target.info().family, value),
            Syntax::Positional(immediate) => return immediate.write(out, target, value),
            _ => out.write_str(self.keyword).and_then(|()| out.write_char(':'))?,
        }
        match self.syntax {
            Syntax::Mask | Syntax::ScalarOffset => write_hex(out, value),
            Syntax::TruthTable if value > 10 => write_hex(out, value),
            Syntax::List | Syntax::ListOfOnes | Syntax::ListWithResult => {
                write_list(out, (0..entries).map(|index| value >> self.list_bit(index, entries) & 1))
            }
            Syntax::Dpp8 => write_list(out, (0..8).map(|lane| value >> (3 * lane) & 7)),
            Syntax::Select => out.write_str(name(&SELECTS)),
            Syntax::Unused => out.write_str(name(&UNUSED)),
            Syntax::Choice(names) => out.write_str(name(names)),
            Syntax::Scope => out.write_str(name(&SCOPES)),
            Syntax::Hint(access, scope) => out.write_str(name(&hints(access, scope.get(word)))),
            Syntax::Swizzle => permute::write_swizzle(out, value),
            Syntax::BufferFormat => match symbol_name(symbols(target).format, value) {
                Some(name) => out.write_str(name),
                None => write_decimal(out, value),
            },
            _ => write_decimal(out, value),
        }
    }

    /// Its text in `word`, which is empty where it is left out. The table sweep compares this with LLVM's.
    pub fn text(&self, target: Target, word: u128, entries: u8) -> String {
        let mut text = String::new();
        if self.is_written(self.get(word), entries) {
            // Writing to a string cannot fail.
            let _ = self.write(&mut text, target, word, entries);
        }
        text
    }

    /// Whether `token`, such as `offset:4`, is meant for this modifier.
    pub fn answers_to(&self, target: Target, token: &str) -> bool {
        let keyword = token.split_once(':').map_or(token, |(keyword, _)| keyword);
        match self.syntax {
            Syntax::Hidden | Syntax::Positional(_) => false,
            Syntax::Omod => matches!(keyword, "mul" | "div"),
            Syntax::DppCtrl => permute::is_control_keyword(target.info().family, keyword),
            _ => keyword == self.keyword,
        }
    }

    /// The value that `token` gives it.
    pub(super) fn read(&self, target: Target, token: &str, entries: u8) -> Option<i32> {
        let (keyword, argument) = token.split_once(':').map_or((token, None), |(keyword, text)| (keyword, Some(text)));
        let number = || integer(argument?)?.try_into().ok();
        match self.syntax {
            Syntax::Flag => argument.is_none().then_some(1),
            Syntax::Omod => position(&OMODS, token).or((token == "div:1").then_some(0)),
            Syntax::DppCtrl => permute::read_control(target.info().family, keyword, argument),
            Syntax::List | Syntax::ListOfOnes | Syntax::ListWithResult => {
                let (list, count) = packed_list(argument?, 1)
                    .filter(|&(list, count)| list >> entries == 0 || count <= entries.into())?;
                let given =
                    (0..entries.min(count as u8)).map(|index| (list >> index & 1) << self.list_bit(index, entries));
                Some(given.sum())
            }
            Syntax::Dpp8 => packed_list(argument?, 3).filter(|&(_, count)| count == 8).map(|(list, _)| list),
            Syntax::Select => position(&SELECTS, argument?),
            Syntax::Unused => position(&UNUSED, argument?),
            Syntax::Choice(names) => position(names, argument?),
            Syntax::Scope => position(&SCOPES, argument?),
            Syntax::Hint(access, _) => [0, 3].into_iter().find_map(|scope| position(&hints(access, scope), argument?)),
            Syntax::Swizzle => permute::read_swizzle(argument?).or_else(number),
            Syntax::BufferFormat => symbol_number(symbols(target).format, argument?).or_else(number),
            // For historical reasons, LLVM reads DPP's `bound_ctrl:0` as setting the bit.
            Syntax::Decimal if self.name == "bound_ctrl" => at_most(argument?, 1).map(|_| 1),
            _ => number(),
        }
    }
}
