//! The commands on breakpoints and watchpoints.

use anyhow::{Context, Result};
use wavetank_debuggee::protocol::{Trigger, Use};

use super::Console;
use crate::breakpoints::trigger_at;

/// Splits `WHAT if CONDITION`.
fn with_condition(text: &str) -> (&str, Option<&str>) {
    text.split_once(" if ").map_or((text, None), |(what, condition)| (what.trim(), Some(condition)))
}

impl Console<'_> {
    pub(super) fn set_breakpoint(&mut self, text: &str, is_temporary: bool) -> Result<()> {
        let (place, condition) = with_condition(text);
        let file = self.session.frame().ok().and_then(|frame| frame.source).map(|source| source.file);
        let entry = self.session.breakpoints.add(place, trigger_at(place, file.as_deref())?, condition)?;
        entry.is_temporary = is_temporary;
        let line = format!("Breakpoint {} at {place}", entry.breakpoint.id);
        self.say(line);
        self.session.configure();
        Ok(())
    }

    pub(super) fn set_watchpoint(&mut self, text: &str, use_: Use) -> Result<()> {
        let (expression, condition) = with_condition(text);
        let watched = self.session.watchable(self.session.focus, expression)?;
        let size = watched.size;
        let id = self.session.breakpoints.add(expression, Trigger::Watch(watched, use_), condition)?.breakpoint.id;
        self.say(format!("Watchpoint {id}: {expression}, {size} bytes"));
        self.session.configure();
        Ok(())
    }

    /// The breakpoints that `text` numbers, or all.
    fn chosen(&mut self, text: &str) -> Result<Vec<u32>> {
        let breakpoints = &mut self.session.breakpoints;
        if text.is_empty() {
            return Ok(breakpoints.entries.iter().map(|entry| entry.breakpoint.id).collect());
        }
        let known = |word: &str| {
            let id = word.parse().ok().with_context(|| format!("`{word}` is not the number of a breakpoint"))?;
            breakpoints.get(id).map(|_| id)
        };
        text.split_whitespace().map(known).collect()
    }

    pub(super) fn set_condition(&mut self, text: &str) -> Result<()> {
        let (number, condition) = text.split_once(' ').unwrap_or((text, ""));
        let id = number.parse().ok().context("give the number of a breakpoint, and then its condition")?;
        self.session.breakpoints.set_condition(id, condition)?;
        self.session.configure();
        Ok(())
    }

    pub(super) fn delete(&mut self, text: &str) -> Result<()> {
        let ids = self.chosen(text)?;
        self.session.breakpoints.entries.retain(|entry| !ids.contains(&entry.breakpoint.id));
        self.session.configure();
        Ok(())
    }

    pub(super) fn enable(&mut self, text: &str, is_enabled: bool) -> Result<()> {
        for id in self.chosen(text)? {
            self.session.breakpoints.get(id)?.is_enabled = is_enabled;
        }
        self.session.configure();
        Ok(())
    }

    pub(super) fn list_breakpoints(&mut self) -> Result<()> {
        if self.session.breakpoints.entries.is_empty() {
            self.say("There are no breakpoints or watchpoints.");
        }
        for entry in &self.session.breakpoints.entries {
            let kind = match entry.breakpoint.trigger {
                Trigger::Watch(_, Use::Write) => "watch",
                Trigger::Watch(_, Use::Read) => "rwatch",
                Trigger::Watch(_, Use::Any) => "awatch",
                _ if entry.is_temporary => "tbreak",
                _ => "break",
            };
            let condition = entry.breakpoint.condition.as_ref().map(|text| format!(" if {text}")).unwrap_or_default();
            let state = match (entry.is_enabled, entry.is_bound) {
                (false, _) => "disabled".to_owned(),
                (true, false) => "no code yet".to_owned(),
                (true, true) => format!("hits: {}", entry.hits),
            };
            self.state.said.push(format!("{:<3} {kind} {}{condition}  ({state})", entry.breakpoint.id, entry.text));
        }
        Ok(())
    }
}
