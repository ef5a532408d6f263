//! A wave's frames: its calls, and the calls that are inlined in each.

use wavetank_check::Source;
use wavetank_engine::{Call, Wave};

use super::Program;
use crate::protocol::Frame;

/// One frame.
pub(crate) struct StackFrame<'a> {
    pub source: Option<&'a Source>,
    pub function: &'a str,
    /// The instruction that it is at.
    pub address: u64,
    /// The call that stands there, unless the wave itself does.
    pub call: Option<Call>,
    /// How many calls that have not been inlined led to it.
    pub call_depth: usize,
    /// How many inlined calls lie within it.
    pub level: usize,
}

pub(crate) fn is_same_line(a: &Source, b: &Source) -> bool {
    a.line == b.line && a.file == b.file && a.function == b.function
}

impl StackFrame<'_> {
    pub fn shown(&self) -> Frame {
        Frame { function: self.function.to_owned(), source: self.source.cloned(), address: self.address }
    }
}

impl Program {
    /// The frames of a wave that is at `address`, innermost first. There is at least one.
    pub(crate) fn frames(&self, wave: &Wave, address: u64) -> Vec<StackFrame<'_>> {
        let calls: Vec<_> = wave.call_stack().collect();
        let places = std::iter::once((address, None)).chain(calls.iter().map(|call| (call.site, Some(*call))));
        let mut frames = Vec::new();
        for ((address, call), call_depth) in places.zip((0..=calls.len()).rev()) {
            let function = self.routine_at(address).map_or("??", |routine| &routine.name);
            let outermost = StackFrame { source: None, function, address, call, call_depth, level: usize::MAX };
            let Some(instruction) = self.nearest_with_line(address) else {
                frames.push(outermost);
                continue;
            };
            for (source, &level) in instruction.lines.iter().zip(&instruction.levels) {
                let function = source.function.as_deref().unwrap_or(function);
                frames.push(StackFrame { source: Some(source), function, level, ..outermost });
            }
        }
        frames
    }

    /// The line of each frame that has one, outermost first. `None` at an instruction where a step by lines does not stop.
    pub(crate) fn lines_of(&self, wave: &Wave, address: u64) -> Option<Vec<&Source>> {
        self.instruction_at(address).filter(|own| !own.lines.is_empty() && !own.is_prologue && wave.exec() != 0)?;
        Some(self.frames(wave, address).iter().rev().filter_map(|frame| frame.source).collect())
    }
}
