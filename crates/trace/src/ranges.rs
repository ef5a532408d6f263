//! Sets of bytes, kept as evenly spaced runs.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The most separate ranges that a task's reads, or its writes, of one buffer keep.
pub(crate) const MOST_RANGES: usize = 1 << 20;

/// `count` ranges of `length` bytes, `stride` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Run {
    start: u64,
    length: u64,
    stride: u64,
    count: u32,
}

pub(crate) fn expand(runs: &[Run]) -> impl Iterator<Item = Range<u64>> {
    runs.iter().flat_map(|run| {
        (0..run.count.into()).map(|index: u64| run.start + index * run.stride).map(|start| start..start + run.length)
    })
}

/// How many bytes there are, and the range from the first to the last.
pub(crate) fn extent(runs: &[Run]) -> Option<(u64, Range<u64>)> {
    let first = runs.first()?;
    let last = runs.last()?;
    let bytes = runs.iter().map(|run| run.length * u64::from(run.count)).sum();
    Some((bytes, first.start..last.start + u64::from(last.count - 1) * last.stride + last.length))
}

/// Ranges that are in order and do not overlap.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranges(pub(crate) Vec<Run>);

impl Ranges {
    /// How many bytes they hold.
    pub fn bytes(&self) -> u64 {
        extent(&self.0).map_or(0, |(bytes, _)| bytes)
    }

    /// Each of them.
    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        expand(&self.0)
    }

    /// Whether they are what they should be, within `size` bytes. Those from a file may be anything.
    pub(crate) fn is_valid(&self, size: u64) -> bool {
        let end = self.0.iter().try_fold(0, |end, &Run { start, length, stride, count }| {
            let last = u64::from(count.checked_sub(1)?).checked_mul(stride)?.checked_add(start)?;
            (start >= end && length > 0 && (count == 1 || stride >= length)).then_some(last.checked_add(length)?)
        });
        end.is_some_and(|end| end <= size) && self.0.iter().map(|run| run.count as usize).sum::<usize>() <= MOST_RANGES
    }
}

/// Collects ranges in bounded memory: when there are too many, it closes the smallest gaps.
#[derive(Clone, Debug, Default)]
pub struct RangesBuilder {
    ranges: Vec<Range<u64>>,
    /// Gaps up to this size are closed.
    slack: u64,
}

impl RangesBuilder {
    /// Adds a range, in any order.
    pub fn add(&mut self, range: Range<u64>) {
        match self.ranges.last_mut() {
            _ if range.is_empty() => {}
            Some(last) if (last.start..=last.end + self.slack).contains(&range.start) => {
                last.end = last.end.max(range.end)
            }
            _ => self.ranges.push(range),
        }
        if self.ranges.len() == 2 * MOST_RANGES {
            self.compact();
        }
    }

    fn compact(&mut self) {
        self.ranges.sort_by_key(|range| range.start);
        loop {
            self.ranges.dedup_by(|next, kept| {
                let joins = next.start <= kept.end + self.slack;
                if joins {
                    kept.end = kept.end.max(next.end);
                }
                joins
            });
            if self.ranges.len() <= MOST_RANGES {
                return;
            }
            self.slack = (2 * self.slack).max(1);
        }
    }

    /// The ranges, and whether gaps had to be closed.
    pub fn finish(mut self) -> (Ranges, bool) {
        self.compact();
        let mut runs: Vec<Run> = Vec::new();
        for Range { start, end } in self.ranges {
            match runs.last_mut() {
                Some(run) if run.length == end - start && run.count == 1 => {
                    run.stride = start - run.start;
                    run.count = 2;
                }
                Some(run) if run.length == end - start && run.start + u64::from(run.count) * run.stride == start => {
                    run.count += 1
                }
                _ => runs.push(Run { start, length: end - start, stride: 0, count: 1 }),
            }
        }
        (Ranges(runs), self.slack > 0)
    }
}

impl FromIterator<Range<u64>> for RangesBuilder {
    fn from_iter<T: IntoIterator<Item = Range<u64>>>(ranges: T) -> Self {
        let mut builder = Self::default();
        ranges.into_iter().for_each(|range| builder.add(range));
        builder
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_sorted_joined_and_strided() {
        let (ranges, is_coarse) = RangesBuilder::from_iter([16..20, 0..3, 8..12, 2..4, 30..31]).finish();
        assert_eq!(expand(&ranges.0).collect::<Vec<_>>(), [0..4, 8..12, 16..20, 30..31]);
        assert_eq!((ranges.0.len(), is_coarse, extent(&ranges.0)), (2, false, Some((13, 0..31))));
        assert!(ranges.is_valid(31) && !ranges.is_valid(30));
    }

    #[test]
    fn too_many_ranges_lose_their_smallest_gaps_and_say_so() {
        let pairs =
            |count| (0..count).flat_map(|pair: u64| [100 * pair..100 * pair + 1, 100 * pair + 3..100 * pair + 4]);
        let half = MOST_RANGES as u64 / 2;
        assert!(!RangesBuilder::from_iter(pairs(half)).finish().1);
        let (ranges, is_coarse) = RangesBuilder::from_iter(pairs(half + 1)).finish();
        assert!(is_coarse && expand(&ranges.0).eq((0..=half).map(|pair| 100 * pair..100 * pair + 4)));
    }
}
