//! The fast routine for data edges: a map from stretches of a buffer to their last writer and later readers.
//!
//! The stretches never overlap and leave no gap. An access first cuts the stretches at its two ends, so that it covers
//! whole ones. A read then joins the readers of each, and a write replaces them all with one stretch. So the map grows
//! only with the pattern of the latest accesses. [`plain`](crate::plain) checks every answer.

use std::{collections::BTreeMap, ops::Range};

use crate::{
    Access,
    capture::Index,
    ranges::{Run, expand},
};

/// A task, and how it used one buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Touch {
    pub task: Index,
    pub argument: Option<u16>,
    pub is_atomic: bool,
    pub is_conservative: bool,
}

impl Touch {
    pub fn new(task: Index, access: &Access) -> Self {
        Self { task, argument: access.argument, is_atomic: access.is_atomic, is_conservative: access.is_conservative }
    }
}

/// Read after write, write after read, and write after write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hazard {
    Raw,
    War,
    Waw,
}

impl Hazard {
    pub fn name(self) -> &'static str {
        ["raw", "war", "waw"][self as usize]
    }
}

/// The bytes that two tasks share, of which `start` is the first and `end` follows the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overlap {
    pub bytes: u64,
    pub start: u64,
    pub end: u64,
}

/// What a task's use of a buffer has to do with an earlier task's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conflict {
    pub earlier: Touch,
    pub hazard: Hazard,
    pub overlap: Overlap,
}

#[derive(Clone, Default)]
struct Stretch {
    end: u64,
    writer: Option<Touch>,
    readers: Vec<Touch>,
}

/// Its stretches cover all offsets.
pub struct Shadow(BTreeMap<u64, Stretch>);

impl Default for Shadow {
    fn default() -> Self {
        Self(BTreeMap::from([(0, Stretch { end: u64::MAX, ..Stretch::default() })]))
    }
}

fn note(conflicts: &mut Vec<Conflict>, earlier: Touch, hazard: Hazard, Range { start, end }: Range<u64>) {
    conflicts.push(Conflict { earlier, hazard, overlap: Overlap { bytes: end - start, start, end } });
}

impl Shadow {
    fn cut(&mut self, at: u64) {
        if let Some((&start, stretch)) = self.0.range_mut(..=at).next_back()
            && start < at
        {
            let rest = stretch.clone();
            stretch.end = at;
            self.0.insert(at, rest);
        }
    }

    fn cut_around(&mut self, range: &Range<u64>) -> &mut BTreeMap<u64, Stretch> {
        self.cut(range.start);
        self.cut(range.end);
        &mut self.0
    }

    /// The stretch that is exactly `range`. Programs touch the same ranges again and again, and this is one search.
    fn only_stretch(&mut self, range: &Range<u64>) -> Option<&mut Stretch> {
        self.0.get_mut(&range.start).filter(|stretch| stretch.end == range.end)
    }

    /// Applies a task's reads and then its writes, and replaces `conflicts` with theirs, by task and hazard.
    ///
    /// `thin` may remove readers that the new one stands for.
    pub fn apply(
        &mut self,
        touch: Touch,
        [reads, writes]: [&[Run]; 2],
        conflicts: &mut Vec<Conflict>,
        thin: impl Fn(&mut Vec<Touch>),
    ) {
        conflicts.clear();
        for range in expand(reads) {
            let mut read = |start: u64, stretch: &mut Stretch| {
                if let Some(writer) = stretch.writer {
                    note(conflicts, writer, Hazard::Raw, start..stretch.end);
                }
                thin(&mut stretch.readers);
                stretch.readers.push(touch);
            };
            match self.only_stretch(&range) {
                Some(stretch) => read(range.start, stretch),
                None => self.cut_around(&range).range_mut(range).for_each(|(&start, stretch)| read(start, stretch)),
            }
        }
        for range in expand(writes) {
            let mut write = |start: u64, stretch: &mut Stretch| {
                if let Some(writer) = stretch.writer.replace(touch) {
                    note(conflicts, writer, Hazard::Waw, start..stretch.end);
                }
                let others = stretch.readers.drain(..).filter(|reader| reader.task != touch.task);
                others.for_each(|reader| note(conflicts, reader, Hazard::War, start..stretch.end));
                stretch.end = range.end;
            };
            if let Some(stretch) = self.only_stretch(&range) {
                write(range.start, stretch);
                continue;
            }
            let is_merged = |&start: &u64, stretch: &mut Stretch| {
                write(start, stretch);
                start != range.start
            };
            self.cut_around(&range).extract_if(range.clone(), is_merged).for_each(drop);
        }
        conflicts.sort_by_key(|conflict| (conflict.earlier.task, conflict.hazard));
        conflicts.dedup_by(|next, kept| {
            let is_same = (next.earlier.task, next.hazard) == (kept.earlier.task, kept.hazard);
            if is_same {
                kept.overlap.bytes += next.overlap.bytes;
                kept.overlap.end = next.overlap.end;
            }
            is_same
        });
    }
}
