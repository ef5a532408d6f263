//! The user's breakpoints and watchpoints.

use anyhow::{Context, Result, anyhow, ensure};
use wavetank_debuggee::{
    check_syntax,
    protocol::{Breakpoint, Trigger},
};

pub(crate) struct Entry {
    pub breakpoint: Breakpoint,
    /// What the user wrote.
    pub text: String,
    pub is_enabled: bool,
    /// It is deleted when it hits.
    pub is_temporary: bool,
    /// Some kernel has had code for it.
    pub is_bound: bool,
    pub hits: u64,
}

#[derive(Default)]
pub(crate) struct Breakpoints {
    pub entries: Vec<Entry>,
    last_id: u32,
}

fn number(text: &str) -> Result<u64> {
    let parsed = text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16));
    parsed.map_err(|_| anyhow!("`{text}` is not a number"))
}

/// `FILE:LINE`, a line of `current_file`, `FUNCTION`, `*FUNCTION+OFFSET` or `*ADDRESS`.
pub(crate) fn trigger_at(place: &str, current_file: Option<&str>) -> Result<Trigger> {
    let starts_with_digit = |text: &str| text.starts_with(|letter: char| letter.is_ascii_digit());
    let line_of =
        |text: &str| text.parse().ok().filter(|&line| line > 0).with_context(|| format!("`{text}` is not a line"));
    ensure!(!place.is_empty(), "give a place: FILE:LINE, a kernel or a function, or *KERNEL+OFFSET");
    let instruction = place.strip_prefix('*').map(str::trim).filter(|rest| !rest.is_empty());
    Ok(match (instruction, place.rsplit_once('+'), place.rsplit_once(':')) {
        (Some(address), ..) if starts_with_digit(address) => Trigger::Address(number(address)?),
        (_, Some((function, offset)), _) if starts_with_digit(offset.trim()) && !offset.contains(':') => {
            Trigger::Instruction {
                function: function.trim_start_matches('*').trim().to_owned(),
                offset: number(offset.trim())?,
            }
        }
        (Some(function), ..) if !function.contains('*') => {
            Trigger::Instruction { function: function.to_owned(), offset: 0 }
        }
        (.., Some((file, line))) if starts_with_digit(line) => {
            Trigger::Line { file: file.trim_start_matches("./").to_owned(), line: line_of(line)? }
        }
        _ if starts_with_digit(place) => Trigger::Line {
            file: current_file.context("give the file too, as in FILE:LINE")?.to_owned(),
            line: line_of(place)?,
        },
        _ => Trigger::Function(place.to_owned()),
    })
}

fn checked(condition: Option<&str>) -> Result<Option<String>> {
    let condition = condition.map(str::trim).filter(|text| !text.is_empty());
    condition.map(check_syntax).transpose().map_err(|problem| anyhow!(problem))?;
    Ok(condition.map(str::to_owned))
}

impl Breakpoints {
    pub fn add(&mut self, text: &str, trigger: Trigger, condition: Option<&str>) -> Result<&mut Entry> {
        let condition = checked(condition)?;
        self.last_id += 1;
        let is_bound = matches!(trigger, Trigger::Watch(..));
        let breakpoint = Breakpoint { id: self.last_id, trigger, condition };
        Ok(self.entries.push_mut(Entry {
            breakpoint,
            text: text.to_owned(),
            is_enabled: true,
            is_temporary: false,
            is_bound,
            hits: 0,
        }))
    }

    pub fn get(&mut self, id: u32) -> Result<&mut Entry> {
        self.entries
            .iter_mut()
            .find(|entry| entry.breakpoint.id == id)
            .with_context(|| format!("there is no breakpoint {id}"))
    }

    pub fn set_condition(&mut self, id: u32, condition: &str) -> Result<()> {
        self.get(id)?.breakpoint.condition = checked(Some(condition))?;
        Ok(())
    }

    pub fn enabled(&self) -> Vec<Breakpoint> {
        self.entries.iter().filter(|entry| entry.is_enabled).map(|entry| entry.breakpoint.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_are_written_as_in_gdb() {
        let line = |file: &str, line| Trigger::Line { file: file.into(), line };
        let instruction = |function: &str, offset| Trigger::Instruction { function: function.into(), offset };
        let cases = [
            ("./c++/add.py:12", line("c++/add.py", 12)),
            ("a+1.hip:3", line("a+1.hip", 3)),
            ("7", line("here.hip", 7)),
            ("ops::scale", Trigger::Function("ops::scale".into())),
            ("*", Trigger::Function("*".into())),
            ("*gemm*", Trigger::Function("*gemm*".into())),
            ("*scale", instruction("scale", 0)),
            ("*scale + 0x1c", instruction("scale", 28)),
            ("scale+8", instruction("scale", 8)),
            ("*0x100", Trigger::Address(256)),
        ];
        for (text, trigger) in cases {
            assert_eq!(trigger_at(text, Some("here.hip")).unwrap(), trigger, "{text}");
        }
        assert!(["", "a.py:0", "a.py:1x", "*0xg"].iter().all(|text| trigger_at(text, None).is_err()));
    }
}
