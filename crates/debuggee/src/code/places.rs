//! The instructions at which a breakpoint stops.

use std::path::Path;

use rustc_hash::FxHashMap;
use wavetank_check::Source;
use wavetank_system::lock;
use wildmatch::WildMatch;

use super::{
    program::{Instruction, Program, Routine},
    visits::visit_starts,
};
use crate::protocol::Trigger;

/// The guest addresses at which a breakpoint stops in one kernel, and their line if it names one.
pub(super) type Places = (Vec<u64>, Option<u32>);

/// Whether `pattern` matches a function's whole name, its symbol, or its name with no types.
fn is_named(pattern: &str, name: &str, symbol: &str) -> bool {
    let bare = name.split(['(', '<']).next().and_then(|head| head.rsplit(' ').next()).unwrap_or_default();
    let unqualified = bare.rsplit("::").next().unwrap_or_default();
    let pattern = WildMatch::new(pattern);
    [name, symbol, bare, unqualified].into_iter().any(|name| pattern.matches(name))
}

/// Whether the user means the file that the compiler has recorded, by giving the end of its path or another way to it.
fn is_file(given: &str, recorded: &str) -> bool {
    let real = |path: &str| Path::new(path).canonicalize().ok();
    Path::new(recorded).ends_with(given) || real(given).is_some_and(|given| Some(given) == real(recorded))
}

impl Program {
    pub(crate) fn is_kernel_named(&self, pattern: &str) -> bool {
        is_named(pattern, &self.name, self.symbol())
    }

    /// `line` if it has code here. Otherwise the next that has, if it lies within a function that does.
    fn line_with_code(&self, file: &str, line: u32) -> Option<Source> {
        let mut is_meant: FxHashMap<&str, bool> = FxHashMap::default();
        let instructions = self.reachable().iter().flat_map(|routine| self.instructions(routine));
        let lines = instructions.flat_map(|own| own.lines.iter().map(move |source| (own.is_prologue, source)));
        let lines: Vec<_> = lines
            .filter(|(_, source)| *is_meant.entry(&source.file).or_insert_with(|| is_file(file, &source.file)))
            .collect();
        let later = lines.iter().filter(|(is_prologue, source)| !is_prologue && source.line >= line);
        let (_, next) = later.min_by_key(|(_, source)| source.line)?;
        let is_within = lines.iter().any(|(_, source)| source.line <= line && source.function == next.function);
        is_within.then(|| (*next).clone())
    }

    fn function_starts(&self, routine: &Routine, pattern: &str) -> Vec<u64> {
        let instructions = self.instructions(routine);
        if is_named(pattern, &routine.name, &routine.symbol) {
            return instructions.iter().find(|own| !own.is_prologue).map(|own| own.address).into_iter().collect();
        }
        // A call is told from another by the lines that lead to it.
        let calls = |instruction: &'_ Instruction| {
            let is_meant = |&index: &usize| {
                instruction.lines[index].function.as_deref().is_some_and(|name| is_named(pattern, name, name))
            };
            let inlined = (0..instruction.lines.len().saturating_sub(1)).filter(is_meant);
            inlined
                .map(|index| {
                    instruction.lines[index + 1..].iter().map(|source| (source.line, source.column)).collect::<Vec<_>>()
                })
                .collect()
        };
        let starts = instructions.iter().zip(visit_starts(instructions, calls));
        starts.filter(|(_, start)| start.is_some()).map(|(instruction, _)| instruction.address).collect()
    }

    /// [`places`](Self::places), which is worked out once, so that later launches pay little.
    pub(crate) fn known_places(&self, trigger: &Trigger) -> Places {
        lock(&self.places).entry(trigger.clone()).or_insert_with(|| self.places(trigger)).clone()
    }

    fn places(&self, trigger: &Trigger) -> Places {
        let routines = || self.reachable().iter();
        let is_instruction = |address: &u64| self.instruction_at(*address).is_some();
        let addresses = match trigger {
            Trigger::Line { file, line } => {
                let Some(found) = self.line_with_code(file, *line) else { return (Vec::new(), None) };
                let starts_line = |instruction: &&Instruction| {
                    instruction.new_lines().iter().any(|source| source.line == found.line && source.file == found.file)
                };
                let addresses = routines()
                    .flat_map(|routine| self.instructions(routine))
                    .filter(starts_line)
                    .map(|own| own.address);
                return (addresses.collect(), Some(found.line));
            }
            // Such a pattern is for the kernel, not for all that it calls.
            Trigger::Function(pattern) if self.is_kernel_named(pattern) => {
                self.function_starts(&self.reachable()[0], pattern)
            }
            Trigger::Function(pattern) => {
                routines().flat_map(|routine| self.function_starts(routine, pattern)).collect()
            }
            Trigger::Instruction { function, offset } => {
                let named = routines().filter(|routine| is_named(function, &routine.name, &routine.symbol));
                let at_offset = |routine: &Routine| match offset {
                    0 => self.instructions(routine).first().map(|first| first.address),
                    _ => routine.range.start.checked_add(*offset).filter(|address| routine.range.contains(address)),
                };
                named.filter_map(at_offset).filter(is_instruction).collect()
            }
            Trigger::Address(address) => Some(*address).filter(is_instruction).into_iter().collect(),
            Trigger::Watch(..) => Vec::new(),
        };
        (addresses, None)
    }
}
