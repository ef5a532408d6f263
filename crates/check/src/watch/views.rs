//! The part of a tensor's storage that a launch was given.

/// One axis of a tensor.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    /// Its elements.
    pub length: u64,
    /// The bytes from one to the next.
    pub stride: u64,
}

/// The elements of a strided tensor. It is not empty.
#[derive(Clone, Debug)]
pub struct View {
    /// Its first element.
    pub address: u64,
    /// The bytes that lie side by side, with the axes that leave no holes merged in.
    row_bytes: u64,
    /// The other axes, by ascending stride.
    outer: Vec<Axis>,
    /// Its lengths, as the program gives them.
    pub shape: Vec<u64>,
}

impl View {
    /// A tensor whose `axes` are in the program's order.
    pub fn new(address: u64, element_size: u64, axes: &[Axis]) -> Self {
        let mut by_stride = axes.to_vec();
        by_stride.sort_unstable_by_key(|axis| axis.stride);
        let mut row_bytes = element_size;
        let mut outer = Vec::new();
        for axis in by_stride.into_iter().filter(|axis| axis.length > 1) {
            if axis.stride <= row_bytes {
                row_bytes += (axis.length - 1) * axis.stride;
            } else {
                outer.push(axis);
            }
        }
        Self { address, row_bytes, outer, shape: axes.iter().map(|axis| axis.length).collect() }
    }

    /// Its bytes, a row at a time.
    pub fn rows(&self) -> impl Iterator<Item = std::ops::Range<u64>> {
        let count: u64 = self.outer.iter().map(|axis| axis.length).product();
        (0..count).map(move |mut index| {
            let mut start = self.address;
            for axis in &self.outer {
                start += index % axis.length * axis.stride;
                index /= axis.length;
            }
            start..start + self.row_bytes
        })
    }

    /// Whether these bytes lie within one of its rows. If not, it may have them all the same.
    #[inline]
    pub(super) fn has_run(&self, run: std::ops::Range<u64>) -> bool {
        let Some(mut offset) = run.start.checked_sub(self.address) else { return false };
        for axis in self.outer.iter().rev() {
            offset -= (offset / axis.stride).min(axis.length - 1) * axis.stride;
        }
        offset + (run.end - run.start) <= self.row_bytes
    }

    /// Whether the byte at `address` is in one of its elements.
    pub(super) fn holds(&self, address: u64) -> bool {
        address.checked_sub(self.address).is_some_and(|offset| self.reaches(offset, &self.outer))
    }

    /// Whether steps along `axes` lead to a row that has `offset`. Unless the axes interleave, only one step can.
    fn reaches(&self, offset: u64, axes: &[Axis]) -> bool {
        let Some((last, inner)) = axes.split_last() else { return offset < self.row_bytes };
        let inner_span = self.row_bytes + inner.iter().map(|axis| (axis.length - 1) * axis.stride).sum::<u64>();
        let steps = (0..=(offset / last.stride).min(last.length - 1)).rev();
        let rests = steps.map(|step| offset - step * last.stride);
        rests.take_while(|&rest| rest < inner_span).any(|rest| self.reaches(rest, inner))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_view_has_the_bytes_of_each_element_and_no_others() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let element_size = 1 << random.u32(0..3);
            let rank = random.usize(0..4);
            let axis = |_| Axis { length: random.u64(1..5), stride: element_size * random.u64(0..9) };
            let axes: Vec<_> = (0..rank).map(axis).collect();
            let mut expected: BTreeSet<u64> = (8..8 + element_size).collect();
            for axis in &axes {
                let steps = |byte| (0..axis.length).map(move |index| byte + index * axis.stride);
                expected = expected.into_iter().flat_map(steps).collect();
            }
            let view = View::new(8, element_size, &axes);
            assert_eq!(view.rows().flatten().collect::<BTreeSet<_>>(), expected, "{axes:?}");
            let start = random.u64(..60);
            let run = start..start + random.u64(1..12);
            assert!(!view.has_run(run.clone()) || run.clone().all(|byte| expected.contains(&byte)), "{axes:?} {run:?}");
            assert_eq!((0..400).filter(|&byte| view.holds(byte)).collect::<BTreeSet<_>>(), expected, "{axes:?}");
        }
    }
}
