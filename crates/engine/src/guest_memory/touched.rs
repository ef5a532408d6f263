//! Which bytes of one page have been touched.
//!
//! Most accesses cover whole lines of 64 bytes, so a page starts with only a bit for each line. It gets a bit for each
//! byte once a line is touched in part.

use std::ops::Range;

/// Larger than the host's, since finding pages is much of the cost for a kernel that streams a buffer.
pub const PAGE: u64 = 32 << 10;
const LINE: u64 = 64;
const LINES: usize = (PAGE / LINE) as usize;

#[derive(Default)]
pub struct Touched {
    lines: [u64; LINES / 64],
    bytes: Option<Box<[u64; LINES]>>,
}

/// Sets `count` bits from `first` on, which is at least one. Runs are mostly too short for `fill` to pay.
#[inline(always)]
fn set<const WORDS: usize>(bits: &mut [u64; WORDS], first: u64, count: u64) {
    let last = first + count - 1;
    let mut mask = u64::MAX << (first % 64);
    for word in first / 64..last / 64 {
        bits[word as usize % WORDS] |= std::mem::replace(&mut mask, u64::MAX);
    }
    bits[(last / 64) as usize % WORDS] |= mask & u64::MAX >> (63 - last % 64);
}

/// The runs of set bits.
fn runs(bits: &[u64]) -> impl Iterator<Item = Range<u64>> {
    let next = move |from: u64, flip: u64| {
        let mut index = (from / 64) as usize;
        let mut word = (bits.get(index)? ^ flip) & u64::MAX << (from % 64);
        if word == 0 {
            index += 1 + bits[index + 1..].iter().position(|&word| word != flip)?;
            word = bits[index] ^ flip;
        }
        Some(64 * index as u64 + u64::from(word.trailing_zeros()))
    };
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = next(at, 0)?;
        at = next(start, u64::MAX).unwrap_or(64 * bits.len() as u64);
        Some(start..at)
    })
}

impl Touched {
    /// Adds `count` bytes from `first` on, which is at least one, and all within the page.
    #[inline(always)]
    pub fn add(&mut self, first: u64, count: u64) {
        if (first | count).is_multiple_of(LINE) {
            set(&mut self.lines, first / LINE, count / LINE);
        } else {
            set(self.bytes.get_or_insert_with(blank), first, count);
        }
    }

    pub fn join(&mut self, other: Self) {
        let join = |all: &mut [u64], new: &[u64]| all.iter_mut().zip(new).for_each(|(all, new)| *all |= new);
        join(&mut self.lines, &other.lines);
        match (&mut self.bytes, other.bytes) {
            (Some(all), Some(new)) => join(&mut **all, &*new),
            (None, new) => self.bytes = new,
            (Some(_), None) => {}
        }
    }

    /// The runs of bytes in order, for a page that starts at `base`.
    pub fn into_runs(mut self, base: u64) -> Vec<Range<u64>> {
        let Some(bytes) = &mut self.bytes else {
            return runs(&self.lines).map(|lines| base + LINE * lines.start..base + LINE * lines.end).collect();
        };
        for lines in runs(&self.lines) {
            bytes[lines.start as usize..lines.end as usize].fill(u64::MAX);
        }
        runs(&**bytes).map(|run| base + run.start..base + run.end).collect()
    }
}

#[cold]
fn blank() -> Box<[u64; LINES]> {
    Box::new([0; _])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_and_bytes_agree_with_a_map_of_bytes() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..200 {
            let mut expected = vec![false; PAGE as usize];
            let mut all = Touched::default();
            for _ in 0..3 {
                let mut part = Touched::default();
                for _ in 0..rng.u32(..4) {
                    let unit = if rng.u32(..4) == 0 { 1 } else { LINE };
                    let first = unit * rng.u64(..PAGE / unit);
                    let count = (unit * rng.u64(1..200)).min(PAGE - first);
                    part.add(first, count);
                    expected[first as usize..][..count as usize].fill(true);
                }
                all.join(part);
            }
            let runs = all.into_runs(0);
            assert!(runs.windows(2).all(|pair| pair[0].end < pair[1].start), "{runs:?}");
            assert!(runs.into_iter().flatten().eq((0..PAGE).filter(|&byte| expected[byte as usize])));
        }
    }
}
