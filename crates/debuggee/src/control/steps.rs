//! Where a step of one wave ends.

use wavetank_check::Source;

use crate::{Program, Result, code::is_same_line, history::Moment, protocol::Distance, values::Scope};

/// A test of the instructions that the wave comes to.
#[derive(Clone)]
pub(crate) enum Arrival {
    /// Any that is within so many calls.
    Instruction { most_calls: usize },
    /// One that starts another line than those of `from`, in one of its outermost `most_frames` frames.
    Line {
        /// Outermost first.
        from: Vec<Source>,
        most_frames: usize,
        /// With fewer calls than this, the wave has returned, and the middle of a line will do.
        calls: usize,
    },
    /// One outside the last of these frames.
    Outside { frames: Vec<Source> },
}

fn starts_with(lines: &[&Source], start: &[Source]) -> bool {
    lines.len() >= start.len() && lines.iter().zip(start).all(|(own, other)| is_same_line(own, other))
}

impl Arrival {
    /// For a step of the frame that `scope` has chosen. `None` if it is out of the kernel.
    pub fn of(scope: &Scope, distance: Distance) -> Result<Option<Self>> {
        let frames = scope.frames()?;
        let own = scope.own_frame()?;
        let lines_from = |first: usize| -> Vec<_> {
            frames[first..].iter().rev().filter_map(|frame| frame.source.cloned()).collect()
        };
        let has_lines = scope.subject.program.has_lines();
        Ok(Some(match distance {
            Distance::Step if has_lines => {
                Self::Line { from: lines_from(0), most_frames: usize::MAX, calls: frames[0].call_depth }
            }
            Distance::Next if has_lines => {
                let from = lines_from(scope.frame);
                Self::Line { most_frames: from.len().max(1), from, calls: own.call_depth }
            }
            Distance::Next | Distance::NextInstruction => Self::Instruction { most_calls: own.call_depth },
            Distance::Finish => match frames.get(scope.frame + 1) {
                None => return Ok(None),
                Some(caller) if caller.call_depth < own.call_depth => {
                    Self::Instruction { most_calls: caller.call_depth }
                }
                Some(_) => Self::Outside { frames: lines_from(scope.frame) },
            },
            _ => Self::Instruction { most_calls: usize::MAX },
        }))
    }

    /// The same step backwards. As in gdb, from the middle of a line it goes to the start of that.
    pub fn reversed(self, scope: &Scope) -> Self {
        let Self::Line { from, most_frames, .. } = self else { return self };
        let is_at_start =
            scope.subject.program.instruction_at(scope.address).is_some_and(|own| !own.new_lines().is_empty());
        Self::Line { from: if is_at_start { from } else { Vec::new() }, most_frames, calls: 0 }
    }

    pub fn is_met(&self, program: &Program, moment: &Moment) -> bool {
        let lines = || program.lines_of(moment.wave, moment.site.address);
        match self {
            Self::Instruction { most_calls } => moment.wave.call_stack().count() <= *most_calls,
            Self::Line { from, most_frames, calls } => lines().is_some_and(|lines| {
                let started = program.instruction_at(moment.site.address).map_or(0, |own| own.new_lines().len());
                let is_start = started > 0 && lines.len() - started < *most_frames;
                let counted = &lines[..lines.len().min(*most_frames)];
                let is_other = counted.len() != from.len() || !starts_with(counted, from);
                is_start && is_other || moment.wave.call_stack().count() < *calls
            }),
            Self::Outside { frames } => lines().is_some_and(|lines| {
                let callers = &frames[..frames.len().saturating_sub(1)];
                lines.len() < frames.len() || !starts_with(&lines, callers)
            }),
        }
    }
}
