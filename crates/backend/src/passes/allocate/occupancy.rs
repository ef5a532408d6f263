//! Which registers are taken in which slots.

use std::ops::{BitAnd, BitOr, Not, Range};

/// A set of the 256 registers of one class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Registers([u128; 2]);

impl Registers {
    /// The registers below `count`.
    pub fn below(count: u32) -> Self {
        Self([count, count.saturating_sub(128)].map(|bits| !u128::MAX.unbounded_shl(bits)))
    }

    pub fn only(register: u32) -> Self {
        Self::below(register + 1) & !Self::below(register)
    }

    /// The registers whose numbers leave `remainder` when divided by `divisor`, which is 1, 2 or 4.
    pub fn every(divisor: u32, remainder: u32) -> Self {
        Self([(u128::MAX / ((1 << divisor) - 1)) << remainder; 2])
    }

    /// The registers that are `count` below one of these.
    pub fn lowered(self, count: u32) -> Self {
        let [low, high] = self.0;
        let carried = if count <= 128 { high.unbounded_shl(128 - count) } else { high >> (count - 128) };
        Self([low.unbounded_shr(count) | carried, high.unbounded_shr(count)])
    }

    pub fn contains(self, register: u32) -> bool {
        self.0.get(register as usize / 128).is_some_and(|half| half >> (register % 128) & 1 != 0)
    }

    pub fn first(self) -> Option<u32> {
        self.0.iter().zip([0, 128]).find(|&(word, _)| *word != 0).map(|(half, base)| base + half.trailing_zeros())
    }

    pub fn iter(mut self) -> impl Iterator<Item = u32> {
        std::iter::from_fn(move || self.first().inspect(|&first| self = self & !Self::only(first)))
    }
}

impl BitOr for Registers {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self([self.0[0] | other.0[0], self.0[1] | other.0[1]])
    }
}

impl BitAnd for Registers {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self([self.0[0] & other.0[0], self.0[1] & other.0[1]])
    }
}

impl Not for Registers {
    type Output = Self;

    fn not(self) -> Self {
        Self(self.0.map(|half| !half))
    }
}

/// Each level has one node for this many of the level below.
const FAN_OUT: u32 = 16;

#[derive(Clone, Copy, Default)]
struct Node {
    /// Taken in some of its slots.
    somewhere: Registers,
    /// Taken in all of its slots, and not marked further down.
    throughout: Registers,
}

/// A tree over the slots. It stands for the interference graph: one query gives the colours of all of a range's
/// neighbours, where a list of edges would grow with the square of the pressure.
#[derive(Clone)]
pub(super) struct Occupancy {
    slots: Vec<Registers>,
    levels: Vec<Vec<Node>>,
}

/// The nodes of `range` that no whole node of the next level covers, and the range of those that do.
fn split(range: Range<u32>) -> (impl Iterator<Item = usize>, Range<u32>) {
    let upper = range.start.div_ceil(FAN_OUT)..range.end / FAN_OUT;
    let covered = if upper.is_empty() { range.end..range.end } else { upper.start * FAN_OUT..upper.end * FAN_OUT };
    (
        (range.start..covered.start).chain(covered.end..range.end).map(|position| position as usize),
        if upper.is_empty() { 0..0 } else { upper },
    )
}

impl Occupancy {
    pub fn new(slots: u32) -> Self {
        let sizes =
            std::iter::successors(Some(slots), |&size| (size >= FAN_OUT).then(|| size.div_ceil(FAN_OUT))).skip(1);
        Self {
            slots: vec![Registers::default(); slots as usize],
            levels: sizes.map(|size| vec![Node::default(); size as usize]).collect(),
        }
    }

    /// The registers that are taken anywhere in `range`, which is not empty.
    pub fn taken(&self, range: Range<u32>) -> Registers {
        let mut ends = [range.start, range.end - 1];
        let (own, mut upper) = split(range);
        let mut taken = own.fold(Registers::default(), |all, slot| all | self.slots[slot]);
        for level in &self.levels {
            ends = ends.map(|end| end / FAN_OUT);
            let (own, next) = split(upper);
            taken = own
                .fold(taken | level[ends[0] as usize].throughout | level[ends[1] as usize].throughout, |all, node| {
                    all | level[node].somewhere
                });
            upper = next;
        }
        taken
    }

    pub fn take(&mut self, range: Range<u32>, register: u32) {
        let register = Registers::only(register);
        let mut ends = [range.start, range.end - 1];
        let (own, mut upper) = split(range);
        own.for_each(|slot| self.slots[slot] = self.slots[slot] | register);
        for level in &mut self.levels {
            ends = ends.map(|end| end / FAN_OUT);
            ends.iter().for_each(|&end| level[end as usize].somewhere = level[end as usize].somewhere | register);
            let (own, next) = split(upper);
            own.for_each(|node| {
                level[node] =
                    Node { somewhere: level[node].somewhere | register, throughout: level[node].throughout | register }
            });
            upper = next;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tree_agrees_with_a_plain_list() {
        let mut random = fastrand::Rng::with_seed(1);
        for slots in [1, 15, 16, 17, 256, 700, 5000] {
            let mut tree = Occupancy::new(slots);
            let mut list = Vec::new();
            for register in 0..256 {
                let [taken, asked] = [(); 2].map(|()| {
                    let start = random.u32(..slots);
                    start..start + 1 + (random.u32(..slots - start) >> random.u32(..8))
                });
                tree.take(taken.clone(), register);
                list.push(taken);
                let overlapping = (0..=register).filter(|&number| {
                    list[number as usize].start < asked.end && asked.start < list[number as usize].end
                });
                assert_eq!(tree.taken(asked.clone()).iter().collect::<Vec<_>>(), overlapping.collect::<Vec<_>>());
            }
        }
    }
}
